//! Vector kernels, written once over a block of [`LANES`] lanes that an architecture supplies.
//!
//! # Safety
//!
//! Every function here needs the CPU features of its implementation, and is inlined into an entry
//! point that enables them. A pointer must be valid for the elements that the function's comment
//! names. The kernels take a [`Job`] that `Kernel::run` has checked, and stay within what it asserts.

#![allow(unsafe_op_in_unsafe_fn, reason = "the module's contract covers every operation")]
#![allow(clippy::needless_range_loop, reason = "fixed-size index loops unroll into registers")]

use std::mem::MaybeUninit;
use std::ops::Range;

use super::add::{Add, AddRescale, Addend};
use super::job::{Element, Job, LANES};
use super::portable;
use super::requantize::{Channels, Requantizer, Rounding};
pub use super::scalar::{round_ties_away, store_first};
use crate::quant::OutputRange;

/// [`LANES`] 32-bit integers. Arithmetic wraps.
pub trait Integers: Copy {
    unsafe fn splat(value: i32) -> Self;
    unsafe fn load(values: &[i32; LANES]) -> Self;
    /// Each byte, with `sign_bit` flipped, as an unsigned number.
    unsafe fn from_bytes(bytes: &[u8; LANES], sign_bit: u8) -> Self;
    unsafe fn add(self, other: Self) -> Self;
    unsafe fn sub(self, other: Self) -> Self;
    /// Shifts left by [`Add::HEADROOM`].
    unsafe fn with_headroom(self) -> Self;
    /// The steps that [`Requantizer::byte`] clamps.
    unsafe fn rescale(self, rounding: Rounding, channels: &Channels) -> Self;
    /// [`OutputRange::byte`] of each lane.
    unsafe fn to_bytes(self, range: OutputRange) -> [u8; LANES];
}

/// The sums of one block at one pixel, in a convolution over elements of type `E`.
pub trait Sums<E: Element>: Copy {
    /// The bias, and the pixel's term where the job has those.
    unsafe fn start(job: &Job<E>, block: &E::Block, pixel: usize) -> Self;
    /// Writes the first `count` outputs.
    unsafe fn store(
        self,
        finish: E::Finish,
        block: &E::Block,
        output: *mut E::Stored,
        count: usize,
    );

    /// Stores one block's sums for neighbouring pixels.
    #[inline(always)]
    unsafe fn store_all(sums: &[Self], job: &Job<E>, block: usize, output: *mut E::Stored) {
        store_each(sums, job, job.finish, block, output);
    }
}

/// One step of a dense convolution.
pub trait Dense<E: Element>: Sums<E> {
    /// Inputs that a step takes, which is also how the weights are interleaved.
    const DEPTH: usize;
    /// Loads `DEPTH * LANES` weights.
    unsafe fn weights(weights: *const E) -> Self;
    /// Adds `DEPTH` inputs times their weights to each lane.
    unsafe fn accumulate(self, inputs: *const E, weights: Self) -> Self;
}

/// One step of a depthwise convolution.
pub trait Depthwise<E: Element>: Sums<E> {
    /// Taps that a step takes, which is also how the weights are interleaved.
    const TAPS: usize;
    /// Adds the `LANES` inputs at each of `TAPS` offsets from `window` times their weights.
    unsafe fn accumulate_taps(
        self,
        window: *const E,
        taps: *const usize,
        weights: *const E,
    ) -> Self;

    /// Swaps between channel order and the order in which `accumulate_taps` keeps the lanes.
    #[inline(always)]
    unsafe fn reordered(self) -> Self {
        self
    }
}

impl<E, V> Sums<E> for V
where
    E: Element<Stored = u8, Block = Channels, Finish = Requantizer> + Integer,
    V: Integers,
{
    #[inline(always)]
    unsafe fn start(job: &Job<E>, block: &Channels, pixel: usize) -> Self {
        let bias = V::load(&block.bias);
        if E::HAS_PIXEL_TERMS {
            bias.add(V::splat(*job.pixel_terms.get_unchecked(pixel)))
        } else {
            bias
        }
    }

    #[inline(always)]
    unsafe fn store(self, finish: Requantizer, block: &Channels, output: *mut u8, count: usize) {
        let bytes = self.rescale(finish.rounding, block).to_bytes(finish.range);
        store_first(bytes, output, count);
    }

    #[inline(always)]
    unsafe fn store_all(sums: &[Self], job: &Job<E>, block: usize, output: *mut u8) {
        // A loop for each rounding, in which it is a constant.
        let with = |rounding| Requantizer { rounding, ..job.finish };
        match job.finish.rounding {
            Rounding::Twice => store_each(sums, job, with(Rounding::Twice), block, output),
            Rounding::TwiceUpward => {
                store_each(sums, job, with(Rounding::TwiceUpward), block, output)
            }
            Rounding::TiesAway => store_each(sums, job, with(Rounding::TiesAway), block, output),
            Rounding::TiesToEven => {
                store_each(sums, job, with(Rounding::TiesToEven), block, output)
            }
        }
    }
}

