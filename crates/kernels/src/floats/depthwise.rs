//! Float depthwise layers of the usual sizes. A tile is a stretch of one output row, so each input is
//! loaded once for all the windows that hold it. The image is read in place, and padding is skipped.

use std::sync::Arc;

use super::{Floats, LayerLoops, covering};
use crate::aligned::Aligned;
use crate::bands::{Bands, Epilogue};
use crate::conv::FloatFilter;
use crate::set::KernelSet;
use crate::shape::ConvShape;
use crate::window::Window;

/// The widths and strides of the windows that have a kernel.
const WINDOWS: [(usize, usize); 5] = [(3, 1), (3, 2), (5, 1), (5, 2), (7, 1)];
const BAND_BYTES: usize = 16 << 10;

#[derive(Clone)]
pub struct Layer {
    shape: ConvShape,
    loops: &'static LayerLoops,
    /// The biases, and then each tap's weights.
    constants: Arc<Aligned<f32>>,
    bounds: [f32; 2],
    /// Whether each product is rounded before it is added.
    rounds_products: bool,
}

impl Layer {
    /// `None` unless there is a kernel for it.
    pub fn new(
        set: &'static KernelSet,
        shape: ConvShape,
        filter: &FloatFilter,
        rounds_products: bool,
    ) -> Option<Self> {
        let (loops, columns) = (set.floats.layers.as_ref()?, shape.window.columns);
        let (channels, taps) = (shape.output_channels, shape.window.taps());
        let suits = shape.is_depthwise()
            && channels == shape.input_channels
            && channels >= loops.channels
            && columns.dilation == 1
            && columns.output >= 4
            && WINDOWS.contains(&(columns.kernel, columns.stride));
        suits.then(|| {
            let mut constants = Aligned::zeroed((1 + taps) * channels);
            let (bias, weights) = constants.split_at_mut(channels);
            bias.copy_from_slice(&filter.bias);
            crate::transpose(&[channels, taps], &[1, 0], &filter.weights, weights);
            Self {
                shape,
                loops,
                constants: constants.into(),
                bounds: filter.bounds,
                rounds_products,
            }
        })
    }

    pub fn unpadded(&self, inner: [usize; 4], amounts: [[usize; 2]; 2]) -> Option<Self> {
        Some(Self { shape: self.shape.unpadded(inner, amounts)?, ..self.clone() })
    }

    pub fn run(&self, input: &[f32], output: &mut [f32], then: Epilogue<f32>) {
        let row = self.shape.window.columns.output * self.shape.output_channels;
        let bands = Bands { rows: (BAND_BYTES / size_of::<f32>()).div_ceil(row), multiple: 1 };
        bands.run(&self.shape, input, output, then, |image, first_row, output| {
            // SAFETY: the CPU has the set's features, `new` has checked the layer, and `Bands::run`
            // gives a whole image and whole rows of the output.
            unsafe { (self.loops.depthwise)(self, image, first_row, output) }
        });
    }
}

/// Computes whole output rows from `first_row` on, `N` vectors of channels at a time.
#[inline(always)]
pub unsafe fn band<V: Floats, const N: usize>(
    layer: &Layer,
    image: &[f32],
    first_row: usize,
    output: &mut [f32],
) {
    let columns = layer.shape.window.columns;
    let sevens_fit = columns.output.div_ceil(7) <= columns.output.div_ceil(8);
    macro_rules! each_window {
        ($(($taps:literal, $stride:literal)),+) => {
            match (columns.kernel, columns.stride, layer.rounds_products, sevens_fit) {
                $(
                    ($taps, $stride, true, _) => rows::<V, N, $taps, $stride, 7, true>(layer, image, first_row, output),
                    ($taps, $stride, _, true) => rows::<V, N, $taps, $stride, 7, false>(layer, image, first_row, output),
                    ($taps, $stride, _, false) => rows::<V, N, $taps, $stride, 8, false>(layer, image, first_row, output),
                )+
                _ => unreachable!(),
            }
        };
    }
    each_window!((3, 1), (3, 2), (5, 1), (5, 2), (7, 1));
}

