//! Parses lists of class names: plain lines, `index name`, `synset words` and JSON.

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use serde_json::Value;

use super::labels_file::HEADINGS;
use crate::limits;
use crate::text::{self, Row, Table, excerpt, unquote, whole_number};

const SEPARATORS: [char; 6] = [' ', '\t', ':', ',', ';', '='];

const NAME_HEADINGS: [&str; 7] =
    ["name", "class_name", "display_name", "names", "class_names", "classes", "synset"];

/// A line's number and text.
type Line<'a> = (usize, &'a str);

/// What one class is called.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClassName {
    /// One name, or synonyms with commas between them.
    pub text: String,
    synset: Option<String>,
    /// The index that the list gives it, if any.
    pub index: Option<usize>,
}

impl ClassName {
    pub fn new(line: &str) -> Self {
        let whole = unquote(line);
        match split_synset(line.trim_start_matches('"')) {
            Some((id, words)) if words.trim_start_matches('"').starts_with(SEPARATORS) => {
                let words = words.strip_prefix('"').unwrap_or(words).trim_start_matches(SEPARATORS);
                let text = unquote(words).trim_end_matches('"').to_owned();
                Self { text, synset: Some(id.into()), index: None }
            }
            _ => Self { text: whole, synset: None, index: None },
        }
    }

    pub fn first(&self) -> &str {
        self.text.split(", ").next().unwrap_or_default()
    }

    /// Everything by which a label may call this class.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        // ModelAccuracyTool's lines may start with `id:`.
        let after_id = self.text.split_once(':').map(|(_, words)| words);
        let lists = [self.text.as_str()].into_iter().chain(after_id);
        let synonyms = lists.flat_map(|list| list.split(',').chain([list])).map(str::trim);
        synonyms.chain(self.synset.as_deref()).filter(|key| !key.is_empty())
    }
}

/// A leading WordNet id such as `n01440764`, and the rest.
pub fn split_synset(text: &str) -> Option<(&str, &str)> {
    let digits = text.strip_prefix('n')?.bytes().take_while(u8::is_ascii_digit).count();
    (digits == 8).then(|| text.split_at(9))
}

/// The names in class order. `count`, the number expected, only serves to recognize a header.
pub fn parse(text: &str, count: usize) -> Result<Vec<ClassName>> {
    ensure!(
        text.len() <= limits::CLASS_NAMES_BYTES,
        "it is larger than the limit of {} MiB for class names",
        limits::CLASS_NAMES_BYTES >> 20
    );
    let lines = text::lines(text).take(2 * limits::CLASSES).collect_vec();
    // A name such as `[unknown]` starts no JSON.
    let after_bracket = text.trim_start().strip_prefix('[').map(str::trim_start);
    if text.trim_start().starts_with('{')
        || after_bracket.is_some_and(|rest| rest.starts_with(['"', '\'', '[']) || lines.len() == 1)
    {
        return from_json(&serde_json::from_str(text).context("it is not valid JSON")?);
    }
    if let [(_, line)] = lines[..]
        && line.split([',', ';', '\t']).count() == count
    {
        return Ok(line.split([',', ';', '\t']).map(|name| ClassName::new(name.trim())).collect());
    }
    match name_column(text)? {
        Some(names) => {
            from_lines(&names.iter().map(|(line, name)| (*line, &**name)).collect_vec(), count)
        }
        None => from_lines(&lines, count),
    }
}

