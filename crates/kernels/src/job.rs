//! The unit of work that a convolution kernel takes.

use std::ops::Deref;

use bytemuck::Pod;

use super::requantize::{Channels, Requantizer};

/// Output channels in a block: the width in which weights are packed and kernels work.
pub const LANES: usize = 16;

/// The type of staged inputs and packed weights: `i16` with zero points subtracted, `u8` for
/// dot-product instructions, [`Unscaled`], or `f32`.
pub trait Element: Pod + Send + Sync {
    /// The type of the layer's outputs.
    type Stored: Pod + Send + Sync;
    /// The constants of one block.
    type Block: Clone + Send + Sync;
    /// What turns sums into outputs.
    type Finish: Copy + Send + Sync;
}

impl Element for i16 {
    type Stored = u8;
    type Block = Channels;
    type Finish = Requantizer;
}

impl Element for u8 {
    type Stored = u8;
    type Block = Channels;
    type Finish = Requantizer;
}

/// A 16-bit value of a convolution whose outputs are the sums themselves.
pub type Unscaled = std::num::Wrapping<i16>;

impl Element for Unscaled {
    type Stored = i32;
    /// The biases.
    type Block = [i32; LANES];
    type Finish = ();
}

impl Element for f32 {
    type Stored = f32;
    /// The biases.
    type Block = [f32; LANES];
    /// The least and the greatest output.
    type Finish = [f32; 2];
}

/// The element types of convolutions that requantize.
pub trait Quantized: Element<Stored = u8, Block = Channels, Finish = Requantizer> {}
impl Quantized for i16 {}
impl Quantized for u8 {}

/// The element types that hold 16 bits.
#[allow(dead_code, reason = "some architectures have no use for it")]
pub trait Wide: Element {}
impl Wide for i16 {}
impl Wide for Unscaled {}

/// Offsets in ascending order, so that a check of the last one covers all.
pub struct Offsets(Vec<usize>);

/// The first of some [`Offsets`].
#[derive(Clone, Copy)]
pub struct Ascending<'a>(&'a [usize]);

impl Offsets {
    pub fn new(offsets: Vec<usize>) -> Self {
        assert!(offsets.is_sorted());
        Self(offsets)
    }

    pub fn first(&self, count: usize) -> Ascending<'_> {
        Ascending(&self.0[..count])
    }
}

impl Deref for Ascending<'_> {
    type Target = [usize];

    #[inline(always)]
    fn deref(&self) -> &[usize] {
        self.0
    }
}

/// Some output pixels of one group of a convolution.
pub struct ConvJob<'a, E: Element> {
    /// Input rows with their padding written out.
    pub staged: &'a [E],
    /// For each output pixel, where its window starts in `staged`.
    pub pixels: Ascending<'a>,
    /// For each output pixel, a term to add to all its sums. Empty, except in some dense `u8` jobs.
    pub pixel_terms: &'a [i32],
    /// Where a window's contiguous runs start, from the window's start. A depthwise layer has one
    /// run for each tap, which holds the channels.
    pub runs: &'a [usize],
    /// Elements in a run. Those that it is rounded up by meet zero weights.
    pub run_length: usize,
    /// Block after block, as `packing` lays them out.
    pub weights: &'a [E],
    pub blocks: &'a [E::Block],
    pub finish: E::Finish,
    /// Outputs to write for each pixel.
    pub channels: usize,
    /// Distance between two pixels' outputs.
    pub output_stride: usize,
}

impl<E: Element> ConvJob<'_, E> {
    /// Packed weights of one block.
    #[inline(always)]
    pub fn block_weights(&self) -> usize {
        self.weights.len() / self.blocks.len()
    }

    /// Real channels in `block`: fewer than [`LANES`] only in the last.
    #[inline(always)]
    pub fn block_channels(&self, block: usize) -> usize {
        (self.channels - block * LANES).min(LANES)
    }
}
