//! Reads an ONNX model, and turns its QuantizeLinear and DequantizeLinear nodes into forms.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::{ModelProto, NodeProto, TensorProto, ValueInfoProto};

use super::{
    Coding, Constant, Form, Integers, Kind, Layer, Outline, Port, Scales, Weights, source_name,
};
use crate::model::ModelFile;
use crate::model::cut::onnx_raw::RawModel;
use crate::model::onnx::graph::{self, Graph, optional_input};
use crate::model::onnx::rewrite::name_in_file;
use crate::model::onnx::{qoperators, steps, weights};
use boardcheck_kernels::quant::Quantization;

pub const TYPES: [(DataType, Integers); 5] = [
    (DataType::Int8, Integers::Int8),
    (DataType::Uint8, Integers::Uint8),
    (DataType::Int16, Integers::Int16),
    (DataType::Uint16, Integers::Uint16),
    (DataType::Int32, Integers::Int32),
];

/// What the writer copies.
pub struct Source {
    /// The model without its graph.
    pub header: ModelProto,
    pub opset: i64,
    pub name: Vec<u8>,
    /// One for each layer.
    pub nodes: Vec<NodeProto>,
    /// The constants that are no real numbers.
    pub others: HashMap<usize, TensorProto>,
    pub inputs: Vec<ValueInfoProto>,
    /// Each also as the file has it, since tract's bindings lack some types.
    pub outputs: Vec<(ValueInfoProto, Vec<u8>)>,
}

struct Reader<'a> {
    file: &'a ModelFile,
    graph: &'a Graph,
    /// The nodes that read each name.
    readers: HashMap<&'a str, Vec<&'a NodeProto>>,
    outline: Outline,
    /// The tensor of each name, and whether the name stands for its integers.
    computed: HashMap<&'a str, (usize, bool)>,
    /// Constants that nodes have quantized or dequantized, and floats that were read before.
    folded: HashMap<&'a str, (&'a str, Arc<Constant>)>,
    taken: HashSet<String>,
    nodes: Vec<NodeProto>,
    others: HashMap<usize, TensorProto>,
}

pub(super) fn read(file: &ModelFile) -> Result<(Outline, super::Source)> {
    let graph = &Graph::decode(file)?;
    let results = graph.outputs.iter().map(|output| &*output.name).collect_vec();
    let mut nodes = Vec::new();
    for index in graph.running_order(&results)? {
        let node = &graph.nodes[index];
        ensure!(graph::subgraphs(node).next().is_none(), "it has branches or loops");
        if !qoperators::OPERATORS.contains(&&*node.op_type) {
            nodes.push((index, node.clone()));
            continue;
        }
        for step in steps::of_node(graph, index)? {
            let mut part = NodeProto { name: node.name.clone(), ..step.node.into_owned() };
            part.attribute.retain(|it| !["channels_last", "opset"].contains(&&*it.name));
            nodes.push((index, part));
        }
    }
    let read = nodes.iter().flat_map(|(_, node)| node.input.iter().map(move |it| (&**it, node)));
    let mut reader = Reader {
        file,
        graph,
        readers: read.into_group_map(),
        outline: Outline::default(),
        computed: HashMap::new(),
        folded: HashMap::new(),
        taken: HashSet::new(),
        nodes: Vec::new(),
        others: HashMap::new(),
    };
    for ValueInfoProto { name, .. } in &graph.inputs {
        let tensor = reader.define(name, Form::Plain, false);
        reader.outline.inputs.push(Port { name: name.clone(), tensor, is_coded: false });
    }
    for (index, node) in &nodes {
        if reader.fold(*index, node).is_none() {
            reader.add(*index, node).with_context(|| graph::label(&graph.nodes[*index]))?;
        }
    }
    for name in results {
        let &(tensor, is_coded) = reader.computed.get(name).context("an output is constant")?;
        reader.outline.outputs.push(Port { name: name.into(), tensor, is_coded });
    }
    let (raw, mut header) = (RawModel::read(file, graph)?.graph, graph.header.clone());
    let sets = std::mem::take(&mut header.functions).into_iter().flat_map(|it| it.opset_import);
    let sets = header.opset_import.drain(..).chain(sets).unique_by(|set| set.domain.clone());
    header.opset_import = sets.collect();
    let source = Source {
        header,
        opset: graph.opset(),
        name: raw.name,
        nodes: reader.nodes,
        others: reader.others,
        inputs: graph.inputs.clone(),
        outputs: graph.outputs.iter().cloned().zip(raw.outputs).collect(),
    };
    Ok((reader.outline, super::Source::Onnx(source.into())))
}

