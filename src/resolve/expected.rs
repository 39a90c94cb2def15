//! The outputs that ONNX's test sets expect of a model.

use anyhow::{Context, Result};

use super::Subject;
use crate::dataset::Dataset;
use crate::model::{self, ModelFile, ModelInfo};

impl Subject {
    /// The real values that the data expects in the model's output for `item`, if it expects any.
    pub fn expected_output(&self, item: usize) -> Result<Option<Vec<f32>>> {
        let Some(position) = self.expected_position else { return Ok(None) };
        let ModelInfo { output, batch, .. } = self.classifier.info();
        let count = output.shape.iter().product::<usize>() / batch;
        let expected = self.dataset.expected_outputs(item).get(position).and_then(Option::as_ref);
        let values = expected.map(|(_, tensor)| {
            let is_quantized = tensor.element_type() == output.element_type;
            tensor.dequantized(output.quantization.filter(|_| is_quantized))
        });
        values.filter(|values| values.len() == count).map(Some).with_context(|| {
            let (case, name) = (self.dataset.name(item), &output.name);
            format!("{case} has no output_{position}.pb with the {count} values of output '{name}'")
        })
    }
}

/// Expected outputs go by name, or else by their place among the model's.
pub(super) fn position(
    dataset: &Dataset,
    file: &ModelFile,
    info: &ModelInfo,
) -> Result<Option<usize>> {
    let mut all = (0..dataset.len()).map(|id| dataset.expected_outputs(id));
    let Some(expected) = all.find(|outputs| !outputs.is_empty()) else { return Ok(None) };
    let name = &info.output.name;
    let by_name =
        expected.iter().position(|output| output.as_ref().is_some_and(|(own, _)| own == name));
    let by_place =
        || model::describe(file).ok()?.outputs.iter().position(|port| port.name == *name);
    let position = by_name.or_else(by_place).or((expected.len() == 1).then_some(0));
    position.map(Some).with_context(|| {
        format!("the data expects several outputs, and none of them is the model's '{name}'")
    })
}
