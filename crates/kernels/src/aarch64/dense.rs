//! Dense convolution in 16-bit, dot-product and float arithmetic.

use super::instructions::*;
use super::pipeline::{Multiply, Pipeline, WORD_BYTES};
use super::sums::{self, Accumulate, Sums};
use crate::job::{ConvJob, Wide};
use crate::packing::Packing;
use crate::tiles::{self, Tile};

const VECTOR: usize = size_of::<Vector>();

/// The dense tile for an in-order `CORE`, with its loads scheduled by hand.
pub struct InOrder<const CORE: u8>;

/// The dense tile for a core that schedules loads itself, and so gains from having few instructions.
pub struct OutOfOrder;

const fn packing<E: Multiply>() -> Packing {
    Packing::Dense { interleave: E::INTERLEAVE, step: WORD_BYTES / size_of::<E>() }
}

impl<E: Multiply, const CORE: u8> Tile<E> for InOrder<CORE> {
    const PACKING: Packing = packing::<E>();

    #[inline(always)]
    unsafe fn compute<const PIXELS: usize>(
        job: &ConvJob<E>,
        block: usize,
        weights: *const E,
        first_pixel: usize,
        output: *mut E::Stored,
    ) {
        let sums = sums::start::<_, PIXELS, false>(job, block, first_pixel);
        let mut pipeline =
            Pipeline::<E, PIXELS, CORE>::new(sums, tiles::windows(job, first_pixel), weights);
        // Saying that a window has runs keeps the sums in their registers.
        std::hint::assert_unchecked(!job.runs.is_empty());
        for &run in job.runs {
            pipeline.run(run * size_of::<E>(), job.run_length * size_of::<E>());
        }
        E::store(pipeline.sums, job, block, output);
    }
}

impl<E: Multiply> Tile<E> for OutOfOrder {
    const PACKING: Packing = packing::<E>();

    #[inline(always)]
    unsafe fn compute<const PIXELS: usize>(
        job: &ConvJob<E>,
        block: usize,
        weights: *const E,
        first_pixel: usize,
        output: *mut E::Stored,
    ) {
        let mut sums = sums::start::<_, PIXELS, true>(job, block, first_pixel);
        let windows = tiles::windows::<E, PIXELS>(job, first_pixel).map(|start| start.cast::<u8>());
        let mut weights = weights.cast::<Sums>();
        let length = job.run_length * size_of::<E>();
        std::hint::assert_unchecked(!job.runs.is_empty());
        for &run in job.runs {
            let mut index = run * size_of::<E>();
            let (end, last_vector) = (index + length, index + length / VECTOR * VECTOR);
            while index != last_vector {
                let inputs = windows.map(|window| load_128_at(window, index));
                word::<E, PIXELS, 0, 2>(&mut sums, &mut weights, inputs);
                word::<E, PIXELS, 4, 6>(&mut sums, &mut weights, inputs);
                word::<E, PIXELS, 8, 10>(&mut sums, &mut weights, inputs);
                word::<E, PIXELS, 12, 14>(&mut sums, &mut weights, inputs);
                index += VECTOR;
            }
            while index != end {
                let inputs = windows.map(|window| load_32_at(window, index));
                word::<E, PIXELS, 0, 2>(&mut sums, &mut weights, inputs);
                index += WORD_BYTES;
            }
        }
        E::store(sums, job, block, output);
    }
}

/// Multiplies one word of each pixel by the next weights, as the beats `LOW` and `HIGH` of `pipeline`.
#[inline(always)]
unsafe fn word<E: Multiply, const PIXELS: usize, const LOW: usize, const HIGH: usize>(
    sums: &mut [Sums; PIXELS],
    weights: &mut *const Sums,
    inputs: [Vector; PIXELS],
) {
    let columns = weights.read_unaligned();
    *weights = weights.add(1);
    for column in 0..4 {
        for pixel in 0..PIXELS {
            let multiply = if column < 2 { E::multiply::<LOW> } else { E::multiply::<HIGH> };
            multiply(&mut sums[pixel], column, columns[column], inputs[pixel]);
        }
    }
}

impl<E: Wide + Accumulate> Multiply for E {
    const INTERLEAVE: usize = 1;

    #[inline(always)]
    unsafe fn multiply<const N: usize>(sums: &mut Sums, column: usize, w: Vector, x: Vector) {
        smlal_lane::<N>(&mut sums[column % 2 * 2..], w, x);
    }
}

impl Multiply for u8 {
    const INTERLEAVE: usize = 4;

    #[inline(always)]
    unsafe fn multiply<const N: usize>(sums: &mut Sums, column: usize, w: Vector, x: Vector) {
        sdot_lane::<N>(&mut sums[column], w, x);
    }
}

impl Multiply for f32 {
    const INTERLEAVE: usize = 1;

    #[inline(always)]
    unsafe fn multiply<const N: usize>(sums: &mut Sums, column: usize, w: Vector, x: Vector) {
        fmla_lane::<N>(&mut sums[column], w, x);
    }
}
