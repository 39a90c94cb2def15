//! Shows a model's intermediate tensors on a runtime that has no call for that, by making them outputs.

use anyhow::{Context, Result};

use crate::engine::Engine;
use crate::model::{Intermediate, ModelFile, TensorOptions, cut};

/// A model with the tensors that the engine would trace as further outputs.
pub struct Traced {
    pub file: ModelFile,
    pub layers: Vec<Intermediate>,
    /// The output that would have been chosen among the model's own.
    pub output_name: String,
    /// Each layer's place among the file's outputs.
    pub positions: Vec<usize>,
}

impl Traced {
    pub fn new(file: &ModelFile, options: &TensorOptions) -> Result<Self> {
        let engine = Engine::load(file, options).context("the engine must list the layers")?;
        let (layers, output_name) =
            (engine.info().layers.clone(), engine.info().output.name.clone());
        let (file, positions) = cut::with_outputs(file, &layers)?;
        Ok(Self { file, layers, output_name, positions })
    }
}
