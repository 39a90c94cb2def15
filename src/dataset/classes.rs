//! A model's classes: the names to show, and the class that a label means.

mod order;

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use boardcheck_settings::{CLASS_NAMES, LABEL_COLUMN, LABEL_OFFSET};
use itertools::Itertools;
use unicode_normalization::UnicodeNormalization;

use super::cannot_read;
use super::class_names::{self, ClassName};
use super::label_columns::truth_value;
use crate::limits::CLASSES;
use crate::suggest::did_you_mean;
use crate::text::{self, excerpt, whole_number};

/// Ways to compare names, the strictest first: ImageNet has both a Cardigan and a cardigan.
const SPELLINGS: [fn(&str) -> String; 3] =
    [|name| name.nfc().collect(), spaced, |name| spaced(name).to_lowercase()];

fn spaced(name: &str) -> String {
    name.split([' ', '_', '-', '\u{a0}']).filter(|word| !word.is_empty()).join(" ").nfc().collect()
}

/// A model's classes, by which labels are resolved and predictions are named.
#[derive(Clone, Debug)]
pub struct Classes {
    count: usize,
    shown: Option<Vec<String>>,
    /// For each of [`SPELLINGS`], the classes that go by a name.
    by_name: [HashMap<String, Vec<usize>>; 3],
    /// The numbers that the model has for its classes, where it has its own.
    numbers: Option<Vec<i64>>,
    /// Whether the list of names numbers class 0 as 1.
    listed_from_one: bool,
    /// What the user should hear about how the names were read.
    pub notes: Vec<String>,
}

impl Classes {
    /// `count` classes, named by `names_file`, else by the model's own `names`, else by its `values`.
    /// The names may lack as many leading background classes as `label_offset` skips.
    pub fn with_offset(
        count: usize,
        names_file: Option<&Path>,
        names: Option<&[String]>,
        values: Option<&[String]>,
        label_offset: i64,
    ) -> Result<Self> {
        ensure!(count <= CLASSES, "{count} classes are more than the limit of {CLASSES}");
        let mut notes = Vec::new();
        let names = match (names_file, names) {
            (Some(path), _) => {
                let names = class_names::parse(&text::read(path)?, count, &mut notes)
                    .with_context(|| cannot_read(path))?;
                Some(fit(names, count, label_offset, &path.display().to_string())?)
            }
            // The user cannot correct the model's own list, and can do without it.
            (None, Some(names)) => {
                let lines = (1..).zip(names.iter().map(|name| name.trim())).collect_vec();
                let names = class_names::from_lines(&lines, count, &mut notes)
                    .and_then(|names| fit(names, count, label_offset, "the model's metadata"));
                let note = |error| format!("the model's class names are not used: {error}");
                names.map_err(|error| notes.push(note(error))).ok()
            }
            (None, None) => None,
        };
        let values = values.filter(|values| values.len() == count);
        let numbers =
            values.and_then(|values| values.iter().map(|value| whole_number(value)).collect());
        let keys = (names.iter().flatten().enumerate())
            .flat_map(|(class, name)| name.keys().map(move |key| (key, class)))
            .chain(values.into_iter().flatten().map(String::as_str).zip(0..))
            .collect_vec();
        let by_name = SPELLINGS.map(|spell| {
            keys.iter().map(|&(key, class)| (spell(key), class)).unique().into_group_map()
        });
        let shown = names.as_deref().map(shorten).or(values.map(<[_]>::to_vec));
        let listed_from_one =
            names.iter().flatten().next().is_some_and(|first| first.index == Some(1));
        Ok(Self { count, shown, by_name, numbers, listed_from_one, notes })
    }

