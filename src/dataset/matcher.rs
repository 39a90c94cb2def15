//! How a data set's labels become class indices.

use std::collections::hash_map::{Entry, HashMap};

use anyhow::{Context, Result, bail, ensure};
use boardcheck_settings::{CLASS_NAMES, LABEL_OFFSET, LABELS_ARE, MULTI_LABEL};
use itertools::Itertools;

use super::label::{self, Given};
use super::truth::{LabelOrigin, Numbering, Truth};
use super::{Classes, Dataset, LabelKind, Request};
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

/// What tells the class that a label means.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Basis {
    Index,
    Name,
    /// Only the assumption that the model lists its classes as the data does, with the data's names
    /// for them if those are words.
    Order(Option<Vec<String>>),
}

impl Dataset {
    /// As [`Self::ground_truth`], with what it rests on.
    pub fn matched(
        &self,
        classes: &Classes,
        offset: i64,
        notes: &mut Vec<String>,
    ) -> Result<(Option<GroundTruth>, Basis)> {
        let Some(truth) = &self.cases.truth else {
            return Ok((self.ground_truth(classes, offset, notes)?, Basis::Index));
        };
        let mut matcher = Matcher { truth, request: &self.request, classes, offset, notes };
        let (sets, basis) = matcher.sets(&self.selected)?;
        Ok((Some(matcher.of_sets(sets, &self.selected)?), basis))
    }
}

pub struct Matcher<'a> {
    pub truth: &'a Truth,
    pub request: &'a Request,
    pub classes: &'a Classes,
    pub offset: i64,
    pub notes: &'a mut Vec<String>,
}

impl<'a> Matcher<'a> {
    /// The class indices of the `selected` cases. All labels decide what a label means, so that
    /// leaving cases out does not change the others.
    pub fn resolve(mut self, selected: &[usize]) -> Result<GroundTruth> {
        let (sets, _) = self.sets(selected)?;
        self.of_sets(sets, selected)
    }

    fn sets(&mut self, selected: &[usize]) -> Result<(Vec<Vec<usize>>, Basis)> {
        match self.truth.labels.first().map(|label| &label.given) {
            Some(Given::Indicators(_, headings)) => self.indicated(headings),
            _ => self.named(selected),
        }
    }

    fn of_sets(&self, sets: Vec<Vec<usize>>, selected: &[usize]) -> Result<GroundTruth> {
        let truth = self.truth;
        let several = sets.iter().positions(|set| set.len() > 1).collect_vec();
        let (count, all) = (several.len(), sets.len());
        if self.request.model.multi_label || count > 1 && count * CASES_PER_MULTI_LABEL_CASE >= all
        {
            let chosen = selected.iter().map(|&case| sets[case].clone());
            return Ok(GroundTruth::Sets(chosen.collect()));
        }
        if let Some(&case) = several.first() {
            bail!(
                "{} holds several labels, which is so for only {count} of {all} cases: keep one, or give \
                 {MULTI_LABEL} to score every class on its own",
                truth.place(case)
            );
        }
        if let Some(&case) = selected.iter().find(|&&case| sets[case].is_empty()) {
            let what = match &truth.labels[case].given {
                Given::Missing(file) => format!("{} has no label", excerpt(file)),
                Given::Indicators(..) => "no column holds a 1".into(),
                _ => "the label is empty".into(),
            };
            let remedy =
                format!("label the case, or give {MULTI_LABEL} if a case may have no class");
            bail!("{}: {what}: {remedy}", truth.place(case));
        }
        Ok(GroundTruth::Single(selected.iter().map(|&case| sets[case][0]).collect()))
    }

    fn indicated(&mut self, headings: &[String]) -> Result<(Vec<Vec<usize>>, Basis)> {
        let path = self.truth.path.display();
        let columns = self.classes.of_columns(headings, self.offset, self.notes);
        let (columns, basis) = columns.with_context(|| format!("the 0/1 columns of {path}"))?;
        let sets = self.truth.labels.iter().map(|label| match &label.given {
            Given::Indicators(ones, _) => ones.iter().map(|&at| columns[at]).sorted().collect(),
            _ => Vec::new(),
        });
        let (sets, found, count) = (sets.collect_vec(), columns.len(), self.classes.count());
        // A class without a column would count as absent from every case.
        ensure!(
            found + self.offset.max(0) as usize >= count || sets.iter().all(|set| set.len() < 2),
            "{path} has {found} columns of 0 and 1, and the model has {count} classes: give one for each"
        );
        Ok((sets, basis))
    }

