//! Parses lists of class names: plain lines, `index name`, `synset words`, tables, JSON and Python.

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::label_columns::HEADINGS;
use crate::limits;
use crate::text::{self, Row, TextTable, excerpt, in_index_order, unquote, whole_number};

const SEPARATORS: [char; 6] = [' ', '\t', ':', ',', ';', '='];

const NAME_HEADINGS: [&str; 7] =
    ["name", "class_name", "display_name", "names", "class_names", "classes", "synset"];

const INDEX_HEADINGS: [&str; 13] = [
    "class_id",
    "classid",
    "class_index",
    "class_idx",
    "label_id",
    "label_index",
    "label_idx",
    "id",
    "index",
    "idx",
    "label",
    "class",
    "target",
];

/// A line's number and text.
type TextLine<'a> = (usize, &'a str);

/// What one class is called.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClassName {
    /// One name, or synonyms with commas between them.
    pub text: String,
    /// A synset id, or the words after a number that may be an index.
    alias: Option<String>,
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
                Self { text, alias: Some(id.into()), index: None }
            }
            _ => Self { text: whole, alias: None, index: None },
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
        synonyms.chain(self.alias.as_deref()).filter(|key| !key.is_empty())
    }
}

/// A leading WordNet id such as `n01440764`, and the rest.
pub fn split_synset(text: &str) -> Option<(&str, &str)> {
    let digits = text.strip_prefix('n')?.bytes().take_while(u8::is_ascii_digit).count();
    (digits == 8).then(|| text.split_at(9))
}

/// The names in class order. `count`, the number expected, only serves to recognize a header.
pub fn parse(text: &str, count: usize, notes: &mut Vec<String>) -> Result<Vec<ClassName>> {
    ensure!(
        text.len() <= limits::CLASS_NAMES_BYTES,
        "it is larger than the limit of {} MiB for class names",
        limits::CLASS_NAMES_BYTES >> 20
    );
    let lines = text::lines(text).take(2 * limits::CLASSES).collect_vec();
    if let Some(literal) = literal_in(text, lines.len()) {
        return Ok(indexed(text::listed_names(&text::literal(literal)?)?));
    }
    if let [(_, line)] = lines[..]
        && line.split([',', ';', '\t']).count() == count
    {
        return Ok(line.split([',', ';', '\t']).map(|name| ClassName::new(name.trim())).collect());
    }
    from_table(text, count)?.map_or_else(|| from_lines(&lines, count, notes), Ok)
}

/// The list or dictionary that `text` holds, perhaps as an assignment.
fn literal_in(text: &str, lines: usize) -> Option<&str> {
    let is_variable =
        |name: &str| name.trim().chars().all(|letter| letter.is_alphanumeric() || letter == '_');
    let assigned = text.split_once('=').filter(|(name, _)| is_variable(name));
    let literal = assigned.map_or(text, |(_, value)| value);
    // A name such as `[unknown]` starts no list.
    let starts_list = |rest: &str| {
        ["\"", "'", "[", "u'", "np."].iter().any(|start| rest.trim_start().starts_with(start))
            || lines == 1
    };
    let start = literal.trim_start();
    (start.starts_with('{') || start.strip_prefix(['[', '(']).is_some_and(starts_list))
        .then_some(literal)
}

fn indexed(names: Vec<(Option<usize>, String)>) -> Vec<ClassName> {
    names.into_iter().map(|(index, name)| ClassName { index, ..ClassName::new(&name) }).collect()
}

