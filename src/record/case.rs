//! What a record holds for each test case.

use serde::{Deserialize, Serialize};

use super::Hash;

/// How many of a case's best classes are kept.
pub const TOP: usize = 5;

/// One case's result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Case {
    pub id: usize,
    pub name: String,
    /// The ground truth, as a class index.
    pub label: Option<usize>,
    /// The validation file's prediction.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expected: Option<usize>,
    /// Best first. Empty if a score is not finite.
    pub top5: Vec<Score>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<Fault>,
    /// Of the case as it is stored.
    pub source_hash: Hash,
    /// Of the case's share of the input tensor.
    pub input_hash: Hash,
    /// Of the scores as the model wrote them.
    pub output_hash: Hash,
    /// The inference alone. The cases of a batch share its time equally.
    pub time_ms: f64,
}

/// A class and its dequantized score.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Score {
    pub class: usize,
    pub score: f32,
}

/// Something wrong with a case's output, whatever its label.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    /// A score is NaN or infinite.
    NotFinite,
    /// The model's label output names this class, whose score is not the highest.
    LabelOutput(usize),
}

/// A case that could not be read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Skipped {
    pub id: usize,
    pub name: String,
    pub reason: String,
}

impl Case {
    /// The first maximum of the scores, if they are all finite.
    pub fn prediction(&self) -> Option<usize> {
        self.top5.first().map(|best| best.class)
    }

    /// How far the best score is above the second.
    pub fn margin(&self) -> Option<f32> {
        Some(self.top5.first()?.score - self.top5.get(1)?.score)
    }

    /// The score of `class`, if it is among the best.
    pub fn score_of(&self, class: usize) -> Option<f32> {
        self.top5.iter().find(|score| score.class == class).map(|score| score.score)
    }

    /// Whether the label is among the `count` best classes.
    pub fn is_in_top(&self, count: usize) -> bool {
        self.top5.iter().take(count).any(|score| Some(score.class) == self.label)
    }

    /// Whether the prediction is the label. Every figure and gate goes by this.
    pub fn is_correct(&self) -> bool {
        self.is_in_top(1)
    }

    /// Whether the case has a label and the prediction is not that.
    pub fn misses_label(&self) -> bool {
        self.label.is_some() && !self.is_correct()
    }

    /// Whether a validation file expects another prediction.
    pub fn misses_expected(&self) -> bool {
        self.expected.is_some() && self.expected != self.prediction()
    }
}
