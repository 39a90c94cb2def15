//! Rankings and statistics over plain numbers.

pub mod class_order;
mod curve;
mod deviation;
mod estimate;
mod paired;
mod repeats;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

pub use self::curve::{Curve, CurveStep, calibration_error};
pub use self::deviation::{Deviation, ErrorSums};
pub use self::estimate::{Estimate, z_score};
pub use self::paired::{mcnemar_p, paired_interval};
pub use self::repeats::is_same_answer;

/// The indices of the `count` highest scores, best first, with ties in index order.
pub fn top_classes(scores: &[f32], count: usize) -> Vec<usize> {
    let mut best: Vec<usize> = Vec::with_capacity(count + 1);
    for (class, &score) in scores.iter().enumerate() {
        if best.len() < count || best.last().is_some_and(|&last| score > scores[last]) {
            best.insert(best.partition_point(|&other| scores[other] >= score), class);
            best.truncate(count);
        }
    }
    best
}

/// `part / whole`, unless `whole` is zero.
pub fn share(part: usize, whole: usize) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

/// `None` without values.
pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) =
        values.into_iter().fold((0.0, 0_u64), |(sum, n), value| (sum + value, n + 1));
    (count > 0).then(|| sum / count as f64)
}

/// Standard deviations that cover 95% of a normal distribution.
pub const Z_95: f64 = 1.959_963_984_540_054;

/// Wilson's 95% interval for a proportion. With no trials it is all of 0 to 1.
pub fn wilson_interval(successes: usize, trials: usize) -> (f64, f64) {
    wilson(successes as f64, trials as f64, Z_95)
}

fn wilson(successes: f64, trials: f64, z: f64) -> (f64, f64) {
    if trials == 0.0 {
        return (0.0, 1.0);
    }
    let (proportion, weight) = (successes / trials, z * z / trials);
    let centre = proportion + weight / 2.0;
    let spread = (weight * (proportion * (1.0 - proportion) + weight / 4.0)).sqrt();
    let [low, high] = [centre - spread, centre + spread].map(|end| end / (1.0 + weight));
    (low.max(0.0).min(proportion), high.min(1.0).max(proportion))
}

/// Whether guessing among `classes` would come close to `accuracy`.
pub fn is_near_chance(accuracy: f64, classes: usize) -> bool {
    let chance = 1.0 / classes as f64;
    accuracy <= chance + (1.0 - chance) / 10.0
}

/// The distribution of some timings, in their unit.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Latency {
    pub min: f64,
    pub median: f64,
    pub mean: f64,
    pub p90: f64,
    pub p99: f64,
    pub max: f64,
    /// The sample standard deviation.
    pub deviation: f64,
}

impl Latency {
    /// Percentiles are interpolated linearly, as NumPy's are. `None` without timings.
    pub fn of(times: impl IntoIterator<Item = f64>) -> Option<Self> {
        let sorted = times.into_iter().sorted_by(f64::total_cmp).collect_vec();
        let last = sorted.len().checked_sub(1)?;
        let quantile = |fraction: f64| {
            let rank = fraction * last as f64;
            let (below, above) = (sorted[rank.floor() as usize], sorted[rank.ceil() as usize]);
            below + (above - below) * rank.fract()
        };
        let mean = sorted.iter().sum::<f64>() / sorted.len() as f64;
        let squares: f64 = sorted.iter().map(|time| (time - mean).powi(2)).sum();
        Some(Self {
            min: sorted[0],
            median: quantile(0.5),
            mean,
            p90: quantile(0.9),
            p99: quantile(0.99),
            max: sorted[last],
            deviation: (squares / last.max(1) as f64).sqrt(),
        })
    }
}

/// How often each label met each prediction. It is sparse, since classes can number thousands.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Confusion {
    counts: HashMap<(usize, usize), usize>,
    classes: BTreeMap<usize, ClassCounts>,
}

/// Cases of one class that were taken for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mistake {
    pub label: usize,
    pub predicted: usize,
    pub count: usize,
}

/// One class's share of a confusion matrix.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct ClassCounts {
    pub labelled: usize,
    pub predicted: usize,
    pub correct: usize,
}

impl ClassCounts {
    pub fn precision(&self) -> Option<f64> {
        share(self.correct, self.predicted)
    }

    pub fn recall(&self) -> Option<f64> {
        share(self.correct, self.labelled)
    }

    /// The harmonic mean of precision and recall.
    pub fn f1(&self) -> f64 {
        share(2 * self.correct, self.labelled + self.predicted).unwrap_or(0.0)
    }
}

impl Confusion {
    /// `pairs` are the label and the prediction of each case that has both.
    pub fn new(
        classes: BTreeMap<usize, ClassCounts>,
        pairs: impl Iterator<Item = (usize, usize)>,
    ) -> Self {
        Self { counts: pairs.counts(), classes }
    }

    pub fn count(&self, label: usize, predicted: usize) -> usize {
        self.counts.get(&(label, predicted)).copied().unwrap_or(0)
    }

    /// The classes that occur as a label or a prediction.
    pub fn classes(&self) -> &BTreeMap<usize, ClassCounts> {
        &self.classes
    }

    /// Every kind of mistake, the most frequent first.
    pub fn mistakes(&self) -> Vec<Mistake> {
        self.counts
            .iter()
            .filter(|((label, predicted), _)| label != predicted)
            .map(|(&(label, predicted), &count)| Mistake { label, predicted, count })
            .sorted_by_key(|mistake| (Reverse(mistake.count), mistake.label, mistake.predicted))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn top_classes_equal_a_stable_sort() {
        let mut random = fastrand::Rng::with_seed(1);
        for length in (0..30).cycle().take(600) {
            let steps = (0..length).map(|_| random.i8(-4..4)).collect_vec();
            let sorted = (0..length).sorted_by_key(|&class| Reverse(steps[class])).take(5);
            let scores = steps.iter().map(|&step| f32::from(step)).collect_vec();
            assert_eq!(top_classes(&scores, 5), sorted.collect_vec(), "{scores:?}");
        }
        assert_eq!(top_classes(&[-0.0, 0.0], 1), [0]);
    }

    #[test]
    fn wilson_intervals_equal_scipys() {
        for (successes, trials, expected) in [
            (0, 10, (0.0, 0.277_532_799_862_889)),
            (10, 10, (0.722_467_200_137_111, 1.0)),
            (8707, 10_000, (0.863_981_073_710_694, 0.877_134_229_897_286)),
        ] {
            let (low, high) = wilson_interval(successes, trials);
            assert!((low - expected.0).abs() < 1e-12 && (high - expected.1).abs() < 1e-12);
        }
    }

    #[test]
    fn latency_equals_numpys() {
        let Latency { min, median, mean, p90, p99, max, deviation } =
            Latency::of([4.0, 1.0, 3.0, 10.0, 2.0]).unwrap();
        let expected = [1.0, 3.0, 4.0, 7.6, 9.76, 10.0, 3.535_533_905_932_738];
        for (found, expected) in [min, median, mean, p90, p99, max, deviation].iter().zip(expected)
        {
            assert!((found - expected).abs() < 1e-12, "{found} is not {expected}");
        }
        assert_eq!(Latency::of([]), None);
    }

    #[test]
    fn the_most_frequent_mistake_comes_first() {
        let confusion =
            Confusion::new(BTreeMap::new(), [(3, 1), (0, 1), (2, 1), (2, 1), (1, 1)].into_iter());
        let mistake = |label, count| Mistake { label, predicted: 1, count };
        assert_eq!(confusion.mistakes(), [mistake(2, 2), mistake(0, 1), mistake(3, 1)]);
    }
}
