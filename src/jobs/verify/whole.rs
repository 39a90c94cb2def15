//! Judges the user's own file, which holds what no cut does: a memory plan, or several outputs.

use anyhow::Result;

use super::experiment::{Observed, Subgraph};
use super::runner::producer;
use super::verifier::Verifier;
use crate::model::Format;
use crate::record::verification::{Output, Verdict};

impl Verifier<'_> {
    pub fn judge_file(&mut self) -> Result<()> {
        let all = Vec::from_iter(0..self.operators.len());
        let is_port = |name: &&str| self.ports.inputs.iter().any(|port| port.name == *name);
        let has_inputs = self.cutter.inputs(&all).iter().all(is_port);
        for part in self.file_outputs() {
            let name = part.in_file.clone().unwrap_or_default();
            let seen = match has_inputs && self.outputs.iter().all(|one| one.name != name) {
                true => self.judge_output(part)?,
                false => not_judged("the file gives one name to several tensors"),
            };
            let (verdict, errors, reason) = (seen.verdict(), seen.errors, seen.reason);
            self.outputs.push(Output { name, verdict, errors, reason });
        }
        Ok(())
    }

    /// Each output of the file, with the operators that lead to it.
    pub fn file_outputs(&self) -> Vec<Subgraph> {
        let mut ends = self.cutter.outputs(&Vec::from_iter(0..self.operators.len()));
        let parts = self.ports.outputs.iter().filter_map(|port| {
            // The cutter numbers a name that several tensors have.
            let is_numbered = |end: &&str| {
                let number = end.strip_prefix(&port.name).and_then(|rest| rest.strip_prefix('_'));
                number.is_some_and(|number| number.parse::<usize>().is_ok())
                    && self.file.format == Format::Tflite
            };
            let end = ends.iter().position(|end| *end == port.name);
            let end = end.or_else(|| ends.iter().position(is_numbered));
            let output = end.map_or(port.name.clone(), |end| ends.remove(end).into());
            // None computes a constant, or a label that only the scores are judged for.
            let cut = self.part_ending_in(&output)?;
            Some(Subgraph { in_file: Some(port.name.clone()), ..cut })
        });
        parts.collect()
    }

    /// All operators that lead to `tensor`.
    pub fn part_ending_in(&self, tensor: &String) -> Option<Subgraph> {
        let last = producer(self.cutter, tensor)?;
        Some(Subgraph::cut(&self.leading_to(last, 0..last), tensor))
    }

    fn judge_output(&mut self, in_file: Subgraph) -> Result<Observed> {
        let cut = Subgraph { in_file: None, ..in_file.clone() };
        let cases = self.stepwise_cases(&cut, true);
        // A TFLite file states every shape, so a runtime has no cause to round it otherwise than
        // the cut. If that gives the bytes of its operators, the file gets no room to drift.
        let is_steady = self.file.format == Format::Tflite && {
            let seen = self.observe(&cut, &cases)?;
            let placements = seen.runtime.as_ref().zip(self.runtime.as_ref());
            seen.verdict() == Verdict::Exact
                && placements.is_some_and(|(cut, file)| cut.placement == file.placement)
        };
        let part = Subgraph { may_drift: !is_steady, ..in_file };
        let seen = self.observe(&part, &cases)?;
        let has_bound = is_steady || self.operators.iter().all(|one| one.errors.is_some());
        if seen.finding.is_some() && seen.errors.is_some() && !has_bound {
            return Ok(not_judged(
                "it differs from its operators one at a time, and no bound is known for that",
            ));
        }
        self.blame(part.last(), &seen)?;
        Ok(seen)
    }
}

fn not_judged(reason: &str) -> Observed {
    Observed { reason: Some(reason.into()), ..Observed::default() }
}