/// Runs `$body` for each of the columns that a tile can span, so that they are constants.
macro_rules! each_column {
    (|$column:ident| $body:block) => {
        each_column!($column, $body, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18)
    };
    ($column:ident, $body:block, $($each:literal)+) => {{
        $({
            let $column: usize = $each;
            $body
        })+
    }};
}

#[inline(always)]
unsafe fn rows<
    V: Floats,
    const N: usize,
    const TAPS: usize,
    const STRIDE: usize,
    const PIXELS: usize,
    const ROUNDS: bool,
>(
    layer: &Layer,
    image: &[f32],
    first_row: usize,
    output: &mut [f32],
) {
    let ConvShape { window: Window { rows, columns, .. }, output_channels: channels, .. } =
        layer.shape;
    let (constants, bounds) = (layer.constants.as_ptr(), layer.bounds);
    let (span, row_length) = ((PIXELS - 1) * STRIDE + TAPS, columns.input * channels);
    for (row, output) in (first_row..).zip(output.chunks_exact_mut(columns.output * channels)) {
        let mut inputs = rows.inputs(row);
        let (height, top) = (inputs.len(), inputs.next().unwrap_or(0));
        let first_tap = (top + rows.padding).saturating_sub(row * rows.stride) / rows.dilation;
        for first in (0..columns.output).step_by(PIXELS) {
            // A bit for each of the tile's columns that lies inside the image.
            let below =
                |position: usize| (1_u32 << position.saturating_sub(first * STRIDE).min(span)) - 1;
            let real = below(columns.padding + columns.input) & !below(columns.padding);
            let left = (first * STRIDE).wrapping_sub(columns.padding).wrapping_mul(channels);
            let corner = image.as_ptr().wrapping_add((top * row_length).wrapping_add(left));
            for channel in covering(channels, N * V::WIDTH) {
                let mut sums = [constants.add(channel).cast::<[V; N]>().read_unaligned(); PIXELS];
                let mut line = corner.wrapping_add(channel);
                let mut taps = constants.wrapping_add((1 + first_tap * TAPS) * channels + channel);
                for _ in 0..height {
                    let mut weights = [sums[0]; TAPS];
                    for tap in 0..TAPS {
                        weights[tap] = taps.cast::<[V; N]>().read_unaligned();
                        taps = taps.wrapping_add(channels);
                    }
                    // Out of the loop, its bits would be tested in AVX-512's mask registers. That takes
                    // more instructions, one of which Bochs gets wrong: `kshiftrw` by 15.
                    let real = std::hint::black_box(real);
                    each_column!(|column| {
                        if column < span && real >> column & 1 == 1 {
                            let place = line.wrapping_add(column * channels);
                            let values = place.cast::<[V; N]>().read_unaligned();
                            add_column::<V, N, TAPS, STRIDE, PIXELS, ROUNDS>(
                                &mut sums, column, values, &weights,
                            );
                        }
                    });
                    line = line.wrapping_add(rows.dilation.wrapping_mul(row_length));
                }
                let place = output.as_mut_ptr().add(first * channels + channel);
                for pixel in 0..PIXELS {
                    if first + pixel < columns.output {
                        for index in 0..N {
                            sums[pixel][index]
                                .within(bounds)
                                .store(place.add(pixel * channels + index * V::WIDTH));
                        }
                    }
                }
            }
        }
    }
}

/// Adds one column's values to each pixel whose window holds it.
#[inline(always)]
unsafe fn add_column<
    V: Floats,
    const N: usize,
    const TAPS: usize,
    const STRIDE: usize,
    const PIXELS: usize,
    const ROUNDS: bool,
>(
    sums: &mut [[V; N]; PIXELS],
    column: usize,
    values: [V; N],
    weights: &[[V; N]; TAPS],
) {
    for pixel in 0..PIXELS {
        let tap = column.wrapping_sub(pixel * STRIDE);
        if tap < TAPS {
            for index in 0..N {
                let (sum, weight) = (sums[pixel][index], weights[tap][index]);
                sums[pixel][index] = match ROUNDS {
                    true => values[index].mul(weight).add(sum),
                    false => values[index].mul_add(weight, sum),
                };
            }
        }
    }
}