    /// A label that is no class is an error only in a selected case.
    fn named(&mut self, selected: &[usize]) -> Result<(Vec<Vec<usize>>, Basis)> {
        let Self { truth, classes, offset, .. } = *self;
        let split = |given: &Given| match (given, &truth.origin) {
            (Given::Text(folder), LabelOrigin::Folders(_)) => vec![folder.clone()],
            (Given::Text(text), _) => label::split(text, classes),
            (Given::List(items), _) => items.clone(),
            _ => Vec::new(),
        };
        let all = || truth.labels.iter().map(|label| &label.given);
        let splits: HashMap<_, _> = all().unique().map(|given| (given, split(given))).collect();
        let parts = all().map(|given| &splits[given][..]).collect_vec();
        let words = parts.iter().copied().flatten().unique().collect_vec();
        let numeric = words.iter().all(|word| whole_number(word).is_some());
        let own_names = self.own_names(&words)?;
        let numbers_are_names =
            !numeric || own_names.is_some() || self.numbers_are_names(&words)?;
        let order = if numeric { None } else { self.folder_order()? };
        let by_place = matches!(truth.origin, LabelOrigin::Records(_, Numbering::Named(_)))
            && own_names.is_none();
        let basis = if order.is_some() || by_place {
            Basis::Order(truth.folder_names().map(<[_]>::to_vec))
        } else if numbers_are_names {
            Basis::Name
        } else {
            self.basis_of_numbers()
        };
        let resolve = |word: &String| match order.and_then(|all| all.binary_search(word).ok()) {
            Some(position) => Ok(position + offset as usize),
            None => match own_names {
                Some(names) => self.by_own_name(word, names),
                None => classes.resolve(word, offset, numbers_are_names),
            },
        };
        // A word that is no class is costly to explain, so only those that matter are resolved.
        let mut indices = HashMap::new();
        for &case in selected {
            for word in parts[case] {
                if let Entry::Vacant(entry) = indices.entry(word) {
                    entry.insert(resolve(word).with_context(|| truth.place(case))?);
                }
            }
        }
        for word in parts.iter().filter(|parts| parts.len() > 1).copied().flatten().unique() {
            indices.extend(resolve(word).map(|index| (word, index)));
        }
        let set = |parts: &[String]| {
            parts.iter().filter_map(|word| indices.get(word).copied()).sorted().dedup().collect()
        };
        Ok((parts.into_iter().map(set).collect(), basis))
    }

    /// Frameworks number folders in text order, so folder 10 may be class 2.
    fn basis_of_numbers(&mut self) -> Basis {
        let LabelOrigin::Folders(folders) = &self.truth.origin else { return Basis::Index };
        let is_open = self.request.labels_are.is_none() && !self.classes.has_own_numbers();
        let numbers = folders.iter().filter_map(|folder| whole_number(folder));
        let Some((a, b)) = numbers.tuple_windows().find(|(a, b)| is_open && a > b) else {
            return Basis::Index;
        };
        if self.classes.names().is_none() {
            self.notes.push(format!(
                "the folders' numbers are taken as class indices. If the model was trained on them \
                 in text order, with {a} before {b}, list them in that order in {CLASS_NAMES}"
            ));
        }
        Basis::Order(None)
    }

    /// Classes may be named by numbers, as speed limits are. Then a number is not an index.
    fn numbers_are_names(&mut self, words: &[&String]) -> Result<bool> {
        let Self { truth, classes, offset, .. } = *self;
        let path = truth.path.display();
        let stranger = words.iter().find(|word| !classes.has_name(word));
        if let Some(kind) = self.request.labels_are {
            if let Some(word) = stranger.filter(|_| kind == LabelKind::Names).map(|it| excerpt(it))
            {
                bail!("the label {word} in {path} is no class name, as {LABELS_ARE} says");
            }
            return Ok(kind == LabelKind::Names);
        }
        if offset != 0 || stranger.is_some() {
            ensure!(
                offset != 0
                    || !classes.is_listed_from_one()
                    || words.iter().any(|word| whole_number(word) == Some(0)),
                "the class names are numbered from 1, and {path} has no label 0: if the labels count \
                 from 1 too, pass {LABEL_OFFSET} -1. Otherwise number the names from 0"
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
            matches!(&truth.origin, LabelOrigin::Folders(all) if classes.names() == Some(all));
        ensure!(
            are_the_folders || words.iter().any(|word| as_index(word).is_none()),
            "the labels in {path} are class indices as well as class names: '{word}' is the name \
             of class {class}. Choose with {LABELS_ARE} indices or {LABELS_ARE} names"
        );
        self.notes.push(format!(
            "numeric labels are matched with the class names: '{word}' is class {class}"
        ));
        Ok(true)
    }

    /// The class folders, if only their order can tell their classes.
    fn folder_order(&mut self) -> Result<Option<&'a [String]>> {
        let Self { truth, classes, offset, .. } = *self;
        let LabelOrigin::Folders(folders) = &truth.origin else { return Ok(None) };
        // ImageNet's classes are in the order of their WordNet ids, which Hugging Face's names lack.
        let is_unknown_id = |name: &String| {
            super::class_names::split_synset(name).is_some() && !classes.has_one_called(name)
        };
        if classes.names().is_some()
            && !(folders.len() == 1000 && folders.iter().all(is_unknown_id))
        {
            return Ok(None);
        }
        let (path, found, count) = (truth.path.display(), folders.len(), classes.count());
        let background = format!(", or pass {LABEL_OFFSET} 1 if class 0 is a background class");
        ensure!(
            usize::try_from(offset).is_ok_and(|offset| count.checked_sub(offset) == Some(found)),
            "{path} has {found} class folders and the model {count} classes, so the folders' order \
             does not tell their classes: name the model's classes with {CLASS_NAMES}{}",
            if found + 1 == count { &*background } else { "" }
        );
        let lack = if classes.names().is_some() { "WordNet ids" } else { "names" };
        self.notes.push(format!(
            "the classes have no {lack}, so the folders are numbered in sorted order, from {offset} for \
             '{}': for another order pass {CLASS_NAMES}",
            folders[0]
        ));
        Ok(Some(folders))
    }
}
