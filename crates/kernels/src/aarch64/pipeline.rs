//! The inner loop of a dense convolution, as a software pipeline for each kind of in-order core.
//!
//! A *word* is 32 bits of each pixel's input, and meets four vectors of weights. A *step* takes two
//! words, so eight vectors, in eight *beats* of four multiplications. Beat `N` multiplies the pair
//! of vectors that holds vector `N` with half of the pixels. The loads for the next word go between
//! the multiplications, where the core can best hide them. Nothing is read past the end of a run.

use std::arch::aarch64::vdupq_n_s32;
use std::ops::Range;

use super::TILE_PIXELS;
use super::instructions::*;
use super::sums::{Accumulate, Sums};

/// A Cortex-A53 stops multiplying for each 64 bits that it loads into a vector, but not for a load
/// into a general register. It can insert such a half while it loads another. Among float
/// multiplications it stalls unless such loads come every fourth cycle.
pub const A53: u8 = 0;
/// A Cortex-A55 can pair each multiplication with one 64-bit load or insertion.
pub const A55: u8 = 1;

pub const WORD_BYTES: usize = 4;
const STEP_BYTES: usize = 2 * WORD_BYTES;
/// Bytes of the weights that meet a word.
pub const WORD_WEIGHTS: usize = 4 * size_of::<Vector>();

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

/// The registers of a tile.
pub struct Pipeline<E, const PIXELS: usize, const CORE: u8> {
    pub sums: [Sums; PIXELS],
    inputs: [Vector; PIXELS],
    weights: [Vector; 8],
    /// Of the vector that is half loaded.
    high_half: u64,
    windows: [*const E; PIXELS],
    /// Where in each window the inputs were last loaded, in bytes.
    index: usize,
    step_weights: *const u8,
}

impl<E: Multiply, const PIXELS: usize, const CORE: u8> Pipeline<E, PIXELS, CORE> {
    /// With few multiplications to hide behind, split loads only add work.
    const SPLITS_LOADS: bool = PIXELS == TILE_PIXELS;

    #[inline(always)]
    pub unsafe fn new(
        sums: [Sums; PIXELS],
        windows: [*const E; PIXELS],
        weights: *const E,
    ) -> Self {
        let unset = vdupq_n_s32(0);
        Self {
            sums,
            inputs: [unset; PIXELS],
            weights: [unset; 8],
            high_half: 0,
            windows,
            index: 0,
            step_weights: weights.cast(),
        }
    }

