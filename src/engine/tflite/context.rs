//! What an operator's importer works with: its inputs, the output to compute, and ways to add nodes.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use bytemuck::{cast_slice, cast_slice_mut};
use itertools::Itertools;
use tract_onnx::tract_core::internal::{DatumType, OutletId, Tensor, TypedOp};
use tract_tflite::tflite as schema;

pub use super::builder::Value;
use super::builder::{Builder, Lookup};
use crate::engine::convert::byte_kind;
use crate::engine::ops;
use crate::limits;
use crate::model::tflite::declared::Declared;
use crate::model::tflite::graph::{Graph, Node};

/// One output of one node of the file.
pub struct OpContext<'a, 'b> {
    pub graph: &'a Graph<'a>,
    pub node: &'a Node<'a>,
    /// Which of the node's outputs.
    pub position: usize,
    pub builder: &'b mut Builder,
}

impl<'a> OpContext<'a, '_> {
    pub fn options(&self) -> schema::Operator<'a> {
        self.node.options
    }

    pub fn output(&self) -> &'a Declared<'a> {
        &self.graph.tensors[self.node.outputs[self.position]]
    }

    pub fn has_input(&self, input: usize) -> bool {
        self.tensor_index(input).is_ok()
    }

    fn tensor_index(&self, input: usize) -> Result<usize> {
        self.node
            .inputs
            .get(input)
            .copied()
            .flatten()
            .with_context(|| format!("it lacks input {input}"))
    }

    pub fn declared(&self, input: usize) -> Result<&'a Declared<'a>> {
        Ok(&self.graph.tensors[self.tensor_index(input)?])
    }

    pub fn input(&mut self, input: usize) -> Result<Value> {
        let (index, declared) = (self.tensor_index(input)?, self.declared(input)?);
        if !self.builder.values.contains_key(&index) {
            let value = self.builder.literal(&declared.name, declared.content()?)?;
            self.builder.define(index, value)?;
        }
        Ok(self.builder.values[&index].clone())
    }

    /// The first input, if this is the operator's float form.
    pub fn float_input(&mut self) -> Result<Option<Value>> {
        Ok(Some(self.input(0)?).filter(|x| x.datum_type == DatumType::F32))
    }

    pub fn constant(&mut self, input: usize) -> Result<Arc<Tensor>> {
        let name = &self.declared(input)?.name;
        self.input(input)?.constant.with_context(|| {
            format!("'{name}' depends on the model's input, and only a constant is supported there")
        })
    }

    /// The second input of a float operator as float32, however it is stored.
    pub fn widened_weights(&mut self) -> Result<Tensor> {
        let weights = self.constant(1)?;
        self.builder.widened_weights |= !weights.datum_type().is_float();
        self.declared(1)?.widen(&weights)
    }

    /// A constant list, such as a shape.
    pub fn integers(&mut self, input: usize) -> Result<Vec<i64>> {
        let tensor = self.constant(input)?;
        ensure!(
            matches!(tensor.datum_type(), DatumType::I32 | DatumType::I64),
            "input {input} holds no indices"
        );
        ensure!(tensor.len() <= limits::CLASSES, "input {input} holds too many indices");
        Ok(tensor.cast_to::<i64>()?.to_plain_array_view()?.iter().copied().collect())
    }

    pub fn integer(&mut self, input: usize) -> Result<i64> {
        let only = self.integers(input)?.into_iter().exactly_one().ok();
        only.with_context(|| format!("input {input} is not a single number"))
    }

    /// A constant list of numbers that are so small that a few can be added anywhere.
    pub fn sizes(&mut self, input: usize) -> Result<Vec<usize>> {
        let size = |size: i64| {
            ensure!((0..=limits::TENSOR_BYTES as i64).contains(&size), "{size} is no size");
            Ok(size as usize)
        };
        self.integers(input)?.into_iter().map(size).collect()
    }

    pub fn axes(&mut self, input: usize, rank: usize) -> Result<Vec<usize>> {
        self.integers(input)?.into_iter().map(|index| axis(index, rank)).collect()
    }

    pub fn literal(&mut self, tensor: Tensor) -> Result<Value> {
        self.builder.literal("constant", tensor)
    }

    /// Adds one of the shared operators.
    pub fn add(&mut self, wire: impl FnOnce(ops::Node) -> Result<OutletId>) -> Result<Value> {
        let name = self.builder.node_name(&self.output().name);
        let operator = self.node.code.variant_name().unwrap_or_default();
        let outlet = wire(ops::Node::new(&mut self.builder.model, &name, operator))?;
        self.builder.value(outlet)
    }

    /// Adds one of tract's operators.
    pub fn wire(&mut self, operator: impl TypedOp, inputs: &[&Value]) -> Result<Value> {
        let outlets = inputs.iter().map(|input| input.outlet).collect_vec();
        self.add(|node| node.wire_tract(operator, &outlets))
    }

    /// Adds a function of one tensor, whose output has the same type.
    pub fn compute(
        &mut self,
        x: &Value,
        shape: &[usize],
        function: impl Fn(&[u8], &mut [u8]) + Send + Sync + 'static,
    ) -> Result<Value> {
        self.add(|node| {
            node.wire(&[x.outlet], x.datum_type, shape, move |inputs, output| {
                function(inputs[0], output)
            })
        })
    }

    /// Adds a function of each element of a float tensor.
    pub fn map(
        &mut self,
        x: &Value,
        function: impl Fn(f32) -> f32 + Send + Sync + 'static,
    ) -> Result<Value> {
        self.compute(x, &x.shape, move |input, output| {
            let pairs = cast_slice_mut(output).iter_mut().zip(cast_slice(input));
            pairs.for_each(|(output, &x): (&mut f32, _)| *output = function(x));
        })
    }

    /// Adds a function of each byte of an 8-bit tensor. A chain of them becomes one table.
    pub fn table(&mut self, x: &Value, function: impl Fn(u8) -> u8) -> Result<Value> {
        byte_kind(x.datum_type)?;
        let Lookup { source, bytes } = self.builder.lookup(x);
        self.look_up(Lookup { source, bytes: bytes.map(function) })
    }

    pub fn look_up(&mut self, lookup: Lookup) -> Result<Value> {
        let kind = byte_kind(self.output().datum_type()?)?;
        let entry = |stored: i32| lookup.bytes[usize::from(stored as u8)];
        let value = self.add(|node| ops::table(node, lookup.source, kind, entry))?;
        if value.constant.is_none() {
            self.builder.lookups.insert(value.outlet, lookup);
        }
        Ok(value)
    }

    pub fn reshape(&mut self, x: &Value, shape: &[usize]) -> Result<Value> {
        self.add(|node| ops::reshape(node, x.outlet, shape))
    }

    pub fn transpose(&mut self, x: &Value, order: &[usize]) -> Result<Value> {
        if order.iter().copied().eq(0..x.shape.len()) {
            return Ok(x.clone());
        }
        self.add(|node| ops::transpose(node, x.outlet, order))
    }

    pub fn insert_axis(&mut self, x: &Value, position: usize) -> Result<Value> {
        self.reshape(x, &[&x.shape[..position], &[1], &x.shape[position..]].concat())
    }

    /// Takes `length` positions of an axis.
    pub fn slice(&mut self, x: Value, axis: usize, start: usize, length: usize) -> Result<Value> {
        if (start, length) == (0, x.shape[axis]) {
            return Ok(x);
        }
        self.add(|node| ops::slice(node, x.outlet, axis, start..start.saturating_add(length)))
    }
}

/// The position of an axis that may be counted from the end.
pub fn axis(index: i64, rank: usize) -> Result<usize> {
    let rank = rank as i64;
    ensure!((-rank..rank).contains(&index), "there is no axis {index} among {rank}");
    Ok(index.rem_euclid(rank) as usize)
}

/// The sizes of a tensor that must have `N` axes.
pub fn sides<const N: usize>(shape: &[usize]) -> Result<[usize; N]> {
    shape.try_into().with_context(|| format!("the shape {shape:?} does not have {N} axes"))
}
