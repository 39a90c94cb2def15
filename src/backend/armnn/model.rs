//! A model on Arm NN. A network holds its own working memory, so each session has one.

use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::bridge::{Binding, Kind};
use super::graph::{self, Layer};
use super::network::Network;
use super::source::Source;
use crate::backend::{
    self, Compute, Inference, LoadOptions, Model, ModelFile, ModelInfo, NodeTime, Session, choice,
};
use crate::quant::Quantization;
use crate::tensor::{self, ElementType, Tensor, TensorInfo};

/// The profiler keeps every event, and the time to write its report grows with their square.
pub const REPORTED_INFERENCES: usize = 100;
/// [`Session::profile`] has the report written each time, so it starts afresh sooner.
const PROFILES_PER_NETWORK: usize = 20;

pub struct ArmnnModel {
    pub info: ModelInfo,
    pub layers: Vec<Layer>,
    pub other_inputs: Vec<String>,
    source: Source,
    dot_graph: String,
    /// Positions of the chosen input and output.
    input: usize,
    output: usize,
    profiling: bool,
    /// The network from loading, until the first session takes it.
    unused: Mutex<Option<Network>>,
}

impl ArmnnModel {
    pub fn load(file: &ModelFile, options: &LoadOptions, devices: &[Compute]) -> Result<Self> {
        let source = Source::new(file, options, devices)?;
        let network = source.load_first()?;
        let (inputs, outputs) = (network.view().inputs()?, network.view().outputs()?);
        let input = choice::input(&names(&inputs), options.input_name.as_deref())?;
        let could_be_scores = |output: &Binding| output.kind != Kind::Int32;
        let candidates = outputs.iter().positions(could_be_scores).collect_vec();
        let output = choice::output(&names(&outputs), options.output_name.as_deref(), &candidates)?;

        let input_info = tensor_info(&inputs[input])?;
        if let Some(shape) = &options.input_shape {
            ensure!(
                *shape == input_info.shape,
                "Arm NN cannot change the input of {} from {:?} to {shape:?}: leave \
                 --input-shape out, or use --compute tract",
                file.path.display(),
                input_info.shape
            );
        }
        let output_info = tensor_info(&outputs[output])?;
        let batch = match (input_info.shape.as_slice(), output_info.shape.as_slice()) {
            ([cases, _, ..], [rows, ..]) if cases == rows => *cases,
            _ => 1,
        };

        let dot_graph = network.view().dot_graph()?;
        let layers = graph::layers(&dot_graph);
        let in_use = |device: &&Compute| {
            layers.is_empty() || layers.iter().any(|layer| layer.device == **device)
        };
        let info = ModelInfo {
            runtime: super::runtime_on(devices.iter().filter(in_use).cloned().collect()),
            input: input_info,
            output: output_info,
            batch,
            metadata: backend::metadata(file)?,
            layers: Vec::new(),
            notes: Vec::new(),
        };
        let mut other_inputs = inputs.into_iter().map(|input| input.name).collect_vec();
        other_inputs.remove(input);
        Ok(Self {
            info,
            layers,
            other_inputs,
            source,
            dot_graph,
            input,
            output,
            profiling: options.profiling,
            unused: Mutex::new(Some(network)),
        })
    }
}

fn names(bindings: &[Binding]) -> Vec<&str> {
    bindings.iter().map(|binding| binding.name.as_str()).collect()
}

fn tensor_info(binding: &Binding) -> Result<TensorInfo> {
    let Binding { name, kind, type_name, shape, scale, zero_point } = binding;
    let element_type = match *kind {
        Kind::Float32 => ElementType::Float32,
        Kind::Uint8 => ElementType::Uint8,
        Kind::Int8 => ElementType::Int8,
        Kind::Int32 => ElementType::Int32,
        _ => bail!(
            "'{name}' has Arm NN's type {type_name}: convert the model with float32, uint8 or \
             int8 inputs and outputs"
        ),
    };
    tensor::byte_size(shape, element_type.size()).with_context(|| format!("tensor '{name}'"))?;
    let quantization =
        (*scale > 0.0).then_some(Quantization { scale: *scale, zero_point: *zero_point });
    Ok(TensorInfo { name: name.clone(), element_type, shape: shape.clone(), quantization })
}

impl Model for ArmnnModel {
    fn info(&self) -> &ModelInfo {
        &self.info
    }

    fn session(&self) -> Result<Box<dyn Session + '_>> {
        let unused = self.unused.lock().unwrap_or_else(PoisonError::into_inner).take();
        let network = unused.map_or_else(|| self.source.load_again(), Ok)?;
        Ok(Box::new(ArmnnSession { model: self, network, recorded: 0 }))
    }

    fn runs_one_at_a_time(&self) -> bool {
        self.info.runtime.compute != [Compute::CpuRef]
    }

    fn dot_graph(&self) -> Result<String> {
        Ok(self.dot_graph.clone())
    }
}

struct ArmnnSession<'a> {
    model: &'a ArmnnModel,
    network: Network,
    /// Inferences that the network's profiler holds.
    recorded: usize,
}

impl ArmnnSession<'_> {
    fn run(&mut self, input: &Tensor, profiled: bool) -> Result<Tensor> {
        let ModelInfo { input: expected, output, .. } = &self.model.info;
        ensure!(
            input.element_type() == expected.element_type && input.shape == expected.shape,
            "the model takes {} {:?}, not {} {:?}",
            expected.element_type,
            expected.shape,
            input.element_type(),
            input.shape
        );
        // Words, because Arm NN may write floats straight into the buffer.
        let size = tensor::byte_size(&output.shape, output.element_type.size())?;
        let mut words = vec![0_u32; size.div_ceil(4)];
        let bytes = &mut bytemuck::cast_slice_mut(&mut words)[..size];
        self.network.run(
            (self.model.input, input.bytes()),
            (self.model.output, bytes),
            self.model.runs_one_at_a_time(),
            profiled,
        )?;
        self.recorded += usize::from(profiled);
        Tensor::from_bytes(output.element_type, &output.shape, bytes)
    }
}

impl Session for ArmnnSession<'_> {
    fn infer(&mut self, input: &Tensor) -> Result<Inference> {
        let profiled = self.model.profiling && self.recorded < REPORTED_INFERENCES;
        Ok(Inference { output: self.run(input, profiled)?, labels: None })
    }

    fn profile(&mut self, input: &Tensor) -> Result<Vec<NodeTime>> {
        if self.recorded >= PROFILES_PER_NETWORK {
            (self.network, self.recorded) = (self.model.source.load_again()?, 0);
            self.run(input, false)?;
        }
        self.run(input, true)?;
        graph::node_times(&self.network.view().profiler_report()?, &self.model.layers)
    }

    fn profiler_report(&mut self) -> Result<Option<String>> {
        let wanted = self.model.profiling && self.recorded > 0;
        Ok(wanted.then(|| self.network.view().profiler_report()).transpose()?)
    }
}
