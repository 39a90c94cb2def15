//! Model files, and the exact engine: tract's graph and planner, with our own importers and integer operators.

mod buffers;
mod convert;
mod dot;
mod imported;
pub mod limits;
pub mod memory;
pub mod model;
mod onnx;
mod ops;
pub mod precise;
mod schedule;
mod session;
pub mod suggest;
pub mod tensor;
pub mod text;
mod tflite;
mod workload;

use std::sync::Arc;

use anyhow::{Context, Error, Result};
use tract_onnx::tract_core::internal::{OutletId, TypedSimplePlan};

use self::imported::Imported;
use self::schedule::Schedule;
pub use self::session::{NodeTime, Outputs, Session};
use self::session::{Plan, State};
pub use self::workload::Workload;
use crate::model::{Description, Format, ModelFile, ModelInfo, Port, TensorOptions};
use boardcheck_kernels as kernels;

/// The version of tract, which `Cargo.toml` pins.
pub const TRACT_VERSION: &str = "0.23.9";

/// A model that is imported and optimized. Threads share it, and each has a [`Session`].
pub struct Engine(Arc<Plan>);

impl Engine {
    pub fn load(file: &ModelFile, options: &TensorOptions) -> Result<Self> {
        let Imported { mut graph, info, output_outlet, label_outlet, layer_outlets, .. } =
            import(file, options)?;
        let mut outlets = vec![output_outlet];
        let mut position = |outlet| {
            outlets.iter().position(|known| *known == outlet).unwrap_or_else(|| {
                outlets.push(outlet);
                outlets.len() - 1
            })
        };
        let label_output = label_outlet.map(&mut position);
        let layer_outputs = layer_outlets.into_iter().map(&mut position).collect();
        let carried = graph
            .outputs
            .chunks_exact(2)
            .take(graph.inputs.len().saturating_sub(info.inputs.len()));
        let state = |pair: &[OutletId]| {
            let initial = graph
                .outlet_fact(pair[0])?
                .konst
                .clone()
                .context("a state has no initial value")?;
            Ok(State { initial, next_output: position(pair[1]) })
        };
        let states = carried.map(state).collect::<Result<_>>()?;
        graph.select_output_outlets(&outlets)?;
        ops::fuse(&mut graph)?;
        let steps = TypedSimplePlan::new(
            graph.into_optimized().context("tract cannot optimize the graph")?,
        )?;
        memory::check(&steps)?;
        // A trace keeps every tensor, which an arena would only double.
        let schedule = if options.trace { None } else { Schedule::new(&steps) };
        Ok(Self(Arc::new(Plan { info, steps, schedule, label_output, layer_outputs, states })))
    }

    pub fn info(&self) -> &ModelInfo {
        &self.0.info
    }

    /// A session that spreads each inference over `threads` threads.
    pub fn session(&self, threads: usize) -> Result<Session> {
        Session::new(Arc::clone(&self.0), threads)
    }

    /// The graph as it really runs, in Graphviz's language.
    pub fn dot_graph(&self) -> Result<String> {
        dot::draw(self.0.steps.model())
    }
}

/// As [`model::describe`], with the quantization that ONNX states only in the nodes around a port.
pub fn describe(file: &ModelFile) -> Result<Description> {
    let mut description = model::describe(file)?;
    let is_open = |port: &&mut Port| {
        file.format == Format::Onnx
            && matches!(port.element_type.as_str(), "uint8" | "int8" | "uint16" | "int16")
    };
    let info_for = |output: &Port| {
        let output_name = Some(output.name.clone());
        Some(import(file, &TensorOptions { output_name, ..TensorOptions::default() }).ok()?.info)
    };
    let Description { inputs, outputs, .. } = &mut description;
    for port in outputs.iter_mut().filter(is_open) {
        port.quantization = info_for(port).and_then(|info| info.output.quantization);
    }
    for port in inputs.iter_mut().filter(is_open) {
        port.quantization = outputs.iter().find_map(|output| {
            info_for(output)?.inputs.into_iter().find(|input| input.name == port.name)?.quantization
        });
    }
    Ok(description)
}

/// The arithmetic of one inference.
pub fn workload(file: &ModelFile, options: &TensorOptions) -> Result<Workload> {
    workload::measure(import(file, options)?)
}

fn import(file: &ModelFile, options: &TensorOptions) -> Result<Imported> {
    kernels::check_choice().map_err(Error::msg)?;
    match file.format {
        Format::Tflite => tflite::import(file, options),
        Format::Onnx => onnx::import(file, options),
        Format::Other => Err(file.unknown_format()),
    }
}
