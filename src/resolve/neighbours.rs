//! Tells the user if a model would score a table's rows otherwise in a batch, as a script may run them.

use itertools::Itertools;

use super::Setup;
use crate::dataset::DataKind;
use crate::engine::Engine;
use crate::metrics::is_same_answer;
use crate::model::{ModelFile, TensorOptions};
use crate::preprocess::frames;
use crate::sample::spot_checks;

/// A larger model is not loaded again for a note.
const MOST_BYTES: u64 = 1 << 20;

impl Setup {
    /// `None` also for a model that takes no batch.
    pub(super) fn neighbours_note(&self) -> Option<String> {
        let (classifier, spec) = (self.classifier(), &self.plan.spec.model);
        let is_table =
            self.feed.dataset.kind() == DataKind::Table && !classifier.info().is_stateful;
        (is_table
            && classifier.facts.bytes? <= MOST_BYTES
            && classifier.is_on_engine()
            && spec.path.is_file())
        .then_some(())?;
        let rows = spot_checks(self.feed.dataset.len())
            .filter_map(|id| Some(self.feed.read(id).ok()?.0))
            .collect_vec();
        let options = TensorOptions { batch: Some(rows.len()), ..spec.load.tensors.options() };
        let wide = Engine::load(&ModelFile::read(&spec.path).ok()?, &options).ok()?;
        let info = wide.info();
        let batch =
            frames(&info.inputs, info.batch, rows.get(..info.batch.min(rows.len()))?).ok()?;
        let together = wide
            .session(1)
            .ok()?
            .infer(batch.first()?)
            .ok()?
            .output
            .dequantized(info.output.quantization);
        let alone = classifier
            .infer(&mut *classifier.model.session().ok()?, &self.frames(rows[0].clone()).ok()?)
            .ok()?;
        let alone = classifier.values(&alone.outputs.output);
        let step = classifier.facts.step();
        (!is_same_answer(&alone, together.get(..alone.len())?, step)).then(|| {
            "a row's scores depend on its neighbours in a batch. Here each row runs alone, as on a \
             device, so the figures may differ from those of a script that batches"
                .into()
        })
    }
}
