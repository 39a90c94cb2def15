//! Judges each operator as a model of its own.

use std::rc::Rc;

use anyhow::{Context, Error, Result};

use super::bounds::Bound;
use super::errors::{Finding, Tally};
use super::inputs::{self, Further};
use super::numbers;
use super::runner::{self, Runner, Tensors, select};
use super::sensitivity::Spread;
use super::subject::{Subject, channel_axis};
use crate::record::verification::{self as record, Device, Errors, Verdict};
use crate::target::runtime::{LoadOptions, Model, WorkerFault};
use crate::tensor::{Tensor, TensorInfo};

/// What became of one output of an operator.
#[derive(Default)]
struct Outcome {
    ran_on: Option<Device>,
    errors: Option<Errors>,
    finding: Option<Finding>,
    /// Why it was not judged.
    reason: Option<String>,
}

impl Outcome {
    fn not_judged(reason: &Error) -> Self {
        Self { reason: Some(format!("{reason:#}")), ..Self::default() }
    }

    fn verdict(&self) -> Verdict {
        match self.errors {
            _ if self.finding.is_some() => Verdict::Fault,
            Some(Errors { differing: 0, .. }) => Verdict::Exact,
            Some(_) => Verdict::Rounding,
            None => Verdict::NotJudged,
        }
    }
}

