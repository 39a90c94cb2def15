//! What a caller can ask of a runtime.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use boardcheck_settings::{
    BF16_TURBO_MODE, COMPUTE, COMPUTE_OPTION, DYNAMIC_BACKENDS_PATH, FP16_TURBO_MODE, Setting,
};
use clap::builder::{OsStringValueParser, TypedValueParser};
use serde::{Deserialize, Serialize};

use super::compile::{CompileOptions, Made};
use super::concealed::{Concealed, Secrets};
use super::library::RUNTIME_LIBRARY;
use super::name::{RuntimeList, RuntimeName};
use crate::model::TensorOptions;
use crate::paths::{PathRole, Paths};
use crate::values::positive;

pub(super) const ENV: Setting = Setting::named("env");
const PYTHON_VARIABLE: &str = "BOARDCHECK_PYTHON";
const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(120);

/// How to load a model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LoadOptions {
    pub tensors: TensorOptions,
    pub compute: RuntimeList,
    /// For one inference.
    pub threads: Option<usize>,
    pub runtime: RuntimeOptions,
    /// Collect what a session's profiler report and profile need.
    pub profiling: bool,
    /// Load the model even if a delegate or provider takes none of its operators.
    pub allow_fallback: bool,
    /// What the compile step has made for this load, perhaps in the process that started this one.
    pub prepared: Option<Box<Made>>,
}

impl LoadOptions {
    /// What a worker gets, and must not pass on to a file.
    pub(super) fn secrets(&self) -> Secrets {
        let mut secrets = Secrets::default();
        self.compute[0].command().inspect(|command| secrets.add_command(command));
        for (key, value) in self.runtime.compute_options.iter().chain(&self.runtime.env) {
            secrets.add_option(&Concealed::option(key, value));
        }
        secrets
    }
}

/// The options that only some runtimes honour.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[command(next_help_heading = "Runtime")]
pub struct RuntimeOptions {
    /// An option for the delegate, provider or worker. Repeat it for several
    #[arg(long = "compute-option", value_name = "KEY=VALUE", value_parser = key_and_value)]
    pub compute_options: Vec<(String, String)>,
    /// The longest that a runtime in a worker may take to load or to infer. It has ten times as
    /// long while it compiles [default: 120]
    #[arg(long, value_name = "SECONDS", value_parser = positive)]
    pub compute_timeout: Option<f64>,
    /// The Python that has the runtime, on the board if there is one [default: the one that pip installed boardcheck for, else python3]
    #[arg(long, value_name = "PATH", env = PYTHON_VARIABLE, hide_env_values = true)]
    // Unlike clap's own parser for paths, this one takes an empty variable.
    #[arg(value_parser = OsStringValueParser::new().map(PathBuf::from))]
    pub python: Option<PathBuf>,
    /// An environment variable for the runtime, on the board if there is one. Repeat it for several
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    pub env: Vec<(String, String)>,
    /// The application's own LiteRT, TFLite or ONNX Runtime library, or its folder. It needs no Python
    #[arg(long, value_name = "PATH")]
    pub runtime_library: Option<PathBuf>,
    #[command(flatten)]
    pub compile: CompileOptions,
    /// A folder of Arm NN runtime plug-ins
    #[arg(short = 'b', long, value_name = "DIR")]
    pub dynamic_backends_path: Option<PathBuf>,
    /// Let Arm NN run float32 layers in float16
    #[arg(long)]
    pub fp16_turbo_mode: bool,
    /// Let Arm NN run float32 layers in bfloat16
    #[arg(long)]
    pub bf16_turbo_mode: bool,
}

fn key_and_value(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((key, value)) if !key.is_empty() && !text.contains('\n') => {
            Ok((key.into(), value.into()))
        }
        _ => Err("give a key and its value on one line, such as device=usb".into()),
    }
}

fn concealed(pairs: &[(String, String)]) -> BTreeMap<String, Concealed> {
    pairs.iter().map(|(key, value)| (key.clone(), Concealed::option(key, value))).collect()
}

impl RuntimeOptions {
    /// The `--compute-option`s as files hold them.
    pub fn concealed(&self) -> BTreeMap<String, Concealed> {
        concealed(&self.compute_options)
    }

    /// The `--env`s as files hold them.
    pub fn concealed_env(&self) -> BTreeMap<String, Concealed> {
        concealed(&self.env)
    }

    /// The variable counts here too for the library, and for a board that sets its own.
    pub(super) fn named_python(&self) -> Option<OsString> {
        let named = [self.python.clone().map(Into::into), env::var_os(PYTHON_VARIABLE)];
        named.into_iter().flatten().find(|path| !path.is_empty())
    }

    pub(super) fn python(&self) -> OsString {
        self.named_python().unwrap_or_else(super::python::usual_python)
    }

    pub(super) fn time_limit(&self) -> Duration {
        let given = |seconds| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
        self.compute_timeout.map_or(DEFAULT_TIME_LIMIT, given)
    }

    /// With no runtime named, the engine would pass in place of the library or the compiled model.
    pub fn require_runtime(&self, compute: &[RuntimeName]) -> Result<()> {
        ensure!(
            self.runtime_library.is_none() || !compute.is_empty(),
            "the built-in engine does not use {RUNTIME_LIBRARY}: name the library's runtime with {COMPUTE}"
        );
        self.compile.require_runtime(compute)
    }

    /// A note if options for a worker were given to a `runtime` that has none.
    pub(super) fn idle_compute_options(&self, runtime: &str) -> Option<String> {
        let given = [
            (COMPUTE_OPTION, !self.compute_options.is_empty()),
            (ENV, !self.env.is_empty()),
            (RUNTIME_LIBRARY, self.runtime_library.is_some()),
        ];
        let idle = Vec::from_iter(given.iter().filter(|it| it.1).map(|it| it.0.to_string()));
        let verb = if idle.len() == 1 { "has" } else { "have" };
        (!idle.is_empty()).then(|| format!("{} {verb} no effect on {runtime}", idle.join(" and ")))
    }

    /// A note for each of Arm NN's options that was given to another `runtime`.
    pub(super) fn idle_armnn_flags(&self, runtime: &str) -> Vec<String> {
        let flags = [
            (FP16_TURBO_MODE, self.fp16_turbo_mode),
            (BF16_TURBO_MODE, self.bf16_turbo_mode),
            (DYNAMIC_BACKENDS_PATH, self.dynamic_backends_path.is_some()),
        ];
        let note =
            |(flag, _)| format!("{flag} is an option of Arm NN, and has no effect on {runtime}");
        flags.into_iter().filter(|(_, given)| *given).map(note).collect()
    }
}

impl Paths for RuntimeOptions {
    fn paths(&mut self) -> Vec<(&mut PathBuf, PathRole)> {
        // A bare name is a program to look for, and no path.
        let python = self.python.as_mut().filter(|python| python.components().count() > 1);
        PathRole::Installed.of(self
            .dynamic_backends_path
            .iter_mut()
            .chain(python)
            .chain(&mut self.runtime_library))
    }
}
