//! What a caller can ask of a backend.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::compute::ComputeList;
use crate::model::TensorOptions;
use crate::paths::{PathRole, Paths};
use crate::values::thread_count;

/// How to load a model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
pub struct LoadOptions {
    #[command(flatten)]
    pub tensors: TensorOptions,
    #[command(flatten)]
    pub compute: ComputeList,
    /// Threads for one inference [default: 1]
    #[arg(long, value_name = "N", value_parser = thread_count, help_heading = "Backend")]
    pub threads: Option<usize>,
    #[command(flatten)]
    pub runtime: RuntimeOptions,
    /// Collect what a session's profiler report and profile need.
    #[arg(skip)]
    pub profiling: bool,
}

/// The options that only some backends honour.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[command(next_help_heading = "Backend")]
pub struct RuntimeOptions {
    /// A folder of Arm NN backend plug-ins
    #[arg(short = 'b', long, value_name = "DIR")]
    pub dynamic_backends_path: Option<PathBuf>,
    /// Let Arm NN run float32 layers in float16
    #[arg(long)]
    pub fp16_turbo_mode: bool,
    /// Let Arm NN run float32 layers in bfloat16
    #[arg(long)]
    pub bf16_turbo_mode: bool,
}

impl RuntimeOptions {
    /// A note for each of Arm NN's options that was given to another `backend`.
    pub(super) fn idle_armnn_flags(&self, backend: &str) -> Vec<String> {
        let flags = [
            ("--fp16-turbo-mode", self.fp16_turbo_mode),
            ("--bf16-turbo-mode", self.bf16_turbo_mode),
            ("--dynamic-backends-path", self.dynamic_backends_path.is_some()),
        ];
        let note =
            |(flag, _)| format!("{flag} is an option of Arm NN, and has no effect on {backend}");
        flags.into_iter().filter(|(_, given)| *given).map(note).collect()
    }
}

impl Paths for RuntimeOptions {
    fn paths(&mut self) -> Vec<(&mut PathBuf, PathRole)> {
        PathRole::Installed.of(&mut self.dynamic_backends_path)
    }
}
