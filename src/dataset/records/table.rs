//! Records with a column for each feature, which are read as a CSV file's would be.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::cells::{Cells, Column, Kind};
use super::{Records, Within, labels};
use crate::dataset::csv_columns::TableHead;
use crate::dataset::label::BY_PYTHON;
use crate::dataset::label_columns::truth_value;
use crate::dataset::{Cases, Request, csv_rows, packed_cells};
use crate::text::{self, Row, excerpt};

/// How pandas heads an index that has no name.
const UNNAMED_INDEX: &str = "__index_level_";

pub fn cases(records: &Records, request: &Request, notes: &mut Vec<String>) -> Result<Cases> {
    let order = table_columns(&records.columns, request, notes);
    let column = |at: usize| &records.columns[order[at]];
    let (cells, count) = (records.read(&order)?, records.shards.len());
    let heading = |at| match column(at).name.starts_with(UNNAMED_INDEX) {
        true => String::new(),
        false => column(at).name.clone(),
    };
    let header = Row { line: 0, cells: (0..order.len()).map(heading).collect() };
    let row = |line| Row { line, cells: cells.iter().map(|cells| cells.text(line)).collect() };
    let rows = (0..count.min(10)).map(row).collect_vec();
    packed_cells::ensure_none(&rows[0], request)?;
    ensure!(
        order.len() > 1
            || order.iter().any(|&at| !labels::is_announced(&records.columns[at], request)),
        "none of its columns, {}, holds images, clips, tensors or features",
        excerpt(&records.columns.iter().map(|it| &it.name).join(", "))
    );
    let start = TableHead { header: Some(&header), rows: &rows, request };
    let columns = start.columns(notes)?;

    let width = columns.features.len();
    ensure!(
        records.are_in_order
            || columns.are_named
            || width == 1
            || request.features() != Some(width),
        "its keys have no order, and the model does not name its features: keep them in one list \
         of floats, or {BY_PYTHON}"
    );
    let mut values = Vec::new();
    values.try_reserve_exact(count * width).context("there is no memory for its numbers")?;
    values.resize(count * width, 0.0);
    for (feature, &at) in columns.features.iter().enumerate() {
        // Without a model the data is only listed.
        let is_text = request.model.is_text(feature)
            || request.features().is_none() && !column(at).is_one_number();
        for (index, value) in values[feature..].iter_mut().step_by(width).enumerate() {
            *value = match is_text {
                true => text::number_for(&cells[at].text(index)) as f64,
                false => number_in(&cells[at], index)
                    .with_context(|| start.describe(at))
                    .with_context(|| Within::case(&records.shards, index))?,
            };
        }
    }
    let chosen = columns.labels.as_ref().map_or(&[][..], |labels| labels.columns());
    let (of_labels, label_cells): (Vec<_>, Vec<_>) =
        chosen.iter().map(|&at| (order[at], cells[at].clone())).unzip();
    let truth = labels::truth(records, &of_labels, &label_cells, request, notes)?;
    let cases =
        csv_rows::features(start, &columns, values, &|| Box::new((0..count).map(row)), &number)?;
    Ok(Cases { truth, names: records.names(), ..cases })
}

/// The columns that a CSV file of the records would have. pandas stores its index last.
fn table_columns(columns: &[Column], request: &Request, notes: &mut Vec<String>) -> Vec<usize> {
    let by_name = request.model.columns().unwrap_or_default();
    let (mut indices, mut others, mut skipped) = (Vec::new(), Vec::new(), Vec::new());
    for (at, column) in columns.iter().enumerate() {
        let is_wanted = labels::is_announced(column, request) || by_name.contains(&&*column.name);
        let is_index = column.is_index || column.name.starts_with(UNNAMED_INDEX);
        match column.kind {
            Kind::Other => skipped.push(at),
            _ if is_wanted => others.push(at),
            _ if is_index && request.labels.is_some() && indices.is_empty() => indices.push(at),
            Kind::Binary => skipped.push(at),
            _ if is_index || column.is_list => skipped.push(at),
            _ => others.push(at),
        }
    }
    if !skipped.is_empty() {
        let names = skipped.iter().take(12).map(|&at| excerpt(&columns[at].name)).join(", ");
        notes.push(format!("an index, times, lists and bytes are no features, so these columns are skipped: {names}"));
    }
    [indices, others].concat()
}

fn number_in(cells: &Cells, row: usize) -> Result<f64> {
    cells.number(row).map_or_else(|| number(&cells.text(row)), Ok)
}

fn number(cell: &str) -> Result<f64> {
    ensure!(!cell.is_empty(), "the value is missing: fill it in, or save the column as floats");
    let number = truth_value(cell).or(cell.parse().ok());
    number.with_context(|| format!("{} is not a number", excerpt(cell)))
}
