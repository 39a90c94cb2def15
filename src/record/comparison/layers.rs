//! What a comparison holds about the two graphs' intermediate tensors.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Damage, LayerPart, Proof, Sensitivity};
use crate::metrics::{Deviation, ErrorSums};
use crate::model::edit::ClippedBiases;
use crate::quant::Quantization;

/// The two graphs, layer by layer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Layers {
    /// How many of the cases were traced. Earlier releases traced all.
    #[serde(default)]
    pub cases: Option<usize>,
    /// In A's running order, from the input on.
    pub pairs: Vec<LayerPair>,
    pub only_a: Vec<LayerSide>,
    pub only_b: Vec<LayerSide>,
    /// Absent if no layer is damaged.
    pub damage: Option<Damage>,
    /// The experiment that shows the damage's cause.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proof: Option<Proof>,
    /// Every part of the quantized model, the most harmful first.
    #[serde(default)]
    pub ranking: Vec<Sensitivity>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clipped_biases: Vec<ClippedBiases>,
    /// The index of the pair with the lowest SQNR. Absent if no pair has an error.
    pub weakest: Option<usize>,
    /// Whether both sides' pixels were scaled to a calibrated range that is not 0 to 1.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub scaled_by_calibration: bool,
    /// Whether they were scaled to 0 to 1, although the calibrated 0 to 255 may be right.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub input_range_is_open: bool,
}

/// A tensor of A's and its partner in B.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LayerPair {
    pub a: LayerSide,
    pub b: LayerSide,
    pub paired_by: PairedBy,
    /// Whether one has its channels first and the other last.
    pub transposed: bool,
    #[serde(flatten)]
    pub deviation: Deviation,
    /// How far the SQNR lies below that of the noisiest pair that this one is computed from.
    /// Levels above 40 dB count as 40.
    pub fall_db: f64,
    /// In steps of B's quantization, else of A's. Absent between two float tensors.
    pub steps: Option<StepError>,
    /// For a quantized tensor.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub calibration: Option<Calibration>,
    /// The error that the layer adds to what it inherits. Absent if it could not be run alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub own: Option<Isolated>,
    /// What that error alone does to the logits. Measured for the most harmful layers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at_output: Option<Isolated>,
}

/// A quantized tensor's range against the values that the other model has there.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Calibration {
    pub calibrated: [f32; 2],
    pub reached: [f32; 2],
    /// Of those values, once they are rounded and clipped to the range. Absent if none changes.
    pub sqnr_db: Option<f64>,
    pub fit: RangeFit,
}

/// Whether a calibrated range is found to be a cause of the damage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum RangeFit {
    #[strum(serialize = "fits")]
    Fits,
    #[strum(serialize = "too narrow")]
    TooNarrow,
    #[strum(serialize = "too wide")]
    TooWide,
}

/// An error that was measured apart from all others.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Isolated {
    /// Absent if there is no error.
    pub sqnr_db: Option<f64>,
}

impl Isolated {
    /// `None` without values, or with some that are not finite.
    pub fn of(sums: &ErrorSums) -> Option<Self> {
        sums.deviation().filter(|all| all.not_finite == 0).map(|all| Self { sqnr_db: all.sqnr_db })
    }
}

/// One graph's tensor.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LayerSide {
    pub name: String,
    pub operator: String,
    /// The operator's index in the file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub index: Option<usize>,
    pub shape: Vec<usize>,
    /// For a quantized tensor that has a partner.
    pub range: Option<RangeUse>,
}

/// How two tensors were found to be partners.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PairedBy {
    #[default]
    Name,
    Structure,
}

/// Absolute errors in quantization steps.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepError {
    pub mean: f64,
    pub max: f64,
}

/// How a quantized tensor's values fill its range.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RangeUse {
    #[serde(flatten)]
    pub quantization: Quantization,
    /// The share of the values at an end of the range. An end that stands for zero does not count.
    pub saturated: f64,
    /// The share of the range between the lowest and the highest value seen.
    pub used: f64,
}

impl Layers {
    /// The ranking, or for a model that has none, the layers whose own error was followed.
    pub fn effects(&self) -> Vec<Sensitivity> {
        let followed = self.pairs.iter().filter_map(|pair| Some((pair, pair.at_output?.sqnr_db?)));
        let followed = followed.sorted_by(|a, b| a.1.total_cmp(&b.1));
        let followed =
            followed.map(|(pair, level)| Sensitivity { part: pair.b.part(), sqnr_db: Some(level) });
        if self.ranking.is_empty() { followed.collect() } else { self.ranking.clone() }
    }
}

impl LayerSide {
    pub fn part(&self) -> LayerPart {
        let Self { index, operator, name, .. } = self.clone();
        LayerPart { index, operator, name, weights: false }
    }
}

impl LayerPair {
    /// B's range, else A's.
    pub fn range(&self) -> Option<RangeUse> {
        self.b.range.or(self.a.range)
    }
}
