//! The tract graph under construction: it folds constants, joins tables and bounds memory.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Result, ensure};
use itertools::Itertools;
use tract_onnx::tract_core::internal::{
    DatumType, IntoTValue, IntoTensor, OutletId, SpecialOps, TVec, Tensor, TypedFact, TypedModel,
};

use super::variables::Variables;
use crate::limits;
use crate::model::tflite::graph::Graph;
use crate::ops;
use crate::ops::folding::{Allowance, Charged};
use crate::tensor::byte_size;

/// A tensor in the tract graph.
#[derive(Clone)]
pub struct Value {
    pub outlet: OutletId,
    pub datum_type: DatumType,
    pub shape: Vec<usize>,
    /// The elements, if they do not depend on the model's input.
    pub constant: Option<Arc<Tensor>>,
}

impl Value {
    pub fn length(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn size(&self) -> u64 {
        (self.length() * self.datum_type.size_of()) as u64
    }
}

/// An 8-bit tensor whose bytes are those of `source`, looked up in `bytes`.
#[derive(Clone, Copy)]
pub struct Lookup {
    pub source: OutletId,
    pub bytes: [u8; 256],
}

#[derive(Default)]
pub struct Builder {
    pub model: TypedModel,
    /// By the index of the tensor in the graph that is being imported.
    pub values: HashMap<usize, Value>,
    pub lookups: HashMap<OutletId, Lookup>,
    pub variables: Variables,
    /// Whether float operators must give LiteRT's last bits, because the model rounds their results.
    pub exact_floats: bool,
    /// The names of weights that have a zero point where none is allowed.
    pub ignored_zero_points: Vec<String>,
    /// Bytes of the tensors that later operators still need.
    pub live: u64,
    pub allowance: Allowance,
    charged: Charged,
    /// The most bytes that have been alive at once in each subgraph, if that is asked for.
    pub body_bytes: Option<HashMap<usize, u64>>,
    /// Bytes of the constants.
    held: u64,
    names: HashSet<String>,
}

impl Builder {
    /// What a node gives. If all its inputs are constants it is computed now, because weights
    /// and shapes must be known at load.
    pub fn value(&mut self, outlet: OutletId) -> Result<Value> {
        let (datum_type, shape) = ops::concrete_fact(&self.model, outlet)?;
        byte_size(&shape, datum_type.size_of())?;
        self.allowance.charge(&self.model, &mut self.charged)?;
        let known = |outlet| self.model.outlet_fact(outlet).ok()?.konst.clone();
        let (constant, node) = (known(outlet), self.model.node(outlet.node));
        let inputs: Option<TVec<_>> =
            node.inputs.iter().map(|&input| known(input).map(IntoTValue::into_tvalue)).collect();
        if let Some(inputs) = inputs.filter(|inputs| constant.is_none() && !inputs.is_empty())
            && let Some(mut outputs) = node.op.eval_out_of_plan(inputs)?
        {
            return self.literal("constant", outputs.remove(0).into_tensor());
        }
        Ok(Value { outlet, datum_type, shape, constant })
    }

    /// The value of one of the graph's tensors: a result so far, a constant or a variable.
    pub fn tensor(&mut self, graph: &Graph, index: usize) -> Result<Value> {
        let declared = &graph.tensors[index];
        if !self.values.contains_key(&index) {
            if declared.is_variable() {
                return self.read_tensor(graph, index, &declared.shape);
            }
            let value = self.literal(&declared.name, declared.content()?)?;
            self.define(index, value)?;
        }
        Ok(self.values[&index].clone())
    }

    /// Adds an input to the graph.
    pub fn source(&mut self, name: &str, datum_type: DatumType, shape: &[usize]) -> Result<Value> {
        ensure!(
            byte_size(shape, datum_type.size_of())? > 0,
            "the shape {shape:?} of '{name}' is empty"
        );
        let name = self.node_name(name);
        let outlet = self.model.add_source(name, TypedFact::dt_shape(datum_type, shape))?;
        self.value(outlet)
    }

    pub fn literal(&mut self, name: &str, tensor: Tensor) -> Result<Value> {
        self.hold(tensor.as_bytes().len() as u64)?;
        let name = self.node_name(name);
        let outlet = self.model.add_const(name, tensor)?;
        self.value(outlet)
    }

    /// A name for the next node. tract's own search for a free one takes quadratic time.
    pub fn node_name(&mut self, wanted: &str) -> String {
        if self.names.insert(wanted.into()) {
            wanted.into()
        } else {
            format!("{wanted}.{}", self.model.nodes.len())
        }
    }

    /// Records the value of the file's tensor `index`.
    pub fn define(&mut self, index: usize, value: Value) -> Result<()> {
        if value.constant.is_none() {
            self.live += value.size();
            self.hold(0)?;
        }
        ensure!(self.values.insert(index, value).is_none(), "a tensor is computed twice");
        Ok(())
    }

    /// Notes that the file's tensor `index` has had its last use.
    pub fn release(&mut self, index: usize) {
        let varying = self.values.get(&index).filter(|value| value.constant.is_none());
        self.live -= varying.map_or(0, Value::size);
    }

    /// Counts bytes against the limit.
    pub fn hold(&mut self, bytes: u64) -> Result<()> {
        self.held += bytes;
        ensure!(
            self.held + self.live <= limits::MODEL_BYTES,
            "the weights and tensors take more than the limit of {} MiB at one time",
            limits::MODEL_BYTES >> 20
        );
        Ok(())
    }

    /// What the user should hear about the model.
    pub fn notes(&self) -> Vec<String> {
        let names = self.ignored_zero_points.iter().unique().collect_vec();
        let Some(first) = names.first() else { return Vec::new() };
        let more =
            if names.len() > 1 { format!(" and {} more", names.len() - 1) } else { String::new() };
        vec![format!(
            "the weights '{first}'{more} have a zero point other than 0, which the quantization \
             specification forbids. It is ignored, as LiteRT ignores it where it runs such a layer at all: \
             quantize the weights symmetrically"
        )]
    }

    pub fn lookup(&self, x: &Value) -> Lookup {
        let itself = Lookup { source: x.outlet, bytes: std::array::from_fn(|byte| byte as u8) };
        self.lookups.get(&x.outlet).copied().unwrap_or(itself)
    }
}
