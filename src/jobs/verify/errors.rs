//! Compares a runtime's results with the expected ones over many inferences.

use std::rc::Rc;

use super::bias::Cells;
use super::bounds::{BiasBound, FLOAT16_PRECISION, Largest};
use super::numbers;
use super::runner::Tensors;
use super::sensitivity::Spread;
use crate::record::verification::{Errors, Symptom, Unit};
use crate::tensor::{Tensor, TensorInfo};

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

impl Finding {
    pub fn failure(error: &anyhow::Error, inputs: Tensors, expected: Option<Rc<Tensor>>) -> Self {
        let trial = Trial { inputs, expected, actual: None, tolerance: 0.0 };
        Self { symptom: Symptom::Failure, message: format!("{error:#}"), trial }
    }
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

pub struct Tally {
    largest: Largest,
    cells: Option<Cells>,
    errors: Errors,
    /// Of the errors of floats, each relative to its tensor.
    relative_sum: f64,
    /// Whether any error was beyond the bound of the last operator alone.
    pub exceeds_own_bound: bool,
    /// The inference that is furthest beyond its tolerance, or else that differs most.
    worst: Option<((f64, usize), Trial, String)>,
}

impl Tally {
    pub fn new(largest: Largest, output: &TensorInfo, channel_axis: usize) -> Self {
        let (unit, bound) = match largest {
            Largest::Steps { steps, .. } => (Unit::Steps, steps),
            Largest::Relative { precision, .. } => (Unit::Relative, precision),
        };
        Self {
            largest,
            cells: Cells::new(output, channel_axis),
            errors: Errors {
                unit,
                largest: 0.0,
                bound,
                bias: 0.0,
                inferences: 0,
                values: 0,
                differing: 0,
            },
            relative_sum: 0.0,
            exceeds_own_bound: false,
            worst: None,
        }
    }

    /// `spread` tells how far earlier roundings can move this result. It is asked only if needed.
    pub fn add(
        &mut self,
        inputs: Tensors,
        expected: Rc<Tensor>,
        actual: Rc<Tensor>,
        spread: impl FnOnce(&Tensors) -> Spread,
    ) {
        let (wanted, got) = (numbers::of(&expected), numbers::of(&actual));
        let deviation = Deviation::between(&wanted, &got);
        if let Some(cells) = &mut self.cells {
            cells.add(&wanted, &got);
        }
        let (own_bound, scale) = match self.largest {
            Largest::Steps { steps, .. } => (steps, 1.0),
            Largest::Relative { precision, floor } => {
                let scale = numbers::magnitude(&wanted).max(floor);
                (precision * scale, scale)
            }
        };
        let (mut tolerance, mut excess) = (own_bound, 0.0);
        let unit = self.errors.unit;
        let show = |error: f64| unit.show(error / scale);
        let mut message = String::new();
        if deviation.largest > own_bound {
            self.exceeds_own_bound = true;
            let spread = spread(&inputs);
            tolerance += 2.0 * spread.largest;
            let mean_counts = unit == Unit::Steps && deviation.values >= MIN_VALUES_FOR_MEAN;
            let mean = deviation.root_mean_square();
            if deviation.largest > tolerance {
                excess = 1.0 + (deviation.largest - tolerance) / scale;
                let (reached, explained) = (show(deviation.largest), show(tolerance));
                message = match unit {
                    _ if got.len() != wanted.len() => {
                        format!("it gives {} values instead of {}", got.len(), wanted.len())
                    }
                    _ if deviation.largest.is_infinite() => {
                        "it gives NaN or infinity instead of a number".into()
                    }
                    Unit::Steps => format!(
                        "its error in steps reaches {reached}, and rounding explains {explained}"
                    ),
                    Unit::Relative => format!(
                        "its relative error reaches {reached}, and rounding explains {explained}"
                    ),
                };
                if unit == Unit::Relative && deviation.largest < FLOAT16_PRECISION * scale {
                    message +=
                        ". If the runtime is meant to compute in float16, give --allow-float16";
                }
            } else if mean_counts && mean > spread.root_mean_square.max(0.5) {
                excess = 0.5;
                message = format!(
                    "its errors have a root mean square of {mean:.2} steps, and rounding explains {:.2}",
                    spread.root_mean_square.max(0.5)
                );
            }
        }

        let storable = |number: f64| (number / scale).clamp(f32::MIN.into(), f32::MAX.into());
        let errors = &mut self.errors;
        if storable(deviation.largest) > errors.largest {
            (errors.largest, errors.bound) = (storable(deviation.largest), storable(tolerance));
        }
        self.relative_sum += storable(deviation.sum);
        errors.inferences += 1;
        errors.values += deviation.values as u64;
        errors.differing += deviation.differing as u64;
        let rank = (excess, deviation.differing);
        if self.worst.as_ref().is_none_or(|(worst, ..)| rank > *worst) {
            let trial = Trial { inputs, expected: Some(expected), actual: Some(actual), tolerance };
            self.worst = Some((rank, trial, message));
        }
    }

    /// `None` if there was no inference.
    pub fn finish(self) -> Option<(Errors, Option<Finding>)> {
        let ((excess, _), trial, message) = self.worst?;
        let mut errors = self.errors;
        let bound: Option<BiasBound> = match self.largest {
            // Larger errors, which a piece may have, vary more than the test allows for.
            Largest::Steps { steps, bias } => bias.filter(|_| errors.largest <= steps),
            Largest::Relative { .. } => None,
        };
        let bias = self.cells.filter(|_| errors.differing > 0).and_then(|cells| cells.bias(bound));
        errors.bias = bias
            .as_ref()
            .map_or(self.relative_sum / errors.values.max(1) as f64, |bias| bias.steps);
        let finding = match bias.filter(|bias| bias.is_fault).zip(bound) {
            _ if excess > 0.0 => Some(Finding { symptom: Symptom::Error, message, trial }),
            Some((bias, bound)) => {
                let message = format!(
                    "it has a steady bias of {:+.2} steps{}, and rounding explains {:.2}",
                    bias.steps, bias.place, bound.steps
                );
                Some(Finding { symptom: Symptom::Bias, message, trial })
            }
            None => None,
        };
        Some((errors, finding))
    }
}
