//! The ways in which an operator's importer adds nodes.

use anyhow::Result;
use bytemuck::Pod;
use itertools::Itertools;
use tract_onnx::tract_core::internal::{Datum, DatumType, OutletId, Tensor, TypedOp};
use tract_onnx::tract_core::ops::cast::cast;

use super::builder::{Lookup, Value};
use super::context::OpContext;
use crate::convert::byte_kind;
use crate::ops;
use crate::tensor::byte_size;

impl OpContext<'_, '_> {
    pub fn literal(&mut self, tensor: Tensor) -> Result<Value> {
        self.builder.literal("constant", tensor)
    }

    /// Adds one of the shared operators.
    pub fn add(&mut self, wire: impl FnOnce(ops::Node) -> Result<OutletId>) -> Result<Value> {
        let name = self.builder.node_name(&self.output().name);
        let operator = self.node.code.variant_name().unwrap_or_default();
        let outlet = wire(ops::Node::new(&mut self.builder.model, &name, operator))?;
        let value = self.builder.value(outlet)?;
        self.unless_empty(value)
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
        self.convert(x, function)
    }

    /// Adds a function of each element.
    pub fn convert<A: Pod, B: Pod + Datum>(
        &mut self,
        x: &Value,
        function: impl Fn(A) -> B + Send + Sync + 'static,
    ) -> Result<Value> {
        self.add(|node| ops::map(node, x.outlet, B::datum_type(), function))
    }

    /// Converts the stored numbers.
    pub fn cast(&mut self, x: &Value, datum_type: DatumType) -> Result<Value> {
        if x.datum_type == datum_type {
            return Ok(x.clone());
        }
        byte_size(&x.shape, datum_type.size_of())?;
        self.wire(cast(datum_type), &[x])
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

    pub fn broadcast(&mut self, x: &Value, shape: &[usize]) -> Result<Value> {
        self.add(|node| ops::broadcast(node, x.outlet, shape))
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
