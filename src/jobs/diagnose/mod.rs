//! Finds the preprocessing, the label offset and the class order that a model expects, by trying them on a sample.

mod candidates;
mod class_order;
mod diagnosis;
mod input_range;
mod ranking;
mod sample;
mod search;
mod subject;

use anyhow::{Result, ensure};
use itertools::Itertools;

pub use self::diagnosis::{Candidate, Diagnosis, KIND};
use self::search::Search;
pub use self::subject::Subject;
use crate::record::Selection;
use crate::spec::CaseOptions;

/// The sample's size unless the selection sets one.
const SAMPLE_CASES: usize = 500;

/// Runs the search. `progress` hears of each case that was run.
///
/// The selection's `first` is the size of the sample, which is drawn from all the other chosen cases.
pub fn diagnose(subject: &Subject, cases: &CaseOptions, progress: &dyn Fn()) -> Result<Diagnosis> {
    let dataset = &subject.dataset;
    let size = cases.selection.first.unwrap_or(SAMPLE_CASES);
    ensure!(size > 0, "--iterations 0 leaves no cases to diagnose with");
    let chosen = Selection { first: None, ..cases.selection.clone() }.ids_in(dataset)?;
    let mut skipped = Vec::new();
    let is_usable = |&id: &usize| {
        let fault = cases.skip_unreadable.then(|| dataset.sample(id).err()).flatten();
        fault.map(|error| skipped.push(format!("skipped case {id}: {error:#}"))).is_none()
    };
    let spread = sample::spread(chosen, &subject.labelings[0].labels);
    let ids = spread.into_iter().filter(is_usable).take(size).collect_vec();
    ensure!(!ids.is_empty(), "none of the chosen cases can be read: {}", skipped[0]);

    let jobs = cases
        .jobs
        .unwrap_or_else(|| subject.classifier.default_jobs(&subject.given.load.options()));
    let mut search = Search::new(subject, ids, jobs)?;
    search.run(progress)?;
    Ok(Diagnosis::of(subject, &search, skipped))
}
