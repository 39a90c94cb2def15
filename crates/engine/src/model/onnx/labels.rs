//! Finds the outputs that hold predicted labels, and the labels that a model lists.

use anyhow::Result;
use itertools::Itertools;
use tract_onnx::pb::{NodeProto, TensorProto, ValueInfoProto};

use super::graph::{self, Graph};
use crate::model::ModelFile;

/// The producer that a cut model names. Its outputs are plain values, even if they come from a table.
pub const PIECE: &str = "boardcheck piece";

/// The operators whose first output is a label, and whose second holds the scores.
pub const CLASSIFIERS: [&str; 3] = ["LinearClassifier", "SVMClassifier", "TreeEnsembleClassifier"];

/// Whether an output holds an SVM's decision for each pair of classes. Those are no classes' scores:
/// with two classes, the higher one even belongs to the class that loses.
pub fn holds_pairs(graph: &Graph, output: &str) -> bool {
    let chain =
        std::iter::successors(graph.producer(output), |node| graph.producer(node.input.first()?));
    let passes_on =
        |node: &&NodeProto| matches!(node.op_type.as_str(), "Cast" | "Identity" | "ZipMap");
    chain.take(graph.nodes.len()).find(|node| !passes_on(node)).is_some_and(|node| {
        let list = |name| node.attribute.iter().find(|each| each.name == name);
        node.op_type == "SVMClassifier"
            && list("prob_a").is_none_or(|slopes| slopes.floats.is_empty())
            && list("vectors_per_class")
                .is_some_and(|counts| counts.ints.iter().any(|&count| count > 0))
    })
}

/// The labels that the model lists for its classes, anywhere.
pub fn find_classes(graph: &Graph, file: &ModelFile) -> Option<Vec<String>> {
    let looked_up = |output: &ValueInfoProto| label_lookup(graph, file, &output.name).ok()??.1;
    graph.nodes.iter().find_map(class_labels).or_else(|| graph.outputs.iter().find_map(looked_up))
}

/// The labels that a node of `ai.onnx.ml` lists.
pub fn class_labels(node: &NodeProto) -> Option<Vec<String>> {
    let lists = node.attribute.iter().filter(|each| each.name.starts_with("classlabels_"));
    let labels =
        lists.flat_map(|list| texts(&list.strings).chain(list.ints.iter().map(i64::to_string)));
    Some(labels.collect_vec()).filter(|labels| !labels.is_empty())
}

fn texts(strings: &[Vec<u8>]) -> impl Iterator<Item = String> {
    strings.iter().map(|bytes| String::from_utf8_lossy(bytes).into_owned())
}

/// A tensor of class indices, and the label that each index stands for.
pub type LabelLookup<'a> = (&'a str, Option<Vec<String>>);

/// Follows an output back to the class indices that it is looked up from, if it holds labels.
/// So strings never have to pass through the running graph.
pub fn label_lookup<'a>(
    graph: &'a Graph,
    file: &ModelFile,
    mut name: &'a str,
) -> Result<Option<LabelLookup<'a>>> {
    if graph.header.producer_name == PIECE {
        return Ok(None);
    }
    let mut classes = None;
    for _ in 0..graph.nodes.len() {
        let Some(node) = graph.producer(name) else { break };
        match (node.op_type.as_str(), node.input.as_slice()) {
            ("Identity" | "Cast" | "Reshape" | "Squeeze" | "Flatten", [source, ..]) => {
                name = source
            }
            ("LabelEncoder" | "CategoryMapper", [indices]) if classes.is_none() => {
                let Some(labels) = encoded_labels(node) else { break };
                (classes, name) = (Some(labels), indices);
            }
            ("ArrayFeatureExtractor" | "Gather", [list, indices]) if classes.is_none() => {
                let Some(list) = graph.constant(list).filter(|list| list.dims.len() == 1) else {
                    break;
                };
                classes = Some(listed_labels(list, file)?);
                name = indices;
            }
            ("ArgMax" | "ArgMin", _) => return Ok(Some((name, classes))),
            ("TopK", _) if graph::result(node) != name => return Ok(Some((name, classes))),
            (operator, _) if CLASSIFIERS.contains(&operator) && graph::result(node) == name => {
                let own = class_labels(node);
                let Some(list) = classes else { return Ok(Some((name, own))) };
                // The classifier's own labels are positions in the list that follows it.
                let listed = |label: &String| list.get(label.parse::<usize>().ok()?).cloned();
                let labels = own.and_then(|own| own.iter().map(listed).collect());
                return Ok(labels.map(|labels| (name, Some(labels))));
            }
            _ => break,
        }
    }
    Ok(None)
}

fn listed_labels(list: &TensorProto, file: &ModelFile) -> Result<Vec<String>> {
    let list = super::weights::load(list, &file.path)?;
    Ok(list.cast_to::<String>()?.try_as_plain_ram()?.as_slice::<String>()?.to_vec())
}

/// The labels that an encoder gives for the class indices 0, 1 and so on.
fn encoded_labels(node: &NodeProto) -> Option<Vec<String>> {
    let attribute =
        |names: &[&str]| node.attribute.iter().find(|each| names.contains(&&*each.name));
    let list = attribute(&["values_strings", "values_int64s", "cats_strings", "classes_strings"])?;
    let labels = texts(&list.strings).chain(list.ints.iter().map(i64::to_string));
    let keys = attribute(&["keys_int64s", "cats_int64s"]).map(|keys| keys.ints.clone());
    let keys = keys.unwrap_or_else(|| (0..list.strings.len() as i64).collect());
    let (keys, labels): (Vec<_>, Vec<_>) = keys.into_iter().zip(labels).sorted().unzip();
    (!keys.is_empty() && keys.iter().copied().eq(0..keys.len() as i64)).then_some(labels)
}
