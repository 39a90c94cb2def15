//! The figures that a history follows: when they have changed, and their plots.

use itertools::Itertools;

use super::series::Series;
use crate::jobs::bench::releases::{Metric, Point};
use crate::judge::cost::memory_differs;
use crate::metrics::Latency;
use crate::record::suite::night::StoredTrial;
use crate::report::html::plot::{Mark, Plot, Scale};
use crate::report::html::releases::{METRICS, in_words};

/// Nights differ by more than the calls of one night do, as a board is warmer or busier.
const MIN_LATENCY_CHANGE: f64 = 0.25;
const MIN_MEMORY_CHANGE: f64 = 0.1;
/// From so many steps, a series shows how far its nights scatter.
const MIN_STEPS_FOR_SCATTER: usize = 8;
/// In median steps. That is 4.7 standard deviations, which a rack's year of noise stays within.
const SCATTER_LIMIT: f64 = 7.0;
/// With more nights a plot has dots only where a figure changed or stands alone.
const MAX_DOTTED_NIGHTS: usize = 40;

/// One metric of a series.
pub struct Track {
    metric: Metric,
    pub title: &'static str,
    unit: (&'static str, f64),
    /// For each step.
    points: Vec<Option<Point>>,
}

type Value = fn(&StoredTrial) -> Option<f64>;

/// Each figure's title, the metric that it is written and judged as, and its value.
const FIGURES: [(&str, Metric, Value); 6] = [
    ("Accuracy", Metric::Accuracy, |entry| entry.summary?.top1_accuracy),
    ("Latency", Metric::Latency, |entry| entry.costs.median_ms.filter(|&time| time > 0.0)),
    ("Peak memory", Metric::ModelMemory, |entry| Some(entry.costs.memory_mb? * 1024.0)),
    ("Memory after the soak", Metric::ModelMemory, |entry| Some(entry.soak_memory_kb? as f64)),
    ("Activations", Metric::Activations, |entry| Some(entry.costs.activation_bytes? as f64)),
    ("File size", Metric::FileSize, |entry| Some(entry.costs.model_bytes? as f64)),
];

/// Those that the series has a figure for.
pub fn tracks(series: &Series) -> Vec<Track> {
    let all = FIGURES.into_iter().filter_map(|(title, metric, value)| {
        let (.., unit, factor) = METRICS.into_iter().find(|known| known.0 == metric)?;
        Some(Track { metric, title, unit: (unit, factor), points: points(series, metric, value) })
    });
    all.filter(|track| track.points.iter().any(Option::is_some)).collect()
}

fn points(series: &Series, metric: Metric, value: Value) -> Vec<Option<Point>> {
    // Each step's value, and the earlier one with its entry.
    let pairs = Vec::from_iter(series.steps.iter().enumerate().map(|(place, step)| {
        let now = value(step.entry)?;
        // A run shares the cores among its cases, so its times are never held to a benchmark's.
        let is_alike = |other: &StoredTrial| {
            metric != Metric::Latency
                || other.costs.is_benchmarked() == step.entry.costs.is_benchmarked()
        };
        let before = series.before(place, |it| is_alike(it) && value(it).is_some());
        Some((now, before.and_then(|entry| Some((value(entry)?, entry)))))
    }));
    let distance = |old: f64, now: f64| (now / old).ln().abs();
    let moves = pairs.iter().flatten().filter_map(|&(now, before)| Some(distance(before?.0, now)));
    let scatter = Some(moves.collect_vec())
        .filter(|moves| metric == Metric::Latency && moves.len() >= MIN_STEPS_FOR_SCATTER)
        .and_then(|moves| Some(SCATTER_LIMIT * Latency::of(moves)?.median));
    let points = pairs.into_iter().zip(&series.steps).map(|(pair, step)| {
        let (value, before) = pair?;
        let before = before.filter(|&(old, entry)| match metric {
            Metric::Latency => {
                let own = entry.latency_noise.zip(step.entry.latency_noise);
                let own = own.map(|(one, other)| one.max(other).ln_1p());
                let noise = own.into_iter().chain(scatter).reduce(f64::max);
                noise.is_some_and(|it| distance(old, value) > it.max(MIN_LATENCY_CHANGE.ln_1p()))
            }
            Metric::ModelMemory => memory_differs(old, value, MIN_MEMORY_CHANGE),
            _ => value != old,
        });
        Some(Point { value, changed_from: before.map(|(old, _)| old) })
    });
    points.collect()
}

/// Of accuracy, latency and memory. The activations stand in for memory that was not measured.
pub fn plots(series: &Series, tracks: &[Track]) -> Vec<Plot> {
    let is_measured = tracks.iter().any(|track| track.metric == Metric::ModelMemory);
    let plotted = tracks.iter().filter(|track| match track.metric {
        Metric::Activations => !is_measured,
        other => other != Metric::FileSize,
    });
    plotted.map(|track| track.plot(series)).collect()
}

impl Track {
    /// The figure of the step at `place`, with its change if noise does not explain that.
    pub fn words(&self, series: &Series, place: usize) -> Option<String> {
        let is_emulated =
            self.metric == Metric::Latency && series.steps[place].entry.costs.emulated;
        let words = in_words(self.metric, self.points[place]?);
        Some(if is_emulated { words + ", emulated" } else { words })
    }

    pub fn has_changed(&self, place: usize) -> bool {
        self.points[place].is_some_and(|point| point.changed_from.is_some())
    }

    /// A line for each board, with a gap where it gave no figure.
    fn plot(&self, series: &Series) -> Plot {
        let (unit, factor) = self.unit;
        let is_emulated = series.steps.iter().any(|step| step.entry.costs.emulated);
        let emulated =
            if is_emulated && self.metric == Metric::Latency { ", emulated" } else { "" };
        // An axis from zero would hide a point of accuracy.
        let scale = if self.metric == Metric::Accuracy { Scale::Linear } else { Scale::FromZero };
        let nights = series.steps.iter().map(|step| step.night + 1).dedup().collect_vec();
        let across = Scale::Whole("night", nights[0] as f64, nights[nights.len() - 1] as f64);
        let mut plot = Plot::new(&format!("{}{emulated}", self.title), across, scale(unit));
        for boards in series.steps.iter().map(|step| &step.boards).unique() {
            let own = series.steps.iter().zip(&self.points).filter(|it| it.0.boards == *boards);
            let own = Vec::from_iter(own.map(|(step, point)| {
                point.map(|it| (((step.night + 1) as f64, it.value * factor), it.changed_from))
            }));
            let mut marks = Vec::new();
            for stretch in own.split(Option::is_none).filter(|stretch| !stretch.is_empty()) {
                let is_dotted = nights.len() <= MAX_DOTTED_NIGHTS || stretch.len() == 1;
                let points = stretch.iter().flatten();
                marks.push(Mark::Line(points.clone().map(|point| point.0).collect()));
                let dots = points.filter(|(_, changed_from)| is_dotted || changed_from.is_some());
                marks.extend(dots.map(|point| Mark::Dot(point.0)));
            }
            plot.add(boards, marks);
        }
        plot
    }
}
