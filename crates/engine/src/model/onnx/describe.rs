//! Describes an ONNX file from its declarations alone, so also one that cannot run.

use std::collections::HashSet;

use anyhow::Result;
use itertools::Itertools;
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::{NodeProto, TensorProto, ValueInfoProto};

use super::graph::{self, Declared, Graph};
use super::labels::{class_labels, find_classes};
use super::steps;
use crate::model::{Description, ModelFile, Port};

pub fn describe(file: &ModelFile) -> Result<Description> {
    let graph = Graph::decode(file)?;
    Ok(Description {
        inputs: graph.inputs.iter().map(|input| port(&graph, input)).collect(),
        outputs: graph.outputs.iter().map(|output| port(&graph, output)).collect(),
        operators: graph
            .nodes
            .iter()
            .map(|node| node.op_type.clone())
            .counts()
            .into_iter()
            .collect(),
        parameters: parameters(&graph),
        properties: properties(&graph, file).filter(|(_, value)| !value.is_empty()).collect(),
    })
}

fn port(graph: &Graph, info: &ValueInfoProto) -> Port {
    let declared = Declared::of(info);
    let mut port = Port {
        name: info.name.clone(),
        element_type: declared.type_name(),
        shape: declared.shape.into_iter().flatten().map(Result::ok).collect(),
        quantization: None,
    };
    if let Some(zip_map) = graph.producer(&info.name).filter(|node| node.op_type == "ZipMap") {
        port.element_type = "map of float32".into();
        port.shape = vec![None, class_labels(zip_map).map(|labels| labels.len())];
    }
    port
}

/// The numbers that the model has learnt: its constants without shapes, axes, scales and zero points.
fn parameters(graph: &Graph) -> u64 {
    const LEARNT: [&str; 7] = [
        "coefficients",
        "intercepts",
        "nodes_values",
        "class_weights",
        "base_values",
        "offset",
        "scale",
    ];
    let size = |tensor: &TensorProto| {
        let sizes = tensor.dims.iter().map(|&size| u64::try_from(size).unwrap_or(0));
        sizes.fold(u64::from(tensor.data_type != DataType::Int64 as i32), u64::saturating_mul)
    };
    let own = |node: &NodeProto| {
        let attributes = node.attribute.iter().map(|attribute| match &attribute.t {
            Some(tensor) => size(tensor),
            None if LEARNT.contains(&attribute.name.as_str()) => attribute.floats.len() as u64,
            None => 0,
        });
        attributes.fold(0, u64::saturating_add)
    };
    // A QOperator node's steps show which of its inputs are scales and zero points.
    let steps =
        (0..graph.nodes.len()).flat_map(|node| steps::of_node(graph, node).unwrap_or_default());
    let steps = steps.collect_vec();
    let quantizers = steps.iter().filter(|step| step.node.op_type.ends_with("uantizeLinear"));
    let scales: HashSet<_> =
        quantizers.flat_map(|step| step.node.input.iter().skip(1)).map(String::as_str).collect();
    let read =
        graph.nodes.iter().flat_map(graph::reads).unique().filter(|name| !scales.contains(name));
    let constants = read.filter_map(|name| graph.initializers.get(name)).map(size);
    let nodes = graph.nodes.iter().filter(|node| !scales.contains(graph::result(node)));
    constants.chain(nodes.map(own)).fold(0, u64::saturating_add)
}

fn properties(graph: &Graph, file: &ModelFile) -> impl Iterator<Item = (String, String)> {
    let header = &graph.header;
    let mut operator_sets = header.opset_import.iter().map(|set| {
        let domain = if graph::is_standard(&set.domain) { "ai.onnx" } else { &set.domain };
        format!("{domain} {}", set.version)
    });
    let standard = [
        ("producer", format!("{} {}", header.producer_name, header.producer_version).trim().into()),
        ("description", header.doc_string.clone()),
        ("ir_version", header.ir_version.to_string()),
        ("operator_sets", operator_sets.by_ref().unique().join(", ")),
        ("classes", find_classes(graph, file).unwrap_or_default().join(", ")),
    ];
    let own = header.metadata_props.iter().map(|entry| (entry.key.clone(), entry.value.clone()));
    standard.into_iter().map(|(key, value)| (key.to_owned(), value)).chain(own)
}
