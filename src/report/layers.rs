//! The part of a comparison's report that is about the two graphs' layers.

use itertools::Itertools;

use super::blocks::{Report, Tone, number, optional, text};
use super::causes::{self, span};
use super::html::plot::{Mark, Plot, Scale};
use super::places::{self, decibels, short_name};
use super::words::{counted, percent};
use crate::metrics::Deviation;
use crate::model::edit::source_name;
use crate::record::comparison::{DamageCause, LayerSide, Layers, PairedBy, RangeFit};

/// Of a longer table, the terminal shows only the rows of the most harmful layers.
const WHOLE_TABLE: usize = 40;
const LEADING_ROWS: usize = 12;
/// Between two float models, errors are far smaller, and there is nothing to rank.
const NOTABLE_DB: f64 = 70.0;

pub fn describe(report: &mut Report, layers: &Layers) {
    let conclusion = verdict(layers).into_iter().chain(input_range(layers));
    let is_named = layers.damage.is_some_and(|it| it.cause == DamageCause::ClippedBiases);
    let biases = causes::clipped_biases(&layers.clipped_biases).filter(|_| !is_named);
    conclusion.chain(biases).for_each(|line| report.text(line));
    let effects = layers.effects();
    if are_forms_of_one_model(layers)
        && effects.iter().any(|it| it.sqnr_db.is_some_and(|it| it < NOTABLE_DB))
    {
        places::ranking(report, &effects);
    }
    report.plots("SQNR by layer", plot(layers));
    let (shown, all) = (shown_rows(report, layers), layers.pairs.len());
    let cases =
        layers.cases.map(|cases| format!(", on {}", counted(cases, "case"))).unwrap_or_default();
    let part = if shown.len() < all {
        format!("{} of {all} layers, of which --html has all", shown.len())
    } else {
        "Layers".into()
    };
    report.fold(&format!("{part}{cases} (errors are in quantization steps)"), |part| {
        table(part, layers, &shown)
    });
}

fn shown_rows(report: &Report, layers: &Layers) -> Vec<usize> {
    let all = 0..layers.pairs.len();
    if report.is_page() || all.len() <= WHOLE_TABLE {
        return all.collect();
    }
    let ranked = layers.effects().into_iter().filter_map(|effect| {
        layers.pairs.iter().position(|pair| {
            [&pair.b, &pair.a].iter().any(|it| source_name(&it.name) == effect.part.name)
        })
    });
    let named = layers.damage.map(|damage| damage.pair).into_iter().chain(layers.weakest);
    named.chain(ranked).unique().take(LEADING_ROWS).sorted().collect()
}

fn table(report: &mut Report, layers: &Layers, shown: &[usize]) {
    let is_page = report.is_page();
    let rows = shown.iter().map(|&index| {
        let (pair, is_start) =
            (&layers.pairs[index], layers.damage.is_some_and(|it| it.pair == index));
        let (steps, ranges) = (pair.steps, pair.calibration);
        let misfit = ranges.filter(|ranges| ranges.fit != RangeFit::Fits).map(|_| Tone::Bad);
        let paired_by = if pair.paired_by == PairedBy::Name { "name" } else { "structure" };
        vec![
            number("Layer", index + 1).shown_if(is_page),
            optional("Index", pair.b.index).shown_if(!is_page),
            text("Operator", &pair.b.operator),
            number("SQNR", sqnr(&pair.deviation)).marked_if(is_start),
            optional("Own SQNR", pair.own.map(|own| decibels(own.sqnr_db))),
            optional("Mean error", steps.map(|steps| format!("{:.2}", steps.mean))),
            optional("Largest", steps.map(|steps| format!("{:.1}", steps.max))),
            optional("Saturated", pair.range().map(|range| percent(range.saturated))),
            optional("Range used", pair.range().map(|range| percent(range.used))),
            optional("Calibrated", ranges.map(|it| span(it.calibrated)))
                .toned(misfit)
                .shown_if(is_page),
            optional("Reached", ranges.map(|ranges| span(ranges.reached))).shown_if(is_page),
            text("Paired by", paired_by),
            optional("Index", pair.b.index).shown_if(is_page),
            text("Tensor", if is_page { pair.b.name.clone() } else { short_name(&pair.b.name) }),
        ]
    });
    report.table("layers", "", rows);
    for (side, unpaired) in [("A", &layers.only_a), ("B", &layers.only_b)] {
        let title = format!("Tensors of {side} without a partner");
        report.list(&title, report.most([8, usize::MAX]), unpaired.iter().map(described));
    }
}

/// `None` if all layers are exact.
fn plot(layers: &Layers) -> Option<Plot> {
    let point = |index: usize| Some(((index + 1) as f64, layers.pairs[index].deviation.sqnr_db?));
    let points = (0..layers.pairs.len()).filter_map(point).collect();
    let start = layers.damage.and_then(|damage| point(damage.pair));
    let (x, y) = (Scale::FromZero("layer, in running order"), Scale::Linear("SQNR (dB)"));
    let plot = Plot::new("B's layers against A's; exact layers are left out", x, y);
    plot.with("", Mark::dotted_line(points))
        .with("where the damage starts", start.map(Mark::Dot))
        .if_marked()
}

/// Whether the two also got the same values, so that quantization is what sets them apart.
fn are_forms_of_one_model(layers: &Layers) -> bool {
    layers.damage.is_none_or(|damage| {
        !matches!(damage.cause, DamageCause::Input | DamageCause::TrainedApart)
    })
}

/// `31.4 dB`, or a word where there is no such figure.
pub fn sqnr(deviation: &Deviation) -> String {
    if deviation.not_finite > 0 { "not finite".into() } else { decibels(deviation.sqnr_db) }
}

/// Where the damage starts and why, or that there is none.
fn verdict(layers: &Layers) -> Vec<String> {
    if let Some(damage) = layers.damage {
        let part = layers.pairs[damage.pair].b.part();
        return causes::verdict(&part, damage.cause, layers.proof.as_ref());
    }
    vec![match layers.weakest.map(|index| &layers.pairs[index]) {
        Some(pair) => format!(
            "No layer does lasting damage. The weakest is {}: {}.",
            described(&pair.b),
            sqnr(&pair.deviation)
        ),
        None if layers.pairs.is_empty() => "The two graphs have no layer in common.".into(),
        None => "The paired layers are equal.".into(),
    }]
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
    places::described(&layer.part())
}
