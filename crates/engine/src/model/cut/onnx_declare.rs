//! Declares the types of traced layers. A runtime works them out, but a compiler may not.

use anyhow::Result;
use itertools::Itertools;
use prost::Message;
use tract_onnx::pb::tensor_shape_proto::{Dimension, dimension};
use tract_onnx::pb::{TensorShapeProto, TypeProto, ValueInfoProto, type_proto};

use super::onnx_raw::RawModel;
use super::onnx_types;
use crate::model::onnx::graph::Graph;
use crate::model::{Format, Intermediate, ModelFile};

/// Takes a file and its `positions` as [`super::with_outputs`] gave them for `layers`.
pub fn declare_layers(
    file: &mut ModelFile,
    layers: &[Intermediate],
    positions: &[usize],
) -> Result<()> {
    if file.format != Format::Onnx {
        return Ok(());
    }
    let graph = Graph::decode(file)?;
    let names = graph.outputs.iter().map(|output| output.name.as_str()).collect_vec();
    let types = onnx_types::infer(&graph, &graph.running_order(&names)?);
    let mut model = RawModel::read(file, &graph)?;
    for (layer, &position) in layers.iter().zip(positions) {
        let output = &graph.outputs[position];
        let (None, Some(&kind)) = (&output.r#type, types.get(&output.name)) else { continue };
        let size = |&size: &usize| Dimension {
            value: Some(dimension::Value::DimValue(size as i64)),
            ..Dimension::default()
        };
        let shape = Some(TensorShapeProto { dim: layer.shape.iter().map(size).collect() });
        let tensor = type_proto::Tensor { elem_type: kind as i32, shape };
        let value = Some(type_proto::Value::TensorType(tensor));
        let r#type = Some(TypeProto { value, ..TypeProto::default() });
        model.graph.outputs[position] = ValueInfoProto { r#type, ..output.clone() }.encode_to_vec();
    }
    file.bytes = model.encode_to_vec();
    Ok(())
}
