//! A CSV file as test cases: a row of numbers each, and perhaps a column of labels.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::csv_columns::{Columns, Start};
use super::csv_header::{count_headers, header_among};
use super::ids::Ids;
use super::label::Label;
use super::label_columns::{label_heading, truth_value};
use super::truth::Truth;
use super::{CaseReader, Cases, DataKind, DataOptions, cannot_read, file_name, labels_in_order};
use crate::limits;
use crate::sample::Sample;
use crate::tensor::{ElementType, Tensor, Values};
use crate::text::{self, Row, Table, excerpt};

/// Fewer labels may all be the same by chance.
const MIN_ROWS_OF_ONE_LABEL: usize = 10;

pub fn open(text: &str, options: &DataOptions, notes: &mut Vec<String>) -> Result<Cases> {
    let path = &options.path;
    let (rows, labels, ids) = parse(text, options, notes).with_context(|| cannot_read(path))?;
    let truth = match &options.labels {
        Some(file) => Some(labels_in_order::read(file, rows.len(), &ids, options)?),
        None => labels.map(|labels| Truth::of_lines(path, labels)),
    };
    Ok(Cases { source: Box::new(rows), truth })
}

fn parse(
    text: &str,
    options: &DataOptions,
    notes: &mut Vec<String>,
) -> Result<(Rows, Option<Vec<Label>>, Vec<Ids>)> {
    let table = Table::new(text);
    let first_rows: Vec<Row> = table.rows().take(10).try_collect()?;
    let (headers, rows) = first_rows.split_at(count_headers(&first_rows, options, notes));
    let header = header_among(headers.iter(), options);
    let first = rows.first().context("it has no rows of numbers")?;
    let skipped = headers.iter().filter(|row| header.is_some_and(|header| header.line != row.line));
    for title in table.titles().iter().chain(skipped) {
        ensure!(
            header.is_some() || title.cells.len() == 1 || label_heading(title).is_none(),
            "the header on line {} has {} cells, and the rows have {}",
            title.line,
            title.cells.len(),
            first.cells.len()
        );
        let is_below = header.is_some_and(|header| header.line < title.line);
        let what = if is_below { "a row of units" } else { "a title" };
        notes.push(format!(
            "line {}, {}, is skipped as {what}",
            title.line,
            excerpt(&title.cells[0])
        ));
    }
    let start = Start { header, rows, options };
    let columns = start.columns(notes)?;
    let width = columns.features.len();
    let count = text::lines(text).filter(|&(line, _)| line >= first.line).count();
    ensure!(
        count <= limits::CASES
            && count.saturating_mul(width) <= limits::TENSOR_BYTES / size_of::<f64>(),
        "its {count} rows of {width} numbers are past the limit of {} rows or {} MiB, at 8 bytes \
         a number: save them as .npy",
        limits::CASES,
        limits::TENSOR_BYTES >> 20
    );

    let mut values = Vec::new();
    values
        .try_reserve_exact(count * width)
        .context("there is no memory for its numbers: save them as .npy")?;
    let mut labels = Vec::new();
    let joined = columns.ids.iter().zip(header.iter().cycle()).filter(|_| options.labels.is_some());
    let mut ids = joined.map(|(&at, header)| Ids::new(&header.cells[at])).collect_vec();
    for row in table.rows().skip(headers.len()) {
        let row = row?;
        for (&at, cell) in columns.features.iter().map(|at| (at, &row.cells[*at])) {
            let value = truth_value(cell).map_or_else(|| table.number(cell), Ok);
            values
                .push(value.with_context(|| format!("line {}, {}", row.line, start.describe(at)))?);
        }
        labels.extend(columns.labels.as_ref().map(|labels| labels.label(&row)).transpose()?);
        ids.iter_mut().zip(&columns.ids).for_each(|(ids, &at)| ids.push(&row.cells[at]));
    }
    let inputs = options.model.inputs.iter().map(|input| input.name.clone());
    let inputs = Some(inputs.collect_vec()).filter(|inputs| columns.are_named && inputs.len() > 1);
    let rows = Rows { path: options.path.clone(), width, values, inputs };
    if options.labels.is_none() {
        check_guessed_labels(&columns, &labels, &rows, start)?;
    }
    Ok((rows, columns.labels.map(|_| labels), ids))
}

/// MNIST as CSV has its labels first, and a last pixel that is always 0.
fn check_guessed_labels(
    columns: &Columns,
    labels: &[Label],
    rows: &Rows,
    start: Start,
) -> Result<()> {
    let classes = start.options.model.outputs.unwrap_or(0).max(2) as f64;
    let first = || rows.values.iter().step_by(rows.width);
    let first_is_likelier = columns.labels_are_guessed
        && labels.len() >= MIN_ROWS_OF_ONE_LABEL
        && labels.iter().map(|label| &label.given).all_equal()
        && first().all(|value| value.fract() == 0.0 && (0.0..=classes).contains(value))
        && !first().all_equal();
    ensure!(
        !first_is_likelier,
        "the last column is the same in every row, and {} could be the labels: choose with \
         --label-column {} or --label-column {}",
        start.describe(columns.features[0]),
        columns.features[0] + 1,
        start.rows[0].cells.len()
    );
    Ok(())
}

#[derive(Debug)]
struct Rows {
    path: PathBuf,
    width: usize,
    values: Vec<f64>,
    /// For a model with an input for each column.
    inputs: Option<Vec<String>>,
}

impl CaseReader for Rows {
    fn kind(&self) -> DataKind {
        DataKind::Table
    }

    fn len(&self) -> usize {
        self.values.len() / self.width
    }

    fn name(&self, index: usize) -> String {
        format!("{}#{index}", file_name(&self.path))
    }

    fn size(&self, _: usize) -> u64 {
        (self.width * size_of::<f64>()) as u64
    }

    fn read(&self, index: usize) -> Result<Vec<u8>> {
        Ok(bytemuck::cast_slice(&self.values[index * self.width..][..self.width]).to_vec())
    }

    fn decode(&self, index: usize, bytes: Vec<u8>) -> Result<Sample> {
        let Some(inputs) = &self.inputs else {
            return Tensor::from_bytes(ElementType::Float64, &[self.width], &bytes)
                .map(Sample::Row);
        };
        let alone = |&value: &f64| Tensor { shape: vec![1], values: Values::Float64(vec![value]) };
        let values = self.values[index * self.width..].iter().map(alone);
        Ok(Sample::Named(inputs.iter().cloned().zip(values).collect()))
    }

    fn files(&self) -> Vec<PathBuf> {
        vec![self.path.clone()]
    }
}
