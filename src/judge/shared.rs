//! The gates that `run`, `compare` and `check` all have.

use anyhow::{Result, ensure};
use boardcheck_settings::{
    CONFIDENCE, ITERATIONS, LABELS, MAX_CLASS_DROP, MIN_AGREEMENT, SAMPLE, Setting,
};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::drift::DriftGates;
use super::quality::QualityGates;
use super::skipped::SkipLimit;
use super::verdicts::{Gates, Sample, is_as_accepted};
use crate::dataset::DataKind;
use crate::record::{Check, Header, Record};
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
    /// Refuses these gates, and the `other` flag, if they could not be judged on such a run.
    pub(super) fn check_fits(
        &self,
        header: &Header,
        has_labels: bool,
        other: Option<Setting>,
    ) -> Result<()> {
        let of_drift = self.drift.max_class_drop.map(|_| MAX_CLASS_DROP.to_string());
        let own = self.quality.first_flag().or(of_drift);
        if let Some(flag) = other.map(|other| other.to_string()).or(own.clone()) {
            ensure!(
                has_labels,
                "{flag} needs ground truth, and the data has no labels: give {LABELS} FILE, or \
                 put the images in one folder a class. Without labels, gate on a baseline or on \
                 {MIN_AGREEMENT} with a reference{}",
                header.notes.iter().map(|note| format!("\nnote: {note}")).collect::<String>()
            );
        }
        own.iter().try_for_each(|_| require_every_class(header))?;
        self.quality.check_fits(header)
    }

    pub(super) fn sample(&self, cases: usize, skipped: usize) -> Sample {
        let Self { max_skipped, confidence, .. } = *self;
        Sample { cases, skipped, max_skipped, confidence, is_as_accepted: false }
    }

    /// For gates on `record`, which has been held to its baseline if it has one.
    pub(super) fn sample_of(&self, record: &Record) -> Sample {
        let sample = self.sample(record.cases.len(), record.skipped.len());
        Sample { is_as_accepted: is_as_accepted(record), ..sample }
    }

    /// The verdicts on `record`'s own figures.
    pub fn judge_quality(&self, record: &Record) -> Vec<Check> {
        let mut checks = self.quality.judge(record, self.sample_of(record));
        checks.extend(self.confidence.and_then(|_| copies(record)));
        checks
    }
}

/// Refuses to gate a figure on the first cases of data that is sorted by class.
pub(super) fn require_every_class(header: &Header) -> Result<()> {
    let (left_out, count) = (header.classes_left_out, header.selection.first.unwrap_or_default());
    ensure!(
        left_out == 0,
        "the data is sorted by class or has rare ones, so its first {count} cases leave out {left_out} classes, \
         and a gate on them would pass whatever the model does there: give {SAMPLE} {count} in place of {ITERATIONS}"
    );
    Ok(())
}

/// The failure of a record whose intervals would count copies of a case as further evidence.
fn copies(record: &Record) -> Option<Check> {
    let cases = record.cases.len();
    let counts = record.cases.iter().counts_by(|case| case.source_hash);
    let copies = cases - counts.len();
    let are_too_many = match record.header.data.kind {
        // Rows of few values are alike by chance, but one among many is not a tenth of all.
        DataKind::Table => counts.len() >= 50 && counts.values().any(|count| count * 10 >= cases),
        // Files are alike only by mistake, and real data sets have a few.
        _ => copies * 20 > cases,
    };
    let message = format!(
        "{copies} of {cases} cases are copies of another, which {CONFIDENCE} would count as evidence: remove them"
    );
    are_too_many.then(|| Check::none_allowed("distinct-cases", copies, message))
}
