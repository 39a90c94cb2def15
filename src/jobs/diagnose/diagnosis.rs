//! The result of a search, as it is printed and stored.

use std::cmp::Reverse;

use itertools::Itertools;
use serde::Serialize;

use super::credit::{Advice, Undone};
use super::ranking::Entrant;
use super::search::Search;
use super::strategy::ORDER_CASES;
use super::subject::Diagnosed;
use crate::metrics::wilson_interval;
use crate::preprocess::Preprocessing;
use crate::record::comparison::Accuracy;
use crate::record::stored::Kind;
use crate::record::{Field, ModelFacts, Storable, messages};

pub const KIND: Kind = Kind { name: "diagnosis", version: 1 };

/// What a search found.
#[derive(Clone, Debug, Serialize)]
pub struct Diagnosis {
    pub model: ModelFacts,
    pub data: SampleFacts,
    /// Whether the recommended candidate does better than chance.
    pub found: bool,
    /// Whether it does, and the sample leaves no doubt that it is the one to take.
    pub decided: bool,
    pub recommended: Candidate,
    /// How it departs from the start.
    pub changes: Vec<Change>,
    /// The flags of those that the sample could not rule out, and that may well be better.
    pub rivals: Vec<Vec<String>>,
    /// Whether the sample has too few cases of each class to settle their order.
    pub order_needs_cases: bool,
    /// The flags that were given, with their defaults.
    pub start: Candidate,
    /// The most accurate first, and the dropped ones last. Those with equal inputs appear once.
    pub candidates: Vec<Candidate>,
    /// The class names in the recommended order, if that is another than the given one.
    pub reordered_names: Option<Vec<String>>,
    pub notes: Vec<String>,
}

impl Storable for Diagnosis {
    fn fields(&mut self) -> impl Iterator<Item = Field<'_>> {
        messages(&mut self.notes)
            .chain([&mut self.model.path, &mut self.data.path].map(Field::PathAsText))
    }
}

/// The cases that were used.
#[derive(Clone, Debug, Serialize)]
pub struct SampleFacts {
    pub path: String,
    pub fingerprint: String,
    /// In the whole data set.
    pub cases: usize,
    /// The sample's case ids, in the order in which they ran.
    pub sample: Vec<usize>,
    /// The classes that the sample has cases of.
    pub sample_classes: usize,
}

/// One of the recommended candidate's departures from the start, and what that gains.
#[derive(Clone, Debug, Serialize)]
pub struct Change {
    /// Empty if it only leaves out those that it replaces.
    pub flags: Vec<String>,
    pub replaces: Vec<String>,
    /// From the recommended candidate without it to the one with it. Absent if that cannot run.
    pub gain: Option<Accuracy>,
}

/// One preprocessing with one label offset, and how it did.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Candidate {
    /// The arguments of `run` that ask for it.
    pub flags: Vec<String>,
    pub preprocessing: Preprocessing,
    pub label_offset: i64,
    /// The class that each output stands for, if they are in another order.
    pub class_order: Option<Vec<usize>>,
    /// Fewer than the sample has if it was dropped early.
    pub cases: usize,
    pub top1_correct: usize,
    pub top1_accuracy: f64,
    /// Wilson's, at 95%.
    pub top1_interval: (f64, f64),
    pub dropped: bool,
    /// McNemar's exact test against the recommended candidate, on the cases that both ran.
    pub p_value: f64,
    /// Whether that test cannot tell the two apart.
    pub tied: bool,
    /// The share of input values that the model's quantization range clips.
    pub saturated: Option<f64>,
    /// How many of that range's 256 steps occur.
    pub steps_used: Option<usize>,
}

