//! The section of one comparison.

use anyhow::Result;

use super::blocks::{Block, Cell, Section, Table, Tile, capped};
use super::filter;
use super::gallery::{self, Exhibit, Gallery};
use super::run::{self, LISTED};
use crate::metrics::share;
use crate::record::comparison::Comparison;
use crate::report::comparison::{data_line, outputs_line, significance};
use crate::report::terminal::percent;
use crate::report::{cases, review};

/// The most labels whose operating points are shown.
const LISTED_POINTS: usize = 64;

/// Names the sides by the first of file name, run and path that tells them apart.
pub fn title(Comparison { a, b, .. }: &Comparison) -> String {
    let names = [a, b].map(|side| side.model.name().to_owned());
    let paths = [a, b].map(|side| side.model.path.clone());
    let telling = [names.clone(), [a, b].map(run::title), paths].into_iter().find(|[a, b]| a != b);
    let [a, b] = telling.unwrap_or(names);
    format!("{a} (A) against {b} (B)")
}

pub fn section(comparison: &Comparison, gallery: Gallery) -> Result<Section> {
    let mut findings = vec![("Data", data_line(comparison))];
    findings
        .extend(comparison.accuracy.map(|accuracy| ("McNemar's test", significance(&accuracy))));
    findings.extend(outputs_line(comparison).map(|line| ("Scores", line)));
    findings.push(("Hashes", comparison.causes().join(" ")));

    let mut blocks = vec![Block::Tiles(tiles(comparison)), Block::Facts(findings)];
    blocks.extend(comparison.notes.iter().cloned().map(Block::Note));
    blocks.push(Block::folded("A's model, data and settings", run::settings(&comparison.a)));
    blocks.push(Block::folded("B's model, data and settings", run::settings(&comparison.b)));
    if let count @ 1.. = comparison.operating_points.len() {
        let rows = review::operating_points(comparison, LISTED_POINTS);
        blocks.push(Block::Heading(capped("Operating point", LISTED_POINTS, count)));
        blocks.push(Table::of_text("thresholds", rows, 2));
    }
    blocks.extend(unshared(comparison));
    if !comparison.flips.is_empty() {
        blocks.extend(flips(comparison, gallery));
        blocks.push(per_class(comparison));
    }
    if let Some(layers) = &comparison.layers {
        blocks.extend(super::layers::blocks(layers)?);
    }
    Ok(Section { topic: "Comparison", title: title(comparison), blocks })
}

fn tiles(comparison: &Comparison) -> Vec<Tile> {
    let cases = comparison.cases;
    let of_cases = |label, count| Tile {
        label,
        value: percent(share(count, cases)),
        detail: format!("{count} of {cases}"),
    };
    let mut tiles = Vec::new();
    if let Some(accuracy) = comparison.accuracy {
        let (low, high) = accuracy.interval;
        let [change, low, high] = [accuracy.difference, low, high].map(|fraction| fraction * 100.0);
        tiles.extend([
            of_cases("A's top-1 accuracy", accuracy.a_correct),
            of_cases("B's top-1 accuracy", accuracy.b_correct),
            Tile {
                label: "Difference",
                value: format!("{change:+.2} points"),
                detail: format!(
                    "95% interval {low:+.2} to {high:+.2}; B loses {} and gains {}",
                    accuracy.lost, accuracy.gained
                ),
            },
        ]);
    }
    tiles.push(of_cases("Agreement", comparison.agreeing));
    tiles
}

fn unshared(Comparison { unshared, .. }: &Comparison) -> Option<Block> {
    let rows = unshared
        .iter()
        .take(LISTED)
        .map(|case| vec![("Case", Cell::text(&case.name)), ("Reason", Cell::text(case.reason))]);
    let title = capped("Cases that are not compared", LISTED, unshared.len());
    (!unshared.is_empty()).then(|| Block::folded(title, vec![Table::block("skipped", rows, &[])]))
}

fn flips(comparison: &Comparison, gallery: Gallery) -> Vec<Block> {
    let (most, Comparison { a, b, flips, .. }) = (gallery.cards, comparison);
    let exhibits = flips.iter().take(most).map(|flip| {
        let outcome = match (flip.a.is_correct(), flip.b.is_correct()) {
            (true, _) => "Broken. ",
            (_, true) => "Fixed. ",
            _ => "",
        };
        let label = flip.a.truth().map(|truth| a.classes.describe_prediction(&truth));
        let label = label.map(|label| format!("Label: {label}. ")).unwrap_or_default();
        Exhibit {
            case: &flip.a,
            remark: format!("{outcome}{label}Flip: {}", flip.kind),
            results: vec![("A", &flip.a, &a.classes), ("B", &flip.b, &b.classes)],
        }
    });
    let mut blocks =
        vec![Block::Heading(capped("Flipped cases, the gravest first", most, flips.len()))];
    blocks.extend(gallery::blocks(exhibits.collect(), &[&a.data, &b.data], gallery));
    blocks.extend(filter::blocks(
        "All flipped cases",
        (flips, gallery.list_bytes),
        &a.classes,
        |flip| (&flip.a, cases::flip(flip, comparison)),
    ));
    blocks
}

fn per_class(Comparison { a, per_class, accuracy, .. }: &Comparison) -> Block {
    let rows = per_class.iter().take(LISTED).map(|change| {
        vec![
            ("Class", Cell::text(a.classes.describe(change.class))),
            ("Cases", Cell::number(change.cases)),
            ("Flipped", Cell::number(change.flipped).shaded(share(change.flipped, change.cases))),
            ("A correct", Cell::optional(change.a_correct)),
            ("B correct", Cell::optional(change.b_correct)),
        ]
    });
    let hidden: &[&str] = if accuracy.is_some() { &[] } else { &["A correct", "B correct"] };
    let title = capped("Classes with flipped cases, the worst first", LISTED, per_class.len());
    Block::folded(title, vec![Table::block("classes", rows, hidden)])
}
