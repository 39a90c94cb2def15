//! Sums of many floats, and what is made of their mean and variance.
//!
//! They are added in float64, in an order that is the same on every CPU. A float32 sum of equal
//! values drifts, and a normalization magnifies that until it fills the output.

use crate::set::vectorized;

/// Sums that are kept apart, so that they fill several vectors.
const LANES: usize = 16;
/// Rows that are added before a column's sum goes back to memory.
const ROWS_AT_ONCE: usize = 4;

#[inline(always)]
fn sum_of(values: &[f32], term: impl Fn(f64) -> f64) -> f64 {
    let (vectors, rest) = values.as_chunks::<LANES>();
    let mut sums = [0.0; LANES];
    for vector in vectors {
        for lane in 0..LANES {
            sums[lane] += term(vector[lane].into());
        }
    }
    let quarters: [f64; 4] =
        std::array::from_fn(|at| (sums[at] + sums[at + 4]) + (sums[at + 8] + sums[at + 12]));
    let start = (quarters[0] + quarters[2]) + (quarters[1] + quarters[3]);
    rest.iter().fold(start, |sum, &value| sum + term(value.into()))
}

pub fn sum(values: &[f32]) -> f64 {
    let mut sum = 0.0;
    vectorized(
        #[inline(always)]
        || sum = sum_of(values, |value| value),
    );
    sum
}

/// The sum of each column over `divisor`, for tables of `rows` by `columns` that follow each other.
pub fn column_sums([rows, columns]: [usize; 2], divisor: f64, input: &[f32], output: &mut [f32]) {
    let tables = input.chunks_exact(rows * columns).zip(output.chunks_exact_mut(columns));
    let mut sums = vec![0.0; columns];
    vectorized(
        #[inline(always)]
        || {
            for (table, output) in tables {
                if columns == 1 {
                    sums[0] = sum_of(table, |value| value);
                } else {
                    add_rows(table, &mut sums);
                }
                output.iter_mut().zip(&sums).for_each(|(to, sum)| *to = (sum / divisor) as f32);
            }
        },
    );
}

#[inline(always)]
fn add_rows(table: &[f32], sums: &mut [f64]) {
    let columns = sums.len();
    sums.fill(0.0);
    let blocks = table.chunks_exact(ROWS_AT_ONCE * columns);
    for row in blocks.remainder().chunks_exact(columns) {
        sums.iter_mut().zip(row).for_each(|(sum, &value)| *sum += f64::from(value));
    }
    for block in blocks {
        let [a, b, c, d] = std::array::from_fn(|row| &block[row * columns..][..columns]);
        for at in 0..columns {
            sums[at] +=
                (f64::from(a[at]) + f64::from(b[at])) + (f64::from(c[at]) + f64::from(d[at]));
        }
    }
}

/// What keeps a constant row from a division by zero.
#[derive(Clone, Copy)]
pub enum Epsilon {
    OnVariance(f64),
    OnDeviation(f64),
}

/// Gives each row of `length` values the mean 0 and the variance 1.
pub fn standardize(length: usize, epsilon: Epsilon, input: &[f32], output: &mut [f32]) {
    vectorized(
        #[inline(always)]
        || {
            for (row, output) in input.chunks_exact(length).zip(output.chunks_exact_mut(length)) {
                let mean = sum_of(row, |value| value) / length as f64;
                let variance = sum_of(row, |value| (value - mean) * (value - mean)) / length as f64;
                let factor = match epsilon {
                    Epsilon::OnVariance(epsilon) => (variance + epsilon).sqrt().recip(),
                    Epsilon::OnDeviation(epsilon) => (variance.sqrt() + epsilon).recip(),
                };
                for (to, &value) in output.iter_mut().zip(row) {
                    *to = ((f64::from(value) - mean) * factor) as f32;
                }
            }
        },
    );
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
