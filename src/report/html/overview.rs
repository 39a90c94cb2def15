//! What a page says of all its results together: their origin, and runs side by side.

use itertools::Itertools;

use super::Page;
use super::plot::{Mark, Plot, Scale};
use crate::jobs::bench::ranking::{Machine, Ranking};
use crate::record::{Header, Record};
use crate::report::blocks::Report;
use crate::report::run;

pub fn facts(page: &Page, ranking: &Ranking) -> Report {
    let sides = page.comparisons.iter().flat_map(|comparison| [&comparison.a, &comparison.b]);
    let sides = sides.chain(page.recoveries.iter().map(|one| &one.quantized));
    let headers: Vec<&Header> =
        page.runs.iter().map(|record| &record.header).chain(sides).collect();
    let (timings, benchmarks) = (&ranking.timings, &page.benchmarks);

    let ran = headers.iter().map(|header| (&header.backend.name, Some(&header.backend.version)));
    let timed = timings.iter().map(|timing| (&timing.runtime, timing.version.as_ref()));
    let runtimes = ran.chain(timed).unique().collect_vec();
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
    let ran = headers.iter().map(|header| (&header.started, &header.boardcheck_version));
    let timed = benchmarks.iter().map(|one| (&one.started, &one.boardcheck_version));
    let (dates, versions): (Vec<_>, Vec<_>) = ran.chain(timed).unzip();

    let now = crate::host::now();
    let mut report = Report::default();
    report.fact("Runtimes", runtimes.format(", "));
    report.fact("Hosts", machines.unique().format(", "));
    if let Some((first, last)) = dates.into_iter().map(|date| day(date)).minmax().into_option() {
        let days = [first, last].iter().dedup().join(" to ");
        let versions = versions.iter().unique().join(", ");
        report.fact("Measured", format!("{days}, by boardcheck {versions}"));
    }
    report.fact("Page made", format!("{}, by boardcheck {}", day(&now), env!("CARGO_PKG_VERSION")));
    report.notes(&ranking.notes);
    report
}

fn day(time: &str) -> &str {
    time.split_once('T').map_or(time, |(day, _)| day)
}

/// Accuracy against latency, for each set of cases that more than one run has met.
pub fn runs(report: &mut Report, records: &[&Record]) {
    let cases_of = |record: &Record| {
        let Header { data, planned, .. } = &record.header;
        (data.fingerprint.clone(), *planned, record.cases.first().map(|case| case.id))
    };
    let plots = records.iter().map(|record| cases_of(record)).unique().filter_map(|cases| {
        let same_cases = records.iter().filter(|record| cases_of(record) == cases);
        let points = Vec::from_iter(same_cases.filter_map(|record| {
            Some((&record.header, (record.latency()?.median, record.accuracy()? * 100.0)))
        }));
        let [(first, _), _, ..] = points[..] else { return None };
        let path = &first.data.options.path;
        let name = path.file_name().unwrap_or(path.as_os_str()).display();
        let (x, y) = (Scale::Log("median ms a case"), Scale::Linear("accuracy (%)"));
        let mut plot = Plot::new(&format!("{name}, {} cases", first.planned), x, y);
        for (number, (header, point)) in (1..).zip(points) {
            let emulated = if header.host.emulated { " (emulated)" } else { "" };
            let marks = [Mark::Dot(point), Mark::Label(point, format!("{number}"))];
            plot.add(&format!("{number}: {}{emulated}", run::title(header)), marks);
        }
        Some(plot)
    });
    report.plots("", plots);
}
