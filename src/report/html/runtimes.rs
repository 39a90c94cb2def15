//! The section that sets runtimes against each other on one kind of processor.

use std::cmp::Ordering;
use std::iter::repeat;

use itertools::Itertools;

use super::plot::{Mark, Plot, Scale};
use crate::jobs::bench::ranking::{DeviceRanking, Family, ModelRanking, Ratio, Standing, Timing};
use crate::report::blocks::{Report, Row, Tone, number, optional, text};
use crate::report::words::{megabytes, milliseconds};

/// Which of the columns that a table may have no use for are shown.
#[derive(Clone, Copy)]
struct Columns {
    taskset: bool,
    batch: bool,
    model_memory: bool,
    ratios: bool,
}

pub fn describe(report: &mut Report, ranking: &DeviceRanking, show_taskset: Option<bool>) {
    let DeviceRanking { runtimes, models, .. } = ranking;
    let timings = || models.iter().flat_map(|model| &model.timings);
    let columns = Columns {
        taskset: show_taskset.unwrap_or_else(|| timings().any(|it| it.taskset.is_some())),
        batch: models.iter().any(|model| model.batch != 1),
        model_memory: timings().any(|timing| model_memory(timing).is_some()),
        ratios: runtimes.len() > 1,
    };

    let against = format!(", against the fastest of {}", runtimes[0]);
    let rival = if columns.ratios { &against } else { "" };
    report.heading("Summary");
    report.text(format!("The fastest configuration of each runtime{rival}."));
    let summary = models.iter().cartesian_product(runtimes);
    let summary =
        summary.map(|(model, runtime)| row(model, runtime, model.summary(runtime), columns));
    report.table("summary", "", summary);

    report.heading("Detail");
    report.text(format!("Every configuration{against} at the same taskset and thread count."));
    let columns = Columns { ratios: true, ..columns };
    let detail = models.iter().flat_map(|model| repeat(model).zip(model.detail()));
    let detail = detail.map(|(model, it)| row(model, &it.timing.runtime, Some(it), columns));
    report.table("detail", "", detail);

    let batches = models.chunk_by(|a, b| (a.name, a.data_type) == (b.name, b.data_type));
    let batches = batches.filter(|batches| batches.len() > 1);
    report.plots("Time against batch size", batches.filter_map(batch_plot));
    let families = Family::among(models);
    let plots = families.iter().map(|family| family_plot(family, runtimes));
    report.plots("Time across a family of models", plots);
}

/// Without a standing, the runtime lacks the model.
fn row(model: &ModelRanking, runtime: &str, standing: Option<Standing>, columns: Columns) -> Row {
    let timing = standing.map(|standing| standing.timing);
    let (latency, tone) = match timing.map(|timing| &timing.result) {
        Some(Ok(figures)) => (milliseconds(figures.latency_ms), None),
        Some(Err(reason)) => (reason.to_string(), Some(Tone::Bad)),
        None => ("not measured".into(), Some(Tone::Quiet)),
    };
    let ratio = |column, ratio: Option<Ratio>| match (standing, ratio) {
        (Some(own), _) if own.is_reference() => text(column, "baseline").toned(Tone::Quiet),
        (_, Some(ratio)) => text(column, ratio.describe()).toned(match ratio.ordering() {
            Ordering::Less => Some(Tone::Good),
            Ordering::Equal => None,
            Ordering::Greater => Some(Tone::Bad),
        }),
        (Some(Standing { timing, reference: None }), _) if timing.result.is_ok() => {
            text(column, "no baseline").toned(Tone::Quiet)
        }
        _ => text(column, "-").toned(Tone::Quiet),
    };
    let untyped = model.data_type.is_none().then_some(Tone::Quiet);
    vec![
        text("Model", model.name),
        text("Data type", model.data_type.unwrap_or("not stated")).toned(untyped),
        number("Batch", model.batch).shown_if(columns.batch),
        text("Runtime", runtime),
        text("Configuration", timing.map_or("-".into(), Timing::configuration)),
        optional("Taskset", timing.and_then(|it| it.taskset.as_ref())).shown_if(columns.taskset),
        optional("Threads", timing.and_then(|timing| timing.threads)),
        number("Latency (ms)", latency).toned(tone),
        ratio("Latency ratio", standing.and_then(Standing::latency)).shown_if(columns.ratios),
        optional("Memory (MB)", timing.and_then(|it| it.figures()?.memory_kb).map(megabytes)),
        ratio("Memory ratio", standing.and_then(Standing::memory)).shown_if(columns.ratios),
        optional("Model's memory (MB)", timing.and_then(model_memory).map(megabytes))
            .shown_if(columns.model_memory),
    ]
}

fn model_memory(timing: &Timing) -> Option<f64> {
    timing.figures()?.model_memory_kb
}

/// For a model that met several batch sizes, a line for each configuration.
fn batch_plot(batches: &[ModelRanking]) -> Option<Plot> {
    let points = batches.iter().flat_map(|model| &model.timings).filter_map(|timing| {
        let taskset = timing.taskset.iter().map(|mask| format!(", taskset {mask}")).join("");
        let threads = timing.threads.iter().map(|threads| format!(", threads {threads}")).join("");
        let name = format!("{} {}{taskset}{threads}", timing.runtime, timing.configuration());
        Some((name, (timing.batch as f64, timing.figures()?.latency_ms)))
    });
    let mut plot =
        Plot::new(batches[0].name, Scale::Log("rows in a call"), Scale::Log("ms a call"));
    for (name, points) in points.into_group_map().into_iter().sorted_by(|a, b| a.0.cmp(&b.0)) {
        plot.add(&name, Mark::dotted_line(points));
    }
    plot.if_marked()
}

fn family_plot(family: &Family, runtimes: &[&str]) -> Plot {
    let title = format!("{}, batch {}", family.pattern, family.batch);
    let mut plot = Plot::new(&title, Scale::Linear("N"), Scale::Log("ms a call"));
    for runtime in runtimes {
        let points = family.members.iter().filter_map(|(number, model)| {
            Some((*number, model.summary(runtime)?.timing.figures()?.latency_ms))
        });
        plot.add(runtime, Mark::dotted_line(points.collect()));
    }
    plot
}
