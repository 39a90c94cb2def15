//! Makes a tract operator out of a function on byte slices.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tract_onnx::tract_core::internal::{DatumType, OutletId, TypedModel, TypedOp};

use super::folding;
use super::operator::{Operator, Work};
use crate::tensor::byte_size;

/// A node that is about to join a graph.
pub struct Node<'a> {
    graph: &'a mut TypedModel,
    name: &'a str,
    operator: &'static str,
    multiply_accumulates: u64,
    terms: u64,
}

impl<'a> Node<'a> {
    /// `name`, which is made unique, and `operator` show in profiles and graphs.
    pub fn new(graph: &'a mut TypedModel, name: &'a str, operator: &'static str) -> Self {
        Self { graph, name, operator, multiply_accumulates: 0, terms: 0 }
    }

    pub fn multiply_accumulates(self, multiply_accumulates: u64) -> Self {
        Self { multiply_accumulates, ..self }
    }

    /// How many values each element of the output is made from, where that can be many and no
    /// multiply-accumulates are stated.
    pub fn terms(self, terms: usize) -> Self {
        Self { terms: terms as u64, ..self }
    }

    /// The type and shape of a tensor in the graph.
    pub fn fact(&self, outlet: OutletId) -> Result<(DatumType, Vec<usize>)> {
        concrete_fact(self.graph, outlet)
    }

    /// Adds the node. `compute` gets its inputs' bytes, aligned for their types, and must write
    /// every byte of the output, which is never empty.
    pub fn wire(
        self,
        inputs: &[OutletId],
        datum_type: DatumType,
        shape: &[usize],
        compute: impl Fn(&[&[u8]], &mut [u8]) + Send + Sync + 'static,
    ) -> Result<OutletId> {
        self.try_wire(inputs, datum_type, shape, move |inputs, output| {
            compute(inputs, output);
            Ok(())
        })
    }

    /// As [`Self::wire`], for an operator that can fail on its inputs' values.
    pub fn try_wire(
        self,
        inputs: &[OutletId],
        datum_type: DatumType,
        shape: &[usize],
        compute: impl Fn(&[&[u8]], &mut [u8]) -> Result<()> + Send + Sync + 'static,
    ) -> Result<OutletId> {
        self.wire_work(inputs, datum_type, shape, Work::Opaque(Arc::new(compute)))
    }

    /// As [`Self::wire`], for inputs of one shape and a `compute` that suits any part of them, in any
    /// order. Fusion can move such a node.
    pub fn wire_elementwise(
        self,
        inputs: &[OutletId],
        datum_type: DatumType,
        compute: impl Fn(&[&[u8]], &mut [u8]) + Send + Sync + 'static,
    ) -> Result<OutletId> {
        let (_, shape) = self.fact(inputs[0])?;
        for &input in inputs {
            let (_, other) = self.fact(input)?;
            ensure!(shape == other, "cannot combine tensors of shapes {shape:?} and {other:?}");
        }
        self.wire_work(inputs, datum_type, &shape, Work::Elementwise(Arc::new(compute)))
    }

    pub(super) fn wire_work(
        self,
        inputs: &[OutletId],
        datum_type: DatumType,
        shape: &[usize],
        work: Work,
    ) -> Result<OutletId> {
        byte_size(shape, datum_type.size_of())?;
        let operator = Operator {
            name: self.operator,
            datum_type,
            shape: shape.into(),
            multiply_accumulates: self.multiply_accumulates,
            terms: self.terms,
            work: Arc::new(work),
        };
        self.wire_tract(operator, inputs)
    }

    /// Adds the node with one of tract's operators.
    pub fn wire_tract(self, operator: impl TypedOp, inputs: &[OutletId]) -> Result<OutletId> {
        let name = self.graph.unique_name(self.name).into_owned();
        Ok(folding::wire_node(self.graph, name, Box::new(operator), inputs)?[0])
    }
}

/// The type and shape of a tensor in `graph`.
pub fn concrete_fact(graph: &TypedModel, outlet: OutletId) -> Result<(DatumType, Vec<usize>)> {
    let fact = graph.outlet_fact(outlet)?;
    let shape = fact.shape.as_concrete().context("a tensor's shape is not known before the run")?;
    Ok((fact.datum_type, shape.to_vec()))
}
