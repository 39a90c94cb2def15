//! Grades a runtime's answers as rounding, as small errors or as a fault.

use boardcheck_settings::Setting;

use super::bias::Cells;
use super::bounds::{BIAS, Bound};
use super::errors::BoundCheck;
use super::experiment::{Answer, Case, Observed, Subgraph};
use super::runner::Tensors;
use super::verifier::Verifier;
use crate::record::verification::{Symptom, Unit, Verdict};
use crate::tensor::TensorInfo;

const MAX_STEPS: Setting = Setting::named("max_steps");

impl Verifier<'_> {
    /// Holds `answers` to rounding, and if they are beyond it, to hardware of lower precision.
    pub fn grade(
        &self,
        part: &Subgraph,
        info: &TensorInfo,
        cases: &[Case],
        answers: &[Answer],
    ) -> Observed {
        let (Subgraph { piece, output, .. }, options) = (part, &self.job.options);
        let last = &self.cutter.operators[part.last()];
        let mut bound = match self.references.get(output) {
            Some(&(_, bound)) => bound,
            None => Bound::of(last, &[], info, self.job.allows_float16()),
        };
        if piece.len() > 1 {
            bound.bias = bound.bias.map(|steps| steps.max(BIAS));
        }
        // ONNX's convolutions put the channels before the rows, and all else has them last.
        let axis = if last.kind.contains("Conv") { 1 } else { info.shape.len().saturating_sub(1) };
        let names = self.cutter.inputs(piece);
        let widened = bound.widened(options.max_steps);
        let judge = |is_coarse: bool, fits_float16: bool| {
            let check = BoundCheck {
                bound: if is_coarse { widened } else { bound },
                spread: &|inputs, effort| self.spread(part, inputs, effort, is_coarse),
                precise: &|inputs| self.in_float64(part, inputs),
            };
            // Float16 may overflow where float32 does not.
            let is_defined = |((inputs, expected), _): &(&Case, _)| {
                let inputs = names.iter().filter_map(|&name| Some(&**inputs.get(name)?));
                !fits_float16 || expected.as_ref().is_some_and(|one| widened.covers(inputs, one))
            };
            check.judge(cases.iter().zip(answers).filter(is_defined), Cells::new(info, axis))
        };
        // What its operators have shown alone is no news in a piece.
        let is_imprecise = |&place: &usize| self.operators[place].verdict == Verdict::Imprecise;
        if piece.iter().any(is_imprecise) && part.may_drift {
            return judge(true, true);
        }
        let mut found = judge(false, false);
        let Some(finding) = found.finding.as_mut().filter(|_| !options.require_rounding) else {
            return found;
        };
        let coarse = judge(true, true);
        match coarse.finding {
            // Small errors pass, so it is the bias among them that makes the fault.
            Some(bias) if bias.symptom == Symptom::Bias => *finding = bias,
            Some(_)
                if bound.unit == Unit::Steps
                    && piece.len() == 1
                    && widened.largest > bound.largest =>
            {
                finding.message +=
                    &format!("; low precision explains {} ({MAX_STEPS})", widened.largest);
            }
            None if coarse.errors.is_some() => {
                finding.is_small = true;
                if bound.unit == Unit::Relative {
                    let fitting = judge(false, true);
                    let overflow = "it overflows on values that float16 cannot hold";
                    finding.message = fitting.finding.map_or(overflow.into(), |one| one.message);
                    found.errors = fitting.errors;
                }
            }
            _ => {}
        }
        found
    }

    /// Only an operator alone is held to the engine, which may be the one that is off.
    fn in_float64(&self, part: &Subgraph, inputs: &Tensors) -> Option<Vec<f64>> {
        if part.piece.len() > 1 || part.in_file.is_some() {
            return None;
        }
        let file = self.cutter.cut(&part.piece, &self.known).ok()?;
        let inputs = Vec::from_iter(inputs.iter().map(|(name, tensor)| (&**name, &**tensor)));
        boardcheck_engine::precise::evaluate(&file, &inputs, &part.output).ok()
    }
}
