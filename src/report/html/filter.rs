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

/// Lists up to `most` of `items`. A case goes by its labels or, without any, by its prediction.
pub fn blocks<'a, Item>(
    heading: &str,
    (items, most): (&'a [Item], usize),
    classes: &ClassList,
    describe: impl Fn(&'a Item) -> (&'a Case, String),
) -> [Block; 2] {
    let mut counts: BTreeMap<usize, usize> = BTreeMap::new();
    let rows = items.iter().take(most).map(|item| {
        let (case, finding) = describe(item);
        let known = [case.truth(), case.predicted()].into_iter().flatten();
        let mut own = known.map(|one| one.classes().to_vec()).filter(|own| !own.is_empty());
        let own = own.next().unwrap_or_default();
        own.iter().for_each(|&class| *counts.entry(class).or_default() += 1);
        (own, case.id, case.name.clone(), finding)
    });
    let rows = rows.collect();
    let choice = |(class, count)| (class, format!("{}: {count}", classes.describe(class)));
    let choices = counts.into_iter().map(choice).collect();
    [Block::Heading(capped(heading, most, items.len())), Block::Filter(Filter { choices, rows })]
}
