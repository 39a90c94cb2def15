//! What a report is built of. The terminal and the page show the same blocks, and escape all text.

use std::borrow::Cow;

use serde::Serialize;

use super::html::gallery::{Card, Filter, Gallery};
use super::html::plot::Plot;
use super::words::capped;

/// Plots past this many are folded away.
const OPEN_PLOTS: usize = 6;
/// The most classes or cases in a list, in the terminal and on the page.
pub const LISTED: [usize; 2] = [10, 1024];

#[derive(Serialize)]
#[serde(tag = "kind", content = "body", rename_all = "lowercase")]
pub enum Block {
    Heading(String),
    /// A section's finding.
    Lead(String),
    Text(String),
    /// Something that the reader should not miss.
    Note(String),
    List(Vec<String>),
    Facts(Vec<(String, String)>),
    /// Headline figures, each with its name, its value and what more there is to say of it.
    Tiles(Vec<[String; 3]>),
    /// Its class in the page, and rows that have the same columns.
    Table(&'static str, Vec<Vec<Cell>>),
    Plots(Vec<Plot>),
    Gallery(Vec<Card>),
    Filter(Filter),
    Folded(String, Vec<Block>),
}

/// Blocks for the terminal or, with a gallery, for a page. An empty part is left out with its title.
#[derive(Default)]
pub struct Report {
    pub gallery: Option<Gallery>,
    pub blocks: Vec<Block>,
}

impl Report {
    pub fn is_page(&self) -> bool {
        self.gallery.is_some()
    }

    /// The terminal's limit or the page's.
    pub fn most(&self, limits: [usize; 2]) -> usize {
        limits[usize::from(self.is_page())]
    }

    /// Every title may be empty, and then there is no heading.
    pub fn heading(&mut self, text: impl Into<String>) {
        self.blocks.extend(Some(text.into()).filter(|text| !text.is_empty()).map(Block::Heading));
    }

    pub fn text(&mut self, text: impl Into<String>) {
        self.blocks.push(Block::Text(text.into()));
    }

    pub fn notes(&mut self, notes: impl IntoIterator<Item = impl Into<String>>) {
        self.blocks.extend(notes.into_iter().map(|note| Block::Note(note.into())));
    }

    pub fn fact(&mut self, name: &str, value: impl ToString) {
        match (self.blocks.last_mut(), value.to_string()) {
            (_, value) if value.is_empty() => {}
            (Some(Block::Facts(facts)), value) => facts.push((name.into(), value)),
            (_, value) => self.blocks.push(Block::Facts(vec![(name.into(), value)])),
        }
    }

    /// A fact of any number of lines.
    pub fn facts(&mut self, mut name: &str, lines: impl IntoIterator<Item: ToString>) {
        lines.into_iter().for_each(|line| self.fact(std::mem::take(&mut name), line));
    }

    pub fn tile(&mut self, name: &str, value: impl ToString, detail: impl Into<String>) {
        let tile = [name.into(), value.to_string(), detail.into()];
        match self.blocks.last_mut() {
            Some(Block::Tiles(tiles)) => tiles.push(tile),
            _ => self.blocks.push(Block::Tiles(vec![tile])),
        }
    }

    pub fn list(&mut self, title: &str, most: usize, lines: impl ExactSizeIterator<Item = String>) {
        if lines.len() > 0 {
            self.heading(capped(title, most, lines.len()));
            self.blocks.push(Block::List(lines.take(most).collect()));
        }
    }

    pub fn table(&mut self, class: &'static str, title: &str, rows: impl IntoIterator<Item = Row>) {
        let shown = |row: Row| row.into_iter().filter(|cell| !cell.is_hidden).collect();
        let rows: Vec<Row> = rows.into_iter().map(shown).collect();
        if !rows.is_empty() {
            self.heading(title);
            self.blocks.push(Block::Table(class, rows));
        }
    }

    /// Only a page has plots.
    pub fn plots(&mut self, title: &str, plots: impl IntoIterator<Item = Plot>) {
        let mut plots: Vec<Plot> = plots.into_iter().take(self.most([0, usize::MAX])).collect();
        let more = plots.split_off(plots.len().min(OPEN_PLOTS));
        if !plots.is_empty() {
            self.heading(title);
            self.blocks.push(Block::Plots(plots));
        }
        if !more.is_empty() {
            self.fold(&format!("{} more", more.len()), |part| part.blocks.push(Block::Plots(more)));
        }
    }

    /// A part that the page folds away, and that the terminal shows under its title.
    pub fn fold(&mut self, title: &str, describe: impl FnOnce(&mut Self)) {
        let mut part = Self { gallery: self.gallery, blocks: Vec::new() };
        describe(&mut part);
        if self.is_page() && !part.blocks.is_empty() {
            self.blocks.push(Block::Folded(title.into(), part.blocks));
        } else if !part.blocks.is_empty() {
            self.heading(title);
            self.blocks.append(&mut part.blocks);
        }
    }
}

pub type Row = Vec<Cell>;

#[derive(Default, Serialize)]
pub struct Cell {
    pub column: Cow<'static, str>,
    pub text: String,
    pub is_number: bool,
    pub tone: Option<Tone>,
    /// From 0 to 100: the length of a bar or, with a tone, the heat in a heat map.
    pub level: Option<u8>,
    /// The terminal, which has no tones, points at its row.
    pub is_marked: bool,
    is_hidden: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tone {
    Good,
    Bad,
    /// A fault that says nothing about the model.
    Warning,
    Quiet,
}

pub fn text(column: impl Into<Cow<'static, str>>, text: impl ToString) -> Cell {
    Cell { column: column.into(), text: text.to_string(), ..Cell::default() }
}

pub fn number(column: impl Into<Cow<'static, str>>, number: impl ToString) -> Cell {
    Cell { is_number: true, ..text(column, number) }
}

/// A number, or a dash.
pub fn optional(column: &'static str, value: Option<impl ToString>) -> Cell {
    value.map_or_else(|| number(column, "-").toned(Tone::Quiet), |value| number(column, value))
}

impl Cell {
    pub fn toned(self, tone: impl Into<Option<Tone>>) -> Self {
        Self { tone: tone.into(), ..self }
    }

    pub fn shaded(self, fraction: Option<f64>) -> Self {
        Self { level: fraction.map(|part| (part.clamp(0.0, 1.0) * 100.0).round() as u8), ..self }
    }

    pub fn marked_if(self, is_marked: bool) -> Self {
        Self { is_marked, tone: is_marked.then_some(Tone::Bad).or(self.tone), ..self }
    }

    /// The condition must be the same in every row.
    pub fn shown_if(self, is_shown: bool) -> Self {
        Self { is_hidden: !is_shown, ..self }
    }
}
