//! Figures that were measured on a sample of cases, and how far other samples could move them.

use statrs::function::erf::erf_inv;

use super::paired::tango;
use super::{Z_95, mean, wilson};

/// A figure with the counts that it rests on.
#[derive(Clone, Debug, PartialEq)]
pub enum Estimate {
    Share {
        hits: usize,
        trials: usize,
    },
    /// The share of `cases` by which a second classifier is worse than the first.
    Drop {
        gained: usize,
        lost: usize,
        cases: usize,
    },
    /// The second classifier's correct cases over the `correct` ones of the first.
    Kept {
        gained: usize,
        lost: usize,
        cases: usize,
        correct: usize,
    },
    /// The area under a ROC curve.
    Auc {
        area: f64,
        positives: usize,
        negatives: usize,
    },
    /// Of figures that are taken to be independent.
    Mean(Vec<Estimate>),
}

/// The standard deviations that cover the share `confidence` of a normal distribution.
pub fn z_score(confidence: f64) -> f64 {
    std::f64::consts::SQRT_2 * erf_inv(confidence)
}

impl Estimate {
    pub fn value(&self) -> f64 {
        match *self {
            Self::Share { hits, trials } => hits as f64 / trials.max(1) as f64,
            Self::Drop { gained, lost, cases } => (lost as f64 - gained as f64) / cases as f64,
            Self::Kept { correct: 0, .. } => 1.0,
            Self::Kept { gained, lost, correct, .. } => {
                (correct as f64 + gained as f64 - lost as f64) / correct as f64
            }
            Self::Auc { area, .. } => area,
            Self::Mean(ref parts) => mean(parts.iter().map(Self::value)).unwrap_or(0.0),
        }
    }

    pub fn interval_95(&self) -> (f64, f64) {
        self.interval(Z_95, 1.0)
    }

    /// The interval of `z` standard deviations, had there been `times` as many cases of each kind.
    pub fn interval(&self, z: f64, times: f64) -> (f64, f64) {
        let scaled = |count: usize| count as f64 * times;
        match *self {
            Self::Share { hits, trials } => wilson(scaled(hits), scaled(trials), z),
            Self::Drop { gained, lost, cases } => {
                tango(scaled(lost), scaled(gained), scaled(cases), z)
            }
            Self::Kept { gained, lost, cases, correct } => {
                let (low, high) = tango(scaled(gained), scaled(lost), scaled(cases), z);
                let accuracy = correct.max(1) as f64 / cases as f64;
                ((1.0 + low / accuracy).max(0.0), 1.0 + high / accuracy)
            }
            Self::Auc { area, positives, negatives } => {
                auc_interval(area, scaled(positives), scaled(negatives), z)
            }
            // Zou and Donner's method: the parts' distances to their own ends add in quadrature.
            Self::Mean(ref parts) => {
                let (below, above) = parts.iter().fold((0.0, 0.0), |(below, above), part| {
                    let (value, (low, high)) = (part.value(), part.interval(z, times));
                    (below + (value - low).powi(2), above + (high - value).powi(2))
                });
                let (value, count) = (self.value(), parts.len().max(1) as f64);
                (value - f64::sqrt(below) / count, value + f64::sqrt(above) / count)
            }
        }
    }

    /// How many times the cases it would take for the interval to leave out `limit`, if the figure
    /// stayed the same. `None` for a figure too close to the limit.
    pub fn times_to_settle(&self, limit: f64, z: f64) -> Option<f64> {
        const MAX_DOUBLINGS: f64 = 20.0;
        let is_settled = |doublings: f64| {
            let (low, high) = self.interval(z, doublings.exp2());
            limit < low || high < limit
        };
        (self.value() != limit && is_settled(MAX_DOUBLINGS))
            .then(|| last_where(MAX_DOUBLINGS, 0.0, is_settled).exp2())
    }
}

/// Newcombe's score interval, on Hanley and McNeil's variance. It keeps a width at an area of 1.
fn auc_interval(area: f64, positives: f64, negatives: f64, z: f64) -> (f64, f64) {
    let is_plausible = |truth: f64| {
        let shared = (1.0 - truth) / (2.0 - truth) + truth / (1.0 + truth);
        let spread = truth * (1.0 - truth) * (1.0 + (positives.midpoint(negatives) - 1.0) * shared);
        (area - truth).powi(2) <= z * z * spread / (positives * negatives)
    };
    (last_where(area, 0.0, is_plausible), last_where(area, 1.0, is_plausible))
}

/// The last point on the way from `inside` to `outside` that `holds`, by bisection.
pub(super) fn last_where(mut inside: f64, mut outside: f64, holds: impl Fn(f64) -> bool) -> f64 {
    for _ in 0..f64::MANTISSA_DIGITS {
        let middle = inside.midpoint(outside);
        *(if holds(middle) { &mut inside } else { &mut outside }) = middle;
    }
    inside
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metrics::Curve;

    #[test]
    fn z_scores_equal_scipys() {
        assert!((z_score(0.95) - Z_95).abs() < 1e-9);
        assert!((z_score(0.99) - 2.575_829_303_548_900_4).abs() < 1e-9);
    }

    #[test]
    fn the_cases_asked_for_do_settle_the_gate() {
        let same = |cases| Estimate::Drop { gained: 0, lost: 0, cases };
        let needed = (20.0 * same(20).times_to_settle(0.01, Z_95).unwrap()).ceil() as usize;
        assert!(same(needed).interval_95().1 < 0.01 && same(needed - 1).interval_95().1 > 0.01);
        assert_eq!(Estimate::Share { hits: 9, trials: 10 }.times_to_settle(0.9, Z_95), None);
    }

    #[test]
    fn intervals_hold_the_truth_about_as_often_as_they_claim() {
        let mut random = fastrand::Rng::with_seed(5);
        let mut held = [0; 2];
        for _ in 0..400 {
            // The larger of two uniform values outscores a third with a chance of 2 in 3.
            let mut case = |is_positive: bool| {
                (random.f64().max(if is_positive { random.f64() } else { 0.0 }), is_positive)
            };
            let area = Curve::of((0..120).map(|id| case(id < 40))).unwrap().area();
            let mut share = |trials, chance| {
                let hits = (0..trials).filter(|_| random.f64() < chance).count();
                Estimate::Share { hits, trials }
            };
            let estimates = [
                (Estimate::Auc { area, positives: 40, negatives: 80 }, 2.0 / 3.0),
                (Estimate::Mean(vec![share(15, 0.7), share(200, 0.9)]), 0.8),
            ];
            for (count, (estimate, truth)) in held.iter_mut().zip(estimates) {
                let (low, high) = estimate.interval_95();
                *count += usize::from((low..=high).contains(&truth));
            }
        }
        assert!(held.iter().all(|count| (368..=394).contains(count)), "{held:?}");
    }
}
