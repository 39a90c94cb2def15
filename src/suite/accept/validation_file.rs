//! Accepts predictions into a validation file.

use anyhow::Result;
use itertools::Itertools;

use super::{all_agree_and_pass, disagreement, refusal, twins};
use crate::files::{OutputFile, Staged};
use crate::judge::validation::{self, Predictions};
use crate::record::suite::Trial;
use crate::record::{Case, Check, Record};

const GATE: &str = "validation-file";

pub fn accept<'f>(
    file: &'f OutputFile,
    trials: &mut [&mut Trial],
    down: &[&mut Trial],
    takes_worse: bool,
) -> Result<Option<Staged<'f>>> {
    let mut agreed = Predictions::new();
    for trial in trials.iter_mut() {
        let cases = trial.record.iter().flat_map(|record| &record.cases);
        let predictions = cases.filter_map(|case| Some((case.id, case.validation_class()?)));
        let differing = predictions
            .filter(|&(id, class)| *agreed.entry(id).or_insert(class) != class)
            .collect_vec();
        if let Some((first, _)) = differing.first() {
            let finding = format!("{} cases, first case {first}, differ", differing.len());
            // Twins that disagree have been told so.
            if trial.checks.iter().all(|check| check.passed || check.name != twins::GATE) {
                trial.checks.push(disagreement(GATE, &finding, file.path()));
            }
        }
    }
    let old = validation::earlier(file)?;
    for case in trials.iter_mut().flat_map(|trial| &mut trial.record).flat_map(|run| &mut run.cases)
    {
        case.expected = old.get(&case.id).copied();
    }
    // All runs must agree, so one on any other board or runtime would confirm these.
    let has_one_source = trials.iter().map(|trial| trial.venue()).all_equal();
    for trial in trials.iter_mut().filter(|_| has_one_source) {
        let mut cases = trial.record.iter().flat_map(|record| &record.cases);
        if let Some(missed) = twins::missed(trial, &[], down)
            && cases.any(|case| case.expected != case.validation_class())
        {
            trial.checks.push(twins::unconfirmed("it has new predictions", missed));
        }
    }
    let mut new = old.clone();
    validation::update(&mut new, &trials.iter().flat_map(|trial| &trial.record).collect_vec())?;
    for trial in trials.iter_mut().filter(|_| !takes_worse && !file.is_own()) {
        trial.checks.extend(trial.record.as_ref().and_then(|record| loss(&old, &new, record)));
    }
    if !all_agree_and_pass(GATE, file.path(), trials, takes_worse) {
        return Ok(None);
    }
    let records = trials.iter().flat_map(|trial| &trial.record).collect_vec();
    let changes = records.first().map_or(Vec::new(), |record| changes(&old, &new, record));
    let added = new.keys().filter(|id| !old.contains_key(id)).count();
    let mut heading =
        format!("{}: {} predictions changed, {added} added", file.path().display(), changes.len());
    if let removed @ 1.. = old.len() + added - new.len() {
        heading += &format!(", {removed} removed");
    }
    if let Some(first) = trials.first_mut() {
        first.accepted.extend([heading].into_iter().chain(changes));
    }
    (new != old).then(|| file.stage_over_any(|out| Ok(validation::write(out, new)?))).transpose()
}

/// The refusal to shorten a file that others wrote, or to change one that holds the labels.
fn loss(old: &Predictions, new: &Predictions, record: &Record) -> Option<Check> {
    let mut entered = record.cases.iter().filter(|case| case.expected.is_some());
    let finding = match old.keys().filter(|id| !new.contains_key(id)).count() {
        0 if entered.clone().any(Case::misses_expected)
            && entered.all(|case| case.expected == case.label) =>
        {
            "the validation file holds the ground truth, which predictions would replace".into()
        }
        0 => return None,
        gone => format!("the validation file would lose {gone} entries"),
    };
    Some(refusal(GATE, &finding))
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
