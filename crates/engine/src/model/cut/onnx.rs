//! Cuts ONNX models.

use std::collections::HashMap;
use std::iter::successors;

use anyhow::{Context, Result};
use itertools::Itertools;
use prost::Message;
use tract_onnx::pb::attribute_proto::AttributeType;
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::tensor_shape_proto::{Dimension, dimension};
use tract_onnx::pb::{
    AttributeProto, NodeProto, TensorProto, TensorShapeProto, TypeProto, ValueInfoProto, type_proto,
};

use super::onnx_raw::{RawGraph, RawModel, encode_node, encode_port_of_maps};
use super::onnx_types::{self, data_type, stands_for};
use super::operators::{Node, Operator, Outline, Role};
use super::{Cuttable, Known, Selection, place_in};
use crate::model::onnx::graph::{self, Declared, Graph};
use crate::model::onnx::labels::{PIECE, class_labels, label_lookup};
use crate::model::onnx::weights;
use crate::model::{Intermediate, ModelFile};
use crate::tensor::TensorInfo;

/// Before it, a constant had to be listed as an input too.
const IR_WITH_PLAIN_CONSTANTS: i64 = 4;

pub fn with_outputs(file: &ModelFile, layers: &[Intermediate]) -> Result<(Vec<u8>, Vec<usize>)> {
    let graph = Graph::decode(file)?;
    let mut names = graph.outputs.iter().map(|output| output.name.as_str()).collect_vec();
    let positions = layers.iter().map(|layer| place_in(&mut names, stored_tensor(&graph, layer)));
    let positions = positions.collect();
    let mut model = RawModel::read(file, &graph)?;
    model.graph.outputs.extend(names[graph.outputs.len()..].iter().map(|name| port(name, None)));
    for constant in &mut model.graph.constants {
        *constant = encoded(&TensorProto::decode(&constant[..])?, file)?;
    }
    Ok((model.encode_to_vec(), positions))
}

/// A quantized layer has the name of the float tensor that it stands for. Asking for that one would
/// also keep a runtime from running the layer in integers.
fn stored_tensor<'a>(graph: &'a Graph, layer: &'a Intermediate) -> &'a str {
    if layer.quantization.is_none() {
        return &layer.name;
    }
    let reads_layer = |node: &&NodeProto| node.input.first() == Some(&layer.name);
    let quantize =
        graph.nodes.iter().filter(reads_layer).find(|node| node.op_type == "QuantizeLinear");
    let dequantize = graph.producer(&layer.name).filter(|node| node.op_type == "DequantizeLinear");
    let stored = dequantize.and_then(|node| graph::optional_input(node, 0));
    stored.or(quantize.map(graph::result)).unwrap_or(&layer.name)
}

/// A constant with its values inside, even if the model keeps them in another file.
fn encoded(constant: &TensorProto, file: &ModelFile) -> Result<Vec<u8>> {
    if constant.external_data.is_empty() {
        return Ok(constant.encode_to_vec());
    }
    let raw_data = weights::load(constant, &file.path)?.as_bytes().to_vec();
    let external_data = Vec::new();
    Ok(TensorProto { raw_data, external_data, data_location: None, ..constant.clone() }
        .encode_to_vec())
}

/// Declares an input or output. A runtime works out the type of an output that has none.
fn port(name: &str, info: Option<&TensorInfo>) -> Vec<u8> {
    let declare = |info: &TensorInfo| {
        let elem_type = data_type(info.element_type) as i32;
        let size = |&size: &usize| Dimension {
            value: Some(dimension::Value::DimValue(size as i64)),
            ..Dimension::default()
        };
        let shape = Some(TensorShapeProto { dim: info.shape.iter().map(size).collect() });
        let tensor = type_proto::Value::TensorType(type_proto::Tensor { elem_type, shape });
        TypeProto { value: Some(tensor), ..TypeProto::default() }
    };
    ValueInfoProto { name: name.into(), r#type: info.map(declare), ..Default::default() }
        .encode_to_vec()
}

pub struct Onnx<'a> {
    file: &'a ModelFile,
    graph: Graph,
    /// Without its graph.
    header: RawModel,
    nodes: Vec<Vec<u8>>,
    types: HashMap<String, DataType>,
}

