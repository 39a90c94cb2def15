//! What a comparison holds about the two graphs' intermediate tensors.

use serde::{Deserialize, Serialize};

use crate::metrics::Deviation;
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
    /// The index of the pair with the steepest fall past the first layer, or else of the noisiest.
    /// Absent if no pair has an error.
    pub weakest: Option<usize>,
}

/// A tensor of A's and its partner in B.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
}

/// One graph's tensor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LayerSide {
    pub name: String,
    pub operator: String,
    pub shape: Vec<usize>,
    /// For a quantized tensor that has a partner.
    pub range: Option<RangeUse>,
}

/// How two tensors were found to be partners.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PairedBy {
    Name,
    Structure,
}

/// Absolute errors in quantization steps.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepError {
    pub mean: f64,
    pub max: f64,
}

/// How an 8-bit tensor's values fill its range.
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
    Accumulation,
}

impl DamageCause {
    /// A sentence that says what to look at.
    pub fn explanation(self) -> &'static str {
        match self {
            Self::NotFinite => "It has values that are NaN or infinite.",
            Self::Input => "The inputs differ already: check each side's preprocessing.",
            Self::Clipping => {
                "Most of the error is in saturated values: its range is too narrow. Calibrate on \
                 data like these."
            }
            Self::CoarseSteps => {
                "For these values its steps are too coarse: check its scale, and look for \
                 outliers in the calibration data."
            }
            Self::Parameters => {
                "Neither saturation nor rounding explains the error: its weights or scales \
                 differ."
            }
            Self::Accumulation => {
                "No single layer is at fault: small errors have added up by here."
            }
        }
    }
}

impl LayerPair {
    /// B's range, else A's.
    pub fn range(&self) -> Option<RangeUse> {
        self.b.range.or(self.a.range)
    }
}
