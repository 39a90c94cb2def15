//! Measures what an operator's errors do to the model's results: the engine runs the model with the
//! runtime's real outputs in that one place.

use std::collections::HashMap;
use std::rc::Rc;

use anyhow::Result;
use itertools::Itertools;

use super::bounds::only_presents;
use super::errors::InferenceErrors;
use super::experiment::Subgraph;
use super::numbers;
use super::runner::{Runner, Tensors};
use super::sensitivity::Effort;
use super::verifier::Verifier;
use crate::interrupt::check_requested;
use crate::record::verification::{Effect, Verdict};
use crate::tensor::Tensor;

/// The engine's run on one input.
struct EngineRun<'a> {
    verifier: &'a Verifier<'a>,
    inputs: &'a Tensors,
    tensors: Tensors,
    /// By tensor: how far sound rounding in all operators before it can move it.
    spreads: HashMap<String, f64>,
}

/// The runtime's answers for a part of the model, and what they do to its result.
struct RuntimeRun {
    part: Subgraph,
    answers: Option<Vec<Rc<Tensor>>>,
    effect: Option<Effect>,
}

impl Verifier<'_> {
    /// Gives each finding its effect, and so settles whether small errors are imprecise or a fault.
    /// Returns the effect of all together, if the runtime `runs_file`.
    pub fn weigh(&mut self, runs_file: bool) -> Result<Option<Effect>> {
        if self.blamed.is_empty() {
            return Ok(None);
        }
        let ends = self.file_outputs();
        let are_several = self.blamed.len() > 1 && !self.has_fault();
        let mut whole = self.run_on_runtime(ends.clone(), runs_file)?;
        let scores = ends.iter().map(|end| self.scores(end, 0)).collect();
        let mut together = self.run_on_runtime(scores, runs_file && are_several)?;
        // For each finding and each output.
        let mut effects = vec![vec![None; ends.len()]; self.blamed.len()];
        for (number, inputs) in self.inputs.iter().enumerate() {
            let tensors = self.run_from(0, &Tensors::new(), inputs.clone());
            let mut base = EngineRun { verifier: self, inputs, tensors, spreads: HashMap::new() };
            for (blamed, effects) in self.blamed.iter().zip(&mut effects) {
                check_requested()?;
                let Some((_, results)) = blamed.results.iter().find(|(case, _)| *case == number)
                else {
                    continue;
                };
                let [expected, actual] = results.each_ref().map(|result| {
                    let changed = [(blamed.part.output.clone(), Rc::clone(result))];
                    self.run_from(blamed.place + 1, &base.tensors, changed.into())
                });
                for (end, effect) in ends.iter().zip(effects) {
                    let scores = self.scores(end, blamed.place);
                    if let Some(both) = expected.get(&scores.output).zip(actual.get(&scores.output))
                    {
                        add(effect, base.effect(&scores, scores.last() == blamed.place, both));
                    }
                }
            }
            for RuntimeRun { part, answers, effect } in whole.iter_mut().chain(&mut together) {
                if let (Some(expected), Some(answers)) =
                    (base.tensors.get(&part.output).cloned(), answers)
                {
                    add(effect, base.effect(part, false, (&expected, &answers[number])));
                }
            }
        }
        self.settle(effects.into_iter().map(worst).collect());
        let of = |runs: Vec<RuntimeRun>| worst(runs.into_iter().map(|run| run.effect).collect());
        if runs_file && are_several && !self.has_fault() {
            self.settle_together(of(together));
        }
        Ok(of(whole))
    }

    fn run_on_runtime(&self, parts: Vec<Subgraph>, is_wanted: bool) -> Result<Vec<RuntimeRun>> {
        let run = |part| {
            Ok(RuntimeRun { answers: self.answers(&part, &self.inputs)?, part, effect: None })
        };
        parts.into_iter().filter(|_| is_wanted).map(run).collect()
    }

    /// Errors that are harmless one at a time can add up.
    fn settle_together(&mut self, effect: Option<Effect>) {
        let Some(effect) = effect else {
            let reason = "its imprecise operators could not be run together up to the scores";
            for output in &mut self.outputs {
                (output.verdict, output.reason) = (Verdict::NotJudged, Some(reason.into()));
            }
            return;
        };
        if effect.is_harmless() {
            return;
        }
        let [change, harmless] =
            [effect.score_change, effect.harmless].map(|it| effect.unit.show(it));
        for place in 0..self.blamed.len() {
            self.blamed[place].fault.message += &format!(
                "; harmless alone, but the imprecise operators together move a score by {change}, \
                 where {harmless} is harmless"
            );
            self.rule(place, Verdict::Fault, None);
        }
    }

    /// Gives the finding in `place` its last verdict.
    fn rule(&mut self, place: usize, verdict: Verdict, reason: Option<String>) {
        let blamed = &mut self.blamed[place];
        blamed.is_small = verdict != Verdict::Fault;
        let (in_file, row) = (blamed.part.in_file.as_ref(), &mut self.operators[blamed.place]);
        match self.outputs.iter_mut().find(|one| Some(&one.name) == in_file) {
            Some(output) => (output.verdict, output.reason) = (verdict, reason),
            None => (row.verdict, row.reason) = (verdict, reason),
        }
    }

    fn settle(&mut self, effects: Vec<Option<Effect>>) {
        for (place, effect) in effects.into_iter().enumerate() {
            let blamed = &mut self.blamed[place];
            blamed.fault.effect = effect;
            let (verdict, reason) = match effect {
                _ if !blamed.is_small => continue,
                Some(effect) if effect.is_harmless() => continue,
                Some(_) => (Verdict::Fault, None),
                None => {
                    let reason =
                        "the engine cannot run the rest of the model to show that harmless";
                    (Verdict::NotJudged, Some(format!("{}, and {reason}", blamed.fault.message)))
                }
            };
            self.rule(place, verdict, reason);
        }
        self.blamed.retain(|one| !one.is_small || one.fault.effect.is_some());
        // A crash has no effect to measure, and comes first.
        let gravity = |effect: Option<Effect>| {
            effect.map_or((usize::MAX, 0.0), |one| match one.is_harmless() {
                true => (0, one.gravity()),
                false => (1 + one.changed_predictions.unwrap_or(0), one.gravity()),
            })
        };
        self.blamed.sort_by(|a, b| {
            let (a, b) = (gravity(a.fault.effect), gravity(b.fault.effect));
            b.0.cmp(&a.0).then(b.1.total_cmp(&a.1))
        });
    }

    /// `base`, with `changed` and with what the operators from `start` on then compute. A tensor that
    /// the engine cannot compute is left out.
    fn run_from(&self, start: usize, base: &Tensors, changed: Tensors) -> Tensors {
        let mut tensors = base.clone();
        tensors.extend(changed);
        for operator in &self.cutter.operators[start..] {
            let is_unchanged =
                |name: &String| base.get(name).is_some_and(|old| tensors.get(name) == Some(old));
            if !base.is_empty() && operator.inputs.iter().all(is_unchanged) {
                continue;
            }
            for output in &operator.outputs {
                let engine = self.references.get(output).map(|(engine, _)| engine);
                match engine.map(|engine| Runner::new(engine)?.run(&tensors)) {
                    Some(Ok(value)) => tensors.insert(output.clone(), value),
                    _ => tensors.remove(output),
                };
            }
        }
        tensors
    }

    /// What leads to the scores behind the output `end`, as far back as the operator in `place`. A
    /// softmax would hide the errors of a sure answer, and magnify those of a near tie.
    fn scores(&self, end: &Subgraph, place: usize) -> Subgraph {
        let (operators, mut scores) = (&self.cutter.operators, end.clone());
        while scores.last() > place && only_presents(&operators[scores.last()]) {
            let input = &operators[scores.last()].inputs[0];
            let Some(earlier) = self.part_ending_in(input) else { break };
            scores = earlier;
        }
        scores
    }
}

