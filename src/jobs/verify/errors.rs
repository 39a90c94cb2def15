//! Compares a runtime's results with the expected ones over many inferences.

use std::rc::Rc;

use super::bias::Cells;
use super::bounds::{Bound, FLOAT16_PRECISION};
use super::experiment::{Case, Observed};
use super::numbers;
use super::runner::Tensors;
use super::sensitivity::Spread;
use crate::record::verification::{Errors, Symptom, Unit};
use crate::tensor::Tensor;
use boardcheck_settings::ALLOW_FLOAT16;

/// With fewer values, the mean of the squared errors varies too much to judge by.
const MIN_VALUES_FOR_MEAN: usize = 1000;

/// One inference.
pub struct Trial {
    pub inputs: Tensors,
    pub expected: Option<Rc<Tensor>>,
    /// `None` if the runtime failed.
    pub actual: Option<Rc<Tensor>>,
    /// The largest error that rounding explains, in the output's own numbers.
    pub tolerance: f64,
}

/// A fault, and the inference that shows it best.
pub struct Finding {
    pub symptom: Symptom,
    pub message: String,
    pub trial: Trial,
}

/// The errors of one inference.
#[derive(Clone, Copy, Default)]
pub struct Deviation {
    pub largest: f64,
    sum: f64,
    squares: f64,
    values: usize,
    pub differing: usize,
}

impl Deviation {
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

impl Observed {
    /// Compares the answers with the results that `cases` expect. `spread` tells how far earlier
    /// roundings can move a result, and is asked only if needed.
    pub fn judge(
        &mut self,
        cases: &[Case],
        bound: Bound,
        mut cells: Option<Cells>,
        spread: impl Fn(&Tensors) -> Spread,
    ) {
        let unit = bound.unit;
        let mut errors = Errors {
            unit,
            largest: 0.0,
            bound: bound.largest,
            bias: 0.0,
            inferences: 0,
            values: 0,
            differing: 0,
        };
        // The inference that is furthest beyond its tolerance, or else that differs most.
        let mut worst: Option<((f64, usize), Finding)> = None;
        for ((inputs, expected), (_, actual)) in cases.iter().zip(&self.answers) {
            let Some(wanted) = expected.as_deref().map(numbers::of) else { continue };
            let got = numbers::of(actual);
            let deviation = Deviation::between(&wanted, &got);
            cells.iter_mut().for_each(|cells| cells.add(&wanted, &got));
            let scale = match unit {
                Unit::Steps => 1.0,
                Unit::Relative => numbers::magnitude(&wanted).max(bound.floor),
            };
            let (mut tolerance, mut excess, mut message) =
                (bound.largest * scale, 0.0, String::new());
            if deviation.largest > tolerance {
                self.exceeds_own_bound = true;
                let spread = spread(inputs);
                tolerance += 2.0 * spread.largest;
                let (mean, explained) =
                    (deviation.root_mean_square(), spread.root_mean_square.max(0.5));
                if deviation.largest > tolerance {
                    excess = 1.0 + (deviation.largest - tolerance) / scale;
                    message = match got.len() == wanted.len() {
                        true => describe(unit, deviation.largest / scale, tolerance / scale),
                        false => {
                            format!("it gives {} values instead of {}", got.len(), wanted.len())
                        }
                    };
                } else if unit == Unit::Steps
                    && got.len() >= MIN_VALUES_FOR_MEAN
                    && mean > explained
                {
                    excess = 0.5;
                    message = format!(
                        "its errors have a root mean square of {mean:.2} steps, and rounding explains {explained:.2}"
                    );
                }
            }

            let storable = |number: f64| (number / scale).clamp(f32::MIN.into(), f32::MAX.into());
            if storable(deviation.largest) > errors.largest {
                (errors.largest, errors.bound) = (storable(deviation.largest), storable(tolerance));
            }
            errors.bias += storable(deviation.sum);
            errors.inferences += 1;
            errors.values += deviation.values as u64;
            errors.differing += deviation.differing as u64;
            let rank = (excess, deviation.differing);
            if worst.as_ref().is_none_or(|(worst, _)| rank > *worst) {
                let (inputs, expected, actual) =
                    (inputs.clone(), expected.clone(), Some(Rc::clone(actual)));
                let trial = Trial { inputs, expected, actual, tolerance };
                worst = Some((rank, Finding { symptom: Symptom::Error, message, trial }));
            }
        }
        let Some(((excess, _), worst)) = worst else { return };

        // Larger errors, which a piece may have, vary more than the test allows for.
        let allowed = bound.bias.filter(|_| errors.largest <= bound.largest);
        let cells = cells.filter(|_| errors.differing > 0);
        let bias = cells.and_then(|cells| cells.bias(allowed, bound.by_channel));
        let mean = errors.bias / errors.values.max(1) as f64;
        self.errors =
            Some(Errors { bias: bias.as_ref().map_or(mean, |bias| bias.steps), ..errors });
        if excess > 0.0 {
            self.finding = Some(worst);
        } else if let Some((bias, allowed)) = bias.filter(|bias| bias.is_fault).zip(allowed) {
            let message = format!(
                "it has a steady bias of {:+.2} steps{}, and rounding explains {allowed:.2}",
                bias.steps, bias.place
            );
            self.finding = Some(Finding { symptom: Symptom::Bias, message, ..worst });
        }
    }
}

fn describe(unit: Unit, error: f64, tolerance: f64) -> String {
    let figures =
        format!("reaches {}, and rounding explains {}", unit.show(error), unit.show(tolerance));
    match unit {
        _ if error.is_infinite() => "it gives NaN or infinity instead of a number".into(),
        Unit::Steps => format!("its error in steps {figures}"),
        Unit::Relative if error < FLOAT16_PRECISION => format!(
            "its relative error {figures}. If the runtime is meant to compute in float16, give {ALLOW_FLOAT16}"
        ),
        Unit::Relative => format!("its relative error {figures}"),
    }
}
