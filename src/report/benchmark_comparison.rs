//! The report on two benchmarks side by side.

use std::io::{Result, Write};

use itertools::Itertools;

use super::blocks::{Report, Row as Cells, number, optional, text};
use super::html::plot::{Mark, PLOT_ROWS, Plot, Scale};
use super::terminal;
use super::words::{bytes, counted, megabytes, milliseconds};
use crate::jobs::bench::ranking::Machine;
use crate::record::benchmark::comparison::{BenchmarkComparison, OperatorChange, Pair, Side};
use crate::record::benchmark::{Measurement, Row};

pub fn write(out: &mut dyn Write, comparison: &BenchmarkComparison) -> Result<()> {
    terminal::show(out, &comparison.checks, |report| describe(report, comparison))
}

pub fn describe(report: &mut Report, comparison: &BenchmarkComparison) {
    for (letter, Side { file, tag, started, host }) in [("A", &comparison.a), ("B", &comparison.b)]
    {
        let tag = tag.as_ref().map(|tag| format!(" ({tag})")).unwrap_or_default();
        report.fact(letter, format!("{file}{tag}, on {}, {started}", Machine::from(host)));
    }
    for pair in &comparison.pairs {
        report.table("changes", &pair.title(), figures(pair));
        report.table("operators", "By operator", pair.operators.iter().map(operator));
        report.plots("", operator_plot(&pair.operators));
    }
    report.notes(&comparison.notes);
    for (letter, titles) in [("A", &comparison.only_in_a), ("B", &comparison.only_in_b)] {
        report.notes(titles.iter().map(|title| format!("only {letter} has measured {title}")));
    }
    if comparison.pairs.iter().any(|pair| pair.latency.beyond_noise && pair.operators.is_empty()) {
        report
            .notes(["for the change by operator, measure both sides with `bench --profile` on a \
                       runtime that times its operators"]);
    }
}

/// Latency, memory and size before and after, as far as either side has them.
fn figures(pair: &Pair) -> Vec<Cells> {
    type Show = fn(f64) -> String;
    let time: Show = |time| format!("{} ms", milliseconds(time));
    let memory: Show = |kilobytes| format!("{} MB", megabytes(kilobytes));
    let size: Show = |count| bytes(count as u64);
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
        let [a, b] = values.map(|value| value.map(show));
        vec![text("Figure", title), optional("A", a), optional("B", b), text("Change", change)]
    });
    cells.collect()
}

fn operator(change: &OperatorChange) -> Cells {
    let [a, b] = [0, 1].map(|side| {
        let (nodes, time) = (change.nodes[side], milliseconds(change.mean_ms[side]));
        (nodes > 0).then(|| format!("{time} ms in {}", counted(nodes, "node")))
    });
    let name = text("Operator", &change.operator);
    vec![name, optional("A", a), optional("B", b), number("Change", added(change))]
}

fn added(change: &OperatorChange) -> String {
    let time = change.added_ms();
    format!("{}{} ms", if time < 0.0 { '-' } else { '+' }, milliseconds(time.abs()))
}

fn operator_plot(changes: &[OperatorChange]) -> Option<Plot> {
    let largest =
        changes.iter().sorted_by(|a, b| b.added_ms().abs().total_cmp(&a.added_ms().abs()));
    let mut plot = Plot::new("Time by operator", Scale::FromZero("mean ms"), Scale::Rows);
    for (row, change) in largest.take(PLOT_ROWS).enumerate() {
        let y = -(row as f64);
        let caption = Mark::Caption(y, format!("{} {}", change.operator, added(change)));
        plot.add("A", [caption, Mark::Bar((0.0, y), (change.mean_ms[0], y + 0.17))]);
        plot.add("B", [Mark::Bar((0.0, y), (change.mean_ms[1], y - 0.17))]);
    }
    plot.if_marked()
}
