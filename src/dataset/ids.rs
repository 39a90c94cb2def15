//! Columns that tell a table's rows apart, by which features and labels are joined.

use std::collections::HashMap;

use anyhow::{Result, bail};

use super::label::Label;
use super::label_columns::HEADINGS;
use crate::text::{excerpt, whole_number};

/// A column of ids.
pub struct Ids {
    /// In lower case, and empty for pandas' row numbers.
    pub heading: String,
    values: Vec<String>,
}

/// Whether `heading` is the one that pandas gives, or reads back, for its row numbers.
pub fn is_unnamed(heading: &str) -> bool {
    ["", "Unnamed: 0"].contains(&heading)
}

/// Whether a column with this heading is never a feature.
pub fn is_id(heading: &str) -> bool {
    ["id", "index"].iter().any(|name| heading.eq_ignore_ascii_case(name))
}

/// Whether `heading` could be that of ids, as `sample_id` and `PassengerId` are.
pub fn may_be_id(heading: &str) -> bool {
    let lower = heading.to_lowercase();
    let has_ending = ["_id", " id", "-id", ".id"].iter().any(|ending| lower.ends_with(ending))
        || heading.ends_with("Id")
        || heading.ends_with("ID");
    is_id(heading) || has_ending && !HEADINGS.contains(&&*lower)
}

impl Ids {
    /// `7`, `07` and `7.0` are one id.
    pub fn new(heading: Option<&str>, cells: impl Iterator<Item = String>) -> Self {
        let heading = heading.filter(|cell| !is_unnamed(cell));
        let id = |cell: String| whole_number(&cell).map_or(cell, |id| id.to_string());
        Self {
            heading: heading.unwrap_or_default().to_lowercase(),
            values: cells.map(id).collect(),
        }
    }

    /// Whether the heading is not one that pandas gives to row numbers.
    pub fn are_named(&self) -> bool {
        !["", "index"].contains(&self.heading.as_str())
    }

    /// Whether these only count their own table's rows.
    pub fn count_rows(&self) -> bool {
        self.heading.is_empty() && self.first_out_of_turn().is_none()
    }

    /// The first row whose id is not the next whole number.
    pub fn first_out_of_turn(&self) -> Option<usize> {
        let first = self.values.first().and_then(|id| whole_number(id));
        let expected = |row: usize| first?.checked_add(row as i64);
        (0..self.values.len())
            .find(|&row| first.is_none() || whole_number(&self.values[row]) != expected(row))
    }

    /// The label of each of these ids, from `labels`, whose ids are `keys`.
    pub fn join(&self, keys: &Self, labels: &[Label]) -> Result<Vec<Label>> {
        // Joined frames repeat their row numbers.
        if self.values == keys.values {
            return Ok(labels.to_vec());
        }
        let mut by_id = HashMap::new();
        for (id, label) in keys.values.iter().zip(labels) {
            if let Some(first) = by_id.insert(id, label) {
                bail!("lines {} and {} both have the id {}", first.place, label.place, excerpt(id));
            }
        }
        let label = |id: &String| match by_id.get(id) {
            Some(&label) => Ok(label.clone()),
            None => bail!("no line has the id {}, which the features have", excerpt(id)),
        };
        self.values.iter().map(label).collect()
    }
}