impl Subject<'_> {
    /// Call it for each operator in turn, since it also computes the inputs of the later ones.
    pub fn judge_alone(&mut self, place: usize) -> Result<record::Operator> {
        let operator = &self.cutter.operators[place];
        let refusal =
            operator.outputs.iter().try_for_each(|output| self.run_on_engine(place, output)).err();
        let mut outcomes = Vec::new();
        for output in &operator.outputs {
            let outcome = self.run_on_runtime(place, output, refusal.as_ref());
            if let Some(finding) = &outcome.finding {
                self.blame(&[place], output, finding.clone())?;
            }
            self.fill_in(output);
            outcomes.push((output, outcome));
        }
        let later = &self.cutter.operators[place + 1..];
        for case in &mut self.exact {
            case.retain(|name, _| later.iter().any(|operator| operator.inputs.contains(name)));
        }
        let worst = outcomes.into_iter().rev().max_by_key(|(_, outcome)| outcome.verdict());
        let (output, outcome) =
            worst.map(|(name, outcome)| (name.clone(), outcome)).unwrap_or_else(|| {
                (
                    String::new(),
                    Outcome::not_judged(&Error::msg("it has no output, and only changes state")),
                )
            });
        Ok(record::Operator {
            operator: operator.index,
            kind: operator.kind.clone(),
            element_type: self.known.get(&output).map(|info| info.element_type),
            output,
            verdict: outcome.verdict(),
            ran_on: outcome.ran_on,
            errors: outcome.errors,
            reason: outcome.reason,
        })
    }

    /// The operator's inputs, with the quantization that `engine` reads them with.
    fn input_infos(&self, place: usize, engine: &dyn Model) -> Vec<TensorInfo> {
        let info = |name: &String| {
            let own = engine.info().inputs.iter().find(|input| input.name == *name);
            own.or(self.known.get(name)).cloned()
        };
        self.cutter.operators[place].inputs.iter().filter_map(info).collect()
    }

    fn run_on_engine(&mut self, place: usize, output: &str) -> Result<()> {
        let operator = &self.cutter.operators[place];
        if let Some(name) = operator.inputs.iter().find(|name| !self.known.contains_key(*name)) {
            anyhow::bail!("there is no value for its input '{name}'");
        }
        let file = self.cutter.cut(&[place], &self.known).context("it cannot be cut out")?;
        let engine = runner::load(&file, output, LoadOptions::default())
            .context("the engine cannot run it")?;
        let info = TensorInfo { name: output.into(), ..engine.info().output.clone() };
        let mut runner = Runner::new(&*engine)?;
        for case in &mut self.exact {
            // An operator may have no result for some inputs, as for an index that is out of range.
            if let Ok(value) = runner.run(case) {
                case.insert(output.into(), value);
            }
        }
        drop(runner);
        let bound = Bound::of(
            operator,
            &self.input_infos(place, &*engine),
            &info,
            self.job.allows_float16(),
        );
        self.known.insert(output.into(), info);
        self.references.insert(output.into(), (engine, bound));
        Ok(())
    }

    /// `refusal` is why the engine cannot run the operator. The runtime may still crash on it.
    fn run_on_runtime(&mut self, place: usize, output: &str, refusal: Option<&Error>) -> Outcome {
        let operator = &self.cutter.operators[place];
        let Some(first) = self.exact.iter().find_map(|case| select(case, &operator.inputs)) else {
            return Outcome::not_judged(
                refusal.unwrap_or(&Error::msg("there are no values for its inputs")),
            );
        };
        let file = self.cutter.cut(&[place], &self.known);
        let model = match file.and_then(|file| runner::load(&file, output, self.job.cut_options(1)))
        {
            Ok(model) => model,
            Err(error) if error.is::<WorkerFault>() => {
                return Outcome {
                    finding: Some(Finding::failure(&error, first, None)),
                    ..Outcome::default()
                };
            }
            Err(error) => {
                return Outcome::not_judged(
                    refusal.unwrap_or(&error.context("the runtime refuses it alone")),
                );
            }
        };
        self.runtime.get_or_insert_with(|| model.runtime().clone());
        let outcome = match (Runner::new(&*model), refusal) {
            (Err(error), _) => Err(Box::new(Finding::failure(&error, first, None))),
            (Ok(mut runner), None) => self.compare(place, output, &mut runner),
            (Ok(mut runner), Some(refusal)) => {
                self.known.insert(
                    output.into(),
                    TensorInfo { name: output.into(), ..model.info().output.clone() },
                );
                self.take_values(place, output, &mut runner).map(|()| Outcome::not_judged(refusal))
            }
        };
        let outcome = outcome
            .unwrap_or_else(|finding| Outcome { finding: Some(*finding), ..Outcome::default() });
        Outcome { ran_on: runner::device(&*model, &operator.kind), ..outcome }
    }

    /// Lets the runtime compute what the engine cannot, so that later operators have inputs.
    fn take_values(
        &mut self,
        place: usize,
        output: &str,
        runner: &mut Runner,
    ) -> Result<(), Box<Finding>> {
        for case in &mut self.exact {
            let Some(inputs) = select(case, &self.cutter.operators[place].inputs) else { continue };
            let value =
                runner.run(&inputs).map_err(|error| Finding::failure(&error, inputs, None))?;
            case.insert(output.into(), value);
        }
        Ok(())
    }

    fn compare(
        &mut self,
        place: usize,
        output: &str,
        tested: &mut Runner,
    ) -> Result<Outcome, Box<Finding>> {
        let (operator, info) = (&self.cutter.operators[place], &self.known[output]);
        let (engine, bound) = &self.references[output];
        let mut reference = match Runner::new(&**engine) {
            Ok(runner) => runner,
            Err(error) => return Ok(Outcome::not_judged(&error)),
        };
        let infos = self.input_infos(place, &**engine);
        let reads_floats = infos.iter().any(|input| numbers::is_float(input.element_type));
        let mut tally = Tally::new(bound.largest, info, channel_axis(operator, info));
        let mut try_on = |inputs: Tensors,
                          expected: Option<Rc<Tensor>>|
         -> Result<_, Box<Finding>> {
            let expected = expected.or_else(|| reference.run(&inputs).ok());
            let Some(expected) =
                expected.filter(|value| bound.covers(inputs.values().map(|one| &**one), value))
            else {
                return Ok(None);
            };
            let actual = match tested.run(&inputs) {
                Ok(actual) => actual,
                Err(error) => return Err(Finding::failure(&error, inputs, Some(expected)).into()),
            };
            let spread = |inputs: &Tensors| match reads_floats {
                true => self.spread(&[place], output, inputs),
                false => Spread::default(),
            };
            tally.add(inputs, expected, Rc::clone(&actual), spread);
            Ok(Some(actual))
        };

        let (mut examples, mut stepwise) = (Vec::new(), Vec::new());
        for (number, case) in self.exact.iter().enumerate() {
            let Some(inputs) = select(case, &operator.inputs) else { continue };
            let mut actual = try_on(inputs.clone(), case.get(output).cloned())?;
            if let Some(own) =
                self.stepwise.get(number).and_then(|own| select(own, &operator.inputs))
            {
                if own != inputs {
                    actual = try_on(own, None)?;
                }
                stepwise.extend(actual.map(|value| (number, value)));
            }
            examples.push(inputs);
        }
        let mut further = Further::new(infos, &examples, info, self.job.options.seed);
        for case in 0..further.count {
            try_on(further.make(case), None)?;
        }

        let Some((errors, finding)) = tally.finish() else {
            return Ok(Outcome::not_judged(&Error::msg(
                "it has no defined result for any input that was tried",
            )));
        };
        drop(reference);
        // A faulty result would spoil the inputs of all later pieces.
        for (number, value) in stepwise.into_iter().filter(|_| finding.is_none()) {
            self.stepwise[number].insert(output.into(), value);
        }
        Ok(Outcome { errors: Some(errors), finding, ..Outcome::default() })
    }

    /// Gives `output` a value in each case that still lacks one, as far as that can be done.
    fn fill_in(&mut self, output: &str) {
        if !self.exact.iter().any(|case| case.contains_key(output))
            && let Some(info) =
                self.known.get(output).cloned().or_else(|| self.cutter.declared(output))
        {
            let made = inputs::seeded(std::slice::from_ref(&info), self.job.options.seed);
            self.exact
                .iter_mut()
                .zip(made.into_iter().cycle())
                .for_each(|(case, made)| case.extend(made));
            self.known.insert(output.into(), info);
        }
        let cases = self.stepwise.iter_mut().zip(&self.exact).enumerate();
        for (number, (own, exact)) in cases.filter(|(_, (own, _))| !own.contains_key(output)) {
            own.extend(select(exact, &[output]).unwrap_or_default());
            self.borrowed.insert((number, output.into()));
        }
    }
}
