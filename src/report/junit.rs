//! A suite's results as JUnit XML.

use std::collections::HashMap;
use std::io::Write;

use anyhow::Result;
use itertools::Itertools;
use quick_junit::{
    NonSuccessKind, Property, Report, TestCase, TestCaseStatus, TestRerun, TestSuite,
};

use super::suite::Findings;
use super::terminal;
use super::words::plain;
use crate::record::Storable;
use crate::record::suite::{SuiteResults, Trial, TrialOutcome, TrialStatus};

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
    let classes = classes(trials);
    let cases: Vec<_> = trials.iter().map(|it| case(it, &classes[&it.venue()])).try_collect()?;
    let mut suite = TestSuite::new(name.clone());
    suite.set_time(time).add_test_cases(own_error.chain(cases));
    suite.add_properties(results.tag.iter().map(|tag| Property::new("tag", legal(tag))));
    let mut report = Report::new(name);
    Ok(report.set_time(time).add_test_suite(suite).serialize(out)?)
}

/// The class name of each venue. Jenkins takes what comes before a dot for a package.
fn classes(trials: &[Trial]) -> HashMap<String, String> {
    let mut classes = HashMap::new();
    for venue in trials.iter().map(Trial::venue).unique() {
        let plain = legal(&venue).replace('.', "_");
        let numbered = (2..).map(|number| format!("{plain} ({number})"));
        let mut names = [plain.clone()].into_iter().chain(numbered);
        let free = names.find(|name| !classes.values().contains(name));
        classes.extend(free.map(|name| (venue, name)));
    }
    classes
}

fn case(trial: &Trial, class: &str) -> Result<TestCase> {
    let (found, mut account) = (Findings::of(trial), Vec::new());
    let headline = found.change().map(|_| found.reviews[0].headline.clone());
    terminal::show(&mut account, &[], |report| found.describe(report, |_| true, usize::MAX))?;
    let account = String::from_utf8(account)?.lines().map(legal).join("\n");
    let mut status = status(trial, headline, &account);
    status.add_reruns(trial.retries.iter().map(|retry| {
        let mut rerun = TestRerun::new(NonSuccessKind::Error);
        rerun.set_type("board dropped").set_message(legal(retry));
        rerun
    }));
    let mut case = TestCase::new(legal(&trial.test), status);
    case.set_classname(class).set_time(trial.time).set_system_out(account);
    Ok(case)
}

fn status(trial: &Trial, headline: Option<String>, account: &str) -> TestCaseStatus {
    let TrialOutcome { result, board_down, causes, reason, .. } = TrialOutcome::of(trial);
    let failed = trial.checks.iter().filter(|check| !check.passed);
    let (mut status, name) = match result {
        TrialStatus::Passed => return TestCaseStatus::success(),
        TrialStatus::Ungated => (TestCaseStatus::skipped(), result.to_string()),
        TrialStatus::Error => (
            TestCaseStatus::non_success(NonSuccessKind::Error),
            if board_down { "board down" } else { "run" }.into(),
        ),
        TrialStatus::Failed => (
            TestCaseStatus::non_success(NonSuccessKind::Failure),
            failed.map(|check| &check.name).join(", "),
        ),
    };
    let cause = reason.is_some().then(|| format!("{}:", causes.join(", ")));
    let message = cause.into_iter().chain(headline).chain(reason.or(Some(name.clone()))).join(" ");
    status.set_type(name).set_message(legal(&message)).set_description(account);
    status
}

/// `text` without the characters that XML cannot hold, even escaped.
fn legal(text: &str) -> String {
    plain(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
