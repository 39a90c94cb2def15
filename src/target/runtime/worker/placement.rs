//! Words a runtime's placement in the model's own operators.
//!
//! ONNX Runtime places the nodes of a graph that it has rewritten: it adds transposes, fuses
//! neighbours, and has a node for each quantizer around an operator.

use std::collections::HashMap;

use itertools::Itertools;

use super::protocol::Node;
use crate::model::cut::{Cutter, Operator};
use crate::model::onnx::graph::Graph;
use crate::model::{self, Format, ModelFile};
use crate::target::runtime::Placement;

/// `None` if the runtime lists no nodes.
pub fn of_own_operators(file: &ModelFile, nodes: &[Node]) -> Option<Placement> {
    if nodes.is_empty() {
        return None;
    }
    let own = || {
        let graph = (file.format == Format::Onnx).then(|| Graph::decode(file).ok())??;
        let operators = Cutter::new(file).ok()?.operators;
        let names = operators.iter().map(|it| &*graph.nodes[it.index].name).collect_vec();
        let sides = sides(&operators, &names, nodes);
        Some(operators.into_iter().map(|operator| operator.kind).zip(sides).collect_vec())
    };
    let as_listed = || nodes.iter().map(|node| (node.kind.clone(), node.is_delegated)).collect();
    let mut placement = Placement::default();
    for (kind, is_delegated) in own().unwrap_or_else(as_listed) {
        let side = if is_delegated { &mut placement.delegated } else { &mut placement.fallback };
        *side.entry(kind).or_default() += 1;
    }
    Some(placement)
}

pub fn is_quantized(file: &ModelFile) -> bool {
    model::describe(file).is_ok_and(|it| {
        let is_integer = |kind: &String| {
            ["quantize", "qlinear", "integer"].iter().any(|part| kind.to_lowercase().contains(part))
        };
        it.operators.keys().any(is_integer) || it.inputs.iter().any(|it| it.quantization.is_some())
    })
}

fn is_quantizer(kind: &str) -> bool {
    matches!(kind, "QuantizeLinear" | "DequantizeLinear")
}

/// For each operator, whether the accelerator has it. `names` are those of the operators' nodes.
fn sides(operators: &[Operator], names: &[&str], nodes: &[Node]) -> Vec<bool> {
    let places: HashMap<_, _> = names.iter().copied().zip(0_usize..).collect();
    let mut sides = vec![None; operators.len()];
    // A rewritten node keeps its name, with something behind it.
    let place_of = |node: &Node| {
        let ends = node.name.rmatch_indices(['_', '/']).map(|(end, _)| end);
        let starts = [node.name.len()].into_iter().chain(ends).filter(|&end| end > 0);
        let &place = starts.filter_map(|end| places.get(&node.name[..end])).next()?;
        let is_helper = is_quantizer(&node.kind) || node.kind == "Transpose";
        (!is_helper || operators[place].kind == node.kind).then_some(place)
    };
    let mut strangers = Vec::new();
    for node in nodes {
        match place_of(node) {
            Some(place) => *sides[place].get_or_insert(true) &= node.is_delegated,
            None => strangers.push(node),
        }
    }
    // Where names tell nothing, kinds do. In doubt an operator is the CPU's.
    strangers.sort_by_key(|node| node.is_delegated);
    strangers.retain(|node| {
        let mut open = operators.iter().zip(&mut sides).filter(|(_, side)| side.is_none());
        let found = open.find(|(operator, _)| operator.kind == node.kind);
        found.map(|(_, side)| *side = Some(node.is_delegated)).is_none()
    });

    let takes_work = |node: &Node| node.is_delegated && !is_quantizer(&node.kind);
    let has_compiled_part = strangers.iter().any(|it| takes_work(it) && it.kind != "Transpose");
    let takes_any = nodes.iter().any(takes_work);
    let (mut producers, mut settled) = (HashMap::new(), Vec::new());
    for (operator, side) in operators.iter().zip(sides) {
        // One that has no node was fused into the operator before it, or lies in a compiled part.
        let before = operator.inputs.iter().find_map(|name| producers.get(name).copied());
        let side = side.or(before.filter(|_| !has_compiled_part)).unwrap_or(takes_any);
        if !is_quantizer(&operator.kind) {
            producers.extend(operator.outputs.iter().map(|name| (name, side)));
        }
        settled.push(side);
    }
    settled
}
