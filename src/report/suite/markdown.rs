//! A suite's results as a comment on a pull request.

use std::io::{Result, Write};

use itertools::Itertools;

use super::findings::needs_reading;
use super::{Findings, figures, glance, heading, remarks, told_in_full};
use crate::files::escape_markdown;
use crate::record::Storable;
use crate::record::suite::{SuiteResults, Trial};
use crate::report::blocks::{Block, Cell, Report, Row, Tone};
use crate::report::words::plain;

/// GitHub refuses a comment of more than 65,536 characters.
const MAX_BYTES: usize = 60_000;
/// The most lines of what `--accept` changed, for one trial.
const MAX_ACCEPTED: usize = 20;
const END_OF_FOLD: &str = "\n</details>\n";

pub fn write_markdown(out: &mut dyn Write, results: &SuiteResults) -> Result<()> {
    let (mut length, mut is_in_fold) = (0, false);
    for (fold, parts) in stretches(&results.without_home()) {
        let start = fold.map(|title| format!("\n<details><summary>{title}</summary>\n"));
        for part in start.filter(|_| !parts.is_empty()).into_iter().chain(parts) {
            length += part.len();
            if length > MAX_BYTES {
                let end = if is_in_fold { END_OF_FOLD } else { "" };
                let note = "The rest is left out, to fit in a comment: see the job's log.";
                return writeln!(out, "{end}\n{note}");
            }
            out.write_all(part.as_bytes())?;
            is_in_fold = fold.is_some();
        }
        if std::mem::take(&mut is_in_fold) {
            out.write_all(END_OF_FOLD.as_bytes())?;
        }
    }
    Ok(())
}

/// The title of each fold, if it is one, and the parts between which the comment may be cut. What
/// must be read comes first.
fn stretches(results: &SuiteResults) -> Vec<(Option<&'static str>, Vec<String>)> {
    let (trials, outcomes) = (&results.trials, results.outcomes());
    let mut open = vec![format!("## {}\n", as_text(&heading(results)))];
    open.extend(results.error.iter().map(|error| format!("\n{}\n", as_text(error))));
    open.extend(table(&glance::grid(&outcomes)));
    let failures = outcomes.iter().filter_map(glance::failure).collect_vec();
    for (title, lines) in [("Failures", failures), ("Remarks", remarks(trials))] {
        open.extend((!lines.is_empty()).then(|| block(&Block::Heading(title.into()))));
        open.extend(lines.into_iter().map(|line| block(&Block::List(vec![line]))));
    }
    if let [only] = &trials[..] {
        open.extend(section(only));
        return vec![(None, open)];
    }
    let told = trials.iter().zip(told_in_full(&outcomes));
    let told = told.filter(|(trial, in_full)| *in_full || !trial.accepted.is_empty());
    let (failed, passed): (Vec<_>, Vec<_>) = told.partition(|it| it.0.status().is_failure());
    let sections = |trials: Vec<(&Trial, _)>| trials.iter().flat_map(|it| section(it.0)).collect();
    vec![
        (None, open),
        (Some("What did not pass, in detail"), sections(failed)),
        (Some("The figures of every test"), table(&figures(trials))),
        (Some("What passed, in detail"), sections(passed)),
    ]
}

fn section(trial: &Trial) -> Option<String> {
    let mut report = Report::default();
    Findings::of(trial).describe(&mut report, needs_reading, MAX_ACCEPTED);
    let text = report.blocks.iter().map(block).reduce(|all, next| all + &next)?;
    Some(format!("\n### {}\n{text}", as_text(&trial.title())))
}

fn block(block: &Block) -> String {
    match block {
        Block::Lead(text) => format!("\n**{}**\n", as_text(text)),
        Block::Heading(text) => format!("\n{}:\n\n", as_text(text)),
        Block::List(lines) => lines.iter().map(|line| format!("- {}\n", as_text(line))).collect(),
        Block::Table(_, rows) => table(rows).concat(),
        _ => unreachable!("a trial's findings have no other blocks"),
    }
}

/// The head, and then a line a row.
fn table(rows: &[Row]) -> Vec<String> {
    let line = |row: &Row, part: fn(&Cell) -> String| {
        format!("| {} |\n", row.iter().map(part).join(" | "))
    };
    let head = |row: &Row| {
        format!("\n{}{}|\n", line(row, |cell| as_text(&cell.column)), "|---".repeat(row.len()))
    };
    let body = rows.iter().map(|row| {
        line(row, |cell| match cell.tone {
            Some(Tone::Bad | Tone::Warning) => format!("**{}**", as_text(&cell.text)),
            _ => as_text(&cell.text),
        })
    });
    rows.first().map(head).into_iter().chain(body).collect()
}

fn as_text(text: &str) -> String {
    escape_markdown(&plain(text))
}