impl EngineRun<'_> {
    /// On this one input. The scores are `is_own` if the operator in question computes them.
    fn effect(
        &mut self,
        part: &Subgraph,
        is_own: bool,
        (expected, actual): (&Rc<Tensor>, &Rc<Tensor>),
    ) -> Option<Effect> {
        let Self { verifier, inputs, spreads, .. } = self;
        let bound = verifier.references.get(&part.output)?.1;
        let (wanted, got) = (numbers::of(expected), numbers::of(actual));
        let scale = bound.scale(&wanted);
        let change = InferenceErrors::between(&wanted, &got).largest;
        let spread = *spreads
            .entry(part.output.clone())
            .or_insert_with(|| verifier.spread(part, inputs, Effort::Quick, false).largest);
        // The steps that a user allows an operator say nothing of the scores, unless it computes them.
        let small = bound.harmless(verifier.job.options.max_steps.filter(|_| is_own));
        let classes = if expected.shape.len() == 2 { expected.shape[1] } else { wanted.len() };
        // The first of equal scores wins.
        let top = |row: &[f64]| row.iter().position_min_by(|a, b| b.total_cmp(a));
        let changed = || !wanted.chunks(classes).map(top).eq(got.chunks(classes).map(top));
        Some(Effect {
            inputs: 1,
            changed_predictions: (classes > 1).then(|| changed().into()),
            unit: bound.unit,
            score_change: (change / scale).min(f32::MAX.into()),
            harmless: small.max(bound.largest + spread / scale).min(f64::from(f32::MAX) / 2.0),
        })
    }
}

fn add(all: &mut Option<Effect>, one: Option<Effect>) {
    *all = [*all, one].into_iter().flatten().reduce(|all, one| Effect {
        inputs: all.inputs + one.inputs,
        changed_predictions: [all, one].iter().map(|it| it.changed_predictions).sum(),
        score_change: all.score_change.max(one.score_change),
        harmless: all.harmless.max(one.harmless),
        unit: all.unit,
    });
}

/// Of the model's outputs, unless one could not be computed.
fn worst(effects: Vec<Option<Effect>>) -> Option<Effect> {
    let effects: Vec<Effect> = effects.into_iter().collect::<Option<_>>()?;
    effects.into_iter().max_by(|a, b| a.gravity().total_cmp(&b.gravity()))
}
