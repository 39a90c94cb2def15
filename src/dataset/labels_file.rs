//! Ground truth in a file of its own: labels with file names, or one label for each case in order.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::folder::has_image_extension;
use super::truth::{Label, Truth};
use super::{DataOptions, arrays, cannot_read, extension, idx};
use crate::limits;
use crate::suggest::did_you_mean;
use crate::text::{self, Row, Table, excerpt, is_number, unquote};

/// Headings of a column of labels, the likeliest first.
pub const HEADINGS: [&str; 10] = [
    "label",
    "labels",
    "class",
    "class_id",
    "classid",
    "class_name",
    "target",
    "category",
    "species",
    "ground_truth",
];

/// Lines from which the form of a file is told.
const SAMPLE_LINES: usize = 50;

/// Tells whether text is the name of a file in the data folder, perhaps without its extension.
pub type Knows<'a> = &'a dyn Fn(&str) -> bool;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub file: String,
    pub label: Label,
}

/// The entries of a file that names images, or `None` if it holds labels alone.
pub fn by_file(path: &Path, knows: Knows, options: &DataOptions) -> Result<Option<Vec<Entry>>> {
    if extension(path) == "npy" || idx::holds_labels(path) {
        return Ok(None);
    }
    parse_by_file(&text::read(path)?, knows, options.label_column.as_deref())
        .with_context(|| cannot_read(path))
}

/// One label for each of `count` cases.
pub fn in_order(path: &Path, count: usize, options: &DataOptions) -> Result<Truth> {
    let truth = if extension(path) == "npy" {
        arrays::read_labels(path)
    } else if idx::holds_labels(path) {
        idx::read_labels(path)
    } else {
        let labels = parse_in_order(&text::read(path)?, count, options.label_column.as_deref());
        labels.map(|labels| Truth::of_lines(path, labels))
    };
    truth.with_context(|| cannot_read(path))?.for_cases(count)
}

pub fn parse_by_file(text: &str, knows: Knows, column: Option<&str>) -> Result<Option<Vec<Entry>>> {
    ensure_short(text)?;
    let names_file = |(_, line): &(usize, &str)| split_line(line, knows).is_some();
    let sample = text::lines(text).take(SAMPLE_LINES).collect_vec();
    let named = sample.iter().filter(|line| names_file(line)).count();
    let table = Table::new(text);
    let rows: Vec<Row> = table.rows().take(SAMPLE_LINES).flatten().collect();
    // A few lines with a comma or a tab make no table of a list.
    if rows.len() >= named
        && let Some(files) = file_column(&rows, &|cell| has_image_extension(cell))
            .or_else(|| file_column(&rows, knows))
    {
        return from_table(&table, files, knows, column).map(Some);
    }
    if named * 2 < sample.len().max(1) && !sample.last().is_some_and(names_file) {
        return Ok(None);
    }
    let entries = text::lines(text).filter(|(_, line)| !line.starts_with("# "));
    let entries = entries.skip_while(|line| !names_file(line) && !ends_in_number(line.1));
    let entries = entries.map(|(line, words)| {
        let (file, label) = split_line(words, knows).with_context(|| {
            format!("line {line}: {} is not an image's name and a label", excerpt(words))
        })?;
        entry(line, file, label)
    });
    entries.collect::<Result<_>>().map(Some)
}

/// The first column, of several, that holds mostly file names.
fn file_column(rows: &[Row], is_file: Knows) -> Option<usize> {
    let first = rows.first().filter(|row| row.cells.len() > 1)?;
    // pandas numbers the rows in a first column without a heading.
    let columns = first.cells.iter().positions(|cell| !cell.is_empty());
    let mut columns = columns.filter(|&at| Some(at) != first.position("label"));
    columns.find(|&at| rows.iter().filter(|row| is_file(&row.cells[at])).count() * 2 >= rows.len())
}

/// Tells an entry with a mistyped file name from a title.
fn ends_in_number(line: &str) -> bool {
    line.split_whitespace()
        .collect_tuple()
        .is_some_and(|(file, label)| file.contains('.') && is_number(label))
}

/// Splits `file label`, where both may hold spaces.
fn split_line(line: &str, knows: Knows) -> Option<(String, String)> {
    let gaps =
        || line.match_indices([' ', '\t']).take(SAMPLE_LINES).map(|(at, _)| line.split_at(at));
    let parts = |(file, label)| (unquote(file), unquote(label));
    let with_extension =
        || gaps().chain([(line, "")]).map(parts).filter(|(file, _)| has_image_extension(file));
    (with_extension().find(|(file, _)| knows(file)))
        .or_else(|| with_extension().next())
        .or_else(|| gaps().map(parts).find(|(file, _)| knows(file)))
}