impl<'a> Reader<'a> {
    fn is_result(&self, name: &str) -> bool {
        self.graph.outputs.iter().any(|output| output.name == name)
    }

    fn define(&mut self, name: &'a str, form: Form, is_integers: bool) -> usize {
        // The parts of a QOperator node have no names in the file.
        let mut own = match name_in_file(name) {
            whole if whole == name && !is_integers => name.to_owned(),
            whole => source_name(whole).to_owned(),
        };
        while self.is_result(&own) && (own != name || is_integers)
            || !self.taken.insert(own.clone())
        {
            own += "_QuantizeLinear_Input";
        }
        let tensor = self.outline.add_tensor(own, form);
        self.computed.insert(name, (tensor, is_integers));
        tensor
    }

    /// The shape and the bytes of a constant of the file.
    fn stored(&self, name: &str) -> Option<(Vec<usize>, Vec<u8>)> {
        let values = weights::load(self.graph.constant(name)?, &self.file.path).ok()?;
        Some((values.shape().to_vec(), values.as_bytes().to_vec()))
    }

    fn integers_of(&self, name: &str) -> Option<Integers> {
        let input = self.graph.inputs.iter().find(|input| input.name == name);
        let declared = input.and_then(|input| Some(graph::Declared::of(input).data_type? as i32));
        let stated = self.graph.constant(name).map(|it| it.data_type).or(declared);
        let stated = TYPES.iter().find(|known| Some(known.0 as i32) == stated);
        match self.computed.get(name).map(|found| &self.outline.forms[found.0]) {
            Some(Form::Coded(coding)) => Some(coding.integers),
            _ => stated.map(|known| known.1),
        }
    }

    fn real_constant(&mut self, name: &'a str) -> Option<(&'a str, Arc<Constant>)> {
        if !self.folded.contains_key(name) {
            (self.graph.constant(name)?.data_type == DataType::Float as i32).then_some(())?;
            let (shape, bytes) = self.stored(name)?;
            self.folded.insert(name, (name, Constant::stored(shape, bytes, None)?.into()));
        }
        self.folded.get(name).cloned()
    }

    /// Those of a QuantizeLinear or a DequantizeLinear whose input has `rank` axes.
    fn scales(&mut self, node: &'a NodeProto, rank: usize) -> Option<Scales> {
        let scales = self.real_constant(optional_input(node, 1)?)?.1.values();
        let (integers, zero_points) = match optional_input(node, 2) {
            Some(name) => {
                let stored = weights::load(self.graph.constant(name)?, &self.file.path).ok()?;
                (self.integers_of(name)?, weights::elements::<i32>(&stored).ok()?)
            }
            None if node.op_type == "DequantizeLinear" => {
                (self.integers_of(&node.input[0])?, vec![0])
            }
            None => match node.get_attr_opt::<&str>(qoperators::TYPE_OF).ok()? {
                Some(name) => (self.integers_of(name)?, vec![0]),
                None => node
                    .attribute
                    .iter()
                    .all(|it| it.name != "output_dtype")
                    .then(|| (Integers::Uint8, vec![0]))?,
            },
        };
        (node.get_attr_opt::<i64>("block_size").ok()?.unwrap_or(0) == 0).then_some(())?;
        let axis = node.get_attr_opt("axis").ok()?.unwrap_or(1);
        let axis = if scales.len() > 1 { graph::axis(axis, rank).ok()? } else { 0 };
        let each = scales.into_iter().zip(zero_points.into_iter().cycle());
        let each = each.map(|(scale, zero_point)| Quantization { scale, zero_point }).collect_vec();
        (!each.is_empty()).then_some(Scales { integers, each, axis })
    }

