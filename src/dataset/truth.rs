//! A data set's labels, and how they become class indices.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::label::{self, Given, Label};
use super::{Classes, LabelKind};
use crate::text::{excerpt, whole_number};

/// Data is plainly multi-label if one case in so many has several labels, and not just one case.
/// Fewer may be slips of the pen.
const CASES_PER_MULTI_LABEL_CASE: usize = 10;

/// The class indices of each case.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GroundTruth {
    Single(Vec<usize>),
    /// Any number for each case, ascending.
    Sets(Vec<Vec<usize>>),
}

/// How labels are to be understood.
#[derive(Clone, Copy)]
pub struct Rules<'a> {
    pub classes: &'a Classes,
    pub offset: i64,
    pub kind: Option<LabelKind>,
    pub multi_label: bool,
}

#[derive(Debug)]
enum Origin {
    Lines,
    Items,
    /// All class folders in sorted order, empty ones included.
    Folders(Vec<String>),
}

/// A label for each case.
#[derive(Debug)]
pub struct Truth {
    path: PathBuf,
    origin: Origin,
    labels: Vec<Label>,
    /// The column or the array of the data itself that holds them.
    pub column: Option<String>,
}

impl Truth {
    pub fn of_lines(path: &Path, labels: Vec<Label>) -> Self {
        Self { path: path.into(), origin: Origin::Lines, labels, column: None }
    }

    pub fn of_items(path: &Path, items: impl IntoIterator<Item = Given>) -> Self {
        let labels = items.into_iter().enumerate().map(|(place, given)| Label { given, place });
        Self { origin: Origin::Items, ..Self::of_lines(path, labels.collect()) }
    }

    pub fn of_numbers(path: &Path, numbers: impl IntoIterator<Item = impl ToString>) -> Self {
        Self::of_items(path, numbers.into_iter().map(|number| Given::Text(number.to_string())))
    }

    pub fn of_folders(path: &Path, folders: Vec<String>, labels: Vec<Label>) -> Self {
        Self { origin: Origin::Folders(folders), ..Self::of_lines(path, labels) }
    }

    pub fn in_column(self, column: &str) -> Self {
        Self { column: Some(column.into()), ..self }
    }

    /// The file that the labels come from.
    pub fn file(&self) -> Option<&PathBuf> {
        Some(&self.path).filter(|path| path.is_file())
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
        ensure!(
            self.labels.len() == count,
            "{} has {} labels for {count} cases: it needs one for each case, in order, and no title",
            self.path.display(),
            self.labels.len()
        );
        Ok(self)
    }

    /// The class indices of the `selected` cases. All labels decide what a label means, so that
    /// leaving cases out does not change the others.
    pub fn resolve(&self, selected: &[usize], rules: Rules) -> Result<GroundTruth> {
        let sets = match self.labels.first().map(|label| &label.given) {
            Some(Given::Indicators(_, headings)) => self.indicated(headings, rules)?,
            _ => self.named(selected, rules)?,
        };
        let several = sets.iter().positions(|set| set.len() > 1).collect_vec();
        let (count, all) = (several.len(), sets.len());
        if rules.multi_label || count > 1 && count * CASES_PER_MULTI_LABEL_CASE >= all {
            return Ok(GroundTruth::Sets(
                selected.iter().map(|&case| sets[case].clone()).collect(),
            ));
        }
        if let Some(&case) = several.first() {
            bail!(
                "{} holds several labels, which is so for only {count} of {all} cases: keep one, or give \
                 --multi-label to score every class on its own",
                self.place(&self.labels[case])
            );
        }
        let only = |&case: &usize| {
            sets[case].first().copied().with_context(|| {
                let label = &self.labels[case];
                let what = match &label.given {
                    Given::Missing(file) => format!("{} has no label", excerpt(file)),
                    Given::Indicators(..) => "no column holds a 1".into(),
                    _ => "the label is empty".into(),
                };
                let remedy = "label the case, or give --multi-label if a case may have no class";
                format!("{}: {what}: {remedy}", self.place(label))
            })
        };
        selected.iter().map(only).try_collect().map(GroundTruth::Single)
    }

    fn indicated(&self, headings: &[String], rules: Rules) -> Result<Vec<Vec<usize>>> {
        let path = self.path.display();
        let columns = rules.classes.of_columns(headings, rules.offset);
        let columns = columns.with_context(|| format!("the 0/1 columns of {path}"))?;
        let set = |label: &Label| match &label.given {
            Given::Indicators(ones, _) => ones.iter().map(|&at| columns[at]).sorted().collect(),
            _ => Vec::new(),
        };
        let sets = self.labels.iter().map(set).collect_vec();
        // A class without a column would count as absent from every case.
        let count = rules.classes.count();
        ensure!(
            columns.len() + rules.offset.max(0) as usize >= count
                || sets.iter().all(|set| set.len() < 2),
            "{path} has {} columns of 0 and 1, and the model has {count} classes: give one for each",
            columns.len()
        );
        Ok(sets)
    }

