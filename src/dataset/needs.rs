//! What a model takes and gives, as far as that decides how its data is read.

use std::ops::Deref;

use super::DataOptions;
use crate::model::ModelInfo;
use crate::preprocess::case_shape;
use crate::tensor::TensorInfo;

/// Empty where data is only listed, without a model.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ModelNeeds {
    /// Each with the shape of one case.
    pub inputs: Vec<TensorInfo>,
    /// The values that the output has for each case.
    pub outputs: Option<usize>,
    /// How many classes the model lists, which tells more than an output that is only a label.
    pub listed_classes: usize,
    pub feature_names: Option<Vec<String>>,
    pub text_inputs: Vec<String>,
    pub sample_rate: Option<u32>,
    /// Whether a case may be a sequence of inputs.
    pub streams: bool,
    /// Whether the user says that a case may have any number of labels.
    pub multi_label: bool,
}

impl ModelNeeds {
    pub fn of(info: &ModelInfo) -> Self {
        let of_case = |input: &TensorInfo| TensorInfo {
            // A shape that has no cases is the preprocessor's to refuse.
            shape: case_shape(input, info.batch).unwrap_or_default(),
            ..input.clone()
        };
        Self {
            inputs: info.inputs.iter().map(of_case).collect(),
            outputs: Some(info.output.shape.iter().product::<usize>() / info.batch.max(1)),
            listed_classes: info.metadata.class_values.as_ref().map_or(0, Vec::len),
            feature_names: info.metadata.feature_names.clone(),
            text_inputs: info.metadata.text_inputs.clone(),
            sample_rate: info.metadata.sample_rate,
            streams: info.is_stateful && info.batch == 1,
            multi_label: false,
        }
    }

    /// The values that the model takes for each case.
    pub fn features(&self) -> usize {
        self.inputs.iter().map(|input| input.shape.iter().product::<usize>()).sum()
    }

    /// The columns of a table that the model takes by name, in its order.
    pub fn columns(&self) -> Option<Vec<&str>> {
        let names: Vec<_> = match (&self.feature_names, &self.inputs[..]) {
            (_, [_, _, ..]) => self.inputs.iter().map(|input| &*input.name).collect(),
            (None, [only]) if self.takes_text() => vec![&*only.name],
            (names, _) => names.as_ref()?.iter().map(String::as_str).collect(),
        };
        (names.len() == self.features()).then_some(names)
    }

    pub fn takes_text(&self) -> bool {
        !self.text_inputs.is_empty()
    }

    /// Whether the feature at this place among [`Self::columns`] is text.
    pub fn is_text(&self, feature: usize) -> bool {
        let input = self.inputs.get(if self.inputs.len() > 1 { feature } else { 0 });
        input.is_some_and(|input| self.text_inputs.contains(&input.name))
    }

    /// Whether `count` columns could be one for each class, perhaps but for a background class.
    pub fn could_be_classes(&self, count: usize) -> bool {
        count >= 2 && self.outputs.is_none_or(|outputs| outputs.abs_diff(count) <= 1)
    }
}

/// The options that data is opened with, and the model that it is opened for.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub options: DataOptions,
    pub model: ModelNeeds,
}

impl Request {
    /// The values that the model takes for each case, if there is a model.
    pub fn features(&self) -> Option<usize> {
        (!self.model.inputs.is_empty()).then(|| self.model.features())
    }
}

impl Deref for Request {
    type Target = DataOptions;

    fn deref(&self) -> &DataOptions {
        &self.options
    }
}
