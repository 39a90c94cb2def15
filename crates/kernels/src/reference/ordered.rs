//! Kernels that add their terms one by one in the order of LiteRT's reference kernels, and round
//! every product. They give its floats to the last bit, which matters where a later layer rounds them.

use itertools::iproduct;

use crate::quant::bounded;
use crate::{ConvShape, FloatConv, FloatFilter, Window, active, vectorized};

/// A float convolution or fully connected layer.
pub struct OrderedConv {
    /// It keeps the order, but would start from the bias.
    sums: FloatConv,
    bias: Vec<f32>,
    bounds: [f32; 2],
}

impl OrderedConv {
    pub fn new(shape: ConvShape, FloatFilter { weights, bias, bounds }: FloatFilter) -> Self {
        let bare = FloatFilter {
            weights,
            bias: vec![0.0; bias.len()],
            bounds: [f32::NEG_INFINITY, f32::INFINITY],
        };
        Self { sums: FloatConv::rounding_products(active(), shape, &bare), bias, bounds }
    }

    pub fn run(&self, input: &[f32], output: &mut [f32]) {
        self.sums.run_then(input, output, None);
        vectorized(
            #[inline(always)]
            || add_bias(&self.bias, self.bounds, output),
        );
    }
}

#[inline(always)]
fn add_bias(bias: &[f32], bounds: [f32; 2], sums: &mut [f32]) {
    for pixel in sums.chunks_exact_mut(bias.len()) {
        pixel.iter_mut().zip(bias).for_each(|(sum, bias)| *sum = bounded(*sum + bias, bounds));
    }
}

/// `finish(folded, count)` of each window's values, folded from `start` with `merge`.
pub fn pool<T: Copy, A: Copy>(
    &Window { batch, rows, columns }: &Window,
    (start, merge): (A, impl Fn(A, T) -> A),
    finish: impl Fn(A, usize) -> T,
    input: &[T],
    output: &mut [T],
) {
    let channels = output.len() / (batch * rows.output * columns.output);
    let (mut folded, pixels) =
        (vec![start; channels], iproduct!(0..batch, 0..rows.output, 0..columns.output));
    for ((image, row, column), output) in pixels.zip(output.chunks_exact_mut(channels)) {
        folded.fill(start);
        for y in rows.inputs(row) {
            for x in columns.inputs(column) {
                let values = &input[((image * rows.input + y) * columns.input + x) * channels..];
                folded
                    .iter_mut()
                    .zip(values)
                    .for_each(|(folded, &value)| *folded = merge(*folded, value));
            }
        }
        let count = rows.inputs(row).len() * columns.inputs(column).len();
        output.iter_mut().zip(&folded).for_each(|(output, &all)| *output = finish(all, count));
    }
}

/// The product of two row-major matrices, of which `right` has `columns` columns.
pub fn multiply(left: &[f32], right: &[f32], columns: usize, output: &mut [f32]) {
    output.fill(0.0);
    vectorized(
        #[inline(always)]
        || {
            for (row, sums) in left.chunks(right.len() / columns).zip(output.chunks_mut(columns)) {
                for (x, terms) in row.iter().zip(right.chunks_exact(columns)) {
                    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += x * term);
                }
            }
        },
    );
}
