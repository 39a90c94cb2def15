//! Follows accuracy, latency and memory from one tagged release to the next.

use std::path::Path;

use itertools::Itertools;

use super::ranking::Machine;
use crate::judge::cost::memory_differs;
use crate::record::Record;
use crate::record::benchmark::{Benchmark, LatencyChange, Row, Status};

/// What a model adds to its process moves by this share from run to run.
const MEMORY_NOISE: f64 = 0.1;

/// One model on one board and runtime, through the releases.
#[derive(Debug)]
pub struct ReleaseHistory<'a> {
    /// The model, the settings if the benchmarks have several, the runtime and the machine.
    pub title: String,
    /// At least two, in order.
    pub releases: Vec<Release<'a>>,
}

/// What was measured of one release. The latest result counts, if there are several.
#[derive(Clone, Copy, Debug)]
pub struct Release<'a> {
    pub tag: &'a str,
    pub run: Option<&'a Record>,
    pub row: Option<&'a Row>,
}

/// A figure that is followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    Accuracy,
    Latency,
    ModelMemory,
    Activations,
    FileSize,
}

/// A release's value of a metric.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    pub value: f64,
    /// The last value before it, if this one differs from that by more than noise.
    pub changed_from: Option<f64>,
}

/// A tagged run, or a row of a tagged benchmark.
struct TaggedResult<'a> {
    release: Release<'a>,
    started: &'a str,
    /// The machine and the runtime.
    target: (Machine, String),
    model: String,
}

/// The histories in some results. Those without a tag belong to none.
pub fn histories<'a>(runs: &[&'a Record], benchmarks: &[&'a Benchmark]) -> Vec<ReleaseHistory<'a>> {
    let mut entries = entries(runs, benchmarks);
    entries.sort_by_key(|entry| entry.started);
    let tags = in_order(entries.iter().map(|entry| entry.release.tag).unique().collect());
    let mut histories = Vec::new();
    for target in entries.iter().map(|entry| &entry.target).unique() {
        let here = entries.iter().filter(|entry| entry.target == *target).collect_vec();
        // With one model a release, its name is free to change, as in kws-1.tflite and kws-2.tflite.
        let models = here.iter().map(|entry| (entry.release.tag, &entry.model)).unique();
        let is_one = models.map(|(tag, _)| tag).all_unique();
        let model = |entry: &TaggedResult| (!is_one).then(|| entry.model.clone());
        for name in here.iter().map(|entry| model(entry)).unique() {
            let group = here.iter().copied().filter(|entry| model(entry) == name);
            histories.extend(of_model(&group.collect_vec(), &tags));
        }
    }
    histories
}

fn entries<'a>(runs: &[&'a Record], benchmarks: &[&'a Benchmark]) -> Vec<TaggedResult<'a>> {
    let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let of_runs = runs.iter().filter_map(|&record| {
        let header = &record.header;
        Some(TaggedResult {
            release: Release { tag: header.tag.as_ref()?, run: Some(record), row: None },
            started: &header.started,
            target: ((&header.host).into(), header.backend.compute.iter().join(",")),
            model: name(Path::new(&header.model.path)),
        })
    });
    let of_benchmarks = benchmarks.iter().flat_map(|&benchmark| {
        benchmark.rows.iter().filter(|row| row.status == Status::Ok).filter_map(move |row| {
            Some(TaggedResult {
                release: Release { tag: benchmark.tag.as_ref()?, run: None, row: Some(row) },
                started: &benchmark.started,
                target: ((&benchmark.host).into(), row.configuration.compute.to_string()),
                model: name(&row.configuration.path),
            })
        })
    });
    let mut entries = of_runs.chain(of_benchmarks).collect_vec();
    // Two files of one name in one release, such as small/net.tflite and large/net.tflite.
    let files = entries.iter().map(|entry| (entry.release.tag, &entry.model, entry.release.file()));
    let files = files.unique_by(|(tag, model, (_, hash))| (*tag, *model, *hash));
    let shared = files.map(|(tag, model, _)| (tag, model)).duplicates();
    let shared = shared.map(|(_, model)| model.clone()).collect_vec();
    for entry in entries.iter_mut().filter(|entry| shared.contains(&entry.model)) {
        let path = entry.release.file().0;
        entry.model = format!("{}/{}", path.parent().map(name).unwrap_or_default(), entry.model);
    }
    entries
}

/// A history for each setting that was benchmarked, or one for the runs alone.
fn of_model<'a>(entries: &[&TaggedResult<'a>], tags: &[&'a str]) -> Vec<ReleaseHistory<'a>> {
    let setting = |row: &Row| row.configuration.settings();
    let mut settings =
        entries.iter().filter_map(|entry| entry.release.row.map(setting)).unique().collect_vec();
    settings.resize(settings.len().max(1), String::new());
    let history = |wanted: &String| {
        let releases = tags.iter().filter_map(|&tag| {
            let own = || entries.iter().rev().map(|entry| entry.release).filter(|it| it.tag == tag);
            let run = own().find_map(|release| release.run);
            let row = own().filter_map(|release| release.row).find(|row| setting(row) == *wanted);
            (run.is_some() || row.is_some()).then_some(Release { tag, run, row })
        });
        let TaggedResult { target: (machine, compute), model, .. } = entries.last()?;
        let shown = if settings.len() > 1 { wanted } else { "" };
        let title = format!("{model}{shown} with {compute} on {machine}");
        let releases = releases.collect_vec();
        (releases.len() > 1).then_some(ReleaseHistory { title, releases })
    };
    settings.iter().filter_map(history).collect()
}

/// By their numbers if all tags are versions or dates of one pattern. Else as they are given.
fn in_order(tags: Vec<&str>) -> Vec<&str> {
    let version = |tag: &str| {
        let (prefix, numbers) = tag.split_at(tag.find(|letter: char| letter.is_ascii_digit())?);
        let numbers: Option<Vec<u64>> =
            numbers.split(['.', '-', '_']).map(|number| number.parse().ok()).collect();
        Some((prefix.to_owned(), numbers?))
    };
    let versions: Option<Vec<_>> = tags.iter().map(|tag| version(tag)).collect();
    match versions.is_some_and(|versions| versions.iter().map(|(prefix, _)| prefix).all_equal()) {
        true => tags.into_iter().sorted_by_key(|tag| version(tag)).collect(),
        false => tags,
    }
}

impl ReleaseHistory<'_> {
    /// A point for each release, or `None` where it lacks the metric.
    pub fn points(&self, metric: Metric) -> Vec<Option<Point>> {
        // A run shares the cores among its cases, so its times are never mixed with a benchmark's.
        let uses_runs = self.is_timed_by_runs();
        let mut last: Option<(&Release, f64)> = None;
        let point = |release| {
            let value = Release::value(release, metric, uses_runs)?;
            let before = last.replace((release, value));
            let before = before.filter(|(before, old)| match metric {
                Metric::Latency => before.latency_differs(release),
                Metric::ModelMemory => memory_differs(*old, value, MEMORY_NOISE),
                _ => value != *old,
            });
            Some(Point { value, changed_from: before.map(|(_, old)| old) })
        };
        self.releases.iter().map(point).collect()
    }

    /// Whether no release has a benchmark, so that the latency is that of the runs' cases.
    pub fn is_timed_by_runs(&self) -> bool {
        self.releases.iter().all(|release| release.row.is_none())
    }

    /// The releases that ran on other cases or labels than the one before them.
    pub fn data_changes(&self) -> Vec<&str> {
        let runs = self.releases.iter().filter_map(|release| Some((release.tag, release.run?)));
        let data = |run: &Record| {
            let ids = run.cases.iter().map(|case| case.id).collect_vec();
            (run.header.data.fingerprint.clone(), run.header.data.labels, ids)
        };
        let steps = runs.tuple_windows().filter(|((_, old), (_, new))| data(old) != data(new));
        steps.map(|(_, (tag, _))| tag).collect()
    }
}

