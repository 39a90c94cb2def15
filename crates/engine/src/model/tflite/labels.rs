//! Recognizes outputs that hold class indices.

use anyhow::Result;
use tract_tflite::tflite::{BuiltinOperator as Code, TensorType};

use super::align::align;
use super::graph::{Graph, Node};
use crate::model::ModelFile;

pub fn label_classes(file: &ModelFile, output: &str) -> Result<Option<usize>> {
    let bytes = align(&file.bytes);
    let graph = Graph::read(&bytes)?;
    let tensor = graph.outputs.iter().copied().find(|&at| graph.tensors[at].name == output);
    Ok(tensor.and_then(|tensor| classes(&graph, ranking_behind(&graph, tensor)?)))
}

/// The size of the axis that a ranking runs along.
fn classes(graph: &Graph, ranking: &Node) -> Option<usize> {
    let input = |at: usize| Some(&graph.tensors[(*ranking.inputs.get(at)?)?]);
    let shape = &input(0)?.shape;
    let axis = match ranking.code {
        Code::TOPK_V2 => -1,
        _ => i32::from_le_bytes(*input(1)?.data.first_chunk()?),
    };
    shape.get(axis.checked_rem_euclid(shape.len() as i32)? as usize).copied()
}

/// The ARG_MAX, ARG_MIN or TOPK_V2 whose indices `tensor` holds.
pub fn ranking_behind<'a, 'b>(graph: &'b Graph<'a>, mut tensor: usize) -> Option<&'b Node<'a>> {
    for node in graph.nodes.iter().rev() {
        let Some(position) = node.outputs.iter().position(|&output| output == tensor) else {
            continue;
        };
        match (node.code, position) {
            (Code::ARG_MAX | Code::ARG_MIN, _) | (Code::TOPK_V2, 1) => return Some(node),
            (Code::CAST, _) if graph.tensors[tensor].kind == TensorType::BOOL => break,
            (Code::CAST | Code::RESHAPE | Code::SQUEEZE | Code::EXPAND_DIMS, _) => {}
            _ => break,
        }
        tensor = (*node.inputs.first()?)?;
    }
    None
}
