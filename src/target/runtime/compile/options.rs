//! The compile step as the user asks for it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use boardcheck_settings::{COMPUTE, Setting};
use serde::{Deserialize, Serialize};

use super::compiler::Memo;
use super::step::{self, CompileStep};
use crate::model::Format;
use crate::target::runtime::RuntimeName;
use crate::target::shared::Shared;
use crate::values::positive;

pub(super) const COMPILE: Setting = Setting::named("compile");
pub(super) const COMPILE_TIMEOUT: Setting = Setting::named("compile_timeout");
const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(600);
/// The runtime that loads nothing but what the compiler of the same name makes.
const IREE: &str = "iree";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[command(next_help_heading = "Runtime")]
pub struct CompileOptions {
    /// A command on this machine that turns {model} into the {output} that the runtime loads, or
    /// one of vela, edgetpu and iree, with any flags of its own
    #[arg(long, value_name = "COMMAND", value_parser = command)]
    pub compile: Option<String>,
    /// The longest that a compiler may take for one model [default: 600]
    #[arg(long, value_name = "SECONDS", value_parser = positive)]
    compile_timeout: Option<f64>,
    /// Compile again what an earlier job has left in the cache
    #[arg(long)]
    pub(super) recompile: bool,

    /// Whether the product gets the very tensors that the source gets on the engine.
    #[arg(skip)]
    pub is_refereed: bool,
    /// On a board, which of the job's steps this is.
    #[arg(skip)]
    pub(super) place: Option<usize>,
    /// Where the command runs, if not in the working folder.
    #[arg(skip)]
    #[serde(skip)]
    pub(super) folder: Option<PathBuf>,
    /// All copies of a job's options share it, so the job compiles nothing twice.
    #[arg(skip)]
    #[serde(skip)]
    pub(super) memo: Shared<Memo>,
}

fn command(text: &str) -> Result<String, String> {
    CompileStep::parse(text).map(|_| text.into())
}

impl CompileOptions {
    /// Has the command run in `folder`, so that its paths start there.
    pub fn start_in(&mut self, folder: &Path) {
        self.folder = std::path::absolute(folder).ok();
    }

    /// A step with no runtime to compile for would leave the engine to pass in its place.
    pub fn require_runtime(&self, compute: &[RuntimeName]) -> Result<()> {
        ensure!(
            self.compile.is_none() || !compute.is_empty(),
            "the built-in engine runs the source model, and not what {COMPILE} makes of it: name \
             the runtime that loads that with {COMPUTE}"
        );
        Ok(())
    }

    /// Makes these the options that a board gets, which names them by `place` and needs no secrets.
    pub fn leave_here(&mut self, place: usize) {
        (self.compile, self.place) = (self.compile.as_deref().map(step::shown), Some(place));
    }

    /// What to do about an accelerator that takes nothing of a model.
    pub(in crate::target::runtime) fn advice(&self) -> String {
        match self.compile {
            Some(_) => format!("see that {COMPILE} is for this chip"),
            None => format!("have it compiled with {COMPILE} vela, edgetpu or COMMAND"),
        }
    }

    /// Whether each load puts its model on the device that `runtime` stands for.
    pub fn flashes(&self, runtime: &str) -> bool {
        let step = self.compile.as_deref().and_then(|command| CompileStep::parse(command).ok());
        step.is_some_and(|step| step.flashes(runtime))
    }

    /// Refuses a device that would keep its own model while it is given others.
    pub fn require_flashing(&self, runtime: &str) -> Result<()> {
        ensure!(
            self.flashes(runtime) || !CompileStep::always_flashes(runtime),
            "verify puts each piece of a model on the device: give a {COMPILE} command that builds \
             and flashes the firmware"
        );
        Ok(())
    }

    pub(super) fn may_compile_for(&self, runtime: &str) -> bool {
        let reads_sources = [RuntimeName::default().runtime(), "scores"].contains(&runtime);
        !reads_sources && (self.compile.is_some() || runtime == IREE)
    }

    /// The command that makes what `runtime` loads of a model in `format`.
    pub(super) fn step(&self, runtime: &str, format: Format) -> Option<&str> {
        let implied = matches!(format, Format::Tflite | Format::Onnx).then_some(IREE);
        self.compile.as_deref().or(implied).filter(|_| self.may_compile_for(runtime))
    }

    pub(super) fn time_limit(&self) -> Duration {
        let given = |seconds| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
        self.compile_timeout.map_or(DEFAULT_TIME_LIMIT, given)
    }
}
