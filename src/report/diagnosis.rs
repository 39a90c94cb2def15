//! A diagnosis for the terminal. Its last line holds the flags for `run`, and nothing else.

pub mod application;

use std::io::{Result, Write};

use itertools::Itertools;

use super::blocks::{Report, number, optional, text};
use super::terminal;
use super::words::{counted, interval, percent, shortened};
use crate::jobs::diagnose::{Candidate, Change, Diagnosis};
use crate::preprocess::{Normalize, Preprocessing, ValueKind};

/// The most candidates in the table, beside the recommended one and the start.
const LISTED: usize = 12;
const LISTED_CLASSES: usize = 30;
const LISTED_RIVALS: usize = 3;
/// Longer flags are shown whole only in the last line.
const FLAG_LETTERS: usize = 100;
/// Images that use fewer of the 256 quantization steps have lost most of their detail.
const FEW_STEPS: usize = 16;
/// A smaller share of clipped values rounds to nothing in print.
const NOTABLE_SATURATION: f64 = 0.000_05;

pub fn write(out: &mut dyn Write, diagnosis: &Diagnosis) -> Result<()> {
    let Diagnosis { model, data, candidates, recommended, .. } = diagnosis;
    let dropped = candidates.iter().filter(|candidate| candidate.dropped).count();
    let (tried, sample, classes) = (candidates.len(), data.sample.len(), data.sample_classes);
    let advice = match diagnosis {
        Diagnosis { decided: true, .. } => "Pass these flags to `run`:",
        Diagnosis { found: true, .. } => "The sample does not settle it. The best guess:",
        _ => "The least bad flags:",
    };
    terminal::show(out, &[], |report| {
        report.fact("Model", model.name());
        report.fact("Data", &data.path);
        report.fact("Sample", format!("{sample} of {} cases, from {classes} classes", data.cases));
        report.fact("Candidates", format!("{tried} tried, {dropped} dropped early"));
        ranking(report, diagnosis);
        changes(report, diagnosis);
        findings(report, diagnosis);
        report.heading(advice);
        report.text(recommended.flags.join(" "));
    })
}

fn ranking(report: &mut Report, Diagnosis { candidates, recommended, start, .. }: &Diagnosis) {
    let is_quantized = recommended.saturated.is_some();
    let listed = candidates.iter().enumerate().filter(|&(place, candidate)| {
        (place < LISTED && !candidate.dropped) || candidate == recommended || candidate == start
    });
    let rows = listed.map(|(_, candidate)| {
        let verdict = match candidate {
            _ if candidate == recommended => "chosen",
            _ if candidate.tied => "tied",
            _ if candidate.top1_accuracy > recommended.top1_accuracy => "better",
            _ => "worse",
        };
        vec![
            number("top-1", accuracy(candidate)),
            number("95% interval", interval(candidate.top1_interval)),
            number("saturated", percent(candidate.saturated)).shown_if(is_quantized),
            optional("steps", candidate.steps_used).shown_if(is_quantized),
            text("verdict", verdict),
            text("flags", flags(candidate)),
        ]
    });
    report.table("candidates", "", rows);
}

fn changes(report: &mut Report, Diagnosis { changes, data, .. }: &Diagnosis) {
    let rows = changes.iter().map(|Change { flags, replaces, gain }| {
        let without = gain.map(|gain| gain.a_correct as f64 / data.sample.len() as f64);
        let change =
            if flags.is_empty() { format!("no {}", replaces.join(" ")) } else { flags.join(" ") };
        vec![
            number("without it", percent(without)),
            optional("points gained", gain.map(|gain| format!("{:+.2}", 100.0 * gain.difference))),
            optional("p", gain.map(|gain| format!("{:.3}", gain.mcnemar_p))),
            text("change", shortened(&change, FLAG_LETTERS)),
        ]
    });
    report.table("changes", "What each change gains, with the others in place", rows);
}

