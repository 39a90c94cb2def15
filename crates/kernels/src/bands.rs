//! Feeds a convolution to its kernel in bands of rows that fit the cache.
//!
//! A band's input is staged once: converted, and with its padding written out. The kernel then reads
//! every window in place, with no edge cases and no im2col buffer.

use std::cell::RefCell;
use std::sync::Arc;

use bytemuck::Pod;
use rayon::prelude::*;

use super::aligned::Aligned;
use super::job::{ConvJob, Element, LANES, Offsets};
use super::packing::Packed;
use super::set::Kernel;
use super::shape::ConvShape;
use super::staging::Stager;

/// Below this many multiply-accumulates, waking another thread costs more than it saves.
const PARALLEL_WORK: u64 = 200_000;
/// A multiple of every kernel's tile. With fewer pixels, a band would not repay loading the constants.
const PIXEL_MULTIPLE: usize = 24;

/// Makes a band of the output from the layer's own results, while those are in the cache. It also
/// gets the index of the band's start. Without one, the results are the output.
pub type Epilogue<'a, T> = Option<&'a (dyn Fn(usize, &[T], &mut [T]) + Sync)>;

/// How a layer's output is cut up.
#[derive(Clone, Copy)]
pub struct Bands {
    /// Output rows in a band, on one thread.
    pub rows: usize,
    /// Of which every band's first row must be a multiple.
    pub multiple: usize,
}

impl Bands {
    /// Calls `run_band` with each band's image, first row and output, across the threads of the
    /// current rayon pool if the caller is in one.
    pub fn run<I: Sync, O: Pod + Send>(
        self,
        shape: &ConvShape,
        input: &[I],
        output: &mut [O],
        then: Epilogue<O>,
        run_band: impl Fn(&[I], usize, &mut [O]) + Sync,
    ) {
        let ConvShape { window, input_channels, output_channels, .. } = *shape;
        assert_eq!(input.len(), window.input_shape(input_channels).iter().product::<usize>());
        assert_eq!(output.len(), window.output_shape(output_channels).iter().product::<usize>());
        let parallel = rayon::current_thread_index().is_some()
            && shape.multiply_accumulates() >= PARALLEL_WORK;
        let mut rows = self.rows;
        if parallel {
            let bands = window.rows.output.div_ceil(rows);
            let bands = bands.next_multiple_of(rayon::current_num_threads());
            rows = rows.min(rows_in_each(shape, bands).next_multiple_of(self.multiple));
        }
        let band_length = rows * window.columns.output * output_channels;
        let image_length = output.len() / window.batch;

        let images = input.chunks_exact(input.len() / window.batch);
        for (index, (image, output)) in
            images.zip(output.chunks_exact_mut(image_length)).enumerate()
        {
            let run_band = |(band, output): (usize, &mut [O])| {
                let Some(then) = then else { return run_band(image, band * rows, output) };
                RESULTS.with_borrow_mut(|results| {
                    let results = results.at_least(output.len());
                    run_band(image, band * rows, results);
                    then(index * image_length + band * band_length, results, output);
                });
            };
            if parallel {
                output.par_chunks_mut(band_length).enumerate().for_each(run_band);
            } else {
                output.chunks_mut(band_length).enumerate().for_each(run_band);
            }
        }
    }
}

/// Bytes for a band to work in. Each band reads all weights again, so more of those ask for larger ones.
pub fn band_budget(weight_bytes: usize) -> usize {
    weight_bytes.clamp(24 << 10, 192 << 10)
}

/// A convolution that is ready to run.
pub struct PackedConv<E: Element, S> {
    pub shape: ConvShape,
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
    /// A band on its way to an [`Epilogue`].
    static RESULTS: RefCell<Aligned<u8>> = RefCell::new(Aligned::zeroed(0));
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

    pub fn run(&self, input: &[S::Input], output: &mut [E::Stored], then: Epilogue<E::Stored>) {
        let bands = Bands { rows: self.parts.band_rows, multiple: 1 };
        bands.run(&self.shape, input, output, then, |image, first_row, output| {
            SCRATCH.with_borrow_mut(|scratch| self.run_band(image, first_row, output, scratch));
        });
    }

    /// Computes any whole rows of one image's output.
    pub fn run_rows(&self, image: &[S::Input], first_row: usize, output: &mut [E::Stored]) {
        let row_length = self.shape.window.columns.output * self.shape.output_channels;
        let rows = self.parts.band_rows;
        for (band, output) in output.chunks_mut(rows * row_length).enumerate() {
            let first_row = first_row + band * rows;
            SCRATCH.with_borrow_mut(|scratch| self.run_band(image, first_row, output, scratch));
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
                let staged = scratch.staged.at_least(band + run_length);
                stager.stage(&self.shape, image, first_row, &mut staged[..band]);
                staged
            }
        };

        let group_channels = channels / groups;
        let weights = weights.chunks_exact(weights.len() / groups);
        let blocks = blocks.chunks_exact(blocks.len() / groups);
        for (group, (weights, blocks)) in weights.zip(blocks).enumerate() {
            let job = ConvJob {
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
            let job = ConvJob { pixel_terms: &scratch.pixel_terms, ..job };
            kernel.run(&job, &mut output[group * group_channels..]);
        }
    }
}

/// Output rows in a band, on one thread.
fn band_rows<E: Element>(shape: &ConvShape, packed: &Packed<E>) -> usize {
    let (rows, width) = (shape.window.rows, shape.window.columns.output);
    let row_bytes = (packed.row_step.saturating_mul(size_of::<E>()))
        .saturating_add(width * shape.output_channels * size_of::<E::Stored>());
    let budget = band_budget(size_of_val(&packed.weights[..]));
    // Each band stages the rows that it shares with the next again.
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
