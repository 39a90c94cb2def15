//! A CSV file as test cases: a row of numbers each, and perhaps a column of labels.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::cases::{CaseReader, Names};
use super::csv_columns::{Columns, TableHead};
use super::csv_header::{count_headers, header_among};
use super::ids::Ids;
use super::label_columns::{label_heading, truth_value};
use super::truth::Truth;
use super::{Cases, DataKind, Request, Rivals, packed_cells};
use crate::limits;
use crate::sample::Sample;
use crate::tensor::{Tensor, Values};
use crate::text::{self, Row, TextTable, excerpt};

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
    let start = TableHead { header, rows, request };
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

pub type Rows<'a> = Box<dyn Iterator<Item = Row> + 'a>;

/// The unlabelled cases of any table, whose features are `values`, row by row. `body` gives all its
/// rows, and `number` reads a cell of them.
pub fn features<'a>(
    start: TableHead,
    columns: &Columns,
    values: Vec<f64>,
    body: &dyn Fn() -> Rows<'a>,
    number: &dyn Fn(&str) -> Result<f64>,
) -> Result<Cases> {
    let (TableHead { header, request, .. }, width) = (start, columns.features.len());
    let count = values.len() / width;
    let inputs = request.model.inputs.iter().map(|input| input.name.clone()).collect_vec();
    let layout = RowLayout {
        inputs: Some(inputs).filter(|inputs| columns.are_named && inputs.len() > 1),
        is_text: (0..width).map(|feature| request.model.is_text(feature)).collect(),
    };
    let ids_in = |at: usize| {
        Ids::new(header.map(|row| &*row.cells[at]), body().map(|mut row| row.cells.swap_remove(at)))
    };
    let ids =
        columns.ids.iter().copied().filter(|_| request.labels.is_some()).map(ids_in).collect();
    let rivals = Rivals::of(start, columns, &layout, body, number)?;
    let features = columns.features.iter().map(|&at| start.describe(at)).collect();
    let names = Names::numbered(&request.path, count, width * size_of::<f64>());
    let reader = Numbers { values, width, layout };
    let cases = Cases::new(DataKind::Table, names, vec![request.path.clone()], reader);
    Ok(Cases { ids, features, rivals, ..cases })
}

/// The features, row by row.
struct Numbers {
    values: Vec<f64>,
    width: usize,
    layout: RowLayout,
}

impl CaseReader for Numbers {
    fn read(&self, index: usize) -> Result<Vec<u8>> {
        Ok(bytemuck::cast_slice(&self.values[index * self.width..][..self.width]).to_vec())
    }

    fn decode(&self, _: usize, bytes: Vec<u8>) -> Result<Sample> {
        Ok(self.layout.sample(bytemuck::pod_collect_to_vec(&bytes)))
    }
}

/// How a row's features feed the model.
#[derive(Clone)]
pub struct RowLayout {
    /// The inputs that take one feature each. Without them, the row is one tensor.
    inputs: Option<Vec<String>>,
    /// For each feature, whether its number stands for text.
    is_text: Vec<bool>,
}

impl RowLayout {
    pub fn sample(&self, row: Vec<f64>) -> Sample {
        let tensor = |numbers: Vec<f64>, is_text: bool| Tensor {
            shape: vec![numbers.len()],
            values: match is_text {
                true => Values::Int64(numbers.iter().map(|&one| one as i64).collect()),
                false => Values::Float64(numbers),
            },
        };
        let Some(inputs) = &self.inputs else { return Sample::Row(tensor(row, self.is_text[0])) };
        let tensors =
            row.into_iter().zip(&self.is_text).map(|(one, &is_text)| tensor(vec![one], is_text));
        Sample::Named(inputs.iter().cloned().zip(tensors).collect())
    }
}
