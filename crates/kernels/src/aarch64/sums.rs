//! Starts a tile's sums from the bias, and turns them into outputs.

use std::arch::aarch64::*;
use std::array::from_fn;
use std::mem::offset_of;

use super::TILE_PIXELS;
use super::instructions::{Vector, cast, load_pair};
use crate::job::{ConvJob, Element, LANES, Quantized, Unscaled};
use crate::quant::{Multiplier, OutputRange};
use crate::requantize::{Channels, Requantizer, Rounding};
use crate::scalar::store_first;
use crate::set::Destination;

/// One block at one pixel.
pub type Sums = [Vector; 4];

/// An out-of-order core `RELOADS` them for each pixel, since a copy would take a multiplication's place.
#[inline(always)]
pub unsafe fn biases<E: Accumulate, const PIXELS: usize, const RELOADS: bool>(
    job: &ConvJob<E>,
    block: usize,
) -> [Sums; PIXELS] {
    const { assert!(offset_of!(Channels, bias) == 0) };
    let bias = job.blocks.as_ptr().add(block).cast::<Sums>();
    let reload = |_| {
        let ((a, b), (c, d)) = (load_pair::<0>(bias.cast()), load_pair::<2>(bias.cast()));
        [a, b, c, d]
    };
    if RELOADS { from_fn(reload) } else { [bias.read_unaligned(); PIXELS] }
}

/// A dense tile's first sums: the [`biases`], and each pixel's term.
#[inline(always)]
pub unsafe fn start<E: Accumulate, const PIXELS: usize, const RELOADS: bool>(
    job: &ConvJob<E>,
    block: usize,
    first_pixel: usize,
) -> [Sums; PIXELS] {
    let mut sums = biases::<E, PIXELS, RELOADS>(job, block);
    if size_of::<E>() == 1 && !job.pixel_terms.is_empty() {
        for pixel in 0..PIXELS {
            let term = vld1q_dup_s32(job.pixel_terms.as_ptr().add(first_pixel + pixel));
            for sum in &mut sums[pixel] {
                *sum = vaddq_s32(*sum, term);
            }
        }
    }
    sums
}

/// An element type whose blocks of constants begin with the biases.
pub trait Accumulate: Element {
    unsafe fn store<const PIXELS: usize>(
        sums: [Sums; PIXELS],
        job: &ConvJob<Self>,
        block: usize,
        output: *mut Self::Stored,
    );
}

impl<E: Quantized> Accumulate for E {
    #[inline(always)]
    unsafe fn store<const PIXELS: usize>(
        mut sums: [Sums; PIXELS],
        job: &ConvJob<E>,
        block: usize,
        output: *mut u8,
    ) {
        rescale(&mut sums, job.finish.rounding, job.blocks.get_unchecked(block));
        store_pixels(each_to_bytes(sums, job.finish.range), job, block, output);
    }
}

impl Accumulate for Unscaled {
    #[inline(always)]
    unsafe fn store<const PIXELS: usize>(
        sums: [Sums; PIXELS],
        job: &ConvJob<Self>,
        block: usize,
        output: *mut i32,
    ) {
        store_pixels(sums, job, block, output);
    }
}

impl Accumulate for f32 {
    #[inline(always)]
    unsafe fn store<const PIXELS: usize>(
        mut sums: [Sums; PIXELS],
        job: &ConvJob<f32>,
        block: usize,
        output: *mut f32,
    ) {
        let (least, greatest) = (vdupq_n_f32(job.finish[0]), vdupq_n_f32(job.finish[1]));
        // These pass NaN on.
        for_each(&mut sums, |sum, _| cast(vminq_f32(vmaxq_f32(cast(sum), least), greatest)));
        store_pixels(sums, job, block, output);
    }
}

/// Writes the real channels of each pixel's block of outputs.
#[inline(always)]
unsafe fn store_pixels<E: Element, T: Copy, const PIXELS: usize>(
    outputs: [T; PIXELS],
    job: &ConvJob<E>,
    block: usize,
    output: *mut E::Stored,
) {
    let count = job.block_channels(block);
    // One test for all pixels lets the compiler interleave their work.
    if count == LANES {
        for pixel in 0..PIXELS {
            output.add(pixel * job.output_stride).cast::<T>().write_unaligned(outputs[pixel]);
        }
    } else {
        for pixel in 0..PIXELS {
            store_first(cast(outputs[pixel]), output.add(pixel * job.output_stride), count);
        }
    }
}

/// Turns one block's sums for some pixels into bytes.
pub unsafe fn requantize(
    sums: &[[i32; LANES]],
    finish: Requantizer,
    channels: &Channels,
    place: Destination<u8>,
) {
    #[inline(always)]
    unsafe fn tile<const PIXELS: usize>(
        mut sums: [Sums; PIXELS],
        finish: Requantizer,
        channels: &Channels,
        place: Destination<u8>,
        first: usize,
    ) {
        rescale(&mut sums, finish.rounding, channels);
        let bytes = each_to_bytes(sums, finish.range);
        for pixel in 0..PIXELS {
            place.write(first + pixel, cast(bytes[pixel]));
        }
    }
    let (tiles, rest) = sums.as_chunks::<TILE_PIXELS>();
    for (index, &sums) in tiles.iter().enumerate() {
        tile::<TILE_PIXELS>(cast(sums), finish, channels, place, index * TILE_PIXELS);
    }
    for pixel in sums.len() - rest.len()..sums.len() {
        tile([cast(sums[pixel])], finish, channels, place, pixel);
    }
}

