//! Winograd's 3 by 3 convolution F(2, 3), in integers: 16 multiplications for four outputs, not 36.
//!
//! A tile of 4 by 4 inputs and each filter are transformed by additions alone. Each of the 16 positions
//! is then a pointwise convolution, and more additions turn the 16 sums into 2 by 2 outputs. The
//! filter's transform usually has halves in it. Ours is doubled along both axes, so the results are
//! exactly four times the true sums.

mod transforms;

use std::array::from_fn;
use std::cell::RefCell;
use std::num::Wrapping;
use std::sync::Arc;

use bytemuck::{cast_slice, cast_slice_mut};

use self::transforms::{Block, transform_inputs, transform_sums, transformed_weights};
use super::aligned::Aligned;
use super::bands::{Bands, Epilogue, band_budget};
use super::conv::IntegerFilter;
use super::job::{ConvJob, LANES, Offsets, Unscaled};
use super::packing::Packed;
use super::requantize::{Channels, Requantizer};
use super::set::{KernelSet, vectorized};
use super::shape::ConvShape;
use super::staging::{Stager, Widen};
use super::window::{Axis, Window};

/// Inputs along a tile's side, and outputs.
pub const SIDE: usize = 4;
pub const STEP: usize = 2;
pub const POSITIONS: usize = SIDE * SIDE;
/// Transformed weights take 32 bytes for a pair of channels. With more pairs, memory sets the pace.
const MAX_CHANNEL_PAIRS: usize = 256 * 256;
pub const MIN_BAND_TILES: usize = 24;

pub struct Winograd {
    shape: ConvShape,
    parts: Arc<Parts>,
}

/// What does not depend on the padding.
struct Parts {
    widen: Widen,
    /// For each position.
    weights: Vec<Packed<Unscaled>>,
    blocks: Vec<Channels>,
    no_biases: Vec<[i32; LANES]>,
    finish: Requantizer,
    bands: Bands,
    /// Where each tile of a band is among the transformed inputs of one position.
    tiles: Offsets,
}

thread_local! {
    /// The staged rows, the transformed inputs, their sums, and the sums of two output rows.
    static SCRATCH: RefCell<[Aligned<u8>; 4]> = RefCell::new(from_fn(|_| Aligned::zeroed(0)));
}

/// Whether a layer has the window and the channels for the transform.
pub fn suits(shape: &ConvShape) -> bool {
    let suits =
        |axis: Axis| (axis.kernel, axis.stride, axis.dilation) == (3, 1, 1) && axis.output >= 4;
    shape.groups == 1
        && suits(shape.window.rows)
        && suits(shape.window.columns)
        && shape.input_channels >= LANES
        && shape.input_channels * shape.output_channels <= MAX_CHANNEL_PAIRS
}

impl Winograd {
    /// `None` unless this is exact and faster.
    pub fn new(set: &'static KernelSet, shape: ConvShape, filter: &IntegerFilter) -> Option<Self> {
        let ConvShape {
            window: Window { rows, columns, .. }, input_channels, output_channels, ..
        } = shape;
        let fits = |filter: &[i16]| {
            filter.iter().map(|&weight| u64::from(weight.unsigned_abs())).sum::<u64>() * 255 * 4
                < 1 << 31
        };
        let pays = set.loops.requantize.is_some() && suits(&shape);
        if !pays || !filter.weights.chunks_exact(shape.filter_length()).all(fits) {
            return None;
        }

        let pointwise = ConvShape::fully_connected(1, input_channels, output_channels);
        let pack = |position| {
            let weights = transformed_weights(&filter.weights, input_channels, position);
            set.unscaled_dense.packing.pack(&pointwise, &weights, Wrapping)
        };
        let weights: Vec<_> = (0..POSITIONS).map(pack).collect();
        let finish = Requantizer::new(&filter.rescale, filter.range);
        let blocks: Vec<_> = (filter.bias.chunks(LANES).enumerate())
            .map(|(block, bias)| finish.channels(&filter.rescale, block * LANES, bias))
            .collect();

        let (depth, across) =
            (input_channels.next_multiple_of(LANES), columns.output.div_ceil(STEP));
        let tile_bytes =
            POSITIONS * (depth * size_of::<i16>() + size_of::<[i32; LANES]>() * blocks.len());
        let tiles = band_budget(POSITIONS * size_of_val(&weights[0].weights[..])) / tile_bytes;
        let down = tiles.max(MIN_BAND_TILES).div_ceil(across).min(rows.output.div_ceil(STEP));
        let parts = Parts {
            widen: Widen { set, kind: filter.input_kind, zero_point: filter.input_zero_point },
            weights,
            no_biases: vec![[0; LANES]; blocks.len()],
            blocks,
            finish,
            bands: Bands { rows: down * STEP, multiple: STEP },
            tiles: Offsets::new((0..down * across).map(|tile| tile * depth).collect()),
        };
        Some(Self { shape, parts: Arc::new(parts) })
    }

