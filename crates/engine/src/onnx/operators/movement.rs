//! Operators that only move values. They keep a tensor's layout, and its bytes if it has any.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use tract_onnx::pb::NodeProto;
use tract_onnx::prelude::{Tensor, tensor1};

use crate::model::onnx::graph;
use crate::onnx::importer::{Folded, Importer, one};
use crate::onnx::layout::transposed;
use crate::onnx::lookahead::common;
use crate::onnx::value::{Value, Weights, Wire, inverse};
use crate::ops;

impl Importer<'_> {
    pub fn shape_of(&self, node: &NodeProto) -> Folded {
        let shape = self.input(node, 0)?.shape().iter().map(|&size| size as i64).collect_vec();
        let start = clamped(node.get_attr_opt("start")?.unwrap_or(0), shape.len());
        let end = clamped(node.get_attr_opt("end")?.unwrap_or(i64::MAX), shape.len());
        Ok(Some(vec![Value::Constant(tensor1(&shape[start..end.max(start)]).into())]))
    }

    /// Reshape, Flatten, Squeeze and Unsqueeze.
    pub fn reshape(&mut self, node: &NodeProto, x: &Wire) -> Folded {
        let (mut shape, rank) = (x.shape.clone(), x.shape.len());
        match node.op_type.as_str() {
            "Flatten" => {
                let (rows, row) =
                    shape.split_at(clamped(node.get_attr_opt("axis")?.unwrap_or(1), rank));
                shape = vec![rows.iter().product(), row.iter().product()];
            }
            "Squeeze" => {
                let axes = self.axes(node, 1, rank)?;
                let goes =
                    |axis| axes.as_ref().map_or(shape[axis] == 1, |axes| axes.contains(&axis));
                shape = (0..rank).filter(|&axis| !goes(axis)).map(|axis| shape[axis]).collect();
            }
            "Unsqueeze" => {
                let added = self.integers(node, "axes", 1)?.unwrap_or_default().len();
                let axes = self.axes(node, 1, rank + added)?.unwrap_or_default();
                axes.into_iter().sorted().for_each(|axis| shape.insert(axis, 1));
            }
            _ => {
                let sizes = self.integers(node, "shape", 1)?.context("it has no shape")?;
                let is_zero_meant = node.get_attr_opt("allowzero")?.unwrap_or(false);
                let size = |(axis, &size): (usize, &i64)| match size {
                    -1 => Some(1),
                    0 if !is_zero_meant => x.shape.get(axis).copied(),
                    _ => usize::try_from(size).ok(),
                };
                let known: Option<_> = sizes.iter().enumerate().map(size).collect();
                shape = known.with_context(|| format!("{sizes:?} is no shape"))?;
                if let Some(open) = sizes.iter().position(|&size| size == -1) {
                    let total = x.shape.iter().product::<usize>();
                    shape[open] = shape.iter().fold(total, |rest, &size| rest / size.max(1));
                }
            }
        }
        one(self.reshaped(x, &shape)?)
    }

    pub fn transpose(&mut self, node: &NodeProto) -> Folded {
        let x = self.input(node, 0)?;
        let rank = x.shape().len();
        let order = node.get_attr_opt_vec("perm")?.unwrap_or_else(|| (0..rank).rev().collect_vec());
        ensure!(order.iter().copied().sorted().eq(0..rank), "{order:?} is no order of {rank} axes");
        match x {
            Value::Computed(wire) => one(transposed(&wire, &order)),
            Value::Weights(weights) if rank > 0 => {
                let integers = Tensor::clone(&weights.integers).permute_axes(&order)?.into();
                let axis = inverse(&order)[weights.axis];
                Ok(Some(vec![Value::Weights(Weights { integers, axis, ..weights })]))
            }
            _ => Ok(None),
        }
    }

    pub fn split(&mut self, node: &NodeProto, x: &Wire) -> Folded {
        let axis = graph::axis(node.get_attr_opt("axis")?.unwrap_or(0), x.shape.len())?;
        let (length, parts) = (x.shape[axis], node.output.len());
        let sizes = self.integers(node, "split", 1)?;
        let mut start = 0;
        let slices = (0..parts).map(|part| {
            let size = match &sizes {
                Some(sizes) => sizes.get(part).and_then(|&size| usize::try_from(size).ok()),
                None => Some(length.div_ceil(parts).min(length - start)),
            };
            let size = size.filter(|&size| size <= length - start);
            let size = size.with_context(|| format!("its parts do not add up to {length}"))?;
            start += size;
            Ok(Value::Computed(self.sliced(x, axis, start - size..start)?))
        });
        let slices: Vec<_> = slices.collect::<Result<_>>()?;
        let named = slices.into_iter().zip(&node.output).filter(|(_, name)| !name.is_empty());
        Ok(Some(named.map(|(slice, _)| slice).collect()))
    }

    pub fn sliced(&mut self, x: &Wire, axis: usize, range: Range<usize>) -> Result<Wire> {
        let mut result = x.clone();
        result.shape[axis] = range.len();
        let input = self.stored(x, &x.layout)?;
        result.outlet = ops::slice(self.node("Slice"), input, inverse(&x.layout)[axis], range)?;
        Ok(result)
    }

    pub fn concat(&mut self, node: &NodeProto) -> Folded {
        let mut values: Vec<_> = node.input.iter().map(|name| self.value(name)).try_collect()?;
        values.retain(|value| !value.shape().contains(&0));
        let Some(first) = values.iter().find_map(Value::wire) else { return Ok(None) };
        let (layout, axis) =
            (&first.layout, graph::axis(node.get_attr("axis")?, first.shape.len())?);
        let shared = || common(values.iter().map(Value::coding));
        let coding = self.destination(node).or_else(shared);

        let mut parts = Vec::new();
        for value in &values {
            ensure!(value.shape().len() == layout.len(), "its inputs differ in rank");
            let part = self.computed(value)?;
            let part = match coding {
                Some(coding) => self.encoded(&part, coding)?,
                None => self.real(&part)?,
            };
            parts.push(self.arranged(&part, layout)?);
        }
        one(self.joined(&parts, axis)?)
    }

    /// Concatenates tensors in the layout of the first.
    pub fn joined(&mut self, parts: &[Wire], axis: usize) -> Result<Wire> {
        let mut result = parts[0].clone();
        let inputs: Vec<_> =
            parts.iter().map(|part| self.stored(part, &result.layout)).try_collect()?;
        result.outlet =
            ops::concatenate(self.node("Concat"), &inputs, inverse(&result.layout)[axis])?;
        result.shape[axis] = parts.iter().map(|part| part.shape[axis]).sum();
        Ok(result)
    }
}

/// A position from 0 to `length`, for one that may count from the end or lie outside.
pub fn clamped(position: i64, length: usize) -> usize {
    let length = length as i64;
    (if position < 0 { position + length } else { position }).clamp(0, length) as usize
}
