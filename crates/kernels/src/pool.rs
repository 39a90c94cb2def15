//! Pooling. Padding takes no part in a maximum, a sum or a count.

use super::set::{KernelSet, vectorized};
use super::window::{Axis, Window};
use crate::quant::ByteKind;

/// Elements from which a row hides the cost of starting a loop.
const LONG_ROW: usize = 1024;

/// The greatest value in each window, clamped to `bounds`.
pub fn max_bytes(
    set: &KernelSet,
    window: &Window,
    kind: ByteKind,
    bounds: [i32; 2],
    input: &[u8],
    output: &mut [u8],
) {
    // Flipping the sign bit orders both kinds as unsigned bytes.
    let sign_bit = kind.sign_bit();
    let [least, greatest] = bounds.map(|bound| bound as u8 ^ sign_bit);
    let gather = |maxima: &mut [u8], row: &[u8]| set.max_into(maxima, row, sign_bit);
    reduce(window, least, gather, u8::max, |max, _| max.min(greatest) ^ sign_bit, input, output);
}

/// `finish(sum, count)` of the stored integers in each window.
pub fn sum_bytes(
    set: &KernelSet,
    window: &Window,
    kind: ByteKind,
    finish: impl Fn(i32, i32) -> u8,
    input: &[u8],
    output: &mut [u8],
) {
    let gather = |sums: &mut [i32], row: &[u8]| set.sum_into(sums, row, kind);
    let finish = |sum, count: usize| finish(sum, count as i32);
    let window = regrouped(window, input.len());
    vectorized(
        #[inline(always)]
        || reduce(&window, 0, gather, i32::wrapping_add, finish, input, output),
    );
}

/// The same window, in longer rows if it covers a whole column of few channels.
fn regrouped(window: &Window, input_length: usize) -> Window {
    let whole = |size| Axis { output: 1, kernel: size, ..Axis::pointwise(size) };
    let count = window.rows.input;
    if window.rows != whole(count) || window.columns != whole(1) {
        return *window;
    }
    let most = (LONG_ROW / (input_length / window.batch / count)).min(count.isqrt());
    let width = (2..=most).rfind(|&width| count.is_multiple_of(width)).unwrap_or(1);
    Window { rows: whole(count / width), columns: whole(width), ..*window }
}

/// `finish(folded, count)` of each window's values, folded from `start` with `merge`.
pub fn fold_floats(
    window: &Window,
    start: f32,
    merge: impl Fn(f32, f32) -> f32 + Copy,
    finish: impl Fn(f32, usize) -> f32,
    input: &[f32],
    output: &mut [f32],
) {
    let gather = |folded: &mut [f32], row: &[f32]| merge_into(folded, row, merge);
    vectorized(
        #[inline(always)]
        || reduce(window, start, gather, merge, finish, input, output),
    );
}

/// Folds a window's rows first, which are long contiguous runs, and then its columns.
#[inline(always)]
fn reduce<T, A: Copy>(
    window: &Window,
    start: A,
    gather: impl Fn(&mut [A], &[T]),
    merge: impl Fn(A, A) -> A + Copy,
    finish: impl Fn(A, usize) -> T,
    input: &[T],
    output: &mut [T],
) {
    let Window { batch, rows, columns } = *window;
    let row_length = input.len() / (batch * rows.input);
    let channels = row_length / columns.input;
    let mut buffer = vec![start; row_length + channels];
    let (folded_rows, pixel) = buffer.split_at_mut(row_length);
    for (index, output) in output.chunks_exact_mut(columns.output * channels).enumerate() {
        let image = &input[index / rows.output * rows.input * row_length..];
        let input_rows = rows.inputs(index % rows.output);
        let height = input_rows.len();
        folded_rows.fill(start);
        input_rows.for_each(|row| gather(folded_rows, &image[row * row_length..][..row_length]));
        for (column, output) in output.chunks_exact_mut(channels).enumerate() {
            let input_columns = columns.inputs(column);
            let count = height * input_columns.len();
            pixel.fill(start);
            input_columns.for_each(|x| merge_into(pixel, &folded_rows[x * channels..], merge));
            output
                .iter_mut()
                .zip(&*pixel)
                .for_each(|(output, &value)| *output = finish(value, count));
        }
    }
}

#[inline]
fn merge_into<A: Copy>(folded: &mut [A], values: &[A], merge: impl Fn(A, A) -> A) {
    folded.iter_mut().zip(values).for_each(|(folded, &value)| *folded = merge(*folded, value));
}
