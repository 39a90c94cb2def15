//! A column of records, and its values.

use std::ops::Range;

use bytes::Bytes;
use itertools::Itertools;

use crate::tensor::ElementType;

/// Longer bytes are no label and no file's name.
const SHORT_TEXT: usize = 255;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    Number(ElementType),
    Text,
    Binary,
    /// Times and the like, which are never read.
    #[default]
    Other,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Column {
    /// A field of a struct is named as in `image.bytes`.
    pub name: String,
    pub kind: Kind,
    pub is_list: bool,
    /// The names that the column's numbers stand for.
    pub classes: Option<Vec<String>>,
    /// What a flat list is to be folded into.
    pub shape: Option<Vec<usize>>,
    /// Whether pandas wrote it as the frame's index.
    pub is_index: bool,
    /// How many values the first row has, and the first of them if that is text or bytes.
    pub first_count: usize,
    pub first_bytes: Bytes,
}

impl Column {
    pub fn new(name: String, kind: Kind, is_list: bool) -> Self {
        Self { name, kind, is_list, first_count: 1, ..Self::default() }
    }

    pub fn is_one_number(&self) -> bool {
        matches!(self.kind, Kind::Number(_)) && !self.is_list
    }

    pub fn learn_from(&mut self, first: &Cells) {
        self.first_count = first.range(0).len();
        let Some(bytes) = first.bytes(0) else { return };
        let is_plain = |text: &str| !text.contains(char::is_control);
        if bytes.len() <= SHORT_TEXT && str::from_utf8(bytes).is_ok_and(is_plain) {
            self.kind = Kind::Text;
        }
        // A slice would keep its whole page in memory.
        self.first_bytes = Bytes::copy_from_slice(&bytes[..bytes.len().min(4096)]);
    }
}

#[derive(Clone, Debug)]
pub enum Items {
    Whole(Vec<i64>),
    Real(Vec<f64>),
    Bytes(Vec<Bytes>),
}

impl Items {
    pub fn len(&self) -> usize {
        match self {
            Self::Whole(all) => all.len(),
            Self::Real(all) => all.len(),
            Self::Bytes(all) => all.len(),
        }
    }
}

/// Rows of one column. A row has any number of items, and a null has none.
#[derive(Clone, Debug)]
pub struct Cells {
    pub items: Items,
    /// Where each row's items end.
    pub ends: Vec<usize>,
    /// The lengths of the lists within a row's list, unless they vary or hold nulls.
    pub inner_shape: Option<Vec<usize>>,
}

impl Cells {
    pub fn empty(kind: Kind) -> Self {
        let items = match kind {
            Kind::Number(ElementType::Float32 | ElementType::Float64) => Items::Real(Vec::new()),
            Kind::Number(_) => Items::Whole(Vec::new()),
            _ => Items::Bytes(Vec::new()),
        };
        Self { items, ends: Vec::new(), inner_shape: None }
    }

    pub fn nulls(kind: Kind, rows: usize) -> Self {
        Self { ends: vec![0; rows], ..Self::empty(kind) }
    }

    pub fn one_row(items: Items) -> Self {
        Self { ends: vec![items.len()], items, inner_shape: Some(Vec::new()) }
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// In bytes, as the limits count them.
    pub fn size(&self) -> u64 {
        let text = match &self.items {
            Items::Bytes(all) => all.iter().map(|bytes| bytes.len() as u64).sum(),
            _ => 0,
        };
        text + 8 * self.items.len().max(self.len()) as u64
    }

    pub fn append(&mut self, more: Self) {
        let start = self.items.len();
        self.ends.extend(more.ends.iter().map(|end| start + end));
        match (&mut self.items, more.items) {
            (Items::Whole(all), Items::Whole(more)) => all.extend(more),
            (Items::Real(all), Items::Real(more)) => all.extend(more),
            // A slice would keep its whole page or record in memory.
            (Items::Bytes(all), Items::Bytes(more)) => {
                all.extend(more.iter().map(|bytes| Bytes::copy_from_slice(bytes)));
            }
            _ => unreachable!("a source gives each column one type"),
        }
    }

    pub fn range(&self, row: usize) -> Range<usize> {
        row.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[row]
    }

    fn only(&self, row: usize) -> Option<usize> {
        self.range(row).exactly_one().ok()
    }

    pub fn bytes(&self, row: usize) -> Option<&Bytes> {
        let Items::Bytes(all) = &self.items else { return None };
        Some(&all[self.only(row)?])
    }

    /// pandas stores NaN as a null.
    pub fn number(&self, row: usize) -> Option<f64> {
        match &self.items {
            Items::Real(_) if self.range(row).is_empty() => Some(f64::NAN),
            Items::Real(all) => Some(all[self.only(row)?]),
            Items::Whole(all) => Some(all[self.only(row)?] as f64),
            Items::Bytes(_) => None,
        }
    }

    pub fn words(&self, row: usize) -> impl Iterator<Item = String> {
        self.range(row).map(|at| match &self.items {
            Items::Whole(all) => all[at].to_string(),
            Items::Real(all) => all[at].to_string(),
            Items::Bytes(all) => String::from_utf8_lossy(&all[at]).trim().into(),
        })
    }

    /// The row as a CSV file would have it.
    pub fn text(&self, row: usize) -> String {
        match &self.items {
            Items::Real(_) if self.range(row).is_empty() => "nan".into(),
            _ => self.words(row).reduce(|all, next| all + ";" + &next).unwrap_or_default(),
        }
    }
}
