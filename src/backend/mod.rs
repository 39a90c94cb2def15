//! Runtimes that load and run models. Their own types stay inside this module.

#[cfg_attr(not(feature = "armnn"), path = "armnn/absent.rs")]
mod armnn;
mod choice;
#[cfg(test)]
mod contract;
mod description;
mod file;
mod options;
mod preference;
mod tract;

use std::time::Duration;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

pub use self::armnn::{reads as armnn_reads, runtime as armnn_runtime};
pub use self::description::{Description, Port, Workload};
pub use self::file::{Format, ModelFile};
pub use self::options::{Compute, LoadOptions};
pub use self::preference::load;
#[cfg(feature = "armnn")]
use self::tract::metadata;
pub use self::tract::{VERSION as TRACT_VERSION, describe, lone_score, workload};
use crate::quant::Quantization;
use crate::tensor::{Tensor, TensorInfo};

/// A loaded model. Threads share it, and each runs it through a session of its own.
pub trait Model: Send + Sync {
    fn info(&self) -> &ModelInfo;

    fn session(&self) -> Result<Box<dyn Session + '_>>;

    /// Whether sessions wait for each other, so that a second one only adds to the measured times.
    fn runs_one_at_a_time(&self) -> bool {
        false
    }

    /// The graph as it really runs, in Graphviz's language.
    fn dot_graph(&self) -> Result<String>;
}

/// The state that one thread needs to run a model.
pub trait Session {
    /// Runs one batch. `input` has the type and shape of [`ModelInfo::input`].
    fn infer(&mut self, input: &Tensor) -> Result<Inference>;

    /// Runs one batch and times each node.
    fn profile(&mut self, input: &Tensor) -> Result<Vec<NodeTime>>;

    /// Runs one batch and returns a tensor for each of [`ModelInfo::layers`].
    fn trace(&mut self, _input: &Tensor) -> Result<Vec<Tensor>> {
        bail!("this backend does not show intermediate tensors: use --compute tract")
    }

    /// The backend's own report on the inferences so far, if [`LoadOptions::profiling`] asked for it.
    fn profiler_report(&mut self) -> Result<Option<String>>;
}

/// What callers need to know about a loaded model.
#[derive(Clone, Debug)]
pub struct ModelInfo {
    pub runtime: Runtime,
    pub input: TensorInfo,
    /// The chosen output: the scores, if the model is a classifier.
    pub output: TensorInfo,
    /// Cases per inference: the input's first axis, or 1 if the input has no batch axis.
    pub batch: usize,
    pub metadata: Metadata,
    /// Intermediate tensors in running order. Empty without [`LoadOptions::trace`].
    pub layers: Vec<Layer>,
    /// What the user should hear, such as an option that the backend cannot honour.
    pub notes: Vec<String>,
}

/// What really runs a model.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Runtime {
    /// `tract` or `armnn`.
    pub name: String,
    pub version: String,
    /// The devices in use, in order of preference.
    pub compute: Vec<Compute>,
    /// The kernel set of the tract backend.
    pub kernels: Option<String>,
}

/// What a model file says about its own use.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Metadata {
    /// One name per score.
    pub class_names: Option<Vec<String>>,
    /// The label that each score stands for, where the model has labels of its own (scikit-learn's
    /// `classes_`). A label in the data is then one of these, and not an index.
    pub class_values: Option<Vec<String>>,
    /// Mean and deviation in pixel units: one value each, or one per channel.
    pub normalization: Option<(Vec<f32>, Vec<f32>)>,
}

/// The only score of a classifier with two classes. It is the second class's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoneScore {
    /// The result of a sigmoid.
    Probability,
    /// A linear classifier's distance from its boundary.
    Margin,
}

/// The result of one batch.
#[derive(Clone, Debug, PartialEq)]
pub struct Inference {
    /// Has the type and shape of [`ModelInfo::output`].
    pub output: Tensor,
    /// The class index that the model itself names for each case, if it has a label output.
    pub labels: Option<Vec<usize>>,
}

/// One node's part in one inference.
#[derive(Clone, Debug)]
pub struct NodeTime {
    pub name: String,
    pub operator: String,
    pub time: Duration,
}

/// An intermediate tensor.
#[derive(Clone, Debug)]
pub struct Layer {
    /// The tensor's name in the model file.
    pub name: String,
    /// The operator that computes it, as the model's format spells it.
    pub operator: String,
    /// Indices of the earlier layers that it is computed from.
    pub inputs: Vec<usize>,
    /// Its shape in the model file's own layout, in which it is also traced.
    pub shape: Vec<usize>,
    pub quantization: Option<Quantization>,
}
