//! Two benchmarks side by side, for the terminal.

use std::io::{Result, Write};

use super::benchmark::{bytes, checks, megabytes, milliseconds};
use super::figures::Row as Cells;
use super::terminal::{counted, plain, write_table};
use crate::jobs::bench::ranking::Machine;
use crate::record::benchmark::comparison::{BenchmarkComparison, OperatorChange, Pair, Side};
use crate::record::benchmark::{Measurement, Row};

pub fn write(out: &mut dyn Write, comparison: &BenchmarkComparison) -> Result<()> {
    for (letter, side) in sides(comparison) {
        writeln!(out, "{letter}  {}", plain(&side))?;
    }
    for pair in &comparison.pairs {
        write_table(out, &plain(&pair.title()), &figures(pair))?;
        write_table(out, "By operator", &operators(pair))?;
    }
    let remarks = remarks(comparison);
    if !remarks.is_empty() {
        writeln!(out)?;
    }
    remarks.iter().try_for_each(|remark| writeln!(out, "note: {}", plain(remark)))?;
    checks(out, &comparison.checks)
}

pub(super) fn sides(comparison: &BenchmarkComparison) -> [(&'static str, String); 2] {
    let describe = |Side { file, tag, started, host }: &Side| {
        let tag = tag.as_ref().map(|tag| format!(" ({tag})")).unwrap_or_default();
        format!("{file}{tag}, on {}, {started}", Machine::from(host))
    };
    [("A", describe(&comparison.a)), ("B", describe(&comparison.b))]
}

/// Latency, memory and size before and after, as far as either side has them.
pub(super) fn figures(pair: &Pair) -> Vec<Cells> {
    type Show = fn(f64) -> String;
    let time: Show = |time| format!("{} ms", milliseconds(time));
    let memory: Show = |kilobytes| format!("{} MB", megabytes(kilobytes));
    let size: Show = |count| bytes(Some(count as u64));
    let measured = |pick: fn(&Measurement) -> Option<f64>| {
        [&pair.a, &pair.b].map(|row| pick(row.measurement.as_ref()?))
    };
    let count = |pick: fn(&Row) -> Option<u64>| {
        [&pair.a, &pair.b].map(|row| pick(row).map(|count| count as f64))
    };
    let rows = [
        ("Median latency", time, measured(|measured| Some(measured.latency_ms.median))),
        ("p99 latency", time, measured(|measured| Some(measured.latency_ms.p99))),
        ("Load time", time, measured(|measured| Some(measured.load_ms))),
        ("Model's memory", memory, count(|row| row.measurement.as_ref()?.model_memory_kb)),
        ("Process's memory", memory, count(|row| row.measurement.as_ref()?.vmhwm_kb)),
        ("Arena", size, count(|row| row.measurement.as_ref()?.backend.arena_bytes)),
        ("Activations", size, count(|row| row.footprint?.activation_bytes)),
        ("File size", size, count(|row| Some(row.footprint?.file_bytes))),
    ];
    let rows = rows.into_iter().filter(|(.., values)| *values != [None; 2]);
    let cells = rows.enumerate().map(|(index, (title, show, values))| {
        let change = match values {
            _ if index == 0 => pair.latency.describe(),
            [Some(a), Some(b)] if a == b => "same".into(),
            [Some(a), Some(b)] if a > 0.0 => format!("{:+.1}%", (b / a - 1.0) * 100.0),
            _ => "-".into(),
        };
        let [a, b] = values.map(|value| value.map_or("-".into(), show));
        vec![("Figure", title.into()), ("A", a), ("B", b), ("Change", change)]
    });
    cells.collect()
}

pub(super) fn operators(pair: &Pair) -> Vec<Cells> {
    let row = |change: &OperatorChange| {
        let side = |side: usize| match (change.nodes[side], milliseconds(change.mean_ms[side])) {
            (0, _) => "-".into(),
            (nodes, time) => format!("{time} ms in {}", counted(nodes, "node")),
        };
        let (operator, added) = (change.operator.clone(), signed_milliseconds(change.added_ms()));
        vec![("Operator", operator), ("A", side(0)), ("B", side(1)), ("Change", added)]
    };
    pair.operators.iter().map(row).collect()
}

pub(super) fn signed_milliseconds(time: f64) -> String {
    format!("{}{} ms", if time < 0.0 { '-' } else { '+' }, milliseconds(time.abs()))
}

/// The notes, what was left out, and how to find the operator behind a change.
pub(super) fn remarks(comparison: &BenchmarkComparison) -> Vec<String> {
    let mut remarks = comparison.notes.clone();
    for (letter, titles) in [("A", &comparison.only_in_a), ("B", &comparison.only_in_b)] {
        remarks.extend(titles.iter().map(|title| format!("only {letter} has measured {title}")));
    }
    let is_unexplained = |pair: &Pair| pair.latency.beyond_noise && pair.operators.is_empty();
    if comparison.pairs.iter().any(is_unexplained) {
        remarks.push(
            "for the change by operator, measure both sides with `bench --profile` on a runtime \
             that times its operators"
                .into(),
        );
    }
    remarks
}
