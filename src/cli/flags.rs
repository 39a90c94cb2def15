//! Groups of flags that several commands share, and the options that they stand for.

use std::fmt::Display;
use std::path::PathBuf;
use std::str::FromStr;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use itertools::Itertools;

use crate::backend::{Compute, LoadOptions};
use crate::dataset::DataOptions;
use crate::preprocess::{Layout, Normalize, PreprocessOptions, Resampler};
use crate::record::{CaseRanges, Gates, Selection, Shard};
use crate::run::{Job, ModelOptions};

/// How Arm NN's ModelAccuracyTool spells the range of all images.
const WHOLE_RANGE: (usize, usize) = (1, 0);

/// Where the test cases are.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Data")]
pub struct DataFlags {
    /// Class folders, a folder of images, MNIST or CIFAR-10 files, or one image, CSV, .npy or .npz file
    #[arg(short, long, value_name = "PATH")]
    pub data_dir: PathBuf,
    /// Ground truth: `file label` lines, CSV, or one label a line for the files in sorted order
    #[arg(short, long, value_name = "FILE", alias = "validation-labels-path")]
    pub labels: Option<PathBuf>,
    /// The table column that holds the labels [default: `label`, else the last]
    #[arg(long, value_name = "NAME")]
    pub label_column: Option<String>,
    /// A file of image numbers to leave out, counted from 1
    #[arg(long, value_name = "FILE", aliases = ["excludelist-path", "blacklist-path"])]
    pub exclude_list: Option<PathBuf>,
    /// The first and last image number to use, counted from 1
    #[arg(long, value_name = "BEGIN:END", value_parser = image_range, alias = "validation-range")]
    pub range: Option<(usize, usize)>,
    /// Do not turn images upright by their EXIF orientation
    #[arg(long)]
    pub ignore_exif: bool,
}

impl DataFlags {
    pub fn options(&self) -> DataOptions {
        DataOptions {
            path: self.data_dir.clone(),
            labels: self.labels.clone(),
            label_column: self.label_column.clone(),
            exclude_list: self.exclude_list.clone(),
            range: self.range.filter(|&range| range != WHOLE_RANGE),
            ignore_exif: self.ignore_exif,
            ..DataOptions::default()
        }
    }
}

/// How labels map to a model's outputs.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Data")]
pub struct ClassFlags {
    /// One name per model output [default: the names in the model's metadata]
    #[arg(long, value_name = "FILE", alias = "model-output-labels")]
    pub class_names: Option<PathBuf>,
    /// Added to every numeric label: 1 for a model with a background class
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
    pub label_offset: i64,
}

/// How an image becomes an input tensor.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Preprocessing")]
pub struct PreprocessFlags {
    /// Resize the shorter side to the model's side / FRACTION and cut out the centre [default: stretch]
    #[arg(long, value_name = "FRACTION")]
    pub crop: Option<f64>,
    /// How to resize [default: pillow-bilinear]
    #[arg(long, value_name = "NAME", value_parser = one_of(Resampler::ALL))]
    pub resampler: Option<Resampler>,
    /// How to scale pixels [default: none for integer inputs, else the model's metadata, else unit]
    #[arg(long, value_name = "NAME", value_parser = one_of(Normalize::ALL))]
    pub normalize: Option<Normalize>,
    /// Subtracted from each pixel, in pixel units: one value, or one a channel
    #[arg(long, value_name = "LIST", value_delimiter = ',', allow_hyphen_values = true)]
    pub mean: Option<Vec<f32>>,
    /// Divides each pixel after that, in pixel units: one value, or one a channel
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub std: Option<Vec<f32>>,
    /// Give the channels as blue, green, red
    #[arg(long)]
    pub bgr: bool,
    /// The order of the input's axes [default: read from its shape]
    #[arg(long, value_name = "NAME", value_parser = one_of(Layout::ALL))]
    pub layout: Option<Layout>,
}

impl PreprocessFlags {
    pub fn options(&self) -> PreprocessOptions {
        let Self { crop, resampler, normalize, mean, std, bgr, layout } = self.clone();
        PreprocessOptions { crop, resampler, normalize, mean, std, bgr, layout }
    }
}

