//! Dense convolution on bytes without the dot-product extension.
//!
//! A product of two signed bytes fits 16 bits, so one multiplication gives eight, and a second
//! instruction adds them in pairs to the sums. That doubles the pace on a Cortex-A57 or A72, which
//! has a pipeline for each of the two. Other cores gain nothing.

use std::arch::aarch64::*;

use super::sums::Accumulate;
use crate::job::{ConvJob, LANES};
use crate::packing::Packing;
use crate::tiles::{self, Tile};

const PAIR: usize = 2;
/// Inputs in one pass through the loop.
const STEP: usize = 2 * PAIR;

/// The dense tile that multiplies pairs of bytes.
pub struct Pairwise;

impl Tile<u8> for Pairwise {
    const PACKING: Packing = Packing::Dense { interleave: PAIR, step: STEP };

    #[inline(always)]
    unsafe fn compute<const PIXELS: usize>(
        job: &ConvJob<u8>,
        block: usize,
        mut weights: *const u8,
        first_pixel: usize,
        output: *mut u8,
    ) {
        let mut sums = u8::start::<PIXELS>(job, block, first_pixel);
        let windows = tiles::windows::<u8, PIXELS>(job, first_pixel);
        std::hint::assert_unchecked(!job.runs.is_empty());
        for &run in job.runs {
            let mut index = run;
            loop {
                for pair in [index, index + PAIR] {
                    let columns = [0, 8, 16, 24].map(|at| vld1_s8(weights.add(at).cast()));
                    for pixel in 0..PIXELS {
                        let inputs = windows[pixel].add(pair).cast::<i16>().read_unaligned();
                        let inputs = vreinterpret_s8_s16(vdup_n_s16(inputs));
                        for (sum, column) in sums[pixel].iter_mut().zip(columns) {
                            *sum = vpadalq_s16(*sum, vmull_s8(column, inputs));
                        }
                    }
                    weights = weights.add(PAIR * LANES);
                }
                index += STEP;
                if index == run + job.run_length {
                    break;
                }
            }
        }
        u8::store(sums, job, block, output);
    }
}
