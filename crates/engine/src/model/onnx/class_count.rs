//! Counts the classes of a model that gives only a label, without running it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Context, Result};
use tract_onnx::pb::{GraphProto, ModelProto, NodeProto, ValueInfoProto};
use tract_onnx::tract_hir::infer::{Factoid, InferenceModelExt};

use super::graph::{self, Declared, Graph};
use super::labels::{CLASSIFIERS, class_labels, label_lookup};
use super::weights;
use crate::model::ModelFile;

/// The number of classes that `output` chooses among, if it holds labels and not scores.
pub fn label_classes(file: &ModelFile, output: &str) -> Result<Option<usize>> {
    let graph = Graph::decode(file)?;
    let Some((indices, classes)) = label_lookup(&graph, file, output)? else { return Ok(None) };
    let count = classes.map(|classes| classes.len()).or_else(|| {
        let ranking = graph.producer(indices)?;
        let usual = if ranking.op_type == "TopK" { -1 } else { 0 };
        let axis = ranking.get_attr_opt("axis").ok()?.unwrap_or(usual);
        let scores = ranking.input.first()?;
        score_count(&graph, scores, axis).or_else(|| inferred_count(&graph, file, scores, axis))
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
    let mut keeps_axes = true;
    for _ in 0..=graph.nodes.len() {
        let mut stated = graph.inputs.iter().chain(&graph.outputs).chain(&graph.value_info);
        if let Some(shape) =
            stated.find(|info| info.name == scores).and_then(|info| Declared::of(info).shape)
            && keeps_axes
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
                keeps_axes &= !["Flatten", "ReduceMean", "Reshape", "Squeeze"].contains(&operator);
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

/// The size of the scores' `axis`, as tract infers it.
fn inferred_count(graph: &Graph, file: &ModelFile, scores: &str, axis: i64) -> Option<usize> {
    let nodes = graph.running_order(&[scores]).ok()?.into_iter().map(|at| graph.nodes[at].clone());
    let part = GraphProto {
        node: nodes.collect(),
        initializer: graph.initializers.values().cloned().collect(),
        input: graph.inputs.clone(),
        output: vec![ValueInfoProto { name: scores.into(), ..ValueInfoProto::default() }],
        ..GraphProto::default()
    };
    // tract would make such constants, whatever their size.
    let makes_constant =
        |node: &NodeProto| ["ConstantOfShape", "Expand", "Range", "Tile"].contains(&&*node.op_type);
    if part.node.iter().any(makes_constant)
        || !weights::data_files(graph, &file.path).ok()?.is_empty()
    {
        return None;
    }
    let proto = ModelProto { graph: Some(part), ..graph.header.clone() };
    let infer = || {
        let mut model = tract_onnx::onnx().parse(&proto, None).ok()?.model;
        // Nodes that it does not know need not hide the size.
        model.analyse(true).ok();
        let shape = &model.output_fact(0).ok()?.shape;
        let axis = graph::axis(axis, shape.rank().concretize()? as usize).ok()?;
        usize::try_from(shape.dim(axis)?.concretize()?.to_i64().ok()?).ok()
    };
    catch_unwind(AssertUnwindSafe(infer)).ok()?
}
