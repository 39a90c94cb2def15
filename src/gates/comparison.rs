//! The gates on a model against a reference.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::verdicts::{Gates, at_least};
use crate::metrics::is_near_chance;
use crate::record::Check;
use crate::record::comparison::{Accuracy, Comparison, FlipKind, Hashes};
use crate::values::fraction;

/// What B must achieve against A to pass.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(default)]
#[command(next_help_heading = "Checks")]
pub struct ComparisonGates {
    /// Fail if B's top-1 accuracy is more than this below A's, such as 0.01 for one point
    #[arg(long, value_name = "FRACTION", value_parser = fraction)]
    pub max_drop: Option<f64>,
    /// Fail if B keeps less than this share of A's top-1 accuracy, such as MLPerf's 0.99
    #[arg(long, value_name = "FRACTION", value_parser = fraction)]
    pub min_relative_accuracy: Option<f64>,
    /// Fail if the sides predict the same class for less than this share of the cases
    #[arg(long, value_name = "FRACTION", value_parser = fraction)]
    pub min_agreement: Option<f64>,
    /// Fail unless every score has the same bytes on both sides
    #[arg(long)]
    pub exact: bool,
}

impl Gates for ComparisonGates {}

impl ComparisonGates {
    fn judge_accuracy(&self) -> bool {
        self.max_drop.or(self.min_relative_accuracy).is_some()
    }

    /// Refuses gates that could not be judged.
    pub fn check_usable(&self, has_labels: bool) -> Result<()> {
        let flag = if self.max_drop.is_some() { "--max-drop" } else { "--min-relative-accuracy" };
        ensure!(
            has_labels || !self.judge_accuracy(),
            "{flag} needs ground truth, and the data has no labels: give --labels FILE, or gate \
             on --min-agreement"
        );
        Ok(())
    }

    /// A verdict for each gate that is set, and a failure for what makes a verdict worthless.
    pub fn judge(&self, comparison: &Comparison) -> Vec<Check> {
        let cases = comparison.cases;
        let mut checks = Vec::new();
        if let count @ 1.. = comparison.count_flips(FlipKind::NotFinite) {
            let message = format!("{count} of {cases} cases have NaN or infinite outputs");
            checks.push(Check::new("finite-outputs", false, message));
        }
        if let Some(Accuracy { a_correct, b_correct, .. }) = comparison.accuracy {
            if self.judge_accuracy()
                && is_near_chance(a_correct as f64 / cases as f64, comparison.a.classes.count)
            {
                let message = format!(
                    "A gets {a_correct} of {cases} right, which is near chance, so B has no \
                     accuracy to keep: find A's preprocessing with `boardcheck diagnose`, or gate \
                     on --min-agreement"
                );
                checks.push(Check::new("reference-accuracy", false, message));
            }
            let counts = format!("{a_correct} to {b_correct} of {cases}");
            if let Some(maximum) = self.max_drop {
                let drop = a_correct.saturating_sub(b_correct) as f64 / cases as f64;
                let passed = drop <= maximum;
                let relation = if passed { "within" } else { "more than" };
                let message = format!(
                    "top-1 accuracy drops by {drop:.4} ({counts}), {relation} the maximum of {maximum}"
                );
                checks.push(Check::new("max-drop", passed, message));
            }
            if let Some(minimum) = self.min_relative_accuracy {
                let kept = if a_correct == 0 { 1.0 } else { b_correct as f64 / a_correct as f64 };
                let figure = format!("relative accuracy {kept:.4} ({counts})");
                checks.push(at_least("min-relative-accuracy", &figure, kept, minimum));
            }
        }
        if let Some(minimum) = self.min_agreement {
            let agreement = comparison.agreement();
            let figure =
                format!("top-1 agreement {agreement:.4} ({} of {cases})", comparison.agreeing);
            checks.push(at_least("min-agreement", &figure, agreement, minimum));
        }
        if self.exact {
            let Hashes { outputs_differ, first_differing, .. } = comparison.hashes;
            let first = first_differing.map(|id| format!(", first case {id}")).unwrap_or_default();
            let message =
                format!("{outputs_differ} of {cases} cases differ in their scores{first}");
            checks.push(Check::new("exact", outputs_differ == 0, message));
        }
        checks
    }
}
