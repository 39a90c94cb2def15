//! Winograd's F(2, 3) in floats. See `crate::winograd` for the method.
//!
//! Each output still depends on its own window alone, and rounds about as much as a direct sum. But
//! differences would turn infinities into NaN, so a band that meets one is computed again, directly.

use std::cell::RefCell;
use std::sync::Arc;

use super::{Floats, LayerLoops, MAX_WIDTH, covering};
use crate::aligned::Aligned;
use crate::bands::{Bands, Epilogue, PackedConv, band_budget};
use crate::conv::FloatFilter;
use crate::job::{ConvJob, LANES, Offsets};
use crate::packing::Packed;
use crate::set::KernelSet;
use crate::shape::ConvShape;
use crate::staging::{Stager, Unchanged};
use crate::winograd::{MIN_BAND_TILES, POSITIONS, SIDE, STEP, suits};

/// With fewer tiles in an image, loading the larger weights costs more than is saved.
const MIN_TILES: usize = 16;

pub struct Winograd(Arc<Parts>);

struct Parts {
    set: &'static KernelSet,
    loops: &'static LayerLoops,
    /// For each position.
    weights: Vec<Packed<f32>>,
    bias: Vec<f32>,
    no_biases: Vec<[f32; LANES]>,
    bounds: [f32; 2],
    bands: Bands,
    /// Where each tile of a band is among the transformed inputs of one position.
    tiles: Offsets,
}

/// A band's tiles in transformed form, which lie as `[position][tile][channel]`.
#[derive(Clone, Copy)]
pub struct Tiles {
    down: usize,
    across: usize,
    channels: usize,
}

impl Tiles {
    fn tile_stride(self) -> usize {
        self.channels.next_multiple_of(LANES)
    }

    /// An odd count of cache lines spreads the positions over the cache's sets.
    fn position_stride(self) -> usize {
        (self.down * self.across * self.tile_stride()) | LANES
    }
}

/// What turns sums into rows of `width` output pixels.
pub struct Finish<'a> {
    bias: &'a [f32],
    bounds: [f32; 2],
    width: usize,
}

thread_local! {
    /// The staged rows, the transformed inputs and their sums.
    static SCRATCH: RefCell<[Aligned<u8>; 3]> =
        RefCell::new(std::array::from_fn(|_| Aligned::zeroed(0)));
}

impl Winograd {
    /// `None` unless this is faster.
    pub fn new(set: &'static KernelSet, shape: ConvShape, filter: &FloatFilter) -> Option<Self> {
        let ConvShape { window, input_channels, output_channels, .. } = shape;
        let [down, across] = [window.rows, window.columns].map(|axis| axis.output.div_ceil(STEP));
        let loops = set.floats.layers.as_ref()?;
        if !suits(&shape) || output_channels < LANES || down * across < MIN_TILES {
            return None;
        }
        let pointwise = ConvShape::fully_connected(1, input_channels, output_channels);
        let pack = |position| {
            let weights = transformed_weights(&filter.weights, input_channels, position);
            set.float_dense.packing.pack(&pointwise, &weights, |weight| weight)
        };
        let weights: Vec<_> = (0..POSITIONS).map(pack).collect();
        let depth = input_channels.next_multiple_of(LANES);
        let tile_bytes = POSITIONS * (depth + output_channels) * size_of::<f32>();
        let tiles = band_budget(POSITIONS * size_of_val(&weights[0].weights[..])) / tile_bytes;
        let wanted = tiles.max(MIN_BAND_TILES / 2).div_ceil(across);
        let down = down.div_ceil((down / wanted).max(1));
        Some(Self(Arc::new(Parts {
            set,
            loops,
            weights,
            bias: filter.bias.clone(),
            no_biases: vec![[0.0; LANES]; output_channels.div_ceil(LANES)],
            bounds: filter.bounds,
            bands: Bands { rows: down * STEP, multiple: STEP },
            tiles: Offsets::new((0..down * across).map(|tile| tile * depth).collect()),
        })))
    }

