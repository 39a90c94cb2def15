//! The library's public face: one run, without the command line.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::files::{Content, OutputFile, claim};
use crate::options::Job;
use crate::record::Record;
use crate::run::Run;

/// A classifier and the data to test it on. Each setting is the flag of `boardcheck run` that
/// has its name, with the same default.
#[derive(Clone, Debug)]
#[must_use]
pub struct Evaluation(Job);

impl Evaluation {
    /// Takes a TFLite or ONNX file, and anything that `--data-dir` takes.
    pub fn new(model: impl Into<PathBuf>, data: impl Into<PathBuf>) -> Self {
        let mut job = Job::default();
        job.model.path = model.into();
        job.data.path = data.into();
        Self(job)
    }

    /// Reads the ground truth from a file.
    pub fn labels(mut self, file: impl Into<PathBuf>) -> Self {
        self.0.data.labels = Some(file.into());
        self
    }

    /// Reads a name for each of the model's outputs from a file.
    pub fn class_names(mut self, file: impl Into<PathBuf>) -> Self {
        self.0.model.classes.class_names = Some(file.into());
        self
    }

    /// Adds `offset` to every numeric label: 1 for a model with a background class.
    pub fn label_offset(mut self, offset: i64) -> Self {
        self.0.model.classes.label_offset = offset;
        self
    }

    /// Keeps this central fraction of each image's shorter side, instead of stretching the image.
    pub fn crop(mut self, fraction: f64) -> Self {
        self.0.model.preprocess.crop = Some(fraction);
        self
    }

    /// Maps each pixel to `(pixel - mean) / std`. Each takes one value, or one a channel.
    pub fn mean_and_std(mut self, mean: &[f32], std: &[f32]) -> Self {
        self.0.model.preprocess.mean = Some(mean.to_vec());
        self.0.model.preprocess.std = Some(std.to_vec());
        self
    }

    /// Runs only the first `count` cases.
    pub fn iterations(mut self, count: usize) -> Self {
        self.0.cases.selection.first = Some(count);
        self
    }

    /// Runs the cases on all cores.
    ///
    /// # Errors
    ///
    /// If the model or the data cannot be read, or they do not fit each other.
    pub fn run(&self) -> Result<Results, Error> {
        let run = Run::prepare(&self.0).map_err(Error)?;
        Ok(Results { record: run.record().map_err(Error)?, inputs: run.input_files() })
    }
}

/// What an [`Evaluation`] found.
#[derive(Clone, Debug)]
pub struct Results {
    record: Record,
    inputs: Vec<PathBuf>,
}

impl Results {
    /// Top-1 accuracy from 0 to 1, or `None` if the data has no labels.
    pub fn accuracy(&self) -> Option<f64> {
        self.record.accuracy()
    }

    /// Every case, in the data's order.
    pub fn cases(&self) -> impl ExactSizeIterator<Item = CaseResult<'_>> {
        self.record.cases.iter().map(|case| CaseResult {
            name: &case.name,
            label: case.label,
            prediction: case.prediction(),
        })
    }

    /// Writes the run record, as `--json` does.
    ///
    /// # Errors
    ///
    /// If the file cannot be written, or is one that the run read.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let file =
            OutputFile::new(Content::Json(Record::KIND.name), path.as_ref()).map_err(Error)?;
        claim([&file], &self.inputs).map_err(Error)?;
        file.write(|out| self.record.write(out)).map_err(Error)
    }
}

/// One test case's result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CaseResult<'a> {
    /// The case's path below the data folder, or its file and row.
    pub name: &'a str,
    /// The true class, if the data has labels.
    pub label: Option<usize>,
    /// The first class with the highest score, or `None` if a score is NaN or infinite.
    pub prediction: Option<usize>,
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
