//! Makes a suite's predictions the accepted ones, and tells what that changes.

mod baseline_file;
mod twins;
mod validation_file;

use std::path::Path;

use anyhow::Result;
use itertools::Itertools;

use super::Suite;
use super::test::Test;
use crate::files::{Content, OutputFile, Staged, real_path};
use crate::judge::{baseline, skipped_unasked, validation};
use crate::metrics::is_near_chance;
use crate::record::suite::{Change, Trial};
use crate::record::{Check, Record};
use crate::run::origin::data_names;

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
        _ => baseline_file::earlier(file).map(drop),
    }
}

/// Rewrites each file whose trials all passed their other gates and agree with each other. A board
/// that is down has no say, unless it failed a gate before that.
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
        let (mut down, mut up): (Vec<_>, Vec<_>) =
            (trials.iter_mut().filter(|trial| uses_it(trial)))
                .partition(|trial| trial.is_board_down && trial.checks.iter().all(|it| it.passed));
        for trial in &mut down {
            let file = file.path().display();
            trial.accepted.push(format!("{file} takes nothing from a board that is down"));
        }
        staged.extend(match file.content {
            Content::Predictions => validation_file::accept(file, &mut up, &down, takes_worse)?,
            _ => baseline_file::accept(file, suite, up, &down, takes_worse)?,
        });
    }
    staged.into_iter().try_for_each(Staged::commit)
}

fn refusal(gate: &str, finding: &str) -> Check {
    Check::new(gate, false, format!("{finding}: to accept that all the same, add --accept-worse"))
}

fn disagreement(gate: &str, finding: &str, file: &Path) -> Check {
    let file = file.display();
    let message =
        format!("{finding} from another run that shares {file}: give each its own {gate}");
    Check::new(gate, false, message)
}

/// The refusal of a record that has lost accuracy beyond chance, or is no better than guessing.
fn worse(gate: &str, record: &Record) -> Option<Check> {
    let change = Change::since_accepted(record);
    let classes = record.header.classes.count;
    let was_near_chance = change.accuracy_before.is_some_and(|it| is_near_chance(it, classes));
    let finding = if let Some(both) = change.accuracy.filter(|both| both.is_worse()) {
        format!("the cases that are right fall from {} to {}", both.a_correct, both.b_correct)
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
    let others = trials.iter().filter(|trial| trial.status().is_failure());
    let (not_passed, file) = (others.map(|trial| trial.title()).join(", "), file.display());
    if not_passed.is_empty() {
        let check = Check::new(gate, true, format!("the predictions are accepted into {file}"));
        trials.iter_mut().for_each(|trial| trial.checks.push(check.clone()));
    } else if let Some(first) = trials.first_mut() {
        first.accepted.push(format!("{file} stays as it is, because {not_passed} did not pass"));
    }
    not_passed.is_empty()
}
