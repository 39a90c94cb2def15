//! A suite's results as JUnit XML.

use std::io::Write;

use anyhow::Result;
use itertools::Itertools;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::suite::Findings;
use super::terminal;
use super::words::plain;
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
    let cases: Vec<_> = trials.iter().map(case).try_collect()?;
    let mut suite = TestSuite::new(name.clone());
    suite.set_time(time).add_test_cases(own_error.chain(cases));
    let mut report = Report::new(name);
    Ok(report.set_time(time).add_test_suite(suite).serialize(out)?)
}

fn case(trial: &Trial) -> Result<TestCase> {
    let (found, mut account) = (Findings::of(trial), Vec::new());
    let headline = found.tally().map(|_| found.reviews[0].headline.clone());
    terminal::show(&mut account, &[], |report| found.describe(report, |_| true, usize::MAX))?;
    let account = String::from_utf8(account)?.lines().map(legal).join("\n");
    let mut case = TestCase::new(legal(&trial.test), status(trial, headline, &account));
    case.set_classname(legal(&format!("{} on {}", trial.compute, trial.place())));
    case.set_time(trial.time).set_system_out(account);
    Ok(case)
}

fn status(trial: &Trial, headline: Option<String>, account: &str) -> TestCaseStatus {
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
    let problems = Some(trial.problems().join("; ")).filter(|all| !all.is_empty());
    let message = headline.into_iter().chain(problems.or(Some(name.clone()))).join(" ");
    status.set_type(name).set_message(legal(&message)).set_description(account);
    status
}

/// `text` without the characters that XML cannot hold, even escaped.
fn legal(text: &str) -> String {
    plain(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