    fn coding(&mut self, node: &'a NodeProto) -> Option<Coding> {
        let Scales { integers, each, .. } = self.scales(node, 0)?;
        (each[0].scale > 0.0 && integers.size() <= 2)
            .then_some(Coding { integers, quantization: each[0] })
    }

    /// Takes a node that is no layer, since it only tells how a tensor is stored.
    fn fold(&mut self, index: usize, node: &'a NodeProto) -> Option<()> {
        let (input, output) = (optional_input(node, 0).unwrap_or_default(), graph::result(node));
        let (name, constant) = match (&*node.op_type, self.computed.get(input).copied()) {
            ("Constant", _) => return self.graph.constant(output).map(drop),
            ("QuantizeLinear", Some((tensor, false))) => return self.quantize(index, node, tensor),
            ("DequantizeLinear", Some((tensor, is_integers))) => {
                let coding = Form::Coded(self.coding(node)?);
                if !is_integers {
                    self.outline.inputs.iter_mut().find(|port| port.name == input)?.is_coded = true;
                    self.outline.forms[tensor] = coding.clone();
                    self.computed.insert(input, (tensor, true));
                }
                (self.outline.forms[tensor] == coding).then_some(())?;
                self.computed.insert(output, (tensor, false));
                return Some(());
            }
            ("QuantizeLinear", None) => {
                let (name, real) = self.real_constant(input)?;
                let scales = self.scales(node, real.shape.len())?;
                let Constant { shape, bytes, scales } =
                    Constant::quantized(&real.shape, &real.values(), scales);
                (name, Constant::stored(shape, bytes, scales)?.into())
            }
            ("DequantizeLinear", None) if self.folded.contains_key(input) => {
                self.real_constant(input)?
            }
            ("DequantizeLinear", None) => {
                let (integers, (shape, bytes)) = (self.integers_of(input)?, self.stored(input)?);
                let scales = Scales { integers, ..self.scales(node, shape.len())? };
                (input, Constant::stored(shape, bytes, Some(scales))?.into())
            }
            // The scale of a QOperator node's bias.
            ("Mul", None)
                if output != name_in_file(output) && self.graph.constant(input).is_some() =>
            {
                let (factor, _) = self.real_constant(input)?.1.at(0);
                let other = self.real_constant(optional_input(node, 1)?)?.1;
                let values = other.values().into_iter().map(|scale| scale * factor).collect_vec();
                (output, Constant::of_floats(&other.shape, &values).into())
            }
            _ => return None,
        };
        self.folded.insert(output, (name, constant));
        Some(())
    }

    fn quantize(&mut self, index: usize, node: &'a NodeProto, tensor: usize) -> Option<()> {
        let (coding, input, output) = (self.coding(node)?, &*node.input[0], graph::result(node));
        let is_only_use = self.readers[input].clone().into_iter().all(|reader| {
            reader.op_type == "QuantizeLinear" && self.coding(reader) == Some(coding)
        });
        if is_only_use && !self.is_result(input) && self.outline.forms[tensor] == Form::Plain {
            self.outline.forms[tensor] = Form::Coded(coding);
        }
        if self.outline.forms[tensor] == Form::Coded(coding) {
            self.computed.insert(output, (tensor, true));
        } else {
            let copy = self.define(output, Form::Coded(coding), true);
            self.outline.layers.push(Layer::new(index, "Quantize", vec![Some(tensor)], vec![copy]));
            self.nodes.push(NodeProto { op_type: "Identity".into(), ..NodeProto::default() });
        }
        Some(())
    }