fn findings(report: &mut Report, diagnosis: &Diagnosis) {
    let Diagnosis { candidates, recommended, start, data, .. } = diagnosis;
    let (first, before, after) = (flags(start), accuracy(start), accuracy(recommended));
    if !diagnosis.found {
        report.text(
            "No candidate does clearly better than chance on this sample. Check that the labels \
             belong to the cases, that the classes are in the model's order (--class-names), and \
             whether the model has a --mean and --std of its own.",
        );
    } else if start == recommended {
        report.text(format!("Nothing does clearly better than the start, {first}."));
    } else {
        report.text(format!(
            "The start, {first}, gets {before} right, and the chosen flags {after}."
        ));
    }
    if diagnosis.found {
        causes(report, diagnosis);
    }
    let remedy = if data.sample.len() < data.cases { "A larger --iterations" } else { "More data" };
    if diagnosis.order_needs_cases {
        report.text(format!(
            "The sample has too few cases of each class to settle their order. {remedy} may do that."
        ));
    }
    for rival in diagnosis.rivals.iter().take(LISTED_RIVALS) {
        report.text(format!("It may as well be {}.", shortened(&rival.join(" "), FLAG_LETTERS)));
    }
    let tied = candidates.iter().filter(|one| one.tied && *one != recommended).count();
    if tied > 0 {
        let (others, test) = (counted(tied, "other candidate"), "McNemar's test, p >= 0.05");
        report.text(format!("{others} can't be told apart from the chosen one ({test})."));
        report.text(format!("{remedy} may separate them."));
    }
    for candidate in [start, recommended].into_iter().dedup() {
        let (flags, range) = (flags(candidate), "the model's quantization range");
        if let Some(share @ NOTABLE_SATURATION..) = candidate.saturated {
            let share = percent(share);
            report.text(format!("With {flags}, {share} of the input values saturate {range}."));
        }
        if let Preprocessing::Image(_) = candidate.preprocessing
            && let Some(steps @ ..FEW_STEPS) = candidate.steps_used
        {
            report.text(format!(
                "With {flags}, the inputs use only {steps} of the 256 steps of {range}."
            ));
        }
    }
}

/// What the chosen flags make up for, where the flags themselves do not say it.
fn causes(report: &mut Report, Diagnosis { start, recommended, reordered_names, .. }: &Diagnosis) {
    if let Some(order) = &recommended.class_order {
        let names =
            reordered_names.clone().unwrap_or_else(|| order.iter().map(usize::to_string).collect());
        let more = if names.len() > LISTED_CLASSES { ", ..." } else { "" };
        report.text(format!(
            "The model's classes are in another order: {}{more}.",
            names.iter().take(LISTED_CLASSES).join(", ")
        ));
    }
    match (&start.preprocessing, &recommended.preprocessing) {
        (before, Preprocessing::Numbers { values: ValueKind::Unshifted })
            if *before != recommended.preprocessing =>
        {
            report.text("The tensors lack the shift by 128 between uint8 and int8: their top bit must be flipped.");
        }
        (Preprocessing::Image(before), Preprocessing::Image(after)) => {
            if let Some(orientation) = after.orient.filter(|_| after.orient != before.orient) {
                report.text(format!("The images are {} against the model's.", orientation.fault()));
            }
            if (before.std[0] < 0.0) != (after.std[0] < 0.0) {
                report.text("The images are inverted: light and dark are swapped.");
            }
            if before.crop.is_none() && after.crop.is_some() {
                report.text("A crop is missing: the model expects the centre of each image.");
            }
            if before.letterbox.is_none() && after.letterbox.is_some() {
                report
                    .text("The model expects images that keep their proportions, and are padded.");
            }
            if before.normalize != after.normalize && after.normalize == Some(Normalize::PerCase) {
                report.text(
                    "The model expects each image less its own mean, divided by its own deviation.",
                );
            }
        }
        (before, Preprocessing::Adjusted(after)) if *before != recommended.preprocessing => {
            if after.normalization.as_ref().is_some_and(|it| it.name == Some(Normalize::Pcm)) {
                report.text("The model expects samples from -32768 to 32767.");
            }
            if after.axes.is_some() {
                report.text("The data's axes are in another order than the model's.");
            }
        }
        _ => {}
    }
}

fn accuracy(candidate: &Candidate) -> String {
    percent(candidate.top1_accuracy)
}

fn flags(candidate: &Candidate) -> String {
    shortened(&candidate.flags.join(" "), FLAG_LETTERS)
}
