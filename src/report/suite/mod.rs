//! A suite's results: for the terminal, as Markdown, as JSON and as a page.

mod findings;
mod json;
mod markdown;

use std::io::{Result, Write};

use itertools::Itertools;

pub use self::findings::{Findings, NO_GATE};
pub use self::json::write_json;
pub use self::markdown::write_markdown;
use super::blocks::{Row, optional, text};
use super::html::{Page, Thumbnails};
use super::terminal;
use super::words::percent;
use crate::record::suite::{SuiteResults, TrialStatus};
use crate::record::{Record, Storable};

/// A row a trial. A column that no trial has a figure for is left out.
fn overview(findings: &[Findings]) -> Vec<Row> {
    let mut rows = findings.iter().map(row).collect_vec();
    let figures = rows.iter().flatten().filter(|cell| cell.tone.is_none());
    let used = figures.map(|cell| cell.column.clone()).unique().collect_vec();
    rows.iter_mut().for_each(|row| row.retain(|cell| used.contains(&cell.column)));
    rows
}

fn row(found @ Findings { trial, costs, .. }: &Findings) -> Row {
    let (record, tally) = (trial.record.as_ref(), found.tally());
    let accuracy = tally.and_then(|tally| tally.accuracy);
    let emulated = if costs.emulated { " (emulated)" } else { "" };
    vec![
        text("test", &trial.test),
        text("runtime", &trial.compute),
        text("board", trial.place()),
        text("result", trial.status()),
        optional("cases", record.map(|record| record.cases.len())),
        optional("skipped", record.map(|record| record.skipped.len()).filter(|&count| count > 0)),
        optional("top-1 before", tally.and_then(|tally| tally.accuracies()[0]).map(percent)),
        optional("top-1", record.and_then(Record::accuracy).map(percent)),
        optional("broken", accuracy.map(|both| both.lost)),
        optional("fixed", accuracy.map(|both| both.gained)),
        optional("median ms", costs.median_ms.map(|time| format!("{time:.3}{emulated}"))),
    ]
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
    terminal::show(out, &[], |report| {
        report.table("", "", overview(&findings));
        for found in findings {
            let title = format!("{}:", found.trial.title());
            report.fold(&title, |part| found.describe(part, findings::needs_reading, usize::MAX));
        }
        report.text(format!("Tests: {}", totals(results)));
    })
}

pub fn write_html(
    out: &mut dyn Write,
    results: &SuiteResults,
    thumbnails: Thumbnails,
) -> anyhow::Result<()> {
    let results = &results.without_home();
    let trials = &results.trials;
    let page = Page {
        title: Some(format!("{}: {}", results.name, totals(results))),
        suite: Some(results),
        runs: trials.iter().flat_map(|trial| &trial.record).collect(),
        comparisons: trials.iter().flat_map(|trial| &trial.comparison).collect(),
        verifications: trials.iter().flat_map(|trial| &trial.verification).collect(),
        benchmarks: trials.iter().flat_map(|trial| &trial.benchmark).collect(),
        ..Page::default()
    };
    page.write(out, thumbnails)
}
