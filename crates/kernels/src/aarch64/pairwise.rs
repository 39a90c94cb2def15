//! Dense convolution on bytes without the dot-product extension.
//!
//! Two products of signed bytes add up within 16 bits, unless both are -128 squared. So two
//! multiplications and an addition in pairs take 16 products, where 16-bit values need four instructions.

use std::array::from_fn;

use super::instructions::{
    add_pairs, load_pair, load_repeated_pairs, prefetch, smlal_bytes, smull_bytes,
};
use super::pipeline::{WORD_BYTES, WORD_WEIGHTS};
use super::sums::{self, Accumulate};
use crate::job::ConvJob;
use crate::packing::Packing;
use crate::tiles::{self, Tile};

/// The dense tile that multiplies pairs of bytes.
pub struct Pairwise;

impl Tile<u8> for Pairwise {
    const PACKING: Packing = Packing::Dense { interleave: 2, step: WORD_BYTES };

    #[inline(always)]
    unsafe fn compute<const PIXELS: usize>(
        job: &ConvJob<u8>,
        block: usize,
        mut weights: *const u8,
        first_pixel: usize,
        output: *mut u8,
    ) {
        let mut sums = sums::start::<_, PIXELS, false>(job, block, first_pixel);
        let windows = tiles::windows::<u8, PIXELS>(job, first_pixel);
        std::hint::assert_unchecked(!job.runs.is_empty());
        for &run in job.runs {
            let mut inputs: [_; PIXELS] = from_fn(|pixel| windows[pixel].add(run));
            let end = inputs[0].add(job.run_length);
            loop {
                // Four instructions lie between a result and its use, so no in-order core waits.
                let first = load_pair::<0>(weights);
                let mut pairs = load_repeated_pairs(&mut inputs[0]);
                let second = load_pair::<2>(weights);
                prefetch::<0>(weights);
                weights = weights.add(WORD_WEIGHTS);
                for pixel in 0..PIXELS {
                    let mut products =
                        [smull_bytes(first.0, pairs.0), smull_bytes(first.1, pairs.0)];
                    smlal_bytes(&mut products[0], second.0, pairs.1);
                    smlal_bytes(&mut products[1], second.1, pairs.1);
                    if pixel + 1 < PIXELS {
                        pairs = load_repeated_pairs(&mut inputs[pixel + 1]);
                    }
                    for column in 0..4 {
                        add_pairs(&mut sums[pixel][column], products[column / 2][column % 2]);
                    }
                }
                if inputs[0] == end {
                    break;
                }
            }
        }
        u8::store(sums, job, block, output);
    }
}