impl<'a> Release<'a> {
    /// The model's path and hash.
    pub fn file(&self) -> (&'a Path, Option<&'a str>) {
        let of_row = self.row.map(|row| (&*row.configuration.path, row.sha256.as_deref()));
        let model = self.run.map(|run| &run.header.model);
        let of_run = model.map(|model| (Path::new(&model.path), Some(&*model.sha256)));
        of_row.or(of_run).unwrap_or((Path::new(""), None))
    }

    fn value(&self, metric: Metric, uses_runs: bool) -> Option<f64> {
        let measured = || self.row?.measurement.as_ref();
        let facts = self.run.map(|run| &run.header.model);
        let [file, activations] = match self.row.and_then(|row| row.footprint) {
            Some(sizes) => [Some(sizes.file_bytes), sizes.activation_bytes],
            None => facts.map_or([None; 2], |model| [model.bytes, model.activation_bytes]),
        };
        match metric {
            Metric::Accuracy => self.run?.accuracy(),
            Metric::Latency if uses_runs => Some(self.run?.latency()?.median),
            Metric::Latency => Some(measured()?.latency_ms.median),
            Metric::ModelMemory => Some(measured()?.model_memory_kb? as f64),
            Metric::Activations => Some(activations? as f64),
            Metric::FileSize => Some(file? as f64),
        }
    }

    fn latency_differs(&self, later: &Self) -> bool {
        let change = || match (self.row, later.row) {
            (Some(old), Some(new)) => {
                LatencyChange::between(old.measurement.as_ref()?, new.measurement.as_ref()?)
            }
            _ => {
                let times = |run: &Record| run.cases.iter().map(|case| case.time_ms).collect_vec();
                LatencyChange::of_samples([(&times(self.run?), 1), (&times(later.run?), 1)])
            }
        };
        change().is_some_and(|change| change.beyond_noise)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_ordered_by_their_numbers_and_other_tags_stay() {
        for (given, expected) in [
            ("v10 v2 v1.5", "v1.5 v2 v10"),
            ("2026-10-01 2026-09-30", "2026-09-30 2026-10-01"),
            ("9f3a 1c2b", "9f3a 1c2b"),
            ("v2-rc1 v2 v1", "v2-rc1 v2 v1"),
            ("b2 a1", "b2 a1"),
        ] {
            assert_eq!(in_order(given.split(' ').collect()).join(" "), expected);
        }
    }
}
