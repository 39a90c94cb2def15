//! The preprocessing that a user can ask for, and its spelling as flags.

use std::fmt;
use std::str::FromStr;

use anyhow::{Error, Result, anyhow, ensure};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::suggest;

/// Defines an enum whose variants have one name on the command line and in stored files.
macro_rules! named_choices {
    ($(#[$doc:meta])* $choice:ident for $flag:literal {
        $($(#[$attribute:meta])* $variant:ident = $name:literal,)+
    }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum $choice {
            $($(#[$attribute])* #[serde(rename = $name)] $variant,)+
        }

        impl $choice {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)+
                }
            }
        }

        impl fmt::Display for $choice {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.pad(self.name())
            }
        }

        impl FromStr for $choice {
            type Err = Error;

            fn from_str(typed: &str) -> Result<Self> {
                let found = Self::ALL.iter().find(|choice| choice.name().eq_ignore_ascii_case(typed));
                found.copied().ok_or_else(|| unknown_name($flag, typed, &[$($name),+]))
            }
        }
    };
}

fn unknown_name(flag: &str, typed: &str, names: &[&str]) -> Error {
    let hint = suggest::did_you_mean(typed, names.iter().copied());
    anyhow!("{flag} takes one of {}, not '{typed}'.{hint}", names.join(", "))
}

named_choices! {
    /// How an image is resized.
    #[derive(Default)]
    Resampler for "--resampler" {
        #[default]
        PillowBilinear = "pillow-bilinear",
        PillowBicubic = "pillow-bicubic",
        OpencvLinear = "opencv-linear",
        OpencvArea = "opencv-area",
        TfBilinear = "tf-bilinear",
        Nearest = "nearest",
        Armnn = "armnn",
    }
}

named_choices! {
    /// A named mapping from pixels to input values.
    Normalize for "--normalize" {
        None = "none",
        Unit = "unit",
        Signed = "signed",
        Imagenet = "imagenet",
    }
}

named_choices! {
    /// The order of an image tensor's axes.
    Layout for "--layout" {
        Nhwc = "nhwc",
        Nchw = "nchw",
    }
}

impl Normalize {
    /// The mean and the deviation in pixel units: one for all channels, or red, green and blue.
    pub fn mean_and_deviation(self) -> (&'static [f32], &'static [f32]) {
        match self {
            Self::None => (&[0.0], &[1.0]),
            Self::Unit => (&[0.0], &[255.0]),
            Self::Signed => (&[127.5], &[127.5]),
            Self::Imagenet => (&[123.675, 116.28, 103.53], &[58.395, 57.12, 57.375]),
        }
    }
}

/// Preprocessing as the user asked for it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PreprocessOptions {
    pub crop: Option<f64>,
    pub resampler: Option<Resampler>,
    pub normalize: Option<Normalize>,
    /// In the order of the input's channels, as is `std`.
    pub mean: Option<Vec<f32>>,
    pub std: Option<Vec<f32>>,
    pub bgr: bool,
    pub layout: Option<Layout>,
}

impl PreprocessOptions {
    /// Refuses what is wrong whatever the model.
    pub fn validate(&self) -> Result<()> {
        if let Some(crop) = self.crop {
            ensure!(
                crop > 0.0 && crop <= 1.0,
                "--crop takes a fraction above 0 and at most 1, such as 0.875, not {crop}"
            );
        }
        for value in self.mean.iter().flatten() {
            ensure!(value.is_finite(), "--mean takes finite numbers, not {value}");
        }
        for value in self.std.iter().flatten() {
            ensure!(
                value.is_normal(),
                "--std divides the pixels, so it takes finite numbers other than 0, not {value}"
            );
        }
        ensure!(
            self.normalize.is_none() || (self.mean.is_none() && self.std.is_none()),
            "--normalize names a mean and a deviation: give either it or --mean and --std"
        );
        Ok(())
    }

    /// Values for red, green and blue, or one for all, in the order of the input's channels.
    pub fn in_channel_order(&self, values: &[f32]) -> Vec<f32> {
        if self.bgr { values.iter().rev().copied().collect() } else { values.to_vec() }
    }

    /// The arguments of `run` that ask for the same. None of them needs quoting in a shell.
    pub fn flags(&self) -> Vec<String> {
        let numbers = |values: &Vec<f32>| values.iter().join(",");
        let valued = [
            ("--normalize", self.normalize.map(|name| name.to_string())),
            ("--mean", self.mean.as_ref().map(numbers)),
            ("--std", self.std.as_ref().map(numbers)),
            ("--crop", self.crop.map(|fraction| fraction.to_string())),
            ("--resampler", self.resampler.map(|name| name.to_string())),
            ("--layout", self.layout.map(|name| name.to_string())),
        ];
        let mut words = Vec::new();
        for (flag, value) in valued {
            match value {
                // On its own, a negative value would read as another flag.
                Some(value) if value.starts_with('-') => words.push(format!("{flag}={value}")),
                Some(value) => words.extend([flag.to_owned(), value]),
                None => {}
            }
        }
        words.extend(self.bgr.then(|| "--bgr".to_owned()));
        words
    }
}
