//! What a page is built of, as plain data for the template. The template escapes all text.

use serde::Serialize;

use super::filter::Filter;
use crate::report::figures::Row;
pub use crate::report::terminal::capped;

/// Plots past this many are folded away.
const OPEN_PLOTS: usize = 6;

#[derive(Debug, Serialize)]
pub struct Section {
    /// What kind of result it shows.
    pub topic: &'static str,
    pub title: String,
    pub blocks: Vec<Block>,
}

#[derive(Debug, Serialize)]
#[serde(tag = "kind", content = "body", rename_all = "lowercase")]
pub enum Block {
    Heading(String),
    /// A section's finding.
    Lead(String),
    Text(String),
    List(Vec<String>),
    Filter(Filter),
    /// Something that the reader should not miss.
    Note(String),
    Facts(Vec<(&'static str, String)>),
    Tiles(Vec<Tile>),
    Table(Table),
    Figures(Vec<Figure>),
    Gallery(Vec<Card>),
    Folded {
        title: String,
        blocks: Vec<Block>,
    },
}

impl Block {
    pub fn folded(title: impl Into<String>, blocks: Vec<Self>) -> Self {
        Self::Folded { title: title.into(), blocks }
    }

    /// Plots under a heading, or nothing if there are none.
    pub fn figures(heading: &str, mut figures: Vec<Figure>) -> Vec<Self> {
        if figures.is_empty() {
            return Vec::new();
        }
        let more = figures.split_off(figures.len().min(OPEN_PLOTS));
        let mut blocks = vec![Self::Heading(heading.into()), Self::Figures(figures)];
        if !more.is_empty() {
            blocks.push(Self::folded(format!("{} more", more.len()), vec![Self::Figures(more)]));
        }
        blocks
    }
}

/// A headline figure.
#[derive(Debug, Serialize)]
pub struct Tile {
    pub label: &'static str,
    pub value: String,
    pub detail: String,
}

/// A drawn plot.
#[derive(Debug, Serialize)]
pub struct Figure {
    pub title: String,
    /// Markup from the plotting library, which escapes the text in it.
    pub svg: String,
    /// Each series's CSS colour and name.
    pub legend: Vec<(String, String)>,
}

/// A case with its picture and its best classes.
#[derive(Debug, Serialize)]
pub struct Card {
    pub title: String,
    /// A `data:` URL in base64.
    pub picture: Option<String>,
    pub remark: String,
    /// A caption, and classes with their scores.
    pub rankings: Vec<(&'static str, Vec<(Cell, String)>)>,
}

#[derive(Debug, Serialize)]
pub struct Table {
    /// Its class in the page.
    name: &'static str,
    columns: Vec<Cell>,
    rows: Vec<Vec<Cell>>,
}

impl Table {
    /// Every row has the same columns, each a title and a cell. The `hidden` ones are left out.
    pub fn block<Title: AsRef<str>>(
        name: &'static str,
        rows: impl IntoIterator<Item = Vec<(Title, Cell)>>,
        hidden: &[&str],
    ) -> Block {
        let mut table = Self { name, columns: Vec::new(), rows: Vec::new() };
        for mut row in rows {
            row.retain(|(title, _)| !hidden.contains(&title.as_ref()));
            if table.rows.is_empty() {
                let title = |(title, cell): &(Title, Cell)| Cell {
                    is_number: cell.is_number,
                    ..Cell::text(title.as_ref())
                };
                table.columns = row.iter().map(title).collect();
            }
            table.rows.push(row.into_iter().map(|(_, cell)| cell).collect());
        }
        Block::Table(table)
    }

    /// The first `text_columns` hold names, and the others figures.
    pub fn of_text(name: &'static str, rows: Vec<Row>, text_columns: usize) -> Block {
        let cell = |(column, (title, text)): (usize, (&'static str, String))| {
            (title, if column < text_columns { Cell::text(text) } else { Cell::number(text) })
        };
        Self::block(
            name,
            rows.into_iter().map(|row| row.into_iter().enumerate().map(cell).collect()),
            &[],
        )
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Cell {
    text: String,
    is_number: bool,
    tone: Option<Tone>,
    /// From 0 to 100, for a heat map or a bar.
    level: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tone {
    Good,
    Bad,
    Quiet,
}

impl Cell {
    pub fn text(text: impl ToString) -> Self {
        Self { text: text.to_string(), ..Self::default() }
    }

    pub fn number(number: impl ToString) -> Self {
        Self { is_number: true, ..Self::text(number) }
    }

    /// A number, or a dash.
    pub fn optional(number: Option<impl ToString>) -> Self {
        number.map_or_else(|| Self::number("-").toned(Tone::Quiet), Self::number)
    }

    pub fn toned(self, tone: impl Into<Option<Tone>>) -> Self {
        Self { tone: tone.into(), ..self }
    }

    pub fn shaded(self, fraction: Option<f64>) -> Self {
        Self {
            level: fraction.map(|fraction| (fraction.clamp(0.0, 1.0) * 100.0).round() as u8),
            ..self
        }
    }
}
