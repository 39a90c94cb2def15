//! A model on Arm NN. A network holds its own working memory, so each session has one.

use std::sync::Mutex;
use std::time::Instant;

use anyhow::{Context, Result};
use itertools::Itertools;

use super::bridge::{Binding, Feed, Kind};
use super::entry::{CPU_REF, GPU_ACC};
use super::graph::{self, PlacedLayer};
use super::loader::Loader;
use super::network::Network;
use crate::engine::{NodeTime, Outputs};
use crate::model::ModelFile;
use crate::quant::Quantization;
use crate::target::runtime::traits::Executable;
use crate::target::runtime::worker::interface::Interface;
use crate::target::runtime::worker::protocol::{Loaded, Port};
use crate::target::runtime::{Inference, LoadOptions, RuntimeFacts, RuntimeName, Session};
use crate::target::shared::lock;
use crate::tensor::{self, Tensor};

/// The profiler keeps every event, and the time to write its report grows with their square.
pub const REPORTED_INFERENCES: usize = 100;
/// [`Session::profile`] has the report written each time, so it starts afresh sooner.
const PROFILES_PER_NETWORK: usize = 20;

pub struct ArmnnModel {
    pub interface: Interface,
    pub runtime: RuntimeFacts,
    pub layers: Vec<PlacedLayer>,
    loader: Loader,
    dot_graph: String,
    profiling: bool,
    /// The network from loading, until the first session takes it.
    unused: Mutex<Option<Network>>,
}

impl ArmnnModel {
    pub fn load(file: &ModelFile, options: &LoadOptions, compute: &[RuntimeName]) -> Result<Self> {
        let loader = Loader::new(file, options, compute)?;
        // A child process cannot use its parent's OpenCL context.
        let network = loader.load(!compute.contains(&GPU_ACC))?;
        let loaded = Loaded {
            inputs: network.view().inputs()?.into_iter().map(port).try_collect()?,
            outputs: network.view().outputs()?.into_iter().map(port).try_collect()?,
            ..Loaded::default()
        };
        let interface = Interface::new(file, &options.tensors, &loaded)?;

        let dot_graph = network.view().dot_graph()?;
        let layers = graph::layers(&dot_graph);
        let in_use = |name: &&RuntimeName| {
            layers.is_empty() || layers.iter().any(|layer| layer.runtime == **name)
        };
        let runtime = super::runtime_on(compute.iter().filter(in_use).cloned().collect());
        let (profiling, unused) = (options.profiling, Mutex::new(Some(network)));
        Ok(Self { interface, runtime, layers, loader, dot_graph, profiling, unused })
    }
}

fn port(binding: Binding) -> Result<Port> {
    let Binding { name, kind, type_name, shape, scale, zero_point } = binding;
    let (element_type, size) = match kind {
        Kind::Float32 => ("float32".into(), 4),
        Kind::Uint8 => ("uint8".into(), 1),
        Kind::Int8 => ("int8".into(), 1),
        Kind::Int32 => ("int32".into(), 4),
        // It can be neither fed nor read, and the bridge fills it with zeros.
        _ => (format!("of Arm NN's type {type_name}"), 0),
    };
    let bytes = tensor::byte_size(&shape, size).with_context(|| format!("tensor '{name}'"))?;
    let quantization = (scale > 0.0).then_some(Quantization { scale, zero_point });
    Ok(Port { name, element_type, shape, quantization, bytes })
}

impl Executable for ArmnnModel {
    fn session(&self) -> Result<Box<dyn Session + '_>> {
        let unused = lock(&self.unused).take();
        let network = unused.map_or_else(|| self.loader.load(false), Ok)?;
        Ok(Box::new(ArmnnSession { model: self, network, recorded: 0 }))
    }

    fn runs_one_at_a_time(&self) -> bool {
        self.runtime.compute != [CPU_REF]
    }

    fn dot_graph(&self) -> Result<Option<String>> {
        Ok(Some(self.dot_graph.clone()))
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
        let interface = &self.model.interface;
        let inputs = interface.inputs(inputs)?;
        let feeds = inputs.iter().enumerate().map(|(position, bytes)| Feed { position, bytes });
        // Words, because Arm NN may write floats straight into the buffer.
        let size = interface.output_range().len();
        let mut words = vec![0_u32; size.div_ceil(4)];
        let bytes = &mut bytemuck::cast_slice_mut(&mut words)[..size];
        self.network.run(
            &feeds.filter(|feed| !feed.bytes.is_empty()).collect_vec(),
            (interface.output_position, bytes),
            self.model.runs_one_at_a_time(),
            profiled,
        )?;
        self.recorded += usize::from(profiled);
        interface.output(bytes)
    }
}

impl Session for ArmnnSession<'_> {
    fn infer(&mut self, inputs: &[Tensor]) -> Result<Inference> {
        let profiled = self.model.profiling && self.recorded < REPORTED_INFERENCES;
        let start = Instant::now();
        let outputs = Outputs { output: self.run(inputs, profiled)?, labels: None };
        Ok(Inference { outputs, time: start.elapsed() })
    }

    fn profile(&mut self, inputs: &[Tensor], times: usize) -> Result<Vec<Vec<NodeTime>>> {
        let once = |_| {
            if self.recorded >= PROFILES_PER_NETWORK {
                (self.network, self.recorded) = (self.model.loader.load(false)?, 0);
                self.run(inputs, false)?;
            }
            self.run(inputs, true)?;
            graph::node_times(&self.network.view().profiler_report()?, &self.model.layers)
        };
        (0..times).map(once).collect()
    }

    fn profiler_report(&mut self) -> Result<Option<String>> {
        let wanted = self.model.profiling && self.recorded > 0;
        Ok(wanted.then(|| self.network.view().profiler_report()).transpose()?)
    }
}
