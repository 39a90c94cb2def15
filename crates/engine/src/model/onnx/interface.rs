//! Finds a graph's inputs, its scores and its predicted labels.

use std::collections::HashSet;

use anyhow::Result;
use itertools::Itertools;
use tract_onnx::pb::ValueInfoProto;
use tract_onnx::pb::tensor_proto::DataType;

use super::graph::{self, Declared, Graph};
use super::labels::{class_labels, holds_pairs, label_lookup};
use crate::model::{ModelFile, TensorOptions, choice};

/// The tensors that a run gives and takes.
pub struct Interface<'a> {
    /// The chosen input, or else all that the output needs, in the file's order. Never empty.
    pub inputs: Vec<&'a ValueInfoProto>,
    pub output: Output<'a>,
}

/// The chosen output.
pub struct Output<'a> {
    /// The output that the user sees.
    pub name: &'a str,
    /// The tensor that holds that output's values.
    pub scores: &'a str,
    /// The tensor of class indices from which the model looks up its label output.
    pub labels: Option<&'a str>,
    pub classes: Option<Vec<String>>,
    /// Whether the output itself holds labels, so that `scores` holds class indices.
    pub gives_labels: bool,
}

impl<'a> Interface<'a> {
    pub fn find(graph: &'a Graph, file: &ModelFile, options: &TensorOptions) -> Result<Self> {
        let output = Output::find(graph, file, options.output_name.as_deref())?;
        let mut read: HashSet<_> = output.results().into_iter().collect();
        for node in graph.running_order(&output.results())? {
            read.extend(graph::reads(&graph.nodes[node]));
        }
        let needed = graph.inputs.iter().filter(|input| read.contains(input.name.as_str()));
        let mut inputs = needed.collect_vec();
        if inputs.is_empty() || options.input_name.is_some() {
            let chosen = choice::input(&names(&graph.inputs), options.input_name.as_deref())?;
            inputs = vec![&graph.inputs[chosen]];
        }
        Ok(Self { inputs, output })
    }
}

impl<'a> Output<'a> {
    pub fn find(graph: &'a Graph, file: &ModelFile, chosen: Option<&str>) -> Result<Self> {
        let outputs = names(&graph.outputs);
        let mut lookups: Vec<_> =
            outputs.iter().map(|name| label_lookup(graph, file, name)).try_collect()?;
        let could_be_scores = |&position: &usize| {
            let holds_labels = matches!(
                Declared::of(&graph.outputs[position]).data_type,
                Some(DataType::Int64 | DataType::Int32 | DataType::String | DataType::Bool)
            );
            lookups[position].is_none() && !holds_labels && !holds_pairs(graph, outputs[position])
        };
        let mut candidates = (0..outputs.len()).filter(could_be_scores).collect_vec();
        if candidates.is_empty() {
            candidates = lookups.iter().positions(Option::is_some).collect();
        }
        let chosen = choice::output(&outputs, chosen, &candidates)?;
        let name = outputs[chosen];
        if let Some((scores, classes)) = lookups[chosen].take() {
            return Ok(Self { name, scores, labels: None, classes, gives_labels: true });
        }

        // With several heads, nothing says which of them a label output belongs to.
        let lookup = lookups.into_iter().flatten().exactly_one().ok();
        let (labels, classes) = lookup.filter(|_| candidates.len() == 1).unzip();
        // The votes that make an SVM's label need not follow its probabilities.
        let is_voted = |labels: &&str| {
            graph.producer(labels).is_some_and(|node| node.op_type == "SVMClassifier")
        };
        let labels = labels.filter(|labels| !is_voted(labels) || holds_pairs(graph, name));
        let zip_map = graph.producer(name).filter(|node| node.op_type == "ZipMap");
        let classes = zip_map.and_then(class_labels).or(classes.flatten());
        Ok(Self { name, scores: name, labels, classes, gives_labels: false })
    }

    /// The tensors that the running model must compute.
    pub fn results(&self) -> Vec<&'a str> {
        [self.scores].into_iter().chain(self.labels).collect()
    }
}

fn names(tensors: &[ValueInfoProto]) -> Vec<&str> {
    tensors.iter().map(|tensor| tensor.name.as_str()).collect()
}
