//! The columns of a table that hold labels: one column, or a column of 0 and 1 for each class.

use std::borrow::Borrow;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use boardcheck_settings::LABEL_COLUMN;
use itertools::Itertools;

use super::ModelNeeds;
use super::label::{Given, Label};
use super::label_choice::{self, Candidate};
use super::label_headings::Heading;
use super::label_headings::usual_rank;
use super::truth::Truth;
use crate::suggest::did_you_mean;
use crate::text::{Row, excerpt, whole_number};

/// Headings of a column of labels, the likeliest first.
pub const HEADINGS: [&str; 10] = [
    "label",
    "labels",
    "target",
    "class",
    "class_id",
    "classid",
    "class_name",
    "ground_truth",
    "category",
    "species",
];
/// Further headings of labels, which alone would not tell a header from a row of data.
pub const RARE_HEADINGS: [&str; 7] =
    ["class_label", "true_label", "y_true", "truth", "outcome", "diagnosis", "y"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LabelColumns {
    One(usize),
    /// With their headings, which may be empty.
    Indicators(Vec<usize>, Arc<[String]>),
}

impl LabelColumns {
    fn of(columns: Vec<usize>, header: Option<&Row>) -> Self {
        let heading = |&at: &usize| header.map(|row| row.cells[at].clone()).unwrap_or_default();
        let headings = columns.iter().map(heading).collect();
        Self::Indicators(columns, headings)
    }

    /// What `--label-column` means: a heading, a number from 1, or several with commas between them.
    pub fn chosen(name: &str, header: Option<&Row>, width: usize) -> Result<Self> {
        let column = |name: &str| {
            let by_number = || name.parse::<usize>().ok()?.checked_sub(1).filter(|&at| at < width);
            let found = header.and_then(|header| header.position(name)).or_else(by_number);
            found.with_context(|| match header {
                Some(Row { cells, .. }) => format!(
                    "there is no column '{name}' among {}.{}",
                    excerpt(&cells.join(", ")),
                    did_you_mean(name, cells.iter().map(String::as_str))
                ),
                None => format!(
                    "there is no header to find '{name}' in: {LABEL_COLUMN} also takes 1 to {width}"
                ),
            })
        };
        match column(name) {
            Err(_) if name.contains(',') => {
                Ok(Self::of(name.split(',').map(|name| column(name.trim())).try_collect()?, header))
            }
            one => one.map(Self::One),
        }
    }

    /// Those of `columns` that hold only 0 and 1 in `rows`, if they could be one for each class.
    pub fn indicators(
        columns: &[usize],
        header: Option<&Row>,
        rows: &[Row],
        needs: &ModelNeeds,
    ) -> Option<Self> {
        let is_binary = |&at: &usize| rows.iter().all(|row| bit(&row.cells[at]).is_some());
        let binary = columns.iter().copied().filter(is_binary).collect_vec();
        // Headings are checked against the class names later.
        let fits = needs.could_be_classes(binary.len()) || header.is_some() && binary.len() > 2;
        (fits && !rows.is_empty()).then(|| Self::of_classes(binary, header)).flatten()
    }

    /// `columns` as one for each class, unless one of them holds predictions.
    fn of_classes(columns: Vec<usize>, header: Option<&Row>) -> Option<Self> {
        let headings = || {
            header.into_iter().flat_map(|row| columns.iter().map(|&at| Heading::of(&row.cells[at])))
        };
        // Alone, such a heading may be a class's name.
        let are_results = headings().contains(&Heading::Prediction)
            && (columns.len() == 2 || headings().contains(&Heading::Plain));
        (!are_results).then(|| Self::of(columns, header))
    }

    /// The labels in a table of nothing else but `keys`, the columns that tell the cases apart.
    pub fn beside(
        keys: &[usize],
        header: Option<&Row>,
        rows: &[Row],
        stated: Option<&str>,
        needs: &ModelNeeds,
    ) -> Result<Self> {
        let width = header.or(rows.first()).map_or(0, |row| row.cells.len());
        // pandas numbers the rows in a column without a heading.
        let is_unnamed = |at: usize| header.is_some_and(|row| row.cells[at].is_empty());
        let others = (0..width).filter(|&at| !keys.contains(&at) && !is_unnamed(at)).collect_vec();
        // A stray cell is then reported, and does not hide its column.
        let is_binary =
            |at: usize| rows.iter().filter(|row| bit(&row.cells[at]).is_none()).count() <= 1;
        let binary = others.iter().copied().filter(|&at| is_binary(at)).collect_vec();
        let fits = header.is_some()
            && rows.len() > 2
            && needs.outputs == Some(binary.len())
            && binary.len() > 1;
        let indicators = match fits {
            true => Self::of_classes(binary, header),
            false => Self::indicators(&others, header, rows, needs),
        };
        if let Some(name) = stated {
            let chosen = Self::chosen(name, header, width)?;
            if let (Self::One(at), Some(Self::Indicators(all, _))) = (&chosen, &indicators) {
                ensure!(
                    all.len() < 3 || needs.outputs != Some(all.len()) || !all.contains(at),
                    "'{name}' is one of {} columns of 0 and 1, which are the labels together: leave \
                     out {LABEL_COLUMN}",
                    all.len()
                );
            }
            return Ok(chosen);
        }
        let only = others.iter().copied().exactly_one().ok();
        let after_count = others
            .get(..2)
            .filter(|_| header.is_none())
            .and_then(|pair| counts_the_classes(rows, pair[0], pair[1]).then_some(pair[1]));
        let is_headed = header.and_then(label_heading).is_some_and(|at| !keys.contains(&at));
        let by_layout = only.or(after_count).map(Self::One).or(indicators).filter(|_| !is_headed);
        let found = match (by_layout, header) {
            (None, Some(Row { cells, .. })) => {
                let is_open =
                    |at: &usize| others.contains(at) || Heading::names_labels(&cells[*at]);
                let columns = (0..width).filter(is_open).map(|at| Candidate::new(at, &cells[at]));
                let read = |places: &[usize]| Ok(cells_in(places, rows.iter()));
                let chosen = label_choice::choose(&columns.collect_vec(), needs, read)?;
                // Such a file is often a model's results, so a heading must leave no doubt.
                let is_plain = |&at: &usize| {
                    usual_rank(&cells[at]).is_some() || Heading::of(&cells[at]) == Heading::Plain
                };
                chosen.filter(is_plain).map(Self::One)
            }
            (found, _) => found,
        };
        found.with_context(|| {
            format!("several columns could hold the labels: choose one with {LABEL_COLUMN}")
        })
    }

    pub fn columns(&self) -> &[usize] {
        match self {
            Self::One(only) => std::slice::from_ref(only),
            Self::Indicators(all, _) => all,
        }
    }

    pub fn contains(&self, column: usize) -> bool {
        self.columns().contains(&column)
    }

    pub fn label(&self, row: &Row) -> Result<Label> {
        let given = match self {
            Self::One(at) => Given::Text(row.cells[*at].clone()),
            Self::Indicators(columns, headings) => {
                let bits = columns.iter().map(|&at| bit(&row.cells[at]).ok_or(&row.cells[at]));
                let ones = bits.process_results(|bits| bits.positions(|bit| bit).collect());
                let ones = ones.or_else(|cell| {
                    bail!("line {}: {} stands in a column of 0 and 1", row.line, excerpt(cell))
                })?;
                Given::Indicators(ones, Arc::clone(headings))
            }
        };
        Ok(Label { given, place: row.line })
    }
}

/// The columns of `rows` at these `places`.
pub fn cells_in(places: &[usize], rows: impl Iterator<Item = impl Borrow<Row>>) -> Vec<Vec<Given>> {
    let mut columns = vec![Vec::new(); places.len()];
    for row in rows {
        for (column, &at) in columns.iter_mut().zip(places) {
            column.push(Given::Text(row.borrow().cells[at].clone()));
        }
    }
    columns
}

/// A model with one output gives each case one class, so 0/1 columns that do not are no labels for it.
pub fn ensure_one_hot(truth: &Truth, model: &ModelNeeds) -> Result<()> {
    if model.outputs != Some(1) {
        return Ok(());
    }
    for (case, label) in truth.labels.iter().enumerate() {
        if let Given::Indicators(ones, headings) = &label.given {
            ensure!(
                ones.len() < 2,
                "{}: {} of the {} columns of 0 and 1 hold a 1, so they are no labels for a model with \
                 one output: keep one column, or choose it with {LABEL_COLUMN}",
                truth.place(case),
                ones.len(),
                headings.len()
            );
        }
    }
    Ok(())
}

/// MLPerf Tiny's lists give the number of classes before each label.
fn counts_the_classes(rows: &[Row], counts: usize, labels: usize) -> bool {
    let count_in = |row: &Row| whole_number(&row.cells[counts]).filter(|&count| count >= 2);
    let fits = |row: &Row, count: i64| {
        let label = whole_number(&row.cells[labels]);
        count_in(row) == Some(count) && label.is_some_and(|label| (0..count).contains(&label))
    };
    // A stray cell is then reported, and does not hide its column.
    let strays = usize::from(rows.len() > 2);
    let mut first_counts = rows.iter().take(2).filter_map(count_in);
    first_counts.any(|count| rows.iter().filter(|row| !fits(row, count)).count() <= strays)
}

/// The column of `header` whose heading announces labels.
pub fn label_heading(header: &Row) -> Option<usize> {
    HEADINGS.iter().find_map(|heading| header.position(heading))
}

/// pandas writes one-hot columns as words.
pub fn truth_value(cell: &str) -> Option<f64> {
    ["false", "true"].iter().position(|word| cell.eq_ignore_ascii_case(word)).map(|bit| bit as f64)
}

pub fn class_number(cell: &str) -> Option<i64> {
    truth_value(cell).map(|bit| bit as i64).or_else(|| whole_number(cell))
}

pub fn bit(cell: &str) -> Option<bool> {
    class_number(cell).filter(|number| (0..=1).contains(number)).map(|number| number == 1)
}
