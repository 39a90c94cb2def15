//! Whether a comparison passes its gates, and what its hashes say.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Accuracy, Comparison, FlipKind, Hashes};
use crate::metrics::is_near_chance;
use crate::record::{Check, Header};

/// What B must achieve against A to pass.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Gates {
    /// The most by which B's top-1 accuracy may lie below A's.
    pub max_drop: Option<f64>,
    /// The least that B's top-1 accuracy over A's may be.
    pub min_relative_accuracy: Option<f64>,
    pub min_agreement: Option<f64>,
    /// Every score must have the same bytes.
    pub exact: bool,
}

impl Gates {
    pub fn any(&self) -> bool {
        *self != Self::default()
    }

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
}

impl Comparison {
    /// A verdict for each gate that was set, and a failure for what makes a verdict worthless.
    pub fn checks(&self) -> Vec<Check> {
        let (gates, cases) = (&self.gates, self.cases);
        let mut checks = Vec::new();
        if let count @ 1.. = self.count_flips(FlipKind::NotFinite) {
            let message = format!("{count} of {cases} cases have NaN or infinite outputs");
            checks.push(Check { name: "finite-outputs", passed: false, message });
        }
        if let Some(Accuracy { a_correct, b_correct, .. }) = self.accuracy {
            if gates.judge_accuracy()
                && is_near_chance(a_correct as f64 / cases as f64, self.a.classes.count)
            {
                let message = format!(
                    "A gets {a_correct} of {cases} right, which is near chance, so B has no \
                     accuracy to keep: find A's preprocessing with `boardcheck diagnose`, or gate \
                     on --min-agreement"
                );
                checks.push(Check { name: "reference-accuracy", passed: false, message });
            }
            let counts = format!("{a_correct} to {b_correct} of {cases}");
            if let Some(maximum) = gates.max_drop {
                let drop = a_correct.saturating_sub(b_correct) as f64 / cases as f64;
                let passed = drop <= maximum;
                let relation = if passed { "within" } else { "more than" };
                let message = format!(
                    "top-1 accuracy drops by {drop:.4} ({counts}), {relation} the maximum of {maximum}"
                );
                checks.push(Check { name: "max-drop", passed, message });
            }
            if let Some(minimum) = gates.min_relative_accuracy {
                let kept = if a_correct == 0 { 1.0 } else { b_correct as f64 / a_correct as f64 };
                let figure = format!("relative accuracy {kept:.4} ({counts})");
                checks.push(at_least("min-relative-accuracy", &figure, kept, minimum));
            }
        }
        if let Some(minimum) = gates.min_agreement {
            let agreement = self.agreement();
            let figure = format!("top-1 agreement {agreement:.4} ({} of {cases})", self.agreeing);
            checks.push(at_least("min-agreement", &figure, agreement, minimum));
        }
        if gates.exact {
            let Hashes { outputs_differ, first_differing, .. } = self.hashes;
            let first = first_differing.map(|id| format!(", first case {id}")).unwrap_or_default();
            let message =
                format!("{outputs_differ} of {cases} cases differ in their scores{first}");
            checks.push(Check { name: "exact", passed: outputs_differ == 0, message });
        }
        checks
    }

    pub fn passed(&self) -> bool {
        self.checks().iter().all(|check| check.passed)
    }

    /// Whether the model, the input tensor or the computation differed, a sentence for each.
    pub fn causes(&self) -> Vec<String> {
        let Self { a, b, cases, hashes, .. } = self;
        let mut causes = Vec::new();
        if hashes.model_differs {
            causes.push(match a.model.sha256 == b.model.sha256 {
                true => "The model file is the same, but not the input or output chosen.".into(),
                false => "The models differ.".into(),
            });
        }
        if let count @ 1.. = hashes.inputs_differ {
            let reason = why_inputs_differ(a, b);
            causes.push(format!("The input tensors differ in {count} of {cases} cases: {reason}."));
        }
        if let count @ 1.. = hashes.computation_differs {
            causes.push(format!(
                "The computation differs in {count} of {cases} cases: the same model and input \
                 tensor gave other scores."
            ));
        }
        match (hashes.outputs_differ, causes.is_empty()) {
            (0, true) => {
                causes.push("The model, the input tensors and the scores are the same.".into())
            }
            (0, false) => causes.push("The scores are still the same.".into()),
            _ => {}
        }
        causes
    }
}

fn at_least(name: &'static str, figure: &str, value: f64, minimum: f64) -> Check {
    let passed = value >= minimum;
    let relation = if passed { "reaches" } else { "is below" };
    Check { name, passed, message: format!("{figure} {relation} the minimum of {minimum}") }
}

fn why_inputs_differ(a: &Header, b: &Header) -> &'static str {
    let form = |side: &Header| {
        let input = &side.model.input;
        (input.element_type, input.quantization, input.shape.get(1..).map(<[_]>::to_vec))
    };
    if form(a) != form(b) {
        "the models take other types, scales or shapes"
    } else if a.preprocessing != b.preprocessing
        || a.data.options.ignore_exif != b.data.options.ignore_exif
    {
        "the preprocessing settings differ"
    } else {
        "the same files and settings were decoded or resized differently"
    }
}
