//! The report on one benchmark.

mod profile;

use std::io::{Result, Write};

use itertools::Itertools;

use super::blocks::{Block, Report, Row as Cells, number, optional, text};
use super::html::plot::{Mark, PLOT_ROWS, Plot, Scale};
use super::words::{bytes, counted, megabytes, milliseconds};
use super::{host, terminal};
use crate::metrics::Latency;
use crate::record::benchmark::{Benchmark, Configuration, Measurement, Row};

pub fn write(out: &mut dyn Write, benchmark: &Benchmark) -> Result<()> {
    terminal::show(out, &benchmark.checks, |report| describe(report, benchmark))
}

pub fn title(Benchmark { tag, rows, host, .. }: &Benchmark) -> String {
    let release = tag.as_ref().map(|tag| format!("{tag}: ")).unwrap_or_default();
    format!("{release}{} on {}", counted(rows.len(), "configuration"), host.name)
}

pub fn describe(report: &mut Report, benchmark: &Benchmark) {
    let Benchmark { host, protocol, rows, .. } = benchmark;
    let measured =
        rows.iter().filter_map(|row| Some((row, row.measurement.as_ref()?))).collect_vec();
    let (warm_up, rounds) = (counted(protocol.warm_up, "call"), counted(protocol.repeat, "round"));
    let calls = protocol.number.map_or("about 0.1 s".into(), |number| counted(number, "call"));
    let runtimes = measured.iter().map(|(_, measured)| measured.runtime()).unique().join("; ");
    report.fact("Machine", &host.name);
    host::processor(report, host);
    measured.last().into_iter().for_each(|(_, last)| host::conditions(report, &last.after));
    report.facts("Release", &benchmark.tag);
    report.fact("Runtimes", if runtimes.is_empty() { "none ran" } else { &runtimes });
    let compiled = measured.iter().filter_map(|(row, measured)| {
        Some((&row.configuration.model, measured.backend.compiled.as_ref()?))
    });
    let compiled = compiled.unique_by(|(model, step)| (*model, &step.command));
    report.facts("Compiled", compiled.map(|(model, step)| format!("{model} {step}")));
    report.fact("Method", format!("{warm_up} to warm up, then {rounds} of {calls}"));
    report.fact("Started", &benchmark.started);
    report.table("times", "Times in ms, for a call with one batch", times(rows));
    report.text("Peak MB is the whole process, and model MB is what the model added to it.");
    report.table("sizes", "Sizes, for one case", sizes(rows));

    report.plots("Latency distribution", measured.chunks(PLOT_ROWS).map(|some| spread(some, rows)));
    let profiled = measured.iter().filter(|(_, measured)| !measured.nodes.is_empty());
    for (row, measured) in profiled {
        profile::describe(report, &row.configuration.title(), &measured.nodes);
    }
    remarks(report, rows);
}

/// Each configuration's times and memory, without the columns that the sweep has no use for.
fn times(rows: &[Row]) -> impl Iterator<Item = Cells> {
    let is_pinned = rows.iter().any(|row| row.configuration.taskset.is_some());
    let is_batched = rows.iter().any(|row| row.configuration.batch > 1);
    rows.iter().map(move |row| {
        let Configuration { model, compute, threads, taskset, batch, .. } = &row.configuration;
        let measured = row.measurement.as_ref();
        let latency = measured.map(|measured| measured.latency_ms);
        let time = |column, time: Option<f64>| optional(column, time.map(milliseconds));
        let memory = |column, kb: Option<u64>| optional(column, kb.map(|kb| megabytes(kb as f64)));
        vec![
            text("model", model),
            text("runtime", compute),
            optional("taskset", taskset.as_ref()).shown_if(is_pinned),
            number("threads", threads),
            number("batch", batch).shown_if(is_batched),
            number("load", measured.map_or(row.status.to_string(), |it| milliseconds(it.load_ms))),
            time("first", measured.map(|measured| measured.first_inference_ms)),
            time("min", latency.map(|latency| latency.min)),
            time("median", latency.map(|latency| latency.median)),
            time("mean", latency.map(|latency| latency.mean)),
            time("p90", latency.map(|latency| latency.p90)),
            time("p99", latency.map(|latency| latency.p99)),
            time("max", latency.map(|latency| latency.max)),
            time("deviation", latency.map(|latency| latency.deviation)),
            time("per row", row.per_row_ms()).shown_if(is_batched),
            time("one at a time", row.one_at_a_time_ms).shown_if(is_batched),
            memory("peak MB", measured.and_then(|measured| measured.vmhwm_kb)),
            memory("model MB", measured.and_then(|measured| measured.model_memory_kb)),
        ]
    })
}

