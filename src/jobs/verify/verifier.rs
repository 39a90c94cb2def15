//! The model under test, and all that is learned about it on the way.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use anyhow::Result;
use itertools::Itertools;

use super::bounds::Bound;
use super::experiment::{Answer, Observed, Subgraph};
use super::runner::{Tensors, select};
use super::spec::VerifySpec;
use super::{choice, inputs, reproducer};
use crate::engine;
use crate::model::cut::{self, Cutter, Known};
use crate::model::{Description, ModelFile, ModelInfo};
use crate::record::verification::{Defect, Device, Operator, Output, Reproducer};
use crate::target::runtime::{Model, RuntimeFacts};
use crate::tensor::{Tensor, TensorInfo};

/// A fault or small errors, until their effect tells which.
pub struct Blamed {
    /// Of the operator whose result is wrong.
    pub place: usize,
    pub part: Subgraph,
    pub fault: Defect,
    pub is_small: bool,
    /// For some of the model's inputs, by number: what the part should give, and what it gave.
    pub results: Vec<(usize, [Rc<Tensor>; 2])>,
    pub reproducer: Option<Reproducer>,
}

pub struct Verifier<'a> {
    pub job: &'a VerifySpec,
    pub file: &'a ModelFile,
    pub ports: Description,
    pub cutter: &'a Cutter<'a>,
    pub known: Known,
    /// For each tensor, its operator on the engine and its bound.
    pub references: HashMap<String, (Model, Bound)>,
    /// For each operator, whether the runtime is to run it.
    pub chosen: Vec<bool>,
    /// The model's inputs in each case.
    pub inputs: Vec<Tensors>,
    /// For each case, the engine's values of the tensors that are still to be read.
    pub exact: Vec<Tensors>,
    /// For the first cases, every tensor as the runtime computes it one operator at a time.
    pub stepwise: Vec<Tensors>,
    /// The cases and tensors of `stepwise` that do not follow from the tensors before them.
    pub borrowed: HashSet<(usize, String)>,
    pub first_answers: Option<(Subgraph, Vec<Answer>)>,
    /// As it loaded the whole model, or else the first operator.
    pub runtime: Option<RuntimeFacts>,
    pub operators: Vec<Operator>,
    /// For each piece, the output that shows the worst.
    pub tried: HashMap<Vec<usize>, Rc<Observed>>,
    pub outputs: Vec<Output>,
    pub blamed: Vec<Blamed>,
}

impl<'a> Verifier<'a> {
    /// `info` is for one output. `wanted` are the inputs that the runtime wants for the file.
    pub fn new(
        job: &'a VerifySpec,
        file: &'a ModelFile,
        cutter: &'a Cutter<'a>,
        info: &ModelInfo,
        wanted: Vec<TensorInfo>,
    ) -> Result<Self> {
        let (ports, all) = (engine::describe(file)?, Vec::from_iter(0..cutter.operators.len()));
        let names = ports.inputs.iter().map(|port| &*port.name).chain(cutter.inputs(&all));
        let described = |name: &str| {
            cutter.declared(name).or_else(|| wanted.iter().find(|one| one.name == name).cloned())
        };
        let inputs = info.inputs.iter().cloned().chain(names.filter_map(described));
        let inputs = inputs.unique_by(|input| input.name.clone()).collect_vec();
        let has_float16 = cutter.operators.iter().any(|operator| operator.is_float16);
        let seeded = |inputs: &[TensorInfo]| inputs::seeded(inputs, job.options.seed, has_float16);
        let others = inputs.iter().filter(|one| !info.inputs.contains(one)).cloned().collect_vec();
        let mut exact = match &job.data {
            Some(data) => inputs::from_data(job, data, info)?,
            None => seeded(&info.inputs),
        };
        for (case, more) in exact.iter_mut().zip(seeded(&others).into_iter().cycle()) {
            case.extend(more);
            // The file gets zeros for all but a chosen input.
            for input in others.iter().filter(|_| job.model.load.tensors.input_name.is_some()) {
                let zeros = Tensor::zeros(input.element_type, &input.shape)?;
                case.insert(input.name.clone(), Rc::new(zeros));
            }
        }
        let untried = |operator: &cut::Operator| Operator {
            operator: operator.index,
            kind: operator.kind.clone(),
            output: operator.outputs.first().cloned().unwrap_or_default(),
            ..Operator::default()
        };
        Ok(Self {
            job,
            file,
            ports,
            cutter,
            known: inputs.into_iter().map(|input| (input.name.clone(), input)).collect(),
            references: HashMap::new(),
            chosen: choice::chosen(&job.options.operators, &cutter.operators)?,
            inputs: exact.clone(),
            // Pieces are slow to run, and their errors are many.
            stepwise: exact[..(exact.len() / 4).max(2).min(exact.len())].to_vec(),
            exact,
            borrowed: HashSet::new(),
            first_answers: None,
            runtime: None,
            operators: cutter.operators.iter().map(untried).collect(),
            tried: HashMap::new(),
            outputs: Vec::new(),
            blamed: Vec::new(),
        })
    }

