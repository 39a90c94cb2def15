//! What `recover` did to a quantized model and what that gained, as plain data.

use serde::{Deserialize, Serialize};
use strum::Display;

use super::comparison::{LayerPart, Sensitivity};
use super::stored::Kind;
use super::{Check, Field, Header, Storable};
use crate::tensor::TensorInfo;

pub const KIND: Kind = Kind { name: "recovery", version: 1 };
pub const RECIPE: Kind = Kind { name: "recipe", version: 1 };

/// A kind of change that the target can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Allowed {
    /// Other ranges, biases and weights, all in 8 bits
    Ranges,
    /// Tensors of 16 bits
    #[serde(rename = "16-bit")]
    #[strum(to_string = "16-bit")]
    #[value(name = "16-bit")]
    SixteenBit,
    /// Layers in float
    Float,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Remedy {
    None,
    RescaledBiases,
    Weights,
    Ranges,
    Balance,
    SixteenBit,
    SixteenBitAndFloat,
    Float,
    CorrectedBiases,
}

impl Remedy {
    /// Whether a quantizer can be told to do it.
    pub fn is_expressible(self) -> bool {
        !matches!(self, Self::RescaledBiases | Self::Balance | Self::CorrectedBiases)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recovery {
    /// Of the last step, on the held-out cases.
    pub checks: Vec<Check>,
    pub boardcheck_version: String,
    pub float: Header,
    pub quantized: Header,
    pub max_drop: f64,
    pub allowed: Vec<Allowed>,
    /// How many cases the search saw.
    pub searched: usize,
    /// The ids of those that it did not see, on which every figure is measured.
    pub held_out: Vec<usize>,
    /// How many could not be read.
    pub skipped: usize,
    /// Absent without ground truth.
    pub float_correct: Option<usize>,
    /// Whether the quantized model misses the limit even with nothing rounded.
    pub differs_in_float: bool,
    /// Every part of the model as it was, the most harmful first.
    pub ranking: Vec<Sensitivity>,
    /// The model as it was, and after each change.
    pub steps: Vec<RemedyStep>,
    /// The input and the output, if they have another type or scale now.
    pub ports: Vec<TensorInfo>,
    pub recipe: Option<Promise>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RemedyStep {
    pub remedy: Remedy,
    pub changed: Vec<LayerPart>,
    #[serde(flatten)]
    pub figures: Figures,
}

/// A model's results on the held-out cases, and its costs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Figures {
    pub correct: Option<usize>,
    /// With the float model.
    pub agreeing: usize,
    /// Of the multiply-accumulates.
    pub integer_share: f64,
    /// Those among them that now read or give 16 bits.
    pub sixteen_bit_share: f64,
    pub bytes: usize,
    pub added_conversions: usize,
}

/// What following the recipe should give.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Promise {
    pub quantizer: String,
    #[serde(flatten)]
    pub figures: Figures,
    pub passed: bool,
    /// The model's remedies that the recipe cannot express.
    pub left_out: Vec<Remedy>,
    /// The changed tensors and layers that the float model has no name for.
    pub unnamed: usize,
}

impl Recovery {
    pub fn passed(&self) -> bool {
        self.checks.iter().all(|check| check.passed)
    }
}

impl Storable for Recovery {
    fn fields(&mut self) -> impl Iterator<Item = Field<'_>> {
        self.float.fields().chain(self.quantized.fields()).chain(self.checks.fields())
    }
}
