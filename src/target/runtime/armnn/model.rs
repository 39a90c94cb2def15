//! A model on Arm NN. A network holds its own working memory, so each session has one.

use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::bridge::{Binding, Feed, Kind};
use super::entry::CPU_REF;
use super::graph::{self, PlacedLayer};
use super::loader::Loader;
use super::network::Network;
use crate::engine::{NodeTime, Outputs};
use crate::model::{self, ModelFile, ModelInfo, choice};
use crate::quant::Quantization;
use crate::target::runtime::{Inference, LoadOptions, Model, RuntimeFacts, RuntimeName, Session};
use crate::tensor::{self, ElementType, Tensor, TensorInfo};

/// The profiler keeps every event, and the time to write its report grows with their square.
pub const REPORTED_INFERENCES: usize = 100;
/// [`Session::profile`] has the report written each time, so it starts afresh sooner.
const PROFILES_PER_NETWORK: usize = 20;

pub struct ArmnnModel {
    pub info: ModelInfo,
    pub runtime: RuntimeFacts,
    pub layers: Vec<PlacedLayer>,
    pub other_inputs: Vec<String>,
    loader: Loader,
    dot_graph: String,
    /// Positions of the inputs that are fed, and of the chosen output.
    fed: Vec<usize>,
    output: usize,
    profiling: bool,
    /// The network from loading, until the first session takes it.
    unused: Mutex<Option<Network>>,
}

impl ArmnnModel {
    pub fn load(file: &ModelFile, options: &LoadOptions, compute: &[RuntimeName]) -> Result<Self> {
        let loader = Loader::new(file, options, compute)?;
        let network = loader.load_first()?;
        let (inputs, outputs) = (network.view().inputs()?, network.view().outputs()?);
        let fed = match options.tensors.input_name.as_deref() {
            None if !inputs.is_empty() => (0..inputs.len()).collect(),
            chosen => vec![choice::input(&names(&inputs), chosen)?],
        };
        let could_be_scores = |output: &Binding| output.kind != Kind::Int32;
        let candidates = outputs.iter().positions(could_be_scores).collect_vec();
        let output =
            choice::output(&names(&outputs), options.tensors.output_name.as_deref(), &candidates)?;

        let fed_infos: Vec<_> = fed.iter().map(|&at| tensor_info(&inputs[at])).try_collect()?;
        let input_info = &fed_infos[0];
        if let Some(shape) = &options.tensors.input_shape {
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
        let in_use = |name: &&RuntimeName| {
            layers.is_empty() || layers.iter().any(|layer| layer.runtime == **name)
        };
        let runtime = super::runtime_on(compute.iter().filter(in_use).cloned().collect());
        let info = ModelInfo {
            inputs: fed_infos,
            output: output_info,
            batch,
            metadata: model::metadata(file, [fed[0], output])?,
            is_stateful: false,
            layers: Vec::new(),
            notes: Vec::from_iter(options.runtime.idle_compute_options("Arm NN")),
        };
        let others = inputs.into_iter().enumerate().filter(|(at, _)| !fed.contains(at));
        let other_inputs = others.map(|(_, input)| input.name).collect();
        Ok(Self {
            info,
            runtime,
            layers,
            other_inputs,
            loader,
            dot_graph,
            fed,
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

    fn add_notes(&mut self, notes: Vec<String>) {
        self.info.notes.splice(..0, notes);
    }

    fn runtime(&self) -> &RuntimeFacts {
        &self.runtime
    }

    fn session(&self) -> Result<Box<dyn Session + '_>> {
        let unused = self.unused.lock().unwrap_or_else(PoisonError::into_inner).take();
        let network = unused.map_or_else(|| self.loader.load_again(), Ok)?;
        Ok(Box::new(ArmnnSession { model: self, network, recorded: 0 }))
    }

    fn runs_one_at_a_time(&self) -> bool {
        self.runtime.compute != [CPU_REF]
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
    fn run(&mut self, inputs: &[Tensor], profiled: bool) -> Result<Tensor> {
        self.model.info.check_inputs(inputs)?;
        let output = &self.model.info.output;
        // Words, because Arm NN may write floats straight into the buffer.
        let size = tensor::byte_size(&output.shape, output.element_type.size())?;
        let mut words = vec![0_u32; size.div_ceil(4)];
        let bytes = &mut bytemuck::cast_slice_mut(&mut words)[..size];
        let feed = |(&position, tensor)| Feed { position, bytes: Tensor::bytes(tensor) };
        self.network.run(
            &self.model.fed.iter().zip(inputs).map(feed).collect_vec(),
            (self.model.output, bytes),
            self.model.runs_one_at_a_time(),
            profiled,
        )?;
        self.recorded += usize::from(profiled);
        Tensor::from_bytes(output.element_type, &output.shape, bytes)
    }
}

impl Session for ArmnnSession<'_> {
    fn infer(&mut self, inputs: &[Tensor]) -> Result<Inference> {
        let profiled = self.model.profiling && self.recorded < REPORTED_INFERENCES;
        let start = Instant::now();
        let outputs = Outputs { output: self.run(inputs, profiled)?, labels: None };
        Ok(Inference { outputs, time: start.elapsed() })
    }

    fn profile(&mut self, inputs: &[Tensor]) -> Result<Vec<NodeTime>> {
        if self.recorded >= PROFILES_PER_NETWORK {
            (self.network, self.recorded) = (self.model.loader.load_again()?, 0);
            self.run(inputs, false)?;
        }
        self.run(inputs, true)?;
        graph::node_times(&self.network.view().profiler_report()?, &self.model.layers)
    }

    fn profiler_report(&mut self) -> Result<Option<String>> {
        let wanted = self.model.profiling && self.recorded > 0;
        Ok(wanted.then(|| self.network.view().profiler_report()).transpose()?)
    }
}
