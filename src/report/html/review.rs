//! The section that says whether a change made the model better or worse.

use super::blocks::{Block, Section, Table};
use super::{Page, comparison, run};
use crate::report::review::Review;

/// The page's own reviews or, without any, those of its comparisons and runs.
pub fn sections(page: &Page) -> Vec<Section> {
    let of_comparisons = page
        .comparisons
        .iter()
        .map(|both| (comparison::title(both), Review::of_comparison(both, &both.checks)));
    let of_runs = page.runs.iter().filter_map(|record| {
        Some((run::title(&record.header), Review::of_record(record, &record.checks)?))
    });
    match page.reviews.is_empty() {
        true => of_comparisons.chain(of_runs).map(section).collect(),
        false => page.reviews.iter().cloned().map(section).collect(),
    }
}

fn section((title, review): (String, Review)) -> Section {
    let table = Table::of_text("review", review.rows(), 1);
    let lists = (review.lists.into_iter())
        .flat_map(|(title, lines)| [Block::Heading(title), Block::List(lines)]);
    let blocks = [Block::Lead(review.headline), table].into_iter().chain(lists).collect();
    Section { topic: "Review", title, blocks }
}
