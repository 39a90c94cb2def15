//! A suite's results as a comment on a pull request.

use std::cmp::Reverse;
use std::io::{Result, Write};

use itertools::Itertools;

use super::findings::needs_reading;
use super::{Findings, overview, totals};
use crate::files::escape_markdown;
use crate::record::Storable;
use crate::record::suite::{SuiteResults, TrialStatus};
use crate::report::blocks::{Block, Cell, Report, Row};
use crate::report::words::plain;

/// GitHub refuses a comment of more than 65,536 characters.
const MAX_BYTES: usize = 60_000;
/// The most lines of what `--accept` changed, for one trial.
const MAX_ACCEPTED: usize = 20;

pub fn write_markdown(out: &mut dyn Write, results: &SuiteResults) -> Result<()> {
    let results = &results.without_home();
    let mut findings = results.trials.iter().map(Findings::of).collect_vec();
    // What must be read comes first, and is the last to be cut.
    findings.sort_by_key(|found| Reverse(found.trial.status()));
    let mut parts = vec![format!("## {}: {}\n", as_text(&results.name), totals(results))];
    parts.extend(results.error.iter().map(|error| format!("\n{}\n", as_text(error))));
    parts.extend(table(&overview(&findings)));
    let is_alone = findings.len() == 1;
    parts.extend(findings.into_iter().filter_map(|found| section(found, is_alone)));

    let mut length = 0;
    for part in parts {
        length += part.len();
        if length > MAX_BYTES {
            return writeln!(
                out,
                "\nThe rest is left out, to fit in a comment: see the job's log."
            );
        }
        out.write_all(part.as_bytes())?;
    }
    Ok(())
}

/// One that passed is folded away, unless it `is_alone`.
fn section(found: Findings, is_alone: bool) -> Option<String> {
    let (trial, mut report) = (found.trial, Report::default());
    found.describe(&mut report, needs_reading, MAX_ACCEPTED);
    let mut text = report.blocks.iter().map(block).reduce(|all, next| all + &next)?;
    if trial.status() == TrialStatus::Passed && !is_alone {
        text = format!("\n<details><summary>Passed</summary>\n{text}\n</details>\n");
    }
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
    let line = |row: &Row, part: fn(&Cell) -> &str| {
        format!("| {} |\n", row.iter().map(part).map(as_text).join(" | "))
    };
    let head =
        |row: &Row| format!("\n{}{}|\n", line(row, |cell| &cell.column), "|---".repeat(row.len()));
    let body = rows.iter().map(|row| line(row, |cell| &cell.text));
    rows.first().map(head).into_iter().chain(body).collect()
}

fn as_text(text: &str) -> String {
    escape_markdown(&plain(text))
}
