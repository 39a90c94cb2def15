//! Finds the preprocessing, the label offset and the class order that a model expects, by trying them on a sample.

pub mod application;
mod candidates;
mod credit;
mod diagnosis;
mod input_range;
mod ranking;
mod samples;
mod scalers;
mod screen;
mod search;
mod strategy;
mod subject;
mod trials;

use anyhow::{Result, ensure};
use boardcheck_settings::ITERATIONS;
use itertools::Itertools;

pub use self::diagnosis::{Candidate, Change, Diagnosis, KIND};
pub use self::screen::{Screening, screen};
use self::search::{Contest, Search};
pub use self::subject::Diagnosed;
use crate::metrics::top_classes;
use crate::record::Selection;
use crate::spec::CaseOptions;

/// The size that the sample starts with, unless the selection sets one.
const SAMPLE_CASES: usize = 500;

/// Hears of each case that was run.
type Progress<'a> = &'a dyn Fn() -> Result<()>;

/// Runs the search.
///
/// The selection's `first` is the size of the sample, which is drawn from all the other chosen cases.
pub fn diagnose(subject: &Diagnosed, cases: &CaseOptions, progress: Progress) -> Result<Diagnosis> {
    let dataset = &subject.dataset;
    let fixed_size = cases.first.or(cases.sample);
    let size = fixed_size.unwrap_or(SAMPLE_CASES);
    ensure!(size > 0, "{ITERATIONS} 0 leaves no cases to diagnose with");
    let chosen = Selection { first: None, sample: None, ..cases.selection() }.ids_in(dataset)?;
    let mut skipped = Vec::new();
    let is_usable = |&id: &usize| {
        let fault = cases.skip_unreadable.then(|| dataset.sample(id).err()).flatten();
        fault.map(|error| skipped.push(format!("skipped case {id}: {error:#}"))).is_none()
    };
    let spread = crate::sample::spread(chosen, &subject.labelings[0].labels);
    let mut usable = spread.into_iter().filter(is_usable).take(fixed_size.unwrap_or(usize::MAX));
    let ids = usable.by_ref().take(size).collect_vec();
    ensure!(!ids.is_empty(), "none of the chosen cases can be read: {}", skipped[0]);

    let Diagnosed { given, classifier, labelings, .. } = subject;
    let jobs = cases.jobs.unwrap_or_else(|| classifier.jobs_for(&given.load.options(), 0));
    let score_kind = given.scoring.score_kind;
    let evidence = &crate::preprocess::Evidence::of(&classifier.config.steps);
    let contest =
        Contest { classifier, evidence, dataset, labelings, score_kind, jobs, is_screening: false };
    let mut search = Search::new(contest, given.preprocess.clone(), ids)?;
    search.run(&mut usable, progress)?;
    let advice = search.advice(progress)?;
    Ok(Diagnosis::of(subject, &search, advice, skipped))
}

/// The best class of all, or `among` some. There is none if a score is not finite.
fn best_class(scores: &[f32], among: Option<&[usize]>) -> Option<usize> {
    scores.iter().all(|score| score.is_finite()).then_some(())?;
    let Some(among) = among else { return top_classes(scores, 1).pop() };
    let scores = among.iter().map(|&class| scores[class]).collect_vec();
    Some(among[top_classes(&scores, 1).pop()?])
}
