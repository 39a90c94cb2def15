//! Compares a runtime's results with the expected ones over many inferences.

use std::rc::Rc;

use super::bias::{Cells, Leanings};
use super::bounds::Bound;
use super::experiment::{Answer, Case, Observed};
use super::numbers;
use super::runner::Tensors;
use super::sensitivity::{Effort, Spread};
use crate::record::verification::{Errors, Symptom, Unit};
use crate::tensor::Tensor;

/// With fewer values, the mean of the squared errors varies too much to judge by.
const MIN_VALUES_FOR_MEAN: usize = 1000;

/// Errors beyond rounding, and the inference that shows them best.
pub struct Finding {
    /// Whether hardware of lower precision explains them.
    pub is_small: bool,
    pub symptom: Symptom,
    pub message: String,
    pub case: Case,
    /// `None` if the runtime failed.
    pub actual: Option<Rc<Tensor>>,
    /// The largest error that rounding explains, in the output's own numbers.
    pub tolerance: f64,
}

/// The errors of one inference.
#[derive(Clone, Copy, Default)]
pub struct InferenceErrors {
    pub largest: f64,
    sum: f64,
    squares: f64,
    values: usize,
    pub differing: usize,
}

impl InferenceErrors {
    pub fn between(expected: &[f64], actual: &[f64]) -> Self {
        let values = expected.len();
        if actual.len() != values {
            return Self { largest: f64::INFINITY, values, differing: values, ..Self::default() };
        }
        let mut all = Self { values, ..Self::default() };
        // Where the exact result overflows or is undefined, runtimes may do as they like.
        for (expected, actual) in expected.iter().zip(actual) {
            if actual != expected && expected.is_finite() {
                let error = if actual.is_finite() { actual - expected } else { f64::INFINITY };
                all.largest = all.largest.max(error.abs());
                all.sum += error;
                all.squares += error * error;
                all.differing += 1;
            }
        }
        all
    }

    pub fn root_mean_square(&self) -> f64 {
        (self.squares / self.values.max(1) as f64).sqrt()
    }
}

/// Holds answers to one bound. The slow questions are asked only where an answer is beyond it.
pub struct BoundCheck<'a> {
    pub bound: Bound,
    /// How far earlier roundings can move the result for these inputs.
    pub spread: &'a dyn Fn(&Tensors, Effort) -> Spread,
    /// The result in float64, if it can be had.
    pub precise: &'a dyn Fn(&Tensors) -> Option<Vec<f64>>,
}

/// One answer against its tolerance.
struct Measured {
    deviation: InferenceErrors,
    /// What a float's error is a share of.
    scale: f64,
    tolerance: f64,
    /// Above zero if rounding does not explain it, and larger for a plainer fault.
    excess: f64,
    message: String,
}

