//! Depthwise convolution. Each input is multiplied once, so loads set the pace.

use std::arch::aarch64::*;

use super::instructions::{Vector, load_64, load_64_at, sdot, smlal};
use super::sums::{self, Accumulate, Sums};
use crate::job::{ConvJob, LANES, Wide};
use crate::packing::{Packing, STACK};
use crate::tiles::{self, Tile};

/// The depthwise tile.
pub struct Depthwise;

impl<E: Wide + Accumulate> Tile<E> for Depthwise {
    const PACKING: Packing = Packing::Depthwise { interleave: 1 };

    #[inline(always)]
    unsafe fn compute<const PIXELS: usize>(
        job: &ConvJob<E>,
        block: usize,
        mut weights: *const E,
        first_pixel: usize,
        output: *mut E::Stored,
    ) {
        let mut sums = sums::biases::<_, PIXELS, false>(job, block);
        let windows = tiles::windows(job, first_pixel);
        let index = |tap: usize| (tap + block * LANES) * size_of::<E>();
        let (&first_tap, other_taps) = job.runs.split_first().unwrap_unchecked();

        let mut tap = index(first_tap);
        let mut column = Column {
            weights: load_64::<0>(weights.cast()),
            inputs: windows.map(|window: *const E| load_64_at(window.cast(), tap)),
        };
        for &next_tap in other_taps {
            column.all_but_last(&mut sums, weights, windows, tap);
            (tap, weights) = (index(next_tap), weights.add(LANES));
            column.multiply_and_load::<E, 0>(&mut sums, weights, windows, tap);
        }
        column.all_but_last(&mut sums, weights, windows, tap);
        for pixel in 0..PIXELS {
            smlal(&mut sums[pixel][3], column.inputs[pixel], column.weights);
        }
        E::store(sums, job, block, output);
    }
}

/// Four channels of one tap. An in-order core can pair a load of this width with a multiplication.
struct Column<const PIXELS: usize> {
    weights: Vector,
    inputs: [Vector; PIXELS],
}

impl<const PIXELS: usize> Column<PIXELS> {
    /// Goes from a tap's first column to its last.
    #[inline(always)]
    unsafe fn all_but_last<E>(
        &mut self,
        sums: &mut [Sums; PIXELS],
        weights: *const E,
        windows: [*const E; PIXELS],
        tap: usize,
    ) {
        self.multiply_and_load::<E, 1>(sums, weights, windows, tap);
        self.multiply_and_load::<E, 2>(sums, weights, windows, tap);
        self.multiply_and_load::<E, 3>(sums, weights, windows, tap);
    }

    /// Adds this column to the sums while it becomes column `NEXT` of the tap at byte `tap`.
    #[inline(always)]
    unsafe fn multiply_and_load<E, const NEXT: usize>(
        &mut self,
        sums: &mut [Sums; PIXELS],
        weights: *const E,
        windows: [*const E; PIXELS],
        tap: usize,
    ) {
        let next_weights = load_64::<NEXT>(weights.cast());
        for pixel in 0..PIXELS {
            smlal(&mut sums[pixel][(NEXT + 3) % 4], self.inputs[pixel], self.weights);
            self.inputs[pixel] = load_64_at(windows[pixel].cast(), tap + 8 * NEXT);
        }
        self.weights = next_weights;
    }
}

/// The depthwise tile for the dot-product extension. See [`sums::biases`] for `RELOADS`.
pub struct Stacked<const RELOADS: bool>;

impl<const RELOADS: bool> Tile<u8> for Stacked<RELOADS> {
    const PACKING: Packing = Packing::Stacked;

    #[inline(always)]
    unsafe fn compute<const PIXELS: usize>(
        job: &ConvJob<u8>,
        block: usize,
        weights: *const u8,
        first_pixel: usize,
        output: *mut u8,
    ) {
        let mut sums = sums::biases::<_, PIXELS, RELOADS>(job, block);
        let windows = tiles::windows::<u8, PIXELS>(job, first_pixel);
        let mut weights = weights.cast::<Sums>();
        std::hint::assert_unchecked(!job.runs.is_empty());
        for &tap in job.runs {
            let columns = weights.read_unaligned();
            for pixel in 0..PIXELS {
                let inputs = windows[pixel].add(tap + block * LANES * STACK);
                let inputs = inputs.cast::<Sums>().read_unaligned();
                for column in 0..4 {
                    sdot(&mut sums[pixel][column], inputs[column], columns[column]);
                }
            }
            weights = weights.add(1);
        }
        u8::store(sums, job, block, output);
    }
}

impl Tile<f32> for Depthwise {
    const PACKING: Packing = Packing::Depthwise { interleave: 1 };

    #[inline(always)]
    unsafe fn compute<const PIXELS: usize>(
        job: &ConvJob<f32>,
        block: usize,
        mut weights: *const f32,
        first_pixel: usize,
        output: *mut f32,
    ) {
        let mut sums = sums::biases::<_, PIXELS, false>(job, block);
        let windows = tiles::windows::<f32, PIXELS>(job, first_pixel);
        std::hint::assert_unchecked(!job.runs.is_empty());
        for &tap in job.runs {
            for column in 0..4 {
                let weights = vld1q_f32(weights.add(4 * column));
                for pixel in 0..PIXELS {
                    let inputs = vld1q_f32(windows[pixel].add(block * LANES + tap + 4 * column));
                    let sum = vreinterpretq_f32_s32(sums[pixel][column]);
                    sums[pixel][column] = vreinterpretq_s32_f32(vfmaq_f32(sum, inputs, weights));
                }
            }
            weights = weights.add(LANES);
        }
        f32::store(sums, job, block, output);
    }
}
