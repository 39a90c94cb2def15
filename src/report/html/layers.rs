//! The part of a comparison's section that is about the two graphs' layers.

use anyhow::Result;
use itertools::Itertools;

use super::axis::Scale;
use super::blocks::{Block, Cell, Figure, Table, Tone};
use super::plot::{self, Mark, Series};
use crate::record::comparison::{Layers, RangeFit};
use crate::report::comparison::sqnr;
use crate::report::comparison_layers::{RANKING, conclusion, isolated, ranked, shortened, span};
use crate::report::terminal::percent;

pub fn blocks(layers: &Layers) -> Result<Vec<Block>> {
    let mut blocks = vec![Block::Heading("SQNR by layer".into()), Block::Text(conclusion(layers))];
    blocks.extend(sqnr_plot(layers)?.map(|figure| Block::Figures(vec![figure])));
    blocks.push(layer_table(layers));
    let ranked = ranked(layers);
    if !ranked.is_empty() {
        let rows = ranked.into_iter().map(|(pair, _)| {
            vec![
                ("SQNR that it alone leaves in the logits", Cell::number(isolated(pair.at_output))),
                ("Operator", Cell::text(&pair.b.operator)),
                ("Tensor", Cell::text(shortened(&pair.b.name))),
            ]
        });
        blocks.push(Block::folded(RANKING, vec![Table::block("gains", rows, &[])]));
    }
    Ok(blocks)
}

/// `None` if all layers are exact.
fn sqnr_plot(layers: &Layers) -> Result<Option<Figure>> {
    let point = |index: usize| Some(((index + 1) as f64, layers.pairs[index].deviation.sqnr_db?));
    let points = (0..layers.pairs.len()).filter_map(point).collect_vec();
    if points.is_empty() {
        return Ok(None);
    }
    let mut series = vec![Series::line(String::new(), points)];
    series.extend(layers.damage.and_then(|damage| point(damage.pair)).map(|start| Series {
        name: "where the damage starts".into(),
        marks: vec![Mark::Dot(start)],
    }));
    let (x, y) = (Scale::FromZero("layer, in running order"), Scale::Linear("SQNR (dB)"));
    plot::draw("B's layers against A's; exact layers are left out".into(), x, y, &series).map(Some)
}

fn layer_table(layers: &Layers) -> Block {
    let rows = layers.pairs.iter().enumerate().map(|(index, pair)| {
        let tone = layers.damage.filter(|damage| damage.pair == index).map(|_| Tone::Bad);
        let ranges = pair.calibration;
        let misfit = ranges.filter(|ranges| ranges.fit != RangeFit::Fits).map(|_| Tone::Bad);
        vec![
            ("Layer", Cell::number(index + 1)),
            ("Operator", Cell::text(&pair.b.operator)),
            ("SQNR", Cell::number(sqnr(&pair.deviation)).toned(tone)),
            ("Own SQNR", Cell::number(isolated(pair.own))),
            (
                "Mean error (steps)",
                Cell::optional(pair.steps.map(|steps| format!("{:.2}", steps.mean))),
            ),
            (
                "Largest (steps)",
                Cell::optional(pair.steps.map(|steps| format!("{:.1}", steps.max))),
            ),
            ("Saturated", Cell::number(percent(pair.range().map(|range| range.saturated)))),
            ("Range used", Cell::number(percent(pair.range().map(|range| range.used)))),
            ("Calibrated", Cell::optional(ranges.map(|ranges| span(ranges.calibrated)))),
            ("Reached", Cell::optional(ranges.map(|ranges| span(ranges.reached)))),
            ("Range", Cell::optional(ranges.map(|ranges| ranges.fit.to_string())).toned(misfit)),
            ("Tensor", Cell::text(&pair.b.name)),
        ]
    });
    let unpaired = [("A", &layers.only_a), ("B", &layers.only_b)]
        .into_iter()
        .filter(|(_, lone)| !lone.is_empty());
    let unpaired = unpaired.map(|(side, lone)| {
        Block::Text(format!(
            "Tensors of {side} without a partner: {}",
            lone.iter().map(|layer| &layer.name).join(", ")
        ))
    });
    Block::folded(
        "Figures for each layer",
        [Table::block("layers", rows, &[])].into_iter().chain(unpaired).collect(),
    )
}
