//! The gates that `run`, `compare` and `check` all have.

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::drift::DriftGates;
use super::quality::QualityGates;
use super::skipped::{SkipLimit, Skips};
use super::verdicts::{Gates, Sample};
use crate::record::{Check, Record};
use crate::values::fraction;

/// Gates that mean the same in every command, and the rules for judging all gates.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(default)]
#[command(next_help_heading = "Checks")]
pub struct SharedGates {
    #[command(flatten)]
    #[serde(flatten)]
    pub quality: QualityGates,
    #[command(flatten)]
    #[serde(flatten)]
    pub drift: DriftGates,
    /// Let --skip-unreadable leave out up to N cases, or N% of them [default: each counts against
    /// every gate]
    #[arg(long, value_name = "N")]
    pub max_skipped: Option<SkipLimit>,
    /// Pass a gate only if its whole interval at this level does, such as 0.95
    #[arg(long, value_name = "LEVEL", value_parser = confidence)]
    pub confidence: Option<f64>,
}

fn confidence(text: &str) -> Result<f64, &'static str> {
    let level = fraction(text).ok().filter(|level| (0.5..1.0).contains(level));
    level.ok_or("give a level from 0.5 to below 1, such as 0.95")
}

impl Gates for SharedGates {}

impl SharedGates {
    /// Refuses these gates, and the `other` flag, if they need labels that the data lacks.
    pub(super) fn check_labels(&self, has_labels: bool, other: Option<&str>) -> Result<()> {
        let own = self.quality.first_flag();
        let class_drop = self.drift.max_class_drop.map(|_| "--max-class-drop");
        match other.or(own.as_deref()).or(class_drop) {
            Some(flag) if !has_labels => bail!(
                "{flag} needs ground truth, and the data has no labels: give --labels FILE, or \
                 put the images in one folder a class"
            ),
            _ => Ok(()),
        }
    }

    pub(super) fn sample(&self, cases: usize) -> Sample {
        Sample { cases, confidence: self.confidence }
    }

    pub(super) fn skips(&self, skipped: usize, cases: usize) -> Skips {
        Skips { skipped, cases, limit: self.max_skipped }
    }

    /// The verdicts on `record`'s own figures.
    pub fn judge_quality(&self, record: &Record) -> Vec<Check> {
        let cases = record.cases.len();
        self.quality.judge(record, self.sample(cases), self.skips(record.skipped.len(), cases))
    }
}

/// The failure of a run whose figures tell only of a wrong guess at its normalization.
pub fn guessed_normalization(record: &Record) -> Option<Check> {
    let message = format!(
        "all {} cases got class {} under a normalization that was only guessed ({}), so the run \
         tells nothing of the model: state the normalization, or find it with `boardcheck diagnose`",
        record.cases.len(),
        record.header.classes.describe(record.collapsed_class()?),
        record.header.preprocessing
    );
    Some(Check::new(Check::NORMALIZATION, false, message))
}
