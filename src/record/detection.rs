//! How well a threshold on one probability can tell a class from the other cases.

use std::ops::Range;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Case, Record, ScoreScale};
use crate::metrics::{Curve, CurveStep, Estimate, share};

const DEFAULT_RECALLS: [f64; 3] = [0.9, 0.95, 0.99];
const DEFAULT_FALSE_ALARM_RATES: [f64; 3] = [0.05, 0.01, 0.001];
/// The points of all curves of a summary together, and the bounds on one curve's share of them.
const CURVE_POINTS: usize = 4096;
const POINTS_OF_A_CURVE: (usize, usize) = (16, 512);

/// One class against the other cases. Both kinds of case occur.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Detection {
    pub class: usize,
    pub positives: usize,
    pub negatives: usize,
    pub roc_auc: f64,
    pub average_precision: f64,
    pub thresholds: Vec<Tradeoff>,
    /// The ROC and precision-recall curves, by rising recall. A long curve is thinned.
    pub curve: Vec<OperatingPoint>,
}

/// What one threshold gives for a class.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct OperatingPoint {
    /// As `--threshold` takes it: for the first of two classes too, the second's probability.
    pub threshold: f32,
    pub recall: f64,
    pub false_alarm_rate: f64,
    /// Absent if the class is never predicted.
    pub precision: Option<f64>,
}

/// The best threshold that meets a target.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Tradeoff {
    pub target: Target,
    /// Absent if no threshold that finds a case meets it.
    pub point: Option<OperatingPoint>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    Recall(f64),
    FalseAlarmRate(f64),
}

impl Target {
    /// Among `points`, which come by rising recall, the one that gives up least for this target.
    pub fn best_of(self, points: &[OperatingPoint]) -> Option<OperatingPoint> {
        let recall = match self {
            Self::Recall(recall) => recall,
            Self::FalseAlarmRate(rate) => {
                points.iter().rfind(|point| point.false_alarm_rate <= rate)?.recall
            }
        };
        points.iter().copied().find(|point| point.recall >= recall).filter(|one| one.recall > 0.0)
    }
}

impl Detection {
    pub fn mean_auc<'a>(all: impl IntoIterator<Item = &'a Self>) -> Option<Estimate> {
        let auc = |&Self { roc_auc, positives, negatives, .. }: &Self| Estimate::Auc {
            area: roc_auc,
            positives,
            negatives,
        };
        let areas = all.into_iter().map(auc).collect_vec();
        (!areas.is_empty()).then_some(Estimate::Mean(areas))
    }
}

impl Record {
    /// The classes whose probability a threshold is applied to: the second of two, or each label.
    pub fn detected_classes(&self, scale: &ScoreScale) -> Range<usize> {
        let first = usize::from(!self.is_multi_label());
        if scale.is_detector() { first..self.header.classes.count } else { 0..0 }
    }

    /// The one of two classes that has fewer cases, which is what a detector looks for.
    pub fn rarer_class(&self) -> usize {
        let first = self.cases.iter().filter(|case| case.label == Some(0)).count();
        usize::from(first * 2 >= self.cases.len())
    }

    /// For both of two classes, or for each of several labels.
    pub fn detection(&self, scale: &ScoreScale) -> Vec<Detection> {
        let classes = if self.has_labels() { self.detected_classes(scale).end } else { 0 };
        let options = &self.header.scoring.options;
        let (recalls, rates) = match (&options.at_recall[..], &options.at_false_alarm_rate[..]) {
            ([], []) => (&DEFAULT_RECALLS[..], &DEFAULT_FALSE_ALARM_RATES[..]),
            given => given,
        };
        let targets = recalls.iter().copied().map(Target::Recall);
        let targets = targets.chain(rates.iter().copied().map(Target::FalseAlarmRate));
        let most = (CURVE_POINTS / classes.max(1)).clamp(POINTS_OF_A_CURVE.0, POINTS_OF_A_CURVE.1);
        let of_class = |class| {
            let curve = self.curve(class, |case, class| scale.evidence(case, class))?;
            let points = self.operating_points(scale, class);
            let tradeoff = |target: Target| Tradeoff { target, point: target.best_of(&points) };
            Some(Detection {
                class,
                positives: curve.positives,
                negatives: curve.negatives,
                roc_auc: curve.area(),
                average_precision: curve.average_precision(),
                thresholds: targets.clone().map(tradeoff).collect(),
                curve: thinned(&points, most),
            })
        };
        (0..classes).filter_map(of_class).collect()
    }

    /// A point for each threshold that changes a prediction of `class`, by rising recall.
    pub fn operating_points(&self, scale: &ScoreScale, class: usize) -> Vec<OperatingPoint> {
        let probability = |case: &Case, class| scale.probability(case, class).map(f64::from);
        let Some(curve) = self.curve(class, probability) else { return Vec::new() };
        let point = |(place, step): (usize, &CurveStep)| {
            // The first class is predicted below the threshold, so the next score is the one.
            let threshold = match curve.steps.get(place + 1) {
                _ if !self.is_complement(class) => step.score as f32,
                Some(next) => -next.score as f32,
                None => (-step.score as f32).next_up(),
            };
            (threshold <= 1.0).then(|| OperatingPoint {
                threshold: threshold.max(0.0),
                recall: step.hits as f64 / curve.positives as f64,
                false_alarm_rate: step.false_alarms as f64 / curve.negatives as f64,
                precision: share(step.hits, step.hits + step.false_alarms),
            })
        };
        curve.steps.iter().enumerate().filter_map(point).collect()
    }

    /// What the threshold in use gives for `class`, if both kinds of case occur.
    pub fn operating_point(&self, scale: &ScoreScale, class: usize) -> Option<OperatingPoint> {
        let fires =
            |case: &Case| case.predicted().is_some_and(|one| one.classes().contains(&class));
        let counts = self.cases.iter().counts_by(|case| (is_of(case, class), fires(case)));
        let count = |outcome| counts.get(&outcome).copied().unwrap_or(0);
        let (hits, false_alarms) = (count((true, true)), count((false, true)));
        Some(OperatingPoint {
            threshold: scale.threshold as f32,
            recall: share(hits, hits + count((true, false)))?,
            false_alarm_rate: share(false_alarms, false_alarms + count((false, false)))?,
            precision: share(hits, hits + false_alarms),
        })
    }

    /// Whether `class` is the first of two, which is predicted where the second is not.
    fn is_complement(&self, class: usize) -> bool {
        class == 0 && !self.is_multi_label()
    }

    fn curve(&self, class: usize, score: impl Fn(&Case, usize) -> Option<f64>) -> Option<Curve> {
        let (scored, sign) = if self.is_complement(class) { (1, -1.0) } else { (class, 1.0) };
        let cases = self.cases.iter();
        Curve::of(cases.filter_map(|case| Some((sign * score(case, scored)?, is_of(case, class)))))
    }
}

fn is_of(case: &Case, class: usize) -> bool {
    case.label == Some(class) || case.labels.as_ref().is_some_and(|labels| labels.contains(&class))
}

/// About `most` points, spaced evenly along the ROC curve: by their count, a rare class's steep
/// start would get hardly any.
fn thinned(points: &[OperatingPoint], most: usize) -> Vec<OperatingPoint> {
    if points.len() <= most {
        return points.to_vec();
    }
    let stretch = |point: &OperatingPoint| {
        ((point.recall + point.false_alarm_rate) * (most / 2) as f64) as usize
    };
    points.iter().copied().dedup_by(|one, other| stretch(one) == stretch(other)).collect()
}
