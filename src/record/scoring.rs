//! How a model's scores are read and kept, and how they become predictions.

use anyhow::{Result, ensure};
use boardcheck_settings::named_choice;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Case, Fault, Prediction, Score, TOP};
use crate::metrics::top_classes;
use crate::values::{fraction, variant};

/// A head of up to this many classes keeps every score.
const MAX_WHOLE_HEAD: usize = 64;
/// A larger head keeps this many of its best.
const KEPT_OF_LARGE_HEAD: usize = 10;

/// How scores become predictions, as the user asked for it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(default)]
#[command(next_help_heading = "Scores")]
pub struct ScoringOptions {
    /// The probability from which the second of two classes, or each of several labels, is
    /// predicted [default: 0.5]. With more classes, a best score below it is "unknown"
    #[arg(long, value_name = "P", value_parser = fraction)]
    pub threshold: Option<f64>,
    /// Score each output as a label of its own [default: if a case has several labels, or none]
    #[arg(long)]
    pub multi_label: bool,
    /// What the scores are [default: told from the model, or from its scores]
    #[arg(long, value_name = "KIND", value_parser = variant::<ScoreKind>())]
    pub score_kind: Option<ScoreKind>,
    /// Choose only among the classes that the data has, as ImageNet-A and Imagenette are scored
    #[arg(long)]
    pub present_classes_only: bool,
    /// Keep every score in the record [default: up to 64 classes, else the ten best]
    #[arg(long)]
    pub all_scores: bool,
    /// Show the threshold that finds this share of a class. Repeatable [default: 90%, 95%, 99%]
    #[arg(long, value_name = "FRACTION", value_parser = fraction)]
    pub at_recall: Vec<f64>,
    /// Show the threshold that fires on at most this share of the other cases. Repeatable
    /// [default: 5%, 1%, 0.1%]
    #[arg(long, value_name = "FRACTION", value_parser = fraction)]
    pub at_false_alarm_rate: Vec<f64>,
}

named_choice! {
    pub enum ScoreKind {
        Probabilities,
        Logits,
    }
}

/// What the model file tells about its output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OutputKind {
    /// A score a class, whose values must tell the rest.
    #[default]
    Scores,
    Probabilities,
    /// One value for the second of two classes, which comes from no sigmoid.
    #[serde(rename = "lone_value")]
    SingleScore,
    /// The index of a class, and no scores.
    Label,
}

/// How a run's scores are read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Scoring {
    /// `multi_label` is also set where the ground truth asked for it.
    #[serde(flatten)]
    pub options: ScoringOptions,
    pub output: OutputKind,
    /// The classes that may be predicted, ascending, unless all may.
    pub among: Option<Vec<usize>>,
}

impl Scoring {
    /// Whether a threshold makes the predictions, so that the best score may not tell them.
    pub fn has_threshold(&self) -> bool {
        self.options.threshold.is_some() || self.options.multi_label
    }

    /// Ranks `scores`, one for each class, and keeps in `case` what later figures need of them.
    pub fn keep(&self, case: &mut Case, scores: &[f32]) {
        if !scores.iter().all(|score| score.is_finite()) {
            case.fault = Some(Fault::NotFinite);
            return;
        }
        let ScoringOptions { all_scores, multi_label, threshold, .. } = self.options;
        let is_whole = scores.len() <= MAX_WHOLE_HEAD || all_scores || multi_label;
        let wanted = if is_whole { TOP } else { KEPT_OF_LARGE_HEAD };
        let mut best = match &self.among {
            None => top_classes(scores, wanted),
            Some(among) => {
                let allowed = among.iter().map(|&class| scores[class]).collect_vec();
                top_classes(&allowed, wanted).into_iter().map(|place| among[place]).collect()
            }
        };
        let mut more = best.split_off(best.len().min(TOP));
        case.top5 = best.iter().map(|&class| Score { class, score: scores[class] }).collect();
        if let Some(label) = case.label.filter(|label| !best.contains(label)) {
            case.label_rank = Some(self.rank(label, scores));
            more.extend((!more.contains(&label)).then_some(label));
        }
        if is_whole {
            case.scores = scores.to_vec();
        } else {
            case.more_scores = more.iter().map(|&class| (class as u32, scores[class])).collect();
            case.log_sum_exp = threshold.map(|_| log_sum_exp(scores));
        }
    }

    fn rank(&self, label: usize, scores: &[f32]) -> u32 {
        let own = scores[label];
        let is_ahead =
            |&class: &usize| scores[class] > own || scores[class] == own && class < label;
        let ahead = match &self.among {
            None => (0..scores.len()).filter(is_ahead).count(),
            Some(among) => among.iter().copied().filter(is_ahead).count(),
        };
        ahead as u32 + 1
    }
}

/// With `libm`, whose results are the same on every machine.
fn log_sum_exp(scores: &[f32]) -> f64 {
    let most = f64::from(scores.iter().copied().fold(f32::MIN, f32::max));
    most + libm::log(scores.iter().map(|&score| libm::exp(f64::from(score) - most)).sum())
}

/// What one record's scores mean.
#[derive(Clone, Copy, Debug)]
pub struct ScoreScale {
    /// Absent if the model gives only a label.
    pub kind: Option<ScoreKind>,
    pub threshold: f64,
    /// Of the output's quantization, or zero.
    pub step: f32,
    classes: usize,
    multi_label: bool,
}

/// Two classes nearly tie if one is at most this many times as likely as the other.
const NEAR_ODDS: f32 = 1.25;