    /// Fills in the operator's row.
    pub fn note(&mut self, place: usize, output: &str, seen: Observed) {
        let row = &mut self.operators[place];
        let placement = seen.runtime.as_ref().and_then(|runtime| runtime.placement.as_ref());
        row.ran_on = placement.map(|placement| {
            let fell_back =
                placement.delegated.is_empty() || placement.fallback.contains_key(&row.kind);
            if fell_back { Device::Cpu } else { Device::Delegate }
        });
        row.output = output.into();
        row.element_type = self.known.get(output).map(|info| info.element_type);
        row.is_refused |= seen.is_refused;
        (row.verdict, row.errors, row.reason) = (seen.verdict(), seen.errors, seen.reason);
        self.runtime = self.runtime.take().or(seen.runtime);
    }

    /// Records what was `seen` beyond rounding, if anything, at the operator in `place`.
    pub fn blame(&mut self, place: usize, seen: &Observed) -> Result<()> {
        let (Some(finding), part) = (&seen.finding, &seen.part) else { return Ok(()) };
        // A fault replaces small errors, and otherwise the first finding stands.
        self.blamed.retain(|one| one.place != place || !one.is_small || finding.is_small);
        if self.blamed.iter().any(|one| one.place == place) {
            return Ok(());
        }
        let fault = Defect {
            operator: self.operators[place].operator,
            kind: self.operators[place].kind.clone(),
            piece: part.piece.iter().map(|&place| self.operators[place].operator).collect(),
            file_output: part.in_file.clone(),
            symptom: finding.symptom,
            message: finding.message.clone(),
            effect: None,
        };
        if part.in_file.is_none() {
            let row = &mut self.operators[place];
            (row.verdict, row.errors) = (seen.verdict(), seen.errors);
            row.judged_in = if part.piece.len() > 1 { fault.piece.clone() } else { Vec::new() };
        }
        self.runtime = self.runtime.take().or_else(|| seen.runtime.clone());
        let reproducer = self.job.reproduce.then(|| reproducer::make(self, part, &fault, finding));
        let (reproducer, results) = (reproducer.transpose()?, self.results(seen));
        let (part, is_small) = (part.clone(), finding.is_small);
        self.blamed.push(Blamed { place, part, fault, is_small, results, reproducer });
        Ok(())
    }

    pub fn has_fault(&self) -> bool {
        self.blamed.iter().any(|one| !one.is_small)
    }

    /// Those of the answers in `seen` that belong to an input of the whole model.
    fn results(&self, seen: &Observed) -> Vec<(usize, [Rc<Tensor>; 2])> {
        let (part, names) = (&seen.part, self.cutter.inputs(&seen.part.piece));
        let is_alone = part.piece.len() == 1 && part.in_file.is_none();
        let widened = self.references.get(&part.output).map(|(_, bound)| bound.widened(None));
        let result = |(number, case): (usize, &Tensors)| {
            let (inputs, expected) = (select(case, &names)?, case.get(&part.output)?);
            // Float16 may overflow on generated inputs. On the user's data that is harm.
            let fits = |bound: Bound| bound.covers(inputs.values().map(|one| &**one), expected);
            let counts = self.job.data.is_some() || widened.is_none_or(fits);
            let is_given = |given: &Tensors| select(given, &names).as_ref() == Some(&inputs);
            let (_, actual) = seen.answers.iter().find(|(given, _)| counts && is_given(given))?;
            Some((number, [Rc::clone(expected), Rc::clone(actual)]))
        };
        let cases = if is_alone { &self.exact } else { &self.stepwise };
        cases.iter().enumerate().filter_map(result).collect()
    }
}
