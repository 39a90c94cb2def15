//! Numbers as labels, where the data says more about them than their value.

use anyhow::{Context, Result, anyhow, ensure};
use boardcheck_settings::{CLASS_NAMES, LABEL_OFFSET, LABELS_ARE};

use super::LabelKind;
use super::matcher::Matcher;
use super::truth::{LabelOrigin, Numbering};
use crate::text::{excerpt, whole_number};

/// The outputs of an ImageNet model that has a background class.
const WITH_BACKGROUND: usize = 1001;

impl<'a> Matcher<'a> {
    /// The data's own names of its numbers, if the classes are to be found by them. `words` are
    /// all the labels that occur.
    pub(super) fn own_names(&mut self, words: &[&String]) -> Result<Option<&'a [String]>> {
        let Self { truth, classes, offset, .. } = *self;
        let (path, count) = (truth.path.display(), classes.count());
        let names = match &truth.origin {
            LabelOrigin::Records(_, Numbering::Named(names)) => names,
            LabelOrigin::Records(_, Numbering::PerhapsFromOne) => {
                let fitting = if count == WITH_BACKGROUND { 0 } else { -1 };
                ensure!(
                    offset == fitting || !words.iter().all(|word| whole_number(word) > Some(0)),
                    "{path} has no label 0, and TensorFlow's scripts count labels from 1: if these \
                     do, pass {LABEL_OFFSET} {fitting}. Otherwise pass {LABELS_ARE} indices"
                );
                return Ok(None);
            }
            _ => return Ok(None),
        };
        let are_words = |all: &[String]| all.iter().any(|name| whole_number(name).is_none());
        let can_match = match are_words(names) {
            true => classes.names().is_some_and(are_words),
            false => names.iter().all(|name| classes.has_one_called(name)),
        };
        if can_match || self.request.labels_are == Some(LabelKind::Names) {
            return Ok(Some(names));
        }
        let other = |(at, name): &(usize, &String)| whole_number(name) != Some(*at as i64);
        let (number, name) = names.iter().enumerate().find(other).context("no class has a name")?;
        let (name, found) = (excerpt(name), names.len());
        ensure!(
            are_words(names),
            "{path} names its classes by other numbers than their labels: {number} is {name}. \
             Choose with {LABELS_ARE} indices or {LABELS_ARE} names"
        );
        let background = format!(", pass {LABEL_OFFSET} 1 if class 0 is a background class");
        ensure!(
            (found as i64).saturating_add(offset) == count as i64,
            "{path} names {found} classes and the model has {count}, so its numbers may not be the \
             model's: name the model's classes with {CLASS_NAMES}{}, or pass {LABELS_ARE} indices",
            if found + 1 == count { &*background } else { "" }
        );
        self.notes.push(format!(
            "the model's classes have no names, so they are taken to be in the data's order, where \
             {number} is {name}: for another order pass {CLASS_NAMES}"
        ));
        Ok(None)
    }

    /// The class that goes by the name that `label` has among the data's `names`.
    pub(super) fn by_own_name(&self, label: &str, names: &[String]) -> Result<usize> {
        let Self { classes, offset, .. } = *self;
        let name = whole_number(label).and_then(|at| names.get(usize::try_from(at).ok()?));
        let name = name.with_context(|| {
            format!("label {label} is not among the {} classes that the data names", names.len())
        })?;
        classes.resolve(name, offset, true).or_else(|error| {
            // Lists differ in their synonyms, and a name that two classes share goes by its number.
            let in_place = classes.resolve(label, offset, false).ok();
            classes.by_synonyms(name, in_place).ok_or_else(|| {
                anyhow!(
                    "the data's name for label {label} does not fit, and {LABELS_ARE} indices \
                     would go by the numbers alone: {error}"
                )
            })
        })
    }
}
