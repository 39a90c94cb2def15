//! A CSV file as test cases: a row of numbers each, and perhaps a column of labels.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::csv_columns::Start;
use super::csv_header::{count_headers, header_among};
use super::ids::Ids;

use super::label_columns::{label_heading, truth_value};
use super::packed::Packed;
use super::truth::Truth;
use super::{Cases, DataKind, Request, cannot_read, file_name, labels_in_order, rivals};
use crate::limits;
use crate::sample::Sample;
use crate::tensor::{Tensor, Values};
use crate::text::{self, Row, TextTable, excerpt};

pub fn open(text: &str, request: &Request, notes: &mut Vec<String>) -> Result<Cases> {
    let (mut cases, ids) =
        parse(text, request, notes).with_context(|| cannot_read(&request.path))?;
    if let Some(file) = &request.labels {
        cases.truth = Some(labels_in_order::read(file, cases.source.len(), &ids, request)?);
    }
    Ok(cases)
}

fn parse(text: &str, request: &Request, notes: &mut Vec<String>) -> Result<(Cases, Vec<Ids>)> {
    let table = TextTable::new(text);
    let first_rows: Vec<Row> = table.rows().take(10).try_collect()?;
    let (headers, rows) = first_rows.split_at(count_headers(&first_rows, request, notes));
    let header = header_among(headers.iter(), request);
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

    let mut values = Vec::new();
    values
        .try_reserve_exact(count * width)
        .context("there is no memory for its numbers: save them as .npy")?;
    let mut labels = Vec::new();
    let joined = columns.ids.iter().zip(header.iter().cycle()).filter(|_| request.labels.is_some());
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
    let inputs = request.model.inputs.iter().map(|input| input.name.clone());
    let inputs = Some(inputs.collect_vec()).filter(|inputs| columns.are_named && inputs.len() > 1);
    rivals::ensure_none_fits(start, &columns, table.rows().skip(headers.len()).flatten())?;
    let truth = columns.labels.map(|found| {
        let names = found.columns().iter().map(|&at| start.name(at)).join(",");
        Truth::of_lines(&request.path, labels).in_column(&names)
    });
    let source = Packed {
        kind: DataKind::Table,
        path: request.path.clone(),
        name: file_name(&request.path),
        count: values.len() / width,
        size: width * size_of::<f64>(),
        read: Box::new(move |index| {
            Ok(bytemuck::cast_slice(&values[index * width..][..width]).to_vec())
        }),
        decode: Box::new(move |bytes| {
            Ok(sample(bytemuck::pod_collect_to_vec(&bytes), inputs.as_deref()))
        }),
    };
    Ok((Cases { source: Box::new(source), truth }, ids))
}

/// A row as one tensor, or as a value for each of a model's several `inputs`.
fn sample(row: Vec<f64>, inputs: Option<&[String]>) -> Sample {
    let tensor = |all: Vec<f64>| Tensor { shape: vec![all.len()], values: Values::Float64(all) };
    let Some(inputs) = inputs else { return Sample::Row(tensor(row)) };
    Sample::Named(
        inputs.iter().zip(row).map(|(name, one)| (name.clone(), tensor(vec![one]))).collect(),
    )
}
