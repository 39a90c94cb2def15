//! The unit of work that a convolution kernel takes.

use bytemuck::Pod;

use super::requantize::{Channels, Requantizer};

/// Output channels in a block: the width in which weights are packed and kernels work.
pub const LANES: usize = 16;

/// The type of staged inputs and packed weights: `i16` with zero points subtracted, `u8` for
/// dot-product instructions, or `f32`.
pub trait Element: Pod + Send + Sync {
    /// The type of the layer's input and output tensors.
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

impl Element for f32 {
    type Stored = f32;
    /// The biases.
    type Block = [f32; LANES];
    /// The least and the greatest output.
    type Finish = [f32; 2];
}

/// Some output pixels of one group of a convolution.
pub struct Job<'a, E: Element> {
    /// Input rows with their padding written out.
    pub staged: &'a [E],
    /// For each output pixel, where its window starts in `staged`. Ascending.
    pub pixels: &'a [usize],
    /// For each output pixel, a term to add to all its sums. Only `u8` jobs have them.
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

impl<E: Element> Job<'_, E> {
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
