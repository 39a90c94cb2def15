//! The preprocessing that a user can ask for, and its spelling as flags.

use anyhow::{Result, ensure};
use boardcheck_settings::{
    BGR, CROP, LAYOUT, MEAN, NORMALIZE, ORIENT, RESAMPLER, STD, Setting, VALUES,
};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{CropMode, Layout, Normalization, Normalize, Orientation, Resampler, ValueKind};
use crate::values::variant;

pub const LETTERBOX: Setting = Setting::named("letterbox");
pub const CROP_MODE: Setting = Setting::named("crop_mode");
pub const STRETCH: Setting = Setting::named("stretch");
pub const RGB: Setting = Setting::named("rgb");
pub const AXES: Setting = Setting::named("axes");

/// How a case becomes an input tensor, as the user asked for it. `mean` and `std` are in the
/// order of the input's channels.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[command(next_help_heading = "Preprocessing")]
pub struct PreprocessOptions {
    /// Resize the shorter side to the model's side / FRACTION and cut out the centre [default: as the model's files state, else stretch]
    #[arg(long, value_name = "FRACTION")]
    pub crop: Option<f64>,
    /// For --crop: squash stretches both sides first, and floor rounds the centre's place down, as transformers does [default: shorter]
    #[arg(long, value_name = "NAME", value_parser = variant::<CropMode>(), ignore_case = true)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub crop_mode: Option<CropMode>,
    /// Stretch each image to the input's size, whatever the model's files state
    #[arg(long)]
    #[serde(default)]
    pub stretch: bool,
    /// Keep the image's proportions, and pad it with this grey level: 0 for black, 114 for YOLO's grey
    #[arg(long, value_name = "LEVEL")]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub letterbox: Option<u8>,
    /// How to resize [default: as the model's files state, else pillow-bilinear]
    #[arg(long, value_name = "NAME", value_parser = variant::<Resampler>(), ignore_case = true)]
    pub resampler: Option<Resampler>,
    /// How to scale pixels. per-case is for rows and clips too, and pcm for clips alone [default: as the model's files state. Else its input's quantized range or unit is assumed, and tested]
    #[arg(long, value_name = "NAME", value_parser = variant::<Normalize>(), ignore_case = true)]
    pub normalize: Option<Normalize>,
    /// Subtracted from each pixel or value, in its own units: one value, or one a channel or column
    #[arg(long, value_name = "LIST", value_delimiter = ',', allow_hyphen_values = true)]
    pub mean: Option<Vec<f32>>,
    /// Divides each pixel or value after that: one value, or one a channel or column
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub std: Option<Vec<f32>>,
    /// Give the channels as blue, green, red
    #[arg(long)]
    pub bgr: bool,
    /// Give the channels as red, green, blue, whatever the model's files state
    #[arg(long)]
    #[serde(default)]
    pub rgb: bool,
    /// The order of the input's axes [default: read from its shape]
    #[arg(long, value_name = "NAME", value_parser = variant::<Layout>(), ignore_case = true)]
    pub layout: Option<Layout>,
    /// Turn or mirror each image first
    #[arg(long, value_name = "NAME", value_parser = variant::<Orientation>(), ignore_case = true)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub orient: Option<Orientation>,
    /// What the numbers of a table or an array are [default: quantized if they have the input's integer type, else real]
    #[arg(long, value_name = "KIND", value_parser = variant::<ValueKind>(), ignore_case = true)]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub values: Option<ValueKind>,
    /// Reorder the axes of each array or row as NumPy's transpose does, such as 1,0. Those of length 1 do not count
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub axes: Option<Vec<usize>>,
}

