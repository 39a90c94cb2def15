//! Tells the user if a model would score a table's rows otherwise in a batch, as a script may run them.

use itertools::Itertools;

use super::{Feed, Setup, load_on_engine};
use crate::dataset::DataKind;
use crate::metrics::is_same_answer;
use crate::preprocess::frames;
use crate::sample::spot_checks;
use crate::target::runtime::Model;

/// A larger model is not loaded again for a note.
const MOST_BYTES: u64 = 1 << 20;

impl Setup {
    /// `None` also for a model that takes no batch.
    pub(super) fn neighbours_note(&self) -> Option<String> {
        let (classifier, Feed { dataset, .. }) = (self.classifier(), &self.feed);
        let is_table = dataset.kind() == DataKind::Table && !classifier.info().is_stateful;
        (is_table && classifier.facts.bytes? <= MOST_BYTES && classifier.is_on_engine())
            .then_some(())?;
        let rows = spot_checks(dataset.len()).flat_map(|id| self.feed.read(id));
        let rows = rows.map(|(row, _)| row).collect_vec();
        let first_scores = |model: &Model, rows: &[Vec<u8>]| {
            let info = model.info();
            let batch =
                frames(&info.inputs, info.batch, &rows[..info.batch.min(rows.len())]).ok()?;
            let output = model.session().ok()?.infer(batch.first()?).ok()?.outputs.output;
            let values = output.dequantized(info.output.quantization);
            Some(values[..values.len() / info.batch].to_vec())
        };
        let alone = first_scores(&classifier.model, rows.get(..1)?)?;
        let (wide, _) = load_on_engine(&self.plan.spec.model, Some(rows.len()))?;
        (!is_same_answer(&alone, &first_scores(&wide, &rows)?, classifier.facts.step())).then(|| {
            "a row's scores depend on its neighbours in a batch. Here each row runs alone, as on a \
             device, so the figures may differ from those of a script that batches"
                .into()
        })
    }
}
