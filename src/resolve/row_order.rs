//! Finds in which of two models' layouts the flat rows of their data are, by trying both.

use std::sync::Arc;

use itertools::Itertools;

use super::feed::first_readable;
use super::{Plan, Setup, Subject};
use crate::dataset::{DataKind, DataOptions, Dataset};
use crate::metrics::top_classes;
use crate::preprocess::RowOrder;
use crate::record::comparison::Accuracy;
use crate::sample::{Sample, spread};
use crate::spec::CaseOptions;

const TRIED_ROWS: usize = 128;
/// A difference must be this unlikely by chance.
const CLEAR: f64 = 0.001;

/// For two models' `plans`. One that is clearly more accurate on one order decides for both, as the
/// other may be damaged. Two that contradict each other leave it unknown.
pub fn of_both(plans: [&Plan; 2]) -> [RowOrder; 2] {
    use RowOrder::{Counterparts, Own, Unknown};
    match may_be_flat(&plans[0].spec.data).then(|| plans.map(clearly_better)) {
        Some([Own, Counterparts | Unknown] | [Unknown, Counterparts]) => [Own, Counterparts],
        Some([Counterparts, Own | Unknown] | [Unknown, Own]) => [Counterparts, Own],
        _ => [Unknown; 2],
    }
}

/// For a model beside a record, whose run is over.
pub fn of_one(plan: &Plan) -> RowOrder {
    if may_be_flat(&plan.spec.data) { clearly_better(plan) } else { RowOrder::Unknown }
}

/// Spares other data the loading of the models. A pipe can be read only once.
fn may_be_flat(data: &DataOptions) -> bool {
    let is_flat = |dataset: Dataset| {
        dataset.kind() != DataKind::Images
            && matches!(first_readable(&dataset), Ok(Sample::Row(row)) if row.shape.len() == 1)
    };
    // Only the model tells how to read some tables.
    (data.path.is_file() || data.path.is_dir()) && Dataset::open(data).map_or(true, is_flat)
}

fn clearly_better(plan: &Plan) -> RowOrder {
    match hits(plan.clone()).map(|[own, theirs]| Accuracy::of(own.into_iter().zip(theirs))) {
        Some(duel) if duel.mcnemar_p < CLEAR && duel.gained > duel.lost => RowOrder::Counterparts,
        Some(duel) if duel.mcnemar_p < CLEAR => RowOrder::Own,
        _ => RowOrder::Unknown,
    }
}

/// Which rows the engine gets right in the model's own order, and in its counterpart's. They are
/// from all of the data, whichever are chosen, so that all parts of a job get one answer.
fn hits(mut plan: Plan) -> Option<[Vec<bool>; 2]> {
    plan.spec.model.path.is_file().then_some(())?;
    plan.spec.model.load = plan.spec.model.load.on_engine();
    plan.spec.cases = CaseOptions { skip_unreadable: true, ..CaseOptions::default() };
    let subject = Arc::new(Subject::open(&mut plan, None).ok()?);
    let labels = subject.labels.as_ref()?;
    let ids =
        spread((0..labels.len()).collect(), labels).into_iter().take(TRIED_ROWS).collect_vec();
    let hits = |rows| {
        let mut plan = plan.clone();
        plan.evidence.counterpart.as_mut()?.rows = rows;
        let setup = Setup::new(plan, Arc::clone(&subject)).ok()?;
        let (classifier, kind) = (setup.classifier(), setup.scoring.options.score_kind);
        let mut session = classifier.model.session().ok()?;
        let mut best = |id| {
            let frames = setup.frames(setup.feed.read(id).ok()?.0).ok()?;
            let output = classifier.infer(&mut *session, &frames).ok()?.outputs.output;
            top_classes(&classifier.scores(&output, kind), 1).pop()
        };
        Some(ids.iter().map(|&id| best(id) == Some(labels[id])).collect())
    };
    Some([hits(RowOrder::Own)?, hits(RowOrder::Counterparts)?])
}
