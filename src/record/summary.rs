//! A record's figures.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use super::detection::Detection;
use super::{Prediction, Record, ScoreKind, ScoreScale, TOP};
use crate::metrics::{
    ClassCounts, Confusion, Estimate, Latency, calibration_error, is_near_chance, mean, share,
    wilson_interval,
};

/// A run in figures. Those on accuracy are absent without ground truth. Intervals are at 95%.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Summary {
    pub cases: usize,
    pub skipped: usize,
    /// Of multi-label data, the cases with every label right.
    pub top1_correct: Option<usize>,
    pub top5_correct: Option<usize>,
    /// For top-1 to top-5.
    pub top_k_correct: Option<[usize; TOP]>,
    pub top1_accuracy: Option<f64>,
    pub top1_interval: Option<(f64, f64)>,
    pub balanced_accuracy: Option<f64>,
    pub balanced_accuracy_interval: Option<(f64, f64)>,
    pub macro_f1: Option<f64>,
    pub commonest_class: Option<CommonestClass>,
    /// Under a threshold that leaves cases unknown, the share of the others, and their accuracy.
    pub coverage: Option<f64>,
    pub covered_accuracy: Option<f64>,
    pub score_kind: Option<ScoreKind>,
    /// Of the second of two classes, or the mean over several labels.
    pub roc_auc: Option<f64>,
    pub roc_auc_interval: Option<(f64, f64)>,
    pub average_precision: Option<f64>,
    pub calibration_error: Option<f64>,
    pub latency_ms: Option<Latency>,
    pub per_class: Vec<ClassSummary>,
    pub detection: Vec<Detection>,
}

/// What always giving the commonest answer would score.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CommonestClass {
    pub prediction: Prediction,
    pub accuracy: f64,
    /// Whether the model scores more.
    pub beaten: bool,
}

/// The figures of a class that occurs as a label or a prediction.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ClassSummary {
    pub class: usize,
    #[serde(flatten)]
    pub counts: ClassCounts,
    pub precision: Option<f64>,
    pub recall: Option<f64>,
    pub precision_interval: Option<(f64, f64)>,
    pub recall_interval: Option<(f64, f64)>,
    pub f1: f64,
}

impl ClassSummary {
    fn new(class: usize, counts: ClassCounts) -> Self {
        let interval = |trials| (trials > 0).then(|| wilson_interval(counts.correct, trials));
        Self {
            class,
            counts,
            precision: counts.precision(),
            recall: counts.recall(),
            precision_interval: interval(counts.predicted),
            recall_interval: interval(counts.labelled),
            f1: counts.f1(),
        }
    }
}

impl Record {
    pub fn has_labels(&self) -> bool {
        self.header.data.labels.is_some()
    }

    pub fn is_multi_label(&self) -> bool {
        self.header.scoring.options.multi_label
    }

    /// The cases whose label is among their `count` best classes.
    pub fn correct(&self, count: usize) -> Option<usize> {
        let is_known = self.has_labels() && (count == 1 || self.header.ranks_classes());
        is_known.then(|| self.cases.iter().filter(|case| case.is_in_top(count)).count())
    }

    /// Top-1 accuracy as a fraction.
    pub fn accuracy(&self) -> Option<f64> {
        share(self.correct(1)?, self.cases.len())
    }

    pub fn latency(&self) -> Option<Latency> {
        // A device's scores come without times.
        Latency::of(self.cases.iter().map(|case| case.time_ms)).filter(|latency| latency.max > 0.0)
    }

    /// Empty for multi-label data.
    pub fn confusion(&self) -> Confusion {
        let pairs = self.cases.iter().filter_map(|case| case.label.zip(case.prediction()));
        if self.is_multi_label() {
            Confusion::default()
        } else {
            Confusion::new(self.class_counts(), pairs)
        }
    }

    /// The classes that occur as a label or a prediction.
    pub fn class_counts(&self) -> BTreeMap<usize, ClassCounts> {
        let mut classes: BTreeMap<usize, ClassCounts> = BTreeMap::new();
        for (case, truth) in self.cases.iter().filter_map(|case| Some((case, case.truth()?))) {
            for &class in truth.classes() {
                classes.entry(class).or_default().labelled += 1;
            }
            for class in case.predicted().iter().flat_map(Prediction::classes) {
                let counts = classes.entry(*class).or_default();
                counts.predicted += 1;
                counts.correct += usize::from(truth.classes().contains(class));
            }
        }
        classes
    }

