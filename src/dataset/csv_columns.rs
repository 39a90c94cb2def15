//! Tells which columns of a table hold features, labels and ids.

use anyhow::{Result, bail, ensure};
use boardcheck_settings::{LABEL_COLUMN, LABELS};
use itertools::Itertools;

use super::csv_header::is_value;
use super::ids::{is_id, is_unnamed, may_be_id};
use super::label_columns::{HEADINGS, LabelColumns, RARE_HEADINGS, label_heading};
use super::label_headings::DOUBTFUL_HEADINGS;
use super::{Request, labels_in_order};
use crate::text::{Row, excerpt};

/// A note lists no more of the features.
const LISTED_FEATURES: usize = 12;

/// What each column is for.
pub struct Columns {
    /// In the model's order.
    pub features: Vec<usize>,
    /// Whether the features were found by the model's names.
    pub are_named: bool,
    pub labels: Option<LabelColumns>,
    /// The columns that nothing but their values could rule out as the labels.
    pub rivals: Vec<usize>,
    pub ids: Vec<usize>,
}

/// The first rows of a table.
#[derive(Clone, Copy)]
pub struct TableHead<'a> {
    pub header: Option<&'a Row>,
    /// Never empty.
    pub rows: &'a [Row],
    pub request: &'a Request,
}

