//! How well a candidate's values fit the range that the model quantizes its input to.

use anyhow::Result;

use crate::backend::{self, LoadOptions};
use crate::model::{Intermediate, ModelFile, ModelInfo, TensorOptions};
use crate::preprocess::Preprocessor;
use crate::quant::{ByteKind, Quantization, round_ties_even};
use crate::sample::Sample;
use crate::tensor::{ElementType, Tensor, Values};

/// Operators that may stand between the input and its quantization, since they only move values.
const MOVERS: [&str; 7] =
    ["reshape", "transpose", "flatten", "squeeze", "unsqueeze", "expand_dims", "identity"];

/// Where a model's input is quantized to 8 bits.
#[derive(Clone, Copy, Debug)]
pub enum InputRange {
    /// By the preprocessing.
    Outside,
    /// By the model's first operator.
    Inside(ByteKind, Quantization),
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
    /// `None` for a model that computes in floats, or whose backend does not show its layers.
    pub fn of(file: &ModelFile, load: &LoadOptions, info: &ModelInfo) -> Option<Self> {
        let input = info.input();
        if input.element_type != ElementType::Float32 {
            return byte_kind(input.element_type).map(|_| Self::Outside);
        }
        let tensors = TensorOptions { trace: true, ..load.tensors.clone() };
        let traced = LoadOptions { tensors, ..LoadOptions::default() };
        let model = backend::load(file, &traced).ok()?;
        let computes =
            |layer: &&Intermediate| !MOVERS.contains(&layer.operator.to_lowercase().as_str());
        let layers = &model.info().layers;
        let (index, first) = layers.iter().enumerate().find(|(_, layer)| computes(layer))?;
        let quantizes = first.operator.to_lowercase().starts_with("quantize");
        let quantization = first.quantization.filter(|_| quantizes)?;
        // Only the tensor itself tells whether it is signed.
        let tensors = model.session().ok()?.trace(&model.info().zeros().ok()?).ok()?;
        Some(Self::Inside(byte_kind(tensors.get(index)?.element_type())?, quantization))
    }

    /// The usage by one case: `input` is what `preprocessor` made of `sample`.
    pub fn usage(
        self,
        preprocessor: &Preprocessor,
        sample: &Sample,
        input: &Tensor,
    ) -> Result<Usage> {
        let mut usage = Usage { cases: 1, ..Usage::default() };
        match (self, &input.values) {
            (Self::Inside(kind, Quantization { scale, zero_point }), Values::Float32(values)) => {
                let mut clipped = 0;
                for value in values {
                    let steps = round_ties_even(value / scale).saturating_add(zero_point);
                    let stored = steps.clamp(kind.min(), kind.max());
                    // As in preprocessing, one step is rounding and not saturation.
                    clipped += usize::from(steps.abs_diff(stored) > 1);
                    usage.seen[usize::from(stored as u8)] = true;
                }
                usage.clipped = clipped as f64 / values.len() as f64;
            }
            _ => {
                input.bytes().iter().for_each(|&byte| usage.seen[usize::from(byte)] = true);
                usage.clipped = preprocessor.saturation(sample)?;
            }
        }
        Ok(usage)
    }
}

fn byte_kind(element_type: ElementType) -> Option<ByteKind> {
    match element_type {
        ElementType::Uint8 => Some(ByteKind::Unsigned),
        ElementType::Int8 => Some(ByteKind::Signed),
        _ => None,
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
