//! Dense convolution: one software pipeline for 16-bit, dot-product and float arithmetic.
//!
//! A *word* is 32 bits of each pixel's input, and meets four vectors of weights. A *step* takes two
//! words, so eight vectors, in eight *beats* of four multiplications. Beat `N` multiplies the pair
//! of vectors that holds vector `N` with half of the pixels, and loads vector `N + 4` meanwhile.
//! Nothing is read past the end of a run.

use std::arch::aarch64::vdupq_n_s32;

use super::TILE_PIXELS;
use super::instructions::*;
use super::sums::{Accumulate, Sums};
use crate::kernels::job::Job;
use crate::kernels::packing::Packing;
use crate::kernels::tiles::{self, Tile};

/// A Cortex-A53 stops multiplying for each 64 bits that it loads into a vector, but not for a load
/// into a general register. It can insert such a half while it loads another.
pub const A53: u8 = 0;
/// A Cortex-A55 can pair each multiplication with one 64-bit load or insertion.
pub const A55: u8 = 1;
/// Bigger cores load whole vectors for free, while an insertion takes a multiplication's place.
pub const OUT_OF_ORDER: u8 = 2;

const WORD_BYTES: usize = 4;
const STEP_BYTES: usize = 2 * WORD_BYTES;
/// Bytes of the weights that meet a word.
const WORD_WEIGHTS: usize = 4 * size_of::<Vector>();

/// The arithmetic of a dense convolution.
pub trait Multiply: Accumulate {
    /// Inputs that one lane of a multiplication takes.
    const INTERLEAVE: usize;

    /// A multiplication of beat `N`, with the `column`th of a word's vectors of weights.
    unsafe fn multiply<const N: usize>(
        sums: &mut Sums,
        column: usize,
        weights: Vector,
        inputs: Vector,
    );
}

impl Multiply for i16 {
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

/// The dense tile, with its loads scheduled for `CORE`.
pub struct Dense<const CORE: u8>;

impl<E: Multiply, const CORE: u8> Tile<E> for Dense<CORE> {
    const PACKING: Packing =
        Packing::Dense { interleave: E::INTERLEAVE, step: WORD_BYTES / size_of::<E>() };

    #[inline(always)]
    unsafe fn compute<const PIXELS: usize>(
        job: &Job<E>,
        block: usize,
        weights: *const E,
        first_pixel: usize,
        output: *mut E::Stored,
    ) {
        let mut pipeline = Pipeline::<E, PIXELS, CORE> {
            sums: E::start(job, block, first_pixel),
            inputs: [vdupq_n_s32(0); PIXELS],
            weights: [vdupq_n_s32(0); 8],
            high_half: 0,
            windows: tiles::windows(job, first_pixel),
            index: 0,
            step_weights: weights.cast(),
        };
        // Saying that a window has runs keeps the sums in their registers.
        std::hint::assert_unchecked(!job.runs.is_empty());
        for &run in job.runs {
            pipeline.run(run * size_of::<E>(), job.run_length * size_of::<E>());
        }
        E::store(pipeline.sums, job, block, output);
    }
}

/// The registers of a tile.
struct Pipeline<E, const PIXELS: usize, const CORE: u8> {
    sums: [Sums; PIXELS],
    inputs: [Vector; PIXELS],
    weights: [Vector; 8],
    /// Of the vector that the last beat began to load.
    high_half: u64,
    windows: [*const E; PIXELS],
    /// Where in each window the inputs were last loaded, in bytes.
    index: usize,
    step_weights: *const u8,
}

impl<E: Multiply, const PIXELS: usize, const CORE: u8> Pipeline<E, PIXELS, CORE> {
    /// With few multiplications to hide behind, split loads only add work.
    const SPLITS_LOADS: bool = CORE != OUT_OF_ORDER && PIXELS == TILE_PIXELS;

