//! The memory that one inference needs.

pub(crate) mod footprint;
mod onnx;
pub(crate) mod tflite;

use std::collections::HashMap;

use anyhow::{Result, ensure};
use tract_onnx::tract_core::internal::{OutletId, TypedSimplePlan};

pub use self::footprint::{Footprint, LayerMemory, footprint, footprint_by_layer};
use crate::limits;

/// Refuses tensors that are each within the limit, and together past it.
///
/// Follows the plan, which frees a node's results after their last use.
pub fn check(plan: &TypedSimplePlan) -> Result<()> {
    let (graph, order) = (plan.model(), plan.order_without_consts());
    let mut last_uses = HashMap::new();
    for (step, &node) in order.iter().enumerate() {
        last_uses.extend(graph.node(node).inputs.iter().map(|input| (input.node, step)));
    }
    last_uses.extend(graph.outputs.iter().map(|OutletId { node, .. }| (*node, order.len())));

    let mut freed_after = vec![0; order.len() + 1];
    let mut held = 0_u64;
    for (step, &node) in order.iter().enumerate() {
        for output in &graph.node(node).outputs {
            let shape = output.fact.shape.as_concrete().unwrap_or_default().iter();
            let element = output.fact.datum_type.size_of() as u64;
            let size = shape.fold(element, |size, &axis| size.saturating_mul(axis as u64));
            held = held.saturating_add(size);
            ensure!(
                held <= limits::MODEL_BYTES,
                "its tensors take more than the limit of {} MiB at one time: use a smaller batch \
                 or input",
                limits::MODEL_BYTES >> 20
            );
            freed_after[last_uses.get(&node).copied().unwrap_or(step)] += size;
        }
        held -= freed_after[step];
    }
    Ok(())
}
