//! The gates on a model against a reference.

use anyhow::Result;
use boardcheck_settings::{MAX_DROP, MIN_AGREEMENT, MIN_RELATIVE_ACCURACY, Setting};
use serde::{Deserialize, Serialize};

use crate::judge::RunGates;
use crate::judge::drift::Drift;
use crate::judge::shared::{SharedGates, require_every_class};
use crate::judge::verdicts::{Gates, ROUNDING_ADVICE, Sample};
use crate::metrics::{Estimate, is_near_chance};
use crate::record::comparison::{Accuracy, Comparison, FlipKind, Hashes, Proof};
use crate::record::{Check, Header};
use crate::values::fraction;

/// What B must achieve against A to pass.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
pub struct ComparisonGates {
    #[command(flatten)]
    #[serde(flatten)]
    pub change: ChangeGates,
    #[command(flatten)]
    #[serde(flatten)]
    pub shared: SharedGates,
}

/// The gates that need a reference.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(default)]
#[command(next_help_heading = "Checks")]
pub struct ChangeGates {
    /// Fail if B's top-1 accuracy is more than this below A's, such as 0.01 or 1% for one point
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
impl Gates for ChangeGates {}

impl ComparisonGates {
    /// Takes from the gates of B's `run` those that need a reference, and the rules for judging.
    pub fn beside(change: ChangeGates, run: &mut RunGates) -> Self {
        let drift = std::mem::take(&mut run.shared.drift);
        let shared = SharedGates { drift, quality: Default::default(), ..run.shared.clone() };
        Self { change, shared }
    }

    fn accuracy_flag(&self) -> Option<Setting<'static>> {
        let relative = self.change.min_relative_accuracy.map(|_| MIN_RELATIVE_ACCURACY);
        self.change.max_drop.map(|_| MAX_DROP).or(relative)
    }

    /// Refuses gates that could not be judged on such sides.
    pub fn check_fits(&self, [a, b]: [&Header; 2]) -> Result<()> {
        let has_labels = a.data.labels.or(b.data.labels).is_some();
        if self.accuracy_flag().is_some() || self.change.min_agreement.is_some() {
            require_every_class(b)?;
        }
        self.shared.check_fits(b, has_labels, self.accuracy_flag())
    }

    /// A verdict for each gate between the sides, and a failure for what makes a verdict worthless.
    pub fn judge(
        &self,
        comparison: &Comparison,
        drift: &Drift,
        is_as_accepted: bool,
    ) -> Vec<Check> {
        let sample = self.shared.sample(comparison.cases, comparison.skipped);
        let sample = Sample { is_as_accepted, ..sample };
        let mut checks = Vec::new();
        if let Some(accuracy) = comparison.accuracy {
            checks.extend(self.reference_accuracy(comparison, accuracy));
            checks.extend(self.accuracy(comparison, accuracy, sample));
        }
        checks.extend(self.change.min_agreement.map(|limit| agreement(comparison, limit, sample)));
        let drifts = self.shared.drift.judge(drift, &comparison.a.classes, sample);
        let others = self.change.exact.then(|| exact(comparison)).into_iter().chain(drifts);
        checks.extend(others.map(|check| sample.unless_skipped(check)));
        checks.extend(sample.judge_skipped());
        checks
    }

    fn reference_accuracy(&self, comparison: &Comparison, accuracy: Accuracy) -> Option<Check> {
        let (correct, cases, a) = (accuracy.a_correct, comparison.cases, &comparison.a);
        let is_asked = self.accuracy_flag().is_some() || self.shared.drift.max_class_drop.is_some();
        // A threshold may give up accuracy on purpose.
        let is_worthless = match a.scoring.has_threshold() {
            true => correct == 0,
            false => is_near_chance(correct as f64 / cases as f64, a.classes.count),
        };
        let message = format!(
            "A gets {correct} of {cases} right, which is near chance, so B has no accuracy to \
             keep: find A's preprocessing with `boardcheck diagnose`, or gate on {MIN_AGREEMENT}"
        );
        (is_asked && is_worthless).then(|| Check::new("reference-accuracy", false, message))
    }

    fn accuracy(&self, comparison: &Comparison, accuracy: Accuracy, sample: Sample) -> Vec<Check> {
        let Accuracy { a_correct, b_correct, gained, lost, .. } = accuracy;
        // A skipped case is taken to be one that only A gets right.
        let [correct, lost, cases] =
            [a_correct, lost, comparison.cases].map(|count| count + sample.misses());
        let counts = format!(" ({correct} to {b_correct} of {cases})");
        let drop = self.change.max_drop.map(|limit| {
            let words = [&*comparison.a.accuracy_name(1), &counts];
            sample.drops_at_most("max-drop", words, &Estimate::Drop { gained, lost, cases }, limit)
        });
        let kept = self.change.min_relative_accuracy.map(|limit| {
            let estimate = Estimate::Kept { gained, lost, cases, correct };
            let words = ["relative accuracy", &counts];
            sample.at_least("min-relative-accuracy", words, &estimate, limit)
        });
        drop.into_iter().chain(kept).map(|check| sample.noting_misses(check)).collect()
    }
}

fn agreement(comparison: &Comparison, limit: f64, sample: Sample) -> Check {
    let (hits, trials) = (comparison.agreeing, comparison.cases + sample.misses());
    let words = ["top-1 agreement", &format!(" ({hits} of {trials})")];
    let estimate = Estimate::Share { hits, trials };
    let mut check = sample.noting_misses(sample.at_least("min-agreement", words, &estimate, limit));
    if let Some(only) = comparison.only_prediction.as_ref().filter(|_| check.passed) {
        check.passed = false;
        check.message = format!(
            "A gives every case one class, {}, so a model that ignores its input would agree too: \
             use cases of several classes, and check A's preprocessing with `boardcheck diagnose`",
            comparison.a.classes.describe_prediction(only)
        );
    }
    check
}

/// The failure of a model whose figures hold only where float16 is computed in float32.
pub fn float16_range(overflow: &Proof) -> Option<Check> {
    let message = format!(
        "B's tensor '{}' does not fit float16, which spoils {} of {} predictions on a device that \
         computes in float16: keep that operator in float32",
        overflow.culprits.first()?.part.name,
        overflow.flips[0],
        overflow.cases
    );
    Some(Check::none_allowed("float16-range", overflow.flips[0], message))
}

fn exact(comparison: &Comparison) -> Check {
    let Hashes { outputs_differ, first_differing, model_differs, inputs_differ, .. } =
        comparison.hashes;
    let first = first_differing.map(|id| format!(", first case {id}")).unwrap_or_default();
    let cases = comparison.cases;
    let mut message = format!("{outputs_differ} of {cases} cases differ in their scores{first}");
    let step = comparison.b.model.output.quantization.map(|output| f64::from(output.scale));
    let error = comparison.outputs.map_or(f64::INFINITY, |outputs| outputs.deviation.max_error);
    let closeness = match step {
        Some(step) => (error < 1.5 * step).then(|| "one step of the output".into()),
        None => (error <= 1e-4).then(|| format!("{error:.1e}")),
    };
    if let Some(closeness) = closeness.filter(|_| outputs_differ > 0) {
        message += &format!(", by {closeness} at most");
        if let near @ 1.. = comparison.flips.len() - comparison.count_flips(FlipKind::Change) {
            message += &format!(", which flips a near-tie in {near} of them");
        }
        if !model_differs && inputs_differ == 0 && !comparison.hashes.not_repeatable {
            message += &format!(". {ROUNDING_ADVICE}");
        }
    }
    Check::none_allowed("exact", outputs_differ, message)
}
