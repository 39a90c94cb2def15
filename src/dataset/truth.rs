//! A data set's labels, and where they come from.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::label::{Given, Label};
use super::records::shards::Shards;
use crate::text::whole_number;

pub enum LabelOrigin {
    Lines,
    Items,
    /// All class folders in sorted order, empty ones included.
    Folders(Vec<String>),
    Records(Shards, Numbering),
}

/// What records say about the numbers that are their labels.
pub enum Numbering {
    Plain,
    /// Each stands for the name at that place.
    Named(Vec<String>),
    /// Their key is one under which 0 is often kept for a background class.
    PerhapsFromOne,
}

/// A label for each case.
pub struct Truth {
    pub path: PathBuf,
    pub origin: LabelOrigin,
    pub labels: Vec<Label>,
    /// The column or the array of the data itself that holds them.
    pub column: Option<String>,
}

impl Truth {
    pub fn of_lines(path: &Path, labels: Vec<Label>) -> Self {
        Self { path: path.into(), origin: LabelOrigin::Lines, labels, column: None }
    }

    pub fn of_items(path: &Path, items: impl IntoIterator<Item = Given>) -> Self {
        let labels = items.into_iter().enumerate().map(|(place, given)| Label { given, place });
        Self { origin: LabelOrigin::Items, ..Self::of_lines(path, labels.collect()) }
    }

    pub fn of_numbers(path: &Path, numbers: impl IntoIterator<Item = impl ToString>) -> Self {
        Self::of_items(path, numbers.into_iter().map(|number| Given::Text(number.to_string())))
    }

    /// A number for each of the `selected` cases, which those with the same label share.
    pub fn groups(&self, selected: &[usize]) -> Vec<usize> {
        let mut numbers = HashMap::new();
        let number = |&case: &usize| {
            let words = match &self.labels[case].given {
                Given::Text(text) => (Some(text), None),
                Given::Indicators(ones, _) => (None, Some(ones)),
                _ => (None, None),
            };
            *numbers.entry(words).or_insert(case)
        };
        selected.iter().map(number).collect()
    }

    /// Checks that labels which are paired by order leave no case out.
    pub fn for_cases(self, count: usize) -> Result<Self> {
        let (path, found) = (self.path.display(), self.labels.len());
        ensure!(
            found == count,
            "{path} has {found} labels for {count} cases: it needs one for each case, in order, and no title"
        );
        Ok(self)
    }

    /// The class folders or the records' classes, if they are named by words.
    pub fn folder_names(&self) -> Option<&[String]> {
        if let LabelOrigin::Records(_, Numbering::Named(names)) = &self.origin {
            return names.iter().any(|name| whole_number(name).is_none()).then_some(names);
        }
        let LabelOrigin::Folders(folders) = &self.origin else { return None };
        let is_word = |label: &Label| matches!(&label.given, Given::Text(text) if whole_number(text).is_none());
        self.labels.iter().any(is_word).then_some(folders)
    }

    pub fn place(&self, case: usize) -> String {
        let (path, Label { given, place }) = (self.path.display(), &self.labels[case]);
        match (&self.origin, given) {
            (LabelOrigin::Folders(_), Given::Text(name)) => {
                format!("class folder {name} in {path}")
            }
            (LabelOrigin::Records(shards, _), _) => shards.place(case),
            (LabelOrigin::Lines, _) => format!("{path}, line {place}"),
            _ => format!("{path}, item {place}"),
        }
    }
}
