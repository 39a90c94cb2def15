//! Measures how far rounding inside a piece of the model can move its result.
//!
//! That depends on the weights and on the input, so no fixed figure serves. The engine runs the
//! piece again, with each operator's values disturbed by more than any rounding would.

use std::rc::Rc;

use anyhow::Result;

use super::errors::InferenceErrors;
use super::experiment::Subgraph;
use super::numbers::{self, Random};
use super::runner::{Runner, Tensors};
use super::verifier::Verifier;
use crate::preprocess::is_float;
use crate::record::verification::{Unit, Verdict};
use crate::tensor::Tensor;

/// How often the piece is disturbed. A few draws can all miss the one value that a ReLU lets pass.
#[derive(Clone, Copy)]
pub enum Effort {
    Quick = 4,
    Thorough = 32,
}

/// The share of integers that are moved. That is three times the variance of a rounding.
const MOVED: f64 = 0.25;
/// In a smaller tensor all are moved, or else a draw might miss the one that matters.
const MIN_VALUES_FOR_SHARE: usize = 64;

/// The most that any draw moved the result.
#[derive(Clone, Copy, Default)]
pub struct Spread {
    pub largest: f64,
    pub root_mean_square: f64,
    /// The largest of an operator's float sums that its activation hides.
    pub hidden_magnitude: f64,
}

struct Noise {
    random: Random,
    /// The way that all floats move, as rounding does to a flat region.
    steady: Option<f64>,
    /// Whether the hardware may have a lower precision.
    is_coarse: bool,
}

impl Verifier<'_> {
    /// For `output` of the last operator of `piece`. An engine that fails explains nothing.
    pub fn spread(
        &self,
        part: &Subgraph,
        inputs: &Tensors,
        effort: Effort,
        is_coarse: bool,
    ) -> Spread {
        let Subgraph { piece, output, .. } = part;
        let has_floats = inputs.values().any(|input| is_float(input.element_type()));
        if !part.may_drift || (piece.len() == 1 && !has_floats) {
            return Spread::default();
        }
        let Ok(exact) = self.chain(part, inputs, None) else { return Spread::default() };
        let draws = (0..effort as usize).filter_map(|draw| {
            let random = Random::new(self.job.options.seed, &format!("{draw} {output}"));
            let steady =
                [(0, 1.0), (Effort::Quick as usize, -1.0)].into_iter().find(|one| one.0 == draw);
            let noise = &mut Noise { random, steady: steady.map(|(_, sign)| sign), is_coarse };
            let disturbed = self.chain(part, inputs, Some(noise)).ok()?;
            Some(InferenceErrors::between(&exact, &disturbed))
        });
        let hidden_magnitude = self.hidden_magnitude(part, inputs).unwrap_or(0.0);
        draws.fold(Spread { hidden_magnitude, ..Spread::default() }, |all, draw| Spread {
            largest: all.largest.max(draw.largest),
            root_mean_square: all.root_mean_square.max(draw.root_mean_square()),
            ..all
        })
    }

    /// With its inputs negated, an operator with weights shows the sums that its ReLU made zero.
    fn hidden_magnitude(&self, part: &Subgraph, inputs: &Tensors) -> Option<f64> {
        let bound = self.references.get(&part.output)?.1;
        if part.piece.len() > 1 || !bound.by_channel || bound.unit == Unit::Steps {
            return None;
        }
        let negated = inputs.iter().map(|(name, input)| {
            let values = numbers::of(input).into_iter().map(|value| -value);
            let negated = numbers::tensor(input.element_type(), &input.shape, values);
            is_float(input.element_type()).then(|| (name.clone(), Rc::new(negated)))
        });
        let result = self.chain(part, &negated.collect::<Option<_>>()?, None);
        Some(numbers::magnitude(&result.ok()?))
    }

    /// Runs the operators of `piece` on the engine, one after the other.
    fn chain(
        &self,
        Subgraph { piece, output: result, .. }: &Subgraph,
        inputs: &Tensors,
        mut noise: Option<&mut Noise>,
    ) -> Result<Vec<f64>> {
        let mut tensors = inputs.clone();
        for &place in piece {
            let (operator, row) = (&self.cutter.operators[place], &self.operators[place]);
            // In a piece, an operator is only as imprecise as it has been alone.
            let is_coarse = noise.as_ref().is_some_and(|noise| noise.is_coarse);
            let shown = row.errors.filter(|_| is_coarse && row.verdict == Verdict::Imprecise);
            for output in &operator.outputs {
                let Some((engine, bound)) = self.references.get(output) else { continue };
                let precision = match shown {
                    _ if is_coarse && piece.len() == 1 => bound.widened(None).input_precision,
                    Some(errors) if errors.unit == Unit::Relative => {
                        errors.largest.max(bound.input_precision)
                    }
                    _ => bound.input_precision,
                };
                let mut given = Tensors::new();
                for name in &operator.inputs {
                    let Some(tensor) = tensors.get(name) else { continue };
                    let noise = noise.as_mut().filter(|_| is_float(tensor.element_type()));
                    let moved = noise.map(|noise| noise.floats(tensor, precision));
                    given.insert(name.clone(), moved.unwrap_or_else(|| Rc::clone(tensor)));
                }
                let mut value = Runner::new(engine)?.run(&given)?;
                // An operator alone has its own bound for this.
                let rounds = bound.unit == Unit::Steps && bound.largest > 0.0 && piece.len() > 1;
                if let Some(noise) = noise.as_mut().filter(|_| rounds) {
                    value = noise
                        .integers(&value, bound.largest * if shown.is_some() { 2.0 } else { 1.0 });
                }
                tensors.insert(output.clone(), value);
            }
        }
        Ok(tensors.get(result).map(|tensor| numbers::of(tensor)).unwrap_or_default())
    }
}

impl Noise {
    fn floats(&mut self, tensor: &Tensor, precision: f64) -> Rc<Tensor> {
        let values = numbers::of(tensor);
        let (size, is_signed) =
            (precision * numbers::magnitude(&values), numbers::span(&values).0 < 0.0);
        let moved = values.into_iter().map(|value| {
            let moved = value + size * self.steady.unwrap_or_else(|| self.random.sign());
            // A root or a logarithm must stay defined.
            if is_signed || moved > 0.0 { moved } else { value }
        });
        Rc::new(numbers::tensor(tensor.element_type(), &tensor.shape, moved))
    }

    fn integers(&mut self, tensor: &Tensor, steps: f64) -> Rc<Tensor> {
        let values = numbers::of(tensor);
        let share = if values.len() < MIN_VALUES_FOR_SHARE { 1.0 } else { MOVED };
        let moved = values.into_iter().map(|value| {
            if self.random.unit() < share { value + steps * self.random.sign() } else { value }
        });
        Rc::new(numbers::tensor(tensor.element_type(), &tensor.shape, moved))
    }
}
