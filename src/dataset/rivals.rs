//! Refuses a table in which another column could as well hold the labels.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use boardcheck_settings::LABEL_COLUMN;
use itertools::Itertools;

use super::Classes;
use super::csv_columns::{Columns, TableHead};
use super::csv_rows::{RowLayout, Rows};
use super::ids::is_unnamed;
use super::label_choice::{self, Candidate};
use super::label_columns::{LabelColumns, cells_in, class_number};
use crate::sample::Sample;
use crate::text::{Row, is_number};

/// The rows on which the model is tried under each reading of the columns.
const TRIED_ROWS: usize = 64;
/// On fewer rows, or by a smaller lead in the mean of the classes' recalls, a reading may win by chance.
const FEWEST_ROWS: usize = 16;
const CLEAR_LEAD: f64 = 0.15;

/// Other columns that hold only classes, which only the model can rule out as the labels.
pub struct Rivals {
    taken: usize,
    features: Vec<usize>,
    /// Each with the question that the user gets if it cannot be ruled out.
    others: Vec<(usize, String)>,
    /// Some of the rows, with all their columns.
    rows: Vec<Vec<f64>>,
    layout: RowLayout,
}

impl Rivals {
    /// Checks a column of labels that nothing states against the others, on all rows of the `body`.
    ///
    /// One that holds only classes is refused at once if it is the last, where labels usually
    /// stand, or if it has as many classes and the model cannot tell: on words, or on a few rows.
    pub(super) fn of<'a>(
        start: TableHead,
        columns: &Columns,
        layout: &RowLayout,
        body: &dyn Fn() -> Rows<'a>,
        number: &dyn Fn(&str) -> Result<f64>,
    ) -> Result<Option<Self>> {
        let model = &start.request.model;
        let (&Some(LabelColumns::One(taken)), Some(outputs)) = (&columns.labels, model.outputs)
        else {
            return Ok(None);
        };
        let (has_file, is_numeric) = (start.request.labels.is_some(), start.is_numeric(taken));
        let compared = compare_with_spare(start, columns, taken, body)?;
        if columns.rivals.len() < 2 || has_file && columns.are_named {
            return Ok(None);
        }
        let classes = outputs.max(model.listed_classes).max(2);
        let mut fitting = columns.rivals.iter().map(|&at| (at, BTreeSet::new())).collect_vec();
        let mut count = 0;
        for row in body() {
            count += 1;
            fitting.retain_mut(|(at, seen)| {
                let cell = &row.cells[*at];
                seen.insert(class_number(cell).ok_or_else(|| cell.clone()));
                seen.len() <= classes && (class_number(cell).is_some() || !is_number(cell))
            });
        }
        let Some((_, labels)) = fitting.iter().find(|(at, _)| *at == taken) else {
            // Labels that are used are refused later, each with its line.
            ensure!(
                !(has_file && is_numeric),
                "it has a column too many, and {} holds no classes: name the one that is no feature \
                 with {LABEL_COLUMN}",
                start.describe(taken)
            );
            return Ok(None);
        };
        // Numbers count from 0 or 1. Words are no features, so only the same words can rival them.
        let are_classes = |seen: &BTreeSet<Result<i64, String>>| {
            let count_from = |first: i64| {
                let indices = first..first + classes as i64;
                seen.iter().all(|class| class.as_ref().is_ok_and(|it| indices.contains(it)))
            };
            seen.is_subset(labels) || is_numeric && (count_from(0) || count_from(1))
        };
        let mut others = Vec::new();
        let is_rival = |(at, seen): &&(usize, BTreeSet<_>)| {
            *at != taken && !compared.contains(at) && are_classes(seen)
        };
        for (at, seen) in fitting.iter().filter(is_rival) {
            let described = [taken, *at].map(|at| start.describe(at));
            let question =
                label_choice::question(described, [&start.name(taken), &start.name(*at)]);
            if (!is_numeric || count < FEWEST_ROWS) && seen.len() >= labels.len().max(2)
                || Some(at) == columns.rivals.last()
            {
                bail!(question);
            }
            others.push((*at, question));
        }
        if !is_numeric || others.is_empty() {
            return Ok(None);
        }
        let numbers = |row: Row| row.cells.iter().map(|it| number(it).unwrap_or(0.0)).collect();
        let rows = body().step_by(count.div_ceil(TRIED_ROWS)).map(numbers).collect();
        let (features, layout) = (columns.features.clone(), layout.clone());
        Ok(Some(Self { taken, features, others, rows, layout }))
    }

    /// Refuses the column that was taken, unless the model does clearly better with it than with
    /// each rival. `predict` gives the model's class for a case, if it can.
    pub fn rule_out(
        &self,
        classes: &Classes,
        offset: i64,
        mut predict: impl FnMut(&Sample) -> Option<usize>,
    ) -> Result<()> {
        let mut hits = |labels: usize| {
            let mut features = self.features.clone();
            if let Some(place) = features.iter().position(|&at| at == labels) {
                features[place] = self.taken;
                features.sort_unstable();
            }
            let mut is_right = |row: &&Vec<f64>| {
                let values = features.iter().map(|&at| row[at]).collect();
                let class = predict(&self.layout.sample(values));
                // A number may be an index or a name.
                let means = |is_name| classes.resolve(&row[labels].to_string(), offset, is_name);
                [false, true].into_iter().flat_map(means).any(|label| class == Some(label))
            };
            // By class, since a lopsided column is easy to hit.
            let by_label = self.rows.iter().into_group_map_by(|row| row[labels].to_bits());
            let (mut all_right, mut recalls) = (0, 0.0);
            for rows in by_label.values() {
                let right = rows.iter().copied().filter(&mut is_right).count();
                all_right += right;
                recalls += right as f64 / rows.len() as f64;
            }
            (all_right, recalls / by_label.len() as f64, by_label.len())
        };
        let (own, own_recall, own_classes) = hits(self.taken);
        let stands = |at| match hits(at) {
            (right, _, classes) if classes < own_classes.max(2) => right >= own,
            (right, recall, classes) => {
                let beats_guessing = recall > 1.0 / classes as f64 + CLEAR_LEAD;
                right >= own || beats_guessing && recall + CLEAR_LEAD > own_recall
            }
        };
        match self.others.iter().map(|(at, _)| *at).position(stands) {
            Some(rival) => bail!("{}", self.others[rival].1),
            None => Ok(()),
        }
    }
}

/// Refuses the `taken` column if one that is no feature disputes it. Gives those that did not.
fn compare_with_spare<'a>(
    TableHead { header, request, .. }: TableHead,
    columns: &Columns,
    taken: usize,
    body: &dyn Fn() -> Rows<'a>,
) -> Result<Vec<usize>> {
    let is_stated = request.labels.is_some() || request.label_column.is_some();
    let Some(Row { cells, .. }) = header.filter(|_| !is_stated) else { return Ok(Vec::new()) };
    // Of too many features, any may be the one to spare.
    let are_known = request.model.streams || Some(columns.features.len()) <= request.features();
    let features: BTreeSet<_> = columns.features.iter().filter(|_| are_known).collect();
    let candidate = |at: usize| Candidate::new(at, &cells[at]);
    let spare = (0..cells.len()).filter(|at| !features.contains(at) && !is_unnamed(&cells[*at]));
    let read = |places: &[usize]| Ok(cells_in(places, body()));
    label_choice::confirm(
        &candidate(taken),
        &spare.map(candidate).collect_vec(),
        &request.model,
        read,
    )
}
