//! The section of one sweep: what only our own benchmarks know, such as spread and nodes.

mod comparison;
mod inspection;

use anyhow::Result;
use itertools::Itertools;

pub use self::comparison::{comparison_section, write_comparison};
pub use self::inspection::write_inspection;
use super::axis::Scale;
use super::blocks::{Block, Cell, Figure, Section, Table, Tone, capped};
use super::plot::{self, Mark, Series};
use crate::jobs::bench::ranking::Machine;
use crate::metrics::Latency;
use crate::record::Check;
use crate::record::benchmark::{Benchmark, Configuration, Measurement, NodeProfile, Row};
use crate::report::benchmark::{
    conditions, megabytes, milliseconds, remarks, runtimes, size_table, title,
};
use crate::report::terminal::{counted, percent};

/// The most rows in one plot.
const PLOT_ROWS: usize = 10;

pub fn section(benchmark: &Benchmark) -> Result<Section> {
    let Benchmark { host, protocol, rows, started, .. } = benchmark;
    let measured = rows
        .iter()
        .filter_map(|row| Some((&row.configuration, row.measurement.as_ref()?)))
        .collect_vec();
    let state =
        measured.last().map(|(_, measured)| conditions(&measured.after)).unwrap_or_default();
    let calls = protocol.number.map_or("about 0.1 s".into(), |number| counted(number, "call"));
    let cores = counted(host.cores, "core");
    let mut blocks = vec![Block::Facts(vec![
        ("Host", format!("{}, {}, {cores}{state}", Machine::from(host), host.architecture)),
        (
            "Method",
            format!(
                "{} to warm up, then {} of {calls}",
                counted(protocol.warm_up, "call"),
                counted(protocol.repeat, "round")
            ),
        ),
        ("Runtimes", runtimes(rows)),
        ("Started", started.clone()),
    ])];
    blocks.extend([Block::Heading("Times in ms, for a call with one batch".into()), times(rows)]);
    blocks.extend(sizes(rows));
    for (remark, about) in remarks(rows) {
        blocks.push(match about.len() {
            0 => Block::Note(remark),
            count => Block::folded(
                format!("{remark} ({})", counted(count, "row")),
                about.into_iter().map(Block::Text).collect(),
            ),
        });
    }

    let spreads = measured.chunks(PLOT_ROWS).map(|chunk| spread(chunk, rows)).try_collect()?;
    blocks.extend(Block::figures("Latency distribution", spreads));
    let profiled = measured.iter().filter(|(_, measured)| !measured.nodes.is_empty()).collect_vec();
    let plots =
        profiled.iter().map(|(configuration, measured)| node_plot(configuration, &measured.nodes));
    blocks.extend(Block::figures("Time by node", plots.try_collect()?));
    if !profiled.is_empty() {
        let tables = profiled.iter().map(|(configuration, measured)| {
            Block::folded(title(configuration), vec![node_table(&measured.nodes)])
        });
        blocks.push(Block::folded("Figures for each node", tables.collect()));
    }
    let release = benchmark.tag.as_ref().map(|tag| format!("{tag}: ")).unwrap_or_default();
    let title = format!("{release}{} on {}", counted(rows.len(), "configuration"), host.name);
    Ok(Section { topic: "Benchmark", title, blocks })
}

/// For a page that has no table of verdicts on top.
fn verdicts(subject: &str, checks: &[Check]) -> Option<Block> {
    let rows = checks.iter().map(|check| {
        let (word, tone) = if check.passed { ("PASS", Tone::Good) } else { ("FAIL", Tone::Bad) };
        vec![
            ("Verdict", Cell::text(word).toned(tone)),
            ("Subject", Cell::text(subject)),
            ("Check", Cell::text(&check.name)),
            ("Finding", Cell::text(&check.message)),
        ]
    });
    (!checks.is_empty()).then(|| Table::block("verdicts", rows, &[]))
}

fn sizes(rows: &[Row]) -> Vec<Block> {
    let (titles, models) = size_table(rows);
    if models.is_empty() {
        return Vec::new();
    }
    let rows = models.into_iter().map(|(model, sizes)| {
        let sizes = titles.into_iter().zip(sizes.map(Cell::number));
        [("Model", Cell::text(model))].into_iter().chain(sizes).collect_vec()
    });
    vec![Block::Heading("Sizes, for one case".into()), Table::block("sizes", rows, &[])]
}

