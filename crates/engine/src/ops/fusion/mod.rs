//! Rewrites a graph so that it passes over its tensors less often. Only `gates` changes a result.
//!
//! Every outlet keeps its value or loses all its readers, so a selected output, such as a layer of a
//! trace, is always computed. Each pass visits each node once.

mod chains;
mod gates;
mod tables;
#[cfg(test)]
mod tests;
mod transposes;

use std::sync::Arc;

use anyhow::Result;
use tract_onnx::tract_core::internal::{DatumType, InletId, OutletId, TypedModel};

use super::concrete_fact;
use super::operator::{Operator, Work};

/// Nodes that become one at most.
const MAX_GROUP: usize = 24;

type Pass = fn(&mut Rewriter, usize, Operator) -> Result<()>;

/// Call it after selecting the outputs.
pub fn fuse(graph: &mut TypedModel) -> Result<()> {
    visit(graph, transposes::sink, false)?;
    visit(graph, fold_padding, false)?;
    // From here on, a node's inputs may have any shapes with the right elements.
    visit(graph, simplify, false)?;
    visit(graph, chains::gather, true)?;
    graph.compact()
}

fn visit(graph: &mut TypedModel, pass: Pass, backward: bool) -> Result<()> {
    // A pass must not count the readers that an earlier one has cut off.
    graph.compact()?;
    let (count, mut graph) = (graph.nodes.len(), Rewriter::new(graph));
    for id in (0..count).map(|id| if backward { count - 1 - id } else { id }) {
        if let Some(operator) = graph.model.node(id).op_as::<Operator>().cloned() {
            pass(&mut graph, id, operator)?;
        }
    }
    Ok(())
}

/// The rewrites that do not count a node's readers.
fn simplify(graph: &mut Rewriter, id: usize, operator: Operator) -> Result<()> {
    skip_reshapes(graph, id)?;
    match operator.datum_type {
        DatumType::F32 => gates::recognize(graph, id, operator),
        _ => tables::tabulate(graph, id, operator),
    }
}

/// Lets the node read what a reshaping would only copy.
fn skip_reshapes(graph: &mut Rewriter, id: usize) -> Result<()> {
    for (slot, input) in graph.inputs(id).into_iter().enumerate() {
        let only_copies = graph.operator(input).is_some_and(|earlier| match &*earlier.work {
            Work::Transpose(turn) => {
                turn.axes.iter().filter(|&&axis| turn.from[axis] != 1).is_sorted()
            }
            work => matches!(work, Work::Reshape),
        });
        if only_copies {
            graph.model.add_edge(graph.inputs(input.node)[0], InletId::new(id, slot))?;
        }
    }
    Ok(())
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

    fn is_unread(&self, id: usize) -> bool {
        self.model.outlet_successors(id.into()).is_empty() && !self.is_selected[id]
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
