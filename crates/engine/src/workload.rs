//! Counts a graph's arithmetic.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tract_onnx::tract_core::internal::Cost;

use super::imported::Imported;

/// The arithmetic of one inference.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Workload {
    pub multiply_accumulates: u64,
    pub integer_multiply_accumulates: u64,
    pub nodes: usize,
    /// Nodes that neither read nor write floats.
    pub integer_nodes: usize,
}

pub fn measure(Imported { mut graph, output_outlet, .. }: Imported) -> Result<Workload> {
    graph.select_output_outlets(&[output_outlet])?;
    let graph = graph.into_decluttered()?;
    let mut workload = Workload::default();
    for id in graph.eval_order()? {
        let (node, (inputs, outputs)) = (graph.node(id), graph.node_facts(id)?);
        if inputs.is_empty() {
            continue;
        }
        let mut varying = inputs.iter().chain(&outputs).filter(|fact| fact.konst.is_none());
        workload.nodes += 1;
        workload.integer_nodes += usize::from(!varying.any(|fact| fact.datum_type.is_float()));
        for (cost, count) in node.op.cost(&inputs)? {
            if let (Cost::FMA(datum_type), Ok(count)) = (cost, count.to_i64()) {
                workload.multiply_accumulates += count as u64;
                if !datum_type.is_float() {
                    workload.integer_multiply_accumulates += count as u64;
                }
            }
        }
    }
    Ok(workload)
}
