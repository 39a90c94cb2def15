//! Walks the steps and builds tract's graph. The operators' own modules extend [`Importer`].

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use tract_onnx::Onnx;
use tract_onnx::pb::NodeProto;
use tract_onnx::prelude::{DatumType, OutletId, Tensor, TypedModel};
use tract_onnx::tract_core::model::SpecialOps;

use super::lookahead::Lookahead;
use super::value::{Value, Wire};
use super::{elementwise, tabular};
use crate::engine::ops::Node;
use crate::model::onnx::graph::{self, Graph, optional_input};
use crate::model::onnx::steps::{Step, name_in_file};
use crate::model::onnx::weights;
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
    current: usize,
    /// Bytes of the constants that steps have made so far.
    made: u64,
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

    /// Takes all steps: first those on constants, so that every scale is known in time.
    pub fn import(&mut self, results: &[&'a str]) -> Result<()> {
        let steps = self.steps;
        let read = steps.iter().flat_map(|step| graph::reads(&step.node));
        for name in read.chain(results.iter().copied()) {
            if let Some(tensor) = self.graph.initializers.get(name)
                && !self.values.contains_key(name)
            {
                let constant = Value::Constant(weights::load(tensor, self.path)?.into());
                let constant = self.widened(constant)?;
                self.values.insert(name, constant);
            }
        }
        let mut remaining = Vec::new();
        for (index, step) in steps.iter().enumerate() {
            let is_constant =
                |name| self.values.get(name).is_some_and(|known| known.wire().is_none());
            if graph::reads(&step.node).into_iter().all(is_constant) {
                self.take_step(index)?;
            } else {
                remaining.push(index);
            }
        }
        self.look_ahead(results);
        remaining.into_iter().try_for_each(|index| self.take_step(index))
    }

    fn take_step(&mut self, index: usize) -> Result<()> {
        self.current = index;
        let Step { node, origin, .. } = self.step();
        let results = match self.absorbed.get(&index) {
            Some(input) => self.value(input).map(|value| vec![value]),
            None => {
                self.fold(node).and_then(|folded| folded.map_or_else(|| self.delegate(node), Ok))
            }
        };
        let results = results.with_context(|| graph::label(&self.graph.nodes[*origin]))?;
        let results: Vec<_> = results.into_iter().map(|value| self.widened(value)).try_collect()?;
        for result in &results {
            if let Value::Constant(tensor) = result
                && Arc::strong_count(tensor) == 1
            {
                self.made += (tensor.len() * tensor.datum_type().size_of()) as u64;
            }
        }
        weights::ensure_within_limit(self.made)?;
        let names = node.output.iter().filter(|name| !name.is_empty());
        self.values.extend(names.map(String::as_str).zip(results));
        Ok(())
    }

    /// Float16 is computed in float32, as ONNX Runtime does on a CPU.
    pub fn widened(&mut self, value: Value) -> Result<Value> {
        Ok(match value {
            Value::Constant(tensor) if tensor.datum_type() == DatumType::F16 => {
                Value::Constant(tensor.cast_to::<f32>()?.into_owned().into())
            }
            Value::Computed(wire) if wire.datum_type == DatumType::F16 => {
                Value::Computed(self.cast(&wire, DatumType::F32)?)
            }
            other => other,
        })
    }

    fn fold(&mut self, node: &'a NodeProto) -> Folded {
        let operator = node.op_type.as_str();
        if matches!(operator, "Sigmoid" | "Tanh" | "Softmax")
            && let Some(results) = self.float64_activation(node)?
        {
            return Ok(Some(results));
        }
        match operator {
            "Constant" => {
                let tensor =
                    node.get_attr_opt("value")?.map(|value| weights::load(value, self.path));
                return Ok(tensor.transpose()?.map(|tensor| vec![Value::Constant(tensor.into())]));
            }
            "Identity" => return Ok(Some(vec![self.input(node, 0)?])),
            "Shape" => return self.shape_of(node),
            "QuantizeLinear" => return self.quantize(node),
            "DequantizeLinear" => return self.dequantize(node),
            "Transpose" => return self.transpose(node),
            "Concat" => return self.concat(node),
            _ if elementwise::OPERATORS.contains(&operator) => return self.elementwise(node),
            _ => {}
        }
        let Some(Value::Computed(x)) = node.input.first().and_then(|name| self.values.get(&**name))
        else {
            ensure!(
                self.loader.op_register.0.contains_key(operator),
                "its first input does not depend on the model's input, which is not supported"
            );
            return Ok(None);
        };
        let x = &x.clone();
        match operator {
            "Dropout" if node.output.iter().skip(1).all(|mask| !self.is_read(mask)) => {
                one(x.clone())
            }
            "Reshape" | "Flatten" | "Squeeze" | "Unsqueeze" => self.reshape(node, x),
            "Split" => self.split(node, x),
            "Slice" => self.slice(node, x),
            "Pad" => self.pad(node, x),
            "Conv" => self.convolution(node, x),
            "DynamicQuantizeLinear" => self.quantize_dynamically(node, x),
            "ConvInteger" | "MatMulInteger" => self.multiply_integers(node, x),
            "Gemm" | "MatMul" => self.matrix_product(node, x),
            "BatchNormalization" => self.batch_normalization(node, x),
            "MaxPool" | "AveragePool" => self.pool(node, x),
            "GlobalMaxPool" | "GlobalAveragePool" | "ReduceMean" => self.reduce(node, x),
            "LRN" => self.normalize_locally(node, x),
            "Softmax" => self.softmax(node, x),
            "LogSoftmax" => self.log_softmax(node, x),
            "ReduceLogSumExp" => self.reduce_log_sum_exp(node, x),
            _ if tabular::OPERATORS.contains(&operator) => self.tabular(node, x),
            _ => Ok(None),
        }
    }

    pub fn step(&self) -> &'a Step<'a> {
        &self.steps[self.current]
    }

    pub fn value(&self, name: &str) -> Result<Value> {
        self.values.get(name).cloned().with_context(|| {
            if self.graph.inputs.iter().any(|input| input.name == name) {
                format!(
                    "it needs the model's input '{name}' too, and a test case fills one input: \
                     export the model with all its features in one tensor"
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
