//! Rewrites a graph so that it passes over its tensors less often. No result changes.
//!
//! Every outlet keeps its value or loses all its readers, so a selected output, such as a layer of a
//! trace, is always computed. Each pass visits each node once.

#[cfg(test)]
mod tests;
mod transposes;

use std::sync::Arc;

use anyhow::Result;
use tract_onnx::tract_core::internal::{InletId, OutletId, TypedModel};

use super::concrete_fact;
use super::convolution::Step;
use super::operator::{Operator, Work};

/// Call it after selecting the outputs.
pub fn fuse(graph: &mut TypedModel) -> Result<()> {
    for pass in [transposes::sink, fold_padding, fold_elementwise] {
        // A pass must not count the readers that an earlier one has cut off.
        graph.compact()?;
        let mut graph = Rewriter::new(graph);
        for id in 0..graph.model.nodes.len() {
            if let Some(operator) = graph.model.node(id).op_as::<Operator>().cloned() {
                pass(&mut graph, id, operator)?;
            }
        }
    }
    graph.compact()
}

/// Lets a convolution add the zeros that a padding wrote for it.
fn fold_padding(graph: &mut Rewriter, id: usize, operator: Operator) -> Result<()> {
    let mut inputs = graph.inputs(id);
    if let Work::Convolve(convolution) = &*operator.work
        && let Some(Work::Pad(padding)) = graph.operator(inputs[0]).map(|pad| &*pad.work)
        && let image = graph.inputs(inputs[0].node)[0]
        && let Some(folded) =
            convolution.preceded_by(padding, &concrete_fact(graph.model, image)?.1)
    {
        inputs[0] = image;
        graph.replace(
            id,
            Operator { work: Arc::new(Work::Convolve(folded)), ..operator },
            &inputs,
        )?;
    }
    Ok(())
}

/// Lets a convolution take each band through the element-wise operator that alone reads it.
fn fold_elementwise(graph: &mut Rewriter, id: usize, operator: Operator) -> Result<()> {
    let Work::Elementwise(compute) = &*operator.work else { return Ok(()) };
    let mut inputs = graph.inputs(id);
    for &input in &inputs {
        if graph.model.outlet_fact(input)?.datum_type.size_of() != operator.datum_type.size_of() {
            return Ok(());
        }
    }
    let found = inputs.iter().enumerate().find_map(|(position, &input)| {
        let first = graph.operator(input).filter(|_| graph.has_one_reader(input))?;
        let Work::Convolve(convolution) = &*first.work else { return None };
        let step = Step { compute: Arc::clone(compute), inputs: inputs.len(), position };
        let work = Arc::new(Work::Convolve(convolution.followed_by(step)));
        Some((position, Operator { datum_type: operator.datum_type, work, ..first.clone() }))
    });
    if let Some((position, fused)) = found {
        let first = inputs.remove(position).node;
        let name = format!("{} + {}", graph.model.node(first).name, operator.name);
        graph.replace(id, fused, &[graph.inputs(first), inputs].concat())?;
        graph.model.node_mut(id).name = name;
    }
    Ok(())
}

/// Changes nodes in place. tract's own patches take time for every node of the graph.
struct Rewriter<'a> {
    model: &'a mut TypedModel,
    /// For each node of the graph as it was.
    is_selected: Vec<bool>,
}

impl<'a> Rewriter<'a> {
    fn new(model: &'a mut TypedModel) -> Self {
        let mut is_selected = vec![false; model.nodes.len()];
        model.outputs.iter().for_each(|output| is_selected[output.node] = true);
        Self { model, is_selected }
    }

    fn operator(&self, outlet: OutletId) -> Option<&Operator> {
        self.model.node(outlet.node).op_as()
    }

    fn inputs(&self, id: usize) -> Vec<OutletId> {
        self.model.node(id).inputs.clone()
    }

    fn has_one_reader(&self, outlet: OutletId) -> bool {
        self.model.outlet_successors(outlet).len() == 1 && !self.is_selected[outlet.node]
    }

    /// Lets `operator` compute the node's value from `inputs`.
    fn replace(&mut self, id: usize, operator: Operator, inputs: &[OutletId]) -> Result<()> {
        for old in std::mem::take(&mut self.model.node_mut(id).inputs) {
            self.model.node_mut(old.node).outputs[old.slot]
                .successors
                .retain(|inlet| inlet.node != id);
        }
        self.model.node_mut(id).op = Box::new(operator);
        (inputs.iter().enumerate())
            .try_for_each(|(slot, &input)| self.model.add_edge(input, InletId::new(id, slot)))
    }
}