impl<'a> Onnx<'a> {
    pub fn read(file: &'a ModelFile) -> Result<(Self, Outline)> {
        let graph = Graph::decode(file)?;
        let mut header = RawModel::read(file, &graph)?;
        let nodes = std::mem::take(&mut header.graph).nodes;

        let inputs = graph.inputs.iter().map(|port| port.name.clone()).collect();
        // Text is no result that runtimes pass on, so the index that picks a label stands for it.
        let in_numbers = |port: &ValueInfoProto| {
            let is_text = Declared::of(port).data_type == Some(DataType::String);
            let lookup = label_lookup(&graph, file, &port.name)?.filter(|_| is_text);
            Ok(lookup.map_or(&*port.name, |(indices, _)| indices).to_owned())
        };
        let outputs = graph.outputs.iter().map(in_numbers).collect::<Result<Vec<_>>>()?;
        let order = graph.running_order(&outputs.iter().map(String::as_str).collect_vec())?;
        let model = Self { types: onnx_types::infer(&graph, &order), file, graph, header, nodes };
        let nodes = order.into_iter().map(|index| model.outline(index)).collect();
        Ok((model, Outline { nodes, inputs, outputs }))
    }

    fn outline(&self, index: usize) -> Node {
        let node = &self.graph.nodes[index];
        let window = node.attribute.iter().find(|attribute| attribute.name == "kernel_shape");
        let area = |sizes: &[i64]| sizes.iter().copied().fold(1, i64::saturating_mul) as usize;
        // The engine gives a class's index where a runtime gives its label, so only scores compare.
        let is_own_index = |(index, label): (usize, &String)| *label == index.to_string();
        let has_other_labels = node.op_type.ends_with("Classifier")
            && (has_text_labels(node)
                || class_labels(node)
                    .is_some_and(|labels| !labels.iter().enumerate().all(is_own_index)));
        let outputs = node.output.iter().skip(has_other_labels.into());
        let alone = Operator {
            index,
            kind: node.op_type.clone(),
            inputs: graph::reads(node).into_iter().map(String::from).collect(),
            outputs: outputs.filter(|name| !name.is_empty()).cloned().collect(),
            weight_scale: self.weight_scale(node),
            window: window.map(|window| area(&window.ints)),
            is_float16: node
                .input
                .iter()
                .chain(&node.output)
                .any(|name| self.types.get(name) == Some(&DataType::Float16)),
            nodes: vec![index],
        };
        let role = match node.op_type.as_str() {
            "Shape" | "Size" => Role::ReadsShape,
            "DequantizeLinear" => Role::Dequantizes,
            "QuantizeLinear" => Role::Quantizes,
            _ => Role::Computes,
        };
        Node { alone, role }
    }

    fn weight_scale(&self, node: &NodeProto) -> Option<f32> {
        let scales = match node.op_type.as_str() {
            "QLinearConv" | "QLinearMatMul" | "QGemm" => node.input.get(4)?,
            _ => {
                let source = self.graph.producer(node.input.get(1)?)?;
                let is_constant = self.graph.initializers.contains_key(source.input.first()?);
                source
                    .input
                    .get(1)
                    .filter(|_| is_constant && source.op_type == "DequantizeLinear")?
            }
        };
        let scales = weights::load(self.graph.initializers.get(scales)?, &self.file.path).ok()?;
        weights::elements::<f32>(&scales).ok()?.into_iter().reduce(f32::max)
    }

    /// The ZipMap of `selection` whose result `name` is. We hold its maps as a tensor.
    fn zip_map_behind(&self, name: &str, selection: &Selection) -> Option<&NodeProto> {
        let source =
            |name: &str| self.graph.producer(name).filter(|_| !selection.inputs.contains(&name));
        let chain = successors(source(name), |node| source(node.input.first()?));
        chain
            .take(selection.nodes.len())
            .find(|node| node.op_type != "Identity")
            .filter(|node| node.op_type == "ZipMap")
    }

