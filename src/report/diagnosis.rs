//! A diagnosis for the terminal. Its last line holds the flags for `run`, and nothing else.

use std::io::{Result, Write};

use itertools::Itertools;
use tabwriter::TabWriter;

use super::terminal::{counted, percent, plain};
use crate::jobs::diagnose::{Candidate, Diagnosis};
use crate::preprocess::{Preprocessing, ValueKind};

/// The most candidates in the table, beside the recommended one and the start.
const LISTED: usize = 12;
const LISTED_CLASSES: usize = 30;
/// Images that use fewer of the 256 quantization steps have lost most of their detail.
const FEW_STEPS: usize = 16;
/// A smaller share of clipped values rounds to nothing in print.
const NOTABLE_SATURATION: f64 = 0.000_05;

pub fn write(out: &mut dyn Write, diagnosis: &Diagnosis) -> Result<()> {
    let Diagnosis { model, data, candidates, recommended, .. } = diagnosis;
    let dropped = candidates.iter().filter(|candidate| candidate.dropped).count();
    let mut table = TabWriter::new(&mut *out);
    writeln!(table, "Model\t{}", plain(model.name()))?;
    writeln!(table, "Data\t{}", plain(&data.path))?;
    let (sample, classes) = (data.sample.len(), data.sample_classes);
    writeln!(table, "Sample\t{sample} of {} cases, from {classes} classes", data.cases)?;
    writeln!(table, "Candidates\t{} tried, {dropped} dropped as hopeless\n", candidates.len())?;
    table.flush()?;
    write_ranking(out, diagnosis)?;
    writeln!(out)?;
    write_findings(out, diagnosis)?;
    writeln!(
        out,
        "\n{}",
        if diagnosis.found { "Pass these flags to `run`:" } else { "The least bad flags:" }
    )?;
    writeln!(out, "{}", flags(recommended))
}

fn write_ranking(out: &mut dyn Write, diagnosis: &Diagnosis) -> Result<()> {
    let Diagnosis { candidates, recommended, start, .. } = diagnosis;
    let is_quantized = recommended.saturated.is_some();
    let mut table = TabWriter::new(out);
    let range_titles = if is_quantized { "saturated\tsteps\t" } else { "" };
    writeln!(table, "top-1\t95% interval\t{range_titles}verdict\tflags")?;
    let listed = candidates.iter().enumerate().filter(|&(place, candidate)| {
        (place < LISTED && !candidate.dropped) || candidate == recommended || candidate == start
    });
    for (_, candidate) in listed {
        let (low, high) = candidate.top1_interval;
        write!(
            table,
            "{}\t{} to {}\t",
            accuracy(candidate),
            percent(Some(low)),
            percent(Some(high))
        )?;
        if let Some(steps) = candidate.steps_used {
            write!(table, "{}\t{steps}\t", percent(candidate.saturated))?;
        }
        let verdict = match candidate {
            _ if candidate == recommended => "chosen",
            _ if candidate.tied => "tied",
            _ if candidate.top1_accuracy > recommended.top1_accuracy => "better",
            _ => "worse",
        };
        writeln!(table, "{verdict}\t{}", flags(candidate))?;
    }
    table.flush()
}

fn write_findings(out: &mut dyn Write, diagnosis: &Diagnosis) -> Result<()> {
    let Diagnosis { candidates, recommended, start, data, .. } = diagnosis;
    if !diagnosis.found {
        writeln!(
            out,
            "No candidate does clearly better than chance on this sample. Check that the labels \
             belong to the\ncases, that the classes are in the model's order (--class-names), and \
             whether the model has a\n--mean and --std of its own."
        )?;
    } else if start == recommended {
        writeln!(out, "Nothing does clearly better than the start, {}.", flags(start))?;
    } else {
        let (before, after) = (accuracy(start), accuracy(recommended));
        writeln!(
            out,
            "The start, {}, gets {before} right, and the chosen flags {after}.",
            flags(start)
        )?;
    }
    if diagnosis.found {
        causes(diagnosis).iter().try_for_each(|cause| writeln!(out, "{cause}"))?;
    }
    let tied = candidates.iter().filter(|one| one.tied && *one != recommended).count();
    if tied > 0 {
        let remedy =
            if data.sample.len() < data.cases { "A larger --iterations" } else { "More data" };
        writeln!(
            out,
            "{} can't be told apart from the chosen one (McNemar's test, \
             p >= 0.05).\n{remedy} may separate them.",
            counted(tied, "other candidate")
        )?;
    }
    for candidate in [start, recommended].into_iter().dedup() {
        if candidate.saturated.is_some_and(|share| share >= NOTABLE_SATURATION) {
            writeln!(
                out,
                "With {}, {} of the input values saturate the model's quantization range.",
                flags(candidate),
                percent(candidate.saturated)
            )?;
        }
        let is_image = matches!(candidate.preprocessing, Preprocessing::Image(_));
        if let Some(steps) = candidate.steps_used.filter(|&steps| is_image && steps < FEW_STEPS) {
            writeln!(
                out,
                "With {}, the inputs use only {steps} of the 256 steps of the model's quantization range.",
                flags(candidate)
            )?;
        }
    }
    Ok(())
}

/// What the chosen flags make up for, where the flags themselves do not say it.
fn causes(Diagnosis { start, recommended, reordered_names, .. }: &Diagnosis) -> Vec<String> {
    let mut causes = Vec::new();
    if let Some(order) = &recommended.class_order {
        let names =
            reordered_names.clone().unwrap_or_else(|| order.iter().map(usize::to_string).collect());
        let more = if names.len() > LISTED_CLASSES { ", ..." } else { "" };
        causes.push(format!(
            "The model's classes are in another order: {}{more}. Reordering them gives {}.",
            plain(&names.iter().take(LISTED_CLASSES).join(", ")),
            accuracy(recommended)
        ));
    }
    match (&start.preprocessing, &recommended.preprocessing) {
        (before, Preprocessing::Numbers { values: ValueKind::Unshifted })
            if *before != recommended.preprocessing =>
        {
            causes.push("The tensors lack the shift by 128 between uint8 and int8: their top bit must be flipped.".into());
        }
        (Preprocessing::Image(before), Preprocessing::Image(after)) => {
            if let Some(orientation) = after.orient.filter(|_| after.orient != before.orient) {
                causes.push(format!("The images are {} against the model's.", orientation.fault()));
            }
            if (before.std[0] < 0.0) != (after.std[0] < 0.0) {
                causes.push("The images are inverted: light and dark are swapped.".into());
            }
            if before.crop.is_none() && after.crop.is_some() {
                causes
                    .push("A crop is missing: the model expects the centre of each image.".into());
            }
        }
        _ => {}
    }
    causes
}

fn accuracy(candidate: &Candidate) -> String {
    percent(Some(candidate.top1_accuracy))
}

fn flags(candidate: &Candidate) -> String {
    candidate.flags.join(" ")
}
