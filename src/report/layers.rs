//! The part of a comparison's report that is about the two graphs' layers.

use itertools::Itertools;

use super::blocks::{Report, Tone, number, optional, text};
use super::html::plot::{Mark, Plot, Scale};
use super::words::{percent, shortened};
use crate::metrics::Deviation;
use crate::record::comparison::{DamageCause, LayerSide, Layers, PairedBy, RangeFit};

const RANKED: usize = 5;
/// Between two float models, errors are far smaller, and there is nothing to keep in float.
const NOTABLE_DB: f64 = 70.0;

pub fn describe(report: &mut Report, layers: &Layers) {
    report.plots("SQNR by layer", plot(layers));
    report.fold("Layers (errors are in quantization steps)", |part| table(part, layers));
    if are_forms_of_one_model(layers) {
        let notable = layers.by_gain().into_iter().filter(|(_, level)| *level < NOTABLE_DB);
        let rows = notable.take(RANKED).map(|(pair, level)| {
            let left = number("SQNR that it alone leaves in the logits", decibels(Some(level)));
            vec![left, text("Layer", described(&pair.b))]
        });
        report.table("gains", "Layers that would gain most from staying in float", rows);
    }
    let conclusion = verdict(layers).into_iter().chain(misfits(layers)).chain(input_range(layers));
    conclusion.for_each(|line| report.text(line));
}

fn table(report: &mut Report, layers: &Layers) {
    let is_page = report.is_page();
    let rows = layers.pairs.iter().enumerate().map(|(index, pair)| {
        let is_start = layers.damage.is_some_and(|damage| damage.pair == index);
        let (steps, ranges) = (pair.steps, pair.calibration);
        let misfit = ranges.filter(|ranges| ranges.fit != RangeFit::Fits).map(|_| Tone::Bad);
        vec![
            number("Layer", index + 1),
            text("Operator", &pair.b.operator),
            number("SQNR", sqnr(&pair.deviation)).marked_if(is_start),
            optional("Own SQNR", pair.own.map(|own| decibels(own.sqnr_db))),
            optional("Mean error", steps.map(|steps| format!("{:.2}", steps.mean))),
            optional("Largest", steps.map(|steps| format!("{:.1}", steps.max))),
            optional("Saturated", pair.range().map(|range| percent(range.saturated))),
            optional("Range used", pair.range().map(|range| percent(range.used))),
            optional("Calibrated", ranges.map(|ranges| span(ranges.calibrated))).shown_if(is_page),
            optional("Reached", ranges.map(|ranges| span(ranges.reached))).shown_if(is_page),
            optional("Range", ranges.map(|ranges| ranges.fit)).toned(misfit),
            text("Paired by", if pair.paired_by == PairedBy::Name { "name" } else { "structure" }),
            text("Tensor", if is_page { pair.b.name.clone() } else { short_name(&pair.b) }),
        ]
    });
    report.table("layers", "", rows);
    for (side, unpaired) in [("A", &layers.only_a), ("B", &layers.only_b)] {
        let title = format!("Tensors of {side} without a partner");
        report.list(&title, report.most([20, usize::MAX]), unpaired.iter().map(described));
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

fn decibels(level: Option<f64>) -> String {
    level.map_or("exact".into(), |level| format!("{level:.1} dB"))
}

/// Both ends, with three significant digits.
fn span(ends: [f32; 2]) -> String {
    let rounded = |end: &f32| format!("{end:.2e}").parse().unwrap_or(*end);
    ends.iter().map(rounded).join(" to ")
}

/// Where the damage starts and why, or that there is none.
fn verdict(layers: &Layers) -> Vec<String> {
    let with_level = |index: usize| {
        let pair = &layers.pairs[index];
        format!("{}: {}.", described(&pair.b), sqnr(&pair.deviation))
    };
    let Some(damage) = layers.damage else {
        return vec![match layers.weakest.map(with_level) {
            Some(weakest) => format!("No layer does lasting damage. The weakest is {weakest}"),
            None if layers.pairs.is_empty() => "The two graphs have no layer in common.".into(),
            None => "The paired layers are equal.".into(),
        }];
    };
    let start = match damage.cause {
        DamageCause::TrainedApart => "The two models differ from the start, at",
        _ => "The damage starts at",
    };
    let mut lines = vec![format!("{start} {}", with_level(damage.pair))];
    if let DamageCause::Clipping | DamageCause::CoarseSteps = damage.cause
        && let Some(ranges) = layers.pairs[damage.pair].calibration
    {
        let (calibrated, reached) = (span(ranges.calibrated), span(ranges.reached));
        lines.push(format!(
            "It is calibrated for {calibrated}, and the other model's values there span {reached}."
        ));
    }
    lines.extend(damage.cause.explanation().lines().map(String::from));
    lines
}

/// How many ranges do not fit, which tells one bad layer from bad calibration data.
fn misfits(layers: &Layers) -> Option<String> {
    let fits = layers.pairs.iter().filter_map(|pair| Some(pair.calibration?.fit)).collect_vec();
    let counts = [RangeFit::TooNarrow, RangeFit::TooWide].into_iter().filter_map(|misfit| {
        let count = fits.iter().filter(|&&fit| fit == misfit).count();
        (count > 0).then(|| format!("{count} {} {misfit}", if count == 1 { "is" } else { "are" }))
    });
    let counts = counts.collect_vec().join(" and ");
    (!counts.is_empty() && are_forms_of_one_model(layers))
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
    format!("'{}' ({} {:?})", short_name(layer), layer.operator, layer.shape)
}

/// TFLite joins the names of fused operators with semicolons.
fn short_name(LayerSide { name, .. }: &LayerSide) -> String {
    shortened(name.split(';').next().unwrap_or(name), 44)
}
