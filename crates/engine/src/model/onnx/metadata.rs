//! What an ONNX file says about its own use.

use std::path::Path;

use anyhow::Result;
use itertools::Itertools;
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::{NodeProto, ValueInfoProto};

use super::graph::{self, Declared, Graph};
use super::interface::Interface;
use super::labels::find_classes;
use super::weights::{self, elements};
use crate::model::{Metadata, ModelFile, Quantizer, TensorOptions};
use crate::tensor::ElementType;
use crate::text::attached_names;
use boardcheck_kernels::quant::Quantization;

/// The keys under which exporters list names. Ultralytics uses the first.
const CLASS_KEYS: [&str; 8] = [
    "names",
    "id2label",
    "class_names",
    "labels",
    "classes",
    "class_labels",
    "label_map",
    "label2id",
];
const FEATURE_KEYS: [&str; 3] = ["feature_names", "feature_names_in", "features"];

/// What the file says about its inputs and its scores. It need not be able to run.
pub fn metadata(file: &ModelFile) -> Result<Metadata> {
    let graph = &Graph::decode(file)?;
    let (input, output, class_values) =
        match Interface::find(graph, file, &TensorOptions::default()) {
            Ok(Interface { inputs, output }) => (
                Some(inputs[0]),
                Some(output.name).filter(|_| !output.gives_labels),
                output.classes,
            ),
            // There are several outputs to choose from.
            Err(_) => (graph.inputs.first(), None, find_classes(graph, file)),
        };
    let attached = input.map(|input| attached(graph, &file.path, input)).unwrap_or_default();
    let scores = graph.outputs.iter().find(|each| Some(each.name.as_str()) == output);
    let sizes =
        scores.and_then(|scores| Declared::of(scores).shape).filter(|shape| shape.len() > 1);
    let width = sizes.and_then(|sizes| {
        sizes.into_iter().skip(1).try_fold(1_usize, |width, size| width.checked_mul(size.ok()?))
    });
    let fits = |names: &Vec<String>| width.is_none_or(|width| names.len() == width.max(2));
    Ok(Metadata {
        class_values,
        class_names: attached.class_names.clone().filter(fits),
        ..attached
    })
}

/// All but the classes' values, for the model at `path` and its first input.
pub fn attached(graph: &Graph, path: &Path, input: &ValueInfoProto) -> Metadata {
    let names = |keys: &[&str]| {
        keys.iter().filter_map(|key| property(graph, key)).find_map(|text| {
            let is_plain_list = text.contains(',') && !text.contains(['[', '{', '(', '"']);
            let split = || text.split(',').map(|name| name.trim().to_owned()).collect();
            attached_names(text).or_else(|| is_plain_list.then(split))
        })
    };
    let rate = property(graph, "sample_rate").or_else(|| property(graph, "sampling_rate"));
    Metadata {
        class_names: names(&CLASS_KEYS),
        feature_names: names(&FEATURE_KEYS),
        input_quantizer: input_quantizer(graph, path, input),
        sample_rate: rate.and_then(|rate| rate.trim().parse().ok()),
        ..Metadata::default()
    }
}

fn property<'a>(graph: &'a Graph, key: &str) -> Option<&'a str> {
    let mut entries = graph.header.metadata_props.iter();
    entries.find(|entry| entry.key.eq_ignore_ascii_case(key)).map(|entry| entry.value.as_str())
}

/// The one way in which all that computes with `input` quantizes it, or reads its integers.
fn input_quantizer(graph: &Graph, path: &Path, input: &ValueInfoProto) -> Option<Quantizer> {
    let (mut names, mut found) = (vec![input.name.as_str()], Vec::new());
    let stored = Declared::of(input).data_type.map(|data_type| data_type as i32);
    // In a damaged file, the nodes could form a ring.
    for _ in 0..=graph.nodes.len() {
        let Some(name) = names.pop() else { break };
        for node in &graph.nodes {
            let Some(position) = node.input.iter().position(|read| read == name) else { continue };
            match node.op_type.as_str() {
                "Shape" => {}
                "Reshape" | "Transpose" | "Flatten" | "Squeeze" | "Unsqueeze" | "Identity" => {
                    names.push(graph::result(node));
                }
                "QuantizeLinear" => {
                    let stated =
                        node.get_attr_opt("output_dtype").ok()?.filter(|&number| number != 0);
                    found.push(quantizer(graph, path, node, position, stated)?);
                }
                other
                    if other == "DequantizeLinear"
                        || other == "QGemm"
                        || other.starts_with("QLinear") =>
                {
                    found.push(quantizer(graph, path, node, position, stored)?);
                }
                _ => return None,
            }
        }
    }
    found.into_iter().all_equal_value().ok()
}

/// From the scale and the zero point that follow a node's input at `position`. Without a zero
/// point, the integers have the type `stated`.
fn quantizer(
    graph: &Graph,
    path: &Path,
    node: &NodeProto,
    position: usize,
    stated: Option<i32>,
) -> Option<Quantizer> {
    let only = |name: &str| {
        let tensor = graph.constant(name)?;
        let values = elements::<f32>(&weights::load(tensor, path).ok()?).ok()?;
        Some((values.into_iter().exactly_one().ok()?, tensor.data_type))
    };
    let (scale, _) = only(graph::optional_input(node, position + 1)?)?;
    let (zero_point, data_type) = match graph::optional_input(node, position + 2) {
        Some(name) => only(name)?,
        None => (0.0, stated.unwrap_or(DataType::Uint8 as i32)),
    };
    let element_type = match DataType::try_from(data_type).ok()? {
        DataType::Uint8 => ElementType::Uint8,
        DataType::Int8 => ElementType::Int8,
        DataType::Int16 => ElementType::Int16,
        DataType::Uint16 => ElementType::Uint16,
        _ => return None,
    };
    let quantization = Quantization { scale, zero_point: zero_point as i32 };
    (scale > 0.0 && scale.is_finite()).then_some(Quantizer { element_type, quantization })
}
