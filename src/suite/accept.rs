//! Makes a suite's predictions the accepted ones, and tells what that changes.

use std::path::Path;

use anyhow::Result;
use itertools::Itertools;

use super::Suite;
use super::test::Test;
use crate::files::{Content, OutputFile, Staged, real_path};
use crate::judge::baseline::{self, Baseline};
use crate::judge::skipped_unasked;
use crate::judge::validation::{self, Predictions};
use crate::metrics::is_near_chance;
use crate::record::comparison::Accuracy;
use crate::record::suite::{Trial, TrialStatus};
use crate::record::{Case, Check, Record};
use crate::run::origin::data_names;

const VALIDATION_GATE: &str = "validation-file";

/// The files that `--accept` may rewrite.
pub fn files(suite: &Suite) -> Result<Vec<OutputFile>> {
    let mut files = Vec::new();
    for content in [Content::Predictions, Content::Json(baseline::KIND.name)] {
        let named = suite.tests.iter().filter_map(|test| Some((file_of(test, content)?, test)));
        for (path, test) in named.unique_by(|(path, _)| real_path(path).ok()) {
            let file = OutputFile::new(content, path)?;
            files.push(file.of_data(|folder| data_names(&test.job.data, folder)));
        }
    }
    Ok(files)
}

fn file_of(test: &Test, content: Content) -> Option<&Path> {
    if content == Content::Predictions { &test.validation_file } else { &test.baseline }.as_deref()
}

/// Refuses a file that cannot be read, and so could not keep what is not run again.
pub fn check_readable(file: &OutputFile) -> Result<()> {
    match file.content {
        Content::Predictions => validation::earlier(file).map(drop),
        _ => earlier_baseline(file).map(drop),
    }
}

/// Rewrites each file whose trials all passed their other gates and agree with each other.
pub fn accept(
    files: &[OutputFile],
    suite: &Suite,
    trials: &mut [Trial],
    takes_worse: bool,
) -> Result<()> {
    let mut staged = Vec::new();
    for file in files {
        let is_it = |path| real_path(path).ok() == real_path(file.path()).ok();
        let uses_it =
            |trial: &Trial| file_of(suite.test_of(trial), file.content).is_some_and(is_it);
        let sharing = &mut trials.iter_mut().filter(|trial| uses_it(trial)).collect_vec();
        staged.extend(match file.content {
            Content::Predictions => accept_validation(file, sharing, takes_worse)?,
            _ => accept_baseline(file, sharing, takes_worse)?,
        });
    }
    staged.into_iter().try_for_each(Staged::commit)
}

fn earlier_baseline(file: &OutputFile) -> Result<Baseline> {
    let text = std::fs::read(file.path()).unwrap_or_default();
    match text.trim_ascii().is_empty() {
        true => Ok(Baseline::empty(file.path())),
        false => Baseline::read(file.path()),
    }
}

fn accept_validation<'f>(
    file: &'f OutputFile,
    trials: &mut [&mut Trial],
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
            let cases = format!("{} cases, first case {first},", differing.len());
            trial.checks.push(disagreement(VALIDATION_GATE, &cases, file.path()));
        }
    }
    let old = validation::earlier(file)?;
    for case in trials.iter_mut().flat_map(|trial| &mut trial.record).flat_map(|run| &mut run.cases)
    {
        case.expected = old.get(&case.id).copied();
    }
    let mut new = old.clone();
    validation::update(&mut new, &trials.iter().flat_map(|trial| &trial.record).collect_vec())?;
    for trial in trials.iter_mut().filter(|_| !takes_worse && !file.is_own()) {
        trial.checks.extend(trial.record.as_ref().and_then(|record| loss(&old, &new, record)));
    }
    if !all_agree_and_pass(VALIDATION_GATE, file.path(), trials, takes_worse) {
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
    Some(refusal(VALIDATION_GATE, &finding))
}

