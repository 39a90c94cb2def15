//! Refuses a table in which another column could as well hold the labels.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;

use super::csv_columns::{Columns, Start};
use super::label_columns::{LabelColumns, class_number};
use crate::text::{Row, is_number};

/// Checks a column of labels that nothing states against its rivals, on all `rows`.
///
/// A rival fits if it holds only classes, and as many different ones as the column that was taken.
/// The last column, where labels usually stand, needs no such variety.
pub fn ensure_none_fits(
    start: Start,
    columns: &Columns,
    rows: impl Iterator<Item = Row>,
) -> Result<()> {
    let model = &start.request.model;
    let (Some(LabelColumns::One(taken)), Some(outputs)) = (&columns.labels, model.outputs) else {
        return Ok(());
    };
    let has_file = start.request.labels.is_some();
    if columns.rivals.len() < 2 || has_file && columns.are_named {
        return Ok(());
    }
    let classes = outputs.max(model.listed_classes).max(2);
    let mut fitting = columns.rivals.iter().map(|&at| (at, BTreeSet::new())).collect_vec();
    for row in rows {
        fitting.retain_mut(|(at, seen)| {
            let cell = &row.cells[*at];
            seen.insert(class_number(cell).ok_or_else(|| cell.clone()));
            seen.len() <= classes && (class_number(cell).is_some() || !is_number(cell))
        });
    }
    let Some((_, labels)) = fitting.iter().find(|(at, _)| at == taken) else {
        // Labels that are used are refused later, each with its line.
        ensure!(
            !(has_file && start.is_numeric(*taken)),
            "it has a column too many, and {} holds no classes: name the one that is no feature \
             with --label-column",
            start.describe(*taken)
        );
        return Ok(());
    };
    // Numbers may count from 1. Words are no features, so only the same words can rival them.
    let is_index = |number| (0..=classes as i64).contains(&number) && start.is_numeric(*taken);
    let is_class =
        |class: &Result<i64, String>| labels.contains(class) || class.clone().is_ok_and(is_index);
    let rival = fitting.iter().find(|(at, seen)| {
        let is_varied = seen.len() >= labels.len().max(2) || Some(at) == columns.rivals.last();
        at != taken && is_varied && seen.iter().all(is_class)
    });
    let Some(&(rival, _)) = rival else { return Ok(()) };
    let quoted = |at| shlex::try_quote(&start.name(at)).unwrap_or_default().into_owned();
    bail!(
        "{} and {} could each hold the labels: choose with --label-column {} or --label-column {}",
        start.describe(*taken),
        start.describe(rival),
        quoted(*taken),
        quoted(rival)
    )
}