    /// It does not depend on the padding.
    pub fn share(&self) -> Self {
        Self(Arc::clone(&self.0))
    }

    /// `direct` is the same layer.
    pub fn run(
        &self,
        direct: &PackedConv<f32, Unchanged>,
        input: &[f32],
        output: &mut [f32],
        then: Epilogue<f32>,
    ) {
        self.0.bands.run(&direct.shape, input, output, then, |image, first_row, output| {
            let is_finite = SCRATCH.with_borrow_mut(|scratch| {
                self.0.run_band(direct.shape, image, first_row, output, scratch)
            });
            if !is_finite {
                direct.run_rows(image, first_row, output);
            }
        });
    }
}

impl Parts {
    /// Gives whether all sums were finite.
    fn run_band(
        &self,
        mut shape: ConvShape,
        image: &[f32],
        first_row: usize,
        output: &mut [f32],
        [staged, inputs, sums]: &mut [Aligned<u8>; 3],
    ) -> bool {
        let width = shape.window.columns.output;
        let height = output.len() / (width * shape.output_channels);
        let (down, across) = (height.div_ceil(STEP), width.div_ceil(STEP));
        let [before, after] = [shape.input_channels, shape.output_channels].map(|channels| Tiles {
            down,
            across,
            channels,
        });

        // Whole tiles are staged, and outputs past the edge are dropped.
        shape.window.columns.output = across * STEP;
        let staged = staged.at_least(shape.window.rows.span(down * STEP) * shape.staged_row());
        Stager::<f32>::stage(&Unchanged, &shape, image, first_row, staged);
        let inputs = inputs.at_least(POSITIONS * before.position_stride());
        // SAFETY: the CPU has the set's features, and both buffers were just sized for these tiles.
        unsafe { (self.loops.transform_inputs)(before, staged, inputs) };

        let sums = sums.at_least(POSITIONS * after.position_stride());
        for (position, packed) in self.weights.iter().enumerate() {
            let job = ConvJob {
                staged: &inputs[position * before.position_stride()..],
                pixels: self.tiles.first(down * across),
                pixel_terms: &[],
                runs: &packed.runs,
                run_length: packed.run_length,
                weights: &packed.weights,
                blocks: &self.no_biases,
                finish: [f32::NEG_INFINITY, f32::INFINITY],
                channels: after.tile_stride(),
                output_stride: after.tile_stride(),
            };
            self.set.float_dense.run(&job, &mut sums[position * after.position_stride()..]);
        }
        let finish = Finish { bias: &self.bias, bounds: self.bounds, width };
        // SAFETY: as above, and `output` holds whole rows of that width.
        unsafe { (self.loops.transform_sums)(after, &finish, sums, output) }
    }
}

/// One position of each filter's transform, as the weights of a pointwise layer.
fn transformed_weights(weights: &[f32], depth: usize, position: usize) -> Vec<f32> {
    const FACTORS: [[f64; 3]; SIDE] =
        [[1.0, 0.0, 0.0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0.0, 0.0, 1.0]];
    let (mut transformed, mut sums) = (Vec::with_capacity(weights.len() / 9), vec![0.0; depth]);
    for filter in weights.chunks_exact(9 * depth) {
        sums.fill(0.0);
        for (tap, weights) in filter.chunks_exact(depth).enumerate() {
            let factor = FACTORS[position / SIDE][tap / 3] * FACTORS[position % SIDE][tap % 3];
            if factor != 0.0 {
                sums.iter_mut()
                    .zip(weights)
                    .for_each(|(sum, &weight)| *sum += factor * f64::from(weight));
            }
        }
        transformed.extend(sums.iter().map(|&sum| sum as f32));
    }
    transformed
}