#[inline(always)]
unsafe fn store_each<E: Element, V: Sums<E>>(
    sums: &[V],
    job: &Job<E>,
    finish: E::Finish,
    block: usize,
    output: *mut E::Stored,
) {
    // No store can change a copy, so its constants stay in registers.
    let constants = job.blocks.get_unchecked(block).clone();
    let (output, stride, count) =
        (output.add(block * LANES), job.output_stride, job.block_channels(block));
    if count == LANES {
        for pixel in 0..sums.len() {
            sums[pixel].store(finish, &constants, output.add(pixel * stride), LANES);
        }
    } else {
        for pixel in 0..sums.len() {
            sums[pixel].store(finish, &constants, output.add(pixel * stride), count);
        }
    }
}

/// The element types of integer convolutions.
pub trait Integer {
    const HAS_PIXEL_TERMS: bool;
}

impl Integer for i16 {
    const HAS_PIXEL_TERMS: bool = false;
}

impl Integer for u8 {
    const HAS_PIXEL_TERMS: bool = true;
}

/// Pixels whose sums wait in the nearest cache to be stored together.
const STRETCH: usize = 24;

type Stretch<V> = [MaybeUninit<V>; STRETCH];

/// Stores a block's sums for `pixels`, which the start of `sums` holds.
#[inline(always)]
unsafe fn store_stretch<E: Element, V: Sums<E>>(
    sums: &Stretch<V>,
    job: &Job<E>,
    block: usize,
    pixels: &Range<usize>,
    output: &mut [E::Stored],
) {
    let sums = std::slice::from_raw_parts(sums.as_ptr().cast(), pixels.len());
    V::store_all(sums, job, block, output.as_mut_ptr().add(pixels.start * job.output_stride));
}

#[inline(always)]
fn stretches(pixels: usize) -> impl Iterator<Item = Range<usize>> {
    (0..pixels).step_by(STRETCH).map(move |start| start..pixels.min(start + STRETCH))
}

/// Where the windows of `PIXELS` pixels from `first` on start.
#[inline(always)]
unsafe fn windows<E: Element, const PIXELS: usize>(
    job: &Job<E>,
    first: usize,
) -> [*const E; PIXELS] {
    let mut windows = [job.staged.as_ptr(); PIXELS];
    for pixel in 0..PIXELS {
        windows[pixel] = windows[pixel].add(*job.pixels.get_unchecked(first + pixel));
    }
    windows
}

/// A dense convolution in tiles of up to `PIXELS` pixels and `BLOCKS` blocks. The blocks' weights
/// stay in the cache while all pixels pass.
#[inline(always)]
pub unsafe fn dense<E: Element, V: Dense<E>, const PIXELS: usize, const BLOCKS: usize>(
    job: &Job<E>,
    output: &mut [E::Stored],
) {
    let mut sums = [[MaybeUninit::<V>::uninit(); STRETCH]; BLOCKS];
    let mut first = 0;
    while first < job.blocks.len() {
        let blocks = if first + BLOCKS <= job.blocks.len() { BLOCKS } else { 1 };
        for pixels in stretches(job.pixels.len()) {
            if blocks == BLOCKS {
                dense_stretch::<E, V, PIXELS, BLOCKS>(job, first, &pixels, &mut sums);
            } else {
                dense_stretch::<E, V, PIXELS, 1>(job, first, &pixels, &mut sums);
            }
            for block in 0..blocks {
                store_stretch(&sums[block], job, first + block, &pixels, output);
            }
        }
        first += blocks;
    }
}

#[inline(always)]
unsafe fn dense_stretch<E: Element, V: Dense<E>, const PIXELS: usize, const BLOCKS: usize>(
    job: &Job<E>,
    block: usize,
    pixels: &Range<usize>,
    sums: &mut [Stretch<V>],
) {
    let mut pixel = pixels.start;
    while pixel + PIXELS <= pixels.end {
        dense_tile::<E, V, PIXELS, BLOCKS>(job, block, pixel, sums);
        pixel += PIXELS;
    }
    while pixel + 2 <= pixels.end {
        dense_tile::<E, V, 2, BLOCKS>(job, block, pixel, sums);
        pixel += 2;
    }
    if pixel < pixels.end {
        dense_tile::<E, V, 1, BLOCKS>(job, block, pixel, sums);
    }
}

