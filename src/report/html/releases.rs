//! The section that follows a model through its releases.

use itertools::Itertools;

use super::plot::{Mark, Plot, Scale};
use crate::jobs::bench::releases::{Metric, Point, ReleaseHistory};
use crate::report::blocks::{Report, Tone, optional, text};
use crate::report::words::{bytes, megabytes, milliseconds, percent};

/// A plot has the latest releases, and the table all.
const MAX_PLOTTED_RELEASES: usize = 12;

/// Each metric's title, and its unit in a plot with the factor that leads there.
pub const METRICS: [(Metric, &str, &str, f64); 5] = [
    (Metric::Accuracy, "Accuracy", "%", 100.0),
    (Metric::Latency, "Latency", "median ms", 1.0),
    (Metric::ModelMemory, "Model's memory", "MB", 1.0 / 1024.0),
    (Metric::Activations, "Activations", "KB", 1.0 / 1024.0),
    (Metric::FileSize, "File size", "KB", 1.0 / 1024.0),
];

pub fn describe(report: &mut Report, history: &ReleaseHistory) {
    let metrics = METRICS.map(|metric| (metric, history.points(metric.0)));
    let metrics = metrics.iter().filter(|(_, points)| points.iter().any(Option::is_some));
    let rows = history.releases.iter().enumerate().map(|(index, release)| {
        let hash = release.file().1.map(|hash| format!("{hash:.8}"));
        let cells = metrics.clone().map(|&((metric, title, ..), ref points)| {
            let cell = optional(title, points[index].map(|point| in_words(metric, point)));
            cell.toned(points[index].and_then(|point| tone(metric, point)))
        });
        [text("Release", release.tag), optional("Hash", hash)].into_iter().chain(cells).collect()
    });
    report.text("A change from the release before is marked if noise cannot explain it.");
    report.table("releases", "", rows);
    let changed =
        |tag| format!("{tag} ran on other cases or labels, which may explain its accuracy.");
    report.notes(history.data_changes().into_iter().map(changed));
    let timed = "The latency is that of the runs' cases. A tagged benchmark gives a steadier one.";
    report.notes(history.is_timed_by_runs().then_some(timed));
    report.plots("", metrics.map(|(metric, points)| plot(history, *metric, points)));
}

/// The value, and how it changed: `9.92 ms (8.41x)`.
pub fn in_words(metric: Metric, Point { value, changed_from }: Point) -> String {
    let figure = match metric {
        Metric::Accuracy => percent(value),
        Metric::Latency => format!("{} ms", milliseconds(value)),
        Metric::ModelMemory => format!("{} MB", megabytes(value)),
        Metric::Activations | Metric::FileSize => bytes(value as u64),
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
fn plot(
    history: &ReleaseHistory,
    (metric, title, unit, factor): (Metric, &str, &'static str, f64),
    points: &[Option<Point>],
) -> Plot {
    let known = history.releases.iter().zip(points);
    let known = known.filter_map(|(release, point)| Some((release.tag, (*point)?))).collect_vec();
    let title = match known.len() {
        ..=MAX_PLOTTED_RELEASES => format!("{title} across releases"),
        all => format!("{title} in the last {MAX_PLOTTED_RELEASES} of {all} releases"),
    };
    // Bars from zero would hide a point of accuracy.
    let has_bars = metric != Metric::Accuracy;
    let scale = if has_bars { Scale::FromZero(unit) } else { Scale::Linear(unit) };
    let mut plot = Plot::new(&title, scale, Scale::Rows);
    for (name, kind) in
        [("no change", None), ("worse", Some(Tone::Bad)), ("better", Some(Tone::Good))]
    {
        let rows = known.iter().tail(MAX_PLOTTED_RELEASES).enumerate();
        let rows = rows.filter(|(_, (_, point))| tone(metric, *point) == kind);
        let marks = rows.flat_map(|(row, &(tag, point))| {
            let (x, y) = (point.value * factor, -(row as f64));
            let mark = if has_bars { Mark::row_bar(y, 0.0, x) } else { Mark::Dot((x, y)) };
            [Mark::Caption(y, format!("{tag}: {}", in_words(metric, point))), mark]
        });
        plot.add(name, marks);
    }
    plot
}
