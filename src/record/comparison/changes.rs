//! What changed from A to B for each class, and in each side's own figures.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use strum::Display;

use crate::record::{Case, OperatingPoint, Prediction, Record};

/// The cases that have one label or, without ground truth, one prediction by A.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClassChange {
    /// In A's numbering.
    pub class: usize,
    pub cases: usize,
    pub flipped: usize,
    pub a_correct: Option<usize>,
    pub b_correct: Option<usize>,
    /// The cases that only B gets right, and those that only A does.
    #[serde(default)]
    pub gained: usize,
    #[serde(default)]
    pub lost: usize,
}

impl ClassChange {
    /// Takes each case's ground truth and both predictions, all in A's numbering. The class that
    /// lost most cases comes first.
    pub fn tally(cases: impl IntoIterator<Item = [Option<Prediction>; 3]>) -> Vec<Self> {
        let mut changes: BTreeMap<usize, Self> = BTreeMap::new();
        for [truth, a, b] in cases {
            for &class in truth.as_ref().or(a.as_ref()).iter().flat_map(|one| one.classes()) {
                let change = changes.entry(class).or_insert(Self { class, ..Self::default() });
                let [in_a, in_b] = [&a, &b]
                    .map(|side| side.as_ref().is_some_and(|side| side.classes().contains(&class)));
                let is_multi_label = matches!(a, Some(Prediction::Labels(_)));
                let is_flipped = if is_multi_label { in_a != in_b } else { a.is_none() || a != b };
                change.cases += 1;
                change.flipped += usize::from(is_flipped);
                if truth.is_some() {
                    *change.a_correct.get_or_insert(0) += usize::from(in_a);
                    *change.b_correct.get_or_insert(0) += usize::from(in_b);
                    change.gained += usize::from(in_b && !in_a);
                    change.lost += usize::from(in_a && !in_b);
                }
            }
        }
        let harm = |change: &Self| {
            (change.lost as i64 - change.gained as i64, change.flipped, Reverse(change.cases))
        };
        changes.into_values().sorted_by_key(|change| Reverse(harm(change))).collect()
    }

    /// With the baseline or the validation file as A.
    pub fn since_accepted(cases: &[Case]) -> Vec<Self> {
        Self::tally(cases.iter().filter_map(|case| {
            let before = case.predicted_before()?;
            let before = if case.has_changed() { Some(before) } else { case.predicted() };
            Some([case.truth(), before, case.predicted()])
        }))
    }
}

/// One side's figures on the cases that both hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SideFigures {
    pub balanced_accuracy: Option<f64>,
    pub macro_f1: Option<f64>,
    pub roc_auc: Option<f64>,
    /// Of the rarer of two classes, or the mean over several labels.
    pub average_precision: Option<f64>,
    pub calibration_error: Option<f64>,
    /// What always giving the commonest answer would score.
    pub commonest_class_accuracy: Option<f64>,
    pub median_ms: Option<f64>,
}

impl SideFigures {
    pub fn of(record: &Record) -> Self {
        let summary = record.summary();
        let is_rarer = |class| !record.is_multi_label() && class == record.rarer_class();
        let of_rarer = summary.detection.iter().find(|one| is_rarer(one.class));
        Self {
            balanced_accuracy: summary.balanced_accuracy,
            macro_f1: summary.macro_f1,
            roc_auc: summary.roc_auc,
            average_precision: of_rarer
                .map(|one| one.average_precision)
                .or(summary.average_precision),
            calibration_error: summary.calibration_error,
            commonest_class_accuracy: summary.commonest_class.map(|guess| guess.accuracy),
            median_ms: summary.latency_ms.map(|latency| latency.median),
        }
    }
}

/// How a detector's operating point moved.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PointShift {
    /// In A's numbering.
    pub class: usize,
    /// At the threshold that each side uses.
    pub a: OperatingPoint,
    pub b: OperatingPoint,
    /// The threshold that gives B at least A's recall.
    pub b_at_a_recall: Option<OperatingPoint>,
    /// The threshold that gives B at most A's false-alarm rate.
    pub b_at_a_false_alarm_rate: Option<OperatingPoint>,
}

/// A case that is left out of a comparison, because the sides' data differs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unshared {
    pub name: String,
    pub reason: UnsharedReason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
pub enum UnsharedReason {
    #[strum(to_string = "relabelled")]
    Relabelled,
    #[strum(to_string = "with other content")]
    OtherContent,
    #[strum(to_string = "only in A")]
    OnlyInA,
    #[strum(to_string = "only in B")]
    OnlyInB,
}
