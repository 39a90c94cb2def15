//! Feeds a convolution to its kernel in bands of rows that fit the cache.
//!
//! A band's input is copied once, converted and with its padding written out. The kernel then reads
//! every window in place, with no edge cases and no im2col buffer.

use std::cell::RefCell;

use rayon::prelude::*;

use super::aligned::Aligned;
use super::conv::ConvShape;
use super::job::{Element, Job};
use super::packing::Packed;
use super::set::Kernel;

/// Below this many multiply-accumulates, waking another thread costs more than it saves.
const PARALLEL_WORK: u64 = 200_000;

/// Converts a tensor's elements to the form that a kernel multiplies.
pub trait Stager<E: Element>: Send + Sync {
    /// The staged form of a real zero.
    fn padding(&self) -> E;

    fn convert(&self, input: &[E::Stored], staged: &mut [E]);

    /// Writes [`Job::pixel_terms`], for a kernel that takes them.
    fn pixel_terms(&self, _job: &Job<E>, _terms: &mut Vec<i32>) {}
}

/// A convolution that is ready to run.
pub struct Layer<E: Element, S> {
    pub shape: ConvShape,
    pub kernel: &'static Kernel<E>,
    pub packed: Packed<E>,
    /// Group after group.
    pub blocks: Vec<E::Block>,
    pub finish: E::Finish,
    pub stager: S,
}

/// Buffers that a thread keeps from one layer and inference to the next.
struct Scratch {
    staged: Aligned<u8>,
    pixels: Vec<usize>,
    pixel_terms: Vec<i32>,
}

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::new(Scratch {
        staged: Aligned::zeroed(0),
        pixels: Vec::new(),
        pixel_terms: Vec::new(),
    });
}

impl<E: Element, S: Stager<E>> Layer<E, S> {
    /// Runs the layer, across the threads of the current rayon pool if the caller is in one.
    pub fn run(&self, input: &[E::Stored], output: &mut [E::Stored]) {
        let ConvShape { window, input_channels, output_channels, .. } = self.shape;
        assert_eq!(input.len(), window.input_shape(input_channels).iter().product::<usize>());
        assert_eq!(output.len(), window.output_shape(output_channels).iter().product::<usize>());
        let parallel = rayon::current_thread_index().is_some()
            && self.shape.multiply_accumulates() >= PARALLEL_WORK;
        let band_rows = self.band_rows(if parallel { rayon::current_num_threads() } else { 1 });
        let band_length = band_rows * window.columns.output * output_channels;

        let images = input.chunks_exact(input.len() / window.batch);
        for (image, output) in images.zip(output.chunks_exact_mut(output.len() / window.batch)) {
            let run_band = |(band, output): (usize, &mut [E::Stored])| {
                SCRATCH.with_borrow_mut(|scratch| {
                    self.run_band(image, band * band_rows, output, scratch)
                });
            };
            if parallel {
                output.par_chunks_mut(band_length).enumerate().for_each(run_band);
            } else {
                output.chunks_mut(band_length).enumerate().for_each(run_band);
            }
        }
    }

    /// Output rows in a band.
    fn band_rows(&self, threads: usize) -> usize {
        let ConvShape { window, output_channels, .. } = self.shape;
        let staged_row = self.shape.staged_row() * size_of::<E>();
        let row_bytes = staged_row
            .saturating_mul(window.rows.stride)
            .saturating_add(window.columns.output * output_channels * size_of::<E::Stored>());
        // Each band reads all weights again, and stages the rows that it shares with the next again.
        let budget = size_of_val(&self.packed.weights[..]).clamp(24 << 10, 192 << 10);
        let shared_rows = window.rows.span(1).saturating_sub(window.rows.stride);
        let rows = (budget / row_bytes).max(4 * shared_rows).max(1);
        let bands = window.rows.output.div_ceil(rows).next_multiple_of(threads);
        let rows = window.rows.output.div_ceil(bands);
        // Kernels take 4, 6, 8 or 12 pixels at a time, and a remainder is slower.
        if window.columns.output == 1 && rows > 12 { rows.next_multiple_of(24) } else { rows }
    }

    fn run_band(
        &self,
        image: &[E::Stored],
        first_row: usize,
        output: &mut [E::Stored],
        scratch: &mut Scratch,
    ) {
        let ConvShape { window, input_channels, output_channels, .. } = self.shape;
        let Packed { ref runs, run_length, ref weights, groups } = self.packed;
        let rows = output.len() / (window.columns.output * output_channels);
        let staged_row = self.shape.staged_row();
        let band = window.rows.span(rows) * staged_row;
        // A run that is rounded up reads a little past the last window.
        let bytes = (band + run_length) * size_of::<E>();
        if scratch.staged.len() < bytes {
            scratch.staged = Aligned::zeroed(bytes);
        }
        let staged: &mut [E] = bytemuck::cast_slice_mut(&mut scratch.staged[..bytes]);
        self.stage(image, first_row * window.rows.stride, &mut staged[..band]);

        scratch.pixels.clear();
        let pixel_step = window.columns.stride * self.shape.staged_channels();
        if window.columns.output == 1 {
            scratch.pixels.extend((0..rows).map(|row| row * window.rows.stride * staged_row));
        } else {
            for start in (0..rows).map(|row| row * window.rows.stride * staged_row) {
                scratch.pixels.extend((0..window.columns.output).map(|x| start + x * pixel_step));
            }
        }

        let channels = output_channels / groups;
        let weights = weights.chunks_exact(weights.len() / groups);
        let blocks = self.blocks.chunks_exact(self.blocks.len() / groups);
        for (group, (weights, blocks)) in weights.zip(blocks).enumerate() {
            let job = Job {
                staged: &staged[group * (input_channels / groups)..],
                pixels: &scratch.pixels,
                pixel_terms: &[],
                runs,
                run_length,
                weights,
                blocks,
                finish: self.finish,
                channels,
                output_stride: output_channels,
            };
            scratch.pixel_terms.clear();
            self.stager.pixel_terms(&job, &mut scratch.pixel_terms);
            let job = Job { pixel_terms: &scratch.pixel_terms, ..job };
            self.kernel.run(&job, &mut output[group * channels..]);
        }
    }

    /// Fills `staged` with the rows of the padded image from `first_row` on.
    fn stage(&self, image: &[E::Stored], first_row: usize, staged: &mut [E]) {
        let ConvShape { window, input_channels, .. } = self.shape;
        let input_row = window.columns.input * input_channels;
        let channels = self.shape.staged_channels();
        if window.is_pointwise() && channels == input_channels {
            return self.stager.convert(&image[first_row * input_row..][..staged.len()], staged);
        }
        let width = window.columns.span(window.columns.output);
        let left = window.columns.padding.min(width);
        let copied = window.columns.input.min(width - left);
        for (row, staged) in (first_row..).zip(staged.chunks_exact_mut(width * channels)) {
            let row = row.checked_sub(window.rows.padding).filter(|&row| row < window.rows.input);
            let Some(row) = row else {
                staged.fill(self.stager.padding());
                continue;
            };
            let (before, rest) = staged.split_at_mut(left * channels);
            let (middle, after) = rest.split_at_mut(copied * channels);
            before.fill(self.stager.padding());
            after.fill(self.stager.padding());
            let values = copied * input_channels;
            self.stager.convert(&image[row * input_row..][..values], &mut middle[..values]);
            repeat_each(middle, channels / input_channels);
        }
    }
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
