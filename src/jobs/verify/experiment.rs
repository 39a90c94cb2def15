//! Runs one part of the model on the runtime, and tells what that has shown.

use std::rc::Rc;

use anyhow::{Error, Result};

use super::errors::Finding;
use super::runner::{self, Runner, Tensors};
use super::verifier::Verifier;
use crate::interrupt::{Interrupted, NotStarted, OutOfStep};
use crate::metrics::is_same_answer;
use crate::model::Format;
use crate::record::verification::{Errors, Symptom, Verdict};
use crate::target::runtime::{self, Model, RuntimeFacts, WorkerFault};
use crate::tensor::{ElementType, Tensor, TensorInfo};

/// How many inputs are given a second time.
pub const REPEATS: usize = 3;

/// Inputs, and the right result if that is known.
pub type Case = (Tensors, Option<Rc<Tensor>>);
/// Inputs, and the runtime's result.
pub type Answer = (Tensors, Rc<Tensor>);

/// Operators, and a tensor that the last one computes.
#[derive(Clone, Default)]
pub struct Subgraph {
    /// Places in the list of operators, in order.
    pub piece: Vec<usize>,
    pub output: String,
    /// The output's name in the user's file, if that is run and not a cut.
    pub in_file: Option<String>,
    /// Whether the runtime may round otherwise here than where the expected results come from.
    pub may_drift: bool,
}

impl Subgraph {
    pub fn cut(piece: &[usize], output: &str) -> Self {
        Self { piece: piece.into(), output: output.into(), in_file: None, may_drift: true }
    }

    /// The place of the operator that computes `output`.
    pub fn last(&self) -> usize {
        self.piece[self.piece.len() - 1]
    }
}

#[derive(Default)]
pub struct Observed {
    pub part: Subgraph,
    pub runtime: Option<RuntimeFacts>,
    pub output: Option<TensorInfo>,
    pub answers: Vec<Answer>,
    pub errors: Option<Errors>,
    /// Whether any error was beyond the bound of the last operator alone.
    pub exceeds_own_bound: bool,
    pub finding: Option<Finding>,
    /// Why it was not judged.
    pub reason: Option<String>,
    pub is_refused: bool,
}

impl Observed {
    pub fn verdict(&self) -> Verdict {
        match self.errors {
            _ if self.finding.as_ref().is_some_and(|one| one.is_small) => Verdict::Imprecise,
            _ if self.finding.is_some() => Verdict::Fault,
            Some(Errors { differing: 0, .. }) => Verdict::Exact,
            Some(_) => Verdict::Rounding,
            None => Verdict::NotJudged,
        }
    }
}

/// Ends the search, since no result of such a runtime shows anything about an operator.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NotRepeatable(pub String);

/// Passes on an error that says nothing about the model, such as a full disk or a broken protocol.
pub fn unless_own<T>(result: Result<T>) -> Result<Result<T>> {
    let is_own = |error: &Error| {
        error.is::<std::io::Error>()
            || error.is::<Interrupted>()
            || error.is::<NotStarted>()
            || error.is::<OutOfStep>()
    };
    match result {
        Err(error) if is_own(&error) => Err(error.context("cannot finish the verification")),
        Err(error) if error.is::<NotRepeatable>() => Err(error),
        other => Ok(other),
    }
}

