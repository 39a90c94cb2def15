//! How well a candidate's values fit the range that the model quantizes its input to.

use anyhow::Result;
use itertools::Itertools;

use crate::model::ModelInfo;
use crate::preprocess::{Preprocessor, Resized, StatedInput, clipped_share};
use crate::sample::Sample;
use crate::tensor::{Tensor, Values};

/// How some cases used the range.
#[derive(Clone, Debug, Default)]
pub struct RangeUsage {
    cases: usize,
    /// The sum over the cases of the share of values that were clipped.
    clipped: f64,
    /// Those that occurred, ascending.
    steps: Vec<u8>,
}

impl RangeUsage {
    /// Of one case: `input` is what `preprocessor` made of `sample`. It is empty for a model that
    /// computes with more than 8 bits.
    pub fn of(
        info: &ModelInfo,
        preprocessor: &Preprocessor,
        sample: &Sample,
        resized: &mut Resized,
        input: &Tensor,
    ) -> Result<Self> {
        let StatedInput { element_type, quantizer, .. } =
            StatedInput::new(info.input(), &info.metadata);
        let mut seen = [false; 256];
        let clipped = match (quantizer.filter(|it| it.element_type.size() == 1), &input.values) {
            (None, _) if element_type.size() > 1 => return Ok(Self::default()),
            // The model's first operator quantizes the values.
            (Some(inner), Values::Float32(values)) => {
                values
                    .iter()
                    .for_each(|&value| seen[usize::from(inner.stored(value) as u8)] = true);
                clipped_share(inner, values)
            }
            _ => {
                input.bytes().iter().for_each(|&byte| seen[usize::from(byte)] = true);
                preprocessor.saturation(sample, resized)?
            }
        };
        let steps = (0..=u8::MAX).filter(|&step| seen[usize::from(step)]).collect();
        Ok(Self { cases: 1, clipped, steps })
    }

    pub fn add(&mut self, other: Self) {
        self.cases += other.cases;
        self.clipped += other.clipped;
        self.steps = self.steps.iter().copied().merge(other.steps).dedup().collect();
    }

    /// The share of values that were clipped, if any case was measured.
    pub fn saturated(&self) -> Option<f64> {
        (self.cases > 0).then(|| self.clipped / self.cases as f64)
    }

    /// How many of the 256 steps occurred, if any case was measured.
    pub fn steps_used(&self) -> Option<usize> {
        (self.cases > 0).then_some(self.steps.len())
    }
}
