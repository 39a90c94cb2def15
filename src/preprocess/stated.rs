//! What models and references state about the values that a model takes.

use serde::{Deserialize, Serialize};

use super::{Counterpart, Normalization, StatedSteps};
use crate::model::{Metadata, Quantizer};
use crate::sample::is_same_input;
use crate::tensor::{ElementType, TensorInfo};

/// Where a choice comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    Flag,
    /// The model's own files.
    Model,
    /// The other side of a comparison.
    Reference,
    Assumed,
}

/// What is known of a model's input beside the flags and the model itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    /// Those of the other side of a comparison. The one that images feed is first.
    pub other_inputs: Vec<StatedInput>,
    /// Whether the other side's range goes before the model's own.
    pub other_leads: bool,
    /// The real values that the other side got, if it is a record.
    pub recorded: Option<(Normalization, Origin)>,
    /// The darkest and the brightest pixel among some of the images.
    pub pixel_extent: Option<(u8, u8)>,
    /// Whether the rows are the samples of clips.
    #[serde(skip)]
    pub holds_clips: bool,
    /// Those of the model's own files.
    pub steps: StatedSteps,
    /// Those of the other side's files.
    pub other_steps: StatedSteps,
    /// Whether the other side is no form of this model, and so may have been trained otherwise.
    pub is_other_model: bool,
    pub counterpart: Option<Counterpart>,
}

impl Evidence {
    /// For a model on its own, whose files state `steps`.
    pub fn of(steps: &StatedSteps) -> Self {
        Self { steps: steps.clone(), ..Self::default() }
    }

    /// The other side's input for `name`. An only input needs no name in common with it.
    pub(super) fn other_input(&self, name: &str, is_only: bool) -> Option<&StatedInput> {
        let named = self.other_inputs.iter().find(|other| is_same_input(&other.name, name));
        named.or(self.other_inputs.first().filter(|_| is_only))
    }
}

/// What a model states about one of its inputs. It is plain data, so that it can go to a board.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StatedInput {
    pub name: String,
    pub element_type: ElementType,
    /// The input's own, or the one with which the model takes in a float input.
    pub quantizer: Option<Quantizer>,
    pub normalization: Option<Normalization>,
}

impl StatedInput {
    pub fn new(input: &TensorInfo, metadata: &Metadata) -> Self {
        let inner = metadata.input_quantizer.filter(|inner| inner.quantization.scale.is_normal());
        let numbers = metadata.normalization.clone();
        Self {
            name: input.name.clone(),
            element_type: input.element_type,
            quantizer: Quantizer::of(input).or(inner),
            normalization: numbers.map(|(mean, std)| Normalization::unnamed(mean, std)),
        }
    }

    /// The quantizer, if the input itself holds its integers.
    pub fn own_quantizer(&self) -> Option<Quantizer> {
        self.quantizer.filter(|quantizer| quantizer.element_type == self.element_type)
    }
}
