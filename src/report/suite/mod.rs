//! A suite's results: for the terminal, as Markdown, as JSON and as a page.

mod findings;
mod json;
mod markdown;

use std::io::{Result, Write};

use itertools::Itertools;
use tabwriter::TabWriter;

pub use self::findings::Findings;
pub use self::json::write_json;
pub use self::markdown::write_markdown;
use super::html::{Page, Thumbnails, Verdict};
use super::review::Review;
use super::terminal::{percent, plain};
use crate::record::Storable;
use crate::record::suite::{SuiteResults, Trial, TrialStatus};

/// The titles, and then a row a trial. A column that no trial has a figure for is left out.
fn overview(findings: &[Findings]) -> Vec<Vec<String>> {
    type Cell = fn(&Findings) -> Option<String>;
    let columns: [(&str, Cell); 11] = [
        ("test", |found| Some(found.trial.test.clone())),
        ("backend", |found| Some(found.trial.compute.to_string())),
        ("board", |found| Some(found.trial.place().into())),
        ("result", |found| Some(found.trial.status().to_string())),
        ("cases", |found| Some(found.trial.record.as_ref()?.cases.len().to_string())),
        ("skipped", |found| {
            Some(found.skipped()).filter(|&count| count > 0).map(|count| count.to_string())
        }),
        ("top-1 before", |found| Some(percent(Some(found.change?.accuracy_before?)))),
        ("top-1", |found| Some(percent(Some(found.trial.record.as_ref()?.accuracy()?)))),
        ("broken", |found| Some(found.change?.broken?.to_string())),
        ("fixed", |found| Some(found.change?.fixed?.to_string())),
        ("median ms", |found| {
            let emulated = if found.costs.is_emulated { " (emulated)" } else { "" };
            Some(format!("{:.3}{emulated}", found.costs.median_ms?))
        }),
    ];
    let is_used = |(_, cell): &&(&str, Cell)| findings.iter().any(|found| cell(found).is_some());
    let columns = columns.iter().filter(is_used).collect_vec();
    let row = |found| columns.iter().map(|(_, cell)| cell(found).unwrap_or("-".into())).collect();
    let titles = columns.iter().map(|(title, _)| title.to_string()).collect();
    [titles].into_iter().chain(findings.iter().map(row)).collect()
}

/// A review's figures under their titles, or nothing.
fn figures(review: &Review) -> Vec<Vec<String>> {
    let rows =
        review.figures.iter().chain(&review.costs).map(|figure| figure.to_vec()).collect_vec();
    let titles = (!rows.is_empty()).then(|| Review::COLUMNS.map(String::from).to_vec());
    titles.into_iter().chain(rows).collect()
}

/// Such as `3 passed, 1 failed`.
fn totals(results: &SuiteResults) -> String {
    let counts = [
        (TrialStatus::Passed, "passed"),
        (TrialStatus::Failed, "failed"),
        (TrialStatus::Error, "could not be done"),
        (TrialStatus::Ungated, "without a gate"),
    ]
    .map(|(status, words)| (results.count(status), words));
    let shown = counts.iter().enumerate().filter(|(place, (count, _))| *place < 2 || *count > 0);
    shown.map(|(_, (count, words))| format!("{count} {words}")).join(", ")
}

pub fn write(out: &mut dyn Write, results: &SuiteResults) -> Result<()> {
    let findings = results.trials.iter().map(Findings::of).collect_vec();
    write_table(out, "", &overview(&findings))?;
    for found in findings.iter().filter(|found| !found.is_empty()) {
        writeln!(out, "\n{}:", plain(&found.trial.title()))?;
        for review in &found.reviews {
            writeln!(out, "  {}", plain(&review.headline))?;
            write_table(out, "    ", &figures(review))?;
            for (title, lines) in &review.lists {
                writeln!(out, "  {}:", plain(title))?;
                lines.iter().try_for_each(|line| writeln!(out, "    {}", plain(line)))?;
            }
        }
        let mut lines = found.remarks.iter().chain(&found.trial.accepted);
        lines.try_for_each(|line| writeln!(out, "  {}", plain(line)))?;
    }
    writeln!(out, "\nTests: {}", totals(results))
}

fn write_table(out: &mut dyn Write, indent: &str, rows: &[Vec<String>]) -> Result<()> {
    let mut table = TabWriter::new(out);
    for row in rows {
        writeln!(table, "{indent}{}", row.iter().map(|cell| plain(cell)).join("\t"))?;
    }
    table.flush()
}

pub fn write_html(
    out: &mut dyn Write,
    results: &SuiteResults,
    thumbnails: Thumbnails,
) -> anyhow::Result<()> {
    let results = &results.without_home();
    let trials = &results.trials;
    let own_error = results.error.iter().map(|error| Verdict {
        subject: results.name.clone(),
        check: "suite".into(),
        passed: Some(false),
        message: error.clone(),
        undecided: false,
    });
    let titled = |trial: &Trial| {
        let title = trial.title();
        Findings::of(trial).reviews.into_iter().map(move |review| (title.clone(), review))
    };
    let page = Page {
        title: Some(format!("{}: {}", results.name, totals(results))),
        verdicts: own_error.chain(trials.iter().flat_map(verdicts)).collect(),
        reviews: trials.iter().flat_map(titled).collect(),
        runs: trials.iter().flat_map(|trial| &trial.record).collect(),
        comparisons: trials.iter().flat_map(|trial| &trial.comparison).collect(),
        verifications: trials.iter().flat_map(|trial| &trial.verification).collect(),
        benchmarks: trials.iter().flat_map(|trial| &trial.benchmark).collect(),
        ..Page::default()
    };
    page.write(out, thumbnails)
}

fn verdicts(trial: &Trial) -> Vec<Verdict> {
    let verdict = |check: &str, passed, message: &str| Verdict {
        subject: trial.title(),
        check: check.into(),
        passed,
        message: message.into(),
        undecided: false,
    };
    let checks = trial.checks.iter().map(|check| Verdict {
        undecided: check.undecided,
        ..verdict(&check.name, Some(check.passed), &check.message)
    });
    let own = match &trial.error {
        Some(error) => Some(verdict("run", Some(false), error)),
        None => trial.checks.is_empty().then(|| verdict("run", None, findings::NO_GATE)),
    };
    checks.chain(own).collect()
}
