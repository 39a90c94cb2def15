//! A benchmark's tables and remarks, for the terminal and the page alike.

use std::io::{Result, Write};

use indicatif::HumanCount;
use itertools::Itertools;
use tabwriter::TabWriter;

use super::figures::Row as Cells;
pub(super) use super::terminal::write_checks as checks;
use super::terminal::{counted, percent, plain, write_table};
use crate::host::Conditions;

use crate::record::benchmark::{Benchmark, Configuration, Measurement, NodeProfile, Row};

pub fn write(out: &mut dyn Write, benchmark: &Benchmark) -> Result<()> {
    let Benchmark { host, rows, .. } = benchmark;
    let (cores, state) = (counted(host.cores, "core"), conditions(rows));
    let emulated = if host.emulated { ", emulated" } else { "" };
    writeln!(out, "{}: {}, {cores}{state}{emulated}", plain(&host.name), plain(&host.cpu))?;
    benchmark.tag.iter().try_for_each(|tag| writeln!(out, "Release: {}", plain(tag)))?;
    writeln!(out, "Runtimes: {}", plain(&runtimes(rows)))?;
    writeln!(out, "Times are in ms, for a call with one batch.")?;
    table(out, &times(rows))?;
    writeln!(out, "\nPeak MB is the whole process, and model MB is what the model added to it.")?;
    table(out, &sizes(rows))?;
    for (title, measured) in
        rows.iter().filter_map(|row| Some((title(row), row.measurement.as_ref()?)))
    {
        let cells = measured.nodes.iter().map(node).collect_vec();
        write_table(out, &format!("Nodes of {title}:"), &cells)?;
    }
    for (remark, about) in remarks(rows) {
        writeln!(out, "\n{remark}")?;
        about.iter().try_for_each(|title| writeln!(out, "  {title}"))?;
    }
    checks(out, &benchmark.checks)
}

/// Each runtime that ran, with its version and options.
pub(super) fn runtimes(rows: &[Row]) -> String {
    let measured = rows.iter().flat_map(|row| &row.measurement);
    let names = measured.map(|measured| measured.runtime()).unique().join("; ");
    if names.is_empty() { "none ran".into() } else { names }
}

/// `24,272 bytes`, or a dash.
pub(super) fn bytes(count: Option<u64>) -> String {
    count.map_or("-".into(), |count| format!("{} bytes", HumanCount(count)))
}

/// Each configuration's times and memory, without the columns that the sweep has no use for.
pub(super) fn times(rows: &[Row]) -> Vec<Cells> {
    let is_pinned = rows.iter().any(|row| row.configuration.taskset.is_some());
    let is_batched = rows.iter().any(|row| row.configuration.batch > 1);
    let cells = |row: &Row| {
        let Configuration { model, compute, threads, taskset, batch, .. } = &row.configuration;
        let measured = row.measurement.as_ref();
        let shown = |time: Option<f64>| time.map_or("-".into(), milliseconds);
        let time = |pick: fn(&Measurement) -> f64| shown(measured.map(pick));
        let memory = |kb: Option<u64>| kb.map_or("-".into(), |kb| megabytes(kb as f64));
        let mut cells = vec![
            ("Model", model.clone()),
            ("Backend", compute.to_string()),
            ("Taskset", taskset.clone().unwrap_or("-".into())),
            ("Threads", threads.to_string()),
            ("Batch", batch.to_string()),
            ("Load", measured.map_or(row.status.to_string(), |it| milliseconds(it.load_ms))),
            ("First", time(|measured| measured.first_inference_ms)),
            ("Min", time(|measured| measured.latency_ms.min)),
            ("Median", time(|measured| measured.latency_ms.median)),
            ("Mean", time(|measured| measured.latency_ms.mean)),
            ("p90", time(|measured| measured.latency_ms.p90)),
            ("p99", time(|measured| measured.latency_ms.p99)),
            ("Max", time(|measured| measured.latency_ms.max)),
            ("Deviation", time(|measured| measured.latency_ms.deviation)),
            ("Per row", shown(row.per_row_ms())),
            ("One at a time", shown(row.one_at_a_time_ms)),
            ("Peak MB", memory(measured.and_then(|measured| measured.vmhwm_kb))),
            ("Model MB", memory(measured.and_then(|measured| measured.model_memory_kb))),
        ];
        cells.retain(|(title, _)| match *title {
            "Taskset" => is_pinned,
            "Batch" | "Per row" | "One at a time" => is_batched,
            _ => true,
        });
        cells
    };
    rows.iter().map(cells).collect()
}

