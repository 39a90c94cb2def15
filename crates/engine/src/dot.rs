//! Draws a graph in Graphviz's language.

use std::fmt::Write;

use anyhow::Result;
use tract_onnx::tract_core::model::TypedModel;
use tract_onnx::tract_core::ops::konst::Const;

/// The nodes that run, with each edge's shape and type.
pub fn draw(graph: &TypedModel) -> Result<String> {
    let runs = |id: usize| !graph.node(id).op_is::<Const>();
    let mut dot = String::from("digraph model {\n    node [shape=box];\n");
    for node in graph.eval_order()?.into_iter().filter(|&id| runs(id)).map(|id| graph.node(id)) {
        let label = format!("{}\\n{}", escape(&node.op.name()), escape(&node.name));
        writeln!(dot, "    n{} [label=\"{label}\"];", node.id)?;
        for input in node.inputs.iter().filter(|input| runs(input.node)) {
            let fact = graph.outlet_fact(*input)?;
            let label = escape(&format!("[{:?}] {:?}", fact.shape, fact.datum_type.unquantized()));
            writeln!(dot, "    n{} -> n{} [label=\"{label}\"];", input.node, node.id)?;
        }
    }
    Ok(dot + "}\n")
}

fn escape(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace(char::is_control, " ")
}