fn refusal(gate: &str, finding: &str) -> Check {
    Check::new(gate, false, format!("{finding}: to accept that all the same, add --accept-worse"))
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

fn accept_baseline<'f>(
    file: &'f OutputFile,
    trials: &mut [&mut Trial],
    takes_worse: bool,
) -> Result<Option<Staged<'f>>> {
    let old = earlier_baseline(file)?;
    let mut new = old.clone();
    // Of two tests on one runtime and board, the first has the last word.
    for trial in trials.iter().rev() {
        trial.record.iter().for_each(|record| new.accept(record, trial.board.as_deref()));
    }
    let mut lines = Vec::new();
    for trial in trials.iter_mut() {
        let (Some(record), board) = (&mut trial.record, trial.board.as_deref()) else { continue };
        let left_over = new.compare(record, board);
        if !left_over.is_empty() && record.passed() {
            let cases = format!("its cases ({})", left_over.lines()[0]);
            trial.checks.push(disagreement(baseline::GATE, &cases, file.path()));
        }
        let changes = old.compare(record, board);
        if changes.is_stale && !takes_worse {
            trial.checks.push(refusal(baseline::GATE, &changes.check().message));
        }
        lines.push(changes.lines());
        if trial.comparison.is_none() {
            trial.sizes_before = old.sizes(&record.header, board);
        }
    }
    if !all_agree_and_pass(baseline::GATE, file.path(), trials, takes_worse) {
        return Ok(None);
    }
    for (trial, mut lines) in trials.iter_mut().zip(lines) {
        lines[0] = format!("{}: {}", file.path().display(), lines[0]);
        trial.accepted.extend(lines);
    }
    (new != old).then(|| file.stage(|out| new.write(out))).transpose()
}

fn disagreement(gate: &str, cases: &str, file: &Path) -> Check {
    let file = file.display();
    let message =
        format!("{cases} differ from another run that shares {file}: give each its own {gate}");
    Check::new(gate, false, message)
}

/// The refusal of a record that has lost accuracy beyond chance, or is no better than guessing.
fn worse(gate: &str, record: &Record) -> Option<Check> {
    let change = Accuracy::since_accepted(&record.cases);
    let known = record.cases.iter().filter(|case| case.predicted_before().is_some()).count();
    let was_near_chance = known > 0
        && is_near_chance(change.a_correct as f64 / known as f64, record.header.classes.count);
    let finding = if change.is_worse() {
        format!("the cases that are right fall from {} to {}", change.a_correct, change.b_correct)
    } else if record.is_near_chance() && !was_near_chance {
        format!("the accuracy of {:.2}% is near chance", record.accuracy()? * 100.0)
    } else if record.has_come_to_ignore_its_input() {
        "all cases get the very same output, whatever their input".into()
    } else {
        return None;
    };
    Some(refusal(gate, &finding))
}

/// If so, the trials pass `gate`. If not, the first says why the file stays.
fn all_agree_and_pass(
    gate: &str,
    file: &Path,
    trials: &mut [&mut Trial],
    takes_worse: bool,
) -> bool {
    for trial in trials.iter_mut() {
        let Some(record) = &trial.record else { continue };
        trial.checks.extend(skipped_unasked(gate, record));
        trial.checks.extend(worse(gate, record).filter(|_| !takes_worse));
    }
    let others = trials.iter().filter(|trial| trial.status() >= TrialStatus::Failed);
    let (not_passed, file) = (others.map(|trial| trial.title()).join(", "), file.display());
    if not_passed.is_empty() {
        let check = Check::new(gate, true, format!("the predictions are accepted into {file}"));
        trials.iter_mut().for_each(|trial| trial.checks.push(check.clone()));
    } else if let Some(first) = trials.first_mut() {
        first.accepted.push(format!("{file} stays as it is, because {not_passed} did not pass"));
    }
    not_passed.is_empty()
}
