//! Turns any element-wise way from one 8-bit tensor to another into a table.
//!
//! The table is what the very same operators give for the 256 bytes, so no result changes.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::Result;
use tract_onnx::tract_core::internal::{
    DatumType, OutletId, SpecialOps, Tensor, TypedFact, TypedModel, TypedOp, TypedSimplePlan, tvec,
};
use tract_onnx::tract_core::ops::binary::TypedBinOp;
use tract_onnx::tract_core::ops::element_wise::ElementWiseOp;

use super::super::chain::Chain;
use super::super::elementwise::looking_up;
use super::super::operator::{Operator, Work};
use super::{MAX_GROUP, Rewriter};
use crate::convert::byte_kind;

const BYTES: usize = 256;

pub fn tabulate(graph: &mut Rewriter, id: usize, operator: Operator) -> Result<()> {
    let gives_bytes = byte_kind(operator.datum_type).is_ok() && operator.length() >= BYTES;
    if !gives_bytes || !matches!(*operator.work, Work::Elementwise(_)) {
        return Ok(());
    }
    let Some((source, nodes)) = ancestry(graph, id) else { return Ok(()) };
    let mut model = TypedModel::default();
    let datum_type = graph.model.outlet_fact(source)?.datum_type;
    let mut outlets =
        HashMap::from([(source, model.add_source("", TypedFact::dt_shape(datum_type, [BYTES]))?)]);
    for node in nodes.into_iter().map(|node| graph.model.node(node)) {
        let inputs: Vec<_> =
            node.inputs.iter().filter_map(|input| outlets.get(input).copied()).collect();
        let name = node.id.to_string();
        let outlet = match (&node.outputs[0].fact.konst, node.op_as::<Operator>()) {
            (Some(constant), _) => {
                model.add_const(name, Tensor::clone(constant).into_shape(&[1])?)?
            }
            (_, Some(ours)) => {
                let short: Box<dyn TypedOp> =
                    Box::new(Operator { shape: tvec![BYTES], ..ours.clone() });
                model.wire_node(name, short, &inputs)?[0]
            }
            _ => model.wire_node(name, node.op.clone(), &inputs)?[0],
        };
        outlets.insert(node.id.into(), outlet);
    }
    model.select_output_outlets(&[outlets[&id.into()]])?;
    // tract's optimizer changes the last bits of its operators, here as in the whole graph.
    if model.nodes[1..].iter().any(|node| !node.op_is::<Operator>()) {
        model = model.into_optimized()?;
    }
    let mut all = Tensor::zero_dt(datum_type, &[BYTES])?;
    all.as_bytes_mut().iter_mut().zip(0..=u8::MAX).for_each(|(byte, value)| *byte = value);
    let table = TypedSimplePlan::new(model)?.run(tvec![all.into()])?[0].as_bytes().try_into()?;
    let work = Arc::new(Work::Elementwise(Chain::new(looking_up(table), &[(1, None)], 1)));
    graph.replace(id, Operator { work, ..operator }, &[source])
}

/// The nearest 8-bit tensor that alone decides the node's value in several steps, and those steps.
fn ancestry(graph: &Rewriter, id: usize) -> Option<(OutletId, BTreeSet<usize>)> {
    let length = |outlet| {
        Some(graph.model.outlet_fact(outlet).ok()?.shape.as_concrete()?.iter().product::<usize>())
    };
    let (mut nodes, mut waiting) = (BTreeSet::new(), BTreeSet::from([OutletId::from(id)]));
    let mut steps = 0;
    while let Some(outlet) = waiting.pop_last().filter(|_| steps < MAX_GROUP) {
        let (node, fact) = (graph.model.node(outlet.node), graph.model.outlet_fact(outlet).ok()?);
        if length(outlet)? != length(id.into())? {
            return None;
        }
        if waiting.is_empty() && steps > 1 && byte_kind(fact.datum_type).is_ok() {
            return Some((outlet, nodes));
        }
        let is_elementwise = match node.op_as::<Operator>() {
            Some(ours) => matches!(*ours.work, Work::Elementwise(_) | Work::Reshape),
            None => {
                fact.datum_type == DatumType::F32
                    && (node.op_is::<ElementWiseOp>() || node.op_is::<TypedBinOp>())
            }
        };
        if !is_elementwise || fact.konst.is_some() {
            return None;
        }
        nodes.insert(node.id);
        steps += 1;
        for &input in &node.inputs {
            match graph.model.outlet_fact(input).ok()?.konst {
                Some(_) if length(input)? == 1 && input.slot == 0 => nodes.insert(input.node),
                _ => waiting.insert(input),
            };
        }
    }
    None
}
