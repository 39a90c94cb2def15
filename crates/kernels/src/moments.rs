//! Sums of many floats, and what is made of their mean and variance.
//!
//! They are added in float64, in an order that is the same on every CPU. A float32 sum of equal
//! values drifts, and a normalization magnifies that until it fills the output.

use crate::active;

pub fn sum(values: &[f32]) -> f64 {
    active().sum(values)
}

/// The sum of each column over `divisor`, for tables of `rows` by `columns` that follow each other.
pub fn column_sums([rows, columns]: [usize; 2], divisor: f64, input: &[f32], output: &mut [f32]) {
    active().column_sums([rows, columns], divisor, input, output);
}

/// What keeps a constant row from a division by zero.
#[derive(Clone, Copy)]
pub enum Epsilon {
    OnVariance(f64),
    OnDeviation(f64),
}

/// Gives each row of `length` values the mean 0 and the variance 1.
pub fn standardize(length: usize, epsilon: Epsilon, input: &[f32], output: &mut [f32]) {
    active().standardize(length, epsilon, input, output);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_of_whole_numbers_add_up_exactly() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let (tables, rows, columns) = (rng.usize(1..3), rng.usize(1..70), rng.usize(1..20));
            let count = tables * rows * columns;
            let whole: Vec<i64> = (0..count).map(|_| rng.i64(0..1 << 24)).collect();
            let input: Vec<f32> = whole.iter().map(|&value| value as f32).collect();
            let mut sums = vec![0.0; tables * columns];
            column_sums([rows, columns], 1.0, &input, &mut sums);
            for (at, &sum) in sums.iter().enumerate() {
                let column = &whole[at / columns * rows * columns + at % columns..];
                assert_eq!(sum, column.iter().step_by(columns).take(rows).sum::<i64>() as f32);
            }
        }
    }

    #[test]
    fn a_rows_level_has_no_effect_on_its_standard_form() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..200 {
            let (length, level) = (2 * rng.usize(1..300), rng.i32(-1 << 22..1 << 22) as f32 / 4.0);
            let mut output = vec![1.0; length];
            standardize(
                length,
                Epsilon::OnVariance(1e-12),
                &vec![level / 3.0; length],
                &mut output,
            );
            assert_eq!(output, vec![0.0; length]);
            let wavy = [level - 0.25, level + 0.25].repeat(length / 2);
            standardize(length, Epsilon::OnDeviation(0.25), &wavy, &mut output);
            assert_eq!(output, [-0.5, 0.5].repeat(length / 2));
        }
    }
}
