//! The section that sets runtimes against each other on one kind of processor.

use std::cmp::Ordering;

use anyhow::Result;
use itertools::Itertools;

use super::axis::Scale;
use super::blocks::{Block, Cell, Figure, Section, Table, Tone};
use super::plot::{self, Series};
use crate::jobs::bench::ranking::{DeviceRanking, Entry, Family, ModelRanking, Ratio, Timing};
use crate::report::benchmark::{megabytes, milliseconds};

pub fn section(ranking: &DeviceRanking, show_taskset: Option<bool>) -> Result<Section> {
    let DeviceRanking { title, runtimes, models } = ranking;
    let timings = || models.iter().flat_map(|model| &model.timings);
    let mut hidden = Vec::new();
    if !show_taskset.unwrap_or_else(|| timings().any(|timing| timing.taskset.is_some())) {
        hidden.push("Taskset");
    }
    if models.iter().all(|model| model.batch == 1) {
        hidden.push("Batch");
    }
    if timings().all(|timing| model_memory(timing).is_none()) {
        hidden.push("Model's memory (MB)");
    }
    let detail = models.iter().flat_map(|model| {
        model.detail().into_iter().map(move |entry| row(model, &entry.timing.runtime, Some(entry)))
    });
    let detail = Table::block("detail", detail, &hidden);

    let mut explanation = "The fastest configuration of each runtime".to_owned();
    match runtimes[..] {
        [baseline, _, ..] => explanation += &format!(", against the fastest of {baseline}."),
        _ => {
            explanation += ".";
            hidden.extend(["Latency ratio", "Memory ratio"]);
        }
    }
    let summary = models.iter().cartesian_product(runtimes);
    let summary = summary.map(|(model, runtime)| row(model, runtime, model.summary(runtime)));
    let mut blocks = vec![
        Block::Heading("Summary".into()),
        Block::Text(explanation),
        Table::block("summary", summary, &hidden),
        Block::Heading("Detail".into()),
        Block::Text(format!(
            "Every configuration, against the fastest of {} at the same taskset and thread count.",
            runtimes[0]
        )),
        detail,
    ];
    blocks.extend(Block::figures("Time against batch size", batch_plots(models)?));
    let families = Family::among(models);
    let plots = families.iter().map(|family| family_plot(family, runtimes)).try_collect()?;
    blocks.extend(Block::figures("Time across a family of models", plots));

    Ok(Section { topic: "Runtimes", title: title.clone(), blocks })
}

/// Without an entry, the runtime lacks the model.
fn row(model: &ModelRanking, runtime: &str, entry: Option<Entry>) -> Vec<(&'static str, Cell)> {
    let timing = entry.map(|entry| entry.timing);
    let latency = match timing.map(|timing| &timing.result) {
        Some(Ok(figures)) => Cell::number(milliseconds(figures.latency_ms)),
        Some(Err(reason)) => Cell::number(reason).toned(Tone::Bad),
        None => Cell::number("not measured").toned(Tone::Quiet),
    };
    let ratio = |ratio: Option<Ratio>, words| match (entry, ratio) {
        (Some(entry), _) if entry.is_reference() => Cell::text("baseline").toned(Tone::Quiet),
        (_, Some(ratio)) => Cell::text(ratio.describe(words)).toned(match ratio.ordering() {
            Ordering::Less => Some(Tone::Good),
            Ordering::Equal => None,
            Ordering::Greater => Some(Tone::Bad),
        }),
        (Some(Entry { timing, reference: None }), _) if timing.result.is_ok() => {
            Cell::text("no baseline").toned(Tone::Quiet)
        }
        _ => Cell::text("-").toned(Tone::Quiet),
    };
    vec![
        ("Model", Cell::text(model.name)),
        (
            "Data type",
            model.data_type.map_or(Cell::text("not stated").toned(Tone::Quiet), Cell::text),
        ),
        ("Batch", Cell::number(model.batch)),
        ("Runtime", Cell::text(runtime)),
        ("Configuration", Cell::text(timing.map_or("-".into(), Timing::configuration))),
        ("Taskset", Cell::optional(timing.and_then(|timing| timing.taskset.as_ref()))),
        ("Threads", Cell::optional(timing.and_then(|timing| timing.threads))),
        ("Latency (ms)", latency),
        ("Latency ratio", ratio(entry.and_then(|entry| entry.latency()), Ratio::LATENCY_WORDS)),
        (
            "Memory (MB)",
            Cell::optional(timing.and_then(|timing| timing.figures()?.memory_kb).map(megabytes)),
        ),
        ("Memory ratio", ratio(entry.and_then(|entry| entry.memory()), Ratio::MEMORY_WORDS)),
        ("Model's memory (MB)", Cell::optional(timing.and_then(model_memory).map(megabytes))),
    ]
}

fn model_memory(timing: &Timing) -> Option<f64> {
    timing.figures()?.model_memory_kb
}

/// For each model that met several batch sizes, a line for each configuration.
fn batch_plots(models: &[ModelRanking]) -> Result<Vec<Figure>> {
    let models = models.chunk_by(|a, b| (a.name, a.data_type) == (b.name, b.data_type));
    let mut figures = Vec::new();
    for batches in models.filter(|batches| batches.len() > 1) {
        let timings = batches.iter().flat_map(|model| &model.timings);
        let points = timings.filter_map(|timing| {
            Some((series_name(timing), (timing.batch as f64, timing.figures()?.latency_ms)))
        });
        let lines = points.into_group_map().into_iter().sorted_by(|one, other| one.0.cmp(&other.0));
        let series = lines.map(|(name, points)| Series::line(name, points)).collect_vec();
        if !series.is_empty() {
            let (x, y) = (Scale::Log("rows in a call"), Scale::Log("ms a call"));
            figures.push(plot::draw(batches[0].name.into(), x, y, &series)?);
        }
    }
    Ok(figures)
}

fn series_name(timing: &Timing) -> String {
    let taskset = timing.taskset.iter().map(|mask| format!(", taskset {mask}")).join("");
    let threads = timing.threads.iter().map(|threads| format!(", threads {threads}")).join("");
    format!("{} {}{taskset}{threads}", timing.runtime, timing.configuration())
}

fn family_plot(family: &Family, runtimes: &[&str]) -> Result<Figure> {
    let series = runtimes.iter().map(|&runtime| {
        let points = family.members.iter().filter_map(|(number, model)| {
            Some((*number, model.summary(runtime)?.timing.figures()?.latency_ms))
        });
        let points = points.collect_vec();
        // An empty series keeps each runtime's colour the same in every plot.
        if points.is_empty() {
            Series::unnamed(Vec::new())
        } else {
            Series::line(runtime.into(), points)
        }
    });
    let title = format!("{}, batch {}", family.pattern, family.batch);
    plot::draw(title, Scale::Linear("N"), Scale::Log("ms a call"), &series.collect_vec())
}
