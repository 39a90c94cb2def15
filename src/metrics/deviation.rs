//! How far values lie from their reference, summed as they stream by.

use serde::{Deserialize, Serialize};

/// The SQNR of noise without any signal, since JSON has no infinity.
const LOWEST_SQNR_DB: f64 = -200.0;

/// The distance of some values from their reference.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Deviation {
    pub max_error: f64,
    /// Of the absolute errors.
    pub mean_error: f64,
    /// Of all the values as one vector. Absent if a side is all zeros.
    pub cosine: Option<f64>,
    /// The reference's power over the error's. Absent if there is no error.
    pub sqnr_db: Option<f64>,
    /// Pairs that are left out of the figures, because a value is NaN or infinite.
    pub not_finite: u64,
}

/// The sums behind a [`Deviation`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ErrorSums {
    count: u64,
    not_finite: u64,
    reference_power: f64,
    value_power: f64,
    noise_power: f64,
    absolute: f64,
    largest: f64,
}

impl ErrorSums {
    /// Sums `(reference, value)` pairs.
    pub fn of(pairs: impl IntoIterator<Item = (f32, f32)>) -> Self {
        pairs.into_iter().fold(Self::default(), |mut sums, (reference, value)| {
            let (reference, value) = (f64::from(reference), f64::from(value));
            let error = (value - reference).abs();
            if !error.is_finite() {
                sums.not_finite += 1;
                return sums;
            }
            sums.count += 1;
            sums.reference_power += reference * reference;
            sums.value_power += value * value;
            sums.noise_power += error * error;
            sums.absolute += error;
            if error > sums.largest {
                sums.largest = error;
            }
            sums
        })
    }

    pub fn add(&mut self, other: &Self) {
        self.count += other.count;
        self.not_finite += other.not_finite;
        self.reference_power += other.reference_power;
        self.value_power += other.value_power;
        self.noise_power += other.noise_power;
        self.absolute += other.absolute;
        self.largest = self.largest.max(other.largest);
    }

    /// The sum of the squared errors.
    pub fn noise_power(&self) -> f64 {
        self.noise_power
    }

    /// The figures, unless there was no pair at all.
    pub fn deviation(&self) -> Option<Deviation> {
        let Self { count, not_finite, reference_power, value_power, noise_power, .. } = *self;
        let lengths = (reference_power * value_power).sqrt();
        let product = (reference_power + value_power - noise_power) / 2.0;
        (count + not_finite > 0).then(|| Deviation {
            max_error: self.largest,
            mean_error: self.absolute / count.max(1) as f64,
            cosine: (lengths > 0.0).then(|| (product / lengths).clamp(-1.0, 1.0)),
            sqnr_db: (noise_power > 0.0)
                .then(|| (10.0 * (reference_power / noise_power).log10()).max(LOWEST_SQNR_DB)),
            not_finite,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_that_do_not_exist_are_absent_and_never_infinite() {
        let of = |pairs: &[(f32, f32)]| ErrorSums::of(pairs.iter().copied()).deviation();
        assert_eq!(of(&[]), None);
        let equal = of(&[(3.0, 3.0), (f32::NAN, 1.0), (1.0, f32::INFINITY)]).unwrap();
        assert_eq!((equal.sqnr_db, equal.cosine, equal.not_finite), (None, Some(1.0), 2));
        let silent = of(&[(0.0, 2.0), (0.0, 0.0)]).unwrap();
        assert_eq!((silent.sqnr_db, silent.cosine), (Some(LOWEST_SQNR_DB), None));
        assert_eq!((silent.max_error, silent.mean_error), (2.0, 1.0));
    }
}
