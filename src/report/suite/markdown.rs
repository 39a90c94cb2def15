//! A suite's results as a comment on a pull request.

use std::cmp::Reverse;
use std::io::{Result, Write};

use itertools::Itertools;

use super::{Findings, figures, overview, totals};
use crate::files::escape_markdown;
use crate::record::Storable;
use crate::record::suite::{SuiteResults, TrialStatus};
use crate::report::terminal::plain;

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
    if !findings.is_empty() {
        parts.extend(table(&overview(&findings)));
    }
    let is_alone = findings.len() == 1;
    parts.extend(
        findings.iter().filter(|found| !found.is_empty()).map(|found| section(found, is_alone)),
    );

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
fn section(found: &Findings, is_alone: bool) -> String {
    let mut text = String::new();
    for review in &found.reviews {
        text += &format!("\n**{}**\n", as_text(&review.headline));
        text.extend(table(&figures(review)));
        for (title, lines) in &review.lists {
            text += &format!("\n{}:\n{}", as_text(title), list(lines));
        }
    }
    let accepted = &found.trial.accepted;
    let (shown, rest) = accepted.split_at(accepted.len().min(MAX_ACCEPTED));
    let more = Vec::from_iter((!rest.is_empty()).then(|| format!("and {} more", rest.len())));
    let remarks = [&found.remarks, shown, &more].concat();
    if !remarks.is_empty() {
        text += &format!("\nVerdicts:\n{}", list(&remarks));
    }
    if found.trial.status() == TrialStatus::Passed && !is_alone {
        text = format!("\n<details><summary>Passed</summary>\n{text}\n</details>\n");
    }
    format!("\n### {}\n{text}", as_text(&found.trial.title()))
}

/// The lines of a table whose first row is its titles.
fn table(rows: &[Vec<String>]) -> Vec<String> {
    let line =
        |row: &Vec<String>| format!("| {} |\n", row.iter().map(|cell| as_text(cell)).join(" | "));
    let Some((titles, rows)) = rows.split_first() else { return Vec::new() };
    let head = format!("\n{}{}|\n", line(titles), "|---".repeat(titles.len()));
    [head].into_iter().chain(rows.iter().map(line)).collect()
}

fn list(lines: &[String]) -> String {
    format!("\n{}", lines.iter().map(|line| format!("- {}\n", as_text(line))).join(""))
}

fn as_text(text: &str) -> String {
    escape_markdown(&plain(text))
}
