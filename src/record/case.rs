//! What a record holds for each test case.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::Hash;

/// How many of a case's best classes are shown.
pub const TOP: usize = 5;

/// One case's result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Case {
    pub id: usize,
    pub name: String,
    /// The ground truth, as a class index.
    pub label: Option<usize>,
    /// The ground truth of multi-label data, ascending. `label` is then absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub labels: Option<Vec<usize>>,
    /// The validation file's prediction.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expected: Option<usize>,
    /// The baseline's result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accepted: Option<Box<Accepted>>,
    /// The prediction, where a threshold makes it and not the first maximum.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decision: Option<Prediction>,
    /// Best first. Empty if a score is not finite.
    pub top5: Vec<Score>,
    /// Every class's score. Empty for a large head, and in the first records.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scores: Vec<f32>,
    /// Of a large head: the classes next after `top5` and the label, with their scores.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub more_scores: Vec<(u32, f32)>,
    /// Of a large head under a threshold: the logarithm of the softmax's denominator.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_sum_exp: Option<f64>,
    /// The label's place among the scores, from 1, if it is not in `top5`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub label_rank: Option<u32>,
    /// The largest distance from the output that the data expects, if it expects one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_error: Option<f32>,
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

/// What a model says of a case, or what it should say.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Prediction {
    Class(usize),
    /// No class reaches the threshold.
    Unknown,
    /// Of a multi-label model, ascending.
    Labels(Vec<usize>),
}

/// What a baseline holds for a case.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Accepted {
    pub predicted: Prediction,
    /// As [`Case::known_scores`] gave them.
    pub scores: Vec<(usize, f32)>,
}

/// Something wrong with a case's output, whatever its label.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    /// A score is NaN or infinite.
    NotFinite,
    /// The model's label output names this class, whose score is not the highest.
    LabelOutput(usize),
    /// The output is not the one that the data expects.
    UnexpectedOutput,
}

/// A case that could not be read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Skipped {
    pub id: usize,
    pub name: String,
    pub reason: String,
}

/// The cases that ran a second time, in another order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repeats {
    pub cases: usize,
    /// The ids of those that then got another answer.
    pub differing: Vec<usize>,
}

impl Accepted {
    pub fn score_of(&self, class: usize) -> Option<f32> {
        self.scores.iter().find(|score| score.0 == class).map(|score| score.1)
    }
}

impl Prediction {
    pub fn classes(&self) -> &[usize] {
        match self {
            Self::Class(class) => std::slice::from_ref(class),
            Self::Unknown => &[],
            Self::Labels(classes) => classes,
        }
    }
}

impl Case {
    /// What the model says, if all scores are finite.
    pub fn predicted(&self) -> Option<Prediction> {
        self.decision.clone().or_else(|| self.best_class().map(Prediction::Class))
    }

    /// What the model should say, if the data has labels.
    pub fn truth(&self) -> Option<Prediction> {
        self.labels.clone().map(Prediction::Labels).or(self.label.map(Prediction::Class))
    }

    /// What the baseline or the validation file says.
    pub fn predicted_before(&self) -> Option<Prediction> {
        let accepted = self.accepted.as_ref().map(|accepted| accepted.predicted.clone());
        accepted.or(self.expected.map(Prediction::Class))
    }

    /// The first maximum of the scores, if they are all finite.
    pub fn best_class(&self) -> Option<usize> {
        self.top5.first().map(|best| best.class)
    }

    /// The one class that is predicted. Of several labels, it is the best.
    pub fn prediction(&self) -> Option<usize> {
        self.validation_class().filter(|_| self.decision != Some(Prediction::Unknown))
    }

    /// The class for a validation file, which has no way to say "unknown".
    pub fn validation_class(&self) -> Option<usize> {
        match self.decision {
            Some(Prediction::Class(class)) => Some(class),
            _ => self.best_class(),
        }
    }

    /// How far the best score is above the second.
    pub fn margin(&self) -> Option<f32> {
        Some(self.top5.first()?.score - self.top5.get(1)?.score)
    }

    /// The score of `class`, if it was kept.
    pub fn score_of(&self, class: usize) -> Option<f32> {
        let kept = || self.best_scores().find(|score| score.0 == class).map(|score| score.1);
        self.scores.get(class).copied().or_else(kept)
    }

    /// Every score that was kept, in the order of the classes.
    pub fn known_scores(&self) -> Vec<(usize, f32)> {
        match self.scores.is_empty() {
            true => self.best_scores().sorted_by_key(|score| score.0).collect(),
            false => self.scores.iter().copied().enumerate().collect(),
        }
    }

    fn best_scores(&self) -> impl Iterator<Item = (usize, f32)> {
        let more = self.more_scores.iter().map(|&(class, score)| (class as usize, score));
        self.top5.iter().map(|best| (best.class, best.score)).chain(more)
    }

    /// Whether the label is among the `count` best classes. For one, that is [`Self::is_correct`].
    pub fn is_in_top(&self, count: usize) -> bool {
        match self.label_rank {
            _ if count == 1 => self.is_correct(),
            Some(rank) => rank as usize <= count,
            None => self.top5.iter().take(count).any(|score| Some(score.class) == self.label),
        }
    }

    /// Whether the prediction is the ground truth. Every figure and gate goes by this.
    pub fn is_correct(&self) -> bool {
        self.truth().is_some_and(|truth| Some(truth) == self.predicted())
    }

    /// Whether the case has ground truth and the prediction is not that.
    pub fn misses_label(&self) -> bool {
        (self.label.is_some() || self.labels.is_some()) && !self.is_correct()
    }

    /// Whether a validation file expects another prediction.
    pub fn misses_expected(&self) -> bool {
        self.expected.is_some() && self.expected != self.validation_class()
    }

    /// Whether the prediction is not the baseline's or the validation file's.
    pub fn has_changed(&self) -> bool {
        match &self.accepted {
            Some(accepted) => Some(&accepted.predicted) != self.predicted().as_ref(),
            None => self.misses_expected(),
        }
    }

    /// Whether the baseline's or the validation file's prediction is the ground truth.
    pub fn was_correct(&self) -> bool {
        match self.has_changed() {
            true => self.truth().is_some_and(|truth| Some(truth) == self.predicted_before()),
            false => self.is_correct(),
        }
    }

    /// Every class index that the case holds.
    pub(super) fn named_classes(&self) -> Vec<usize> {
        let predictions = [self.truth(), self.predicted(), self.predicted_before()];
        let predicted = predictions.iter().flatten().flat_map(Prediction::classes).copied();
        predicted.chain(self.best_scores().map(|score| score.0)).chain(self.expected).collect()
    }
}
