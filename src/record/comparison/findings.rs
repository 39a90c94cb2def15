//! What the experiments on a model's layers found.

use serde::{Deserialize, Serialize};

/// A tensor of a model, or the weights of the layer that computes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LayerPart {
    /// The operator's index in the file. An input has none.
    pub index: Option<usize>,
    pub operator: String,
    pub name: String,
    pub weights: bool,
}

/// What rounding one part of a model, and nothing else, does to the logits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sensitivity {
    #[serde(flatten)]
    pub part: LayerPart,
    /// Absent if they stay the same.
    pub sqnr_db: Option<f64>,
}

impl Sensitivity {
    /// The SQNR for noise with that `share` of the signal's power.
    pub fn decibels(share: f64) -> Option<f64> {
        (share > 0.0).then(|| -10.0 * share.log10())
    }
}

/// The experiment behind a verdict.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Proof {
    /// What was undone, all at once. The verdict is about the first.
    pub culprits: Vec<Culprit>,
    pub cases: usize,
    /// Before and after: the predictions that differ from the reference's.
    pub flips: [usize; 2],
    /// Before and after: that of the logits.
    pub sqnr_db: [Option<f64>; 2],
}

impl Proof {
    /// For what the traces show without an experiment.
    pub fn of_fact(culprit: Culprit) -> Self {
        Self { culprits: vec![culprit], cases: 0, flips: [0; 2], sqnr_db: [None; 2] }
    }

    pub fn cause(&self) -> DamageCause {
        self.culprits.first().map_or(DamageCause::Unknown, |first| first.cause)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Culprit {
    #[serde(flatten)]
    pub part: LayerPart,
    pub cause: DamageCause,
    /// Its range, and the span of its values when nothing is rounded.
    pub calibrated: Option<[f32; 2]>,
    pub reached: Option<[f32; 2]>,
    /// How many biases are clipped, channels are starved, or cases overflow.
    pub count: usize,
    /// A table's starved columns, or the operators that it has too many.
    pub names: Vec<String>,
    /// The operators that it lacks.
    pub lacking: Vec<String>,
}

/// The layer where the damage starts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Damage {
    /// An index into the pairs.
    pub pair: usize,
    pub cause: DamageCause,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DamageCause {
    NotFinite,
    Float16Overflow,
    Input,
    Clipping,
    CoarseSteps,
    /// Channels or columns of very unlike spread have one scale.
    UnlikeChannels,
    /// The format prescribes the range.
    FixedRange,
    ClippedBiases,
    /// The weights of all channels have one scale.
    WeightScale,
    /// Its bits are too few, whatever its range.
    Rounding,
    /// Rounding is the cause, but that of no few parts.
    Accumulation,
    Padding,
    FlattenOrder,
    Operators,
    Parameters,
    /// Most layers have other weights.
    TrainedApart,
    /// The layer differs in a way that no experiment tells.
    Computation,
    /// The file is sound on the engine.
    Runtime,
    /// Nothing that was undone restores the result.
    #[default]
    Unknown,
}

impl DamageCause {
    /// Whether someone may have made a mistake, so that it is worth telling even while the predictions hold.
    pub fn is_fault(self) -> bool {
        use DamageCause::*;
        !matches!(
            self,
            UnlikeChannels | FixedRange | Rounding | Accumulation | Computation | Unknown
        )
    }
}
