//! A CSV file as test cases: a row of numbers each, and perhaps a column of labels.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::labels_file::{chosen_column, label_heading};
use super::truth::{Label, Truth};
use super::{CaseReader, Cases, DataKind, DataOptions, file_name};
use crate::limits;
use crate::sample::Sample;
use crate::tensor::{ElementType, Tensor};
use crate::text::{Row, Table, excerpt, is_number, whole_number};

pub fn parse(text: &str, options: &DataOptions, notes: &mut Vec<String>) -> Result<Cases> {
    let table = Table::new(text);
    let start: Vec<Row> = table.rows().take(10).try_collect()?;
    let headers = count_headers(&start, options);
    let header = start[..headers].last();
    let first = start.get(headers).context("it has no rows of numbers")?;
    for title in table.titles().iter().chain(&start[..headers.saturating_sub(1)]) {
        ensure!(
            header.is_some() || title.cells.len() == 1 || label_heading(title).is_none(),
            "the header on line {} has {} cells, and the rows have {}",
            title.line,
            title.cells.len(),
            first.cells.len()
        );
        notes.push(format!(
            "line {}, {}, is skipped as a title",
            title.line,
            excerpt(&title.cells[0])
        ));
    }
    let mut columns = (0..first.cells.len()).collect_vec();
    if columns.len() > 1 && header.is_some_and(|row| ["", "Unnamed: 0"].contains(&&*row.cells[0])) {
        notes.push("the first column has no heading, and is skipped as row numbers".into());
        columns.remove(0);
    } else if columns.len() > 2 && header.is_some_and(|row| is_id(&row.cells[0], options)) {
        notes.push(format!("{} is skipped: if it is a feature, rename it", describe(header, 0)));
        columns.remove(0);
    }
    let labels_at = label_column(header, first, columns.len(), options, notes)?;
    columns.retain(|&column| Some(column) != labels_at);
    let (numeric, wordy): (Vec<_>, Vec<_>) = (columns.iter())
        .partition(|&&column| start[headers..].iter().any(|row| is_value(&row.cells[column])));
    if !wordy.is_empty() && options.features == Some(numeric.len()) {
        notes.extend(
            wordy.iter().map(|&at| format!("{} holds text, and is skipped", describe(header, at))),
        );
        columns = numeric;
    }
    ensure!(
        !columns.is_empty(),
        "it has one column only: commas, semicolons or tabs must part the cells"
    );

    let (mut values, mut labels) = (Vec::new(), Vec::new());
    for row in table.rows().skip(headers) {
        let Row { line, mut cells } = row?;
        ensure!(
            (values.len() + columns.len()) * size_of::<f64>() <= limits::TENSOR_BYTES
                && labels.len() < limits::CASES,
            "its numbers take more than the limit of {} MiB or {} rows: save them as .npy",
            limits::TENSOR_BYTES >> 20,
            limits::CASES
        );
        for &column in &columns {
            let value =
                truth_value(&cells[column]).map_or_else(|| table.number(&cells[column]), Ok);
            values
                .push(value.with_context(|| format!("line {line}, {}", describe(header, column)))?);
        }
        labels
            .extend(labels_at.map(|column| Label { text: cells.swap_remove(column), place: line }));
    }
    let truth = labels_at.map(|_| Truth::of_lines(&options.path, labels));
    Ok(Cases {
        source: Box::new(Rows { path: options.path.clone(), width: columns.len(), values }),
        truth,
    })
}

fn is_id(heading: &str, options: &DataOptions) -> bool {
    let is = |name: &str| heading.eq_ignore_ascii_case(name);
    (is("id") || is("index")) && !options.label_column.as_deref().is_some_and(is)
}

/// pandas writes one-hot features as words.
pub fn truth_value(cell: &str) -> Option<f64> {
    ["false", "true"].iter().position(|word| cell.eq_ignore_ascii_case(word)).map(|bit| bit as f64)
}

fn is_value(cell: &str) -> bool {
    is_number(cell) || truth_value(cell).is_some()
}

/// How many rows stand above the data. The last of them is the header.
fn count_headers(rows: &[Row], options: &DataOptions) -> usize {
    let is_named = |row: &Row| {
        let chosen = options.label_column.as_deref().filter(|name| !is_number(name));
        label_heading(row).or_else(|| row.position(chosen?)).is_some()
    };
    let values = |row: &Row| row.cells.iter().filter(|cell| is_value(cell)).count();
    let words = rows.iter().take_while(|row| values(row) == 0).count();
    let [row, next, ..] = &rows[words..] else { return words };
    // pandas numbers the columns that have no names.
    let numbers = || row.cells.iter().filter(|cell| is_number(cell));
    let counts_up = numbers().zip(0..).all(|(cell, number)| *cell == number.to_string());
    let fractions = next.cells.iter().any(|cell| is_number(cell) && whole_number(cell).is_none());
    let numbered = counts_up && numbers().count() >= if fractions { 4 } else { 8 };
    let named = is_named(row) && !is_named(next) && values(row) < values(next)
        || row.position("label").is_some();
    if words == 0 && (numbered || values(row) * 2 < values(next)) || named {
        words + 1
    } else {
        words
    }
}

/// The column of labels, given that `width` columns hold features or labels.
fn label_column(
    header: Option<&Row>,
    first: &Row,
    width: usize,
    options: &DataOptions,
    notes: &mut Vec<String>,
) -> Result<Option<usize>> {
    let last = first.cells.len() - 1;
    let chosen = options.label_column.as_deref().map(|name| chosen_column(name, header, last + 1));
    match chosen {
        // The flag may be meant for the labels file.
        Some(Err(_)) if options.labels.is_some() => {}
        Some(column) => return column.map(Some),
        None => {}
    }
    if let Some(header) = header
        && let Some(column) = header.position("label")
    {
        if header.cells.iter().filter(|cell| **cell == header.cells[column]).count() > 1 {
            bail!("two columns are named 'label': choose one by number with --label-column");
        }
        return Ok(Some(column));
    }
    let announced = header.and_then(label_heading);
    let all_features =
        options.features.map_or(options.labels.is_some(), |features| features == width);
    if all_features && announced != Some(last) && is_value(&first.cells[last]) {
        if options.labels.is_none() {
            notes.push(format!(
                "the table's {width} columns are all taken as features, so there are no labels: \
                 --label-column or --labels gives them"
            ));
        }
        return Ok(None);
    }
    if options.labels.is_none() && announced != Some(last) {
        notes.push(format!(
            "the labels are taken from the last column, {}: --label-column chooses another",
            describe(header, last)
        ));
    }
    Ok(Some(last))
}

fn describe(header: Option<&Row>, column: usize) -> String {
    match header {
        Some(header) => format!("column {}", excerpt(&header.cells[column])),
        None => format!("column {}", column + 1),
    }
}

#[derive(Debug)]
struct Rows {
    path: PathBuf,
    width: usize,
    values: Vec<f64>,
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

    fn decode(&self, _: usize, bytes: Vec<u8>) -> Result<Sample> {
        Tensor::from_bytes(ElementType::Float64, &[self.width], &bytes).map(Sample::Row)
    }

    fn files(&self) -> Vec<PathBuf> {
        vec![self.path.clone()]
    }
}
