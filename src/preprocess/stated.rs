//! What a model states about the values that it takes.

use serde::{Deserialize, Serialize};

use crate::model::{Metadata, Quantizer};
use crate::tensor::{ElementType, TensorInfo};

/// What a model states about one of its inputs. It is plain data, so that it can go to a board.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StatedInput {
    pub name: String,
    pub element_type: ElementType,
    /// The input's own, or the one with which the model takes in a float input.
    pub quantizer: Option<Quantizer>,
    /// Mean and deviation in pixel units.
    pub normalization: Option<(Vec<f32>, Vec<f32>)>,
}

impl StatedInput {
    pub fn new(input: &TensorInfo, metadata: &Metadata) -> Self {
        let inner = metadata.input_quantizer.filter(|inner| inner.quantization.scale.is_normal());
        Self {
            name: input.name.clone(),
            element_type: input.element_type,
            quantizer: Quantizer::of(input).or(inner),
            normalization: metadata.normalization.clone(),
        }
    }

    /// The quantizer, if the input itself holds its integers.
    pub fn own_quantizer(&self) -> Option<Quantizer> {
        self.quantizer.filter(|quantizer| quantizer.element_type == self.element_type)
    }
}
