//! A suite's summary, for the terminal, as Markdown and as a page.

use std::io::{Result, Write};

use itertools::Itertools;
use tabwriter::TabWriter;

use super::html::{Page, Thumbnails, Verdict};
use super::terminal::{percent, plain};
use crate::files::escape_markdown;
use crate::record::suite::{Standing, Trial, count};

const COLUMNS: [&str; 7] = ["test", "backend", "board", "result", "cases", "top-1", "median ms"];

/// A trial's cells under [`COLUMNS`].
fn cells(trial: &Trial) -> [String; 7] {
    let record = trial.record.as_ref();
    let benchmarked = trial
        .benchmark
        .iter()
        .flat_map(|benchmark| &benchmark.rows)
        .find_map(|row| row.per_row_ms());
    let latency = benchmarked.or_else(|| Some(record?.summary().latency_ms?.median));
    let emulated =
        if record.is_some_and(|record| record.header.host.emulated) { " (emulated)" } else { "" };
    [
        plain(&trial.test),
        trial.compute.to_string(),
        plain(trial.place()),
        trial.standing().to_string(),
        record.map_or("-".into(), |record| record.cases.len().to_string()),
        percent(record.and_then(|record| record.accuracy())),
        latency.map_or("-".into(), |time| format!("{time:.3}{emulated}")),
    ]
}

/// Such as `3 passed, 1 failed`.
fn totals(trials: &[Trial]) -> String {
    let errors = match count(trials, Standing::Error) {
        0 => String::new(),
        errors => format!(", {errors} could not be done"),
    };
    format!(
        "{} passed, {} failed{errors}",
        count(trials, Standing::Passed),
        count(trials, Standing::Failed)
    )
}

/// The trials that have something to say, with their lines.
fn remarks(trials: &[Trial]) -> impl Iterator<Item = (String, Vec<String>)> {
    let of_trial =
        |trial: &Trial| (trial.title(), [trial.problems(), trial.accepted.clone()].concat());
    trials.iter().map(of_trial).filter(|(_, lines)| !lines.is_empty())
}

pub fn write(out: &mut dyn Write, trials: &[Trial]) -> Result<()> {
    let mut table = TabWriter::new(&mut *out);
    writeln!(table, "{}", COLUMNS.join("\t"))?;
    trials.iter().try_for_each(|trial| writeln!(table, "{}", cells(trial).join("\t")))?;
    table.flush()?;
    for (title, lines) in remarks(trials) {
        writeln!(out, "\n{}:", plain(&title))?;
        lines.iter().try_for_each(|line| writeln!(out, "  {}", plain(line)))?;
    }
    writeln!(out, "\nTests: {}", totals(trials))
}

pub fn write_markdown(out: &mut dyn Write, suite: &str, trials: &[Trial]) -> Result<()> {
    writeln!(out, "## {}: {}\n", as_text(suite), totals(trials))?;
    writeln!(out, "| {} |\n{}|", COLUMNS.join(" | "), "|---".repeat(COLUMNS.len()))?;
    for trial in trials {
        writeln!(out, "| {} |", cells(trial).iter().map(|cell| as_text(cell)).join(" | "))?;
    }
    for (title, lines) in remarks(trials) {
        writeln!(out, "\n### {}\n", as_text(&title))?;
        lines.iter().try_for_each(|line| writeln!(out, "- {}", as_text(line)))?;
    }
    Ok(())
}

pub fn write_html(
    out: &mut dyn Write,
    suite: &str,
    trials: &[Trial],
    thumbnails: Thumbnails,
) -> anyhow::Result<()> {
    let mut verdicts = Vec::new();
    for trial in trials {
        let verdict = |check: &str, passed, message: &str| Verdict {
            subject: trial.title(),
            check: check.into(),
            passed: Some(passed),
            message: message.into(),
        };
        verdicts.extend(
            trial.checks.iter().map(|check| verdict(&check.name, check.passed, &check.message)),
        );
        match &trial.error {
            Some(error) => verdicts.push(verdict("run", false, error)),
            None if trial.checks.is_empty() => {
                verdicts.push(verdict("run", true, "it has no gate"))
            }
            None => {}
        }
    }
    let page = Page {
        title: Some(format!("{suite}: {}", totals(trials))),
        verdicts,
        runs: trials.iter().flat_map(|trial| &trial.record).collect(),
        comparisons: trials.iter().flat_map(|trial| &trial.comparison).collect(),
        benchmarks: trials.iter().flat_map(|trial| &trial.benchmark).collect(),
        ..Page::default()
    };
    page.write(out, thumbnails)
}

fn as_text(text: &str) -> String {
    escape_markdown(&plain(text))
}
