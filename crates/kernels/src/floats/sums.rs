//! The loops of `moments`. Their order of additions does not depend on the vectors' width.

use super::{Floats, Vector};
use crate::moments::Epsilon;

/// Sums that are kept apart, so that they fill several vectors.
const LANES: usize = 16;
/// Rows that are added before a column's sum goes back to memory.
const ROWS_AT_ONCE: usize = 4;
/// Rows that go through each pass together, so that none waits for the pass before it.
const ROWS_IN_FLIGHT: usize = 4;

/// The sum of the values, or with a `mean`, of their squared distances from it.
#[inline(always)]
unsafe fn sum_of<V: Floats>(values: &[f32], mean: Option<f64>) -> f64 {
    #[inline(always)]
    unsafe fn term<D: Vector<Lane = f64>>(value: D, mean: Option<f64>) -> D {
        let Some(mean) = mean else { return value };
        value.sub(D::splat(mean)).mul(value.sub(D::splat(mean)))
    }
    let width = V::Doubles::WIDTH;
    let (blocks, rest) = values.as_chunks::<LANES>();
    let mut vectors = [V::Doubles::splat(0.0); LANES];
    for block in blocks {
        for index in 0..LANES / width {
            let values = V::widen(block.as_ptr().add(index * width));
            vectors[index] = vectors[index].add(term(values, mean));
        }
    }
    let mut sums = [0.0; LANES];
    for index in 0..LANES / width {
        vectors[index].store(sums.as_mut_ptr().add(index * width));
    }
    let quarters: [f64; 4] =
        std::array::from_fn(|at| (sums[at] + sums[at + 4]) + (sums[at + 8] + sums[at + 12]));
    let start = (quarters[0] + quarters[2]) + (quarters[1] + quarters[3]);
    rest.iter().fold(start, |sum, &value| sum + term(f64::from(value), mean))
}

#[inline(always)]
pub unsafe fn sum<V: Floats>(values: &[f32]) -> f64 {
    sum_of::<V>(values, None)
}

#[inline(always)]
pub unsafe fn column_sums<V: Floats>(
    [rows, columns]: [usize; 2],
    divisor: f64,
    input: &[f32],
    output: &mut [f32],
) {
    let mut sums = vec![0.0; columns];
    for (table, output) in input.chunks_exact(rows * columns).zip(output.chunks_exact_mut(columns))
    {
        if columns == 1 {
            output[0] = (sum::<V>(table) / divisor) as f32;
            continue;
        }
        sums.fill(0.0);
        let blocks = table.chunks_exact(ROWS_AT_ONCE * columns);
        for row in blocks.remainder().chunks_exact(columns) {
            sums.iter_mut().zip(row).for_each(|(sum, &value)| *sum += f64::from(value));
        }
        let whole = columns - columns % V::Doubles::WIDTH;
        for block in blocks {
            for at in (0..whole).step_by(V::Doubles::WIDTH) {
                add_rows::<V>(block.as_ptr().add(at), columns, sums.as_mut_ptr().add(at));
            }
            for at in whole..columns {
                add_rows::<f32>(block.as_ptr().add(at), columns, sums.as_mut_ptr().add(at));
            }
        }
        output.iter_mut().zip(&sums).for_each(|(to, sum)| *to = (sum / divisor) as f32);
    }
}

/// Adds [`ROWS_AT_ONCE`] rows that lie `stride` apart to one vector of sums.
#[inline(always)]
unsafe fn add_rows<V: Floats>(first: *const f32, stride: usize, sums: *mut f64) {
    let upper = V::widen(first).add(V::widen(first.add(stride)));
    let lower = V::widen(first.add(2 * stride)).add(V::widen(first.add(3 * stride)));
    V::Doubles::load(sums).add(upper.add(lower)).store(sums);
}

#[inline(always)]
pub unsafe fn standardize<V: Floats>(
    length: usize,
    epsilon: Epsilon,
    input: &[f32],
    output: &mut [f32],
) {
    let group = length.saturating_mul(ROWS_IN_FLIGHT);
    for (input, output) in input.chunks(group).zip(output.chunks_mut(group)) {
        let mut moments = [(0.0, 0.0); ROWS_IN_FLIGHT];
        for ((mean, _), row) in moments.iter_mut().zip(input.chunks_exact(length)) {
            *mean = sum::<V>(row) / length as f64;
        }
        for ((mean, factor), row) in moments.iter_mut().zip(input.chunks_exact(length)) {
            let variance = sum_of::<V>(row, Some(*mean)) / length as f64;
            *factor = match epsilon {
                Epsilon::OnVariance(epsilon) => (variance + epsilon).sqrt().recip(),
                Epsilon::OnDeviation(epsilon) => (variance.sqrt() + epsilon).recip(),
            };
        }
        let rows = input.chunks_exact(length).zip(output.chunks_exact_mut(length));
        for ((row, output), (mean, factor)) in rows.zip(moments) {
            let whole = length - length % V::Doubles::WIDTH;
            for at in (0..whole).step_by(V::Doubles::WIDTH) {
                let distance = V::widen(row.as_ptr().add(at)).sub(V::Doubles::splat(mean));
                V::narrow(distance.mul(V::Doubles::splat(factor)), output.as_mut_ptr().add(at));
            }
            for (to, &value) in output[whole..].iter_mut().zip(&row[whole..]) {
                *to = ((f64::from(value) - mean) * factor) as f32;
            }
        }
    }
}
