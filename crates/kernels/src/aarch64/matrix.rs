//! Dense convolution with the 8-bit matrix extension, which multiplies eight inputs of two pixels by
//! the weights of two channels in one instruction.

use std::arch::aarch64::*;

use super::TILE_PIXELS;
use super::instructions::{Vector, cast, smmla};
use super::sums::{self, Accumulate};
use crate::job::{ConvJob, LANES};
use crate::packing::Packing;
use crate::tiles::{self, Tile};

const STEP: usize = 8;
const CHANNEL_PAIRS: usize = LANES / 2;

/// The dense tile that multiplies small matrices.
pub struct Matrix;

impl Tile<u8> for Matrix {
    const PACKING: Packing = Packing::Dense { interleave: STEP, step: STEP };

    #[inline(always)]
    unsafe fn compute<const PIXELS: usize>(
        job: &ConvJob<u8>,
        block: usize,
        weights: *const u8,
        first_pixel: usize,
        output: *mut u8,
    ) {
        let mut sums = sums::start::<_, PIXELS, true>(job, block, first_pixel);
        let windows = tiles::windows::<u8, PIXELS>(job, first_pixel);
        // A single pixel is both of its pair.
        let pixels = |pair: usize| (2 * pair, (2 * pair + 1).min(PIXELS - 1));
        let mut squares = [[vdupq_n_s32(0); CHANNEL_PAIRS]; TILE_PIXELS / 2];
        for pair in 0..PIXELS.div_ceil(2) {
            let (first, second) = pixels(pair);
            for column in 0..4 {
                [squares[pair][2 * column], squares[pair][2 * column + 1]] =
                    transposed(sums[first][column], sums[second][column]);
            }
        }

        let mut weights = weights.cast::<[Vector; CHANNEL_PAIRS]>();
        std::hint::assert_unchecked(!job.runs.is_empty());
        for &run in job.runs {
            let mut index = run;
            loop {
                let columns = weights.read_unaligned();
                for pair in 0..PIXELS.div_ceil(2) {
                    let load = |pixel: usize| vld1_u8(windows[pixel].add(index));
                    let inputs = cast(vcombine_u8(load(pixels(pair).0), load(pixels(pair).1)));
                    for column in 0..CHANNEL_PAIRS {
                        smmla(&mut squares[pair][column], inputs, columns[column]);
                    }
                }
                (weights, index) = (weights.add(1), index + STEP);
                if index == run + job.run_length {
                    break;
                }
            }
        }

        for pixel in 0..PIXELS {
            for column in 0..4 {
                let squares = &squares[pixel / 2][2 * column..];
                sums[pixel][column] = transposed(squares[0], squares[1])[pixel % 2];
            }
        }
        u8::store(sums, job, block, output);
    }
}

/// The low halves of both vectors, and the high halves.
#[inline(always)]
unsafe fn transposed(a: Vector, b: Vector) -> [Vector; 2] {
    [cast(vzip1q_s64(cast(a), cast(b))), cast(vzip2q_s64(cast(a), cast(b)))]
}
