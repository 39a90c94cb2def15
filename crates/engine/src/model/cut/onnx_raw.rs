//! ONNX's messages, with their parts still encoded. Decoding and encoding those would drop
//! attributes of value zero, and types that tract's bindings lack.

use prost::Message;

#[derive(Clone, Message)]
pub struct RawModel {
    #[prost(int64, tag = "1")]
    pub ir_version: i64,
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

#[derive(Clone, Message)]
pub struct RawNode {
    #[prost(string, repeated, tag = "1")]
    pub inputs: Vec<String>,
    #[prost(string, repeated, tag = "2")]
    pub outputs: Vec<String>,
    #[prost(string, tag = "3")]
    name: String,
    #[prost(string, tag = "4")]
    operator: String,
    #[prost(bytes = "vec", repeated, tag = "5")]
    attributes: Vec<Vec<u8>>,
    #[prost(string, tag = "7")]
    domain: String,
    #[prost(string, tag = "8")]
    overload: String,
}