    fn operand(&mut self, name: &'a str) -> Result<usize> {
        if let Some(&(tensor, _)) = self.computed.get(name) {
            return Ok(tensor);
        }
        if let Some((name, constant)) = self.real_constant(name) {
            return Ok(self.outline.add_tensor(source_name(name).into(), Form::Constant(constant)));
        }
        let mut stored = self.graph.constant(name).context("nothing computes an input")?.clone();
        if !std::mem::take(&mut stored.external_data).is_empty() {
            stored.raw_data = self.stored(name).context("its weights cannot be read")?.1;
        }
        let tensor = self.outline.add_tensor(name.into(), Form::Plain);
        self.others
            .insert(tensor, TensorProto { name: name.into(), data_location: None, ..stored });
        Ok(tensor)
    }

    fn add(&mut self, index: usize, node: &'a NodeProto) -> Result<()> {
        let names = (0..node.input.len()).map(|position| optional_input(node, position));
        let inputs = names.map(|name| name.map(|name| self.operand(name)).transpose());
        let mut layer = Layer::new(index, &node.op_type, inputs.try_collect()?, Vec::new());
        let integers =
            node.input.iter().filter_map(|name| self.computed.get(&**name)).find(|it| it.1);
        let form = integers.map(|&(tensor, _)| self.outline.forms[tensor].clone());
        ensure!(
            form.is_none() || layer.kind.keeps_values() && node.op_type != "Pad",
            "it computes with the integers of a quantized tensor"
        );
        let last = node.output.iter().rposition(|name| !name.is_empty()).unwrap_or(0);
        for name in node.output.iter().take(last + 1) {
            ensure!(!name.is_empty(), "it leaves out an output before another");
            layer.outputs.push(self.define(
                name,
                form.clone().unwrap_or(Form::Plain),
                form.is_some(),
            ));
        }
        let constant = |position| match &self.outline.forms[layer.input(position)?] {
            Form::Constant(constant) => Some(Arc::clone(constant)),
            _ => None,
        };
        let stated = |name| node.get_attr_opt::<f32>(name).ok().flatten();
        let bound = |position, name| constant(position).map(|it| it.at(0).0).or(stated(name));
        let bounds = [bound(1, "min"), bound(2, "max")];
        let weights = constant(1).and_then(|filter| {
            let count = |name| node.get_attr_opt::<usize>(name).ok().flatten();
            let is_plain =
                ["alpha", "beta"].iter().all(|name| stated(name).is_none_or(|it| it == 1.0));
            let (output_axis, input_axis) = match (&*node.op_type, &filter.shape[..]) {
                ("Conv", [_, _, _, ..]) if count("group").unwrap_or(1) == 1 => (0, Some(1)),
                ("Conv", &[outputs, _, _, ..]) => {
                    (0, (count("group") == Some(outputs) && filter.shape[1] == 1).then_some(0))
                }
                ("Gemm", [_, _]) if !is_plain || count("transA") == Some(1) => return None,
                ("Gemm", [_, _]) if count("transB") == Some(1) => (0, Some(1)),
                ("Gemm" | "MatMul", [_, _]) => (1, Some(0)),
                _ => return None,
            };
            let has_bias = constant(2).is_some_and(|it| it.length() == filter.shape[output_axis]);
            let (bias, channels_first) =
                (layer.input(2).filter(|_| has_bias), node.op_type == "Conv");
            Some(Weights { filter: layer.input(1)?, bias, output_axis, input_axis, channels_first })
        });
        if layer.kind == Kind::Clamps {
            layer.bounds = [0, 1].map(|side| bounds[side].unwrap_or(layer.bounds[side]));
        }
        self.outline.layers.push(Layer { name: node.name.clone(), weights, ..layer });
        // The parts of a QOperator node share its name, which runtimes refuse.
        let is_repeated = self.nodes.last().is_some_and(|last| last.name == node.name);
        let name = if is_repeated { String::new() } else { node.name.clone() };
        self.nodes.push(NodeProto { name, ..node.clone() });
        Ok(())
    }
}