impl BoundCheck<'_> {
    pub fn judge<'t>(
        &self,
        answers: impl Iterator<Item = (&'t Case, &'t Answer)>,
        mut cells: Option<Cells>,
    ) -> Observed {
        let (bound, mut found) = (self.bound, Observed::default());
        let mut errors = Errors { unit: bound.unit, bound: bound.largest, ..Errors::default() };
        let mut leanings = Leanings::default();
        // The inference that is furthest beyond its tolerance, or else that differs most.
        let mut worst: Option<((f64, usize), Finding)> = None;
        for (case @ (inputs, expected), (_, actual)) in answers {
            let Some(mut wanted) = expected.as_deref().map(numbers::of) else { continue };
            let got = numbers::of(actual);
            let mut measured = self.measure(inputs, &wanted, &got, Effort::Quick);
            found.exceeds_own_bound |= measured.deviation.largest > bound.largest * measured.scale;
            let most_excess = worst.as_ref().map_or(0.0, |((excess, _), _)| *excess);
            if measured.excess > most_excess {
                measured = self.reconsider(inputs, &mut wanted, &got, measured);
            }
            cells.iter_mut().for_each(|cells| cells.add(&wanted, &got));

            let Measured { deviation, scale, tolerance, excess, message } = measured;
            if bound.steady_error.is_some() {
                leanings.add(&wanted, &got, scale, bound.unit);
            }
            let storable = |number: f64| (number / scale).clamp(f32::MIN.into(), f32::MAX.into());
            // The pair that is shown is that of the inference which is blamed.
            if excess > most_excess
                || (most_excess == 0.0 && storable(deviation.largest) > errors.largest)
            {
                (errors.largest, errors.bound) = (storable(deviation.largest), storable(tolerance));
            }
            errors.bias += storable(deviation.sum);
            errors.inferences += 1;
            errors.values += deviation.values as u64;
            errors.differing += deviation.differing as u64;
            let rank = (excess, if excess > 0.0 { 0 } else { deviation.differing });
            if worst.as_ref().is_none_or(|(worst, _)| rank > *worst) {
                let (is_small, symptom) = (false, Symptom::Error);
                let (case, actual) = (case.clone(), Some(Rc::clone(actual)));
                worst =
                    Some((rank, Finding { is_small, symptom, message, case, actual, tolerance }));
            }
        }
        let Some(((excess, _), worst)) = worst else { return found };

        let cells = cells.filter(|_| errors.differing > 0);
        let bias = cells.and_then(|cells| cells.bias(&bound, errors.largest));
        let steady = leanings.steady();
        let mean = errors.bias / errors.values.max(1) as f64;
        found.errors =
            Some(Errors { bias: bias.as_ref().map_or(mean, |bias| bias.steps), ..errors });
        if excess > 0.0 {
            found.finding = Some(worst);
        } else if let Some((bias, allowed)) = bias.filter(|bias| bias.is_fault).zip(bound.bias) {
            let message = format!(
                "it has a steady bias of {:+.2} steps{}, and rounding explains {allowed:.2}",
                bias.steps, bias.among
            );
            found.finding = Some(Finding { symptom: Symptom::Bias, message, ..worst });
        } else if let Some(most) = bound.steady_error
            && steady.abs() > most
            && errors.largest <= bound.largest
        {
            let (steady, most) = (bound.unit.show(steady), bound.unit.show(most));
            let message =
                format!("it has a steady bias of {steady}, and low precision explains {most}");
            found.finding = Some(Finding { symptom: Symptom::Bias, message, ..worst });
        }
        found
    }

    /// Looks for our own error before the runtime is blamed. If the engine is the one that strays
    /// from float64, `wanted` becomes the better result.
    fn reconsider(
        &self,
        inputs: &Tensors,
        wanted: &mut Vec<f64>,
        got: &[f64],
        quick: Measured,
    ) -> Measured {
        let measured = match self.bound.unit {
            Unit::Relative => self.measure(inputs, wanted, got, Effort::Thorough),
            Unit::Steps => quick,
        };
        let precise = (measured.excess > 0.0).then(|| (self.precise)(inputs)).flatten();
        let Some(mut precise) = precise.filter(|precise| precise.len() == wanted.len()) else {
            return measured;
        };
        if self.bound.unit == Unit::Steps {
            precise.iter_mut().for_each(|value| *value = value.round());
        }
        let ours = InferenceErrors::between(&precise, wanted);
        let theirs = self.measure(inputs, &precise, got, Effort::Thorough);
        if theirs.excess > 0.0 && theirs.deviation.largest > ours.largest {
            return measured;
        }
        *wanted = precise;
        let tolerance = theirs.tolerance.max(theirs.deviation.largest);
        Measured { excess: 0.0, tolerance, ..theirs }
    }

    fn measure(&self, inputs: &Tensors, wanted: &[f64], got: &[f64], effort: Effort) -> Measured {
        let (bound, deviation) = (self.bound, InferenceErrors::between(wanted, got));
        let scale = bound.scale(wanted);
        let tolerance = bound.largest * scale;
        let mut measured =
            Measured { deviation, scale, tolerance, excess: 0.0, message: String::new() };
        if deviation.largest <= tolerance {
            return measured;
        }
        let spread = (self.spread)(inputs, effort);
        let scale = scale.max(spread.hidden_magnitude);
        let tolerance = bound.largest * scale + 2.0 * spread.largest;
        let (mean, explained) = (deviation.root_mean_square(), spread.root_mean_square.max(0.5));
        if deviation.largest > tolerance {
            measured.excess = 1.0 + (deviation.largest - tolerance) / scale;
            measured.message = match got.len() == wanted.len() {
                true => describe(bound.unit, deviation.largest / scale, tolerance / scale),
                false => format!("it gives {} values instead of {}", got.len(), wanted.len()),
            };
        } else if bound.unit == Unit::Steps && got.len() >= MIN_VALUES_FOR_MEAN && mean > explained
        {
            measured.excess = 0.5;
            measured.message = format!(
                "its errors have a root mean square of {mean:.2} steps, and rounding explains {explained:.2}"
            );
        }
        Measured { scale, tolerance, ..measured }
    }
}

fn describe(unit: Unit, error: f64, tolerance: f64) -> String {
    let figures =
        format!("reaches {}, and rounding explains {}", unit.show(error), unit.show(tolerance));
    match unit {
        _ if error.is_infinite() => "it gives NaN or infinity instead of a number".into(),
        Unit::Steps => format!("its error in steps {figures}"),
        Unit::Relative => format!("its relative error {figures}"),
    }
}
