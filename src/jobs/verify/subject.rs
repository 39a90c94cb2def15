//! The model under test, and all that is learned about it on the way.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use anyhow::Result;
use itertools::Itertools;

use super::bounds::Bound;
use super::experiment::{Answer, Observed, Part};
use super::runner::Tensors;
use super::spec::VerifySpec;
use super::{inputs, reproducer};
use crate::engine;
use crate::model::cut::{self, Cutter, Known};
use crate::model::{Description, ModelFile, ModelInfo};
use crate::record::verification::{Device, Fault, Operator, Output, Reproducer, Verdict};
use crate::target::runtime::{Model, RuntimeFacts};
use crate::tensor::{Tensor, TensorInfo};

pub struct Subject<'a> {
    pub job: &'a VerifySpec,
    pub file: &'a ModelFile,
    pub ports: Description,
    pub cutter: &'a Cutter<'a>,
    pub known: Known,
    /// For each tensor, its operator on the engine and its bound.
    pub references: HashMap<String, (Box<dyn Model>, Bound)>,
    /// For each case, the engine's values of the tensors that are still to be read.
    pub exact: Vec<Tensors>,
    /// For the first cases, every tensor as the runtime computes it one operator at a time.
    pub stepwise: Vec<Tensors>,
    /// The cases and tensors of `stepwise` that do not follow from the tensors before them.
    pub borrowed: HashSet<(usize, String)>,
    pub first_answers: Option<(Part, Vec<Answer>)>,
    /// As it loaded the whole model, or else the first operator.
    pub runtime: Option<RuntimeFacts>,
    pub operators: Vec<Operator>,
    /// For each piece, the output that shows the worst.
    pub tried: HashMap<Vec<usize>, Rc<Observed>>,
    pub outputs: Vec<Output>,
    /// By the operator whose result is wrong.
    pub faults: BTreeMap<usize, (Fault, Option<Reproducer>)>,
}

impl<'a> Subject<'a> {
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
        let seed = job.options.seed;
        let others = inputs.iter().filter(|one| !info.inputs.contains(one)).cloned().collect_vec();
        let mut exact = match &job.data {
            Some(data) => inputs::from_data(job, data, info)?,
            None => inputs::seeded(&info.inputs, seed),
        };
        for (case, more) in exact.iter_mut().zip(inputs::seeded(&others, seed).into_iter().cycle())
        {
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
            // Pieces are slow to run, and their errors are many.
            stepwise: exact[..(exact.len() / 4).max(2).min(exact.len())].to_vec(),
            exact,
            borrowed: HashSet::new(),
            first_answers: None,
            runtime: None,
            operators: cutter.operators.iter().map(untried).collect(),
            tried: HashMap::new(),
            outputs: Vec::new(),
            faults: BTreeMap::new(),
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
        (row.verdict, row.errors, row.reason) = (seen.verdict(), seen.errors, seen.reason);
        self.runtime = self.runtime.take().or(seen.runtime);
    }

    /// Records the fault that was `seen`, if any, at the operator in `place`.
    pub fn blame(&mut self, place: usize, seen: &Observed) -> Result<()> {
        let (part, index) = (&seen.part, self.operators[place].operator);
        let Some(finding) = seen.finding.as_ref().filter(|_| !self.faults.contains_key(&index))
        else {
            return Ok(());
        };
        let fault = Fault {
            operator: index,
            kind: self.operators[place].kind.clone(),
            piece: part.piece.iter().map(|&place| self.operators[place].operator).collect(),
            file_output: part.in_file.clone(),
            symptom: finding.symptom,
            message: finding.message.clone(),
        };
        if part.in_file.is_none() {
            self.operators[place].verdict = Verdict::Fault;
        }
        let reproducer =
            self.job.reproduce.then(|| reproducer::make(self, part, &fault, &finding.trial));
        self.faults.insert(index, (fault, reproducer.transpose()?));
        Ok(())
    }
}
