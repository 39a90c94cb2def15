//! The ROC and precision-recall curves of one class, and the calibration of probabilities.

use itertools::Itertools;

/// What each threshold on a score finds.
#[derive(Clone, Debug, PartialEq)]
pub struct Curve {
    pub positives: usize,
    pub negatives: usize,
    /// One for each distinct score, the highest first.
    pub steps: Vec<CurveStep>,
}

/// The cases that score at least `score`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CurveStep {
    pub score: f64,
    pub hits: usize,
    pub false_alarms: usize,
}

impl Curve {
    /// Takes each case's score and whether it is of the class. `None` unless both kinds occur.
    pub fn of(cases: impl IntoIterator<Item = (f64, bool)>) -> Option<Self> {
        let (mut steps, mut last) = (Vec::new(), CurveStep::default());
        for (score, is_positive) in cases.into_iter().sorted_by(|a, b| b.0.total_cmp(&a.0)) {
            last.hits += usize::from(is_positive);
            last.false_alarms += usize::from(!is_positive);
            steps.pop_if(|step: &mut CurveStep| step.score == score);
            steps.push(CurveStep { score, ..last });
        }
        let (positives, negatives) = (last.hits, last.false_alarms);
        (positives > 0 && negatives > 0).then_some(Self { positives, negatives, steps })
    }

    fn segments(&self) -> impl Iterator<Item = (CurveStep, CurveStep)> {
        [CurveStep::default()].into_iter().chain(self.steps.iter().copied()).tuple_windows()
    }

    /// Under the ROC curve: the chance that a positive outscores a negative, a tie counting half.
    pub fn area(&self) -> f64 {
        let doubled = self.segments().map(|(from, to)| {
            (to.false_alarms - from.false_alarms) as f64 * (to.hits as f64 + from.hits as f64)
        });
        doubled.sum::<f64>() / (2.0 * self.positives as f64 * self.negatives as f64)
    }

    /// The precision at each threshold, weighted by the recall that it adds.
    pub fn average_precision(&self) -> f64 {
        let weighted = self.segments().map(|(from, to)| {
            (to.hits - from.hits) as f64 * to.hits as f64 / (to.hits + to.false_alarms) as f64
        });
        weighted.sum::<f64>() / self.positives as f64
    }
}

/// The expected calibration error of probabilities, each with whether it came true: the distance
/// between the two within ten bins of equal width, weighted by the bins' sizes.
pub fn calibration_error(claims: impl IntoIterator<Item = (f64, bool)>) -> Option<f64> {
    const BINS: usize = 10;
    let (mut excess, mut count) = ([0.0; BINS], 0_u64);
    for (probability, came_true) in claims {
        let bin = (1..BINS).take_while(|&edge| (edge as f64 / BINS as f64) < probability).count();
        excess[bin] += probability - f64::from(came_true);
        count += 1;
    }
    (count > 0).then(|| excess.iter().map(|bin| bin.abs()).sum::<f64>() / count as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_area_is_the_share_of_pairs_in_order() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..200 {
            let mut score = || [-0.0, 0.0, 1.0, 2.0, 3.0][random.usize(..5)];
            let cases = (0..30).map(|id| (score(), id % 4 == 0)).collect_vec();
            let of_kind = |kind| cases.iter().filter(move |case| case.1 == kind).map(|case| case.0);
            let pairs = of_kind(true).cartesian_product(of_kind(false));
            let wins =
                pairs.map(|(high, low)| f64::from(high > low) + f64::from(high == low) / 2.0);
            let expected = crate::metrics::mean(wins).unwrap();
            assert!((Curve::of(cases).unwrap().area() - expected).abs() < 1e-12);
        }
        assert_eq!(Curve::of([(1.0, true), (2.0, true)]), None);
    }
}
