//! All that it takes to load a model's network again for another session.

use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result};
use boardcheck_settings::{COMPUTE, INPUT_SHAPE};
use itertools::Itertools;

use super::bridge::{OnnxInput, Request};
use super::entry::CPU_REF;
use super::network::Network;
use crate::model::{self, Description, Format, ModelFile, Port, TensorOptions, choice};
use crate::target::runtime::{LoadOptions, RuntimeName};
use crate::tensor;

pub struct Loader {
    file: ModelFile,
    onnx_inputs: Vec<OnnxInput>,
    onnx_outputs: Vec<String>,
    compute: Vec<RuntimeName>,
    options: LoadOptions,
}

impl Loader {
    pub fn new(file: &ModelFile, options: &LoadOptions, compute: &[RuntimeName]) -> Result<Self> {
        // Our own reader goes first: it explains a damaged file, where Arm NN's may crash.
        let Description { inputs, outputs, .. } = model::describe(file)?;
        let onnx_inputs = match file.format {
            Format::Onnx => onnx_inputs(&inputs, &options.tensors)?,
            Format::Tflite | Format::Other => Vec::new(),
        };
        Ok(Self {
            file: file.clone(),
            onnx_inputs,
            onnx_outputs: outputs.into_iter().map(|output| output.name).collect(),
            compute: compute.to_vec(),
            options: options.clone(),
        })
    }

    /// `try_in_child` is for the first time, when it is not yet known that Arm NN survives the model.
    pub fn load(&self, try_in_child: bool) -> Result<Network> {
        let request = Request {
            onnx: self.file.format == Format::Onnx,
            model: &self.file.bytes,
            path: self.file.path.as_os_str().as_bytes(),
            onnx_inputs: &self.onnx_inputs,
            onnx_outputs: &self.onnx_outputs,
            devices: self.compute.iter().map(RuntimeName::to_string).collect(),
            threads: self.options.threads.unwrap_or(0).try_into()?,
            fp16: self.options.runtime.fp16_turbo_mode,
            bf16: self.options.runtime.bf16_turbo_mode,
            try_in_child,
        };
        Network::load(&request).with_context(|| {
            let other = match self.compute.contains(&CPU_REF) {
                true => "tract",
                false => "CpuRef or tract",
            };
            format!(
                "Arm NN cannot run it on {} (try adding {other} to {COMPUTE})",
                self.compute.iter().join(",")
            )
        })
    }
}

/// The inputs, with a size for each axis that the file leaves open.
fn onnx_inputs(ports: &[Port], options: &TensorOptions) -> Result<Vec<OnnxInput>> {
    let names = ports.iter().map(|port| port.name.as_str()).collect_vec();
    let chosen = options.input_name.as_deref().map(|name| choice::input(&names, Some(name)));
    let chosen = chosen.transpose()?.unwrap_or(0);
    let input = |(position, port): (usize, &Port)| {
        let size = |(axis, size): (usize, &Option<usize>)| {
            size.or((axis == 0).then(|| options.batch.unwrap_or(1)))
        };
        let shape = match &options.input_shape {
            _ if !port.shape.contains(&None) => Some(Vec::new()),
            Some(shape) if position == chosen => Some(shape.clone()),
            _ => port.shape.iter().enumerate().map(size).collect(),
        };
        let shape = shape.with_context(|| {
            format!("the model leaves the size of '{}' open: give {INPUT_SHAPE}", port.name)
        })?;
        // Within this limit, every axis fits Arm NN's 32 bits.
        tensor::byte_size(&shape, size_of::<f32>())?;
        let shape = shape.into_iter().map(|size| size as u32).collect();
        Ok(OnnxInput { name: port.name.clone(), shape })
    };
    ports.iter().enumerate().map(input).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn open_axes_take_their_size_from_the_options() {
        let shape = |declared: &[Option<usize>], options: &TensorOptions| {
            let port = Port {
                name: "image".into(),
                element_type: "float32".into(),
                shape: declared.to_vec(),
                quantization: None,
            };
            onnx_inputs(&[port], options).ok().map(|inputs| inputs[0].shape.clone())
        };
        let batch = TensorOptions { batch: Some(4), ..Default::default() };
        let whole = TensorOptions { input_shape: Some(vec![1, 7]), ..Default::default() };
        assert_eq!(shape(&[Some(1), Some(8)], &batch), Some(vec![]));
        assert_eq!(shape(&[None, Some(8)], &batch), Some(vec![4, 8]));
        assert_eq!(shape(&[None, None], &batch), None);
        assert_eq!(shape(&[None, None], &whole), Some(vec![1, 7]));
    }
}
