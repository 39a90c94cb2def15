//! Words the cause that `--layers` found, and what to do about it.

use itertools::Itertools;

use super::places::{decibels, described};
use super::words::counted;
use crate::model::edit::ClippedBiases;
use crate::record::comparison::{Culprit, DamageCause, LayerPart, Proof};

/// The further culprits that are listed.
const LISTED: usize = 5;

/// A few words for it, and the advice.
fn words(cause: DamageCause) -> (&'static str, &'static str) {
    match cause {
        DamageCause::NotFinite => ("it has values that are NaN or infinite", ""),
        DamageCause::Float16Overflow => (
            "its values do not fit float16",
            "Keep this operator in float32, or scale its inputs down. A CPU that computes in float32 hides this.",
        ),
        DamageCause::Input => ("the inputs differ already", "Check each side's preprocessing."),
        DamageCause::Clipping => (
            "its range is too narrow, so values are clipped",
            "Calibrate on more data like these, scaled as they are here.",
        ),
        DamageCause::CoarseSteps => (
            "its range is too wide, so its steps are too coarse",
            "Calibrate on data that are scaled as these are, and leave out outliers.",
        ),
        DamageCause::UnlikeChannels => (
            "channels of very unlike spread share one scale",
            "`boardcheck recover` tries a tighter range, balanced channels, 16 bits and float.",
        ),
        DamageCause::FixedRange => (
            "the format fixes its range, which is too coarse here",
            "No calibration changes that. `boardcheck recover` tries 16 bits and float.",
        ),
        DamageCause::ClippedBiases => (
            "its biases are clipped to int32",
            "Tiny weights give a bias too fine a step. `boardcheck recover` makes room for it.",
        ),
        DamageCause::WeightScale => {
            ("all of its weights share one scale", "Quantize them per channel.")
        }
        DamageCause::Rounding => (
            "its bits are too few",
            "`boardcheck recover` tries a tighter range, 16 bits and float.",
        ),
        DamageCause::Accumulation => (
            "the rounding of many layers adds up, and no few of them are at fault",
            "`boardcheck recover` finds the least change that is enough.",
        ),
        DamageCause::Padding => (
            "the weights are equal, and the padding differs",
            "This is a fault of the conversion. At a stride over 1, SAME pads the far side more: pad explicitly.",
        ),
        DamageCause::FlattenOrder => (
            "it reads the flattened values in another order than its weights are for",
            "This is a fault of the conversion: transpose before flattening, or permute the weights.",
        ),
        DamageCause::Operators => ("the operators differ", "This is a fault of the conversion."),
        DamageCause::Parameters => {
            ("its weights or scales differ", "Convert it again from the same checkpoint.")
        }
        DamageCause::TrainedApart => (
            "most layers have other weights, so the two were trained or fine-tuned apart",
            "Compare each with the float model that it was made from.",
        ),
        DamageCause::Computation => (
            "it computes something else, and no experiment tells why",
            "Compare its options and its constants in the two files.",
        ),
        DamageCause::Runtime => (
            "the runtime computes it otherwise than the built-in engine",
            "`boardcheck verify` tells whether that is rounding or a fault.",
        ),
        DamageCause::Unknown => {
            ("not known, since nothing that was undone restores the result", "")
        }
    }
}

/// Both ends, with three significant digits.
pub fn span(ends: [f32; 2]) -> String {
    let rounded = |end: &f32| format!("{end:.2e}").parse().unwrap_or(*end);
    ends.iter().map(rounded).join(" to ")
}