fn times(rows: &[Row]) -> Block {
    let mut hidden = Vec::new();
    if rows.iter().all(|row| row.configuration.taskset.is_none()) {
        hidden.push("Taskset");
    }
    if rows.iter().all(|row| row.configuration.batch == 1) {
        hidden.extend(["Batch", "Per row", "One at a time"]);
    }
    let rows = rows.iter().map(|row| {
        let Configuration { model, compute, threads, taskset, batch, .. } = &row.configuration;
        let measured = row.measurement.as_ref();
        let time =
            |pick: fn(&Measurement) -> f64| Cell::optional(measured.map(pick).map(milliseconds));
        let memory = |pick: fn(&Measurement) -> Option<u64>| {
            Cell::optional(measured.and_then(pick).map(|kb| megabytes(kb as f64)))
        };
        let median = match measured {
            Some(measured) => Cell::number(milliseconds(measured.latency_ms.median)),
            None => Cell::number(row.status).toned(Tone::Bad),
        };
        vec![
            ("Model", Cell::text(model)),
            ("Backend", Cell::text(compute)),
            ("Taskset", Cell::optional(taskset.as_ref())),
            ("Threads", Cell::number(threads)),
            ("Batch", Cell::number(batch)),
            ("Median", median),
            ("Per row", Cell::optional(row.per_row_ms().map(milliseconds))),
            ("One at a time", Cell::optional(row.one_at_a_time_ms.map(milliseconds))),
            ("Min", time(|measured| measured.latency_ms.min)),
            ("Mean", time(|measured| measured.latency_ms.mean)),
            ("p90", time(|measured| measured.latency_ms.p90)),
            ("p99", time(|measured| measured.latency_ms.p99)),
            ("Max", time(|measured| measured.latency_ms.max)),
            ("Deviation", time(|measured| measured.latency_ms.deviation)),
            ("Load", time(|measured| measured.load_ms)),
            ("First", time(|measured| measured.first_inference_ms)),
            ("Peak MB", memory(|measured| measured.vmhwm_kb)),
            ("Model MB", memory(|measured| measured.model_memory_kb)),
        ]
    });
    Table::block("times", rows, &hidden)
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

fn spread(shown: &[(&Configuration, &Measurement)], rows: &[Row]) -> Result<Figure> {
    let [mut range, mut slower, mut medians] = [Vec::new(), Vec::new(), Vec::new()];
    for (index, (configuration, measured)) in shown.iter().enumerate() {
        let (y, Latency { min, median, p90, max, .. }) = (-(index as f64), measured.latency_ms);
        range.extend([
            Mark::Caption(y, caption(configuration, rows)),
            Mark::Line(vec![(min, y), (max, y)]),
        ]);
        slower.push(Mark::row_bar(y, median, p90));
        medians.push(Mark::Dot((median, y)));
    }
    let series = [("minimum to maximum", range), ("median to p90", slower), ("median", medians)];
    let series = series.map(|(name, marks)| Series { name: name.into(), marks });
    plot::draw("Time of a call".into(), Scale::Log("ms"), Scale::Rows, &series)
}

fn node_plot(configuration: &Configuration, nodes: &[NodeProfile]) -> Result<Figure> {
    let slowest = nodes.iter().sorted_by(|one, other| other.mean_ms.total_cmp(&one.mean_ms));
    let marks = slowest.take(PLOT_ROWS).enumerate().flat_map(|(index, node)| {
        let y = -(index as f64);
        let caption = format!("{} {} {}", percent(Some(node.share)), node.operator, node.name);
        [Mark::Caption(y, caption), Mark::row_bar(y, 0.0, node.mean_ms)]
    });
    let title = capped(&format!("{}: slowest nodes", title(configuration)), PLOT_ROWS, nodes.len());
    plot::draw(title, Scale::FromZero("mean ms"), Scale::Rows, &[Series::unnamed(marks.collect())])
}

fn node_table(nodes: &[NodeProfile]) -> Block {
    let rows = nodes.iter().map(|node| {
        vec![
            ("Operator", Cell::text(&node.operator)),
            ("Share", Cell::number(percent(Some(node.share))).shaded(Some(node.share))),
            ("Mean (ms)", Cell::number(milliseconds(node.mean_ms))),
            ("Min (ms)", Cell::number(milliseconds(node.min_ms))),
            ("Max (ms)", Cell::number(milliseconds(node.max_ms))),
            ("Node", Cell::text(&node.name)),
        ]
    });
    Table::block("nodes", rows, &[])
}