    /// The nodes of `selection`, with a Cast at each input and output whose type is not one of ours.
    fn nodes_with_casts(&self, selection: &Selection, known: &Known) -> Vec<Vec<u8>> {
        let types = |name: &str| {
            let (held, real) = (known.get(name)?.element_type, *self.types.get(name)?);
            stands_for(held, real).then_some((data_type(held), real))
        };
        let inner = |name: &str| format!("{name} (as declared)");
        let cast = |input: String, output: String, to: DataType| {
            let r#type = AttributeType::Int as i32;
            let to =
                AttributeProto { name: "to".into(), r#type, i: to as i64, ..Default::default() };
            let (input, output, attribute) = (vec![input], vec![output], vec![to]);
            NodeProto { op_type: "Cast".into(), input, output, attribute, ..Default::default() }
                .encode_to_vec()
        };
        let entering = |&name: &&str| Some(cast(name.into(), inner(name), types(name)?.1));
        let leaving = |&name: &&str| Some(cast(inner(name), name.into(), types(name)?.0));
        let mut nodes = selection.inputs.iter().filter_map(entering).collect_vec();
        let ports = selection.inputs.iter().chain(&selection.outputs);
        let cast_ports = ports.filter(|name| types(name).is_some());
        let names: HashMap<_, _> = cast_ports.map(|&name| (name, inner(name))).collect();
        for &index in &selection.nodes {
            let mut node = self.graph.nodes[index].clone();
            let is_changed = rename(&mut node, &names);
            nodes.push(if is_changed { encode_node(&node) } else { self.nodes[index].clone() });
        }
        nodes.extend(selection.outputs.iter().filter_map(leaving));
        nodes
    }
}

fn has_text_labels(node: &NodeProto) -> bool {
    node.attribute.iter().any(|list| list.name == "classlabels_strings" && !list.strings.is_empty())
}

/// Renames tensors in a node and in its branches or body. Tells whether it had any of them.
fn rename(node: &mut NodeProto, names: &HashMap<&str, String>) -> bool {
    let mut is_changed = false;
    let mut used = node.input.iter_mut().chain(&mut node.output).collect_vec();
    for body in node.attribute.iter_mut().filter_map(|attribute| attribute.g.as_mut()) {
        body.node.iter_mut().for_each(|inner| is_changed |= rename(inner, names));
        used.extend(body.input.iter_mut().chain(&mut body.output).map(|port| &mut port.name));
        used.extend(body.initializer.iter_mut().map(|constant| &mut constant.name));
    }
    for name in used {
        if let Some(new) = names.get(name.as_str()) {
            (*name, is_changed) = (new.clone(), true);
        }
    }
    is_changed
}

impl Cuttable for Onnx<'_> {
    fn declared(&self, _: &str) -> Option<TensorInfo> {
        None
    }

    fn write(&self, selection: &Selection, known: &Known) -> Result<Vec<u8>> {
        let nodes = || selection.nodes.iter().map(|&index| &self.graph.nodes[index]);
        let read = nodes().flat_map(graph::reads).unique();
        let constants = read.filter_map(|name| self.graph.initializers.get(name));
        let inputs = selection.inputs.iter().map(|&name| {
            let info =
                known.get(name).with_context(|| format!("the type of '{name}' is unknown"))?;
            Ok(port(name, Some(info)))
        });
        let output = |&name: &&str| match self.zip_map_behind(name, selection) {
            Some(node) => {
                let key = if has_text_labels(node) { DataType::String } else { DataType::Int64 };
                encode_port_of_maps(name, key)
            }
            None => port(name, known.get(name)),
        };
        let graph = RawGraph {
            nodes: self.nodes_with_casts(selection, known),
            name: "piece".into(),
            constants: constants.map(|constant| encoded(constant, self.file)).try_collect()?,
            inputs: inputs.collect::<Result<_>>()?,
            outputs: selection.outputs.iter().map(output).collect(),
            shapes: Vec::new(),
        };
        let ir_version = self.header.ir_version.max(IR_WITH_PLAIN_CONSTANTS);
        Ok(RawModel { ir_version, producer: PIECE.into(), graph, ..self.header.clone() }
            .encode_to_vec())
    }
}
