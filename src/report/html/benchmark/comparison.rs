//! Two benchmarks side by side.

use std::io::Write;

use anyhow::Result;
use itertools::Itertools;

use super::{PLOT_ROWS, verdicts};
use crate::record::benchmark::comparison::{BenchmarkComparison, Pair};
use crate::report::benchmark_comparison::{self as shared, FIGURE_COLUMNS, OPERATOR_COLUMNS};
use crate::report::html::axis::Scale;
use crate::report::html::blocks::{Block, Cell, Figure, Section, Table};
use crate::report::html::plot::{self, Mark, Series};
use crate::report::html::write_page;

/// Writes a page of its own.
pub fn write_comparison(out: &mut dyn Write, comparison: &BenchmarkComparison) -> Result<()> {
    let mut section = comparison_section(comparison)?;
    section.blocks.splice(..0, verdicts(comparison.b.name(), &comparison.checks));
    write_page(out, "boardcheck report", Vec::new(), &[section])
}

pub fn comparison_section(comparison: &BenchmarkComparison) -> Result<Section> {
    let mut blocks = vec![Block::Facts(shared::sides(comparison).into())];
    blocks.extend(shared::remarks(comparison).into_iter().map(Block::Note));
    for pair in &comparison.pairs {
        blocks.push(Block::Heading(pair.title()));
        blocks.push(Block::Text(format!("B is {}.", pair.latency.describe())));
        blocks.push(table("changes", FIGURE_COLUMNS, shared::figures(pair)));
        if !pair.operators.is_empty() {
            blocks.push(table("operators", OPERATOR_COLUMNS, shared::operators(pair)));
            blocks.push(Block::Figures(vec![operator_plot(pair)?]));
        }
    }
    let title = format!("{} (A) against {} (B)", comparison.a.name(), comparison.b.name());
    Ok(Section { topic: "Benchmarks", title, blocks })
}

fn table(name: &'static str, titles: [&str; 4], rows: Vec<[String; 4]>) -> Block {
    let row = |[subject, a, b, change]: [String; 4]| {
        let cells = [Cell::text(subject), Cell::number(a), Cell::number(b), Cell::text(change)];
        titles.into_iter().zip(cells).collect_vec()
    };
    Table::block(name, rows.into_iter().map(row), &[])
}

fn operator_plot(pair: &Pair) -> Result<Figure> {
    let largest =
        pair.operators.iter().sorted_by(|a, b| b.added_ms().abs().total_cmp(&a.added_ms().abs()));
    let mut series = ["A", "B"].map(|name| Series { name: name.into(), marks: Vec::new() });
    for (row, change) in largest.take(PLOT_ROWS).enumerate() {
        let (y, added) = (-(row as f64), shared::signed_milliseconds(change.added_ms()));
        series[0].marks.push(Mark::Caption(y, format!("{} {added}", change.operator)));
        for (side, edge) in [(0, y + 0.17), (1, y - 0.17)] {
            series[side].marks.push(Mark::Bar((0.0, y), (change.mean_ms[side], edge)));
        }
    }
    plot::draw("Time by operator".into(), Scale::FromZero("mean ms"), Scale::Rows, &series)
}
