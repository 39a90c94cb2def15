//! Shows a model's intermediate tensors on a runtime that has no call for that, by making them outputs.

use anyhow::{Context, Result};

use crate::engine::Engine;
use crate::model::{Intermediate, ModelFile, TensorOptions, cut};

/// A model with the tensors that the engine would trace as further outputs.
pub struct Traced {
    pub file: ModelFile,
    pub layers: Layers,
}

#[derive(Clone)]
pub struct Layers {
    pub tensors: Vec<Intermediate>,
    /// Each one's place among the file's outputs.
    pub positions: Vec<usize>,
}

impl Traced {
    /// `None` unless `options` ask for a trace. They then name the output that would have been
    /// chosen among the model's own.
    pub fn if_asked(file: &ModelFile, options: &mut TensorOptions) -> Result<Option<Self>> {
        if !options.trace {
            return Ok(None);
        }
        let engine = Engine::load(file, options).context("the engine must list the layers")?;
        options.output_name = Some(engine.info().output.name.clone());
        let tensors = engine.info().layers.clone();
        let (file, positions) = cut::with_outputs(file, &tensors)?;
        Ok(Some(Self { file, layers: Layers { tensors, positions } }))
    }
}