    pub fn unpadded(&self, inner: [usize; 4], amounts: [[usize; 2]; 2]) -> Option<Self> {
        Some(Self { shape: self.shape.unpadded(inner, amounts)?, parts: Arc::clone(&self.parts) })
    }

    pub fn run(&self, input: &[u8], output: &mut [u8], then: Epilogue<u8>) {
        self.parts.bands.run(&self.shape, input, output, then, |image, first_row, output| {
            SCRATCH.with_borrow_mut(|scratch| self.run_band(image, first_row, output, scratch));
        });
    }

    fn run_band(
        &self,
        image: &[u8],
        first_row: usize,
        output: &mut [u8],
        scratch: &mut [Aligned<u8>; 4],
    ) {
        let Parts { widen, weights, blocks, no_biases, finish, tiles, .. } = &*self.parts;
        let ConvShape { window, input_channels, output_channels, .. } = self.shape;
        let [staged, inputs, sums, row_sums] = scratch;
        let (width, row_length) = (window.columns.output, window.columns.output * output_channels);
        let (down, across) = ((output.len() / row_length).div_ceil(STEP), width.div_ceil(STEP));
        let count = down * across;

        // Whole tiles are staged, and outputs past the edge are dropped.
        let mut whole = self.shape;
        whole.window.columns.output = across * STEP;
        let band = window.rows.span(down * STEP) * whole.staged_row();
        let staged = staged.at_least(band + LANES);
        widen.stage(&whole, image, first_row, &mut staged[..band]);

        // An odd count of cache lines from one position to the next spreads them over the cache's sets.
        let input_stride = (count * input_channels.div_ceil(LANES)).next_multiple_of(4) + 2;
        let sum_stride = (count * blocks.len()) | 1;
        let inputs = inputs.at_least(POSITIONS * input_stride);
        vectorized(
            #[inline(always)]
            || transform_inputs(cast_slice(staged), input_channels, [down, across], inputs),
        );

        let sums: &mut [Block<i32>] = sums.at_least(POSITIONS * sum_stride);
        for (position, packed) in weights.iter().enumerate() {
            let job = ConvJob {
                staged: inputs[position * input_stride..].as_flattened(),
                pixels: tiles.first(count),
                pixel_terms: &[],
                runs: &packed.runs,
                run_length: packed.run_length,
                weights: &packed.weights,
                blocks: no_biases,
                finish: (),
                channels: blocks.len() * LANES,
                output_stride: blocks.len() * LANES,
            };
            widen.set.unscaled_dense.run(&job, cast_slice_mut(&mut sums[position * sum_stride..]));
        }

        let row_sums: &mut [Block<i32>] = row_sums.at_least(STEP * STEP * across);
        for (tile_row, output) in output.chunks_mut(STEP * row_length).enumerate() {
            for (block, channels) in blocks.iter().enumerate() {
                let sums = &sums[tile_row * across * blocks.len() + block..];
                let strides = [sum_stride, blocks.len()];
                vectorized(
                    #[inline(always)]
                    || transform_sums(sums, strides, &channels.bias, row_sums),
                );
                for (output, sums) in
                    output.chunks_mut(row_length).zip(row_sums.chunks(STEP * across))
                {
                    let (sums, first) = (cast_slice(&sums[..width]), block * LANES);
                    widen.set.requantize(sums, *finish, channels, first..output_channels, output);
                }
            }
        }
    }
}
