//! Calls the convolution tile of `tile.s`.

use std::mem::{MaybeUninit, offset_of};

use super::range_words;
use crate::job::{ConvJob, Element, LANES, Unscaled};
use crate::packing::Packing;
use crate::requantize::{Channels, Rounding};
use crate::scalar::store_first;
use crate::tiles::{self, Tile, round_ties_away};

/// Pixels in a tile. Their sums take 12 of the 16 registers.
pub const TILE_PIXELS: usize = 3;

/// Makes the assembly store the sums themselves.
const NO_ROUNDING: u32 = u32::MAX;

/// The dense tile, or the depthwise one.
pub struct Convolution<const DEPTHWISE: bool>;
pub type Dense = Convolution<false>;
pub type Depthwise = Convolution<true>;

impl<const DEPTHWISE: bool> Convolution<DEPTHWISE> {
    const fn packing(step: usize) -> Packing {
        if DEPTHWISE {
            Packing::Depthwise { interleave: 1 }
        } else {
            Packing::Dense { interleave: 1, step }
        }
    }
}

impl<const DEPTHWISE: bool> Tile<i16> for Convolution<DEPTHWISE> {
    const PACKING: Packing = Self::packing(4);

    #[inline(always)]
    unsafe fn compute<const PIXELS: usize>(
        job: &ConvJob<i16>,
        block: usize,
        weights: *const i16,
        first_pixel: usize,
        output: *mut u8,
    ) {
        let mut arguments = Arguments::new::<PIXELS, DEPTHWISE>(job, block, first_pixel);
        arguments.bounds = range_words(job.finish.range);
        // The assembly knows these, and reads the constants that each needs.
        let known = match job.finish.rounding {
            Rounding::Twice | Rounding::TwiceBelowHalf => Some(Rounding::Twice),
            known @ (Rounding::TwiceUpward | Rounding::TiesToEven) => Some(known),
            Rounding::TiesAway => None,
        };
        if let Some(rounding) = known {
            arguments.rounding = rounding as u32;
            return arguments.write_outputs::<PIXELS, DEPTHWISE>(job, block, weights, output);
        }
        let sums = arguments.buffered::<i32, PIXELS, DEPTHWISE>(job, weights);
        for (pixel, sums) in sums.into_iter().enumerate() {
            let steps = round_ties_away(sums, &job.blocks[block]);
            let bytes = steps.map(|steps| job.finish.range.byte(steps));
            store_first(bytes, output.add(pixel * job.output_stride), job.block_channels(block));
        }
    }
}

impl<const DEPTHWISE: bool> Tile<Unscaled> for Convolution<DEPTHWISE> {
    const PACKING: Packing = Self::packing(4);

    #[inline(always)]
    unsafe fn compute<const PIXELS: usize>(
        job: &ConvJob<Unscaled>,
        block: usize,
        weights: *const Unscaled,
        first_pixel: usize,
        output: *mut i32,
    ) {
        Arguments::new::<PIXELS, DEPTHWISE>(job, block, first_pixel)
            .write_outputs::<PIXELS, DEPTHWISE>(job, block, weights, output);
    }
}

impl<const DEPTHWISE: bool> Tile<f32> for Convolution<DEPTHWISE> {
    const PACKING: Packing = Self::packing(1);

    #[inline(always)]
    unsafe fn compute<const PIXELS: usize>(
        job: &ConvJob<f32>,
        block: usize,
        weights: *const f32,
        first_pixel: usize,
        output: *mut f32,
    ) {
        let mut arguments = Arguments::new::<PIXELS, DEPTHWISE>(job, block, first_pixel);
        arguments.bounds[..2].copy_from_slice(bytemuck::cast_slice(&job.finish));
        arguments.write_outputs::<PIXELS, DEPTHWISE>(job, block, weights, output);
    }
}

/// What the assembly reads. It takes the windows, and a block's biases, at offset zero.
#[repr(C)]
struct Arguments<E: Element> {
    windows: [*const E; TILE_PIXELS],
    runs_end: *const usize,
    run_length: usize,
    block: *const E::Block,
    /// A [`Rounding`], or [`NO_ROUNDING`].
    rounding: u32,
    /// [`range_words`], or the least and the greatest float.
    bounds: [i32; 3],
    /// Has room for a whole block at each pixel.
    output: *mut u8,
    /// In bytes.
    output_stride: usize,
}