impl Diagnosis {
    pub(super) fn of(
        subject: &Diagnosed,
        search: &Search,
        advice: Advice,
        skipped: Vec<String>,
    ) -> Self {
        let Search { ids, trials, entrants, .. } = search;
        let (best, found) = (&entrants[advice.chosen], search.beats_chance(advice.chosen));
        let classes = &subject.classifier.classes;
        let describe = |entrant: &Entrant| {
            let trial = &trials[entrant.trial];
            let label_offset = subject.labelings[entrant.labeling].offset;
            let mut flags = [subject.decoding_flags.clone(), trial.options.flags()].concat();
            let class_order = search.class_order(entrant);
            if let Some(order) = &class_order {
                flags.extend(["--class-order".to_owned(), order.iter().join(",")]);
            }
            if label_offset != 0 || flags.is_empty() {
                flags.extend(["--label-offset".to_owned(), label_offset.to_string()]);
            }
            let (cases, top1_correct) = (entrant.hits.len(), entrant.correct(ids.len()));
            Candidate {
                flags,
                preprocessing: trial.preprocessor.preprocessing().clone(),
                label_offset,
                class_order,
                cases,
                top1_correct,
                top1_accuracy: top1_correct as f64 / cases as f64,
                top1_interval: wilson_interval(top1_correct, cases),
                dropped: entrant.dropped,
                p_value: entrant.p_value(best),
                tied: !entrant.dropped && entrant.is_tied_with(best),
                saturated: trial.usage.saturated(),
                steps_used: trial.usage.steps_used(),
            }
        };
        let mut distinct = vec![best];
        // Another order is worth showing only where it is the advice.
        for entrant in
            entrants.iter().filter(|entrant| !entrant.reorders && !entrant.hits.is_empty())
        {
            let answers = |entrant: &Entrant| &trials[entrant.trial].answers[..entrant.hits.len()];
            let is_same = |other: &&Entrant| {
                (other.labeling, other.reorders) == (entrant.labeling, false)
                    && answers(other).starts_with(answers(entrant))
            };
            if !distinct.iter().any(is_same) {
                distinct.push(entrant);
            }
        }
        let rank = |one: &Candidate| (one.dropped, Reverse(one.cases), Reverse(one.top1_correct));

        let mut notes =
            [&subject.classifier.notes(None), subject.dataset.notes(), &skipped].concat();
        notes.extend_from_slice(trials[best.trial].preprocessor.notes());
        let labeling = &subject.labelings[0];
        if labeling.offset != subject.given.classes.offset() {
            notes.push(format!(
                "the labels do not fit the model's classes with --label-offset {}, so the search \
                 starts from {}",
                subject.given.classes.offset(),
                labeling.offset
            ));
        }
        if !subject.decoding_flags.is_empty() {
            let loss = if subject.needs_alpha {
                "with their alpha channel dropped, images have one colour and their inputs are all equal"
            } else {
                "the images use only the low bits of their 16-bit samples"
            };
            notes.push(format!("{loss}, so the search uses {}", subject.decoding_flags.join(" ")));
        }
        if trials[best.trial].is_from_data {
            notes.push(
                "the mean and the deviation in these flags come from this data: if you have those of \
                 the training, give them instead".into(),
            );
        }
        if search.samples.has_reduced() {
            notes.push(
                "other crops and turns were tried on reduced copies of large images. The start, the \
                 chosen flags and what each change gains were measured on the images themselves".into(),
            );
        }
        let change = |Undone { flags: [flags, replaces], without, .. }| Change {
            flags,
            replaces,
            gain: without.map(|without: usize| entrants[without].duel(best)),
        };
        let rivals =
            search.rivals(advice.chosen).into_iter().map(|it| describe(&entrants[it]).flags);
        let rivals = rivals.filter(|_| found).collect_vec();
        let sample_classes = ids.iter().map(|&id| labeling.labels[id]).unique().count();
        let order_needs_cases = match found {
            true => search.is_order_open(advice.chosen),
            false => ids.len() < ORDER_CASES * sample_classes,
        };
        let recommended = describe(best);
        let names = classes.names().or(subject.dataset.folder_names());
        let names = names.filter(|names| names.len() == classes.count());
        let reordered = names.zip(recommended.class_order.as_ref());
        let reordered_names = reordered
            .map(|(names, order)| order.iter().map(|&class| names[class].clone()).collect());
        Self {
            model: subject.classifier.facts.clone(),
            data: SampleFacts {
                path: subject.dataset.options().path.to_string_lossy().into_owned(),
                fingerprint: subject.dataset.fingerprint(),
                cases: subject.dataset.len(),
                sample: ids.clone(),
                sample_classes,
            },
            found,
            decided: found && rivals.is_empty() && !order_needs_cases,
            changes: advice.changes.into_iter().map(change).collect(),
            rivals,
            order_needs_cases,
            reordered_names,
            recommended,
            start: describe(&entrants[0]),
            candidates: distinct.into_iter().map(describe).sorted_by_key(rank).collect(),
            notes,
        }
    }
}