/// Each model's sizes, for one case.
pub(super) fn sizes(rows: &[Row]) -> Vec<Cells> {
    let cells = |row: &Row| {
        let own = rows.iter().filter(|other| other.configuration.path == row.configuration.path);
        let arena = own.filter_map(|row| row.measurement.as_ref()?.backend.arena_bytes).min();
        let sizes = row.footprint?;
        Some(vec![
            ("Model", row.configuration.model.clone()),
            ("File", bytes(Some(sizes.file_bytes))),
            ("Weights", bytes(sizes.weight_bytes)),
            ("Activations", bytes(sizes.activation_bytes)),
            ("Arena", bytes(arena)),
        ])
    };
    rows.iter().unique_by(|row| &row.configuration.path).filter_map(cells).collect()
}

pub(super) fn node(node: &NodeProfile) -> Cells {
    vec![
        ("Operator", node.operator.clone()),
        ("Share", percent(Some(node.share))),
        ("Mean (ms)", milliseconds(node.mean_ms)),
        ("Min (ms)", milliseconds(node.min_ms)),
        ("Max (ms)", milliseconds(node.max_ms)),
        ("Node", node.name.clone()),
    ]
}

fn table(out: &mut dyn Write, rows: &[Cells]) -> Result<()> {
    let Some(first) = rows.first() else { return Ok(()) };
    let mut titles = first.iter().map(|(title, _)| title[..1].to_lowercase() + &title[1..]);
    let mut table = TabWriter::new(out);
    writeln!(table, "\n{}", titles.join("\t"))?;
    for row in rows {
        writeln!(table, "{}", row.iter().map(|(_, cell)| plain(cell)).format("\t"))?;
    }
    table.flush()
}

/// The state of the cores after the last measurement, each part after a comma.
pub(super) fn conditions(rows: &[Row]) -> String {
    let last = rows.iter().rev().find_map(|row| row.measurement.as_ref());
    let Some(Measurement { after: state, .. }) = last else { return String::new() };
    let parts = [
        state.governor.as_deref().map(|governor| format!(", governor {}", plain(governor))),
        frequency(state).map(|frequency| format!(", {frequency}")),
        state.temperature_celsius.map(|degrees| format!(", {degrees:.0} °C")),
    ];
    parts.into_iter().flatten().collect()
}

pub(super) fn frequency(state: &Conditions) -> Option<String> {
    let doubt = if state.frequency_is_requested { " requested" } else { "" };
    state.frequency_mhz.map(|megahertz| format!("{megahertz} MHz{doubt}"))
}

/// About three significant digits.
pub(super) fn milliseconds(time: f64) -> String {
    let decimals = (2.0 - time.log10().floor()).clamp(0.0, 6.0) as usize;
    format!("{time:.decimals$}")
}

pub(super) fn megabytes(kilobytes: f64) -> String {
    let decimals = if kilobytes < 1024.0 { 3 } else { 1 };
    format!("{:.decimals$}", kilobytes / 1024.0)
}

/// Reasons, warnings and notes, each once with the rows that it is about, unless that is all.
pub(super) fn remarks(rows: &[Row]) -> Vec<(String, Vec<String>)> {
    let of_row = |row: &Row| {
        let notes = row.measurement.iter().flat_map(|measured| &measured.notes);
        let reason = row.reason.iter().map(|reason| format!("{}: {reason}", row.status));
        let warnings = row.warnings.iter().map(|text| format!("warning: {text}"));
        let all = reason.chain(warnings).chain(notes.map(|text| format!("note: {text}")));
        all.map(|remark| plain(&remark)).collect_vec()
    };
    let remarks = rows.iter().map(of_row).collect_vec();
    let with_rows = |remark: &String| {
        let about = rows.iter().zip(&remarks).filter(|(_, own)| own.contains(remark));
        let titles = about.map(|(row, _)| title(row)).collect_vec();
        (remark.clone(), if titles.len() < rows.len() { titles } else { Vec::new() })
    };
    remarks.iter().flatten().unique().map(with_rows).collect()
}

pub(super) fn title(row: &Row) -> String {
    plain(&row.configuration.title())
}
