//! Follows an order of preference among devices.

use anyhow::{Result, bail};
use itertools::Itertools;

use super::facts::RuntimeFacts;
use super::name::{RuntimeList, RuntimeName};
use super::options::LoadOptions;
use super::scores::StoredScores;
use super::traits::{Model, Queue, Session};
use crate::model::{ModelFile, ModelInfo};

/// Loads a model on the first backend in `options.compute` that can run it.
pub fn load(file: &ModelFile, options: &LoadOptions) -> Result<Box<dyn Model>> {
    let mut devices = options.compute.iter().unique().cloned().collect_vec();
    devices.resize(devices.len().max(1), RuntimeName::default());
    let load_on = |devices: &[RuntimeName]| {
        let options = LoadOptions { compute: RuntimeList(devices.to_vec()), ..options.clone() };
        devices[0].backend().load(file, &options)
    };
    let backends = devices.chunk_by(RuntimeName::shares_layers_with).collect_vec();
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

    fn runtime(&self) -> &RuntimeFacts {
        self.model.runtime()
    }

    fn session(&self) -> Result<Box<dyn Session + '_>> {
        self.model.session()
    }

    fn has_queue(&self) -> bool {
        self.model.has_queue()
    }

    fn with_queue(
        &self,
        jobs: usize,
        work: &mut dyn FnMut(&mut dyn Queue) -> Result<()>,
    ) -> Result<()> {
        self.model.with_queue(jobs, work)
    }

    fn stored_scores(&self) -> Option<&StoredScores> {
        self.model.stored_scores()
    }

    fn runs_one_at_a_time(&self) -> bool {
        self.model.runs_one_at_a_time()
    }

    fn dot_graph(&self) -> Result<String> {
        self.model.dot_graph()
    }
}
