//! Labels as the data gives them, and how they become class indices.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::Classes;
use crate::text::whole_number;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Label {
    pub text: String,
    /// The line or the item that it stands at.
    pub place: usize,
}

#[derive(Debug)]
enum Origin {
    Lines,
    Items,
    /// All class folders in sorted order, empty ones included.
    Folders(Vec<String>),
}

/// One label for each case.
#[derive(Debug)]
pub struct Truth {
    path: PathBuf,
    origin: Origin,
    labels: Vec<Label>,
}

impl Truth {
    pub fn of_lines(path: &Path, labels: Vec<Label>) -> Self {
        Self { path: path.into(), origin: Origin::Lines, labels }
    }

    pub fn of_items(path: &Path, items: impl IntoIterator<Item = impl ToString>) -> Self {
        let items = items.into_iter().enumerate();
        let labels = items.map(|(place, item)| Label { text: item.to_string(), place }).collect();
        Self { path: path.into(), origin: Origin::Items, labels }
    }

    pub fn of_folders(path: &Path, folders: Vec<String>, labels: Vec<Label>) -> Self {
        Self { path: path.into(), origin: Origin::Folders(folders), labels }
    }

    /// The file that the labels come from.
    pub fn file(&self) -> Option<&PathBuf> {
        Some(&self.path).filter(|path| path.is_file())
    }

    /// Checks that labels which are paired by order leave no case out.
    pub fn for_cases(self, count: usize) -> Result<Self> {
        ensure!(
            self.labels.len() == count,
            "{} has {} labels for {count} cases: it needs one for each case, in order, and no title",
            self.path.display(),
            self.labels.len()
        );
        Ok(self)
    }

    /// The class indices of the `selected` cases.
    pub fn resolve(
        &self,
        selected: &[usize],
        classes: &Classes,
        offset: i64,
    ) -> Result<Vec<usize>> {
        let labels = || selected.iter().map(|&index| &self.labels[index]);
        // All labels decide, so that leaving cases out does not change what the others mean.
        let numeric = self.labels.iter().all(|label| whole_number(&label.text).is_some());
        // Classes may be named by numbers, as speed limits are. Then a number is not an index.
        let numbers_are_names = !numeric
            || offset == 0 && self.labels.iter().all(|label| classes.has_name(&label.text));
        let has_zero = || self.labels.iter().any(|label| whole_number(&label.text) == Some(0));
        ensure!(
            numbers_are_names || offset != 0 || !classes.is_listed_from_one() || has_zero(),
            "the class names are numbered from 1, and {} has no label 0: if the labels count from 1 \
             too, pass --label-offset -1. Otherwise number the names from 0",
            self.path.display()
        );
        let order = self.folder_order(classes, offset, numeric)?;
        let mut indices = HashMap::new();
        for label in labels().unique_by(|label| &label.text) {
            let index = match order.and_then(|folders| folders.binary_search(&label.text).ok()) {
                Some(position) => Ok(position + offset as usize),
                None => classes.resolve(&label.text, offset, numbers_are_names),
            };
            indices.insert(&label.text, index.with_context(|| self.place(label))?);
        }
        let is_renumbered = |(text, index): &(&&String, &usize)| {
            whole_number(text).is_some_and(|number| number != **index as i64)
        };
        if numbers_are_names
            && offset == 0
            && let Some((text, index)) = indices.iter().filter(is_renumbered).min()
        {
            log::warn!(
                "numeric labels are matched with the class names: '{text}' is class {index}"
            );
        }
        Ok(labels().map(|label| indices[&label.text]).collect())
    }

    /// The class folders, if only their order can tell their classes.
    fn folder_order(
        &self,
        classes: &Classes,
        offset: i64,
        numeric: bool,
    ) -> Result<Option<&[String]>> {
        let Origin::Folders(folders) = &self.origin else { return Ok(None) };
        if classes.names().is_some() {
            return Ok(None);
        }
        if numeric {
            let numbers = folders.iter().filter_map(|folder| whole_number(folder));
            if let Some((a, b)) = numbers.tuple_windows().find(|(a, b)| a > b) {
                log::warn!(
                    "the folders' numbers are taken as class indices. If the model was trained on them \
                     in text order, with {a} before {b}, list them in that order in --class-names"
                );
            }
            return Ok(None);
        }
        let (found, count) = (folders.len(), classes.count());
        ensure!(
            usize::try_from(offset).is_ok_and(|offset| count.checked_sub(offset) == Some(found)),
            "{} has {found} class folders and the model {count} classes, so the folders' order does not \
             tell their classes: name the model's classes with --class-names{}",
            self.path.display(),
            if found + 1 == count {
                ", or pass --label-offset 1 if class 0 is a background class"
            } else {
                ""
            }
        );
        log::warn!(
            "the classes have no names, so the folders are numbered in sorted order, from {offset} for \
             '{}': for another order pass --class-names",
            folders[0]
        );
        Ok(Some(folders))
    }

    fn place(&self, label: &Label) -> String {
        match self.origin {
            Origin::Lines => format!("{}, line {}", self.path.display(), label.place),
            Origin::Items => format!("{}, item {}", self.path.display(), label.place),
            Origin::Folders(_) => format!("class folder {}", self.path.join(&label.text).display()),
        }
    }
}