    /// Adds the `length` bytes from `start` in each window.
    #[inline(always)]
    pub unsafe fn run(&mut self, start: usize, length: usize) {
        if length >= STEP_BYTES {
            let last_step = start + (length / STEP_BYTES - 1) * STEP_BYTES;
            self.index = start;
            for pixel in 0..PIXELS {
                self.load_inputs(pixel);
            }
            self.load_first_weights();
            if Self::SPLITS_LOADS && CORE == A55 {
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
        (self.weights[0], self.weights[1]) = load_pair::<0>(self.step_weights);
        (self.weights[2], self.weights[3]) = load_pair::<2>(self.step_weights);
    }

    /// `MORE` says whether another word follows in the pipeline.
    #[inline(always)]
    unsafe fn first_word<const MORE: bool>(&mut self) {
        if Self::SPLITS_LOADS && CORE == A53 {
            return self.first_word_a53::<MORE>();
        }
        self.beat::<0, 4, MORE>();
        self.beat::<1, 5, MORE>();
        self.beat::<2, 6, MORE>();
        self.beat::<3, 7, MORE>();
    }

    #[inline(always)]
    unsafe fn second_word<const MORE: bool>(&mut self) {
        if Self::SPLITS_LOADS && CORE == A53 {
            self.second_word_a53::<MORE>();
        } else {
            self.beat::<4, 8, MORE>();
            self.beat::<5, 9, MORE>();
            self.beat::<6, 10, MORE>();
            self.beat::<7, 11, MORE>();
        }
        self.step_weights = self.step_weights.add(2 * WORD_WEIGHTS);
    }

    /// Beat `N`, which loads vector `NEXT` if there are `MORE`. Whole vectors come in pairs.
    #[inline(always)]
    unsafe fn beat<const N: usize, const NEXT: usize, const MORE: bool>(&mut self) {
        // After their last multiplication in a step, a pixel's inputs make room for the next.
        let renews_inputs = MORE && N >= 6;
        self.multiply::<N>(0..1);
        if MORE && Self::SPLITS_LOADS {
            self.weights[NEXT % 8] = load_low::<NEXT>(self.step_weights);
        } else if MORE && N.is_multiple_of(2) {
            (self.weights[NEXT % 8], self.weights[(NEXT + 1) % 8]) =
                load_pair::<NEXT>(self.step_weights);
        }
        self.multiply::<N>(1..2);
        if Self::SPLITS_LOADS && (MORE || N == 4) {
            self.complete(NEXT - 1);
        }
        if renews_inputs {
            self.load_inputs(N % 2 * 2);
        }
        self.multiply::<N>(2..3);
        if MORE && Self::SPLITS_LOADS {
            self.high_half = load_high::<NEXT>(self.step_weights);
        }
        self.multiply::<N>(3..4);
        if renews_inputs {
            self.load_inputs(N % 2 * 2 + 1);
        }
        if MORE && N.is_multiple_of(4) {
            prefetch::<NEXT>(self.step_weights);
        }
    }

    /// With a load before at most three multiplications. The last two pixels get their inputs late.
    #[inline(always)]
    unsafe fn first_word_a53<const MORE: bool>(&mut self) {
        if MORE {
            self.load_inputs(2);
            prefetch::<4>(self.step_weights);
        }
        self.multiply::<0>(0..3);
        if MORE {
            self.load_inputs(3);
        }
        self.multiply::<0>(3..4);
        self.multiply::<1>(0..2);
        self.load_halves::<4, MORE>();
        self.multiply::<1>(2..4);
        self.load_halves::<5, MORE>();
        self.multiply::<2>(0..3);
        self.load_halves::<6, MORE>();
        self.multiply::<2>(3..4);
        self.multiply::<3>(0..2);
        self.load_halves::<7, MORE>();
        self.multiply::<3>(2..4);
    }

    #[inline(always)]
    unsafe fn second_word_a53<const MORE: bool>(&mut self) {
        if !MORE {
            self.complete(7);
        }
        self.load_halves::<8, MORE>();
        self.multiply::<4>(0..3);
        self.load_halves::<9, MORE>();
        self.multiply::<4>(3..4);
        self.multiply::<5>(0..2);
        self.load_halves::<10, MORE>();
        self.multiply::<5>(2..4);
        self.load_halves::<11, MORE>();
        self.multiply::<6>(0..3);
        if MORE {
            self.load_inputs(0);
            self.complete(11);
            prefetch::<8>(self.step_weights);
        }
        self.multiply::<6>(3..4);
        self.multiply::<7>(0..2);
        if MORE {
            self.load_inputs(1);
        }
        self.multiply::<7>(2..4);
    }

    /// Begins to load vector `NEXT` if there are `MORE`, and completes the one before it.
    #[inline(always)]
    unsafe fn load_halves<const NEXT: usize, const MORE: bool>(&mut self) {
        if MORE {
            self.weights[NEXT % 8] = load_low::<NEXT>(self.step_weights);
            if NEXT > 4 {
                self.complete(NEXT - 1);
            }
            self.high_half = load_high::<NEXT>(self.step_weights);
        }
    }

    #[inline(always)]
    unsafe fn complete(&mut self, vector: usize) {
        insert_high(&mut self.weights[vector % 8], self.high_half);
    }

    /// Some of the four multiplications of beat `N`.
    #[inline(always)]
    unsafe fn multiply<const N: usize>(&mut self, some: Range<usize>) {
        for index in some {
            let (pixel, vector) = (N % 2 * 2 + index / 2, N / 2 * 2 + index % 2);
            if pixel < PIXELS {
                let (weights, inputs) = (self.weights[vector], self.inputs[pixel]);
                E::multiply::<N>(&mut self.sums[pixel], vector % 4, weights, inputs);
            }
        }
    }
}
