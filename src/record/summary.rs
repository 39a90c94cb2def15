//! A record's figures.

use serde::Serialize;

use super::{Record, TOP};
use crate::metrics::{ClassCounts, Confusion, Latency, is_near_chance, share, wilson_interval};

/// A run in figures. Those on accuracy are absent without ground truth.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Summary {
    pub cases: usize,
    pub skipped: usize,
    pub top1_correct: Option<usize>,
    pub top5_correct: Option<usize>,
    /// For top-1 to top-5.
    pub top_k_correct: Option<[usize; TOP]>,
    pub top1_accuracy: Option<f64>,
    /// Wilson's, at 95%.
    pub top1_interval: Option<(f64, f64)>,
    pub latency_ms: Option<Latency>,
    pub per_class: Vec<ClassSummary>,
}

/// The figures of a class that occurs as a label or a prediction.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ClassSummary {
    pub class: usize,
    #[serde(flatten)]
    pub counts: ClassCounts,
    pub precision: Option<f64>,
    pub recall: Option<f64>,
}

impl Record {
    pub fn has_labels(&self) -> bool {
        self.header.data.labels.is_some()
    }

    /// The cases whose label is among their `count` best classes.
    pub fn correct(&self, count: usize) -> Option<usize> {
        self.has_labels().then(|| self.cases.iter().filter(|case| case.is_in_top(count)).count())
    }

    /// Top-1 accuracy as a fraction.
    pub fn accuracy(&self) -> Option<f64> {
        share(self.correct(1)?, self.cases.len())
    }

    pub fn confusion(&self) -> Confusion {
        Confusion::of(self.cases.iter().filter_map(|case| Some((case.label?, case.prediction()))))
    }

    pub fn summary(&self) -> Summary {
        let cases = self.cases.len();
        let class_summary = |(&class, &counts): (&usize, &ClassCounts)| ClassSummary {
            class,
            counts,
            precision: counts.precision(),
            recall: counts.recall(),
        };
        Summary {
            cases,
            skipped: self.skipped.len(),
            top1_correct: self.correct(1),
            top5_correct: self.correct(TOP),
            top_k_correct: self
                .has_labels()
                .then(|| std::array::from_fn(|rank| self.correct(rank + 1).unwrap_or(0))),
            top1_accuracy: self.accuracy(),
            top1_interval: self.correct(1).map(|correct| wilson_interval(correct, cases)),
            latency_ms: Latency::of(self.cases.iter().map(|case| case.time_ms)),
            per_class: self.confusion().classes().iter().map(class_summary).collect(),
        }
    }

    /// Whether the run got at most a tenth of the way from guessing to perfect.
    pub fn is_near_chance(&self) -> bool {
        const FEWEST_CASES: usize = 3;
        let classes = self.header.classes.count;
        self.cases.len() >= FEWEST_CASES
            && self.accuracy().is_some_and(|accuracy| is_near_chance(accuracy, classes))
    }
}
