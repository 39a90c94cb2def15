//! The section of one sweep: what only our own benchmarks know, such as spread and nodes.

mod comparison;
mod inspection;

use anyhow::Result;
use itertools::Itertools;

pub use self::comparison::comparison_section;
pub use self::inspection::write_inspection;
use super::axis::Scale;
use super::blocks::{Block, Cell, Figure, Section, Table, capped};
use super::plot::{self, Mark, Series};
use crate::jobs::bench::ranking::Machine;
use crate::metrics::Latency;

use crate::record::benchmark::{Benchmark, Configuration, Measurement, NodeProfile, Row};
use crate::report::benchmark::{conditions, node, remarks, runtimes, sizes, times, title};
use crate::report::terminal::{counted, percent};

/// The most rows in one plot.
const PLOT_ROWS: usize = 10;

pub fn section(benchmark: &Benchmark) -> Result<Section> {
    let Benchmark { host, protocol, rows, started, .. } = benchmark;
    let (cores, state) = (counted(host.cores, "core"), conditions(rows));
    let (warm_up, rounds) = (counted(protocol.warm_up, "call"), counted(protocol.repeat, "round"));
    let calls = protocol.number.map_or("about 0.1 s".into(), |number| counted(number, "call"));
    let mut blocks = vec![
        Block::Facts(vec![
            ("Host", format!("{}, {}, {cores}{state}", Machine::from(host), host.architecture)),
            ("Method", format!("{warm_up} to warm up, then {rounds} of {calls}")),
            ("Runtimes", runtimes(rows)),
            ("Started", started.clone()),
        ]),
        Block::Heading("Times in ms, for a call with one batch".into()),
        Table::of_text("times", times(rows), 2),
    ];
    let sizes = sizes(rows);
    if !sizes.is_empty() {
        blocks.push(Block::Heading("Sizes, for one case".into()));
        blocks.push(Table::of_text("sizes", sizes, 1));
    }
    for (remark, about) in remarks(rows) {
        blocks.push(match about.len() {
            0 => Block::Note(remark),
            count => Block::folded(
                format!("{remark} ({})", counted(count, "row")),
                about.into_iter().map(Block::Text).collect(),
            ),
        });
    }

    let measured =
        Vec::from_iter(rows.iter().filter_map(|row| Some((row, row.measurement.as_ref()?))));
    let spreads = measured.chunks(PLOT_ROWS).map(|chunk| spread(chunk, rows)).try_collect()?;
    blocks.extend(Block::figures("Latency distribution", spreads));
    let (mut plots, mut tables) = (Vec::new(), Vec::new());
    for (row, measured) in measured.iter().filter(|(_, measured)| !measured.nodes.is_empty()) {
        plots.push(node_plot(row, &measured.nodes)?);
        tables.push(Block::folded(title(row), vec![node_table(&measured.nodes)]));
    }
    blocks.extend(Block::figures("Time by node", plots));
    blocks.extend((!tables.is_empty()).then(|| Block::folded("Figures for each node", tables)));
    let release = benchmark.tag.as_ref().map(|tag| format!("{tag}: ")).unwrap_or_default();
    let title = format!("{release}{} on {}", counted(rows.len(), "configuration"), host.name);
    Ok(Section { topic: "Benchmark", title, blocks })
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

fn spread(shown: &[(&Row, &Measurement)], rows: &[Row]) -> Result<Figure> {
    let [mut range, mut slower, mut medians] = [Vec::new(), Vec::new(), Vec::new()];
    for (index, (row, measured)) in shown.iter().enumerate() {
        let (y, Latency { min, median, p90, max, .. }) = (-(index as f64), measured.latency_ms);
        range.extend([
            Mark::Caption(y, caption(&row.configuration, rows)),
            Mark::Line(vec![(min, y), (max, y)]),
        ]);
        slower.push(Mark::row_bar(y, median, p90));
        medians.push(Mark::Dot((median, y)));
    }
    let series = [("minimum to maximum", range), ("median to p90", slower), ("median", medians)];
    let series = series.map(|(name, marks)| Series { name: name.into(), marks });
    plot::draw("Time of a call".into(), Scale::Log("ms"), Scale::Rows, &series)
}

fn node_plot(row: &Row, nodes: &[NodeProfile]) -> Result<Figure> {
    let slowest = nodes.iter().sorted_by(|one, other| other.mean_ms.total_cmp(&one.mean_ms));
    let marks = slowest.take(PLOT_ROWS).enumerate().flat_map(|(index, node)| {
        let y = -(index as f64);
        let caption = format!("{} {} {}", percent(Some(node.share)), node.operator, node.name);
        [Mark::Caption(y, caption), Mark::row_bar(y, 0.0, node.mean_ms)]
    });
    let title = capped(&format!("{}: slowest nodes", title(row)), PLOT_ROWS, nodes.len());
    plot::draw(title, Scale::FromZero("mean ms"), Scale::Rows, &[Series::unnamed(marks.collect())])
}

fn node_table(nodes: &[NodeProfile]) -> Block {
    let row = |profile: &NodeProfile| {
        let cell = |(title, text)| match title {
            "Operator" | "Node" => (title, Cell::text(text)),
            _ => (title, Cell::number(text).shaded((title == "Share").then_some(profile.share))),
        };
        node(profile).into_iter().map(cell).collect()
    };
    Table::block("nodes", nodes.iter().map(row), &[])
}
