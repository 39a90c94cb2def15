//! A suite's results as JUnit XML.

use std::io::Write;

use anyhow::Result;
use itertools::Itertools;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::review::Review;
use super::suite::Findings;
use super::terminal::plain;
use crate::record::Storable;
use crate::record::suite::{SuiteResults, Trial, TrialStatus};

pub fn write(out: &mut dyn Write, results: &SuiteResults) -> Result<()> {
    let results = &results.without_home();
    let (name, trials) = (legal(&results.name), &results.trials);
    let time = trials.iter().map(|trial| trial.time).sum();
    let own_error = results.error.iter().map(|error| {
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
        status.set_type("suite").set_message(legal(error)).set_description(legal(error));
        let mut case = TestCase::new(name.clone(), status);
        case.set_classname("suite");
        case
    });
    let mut suite = TestSuite::new(name.clone());
    suite.set_time(time).add_test_cases(own_error.chain(trials.iter().map(case)));
    let mut report = Report::new(name);
    Ok(report.set_time(time).add_test_suite(suite).serialize(out)?)
}

fn case(trial: &Trial) -> TestCase {
    let found = Findings::of(trial);
    let reviewed = found.reviews.iter().flat_map(Review::lines);
    let account = reviewed.chain(found.remarks.clone()).collect_vec();
    let passed = trial.checks.iter().filter(|check| check.passed).map(|check| &check.message);
    let untold =
        passed.filter(|message| !found.remarks.iter().any(|line| line.ends_with(*message)));
    let lines = account.iter().chain(untold).chain(&trial.accepted);
    let mut case = TestCase::new(legal(&trial.test), status(&found, &account));
    case.set_classname(legal(&format!("{} on {}", trial.compute, trial.place())))
        .set_time(trial.time)
        .set_system_out(lines.map(|line| legal(line)).join("\n"));
    case
}

fn status(
    Findings { trial, reviews, change, .. }: &Findings,
    account: &[String],
) -> TestCaseStatus {
    let failed = trial.checks.iter().filter(|check| !check.passed);
    let (mut status, name) = match trial.status() {
        TrialStatus::Passed => return TestCaseStatus::success(),
        TrialStatus::Ungated => (TestCaseStatus::skipped(), TrialStatus::Ungated.to_string()),
        TrialStatus::Error => (TestCaseStatus::non_success(NonSuccessKind::Error), "run".into()),
        TrialStatus::Failed => (
            TestCaseStatus::non_success(NonSuccessKind::Failure),
            failed.map(|check| &check.name).join(", "),
        ),
    };
    let headline =
        reviews.first().filter(|_| change.is_some()).map(|review| review.headline.clone());
    let problems = Some(trial.problems().join("; ")).filter(|all| !all.is_empty());
    let message = headline.into_iter().chain(problems.or(Some(name.clone()))).join(" ");
    let description = account.iter().map(|line| legal(line)).join("\n");
    status.set_type(name).set_message(legal(&message)).set_description(description);
    status
}

/// `text` without the characters that XML cannot hold, even escaped.
fn legal(text: &str) -> String {
    plain(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
