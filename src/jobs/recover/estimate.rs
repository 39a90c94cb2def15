//! Estimates the accuracy that a model will lose on other cases.
//!
//! Counting the flips of a hundred cases is off by points, and a search would stop at its first
//! lucky count. So each case's margin is tried with the error of every case, and a few gained cases
//! do not make up for as many lost ones.

use itertools::{Itertools, izip};

use crate::jobs::experiments::Harm;

/// By how much the lost cases outnumber the gained ones, as a share of both, until the cases show
/// otherwise. That is usual for a trained model, whose best class is likelier than its second.
const USUAL_EXCESS: f64 = 0.4;
/// It takes so many flips to outweigh that.
const CONVINCING_FLIPS: f64 = 20.0;

/// The share of the cases that will be lost, less those that will be gained.
#[derive(Clone, Copy, Debug)]
pub struct NetLoss {
    pub expected: f64,
    /// Of a count on as many other cases.
    standard_error: f64,
    pub harm: Harm,
}

/// How far the score of `class` lies above all others.
fn margin(logits: &[f32], class: usize) -> f64 {
    let others = logits.iter().enumerate().filter(|&(other, _)| other != class);
    let best = others.map(|(_, &score)| score).fold(f32::MIN, f32::max);
    f64::from(logits.get(class).unwrap_or(&f32::MIN).max(f32::MIN)) - f64::from(best)
}

impl NetLoss {
    /// Over the cases that `changed` has. `classes` are the right answers.
    pub fn of(exact: &[Vec<f32>], changed: &[Vec<f32>], classes: &[usize]) -> Self {
        let margins = izip!(exact, changed, classes);
        let margins =
            margins.map(|(a, b, &class)| (margin(a, class), margin(b, class))).collect_vec();
        // Noise also shrinks all margins alike, which flips nothing.
        let power: f64 = margins.iter().map(|(a, _)| a * a).sum();
        let slope = margins.iter().map(|(a, b)| a * b).sum::<f64>() / power.max(f64::MIN_POSITIVE);
        let errors =
            margins.iter().map(|(a, b)| b - slope * a).sorted_by(f64::total_cmp).collect_vec();
        let (count, mut lost, mut gained) = (margins.len() as f64, 0.0, 0.0);
        for (margin, _) in margins {
            let wrong =
                errors.partition_point(|error| slope * margin + error <= 0.0) as f64 / count;
            if margin > 0.0 { lost += wrong } else { gained += 1.0 - wrong }
        }
        let flips = lost + gained;
        let excess = (lost - gained + USUAL_EXCESS * CONVINCING_FLIPS) / (flips + CONVINCING_FLIPS);
        let expected = (excess * flips).max(lost - gained) / count;
        Self { expected, standard_error: flips.sqrt() / count, harm: Harm::of(exact, changed) }
    }

    /// With many cases, less than the `reserve` is needed. Without a flip, nothing is left to search by.
    pub fn is_within(self, limit: f64, reserve: f64) -> bool {
        self.harm.flips == 0 || self.expected + self.standard_error.min(reserve) <= limit
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Margins from 0 to 4 with errors from -1 to 1 lose a sixteenth.
    #[test]
    fn it_finds_the_drop_that_the_distributions_imply() {
        let mut random = fastrand::Rng::with_seed(2);
        let exact = (0..4000).map(|_| vec![0.0, 4.0 * random.f32()]).collect_vec();
        let mut noisy = |row: &Vec<f32>| vec![0.0, (row[1] + 2.0 * random.f32() - 1.0) / 2.0];
        let changed = exact.iter().map(&mut noisy).collect_vec();
        let drop = NetLoss::of(&exact, &changed, &[1; 4000]);
        assert!((drop.expected - 0.0625).abs() < 0.006, "{drop:?}");
        assert!(drop.is_within(0.08, 0.04) && !drop.is_within(0.06, 0.03));
        assert_eq!(NetLoss::of(&exact, &exact, &[1; 4000]).expected, 0.0);
    }
}
