//! Builds the simpler nodes that stand for one node of the file.

use tract_onnx::pb::attribute_proto::AttributeType;
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::{AttributeProto, NodeProto, TensorProto};

use super::graph;

/// The nodes that stand for `node`, of which the last gives its result.
pub struct Rewrite<'a> {
    pub node: &'a NodeProto,
    /// The operator set in which they are meant.
    pub opset: i64,
    parts: Vec<NodeProto>,
}

impl<'a> Rewrite<'a> {
    pub fn new(node: &'a NodeProto, opset: i64) -> Self {
        Self { node, opset, parts: Vec::new() }
    }

    /// No nodes, if the file's node stays as it is.
    pub fn finish(mut self) -> Vec<NodeProto> {
        if let Some(last) = self.parts.last_mut() {
            last.output = vec![graph::result(self.node).into()];
        }
        self.parts
    }

    /// The name of an input, which is empty if the node leaves it out.
    pub fn input(&self, position: usize) -> String {
        self.node.input.get(position).cloned().unwrap_or_default()
    }

    /// Adds a node and returns the name of its output, which no file can sensibly hold.
    pub fn add(
        &mut self,
        operator: &str,
        input: Vec<String>,
        attribute: Vec<AttributeProto>,
    ) -> String {
        let name = format!("{}\0{}", graph::result(self.node), self.parts.len());
        let (op_type, output) = (operator.into(), vec![name.clone()]);
        self.parts.push(NodeProto { op_type, input, output, attribute, ..NodeProto::default() });
        name
    }

    /// Adds a node with several outputs.
    pub fn add_many<const N: usize>(&mut self, operator: &str, input: Vec<String>) -> [String; N] {
        let first = self.add(operator, input, Vec::new());
        let names = std::array::from_fn(|position| format!("{first}.{position}"));
        self.parts.last_mut().into_iter().for_each(|part| part.output = names.to_vec());
        names
    }

    /// Gives `name` as the node's output at `position` too, if it has that one.
    pub fn also_give(&mut self, position: usize, name: &str) {
        if let Some(output) = self.node.output.get(position).filter(|name| !name.is_empty()) {
            self.add("Identity", vec![name.into()], Vec::new());
            self.parts.last_mut().into_iter().for_each(|part| part.output = vec![output.clone()]);
        }
    }

    /// `name` plus the input at `position`, if the node has that one.
    pub fn plus_input(&mut self, name: String, position: usize) -> String {
        match graph::optional_input(self.node, position) {
            Some(addend) => self.add("Add", vec![name, addend.into()], Vec::new()),
            None => name,
        }
    }

    pub fn constant(&mut self, shape: &[i64], values: &[f32]) -> String {
        self.add("Constant", Vec::new(), vec![tensor("value", shape, values)])
    }

    pub fn transpose(&mut self, name: &str, order: [i64; 4]) -> String {
        self.add("Transpose", vec![name.into()], vec![integers("perm", order.into())])
    }
}

/// The name in the file of the tensor that a step computes, or helps to compute.
pub fn name_in_file(name: &str) -> &str {
    name.split_once('\0').map_or(name, |(name, _)| name)
}

fn attribute(name: &str, kind: AttributeType) -> AttributeProto {
    AttributeProto { name: name.into(), r#type: kind as i32, ..AttributeProto::default() }
}

pub fn integer(name: &str, value: i64) -> AttributeProto {
    AttributeProto { i: value, ..attribute(name, AttributeType::Int) }
}

pub fn integers(name: &str, values: Vec<i64>) -> AttributeProto {
    AttributeProto { ints: values, ..attribute(name, AttributeType::Ints) }
}

pub fn float(name: &str, value: f32) -> AttributeProto {
    AttributeProto { f: value, ..attribute(name, AttributeType::Float) }
}

pub fn text(name: &str, value: &str) -> AttributeProto {
    AttributeProto { s: value.into(), ..attribute(name, AttributeType::String) }
}

pub fn tensor(name: &str, shape: &[i64], values: &[f32]) -> AttributeProto {
    let (data_type, dims, float_data) = (DataType::Float as i32, shape.into(), values.into());
    let tensor = TensorProto { data_type, dims, float_data, ..TensorProto::default() };
    AttributeProto { t: Some(tensor), ..attribute(name, AttributeType::Tensor) }
}