pub fn from_lines(lines: &[Line], count: usize) -> Result<Vec<ClassName>> {
    for split in [leading_index, trailing_index] {
        let titles =
            lines.iter().rposition(|(_, line)| split(line).is_none()).map_or(0, |at| at + 1);
        let entries = lines[titles..].iter().filter_map(|(_, line)| split(line)).collect_vec();
        // `1 star`, `2 stars` and `20 km/h` are names.
        let are_indices = entries.iter().any(|&(index, _)| index <= 1)
            && entries.iter().all(|&(index, _)| index <= count.max(entries.len()))
            && entries.iter().map(|(_, name)| name).unique().count() * 4 > entries.len() * 3;
        if are_indices && (titles == 0 || entries.len() >= count) {
            return in_index_order(
                entries.iter().map(|&(index, name)| (index, ClassName::new(name))),
            );
        }
    }
    let (above, names) = lines.split_at(lines.len().saturating_sub(count));
    let is_header = |&(number, line): &Line| {
        let is_heading = |cell: &str| {
            let cell = unquote(cell).to_lowercase().replace(' ', "_");
            HEADINGS.iter().chain(&NAME_HEADINGS).contains(&&*cell)
        };
        let stands_apart = names.first().is_some_and(|first| first.0 > number + 1)
            && names.iter().tuple_windows().all(|(a, b)| a.0 + 1 == b.0);
        line.starts_with("# ") || stands_apart || line.split([',', ';', '\t']).any(is_heading)
    };
    let names = if above.last().is_some_and(is_header) { names } else { lines };
    Ok(names.iter().map(|(_, line)| ClassName::new(line)).collect())
}

/// The names under a heading such as `name` in a table of three or more columns, each behind the
/// index that its row starts with.
fn name_column(text: &str) -> Result<Option<Vec<(usize, String)>>> {
    let table = Table::new(text);
    let mut rows = table.rows();
    let Some(Ok(header)) = rows.next() else { return Ok(None) };
    let column = NAME_HEADINGS.iter().find_map(|heading| header.position(heading));
    let Some(column) = column.filter(|_| header.cells.len() > 2) else { return Ok(None) };
    let name = |row: Row| match index(&row.cells[0]) {
        Some(index) => (row.line, format!("{index} {}", row.cells[column])),
        None => (row.line, row.cells[column].clone()),
    };
    rows.map_ok(name).try_collect().map(Some)
}

fn index(cell: &str) -> Option<usize> {
    usize::try_from(whole_number(&unquote(cell))?).ok()
}

fn leading_index(line: &str) -> Option<(usize, &str)> {
    let (number, name) = line.split_once(SEPARATORS)?;
    Some((index(number)?, name.trim_start_matches(SEPARATORS)))
}

fn trailing_index(line: &str) -> Option<(usize, &str)> {
    let (name, number) = line.rsplit_once(&SEPARATORS[1..])?;
    Some((index(number)?, name))
}

/// Orders names by indices that run from 0 or 1 without a gap.
fn in_index_order(entries: impl Iterator<Item = (usize, ClassName)>) -> Result<Vec<ClassName>> {
    let entries = entries.sorted_by_key(|(index, _)| *index).collect_vec();
    let first = entries.first().map_or(0, |(index, _)| (*index).min(1));
    for (expected, (index, name)) in (first..).zip(&entries) {
        ensure!(*index >= expected, "index {index} has a second name, {}", excerpt(&name.text));
        ensure!(*index == expected, "index {expected} has no name");
    }
    Ok(entries.into_iter().map(|(index, name)| ClassName { index: Some(index), ..name }).collect())
}

fn from_json(json: &Value) -> Result<Vec<ClassName>> {
    let name = |value: &Value| match (value, value.as_array().map(Vec::as_slice)) {
        (Value::String(name), _) => Ok(ClassName::new(name)),
        (Value::Number(name), _) => Ok(ClassName::new(&name.to_string())),
        (_, Some([Value::String(id), Value::String(name)])) => {
            Ok(ClassName { text: name.clone(), synset: Some(id.clone()), index: None })
        }
        _ => bail!("{} is not a class name", excerpt(&value.to_string())),
    };
    let entry = |(key, value): (&String, &Value)| match (value.as_u64(), key.parse()) {
        (Some(index), _) => Ok((usize::try_from(index)?, ClassName::new(key))),
        (None, Ok(index)) => Ok((index, name(value)?)),
        (None, Err(_)) => bail!(
            "the key {} is not a class index: the JSON must be a list of names, an object of indices \
             and names, or have such an object as id2label",
            excerpt(key)
        ),
    };
    match json.get("id2label").unwrap_or(json) {
        Value::Array(names) => names.iter().map(name).collect(),
        Value::Object(names) => {
            names.iter().map(entry).process_results(|entries| in_index_order(entries))?
        }
        _ => bail!("id2label is not an object of indices and names"),
    }
}
