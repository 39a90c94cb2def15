//! Feeds a convolution to its kernel in bands of rows that fit the cache.
//!
//! A band's input is staged once: converted, and with its padding written out. The kernel then reads
//! every window in place, with no edge cases and no im2col buffer.

use std::cell::RefCell;
use std::sync::Arc;

use rayon::prelude::*;

use super::aligned::Aligned;
use super::job::{Element, Job, LANES, Offsets};
use super::packing::Packed;
use super::set::Kernel;
use super::shape::ConvShape;
use super::staging::Stager;

/// Below this many multiply-accumulates, waking another thread costs more than it saves.
const PARALLEL_WORK: u64 = 200_000;
/// A multiple of every kernel's tile. With fewer pixels, a band would not repay loading the constants.
const PIXEL_MULTIPLE: usize = 24;

/// Gets each finished band of the output while that is in the cache, and the index of its start.
pub type Epilogue<'a, T> = &'a (dyn Fn(usize, &mut [T]) + Sync);

/// A convolution that is ready to run.
pub struct PackedConv<E: Element, S> {
    shape: ConvShape,
    parts: Arc<Parts<E, S>>,
}

/// What does not depend on the padding.
struct Parts<E: Element, S> {
    kernel: &'static Kernel<E>,
    packed: Packed<E>,
    /// Group after group.
    blocks: Vec<E::Block>,
    finish: E::Finish,
    stager: S,
    /// Outputs of what the kernel takes for one pixel.
    channels: usize,
    /// Output rows in a band, on one thread.
    band_rows: usize,
    /// Where the windows of such a band start.
    pixels: Offsets,
}

/// Buffers that a thread keeps from one layer and inference to the next.
struct Scratch {
    staged: Aligned<u8>,
    pixel_terms: Vec<i32>,
}

thread_local! {
    static SCRATCH: RefCell<Scratch> =
        RefCell::new(Scratch { staged: Aligned::zeroed(0), pixel_terms: Vec::new() });
}

impl<E: Element, S: Stager<E>> PackedConv<E, S> {
    /// `block` makes a block's constants from its first channel's number and its biases. A depthwise
    /// layer's weights and biases may be repeated, so that the kernel takes several pixels for one.
    pub fn new<B>(
        shape: ConvShape,
        kernel: &'static Kernel<E>,
        packed: Packed<E>,
        stager: S,
        finish: E::Finish,
        bias: &[B],
        block: impl Fn(usize, &[B]) -> E::Block,
    ) -> Self {
        let mut first = 0;
        let blocks =
            (bias.chunks(bias.len() / packed.groups).flat_map(|group| group.chunks(LANES)))
                .map(|bias| {
                    first += bias.len();
                    block(first - bias.len(), bias)
                })
                .collect();
        let (channels, band_rows) = (bias.len(), band_rows(&shape, &packed));
        let mut pixels = Vec::new();
        for start in (0..band_rows).map(|row| row * packed.row_step) {
            let columns =
                (0..shape.window.columns.output).step_by(channels / shape.output_channels);
            pixels.extend(columns.map(|column| start + column * packed.column_step));
        }
        let pixels = Offsets::new(pixels);
        let parts = Parts { kernel, packed, blocks, finish, stager, channels, band_rows, pixels };
        Self { shape, parts: Arc::new(parts) }
    }

    pub fn unpadded(&self, inner: [usize; 4], amounts: [[usize; 2]; 2]) -> Option<Self> {
        Some(Self { shape: self.shape.unpadded(inner, amounts)?, parts: Arc::clone(&self.parts) })
    }