impl TableHead<'_> {
    pub fn columns(self, notes: &mut Vec<String>) -> Result<Columns> {
        let named = self.named_features()?;
        let is_open = |at: &usize| !named.as_ref().is_some_and(|named| named.contains(at));
        let mut open = (0..self.rows[0].cells.len()).filter(is_open).collect_vec();
        let wanted = if named.is_some() { Some(0) } else { self.request.features() };
        let ids = self.ids(&open, wanted, notes);
        open.retain(|at| !ids.contains(at));
        let (labels, rivals) = self.labels(&open, wanted, notes)?;
        open.retain(|&at| !labels.as_ref().is_some_and(|labels| labels.contains(at)));

        let (numeric, wordy): (Vec<_>, Vec<_>) = open.iter().partition(|&&at| self.is_numeric(at));
        let takes_text = self.request.model.takes_text();
        if named.is_none() && !takes_text && !wordy.is_empty() && wanted == Some(numeric.len()) {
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
        if !are_named && self.header.is_some() && wanted.is_some() && features.len() > 1 {
            let shown = features.iter().take(LISTED_FEATURES).map(|&at| self.name(at)).join(", ");
            let more = if features.len() > LISTED_FEATURES { ", ..." } else { "" };
            notes.push(format!(
                "the model names none of the columns, so they feed it in the file's order: {shown}{more}"
            ));
        }
        Ok(Columns { features, are_named, labels, rivals, ids })
    }

    /// The column as `--label-column` takes it: its heading, or its number if that tells no other.
    pub fn name(self, column: usize) -> String {
        let header = self.header.filter(|row| row.position(&row.cells[column]) == Some(column));
        header.map_or_else(|| (column + 1).to_string(), |row| row.cells[column].clone())
    }

    pub fn describe(self, column: usize) -> String {
        match self.header {
            Some(header) => format!("column {}", excerpt(&header.cells[column])),
            None => format!("column {}", column + 1),
        }
    }

    pub fn is_numeric(self, column: usize) -> bool {
        self.rows.iter().any(|row| is_value(&row.cells[column]))
    }

    fn named_features(self) -> Result<Option<Vec<usize>>> {
        let (Some(names), Some(header)) = (self.request.model.columns(), self.header) else {
            return Ok(None);
        };
        // skl2onnx turns all that is not a letter or a digit into an underscore.
        let plain =
            |name: &str| name.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "_");
        let loosely = |name: &str| header.cells.iter().position(|cell| plain(cell) == plain(name));
        let position = |name: &str| header.position(name).or_else(|| loosely(name));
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
        Ok(None)
    }

    fn ids(self, open: &[usize], wanted: Option<usize>, notes: &mut Vec<String>) -> Vec<usize> {
        let Some(header) = self.header else { return Vec::new() };
        let chosen = self.request.label_column.as_deref().and_then(|name| header.position(name));
        let candidates = || open.iter().copied().filter(|&at| Some(at) != chosen);
        let is_certain = |&at: &usize| {
            at == 0 && is_unnamed(&header.cells[0])
                || header.cells.len() > 2 && is_id(&header.cells[at])
        };
        let mut ids = candidates().filter(is_certain).collect_vec();
        // Other headings mark ids only where the model has no use for the column.
        let has_labels = self.request.labels.is_none() || label_heading(header).is_some();
        let spare = wanted.map_or(0, |wanted| {
            open.len().saturating_sub(wanted + ids.len() + usize::from(has_labels))
        });
        let shared =
            self.request.labels.as_deref().filter(|_| spare > 0).map(labels_in_order::headings);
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

    /// The labels as the flag states them, or else the usual reading with its rivals.
    fn labels(
        self,
        open: &[usize],
        wanted: Option<usize>,
        notes: &mut Vec<String>,
    ) -> Result<(Option<LabelColumns>, Vec<usize>)> {
        let Self { header, rows, request } = self;
        let has_file = request.labels.is_some();
        if let Some(name) = &request.label_column {
            let chosen = LabelColumns::chosen(name, header, rows[0].cells.len());
            // The flag may be meant for the labels file.
            if chosen.is_ok() || !has_file {
                return Ok((Some(chosen?), Vec::new()));
            }
        }
        let Some(&last) = open.last() else { return Ok((None, Vec::new())) };
        let count = open.len();
        let is_sequence =
            |wanted| request.model.streams && wanted > 1 && count.is_multiple_of(wanted);
        let all_features = wanted.map_or(has_file, |wanted| wanted == count || is_sequence(wanted));
        let [plain, doubtful] = self.headed(open, wanted == Some(count));
        if let Some(&at) = plain.first() {
            return Ok((Some(LabelColumns::One(at)), plain));
        }
        // Text is no feature, so no other column can be the labels.
        let text = open.iter().copied().filter(|&at| !self.is_numeric(at)).exactly_one().ok();
        let text = text.filter(|_| wanted == Some(count - 1) && !request.model.takes_text());
        let column = match text.or(doubtful.first().copied()) {
            // A label must not stand in for a missing feature.
            Some(at) if !all_features || at == last || !self.is_numeric(at) => at,
            _ if all_features && (self.is_numeric(last) || request.model.takes_text()) => {
                if !has_file {
                    notes.push(format!(
                        "the table's {count} columns are all taken as features, so there are no labels: \
                         {LABEL_COLUMN} or {LABELS} gives them"
                    ));
                }
                return Ok((None, Vec::new()));
            }
            _ => match self.one_hot(open, wanted)? {
                None => last,
                found => return Ok((found, Vec::new())),
            },
        };
        notes.push(format!(
            "{} is {}: {LABEL_COLUMN} chooses another",
            self.describe(column),
            if has_file { "skipped as labels" } else { "taken as the labels" }
        ));
        Ok((Some(LabelColumns::One(column)), open.to_vec()))
    }

    /// The columns with a heading that plainly announces labels, and those with a doubtful one.
    fn headed(self, open: &[usize], has_none_to_spare: bool) -> [Vec<usize>; 2] {
        let mut found = [Vec::new(), Vec::new()];
        let Some(header) = self.header else { return found };
        // Beside an x, y is a coordinate.
        let counts =
            |name: &&str| !has_none_to_spare && (*name != "y" || header.position("x").is_none());
        for name in HEADINGS.into_iter().chain(RARE_HEADINGS.into_iter().filter(counts)) {
            let columns = header.positions(name).filter(|at| open.contains(at));
            found[usize::from(DOUBTFUL_HEADINGS.contains(&name))].extend(columns);
        }
        found
    }

    /// The 0/1 columns to spare, if they could be one for each class.
    fn one_hot(self, open: &[usize], wanted: Option<usize>) -> Result<Option<LabelColumns>> {
        let Self { header, rows, request } = self;
        let spare = wanted.map(|wanted| open.len().saturating_sub(wanted));
        let Some(spare) = spare.filter(|&spare| request.model.could_be_classes(spare)) else {
            return Ok(None);
        };
        // pandas heads one-hot columns with their former heading, as in `label_cat`.
        let has_prefix = |&at: &usize| {
            let prefix = header.and_then(|row| row.cells[at].split_once(['_', '=']));
            prefix.is_some_and(|(prefix, _)| HEADINGS.contains(&&*prefix.to_lowercase()))
        };
        let prefixed = open.iter().copied().filter(has_prefix).collect_vec();
        let whole_run = |columns: &[usize]| {
            let found = LabelColumns::indicators(columns, header, rows, &request.model);
            found.filter(|found| columns.len() == spare && found.columns() == columns)
        };
        let (first, last) = (&open[..spare], &open[open.len() - spare..]);
        match (whole_run(&prefixed), whole_run(first), whole_run(last)) {
            (None, Some(first), Some(last)) if first != last => bail!(
                "the first {spare} columns and the last {spare} could each be one-hot labels: list \
                 theirs in {LABEL_COLUMN}, with commas between them"
            ),
            (prefixed, first, last) => Ok(prefixed.or(first).or(last)),
        }
    }
}