/// `staged` holds the tiles' rows, and there is a vector's worth of channels at least.
#[inline(always)]
pub unsafe fn transform_inputs<V: Floats>(tiles: Tiles, staged: &[f32], transformed: &mut [f32]) {
    #[inline(always)]
    unsafe fn along<V: Floats>([a, b, c, d]: [V; SIDE]) -> [V; SIDE] {
        [a.sub(c), b.add(c), c.sub(b), b.sub(d)]
    }
    #[inline(always)]
    unsafe fn column<V: Floats>(top: *const f32, stride: usize) -> [V; SIDE] {
        let (upper, lower) = (top, top.add(2 * stride));
        along([
            V::load(upper),
            V::load(upper.add(stride)),
            V::load(lower),
            V::load(lower.add(stride)),
        ])
    }
    let Tiles { down, across, channels } = tiles;
    let (row_length, stride) = ((across + 1) * STEP * channels, tiles.position_stride());
    for tile_row in 0..down {
        for channel in covering(channels, V::WIDTH) {
            let mut top = staged.as_ptr().add(tile_row * STEP * row_length + channel);
            let first = tile_row * across * tiles.tile_stride() + channel;
            // Neighbouring tiles share two columns.
            let mut left = [column::<V>(top, row_length), column(top.add(channels), row_length)];
            for tile in 0..across {
                top = top.add(STEP * channels);
                let right = [column::<V>(top, row_length), column(top.add(channels), row_length)];
                let place = transformed.as_mut_ptr().add(first + tile * tiles.tile_stride());
                for row in 0..SIDE {
                    let values = along([left[0][row], left[1][row], right[0][row], right[1][row]]);
                    for index in 0..SIDE {
                        values[index].store(place.add((row * SIDE + index) * stride));
                    }
                }
                left = right;
            }
        }
    }
}

/// Fills the whole rows of `output`, and gives whether all were finite before they were bounded.
#[inline(always)]
pub unsafe fn transform_sums<V: Floats>(
    tiles: Tiles,
    &Finish { bias, bounds, width }: &Finish,
    sums: &[f32],
    output: &mut [f32],
) -> bool {
    #[inline(always)]
    unsafe fn along<V: Floats>([a, b, c, d]: [V; SIDE]) -> [V; STEP] {
        [a.add(b).add(c), b.sub(c).sub(d)]
    }
    let (Tiles { across, channels, .. }, stride) = (tiles, tiles.position_stride());
    let (row_length, zero) = (width * channels, V::splat(0.0));
    let mut poison = zero;
    for (tile_row, output) in output.chunks_mut(STEP * row_length).enumerate() {
        for tile in 0..across {
            for channel in covering(channels, V::WIDTH) {
                let first =
                    sums.as_ptr().add((tile_row * across + tile) * tiles.tile_stride() + channel);
                let mut narrowed = [[zero; SIDE]; STEP];
                for row in 0..SIDE {
                    let mut values = [zero; SIDE];
                    for column in 0..SIDE {
                        values[column] = V::load(first.add((row * SIDE + column) * stride));
                    }
                    [narrowed[0][row], narrowed[1][row]] = along(values);
                }
                let values = [along(narrowed[0]), along(narrowed[1])];
                let all = values[0][0].add(values[0][1]).add(values[1][0].add(values[1][1]));
                poison = all.mul_add(zero, poison);
                let bias = V::load(bias.as_ptr().add(channel));
                for column in 0..STEP {
                    for row in 0..STEP {
                        if tile * STEP + column < width && row * row_length < output.len() {
                            let place =
                                row * row_length + (tile * STEP + column) * channels + channel;
                            values[column][row]
                                .add(bias)
                                .within(bounds)
                                .store(output.as_mut_ptr().add(place));
                        }
                    }
                }
            }
        }
    }
    let mut lanes = [0.0; MAX_WIDTH];
    poison.store(lanes.as_mut_ptr());
    lanes.iter().all(|&lane| lane == 0.0)
}
