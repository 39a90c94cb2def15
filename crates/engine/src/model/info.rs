//! A model's inputs and output once every open size is settled, whichever runtime loaded it.

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::Metadata;
use crate::tensor::{Tensor, TensorInfo};
use boardcheck_kernels::quant::Quantization;

/// What callers need to know about a loaded model.
#[derive(Clone, Debug)]
pub struct ModelInfo {
    /// The inputs that an inference feeds. Never empty.
    pub inputs: Vec<TensorInfo>,
    /// The chosen output: the scores, if the model is a classifier.
    pub output: TensorInfo,
    /// Cases per inference: the input's first axis, or 1 if the input has no batch axis.
    pub batch: usize,
    pub metadata: Metadata,
    /// In running order. Empty without [`super::TensorOptions::trace`].
    pub layers: Vec<Intermediate>,
    /// Whether an inference leaves state behind for the next, until the session is reset.
    pub is_stateful: bool,
    /// What the user should hear, such as an option that the runtime cannot honour.
    pub notes: Vec<String>,
}

impl ModelInfo {
    /// The first input, which for most classifiers is the only one.
    pub fn input(&self) -> &TensorInfo {
        &self.inputs[0]
    }

    /// Refuses tensors of other types or shapes than the model's inputs.
    pub fn check_inputs(&self, given: &[Tensor]) -> Result<()> {
        let fits = |(tensor, info): (&Tensor, &TensorInfo)| {
            (tensor.element_type(), &tensor.shape) == (info.element_type, &info.shape)
                && tensor.bytes().len()
                    == info.shape.iter().product::<usize>() * info.element_type.size()
        };
        ensure!(
            given.len() == self.inputs.len() && given.iter().zip(&self.inputs).all(fits),
            "the model takes {}, but got {}",
            self.inputs
                .iter()
                .map(|info| format!("{} {:?}", info.element_type, info.shape))
                .join(", "),
            given.iter().map(|one| format!("{} {:?}", one.element_type(), one.shape)).join(", ")
        );
        Ok(())
    }

    /// Inputs whose bytes are all zero.
    pub fn zeros(&self) -> Result<Vec<Tensor>> {
        self.inputs.iter().map(|info| Tensor::zeros(info.element_type, &info.shape)).collect()
    }
}

/// A tensor between the inputs and the output.
#[derive(Clone, Debug)]
pub struct Intermediate {
    /// The tensor's name in the model file.
    pub name: String,
    /// The operator that computes it, as the model's format spells it.
    pub operator: String,
    /// Indices of the earlier layers that it is computed from.
    pub inputs: Vec<usize>,
    /// Its shape in the model file's own layout, in which it is also traced.
    pub shape: Vec<usize>,
    pub quantization: Option<Quantization>,
}
