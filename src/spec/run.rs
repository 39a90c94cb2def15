//! What a run is asked to do, as plain data.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{LoadSpec, TensorSpec};
use crate::dataset::{ClassOptions, DataOptions};
use crate::judge::RunGates;
use crate::model::TensorOptions;
use crate::paths::{PathRole, Paths};
use crate::preprocess::{PreprocessOptions, Resampler};
use crate::record::{ScoringOptions, Selection};
use crate::target::runtime::LoadOptions;
use crate::values::thread_count;

/// A model, and how data is to be fitted to it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
pub struct ModelSpec {
    /// Each command names its models in its own way.
    #[arg(skip)]
    pub path: PathBuf,
    #[command(flatten)]
    pub classes: ClassOptions,
    #[command(flatten)]
    pub preprocess: PreprocessOptions,
    #[command(flatten)]
    pub scoring: ScoringOptions,
    #[command(flatten)]
    pub load: LoadSpec,
    /// For images, if `preprocess` names no resampler. Unlike that one, it is no error with a table.
    #[arg(skip)]
    pub default_resampler: Option<Resampler>,
    /// For a model that has as many classes and names none, if `classes` names no file.
    #[arg(skip)]
    pub default_class_names: Option<Vec<String>>,
}

/// Which cases to run, and how many at once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[command(next_help_heading = "Cases")]
pub struct CaseOptions {
    #[command(flatten)]
    pub selection: Selection,
    /// Cases in flight. Results never depend on it [default: the cores / --threads, or as many
    /// as fit in memory]
    #[arg(long, value_name = "N", value_parser = thread_count)]
    pub jobs: Option<usize>,
    /// List a damaged image and go on, instead of stopping. See --max-skipped
    #[arg(long)]
    pub skip_unreadable: bool,
}

/// Which release of a model is tested.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
pub struct Release {
    /// Name the release, such as v1.2, for `report` to plot releases side by side
    #[arg(long, value_name = "NAME", help_heading = "Output")]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub tag: Option<String>,
}

/// One run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
pub struct RunSpec {
    #[command(flatten)]
    pub data: DataOptions,
    #[command(flatten)]
    pub model: ModelSpec,
    #[command(flatten)]
    pub cases: CaseOptions,
    #[command(flatten)]
    pub gates: RunGates,
    #[command(flatten)]
    pub release: Release,
    /// Let each thread run case 0 once first, untimed and unchecked.
    #[arg(skip)]
    pub warm_up: bool,
    /// Send each case's scores along with it.
    #[arg(skip)]
    pub keep_scores: bool,
    /// Send each case's input tensors.
    #[arg(skip)]
    pub keep_inputs: bool,
    /// Send the optimized graph.
    #[arg(skip)]
    pub graph: bool,
    #[arg(skip)]
    pub profiling: bool,
}

impl ModelSpec {
    /// The model at `path`, with no choice made but how it is loaded.
    pub fn of(path: PathBuf, load: LoadOptions) -> Self {
        let LoadOptions { tensors, compute, threads, runtime, .. } = load;
        let TensorOptions { input_name, output_name, input_shape, .. } = tensors;
        let tensors = TensorSpec { input_name, output_name, input_shape };
        Self { path, load: LoadSpec { tensors, compute, threads, runtime }, ..Self::default() }
    }
}

impl Paths for ModelSpec {
    fn paths(&mut self) -> Vec<(&mut PathBuf, PathRole)> {
        let groups =
            [PathRole::Model.of([&mut self.path]), self.classes.paths(), self.load.runtime.paths()];
        groups.into_iter().flatten().collect()
    }
}

impl Paths for RunSpec {
    fn paths(&mut self) -> Vec<(&mut PathBuf, PathRole)> {
        [self.model.paths(), self.data.paths(), self.gates.paths()].into_iter().flatten().collect()
    }
}
