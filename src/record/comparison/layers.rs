//! What a comparison holds about the two graphs' intermediate tensors.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::metrics::{Deviation, ErrorSums};
use crate::quant::Quantization;

/// The two graphs, layer by layer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layers {
    /// In A's running order, from the input on.
    pub pairs: Vec<LayerPair>,
    pub only_a: Vec<LayerSide>,
    pub only_b: Vec<LayerSide>,
    /// Absent if no layer is damaged.
    pub damage: Option<Damage>,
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
    /// What that error alone does to the logits. Measured for the layers with the most.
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

/// Whether a calibrated range harms its tensor.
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

/// The layer where the damage starts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Damage {
    /// An index into [`Layers::pairs`].
    pub pair: usize,
    pub cause: DamageCause,
}

/// What the figures of a damaged layer point to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DamageCause {
    NotFinite,
    Input,
    Clipping,
    CoarseSteps,
    Parameters,
    /// Most layers have other weights, from the first on.
    TrainedApart,
    Accumulation,
}

impl DamageCause {
    /// A sentence that says what to look at.
    pub fn explanation(self) -> &'static str {
        match self {
            Self::NotFinite => "It has values that are NaN or infinite.",
            Self::Input => "The inputs differ already: check each side's preprocessing.",
            Self::Clipping => {
                "The calibration is at fault: its range is too narrow, so values are clipped. \
                 Calibrate on more data like these, scaled as they are here."
            }
            Self::CoarseSteps => {
                "The calibration is at fault: its range is too wide, so its steps are too coarse. \
                 Calibrate on data that are scaled as these are, and leave out outliers."
            }
            Self::Parameters => {
                "Neither saturation nor rounding explains the error: its weights or scales \
                 differ. If both come from one model, quantize this layer's weights per channel, \
                 or keep it in float."
            }
            Self::TrainedApart => {
                "Most layers have other weights, so the two were trained or fine-tuned apart, and \
                 no one layer is at fault. Compare each with the float model that it was made from."
            }
            Self::Accumulation => {
                "No single layer is at fault: small errors have added up by here."
            }
        }
    }
}

impl Layers {
    /// The pairs that would gain most from staying in float, the best first, each with the SQNR
    /// that its own error alone leaves in the logits.
    pub fn by_gain(&self) -> Vec<(&LayerPair, f64)> {
        let followed = self.pairs.iter().filter_map(|pair| Some((pair, pair.at_output?.sqnr_db?)));
        followed.sorted_by(|a, b| a.1.total_cmp(&b.1)).collect()
    }
}

impl LayerPair {
    /// B's range, else A's.
    pub fn range(&self) -> Option<RangeUse> {
        self.b.range.or(self.a.range)
    }
}
