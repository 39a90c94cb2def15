//! What a run is asked to do, as plain data.

use std::path::PathBuf;

use clap::Command;
use clap::builder::{OsStringValueParser, TypedValueParser};
use itertools::concat;
use serde::{Deserialize, Serialize};

use super::LoadSpec;
use crate::dataset::{ClassOptions, DataOptions};
use crate::judge::RunGates;
use crate::paths::{PathRole, Paths};
use crate::preprocess::PreprocessOptions;
use crate::record::{CaseList, ScoringOptions, Selection, Shard};
use crate::values::{parser_of, thread_count};

/// A model, and how data is to be fitted to it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
pub struct ModelSpec {
    /// A .tflite or .onnx file
    // Unlike clap's own parser for paths, this one lets a command give an empty default.
    #[arg(id = "model", help_heading = None, value_name = "MODEL", value_parser = OsStringValueParser::new().map(PathBuf::from))]
    pub path: PathBuf,
    #[command(flatten)]
    pub classes: ClassOptions,
    #[command(flatten)]
    pub preprocess: PreprocessOptions,
    #[command(flatten)]
    pub scoring: ScoringOptions,
    #[command(flatten)]
    pub load: LoadSpec,
}

/// Which cases to run, and how many at once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[command(next_help_heading = "Cases")]
pub struct CaseOptions {
    /// Only these ids (from 0), ranges, names and folders, such as 0-9,15,cat/3.jpg,dog/
    #[arg(id = "cases", long = "cases", value_name = "LIST")]
    pub ids: Option<CaseList>,
    /// Only the first N cases
    #[arg(id = "iterations", short = 'i', long = "iterations", value_name = "N")]
    pub first: Option<usize>,
    /// Only N cases that are spread over the classes, and the same on every run
    #[arg(long, value_name = "N", conflicts_with = "iterations")]
    pub sample: Option<usize>,
    /// Only the K-th of N parts, K from 1
    #[arg(long, value_name = "K/N")]
    pub shard: Option<Shard>,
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
}

impl CaseOptions {
    pub fn selection(&self) -> Selection {
        let Self { ids, first, sample, shard, .. } = self.clone();
        Selection { ids, first, sample, shard, wrap: false }
    }

    pub fn choosing(&self, Selection { ids, first, sample, shard, .. }: Selection) -> Self {
        Self { ids, first, sample, shard, ..*self }
    }
}

impl ModelSpec {
    /// The parser of a model's flags, for a command that names its models in another way.
    pub fn command_without_path() -> Command {
        parser_of::<Self>().mut_arg("model", |path| path.required(false).default_value(""))
    }
}

impl Paths for ModelSpec {
    fn paths(&mut self) -> Vec<(&mut PathBuf, PathRole)> {
        concat([
            PathRole::Model.of([&mut self.path]),
            self.classes.paths(),
            self.load.tensors.paths(),
            self.load.runtime.paths(),
        ])
    }
}

impl Paths for RunSpec {
    fn paths(&mut self) -> Vec<(&mut PathBuf, PathRole)> {
        concat([self.model.paths(), self.data.paths(), self.gates.paths()])
    }
}