    /// `count` classes, of which the last are named after `folders`.
    pub fn of_folders(folders: &[String], count: usize) -> Result<Self> {
        let background =
            std::iter::repeat_n("background".into(), count.saturating_sub(folders.len()));
        let names = background.chain(folders.iter().cloned()).collect_vec();
        Self::with_offset(count, None, None, Some(&names), 0)
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// One name to show per class, if the classes have names.
    pub fn names(&self) -> Option<&[String]> {
        self.shown.as_deref()
    }

    pub(super) fn is_listed_from_one(&self) -> bool {
        self.listed_from_one && self.numbers.is_none()
    }

    pub(super) fn has_own_numbers(&self) -> bool {
        self.numbers.is_some()
    }

    pub(super) fn has_name(&self, label: &str) -> bool {
        self.numbers.is_none() && self.by_name[0].contains_key(label)
    }

    /// Whether exactly one class goes by `name`, in any spelling.
    pub(super) fn has_one_called(&self, name: &str) -> bool {
        self.find(name).is_some_and(|classes| classes.len() == 1)
    }

    /// The one class that a synonym in `name` means, or the `likely` one if it is among several.
    pub(super) fn by_synonyms(&self, name: &str, likely: Option<usize>) -> Option<usize> {
        let synonyms = name.split(',').map(str::trim).chain([name]);
        // Hugging Face's ImageNet tells the second crane from the first as `crane2`.
        let shared = self.find(name.trim_end_matches(char::is_numeric)).filter(|all| all.len() > 1);
        let found = synonyms.filter_map(|synonym| self.find(synonym)).chain(shared).flatten();
        let found = found.copied().collect_vec();
        likely.filter(|class| found.contains(class)).or(found.into_iter().all_equal_value().ok())
    }

    fn find(&self, name: &str) -> Option<&Vec<usize>> {
        SPELLINGS.iter().zip(&self.by_name).find_map(|(spell, classes)| classes.get(&spell(name)))
    }

    /// The class that `label` means. A number is an index, unless `numbers_are_names` and it is one.
    pub(super) fn resolve(
        &self,
        label: &str,
        offset: i64,
        numbers_are_names: bool,
    ) -> Result<usize> {
        match whole_number(label) {
            Some(number) if !(numbers_are_names && self.has_name(label)) => {
                self.numbered(number, offset)
            }
            // scikit-learn exports the classes False and True as 0 and 1.
            _ => match truth_value(label).filter(|_| self.numbers.is_some()) {
                Some(bit) => self.numbered(bit as i64, offset),
                None => self.named(label),
            },
        }
    }

    fn numbered(&self, label: i64, offset: i64) -> Result<usize> {
        let number = label.saturating_add(offset);
        let label = match offset {
            0 => format!("label {label}"),
            _ => format!("label {label} with {LABEL_OFFSET} {offset}"),
        };
        if let Some(numbers) = &self.numbers {
            let listed = || excerpt(&numbers.iter().join(", "));
            let class = numbers.iter().position(|&own| own == number);
            return class.with_context(|| {
                format!("{label} is not among the model's classes, {}", listed())
            });
        }
        let count = self.count;
        let remedy = match offset == 0 && number == count as i64 {
            true => format!("if the labels count from 1, pass {LABEL_OFFSET} -1"),
            false => "do the data and the model belong together?".into(),
        };
        usize::try_from(number).ok().filter(|&index| index < count).with_context(|| {
            format!("{label} is outside the model's {count} classes, which count from 0: {remedy}")
        })
    }

    fn named(&self, label: &str) -> Result<usize> {
        let found = self.find(label).or_else(|| self.find(class_names::split_synset(label)?.0));
        let quoted = excerpt(label);
        match (found.map(Vec::as_slice), &self.shown) {
            (Some(&[class]), _) => Ok(class),
            (Some(classes), _) => bail!(
                "{quoted} is ambiguous: it names classes {}. Use the index, the synset id or a name \
                 that only one class has",
                classes.iter().take(5).join(" and ")
            ),
            (None, _) if label.is_empty() => bail!("the label is empty"),
            (None, _) if text::is_number(label) => bail!(
                "{quoted} is not a whole number, so it is no class: is this the column of labels? \
                 {LABEL_COLUMN} chooses another"
            ),
            (None, _) if class_names::split_synset(label).is_some() => bail!(
                "{quoted} is a WordNet id that no class has: give {CLASS_NAMES} a list with lines \
                 such as 'n01440764 tench'"
            ),
            (None, Some(names)) => bail!(
                "{quoted} is not among the class names, {}: {CLASS_NAMES} gives others.{}",
                excerpt(&names.iter().take(40).join(", ")),
                did_you_mean(label, names.iter().map(String::as_str))
            ),
            (None, None) => bail!(
                "{quoted} is not a class index, and the classes have no names: pass {CLASS_NAMES}"
            ),
        }
    }
}

/// One name for each of `count` classes.
fn fit(
    mut names: Vec<ClassName>,
    count: usize,
    offset: i64,
    origin: &str,
) -> Result<Vec<ClassName>> {
    let found = names.len();
    let missing = count as i64 - found as i64;
    if missing == offset && found > 0 {
        let background = std::iter::repeat_n(ClassName::new("background"), offset.max(0) as usize);
        names.splice(..offset.min(0).unsigned_abs() as usize, background);
    }
    if names.len() == count {
        return Ok(names);
    }
    let remedy = match (missing, names.first()) {
        (1, Some(_)) => format!(
            "if the model's class 0 is a background class that the list lacks, pass {LABEL_OFFSET} 1. \
             Where the labels count that class already, add a line for it to the list instead"
        ),
        (-1, Some(first)) => format!(
            "if the first, {}, is a title or a background class that the model lacks, remove it. \
             Where the labels count that class too, pass {LABEL_OFFSET} -1",
            excerpt(&first.text)
        ),
        _ => format!(
            "{CLASS_NAMES} needs one name for each output, in the model's order, and no title"
        ),
    };
    bail!("{origin} has {found} class names, and the model has {count} outputs: {remedy}")
}

/// Each class's first synonym, or all of them where that would not tell it from another.
fn shorten(names: &[ClassName]) -> Vec<String> {
    let uses = names.iter().map(ClassName::first).counts();
    let short = |name: &ClassName| {
        if uses[name.first()] == 1 { name.first() } else { &name.text }.to_owned()
    };
    names.iter().map(short).collect()
}
