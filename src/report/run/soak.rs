//! A soak's course: plots on the page, and a line of bars for each figure in the terminal.

use itertools::Itertools;

use crate::host::MemorySource;
use crate::record::Record;
use crate::record::soak::{Ending, Length, Point, Soak};
use crate::report::blocks::Report;
use crate::report::html::plot::{Mark, Plot, Scale};
use crate::report::words::{counted, milliseconds};

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const WIDTH: usize = 32;

/// One figure over time.
struct Series {
    name: &'static str,
    unit: &'static str,
    decimals: usize,
    value: fn(&Point) -> Option<f64>,
}

/// How far a soak has come, in a few words.
pub fn progress(soak: &Soak) -> String {
    let odd = soak.answers.odd.saturating_add(soak.answers.odd_firsts as u64);
    format!("{} of {}, {odd} odd answers", soak.reached, soak.length)
}

pub fn describe(report: &mut Report, record: &Record) {
    let Some(soak) = &record.soak else { return };
    let cut = if soak.ending == Some(Ending::Finished) { "" } else { ", cut short" };
    report.heading(format!("Soak of {}{cut}", soak.length));
    let cases = match record.cases.len() {
        all if all == soak.cases => counted(all, "case"),
        all => format!("{} of the {all} cases", soak.cases),
    };
    report.fact("Done", format!("{} in one process, on {cases}", soak.reached));
    let emulated = if record.header.host.emulated { " (emulated)" } else { "" };
    if let Some([cold, hot]) = soak.cold_and_hot_ms().map(|ends| ends.map(|it| it[1])) {
        let (change, [cold, hot]) = ((hot / cold - 1.0) * 100.0, [cold, hot].map(milliseconds));
        report.fact("Cold to hot", format!("{cold} to {hot} ms, {change:+.1}%{emulated}"));
    }
    let (known, unknown): (Vec<_>, Vec<_>) = (all_series(soak).into_iter())
        .partition(|series| soak.points.iter().any(|point| (series.value)(point).is_some()));
    if !report.is_page() {
        known.iter().for_each(|series| report.fact(series.name, bars(soak, series)));
    }
    report.fact("Firmware limits", soak.firmware_limits.join(", "));
    report.fact("Not measured", unknown.iter().map(|it| it.name.to_lowercase()).join(", "));
    // The first is the latency, which every point has.
    let plots = known.iter().enumerate().map(|(place, series)| plot(soak, series, place == 0));
    report.plots("", plots);
}

fn all_series(soak: &Soak) -> [Series; 4] {
    let memory = if soak.memory_source == MemorySource::Peak { "Peak memory" } else { "Memory" };
    let clock = if soak.clock_is_requested { "Requested clock" } else { "Clock" };
    let series = |name, unit, decimals, value| Series { name, unit, decimals, value };
    [
        series("Latency", "ms", 3, |point: &Point| Some(point.median_ms.into())),
        series(memory, "MB", 1, |point| Some(point.memory_kb? as f64 / 1024.0)),
        series("Temperature", "°C", 1, |point| point.celsius.map(f64::from)),
        series(clock, "MHz", 0, |point| point.clock_mhz.map(f64::from)),
    ]
}

/// A bar for each equal share of the points, and then the range of those bars.
fn bars(soak: &Soak, &Series { unit, decimals, value, .. }: &Series) -> String {
    let values = soak.points.iter().filter_map(value).collect_vec();
    let width = WIDTH.min(values.len());
    let median = |bar: usize| {
        let part = &values[bar * values.len() / width..(bar + 1) * values.len() / width];
        part.iter().copied().sorted_by(f64::total_cmp).nth(part.len() / 2).unwrap_or_default()
    };
    let medians = (0..width).map(median).collect_vec();
    let (low, high) = medians.iter().copied().minmax().into_option().unwrap_or_default();
    // Noise must not fill the whole height.
    let span = (high - low).max(high.abs() / 4.0);
    let bar = |value: &f64| BARS[(((value - low) / span * 7.0).round() as usize).min(7)];
    let bars = String::from_iter(medians.iter().map(bar));
    format!("{bars} {low:.decimals$} to {high:.decimals$} {unit}")
}

fn plot(soak: &Soak, &Series { name, unit, value, .. }: &Series, is_latency: bool) -> Plot {
    let (time, seconds) = match soak.reached.seconds {
        ..120.0 => ("seconds", 1.0),
        ..7200.0 => ("minutes", 60.0),
        _ => ("hours", 3600.0),
    };
    let course = |value: fn(&Point) -> Option<f64>| {
        let placed = |point: &Point| Some((point.end.seconds / seconds, value(point)?));
        soak.points.iter().filter_map(placed).collect_vec()
    };
    let title = format!("{name} over {}", Length::Seconds(soak.reached.seconds));
    let plot = |scale| Plot::new(&title, Scale::FromZero(time), scale);
    if !is_latency {
        return plot(Scale::FromZero(unit)).with("", [Mark::Line(course(value))]);
    }
    let odd = course(|point| (point.odd_answers > 0).then_some(point.median_ms.into()));
    let slowest = course(|point| Some(point.slowest_ms.into()));
    plot(Scale::Log(unit))
        .with("median", [Mark::Line(course(value))])
        .with("slowest", [Mark::Line(slowest)])
        .with("odd answers", odd.into_iter().map(Mark::Dot))
}
