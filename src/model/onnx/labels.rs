//! Finds the outputs that hold predicted labels, and the classes that they choose among.

use anyhow::{Context, Result};
use itertools::Itertools;
use tract_onnx::pb::{NodeProto, TensorProto, ValueInfoProto};

use super::graph::{self, Declared, Graph};
use crate::model::ModelFile;

/// The operators whose first output is a label, and whose second holds the scores.
pub const CLASSIFIERS: [&str; 3] = ["LinearClassifier", "SVMClassifier", "TreeEnsembleClassifier"];

/// The number of classes that `output` chooses among, if it holds labels and not scores.
pub fn label_classes(file: &ModelFile, output: &str) -> Result<Option<usize>> {
    let graph = Graph::decode(file)?;
    let Some((indices, classes)) = label_lookup(&graph, file, output)? else { return Ok(None) };
    let count = classes.map(|classes| classes.len()).or_else(|| {
        let ranking = graph.producer(indices)?;
        let usual = if ranking.op_type == "TopK" { -1 } else { 0 };
        let axis = ranking.get_attr_opt("axis").ok()?.unwrap_or(usual);
        score_count(&graph, ranking.input.first()?, axis)
    });
    count.map(Some).with_context(|| {
        format!(
            "the output '{output}' holds labels, and the file does not say of how many classes: \
             save the model again after onnx.shape_inference.infer_shapes"
        )
    })
}

/// The size of the scores' `axis`, from a stated shape or from the weights of the last layer.
fn score_count<'a>(graph: &'a Graph, mut scores: &'a str, axis: i64) -> Option<usize> {
    for _ in 0..=graph.nodes.len() {
        let mut stated = graph.inputs.iter().chain(&graph.outputs).chain(&graph.value_info);
        if let Some(shape) =
            stated.find(|info| info.name == scores).and_then(|info| Declared::of(info).shape)
            && let Ok(size) = shape[graph::axis(axis, shape.len()).ok()?]
        {
            return Some(size);
        }
        let node = graph.producer(scores)?;
        let weights = |position: usize| constant_shape(graph, node.input.get(position)?);
        let is_transposed = node.get_attr_opt("transB").ok()? == Some(true);
        let size = match node.op_type.as_str() {
            "Conv" | "ConvInteger" => weights(1)?.first(),
            "QLinearConv" => weights(3)?.first(),
            "Gemm" if is_transposed => weights(1)?.first(),
            "QGemm" if is_transposed => weights(3)?.first(),
            "Gemm" | "MatMul" | "MatMulInteger" => weights(1)?.last(),
            "QGemm" | "QLinearMatMul" => weights(3)?.last(),
            operator if CLASSIFIERS.contains(&operator) => return Some(class_labels(node)?.len()),
            operator if KEEP_CLASSES.contains(&operator.trim_start_matches("QLinear")) => {
                scores = node.input.iter().find(|name| constant_shape(graph, name).is_none())?;
                continue;
            }
            _ => None,
        };
        return usize::try_from(*size?).ok();
    }
    None
}

/// What stands between a classifier's last layer and its label, and leaves the classes as many.
#[rustfmt::skip]
const KEEP_CLASSES: [&str; 24] = [
    "Add", "AveragePool", "BatchNormalization", "Cast", "Clip", "DequantizeLinear", "Div",
    "Dropout", "Exp", "Flatten", "GlobalAveragePool", "Identity", "LogSoftmax", "Mul",
    "Normalizer", "QuantizeLinear", "ReduceMean", "Relu", "Reshape", "Sigmoid", "Softmax",
    "Squeeze", "Sub", "Tanh",
];

/// The shape of a constant, which may be quantized.
fn constant_shape<'a>(graph: &'a Graph, name: &str) -> Option<&'a [i64]> {
    let keeps_shape = |node: &&NodeProto| node.op_type.ends_with("uantizeLinear");
    let source =
        |name: &&str| Some(graph.producer(name).filter(keeps_shape)?.input.first()?.as_str());
    let mut names = std::iter::successors(Some(name), source).take(3);
    names.find_map(|name| graph.constant(name)).map(|tensor| tensor.dims.as_slice())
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