/// Replaces each vector by a function of it and its column.
#[inline(always)]
fn for_each<const PIXELS: usize>(sums: &mut [Sums; PIXELS], f: impl Fn(Vector, usize) -> Vector) {
    for column in 0..4 {
        for pixel in 0..PIXELS {
            sums[pixel][column] = f(sums[pixel][column], column);
        }
    }
}

/// Turns sums into the steps that `Requantizer::byte` clamps.
#[inline(always)]
unsafe fn rescale<const PIXELS: usize>(
    sums: &mut [Sums; PIXELS],
    rounding: Rounding,
    channels: &Channels,
) {
    let load = |values: &[i32; LANES], column: usize| vld1q_s32(values.as_ptr().add(4 * column));
    let factor = |column| Factor {
        left: load(&channels.left_shift, column),
        mantissa: load(&channels.mantissa, column),
        right: load(&channels.negated_right_shift, column),
    };
    match rounding {
        Rounding::TwiceUpward => for_each(sums, |sum, column| factor(column).round_upward(sum)),
        Rounding::TwiceBelowHalf => {
            for_each(sums, |sum, column| factor(column).round_twice_below_half(sum));
        }
        Rounding::Twice => for_each(sums, |sum, column| factor(column).round_twice(sum)),
        Rounding::TiesToEven => for_each(sums, |sum, column| {
            let scale = vld1q_f32(channels.scale.as_ptr().add(4 * column));
            // The conversion saturates, but would turn NaN into zero instead of the least output.
            vcvtnq_s32_f32(vmaxnmq_f32(vmulq_f32(vcvtq_f32_s32(sum), scale), vdupq_n_f32(f32::MIN)))
        }),
        Rounding::TiesAway => for_each(sums, |sum, column| {
            let factors = channels.factor.as_ptr().add(4 * column);
            let low = vmulq_f64(vcvtq_f64_s64(vmovl_s32(vget_low_s32(sum))), vld1q_f64(factors));
            let high = vmulq_f64(vcvtq_f64_s64(vmovl_high_s32(sum)), vld1q_f64(factors.add(2)));
            vqmovn_high_s64(vqmovn_s64(vcvtaq_s64_f64(low)), vcvtaq_s64_f64(high))
        }),
    }
}

/// A [`Multiplier`] in each lane.
#[derive(Clone, Copy)]
pub struct Factor {
    left: Vector,
    mantissa: Vector,
    /// Negated, as `SRSHL` takes it.
    right: Vector,
}

impl Factor {
    /// `multiplier`, for values that are first shifted left by `headroom`.
    #[inline(always)]
    pub unsafe fn new(Multiplier { mantissa, shift }: Multiplier, headroom: i32) -> Self {
        Self {
            left: vdupq_n_s32(shift.max(0) + headroom),
            mantissa: vdupq_n_s32(mantissa),
            right: vdupq_n_s32(shift.min(0)),
        }
    }

    /// [`Multiplier::round_twice`]. `SRSHL` takes ties upward, so a negative product that is about to
    /// be shifted first loses one. It is never the least integer.
    #[inline(always)]
    pub unsafe fn round_twice(self, values: Vector) -> Vector {
        let product = vqrdmulhq_s32(vshlq_s32(values, self.left), self.mantissa);
        vrshlq_s32(vsraq_n_s32::<31>(product, vandq_s32(product, self.right)), self.right)
    }

    /// The same where every lane shifts right.
    #[inline(always)]
    unsafe fn round_twice_below_half(self, values: Vector) -> Vector {
        let product = vqrdmulhq_s32(values, self.mantissa);
        vrshlq_s32(vsraq_n_s32::<31>(product, product), self.right)
    }

    /// [`Rounding::TwiceUpward`].
    #[inline(always)]
    unsafe fn round_upward(self, values: Vector) -> Vector {
        vrshlq_s32(vqrdmulhq_s32(values, self.mantissa), self.right)
    }
}

/// [`OutputRange::byte`] of each lane.
#[inline(always)]
pub unsafe fn to_bytes(steps: Sums, range: OutputRange) -> uint8x16_t {
    each_to_bytes([steps], range)[0]
}

#[inline(always)]
unsafe fn each_to_bytes<const PIXELS: usize>(
    steps: [Sums; PIXELS],
    range: OutputRange,
) -> [uint8x16_t; PIXELS] {
    // Counted so that the least output is -128, and the narrowing applies that bound.
    let shift = range.min + 128;
    let zero = vdupq_n_s16((range.zero_point - shift) as i16);
    let mut bytes = [vdupq_n_s8(0); PIXELS];
    for (bytes, [a, b, c, d]) in bytes.iter_mut().zip(steps) {
        let low = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(a), b), zero);
        let high = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(c), d), zero);
        *bytes = vqmovn_high_s16(vqmovn_s16(low), high);
    }
    if range.max - range.min < 255 || shift != 0 {
        let greatest = vdupq_n_s8((range.max - shift) as i8);
        for bytes in &mut bytes {
            *bytes = vaddq_s8(vminq_s8(*bytes, greatest), vdupq_n_s8(shift as i8));
        }
    }
    cast(bytes)
}
