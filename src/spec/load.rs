//! Which of a model's tensors are used, and on which runtime.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::model::TensorOptions;
use crate::paths::{PathRole, Paths};
use crate::target::runtime::{LoadOptions, RuntimeList, RuntimeOptions};
use crate::values::thread_count;

/// Under a name of its own, since clap takes a `Vec` for a repeated flag.
type Shape = Vec<usize>;

/// In a path's place, it turns a model's configuration off.
pub const NO_CONFIG: &str = "none";

/// Which of a model's tensors to use, and their open sizes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[command(next_help_heading = "Model")]
pub struct TensorSpec {
    /// The input to feed, for a model with several
    #[arg(long, value_name = "NAME")]
    pub input_name: Option<String>,
    /// The output that holds the scores, for a model with several
    #[arg(long, value_name = "NAME")]
    pub output_name: Option<String>,
    /// The input's whole shape, such as 1,224,224,3, for a model that leaves it open
    #[arg(long, value_name = "SHAPE", value_parser = shape)]
    pub input_shape: Option<Shape>,
    /// The config.json or preprocessor_config.json of Hugging Face or timm, or their folder. none ignores them, and the image properties in the model [default: those beside the model]
    #[arg(long, value_name = "PATH")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model_config: Option<PathBuf>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
pub struct LoadSpec {
    #[command(flatten)]
    pub tensors: TensorSpec,
    #[command(flatten)]
    pub compute: RuntimeList,
    /// Threads for one inference [default: 1]
    #[arg(long, value_name = "N", value_parser = thread_count, help_heading = "Runtime")]
    pub threads: Option<usize>,
    #[command(flatten)]
    pub runtime: RuntimeOptions,
}

impl TensorSpec {
    pub fn options(&self) -> TensorOptions {
        let Self { input_name, output_name, input_shape, .. } = self.clone();
        TensorOptions { input_name, output_name, input_shape, ..TensorOptions::default() }
    }
}

impl Paths for TensorSpec {
    fn paths(&mut self) -> Vec<(&mut PathBuf, PathRole)> {
        config_paths(&mut self.model_config)
    }
}

pub fn is_no_config(path: &Path) -> bool {
    path.as_os_str().eq_ignore_ascii_case(NO_CONFIG)
}

/// Like data, a configuration is a file or a folder, of which a board gets what the job reads.
pub fn config_paths(named: &mut Option<PathBuf>) -> Vec<(&mut PathBuf, PathRole)> {
    PathRole::Data.of(named.as_mut().filter(|path| !is_no_config(path)))
}

impl LoadSpec {
    pub fn options(&self) -> LoadOptions {
        let Self { tensors, compute, threads, runtime } = self.clone();
        LoadOptions {
            tensors: tensors.options(),
            compute,
            threads,
            runtime,
            ..LoadOptions::default()
        }
    }

    /// The same tensors on the built-in engine.
    pub fn on_engine(&self) -> Self {
        Self { tensors: self.tensors.clone(), ..Self::default() }
    }
}

fn shape(text: &str) -> Result<Shape, String> {
    let axes = text.trim_matches(['[', ']', '(', ')']).split([',', 'x']);
    let shape: Option<Shape> =
        axes.map(|axis| axis.trim().parse().ok().filter(|&size| size > 0)).collect();
    shape.ok_or_else(|| "give the size of every axis, such as 1,224,224,3".into())
}
