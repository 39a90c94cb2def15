//! How well a candidate's values fit the range that the model quantizes its input to.

use anyhow::Result;

use crate::model::{ModelInfo, Quantizer};
use crate::preprocess::{Preprocessor, Resized, StatedInput};
use crate::sample::Sample;
use crate::tensor::{Tensor, Values};

/// Where a model's input is quantized to 8 bits.
#[derive(Clone, Copy, Debug)]
pub enum InputRange {
    /// By the preprocessing.
    Outside,
    /// By the model's first operator.
    Inside(Quantizer),
}

/// How some cases used the range.
#[derive(Clone, Debug)]
pub struct Usage {
    cases: usize,
    /// The sum over the cases of the share of values that were clipped.
    clipped: f64,
    seen: [bool; 256],
}

impl InputRange {
    /// `None` for a model that computes with more bits.
    pub fn of(info: &ModelInfo) -> Option<Self> {
        if info.input().element_type.size() == 1 {
            return Some(Self::Outside);
        }
        let quantizer = StatedInput::new(info.input(), &info.metadata).quantizer;
        quantizer.filter(|quantizer| quantizer.element_type.size() == 1).map(Self::Inside)
    }

    /// The usage by one case: `input` is what `preprocessor` made of `sample`.
    pub fn usage(
        self,
        preprocessor: &Preprocessor,
        sample: &Sample,
        resized: &mut Resized,
        input: &Tensor,
    ) -> Result<Usage> {
        let mut usage = Usage { cases: 1, ..Usage::default() };
        match (self, &input.values) {
            (Self::Inside(quantizer), Values::Float32(values)) => {
                values.iter().for_each(|&value| {
                    usage.seen[usize::from(quantizer.stored(value) as u8)] = true
                });
                let clipped = values.iter().filter(|&&value| quantizer.saturates(value)).count();
                usage.clipped = clipped as f64 / values.len() as f64;
            }
            _ => {
                input.bytes().iter().for_each(|&byte| usage.seen[usize::from(byte)] = true);
                usage.clipped = preprocessor.saturation(sample, resized)?;
            }
        }
        Ok(usage)
    }
}

impl Default for Usage {
    fn default() -> Self {
        Self { cases: 0, clipped: 0.0, seen: [false; 256] }
    }
}

impl Usage {
    pub fn add(&mut self, other: &Self) {
        self.cases += other.cases;
        self.clipped += other.clipped;
        self.seen.iter_mut().zip(other.seen).for_each(|(seen, too)| *seen |= too);
    }

    /// The share of values that were clipped, if any case was measured.
    pub fn saturated(&self) -> Option<f64> {
        (self.cases > 0).then(|| self.clipped / self.cases as f64)
    }

    /// How many of the 256 steps occurred, if any case was measured.
    pub fn steps_used(&self) -> Option<usize> {
        (self.cases > 0).then(|| self.seen.iter().filter(|&&seen| seen).count())
    }
}
