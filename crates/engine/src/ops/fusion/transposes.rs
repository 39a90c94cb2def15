//! Moves transpositions down the graph until they meet and cancel.
//!
//! A model that was converted from NCHW often turns each tensor back after a convolution, to pad it or
//! add to it, and then turns it again for the next.

use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use tract_onnx::tract_core::internal::{OutletId, TypedFact, tvec};

use super::super::operator::{Operator, Work};
use super::super::rearrange::{Padding, Transposition};
use super::Rewriter;

pub fn sink(graph: &mut Rewriter, id: usize, operator: Operator) -> Result<()> {
    let inputs = graph.inputs(id);
    let turned: Option<Vec<_>> = inputs.iter().map(|&input| transposed(graph, input)).collect();
    let Some((sources, turns)): Option<(Vec<_>, Vec<_>)> =
        turned.map(|all| all.into_iter().unzip())
    else {
        return Ok(());
    };
    let Ok(axes) = turns.iter().map(|turn| &turn.axes).all_equal_value() else { return Ok(()) };
    if !turns.iter().map(|turn| &turn.from).all_equal() {
        return Ok(());
    }
    // What belongs to each axis of the source, given what belongs to each of the transposed tensor.
    let turned_back = (0..axes.len()).sorted_by_key(|&position| axes[position]).collect_vec();
    let work = match &*operator.work {
        Work::Transpose(second) => {
            let axes = second.axes.iter().map(|&axis| axes[axis]).collect();
            return join(
                graph,
                id,
                operator,
                sources[0],
                Transposition { axes, ..turns[0].clone() },
            );
        }
        Work::Elementwise(chain) if chain.repeats_nothing() => Arc::clone(&operator.work),
        Work::Pad(Padding { amounts, filler }) => {
            let amounts = turned_back.iter().map(|&position| amounts[position]).collect();
            Arc::new(Work::Pad(Padding { amounts, filler: filler.clone() }))
        }
        _ => return Ok(()),
    };

    // A new node does the work on the sources, and this one transposes that.
    let from = turned_back.iter().map(|&position| operator.shape[position]).collect_vec();
    let early = Operator { shape: from[..].into(), work, ..operator.clone() };
    let fact = TypedFact::dt_shape(operator.datum_type, &from[..]);
    let name = graph.model.node(id).name.clone();
    graph.model.node_mut(id).name = format!("{name}, transposed");
    let early_id = graph.model.add_node(name, early.clone(), tvec![fact])?;
    graph.replace(early_id, early, &sources)?;
    let name = graph.operator(inputs[0]).map_or(operator.name, |turn| turn.name);
    let work = Arc::new(Work::Transpose(Transposition { from, axes: axes.clone() }));
    graph.replace(id, Operator { name, work, ..operator }, &[early_id.into()])
}

/// The tensor of which `outlet` is a transposition, if it is one.
fn transposed(graph: &Rewriter, outlet: OutletId) -> Option<(OutletId, Transposition)> {
    let Work::Transpose(turn) = &*graph.operator(outlet)?.work else { return None };
    Some((graph.inputs(outlet.node)[0], turn.clone()))
}

/// Makes the node one transposition of `source`. If that moves nothing, its readers read `source`.
fn join(
    graph: &mut Rewriter,
    id: usize,
    operator: Operator,
    source: OutletId,
    turn: Transposition,
) -> Result<()> {
    if turn.axes.is_sorted() {
        for reader in graph.model.outlet_successors(id.into()).to_vec() {
            graph.model.add_edge(source, reader)?;
        }
    }
    graph.replace(id, Operator { work: Arc::new(Work::Transpose(turn)), ..operator }, &[source])
}
