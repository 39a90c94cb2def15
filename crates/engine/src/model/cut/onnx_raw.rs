//! ONNX's messages, with their parts still encoded. Decoding and encoding those would drop
//! attributes of value zero, and types that tract's bindings lack.

use anyhow::Result;
use itertools::Itertools;
use prost::{Message, encoding};
use tract_onnx::pb::attribute_proto::AttributeType;
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::{AttributeProto, GraphProto, NodeProto};

use crate::model::ModelFile;
use crate::model::onnx::graph::Graph;

// Tags of fields in the schema.
const GRAPH_NODE: u32 = 1;
const NODE_ATTRIBUTE: u32 = 5;
const ATTRIBUTE_FLOAT: u32 = 2;
const ATTRIBUTE_INT: u32 = 3;
const ATTRIBUTE_STRING: u32 = 4;
const ATTRIBUTE_GRAPH: u32 = 6;
const PORT_NAME: u32 = 1;
const PORT_TYPE: u32 = 2;
const TYPE_TENSOR: u32 = 1;
const TYPE_SEQUENCE: u32 = 4;
const TYPE_MAP: u32 = 5;
/// The type of a tensor's or a sequence's elements, or of a map's keys.
const ELEMENT_TYPE: u32 = 1;
const MAP_VALUE_TYPE: u32 = 2;

#[derive(Clone, Message)]
pub struct RawModel {
    #[prost(int64, tag = "1")]
    pub ir_version: i64,
    #[prost(bytes = "vec", tag = "2")]
    pub producer: Vec<u8>,
    #[prost(message, required, tag = "7")]
    pub graph: RawGraph,
    #[prost(bytes = "vec", repeated, tag = "8")]
    pub operator_sets: Vec<Vec<u8>>,
    #[prost(bytes = "vec", repeated, tag = "25")]
    pub functions: Vec<Vec<u8>>,
}

#[derive(Clone, Message)]
pub struct RawGraph {
    #[prost(bytes = "vec", repeated, tag = "1")]
    pub nodes: Vec<Vec<u8>>,
    #[prost(bytes = "vec", tag = "2")]
    pub name: Vec<u8>,
    #[prost(bytes = "vec", repeated, tag = "5")]
    pub constants: Vec<Vec<u8>>,
    #[prost(bytes = "vec", repeated, tag = "11")]
    pub inputs: Vec<Vec<u8>>,
    #[prost(bytes = "vec", repeated, tag = "12")]
    pub outputs: Vec<Vec<u8>>,
    #[prost(bytes = "vec", repeated, tag = "13")]
    pub shapes: Vec<Vec<u8>>,
}

impl RawModel {
    /// Its nodes are those of `graph`, in which the model's own functions are inlined.
    pub fn read(file: &ModelFile, graph: &Graph) -> Result<Self> {
        let mut model = Self::decode(&file.bytes[..])?;
        let functions = &graph.header.functions;
        if !functions.is_empty() {
            model.graph.nodes = graph.nodes.iter().map(encode_node).collect();
            let sets = functions.iter().flat_map(|function| &function.opset_import);
            let sets = graph.header.opset_import.iter().chain(sets).unique_by(|set| &set.domain);
            model.operator_sets = sets.map(Message::encode_to_vec).collect();
        }
        Ok(model)
    }
}

/// Declares a sequence of maps from `key` to a float.
pub fn encode_port_of_maps(name: &str, key: DataType) -> Vec<u8> {
    let field = |tag, content: Vec<u8>| {
        let mut bytes = Vec::new();
        encoding::bytes::encode(tag, &content, &mut bytes);
        bytes
    };
    let [mut float, mut map] = [Vec::new(), Vec::new()];
    encoding::int32::encode(ELEMENT_TYPE, &(DataType::Float as i32), &mut float);
    encoding::int32::encode(ELEMENT_TYPE, &(key as i32), &mut map);
    map.extend(field(MAP_VALUE_TYPE, field(TYPE_TENSOR, float)));
    let sequence = field(TYPE_SEQUENCE, field(ELEMENT_TYPE, field(TYPE_MAP, map)));
    [field(PORT_NAME, name.into()), field(PORT_TYPE, sequence)].concat()
}

/// Keeps attributes of value zero, which a runtime would otherwise take as missing.
pub fn encode_node(node: &NodeProto) -> Vec<u8> {
    let mut bytes = NodeProto { attribute: Vec::new(), ..node.clone() }.encode_to_vec();
    let attributes = node.attribute.iter().map(encode_attribute).collect_vec();
    encoding::bytes::encode_repeated(NODE_ATTRIBUTE, &attributes, &mut bytes);
    bytes
}

fn encode_attribute(attribute: &AttributeProto) -> Vec<u8> {
    let mut bytes = AttributeProto { g: None, ..attribute.clone() }.encode_to_vec();
    // A field may come twice, and the last one counts.
    match attribute.r#type() {
        AttributeType::Float => encoding::float::encode(ATTRIBUTE_FLOAT, &attribute.f, &mut bytes),
        AttributeType::Int => encoding::int64::encode(ATTRIBUTE_INT, &attribute.i, &mut bytes),
        AttributeType::String => {
            encoding::bytes::encode(ATTRIBUTE_STRING, &attribute.s, &mut bytes)
        }
        _ => {}
    }
    if let Some(body) = &attribute.g {
        let mut graph = GraphProto { node: Vec::new(), ..body.clone() }.encode_to_vec();
        let nodes = body.node.iter().map(encode_node).collect_vec();
        encoding::bytes::encode_repeated(GRAPH_NODE, &nodes, &mut graph);
        encoding::bytes::encode(ATTRIBUTE_GRAPH, &graph, &mut bytes);
    }
    bytes
}
