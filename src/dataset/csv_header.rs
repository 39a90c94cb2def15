//! Tells which rows of a table stand above its data, and which of them is its header.

use std::collections::HashSet;

use boardcheck_settings::HEADER;
use itertools::Itertools;

use super::Request;
use super::ids::may_be_id;
use super::label_columns::{HEADINGS, RARE_HEADINGS, label_heading, truth_value};
use crate::text::{Row, is_number, whole_number};

pub fn is_value(cell: &str) -> bool {
    is_number(cell) || truth_value(cell).is_some()
}

/// Whether `cells` are the headings that pandas gives to columns without names.
pub fn counts_up<'a>(cells: impl IntoIterator<Item = &'a String>) -> bool {
    cells.into_iter().zip(0..).all(|(cell, at)| whole_number(cell) == Some(at))
}

/// The column that `header` heads as `--label-column` says, or else as labels usually are.
pub fn label_position(header: &Row, request: &Request) -> Option<usize> {
    let chosen = request.label_column.as_deref().filter(|name| !is_number(name));
    chosen.and_then(|name| header.position(name)).or_else(|| label_heading(header))
}

/// The header among the rows above the data, which may also hold group headings and units: the
/// row with the most headings that mean something, or else with the most different cells.
pub fn header_among<'a>(
    above: impl DoubleEndedIterator<Item = &'a Row>,
    request: &Request,
) -> Option<&'a Row> {
    let of_labels = HEADINGS.into_iter().chain(RARE_HEADINGS);
    let chosen = request.label_column.iter().flat_map(|names| names.split(','));
    let of_features = request.model.columns().unwrap_or_default();
    let known: HashSet<_> =
        of_labels.chain(chosen).chain(of_features).map(str::to_lowercase).collect();
    above.rev().max_by_key(|row| {
        let cells = || row.cells.iter().filter(|cell| !cell.is_empty());
        // NumPy writes its header as a comment.
        let is_known =
            |cell: &&String| known.contains(&cell.trim_start_matches(['#', ' ']).to_lowercase());
        let named = cells().filter(is_known).unique().count();
        (named, cells().any(|cell| may_be_id(cell)), cells().unique().count())
    })
}

/// How many rows stand above the data.
pub fn count_headers(rows: &[Row], request: &Request, notes: &mut Vec<String>) -> usize {
    let values = |row: &Row| row.cells.iter().filter(|cell| is_value(cell)).count();
    let words = rows.iter().take_while(|row| values(row) == 0).count();
    // Words are then data too.
    if request.model.takes_text() && words > 1 {
        let is_input = |cell: &String| request.model.inputs.iter().any(|it| it.name == *cell);
        let is_headed =
            |row: &Row| label_position(row, request).is_some() || row.cells.iter().any(is_input);
        return usize::from(request.header.unwrap_or_else(|| is_headed(&rows[0])));
    }
    if let Some(has_header) = request.header {
        return if has_header { words.max(1).min(rows.len()) } else { 0 };
    }
    let is_named = |row| label_position(row, request).is_some();
    let [row, next, ..] = &rows[words..] else { return words };
    let named = is_named(row) && !is_named(next) && values(row) < values(next)
        || row.position("label").is_some();
    if named || words == 0 && values(row) * 2 < values(next) {
        return words + 1;
    }
    if words > 0 {
        return words;
    }
    // pandas numbers the columns that have no names, from 0 in each frame that was joined.
    let numbers = row.cells.iter().filter(|cell| is_number(cell));
    let numbers: Option<Vec<usize>> = numbers.map(|cell| cell.parse().ok()).collect();
    let are_headings = |numbers: &Vec<usize>| {
        numbers.first() == Some(&0)
            && numbers.iter().tuple_windows().all(|(a, b)| *b == 0 || *b == a + 1)
    };
    let highest = numbers.filter(are_headings).into_iter().flatten().max();
    let longest = highest.map_or(0, |last| last + 1);
    let fractions = next.cells.iter().any(|cell| is_number(cell) && whole_number(cell).is_none());
    let is_header =
        longest >= if fractions { 3 } else { 8 } || longest >= 2 && row.cells[0].is_empty();
    if longest >= 3 || longest == 2 && fractions {
        let (what, other) = if is_header { ("a header", "no") } else { ("a case", "yes") };
        notes.push(format!(
            "line {} counts up from 0, as pandas heads columns, and is read as {what}: {HEADER} \
             {other} reads it the other way",
            row.line
        ));
    }
    usize::from(is_header)
}
