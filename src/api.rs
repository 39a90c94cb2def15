//! The library's public face: a run and a comparison, without the command line.

mod comparison;
mod results;

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::PathBuf;

use clap::{Args, FromArgMatches};
use itertools::Itertools;

pub use self::comparison::Comparison;
pub use self::results::{CaseResult, CheckResult, Latency, Results};
use crate::jobs::executor::{Executor, Unobserved};
use crate::jobs::run::RunJob;
use crate::outputs::Recording;
use crate::resolve::Plan;
use crate::spec::{OutputOptions, RunSpec};
use crate::values::parser_of;

/// A classifier and the data to test it on. Each setting is the flag of `boardcheck run` that
/// has its name, with the same default.
#[derive(Clone, Debug)]
#[must_use]
pub struct Evaluation {
    model: PathBuf,
    flags: Vec<OsString>,
}

#[derive(Args)]
struct RunFlags {
    #[command(flatten)]
    spec: RunSpec,
    #[command(flatten)]
    outputs: OutputOptions,
}

impl Evaluation {
    /// Takes a TFLite or ONNX file, and anything that `--data-dir` takes.
    pub fn new(model: impl Into<PathBuf>, data: impl Into<PathBuf>) -> Self {
        Self { model: model.into(), flags: Vec::new() }.option("data-dir", data.into())
    }

    /// Sets any option of `boardcheck run` but `--board`, as in `.option("threshold", "0.3")`.
    /// A mistake is reported by [`Self::run`].
    pub fn option(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        let mut word = long(name);
        word.extend(["=".as_ref(), value.as_ref()]);
        self.flags.push(word);
        self
    }

    /// Sets an option that takes no value, as in `.flag("bgr")`.
    pub fn flag(mut self, name: &str) -> Self {
        self.flags.push(long(name));
        self
    }

    /// Reads the ground truth from a file.
    pub fn labels(self, file: impl Into<PathBuf>) -> Self {
        self.option("labels", file.into())
    }

    /// Reads a name for each of the model's outputs from a file.
    pub fn class_names(self, file: impl Into<PathBuf>) -> Self {
        self.option("class-names", file.into())
    }

    /// Adds `offset` to every numeric label: 1 for a model with a background class.
    pub fn label_offset(self, offset: i64) -> Self {
        self.option("label-offset", offset.to_string())
    }

    /// Keeps this central fraction of each image's shorter side, instead of stretching the image.
    pub fn crop(self, fraction: f64) -> Self {
        self.option("crop", fraction.to_string())
    }

    /// Maps each pixel to `(pixel - mean) / std`. Each takes one value, or one a channel.
    pub fn mean_and_std(mut self, mean: &[f32], std: &[f32]) -> Self {
        // These two flags add to their earlier values, and this method replaces them.
        let is_earlier = |word: &[u8]| word.starts_with(b"--mean=") || word.starts_with(b"--std=");
        self.flags.retain(|word| !is_earlier(word.as_encoded_bytes()));
        self.option("mean", mean.iter().join(",")).option("std", std.iter().join(","))
    }

    /// Runs only the first `count` cases.
    pub fn iterations(self, count: usize) -> Self {
        self.option("iterations", count.to_string())
    }

    /// Runs the cases on all cores. A gate that fails is no error: see [`Results::passed`].
    ///
    /// # Errors
    ///
    /// If an option is wrong, if the model or the data cannot be read, or if they do not fit each
    /// other.
    pub fn run(&self) -> Result<Results, Error> {
        self.results().map_err(Error)
    }

    fn results(&self) -> anyhow::Result<Results> {
        let model = ["--".into(), self.model.clone().into()];
        let RunFlags { spec, outputs } = parse(self.flags.iter().chain(&model))?;
        // Without files to write, the run leaves no trace on disk.
        let recording = (outputs != OutputOptions::default())
            .then(|| Recording::check(&outputs, &spec))
            .transpose()?;
        let job = RunJob::resolve(Plan::new(spec, &outputs), &Executor::Local, &Unobserved)?;
        let inputs = job.input_files()?;
        let record = match recording {
            Some(recording) => recording
                .protect(&inputs)
                .and_then(|()| recording.record(&job, &Unobserved, |_, _| Ok(())))?,
            None => job.record(&Unobserved)?,
        };
        Ok(Results { record, inputs })
    }
}

fn long(name: &str) -> OsString {
    format!("--{}", name.trim_start_matches('-').replace('_', "-")).into()
}

/// Reads flags with the command line's own parser, so that the two cannot drift apart.
fn parse<Flags: Args + FromArgMatches>(
    words: impl IntoIterator<Item = impl Into<OsString> + Clone>,
) -> anyhow::Result<Flags> {
    let matches = parser_of::<Flags>().try_get_matches_from(words);
    matches.and_then(|matches| Flags::from_arg_matches(&matches)).map_err(|error| {
        let message = error.render().to_string();
        let finding = message.lines().take_while(|line| !line.starts_with("Usage:"));
        let finding = finding.map(str::trim).filter(|line| !line.is_empty()).join("; ");
        anyhow::anyhow!("{}", finding.trim_start_matches("error: "))
    })
}

/// Why a job could not be done. Its message names the cause and the remedy.
#[derive(Debug)]
pub struct Error(anyhow::Error);

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:#}", self.0)
    }
}

impl std::error::Error for Error {}
