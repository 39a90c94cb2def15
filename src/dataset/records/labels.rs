//! The labels of records: which column holds them, and what its values are.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use boardcheck_settings::{LABEL_COLUMN, LABELS};
use itertools::Itertools;

use super::cells::{Cells, Column, Kind};
use super::content::names_files;
use super::shards::SPLIT;
use super::{Records, Within, files};
use crate::dataset::ids::may_be_id;
use crate::dataset::label::Given;
use crate::dataset::label_columns::{HEADINGS, LabelColumns, RARE_HEADINGS, bit};
use crate::dataset::truth::{LabelOrigin, Numbering, Truth};
use crate::dataset::{LabelKind, Request};
use crate::text::{Row, excerpt, whole_number};

/// The key in TensorFlow's scripts for image data, most of which keep 0 for a background class.
const TENSORFLOW_KEY: &str = "image/class/label";
/// What Hugging Face and TFDS write where a label is withheld.
const WITHHELD: &str = "-1";

fn headings() -> impl Iterator<Item = &'static str> {
    [TENSORFLOW_KEY].into_iter().chain(HEADINGS).chain(RARE_HEADINGS)
}

/// Whether the flag, its name or its class names say that `column` holds labels.
pub fn is_announced(column: &Column, request: &Request) -> bool {
    let is_called = |name: &str| column.name.eq_ignore_ascii_case(name);
    column.classes.is_some()
        || headings().any(is_called)
        || request.label_column.as_deref().is_some_and(is_called)
}

/// The columns of labels beside the `inputs`: one, one for each class, or none.
pub fn choose(
    columns: &[Column],
    inputs: &[usize],
    request: &Request,
    notes: &mut Vec<String>,
) -> Result<Vec<usize>> {
    if request.labels.is_some() {
        return Ok(Vec::new());
    }
    let header = Row { line: 0, cells: columns.iter().map(|it| it.name.clone()).collect() };
    if let Some(name) = &request.label_column {
        return Ok(LabelColumns::chosen(name, Some(&header), columns.len())?.columns().into());
    }
    let sides = files::sides(columns).unwrap_or_default();
    let is_open = |at: &usize| {
        let Column { name, kind, is_index, .. } = &columns[*at];
        let is_path = name.ends_with(".path") || names_files(&columns[*at]);
        let is_taken = inputs.contains(at) || sides.contains(at) || *is_index || may_be_id(name);
        matches!(kind, Kind::Number(_) | Kind::Text) && !is_taken && !is_path
    };
    let mut headed = headings().filter_map(|name| header.position(name));
    if let Some(at) = headed.find(|at| !inputs.contains(at)) {
        return Ok(vec![at]);
    }
    let open = (0..columns.len()).filter(is_open).collect_vec();
    let is_likely = |at: &usize| {
        let name = columns[*at].name.to_lowercase();
        columns[*at].classes.is_some()
            || ["label", "class", "target"].iter().any(|it| name.contains(it))
    };
    let listed = |all: &[usize], between| {
        all.iter().take(12).map(|&at| excerpt(&columns[at].name)).join(between)
    };
    match &open.iter().copied().filter(is_likely).collect_vec()[..] {
        [only] => Ok(vec![*only]),
        [] if open.is_empty() => Ok(Vec::new()),
        [] => {
            let all = listed(&open, ", ");
            notes.push(format!(
                "no column is named as labels are: {LABEL_COLUMN} chooses among {all}"
            ));
            Ok(Vec::new())
        }
        several => bail!(
            "the columns {} could each hold the labels: choose with {LABEL_COLUMN}",
            listed(several, " and ")
        ),
    }
}

/// The labels in the `chosen` columns, whose `cells` these are.
pub fn truth(
    records: &Records,
    chosen: &[usize],
    cells: &[Cells],
    request: &Request,
    notes: &mut Vec<String>,
) -> Result<Option<Truth>> {
    let names: Arc<[String]> = chosen.iter().map(|&at| records.columns[at].name.clone()).collect();
    let (labels, numbering) = match (chosen, cells) {
        ([], _) => return Ok(None),
        ([_], [cells]) if (0..cells.len()).all(|row| cells.words(row).eq([WITHHELD])) => {
            notes.push(format!(
                "every label is {WITHHELD}, which marks labels that are withheld: {SPLIT} chooses \
                 another split of a folder, and {LABELS} gives them"
            ));
            return Ok(None);
        }
        (&[at], [cells]) => {
            let column = &records.columns[at];
            (of_column(column, cells), numbering(column, request))
        }
        _ => {
            let label = |row| {
                indicators(cells.iter().map(|cells| cells.text(row)), &names)
                    .with_context(|| {
                        format!("the columns {} hold more than 0 and 1", excerpt(&names.join(", ")))
                    })
                    .with_context(|| Within::case(&records.shards, row))
            };
            ((0..records.shards.len()).map(label).collect::<Result<_>>()?, Numbering::Plain)
        }
    };
    let (origin, column) =
        (LabelOrigin::Records(records.shards.clone(), numbering), Some(names.join(",")));
    Ok(Some(Truth { origin, column, ..Truth::of_items(&request.path, labels) }))
}

/// The label that `words` give, if each is 0 or 1.
fn indicators(words: impl Iterator<Item = String>, headings: &Arc<[String]>) -> Option<Given> {
    let bits: Vec<bool> = words.map(|word| bit(&word)).collect::<Option<_>>()?;
    Some(Given::Indicators(bits.into_iter().positions(|bit| bit).collect(), Arc::clone(headings)))
}

fn of_column(column: &Column, cells: &Cells) -> Vec<Given> {
    let (rows, width) = (0..cells.len(), cells.range(0).len());
    if width > 1 && column.classes.is_none() {
        let headings: Arc<[String]> = vec![String::new(); width].into();
        let label = |row| {
            indicators(cells.words(row), &headings).filter(|_| cells.range(row).len() == width)
        };
        if let Some(all) = rows.clone().map(label).collect() {
            return all;
        }
    }
    let label = |row| {
        let known = cells.words(row).filter(|word| column.classes.is_none() || word != WITHHELD);
        match known.exactly_one() {
            Ok(only) => Given::Text(only),
            Err(others) => Given::List(others.collect()),
        }
    };
    rows.map(label).collect()
}

fn numbering(column: &Column, request: &Request) -> Numbering {
    let says_more =
        |names: &[String]| names.iter().zip(0..).any(|(name, at)| whole_number(name) != Some(at));
    match &column.classes {
        _ if request.labels_are == Some(LabelKind::Indices) => Numbering::Plain,
        Some(names) if says_more(names) => Numbering::Named(names.clone()),
        None if column.name == TENSORFLOW_KEY => Numbering::PerhapsFromOne,
        _ => Numbering::Plain,
    }
}
