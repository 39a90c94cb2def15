//! Cuts ONNX models.

use std::collections::HashSet;

use anyhow::{Context, Result};
use itertools::Itertools;
use prost::Message;
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::tensor_shape_proto::{Dimension, dimension};
use tract_onnx::pb::{
    NodeProto, TensorProto, TensorShapeProto, TypeProto, ValueInfoProto, type_proto,
};

use super::operators::{Node, Operator, Outline, Role};
use super::{Known, Selection, Source, place_in};
use crate::model::onnx::graph::{self, Graph};
use crate::model::onnx::weights;
use crate::model::{Intermediate, ModelFile};
use crate::tensor::{ElementType, TensorInfo};

/// Before it, a constant had to be listed as an input too.
const IR_WITH_PLAIN_CONSTANTS: i64 = 4;

/// A model whose parts stay encoded. Decoding and encoding them would drop attributes of value
/// zero, and types that tract's bindings lack.
#[derive(Clone, Message)]
struct RawModel {
    #[prost(int64, tag = "1")]
    ir_version: i64,
    #[prost(message, required, tag = "7")]
    graph: RawGraph,
    #[prost(bytes = "vec", repeated, tag = "8")]
    operator_sets: Vec<Vec<u8>>,
    #[prost(bytes = "vec", repeated, tag = "25")]
    functions: Vec<Vec<u8>>,
}

#[derive(Clone, Message)]
struct RawGraph {
    #[prost(bytes = "vec", repeated, tag = "1")]
    nodes: Vec<Vec<u8>>,
    #[prost(bytes = "vec", tag = "2")]
    name: Vec<u8>,
    #[prost(bytes = "vec", repeated, tag = "5")]
    constants: Vec<Vec<u8>>,
    #[prost(bytes = "vec", repeated, tag = "11")]
    inputs: Vec<Vec<u8>>,
    #[prost(bytes = "vec", repeated, tag = "12")]
    outputs: Vec<Vec<u8>>,
    #[prost(bytes = "vec", repeated, tag = "13")]
    shapes: Vec<Vec<u8>>,
}

pub fn with_outputs(file: &ModelFile, layers: &[Intermediate]) -> Result<(Vec<u8>, Vec<usize>)> {
    let graph = Graph::decode(file)?;
    let mut names = graph.outputs.iter().map(|output| output.name.as_str()).collect_vec();
    let positions = layers.iter().map(|layer| place_in(&mut names, stored_tensor(&graph, layer)));
    let positions = positions.collect();
    let mut model = RawModel::decode(&file.bytes[..])?;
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
        let elem_type = match info.element_type {
            ElementType::Float32 => DataType::Float,
            ElementType::Float64 => DataType::Double,
            ElementType::Uint8 => DataType::Uint8,
            ElementType::Int8 => DataType::Int8,
            ElementType::Int16 => DataType::Int16,
            ElementType::Int32 => DataType::Int32,
            ElementType::Int64 => DataType::Int64,
        } as i32;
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
}

impl<'a> Onnx<'a> {
    pub fn read(file: &'a ModelFile) -> Result<(Self, Outline)> {
        let graph = Graph::decode(file)?;
        let mut header = RawModel::decode(&file.bytes[..])?;
        let nodes = std::mem::take(&mut header.graph).nodes;
        let model = Self { file, graph, header, nodes };
        let names =
            |ports: &[ValueInfoProto]| ports.iter().map(|port| port.name.clone()).collect_vec();
        let (inputs, outputs) = (names(&model.graph.inputs), names(&model.graph.outputs));
        let order = model.graph.running_order(&outputs.iter().map(String::as_str).collect_vec())?;
        let nodes = order.into_iter().map(|index| model.outline(index)).collect();
        Ok((model, Outline { nodes, inputs, outputs }))
    }

    fn outline(&self, index: usize) -> Node {
        let node = &self.graph.nodes[index];
        let window = node.attribute.iter().find(|attribute| attribute.name == "kernel_shape");
        let area = |sizes: &[i64]| sizes.iter().copied().fold(1, i64::saturating_mul) as usize;
        let alone = Operator {
            index,
            kind: node.op_type.clone(),
            inputs: graph::reads(node).into_iter().map(String::from).collect(),
            outputs: node.output.iter().filter(|name| !name.is_empty()).cloned().collect(),
            weight_scale: self.weight_scale(node),
            window: window.map(|window| area(&window.ints)),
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
}

impl Source for Onnx<'_> {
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
        // We hold a label as its index, and a map as a tensor.
        let recoded =
            nodes().filter(|node| node.domain == "ai.onnx.ml").flat_map(|node| &node.output);
        let recoded: HashSet<_> = recoded.map(String::as_str).collect();
        let output = |&name: &&str| port(name, known.get(name).filter(|_| !recoded.contains(name)));
        let graph = RawGraph {
            nodes: selection.nodes.iter().map(|&index| self.nodes[index].clone()).collect(),
            name: "piece".into(),
            constants: constants.map(|constant| encoded(constant, self.file)).try_collect()?,
            inputs: inputs.collect::<Result<_>>()?,
            outputs: selection.outputs.iter().map(output).collect(),
            shapes: Vec::new(),
        };
        let ir_version = self.header.ir_version.max(IR_WITH_PLAIN_CONSTANTS);
        Ok(RawModel { ir_version, graph, ..self.header.clone() }.encode_to_vec())
    }
}
