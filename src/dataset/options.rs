//! Where the test cases and their ground truth are, and how labels map to a model's outputs.

use boardcheck_settings::named_choice;
use std::path::PathBuf;

use boardcheck_pixels::{Alpha, Decoding, YuvRange};
use clap::builder::BoolishValueParser;
use clap::value_parser;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::paths::{PathRole, Paths};
use crate::values::variant;

/// How ModelAccuracyTool, whose flags these also answer to, spells the range of all images.
const WHOLE_RANGE: (usize, usize) = (1, 0);

named_choice! {
    /// What labels that are numbers stand for.
    pub enum LabelKind {
        Indices,
        Names,
    }
}

named_choice! {
    /// The elements of a raw tensor file.
    pub enum RawType {
        /// Bytes of an image, row by row, with the colours interleaved.
        Pixels,
        Uint8,
        Int8,
        Uint16,
        Int16,
        Int32,
        Int64,
        Float16,
        Float32,
        Float64,
        /// Camera frames. In this one the low byte of each pixel comes first.
        Rgb565Le,
        Rgb565Be,
        Nv12,
        Nv21,
        Yuyv,
    }
}

named_choice! {
    /// The part of a long clip that the model gets.
    pub enum ClipPart {
        Start,
        Centre,
    }
}

/// Where the test cases are. Records store this, so a new field needs a serde default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[command(next_help_heading = "Data")]
pub struct DataOptions {
    /// A folder of images, WAV clips, raw tensors or class folders; a list of files; Parquet or TFRecord shards; or an image, CSV, .npy, .npz, MNIST or CIFAR file
    #[arg(id = "data_dir", short = 'd', long = "data-dir", value_name = "PATH")]
    pub path: PathBuf,
    /// The part of a folder of Parquet or TFRecord shards to use [default: test, else validation]
    #[arg(long, value_name = "NAME")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub split: Option<String>,
    /// Ground truth: `file label` lines, CSV, JSON lines, .npy, or one label a line for the files in sorted order
    #[arg(short, long, value_name = "FILE", alias = "validation-labels-path")]
    pub labels: Option<PathBuf>,
    /// The table column that holds the labels, or a list of 0/1 columns [default: `label` or `target`, else the last unless another fits too]
    #[arg(long, value_name = "NAME")]
    pub label_column: Option<String>,
    /// Whether labels that are numbers are class indices or class names, where both fit
    #[arg(long, value_name = "KIND", value_parser = variant::<LabelKind>(), ignore_case = true)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub labels_are: Option<LabelKind>,
    /// Whether the first row of a CSV file of features is a header [default: told from the rows]
    #[arg(long, value_name = "yes|no", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub header: Option<bool>,
    /// A file of image numbers to leave out, counted from 1
    #[arg(long, value_name = "FILE", aliases = ["excludelist-path", "blacklist-path"])]
    pub exclude_list: Option<PathBuf>,
    /// The first and last image number to use, counted from 1
    #[arg(long, value_name = "BEGIN:END", value_parser = image_range, alias = "validation-range")]
    pub range: Option<(usize, usize)>,
    /// Do not turn images upright by their EXIF orientation
    #[arg(long)]
    pub ignore_exif: bool,
    /// What to do with an image's alpha channel [default: drop, unless it holds all the content]
    #[arg(long, value_name = "NAME", value_parser = variant::<Alpha>(), ignore_case = true)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alpha: Option<Alpha>,
    /// The bits in use in images of 16 bits a sample, such as 12 [default: 16]
    #[arg(long, value_name = "BITS", value_parser = value_parser!(u8).range(8..=16))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bit_depth: Option<u8>,
    /// What .bin and .raw files hold [default: told from their size]
    #[arg(long, value_name = "TYPE", value_parser = variant::<RawType>(), ignore_case = true)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub raw_type: Option<RawType>,
    /// The size of raw camera frames or pixels, such as 320x240 [default: the model's input]
    #[arg(long, value_name = "WIDTHxHEIGHT", value_parser = frame_size)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub frame_size: Option<(usize, usize)>,
    /// The levels of nv12, nv21 and yuyv frames: luma from 16 to 235, or from 0 to 255 [default: limited]
    #[arg(long, value_name = "NAME", value_parser = variant::<YuvRange>(), ignore_case = true)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub yuv_range: Option<YuvRange>,
    /// The sample rate that the model takes. Clips are never resampled [default: the model's metadata, else 16000 if such clips fill the input]
    #[arg(long, value_name = "HZ", value_parser = value_parser!(u32).range(1..))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sample_rate: Option<u32>,
    /// The part to use of a WAV clip that is longer than the input
    #[arg(long, value_name = "PART", value_parser = variant::<ClipPart>(), ignore_case = true)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clip: Option<ClipPart>,
}

impl DataOptions {
    pub(super) fn decoding(&self) -> Decoding {
        Decoding { ignore_exif: self.ignore_exif, alpha: self.alpha, bit_depth: self.bit_depth }
    }

    /// The flags that change what the same stored bytes decode to.
    pub fn decoding_flags(&self) -> Vec<String> {
        // Stating the default changes nothing.
        let yuv_range = self.yuv_range.filter(|&it| it != YuvRange::default());
        let valued = [
            ("--alpha", self.alpha.map(|name| name.to_string())),
            ("--bit-depth", self.bit_depth.map(|bits| bits.to_string())),
            ("--raw-type", self.raw_type.map(|name| name.to_string())),
            ("--frame-size", self.frame_size.map(|(width, height)| format!("{width}x{height}"))),
            ("--yuv-range", yuv_range.map(|name| name.to_string())),
            ("--clip", self.clip.map(|name| name.to_string())),
        ];
        let words = |(flag, value): (&str, _)| Some([flag.into(), value?]);
        valued.into_iter().filter_map(words).flatten().collect()
    }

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
    /// Added to every numeric label: 1 for a model with a background class [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub label_offset: Option<i64>,
    /// The class that each of the model's outputs stands for, where they are in another order, such as 0,2,1
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub class_order: Option<Vec<usize>>,
}

impl ClassOptions {
    pub fn offset(&self) -> i64 {
        self.label_offset.unwrap_or(0)
    }
}

impl Paths for ClassOptions {
    fn paths(&mut self) -> Vec<(&mut PathBuf, PathRole)> {
        PathRole::Input.of(&mut self.class_names)
    }
}

fn frame_size(text: &str) -> Result<(usize, usize), String> {
    match text.split(['x', 'X', '×']).map(|side| side.trim().parse::<u16>()).collect_tuple() {
        Some((Ok(width @ 1..), Ok(height @ 1..))) => Ok((width.into(), height.into())),
        _ => Err("give the width and the height in pixels, such as 320x240".into()),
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
