//! Tells whether a single score decides between two classes.

use anyhow::Result;
use tract_onnx::pb::NodeProto;
use tract_onnx::prelude::DatumType;

use super::graph::Graph;
use super::labels::class_labels;
use super::weights::{self, elements};
use crate::model::{ModelFile, SingleScore};

pub fn single_score(file: &ModelFile, output: &str) -> Result<Option<SingleScore>> {
    let graph = Graph::decode(file)?;
    let Some(node) = origin(&graph, output) else { return Ok(None) };
    match (node.op_type.as_str(), node.input.as_slice()) {
        ("Sigmoid" | "QLinearSigmoid", _) => Ok(Some(SingleScore::Probability)),
        // skl2onnx keeps only the second class's score of a LinearSVC or a RidgeClassifier.
        ("ArrayFeatureExtractor", [scores, column]) => {
            let Some(column) = graph.initializers.get(column) else { return Ok(None) };
            let is_second = elements::<i64>(&weights::load(column, &file.path)?)? == [1];
            let is_margin = is_second && origin(&graph, scores).is_some_and(gives_two_margins);
            Ok(is_margin.then_some(SingleScore::Margin))
        }
        _ => Ok(None),
    }
}

/// The node that computes the values of `name`, ahead of those that only change their form.
fn origin<'a>(graph: &'a Graph, name: &str) -> Option<&'a NodeProto> {
    let keeps_values = |node: &NodeProto| match node.op_type.as_str() {
        "Cast" => node.get_attr("to").is_ok_and(|to: DatumType| to.is_float()),
        "Identity" | "Reshape" | "Flatten" | "Squeeze" | "Unsqueeze" | "Transpose" | "Gather"
        | "QuantizeLinear" | "DequantizeLinear" => true,
        _ => false,
    };
    let chain =
        std::iter::successors(graph.producer(name), |node| graph.producer(node.input.first()?));
    chain.take(graph.nodes.len()).find(|node| !keeps_values(node))
}

fn gives_two_margins(node: &NodeProto) -> bool {
    node.op_type == "LinearClassifier"
        && class_labels(node).is_some_and(|classes| classes.len() == 2)
        && matches!(node.get_attr_opt("post_transform"), Ok(None | Some("NONE")))
}