fn from_table(
    table: &Table,
    files: usize,
    knows: Knows,
    column: Option<&str>,
) -> Result<Vec<Entry>> {
    if let Some(row) = table.titles().iter().find(|row| row.cells.iter().any(has_image_extension)) {
        bail!("line {} names an image, but does not have the other rows' columns", row.line);
    }
    let rows: Vec<Row> = table.rows().try_collect()?;
    let is_entry = |row: &Row| {
        let file = &row.cells[files];
        has_image_extension(file) || knows(file) || row.cells.iter().any(|cell| is_number(cell))
    };
    let (above, rows) = rows.split_at(rows.iter().position(is_entry).unwrap_or(0));
    let (header, width) = (above.last(), rows.first().map_or(0, |row| row.cells.len()));
    let labels = match column {
        Some(name) => chosen_column(name, header, width)?,
        None => (header.and_then(label_heading).filter(|&at| at != files))
            .or_else(|| {
                let unnamed = |at: usize| header.is_some_and(|row| row.cells[at].is_empty());
                (0..width).filter(|&at| at != files && !unnamed(at)).exactly_one().ok()
            })
            .context("several columns could hold the labels: choose one with --label-column")?,
    };
    let entry = |row: &Row| entry(row.line, row.cells[files].clone(), row.cells[labels].clone());
    rows.iter().map(entry).collect()
}

fn entry(line: usize, file: String, label: String) -> Result<Entry> {
    ensure!(!label.is_empty(), "line {line}: {} has no label", excerpt(&file));
    Ok(Entry { file, label: Label { text: label, place: line } })
}

/// The column of `header` whose heading announces labels.
pub fn label_heading(header: &Row) -> Option<usize> {
    HEADINGS.iter().find_map(|heading| header.position(heading))
}

/// The column that `--label-column` means: a heading, or a number from 1.
pub fn chosen_column(name: &str, header: Option<&Row>, width: usize) -> Result<usize> {
    let by_number = || name.parse::<usize>().ok()?.checked_sub(1).filter(|&at| at < width);
    header.and_then(|header| header.position(name)).or_else(by_number).with_context(|| match header
    {
        Some(Row { cells, .. }) => format!(
            "there is no column '{name}' among {}.{}",
            excerpt(&cells.join(", ")),
            did_you_mean(name, cells.iter().map(String::as_str))
        ),
        None => format!(
            "there is no header to find '{name}' in: --label-column also takes 1 to {width}"
        ),
    })
}

/// The labels, without a title or header if that leaves `count` of them.
pub fn parse_in_order(text: &str, count: usize, column: Option<&str>) -> Result<Vec<Label>> {
    ensure_short(text)?;
    let table = Table::new(text);
    let mut rows = table.rows();
    if let Some(Ok(header)) = rows.next()
        && header.cells.len() > 1
        && let Some(at) = column.and_then(|name| header.position(name)).or(label_heading(&header))
    {
        let mut expected = None;
        let label = |row: Result<Row>| {
            let Row { line, mut cells } = row?;
            // Ids out of order would pair labels with the wrong cases.
            let id = text::whole_number(&cells[usize::from(at == 0)]);
            ensure!(
                id.is_some() && id == expected.or(id),
                "line {line} has neither the name of an image in the data folder nor the next row number"
            );
            expected = id.and_then(|id| id.checked_add(1));
            Ok(Label { text: cells.swap_remove(at), place: line })
        };
        return rows.map(label).collect();
    }
    let mut labels: Vec<_> =
        text::lines(text).map(|(place, line)| Label { text: unquote(line), place }).collect();
    let words = labels.iter().take_while(|label| !is_number(&label.text)).count();
    let is_heading = |label: &Label| {
        HEADINGS.iter().copied().chain(column).any(|name| label.text.eq_ignore_ascii_case(name))
    };
    let excess = labels.len().saturating_sub(count);
    // A header must not stand in for a missing label.
    if excess > 0 && (words == excess || is_heading(&labels[excess - 1])) {
        labels.drain(..excess);
    }
    Ok(labels)
}

fn ensure_short(text: &str) -> Result<()> {
    let lines = text::lines(text).count();
    ensure!(lines <= limits::CASES, "it has {lines} lines, and the limit is {}", limits::CASES);
    Ok(())
}
