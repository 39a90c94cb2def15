//! A labels file that names each case's file.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use boardcheck_settings::LABEL_COLUMN;
use itertools::Itertools;

use super::csv_header::{counts_up, header_among};
use super::finder::Finder;
use super::folder::has_case_extension;
use super::ids::{is_id, is_unnamed};
use super::label::{Given, Label};
use super::label_columns::{LabelColumns, label_heading};
use super::truth::Truth;
use super::{Request, cannot_read, ensure_few, extension, idx, labels_json};
use crate::text::{self, Row, TextTable, excerpt, is_number, unquote};

/// Lines from which the form of a file is told.
const SAMPLE_LINES: usize = 50;
const FILE_HEADINGS: [&str; 6] = ["file", "filename", "file_name", "path", "image", "name"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListedFile {
    pub file: String,
    pub label: Label,
    /// Whether the list says that the file is no test case.
    pub is_training: bool,
}

impl ListedFile {
    pub fn new(file: String, mut label: Label) -> Self {
        if matches!(&label.given, Given::Text(text) if text.is_empty()) {
            label.given = Given::Missing(file.clone());
        }
        Self { file, label, is_training: false }
    }
}

pub fn truth(path: &Path, entries: Vec<ListedFile>) -> Truth {
    Truth::of_lines(path, entries.into_iter().map(|entry| entry.label).collect())
}

/// The file in which Hugging Face, Edge Impulse or MLPerf Tiny keeps the labels of `folder`.
pub fn in_folder(folder: &Path, request: &Request) -> Result<Option<PathBuf>> {
    let key = request.label_column.as_deref();
    for name in ["metadata.jsonl", "metadata.csv", "info.labels", "y_labels.csv"] {
        let path = folder.join(name);
        // Metadata may as well hold captions, or anything else.
        let has_labels = match name {
            _ if !path.is_file() => false,
            "metadata.jsonl" if key.is_none() => labels_json::heads_labels(&text::read(&path)?)
                .with_context(|| cannot_read(&path))?,
            "metadata.csv" if key.is_none() => heads_labels(&text::read(&path)?, request),
            _ => true,
        };
        if has_labels {
            return Ok(Some(path));
        }
    }
    Ok(None)
}

fn heads_labels(text: &str, request: &Request) -> bool {
    let rows = TextTable::new(text).rows().take(SAMPLE_LINES).flatten().collect_vec();
    rows.split_first().is_some_and(|(header, rows)| {
        let all = (0..header.cells.len()).collect_vec();
        let indicators = LabelColumns::indicators(&all, Some(header), rows, &request.model);
        label_heading(header).is_some() || indicators.is_some()
    })
}

/// The entries of a file that names the cases' files, or `None` if it holds labels alone.
pub fn by_file(path: &Path, finder: &Finder, request: &Request) -> Result<Option<Vec<ListedFile>>> {
    if extension(path) == "npy" || idx::holds_labels(path) {
        return Ok(None);
    }
    let text = text::read(path)?;
    let entries = match &*extension(path) {
        "jsonl" | "ndjson" => match labels_json::parse_lines(&text, request) {
            Ok(None) => Err(anyhow!("no line has a \"label\": name the key with {LABEL_COLUMN}")),
            other => other,
        },
        "labels" if text.trim_start().starts_with('{') => {
            labels_json::parse_edge_impulse(&text).map(Some)
        }
        _ => parse(&text, finder, request),
    };
    entries.with_context(|| cannot_read(path))
}

pub fn parse(text: &str, finder: &Finder, request: &Request) -> Result<Option<Vec<ListedFile>>> {
    ensure_few(text::lines(text).count(), "lines")?;
    let names_file = |(_, line): &(usize, &str)| split_line(line, finder).is_some();
    let sample = text::lines(text).take(SAMPLE_LINES).collect_vec();
    let named = sample.iter().filter(|line| names_file(line)).count();
    let table = TextTable::new(text);
    let rows: Vec<Row> = table.rows().take(SAMPLE_LINES).flatten().collect();
    // A few lines with a comma or a tab make no table of a list.
    if rows.len() >= named
        && let Some(files) = file_column(&rows, finder)
    {
        return from_table(&table, files, finder, request).map(Some);
    }
    if named * 2 < sample.len().max(1) && !sample.last().is_some_and(names_file) {
        return Ok(None);
    }
    let entries = text::lines(text).filter(|(_, line)| !line.starts_with("# "));
    let entries = entries.skip_while(|line| !names_file(line) && !ends_in_number(line.1));
    let entries = entries.map(|(line, words)| {
        let (file, label) = split_line(words, finder).with_context(|| {
            format!("line {line}: {} is not a file's name and a label", excerpt(words))
        })?;
        Ok(ListedFile::new(file, Label::of_text(label, line)))
    });
    entries.collect::<Result<_>>().map(Some)
}

/// The first column, of several, that holds mostly file names.
fn file_column(rows: &[Row], finder: &Finder) -> Option<usize> {
    let first = rows.first().filter(|row| row.cells.len() > 1)?;
    let columns = || (0..first.cells.len()).filter(|&at| Some(at) != first.position("label"));
    let mostly = |at: usize, is_file: &dyn Fn(&str) -> bool| {
        rows.iter().filter(|row| is_file(&row.cells[at])).count() * 2 >= rows.len()
    };
    // pandas numbers the rows in a first column without a heading, and files may be numbered too.
    let are_row_numbers = |at: usize| {
        first.cells[at].is_empty() && rows[1..].iter().all(|row| is_number(&row.cells[at]))
    };
    (columns().find(|&at| mostly(at, &|cell| has_case_extension(cell)))).or_else(|| {
        columns().find(|&at| !are_row_numbers(at) && mostly(at, &|cell| finder.knows(cell)))
    })
}

/// Tells an entry with a mistyped file name from a title.
fn ends_in_number(line: &str) -> bool {
    line.split_whitespace()
        .collect_tuple()
        .is_some_and(|(file, label)| file.contains('.') && is_number(label))
}

/// Splits `file label`, where both may hold spaces.
fn split_line(line: &str, finder: &Finder) -> Option<(String, String)> {
    let gaps =
        || line.match_indices([' ', '\t']).take(SAMPLE_LINES).map(|(at, _)| line.split_at(at));
    let parts = |(file, label)| (unquote(file), unquote(label));
    let with_extension =
        || gaps().chain([(line, "")]).map(parts).filter(|(file, _)| has_case_extension(file));
    (with_extension().find(|(file, _)| finder.knows(file)))
        .or_else(|| with_extension().next())
        .or_else(|| gaps().map(parts).find(|(file, _)| finder.knows(file)))
}

fn from_table(
    table: &TextTable,
    files: usize,
    finder: &Finder,
    request: &Request,
) -> Result<Vec<ListedFile>> {
    if let Some(row) = table.titles().iter().find(|row| row.cells.iter().any(has_case_extension)) {
        bail!("line {} names an image, but does not have the other rows' columns", row.line);
    }
    let rows: Vec<Row> = table.rows().try_collect()?;
    let is_entry = |row: &Row| {
        let file = &row.cells[files];
        // Numbers mark an entry whose file is mistyped, unless they are pandas' headings.
        let numbers = || row.cells.iter().filter(|cell| is_number(cell));
        let is_heading =
            is_unnamed(file) || is_id(file) || FILE_HEADINGS.contains(&&*file.to_lowercase());
        has_case_extension(file)
            || finder.knows(file)
            || numbers().count() > 0 && !(is_heading && counts_up(numbers()))
    };
    let (above, rows) = rows.split_at(rows.iter().position(is_entry).unwrap_or(0));
    let headed = above.iter().filter(|row| !row.cells[files].is_empty());
    let header = header_among(headed, request).or(above.last());
    let stated = request.label_column.as_deref();
    let labels = LabelColumns::beside(&[files], header, rows, stated, &request.model)?;
    let entry = |row: &Row| Ok(ListedFile::new(row.cells[files].clone(), labels.label(row)?));
    rows.iter().map(entry).collect()
}