fn sizes(rows: &[Row]) -> impl Iterator<Item = Cells> {
    rows.iter().unique_by(|row| &row.configuration.path).filter_map(|row| {
        let own = rows.iter().filter(|other| other.configuration.path == row.configuration.path);
        let arena = own.filter_map(|row| row.measurement.as_ref()?.backend.arena_bytes).min();
        let sizes = row.footprint?;
        Some(vec![
            text("model", &row.configuration.model),
            number("file", bytes(sizes.file_bytes)),
            optional("weights", sizes.weight_bytes.map(bytes)),
            optional("activations", sizes.activation_bytes.map(bytes)),
            optional("arena", arena.map(bytes)),
        ])
    })
}

/// Reasons, warnings and notes, each once with the rows that it is about, unless that is all.
fn remarks(report: &mut Report, rows: &[Row]) {
    let of_row = |row: &Row| {
        let notes = row.measurement.iter().flat_map(|measured| &measured.notes);
        let reason = row.reason.iter().map(|reason| format!("{}: {reason}", row.status));
        let warnings = row.warnings.iter().map(|text| format!("warning: {text}"));
        reason.chain(warnings).chain(notes.map(|text| format!("note: {text}"))).collect_vec()
    };
    let remarks = rows.iter().map(of_row).collect_vec();
    for remark in remarks.iter().flatten().unique() {
        let about = rows.iter().zip(&remarks).filter(|(_, own)| own.contains(remark));
        let titles = about.map(|(row, _)| row.configuration.title()).collect_vec();
        match titles.len() == rows.len() {
            true => report.notes([remark]),
            false => report.fold(remark, |part| part.blocks.push(Block::List(titles))),
        }
    }
}

/// The model, and what tells this configuration from the others in `rows`.
fn caption(own: &Configuration, rows: &[Row]) -> String {
    let parts = |Configuration { compute, taskset, threads, batch, .. }: &Configuration| {
        [
            compute.to_string(),
            format!("taskset {}", taskset.as_deref().unwrap_or("-")),
            format!("threads {threads}"),
            format!("batch {batch}"),
        ]
    };
    let telling = parts(own)
        .into_iter()
        .enumerate()
        .filter(|(index, part)| rows.iter().any(|row| parts(&row.configuration)[*index] != *part));
    [own.model.clone()].into_iter().chain(telling.map(|(_, part)| part)).join(", ")
}

fn spread(shown: &[(&Row, &Measurement)], rows: &[Row]) -> Plot {
    let mut plot = Plot::new("Time of a call", Scale::Log("ms"), Scale::Rows);
    for (index, (row, measured)) in shown.iter().enumerate() {
        let (y, Latency { min, median, p90, max, .. }) = (-(index as f64), measured.latency_ms);
        let caption = Mark::Caption(y, caption(&row.configuration, rows));
        plot.add("minimum to maximum", [caption, Mark::Line(vec![(min, y), (max, y)])]);
        plot.add("median to p90", [Mark::row_bar(y, median, p90)]);
        plot.add("median", [Mark::Dot((median, y))]);
    }
    plot
}
