//! Writes a network as ONNX, with QuantizeLinear and DequantizeLinear around each coded tensor.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result};
use itertools::Itertools;
use prost::{Message, encoding};
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::tensor_shape_proto::{Dimension, dimension};
use tract_onnx::pb::{
    NodeProto, OperatorSetIdProto, TensorProto, TensorShapeProto, TypeProto, ValueInfoProto,
    type_proto,
};

use super::onnx_read::{Source, TYPES};
use super::{Constant, Form, Integers, Network, Piece, Port, Scales};
use crate::model::cut::onnx_raw::{RawGraph, encode_node};
use crate::model::onnx::graph::Declared;
use crate::model::onnx::rewrite::integer;

const MODEL_GRAPH: u32 = 7;
/// Before it, a constant had to be listed as an input too.
const IR_WITH_PLAIN_CONSTANTS: i64 = 4;
/// Before it, only ONNX Runtime's own domain has 16 bits.
const OPSET_WITH_INT16: i64 = 21;
const ONNX_RUNTIME: &str = "com.microsoft";

struct Writer<'a> {
    network: &'a Network,
    source: &'a Source,
    /// The model's own, of which a piece has none.
    outputs: &'a [Port],
    graph: RawGraph,
    /// The name under which layers read each tensor that is written.
    names: HashMap<usize, String>,
    constants: HashMap<*const Constant, String>,
    taken: HashSet<String>,
    uses_other_domain: bool,
}

pub fn write(
    network: &Network,
    source: &Source,
    layers: &[usize],
    piece: Option<&Piece>,
) -> Result<Vec<u8>> {
    let computed = network.tensors().iter().filter(|it| it.varies || it.producer.is_some());
    let ports = network.outputs().iter().map(|port| port.name.clone());
    let others = source.others.values().map(|other| other.name.clone());
    let nodes = source.nodes.iter().map(|node| node.name.clone());
    let mut writer = Writer {
        network,
        source,
        outputs: if piece.is_some() { &[] } else { network.outputs() },
        graph: RawGraph { name: source.name.clone(), ..RawGraph::default() },
        names: HashMap::new(),
        constants: HashMap::new(),
        taken: computed
            .map(|tensor| tensor.name.clone())
            .chain(ports)
            .chain(others)
            .chain(nodes)
            .collect(),
        uses_other_domain: false,
    };
    match piece {
        Some(piece) => {
            piece.inputs.iter().for_each(|(tensor, shape)| writer.piece_input(*tensor, shape))
        }
        None => network
            .inputs()
            .iter()
            .zip(&source.inputs)
            .for_each(|(port, it)| writer.input(port, it)),
    }
    layers.iter().try_for_each(|&layer| writer.layer(layer))?;
    if let Some(piece) = piece {
        let name = writer.operand(piece.output)?;
        writer.graph.outputs.push(ValueInfoProto { name, ..Default::default() }.encode_to_vec());
    }
    for (port, (declared, encoded)) in writer.outputs.iter().zip(&source.outputs) {
        let name = writer.operand(port.tensor)?;
        if name != port.name && !(port.is_coded && network.coding(port.tensor).is_some()) {
            writer.node("Identity", vec![name], &port.name);
        }
        let retyped = port.is_coded.then(|| writer.retyped(port, declared).encode_to_vec());
        writer.graph.outputs.push(retyped.unwrap_or_else(|| encoded.clone()));
    }
    let mut header = source.header.clone();
    header.ir_version = header.ir_version.max(IR_WITH_PLAIN_CONSTANTS);
    if writer.uses_other_domain && header.opset_import.iter().all(|set| set.domain != ONNX_RUNTIME)
    {
        header.opset_import.push(OperatorSetIdProto { domain: ONNX_RUNTIME.into(), version: 1 });
    }
    let mut bytes = header.encode_to_vec();
    encoding::message::encode(MODEL_GRAPH, &writer.graph, &mut bytes);
    Ok(bytes)
}

fn data_type(integers: Option<Integers>) -> i32 {
    TYPES.iter().find(|known| Some(known.1) == integers).map_or(DataType::Float, |known| known.0)
        as i32
}

