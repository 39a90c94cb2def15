//! A suite's results in a terminal: a line for each trial as it ends, and then what needs reading.

use std::io::{Result, Write};

use itertools::Itertools;

use super::findings::needs_reading;
use super::{Findings, glance, told_in_full};
use crate::record::suite::{SuiteResults, Trial};
use crate::report::terminal;
use crate::report::words::{milliseconds, percent};

/// All that a green run says of a trial, after its title and status.
pub fn in_a_line(trial: &Trial) -> String {
    let found = Findings::of(trial);
    let accuracy = trial.record.as_ref().and_then(|record| {
        Some(format!("{} {}", record.header.accuracy_name(1), percent(record.accuracy()?)))
    });
    let emulated = if found.costs.emulated { " (emulated)" } else { "" };
    let time = found.costs.median_ms.map(|time| format!("{} ms{emulated}", milliseconds(time)));
    let figures = accuracy.into_iter().chain(time).join(", ");
    let parts = [figures].into_iter().filter(|figures| !figures.is_empty());
    parts.chain(found.remarks()).join("; ")
}

/// The trials that failed or were accepted, or `all`. The end is what stays on the screen, so the
/// grid and the reasons come last.
pub fn write(out: &mut dyn Write, results: &SuiteResults, all: bool) -> Result<()> {
    let (outcomes, counts) = (results.outcomes(), results.counts());
    terminal::show(out, &[], |report| {
        for (trial, in_full) in results.trials.iter().zip(told_in_full(&outcomes)) {
            if all || in_full && trial.status().is_failure() || !trial.accepted.is_empty() {
                let (title, found) = (format!("{}:", trial.title()), Findings::of(trial));
                report.fold(&title, |part| {
                    found.describe(part, if all { |_| true } else { needs_reading }, usize::MAX);
                });
            }
        }
        if outcomes.len() > 1 && (all || !counts.is_green()) {
            report.table("grid", "", glance::grid(&outcomes));
        }
        outcomes.iter().filter_map(glance::failure).for_each(|line| report.text(line));
        report.text(format!("Tests: {counts}"));
    })
}
