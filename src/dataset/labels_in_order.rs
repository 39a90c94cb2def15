//! A labels file that names no files: a label for each case in order, or by the cases' ids.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::csv_header::{counts_up, label_position};
use super::ids::{Ids, is_unnamed, may_be_id};
use super::label::Label;
use super::label_columns::{HEADINGS, LabelColumns};
use super::label_headings::Heading;
use super::truth::Truth;
use super::{Request, arrays, cannot_read, ensure_few, extension, idx};
use crate::text::{self, Row, TextTable, is_number, unquote, whole_number};

/// One label for each of `count` cases, which may have `ids`.
pub fn read(path: &Path, count: usize, ids: &[Ids], request: &Request) -> Result<Truth> {
    let truth = if extension(path) == "npy" {
        arrays::read_labels(path)
    } else if idx::holds_labels(path) {
        idx::read_labels(path)
    } else {
        parse(&text::read(path)?, count, ids, request).map(|labels| Truth::of_lines(path, labels))
    };
    truth.with_context(|| cannot_read(path))?.for_cases(count)
}

/// The cells of the first row of the labels file, if that is a table.
pub fn headings(path: &Path) -> Vec<String> {
    let text = text::read(path).unwrap_or_default();
    let first = TextTable::new(&text).rows().next().and_then(Result::ok);
    first.map(|row| row.cells).filter(|cells| cells.len() > 1).unwrap_or_default()
}

/// The labels, without a title or header if that leaves `count` of them.
pub fn parse(text: &str, count: usize, ids: &[Ids], request: &Request) -> Result<Vec<Label>> {
    ensure_few(text::lines(text).count(), "lines")?;
    if let Some(labels) = from_table(&TextTable::new(text), count, ids, request)? {
        return Ok(labels);
    }
    let mut lines = text::lines(text).map(|(place, line)| (place, unquote(line))).collect_vec();
    let words = lines.iter().take_while(|(_, line)| !is_number(line)).count();
    let is_heading = |line: &str| {
        let mut names = HEADINGS.iter().copied().chain(request.label_column.as_deref());
        names.any(|name| line.eq_ignore_ascii_case(name))
    };
    let excess = lines.len().saturating_sub(count);
    // pandas heads a Series that has no name with 0.
    let is_series =
        excess == 1 && lines[0].1 == "0" && lines[1..].iter().all(|(_, line)| !is_number(line));
    // A header must not stand in for a missing label.
    if excess > 0 && (words == excess || is_series || is_heading(&lines[excess - 1].1)) {
        lines.drain(..excess);
    }
    Ok(lines.into_iter().map(|(place, line)| Label::of_text(line, place)).collect())
}

