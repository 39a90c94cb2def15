//! Follows an order of preference that may mix tract with Arm NN's devices.

use anyhow::{Result, bail};
use itertools::Itertools;

use super::{Compute, LoadOptions, Model, ModelFile, ModelInfo, Session, armnn, tract};

/// Loads a model on the first backend in `options.compute` that can run it. Arm NN's devices
/// that stand next to each other form one backend, which shares the layers out among them.
pub fn load(file: &ModelFile, options: &LoadOptions) -> Result<Box<dyn Model>> {
    let devices = options.compute.iter().unique_by(|device| device.name()).cloned().collect_vec();
    let load_on = |compute: &[Compute]| {
        let options = LoadOptions { compute: compute.to_vec(), ..options.clone() };
        match compute {
            [] | [Compute::Tract] => tract::load(file, &options),
            _ => armnn::load(file, &options),
        }
    };
    let backends =
        devices.chunk_by(|a, b| *a != Compute::Tract && *b != Compute::Tract).collect_vec();
    if backends.len() <= 1 {
        return load_on(&devices);
    }

    let mut refusals = Vec::new();
    for backend in backends {
        match load_on(backend) {
            Ok(model) if refusals.is_empty() => return Ok(model),
            Ok(model) => {
                let mut info = model.info().clone();
                info.notes.splice(..0, refusals);
                return Ok(Box::new(Fallback { model, info }));
            }
            Err(cause) => {
                refusals.push(format!("{} is not used: {cause:#}", backend.iter().join(",")));
            }
        }
    }
    bail!("no backend can run {}:\n  {}", file.path.display(), refusals.join("\n  "))
}

/// A model whose notes also say why the backends before its own were passed over.
struct Fallback {
    model: Box<dyn Model>,
    info: ModelInfo,
}

impl Model for Fallback {
    fn info(&self) -> &ModelInfo {
        &self.info
    }

    fn session(&self) -> Result<Box<dyn Session + '_>> {
        self.model.session()
    }

    fn runs_one_at_a_time(&self) -> bool {
        self.model.runs_one_at_a_time()
    }

    fn dot_graph(&self) -> Result<String> {
        self.model.dot_graph()
    }
}
