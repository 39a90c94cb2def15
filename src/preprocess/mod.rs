//! Turns samples into a model's input tensor.

use std::fmt;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::sample::Sample;
use crate::tensor::{Tensor, TensorInfo};

/// How an image is resized.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Normalize {
    None,
    Unit,
    Signed,
    Imagenet,
}

/// The order of an image tensor's axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Layout {
    Nhwc,
    Nchw,
}

/// Preprocessing as the user asked for it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PreprocessOptions {
    pub crop: Option<f64>,
    pub resampler: Option<Resampler>,
    pub normalize: Option<Normalize>,
    pub mean: Option<Vec<f32>>,
    pub std: Option<Vec<f32>>,
    pub bgr: bool,
    pub layout: Option<Layout>,
}

/// Preprocessing with every choice made, as the run record stores it. It displays as one line.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Preprocessing {}

impl fmt::Display for Preprocessing {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        todo!()
    }
}

/// Prepares input tensors for one model. Threads share it.
#[derive(Debug)]
pub struct Preprocessor {}

impl Preprocessor {
    /// Makes the choices that `options` leave open, and checks that samples like `example` fit
    /// `input`, which takes `batch` cases. `model_normalization` is the model's own mean and deviation.
    pub fn new(
        options: &PreprocessOptions,
        input: &TensorInfo,
        batch: usize,
        model_normalization: Option<&(Vec<f32>, Vec<f32>)>,
        example: &Sample,
    ) -> Result<Self> {
        todo!()
    }

    pub fn preprocessing(&self) -> &Preprocessing {
        todo!()
    }

    /// What the user should hear, such as a conversion from float64.
    pub fn notes(&self) -> &[String] {
        todo!()
    }

    /// One case's share of the input tensor, as native-endian bytes.
    pub fn prepare(&self, sample: &Sample) -> Result<Vec<u8>> {
        todo!()
    }

    /// The input tensor for 1 to `batch` prepared cases. The last one fills a short batch.
    pub fn batch(&self, cases: &[Vec<u8>]) -> Result<Tensor> {
        todo!()
    }
}
