//! A benchmark as tables for the terminal.

use std::io::{Result, Write};

use indicatif::HumanCount;
use itertools::Itertools;
use tabwriter::TabWriter;

use super::terminal::{counted, percent, plain};
use crate::host::Conditions;
use crate::record::Check;
use crate::record::benchmark::{Benchmark, Configuration, Row};

pub fn write(out: &mut dyn Write, benchmark: &Benchmark) -> Result<()> {
    let Benchmark { host, rows, .. } = benchmark;
    let last = rows.iter().rev().find_map(|row| row.measurement.as_ref());
    let state = last.map(|measured| conditions(&measured.after)).unwrap_or_default();
    let emulated = if host.emulated { ", emulated" } else { "" };
    writeln!(
        out,
        "{}: {}, {}{state}{emulated}",
        plain(&host.name),
        plain(&host.cpu),
        counted(host.cores, "core")
    )?;
    benchmark.tag.iter().try_for_each(|tag| writeln!(out, "Release: {}", plain(tag)))?;
    writeln!(out, "Runtimes: {}", plain(&runtimes(rows)))?;
    writeln!(out, "Times are in ms, for a call with one batch.\n")?;
    summary(out, rows)?;
    writeln!(out, "\nPeak MB is the whole process, and model MB is what the model added to it.")?;
    sizes(out, rows)?;
    rows.iter().try_for_each(|row| nodes(out, row))?;
    for (remark, about) in remarks(rows) {
        writeln!(out, "\n{remark}")?;
        about.iter().try_for_each(|title| writeln!(out, "  {title}"))?;
    }
    checks(out, &benchmark.checks)
}

/// A line for each verdict, after an empty one.
pub(super) fn checks(out: &mut dyn Write, checks: &[Check]) -> Result<()> {
    if !checks.is_empty() {
        writeln!(out)?;
    }
    checks.iter().try_for_each(|check| {
        let verdict = if check.passed { "PASS" } else { "FAIL" };
        writeln!(out, "{verdict}  {}: {}", check.name, plain(&check.message))
    })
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

/// The titles of a model's sizes, and for each model its name and those sizes.
pub(super) fn size_table(rows: &[Row]) -> ([&'static str; 4], Vec<(&str, [String; 4])>) {
    let models = rows.iter().unique_by(|row| &row.configuration.path);
    let models = models.filter_map(|row| {
        let own = rows.iter().filter(|other| other.configuration.path == row.configuration.path);
        let arena = own.filter_map(|row| row.measurement.as_ref()?.backend.arena_bytes).min();
        let sizes = row.footprint?;
        let sizes = [Some(sizes.file_bytes), sizes.weight_bytes, sizes.activation_bytes, arena];
        Some((row.configuration.model.as_str(), sizes.map(bytes)))
    });
    (["File", "Weights", "Activations", "Arena"], models.collect())
}

fn sizes(out: &mut dyn Write, rows: &[Row]) -> Result<()> {
    let (titles, models) = size_table(rows);
    let mut table = TabWriter::new(out);
    writeln!(table, "\nmodel\t{}", titles.join("\t").to_lowercase())?;
    for (model, sizes) in models {
        writeln!(table, "{}\t{}", plain(model), sizes.join("\t"))?;
    }
    table.flush()
}

pub(super) fn conditions(state: &Conditions) -> String {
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

fn summary(out: &mut dyn Write, rows: &[Row]) -> Result<()> {
    let pinned = rows.iter().any(|row| row.configuration.taskset.is_some());
    let batched = rows.iter().any(|row| row.configuration.batch > 1);
    let only = |shown: bool, cells: &str| if shown { format!("{cells}\t") } else { String::new() };
    let mut table = TabWriter::new(out);
    writeln!(
        table,
        "model\tbackend\t{}threads\t{}load\tfirst\tmin\tmedian\tmean\tp90\tp99\tmax\tdeviation\t{}peak MB\tmodel MB",
        only(pinned, "taskset"),
        only(batched, "batch"),
        only(batched, "per row\tone at a time"),
    )?;
    for row in rows {
        let Configuration { model, compute, threads, taskset, batch, .. } = &row.configuration;
        let taskset = only(pinned, taskset.as_deref().unwrap_or("-"));
        write!(
            table,
            "{}\t{}\t{taskset}{threads}\t{}",
            plain(model),
            plain(compute.name()),
            only(batched, &batch.to_string())
        )?;
        let Some(measured) = &row.measurement else {
            // Empty cells keep the columns of the rows below in line.
            writeln!(table, "{}{}", row.status, "\t".repeat(if batched { 12 } else { 10 }))?;
            continue;
        };
        let calls = measured.latency_ms;
        let times =
            [measured.load_ms, measured.first_inference_ms, calls.min, calls.median, calls.mean];
        let times = times.into_iter().chain([calls.p90, calls.p99, calls.max, calls.deviation]);
        let per_row = [row.per_row_ms(), row.one_at_a_time_ms]
            .map(|time| time.map_or("-".into(), milliseconds));
        let memory = [measured.vmhwm_kb, measured.model_memory_kb]
            .map(|memory| memory.map_or("-".into(), |kb| megabytes(kb as f64)))
            .join("\t");
        writeln!(
            table,
            "{}\t{}{memory}",
            times.map(milliseconds).join("\t"),
            only(batched, &per_row.join("\t"))
        )?;
    }
    table.flush()
}

fn nodes(out: &mut dyn Write, row: &Row) -> Result<()> {
    let Some(measured) = row.measurement.as_ref().filter(|measured| !measured.nodes.is_empty())
    else {
        return Ok(());
    };
    writeln!(out, "\nNodes of {}:", title(&row.configuration))?;
    let mut table = TabWriter::new(out);
    writeln!(table, "  share\tmean\tmin\tmax\toperator\tname")?;
    for node in &measured.nodes {
        let times = [node.mean_ms, node.min_ms, node.max_ms].map(milliseconds).join("\t");
        let share = percent(Some(node.share));
        writeln!(table, "  {share:>7}\t{times}\t{}\t{}", plain(&node.operator), plain(&node.name))?;
    }
    table.flush()
}

/// Reasons, warnings and notes, each once with the rows that it is about, unless that is all.
pub(super) fn remarks(rows: &[Row]) -> Vec<(String, Vec<String>)> {
    let of_row = |row: &Row| {
        let notes = row.measurement.iter().flat_map(|measured| &measured.notes);
        let reason = row.reason.iter().map(|reason| (row.status.to_string(), reason));
        let others = row
            .warnings
            .iter()
            .map(|text| ("warning".to_owned(), text))
            .chain(notes.map(|text| ("note".to_owned(), text)));
        reason.chain(others).map(|(kind, text)| format!("{kind}: {}", plain(text))).collect_vec()
    };
    let remarks = rows.iter().map(of_row).collect_vec();
    let with_rows = |remark: &String| {
        let about = rows.iter().zip(&remarks).filter(|(_, own)| own.contains(remark));
        let titles = about.map(|(row, _)| title(&row.configuration)).collect_vec();
        (remark.clone(), if titles.len() < rows.len() { titles } else { Vec::new() })
    };
    remarks.iter().flatten().unique().map(with_rows).collect()
}

pub(super) fn title(configuration: &Configuration) -> String {
    plain(&configuration.title())
}
