//! The types of an ONNX model's tensors, as far as a cut needs them.
//!
//! Our tensors hold float16 as float32, truth values as bytes and uint16 as int32. A cut model
//! casts such an input or output, so that every runtime takes and gives the same type as the engine.

use std::collections::HashMap;

use tract_onnx::pb::NodeProto;
use tract_onnx::pb::tensor_proto::DataType;

use crate::model::onnx::graph::{Declared, Graph};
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
    }
}

/// Whether a tensor of ours of type `held` stands for one of type `real`.
pub fn stands_for(held: ElementType, real: DataType) -> bool {
    matches!(
        (held, real),
        (ElementType::Float32, DataType::Float16)
            | (ElementType::Uint8, DataType::Bool)
            | (ElementType::Int32, DataType::Uint16)
    )
}

/// Each tensor's type, on the guess that a node keeps that of its first input. Where the guess is
/// wrong, the engine's type does not [stand for](stands_for) it. `order` lists nodes as they run.
pub fn guess(graph: &Graph, order: &[usize]) -> HashMap<String, DataType> {
    let known = |number: i32| DataType::try_from(number).ok();
    let inputs = graph.inputs.iter().map(|input| (&input.name, Declared::of(input).data_type));
    let constants = graph.initializers.iter().map(|(name, tensor)| (name, known(tensor.data_type)));
    let mut types: HashMap<_, _> =
        inputs.chain(constants).filter_map(|(name, kind)| Some((name.clone(), kind?))).collect();
    for NodeProto { op_type, input, output, attribute, .. } in
        order.iter().map(|&node| &graph.nodes[node])
    {
        let of_input = |place: usize| types.get(input.get(place)?).copied();
        let kind = match op_type.as_str() {
            "Cast" => {
                attribute.iter().find(|one| one.name == "to").and_then(|to| known(to.i as i32))
            }
            "Constant" | "ConstantOfShape" => {
                attribute.iter().find_map(|one| known(one.t.as_ref()?.data_type))
            }
            "Equal" | "Less" | "LessOrEqual" | "Greater" | "GreaterOrEqual" | "IsNaN" | "IsInf" => {
                Some(DataType::Bool)
            }
            "Where" | "CastLike" | "DequantizeLinear" => of_input(1),
            _ => of_input(0),
        };
        types.extend(output.iter().filter_map(|name| Some((name.clone(), kind?))));
    }
    types
}