pub fn from_lines(
    lines: &[TextLine],
    count: usize,
    notes: &mut Vec<String>,
) -> Result<Vec<ClassName>> {
    for split in [leading_index, trailing_index] {
        let titles =
            lines.iter().rposition(|(_, line)| split(line).is_none()).map_or(0, |at| at + 1);
        let entries = lines[titles..].iter().filter_map(|(_, line)| split(line)).collect_vec();
        // `1 star`, `2 stars` and `20 km/h` are names.
        let are_indices = entries.iter().any(|&(index, _)| index <= 1)
            && entries.iter().all(|&(index, _)| index <= count.max(entries.len()))
            && entries.iter().map(|(_, name)| name).unique().count() * 4 > entries.len() * 3;
        if are_indices && (titles == 0 || entries.len() >= count) {
            let lines = &lines[titles..];
            let has_zero = entries.iter().any(|&(index, _)| index == 0);
            let is_spaced = |((_, line), (index, name)): (&TextLine, &(usize, &str))| {
                *line == format!("{index} {name}")
            };
            if !has_zero && lines.iter().zip(&entries).all(is_spaced) {
                return Ok(numbered_from_one(lines, &entries, notes));
            }
            let entries = entries.into_iter().map(|(index, name)| (index, name.to_owned()));
            return Ok(indexed(in_index_order(entries.collect())?));
        }
    }
    let (above, names) = lines.split_at(lines.len().saturating_sub(count));
    let is_header = |&(number, line): &TextLine| {
        let is_heading = |cell: &str| {
            let cell = unquote(cell).to_lowercase().replace(' ', "_");
            HEADINGS.iter().chain(&NAME_HEADINGS).contains(&&*cell)
        };
        let stands_apart = names.first().is_some_and(|first| first.0 > number + 1)
            && names.iter().tuple_windows().all(|(a, b)| a.0 + 1 == b.0);
        // pandas heads a Series that has no name with 0.
        let is_series = line == "0" && names.iter().all(|(_, name)| index(name).is_none());
        line.starts_with("# ")
            || is_series
            || stands_apart
            || line.split([',', ';', '\t']).any(is_heading)
    };
    let names = if above.last().is_some_and(is_header) { names } else { lines };
    Ok(names.iter().map(|(_, line)| ClassName::new(line)).collect())
}

/// `1 ash` may be an index and a name, but `1 dollar` is a name. So the lines stay whole and in
/// their order, and only if they count up do the words alone mean the class too.
fn numbered_from_one(
    lines: &[TextLine],
    entries: &[(usize, &str)],
    notes: &mut Vec<String>,
) -> Vec<ClassName> {
    let counts_up = entries.iter().zip(1..).all(|(&(index, _), place)| index == place);
    if !counts_up {
        notes.push(format!(
            "class names such as {} are taken whole and in their order: if the numbers are indices, \
             put a colon after each",
            excerpt(lines[0].1)
        ));
    }
    let name = |(&(_, line), &(index, words)): (&TextLine, &(usize, &str))| match counts_up {
        true if split_synset(words).is_some() || words.contains(',') => {
            ClassName { index: Some(index), ..ClassName::new(words) }
        }
        true => ClassName { text: line.into(), alias: Some(words.into()), index: Some(index) },
        false => ClassName::new(line),
    };
    lines.iter().zip(entries).map(name).collect()
}

/// The names under a heading such as `name` in a table of three or more columns, in the order of
/// its column of indices.
fn from_table(text: &str, count: usize) -> Result<Option<Vec<ClassName>>> {
    let table = TextTable::new(text);
    let mut rows = table.rows();
    let Some(Ok(header)) = rows.next() else { return Ok(None) };
    let mut headed =
        NAME_HEADINGS.iter().chain(&HEADINGS).filter_map(|name| header.position(name)).peekable();
    if header.cells.len() < 3 || headed.peek().is_none() {
        return Ok(None);
    }
    let rows: Vec<Row> = rows.try_collect()?;
    let indices =
        |at: usize| rows.iter().map(|row| index(&row.cells[at])).collect::<Option<Vec<_>>>();
    let Some(column) = headed.clone().find(|&at| indices(at).is_none()).or(headed.next()) else {
        return Ok(None);
    };
    let names = rows.iter().map(|row| row.cells[column].clone());
    let others = |at: usize| indices(at).filter(|_| at != column);
    let by_heading =
        INDEX_HEADINGS.iter().filter_map(|name| header.position(name)).find_map(others);
    let from_zero = |indices: &Vec<usize>| indices.iter().copied().sorted().eq(0..rows.len());
    let unheaded =
        || (0..header.cells.len()).filter_map(others).find(from_zero).or_else(|| others(0));
    // Ids with gaps, as COCO has them, only give the order.
    let have_gaps =
        |ids: &[usize]| rows.len() == count && ids.is_sorted() && ids.last() > Some(&count);
    Ok(Some(match by_heading.or_else(unheaded).filter(|ids| !have_gaps(ids)) {
        Some(indices) => indexed(in_index_order(indices.into_iter().zip(names).collect())?),
        None => names.map(|name| ClassName::new(&name)).collect(),
    }))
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
