//! Words a runtime's placement in the model's own operators.
//!
//! ONNX Runtime places the nodes of a graph that it has rewritten: it adds transposes, fuses
//! neighbours, and has a node for each quantizer around an operator.

use std::collections::HashMap;

use itertools::Itertools;

use super::protocol::Node;
use crate::model::cut::Cutter;
use crate::model::onnx::graph::Graph;
use crate::model::{self, Format, ModelFile};
use crate::target::runtime::Placement;

/// An operator as `verify` knows it, with the name of its main node.
struct Operator {
    kind: String,
    name: String,
    inputs: Vec<String>,
    outputs: Vec<String>,
}

/// `None` if the runtime lists no nodes.
pub fn of_own_operators(file: &ModelFile, nodes: &[Node]) -> Option<Placement> {
    if nodes.is_empty() {
        return None;
    }
    let own = || {
        let graph = (file.format == Format::Onnx).then(|| Graph::decode(file).ok())??;
        let operators = Cutter::new(file).ok()?.operators.into_iter().map(|it| Operator {
            name: graph.nodes[it.index].name.clone(),
            kind: it.kind,
            inputs: it.inputs,
            outputs: it.outputs,
        });
        let operators = operators.collect_vec();
        let sides = sides(&operators, nodes);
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

/// For each operator, whether the accelerator has it.
fn sides(operators: &[Operator], nodes: &[Node]) -> Vec<bool> {
    let places: HashMap<_, _> = operators.iter().map(|it| &*it.name).zip(0_usize..).collect();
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

#[cfg(test)]
mod tests {
    use super::*;

    /// The sides of a chain of operators, each given as `KIND NAME`. A node starts with `+` if taken.
    fn placed(chain: &str, nodes: &str) -> String {
        fn pair(text: &str) -> (&str, &str) {
            text.split_once(' ').unwrap_or((text, ""))
        }
        let operator = |(index, (kind, name)): (usize, (&str, &str))| Operator {
            name: name.into(),
            kind: kind.into(),
            inputs: vec![index.to_string()],
            outputs: vec![(index + 1).to_string()],
        };
        let node = |(kind, name): (&str, &str)| Node {
            is_delegated: kind.starts_with('+'),
            kind: kind[1..].into(),
            name: name.into(),
        };
        let operators = chain.split(", ").map(pair).enumerate().map(operator).collect_vec();
        let sides = sides(&operators, &nodes.split(", ").map(pair).map(node).collect_vec());
        sides.into_iter().map(|is_delegated| if is_delegated { '+' } else { '-' }).collect()
    }

    #[test]
    fn rewritten_nodes_lead_back_to_their_operators() {
        for (chain, nodes, expected) in [
            ("Conv c, Conv c_1", "+Conv c_token_4, -Conv c_1_token_5", "+-"),
            ("Conv c, Relu r, MatMul m, Add a", "-Conv c, +Gemm m/MatMulAddFusion", "--++"),
            (
                "Conv c, Transpose t",
                "-Transpose c_2, -QuantizeLinear c_q, +Conv c, +Transpose t",
                "++",
            ),
            ("Conv, Relu, Softmax", "+Conv _token_1, +Transpose, -Softmax", "++-"),
            ("QuantizeLinear q, Conv c, Erf e", "-QuantizeLinear q, +QNN_1 QNN_1, -Erf e", "-+-"),
            ("Conv c, Relu r", "+DequantizeLinear w, -Conv c", "--"),
        ] {
            assert_eq!(placed(chain, nodes), expected, "{nodes}");
        }
    }
}
