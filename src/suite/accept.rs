//! Makes a suite's predictions its new baselines, and tells what that changes.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use itertools::Itertools;

use super::Suite;
use crate::files::{OutputFile, Staged};
use crate::gates::validation::{self, Validation};
use crate::record::suite::{Standing, Trial};
use crate::record::{Check, Record};

/// Case ids with their classes.
type Predictions = BTreeMap<usize, usize>;

/// Rewrites each of `baselines` whose trials all passed their other gates and agree with each other.
pub fn accept(suite: &Suite, baselines: &[OutputFile], trials: &mut [Trial]) -> Result<()> {
    let mut staged = Vec::new();
    for baseline in baselines {
        let uses_it =
            |trial: &&mut Trial| suite.test_of(trial).baseline.as_deref() == Some(baseline.path());
        let mut sharing = trials.iter_mut().filter(uses_it).collect_vec();
        let new = agreed(&mut sharing, baseline.path());
        let others = sharing.iter().filter(|trial| trial.standing() != Standing::Passed);
        let not_passed = others.map(|trial| trial.title()).join(", ");
        let Some(first) = sharing.first_mut() else { continue };
        let path = baseline.path().display();
        let Some(record) = first.record.as_ref().filter(|_| not_passed.is_empty()) else {
            first.accepted =
                vec![format!("{path} stays as it is, because {not_passed} did not pass")];
            continue;
        };

        let (mut entries, unreadable) = match read(baseline.path(), record) {
            Ok(entries) => (entries, None),
            Err(error) => {
                (Predictions::new(), Some(format!("the old file is replaced whole: {error:#}")))
            }
        };
        let added = new.keys().filter(|id| !entries.contains_key(id)).count();
        let changes = changes(&entries, &new, record);
        let heading = format!("{path}: {} predictions changed, {added} added", changes.len());
        if added + changes.len() > 0 {
            // Cases that did not run this time keep their entries.
            entries.extend(new);
            staged.push(baseline.stage(|out| Ok(validation::write(out, entries)?)));
        }
        first.accepted = [heading].into_iter().chain(unreadable).chain(changes).collect();
    }
    Staged::commit_all(staged)
}

/// All trials' predictions. A trial that contradicts an earlier one fails.
fn agreed(trials: &mut [&mut Trial], baseline: &Path) -> Predictions {
    let mut all = Predictions::new();
    for trial in trials {
        let cases = trial.record.iter().flat_map(|record| &record.cases);
        let predictions = cases.filter_map(|case| Some((case.id, case.prediction()?)));
        let differing = predictions
            .filter(|&(id, class)| *all.entry(id).or_insert(class) != class)
            .collect_vec();
        if let Some((first, _)) = differing.first() {
            let message = format!(
                "{} cases, first case {first}, differ from another run that shares {}: give each \
                 its own validation-file",
                differing.len(),
                baseline.display()
            );
            trial.checks.push(Check::new("validation-file", false, message));
        }
    }
    all
}

fn read(baseline: &Path, record: &Record) -> Result<Predictions> {
    if !baseline.exists() {
        return Ok(Predictions::new());
    }
    let old = Validation::read(baseline, record.header.classes.count)?;
    Ok((0..old.entries().count()).filter_map(|id| Some((id, old.expected(id).ok()?))).collect())
}

fn changes(old: &Predictions, new: &Predictions, record: &Record) -> Vec<String> {
    let describe = |(&id, &class): (&usize, &usize)| {
        let before = *old.get(&id).filter(|&&before| before != class)?;
        let case = record.cases.binary_search_by_key(&id, |case| case.id).ok();
        let name = case.map(|index| format!(" ({})", record.cases[index].name)).unwrap_or_default();
        let [before, after] = [before, class].map(|class| record.header.classes.describe(class));
        Some(format!("case {id}{name}: {before} becomes {after}"))
    };
    new.iter().filter_map(describe).collect()
}
