//! The table of two graphs' layers that a person reads in a terminal.

use std::io::{Result, Write};

use tabwriter::TabWriter;

use super::comparison::sqnr;
use super::terminal::{percent, plain, write_list};
use crate::record::comparison::{LayerPair, LayerSide, Layers, PairedBy};

const NAME_LETTERS: usize = 44;
const LISTED: usize = 20;

pub(super) fn write(out: &mut dyn Write, layers: &Layers) -> Result<()> {
    writeln!(out, "\nLayers (errors are in quantization steps)")?;
    let mut table = TabWriter::new(&mut *out);
    writeln!(
        table,
        "  Tensor\tOperator\tPaired by\tSQNR\tMean error\tLargest\tSaturated\tRange used"
    )?;
    for (index, pair) in layers.pairs.iter().enumerate() {
        let is_start = layers.damage.is_some_and(|damage| damage.pair == index);
        writeln!(table, "{} {}", if is_start { '>' } else { ' ' }, row(pair))?;
    }
    table.flush()?;

    for (side, lone) in [("A", &layers.only_a), ("B", &layers.only_b)] {
        write_list(out, &format!("Tensors of {side} without a partner"), LISTED, lone, described)?;
    }
    writeln!(out, "\n{}", conclusion(layers))
}

fn row(pair: &LayerPair) -> String {
    let [mean, max] = match pair.steps {
        Some(steps) => [format!("{:.2}", steps.mean), format!("{:.1}", steps.max)],
        None => ["-".into(), "-".into()],
    };
    let cells = [
        shortened(&pair.b.name),
        plain(&pair.b.operator),
        (if pair.paired_by == PairedBy::Name { "name" } else { "structure" }).into(),
        sqnr(&pair.deviation),
        mean,
        max,
        percent(pair.range().map(|range| range.saturated)),
        percent(pair.range().map(|range| range.used)),
    ];
    cells.join("\t")
}

/// Where the damage starts and why, or that there is none.
pub fn conclusion(layers: &Layers) -> String {
    if let Some(damage) = layers.damage {
        let pair = &layers.pairs[damage.pair];
        let (layer, level) = (described(&pair.b), sqnr(&pair.deviation));
        return format!("The damage starts at {layer}: {level}.\n{}", damage.cause.explanation());
    }
    match layers.weakest.map(|pair| &layers.pairs[pair]) {
        Some(pair) => format!(
            "No layer does lasting damage. The weakest is {}: {}.",
            described(&pair.b),
            sqnr(&pair.deviation)
        ),
        None if layers.pairs.is_empty() => "The two graphs have no layer in common.".into(),
        None => "The paired layers are equal.".into(),
    }
}

fn described(layer: &LayerSide) -> String {
    format!("'{}' ({} {:?})", plain(&layer.name), plain(&layer.operator), layer.shape)
}

/// TFLite joins the names of fused operators with semicolons, and scopes make the starts alike.
fn shortened(name: &str) -> String {
    let first = plain(name.split(';').next().unwrap_or(name));
    match first.chars().count().checked_sub(NAME_LETTERS) {
        Some(excess @ 1..) => "...".chars().chain(first.chars().skip(excess + 3)).collect(),
        _ => first,
    }
}
