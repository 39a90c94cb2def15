//! A CSV file as test cases: a row of numbers each, and perhaps a column of labels.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::cases::{CaseReader, Names};
use super::csv_columns::{Columns, Start};
use super::csv_header::{count_headers, header_among};
use super::ids::Ids;
use super::label_columns::{label_heading, truth_value};
use super::truth::Truth;
use super::{Cases, DataKind, Request, Rivals, packed_cells};
use crate::limits;
use crate::sample::Sample;
use crate::tensor::{Tensor, Values};
use crate::text::{self, Row, TextTable, excerpt};

/// The rows on which the model is tried under each reading of the columns.
const TRIED_ROWS: usize = 64;

pub fn open(text: &str, request: &Request, notes: &mut Vec<String>) -> Result<Cases> {
    let table = TextTable::new(text);
    let first_rows: Vec<Row> = table.rows().take(10).try_collect()?;
    first_rows.last().map_or(Ok(()), |row| packed_cells::ensure_none(row, request))?;
    let (headers, rows) = first_rows.split_at(count_headers(&first_rows, request, notes));
    let header = header_among(headers.iter(), request);
    let first = rows.first().context("it has no rows of numbers")?;
    let skipped = headers.iter().filter(|row| header.is_some_and(|header| header.line != row.line));
    for title @ Row { line, cells } in table.titles().iter().chain(skipped) {
        ensure!(
            header.is_some() || cells.len() == 1 || label_heading(title).is_none(),
            "the header on line {line} has {} cells, and the rows have {}",
            cells.len(),
            first.cells.len()
        );
        let is_below = header.is_some_and(|header| header.line < *line);
        let what = if is_below { "a row of units" } else { "a title" };
        notes.push(format!("line {line}, {}, is skipped as {what}", excerpt(&cells[0])));
    }
    let start = Start { header, rows, request };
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

    let number = |cell: &str| truth_value(cell).map_or_else(|| table.number(cell), Ok);
    let mut values = Vec::new();
    values
        .try_reserve_exact(count * width)
        .context("there is no memory for its numbers: save them as .npy")?;
    let is_text = (0..width).map(|feature| request.model.is_text(feature)).collect_vec();
    let mut labels = Vec::new();
    for row in table.rows().skip(headers.len()) {
        let row = row?;
        for (&at, &is_text) in columns.features.iter().zip(&is_text) {
            let (cell, place) =
                (&row.cells[at], || format!("line {}, {}", row.line, start.describe(at)));
            values.push(match is_text {
                true => text::number_for(cell) as f64,
                false => number(cell).with_context(place)?,
            });
        }
        labels.extend(columns.labels.as_ref().map(|labels| labels.label(&row)).transpose()?);
    }
    let body = || -> Rows { Box::new(table.rows().skip(headers.len()).flatten()) };
    let cases = features(start, &columns, values, &body, &number)?;
    let truth = columns.labels.map(|found| {
        let names = found.columns().iter().map(|&at| start.name(at)).join(",");
        Truth { column: Some(names), ..Truth::of_lines(&request.path, labels) }
    });
    Ok(Cases { truth, ..cases })
}

type Rows<'a> = Box<dyn Iterator<Item = Row> + 'a>;

/// The unlabelled cases of any table, whose features are `values`, row by row. `body` gives all its
/// rows, and `number` reads a cell of them.
pub fn features<'a>(
    start: Start,
    columns: &Columns,
    values: Vec<f64>,
    body: &dyn Fn() -> Rows<'a>,
    number: &dyn Fn(&str) -> Result<f64>,
) -> Result<Cases> {
    let (Start { header, request, .. }, width) = (start, columns.features.len());
    let count = values.len() / width;
    let inputs = request.model.inputs.iter().map(|input| input.name.clone());
    let inputs = Some(inputs.collect_vec()).filter(|inputs| columns.are_named && inputs.len() > 1);
    let joined = columns.ids.iter().filter(|_| request.labels.is_some());
    let ids = joined.map(|&at| Ids::of(header, body(), at)).collect();
    let rivals = Rivals::of(start, columns, body())?.map(|found| {
        let numbers = |row: Row| row.cells.iter().map(|it| number(it).unwrap_or(0.0)).collect();
        let rows = body().step_by(count.div_ceil(TRIED_ROWS)).map(numbers).collect();
        Rivals { rows, inputs: inputs.clone(), ..found }
    });
    let features = columns.features.iter().map(|&at| start.describe(at)).collect();
    let names = Names::numbered(&request.path, count, width * size_of::<f64>());
    let is_text = (0..width).map(|feature| request.model.is_text(feature)).collect();
    let reader = Numbers { values, width, inputs, is_text };
    let cases = Cases::new(DataKind::Table, names, vec![request.path.clone()], reader);
    Ok(Cases { ids, features, rivals, ..cases })
}

/// The features, row by row.
#[derive(Debug)]
struct Numbers {
    values: Vec<f64>,
    width: usize,
    inputs: Option<Vec<String>>,
    /// For each feature, whether its number stands for text.
    is_text: Vec<bool>,
}

impl CaseReader for Numbers {
    fn read(&self, index: usize) -> Result<Vec<u8>> {
        Ok(bytemuck::cast_slice(&self.values[index * self.width..][..self.width]).to_vec())
    }

    fn decode(&self, _: usize, bytes: Vec<u8>) -> Result<Sample> {
        let mut sample = sample(bytemuck::pod_collect_to_vec(&bytes), self.inputs.as_deref());
        let as_text = |(tensor, is_text): (&mut Tensor, &bool)| {
            if let (true, Values::Float64(numbers)) = (is_text, &tensor.values) {
                tensor.values = Values::Int64(numbers.iter().map(|&one| one as i64).collect());
            }
        };
        match &mut sample {
            Sample::Named(all) => {
                all.iter_mut().map(|it| &mut it.1).zip(&self.is_text).for_each(as_text)
            }
            Sample::Row(row) => as_text((row, &self.is_text[0])),
            Sample::Image(_) => {}
        }
        Ok(sample)
    }
}

/// A row as one tensor, or as a value for each of a model's several `inputs`.
pub fn sample(row: Vec<f64>, inputs: Option<&[String]>) -> Sample {
    let tensor = |all: Vec<f64>| Tensor { shape: vec![all.len()], values: Values::Float64(all) };
    let Some(inputs) = inputs else { return Sample::Row(tensor(row)) };
    Sample::Named(
        inputs.iter().zip(row).map(|(name, one)| (name.clone(), tensor(vec![one]))).collect(),
    )
}
