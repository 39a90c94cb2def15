//! The state of an import: tract's graph so far, and what is known of each tensor of the file.
//!
//! Other files extend [`Importer`], and each uses only those before it: `coding`, `layout`,
//! `lookahead`, `bounds`, `delegate`, `operators`, `dispatch`, `control`.

use std::collections::HashMap;
use std::mem::take;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use boardcheck_settings::INPUT_NAME;
use itertools::Itertools;
use tract_onnx::Onnx;
use tract_onnx::pb::NodeProto;
use tract_onnx::prelude::{DatumType, OutletId, TValue, TVec, Tensor, TypedFact, TypedModel};
use tract_onnx::tract_core::model::SpecialOps;

use super::fallible::Fallible;
use super::value::{Coding, Value, Wire, elements};
use crate::model::onnx::graph::{self, Graph, optional_input};
use crate::model::onnx::rewrite::name_in_file;
use crate::model::onnx::steps::Step;
use crate::ops::Node;
use crate::ops::folding::{self, Allowance, Charged};
use crate::tensor::byte_size;
use boardcheck_kernels::quant::Quantization;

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
    /// The step that is being taken.
    pub current: Option<&'a Step<'a>>,
    /// What the nodes that it adds are called: the tensor that it helps to compute.
    pub node_name: String,
    /// The number of branches and loops around it.
    pub depth: usize,
    /// Steps taken so far, with each round of a loop counted anew.
    pub taken: usize,
    /// Whether floats must come out the same on every CPU, since they are rounded to 16 bits.
    pub is_portable: bool,
    /// Whether any step quantizes, so that the last bit of a float can change an integer.
    pub rounds_floats: bool,
    /// Bytes of the constants that steps have made so far.
    pub made: u64,
    pub allowance: Allowance,
    /// The nodes of `model` that the allowance has seen.
    pub charged: Charged,
    /// The most bytes that were alive in the graphs of the steps being taken, if that is asked for.
    pub body_peak: Option<u64>,
    /// That figure for each node of the file that has graphs.
    pub body_bytes: HashMap<usize, u64>,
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
            current: None,
            node_name: "input".into(),
            depth: 0,
            taken: 0,
            is_portable: false,
            rounds_floats: rounds_floats(steps),
            made: 0,
            allowance: Allowance::default(),
            charged: Charged::default(),
            body_peak: None,
            body_bytes: HashMap::new(),
        }
    }

    pub fn step(&self) -> &'a Step<'a> {
        self.current.expect("only an operator asks for its step")
    }

    pub fn value(&self, name: &str) -> Result<Value> {
        let value = self.tensor_or_sequence(name)?;
        ensure!(!matches!(value, Value::Sequence(_)), "'{name}' is a sequence, not a tensor");
        Ok(value)
    }

    pub fn tensor_or_sequence(&self, name: &str) -> Result<Value> {
        self.values.get(name).cloned().with_context(|| {
            if self.graph.inputs.iter().any(|input| input.name == name) {
                format!(
                    "it needs the model's input '{name}' too: leave out {INPUT_NAME}, and give \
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

    pub fn optional(&self, node: &NodeProto, position: usize) -> Result<Option<Value>> {
        optional_input(node, position).map(|name| self.value(name)).transpose()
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

    /// The input at `position` as a tensor of the running model.
    pub fn wire_input(&mut self, node: &NodeProto, position: usize) -> Result<Wire> {
        self.computed(&self.input(node, position)?)
    }

    /// A new node of the model.
    pub fn node(&mut self, operator: &'static str) -> Node<'_> {
        Node::new(&mut self.model, &self.node_name, operator)
    }

    /// Adds a node whose work can fail, with results of these types and shapes. `work` is
    /// what it does beyond reading and writing them.
    pub fn wire_fallible(
        &mut self,
        name: &'static str,
        inputs: &[OutletId],
        results: &[(DatumType, Vec<usize>)],
        work: u64,
        compute: impl Fn(TVec<TValue>) -> Result<TVec<TValue>> + Send + Sync + 'static,
    ) -> Result<Vec<Wire>> {
        for (datum_type, shape) in results {
            byte_size(shape, datum_type.size_of())?;
        }
        let facts =
            results.iter().map(|(datum_type, shape)| TypedFact::dt_shape(*datum_type, shape));
        let operator =
            Fallible { name, results: facts.collect(), work, compute: Arc::new(compute) };
        let name = self.model.unique_name(&self.node_name).into_owned();
        let outlets = folding::wire_node(&mut self.model, name, Box::new(operator), inputs)?;
        Ok(outlets
            .into_iter()
            .zip(results)
            .map(|(outlet, (datum_type, shape))| Wire::plain(outlet, *datum_type, shape))
            .collect())
    }

    /// Lets `build` add its nodes to a model of their own, and gives that with the result.
    pub fn apart<T>(
        &mut self,
        build: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(TypedModel, T)> {
        let outer = (take(&mut self.model), take(&mut self.dequantized), take(&mut self.readings));
        let charged = take(&mut self.charged);
        let result = build(self).and_then(|result| self.charge().map(|()| result));
        self.charged = charged;
        let inner = take(&mut self.model);
        (self.model, self.dequantized, self.readings) = outer;
        Ok((inner, result?))
    }

    /// Pays for the new nodes that compute constants.
    pub fn charge(&mut self) -> Result<()> {
        self.allowance.charge(&self.model, &mut self.charged)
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
}

fn rounds_floats(steps: &[Step]) -> bool {
    steps.iter().any(|step| {
        matches!(step.node.op_type.as_str(), "QuantizeLinear" | "DynamicQuantizeLinear")
            || step.bodies.iter().any(|body| rounds_floats(&body.steps))
    })
}