/// The labels in a table of several columns, or `None` if the text is a list of lines.
fn from_table(
    table: &TextTable,
    count: usize,
    ids: &[Ids],
    request: &Request,
) -> Result<Option<Vec<Label>>> {
    let is_key = |cell: &String| {
        is_unnamed(cell)
            || may_be_id(cell)
            || ids.iter().any(|ids| ids.heading == cell.to_lowercase())
    };
    let heads = |row: &Row| label_position(row, request).is_some();
    // A row of group headings may stand above the header.
    let start = table.rows().take(2).flatten().collect_vec();
    let is_wordy = |row: &Row| !row.cells.iter().any(|cell| is_number(cell));
    let above = usize::from(
        matches!(&start[..], [group, next] if is_wordy(group) && !heads(group) && heads(next)),
    );
    let Some(Ok(first)) = table.rows().nth(above) else { return Ok(None) };
    let width = first.cells.len();
    let is_headed = heads(&first) || first.cells.iter().any(is_key);
    let rows: Vec<Row> = match table.rows().skip(above).try_collect() {
        _ if width < 2 => return Ok(None),
        Err(error) if is_headed => return Err(error),
        Err(_) => return Ok(None),
        Ok(rows) => rows,
    };
    let all = (0..width).collect_vec();
    let are_indicators = |rows| {
        LabelColumns::indicators(&all, None, rows, &request.model)
            .is_some_and(|found| found.columns() == all)
    };
    // Lists of class indices would hardly each start with another.
    let are_numbered = |rows: &[Row]| {
        let numbers = || rows.iter().map(|row| whole_number(&row.cells[0]));
        let lists = request.model.multi_label && ids.is_empty();
        !lists && numbers().all(|number| number.is_some()) && numbers().all_unique()
    };
    let is_header = is_headed
        || rows.len() == count + 1
            && (counts_up(&first.cells) || is_wordy(&first))
            && (are_indicators(&rows[1..]) || are_numbered(&rows[1..]));
    let (header, rows) = if is_header { (Some(&first), &rows[1..]) } else { (None, &rows[..]) };

    let mut keys = header.iter().flat_map(|row| row.cells.iter().positions(is_key)).collect_vec();
    if keys.is_empty() && !are_indicators(rows) {
        if header.is_none() && !are_numbered(rows) {
            return Ok(None);
        }
        let labels = header.and_then(|row| label_position(row, request));
        let key = usize::from(labels == Some(0));
        // A second column of labels or predictions is no column of ids.
        let holds_labels = labels.is_some() && Heading::of(&first.cells[key]) != Heading::Other;
        keys.extend((!holds_labels).then_some(key));
    }
    // The flag may be meant for the table of features.
    let is_ours = |name: &&str| LabelColumns::chosen(name, header, width).is_ok();
    let stated = request.label_column.as_deref().filter(is_ours);
    let columns = LabelColumns::beside(&keys, header, rows, stated, &request.model)?;
    let labels: Vec<Label> = rows.iter().map(|row| columns.label(row)).try_collect()?;
    keys.retain(|&at| !columns.contains(at));
    let ids_in = |at: usize| {
        Ids::new(header.map(|row| &*row.cells[at]), rows.iter().map(|row| row.cells[at].clone()))
    };
    matched(labels, &keys.into_iter().map(ids_in).collect_vec(), ids, header.is_some()).map(Some)
}

/// `labels`, whose ids are `keys`, in the order of the cases, whose ids are `ids`.
fn matched(labels: Vec<Label>, keys: &[Ids], ids: &[Ids], has_header: bool) -> Result<Vec<Label>> {
    let mut pairs = ids.iter().cartesian_product(keys).collect_vec();
    // Columns with names say more than row numbers do, which start anew in each table.
    let are_named = pairs.iter().any(|(ids, keys)| ids.are_named() && keys.are_named());
    if are_named {
        pairs.retain(|(ids, keys)| ids.are_named() && keys.are_named());
    }
    let alike = pairs.iter().filter(|(ids, keys)| ids.heading == keys.heading);
    if let Some((ids, keys)) = alike.min_by_key(|(ids, _)| ids.heading.is_empty()) {
        return ids.join(keys, &labels);
    }
    for (ids, keys) in &pairs {
        let Ok(joined) = ids.join(keys, &labels) else { continue };
        let fits_both_ways = has_header
            && (ids.count_rows() || keys.count_rows())
            && joined.len() == labels.len()
            && joined != labels;
        ensure!(
            !fits_both_ways,
            "one table has ids and the other only row numbers, which may or may not be those ids: \
             head both columns 'id' to join them, or remove the labels' column to pair them in order"
        );
        return Ok(joined);
    }
    // Labels in their own order would not fit features in another, so the missing id is reported.
    let shuffled = pairs.iter().find(|(ids, _)| are_named && ids.first_out_of_turn().is_some());
    if let Some((ids, keys)) = shuffled {
        return ids.join(keys, &labels);
    }
    // Ids out of order would pair labels with the wrong cases.
    match keys.iter().map(Ids::first_out_of_turn).min().flatten() {
        Some(row) => bail!(
            "line {} has neither the name of a file in the data folder, an id that the features \
             have, nor the next row number: if the labels are in the cases' order, remove their ids",
            labels[row].place
        ),
        None => Ok(labels),
    }
}
