//! The preprocessing that a run used, as its record stores it and its summary prints it.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{
    CropMode, Layout, Normalization, Normalize, Orientation, Resampler, RowSteps, ValueKind,
};

/// Preprocessing with every choice made. It displays as one line.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Preprocessing {
    Image(ImageSteps),
    /// Table rows or ready-made tensors, which reach the model in its own encoding.
    #[default]
    Rows,
    /// The same, where the user said what the numbers are.
    Numbers {
        values: ValueKind,
    },
    /// Rows or clips that are scaled, or whose axes are reordered.
    Adjusted(RowSteps),
}

/// What is done to an image.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ImageSteps {
    pub width: usize,
    pub height: usize,
    pub channels: usize,
    pub layout: Layout,
    pub crop: Option<f64>,
    /// Absent for the default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub crop_mode: Option<CropMode>,
    /// The grey level that pads an image which keeps its proportions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub letterbox: Option<u8>,
    pub resampler: Resampler,
    /// Absent when the user or the model's metadata gave the numbers.
    pub normalize: Option<Normalize>,
    /// One value for all channels or one for each, in the input's order, as is `std`.
    pub mean: Vec<f32>,
    pub std: Vec<f32>,
    pub bgr: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub orient: Option<Orientation>,
}

impl ImageSteps {
    pub fn normalization(&self) -> Normalization {
        Normalization { name: self.normalize, mean: self.mean.clone(), std: self.std.clone() }
    }

    /// Equal for steps that differ only in what they make of the resized pixels.
    pub fn geometry(&self) -> Geometry {
        let Self { width, height, channels, crop, crop_mode, letterbox, resampler, orient, .. } =
            *self;
        ([width, height, channels], crop, crop_mode, letterbox, resampler, orient)
    }
}

pub type Geometry =
    ([usize; 3], Option<f64>, Option<CropMode>, Option<u8>, Resampler, Option<Orientation>);

impl fmt::Display for Preprocessing {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let steps = match self {
            Self::Image(steps) => steps,
            Self::Adjusted(steps) => return steps.fmt(formatter),
            Self::Rows => return formatter.write_str("none (values as they are)"),
            Self::Numbers { values } => return write!(formatter, "none ({values} values)"),
        };
        if let Some(orientation) = steps.orient {
            write!(formatter, "{orientation}, ")?;
        }
        let ImageSteps { width, height, resampler, layout, .. } = steps;
        let fit = match (steps.crop, steps.letterbox) {
            (Some(fraction), _) => match steps.crop_mode {
                Some(mode) => format!("crop {fraction} ({mode})"),
                None => format!("crop {fraction}"),
            },
            (_, Some(level)) => format!("letterbox {level}"),
            _ => "stretch".into(),
        };
        let colours = match (steps.channels, steps.bgr) {
            (1, _) => "grey",
            (_, true) => "BGR",
            (_, false) => "RGB",
        };
        write!(
            formatter,
            "{fit} to {width}x{height}, {resampler}, {colours}, {}, {}",
            layout.to_string().to_uppercase(),
            steps.normalization().in_words()
        )
    }
}
