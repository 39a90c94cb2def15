//! Writes a draft as an ONNX file.

use prost::Message;
use tract_onnx::pb::attribute_proto::AttributeType;
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::tensor_shape_proto::{Dimension, dimension};
use tract_onnx::pb::{
    AttributeProto, NodeProto, OperatorSetIdProto, TensorProto, TensorShapeProto, TypeProto,
    ValueInfoProto, type_proto,
};

use super::{Attribute, Draft, Element, Node, Tensor};
use crate::model::cut::onnx_raw::{RawGraph, RawModel, encode_node};

pub fn write(draft: &Draft) -> Vec<u8> {
    let constant = |(place, tensor): (usize, &Tensor)| {
        let dims = tensor.shape.iter().flatten().map(|&size| size as i64).collect();
        let (name, data_type, raw_data) = (draft.name(place), data_type(tensor), tensor.bytes());
        TensorProto { name, dims, data_type, raw_data, ..Default::default() }.encode_to_vec()
    };
    let constants = draft.tensors.iter().enumerate().filter(|(_, one)| !one.values.is_empty());
    let graph = RawGraph {
        nodes: draft.nodes.iter().map(|one| encode_node(&node(draft, one))).collect(),
        name: "main".into(),
        constants: constants.map(constant).collect(),
        inputs: draft.inputs().map(|place| port(draft, place)).collect(),
        outputs: draft.outputs().iter().map(|&place| port(draft, place)).collect(),
        ..Default::default()
    };
    let version = draft.nodes.iter().map(|node| node.version).fold(1, i32::max).into();
    // An older runtime refuses a file whose version is newer than it needs to be.
    let ir_version = match version {
        ..=14 => 7,
        15..=18 => 8,
        19..=20 => 9,
        _ => 10,
    };
    let operator_sets = vec![OperatorSetIdProto { version, ..Default::default() }.encode_to_vec()];
    RawModel { ir_version, graph, operator_sets, ..Default::default() }.encode_to_vec()
}

fn data_type(tensor: &Tensor) -> i32 {
    (match tensor.element {
        Element::Float32 => DataType::Float,
        Element::Int8 => DataType::Int8,
        Element::Uint8 => DataType::Uint8,
        Element::Int16 => DataType::Int16,
        Element::Uint16 => DataType::Uint16,
        Element::Int32 => DataType::Int32,
        Element::Int64 => DataType::Int64,
    }) as i32
}

fn port(draft: &Draft, place: usize) -> Vec<u8> {
    let tensor = &draft.tensors[place];
    let size = |&size: &usize| Dimension {
        value: Some(dimension::Value::DimValue(size as i64)),
        ..Default::default()
    };
    let shape =
        tensor.shape.as_ref().map(|all| TensorShapeProto { dim: all.iter().map(size).collect() });
    let declared = type_proto::Tensor { elem_type: data_type(tensor), shape };
    let value = Some(type_proto::Value::TensorType(declared));
    let r#type = Some(TypeProto { value, ..Default::default() });
    ValueInfoProto { name: draft.name(place), r#type, ..Default::default() }.encode_to_vec()
}

fn node(draft: &Draft, node: &Node) -> NodeProto {
    let attribute = |(name, value): &(&str, Attribute)| {
        let typed = |kind: AttributeType| AttributeProto {
            name: (*name).into(),
            r#type: kind as i32,
            ..Default::default()
        };
        match value.clone() {
            Attribute::Int(i) => AttributeProto { i, ..typed(AttributeType::Int) },
            Attribute::Float(f) => AttributeProto { f, ..typed(AttributeType::Float) },
            Attribute::Ints(ints) => AttributeProto { ints, ..typed(AttributeType::Ints) },
            Attribute::Text(s) => AttributeProto { s: s.into(), ..typed(AttributeType::String) },
        }
    };
    let input = |input: &Option<usize>| input.map(|place| draft.name(place)).unwrap_or_default();
    NodeProto {
        name: format!("{}{}", node.kind, node.outputs.first().unwrap_or(&0)),
        op_type: node.kind.clone(),
        input: node.inputs.iter().map(input).collect(),
        output: node.outputs.iter().map(|&place| draft.name(place)).collect(),
        attribute: node.options.iter().map(attribute).collect(),
        ..Default::default()
    }
}
