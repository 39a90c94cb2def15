//! Where a resized picture lies against a model's input. Pairs are across, then down.

use anyhow::{Result, ensure};
use boardcheck_settings::CROP;

/// The longest side after resizing, as in the libraries.
const RESIZED_SIDE: usize = i32::MAX as usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    pub resized: [usize; 2],
    /// Of the input's top left corner in the resized picture, which the input must overlap.
    pub offset: [isize; 2],
    /// The grey level of what the picture does not cover.
    pub fill: u8,
}

impl Placement {
    pub fn stretched(input: [usize; 2]) -> Self {
        Self { resized: input, offset: [0; 2], fill: 0 }
    }

    /// As torchvision's `Resize` and `CenterCrop`.
    pub fn cropped(source: [usize; 2], input: [usize; 2], fraction: f64) -> Result<Self> {
        let ([width, height], short) = (source, shorter_side(input[0], input[1], fraction) as f64);
        let resized = source.map(|side| (short * side as f64 / width.min(height) as f64) as usize);
        Self::cut_from(resized, input)
    }

    /// As timm's crop mode `squash`, which does not keep the proportions.
    pub fn squashed(input: [usize; 2], fraction: f64) -> Result<Self> {
        Self::cut_from(input.map(|side| (side as f64 / fraction) as usize), input)
    }

    /// With a half rounded down, as in transformers' `center_crop`.
    pub fn floored(self, input: [usize; 2]) -> Self {
        let half = |axis: usize| (self.resized[axis] as isize - input[axis] as isize).div_euclid(2);
        Self { offset: [half(0), half(1)], ..self }
    }

    fn cut_from(resized: [usize; 2], input: [usize; 2]) -> Result<Self> {
        ensure!(
            resized.iter().all(|&side| side <= RESIZED_SIDE),
            "{CROP} would enlarge this image past {RESIZED_SIDE} pixels a side: use a larger fraction"
        );
        Ok(Self::centred(resized, input, 0))
    }

    /// As Pillow's `ImageOps.pad`.
    pub fn letterboxed(source: [usize; 2], input: [usize; 2], fill: u8) -> Self {
        let side = |axis: usize| {
            let free = source[axis] as f64 / source[1 - axis] as f64 * input[1 - axis] as f64;
            (free.round_ties_even() as usize).clamp(1, input[axis])
        };
        Self::centred([side(0), side(1)], input, fill)
    }

    /// A half goes to the even side, as in Python.
    fn centred(resized: [usize; 2], input: [usize; 2], fill: u8) -> Self {
        let half = |axis: usize| (resized[axis] as f64 - input[axis] as f64) / 2.0;
        Self { resized, offset: [0, 1].map(|axis| half(axis).round_ties_even() as isize), fill }
    }
}

/// What a picture's shorter side becomes before `width` x `height` are cropped from it.
pub fn shorter_side(width: usize, height: usize, crop: f64) -> usize {
    (width.min(height) as f64 / crop) as usize
}