    /// Adds the `length` bytes from `start` in each window.
    #[inline(always)]
    unsafe fn run(&mut self, start: usize, length: usize) {
        if length >= STEP_BYTES {
            let last_step = start + (length / STEP_BYTES - 1) * STEP_BYTES;
            self.index = start;
            for pixel in 0..PIXELS {
                self.load_inputs(pixel);
            }
            self.load_first_weights();
            if Self::SPLITS_LOADS {
                self.high_half = load_high::<3>(self.step_weights);
            }
            self.first_word::<true>();
            while self.index != last_step {
                self.index += STEP_BYTES;
                self.second_word::<true>();
                self.first_word::<true>();
            }
            self.second_word::<false>();
        }
        if !length.is_multiple_of(STEP_BYTES) {
            for pixel in 0..PIXELS {
                self.inputs[pixel] =
                    load_32_at(self.windows[pixel].cast(), start + length - WORD_BYTES);
            }
            self.load_first_weights();
            self.first_word::<false>();
            self.step_weights = self.step_weights.add(WORD_WEIGHTS);
        }
    }

    #[inline(always)]
    unsafe fn load_inputs(&mut self, pixel: usize) {
        if pixel < PIXELS {
            self.inputs[pixel] = load_64_at(self.windows[pixel].cast(), self.index);
        }
    }

    #[inline(always)]
    unsafe fn load_first_weights(&mut self) {
        self.weights[0] = load_whole::<0>(self.step_weights);
        self.weights[1] = load_whole::<1>(self.step_weights);
        self.weights[2] = load_whole::<2>(self.step_weights);
        self.weights[3] = load_whole::<3>(self.step_weights);
    }

    /// `MORE` says whether another word follows in the pipeline.
    #[inline(always)]
    unsafe fn first_word<const MORE: bool>(&mut self) {
        self.beat::<0, 4, MORE>();
        self.beat::<1, 5, MORE>();
        self.beat::<2, 6, MORE>();
        self.beat::<3, 7, MORE>();
    }

    #[inline(always)]
    unsafe fn second_word<const MORE: bool>(&mut self) {
        self.beat::<4, 8, MORE>();
        self.beat::<5, 9, MORE>();
        self.beat::<6, 10, MORE>();
        self.beat::<7, 11, MORE>();
        self.step_weights = self.step_weights.add(2 * WORD_WEIGHTS);
    }

    /// Beat `N`, which loads vector `NEXT` if there are `MORE`.
    #[inline(always)]
    unsafe fn beat<const N: usize, const NEXT: usize, const MORE: bool>(&mut self) {
        let pixel = N % 2 * 2;
        let inserts = Self::SPLITS_LOADS && (MORE || N == 4);
        // After their last multiplication in a step, a pixel's inputs make room for the next.
        let renews_inputs = MORE && N >= 6;

        self.multiply::<N>(pixel, 0);
        if MORE {
            self.weights[NEXT % 8] = if Self::SPLITS_LOADS {
                load_low::<NEXT>(self.step_weights)
            } else {
                load_whole::<NEXT>(self.step_weights)
            };
        }
        if inserts && CORE == A53 {
            insert_high(&mut self.weights[(NEXT - 1) % 8], self.high_half);
        }
        self.multiply::<N>(pixel, 1);
        if inserts && CORE == A55 {
            insert_high(&mut self.weights[(NEXT - 1) % 8], self.high_half);
        }
        if renews_inputs {
            self.load_inputs(pixel);
        }
        self.multiply::<N>(pixel + 1, 0);
        if MORE && Self::SPLITS_LOADS {
            self.high_half = load_high::<NEXT>(self.step_weights);
        }
        self.multiply::<N>(pixel + 1, 1);
        if renews_inputs {
            self.load_inputs(pixel + 1);
        }
        if MORE && CORE != OUT_OF_ORDER && N.is_multiple_of(4) {
            prefetch::<NEXT>(self.step_weights);
        }
    }

    /// Multiplies a pixel with the first or the second vector of beat `N`'s pair.
    #[inline(always)]
    unsafe fn multiply<const N: usize>(&mut self, pixel: usize, of_pair: usize) {
        if pixel < PIXELS {
            let vector = N / 2 * 2 + of_pair;
            let (weights, inputs) = (self.weights[vector], self.inputs[pixel]);
            E::multiply::<N>(&mut self.sums[pixel], vector % 4, weights, inputs);
        }
    }
}
