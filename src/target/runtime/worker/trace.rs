//! Shows a model's intermediate tensors on a runtime that has no call for that, by making them outputs.

use anyhow::{Context, Result};
use itertools::Itertools;

use super::protocol::Port;
use crate::engine::Engine;
use crate::model::{self, Format, Intermediate, ModelFile, TensorOptions, cut};

/// A model with the tensors that the engine would trace as further outputs.
pub struct Traced {
    pub file: ModelFile,
    pub layers: Vec<Intermediate>,
    /// The output that would have been chosen among the model's own.
    pub output_name: String,
    /// Each layer's place among the file's outputs.
    positions: Vec<usize>,
}

impl Traced {
    pub fn new(file: &ModelFile, options: &TensorOptions) -> Result<Self> {
        let engine = Engine::load(file, options).context("the engine must list the layers")?;
        let (layers, output_name) =
            (engine.info().layers.clone(), engine.info().output.name.clone());
        let (file, positions) = cut::with_outputs(file, &layers)?;
        Ok(Self { file, layers, output_name, positions })
    }

    /// Each layer's place among a worker's `outputs`.
    pub fn positions(&self, outputs: &[Port]) -> Result<Vec<usize>> {
        let declared = model::describe(&self.file)?.outputs;
        let find = |&position: &usize| {
            let name = &declared[position].name;
            let found = match self.file.format {
                // A worker leaves out what is no tensor of numbers, and only ONNX's names are unique.
                Format::Onnx => outputs.iter().position(|port| port.name == *name),
                _ => (outputs.len() == declared.len()).then_some(position),
            };
            found.with_context(|| format!("this runtime does not give the output '{name}'"))
        };
        self.positions.iter().map(find).try_collect()
    }
}
