//! Tells which columns of a table hold features, labels and ids.

use anyhow::{Result, bail, ensure};
use itertools::Itertools;

use super::csv_header::is_value;
use super::ids::{is_id, is_unnamed, may_be_id};
use super::label_columns::{HEADINGS, LabelColumns, RARE_HEADINGS, label_heading};
use super::{DataOptions, labels_in_order};
use crate::text::{Row, excerpt};

/// Headings of labels that are just as usual for a feature.
const DOUBTFUL_HEADINGS: [&str; 5] = ["category", "species", "outcome", "diagnosis", "y"];

/// What each column is for.
pub struct Columns {
    /// In the model's order.
    pub features: Vec<usize>,
    /// Whether the features were found by the model's names.
    pub are_named: bool,
    pub labels: Option<LabelColumns>,
    /// Whether nothing but its place marks the column of labels.
    pub labels_are_guessed: bool,
    pub ids: Vec<usize>,
}

/// The first rows of a table.
#[derive(Clone, Copy)]
pub struct Start<'a> {
    pub header: Option<&'a Row>,
    /// Never empty.
    pub rows: &'a [Row],
    pub options: &'a DataOptions,
}

impl Start<'_> {
    pub fn columns(self, notes: &mut Vec<String>) -> Result<Columns> {
        let named = self.named_features(notes)?;
        let is_open = |at: &usize| !named.as_ref().is_some_and(|named| named.contains(at));
        let mut open = (0..self.rows[0].cells.len()).filter(is_open).collect_vec();
        let wanted = if named.is_some() { Some(0) } else { self.options.features };
        let ids = self.ids(&open, wanted, notes);
        open.retain(|at| !ids.contains(at));
        let announced = self.announced_labels(&open, wanted)?;
        let labels_are_guessed = announced.is_none();
        let labels = announced.or_else(|| self.guessed_labels(&open, wanted, notes));
        open.retain(|&at| !labels.as_ref().is_some_and(|labels| labels.contains(at)));

        let (numeric, wordy): (Vec<_>, Vec<_>) = open.iter().partition(|&&at| self.is_numeric(at));
        if named.is_none() && !wordy.is_empty() && wanted == Some(numeric.len()) {
            notes.extend(
                wordy.iter().map(|&at| format!("{} holds text, and is skipped", self.describe(at))),
            );
            open = numeric;
        }
        let are_named = named.is_some();
        let features = named.unwrap_or(open);
        ensure!(
            !features.is_empty(),
            "it has one column only: commas, semicolons or tabs must part the cells"
        );
        Ok(Columns { features, are_named, labels, labels_are_guessed, ids })
    }

    pub fn describe(self, column: usize) -> String {
        match self.header {
            Some(header) => format!("column {}", excerpt(&header.cells[column])),
            None => format!("column {}", column + 1),
        }
    }

    fn is_numeric(self, column: usize) -> bool {
        self.rows.iter().any(|row| is_value(&row.cells[column]))
    }

    fn named_features(self, notes: &mut Vec<String>) -> Result<Option<Vec<usize>>> {
        let (Some(names), Some(header)) = (self.options.model.columns(), self.header) else {
            return Ok(None);
        };
        // skl2onnx turns all that is not a letter or a digit into an underscore.
        let plain =
            |name: &str| name.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "_");
        let position = |name: &str| {
            header
                .position(name)
                .or_else(|| header.cells.iter().position(|cell| plain(cell) == plain(name)))
        };
        let found = names.iter().filter_map(|name| position(name)).collect_vec();
        let Some(missing) = names.iter().find(|name| position(name).is_none()) else {
            return Ok(Some(found));
        };
        ensure!(
            found.is_empty(),
            "the model takes the features {}, and no column is headed {}",
            excerpt(&names.join(", ")),
            excerpt(missing)
        );
        notes.push(format!(
            "no heading is among the model's features, {}, so the columns are taken in order",
            excerpt(&names.join(", "))
        ));
        Ok(None)
    }

    fn ids(self, open: &[usize], wanted: Option<usize>, notes: &mut Vec<String>) -> Vec<usize> {
        let Some(header) = self.header else { return Vec::new() };
        let chosen = self.options.label_column.as_deref().and_then(|name| header.position(name));
        let candidates = || open.iter().copied().filter(|&at| Some(at) != chosen);
        let is_certain = |&at: &usize| {
            at == 0 && is_unnamed(&header.cells[0])
                || header.cells.len() > 2 && is_id(&header.cells[at])
        };
        let mut ids = candidates().filter(is_certain).collect_vec();
        // Other headings mark ids only where the model has no use for the column.
        let has_labels = self.options.labels.is_none() || label_heading(header).is_some();
        let spare = wanted.map_or(0, |wanted| {
            open.len().saturating_sub(wanted + ids.len() + usize::from(has_labels))
        });
        let shared =
            self.options.labels.as_deref().filter(|_| spare > 0).map(labels_in_order::headings);
        let is_likely = |&at: &usize| {
            let heading = &header.cells[at];
            let is_shared =
                shared.iter().flatten().any(|other| other.eq_ignore_ascii_case(heading));
            !is_certain(&at)
                && Some(at) != label_heading(header)
                && (may_be_id(heading) || is_shared)
        };
        let likely = candidates().filter(is_likely).collect_vec();
        // Where only some of them can be ids, the model's refusal lets the user choose.
        if likely.len() <= spare {
            ids.extend(likely);
        }
        notes.extend(ids.iter().map(|&at| match is_unnamed(&header.cells[at]) {
            true => "the first column has no heading, and is skipped as row numbers".into(),
            false => {
                format!("{} is skipped as ids: if it is a feature, rename it", self.describe(at))
            }
        }));
        ids
    }

    /// The labels that a flag or a heading marks, or that are the only 0/1 columns to spare.
    fn announced_labels(
        self,
        open: &[usize],
        wanted: Option<usize>,
    ) -> Result<Option<LabelColumns>> {
        let Self { header, rows, options } = self;
        let width = rows[0].cells.len();
        match options.label_column.as_deref().map(|name| LabelColumns::chosen(name, header, width))
        {
            // The flag may be meant for the labels file.
            Some(Err(_)) if options.labels.is_some() => {}
            Some(chosen) => return chosen.map(Some),
            None => {}
        }
        let spare = wanted.map(|wanted| open.len().saturating_sub(wanted));
        let headed = header.and_then(|header| {
            let open_position = |name: &'static str| {
                Some((name, header.position(name).filter(|at| open.contains(at))?))
            };
            // Beside an x, y is a coordinate.
            let rare = RARE_HEADINGS
                .into_iter()
                .filter(|&name| name != "y" || header.position("x").is_none());
            let rare = rare.filter(|_| spare != Some(0));
            Some((header, HEADINGS.into_iter().chain(rare).find_map(open_position)?))
        });
        if let Some((header, (name, at))) = headed {
            ensure!(
                header.cells.iter().filter(|cell| **cell == header.cells[at]).count() == 1,
                "two columns are named '{name}': choose one by number with --label-column"
            );
            let is_doubtful = DOUBTFUL_HEADINGS.contains(&name);
            let may_be_feature = name != "label" && Some(&at) != open.last() && self.is_numeric(at);
            if may_be_feature && spare == Some(0) && (is_doubtful || options.labels.is_some()) {
                return Ok(None);
            }
            ensure!(
                !(may_be_feature && is_doubtful && spare == Some(1)),
                "{} and the last column could each hold the labels: choose with --label-column",
                self.describe(at)
            );
            return Ok(Some(LabelColumns::One(at)));
        }
        let Some(spare) = spare.filter(|&spare| options.model.could_be_classes(spare)) else {
            return Ok(None);
        };
        // pandas heads one-hot columns with their former heading, as in `label_cat`.
        let has_prefix = |&at: &usize| {
            let prefix = header.and_then(|row| row.cells[at].split_once(['_', '=']));
            prefix.is_some_and(|(prefix, _)| HEADINGS.contains(&&*prefix.to_lowercase()))
        };
        let prefixed = open.iter().copied().filter(has_prefix).collect_vec();
        let whole_run = |columns: &[usize]| {
            let found = LabelColumns::indicators(columns, header, rows, &options.model)?;
            (columns.len() == spare && columns.iter().all(|&at| found.contains(at)))
                .then_some(found)
        };
        match (
            whole_run(&prefixed),
            whole_run(&open[..spare]),
            whole_run(&open[open.len() - spare..]),
        ) {
            (None, Some(first), Some(last)) if first != last => bail!(
                "the first {spare} columns and the last {spare} could each be one-hot labels: list \
                 theirs in --label-column, with commas between them"
            ),
            (prefixed, first, last) => Ok(prefixed.or(first).or(last)),
        }
    }

    fn guessed_labels(
        self,
        open: &[usize],
        wanted: Option<usize>,
        notes: &mut Vec<String>,
    ) -> Option<LabelColumns> {
        let (&last, count) = (open.last()?, open.len());
        let has_file = self.options.labels.is_some();
        let is_sequence = |wanted: usize| {
            self.options.model.streams && wanted > 1 && count.is_multiple_of(wanted)
        };
        let all_features = wanted.map_or(has_file, |wanted| wanted == count || is_sequence(wanted));
        if all_features && is_value(&self.rows[0].cells[last]) {
            notes.extend((!has_file).then(|| {
                format!(
                    "the table's {count} columns are all taken as features, so there are no labels: \
                     --label-column or --labels gives them"
                )
            }));
            return None;
        }
        let only_text = open.iter().copied().filter(|&at| !self.is_numeric(at)).exactly_one().ok();
        let column = only_text.filter(|_| wanted == Some(count - 1)).unwrap_or(last);
        let which = if column == last { "the last column" } else { "the only column of text" };
        notes.extend((!has_file).then(|| {
            format!(
                "the labels are taken from {which}, {}: --label-column chooses another",
                self.describe(column)
            )
        }));
        Some(LabelColumns::One(column))
    }
}
