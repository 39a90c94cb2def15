//! Makes a tract operator out of a function on byte slices.

use std::fmt;
use std::sync::Arc;

use anyhow::{Context, Result};
use tract_onnx::tract_core::internal::{
    Cost, DatumType, EvalContext, EvalOp, Op, OutletId, SpecialOps, StaticName, TDim, TValue, TVec,
    TypedFact, TypedModel, TypedOp, tvec,
};

use crate::engine::buffers;
use crate::tensor::byte_size;

/// A node that is about to join a graph.
pub struct Node<'a> {
    graph: &'a mut TypedModel,
    name: &'a str,
    operator: &'static str,
    multiply_accumulates: u64,
}

impl<'a> Node<'a> {
    /// `name`, which is made unique, and `operator` show in profiles and graphs.
    pub fn new(graph: &'a mut TypedModel, name: &'a str, operator: &'static str) -> Self {
        Self { graph, name, operator, multiply_accumulates: 0 }
    }

    pub fn multiply_accumulates(self, multiply_accumulates: u64) -> Self {
        Self { multiply_accumulates, ..self }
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
        byte_size(shape, datum_type.size_of())?;
        let operator = Operator {
            name: self.operator,
            datum_type,
            shape: shape.into(),
            multiply_accumulates: self.multiply_accumulates,
            compute: Arc::new(compute),
        };
        self.wire_tract(operator, inputs)
    }

    /// Adds the node with one of tract's operators.
    pub fn wire_tract(self, operator: impl TypedOp, inputs: &[OutletId]) -> Result<OutletId> {
        let name = self.graph.unique_name(self.name).into_owned();
        Ok(self.graph.wire_node(name, operator, inputs)?[0])
    }
}

/// The type and shape of a tensor in `graph`.
pub fn concrete_fact(graph: &TypedModel, outlet: OutletId) -> Result<(DatumType, Vec<usize>)> {
    let fact = graph.outlet_fact(outlet)?;
    let shape = fact.shape.as_concrete().context("a tensor's shape is not known before the run")?;
    Ok((fact.datum_type, shape.to_vec()))
}

type Compute = dyn Fn(&[&[u8]], &mut [u8]) + Send + Sync;

#[derive(Clone)]
struct Operator {
    name: &'static str,
    datum_type: DatumType,
    shape: TVec<usize>,
    multiply_accumulates: u64,
    compute: Arc<Compute>,
}

impl fmt::Debug for Operator {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name)
    }
}

impl PartialEq for Operator {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.compute, &other.compute)
    }
}

impl Eq for Operator {}

impl Op for Operator {
    fn name(&self) -> StaticName {
        self.name.into()
    }

    fn as_typed(&self) -> Option<&dyn TypedOp> {
        Some(self)
    }
}

impl EvalOp for Operator {
    fn eval(&self, _: &EvalContext, inputs: TVec<TValue>) -> Result<TVec<TValue>> {
        let mut output = buffers::take(self.datum_type, &self.shape)?;
        if output.len() > 0 {
            let bytes: TVec<&[u8]> = inputs.iter().map(|input| input.as_bytes()).collect();
            (self.compute)(&bytes, output.as_bytes_mut());
        }
        inputs.into_iter().for_each(buffers::recycle);
        Ok(tvec![output.into()])
    }

    fn eval_out_of_plan(&self, inputs: TVec<TValue>) -> Result<Option<TVec<TValue>>> {
        self.eval(&EvalContext::out_of_plan(), inputs).map(Some)
    }
}

impl TypedOp for Operator {
    fn as_op(&self) -> &dyn Op {
        self
    }

    fn as_op_mut(&mut self) -> &mut dyn Op {
        self
    }

    fn output_facts(&self, _: &[&TypedFact]) -> Result<TVec<TypedFact>> {
        Ok(tvec![TypedFact::dt_shape(self.datum_type, &self.shape[..])])
    }

    fn cost(&self, inputs: &[&TypedFact]) -> Result<TVec<(Cost, TDim)>> {
        let arithmetic = inputs.first().map_or(self.datum_type, |input| input.datum_type);
        Ok(tvec![(Cost::FMA(arithmetic), TDim::Val(self.multiply_accumulates as i64))])
    }
}
