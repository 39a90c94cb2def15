//! The gates on how far classes and scores move from a reference or a baseline.

use boardcheck_settings::ALL_SCORES;
use serde::{Deserialize, Serialize};

use super::verdicts::{Gates, Sample, at_most, unjudged, worst_of};
use crate::metrics::{ErrorSums, Estimate};
use crate::record::comparison::ClassChange;
use crate::record::{Case, Check, ClassList, Record};
use crate::values::{fraction, not_negative};

/// How far a model may move from the reference of a comparison, or else from a baseline.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(default)]
#[command(next_help_heading = "Checks")]
pub struct DriftGates {
    /// Fail if any class's recall is more than this below the reference's or the baseline's
    #[arg(long, value_name = "FRACTION", value_parser = fraction)]
    pub max_class_drop: Option<f64>,
    /// Fail if any dequantized score is further than this from the reference's or the baseline's
    #[arg(long, value_name = "DISTANCE", value_parser = not_negative)]
    pub max_score_error: Option<f64>,
}

/// How far a model has moved.
#[derive(Clone, Debug, Default)]
pub struct Drift {
    /// Every class that has cases.
    pub classes: Vec<ClassChange>,
    /// The largest among the scores that both sides keep.
    pub score_error: Option<f64>,
    /// Whether no score that was not kept can be further off.
    pub covers_all_scores: bool,
}

impl Drift {
    /// From the baseline, or else from the validation file and the outputs that the data expects.
    pub(super) fn of(record: &Record) -> Self {
        let (mut sums, mut covers_all_scores) = (ErrorSums::default(), true);
        for case in &record.cases {
            let Some(accepted) = &case.accepted else { continue };
            let pair = |&(class, score): &(usize, f32)| Some((score, case.score_of(class)?));
            let known = accepted.scores.iter().filter_map(pair);
            covers_all_scores &= known.clone().count() == record.header.classes.count
                || accepted.scores == case.known_scores();
            sums.add(&ErrorSums::of(known));
        }
        let errors = record.cases.iter().filter_map(|case| case.output_error.map(f64::from));
        let from_baseline = sums.deviation().map(|deviation| deviation.max_error);
        Self {
            classes: ClassChange::since_accepted(&record.cases),
            score_error: errors.chain(from_baseline).max_by(f64::total_cmp),
            covers_all_scores,
        }
    }

    /// Whether `case` has anything to be held to.
    pub(super) fn has_reference(case: &Case) -> bool {
        case.predicted_before().is_some() || case.output_error.is_some()
    }
}

impl Gates for DriftGates {}

impl DriftGates {
    pub(super) fn judge(&self, drift: &Drift, classes: &ClassList, sample: Sample) -> Vec<Check> {
        let class_drop = self.max_class_drop.map(|limit| {
            let checks = drift.classes.iter().filter_map(|change| {
                let ClassChange { class, cases, gained, lost, .. } = *change;
                let figure = format!("recall of class {}", classes.describe(class));
                let counts =
                    format!(" ({} to {} of {cases})", change.a_correct?, change.b_correct?);
                let estimate = Estimate::Drop { gained, lost, cases };
                Some(sample.drops_at_most("max-class-drop", [&figure, &counts], &estimate, limit))
            });
            worst_of(checks.collect()).unwrap_or_else(|| {
                unjudged("max-class-drop", limit, "no labelled case has an earlier prediction")
            })
        });
        let error = self.max_score_error.map(|limit| score_error(drift, limit));
        class_drop.into_iter().chain(error).collect()
    }
}

fn score_error(drift: &Drift, limit: f64) -> Check {
    const NAME: &str = "max-score-error";
    let Some(error) = drift.score_error else {
        return unjudged(NAME, limit, "there are no scores to compare");
    };
    let mut check =
        at_most(NAME, &format!("the largest score error, {},", error as f32), error, limit);
    if check.passed && !drift.covers_all_scores {
        check.passed = false;
        check.message += &format!(
            ", but only the best scores were kept, and the others may be further \
                          off: run both sides with {ALL_SCORES}"
        );
    }
    check
}
