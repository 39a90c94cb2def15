//! The model under test, and all that is learned about it on the way.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;

use super::bounds::Bound;
use super::errors::Finding;
use super::runner::Tensors;
use super::spec::VerifySpec;
use super::{inputs, reproducer};
use crate::model::ModelInfo;
use crate::model::cut::{Cutter, Known, Operator};
use crate::record::verification::{Fault, Reproducer};
use crate::target::runtime::{Model, RuntimeFacts};
use crate::tensor::TensorInfo;

pub struct Subject<'a> {
    pub job: &'a VerifySpec,
    pub cutter: &'a Cutter<'a>,
    pub known: Known,
    /// For each tensor, its operator on the engine and its bound.
    pub references: HashMap<String, (Box<dyn Model>, Bound)>,
    /// For each case, the engine's values of the tensors that are still to be read.
    pub exact: Vec<Tensors>,
    /// For the first cases, every tensor as the runtime computes it one operator at a time.
    pub stepwise: Vec<Tensors>,
    /// The cases and tensors of `stepwise` that the runtime did not compute.
    pub borrowed: HashSet<(usize, String)>,
    /// By the operator that is blamed.
    pub faults: BTreeMap<usize, (Fault, Option<Reproducer>)>,
    /// As it ran the first operator.
    pub runtime: Option<RuntimeFacts>,
}

impl<'a> Subject<'a> {
    pub fn new(job: &'a VerifySpec, cutter: &'a Cutter<'a>, info: &ModelInfo) -> Result<Self> {
        let mut known: Known =
            info.inputs.iter().map(|input| (input.name.clone(), input.clone())).collect();
        // The inputs that only another output than the chosen one needs.
        let all: Vec<_> = (0..cutter.operators.len()).collect();
        let others = cutter.inputs(&all).into_iter().filter(|name| !known.contains_key(*name));
        let others: Vec<_> = others.filter_map(|name| cutter.declared(name)).collect();
        let seed = job.options.seed;
        let mut exact = match &job.data {
            Some(data) => inputs::from_data(job, data, info)?,
            None => inputs::seeded(&info.inputs, seed),
        };
        for (case, more) in exact.iter_mut().zip(inputs::seeded(&others, seed).into_iter().cycle())
        {
            case.extend(more);
        }
        known.extend(others.into_iter().map(|input| (input.name.clone(), input)));
        // Pieces are slow to run, and their errors are many.
        let stepwise = exact[..(exact.len() / 4).max(2).min(exact.len())].to_vec();
        Ok(Self {
            job,
            cutter,
            known,
            references: HashMap::new(),
            exact,
            stepwise,
            borrowed: HashSet::new(),
            faults: BTreeMap::new(),
            runtime: None,
        })
    }

    /// Records a fault in `output`, which the last operator of `piece` computes.
    pub fn blame(&mut self, piece: &[usize], output: &str, finding: Finding) -> Result<()> {
        let operators: Vec<_> = piece.iter().map(|&place| &self.cutter.operators[place]).collect();
        let Some(last) = operators.last().filter(|last| !self.faults.contains_key(&last.index))
        else {
            return Ok(());
        };
        let fault = Fault {
            operator: last.index,
            kind: last.kind.clone(),
            piece: operators.iter().map(|operator| operator.index).collect(),
            symptom: finding.symptom,
            message: finding.message,
        };
        let reproducer = self.job.reproduce.then(|| {
            let model = self.cutter.cut(piece, &self.known)?;
            let inputs = self.cutter.inputs(piece);
            let output =
                self.cutter.outputs(piece).iter().position(|name| *name == output).unwrap_or(0);
            reproducer::make(self.job, &fault, &model, &inputs, output, &finding.trial)
        });
        self.faults.insert(last.index, (fault, reproducer.transpose()?));
        Ok(())
    }
}

/// ONNX's convolutions put the channels before the rows, and all else has them last.
pub fn channel_axis(operator: &Operator, output: &TensorInfo) -> usize {
    if operator.kind.contains("Conv") { 1 } else { output.shape.len().saturating_sub(1) }
}
