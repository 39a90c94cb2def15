//! Operators that only move values. They keep a tensor's layout, and its bytes if it has any.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use tract_onnx::pb::NodeProto;
use tract_onnx::prelude::{Tensor, tensor0, tensor1};
use tract_onnx::tract_core::model::SpecialOps;

use crate::engine::onnx::importer::{Folded, Importer, one};
use crate::engine::onnx::layout::transposed;
use crate::engine::onnx::lookahead::common;
use crate::engine::onnx::value::{Value, Weights, Wire, inverse};
use crate::engine::ops;
use crate::model::onnx::graph::{self, optional_input};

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
                let size = |(axis, &size): (usize, &i64)| match size {
                    -1 => Some(1),
                    0 => x.shape.get(axis).copied(),
                    _ => usize::try_from(size).ok(),
                };
                let known: Option<_> = sizes.iter().enumerate().map(size).collect();
                shape = known.with_context(|| format!("{sizes:?} is no shape"))?;
                if let Some(open) = sizes.iter().position(|&size| size == -1) {
                    let total = x.shape.iter().product::<usize>();
                    shape[open] = shape.iter().fold(total, |rest, size| rest / size);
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
            let size = size.filter(|size| (1..=length - start).contains(size));
            let size = size.with_context(|| format!("its parts do not add up to {length}"))?;
            start += size;
            Ok(Value::Computed(self.sliced(x, axis, start - size..start)?))
        });
        slices.try_collect().map(Some)
    }

    pub fn slice(&mut self, node: &NodeProto, x: &Wire) -> Folded {
        let starts = self.integers(node, "starts", 1)?.unwrap_or_default();
        let ends = self.integers(node, "ends", 2)?.unwrap_or_default();
        let axes = self.axes(node, 3, x.shape.len())?;
        let axes = axes.unwrap_or_else(|| (0..starts.len().min(x.shape.len())).collect());
        ensure!([starts.len(), ends.len()] == [axes.len(); 2], "its bounds do not fit its axes");
        let range = |at: usize| {
            let length = x.shape[axes[at]];
            clamped(starts[at], length)..clamped(ends[at], length)
        };
        let steps = self.integers(node, "steps", 4)?.unwrap_or_default();
        if steps.iter().any(|&step| step != 1) || (0..axes.len()).any(|at| range(at).is_empty()) {
            return Ok(None);
        }
        one((0..axes.len()).try_fold(x.clone(), |x, at| self.sliced(&x, axes[at], range(at)))?)
    }

    fn sliced(&mut self, x: &Wire, axis: usize, range: Range<usize>) -> Result<Wire> {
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
    fn joined(&mut self, parts: &[Wire], axis: usize) -> Result<Wire> {
        let mut result = parts[0].clone();
        let inputs: Vec<_> =
            parts.iter().map(|part| self.stored(part, &result.layout)).try_collect()?;
        result.outlet =
            ops::concatenate(self.node("Concat"), &inputs, inverse(&result.layout)[axis])?;
        result.shape[axis] = parts.iter().map(|part| part.shape[axis]).sum();
        Ok(result)
    }

    /// Pad with a constant. A negative pad cuts values off.
    pub fn pad(&mut self, node: &NodeProto, x: &Wire) -> Folded {
        let rank = x.shape.len();
        let listed = self.integers(node, "pads", 1)?.unwrap_or_default();
        let mode = node.get_attr_opt("mode")?.unwrap_or("constant");
        if mode != "constant" {
            let is_positive = listed.iter().all(|&pad| pad >= 0);
            ensure!(is_positive, "negative pads in the mode {mode} are not supported: use a Slice");
            return Ok(None);
        }
        let axes = self.axes(node, 3, rank)?.unwrap_or_else(|| (0..rank).collect());
        ensure!(listed.len() == 2 * axes.len(), "its pads do not fit its axes");
        let (mut pads, mut cuts) = (vec![[0; 2]; rank], vec![[0; 2]; rank]);
        for (at, &pad) in listed.iter().enumerate() {
            let sizes = if pad < 0 { &mut cuts } else { &mut pads };
            sizes[axes[at % axes.len()]][at / axes.len()] = pad.unsigned_abs().try_into()?;
        }
        let fill = match optional_input(node, 2) {
            Some(_) => self.constant_input(node, 2)?.as_ref().clone().into_shape(&[])?,
            None => tensor0(node.get_attr_opt("value")?.unwrap_or(0.0_f32)),
        };
        let mut x = self.padded(x, &pads, &fill)?;
        for (axis, &[before, after]) in cuts.iter().enumerate().filter(|(_, cut)| **cut != [0, 0]) {
            let kept = before..x.shape[axis].saturating_sub(after);
            ensure!(!kept.is_empty(), "its negative pads leave no values");
            x = self.sliced(&x, axis, kept)?;
        }
        one(x)
    }

    /// `x` with `fill` before and after each axis.
    pub fn padded(&mut self, x: &Wire, pads: &[[usize; 2]], fill: &Tensor) -> Result<Wire> {
        let real = fill.cast_to_scalar::<f32>()?;
        let (mut x, fill) = match x.coding() {
            Some(coding) if coding.decode(coding.encode(real)) == real => {
                (x.clone(), tensor0(coding.kind.value(coding.encode(real))))
            }
            _ => (self.real(x)?, fill.clone()),
        };
        let fill = self.model.add_const("fill", fill.cast_to_dt(x.datum_type)?.into_owned())?;
        for (axis, sizes) in pads.iter().enumerate().filter(|(_, sizes)| **sizes != [0, 0]) {
            let mut parts = Vec::new();
            for &size in sizes.iter().filter(|&&size| size > 0) {
                let mut border = x.clone();
                border.shape[axis] = size;
                border.outlet =
                    ops::broadcast(self.node("Broadcast"), fill, &border.stored_shape())?;
                parts.push(border);
            }
            parts.insert(usize::from(sizes[0] > 0), x);
            x = self.joined(&parts, axis)?;
        }
        Ok(x)
    }
}

/// A position from 0 to `length`, for one that may count from the end or lie outside.
fn clamped(position: i64, length: usize) -> usize {
    let length = length as i64;
    (if position < 0 { position + length } else { position }).clamp(0, length) as usize
}
