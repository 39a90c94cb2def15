//! A TFLite file's tensors and operators, as an interpreter would lay them out.

use std::collections::HashMap;

use anyhow::Result;
use itertools::Itertools;
use tract_tflite::tflite::BuiltinOperator as Code;

use super::footprint::{Schedule, Step, tensor_bytes, total};
use crate::imported::Imported;
use crate::model::ModelFile;
use crate::model::tflite::align::align;
use crate::model::tflite::declared::Declared;
use crate::model::tflite::graph::Graph;

/// The bytes of the weights, and the schedule if the shapes are known.
///
/// A file's shapes serve for a model that the engine cannot load, such as one compiled for an NPU.
/// Those of its subgraphs do not, since the caller's tensors resize them.
pub fn read(file: &ModelFile, traced: Option<Imported>) -> Result<(u64, Option<Schedule>)> {
    let bytes = align(&file.bytes);
    let graphs = Graph::read_all(&bytes)?;
    let constants = graphs.iter().flat_map(|graph| &graph.tensors).filter(|it| it.is_constant());
    let buffers = constants.unique_by(|tensor| (tensor.data.as_ptr(), tensor.external_buffer));
    let (graph, weights) = (&graphs[0], total(buffers.filter_map(stored_bytes)));

    let is_open =
        |&input: &usize| graph.tensors[input].open_shape().iter().skip(1).contains(&None::<usize>);
    if traced.is_none() && graph.inputs.iter().any(is_open) {
        return Ok((weights, None));
    }
    let found = traced.iter().flat_map(|traced| {
        let inputs = traced.info.inputs.iter().map(|input| (&input.name, &input.shape));
        inputs.chain(traced.info.layers.iter().map(|layer| (&layer.name, &layer.shape)))
    });
    let mut shapes: HashMap<_, _> = found.collect();
    for name in graph.tensors.iter().map(|tensor| &tensor.name).duplicates() {
        shapes.remove(name);
    }
    let size = |tensor: &Declared| {
        let shape = shapes.get(&tensor.name).copied().unwrap_or(&tensor.shape);
        shaped_bytes(tensor, shape)
    };
    let bodies = traced.as_ref().map(|traced| traced.body_bytes.clone()).unwrap_or_default();
    Ok((weights, schedule(graph, graph.tensors.iter().map(size).collect(), &bodies)))
}

/// `bodies` has the peak of each subgraph that has run. `None` if no subgraph of some operator has.
pub fn schedule(
    graph: &Graph,
    tensor_bytes: Vec<u64>,
    bodies: &HashMap<usize, u64>,
) -> Option<Schedule> {
    // The stored bytes behind each constant. One that is computed from constants is a weight too.
    let mut constants = graph.tensors.iter().map(stored_bytes).collect_vec();
    let mut is_state = vec![true; graph.tensors.len()];
    let mut steps = Vec::new();
    for node in &graph.nodes {
        node.outputs.iter().for_each(|&output| is_state[output] = false);
        let read = node.inputs.iter().flatten().copied().unique().collect_vec();
        let weight_bytes = total(read.iter().filter_map(|&input| constants[input]));
        let inputs = read.iter().copied().filter(|&input| constants[input].is_none()).collect_vec();
        // An initializer runs before the first inference.
        let body_bytes = match node.subgraphs.is_empty() || node.code == Code::CALL_ONCE {
            true => 0,
            false => *node.subgraphs.iter().filter_map(|index| bodies.get(index)).max()?,
        };
        if inputs.is_empty() && !read.is_empty() && body_bytes == 0 {
            node.outputs.iter().for_each(|&output| constants[output] = Some(weight_bytes));
            continue;
        }
        let name = node.outputs.first().map(|&output| graph.tensors[output].name.clone());
        steps.push(Step {
            name: name.unwrap_or_default(),
            operator: node.operator.clone(),
            weight_bytes,
            body_bytes,
            inputs,
            outputs: node.outputs.clone(),
        });
    }
    graph.inputs.iter().for_each(|&input| is_state[input] = false);
    let state = is_state.into_iter().positions(|is_state| is_state);
    Some(Schedule {
        tensor_bytes,
        steps,
        kept: state.chain(graph.outputs.iter().copied()).collect(),
    })
}

/// What a constant takes, in the file or beside it.
fn stored_bytes(tensor: &Declared) -> Option<u64> {
    tensor.is_constant().then(|| match tensor.data {
        [] => shaped_bytes(tensor, &tensor.shape),
        data => data.len() as u64,
    })
}

/// An element's bits are in its type's name. A handle or a flag has none, and counts as a byte.
fn shaped_bytes(tensor: &Declared, shape: &[usize]) -> u64 {
    let name = tensor.type_name();
    let bits = name.trim_start_matches(char::is_alphabetic).parse().unwrap_or(8);
    tensor_bytes(shape, bits).div_ceil(8)
}
