//! Dense convolution in 16-bit, dot-product and float arithmetic.

use super::instructions::{Vector, fmla_lane, sdot_lane, smlal_lane};
use super::pipeline::{Multiply, Pipeline, WORD_BYTES};
use super::sums::{Accumulate, Sums};
use crate::job::{ConvJob, Wide};
use crate::packing::Packing;
use crate::tiles::{self, Tile};

/// The dense tile, with its loads scheduled for `CORE`.
pub struct Dense<const CORE: u8>;

impl<E: Multiply, const CORE: u8> Tile<E> for Dense<CORE> {
    const PACKING: Packing =
        Packing::Dense { interleave: E::INTERLEAVE, step: WORD_BYTES / size_of::<E>() };

    #[inline(always)]
    unsafe fn compute<const PIXELS: usize>(
        job: &ConvJob<E>,
        block: usize,
        weights: *const E,
        first_pixel: usize,
        output: *mut E::Stored,
    ) {
        let sums = E::start(job, block, first_pixel);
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
