//! The summary of a comparison that a person reads in a terminal.

use std::io::{Result, Write};

use itertools::Itertools;
use tabwriter::TabWriter;

use super::cases::small_number;
use super::comparison_layers;
use super::review::{self, Review};
use super::terminal::{
    assumption, backend_line, capped, counted, percent, plain, write_checks, write_table,
};
use crate::metrics::{Deviation, share};
use crate::record::Header;
use crate::record::comparison::{Accuracy, Comparison, FlipKind, Outputs, Scope};

/// The most labels whose operating points are shown.
const LISTED_POINTS: usize = 3;

/// Writes the whole summary.
pub fn write(out: &mut dyn Write, comparison: &Comparison) -> Result<()> {
    let review = Review::of_comparison(comparison, &comparison.checks);
    writeln!(out, "{}", plain(&review.headline))?;
    write_table(out, "From A to B", &review.rows())?;
    let title = capped("Operating point", LISTED_POINTS, comparison.operating_points.len());
    write_table(out, &title, &review::operating_points(comparison, LISTED_POINTS))?;
    for (title, lines) in &review.lists {
        writeln!(out, "\n{title}")?;
        lines.iter().try_for_each(|line| writeln!(out, "  {}", plain(line)))?;
    }
    writeln!(out)?;
    let mut table = TabWriter::new(&mut *out);
    write_side(&mut table, "A", &comparison.a, &comparison.b)?;
    write_side(&mut table, "B", &comparison.b, &comparison.a)?;
    if let Some(line) = assumption(&comparison.a).or_else(|| assumption(&comparison.b)) {
        writeln!(table, "Assumed\t{line}")?;
    }
    writeln!(table, "Data\t{}", plain(&data_line(comparison)))?;
    write_figures(&mut table, comparison)?;
    table.flush()?;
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
    match &comparison.accuracy {
        Some(accuracy) => write_accuracy(out, accuracy, *cases)?,
        None => writeln!(out, "Accuracy\tunknown: the data has no labels")?,
    }
    writeln!(out, "Agreement\t{} ({agreeing} of {cases})", percent(share(*agreeing, *cases)))?;
    if !comparison.flips.is_empty() {
        let kinds = comparison.flips.iter().map(|flip| flip.kind).sorted().dedup_with_count();
        let kinds = kinds.map(|(count, kind)| match kind {
            FlipKind::NotFinite => format!("{count} {kind}"),
            _ => counted(count, &kind.to_string()),
        });
        writeln!(out, "Flipped\t{}", kinds.format(", "))?;
    }
    if let Some(line) = outputs_line(comparison) {
        writeln!(out, "Scores\t{line}")?;
    }
    writeln!(out, "Hashes\t{}", comparison.causes().join("\n\t"))
}

/// The data, and how much of it was compared.
pub(super) fn data_line(Comparison { a, cases, skipped, .. }: &Comparison) -> String {
    let path = a.data.options.path.display();
    let skipped = if *skipped > 0 { format!(", and {skipped} skipped") } else { String::new() };
    match a.data.cases {
        all if *cases < all => format!("{path}, {cases} of its {all} cases{skipped}"),
        _ => format!("{path}, {}{skipped}", counted(*cases, "case")),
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

pub(super) fn outputs_line(Comparison { a, b, outputs, .. }: &Comparison) -> Option<String> {
    let Outputs { scope, deviation } = outputs.as_ref()?;
    let Deviation { max_error, mean_error, cosine, .. } = *deviation;
    let [a, b] = [a, b].map(|side| side.model.output.quantization);
    let steps = a.filter(|_| a == b && max_error > 0.0).map(|both| {
        format!(" ({})", counted((max_error / f64::from(both.scale)).round() as usize, "step"))
    });
    let line = format!(
        "largest error {}{}, mean {}, cosine similarity {}, SQNR {}{}",
        small_number(max_error),
        steps.unwrap_or_default(),
        small_number(mean_error),
        cosine.map_or("-".into(), |cosine| format!("{cosine:.6}")),
        sqnr(deviation),
        if *scope == Scope::Top5 {
            " (over the best scores, as the records keep no more)"
        } else {
            ""
        }
    );
    Some(line)
}

/// `31.4 dB`, or a word where there is no such figure.
pub fn sqnr(deviation: &Deviation) -> String {
    match deviation.sqnr_db {
        _ if deviation.not_finite > 0 => "not finite".into(),
        Some(decibels) => format!("{decibels:.1} dB"),
        None => "exact".into(),
    }
}
