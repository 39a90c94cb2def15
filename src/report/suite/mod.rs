//! A suite's results: for the terminal, as Markdown, as JSON and as a page.

mod findings;
pub(super) mod glance;
mod json;
mod markdown;
mod terminal;

use std::collections::HashSet;
use std::io::Write;

use itertools::Itertools;

pub use self::findings::Findings;
pub use self::json::write_json;
pub use self::markdown::write_markdown;
pub use self::terminal::{in_a_line, write};
use super::blocks::{Row, optional, text};
use super::html::{Page, Thumbnails};
use super::words::percent;
use crate::record::suite::{SuiteResults, Trial, TrialOutcome};
use crate::record::{Record, Storable};

/// A row a trial. A column that no trial has a figure for is left out.
pub(super) fn figures(trials: &[Trial]) -> Vec<Row> {
    let mut rows = trials.iter().map(row).collect_vec();
    let figures = rows.iter().flatten().filter(|cell| cell.tone.is_none());
    let used = figures.map(|cell| cell.column.clone()).unique().collect_vec();
    rows.iter_mut().for_each(|row| row.retain(|cell| used.contains(&cell.column)));
    rows
}

fn row(trial: &Trial) -> Row {
    let found = Findings::of(trial);
    let (record, change, costs) = (trial.record.as_ref(), found.change(), found.costs);
    let emulated = if costs.emulated { " (emulated)" } else { "" };
    vec![
        text("test", &trial.test),
        text("target", trial.venue()),
        text("result", trial.status()),
        optional("cases", record.map(|record| record.cases.len())),
        optional("skipped", record.map(|record| record.skipped.len()).filter(|&count| count > 0)),
        optional("top-1 before", change.and_then(|change| change.accuracy_before).map(percent)),
        optional("top-1", record.and_then(Record::accuracy).map(percent)),
        optional("broken", change.and_then(|change| change.broken)),
        optional("fixed", change.and_then(|change| change.fixed)),
        optional("median ms", costs.median_ms.map(|time| format!("{time:.3}{emulated}"))),
        optional("peak MB", costs.memory_mb.map(|peak| format!("{peak:.1}"))),
    ]
}

/// For each trial, whether its cases are worth showing: no earlier one of its test ended just so.
pub(super) fn told_in_full(outcomes: &[TrialOutcome]) -> Vec<bool> {
    let mut told = HashSet::new();
    outcomes.iter().map(|it| told.insert((&it.name, &it.reason, &it.retries))).collect()
}

/// What no fold may hide, each once and after the places that it is about.
pub(super) fn remarks(trials: &[Trial]) -> Vec<String> {
    let of_trials = trials.iter().flat_map(|trial| {
        Findings::of(trial).remarks().into_iter().map(move |remark| (remark, trial))
    });
    let all = of_trials.collect_vec();
    let line = |remark: &String| {
        let about = all.iter().filter(|it| it.0 == *remark).map(|it| it.1).collect_vec();
        let is_about = |trial: &Trial| about.iter().any(|other| std::ptr::eq(*other, trial));
        let place = |trial: &&Trial| {
            let mut beside = trials.iter().filter(|other| other.venue() == trial.venue());
            if beside.clone().count() > 1 && beside.all(is_about) {
                trial.venue()
            } else {
                trial.title()
            }
        };
        format!("{}: {remark}", about.iter().map(place).unique().join(", "))
    };
    all.iter().map(|(remark, _)| remark).unique().map(line).collect()
}

/// Such as `suite.toml, n12: 3 passed, 1 failed`.
fn heading(results: &SuiteResults) -> String {
    format!("{}: {}", [&results.name].into_iter().chain(&results.tag).join(", "), results.counts())
}

pub fn write_html(
    out: &mut dyn Write,
    results: &SuiteResults,
    thumbnails: Thumbnails,
) -> anyhow::Result<()> {
    let results = &results.without_home();
    let trials = &results.trials;
    let page = Page {
        title: Some(heading(results)),
        suite: Some(results),
        runs: trials.iter().flat_map(|trial| &trial.record).collect(),
        comparisons: trials.iter().flat_map(|trial| &trial.comparison).collect(),
        benchmarks: trials.iter().flat_map(|trial| &trial.benchmark).collect(),
        ..Page::default()
    };
    page.write_as_is(out, thumbnails)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Check;
    use crate::report::junit;

    #[test]
    fn every_output_reports_retries() {
        let trial = |test: &str, passed| Trial {
            test: test.into(),
            board: Some("pi".into()),
            checks: vec![Check::new("exact", passed, "a verdict".into())],
            retries: vec![format!("{test} was back after 3 s")],
            ..Trial::default()
        };
        let (trials, started) = (vec![trial("a", true), trial("b", false)], std::time::UNIX_EPOCH);
        let results = SuiteResults { name: "s".into(), tag: None, started, trials, error: None };
        let mut outputs = [const { Vec::new() }; 5];
        outputs[0].extend(in_a_line(&results.trials[0]).bytes());
        write(&mut outputs[0], &results, false).unwrap();
        write_markdown(&mut outputs[1], &results).unwrap();
        write_html(&mut outputs[2], &results, |_, _| None).unwrap();
        write_json(&mut outputs[3], &results).unwrap();
        junit::write(&mut outputs[4], &results).unwrap();
        let outputs = outputs.map(|bytes| String::from_utf8(bytes).unwrap());
        for text in &outputs {
            assert!(text.contains("a was back") && text.contains("b was back"), "{text}");
        }
        assert!(outputs[..3].iter().all(|text| text.contains("1 passed, 1 failed, 2 retries")));
        for element in [r#"<flakyError message="a was"#, r#"<rerunError message="b was"#] {
            assert!(outputs[4].contains(element), "{}", outputs[4]);
        }
    }
}
