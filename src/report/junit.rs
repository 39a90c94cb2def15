//! A suite's results as JUnit XML.

use std::io::Write;

use anyhow::Result;
use itertools::Itertools;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::terminal::plain;
use crate::record::suite::Trial;

pub fn write(out: &mut dyn Write, name: &str, trials: &[Trial]) -> Result<()> {
    let time = trials.iter().map(|trial| trial.time).sum();
    let mut suite = TestSuite::new(legal(name));
    suite.set_time(time).add_test_cases(trials.iter().map(case));
    let mut report = Report::new(legal(name));
    Ok(report.set_time(time).add_test_suite(suite).serialize(out)?)
}

fn case(trial: &Trial) -> TestCase {
    let lines = trial.checks.iter().map(|check| &check.message).chain(&trial.accepted);
    let mut case = TestCase::new(legal(&trial.test), status(trial));
    case.set_classname(legal(&format!("{} on {}", trial.compute, trial.place())))
        .set_time(trial.time)
        .set_system_out(lines.map(|line| legal(line)).join("\n"));
    case
}

fn status(trial: &Trial) -> TestCaseStatus {
    let problems = trial.problems().iter().map(|problem| legal(problem)).collect_vec();
    if problems.is_empty() {
        return TestCaseStatus::success();
    }
    let failed = trial.checks.iter().filter(|check| !check.passed);
    let (kind, name) = match trial.error {
        Some(_) => (NonSuccessKind::Error, "run".into()),
        None => (NonSuccessKind::Failure, failed.map(|check| &check.name).join(", ")),
    };
    let mut status = TestCaseStatus::non_success(kind);
    status.set_type(name).set_message(problems.join("; ")).set_description(problems.join("\n"));
    status
}

/// `text` without the characters that XML cannot hold, even escaped.
fn legal(text: &str) -> String {
    plain(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
