//! Two benchmarks side by side.

use anyhow::Result;
use itertools::Itertools;

use super::PLOT_ROWS;
use crate::record::benchmark::comparison::{BenchmarkComparison, Pair};
use crate::report::benchmark_comparison as shared;
use crate::report::html::axis::Scale;
use crate::report::html::blocks::{Block, Figure, Section, Table};
use crate::report::html::plot::{self, Mark, Series};

pub fn comparison_section(comparison: &BenchmarkComparison) -> Result<Section> {
    let mut blocks = vec![Block::Facts(shared::sides(comparison).into())];
    blocks.extend(shared::remarks(comparison).into_iter().map(Block::Note));
    for pair in &comparison.pairs {
        blocks.push(Block::Heading(pair.title()));
        blocks.push(Block::Text(format!("B is {}.", pair.latency.describe())));
        blocks.push(Table::of_text("changes", shared::figures(pair), 1));
        if !pair.operators.is_empty() {
            blocks.push(Table::of_text("operators", shared::operators(pair), 1));
            blocks.push(Block::Figures(vec![operator_plot(pair)?]));
        }
    }
    let title = format!("{} (A) against {} (B)", comparison.a.name(), comparison.b.name());
    Ok(Section { topic: "Benchmarks", title, blocks })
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
