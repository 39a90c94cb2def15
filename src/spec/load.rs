//! Which of a model's tensors are used, and on which runtime.

use serde::{Deserialize, Serialize};

use crate::model::TensorOptions;
use crate::target::runtime::{LoadOptions, RuntimeList, RuntimeOptions};
use crate::values::thread_count;

/// Under a name of its own, since clap takes a `Vec` for a repeated flag.
type Shape = Vec<usize>;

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
        let Self { input_name, output_name, input_shape } = self.clone();
        TensorOptions { input_name, output_name, input_shape, ..TensorOptions::default() }
    }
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
