//! An ONNX file's tensors and operators. Files seldom state the inner shapes, so the engine's import
//! gives them, and a quantized group of nodes counts as the one operator that runtimes make of it.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use tract_onnx::pb::NodeProto;

use super::footprint::{Schedule, Step, tensor_bytes, total};
use crate::imported::Imported;
use crate::model::ModelFile;
use crate::model::onnx::graph::{self, Graph};
use crate::model::onnx::weights::declared_bytes;

/// The bytes of the weights, and the schedule if the engine could import the model.
pub fn read(file: &ModelFile, traced: Option<Imported>) -> Result<(u64, Option<Schedule>)> {
    let graph = Graph::decode(file)?;
    let initializers = graph.initializers.values().map(declared_bytes);
    let weights = total(initializers.chain(graph.nodes.iter().map(attribute_bytes)));
    Ok((weights, traced.map(|traced| schedule(&graph, &traced)).transpose()?))
}

/// A constant's value, and the numbers of scikit-learn's operators.
fn attribute_bytes(node: &NodeProto) -> u64 {
    let holds_weights = !graph::is_standard(&node.domain) || node.op_type == "Constant";
    total(node.attribute.iter().filter(|_| holds_weights).map(|attribute| {
        let lists = size_of_val(&attribute.floats[..]) + size_of_val(&attribute.ints[..]);
        attribute.t.as_ref().map_or(lists as u64, declared_bytes)
    }))
}

fn schedule(graph: &Graph, traced: &Imported) -> Result<Schedule> {
    let mut schedule = Schedule::default();
    let mut tensors = HashMap::new();
    for input in &traced.info.inputs {
        let bytes = tensor_bytes(&input.shape, input.element_type.size());
        tensors.insert(input.name.as_str(), schedule.add_tensor(bytes));
    }
    let bodies = traced.body_bytes.iter().flat_map(|(&node, &bytes)| {
        graph.nodes[node].output.iter().map(move |name| (name.as_str(), bytes))
    });
    let bodies = bodies.collect();
    let first_layer = schedule.tensor_bytes.len();
    for (layer, &outlet) in traced.info.layers.iter().zip(&traced.layer_outlets) {
        let (mut inputs, weight_bytes, body_bytes) =
            operands(graph, &layer.name, &tensors, &bodies);
        inputs.extend(layer.inputs.iter().map(|input| first_layer + input));
        let element = traced.graph.outlet_fact(outlet)?.datum_type.size_of();
        let output = schedule.add_tensor(tensor_bytes(&layer.shape, element));
        tensors.insert(&layer.name, output);
        schedule.steps.push(Step {
            name: layer.name.clone(),
            operator: layer.operator.clone(),
            weight_bytes,
            body_bytes,
            inputs,
            outputs: vec![output],
        });
    }
    schedule.kept.extend(tensors.get(traced.info.output.name.as_str()));
    Ok(schedule)
}

/// Walks back from the tensor `name` to the `known` tensors. Gives those, the weights on the way, and
/// the largest of the `bodies` on the way: a loop that gives a sequence is no layer itself.
fn operands(
    graph: &Graph,
    name: &str,
    known: &HashMap<&str, usize>,
    bodies: &HashMap<&str, u64>,
) -> (Vec<usize>, u64, u64) {
    let (mut inputs, mut weights, mut body) = (Vec::new(), Vec::new(), 0);
    let (mut pending, mut seen) = (vec![name], HashSet::new());
    while let Some(name) = pending.pop() {
        if let Some(&tensor) = known.get(name) {
            inputs.push(tensor);
        } else if let Some(constant) = graph.initializers.get(name) {
            weights.push(declared_bytes(constant));
        } else if let Some(node) = graph.producer(name).filter(|node| node.op_type != "Shape") {
            weights.push(attribute_bytes(node));
            body = bodies.get(name).map_or(body, |&bytes| body.max(bytes));
            pending.extend(graph::reads(node).into_iter().filter(|&name| seen.insert(name)));
        }
    }
    (inputs, total(weights), body)
}
