//! A table of cases that the reader can narrow to one class. CSS does that, without a script.

use std::collections::BTreeMap;

use serde::Serialize;

use super::blocks::{Block, capped};
use crate::record::{Case, ClassList};

#[derive(Debug, Serialize)]
pub struct Filter {
    /// Each class with its name and count.
    choices: Vec<(usize, String)>,
    /// Each case's classes, its id and name, and what is wrong with it.
    rows: Vec<(Vec<usize>, usize, String, String)>,
}

/// Lists as many of `items` as fit in `room` bytes. A case goes by its labels or, without any, by
/// its prediction.
pub fn blocks<'a, Item>(
    heading: &str,
    (items, mut room): (&'a [Item], usize),
    classes: &ClassList,
    describe: impl Fn(&'a Item) -> (&'a Case, String),
) -> [Block; 2] {
    let mut counts: BTreeMap<usize, usize> = BTreeMap::new();
    let rows = items.iter().map_while(|item| {
        const MARKUP_BYTES: usize = 80;
        let (case, finding) = describe(item);
        room = room.checked_sub(MARKUP_BYTES + case.name.len() + finding.len())?;
        let known = [case.truth(), case.predicted()].into_iter().flatten();
        let mut own = known.map(|one| one.classes().to_vec()).filter(|own| !own.is_empty());
        let own = own.next().unwrap_or_default();
        own.iter().for_each(|&class| *counts.entry(class).or_default() += 1);
        Some((own, case.id, case.name.clone(), finding))
    });
    let rows: Vec<_> = rows.collect();
    let choice = |(class, count)| (class, format!("{}: {count}", classes.describe(class)));
    let choices = counts.into_iter().map(choice).collect();
    [
        Block::Heading(capped(heading, rows.len(), items.len())),
        Block::Filter(Filter { choices, rows }),
    ]
}