impl ScoreScale {
    /// The probability that `case` is of `class`. In 32 bits, so that 0.7 reaches a threshold of 0.7.
    pub fn probability(&self, case: &Case, class: usize) -> Option<f32> {
        let score = case.score_of(class)?;
        let log_odds = match self.kind? {
            ScoreKind::Probabilities => return Some(score),
            ScoreKind::Logits if self.is_detector() => self.evidence(case, class)?,
            ScoreKind::Logits => {
                let whole = || (!case.scores.is_empty()).then(|| log_sum_exp(&case.scores));
                return Some(libm::exp(f64::from(score) - case.log_sum_exp.or_else(whole)?) as f32);
            }
        };
        Some((1.0 / (1.0 + libm::exp(-log_odds))) as f32)
    }

    /// Whether each case is or is not of a class, by a threshold on one probability.
    pub fn is_detector(&self) -> bool {
        self.kind.is_some() && (self.multi_label || self.classes == 2)
    }

    /// Orders a detector's cases as [`Self::probability`] does, without the ties that a sigmoid
    /// makes of large logits.
    pub fn evidence(&self, case: &Case, class: usize) -> Option<f64> {
        let score = |class| case.score_of(class).map(f64::from);
        match self.kind? {
            ScoreKind::Logits if !self.multi_label => Some(score(class)? - score(1 - class)?),
            _ => score(class),
        }
    }

    /// How many times as likely the score `high` is as the score `low`.
    pub fn odds(&self, high: f32, low: f32) -> f32 {
        match self.kind {
            _ if high == low => 1.0,
            Some(ScoreKind::Logits) => (high - low).exp(),
            _ => high / low,
        }
    }

    pub fn is_one_step(&self, distance: f32) -> bool {
        distance < 1.5 * self.step
    }

    /// Whether rounding could put the score `low` above the score `high`.
    pub fn is_near_tie(&self, high: f32, low: f32) -> bool {
        self.odds(high, low) <= NEAR_ODDS || self.is_one_step(high - low)
    }

    /// Whether rounding could put `probability` on the other side of the threshold.
    pub fn is_near_threshold(&self, probability: f32) -> bool {
        let (found, threshold) = (probability, self.threshold as f32);
        let ratio = found * (1.0 - threshold) / (threshold * (1.0 - found));
        let is_direct = self.kind == Some(ScoreKind::Probabilities);
        (1.0 / NEAR_ODDS..=NEAR_ODDS).contains(&ratio)
            || is_direct && self.is_one_step((found - threshold).abs())
    }

    fn decide(&self, case: &Case) -> Option<Prediction> {
        let best = case.best_class()?;
        let fires = |class: &usize| {
            self.probability(case, *class).is_some_and(|found| found >= self.threshold as f32)
        };
        Some(match self.classes {
            count if self.multi_label => Prediction::Labels((0..count).filter(fires).collect()),
            2 => Prediction::Class(usize::from(fires(&1))),
            _ if fires(&best) => Prediction::Class(best),
            _ => Prediction::Unknown,
        })
    }
}

impl super::Record {
    pub fn scale(&self) -> ScoreScale {
        let header = &self.header;
        let options = &header.scoring.options;
        let step = header.model.step();
        let kind = match header.scoring.output {
            OutputKind::Label => None,
            _ if options.score_kind.is_some() => options.score_kind,
            OutputKind::Probabilities => Some(ScoreKind::Probabilities),
            _ if self.looks_like_probabilities(step) => Some(ScoreKind::Probabilities),
            _ => Some(ScoreKind::Logits),
        };
        let (classes, threshold) = (header.classes.count, options.threshold.unwrap_or(0.5));
        ScoreScale { kind, threshold, step, classes, multi_label: options.multi_label }
    }

    /// For figures that only describe the scores. Where a prediction depends on their kind, that was
    /// settled before the run. Logits leave the range from 0 to 1 within a few cases. With fewer,
    /// their sum must tell.
    fn looks_like_probabilities(&self, step: f32) -> bool {
        const ENOUGH_CASES: usize = 8;
        let is_enough = self.cases.len() >= ENOUGH_CASES || self.is_multi_label();
        self.cases.iter().filter(|case| !case.top5.is_empty()).all(|case| {
            let scores = case.known_scores();
            let excess = scores.iter().map(|score| score.1).sum::<f32>() - 1.0;
            let error =
                if scores.len() == self.header.classes.count { excess.abs() } else { excess };
            // Rounding can push a probability just past either end.
            scores.iter().all(|score| (-0.001..1.01).contains(&score.1))
                && (is_enough || error <= 0.01 + step * scores.len() as f32)
        })
    }

    /// Earlier releases did not store how they read a single score, but the first class's score shows it.
    pub(super) fn settle_earlier_release(&mut self) {
        let scoring = &mut self.header.scoring;
        if scoring.output == OutputKind::SingleScore {
            let is_logit =
                self.cases.iter().all(|case| case.scores.first().is_none_or(|&first| first == 0.0));
            let kind = if is_logit { ScoreKind::Logits } else { ScoreKind::Probabilities };
            scoring.options.score_kind.get_or_insert(kind);
        }
    }

    /// Makes the predictions that a threshold decides.
    pub fn apply_threshold(&mut self) {
        if self.header.scoring.has_threshold() {
            let scale = self.scale();
            self.cases.iter_mut().for_each(|case| case.decision = scale.decide(case));
        }
    }

    /// Makes the predictions again, as a run with this threshold would have.
    pub fn set_threshold(&mut self, threshold: f64) -> Result<()> {
        let scale = self.scale();
        let is_known = |case: &Case| {
            case.best_class().is_none_or(|best| scale.probability(case, best).is_some())
        };
        ensure!(
            self.cases.iter().all(is_known),
            "it keeps too few scores to tell probabilities: give the model in its place"
        );
        self.header.scoring.options.threshold = Some(threshold);
        self.apply_threshold();
        Ok(())
    }
}
