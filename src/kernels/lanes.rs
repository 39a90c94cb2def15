//! Vector kernels, written once over a block of [`LANES`] lanes that an architecture supplies.
//!
//! # Safety
//!
//! Every function here needs the CPU features of its implementation, and is inlined into an entry
//! point that enables them. A pointer must be valid for the elements that the function's comment
//! names. The kernels take a [`Job`] that `Kernel::run` has checked, and stay within what it asserts.

#![allow(unsafe_op_in_unsafe_fn, reason = "the module's contract covers every operation")]
#![allow(clippy::needless_range_loop, reason = "fixed-size index loops unroll into registers")]

use super::add::{Add, AddRescale, Addend};
use super::job::{Element, Job, LANES};
use super::portable;
use super::requantize::{Channels, Requantizer, Rounding};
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
}

/// [`Rounding::TiesAway`] of each lane, kept out of the hot paths that share its caller.
#[cold]
#[inline(never)]
pub fn round_ties_away(sums: [i32; LANES], channels: &Channels) -> [i32; LANES] {
    std::array::from_fn(|lane| channels.round_ties_away(lane, sums[lane]))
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

/// Writes the first `count` values, without the library call that would spill every register.
#[inline(always)]
pub unsafe fn store_first<T: Copy>(values: [T; LANES], output: *mut T, count: usize) {
    if count == LANES {
        return output.cast::<[T; LANES]>().write_unaligned(values);
    }
    let mut done = 0;
    for piece in [8, 4, 2, 1] {
        if count & piece != 0 {
            output.add(done).copy_from_nonoverlapping(values.as_ptr().add(done), piece);
            done += piece;
        }
    }
}

/// A dense convolution in tiles of up to `PIXELS` pixels and `BLOCKS` blocks.
#[inline(always)]
pub unsafe fn dense<E: Element, V: Dense<E>, const PIXELS: usize, const BLOCKS: usize>(
    job: &Job<E>,
    output: &mut [E::Stored],
) {
    let mut block = 0;
    while block < job.blocks.len() {
        if BLOCKS > 1 && block + BLOCKS <= job.blocks.len() {
            dense_strip::<E, V, PIXELS, BLOCKS>(job, block, output.as_mut_ptr());
            block += BLOCKS;
        } else {
            dense_strip::<E, V, PIXELS, 1>(job, block, output.as_mut_ptr());
            block += 1;
        }
    }
}

/// All pixels of some blocks, whose weights stay in the cache meanwhile.
#[inline(always)]
unsafe fn dense_strip<E: Element, V: Dense<E>, const PIXELS: usize, const BLOCKS: usize>(
    job: &Job<E>,
    block: usize,
    output: *mut E::Stored,
) {
    let mut pixel = 0;
    while pixel + PIXELS <= job.pixels.len() {
        dense_tile::<E, V, PIXELS, BLOCKS>(job, block, pixel, output);
        pixel += PIXELS;
    }
    while pixel + 2 <= job.pixels.len() {
        dense_tile::<E, V, 2, BLOCKS>(job, block, pixel, output);
        pixel += 2;
    }
    if pixel < job.pixels.len() {
        dense_tile::<E, V, 1, BLOCKS>(job, block, pixel, output);
    }
}

#[inline(always)]
unsafe fn dense_tile<E: Element, V: Dense<E>, const PIXELS: usize, const BLOCKS: usize>(
    job: &Job<E>,
    first_block: usize,
    first_pixel: usize,
    output: *mut E::Stored,
) {
    let blocks = job.blocks.get_unchecked(first_block..first_block + BLOCKS);
    let mut sums = [[V::start(job, &blocks[0], first_pixel); BLOCKS]; PIXELS];
    let mut windows = [job.staged.as_ptr(); PIXELS];
    for pixel in 0..PIXELS {
        windows[pixel] = windows[pixel].add(*job.pixels.get_unchecked(first_pixel + pixel));
        for block in 0..BLOCKS {
            sums[pixel][block] = V::start(job, &blocks[block], first_pixel + pixel);
        }
    }

    let block_weights = job.runs.len() * job.run_length * LANES;
    let mut weights = job.weights.as_ptr().add(first_block * block_weights);
    for &run in job.runs {
        let mut index = run;
        // A run is never empty, and testing at the end keeps the sums in their registers.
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
        let count = job.block_channels(first_block + block);
        for pixel in 0..PIXELS {
            let place = (first_pixel + pixel) * job.output_stride + (first_block + block) * LANES;
            sums[pixel][block].store(job.finish, &blocks[block], output.add(place), count);
        }
    }
}

/// A depthwise convolution, `PIXELS` pixels at a time.
#[inline(always)]
pub unsafe fn depthwise<E: Element, V: Depthwise<E>, const PIXELS: usize>(
    job: &Job<E>,
    output: &mut [E::Stored],
) {
    // A short stretch of pixels goes through all blocks while its input is in the nearest cache.
    let stretch = 4 * PIXELS;
    for start in (0..job.pixels.len()).step_by(stretch) {
        let end = job.pixels.len().min(start + stretch);
        for block in 0..job.blocks.len() {
            let mut pixel = start;
            while pixel + PIXELS <= end {
                depthwise_tile::<E, V, PIXELS>(job, block, pixel, output.as_mut_ptr());
                pixel += PIXELS;
            }
            for pixel in pixel..end {
                depthwise_tile::<E, V, 1>(job, block, pixel, output.as_mut_ptr());
            }
        }
    }
}

#[inline(always)]
unsafe fn depthwise_tile<E: Element, V: Depthwise<E>, const PIXELS: usize>(
    job: &Job<E>,
    block: usize,
    first_pixel: usize,
    output: *mut E::Stored,
) {
    let constants = job.blocks.get_unchecked(block);
    let mut sums = [V::start(job, constants, first_pixel).reordered(); PIXELS];
    let mut windows = [job.staged.as_ptr().add(block * LANES); PIXELS];
    for pixel in 0..PIXELS {
        windows[pixel] = windows[pixel].add(*job.pixels.get_unchecked(first_pixel + pixel));
    }
    let mut weights = job.weights.as_ptr().add(block * job.runs.len() * LANES);
    for taps in job.runs.chunks_exact(V::TAPS) {
        for pixel in 0..PIXELS {
            sums[pixel] = sums[pixel].accumulate_taps(windows[pixel], taps.as_ptr(), weights);
        }
        weights = weights.add(V::TAPS * LANES);
    }
    let count = job.block_channels(block);
    for pixel in 0..PIXELS {
        let place = (first_pixel + pixel) * job.output_stride + block * LANES;
        sums[pixel].reordered().store(job.finish, constants, output.add(place), count);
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