    /// A label that is no class is an error only in a selected case.
    fn named(&self, selected: &[usize], rules: Rules) -> Result<Vec<Vec<usize>>> {
        let Rules { classes, offset, .. } = rules;
        let texts = self.labels.iter().filter_map(|label| match &label.given {
            Given::Text(text) => Some(text),
            _ => None,
        });
        let split = |text: &String| match self.origin {
            Origin::Folders(_) => vec![text.clone()],
            _ => label::split(text, classes),
        };
        let splits: HashMap<_, _> = texts.unique().map(|text| (text, split(text))).collect();
        let parts = (self.labels.iter())
            .map(|label| match &label.given {
                Given::Text(text) => &splits[text][..],
                Given::List(items) => &items[..],
                _ => &[],
            })
            .collect_vec();
        let words = parts.iter().copied().flatten().unique().collect_vec();
        let numeric = words.iter().all(|word| whole_number(word).is_some());
        let numbers_are_names = !numeric || self.numbers_are_names(&words, rules)?;
        let order = self.folder_order(classes, offset, numeric)?;
        let resolve = |word: &String| match order.and_then(|all| all.binary_search(word).ok()) {
            Some(position) => Ok(position + offset as usize),
            None => classes.resolve(word, offset, numbers_are_names),
        };
        let mut indices = HashMap::new();
        for &case in selected {
            for word in parts[case].iter().filter(|word| !indices.contains_key(word)).collect_vec()
            {
                indices
                    .insert(word, resolve(word).with_context(|| self.place(&self.labels[case]))?);
            }
        }
        for word in parts.iter().filter(|parts| parts.len() > 1).copied().flatten().unique() {
            indices.extend(resolve(word).map(|index| (word, index)));
        }
        let set = |parts: &[String]| {
            parts.iter().filter_map(|word| indices.get(word).copied()).sorted().dedup().collect()
        };
        Ok(parts.into_iter().map(set).collect())
    }

    /// Classes may be named by numbers, as speed limits are. Then a number is not an index.
    fn numbers_are_names(&self, words: &[&String], rules: Rules) -> Result<bool> {
        let Rules { classes, offset, kind, .. } = rules;
        let path = self.path.display();
        let stranger = words.iter().find(|word| !classes.has_name(word));
        if let (Some(LabelKind::Names), Some(word)) = (kind, stranger) {
            bail!("the label {} in {path} is no class name, as --labels-are says", excerpt(word));
        }
        if let Some(kind) = kind {
            return Ok(kind == LabelKind::Names);
        }
        if offset != 0 {
            return Ok(false);
        }
        if stranger.is_some() {
            ensure!(
                !classes.is_listed_from_one()
                    || words.iter().any(|word| whole_number(word) == Some(0)),
                "the class names are numbered from 1, and {path} has no label 0: if the labels count \
                 from 1 too, pass --label-offset -1. Otherwise number the names from 0"
            );
            return Ok(false);
        }
        let as_name = |word: &str| classes.resolve(word, 0, true).ok();
        let as_index = |word: &str| classes.resolve(word, 0, false).ok();
        let Some(word) = words.iter().sorted().find(|word| as_name(word) != as_index(word)) else {
            return Ok(true);
        };
        let class = as_name(word).unwrap_or_default();
        // Frameworks list the classes that they were trained on as the folders sort.
        let are_the_folders =
            matches!(&self.origin, Origin::Folders(all) if classes.names() == Some(all));
        ensure!(
            are_the_folders || words.iter().any(|word| as_index(word).is_none()),
            "the labels in {path} are class indices as well as class names: '{word}' is the name \
             of class {class}. Choose with --labels-are indices or --labels-are names"
        );
        log::warn!("numeric labels are matched with the class names: '{word}' is class {class}");
        Ok(true)
    }

    /// The class folders, if they are named by words.
    pub fn folder_names(&self) -> Option<&[String]> {
        let Origin::Folders(folders) = &self.origin else { return None };
        let is_word = |label: &Label| matches!(&label.given, Given::Text(text) if whole_number(text).is_none());
        self.labels.iter().any(is_word).then_some(folders)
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
        match (&self.origin, &label.given) {
            (Origin::Folders(_), Given::Text(folder)) => {
                format!("class folder {}", self.path.join(folder).display())
            }
            (Origin::Lines, _) => format!("{}, line {}", self.path.display(), label.place),
            _ => format!("{}, item {}", self.path.display(), label.place),
        }
    }
}
