//! The table of two graphs' layers that a person reads in a terminal.

use std::io::{Result, Write};

use tabwriter::TabWriter;

use super::comparison::sqnr;
use super::terminal::{percent, plain, write_list};
use crate::record::comparison::{Damage, DamageCause, LayerPair, LayerSide, Layers, PairedBy};

const NAME_LETTERS: usize = 44;
const LISTED: usize = 20;
/// Behind a layer with less, the signal is lost, and further falls mean nothing.
const USABLE_DB: f64 = 12.0;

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
        let further = further_fall(layers, damage).map(|pair| {
            let (layer, fall) = (described(&pair.b), pair.fall_db);
            format!("\nThe steepest later fall is at {layer}: by {fall:.1} dB.")
        });
        let (cause, further) = (damage.cause.explanation(), further.unwrap_or_default());
        return format!("The damage starts at {layer}: {level}.\n{cause}{further}");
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

/// A model that was trained on after quantization differs from the start, which may hide a fault.
fn further_fall(layers: &Layers, damage: Damage) -> Option<&LayerPair> {
    let level = layers.pairs[damage.pair].deviation.sqnr_db?;
    let is_mild = damage.cause == DamageCause::Parameters && level >= USABLE_DB;
    let weakest = layers.weakest.filter(|&weakest| is_mild && weakest > damage.pair)?;
    Some(&layers.pairs[weakest]).filter(|pair| pair.fall_db > 0.0)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_fall_is_named_only_while_the_signal_lasts() {
        let text = include_str!("../../tests/fixtures/compare/version-1.json");
        let mut sample: serde_json::Value = serde_json::from_str(text).unwrap();
        let mut layers: Layers = serde_json::from_value(sample["layers"].take()).unwrap();
        layers.damage = Some(Damage { pair: 1, cause: DamageCause::Parameters });
        (layers.weakest, layers.pairs[2].fall_db) = (Some(2), 7.0);
        for (level, is_named) in [(17.0, true), (2.0, false)] {
            layers.pairs[1].deviation.sqnr_db = Some(level);
            assert_eq!(conclusion(&layers).contains("later fall is at 'conv2"), is_named);
        }
    }
}
