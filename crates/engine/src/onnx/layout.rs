//! Changes how a tensor lies in memory, and moves no data where it need not.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use tract_onnx::prelude::OutletId;

use super::importer::Importer;
use super::value::{Value, Wire, extended, inverse, permuted};
use crate::ops;

impl Importer<'_> {
    /// The wire's outlet under `shape`, for an operator that reads shapes.
    pub fn shaped(&mut self, wire: &Wire, shape: &[usize]) -> Result<OutletId> {
        ops::reshape(self.node("Reshape"), wire.outlet, shape)
    }

    /// The same tensor in another layout.
    pub fn arranged(&mut self, wire: &Wire, layout: &[usize]) -> Result<Wire> {
        let mut outlet = wire.outlet;
        if long_axes(&wire.shape, &wire.layout) != long_axes(&wire.shape, layout) {
            let source = self.shaped(wire, &wire.stored_shape())?;
            let order = permuted(&inverse(&wire.layout), layout);
            outlet = ops::transpose(self.node("Transpose"), source, &order)?;
        }
        Ok(Wire { outlet, layout: layout.to_vec(), ..wire.clone() })
    }

    /// An outlet that holds the tensor in `layout`, under the shape that it has there.
    pub fn stored(&mut self, wire: &Wire, layout: &[usize]) -> Result<OutletId> {
        let wire = self.arranged(wire, layout)?;
        self.shaped(&wire, &wire.stored_shape())
    }

    /// The same tensor in the file's own layout.
    pub fn plain(&mut self, wire: &Wire) -> Result<Wire> {
        self.arranged(wire, &(0..wire.shape.len()).collect_vec())
    }

    /// A value with the file's own type, layout and shape at its outlet.
    pub fn materialized(&mut self, value: &Value) -> Result<Wire> {
        let wire = self.computed(value)?;
        let wire = self.real(&wire)?;
        let wire = self.plain(&wire)?;
        Ok(Wire { outlet: self.shaped(&wire, &wire.shape)?, ..wire })
    }

    /// A value, broadcast to the rank of `layout`, as the plain tensor that lies in memory so.
    pub fn as_stored(&mut self, value: &Value, layout: &[usize]) -> Result<Value> {
        let shape = extended(value.shape(), layout.len());
        if let Some(wire) = value.wire() {
            let wire = self.reshaped(wire, &shape)?;
            return Ok(Value::Computed(transposed(&self.arranged(&wire, layout)?, layout)));
        }
        if layout.is_sorted() || value.shape().is_empty() {
            return Ok(value.clone());
        }
        let tensor = value.constant()?.context("a constant has values")?.as_ref().clone();
        Ok(Value::Constant(tensor.into_shape(&shape)?.permute_axes(layout)?.into()))
    }

    /// ONNX's Reshape. Axes that are only split, or joined to their neighbours in memory, stay
    /// where they are, so a channel shuffle in NHWC costs one small transposition.
    pub fn reshaped(&mut self, wire: &Wire, shape: &[usize]) -> Result<Wire> {
        crate::tensor::byte_size(shape, 1)?;
        ensure!(
            shape.iter().product::<usize>() == wire.shape.iter().product::<usize>(),
            "the shape {:?} cannot become {shape:?}",
            wire.shape
        );
        if shape == wire.shape {
            return Ok(wire.clone());
        }
        let position = inverse(&wire.layout);
        let mut groups = matching_axes(&wire.shape, shape);
        groups.sort_by_key(|(from, _)| from.iter().map(|&axis| position[axis]).min());
        let (from, to): (Vec<_>, Vec<_>) = groups.into_iter().unzip();
        let wire = self.arranged(wire, &with_unit_axes(from.concat(), &wire.shape))?;
        Ok(Wire { shape: shape.to_vec(), layout: with_unit_axes(to.concat(), shape), ..wire })
    }
}

/// ONNX's Transpose, which moves no data.
pub fn transposed(wire: &Wire, order: &[usize]) -> Wire {
    let layout = permuted(&inverse(order), &wire.layout);
    Wire { shape: permuted(&wire.shape, order), layout, ..wire.clone() }
}

/// The axes of `layout` whose place matters.
fn long_axes(shape: &[usize], layout: &[usize]) -> Vec<usize> {
    layout.iter().copied().filter(|&axis| shape[axis] != 1).collect()
}

/// Completes a layout with the axes of size 1, each ahead of the first axis that follows it.
fn with_unit_axes(mut layout: Vec<usize>, shape: &[usize]) -> Vec<usize> {
    for axis in shape.iter().positions(|&size| size == 1) {
        let place = layout.iter().position(|&other| other > axis).unwrap_or(layout.len());
        layout.insert(place, axis);
    }
    layout
}

/// The shortest runs of long axes that hold the same elements in two shapes of one size.
fn matching_axes(from: &[usize], to: &[usize]) -> Vec<(Vec<usize>, Vec<usize>)> {
    let long = |shape: &[usize]| long_axes(shape, &(0..shape.len()).collect_vec()).into_iter();
    let (mut sources, mut targets) = (long(from), long(to));
    let mut groups = Vec::new();
    while let Some(first) = sources.next() {
        let (mut group, mut sizes) = ((vec![first], Vec::new()), (from[first], 1));
        while sizes.0 != sizes.1 {
            let (axes, run, size, shape) = match sizes.0 < sizes.1 {
                true => (&mut sources, &mut group.0, &mut sizes.0, from),
                false => (&mut targets, &mut group.1, &mut sizes.1, to),
            };
            let Some(axis) = axes.next() else { break };
            run.push(axis);
            *size *= shape[axis];
        }
        groups.push(group);
    }
    groups
}