fn evidence(culprit: &Culprit, cases: usize) -> Option<String> {
    let Culprit { count, names, lacking, .. } = culprit;
    let ranges = culprit.calibrated.zip(culprit.reached).map(|(own, seen)| (span(own), span(seen)));
    Some(match culprit.cause {
        DamageCause::Clipping | DamageCause::CoarseSteps => {
            let (calibrated, reached) = ranges?;
            format!(
                "It is calibrated for {calibrated}, and its values without rounding span {reached}."
            )
        }
        DamageCause::UnlikeChannels if *count > 0 => {
            let starved =
                if names.is_empty() { counted(*count, "channel") } else { names.join(", ") };
            format!("Its range is {}, which leaves fewer than 8 steps for {starved}.", ranges?.0)
        }
        DamageCause::ClippedBiases => format!("That is so in {}.", counted(*count, "channel")),
        DamageCause::Float16Overflow => format!(
            "It passes 65504 in {count} of {cases} cases, and reaches {:.2e}.",
            culprit.reached?[1]
        ),
        DamageCause::Operators => {
            let lists = [("Too many", names), ("Too few", lacking)];
            let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
            lists.map(|(what, names)| format!("{what}: {}.", names.join(", "))).join(" ")
        }
        _ => return None,
    })
}

fn experiment(proof: &Proof) -> Option<String> {
    let Proof { cases, flips: [before, after], sqnr_db, culprits } = proof;
    let action = match (proof.cause(), culprits.len()) {
        (DamageCause::Float16Overflow, _) => {
            return Some(format!(
                "With infinity in place of such values, {before} of {cases} predictions are spoiled."
            ));
        }
        (DamageCause::Accumulation, _) => "With nothing rounded".into(),
        (DamageCause::TrainedApart, _) => "With all layers swapped".into(),
        (DamageCause::Runtime, _) => "On the engine".into(),
        (_, 1) => "With that undone".into(),
        (_, count) => format!("With these {count} undone"),
    };
    let [from, to] = sqnr_db.map(decibels);
    (*cases > 0).then(|| {
        format!(
            "{action}, the changed predictions go from {before} to {after} of {cases}, and the SQNR of \
             the logits from {from} to {to}."
        )
    })
}

/// The verdict on `part`. Earlier releases stored no `proof`.
pub fn verdict(part: &LayerPart, cause: DamageCause, proof: Option<&Proof>) -> Vec<String> {
    let first = proof.and_then(|proof| proof.culprits.first());
    let name = described(first.map_or(part, |it| &it.part));
    let (finding, advice) = match cause {
        DamageCause::UnlikeChannels if first.is_some_and(|it| !it.names.is_empty()) => (
            "columns of very unlike spread share one scale",
            "Standardize the columns before the model, and train and quantize it on those.",
        ),
        _ => words(cause),
    };
    let mut lines = vec![match cause {
        DamageCause::TrainedApart => {
            format!("The two models differ from the start, at {name}: {finding}.")
        }
        DamageCause::Accumulation => format!("Quantization is the cause: {finding}."),
        DamageCause::Unknown => format!("The cause is {finding}. The weakest layer is {name}."),
        _ => format!("The damage starts at {name}: {finding}."),
    }];
    if let Some((proof, first)) = proof.zip(first) {
        lines.extend(evidence(first, proof.cases));
        let others = &proof.culprits[1..];
        for other in others.iter().take(LISTED) {
            lines.push(format!("Also {}: {}.", described(&other.part), words(other.cause).0));
        }
        if others.len() > LISTED {
            lines.push(format!("And {} more.", others.len() - LISTED));
        }
        lines.extend(experiment(proof));
    }
    lines.extend(Some(advice.into()).filter(|advice: &String| !advice.is_empty()));
    lines
}

/// A fact of the file, which needs no data.
pub fn clipped_biases(layers: &[ClippedBiases]) -> Option<String> {
    let count: usize = layers.iter().map(|layer| layer.count).sum();
    let indices = layers.iter().map(|layer| layer.index).join(", ");
    (count > 0).then(|| {
        format!(
            "{count} of the biases, in {} ({indices}), overflowed or were clipped to int32, so they are \
             not those of the float model. `boardcheck recover` makes room for them.",
            counted(layers.len(), "operator")
        )
    })
}