    /// The mean recall of the classes that have cases. Each of several labels is two such classes:
    /// its cases and all others.
    pub fn balanced_accuracy(&self) -> Option<Estimate> {
        let mut recalls = Vec::new();
        for ClassCounts { labelled, predicted, correct } in self.class_counts().into_values() {
            let others = self.cases.len().saturating_sub(labelled);
            if labelled > 0 && (others > 0 || !self.is_multi_label()) {
                recalls.push(Estimate::Share { hits: correct, trials: labelled });
                if self.is_multi_label() {
                    let hits = others.saturating_sub(predicted - correct);
                    recalls.push(Estimate::Share { hits, trials: others });
                }
            }
        }
        (!recalls.is_empty()).then_some(Estimate::Mean(recalls))
    }

    fn commonest_class(&self) -> Option<CommonestClass> {
        let counts = self.cases.iter().filter_map(|case| case.truth()).counts();
        let (prediction, count) = counts.into_iter().sorted().rev().max_by_key(|pair| pair.1)?;
        let (accuracy, beaten) = (share(count, self.cases.len())?, self.correct(1)? > count);
        Some(CommonestClass { prediction, accuracy, beaten })
    }

    /// Over the probability of a detector's classes, or else of each case's best class.
    fn calibration_error(&self, scale: &ScoreScale) -> Option<f64> {
        if scale.kind != Some(ScoreKind::Probabilities) || !self.has_labels() {
            return None;
        }
        let detected = self.detected_classes(scale);
        calibration_error(self.cases.iter().flat_map(|case| {
            let truth = case.truth().unwrap_or(Prediction::Unknown);
            let best = case.best_class().filter(|_| !scale.is_detector());
            detected.clone().chain(best).filter_map(move |class| {
                Some((f64::from(case.score_of(class)?), truth.classes().contains(&class)))
            })
        }))
    }

    pub fn summary(&self) -> Summary {
        let (cases, scale, correct) = (self.cases.len(), self.scale(), self.correct(1));
        let counts = self.class_counts();
        let per_class = counts.into_iter().map(|(class, counts)| ClassSummary::new(class, counts));
        let per_class = per_class.collect_vec();
        // As in scikit-learn, a label that never occurs has an F1 of 0.
        let averaged =
            if self.is_multi_label() { self.header.classes.count } else { per_class.len() };
        let f1_sum: f64 = per_class.iter().map(|class| class.f1).sum();
        let covered = (self.header.scoring.has_threshold() && !scale.is_detector())
            .then(|| self.cases.iter().filter(|case| case.prediction().is_some()).count());
        let (balanced, detection) = (self.balanced_accuracy(), self.detection(&scale));
        let detected = self.detected_classes(&scale);
        let averaged_over = || detection.iter().filter(|one| detected.contains(&one.class));
        let auc = Detection::mean_auc(averaged_over());
        Summary {
            cases,
            skipped: self.skipped.len(),
            top1_correct: correct,
            top5_correct: self.correct(TOP),
            top_k_correct: (self.correct(TOP))
                .map(|_| std::array::from_fn(|rank| self.correct(rank + 1).unwrap_or(0))),
            top1_accuracy: self.accuracy(),
            top1_interval: correct.map(|correct| wilson_interval(correct, cases)),
            balanced_accuracy: balanced.as_ref().map(Estimate::value),
            balanced_accuracy_interval: balanced.as_ref().map(Estimate::interval_95),
            macro_f1: self.has_labels().then(|| f1_sum / averaged.max(1) as f64),
            commonest_class: self.commonest_class(),
            coverage: covered.and_then(|covered| share(covered, cases)),
            covered_accuracy: correct.zip(covered).and_then(|(right, all)| share(right, all)),
            score_kind: scale.kind,
            roc_auc: auc.as_ref().map(Estimate::value),
            roc_auc_interval: auc.as_ref().map(Estimate::interval_95),
            average_precision: mean(averaged_over().map(|one| one.average_precision)),
            calibration_error: self.calibration_error(&scale),
            latency_ms: self.latency(),
            per_class,
            detection,
        }
    }

    /// Whether cases that differ all got one output, which changed accepted predictions.
    pub fn has_come_to_ignore_its_input(&self) -> bool {
        let cases = || self.cases.iter();
        cases().map(|case| case.output_hash).all_equal()
            && !cases().map(|case| case.source_hash).all_equal()
            && cases().filter(|case| case.has_changed()).count() > 1
    }

    /// Whether the run got at most a tenth of the way from guessing to perfect.
    pub fn is_near_chance(&self) -> bool {
        const FEWEST_CASES: usize = 3;
        // A threshold may give up accuracy on purpose.
        self.cases.len() >= FEWEST_CASES
            && !self.header.scoring.has_threshold()
            && (self.accuracy())
                .is_some_and(|accuracy| is_near_chance(accuracy, self.header.classes.count))
    }
}
