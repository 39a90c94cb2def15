//! Where the test cases and their ground truth are, and how labels map to a model's outputs.

use std::path::PathBuf;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::paths::{PathRole, Paths};

/// How ModelAccuracyTool, whose flags these also answer to, spells the range of all images.
const WHOLE_RANGE: (usize, usize) = (1, 0);

/// Where the test cases are. Records store this, so a new field needs a serde default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[command(next_help_heading = "Data")]
pub struct DataOptions {
    /// Class folders, a folder of images, MNIST or CIFAR-10 files, or one image, CSV, .npy or .npz file
    #[arg(id = "data_dir", short = 'd', long = "data-dir", value_name = "PATH")]
    pub path: PathBuf,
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
    /// The values that the model takes per case. A table with just as many columns has no labels.
    #[arg(skip)]
    #[serde(skip)]
    pub features: Option<usize>,
}

impl DataOptions {
    /// The first and last image number to use, unless all are.
    pub(super) fn chosen_range(&self) -> Option<(usize, usize)> {
        self.range.filter(|&range| range != WHOLE_RANGE)
    }
}

impl Paths for DataOptions {
    fn paths(&mut self) -> Vec<(&mut PathBuf, PathRole)> {
        let mut paths = PathRole::Data.of([&mut self.path]);
        paths.extend(PathRole::Input.of(self.labels.iter_mut().chain(&mut self.exclude_list)));
        paths
    }
}

/// How labels map to a model's outputs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[command(next_help_heading = "Data")]
pub struct ClassOptions {
    /// One name per model output [default: the names in the model's metadata]
    #[arg(long, value_name = "FILE", alias = "model-output-labels")]
    pub class_names: Option<PathBuf>,
    /// Added to every numeric label: 1 for a model with a background class
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
    pub label_offset: i64,
}

impl Paths for ClassOptions {
    fn paths(&mut self) -> Vec<(&mut PathBuf, PathRole)> {
        PathRole::Input.of(&mut self.class_names)
    }
}

fn image_range(text: &str) -> Result<(usize, usize), String> {
    match text.split(':').map(|end| end.trim().parse()).collect_tuple() {
        Some((Ok(begin), Ok(end))) if (1..=end).contains(&begin) || (begin, end) == WHOLE_RANGE => {
            Ok((begin, end))
        }
        _ => Err("give the first and last image number, counted from 1, such as 1:100".into()),
    }
}
