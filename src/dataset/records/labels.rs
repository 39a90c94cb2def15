//! The labels of records: which column holds them, and what its values are.

use std::sync::Arc;

use anyhow::{Context, Result};
use boardcheck_settings::{LABEL_COLUMN, LABELS};
use itertools::Itertools;

use super::cells::{Cells, Column, Kind};
use super::content::names_files;
use super::shards::SPLIT;
use super::{Records, Within, files};
use crate::dataset::ids::may_be_id;
use crate::dataset::label::Given;
use crate::dataset::label_choice::{self, Candidate};
use crate::dataset::label_columns::{LabelColumns, bit};
use crate::dataset::label_headings::{TENSORFLOW_KEY, may_list_labels, usual_rank};
use crate::dataset::truth::{LabelOrigin, Numbering, Truth};
use crate::dataset::{LabelKind, Request};
use crate::text::{Row, excerpt, whole_number};

/// What Hugging Face and TFDS write where a label is withheld.
const WITHHELD: &str = "-1";

/// Whether the flag, its name or its class names say that `column` holds labels.
pub fn is_announced(column: &Column, request: &Request) -> bool {
    let is_called = |name: &str| column.name.eq_ignore_ascii_case(name);
    column.classes.is_some()
        || usual_rank(&column.name).is_some()
        || request.label_column.as_deref().is_some_and(is_called)
}

/// The columns of labels beside the `inputs`, with their cells: one, one for each class, or none.
pub fn choose(
    records: &Records,
    inputs: &[usize],
    request: &Request,
    notes: &mut Vec<String>,
) -> Result<(Vec<usize>, Vec<Cells>)> {
    let columns = &records.columns;
    let with_cells = |chosen: &[usize]| Ok((chosen.to_vec(), records.read(chosen)?));
    if request.labels.is_some() {
        return Ok(Default::default());
    }
    if let Some(name) = &request.label_column {
        let header = Row { line: 0, cells: columns.iter().map(|it| it.name.clone()).collect() };
        return with_cells(LabelColumns::chosen(name, Some(&header), columns.len())?.columns());
    }
    let sides = files::sides(columns).unwrap_or_default();
    let is_open = |(at, column): &(usize, &Column)| {
        let Column { name, kind, is_index, is_list, .. } = column;
        let is_path = name.ends_with(".path") || names_files(column);
        // Only a value tells text from other bytes.
        let is_blank = *kind == Kind::Binary && column.first_bytes.is_empty();
        let is_usual = usual_rank(name).is_some();
        (matches!(kind, Kind::Number(_) | Kind::Text) || is_usual && is_blank)
            && !(inputs.contains(at) || sides.contains(at) || is_path)
            && (is_usual || !is_index)
            && (!is_list || may_list_labels(name) || column.classes.is_some())
    };
    let open = columns.iter().enumerate().filter(is_open).map(|(at, column)| Candidate {
        is_marked: column.classes.is_some(),
        ..Candidate::new(at, &column.name)
    });
    let open = open.collect_vec();
    // Reading a column of a TFRecord file reads all of it, which is done once.
    let mut kept = None;
    let read = |places: &[usize]| {
        let cells = records.read(places)?;
        let all = places.iter().zip(&cells).map(|(&at, cells)| by_name(&columns[at], cells));
        let all = all.collect();
        kept = cells.into_iter().next();
        Ok(all)
    };
    match (label_choice::choose(&open, &request.model, read)?, kept) {
        (Some(at), Some(cells)) => Ok((vec![at], vec![cells])),
        (Some(at), None) => with_cells(&[at]),
        (None, _) => {
            let names = open.iter().filter(|it| !may_be_id(it.name)).map(|it| excerpt(it.name));
            let all = names.take(12).join(", ");
            notes.extend((!all.is_empty()).then(|| {
                format!("no column is named as labels are: {LABEL_COLUMN} chooses among {all}")
            }));
            Ok(Default::default())
        }
    }
}

/// A column's labels, with the names that it has for its numbers, which another may number otherwise.
fn by_name(column: &Column, cells: &Cells) -> Vec<Given> {
    let name = |word: String| {
        let own = column.classes.as_ref().and_then(|names| names.get(word.parse::<usize>().ok()?));
        own.cloned().unwrap_or(word)
    };
    let named = |given| match given {
        Given::Text(word) if column.classes.is_some() => Given::List(vec![name(word)]),
        Given::List(words) => Given::List(words.into_iter().map(name).collect()),
        other => other,
    };
    of_column(column, cells).into_iter().map(named).collect()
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
