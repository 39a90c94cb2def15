//! Bounds the work that loading a model does on its constants. It is counted before it is done.
//!
//! A unit of work is a value that is read, or a term of a sum.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use itertools::Itertools;
use tract_onnx::tract_core::internal::{
    Cost, InletId, OutletId, SpecialOps, TDim, TVec, TypedFact, TypedModel, TypedNode, TypedOp,
};
use tract_onnx::tract_core::ops::cnn::{Deconv, MaxPool, SumPool};
use tract_onnx::tract_core::ops::einsum::EinSum;

use crate::limits;
use crate::model::ModelFile;

/// What it takes to set an operator up, however small its tensors are.
pub const SET_UP_WORK: u64 = 1 << 14;

/// The work that one import may still do.
pub struct Allowance {
    limit: u64,
    spent: u64,
}

/// For each node of a graph that has been charged for, whether it depends on no input.
#[derive(Default)]
pub struct Charged(Vec<bool>);

impl Default for Allowance {
    fn default() -> Self {
        Self { limit: limits::FOLDING_WORK, spent: 0 }
    }
}

impl Allowance {
    /// It grows with the files, since stored weights may have to be converted.
    pub fn of(file: &ModelFile, data_files: &[PathBuf]) -> Self {
        let data = data_files.iter().flat_map(|path| path.metadata()).map(|file| file.len());
        let bytes = sum(data.chain([file.bytes.len() as u64])).min(limits::MODEL_BYTES);
        Self { limit: limits::FOLDING_WORK + limits::FOLDING_WORK_PER_BYTE * bytes, spent: 0 }
    }

    pub fn unlimited() -> Self {
        Self { limit: u64::MAX, spent: 0 }
    }

    pub fn spend(&mut self, work: u64) -> Result<()> {
        self.spent = self.spent.saturating_add(work);
        ensure!(
            self.spent <= self.limit,
            "computing the model's constants takes more than the limit of {} million operations: \
             export the model with its constants folded, so that the file holds their values",
            self.limit / 1_000_000
        );
        Ok(())
    }

    /// Pays for the new nodes of `graph` that depend on no input. An importer or tract's optimizer
    /// will compute them.
    pub fn charge(&mut self, graph: &TypedModel, Charged(fixed): &mut Charged) -> Result<()> {
        for node in &graph.nodes[fixed.len()..] {
            let is_fixed = !TypedModel::is_source(&node.op)
                && node.inputs.iter().all(|input| fixed[input.node]);
            fixed.push(is_fixed);
            if is_fixed {
                self.spend(node_work(graph, node))?;
            }
        }
        Ok(())
    }
}

/// The work of running all of `graph` once.
pub fn graph_work(graph: &TypedModel) -> u64 {
    sum(graph.nodes.iter().map(|node| node_work(graph, node)))
}

/// Work that an operator reports beside its multiply-accumulates.
pub fn other_work(work: u64) -> (Cost, TDim) {
    (Cost::Custom(true, "work".into()), TDim::Val(work.try_into().unwrap_or(i64::MAX)))
}

/// As tract's `wire_node`, which computes a node with small constant inputs at once, whatever that
/// takes. This leaves a costly one in the graph, where it is charged for.
pub fn wire_node(
    graph: &mut TypedModel,
    name: String,
    operator: Box<dyn TypedOp>,
    inputs: &[OutletId],
) -> Result<TVec<OutletId>> {
    let facts = inputs.iter().map(|&input| graph.outlet_fact(input));
    let facts = facts.collect::<Result<Vec<_>>>()?;
    if !facts.is_empty() && facts.iter().all(|fact| fact.konst.is_some()) {
        let results = operator.output_facts(&facts)?;
        if work(&*operator, &facts, &Vec::from_iter(&results)) > SET_UP_WORK {
            let slots = 0..results.len();
            let id = graph.add_node(name, operator, results)?;
            for (slot, &input) in inputs.iter().enumerate() {
                graph.add_edge(input, InletId::new(id, slot))?;
            }
            return Ok(slots.map(|slot| OutletId::new(id, slot)).collect());
        }
    }
    graph.wire_node(name, operator, inputs)
}

fn node_work(graph: &TypedModel, node: &TypedNode) -> u64 {
    match graph.node_facts(node.id) {
        Ok((inputs, outputs)) if !inputs.is_empty() => work(&*node.op, &inputs, &outputs),
        _ => 0,
    }
}

fn work(operator: &dyn TypedOp, inputs: &[&TypedFact], outputs: &[&TypedFact]) -> u64 {
    let shape = |fact: &TypedFact| fact.shape.as_concrete().unwrap_or_default().to_vec();
    let values = |facts: &[&TypedFact]| sum(facts.iter().map(|fact| product(&shape(fact))));
    let (read, written) = (values(inputs), values(outputs));
    // tract's counts overflow on tensors that could never be made.
    if written > limits::MODEL_BYTES {
        return u64::MAX;
    }
    // What tract's own counts leave out.
    let any = operator.as_op();
    let unstated = if let Some(MaxPool { pool_spec, .. }) = any.downcast_ref() {
        written.saturating_mul(product(&pool_spec.kernel_shape))
    } else if let Some(SumPool { pool_spec, .. }) = any.downcast_ref() {
        written.saturating_mul(product(&pool_spec.kernel_shape))
    } else if let Some(Deconv { pool_spec, group, .. }) = any.downcast_ref() {
        let channels = pool_spec.output_channels / group.max(&1);
        read.saturating_mul(product(&pool_spec.kernel_shape)).saturating_mul(channels as u64)
    } else if any.is::<EinSum>() {
        // It optimizes a graph of its own first.
        16 * SET_UP_WORK
    } else if operator.name() == "Lrn" {
        written.saturating_mul(shape(inputs[0]).get(1).map_or(1, |&channels| channels as u64))
    } else {
        0
    };
    let costs = operator.cost(inputs).unwrap_or_default().into_iter();
    let stated = costs.filter(|(cost, _)| cost.is_compute()).flat_map(|(_, count)| count.as_i64());
    let is_slow = any.downcast_ref().is_some_and(|sum| !is_matrix_product(sum));
    let stated =
        sum(stated.map(|count| count as u64)).saturating_mul(if is_slow { 256 } else { 1 });
    // Writing is the cheapest part, and the limits on memory bound it too.
    sum([stated, unstated, read, written / 8].into_iter())
}

/// tract computes any other Einsum a term at a time, hundreds of times more slowly.
fn is_matrix_product(EinSum { axes, .. }: &EinSum) -> bool {
    let summed = axes.iter_all_axes().filter(|axis| axis.outputs[0].is_empty());
    axes.input_count() == 2
        && axes.iter_all_axes().all(|axis| axis.inputs.iter().all(|places| places.len() <= 1))
        && summed.at_most_one().is_ok_and(|axis| {
            axis.is_none_or(|axis| axis.inputs.iter().all(|places| !places.is_empty()))
        })
}

pub fn product(sizes: &[usize]) -> u64 {
    sizes.iter().fold(1, |product, &size| product.saturating_mul(size as u64))
}

fn sum(terms: impl Iterator<Item = u64>) -> u64 {
    terms.fold(0, u64::saturating_add)
}
