//! Makes a tract operator out of a function on byte slices.

use std::sync::Arc;

use anyhow::{Context, Result};
use itertools::Itertools;
use tract_onnx::tract_core::broadcast::multi_broadcast;
use tract_onnx::tract_core::internal::{DatumType, OutletId, TypedModel, TypedOp};

use super::chain::{Chain, Formula};
use super::operator::{Compute, Operator, Work};
use super::repeat::Repeat;
use super::{broadcast, folding};
use crate::tensor::byte_size;

/// A node that is about to join a graph.
pub struct Node<'a> {
    graph: &'a mut TypedModel,
    name: &'a str,
    operator: &'static str,
    multiply_accumulates: u64,
    terms: u64,
    formula: Option<Formula>,
}

impl<'a> Node<'a> {
    /// `name`, which is made unique, and `operator` show in profiles and graphs.
    pub fn new(graph: &'a mut TypedModel, name: &'a str, operator: &'static str) -> Self {
        Self { graph, name, operator, multiply_accumulates: 0, terms: 0, formula: None }
    }

    pub fn multiply_accumulates(self, multiply_accumulates: u64) -> Self {
        Self { multiply_accumulates, ..self }
    }

    /// How many values each element of the output is made from, where that can be many and no
    /// multiply-accumulates are stated.
    pub fn terms(self, terms: usize) -> Self {
        Self { terms: terms as u64, ..self }
    }

    pub(super) fn formula(self, formula: Formula) -> Self {
        Self { formula: Some(formula), ..self }
    }

    /// The value of a constant that holds one float.
    pub(super) fn single_float(&self, outlet: OutletId) -> Option<f32> {
        let constant = self.graph.outlet_fact(outlet).ok()?.konst.as_ref()?;
        constant.cast_to_scalar().ok().filter(|_| constant.len() == 1)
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

    /// As [`Self::wire`], for inputs that are broadcast by NumPy's rule and a `compute` that suits
    /// any part of them, in any order. Fusion can move such a node.
    pub fn wire_elementwise(
        self,
        inputs: &[OutletId],
        datum_type: DatumType,
        compute: impl Fn(&[&[u8]], &mut [u8]) + Send + Sync + 'static,
    ) -> Result<OutletId> {
        self.wire_chain(inputs, datum_type, Arc::new(compute))
    }

    pub(super) fn wire_chain(
        self,
        inputs: &[OutletId],
        datum_type: DatumType,
        compute: Compute,
    ) -> Result<OutletId> {
        let facts: Vec<_> = inputs.iter().map(|&input| self.fact(input)).try_collect()?;
        let shapes = facts.iter().map(|(_, shape)| shape).collect_vec();
        let shape = multi_broadcast(&shapes)
            .ok()
            .with_context(|| format!("cannot combine tensors of shapes {shapes:?}"))?;
        byte_size(&shape, datum_type.size_of())?;
        let (mut inputs, mut readings) = (inputs.to_vec(), Vec::new());
        for (input, (input_type, given)) in inputs.iter_mut().zip(&facts) {
            let from = [&vec![1; shape.len() - given.len()], &given[..]].concat();
            let repeat = Repeat::between(&from, &shape).filter(|_| from[..] != shape[..]);
            if repeat.is_none() && from[..] != shape[..] {
                *input =
                    broadcast(Node::new(self.graph, self.name, self.operator), *input, &shape)?;
            }
            readings.push((input_type.size_of(), repeat));
        }
        let mut chain = Chain::new(compute, &readings, datum_type.size_of());
        chain.formula = self.formula;
        self.wire_work(&inputs, datum_type, &shape, Work::Elementwise(chain))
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