/// The choices that a model may leave open.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Model")]
pub struct TensorFlags {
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

/// Under a name of its own, since clap takes a `Vec` for a repeated flag.
type Shape = Vec<usize>;

impl TensorFlags {
    pub fn options(&self) -> LoadOptions {
        let Self { input_name, output_name, input_shape } = self.clone();
        LoadOptions { input_name, output_name, input_shape, ..LoadOptions::default() }
    }
}

/// What runs the model.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Backend")]
pub struct BackendFlags {
    /// tract, or Arm NN's CpuAcc, CpuRef and GpuAcc in order of preference
    #[arg(short, long, value_name = "LIST", value_parser = compute_list)]
    pub compute: Vec<ComputeList>,
    /// Threads for one inference [default: 1]
    #[arg(long, value_name = "N", value_parser = thread_count)]
    pub threads: Option<usize>,
    #[command(flatten)]
    pub armnn: ArmnnFlags,
}

/// Options that only Arm NN honours.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Backend")]
pub struct ArmnnFlags {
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

impl ArmnnFlags {
    pub fn added_to(&self, options: LoadOptions) -> LoadOptions {
        let Self { dynamic_backends_path, fp16_turbo_mode, bf16_turbo_mode } = self.clone();
        LoadOptions { dynamic_backends_path, fp16_turbo_mode, bf16_turbo_mode, ..options }
    }
}

/// The devices in one use of `--compute`.
pub type ComputeList = Vec<Compute>;

/// Everything about one model but its path.
#[derive(Clone, Debug, clap::Args)]
pub struct ModelFlags {
    #[command(flatten)]
    pub classes: ClassFlags,
    #[command(flatten)]
    pub preprocess: PreprocessFlags,
    #[command(flatten)]
    pub tensors: TensorFlags,
    #[command(flatten)]
    pub backend: BackendFlags,
}

impl ModelFlags {
    pub fn options(&self, path: PathBuf) -> ModelOptions {
        let load = LoadOptions {
            compute: self.backend.compute.concat(),
            threads: self.backend.threads,
            ..self.backend.armnn.added_to(self.tensors.options())
        };
        ModelOptions {
            path,
            load,
            preprocess: self.preprocess.options(),
            default_resampler: None,
            class_names: self.classes.class_names.clone(),
            label_offset: self.classes.label_offset,
        }
    }
}

/// Which cases to run, and how many at once.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Cases")]
pub struct CaseFlags {
    /// Only the first N cases
    #[arg(short, long, value_name = "N")]
    pub iterations: Option<usize>,
    /// Only these ids and ranges, counted from 0, such as 0-9,15
    #[arg(long, value_name = "IDS")]
    pub cases: Option<CaseRanges>,
    /// Only the K-th of N parts, K from 1
    #[arg(long, value_name = "K/N")]
    pub shard: Option<Shard>,
    /// Cases in flight. Results never depend on it [default: the cores / --threads]
    #[arg(long, value_name = "N", value_parser = thread_count)]
    pub jobs: Option<usize>,
    /// List a damaged image and go on, instead of stopping
    #[arg(long)]
    pub skip_unreadable: bool,
}

impl CaseFlags {
    pub fn selection(&self) -> Selection {
        Selection {
            ids: self.cases.clone(),
            first: self.iterations,
            shard: self.shard,
            wrap: false,
        }
    }
}

/// What makes a run fail.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Checks")]
pub struct GateFlags {
    /// Fail if any case is not predicted as its label
    #[arg(long)]
    pub require_correct: bool,
    /// Fail below this top-1 accuracy, such as 0.85
    #[arg(long, value_name = "FRACTION", value_parser = fraction)]
    pub min_accuracy: Option<f64>,
    /// Fail if a prediction differs from this file's: one class index a line, line n for case n
    #[arg(long, value_name = "FILE")]
    pub validation_file_in: Option<PathBuf>,
}

impl GateFlags {
    pub fn gates(&self) -> Gates {
        let Self { require_correct, min_accuracy, validation_file_in } = self.clone();
        Gates { require_correct, min_accuracy, validation_file: validation_file_in }
    }
}

/// Parses the name of one of `all`, and lists the names in the help and for the shell.
pub fn one_of<T>(all: &[T]) -> impl TypedValueParser<Value = T> + use<T>
where
    T: Display + FromStr<Err = anyhow::Error> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(all.iter().map(T::to_string)).try_map(|name| name.parse::<T>())
}

pub fn fraction(text: &str) -> Result<f64, String> {
    let value = text.parse().ok().filter(|value| (0.0..=1.0).contains(value));
    value.ok_or_else(|| "give a fraction from 0 to 1, such as 0.85 for 85%".into())
}

pub fn thread_count(text: &str) -> Result<usize, String> {
    const MOST: usize = Job::MOST_THREADS;
    let count = text.parse().ok().filter(|count| (1..=MOST).contains(count));
    count.ok_or_else(|| format!("give a number from 1 to {MOST}"))
}

pub fn compute_list(text: &str) -> Result<ComputeList, String> {
    text.split([',', ' ']).filter(|name| !name.is_empty()).map(str::parse).collect()
}

fn shape(text: &str) -> Result<Shape, String> {
    let axes = text.trim_matches(['[', ']', '(', ')']).split([',', 'x']);
    let shape: Option<Shape> =
        axes.map(|axis| axis.trim().parse().ok().filter(|&size| size > 0)).collect();
    shape.ok_or_else(|| "give the size of every axis, such as 1,224,224,3".into())
}

fn image_range(text: &str) -> Result<(usize, usize), String> {
    match text.split(':').map(|end| end.trim().parse()).collect_tuple() {
        Some((Ok(begin), Ok(end))) if (1..=end).contains(&begin) || (begin, end) == WHOLE_RANGE => {
            Ok((begin, end))
        }
        _ => Err("give the first and last image number, counted from 1, such as 1:100".into()),
    }
}
