//! The summary of a comparison that a person reads in a terminal.

use std::io::{Result, Write};

use itertools::Itertools;
use tabwriter::TabWriter;

use super::comparison_layers;
use super::terminal::{backend_line, class, counted, percent, plain, write_checks, write_list};
use crate::metrics::{Deviation, share};
use crate::record::comparison::{
    Accuracy, ClassChange, Comparison, Flip, FlipKind, Outputs, Scope,
};
use crate::record::{Case, ClassList, Header, TOP};

/// The most lines in each list.
const LISTED: usize = 10;

/// Writes the whole summary.
pub fn write(out: &mut dyn Write, comparison: &Comparison) -> Result<()> {
    let mut table = TabWriter::new(&mut *out);
    write_side(&mut table, "A", &comparison.a, &comparison.b)?;
    write_side(&mut table, "B", &comparison.b, &comparison.a)?;
    write_figures(&mut table, comparison)?;
    table.flush()?;

    write_list(out, "Flipped cases, the gravest first", LISTED, &comparison.flips, |flip| {
        flip_line(flip, comparison)
    })?;
    write_list(out, "Classes, the worst first", LISTED, &comparison.per_class, |change| {
        class_line(change, &comparison.a.classes)
    })?;
    if let Some(layers) = &comparison.layers {
        comparison_layers::write(out, layers)?;
    }
    write_checks(out, &comparison.checks)
}

fn write_side(out: &mut dyn Write, side: &str, header: &Header, other: &Header) -> Result<()> {
    write!(out, "{side}\t{}: {}", plain(&header.model.path), plain(&backend_line(header)))?;
    if header.host.name != other.host.name {
        write!(out, ", host {}", plain(&header.host.name))?;
    }
    write!(out, "\n\t{}", header.preprocessing)?;
    match header.settings.label_offset {
        0 => writeln!(out),
        offset => writeln!(out, ", label offset {offset}"),
    }
}

fn write_figures(out: &mut dyn Write, comparison: &Comparison) -> Result<()> {
    let Comparison { cases, agreeing, .. } = comparison;
    writeln!(out, "Data\t{}", plain(&data_line(comparison)))?;
    match &comparison.accuracy {
        Some(accuracy) => write_accuracy(out, accuracy, *cases)?,
        None => writeln!(out, "Accuracy\tunknown: the data has no labels (see --labels)")?,
    }
    writeln!(out, "Agreement\t{} ({agreeing} of {cases})", percent(share(*agreeing, *cases)))?;
    if !comparison.flips.is_empty() {
        let kinds = comparison.flips.iter().map(|flip| flip.kind).dedup_with_count();
        let kinds = kinds.map(|(count, kind)| match kind {
            FlipKind::NotFinite => format!("{count} {kind}"),
            _ => counted(count, &kind.to_string()),
        });
        writeln!(out, "Flipped\t{}", kinds.format(", "))?;
    }
    if let Some(outputs) = &comparison.outputs {
        writeln!(out, "Scores\t{}", outputs_line(outputs))?;
    }
    writeln!(out, "Hashes\t{}", comparison.causes().join("\n\t"))
}

/// The data, and how much of it was compared.
pub(super) fn data_line(Comparison { a, cases, .. }: &Comparison) -> String {
    let path = a.data.options.path.display();
    match a.data.cases {
        all if *cases < all => format!("{path}, {cases} of its {all} cases"),
        _ => format!("{path}, {}", counted(*cases, "case")),
    }
}

fn write_accuracy(out: &mut dyn Write, accuracy: &Accuracy, cases: usize) -> Result<()> {
    let Accuracy { a_correct, b_correct, gained, lost, interval: (low, high), .. } = *accuracy;
    let [a, b] = [a_correct, b_correct].map(|correct| percent(share(correct, cases)));
    writeln!(out, "Top-1 accuracy\tA {a} ({a_correct}), B {b} ({b_correct})")?;
    let [change, low, high] = [accuracy.difference, low, high].map(|fraction| fraction * 100.0);
    writeln!(
        out,
        "Difference\t{change:+.2} points (95% interval {low:+.2} to {high:+.2}): B loses {lost} \
         and gains {gained}"
    )?;
    writeln!(out, "McNemar's test\t{}", significance(accuracy))
}

/// The p-value, and what it means.
pub fn significance(accuracy: &Accuracy) -> String {
    let meaning = match (accuracy.is_noise(), accuracy.lost > accuracy.gained) {
        _ if accuracy.lost == accuracy.gained => "there is no difference",
        (true, _) => "the difference is within noise",
        (false, true) => "B is worse, beyond noise",
        (false, false) => "B is better, beyond noise",
    };
    match accuracy.mcnemar_p {
        ..0.0001 => format!("p < 0.0001: {meaning}"),
        p => format!("p = {p:.4}: {meaning}"),
    }
}

pub(super) fn outputs_line(Outputs { scope, deviation }: &Outputs) -> String {
    let Deviation { max_error, mean_error, cosine, .. } = *deviation;
    format!(
        "largest error {}, mean {}, cosine similarity {}, SQNR {}{}",
        small_number(max_error),
        small_number(mean_error),
        cosine.map_or("-".into(), |cosine| format!("{cosine:.6}")),
        sqnr(deviation),
        if *scope == Scope::Top5 { " (over the top five, as a record keeps no more)" } else { "" }
    )
}

/// `31.4 dB`, or a word where there is no such figure.
pub fn sqnr(deviation: &Deviation) -> String {
    match deviation.sqnr_db {
        _ if deviation.not_finite > 0 => "not finite".into(),
        Some(decibels) => format!("{decibels:.1} dB"),
        None => "exact".into(),
    }
}

/// With an exponent where decimals would round it to nothing.
fn small_number(value: f64) -> String {
    if value == 0.0 || value >= 0.001 { format!("{value:.4}") } else { format!("{value:.1e}") }
}

fn flip_line(flip: &Flip, Comparison { a, b, .. }: &Comparison) -> String {
    let side = |case: &Case, margin: Option<f32>, classes: &ClassList| {
        let Some(predicted) = case.prediction() else { return "nothing".into() };
        // A rival outside the best five has the margin of the fifth.
        let to_fifth = case.top5.get(TOP - 1).map(|fifth| case.top5[0].score - fifth.score);
        let bound = if classes.count > TOP && margin == to_fifth { " or more" } else { "" };
        let margin = margin.map(|margin| format!(" by {}{bound}", small_number(margin.into())));
        format!("{}{}", class(classes, predicted), margin.unwrap_or_default())
    };
    let outcome = match (flip.a.label, flip.a.is_correct(), flip.b.is_correct()) {
        (None, ..) => "",
        (_, true, _) => ", A is right",
        (_, _, true) => ", B is right",
        _ => ", both are wrong",
    };
    format!(
        "case {} ({}): A says {}, B says {}: {}{outcome}",
        flip.a.id,
        plain(&flip.a.name),
        side(&flip.a, flip.a_margin, &a.classes),
        side(&flip.b, flip.b_margin, &b.classes),
        flip.kind
    )
}

fn class_line(change: &ClassChange, classes: &ClassList) -> String {
    let ClassChange { cases, flipped, .. } = change;
    let name = class(classes, change.class);
    match change.a_correct.zip(change.b_correct) {
        Some((a, b)) => format!(
            "{name}: {a} to {b} correct of {cases} ({:+}), {flipped} flipped",
            b as i64 - a as i64
        ),
        None => format!("{name}: B changes {flipped} of A's {cases} predictions"),
    }
}
