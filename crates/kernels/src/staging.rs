//! Copies a band of a convolution's input into the form that its kernel reads.

use bytemuck::cast_slice;

use super::job::{ConvJob, Element, Unscaled};
use super::packing::STACK;
use super::set::{KernelSet, Stack, vectorized};
use super::shape::ConvShape;
use super::window::Axis;
use crate::quant::ByteKind;

/// Converts a tensor's elements to the form that a kernel multiplies.
pub trait Stager<E: Element>: Send + Sync {
    /// The type of the input's elements.
    type Input: Sync;

    /// Fills `staged` with what the output rows from `first_row` on read.
    fn stage(&self, shape: &ConvShape, image: &[Self::Input], first_row: usize, staged: &mut [E]);

    /// The input itself, if staging converts nothing.
    fn unchanged<'a>(&self, _image: &'a [Self::Input]) -> Option<&'a [E]> {
        None
    }

    /// Writes [`ConvJob::pixel_terms`], for a layer that needs them.
    fn pixel_terms(&self, _job: &ConvJob<E>, _terms: &mut Vec<i32>) {}
}

/// Stages bytes as 16-bit distances from the zero point.
pub struct Widen {
    pub set: &'static KernelSet,
    pub kind: ByteKind,
    pub zero_point: i32,
}

impl Stager<i16> for Widen {
    type Input = u8;

    fn stage(&self, shape: &ConvShape, image: &[u8], first_row: usize, staged: &mut [i16]) {
        stage_rows(shape, image, first_row, staged, 0, |input, staged| {
            self.set.widen(input, self.kind, self.zero_point, staged);
        });
    }
}

/// Stages bytes in the signedness that the dot-product instruction wants.
pub struct Flip {
    pub set: &'static KernelSet,
    pub mask: u8,
    pub staged_kind: ByteKind,
    /// The staged form of a real zero.
    pub zero: u8,
    /// What was subtracted from all weights.
    pub weight_offset: i32,
    pub filter_length: usize,
    /// Whether the kernel wants `Packing::Stacked`.
    pub stacks: bool,
}

impl Stager<u8> for Flip {
    type Input = u8;

    fn stage(&self, shape: &ConvShape, image: &[u8], first_row: usize, staged: &mut [u8]) {
        if self.stacks {
            return self.stage_stacks(shape, image, first_row, staged.as_chunks_mut().0);
        }
        let mask = self.mask;
        stage_rows(shape, image, first_row, staged, self.zero, |input, staged| {
            vectorized(
                #[inline(always)]
                || staged.iter_mut().zip(input).for_each(|(staged, byte)| *staged = byte ^ mask),
            );
        });
    }

    fn unchanged<'a>(&self, image: &'a [u8]) -> Option<&'a [u8]> {
        (self.mask == 0).then_some(image)
    }

    fn pixel_terms(&self, job: &ConvJob<u8>, terms: &mut Vec<i32>) {
        if self.weight_offset == 0 {
            return;
        }
        let real_run = self.filter_length / job.runs.len();
        let sign_bit = self.staged_kind.sign_bit();
        let floor = self.staged_kind.min().wrapping_mul(self.filter_length as i32);
        terms.extend(job.pixels.iter().map(|pixel| {
            let runs = job.runs.iter().map(|run| &job.staged[pixel + run..][..real_run]);
            // 256 bytes cannot overflow 16 bits, and narrow sums vectorize better.
            let pieces = runs.flat_map(|run| run.chunks(256));
            let sums = pieces
                .map(|piece| piece.iter().map(|byte| u16::from(byte ^ sign_bit)).sum::<u16>());
            sums.fold(floor, |total, sum| total.wrapping_add(sum.into()))
                .wrapping_mul(self.weight_offset)
        }));
    }
}

impl Flip {
    fn stage_stacks(
        &self,
        shape: &ConvShape,
        image: &[u8],
        first_row: usize,
        staged: &mut [[u8; STACK]],
    ) {
        let (rows, channels) = (shape.window.rows, shape.input_channels);
        let row_length = shape.window.columns.input * channels;
        let stacks = rows.kernel.div_ceil(STACK);
        for (index, staged) in staged.chunks_exact_mut(shape.staged_row()).enumerate() {
            let (top, first_tap) =
                ((first_row + index / stacks) * rows.stride, index % stacks * STACK);
            let staged = pad_sides(shape, staged, [self.zero; STACK]);
            // Padding takes any row and masks it out. Taps past the window meet zero weights.
            let (mut keep, mut flip) = ([u8::MAX; STACK], [self.mask; STACK]);
            let sources = std::array::from_fn(|level| {
                let tap = (first_tap + level).min(rows.kernel - 1);
                let row = real_row(rows, top + tap * rows.dilation).unwrap_or_else(|| {
                    (keep[level], flip[level]) = (0, self.zero);
                    0
                });
                &image[row * row_length..][..staged.len()]
            });
            self.set.stack(&Stack { rows: sources, keep, flip }, staged);
        }
    }
}

