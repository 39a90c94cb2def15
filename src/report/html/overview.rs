//! The top of the page: versions, hosts and dates, and then the verdicts.

use std::time::SystemTime;

use itertools::Itertools;

use super::blocks::{Block, Cell, Section, Table, Tone};
use super::{Page, Verdict, comparison, run};
use crate::jobs::bench::ranking::{Machine, Ranking};
use crate::record::{Check, Header};
use crate::report::terminal::percent;

pub fn facts(page: &Page, ranking: &Ranking) -> Vec<Block> {
    let sides = page.comparisons.iter().flat_map(|comparison| [&comparison.a, &comparison.b]);
    let headers: Vec<&Header> =
        page.runs.iter().map(|record| &record.header).chain(sides).collect();
    let (timings, benchmarks) = (&ranking.timings, &page.benchmarks);

    let backends =
        headers.iter().map(|header| (&header.backend.name, Some(&header.backend.version)));
    let runtimes =
        backends.chain(timings.iter().map(|timing| (&timing.runtime, timing.version.as_ref())));
    let runtimes = runtimes.unique().collect_vec();
    let has_version =
        |name: &String| runtimes.iter().any(|(other, version)| *other == name && version.is_some());
    let runtimes = runtimes.iter().filter_map(|&(name, version)| match version {
        Some(version) => Some(format!("{name} {version}")),
        None => (!has_version(name)).then(|| format!("{name} (version not stated)")),
    });

    let hosts =
        headers.iter().flat_map(|header| [&header.host].into_iter().chain(&header.other_hosts));
    let machines =
        hosts.map(Machine::from).chain(timings.iter().map(|timing| timing.machine.clone()));
    let sources = headers.iter().map(|header| (&header.started, &header.boardcheck_version));
    let sources = sources.chain(
        benchmarks.iter().map(|benchmark| (&benchmark.started, &benchmark.boardcheck_version)),
    );
    let (dates, versions): (Vec<_>, Vec<_>) = sources.unzip();

    let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    let mut facts = vec![
        ("Runtimes", runtimes.collect_vec().join(", ")),
        ("Hosts", machines.unique().join(", ")),
    ];
    if let Some((first, last)) = dates.into_iter().map(|date| day(date)).minmax().into_option() {
        let (days, versions) =
            ([first, last].iter().dedup().join(" to "), versions.iter().unique().join(", "));
        facts.push(("Measured", format!("{days}, by boardcheck {versions}")));
    }
    facts
        .push(("Page made", format!("{}, by boardcheck {}", day(&now), env!("CARGO_PKG_VERSION"))));
    facts.retain(|(_, text)| !text.is_empty());
    [Block::Facts(facts)]
        .into_iter()
        .chain(ranking.notes.iter().cloned().map(Block::Note))
        .collect()
}

fn day(time: &str) -> &str {
    time.split_once('T').map_or(time, |(day, _)| day)
}

/// `None` if there is nothing to judge.
pub fn verdicts(page: &Page) -> Option<Section> {
    let mut verdicts =
        if page.verdicts.is_empty() { own_verdicts(page) } else { page.verdicts.clone() };
    let count = |passed| verdicts.iter().filter(|verdict| verdict.passed == Some(passed)).count();
    let title = match (count(true), count(false)) {
        _ if verdicts.is_empty() => return None,
        (0, 0) => "No check was made".into(),
        (1, 0) => "The check passed".into(),
        (passed, 0) => format!("All {passed} checks passed"),
        (0, 1) => "The check failed".into(),
        (passed, failed) => format!("{failed} of {} checks failed", passed + failed),
    };
    verdicts.sort_by_key(|verdict| verdict.passed != Some(false));
    let rows = verdicts.iter().map(|verdict| {
        let (word, tone) = match verdict.passed {
            Some(true) if verdict.undecided => ("PASS, undecided", Tone::Quiet),
            Some(true) => ("PASS", Tone::Good),
            Some(false) => ("FAIL", Tone::Bad),
            None => ("not judged", Tone::Quiet),
        };
        vec![
            ("Verdict", Cell::text(word).toned(tone)),
            ("Subject", Cell::text(&verdict.subject)),
            ("Check", Cell::text(&verdict.check)),
            ("Finding", Cell::text(&verdict.message)),
        ]
    });
    Some(Section { topic: "Verdicts", title, blocks: vec![Table::block("verdicts", rows, &[])] })
}

fn own_verdicts(page: &Page) -> Vec<Verdict> {
    let runs = page.runs.iter().flat_map(|record| {
        let finding = match record.accuracy() {
            Some(accuracy) => {
                format!("{} {}", record.header.accuracy_name(1), percent(Some(accuracy)))
            }
            None => "the data has no labels".into(),
        };
        judged(run::title(&record.header), record.checks.clone(), finding)
    });
    let comparisons = page.comparisons.iter().flat_map(|both| {
        let finding = format!("top-1 agreement {}", percent(Some(both.agreement())));
        judged(comparison::title(both), both.checks.clone(), finding)
    });
    let measured = page.benchmarks.iter().map(|one| (one.host.name.as_str(), &one.checks));
    let compared = page.benchmark_comparisons.iter().map(|both| (both.b.name(), &both.checks));
    let benchmarks = measured.chain(compared).filter(|(_, checks)| !checks.is_empty());
    let benchmarks =
        benchmarks.flat_map(|(subject, checks)| judged(subject.into(), checks.clone(), "".into()));
    runs.chain(comparisons).chain(benchmarks).collect()
}

/// A verdict for each check or, without any, one that gives the `finding`.
fn judged(subject: String, checks: Vec<Check>, finding: String) -> Vec<Verdict> {
    if checks.is_empty() {
        return vec![Verdict {
            subject,
            check: "none set".into(),
            passed: None,
            undecided: false,
            message: finding,
        }];
    }
    let verdict = |Check { name, passed, message, undecided, .. }| Verdict {
        undecided,
        subject: subject.clone(),
        check: name,
        passed: Some(passed),
        message,
    };
    checks.into_iter().map(verdict).collect()
}