const _: () = assert!(offset_of!(Channels, bias) == 0);

impl<E: Element> Arguments<E> {
    #[inline(always)]
    unsafe fn new<const PIXELS: usize, const DEPTHWISE: bool>(
        job: &ConvJob<E>,
        block: usize,
        first_pixel: usize,
    ) -> Self {
        const { assert!(PIXELS == 1 || PIXELS == TILE_PIXELS) };
        let windows = tiles::windows::<E, PIXELS>(job, first_pixel);
        let first_channel = if DEPTHWISE { block * LANES } else { 0 };
        Self {
            windows: std::array::from_fn(|pixel| windows[pixel % PIXELS].add(first_channel)),
            runs_end: job.runs.as_ptr_range().end,
            run_length: job.run_length,
            block: job.blocks.get_unchecked(block),
            rounding: NO_ROUNDING,
            bounds: [0; 3],
            output: std::ptr::null_mut(),
            output_stride: 0,
        }
    }

    /// Computes the tile, and writes its real channels.
    #[inline(always)]
    unsafe fn write_outputs<const PIXELS: usize, const DEPTHWISE: bool>(
        mut self,
        job: &ConvJob<E>,
        block: usize,
        weights: *const E,
        output: *mut E::Stored,
    ) {
        let count = job.block_channels(block);
        if count == LANES {
            self.output = output.cast();
            self.output_stride = job.output_stride * size_of::<E::Stored>();
            return tile::<E, PIXELS, DEPTHWISE>(&self, weights, job.runs.as_ptr());
        }
        let outputs = self.buffered::<E::Stored, PIXELS, DEPTHWISE>(job, weights);
        for (pixel, &outputs) in outputs.iter().enumerate() {
            store_first(outputs, output.add(pixel * job.output_stride), count);
        }
    }

    /// Computes a tile whose outputs are of type `T`.
    #[inline(always)]
    unsafe fn buffered<T, const PIXELS: usize, const DEPTHWISE: bool>(
        mut self,
        job: &ConvJob<E>,
        weights: *const E,
    ) -> [[T; LANES]; PIXELS] {
        let mut outputs = MaybeUninit::<[[T; LANES]; PIXELS]>::uninit();
        self.output = outputs.as_mut_ptr().cast();
        self.output_stride = size_of::<[T; LANES]>();
        tile::<E, PIXELS, DEPTHWISE>(&self, weights, job.runs.as_ptr());
        outputs.assume_init()
    }
}

#[inline(never)]
unsafe fn tile<E: Element, const PIXELS: usize, const DEPTHWISE: bool>(
    arguments: &Arguments<E>,
    weights: *const E,
    runs: *const usize,
) {
    neon!(
        "tile.s",
        pixels = const PIXELS,
        depthwise = const DEPTHWISE as u8,
        float = const (size_of::<E>() == size_of::<f32>()) as u8,
        runs_end = const offset_of!(Arguments<E>, runs_end),
        run_length = const offset_of!(Arguments<E>, run_length),
        block = const offset_of!(Arguments<E>, block),
        rounding = const offset_of!(Arguments<E>, rounding),
        bounds = const offset_of!(Arguments<E>, bounds),
        output = const offset_of!(Arguments<E>, output),
        output_stride = const offset_of!(Arguments<E>, output_stride),
        mantissa = const offset_of!(Channels, mantissa),
        left_shift = const offset_of!(Channels, left_shift),
        right_shift = const offset_of!(Channels, right_shift),
        scale = const offset_of!(Channels, scale),
        twice = const Rounding::Twice as u32,
        twice_upward = const Rounding::TwiceUpward as u32,
        ties_to_even = const Rounding::TiesToEven as u32,
        inout("r0") std::ptr::from_ref(arguments) => _,
        inout("r4") weights => _,
        inout("r5") runs => _,
    );
}