/// Stages values as they are.
pub struct Unchanged;

impl Stager<f32> for Unchanged {
    type Input = f32;

    fn stage(&self, shape: &ConvShape, image: &[f32], first_row: usize, staged: &mut [f32]) {
        stage_rows(shape, image, first_row, staged, 0.0, |from, to| to.copy_from_slice(from));
    }

    fn unchanged<'a>(&self, image: &'a [f32]) -> Option<&'a [f32]> {
        Some(image)
    }
}

impl Stager<Unscaled> for Unchanged {
    type Input = i16;

    fn stage(&self, shape: &ConvShape, image: &[i16], first_row: usize, staged: &mut [Unscaled]) {
        let staged = bytemuck::cast_slice_mut(staged);
        stage_rows(shape, image, first_row, staged, 0, |from, to| to.copy_from_slice(from));
    }

    fn unchanged<'a>(&self, image: &'a [i16]) -> Option<&'a [Unscaled]> {
        Some(cast_slice(image))
    }
}

/// Fills `staged` with rows of the padded image, from the first that output row `first_row` reads.
fn stage_rows<T, E: Copy>(
    shape: &ConvShape,
    image: &[T],
    first_row: usize,
    staged: &mut [E],
    padding: E,
    convert: impl Fn(&[T], &mut [E]),
) {
    let ConvShape { window, input_channels, .. } = *shape;
    let row_length = window.columns.input * input_channels;
    let multiplier = shape.staged_channels() / input_channels;
    let skips_rows = window.rows.kernel == 1 && window.rows.stride > 1;
    let has_same_rows =
        multiplier == 1 && window.columns.padding == 0 && shape.staged_row() == row_length;
    if has_same_rows && !skips_rows {
        let top = first_row * window.rows.stride;
        let above = window.rows.padding.saturating_sub(top) * row_length;
        let real = image.get(top.saturating_sub(window.rows.padding) * row_length..);
        let (real, (before, rest)) =
            (real.unwrap_or_default(), staged.split_at_mut(above.min(staged.len())));
        let (middle, after) = rest.split_at_mut(real.len().min(rest.len()));
        before.fill(padding);
        after.fill(padding);
        return convert(&real[..middle.len()], middle);
    }
    let rows = (first_row * window.rows.stride..).zip(staged.chunks_exact_mut(shape.staged_row()));
    // A window of one row never reads those that it strides over.
    for (row, staged) in rows.step_by(if skips_rows { window.rows.stride } else { 1 }) {
        let Some(row) = real_row(window.rows, row) else {
            staged.fill(padding);
            continue;
        };
        let staged = pad_sides(shape, staged, padding);
        let values = if multiplier == 1 { staged.len() } else { staged.len() / multiplier };
        convert(&image[row * row_length..][..values], &mut staged[..values]);
        repeat_each(staged, multiplier);
    }
}

/// The input row at a position of the padded image.
fn real_row(rows: Axis, position: usize) -> Option<usize> {
    position.checked_sub(rows.padding).filter(|&row| row < rows.input)
}

/// Writes the padding at both ends of a staged row, and gives the part between them.
#[inline]
fn pad_sides<'a, E: Copy>(shape: &ConvShape, row: &'a mut [E], padding: E) -> &'a mut [E] {
    let (columns, channels) = (shape.window.columns, shape.staged_channels());
    let width = columns.span(columns.output);
    let left = columns.padding.min(width);
    let (before, rest) = row.split_at_mut(left * channels);
    let (middle, after) = rest.split_at_mut(columns.input.min(width - left) * channels);
    before.fill(padding);
    after.fill(padding);
    middle
}

/// Spreads the first values of `values` over all of it, each `times` times.
fn repeat_each<E: Copy>(values: &mut [E], times: usize) {
    if times > 1 {
        for source in (0..values.len() / times).rev() {
            let value = values[source];
            values[source * times..][..times].fill(value);
        }
    }
}
