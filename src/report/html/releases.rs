//! The sections that follow a model through its releases.

use anyhow::Result;
use itertools::Itertools;

use super::axis::Scale;
use super::blocks::{Block, Cell, Figure, Section, Table, Tone};
use super::plot::{self, Mark, Series};
use crate::jobs::bench::releases::{History, Metric, Point, histories};
use crate::record::Record;
use crate::record::benchmark::Benchmark;
use crate::report::benchmark::{bytes, megabytes, milliseconds};
use crate::report::terminal::percent;

/// A plot has the latest releases, and the table all.
const MAX_PLOTTED_RELEASES: usize = 12;

/// Each metric's title, and its unit in a plot with the factor that leads there.
const METRICS: [(Metric, &str, &str, f64); 5] = [
    (Metric::Accuracy, "Accuracy", "top-1, %", 100.0),
    (Metric::Latency, "Latency", "median ms", 1.0),
    (Metric::ModelMemory, "Model's memory", "MB", 1.0 / 1024.0),
    (Metric::Activations, "Activations", "KB", 1.0 / 1024.0),
    (Metric::FileSize, "File size", "KB", 1.0 / 1024.0),
];

/// A section for each board, runtime and model that has two tagged releases or more.
pub fn sections(runs: &[&Record], benchmarks: &[&Benchmark]) -> Result<Vec<Section>> {
    histories(runs, benchmarks).iter().map(section).collect()
}

fn section(history: &History) -> Result<Section> {
    let History { title, releases } = history;
    let metrics = METRICS.map(|metric| (metric, history.points(metric.0)));
    let metrics = metrics.iter().filter(|(_, points)| points.iter().any(Option::is_some));
    let rows = releases.iter().enumerate().map(|(index, release)| {
        let hash = release.file().1.map(|hash| format!("{hash:.8}"));
        let mut row = vec![("Release", Cell::text(release.tag)), ("Hash", Cell::optional(hash))];
        row.extend(metrics.clone().map(|&((metric, title, ..), ref points)| {
            let cell = |point| Cell::number(describe(metric, point)).toned(tone(metric, point));
            (title, points[index].map_or(Cell::optional(None::<&str>), cell))
        }));
        row
    });
    let mut blocks = vec![
        Block::Text(
            "A change from the release before is marked if noise cannot explain it.".into(),
        ),
        Table::block("releases", rows, &[]),
    ];
    blocks.extend(history.data_changes().into_iter().map(|tag| {
        Block::Note(format!("{tag} ran on other cases or labels, which may explain its accuracy."))
    }));
    if history.is_timed_by_runs() {
        blocks.push(Block::Note(
            "The latency is that of the runs' cases. A tagged benchmark gives a steadier one."
                .into(),
        ));
    }
    let figures = metrics.map(|(metric, points)| figure(history, *metric, points));
    blocks.push(Block::Figures(figures.try_collect()?));
    Ok(Section { topic: "Releases", title: title.clone(), blocks })
}

/// The value, and how it changed: `9.92 ms (8.41x)`.
fn describe(metric: Metric, Point { value, changed_from }: Point) -> String {
    let figure = match metric {
        Metric::Accuracy => percent(Some(value)),
        Metric::Latency => format!("{} ms", milliseconds(value)),
        Metric::ModelMemory => format!("{} MB", megabytes(value)),
        Metric::Activations | Metric::FileSize => bytes(Some(value as u64)),
    };
    match changed_from {
        None => figure,
        Some(old) if metric == Metric::Accuracy => {
            format!("{figure} ({:+.2} points)", (value - old) * 100.0)
        }
        Some(0.0) => format!("{figure} (from 0)"),
        Some(old) if value >= 2.0 * old => format!("{figure} ({:.2}x)", value / old),
        Some(old) => format!("{figure} ({:+.1}%)", (value / old - 1.0) * 100.0),
    }
}

fn tone(metric: Metric, point: Point) -> Option<Tone> {
    let has_risen = point.value > point.changed_from?;
    Some(if has_risen == (metric == Metric::Accuracy) { Tone::Good } else { Tone::Bad })
}

/// A row for each release, since tags do not fit side by side on a phone.
fn figure(
    history: &History,
    (metric, title, unit, factor): (Metric, &str, &'static str, f64),
    points: &[Option<Point>],
) -> Result<Figure> {
    let known = history.releases.iter().zip(points);
    let known = known.filter_map(|(release, point)| Some((release.tag, (*point)?))).collect_vec();
    let mut series = ["no change", "worse", "better"]
        .map(|name| Series { name: name.into(), marks: Vec::new() });
    for (row, &(tag, point)) in known.iter().tail(MAX_PLOTTED_RELEASES).enumerate() {
        let (x, y) = (point.value * factor, -(row as f64));
        let kind = match tone(metric, point) {
            Some(Tone::Bad) => 1,
            Some(_) => 2,
            None => 0,
        };
        let caption = Mark::Caption(y, format!("{tag}: {}", describe(metric, point)));
        // Bars from zero would hide a point of accuracy.
        let mark =
            if metric == Metric::Accuracy { Mark::Dot((x, y)) } else { Mark::row_bar(y, 0.0, x) };
        series[kind].marks.extend([caption, mark]);
    }
    let title = match known.len() {
        ..=MAX_PLOTTED_RELEASES => format!("{title} across releases"),
        all => format!("{title} in the last {MAX_PLOTTED_RELEASES} of {all} releases"),
    };
    let scale =
        if metric == Metric::Accuracy { Scale::Linear(unit) } else { Scale::FromZero(unit) };
    plot::draw(title, scale, Scale::Rows, &series)
}
