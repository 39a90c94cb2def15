//! The types of an ONNX model's tensors, as far as a cut needs them.
//!
//! Our tensors hold float16, uint32 and uint64 in other types. A cut model casts such an input or
//! output, so that every runtime takes and gives the same type as the engine.

use std::collections::HashMap;

use itertools::Itertools;
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::{GraphProto, NodeProto, TensorProto, ValueInfoProto};

use crate::model::onnx::graph::{Declared, Graph, subgraphs};
use crate::tensor::ElementType;

pub fn data_type(element_type: ElementType) -> DataType {
    match element_type {
        ElementType::Float32 => DataType::Float,
        ElementType::Float64 => DataType::Double,
        ElementType::Uint8 => DataType::Uint8,
        ElementType::Int8 => DataType::Int8,
        ElementType::Int16 => DataType::Int16,
        ElementType::Int32 => DataType::Int32,
        ElementType::Int64 => DataType::Int64,
        ElementType::Uint16 => DataType::Uint16,
        ElementType::Bool => DataType::Bool,
    }
}

/// Whether a tensor of ours of type `held` stands for one of type `real`.
pub fn stands_for(held: ElementType, real: DataType) -> bool {
    use DataType::{Float16, Uint32, Uint64};
    matches!((held, real), (ElementType::Float32, Float16) | (ElementType::Int64, Uint32 | Uint64))
}

/// The type of each tensor, where it can be told. `order` lists nodes as they run.
pub fn infer(graph: &Graph, order: &[usize]) -> HashMap<String, DataType> {
    let mut types = Types::default();
    types.declare(graph.inputs.iter().chain(&graph.outputs), graph.initializers.values());
    order.iter().for_each(|&node| types.follow(&graph.nodes[node]));
    types.0
}

#[derive(Default)]
struct Types(HashMap<String, DataType>);

fn numbered(number: i32) -> Option<DataType> {
    DataType::try_from(number).ok().filter(|&kind| kind != DataType::Undefined)
}

impl Types {
    fn declare<'a>(
        &mut self,
        ports: impl Iterator<Item = &'a ValueInfoProto>,
        constants: impl Iterator<Item = &'a TensorProto>,
    ) {
        let ports =
            ports.filter_map(|port| Some((&port.name, Declared::of(port).data_type? as i32)));
        let all = ports.chain(constants.map(|tensor| (&tensor.name, tensor.data_type)));
        self.0.extend(all.filter_map(|(name, number)| Some((name.clone(), numbered(number)?))));
    }

    fn follow(&mut self, node: &NodeProto) {
        for GraphProto { input, output, initializer, node, .. } in subgraphs(node) {
            self.declare(input.iter().chain(output), initializer.iter());
            node.iter().for_each(|inner| self.follow(inner));
        }
        let outputs = node.output.iter().enumerate();
        let found = outputs.filter_map(|(place, name)| Some((name, self.of_output(node, place)?)));
        for (name, kind) in found.collect_vec() {
            self.0.entry(name.clone()).or_insert(kind);
        }
    }

    /// Operators that are not listed keep the type of their first input, or give one of our own.
    fn of_output(&self, node: &NodeProto, place: usize) -> Option<DataType> {
        let of_input = |place: usize| self.0.get(node.input.get(place)?).copied();
        let of_body =
            |place| self.0.get(&subgraphs(node).next()?.output.get::<usize>(place)?.name).copied();
        let stated =
            |name: &str| numbered(node.attribute.iter().find(|one| one.name == name)?.i as i32);
        match (node.op_type.as_str(), place) {
            ("Cast", _) => stated("to"),
            ("Constant" | "ConstantOfShape", _) => {
                node.attribute.iter().find_map(|one| numbered(one.t.as_ref()?.data_type))
            }
            (
                "Equal" | "Less" | "LessOrEqual" | "Greater" | "GreaterOrEqual" | "IsNaN" | "IsInf",
                _,
            )
            | ("Dropout", 1) => Some(DataType::Bool),
            ("Shape" | "Size" | "ArgMax" | "ArgMin" | "NonZero", _)
            | ("TopK" | "MaxPool" | "Unique", 1..) => Some(DataType::Int64),
            ("If" | "Scan", _) => of_body(place),
            // The body's first output is the condition.
            ("Loop", _) => of_body(place + 1),
            ("QuantizeLinear", _) => of_input(2).or(stated("output_dtype")),
            ("DequantizeLinear", _) => stated("output_dtype").or(of_input(1)),
            ("EyeLike", _) => stated("dtype").or(of_input(0)),
            ("Where" | "CastLike", _) => of_input(1),
            ("OneHot", _) => of_input(2),
            _ => of_input(0),
        }
    }
}
