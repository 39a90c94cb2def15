//! Chooses the operators of a cut model, and runs it on tensors that go by name.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use anyhow::{Context, Result};

use super::numbers;
use crate::model::ModelFile;
use crate::model::cut::Cutter;
use crate::model::onnx::graph::Graph;
use crate::model::onnx::interface::Output;
use crate::target::runtime::{self, LoadOptions, Model, Session};
use crate::tensor::Tensor;

/// The values of some of a model's tensors during one inference.
pub type Tensors = HashMap<String, Rc<Tensor>>;

/// Those of `tensors` that are named, unless one is missing.
pub fn select(tensors: &Tensors, names: &[impl AsRef<str>]) -> Option<Tensors> {
    let entry = |name: &str| Some((name.to_owned(), Rc::clone(tensors.get(name)?)));
    names.iter().map(|name| entry(name.as_ref())).collect()
}

/// Loads `output` of a cut model on the engine.
pub fn on_engine(file: &ModelFile, output: &str) -> Result<Model> {
    let mut options = LoadOptions::default();
    options.tensors.output_name = Some(output.into());
    runtime::load(file, &options)
}

/// The place of the operator that computes `tensor`.
pub fn producer(cutter: &Cutter, tensor: &String) -> Option<usize> {
    cutter.operators.iter().position(|operator| operator.outputs.contains(tensor))
}

/// The places of `end` and of those `earlier` operators that lead to it, other than by way of a
/// tensor that `is_given`.
pub fn leading_to(
    cutter: &Cutter,
    end: usize,
    earlier: impl DoubleEndedIterator<Item = usize>,
    is_given: impl Fn(&str) -> bool,
) -> Vec<usize> {
    let (mut piece, mut needed) = (Vec::new(), HashSet::new());
    for place in earlier.chain([end]).rev() {
        let operator = &cutter.operators[place];
        if place == end || operator.outputs.iter().any(|name| needed.contains(name)) {
            needed.extend(operator.inputs.iter().filter(|name| !is_given(name)));
            piece.push(place);
        }
    }
    piece.reverse();
    piece
}

pub struct Runner<'a> {
    model: &'a Model,
    session: Box<dyn Session + 'a>,
    /// The tensor that each of the model's inputs gets.
    pub names: Vec<String>,
    /// The labels to give for the class indices that the model gives.
    pub labels: Option<Vec<f64>>,
}

impl<'a> Runner<'a> {
    pub fn new(model: &'a Model) -> Result<Self> {
        let names = model.info().inputs.iter().map(|input| input.name.clone()).collect();
        Ok(Self { model, session: model.session()?, names, labels: None })
    }

    pub fn run(&mut self, tensors: &Tensors) -> Result<Rc<Tensor>> {
        let info = self.model.info();
        let inputs = info.inputs.iter().zip(&self.names).map(|(input, name)| {
            let tensor = tensors.get(name).with_context(|| format!("'{name}' has no value"))?;
            // A runtime may describe a single number as a list of one.
            Ok(Tensor { shape: input.shape.clone(), values: tensor.values.clone() })
        });
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        if info.is_stateful {
            self.session.reset()?;
        }
        let output = self.session.infer(&inputs)?.outputs.output;
        let Some(labels) = &self.labels else { return Ok(Rc::new(output)) };
        let label = |index: f64| labels.get(index as i64 as usize).copied().unwrap_or(f64::MIN);
        let labels = numbers::of(&output).into_iter().map(label);
        Ok(Rc::new(numbers::tensor(output.element_type(), &output.shape, labels)))
    }
}

/// The labels that an ONNX output looks up. A loaded model gives their indices in their place.
pub fn labels(file: &ModelFile, output: &str) -> Option<Vec<f64>> {
    let graph = Graph::decode(file).ok()?;
    let output = Output::find(&graph, file, Some(output)).ok().filter(|one| one.gives_labels)?;
    output.classes?.iter().map(|label| label.parse().ok()).collect()
}
