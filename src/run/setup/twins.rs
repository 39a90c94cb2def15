//! Lets two models that are compared know each other's inputs, so that both get the same values.

use anyhow::Result;

use super::Setup;
use crate::model::{self, ModelFile, Port};
use crate::preprocess::StatedInput;
use crate::spec::ModelSpec;
use crate::tensor::TensorInfo;

impl Setup {
    /// A float model then takes the range that its quantized twin states, and gets the twin's
    /// integers dequantized. A file that cannot be read is left for loading to report.
    pub fn pair_twins(a: &mut ModelSpec, b: &mut ModelSpec) {
        a.preprocess.twin = stated_inputs(b).unwrap_or_default();
        b.preprocess.twin = stated_inputs(a).unwrap_or_default();
    }
}

/// From the file alone, since the model's backend may be a board's. The input that images feed is first.
fn stated_inputs(options: &ModelSpec) -> Result<Vec<StatedInput>> {
    // Reading would empty a pipe.
    if !options.path.is_file() {
        return Ok(Vec::new());
    }
    let file = ModelFile::read(&options.path)?;
    let ports = model::describe(&file)?.inputs;
    let chosen = model::with_tensor_names(&file, &options.load.tensors.options()).input_name;
    let first = ports.iter().position(|port| Some(&port.name) == chosen.as_ref()).unwrap_or(0);
    let mut metadata = model::metadata(&file, [first, 0]).ok();
    let stated = |Port { name, element_type, quantization, .. }: &Port| {
        let metadata = metadata.take().unwrap_or_default();
        let element_type = element_type.parse().ok()?;
        let input = TensorInfo {
            name: name.clone(),
            element_type,
            shape: Vec::new(),
            quantization: *quantization,
        };
        Some(StatedInput::new(&input, &metadata))
    };
    Ok(ports[first..].iter().chain(&ports[..first]).filter_map(stated).collect())
}