impl Verifier<'_> {
    /// A finding counts only once the runtime has repeated it.
    pub fn observe(&self, part: &Subgraph, cases: &[Case]) -> Result<Observed> {
        let mut seen = Observed { part: part.clone(), ..Observed::default() };
        if cases.is_empty() {
            let reason = "it has no defined result for any input that was tried";
            return Ok(Observed { reason: Some(reason.into()), ..seen });
        }
        let result = match unless_own(self.load(part))? {
            Err(error) if !error.is::<WorkerFault>() => {
                let reason = Some(format!("it does not load: {error:#}"));
                return Ok(Observed { reason, is_refused: true, ..seen });
            }
            loaded => loaded.and_then(|model| {
                let info = self.known.get(&part.output).unwrap_or(&model.info().output);
                seen.runtime = Some(model.runtime().clone());
                seen.output = Some(TensorInfo { name: part.output.clone(), ..info.clone() });
                self.run(part, &model, |runner| self.compare(runner, info, cases, &mut seen))
            }),
        };
        let Err(error) = unless_own(result)? else { return Ok(seen) };
        // The last case stands for a failure that came after all of them.
        let case = cases[seen.answers.len().min(cases.len() - 1)].clone();
        let again = |model: Model| self.run(part, &model, |runner| runner.run(&case.0));
        if unless_own(self.load(part).and_then(again))?.is_ok() {
            return Err(failed_once(error));
        }
        let (symptom, message) = (Symptom::Failure, format!("{error:#}"));
        let finding =
            Finding { is_small: false, symptom, message, case, actual: None, tolerance: 0.0 };
        Ok(Observed { finding: Some(finding), ..seen })
    }

    /// Gives the runtime the first inputs of all once more, in case it has changed since.
    pub fn repeat_first(&self) -> Result<()> {
        let Some((part, answers)) = &self.first_answers else { return Ok(()) };
        let model = unless_own(self.load(part))?.map_err(failed_once)?;
        self.run(part, &model, |runner| repeat(runner, &model.info().output, answers.iter().rev()))
    }

    /// Whether the runtime declines to load `part`. A crash is no refusal.
    pub fn refuses(&self, part: &Subgraph) -> Result<bool> {
        Ok(unless_own(self.load(part))?.is_err_and(|error| !error.is::<WorkerFault>()))
    }

    /// The runtime's results, unless it fails.
    pub fn answers(&self, part: &Subgraph, inputs: &[Tensors]) -> Result<Option<Vec<Rc<Tensor>>>> {
        let result = self.load(part).and_then(|model| {
            self.run(part, &model, |runner| inputs.iter().map(|one| runner.run(one)).collect())
        });
        Ok(unless_own(result)?.ok())
    }

    fn load(&self, part: &Subgraph) -> Result<Model> {
        let Some(name) = &part.in_file else {
            let file = self.cutter.cut(&part.piece, &self.known)?;
            return runtime::load(&file, &self.job.cut_options(part.piece.len(), &part.output));
        };
        let mut options = self.job.model.load.options();
        // Its first load has settled whether the CPU may run all of it.
        let placement = self.runtime.as_ref().and_then(|runtime| runtime.placement.as_ref());
        options.allow_fallback = placement.is_some_and(|whole| whole.delegated.is_empty());
        options.tensors.output_name = (self.ports.outputs.len() > 1).then(|| name.clone());
        runtime::load(self.file, &options)
    }

    /// Does `work` in one session, and then sees that each answer was to its own input.
    fn run<T>(
        &self,
        part: &Subgraph,
        model: &Model,
        work: impl FnOnce(&mut Runner) -> Result<T>,
    ) -> Result<T> {
        let mut runner = Runner::new(model)?;
        // A runtime has names of its own for the inputs that the file leaves unnamed.
        if part.in_file.is_some() && !runner.names.iter().all(|name| self.known.contains_key(name))
        {
            runner.names = self.ports.inputs.iter().map(|port| port.name.clone()).collect();
        }
        if let Some(name) = &part.in_file
            && self.file.format == Format::Onnx
            && matches!(model.info().output.element_type, ElementType::Int32 | ElementType::Int64)
        {
            runner.labels = runner::labels(self.file, name);
        }
        let result = work(&mut runner);
        drop(runner);
        model.confirm_results().and(result)
    }

    fn compare(
        &self,
        runner: &mut Runner,
        info: &TensorInfo,
        cases: &[Case],
        seen: &mut Observed,
    ) -> Result<()> {
        for (inputs, _) in cases {
            seen.answers.push((inputs.clone(), runner.run(inputs)?));
        }
        let graded = self.grade(&seen.part, info, cases, &seen.answers);
        (seen.errors, seen.finding) = (graded.errors, graded.finding);
        seen.exceeds_own_bound = graded.exceeds_own_bound;

        let worst =
            seen.finding.as_ref().and_then(|it| Some((it.case.0.clone(), it.actual.clone()?)));
        if worst.is_none() && seen.part.in_file.is_none() {
            return Ok(());
        }
        // After other inputs and then after itself, so a late answer cannot be the same each time.
        let others = seen.answers.iter().take(REPEATS).rev();
        repeat(runner, info, others.chain(&worst).chain(&worst))
    }
}

fn repeat<'a>(
    runner: &mut Runner,
    output: &TensorInfo,
    answers: impl Iterator<Item = &'a Answer>,
) -> Result<()> {
    let step = output.quantization.map_or(0.0, |quantization| quantization.scale);
    let real = |tensor: &Tensor| tensor.dequantized(output.quantization);
    for (inputs, first) in answers {
        let again = unless_own(runner.run(inputs))?.map_err(failed_once)?;
        if !is_same_answer(&real(first), &real(&again), step) {
            let seen = "the runtime gave two different answers to the same input";
            return Err(Error::msg(NotRepeatable(seen.into())));
        }
    }
    Ok(())
}

fn failed_once(error: Error) -> Error {
    Error::msg(NotRepeatable(format!("the same input got an answer once, and once {error:#}")))
}
