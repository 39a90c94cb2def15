//! What a runtime implements: it is found, loads a model, and runs that through sessions.

use std::ops::Deref;
use std::time::Duration;

use anyhow::{Result, bail};
use boardcheck_settings::COMPUTE;
use serde::{Deserialize, Serialize};

use super::compile::Product;
use super::compile::SourceModel;
use super::facts::RuntimeFacts;
use super::name::RuntimeName;
use super::options::{LoadOptions, RuntimeOptions};
use super::scores::StoredScores;
use crate::engine::{NodeTime, Outputs};
use crate::host;
use crate::model::{Format, ModelFile, ModelInfo};
use crate::tensor::Tensor;

/// The most inferences that a profile is taken over.
pub const PROFILED: usize = 20;

/// A runtime, as the registry knows it.
pub(super) trait Runtime: Sync {
    /// As records and benchmarks name the runtime.
    fn name(&self) -> &'static str;

    /// The names that `--compute` takes for it without an argument of the user's.
    fn names(&self) -> Vec<RuntimeName> {
        Vec::from_iter(self.argument().is_none().then(|| RuntimeName::named(self.name())))
    }

    /// What may follow the runtime's name and a colon, as the help shows it.
    fn argument(&self) -> Option<&'static str> {
        None
    }

    /// What a benchmark calls `name` in its `driver/delegate` column.
    fn driver(&self, name: &RuntimeName) -> String {
        name.argument().unwrap_or("cpu").into()
    }

    /// Whether it may take a model that is neither TFLite nor ONNX.
    fn reads_any_format(&self) -> bool {
        false
    }

    /// What this machine has of the runtime, if it is one that can be looked for.
    fn survey(&self, _options: &RuntimeOptions) -> Result<Option<Installation>> {
        Ok(None)
    }

    /// Loads a model on `options.compute`, which holds only this runtime's names. `source` is what
    /// `file` was compiled from, if anything.
    fn load(
        &self,
        source: Option<&SourceModel>,
        file: &ModelFile,
        options: &LoadOptions,
    ) -> Result<Model>;
}

/// What a machine has of one runtime, or a sentence on why it is missing.
pub type Installation = Result<FoundRuntime, String>;

/// A runtime that can be used.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FoundRuntime {
    #[serde(flatten)]
    pub runtime: RuntimeFacts,
    pub formats: Vec<Format>,
}

/// A loaded model. Threads share it, and each runs it through a session of its own.
pub struct Model {
    pub(super) info: ModelInfo,
    pub(super) runtime: RuntimeFacts,
    executable: Box<dyn Executable>,
    /// What a compile step made, which each new session may read again.
    pub(super) product: Option<Product>,
}

impl Model {
    pub(super) fn new(
        info: ModelInfo,
        runtime: RuntimeFacts,
        executable: impl Executable + 'static,
    ) -> Self {
        Self { info, runtime, executable: Box::new(executable), product: None }
    }

    pub fn info(&self) -> &ModelInfo {
        &self.info
    }

    pub fn runtime(&self) -> &RuntimeFacts {
        &self.runtime
    }

    /// Puts `notes` before the model's own.
    pub(super) fn add_notes(&mut self, notes: Vec<String>) {
        self.info.notes.splice(..0, notes);
    }
}

impl Deref for Model {
    type Target = dyn Executable;

    fn deref(&self) -> &Self::Target {
        &*self.executable
    }
}

/// A model in its runtime's own form.
pub trait Executable: Send + Sync {
    fn session(&self) -> Result<Box<dyn Session + '_>>;

    /// Whether the model runs in other processes, which [`Self::with_queue`] keeps busy.
    fn has_queue(&self) -> bool {
        false
    }

    /// Does `work` with a queue to at most `jobs` sessions.
    fn with_queue(
        &self,
        _jobs: usize,
        _work: &mut dyn FnMut(&mut dyn Queue) -> Result<()>,
    ) -> Result<()> {
        bail!("this runtime has no queue")
    }

    /// Fails if the sessions that have ended may have given a result for the wrong input.
    fn confirm_results(&self) -> Result<()> {
        Ok(())
    }

    /// The results that stand in for the sessions', if the model ran elsewhere.
    fn stored_scores(&self) -> Option<&StoredScores> {
        None
    }

    /// Whether sessions wait for each other, so that a second one only adds to the measured times.
    fn runs_one_at_a_time(&self) -> bool {
        false
    }

    /// The graph as it really runs, in Graphviz's language, if the runtime shows it.
    fn dot_graph(&self) -> Result<Option<String>> {
        Ok(None)
    }
}

/// The state that one thread needs to run a model.
pub trait Session {
    /// Runs one batch. `inputs` have the types and shapes of [`ModelInfo::inputs`].
    fn infer(&mut self, inputs: &[Tensor]) -> Result<Inference>;

    /// Forgets the state that earlier inferences left in a model that [`ModelInfo::is_stateful`].
    fn reset(&mut self) -> Result<()> {
        Ok(())
    }

    /// The peak resident memory, in KiB, of the process that runs the model, if it is known.
    fn peak_memory_kb(&mut self) -> Option<u64> {
        host::peak_memory_kb()
    }

    /// What that process holds now.
    fn memory(&mut self) -> Result<host::Memory> {
        Ok(self.peak_memory_kb().map(|_| host::Memory::own()).unwrap_or_default())
    }

    /// Covers every output of the last inference, if the runtime gave more than [`Inference`] has.
    fn hash_of_outputs(&self) -> u64 {
        0
    }

    /// That peak before the model was loaded, if the model runs in another process.
    fn idle_memory_kb(&mut self) -> Option<u64> {
        None
    }

    /// Runs one batch so many `times`, and times each node in each run. It gives none if it cannot.
    fn profile(&mut self, _inputs: &[Tensor], _times: usize) -> Result<Vec<Vec<NodeTime>>> {
        Ok(Vec::new())
    }

    /// Runs one batch and returns a tensor for each of [`ModelInfo::layers`].
    fn trace(&mut self, _inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        bail!("this runtime does not show intermediate tensors: use {COMPUTE} tract")
    }

    /// The runtime's own report on the inferences so far, if [`LoadOptions::profiling`] asked for it.
    fn profiler_report(&mut self) -> Result<Option<String>> {
        Ok(None)
    }
}

/// Runs batches of a model without state while the caller prepares the next ones.
pub trait Queue {
    /// Whether enough batches wait for their results.
    fn is_full(&self) -> bool;

    fn send(&mut self, inputs: &[Tensor]) -> Result<()>;

    /// The result of the oldest batch that has had none.
    fn receive(&mut self) -> Result<Inference>;
}

/// The result of one batch.
#[derive(Clone, Debug)]
pub struct Inference {
    pub outputs: Outputs,
    /// As the runtime itself measures it, without the way there and back.
    pub time: Duration,
}