impl Writer<'_> {
    fn unique(&mut self, mut name: String) -> String {
        while !self.taken.insert(name.clone()) {
            name += &format!("_{}", self.taken.len());
        }
        name
    }

    fn retyped(&self, port: &Port, declared: &ValueInfoProto) -> ValueInfoProto {
        let mut declared = declared.clone();
        let value = declared.r#type.as_mut().and_then(|it| it.value.as_mut());
        if let Some(type_proto::Value::TensorType(tensor)) = value.filter(|_| port.is_coded) {
            tensor.elem_type = data_type(self.network.coding(port.tensor).map(|it| it.integers));
        }
        declared
    }

    fn input(&mut self, port: &Port, declared: &ValueInfoProto) {
        self.graph.inputs.push(self.retyped(port, declared).encode_to_vec());
        self.round(port.tensor, port.name.clone(), port.is_coded);
    }

    fn piece_input(&mut self, tensor: usize, shape: &[usize]) {
        let mut ports = self.network.inputs().iter().zip(&self.source.inputs);
        let declared = ports.find(|(port, _)| port.tensor == tensor && !port.is_coded);
        let elem_type = declared.and_then(|(_, declared)| Declared::of(declared).data_type);
        let size = |&size: &usize| Dimension {
            value: Some(dimension::Value::DimValue(size as i64)),
            ..Dimension::default()
        };
        let value = type_proto::Value::TensorType(type_proto::Tensor {
            elem_type: elem_type.unwrap_or(DataType::Float) as i32,
            shape: Some(TensorShapeProto { dim: shape.iter().map(size).collect() }),
        });
        let r#type = Some(TypeProto { value: Some(value), ..TypeProto::default() });
        let name = self.network.tensors()[tensor].name.clone();
        let port = ValueInfoProto { name: name.clone(), r#type, ..Default::default() };
        self.graph.inputs.push(port.encode_to_vec());
        self.round(tensor, name, false);
    }

    fn layer(&mut self, layer: usize) -> Result<()> {
        let (own, mut node) = (&self.network.layers()[layer], self.source.nodes[layer].clone());
        let inputs =
            own.inputs.iter().map(|input| input.map_or(Ok(String::new()), |it| self.operand(it)));
        node.input = inputs.try_collect()?;
        node.output.clear();
        let mut results = Vec::new();
        for &tensor in &own.outputs {
            let coding = self.network.coding(tensor);
            let port = self.outputs.iter().find(|port| port.tensor == tensor && coding.is_none());
            let name = port.map_or(&self.network.tensors()[tensor].name, |port| &port.name).clone();
            let clamp = self.network.clamp(tensor, coding);
            let unclamped = clamp.map(|bounds| (self.unique(format!("{name}_unclamped")), bounds));
            node.output.push(unclamped.as_ref().map_or(&name, |it| &it.0).clone());
            results.push((tensor, name, unclamped));
        }
        self.graph.nodes.push(encode_node(&node));
        for (tensor, name, unclamped) in results {
            match unclamped {
                Some((input, [0.0, f32::INFINITY])) => self.node("Relu", vec![input], &name),
                Some((input, bounds)) => {
                    let bounds = bounds.map(|end| {
                        self.stored(&format!("{name}_bound"), None, &[], end.to_le_bytes().into())
                    });
                    self.node("Clip", [input].into_iter().chain(bounds).collect(), &name);
                }
                None => {}
            }
            self.round(tensor, name, false);
        }
        Ok(())
    }

    /// Adds the nodes behind a computed tensor, which so far has `name`.
    fn round(&mut self, tensor: usize, mut name: String, is_integers: bool) {
        if let Some(coding) = self.network.coding(tensor) {
            let (scales, base) = (Scales::from(coding), name.clone());
            let parameters = self.parameters(&base, &scales);
            let steps = [("QuantizeLinear", true), ("DequantizeLinear", false)];
            for (operator, is_coded) in steps.into_iter().skip(is_integers.into()) {
                let port =
                    self.outputs.iter().find(|it| it.tensor == tensor && it.is_coded == is_coded);
                let port = port.map(|port| port.name.clone());
                let output =
                    port.unwrap_or_else(|| self.unique(format!("{base}_{operator}_Output")));
                let is_read = !self.network.tensors()[tensor].readers.is_empty();
                let mut own_ports = self.outputs.iter().filter(|port| port.tensor == tensor);
                let is_last = own_ports.clone().count() > 0 && own_ports.all(|port| port.is_coded);
                if is_coded || is_read || !is_last {
                    self.convert(operator, name, &parameters, &scales, &output);
                }
                name = output;
            }
        }
        self.names.insert(tensor, name);
    }

    fn operand(&mut self, tensor: usize) -> Result<String> {
        if let Form::Constant(constant) = self.network.form(tensor) {
            return Ok(self.constant(&self.network.tensors()[tensor].name, constant));
        }
        if let Some(other) = self.source.others.get(&tensor) {
            // This mark keeps a constant with several readers from being written twice.
            if self.taken.insert(format!("\0{}", other.name)) {
                self.graph.constants.push(other.encode_to_vec());
            }
            return Ok(other.name.clone());
        }
        self.names.get(&tensor).cloned().context("a piece lacks one of its inputs")
    }

    fn constant(&mut self, name: &str, constant: &Arc<Constant>) -> String {
        if let Some(known) = self.constants.get(&Arc::as_ptr(constant)) {
            return known.clone();
        }
        let Constant { shape, bytes, scales } = &**constant;
        let written = match scales {
            None => self.stored(name, None, shape, bytes.clone()),
            Some(scales) => {
                let integers = Some(scales.integers);
                let input =
                    self.stored(&format!("{name}_quantized"), integers, shape, bytes.clone());
                let output = self.unique(format!("{name}_DequantizeLinear_Output"));
                let parameters = self.parameters(name, scales);
                self.convert("DequantizeLinear", input, &parameters, scales, &output);
                output
            }
        };
        self.constants.insert(Arc::as_ptr(constant), written.clone());
        written
    }

    fn parameters(&mut self, name: &str, Scales { integers, each, .. }: &Scales) -> [String; 2] {
        let shape = Vec::from_iter((each.len() > 1).then_some(each.len()));
        let scales = each.iter().flat_map(|one| one.scale.to_le_bytes()).collect();
        let zero_points = each
            .iter()
            .flat_map(|one| one.zero_point.to_le_bytes().into_iter().take(integers.size()));
        [
            self.stored(&format!("{name}_scale"), None, &shape, scales),
            self.stored(
                &format!("{name}_zero_point"),
                Some(*integers),
                &shape,
                zero_points.collect(),
            ),
        ]
    }

    fn stored(
        &mut self,
        name: &str,
        integers: Option<Integers>,
        shape: &[usize],
        raw_data: Vec<u8>,
    ) -> String {
        let (name, dims) =
            (self.unique(name.into()), shape.iter().map(|&size| size as i64).collect());
        let data_type = data_type(integers);
        let constant =
            TensorProto { name: name.clone(), dims, data_type, raw_data, ..Default::default() };
        self.graph.constants.push(constant.encode_to_vec());
        name
    }

    fn convert(
        &mut self,
        operator: &str,
        input: String,
        parameters: &[String; 2],
        scales: &Scales,
        output: &str,
    ) {
        let mut node = self.new_node(operator, [&[input], &parameters[..]].concat(), output);
        node.attribute.extend((scales.each.len() > 1).then(|| integer("axis", scales.axis as i64)));
        if scales.integers.size() == 2 && self.source.opset < OPSET_WITH_INT16 {
            (node.domain, self.uses_other_domain) = (ONNX_RUNTIME.into(), true);
        }
        self.graph.nodes.push(encode_node(&node));
    }

    fn node(&mut self, operator: &str, input: Vec<String>, output: &str) {
        let node = self.new_node(operator, input, output);
        self.graph.nodes.push(encode_node(&node));
    }

    fn new_node(&mut self, operator: &str, input: Vec<String>, output: &str) -> NodeProto {
        let (name, op_type) = (self.unique(format!("{output}_{operator}")), operator.into());
        NodeProto { name, op_type, input, output: vec![output.into()], ..NodeProto::default() }
    }
}
