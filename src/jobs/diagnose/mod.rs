//! Finds the preprocessing, the label offset and the class order that a model expects, by trying them on a sample.

mod candidates;
mod class_order;
mod diagnosis;
mod input_range;
mod ranking;
mod screen;
mod search;
mod subject;

use anyhow::{Result, ensure};
use boardcheck_settings::ITERATIONS;
use itertools::Itertools;

pub use self::diagnosis::{Candidate, Diagnosis, KIND};
use self::input_range::InputRange;
pub use self::screen::{Screening, screen};
use self::search::{Field, Search};
pub use self::subject::Diagnosed;
use crate::record::Selection;
use crate::spec::CaseOptions;

/// The sample's size unless the selection sets one.
const SAMPLE_CASES: usize = 500;

/// Runs the search. `progress` hears of each case that was run.
///
/// The selection's `first` is the size of the sample, which is drawn from all the other chosen cases.
pub fn diagnose(
    subject: &Diagnosed,
    cases: &CaseOptions,
    progress: &dyn Fn() -> Result<()>,
) -> Result<Diagnosis> {
    let dataset = &subject.dataset;
    let size = cases.first.or(cases.sample).unwrap_or(SAMPLE_CASES);
    ensure!(size > 0, "{ITERATIONS} 0 leaves no cases to diagnose with");
    let chosen = Selection { first: None, sample: None, ..cases.selection() }.ids_in(dataset)?;
    let mut skipped = Vec::new();
    let is_usable = |&id: &usize| {
        let fault = cases.skip_unreadable.then(|| dataset.sample(id).err()).flatten();
        fault.map(|error| skipped.push(format!("skipped case {id}: {error:#}"))).is_none()
    };
    let spread = crate::sample::spread(chosen, &subject.labelings[0].labels);
    let ids = spread.into_iter().filter(is_usable).take(size).collect_vec();
    ensure!(!ids.is_empty(), "none of the chosen cases can be read: {}", skipped[0]);

    let Diagnosed { given, classifier, labelings, .. } = subject;
    let jobs = cases.jobs.unwrap_or_else(|| classifier.jobs_for(&given.load.options(), 0));
    let (score_kind, range) = (given.scoring.score_kind, InputRange::of(classifier.info()));
    let field = Field { classifier, dataset, labelings, score_kind, range, is_screening: false };
    let mut search = Search::new(field, given.preprocess.clone(), ids, jobs)?;
    search.run(progress)?;

    Ok(Diagnosis::of(subject, &search, skipped))
}