#[inline(always)]
unsafe fn dense_tile<E: Element, V: Dense<E>, const PIXELS: usize, const BLOCKS: usize>(
    job: &Job<E>,
    first_block: usize,
    first_pixel: usize,
    stretches: &mut [Stretch<V>],
) {
    let blocks = job.blocks.get_unchecked(first_block..first_block + BLOCKS);
    let windows = windows::<E, PIXELS>(job, first_pixel);
    let mut sums = [[V::start(job, &blocks[0], first_pixel); BLOCKS]; PIXELS];
    for pixel in 0..PIXELS {
        for block in 0..BLOCKS {
            sums[pixel][block] = V::start(job, &blocks[block], first_pixel + pixel);
        }
    }

    let block_weights = job.runs.len() * job.run_length * LANES;
    let mut weights = job.weights.as_ptr().add(first_block * block_weights);
    // A window has runs and no run is empty. Saying so keeps the sums in their registers.
    std::hint::assert_unchecked(!job.runs.is_empty());
    for &run in job.runs {
        let mut index = run;
        loop {
            for block in 0..BLOCKS {
                let loaded = V::weights(weights.add(block * block_weights));
                for pixel in 0..PIXELS {
                    sums[pixel][block] =
                        sums[pixel][block].accumulate(windows[pixel].add(index), loaded);
                }
            }
            weights = weights.add(V::DEPTH * LANES);
            index += V::DEPTH;
            if index == run + job.run_length {
                break;
            }
        }
    }

    for block in 0..BLOCKS {
        let stretch = stretches[block].as_mut_ptr().add(first_pixel % STRETCH);
        for pixel in 0..PIXELS {
            stretch.add(pixel).write(MaybeUninit::new(sums[pixel][block]));
        }
    }
}

/// A depthwise convolution, `PIXELS` pixels at a time. A stretch of pixels goes through all blocks
/// while its input is in the cache.
#[inline(always)]
pub unsafe fn depthwise<E: Element, V: Depthwise<E>, const PIXELS: usize>(
    job: &Job<E>,
    output: &mut [E::Stored],
) {
    let mut sums = [MaybeUninit::<V>::uninit(); STRETCH];
    for pixels in stretches(job.pixels.len()) {
        for block in 0..job.blocks.len() {
            let mut pixel = pixels.start;
            while pixel + PIXELS <= pixels.end {
                depthwise_tile::<E, V, PIXELS>(job, block, pixel, &mut sums);
                pixel += PIXELS;
            }
            for pixel in pixel..pixels.end {
                depthwise_tile::<E, V, 1>(job, block, pixel, &mut sums);
            }
            store_stretch(&sums, job, block, &pixels, output);
        }
    }
}

#[inline(always)]
unsafe fn depthwise_tile<E: Element, V: Depthwise<E>, const PIXELS: usize>(
    job: &Job<E>,
    block: usize,
    first_pixel: usize,
    stretch: &mut Stretch<V>,
) {
    let windows = windows::<E, PIXELS>(job, first_pixel);
    let mut sums =
        [V::start(job, job.blocks.get_unchecked(block), first_pixel).reordered(); PIXELS];
    let mut weights = job.weights.as_ptr().add(block * job.runs.len() * LANES);
    for taps in job.runs.chunks_exact(V::TAPS) {
        for pixel in 0..PIXELS {
            let window = windows[pixel].add(block * LANES);
            sums[pixel] = sums[pixel].accumulate_taps(window, taps.as_ptr(), weights);
        }
        weights = weights.add(V::TAPS * LANES);
    }
    let stretch = stretch.as_mut_ptr().add(first_pixel % STRETCH);
    for pixel in 0..PIXELS {
        stretch.add(pixel).write(MaybeUninit::new(sums[pixel].reordered()));
    }
}

/// [`portable::add`], whose float form the compiler vectorizes well on its own.
#[inline(always)]
pub unsafe fn add<V: Integers>(add: &Add, a: &[u8], b: &[u8], output: &mut [u8]) {
    let AddRescale::FixedPoint { inputs, output: multiplier, subtract } = add.rescale else {
        return portable::add(add, a, b, output);
    };
    let [for_a, for_b, for_sum] = [inputs[0], inputs[1], multiplier].map(Channels::uniform);
    let (a, b, output) = (a.as_chunks(), b.as_chunks(), output.as_chunks_mut());
    for ((output, a), b) in output.0.iter_mut().zip(a.0).zip(b.0) {
        let a = add_term::<V>(a, add.addends[0], &for_a);
        let b = add_term::<V>(b, add.addends[1], &for_b);
        let sum = if subtract { a.sub(b) } else { a.add(b) };
        *output = sum.rescale(Rounding::Twice, &for_sum).to_bytes(add.range);
    }
    portable::add(add, a.1, b.1, output.1);
}

#[inline(always)]
unsafe fn add_term<V: Integers>(bytes: &[u8; LANES], addend: Addend, channels: &Channels) -> V {
    let zero = V::splat(addend.zero_point - addend.kind.min());
    let steps = V::from_bytes(bytes, addend.kind.sign_bit()).sub(zero);
    steps.with_headroom().rescale(Rounding::Twice, channels)
}
