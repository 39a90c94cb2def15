//! The table of two graphs' layers that a person reads in a terminal.

use std::io::{Result, Write};

use itertools::Itertools;
use tabwriter::TabWriter;

use super::comparison::sqnr;
use super::terminal::{percent, plain, write_list};
use crate::record::comparison::{
    DamageCause, Isolated, LayerPair, LayerSide, Layers, PairedBy, RangeFit,
};

const NAME_LETTERS: usize = 44;
const LISTED: usize = 20;
const RANKED: usize = 5;
/// Between two float models, errors are far smaller, and there is nothing to keep in float.
const NOTABLE_DB: f64 = 70.0;

pub(super) fn write(out: &mut dyn Write, layers: &Layers) -> Result<()> {
    writeln!(out, "\nLayers (errors are in quantization steps)")?;
    let mut table = TabWriter::new(&mut *out);
    writeln!(
        table,
        "  Tensor\tOperator\tPaired by\tSQNR\tOwn SQNR\tMean error\tLargest\tSaturated\tRange used\tRange"
    )?;
    for (index, pair) in layers.pairs.iter().enumerate() {
        let is_start = layers.damage.is_some_and(|damage| damage.pair == index);
        writeln!(table, "{} {}", if is_start { '>' } else { ' ' }, row(pair))?;
    }
    table.flush()?;

    for (side, lone) in [("A", &layers.only_a), ("B", &layers.only_b)] {
        write_list(out, &format!("Tensors of {side} without a partner"), LISTED, lone, described)?;
    }
    let ranked = ranked(layers);
    if !ranked.is_empty() {
        writeln!(out, "\n{RANKING} (the SQNR that each alone leaves in the logits)")?;
        let mut table = TabWriter::new(&mut *out);
        for (pair, level) in ranked {
            writeln!(table, "  {level:.1} dB\t{}", described(&pair.b))?;
        }
        table.flush()?;
    }
    writeln!(out, "\n{}", conclusion(layers))
}

pub(super) const RANKING: &str = "Layers that would gain most from staying in float";

/// The start of [`Layers::by_gain`], where quantization is what sets the two models apart.
pub(super) fn ranked(layers: &Layers) -> Vec<(&LayerPair, f64)> {
    let applies = compares_twins(layers);
    layers
        .by_gain()
        .into_iter()
        .filter(|(_, level)| applies && *level < NOTABLE_DB)
        .take(RANKED)
        .collect()
}

/// Whether the two are forms of one model that got the same values.
fn compares_twins(layers: &Layers) -> bool {
    layers.damage.is_none_or(|damage| {
        !matches!(damage.cause, DamageCause::Input | DamageCause::TrainedApart)
    })
}

pub(super) fn isolated(error: Option<Isolated>) -> String {
    error.map_or("-".into(), |error| {
        error.sqnr_db.map_or("exact".into(), |level| format!("{level:.1} dB"))
    })
}

/// Both ends, with three significant digits.
pub(super) fn span(ends: [f32; 2]) -> String {
    let rounded = |end: &f32| format!("{end:.2e}").parse().unwrap_or(*end);
    ends.iter().map(rounded).join(" to ")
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
        isolated(pair.own),
        mean,
        max,
        percent(pair.range().map(|range| range.saturated)),
        percent(pair.range().map(|range| range.used)),
        pair.calibration.map_or("-".into(), |calibration| calibration.fit.to_string()),
    ];
    cells.join("\t")
}

/// Where the damage starts and why, or that there is none.
pub fn conclusion(layers: &Layers) -> String {
    [Some(verdict(layers)), misfits(layers), input_range(layers)].into_iter().flatten().join("\n")
}

fn verdict(layers: &Layers) -> String {
    if let Some(damage) = layers.damage {
        let pair = &layers.pairs[damage.pair];
        let (layer, level) = (described(&pair.b), sqnr(&pair.deviation));
        let start = match damage.cause {
            DamageCause::TrainedApart => "The two models differ from the start, at",
            _ => "The damage starts at",
        };
        let is_range = matches!(damage.cause, DamageCause::Clipping | DamageCause::CoarseSteps);
        let ranges = pair.calibration.filter(|_| is_range).map(|ranges| {
            let (calibrated, reached) = (span(ranges.calibrated), span(ranges.reached));
            format!("\nIt is calibrated for {calibrated}, and the other model's values there span {reached}.")
        });
        return format!(
            "{start} {layer}: {level}.{}\n{}",
            ranges.unwrap_or_default(),
            damage.cause.explanation()
        );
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

/// How many ranges do not fit, which tells one bad layer from bad calibration data.
fn misfits(layers: &Layers) -> Option<String> {
    let fits = layers.pairs.iter().filter_map(|pair| Some(pair.calibration?.fit)).collect_vec();
    let counts = [RangeFit::TooNarrow, RangeFit::TooWide].into_iter().filter_map(|misfit| {
        let count = fits.iter().filter(|&&fit| fit == misfit).count();
        (count > 0).then(|| format!("{count} {} {misfit}", if count == 1 { "is" } else { "are" }))
    });
    let counts = counts.collect_vec().join(" and ");
    (!counts.is_empty() && compares_twins(layers))
        .then(|| format!("Of {} calibrated ranges, {counts}.", fits.len()))
}

/// A model that was calibrated on wrongly scaled images looks sound on images that are scaled so.
fn input_range(layers: &Layers) -> Option<String> {
    if layers.input_range_is_open {
        let other_reading = "All this is for pixels from 0 to 1. The float model does as well on 0 to \
                             255: if it was trained on that, compare again with --normalize none.";
        return Some(other_reading.into());
    }
    let calibration = layers.pairs.first()?.calibration.filter(|_| layers.scaled_by_calibration)?;
    Some(format!(
        "Both models got pixels in the range on which the input was calibrated, {}. If they were \
         trained on another, that calibration range is the fault: compare again \
         with --normalize, and calibrate on data that are scaled so.",
        span(calibration.calibrated)
    ))
}

fn described(layer: &LayerSide) -> String {
    format!("'{}' ({} {:?})", shortened(&layer.name), plain(&layer.operator), layer.shape)
}

/// TFLite joins the names of fused operators with semicolons, and scopes make the starts alike.
pub(super) fn shortened(name: &str) -> String {
    let first = plain(name.split(';').next().unwrap_or(name));
    match first.chars().count().checked_sub(NAME_LETTERS) {
        Some(excess @ 1..) => "...".chars().chain(first.chars().skip(excess + 3)).collect(),
        _ => first,
    }
}