    /// Runs the layer, across the threads of the current rayon pool if the caller is in one.
    pub fn run(&self, input: &[S::Input], output: &mut [E::Stored], then: Epilogue<E::Stored>) {
        let ConvShape { window, input_channels, output_channels, .. } = self.shape;
        assert_eq!(input.len(), window.input_shape(input_channels).iter().product::<usize>());
        assert_eq!(output.len(), window.output_shape(output_channels).iter().product::<usize>());
        let parallel = rayon::current_thread_index().is_some()
            && self.shape.multiply_accumulates() >= PARALLEL_WORK;
        let mut band_rows = self.parts.band_rows;
        if parallel {
            let bands = window.rows.output.div_ceil(band_rows);
            let bands = bands.next_multiple_of(rayon::current_num_threads());
            band_rows = band_rows.min(rows_in_each(&self.shape, bands));
        }
        let band_length = band_rows * window.columns.output * output_channels;

        let (images, image_length) =
            (input.chunks_exact(input.len() / window.batch), output.len() / window.batch);
        for (index, (image, output)) in
            images.zip(output.chunks_exact_mut(image_length)).enumerate()
        {
            let run_band = |(band, output): (usize, &mut [E::Stored])| {
                SCRATCH.with_borrow_mut(|scratch| {
                    self.run_band(image, band * band_rows, output, scratch)
                });
                then(index * image_length + band * band_length, output);
            };
            if parallel {
                output.par_chunks_mut(band_length).enumerate().for_each(run_band);
            } else {
                output.chunks_mut(band_length).enumerate().for_each(run_band);
            }
        }
    }

    fn run_band(
        &self,
        image: &[S::Input],
        first_row: usize,
        output: &mut [E::Stored],
        scratch: &mut Scratch,
    ) {
        let ConvShape { window, input_channels, output_channels, .. } = self.shape;
        let Parts { kernel, ref packed, ref blocks, finish, ref stager, channels, .. } =
            *self.parts;
        let Packed { ref runs, run_length, ref weights, groups, row_step, row_reach, .. } = *packed;
        let rows = output.len() / (window.columns.output * output_channels);
        let band = (rows - 1) * row_step + row_reach;
        let reads_in_place =
            window.is_pointwise() && self.shape.groups == 1 && run_length == input_channels;
        let staged = match stager.unchanged(image).filter(|_| reads_in_place) {
            Some(image) => &image[first_row * row_step..][..band],
            None => {
                // A run that is rounded up reads a little past the last window.
                let bytes = (band + run_length) * size_of::<E>();
                if scratch.staged.len() < bytes {
                    scratch.staged = Aligned::zeroed(bytes);
                }
                let staged: &mut [E] = bytemuck::cast_slice_mut(&mut scratch.staged[..bytes]);
                stager.stage(&self.shape, image, first_row, &mut staged[..band]);
                staged
            }
        };

        let group_channels = channels / groups;
        let weights = weights.chunks_exact(weights.len() / groups);
        let blocks = blocks.chunks_exact(blocks.len() / groups);
        for (group, (weights, blocks)) in weights.zip(blocks).enumerate() {
            let job = Job {
                staged: &staged[group * (input_channels / groups)..],
                pixels: self.parts.pixels.first(output.len() / channels),
                pixel_terms: &[],
                runs,
                run_length,
                weights,
                blocks,
                finish,
                channels: group_channels,
                output_stride: channels,
            };
            scratch.pixel_terms.clear();
            stager.pixel_terms(&job, &mut scratch.pixel_terms);
            let job = Job { pixel_terms: &scratch.pixel_terms, ..job };
            kernel.run(&job, &mut output[group * group_channels..]);
        }
    }
}

/// Output rows in a band, on one thread.
fn band_rows<E: Element>(shape: &ConvShape, packed: &Packed<E>) -> usize {
    let (rows, width) = (shape.window.rows, shape.window.columns.output);
    let row_bytes = (packed.row_step.saturating_mul(size_of::<E>()))
        .saturating_add(width * shape.output_channels * size_of::<E::Stored>());
    // Each band reads all weights again, and stages the rows that it shares with the next again.
    let budget = size_of_val(&packed.weights[..]).clamp(24 << 10, 192 << 10);
    let shared_rows = packed.row_reach.saturating_sub(packed.row_step) / shape.staged_row();
    let wanted = (budget / row_bytes).max(4 * shared_rows).max(PIXEL_MULTIPLE.div_ceil(width));
    rows_in_each(shape, rows.output.div_ceil(wanted))
}

/// Output rows in each of about `bands` bands.
fn rows_in_each(shape: &ConvShape, bands: usize) -> usize {
    let all = shape.window.rows.output;
    let rows = all.div_ceil(bands);
    let is_column = shape.window.columns.output == 1 && rows > PIXEL_MULTIPLE / 2;
    if is_column { rows.next_multiple_of(PIXEL_MULTIPLE).min(all) } else { rows }
}
