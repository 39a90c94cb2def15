//! What a model takes and gives, as far as that decides how its data is read.

use std::ops::Deref;

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::{DataKind, DataOptions, Dataset, extension};
use crate::model::{ModelInfo, Quantizer};
use crate::preprocess::case_shape;
use crate::sample::is_same_input;
use crate::tensor::{ElementType, TensorInfo};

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

    /// Reads the data in the order of a reference's `features`, where the model leaves that open:
    /// it names no features, or has an input for each of these, which is fed by its name.
    pub fn ordered_as(mut self, features: Option<&[String]>) -> Self {
        let Some(features) = features else { return self };
        let place =
            |input: &TensorInfo| features.iter().position(|it| is_same_input(it, &input.name));
        if self.inputs.iter().all(|input| place(input).is_some()) {
            self.inputs.sort_by_cached_key(place);
        }
        self.feature_names.get_or_insert_with(|| features.to_vec());
        self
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

impl Dataset {
    /// Whether opening the data for `other` would give these cases and labels again. Data that was
    /// listed for no model serves any.
    pub fn serves(&self, other: &ModelNeeds) -> Result<bool> {
        let (own, options) = (self.needs(), self.options());
        if own.inputs.is_empty() {
            return Ok(true);
        }
        let pipe = options.labels.as_ref().filter(|it| !it.is_file() && !it.is_dir());
        let has_same_cases =
            self.decodes_without_model() || self.decodes_alike_for(other, pipe.is_none());
        if let Some(pipe) = pipe {
            ensure!(
                has_same_cases,
                "the two models read the data differently, and {} can be read only once: save it as a file",
                pipe.display()
            );
            return Ok(true);
        }
        let of_labels =
            |it: &ModelNeeds| (it.outputs, it.outputs.max(Some(it.listed_classes)), it.multi_label);
        Ok(has_same_cases && of_labels(own) == of_labels(other))
    }

    /// Whether each case is a file that tells how it is decoded: an image or an array.
    pub fn decodes_without_model(&self) -> bool {
        let arrays = || self.cases.files.iter().take_while(|file| extension(file) == "npy").count();
        match self.kind() {
            DataKind::Images => self.options().raw_type.is_none(),
            DataKind::Tensors => arrays() >= self.cases.len(),
            _ => false,
        }
    }

    /// An input's name may choose an array, so where the data `can_reopen`, another name reads it anew.
    fn decodes_alike_for(&self, other: &ModelNeeds, can_reopen: bool) -> bool {
        let (own, kind) = (self.needs(), self.kind());
        let has_columns = !self.features().is_empty();
        let may_go_by_name = can_reopen && !has_columns && extension(&self.options().path) != "npy";
        let size = |input: &TensorInfo| input.shape.iter().product::<usize>();
        let is_real = |input: &TensorInfo| {
            matches!(input.element_type, ElementType::Float32 | ElementType::Float64)
                || Quantizer::of(input).is_some()
        };
        let are_alike = |(a, b): (&TensorInfo, &TensorInfo)| match kind {
            DataKind::Images | DataKind::Tensors => a == b,
            DataKind::Audio => a.shape == b.shape && is_real(a) == is_real(b),
            DataKind::Table if may_go_by_name || own.inputs.len() > 1 => {
                size(a) == size(b) && a.name == b.name
            }
            DataKind::Table => size(a) == size(b),
            DataKind::Mnist | DataKind::Cifar10 | DataKind::Cifar100 => true,
        };
        own.inputs.iter().zip_longest(&other.inputs).all(|pair| pair.both().is_some_and(are_alike))
            && (own.streams, &own.text_inputs) == (other.streams, &other.text_inputs)
            && (!has_columns || own.columns() == other.columns())
            && (kind != DataKind::Audio || own.sample_rate == other.sample_rate)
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
