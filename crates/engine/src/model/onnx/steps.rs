//! Turns nodes into the steps that the importer takes. Most nodes are one step, and some are
//! rewritten as several simpler ones.

use std::borrow::Cow;

use anyhow::{Context, Result, ensure};
use tract_onnx::pb::{GraphProto, NodeProto};

use super::graph::{self, Graph};
use super::rewrite::Rewrite;
use super::{fused, qoperators};

pub struct Step<'a> {
    pub node: Cow<'a, NodeProto>,
    /// The index of the file's node that this is, or is a part of.
    pub origin: usize,
    pub opset: i64,
    /// The node's branches, or the body of its loop.
    pub bodies: Vec<Body<'a>>,
}

pub struct Body<'a> {
    /// The attribute that holds it.
    pub name: &'a str,
    pub graph: &'a GraphProto,
    pub steps: Vec<Step<'a>>,
}

/// The steps for the file's node `origin`.
pub fn of_node(graph: &Graph, origin: usize) -> Result<Vec<Step<'_>>> {
    expand(&graph.nodes[origin], origin, graph.opset())
}

fn expand(node: &NodeProto, origin: usize, opset: i64) -> Result<Vec<Step<'_>>> {
    // These may give their last state alone.
    let is_recurrent = matches!(node.op_type.as_str(), "LSTM" | "GRU" | "RNN");
    ensure!(is_recurrent || !graph::result(node).is_empty(), "it has no output");
    let mut rewrite = Rewrite::new(node, opset);
    if qoperators::OPERATORS.contains(&node.op_type.as_str()) {
        qoperators::expand(&mut rewrite)?;
    } else {
        fused::expand(&mut rewrite)?;
    }
    let (opset, parts) = (rewrite.opset, rewrite.finish());
    if !parts.is_empty() {
        let step = |part| Step { node: Cow::Owned(part), origin, opset, bodies: Vec::new() };
        return Ok(parts.into_iter().map(step).collect());
    }
    let mut bodies = Vec::new();
    for attribute in &node.attribute {
        let Some(graph) = &attribute.g else { continue };
        let mut steps = Vec::new();
        for inner in &graph.node {
            steps.extend(expand(inner, origin, opset).with_context(|| graph::label(inner))?);
        }
        bodies.push(Body { name: &attribute.name, graph, steps });
    }
    Ok(vec![Step { node: Cow::Borrowed(node), origin, opset, bodies }])
}
