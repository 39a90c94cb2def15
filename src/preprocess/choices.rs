//! The named choices of preprocessing.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};

/// How an image is resized.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Resampler {
    #[default]
    PillowBilinear,
    PillowBicubic,
    OpencvLinear,
    OpencvArea,
    TfBilinear,
    Nearest,
    Armnn,
}

/// A named mapping from pixels to input values.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Normalize {
    None,
    Unit,
    Signed,
    Imagenet,
}

/// The order of an image tensor's axes.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Layout {
    Nhwc,
    Nchw,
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

/// A turn or a mirroring, as Pillow names them. Turns are anticlockwise.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Orientation {
    Transpose,
    FlipLeftRight,
    FlipTopBottom,
    #[serde(rename = "rotate-90")]
    #[strum(serialize = "rotate-90")]
    Rotate90,
    #[serde(rename = "rotate-180")]
    #[strum(serialize = "rotate-180")]
    Rotate180,
    #[serde(rename = "rotate-270")]
    #[strum(serialize = "rotate-270")]
    Rotate270,
    Transverse,
}

impl Orientation {
    /// What is wrong with images that need this.
    pub fn fault(self) -> &'static str {
        match self {
            Self::Transpose | Self::Transverse => "transposed, with rows and columns swapped,",
            Self::FlipLeftRight => "flipped left to right",
            Self::FlipTopBottom => "flipped top to bottom",
            Self::Rotate90 | Self::Rotate180 | Self::Rotate270 => "rotated",
        }
    }
}

/// What the numbers of a table or an array stand for.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum ValueKind {
    Real,
    /// The integers of a quantized input.
    Quantized,
    /// Bytes that were cast between uint8 and int8 without the shift by 128.
    Unshifted,
}
