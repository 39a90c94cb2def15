//! Judges each operator as a model of its own.

use anyhow::{Context, Result, bail};
use itertools::Itertools;

use super::bounds::Bound;
use super::experiment::{Case, Observed, REPEATS, Subgraph};
use super::inputs;
use super::runner::{Runner, Tensors, on_engine, select};
use super::verifier::Verifier;
use crate::model::ModelFile;
use crate::record::verification::Verdict;
use crate::target::runtime::Model;
use crate::tensor::TensorInfo;

impl Verifier<'_> {
    /// Call it for each operator in turn, since it also computes the inputs of the later ones.
    pub fn judge_alone(&mut self, place: usize) -> Result<()> {
        let outputs = &self.cutter.operators[place].outputs;
        if outputs.is_empty() {
            self.operators[place].reason = Some("it has no output, and only changes state".into());
        }
        let refusal = outputs.iter().try_for_each(|output| self.run_on_engine(place, output)).err();
        let mut results = Vec::new();
        for output in outputs {
            let part = Subgraph::cut(&[place], output);
            // The runtime computes what the engine cannot, so that later operators have inputs.
            let is_skipped = !self.chosen[place] && refusal.is_none();
            let cases = match refusal {
                Some(_) => self.given(place).map(|inputs| (inputs, None)).collect(),
                None => self.cases(place, output, !is_skipped)?,
            };
            if is_skipped {
                self.keep_values(place, output, &Observed::default(), &cases);
                continue;
            }
            let mut seen = self.observe(&part, &cases)?;
            if let Some(refusal) = refusal.as_ref().filter(|_| seen.finding.is_none()) {
                seen.reason = Some(format!("{refusal:#}"));
            }
            if self.first_answers.is_none() && seen.errors.is_some() {
                let answers = seen.answers.iter().take(REPEATS).cloned().collect();
                self.first_answers = Some((part, answers));
            }
            self.keep_values(place, output, &seen, &cases);
            if self.chosen[place] {
                self.blame(place, &seen)?;
            }
            seen.answers.clear();
            results.push((output, seen));
        }
        let later = &self.cutter.operators[place + 1..];
        for case in &mut self.exact {
            case.retain(|name, _| later.iter().any(|operator| operator.inputs.contains(name)));
        }
        let worst = results.into_iter().rev().max_by_key(|(_, seen)| seen.verdict());
        worst.into_iter().for_each(|(output, seen)| self.note(place, output, seen));
        Ok(())
    }

    /// The operator's inputs, with the quantization that `engine` reads them with.
    fn input_infos(&self, place: usize, engine: &Model) -> Vec<TensorInfo> {
        let info = |name: &String| {
            let own = engine.info().inputs.iter().find(|input| input.name == *name);
            own.or(self.known.get(name)).cloned()
        };
        self.cutter.operators[place].inputs.iter().filter_map(info).collect()
    }

    /// Loads the operator on the engine, which also tells the type of `output`.
    pub fn load_reference(&mut self, place: usize, output: &str) -> Result<()> {
        let operator = &self.cutter.operators[place];
        if self.references.contains_key(output) {
            return Ok(());
        }
        if let Some(name) = operator.inputs.iter().find(|name| !self.known.contains_key(*name)) {
            bail!("there is no value for its input '{name}'");
        }
        let file = self.cutter.cut(&[place], &self.known).context("it cannot be cut out")?;
        let engine = on_engine(&file, output).context("the engine cannot run it")?;
        let info = TensorInfo { name: output.into(), ..engine.info().output.clone() };
        let inputs = self.input_infos(place, &engine);
        let bound = Bound::of(operator, &inputs, &info, self.job.allows_float16());
        self.known.insert(output.into(), info);
        self.references.insert(output.into(), (engine, bound));
        Ok(())
    }

    /// A chosen operator's model before its turn. Call it for each operator in turn.
    pub fn cut_early(&mut self, place: usize) -> Option<ModelFile> {
        let outputs = &self.cutter.operators[place].outputs;
        outputs.iter().try_for_each(|output| self.load_reference(place, output)).ok()?;
        self.chosen[place].then(|| self.cutter.cut(&[place], &self.known).ok())?
    }

    fn run_on_engine(&mut self, place: usize, output: &str) -> Result<()> {
        self.load_reference(place, output)?;
        let mut runner = Runner::new(&self.references[output].0)?;
        for case in &mut self.exact {
            // An operator may have no result for some inputs, as for an index that is out of range.
            if let Ok(value) = runner.run(case) {
                case.insert(output.into(), value);
            }
        }
        Ok(())
    }

    /// What the model gives the operator: on the engine, and then on the runtime if that differs.
    fn given(&self, place: usize) -> impl Iterator<Item = Tensors> {
        let names = &self.cutter.operators[place].inputs;
        self.exact.iter().enumerate().flat_map(move |(number, exact)| {
            let cases = [exact].into_iter().chain(self.stepwise.get(number));
            cases.filter_map(move |case| select(case, names)).dedup()
        })
    }

    /// The inputs for which the operator has a defined result, and the engine's results.
    fn cases(&self, place: usize, output: &str, with_further: bool) -> Result<Vec<Case>> {
        let (names, (engine, bound)) =
            (&self.cutter.operators[place].inputs, &self.references[output]);
        let examples = self.exact.iter().filter(|_| with_further);
        let examples = examples.filter_map(|case| select(case, names)).collect_vec();
        let infos = self.input_infos(place, engine);
        let further = inputs::further(infos, &examples, &self.known[output], self.job.options.seed);
        let mut reference = Runner::new(engine)?;
        let case = |inputs: Tensors| {
            let known =
                self.exact.iter().find(|case| select(case, names).as_ref() == Some(&inputs));
            let known = known.and_then(|case| case.get(output).cloned());
            let expected = known.or_else(|| reference.run(&inputs).ok())?;
            let is_defined = bound.covers(inputs.values().map(|one| &**one), &expected);
            is_defined.then_some((inputs, Some(expected)))
        };
        Ok(self.given(place).chain(further).filter_map(case).collect())
    }

    /// Gives `output` a value in each case, as far as that can be done.
    fn keep_values(&mut self, place: usize, output: &str, seen: &Observed, cases: &[Case]) {
        let names = &self.cutter.operators[place].inputs;
        // The engine stands in for a runtime that refuses the operator alone.
        let expected = cases.iter().filter_map(|(inputs, value)| Some((inputs, value.as_ref()?)));
        let values = match seen.runtime {
            // A faulty result would spoil the inputs of all later pieces.
            _ if seen.verdict() == Verdict::Fault => Vec::new(),
            None => expected.collect(),
            Some(_) => seen.answers.iter().map(|(inputs, value)| (inputs, value)).collect(),
        };
        for case in self.exact.iter_mut().chain(&mut self.stepwise) {
            let Some(inputs) = select(case, names) else { continue };
            if let Some(&(_, value)) = values.iter().find(|(given, _)| **given == inputs) {
                case.entry(output.into()).or_insert_with(|| value.clone());
            }
        }
        let info = self.known.get(output).cloned().or_else(|| seen.output.clone());
        let Some(info) = info.or_else(|| self.cutter.declared(output)) else { return };
        if !self.exact.iter().any(|case| case.contains_key(output)) {
            let is_float16 = self.cutter.operators[place].is_float16;
            let made =
                inputs::seeded(std::slice::from_ref(&info), self.job.options.seed, is_float16);
            let cases = self.exact.iter_mut().zip(made.into_iter().cycle());
            cases.for_each(|(case, made)| case.extend(made));
        }
        self.known.insert(output.into(), info);
        let cases = self.stepwise.iter_mut().zip(&self.exact).enumerate();
        for (number, (own, exact)) in cases.filter(|(_, (own, _))| !own.contains_key(output)) {
            own.extend(select(exact, &[output]).unwrap_or_default());
            self.borrowed.insert((number, output.into()));
        }
    }
}
