//! The state of an import: tract's graph so far, and what is known of each tensor of the file.
//!
//! Other files extend [`Importer`], and each uses only those before it: `coding`, `layout`,
//! `lookahead`, `delegate`, `operators`, `dispatch`.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use tract_onnx::Onnx;
use tract_onnx::pb::NodeProto;
use tract_onnx::prelude::{OutletId, Tensor, TypedModel};
use tract_onnx::tract_core::model::SpecialOps;

use super::value::{Coding, Value, Wire, elements};
use crate::engine::ops::Node;
use crate::model::onnx::graph::{self, Graph, optional_input};
use crate::model::onnx::steps::{Step, name_in_file};
use crate::quant::Quantization;

pub struct Importer<'a> {
    pub graph: &'a Graph,
    /// The model file.
    pub path: &'a Path,
    pub steps: &'a [Step<'a>],
    pub loader: &'a Onnx,
    pub model: TypedModel,
    pub values: HashMap<&'a str, Value>,
    pub lookahead: Lookahead<'a>,
    /// Steps whose work an earlier operator does, with the input that they pass on.
    pub absorbed: HashMap<usize, &'a str>,
    /// Each dequantization so far: the bytes, how they were read, and the floats.
    pub dequantized: Vec<(OutletId, Quantization, OutletId)>,
    /// How the graph first reads each tensor of bytes.
    pub readings: HashMap<OutletId, Quantization>,
    pub notes: Vec<String>,
    /// The index of the step that is being taken.
    pub current: usize,
    /// Bytes of the constants that steps have made so far.
    pub made: u64,
}

/// What happens to each tensor later on.
#[derive(Default)]
pub struct Lookahead<'a> {
    /// The steps that read each tensor's values. `None` stands for the caller of the model.
    pub readers: HashMap<&'a str, Vec<Option<usize>>>,
    /// The coding that every use of a tensor ends in.
    pub codings: HashMap<&'a str, Coding>,
}

/// A step's results, or `None` if it is of a kind that tract must run.
pub type Folded = Result<Option<Vec<Value>>>;

pub fn one(result: Wire) -> Folded {
    Ok(Some(vec![Value::Computed(result)]))
}

impl<'a> Importer<'a> {
    pub fn new(graph: &'a Graph, path: &'a Path, steps: &'a [Step<'a>], loader: &'a Onnx) -> Self {
        Self {
            graph,
            path,
            steps,
            loader,
            model: TypedModel::default(),
            values: HashMap::new(),
            lookahead: Lookahead::default(),
            absorbed: HashMap::new(),
            dequantized: Vec::new(),
            readings: HashMap::new(),
            notes: Vec::new(),
            current: 0,
            made: 0,
        }
    }

    pub fn step(&self) -> &'a Step<'a> {
        &self.steps[self.current]
    }

    pub fn value(&self, name: &str) -> Result<Value> {
        self.values.get(name).cloned().with_context(|| {
            if self.graph.inputs.iter().any(|input| input.name == name) {
                format!(
                    "it needs the model's input '{name}' too: leave out --input-name, and give \
                     each input as an array of an .npz file"
                )
            } else {
                format!("the graph is damaged: nothing computes '{}'", name_in_file(name))
            }
        })
    }

    pub fn input(&self, node: &NodeProto, position: usize) -> Result<Value> {
        self.value(optional_input(node, position).context("it lacks an input")?)
    }

    pub fn constant_input(&self, node: &NodeProto, position: usize) -> Result<Arc<Tensor>> {
        self.input(node, position)?.constant()?.with_context(|| {
            format!("its input '{}' is not constant, which is not supported", node.input[position])
        })
    }

    /// A list of integers that older operator sets give as an attribute and newer ones as an input.
    pub fn integers(
        &self,
        node: &NodeProto,
        name: &str,
        position: usize,
    ) -> Result<Option<Vec<i64>>> {
        match optional_input(node, position) {
            Some(_) => elements(&*self.constant_input(node, position)?).map(Some),
            None => node.get_attr_opt_vec(name),
        }
    }

    /// The axes that a node lists, counted from the start.
    pub fn axes(
        &self,
        node: &NodeProto,
        position: usize,
        rank: usize,
    ) -> Result<Option<Vec<usize>>> {
        let Some(axes) = self.integers(node, "axes", position)? else { return Ok(None) };
        let axes: Vec<_> = axes.into_iter().map(|axis| graph::axis(axis, rank)).try_collect()?;
        ensure!(axes.iter().all_unique(), "it names an axis twice");
        Ok(Some(axes))
    }

    /// Any value as a tensor of the running model.
    pub fn computed(&mut self, value: &Value) -> Result<Wire> {
        let (tensor, quantization) = match value {
            Value::Computed(wire) => return Ok(wire.clone()),
            Value::Weights(weights) if weights.coding().is_some() => {
                (weights.integers.clone(), Some(weights.quantization[0]))
            }
            _ => (value.constant()?.context("it has no values")?, None),
        };
        ensure!(tensor.len() > 0 && tensor.datum_type().is_copy(), "a constant holds no numbers");
        let outlet = self.model.add_const("constant", tensor.clone())?;
        let wire = Wire::plain(outlet, tensor.datum_type(), tensor.shape());
        Ok(Wire { quantization, dequantized: quantization.is_some(), ..wire })
    }

    /// A new node of the model, named after the tensor that the current step helps to compute.
    pub fn node(&mut self, operator: &'static str) -> Node<'_> {
        let name = self.node_name();
        Node::new(&mut self.model, name, operator)
    }

    pub fn node_name(&self) -> &'a str {
        self.steps
            .get(self.current)
            .map_or("output", |step| name_in_file(graph::result(&step.node)))
    }
}
