//! State that outlives an inference: the variable tensors of recurrent operators, and resource
//! variables. A variable that is read before it is written becomes a further input of the graph.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, ensure};
use tract_onnx::tract_core::internal::{OutletId, Tensor, tensor0};
use tract_tflite::tflite::{BuiltinOperator as Code, TensorType};

use super::builder::{Builder, Value};
use crate::model::tflite::graph::{Graph, Node};
use crate::tensor::byte_size;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Variable {
    Tensor {
        graph: usize,
        index: usize,
    },
    /// By the number that its handle holds.
    Resource(i32),
}

#[derive(Default)]
pub struct Variables {
    /// What a read gives at this point of the inference.
    current: HashMap<Variable, Value>,
    /// What the model's initializer leaves in the resource variables that inferences change.
    initial: HashMap<Variable, Value>,
    /// The variables that are inputs of the graph, in order, each with its value after a reset.
    carried: Vec<(Variable, Value)>,
    /// The number of each resource's name.
    handles: HashMap<(String, String), i32>,
}

impl Builder {
    /// The value of a variable tensor, which starts out as zeros of `shape`.
    pub fn read_tensor(&mut self, graph: &Graph, index: usize, shape: &[usize]) -> Result<Value> {
        let variable = Variable::Tensor { graph: graph.index, index };
        if let Some(value) = self.variables.current.get(&variable) {
            return Ok(value.clone());
        }
        let declared = &graph.tensors[index];
        byte_size(shape, declared.datum_type()?.size_of())?;
        let mut zeros = Tensor::zero_dt(declared.datum_type()?, shape)?;
        if declared.kind == TensorType::INT8 {
            zeros.as_bytes_mut().fill(declared.quantization().map_or(0, |q| q.zero_point) as u8);
        }
        let initial = self.literal("initial state", zeros)?;
        self.carry(variable, &declared.name, initial)
    }

    pub fn read_resource(&mut self, handle: &Value) -> Result<Value> {
        let variable = resource(handle)?;
        if let Some(value) = self.variables.current.get(&variable) {
            return Ok(value.clone());
        }
        let initial = self.variables.initial.get(&variable).cloned();
        self.carry(
            variable,
            "variable",
            initial.context("the variable is never given a first value")?,
        )
    }

    fn carry(&mut self, variable: Variable, name: &str, initial: Value) -> Result<Value> {
        ensure!(initial.constant.is_some(), "a variable's first value is no constant");
        let value = self.source(name, initial.datum_type, &initial.shape)?;
        self.variables.carried.push((variable, initial));
        self.write(variable, value.clone());
        Ok(value)
    }

    pub fn write(&mut self, variable: Variable, value: Value) {
        self.variables.current.insert(variable, value);
    }

    /// The constant that a VAR_HANDLE gives.
    pub fn handle(&mut self, node: &Node) -> Result<Value> {
        let number = self.variables.number(node);
        self.literal("handle", tensor0(number))
    }

    /// Sets aside what has been written so far, for [`Self::finish_initializer`].
    pub fn start_initializer(&mut self) -> HashMap<Variable, Value> {
        std::mem::take(&mut self.variables.current)
    }

    /// Takes what the initializer has written as initial values. A variable that none of `graphs`
    /// assigns to stays a constant, so that it can serve as weights.
    pub fn finish_initializer(&mut self, before: HashMap<Variable, Value>, graphs: &[&Graph]) {
        let mut assigned = HashSet::new();
        for graph in graphs {
            let with_code = |code| graph.nodes.iter().filter(move |node| node.code == code);
            let handles: HashMap<_, _> = with_code(Code::VAR_HANDLE)
                .map(|node| (node.outputs.first(), Variable::Resource(self.variables.number(node))))
                .collect();
            // `None` is for a handle that comes from another graph, and so may be any.
            let target = |node: &Node| handles.get(&node.inputs.first()?.as_ref()).copied();
            assigned.extend(with_code(Code::ASSIGN_VARIABLE).map(target));
        }
        let Variables { current, initial, .. } = &mut self.variables;
        let changes = |variable: &Variable, _: &mut Value| {
            assigned.contains(&None) || assigned.contains(&Some(*variable))
        };
        initial.extend(current.extract_if(changes));
        current.extend(before);
    }
}

impl Variables {
    fn number(&mut self, handle: &Node) -> i32 {
        let options = handle.options.builtin_options_as_var_handle_options();
        let container = options.and_then(|options| options.container()).unwrap_or_default();
        let name = options.and_then(|options| options.shared_name()).unwrap_or_default();
        let next = self.handles.len() as i32;
        *self.handles.entry((container.into(), name.into())).or_insert(next)
    }

    /// The initial and the next value of each carried variable, as `Imported::graph` lists them.
    pub fn states(&self) -> Result<Vec<OutletId>> {
        let mut outlets = Vec::new();
        for (variable, initial) in &self.carried {
            let next =
                self.current.get(variable).context("a variable is initialized after its use")?;
            ensure!(
                (next.datum_type, &next.shape) == (initial.datum_type, &initial.shape),
                "a variable of shape {:?} is assigned another type or shape ({:?}), which is not supported",
                initial.shape,
                next.shape
            );
            outlets.extend([initial.outlet, next.outlet]);
        }
        Ok(outlets)
    }
}

/// The variable that `handle` stands for.
pub fn resource(handle: &Value) -> Result<Variable> {
    let number = handle.constant.as_ref().and_then(|number| number.as_bytes().try_into().ok());
    Ok(Variable::Resource(i32::from_ne_bytes(number.context("its handle is not known at load")?)))
}