impl PreprocessOptions {
    /// Refuses what is wrong whatever the model.
    pub fn validate(&self) -> Result<()> {
        if let Some(crop) = self.crop {
            ensure!(
                crop > 0.0 && crop <= 1.0,
                "{CROP} takes a fraction above 0 and at most 1, such as 0.875, not {crop}"
            );
        }
        ensure!(
            self.crop.is_none() || self.letterbox.is_none(),
            "{CROP} cuts an image and {LETTERBOX} pads it: give only one of them"
        );
        ensure!(
            !self.stretch || (self.crop.is_none() && self.letterbox.is_none()),
            "{STRETCH} neither cuts nor pads an image: give it without {CROP} and {LETTERBOX}"
        );
        ensure!(
            self.crop_mode.is_none() || self.crop.is_some(),
            "{CROP_MODE} says how to crop: give the fraction too, with {CROP}"
        );
        ensure!(!(self.bgr && self.rgb), "{BGR} and {RGB} are two orders: give only one of them");
        ensure!(
            self.axes.iter().all(|axes| axes.iter().copied().sorted().eq(0..axes.len())),
            "{AXES} lists each axis of a case once, counted from 0, such as 1,0 or 2,0,1"
        );
        for value in self.mean.iter().flatten() {
            ensure!(value.is_finite(), "{MEAN} takes finite numbers, not {value}");
        }
        for value in self.std.iter().flatten() {
            ensure!(
                value.is_normal(),
                "{STD} divides the values, so it takes finite numbers other than 0, not {value}"
            );
        }
        ensure!(
            self.normalize.is_none() || (self.mean.is_none() && self.std.is_none()),
            "{NORMALIZE} names a mean and a deviation: give either it or {MEAN} and {STD}"
        );
        Ok(())
    }

    /// Whether a flag chooses how pixels are scaled.
    pub fn has_normalization(&self) -> bool {
        self.normalize.is_some() || self.mean.is_some() || self.std.is_some()
    }

    /// What those flags state. A name's numbers are for red, green and blue.
    pub fn normalization(&self) -> Option<Normalization> {
        let (mean, std) = (self.mean.as_deref(), self.std.as_deref());
        let given = Normalization::unnamed(mean.unwrap_or(&[0.0]), std.unwrap_or(&[1.0]));
        self.has_normalization().then(|| self.normalize.map_or(given, Normalization::from))
    }

    pub fn without_normalization(&self) -> Self {
        Self { normalize: None, mean: None, std: None, ..self.clone() }
    }

    /// Whether a flag chooses how an image gets the input's size.
    pub fn has_framing(&self) -> bool {
        self.crop.is_some() || self.letterbox.is_some() || self.stretch
    }

    /// The settings that are given, each with its value unless it is a switch.
    pub(super) fn given(&self) -> impl Iterator<Item = (Setting<'static>, Option<String>)> + use<> {
        let numbers = |values: &Vec<f32>| values.iter().join(",");
        let valued = [
            (NORMALIZE, self.normalize.map(|name| name.to_string())),
            (MEAN, self.mean.as_ref().map(numbers)),
            (STD, self.std.as_ref().map(numbers)),
            (CROP, self.crop.map(|fraction| fraction.to_string())),
            (CROP_MODE, self.crop_mode.map(|name| name.to_string())),
            (LETTERBOX, self.letterbox.map(|level| level.to_string())),
            (RESAMPLER, self.resampler.map(|name| name.to_string())),
            (LAYOUT, self.layout.map(|name| name.to_string())),
            (ORIENT, self.orient.map(|name| name.to_string())),
            (VALUES, self.values.map(|name| name.to_string())),
            (AXES, self.axes.as_ref().map(|axes| axes.iter().join(","))),
        ];
        let switches = [(STRETCH, self.stretch), (BGR, self.bgr), (RGB, self.rgb)];
        let switches = switches.into_iter().filter(|&(_, is_on)| is_on).map(|(it, _)| (it, None));
        valued.into_iter().filter(|(_, value)| value.is_some()).chain(switches)
    }

    /// The arguments of `run` that ask for the same. None of them needs quoting in a shell.
    pub fn flags(&self) -> Vec<String> {
        let words = self.given().flat_map(|(setting, value)| match value {
            // On its own, a negative value would read as another flag.
            Some(value) if value.starts_with('-') => vec![format!("{}={value}", setting.flag())],
            Some(value) => vec![setting.flag(), value],
            None => vec![setting.flag()],
        });
        words.collect()
    }
}
