//! Turns nodes into the steps that the importer takes.
//!
//! A QOperator node means the same as its float operator between DequantizeLinear and
//! QuantizeLinear, and is rewritten so. One mechanism then folds both forms into integer operators,
//! and what it cannot fold still runs in floats. A few nodes that tract would get wrong are
//! rewritten too.

use std::borrow::Cow;

use anyhow::{Result, ensure};
use tract_onnx::pb::attribute_proto::AttributeType;
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::{AttributeProto, NodeProto, TensorProto};

use super::graph::{self, Graph};

pub struct Step<'a> {
    pub node: Cow<'a, NodeProto>,
    /// The index of the file's node that this is, or is a part of.
    pub origin: usize,
    pub opset: i64,
}

pub const QOPERATORS: [&str; 11] = [
    "QGemm",
    "QLinearAdd",
    "QLinearAveragePool",
    "QLinearConcat",
    "QLinearConv",
    "QLinearGlobalAveragePool",
    "QLinearLeakyRelu",
    "QLinearMatMul",
    "QLinearMul",
    "QLinearSigmoid",
    "QLinearSoftmax",
];

/// Marks a QuantizeLinear without a zero point whose type is that of the tensor named here.
pub const TYPE_OF: &str = "boardcheck.type_of";

/// The steps for the file's node `origin`.
pub fn of_node(graph: &Graph, origin: usize) -> Result<Vec<Step<'_>>> {
    let node = &graph.nodes[origin];
    // These may give their last state alone.
    let is_recurrent = matches!(node.op_type.as_str(), "LSTM" | "GRU" | "RNN");
    ensure!(is_recurrent || !graph::result(node).is_empty(), "it has no output");
    let mut rewrite = Rewrite { node, parts: Vec::new(), opset: graph.opset() };
    if QOPERATORS.contains(&node.op_type.as_str()) {
        rewrite.expand_qoperator()?;
    } else {
        rewrite.avoid_tracts_faults()?;
    }
    let Rewrite { mut parts, opset, .. } = rewrite;
    let Some(last) = parts.last_mut() else {
        return Ok(vec![Step { node: Cow::Borrowed(node), origin, opset }]);
    };
    last.output = vec![graph::result(node).into()];
    Ok(parts.into_iter().map(|part| Step { node: Cow::Owned(part), origin, opset }).collect())
}

/// The nodes that stand for `node`, of which the last gives its result.
struct Rewrite<'a> {
    node: &'a NodeProto,
    parts: Vec<NodeProto>,
    opset: i64,
}

impl<'a> Rewrite<'a> {
    fn avoid_tracts_faults(&mut self) -> Result<()> {
        let (node, x) = (self.node, self.input(0));
        match node.op_type.as_str() {
            // tract's default is a float64.
            "ConstantOfShape" if node.attribute.is_empty() => {
                let data_type = DataType::Float as i32;
                let zero = TensorProto { data_type, float_data: vec![0.0], ..Default::default() };
                let value = attribute("value", AttributeType::Tensor);
                self.add(&node.op_type, vec![x], vec![AttributeProto { t: Some(zero), ..value }]);
            }
            // tract's power overflows above 88.
            "Softplus" => {
                let curve = ["Abs", "Neg", "Softplus"]
                    .into_iter()
                    .fold(x.clone(), |x, operator| self.add(operator, vec![x], Vec::new()));
                let line = self.add("Relu", vec![x], Vec::new());
                self.add("Add", vec![curve, line], Vec::new());
            }
            // tract aligns the corners of a size that it has not rounded yet.
            "Resize" if aligns_scaled_corners(node)? => {
                let shape = self.add("Shape", vec![x.clone()], Vec::new());
                let shape = self.cast(shape, DataType::Float);
                let sizes = self.add("Mul", vec![shape, self.input(2)], Vec::new());
                let inputs =
                    vec![x, String::new(), String::new(), self.cast(sizes, DataType::Int64)];
                self.add(&node.op_type, inputs, node.attribute.clone());
                // Earlier sets cannot leave inputs out.
                self.opset = self.opset.max(13);
            }
            _ => {}
        }
        Ok(())
    }

    fn expand_qoperator(&mut self) -> Result<()> {
        let node = self.node;
        self.opset = node.get_attr_opt("opset")?.unwrap_or(13);
        let operator = node.op_type.trim_start_matches('Q').trim_start_matches("Linear");
        let mut attributes = node.attribute.clone();
        // Where the output's scale and the first tensor stand among the inputs.
        let (scale, first) = match operator {
            "Concat" => (0, 2),
            "Gemm" => (7, 0),
            "Conv" | "MatMul" | "Add" | "Mul" => (6, 0),
            _ => (3, 0),
        };
        let mut operands = match operator {
            "Conv" => vec![self.dequantize(0, 1), self.dequantize(3, 0)],
            "MatMul" | "Add" | "Mul" => vec![self.dequantize(0, -2), self.dequantize(3, -1)],
            "Gemm" => {
                let transposed = node.get_attr_opt("transB")?.unwrap_or(false);
                vec![self.dequantize(0, 0), self.dequantize(3, i64::from(!transposed))]
            }
            "Concat" => (2..node.input.len()).step_by(3).map(|at| self.dequantize(at, 1)).collect(),
            _ => vec![self.dequantize(0, 1)],
        };
        match operator {
            "Conv" => operands.extend(self.bias(8)),
            "Gemm" => {
                operands.extend(self.bias(6));
                // QGemm's `alpha` scales the bias too.
                let alpha = attributes.iter().find(|each| each.name == "alpha").cloned();
                attributes
                    .extend(alpha.map(|alpha| AttributeProto { name: "beta".into(), ..alpha }));
            }
            _ => {}
        }
        let channels_last = node.get_attr_opt("channels_last")?.unwrap_or(false);
        if channels_last {
            operands = vec![self.transpose(&operands[0], [0, 3, 1, 2])];
        }
        let mut result = self.add(operator, operands, attributes);
        if channels_last {
            result = self.transpose(&result, [0, 2, 3, 1]);
        }
        if operator != "Gemm" || !self.input(scale).is_empty() {
            let inputs = vec![result, self.input(scale), self.input(scale + 1)];
            let name = self.input(first).into_bytes();
            let type_of = AttributeProto { s: name, ..attribute(TYPE_OF, AttributeType::String) };
            self.add("QuantizeLinear", inputs, vec![type_of]);
        }
        Ok(())
    }

    fn input(&self, position: usize) -> String {
        self.node.input.get(position).cloned().unwrap_or_default()
    }

    /// Adds a node and returns the name of its output, which no file can sensibly hold.
    fn add(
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

    /// Dequantizes the input at `position`, which its scale and its zero point follow.
    fn dequantize(&mut self, position: usize, axis: i64) -> String {
        let inputs = (position..position + 3).map(|position| self.input(position)).collect();
        self.add("DequantizeLinear", inputs, vec![axis_attribute(axis)])
    }

    /// Dequantizes a bias, whose scale is the product of the two operands' scales.
    fn bias(&mut self, position: usize) -> Option<String> {
        let bias = graph::optional_input(self.node, position)?;
        let scale = self.add("Mul", vec![self.input(1), self.input(4)], Vec::new());
        Some(self.add("DequantizeLinear", vec![bias.into(), scale], vec![axis_attribute(-1)]))
    }

    fn cast(&mut self, name: String, to: DataType) -> String {
        let to = AttributeProto { i: to as i64, ..attribute("to", AttributeType::Int) };
        self.add("Cast", vec![name], vec![to])
    }

    fn transpose(&mut self, name: &str, order: [i64; 4]) -> String {
        let order = AttributeProto { ints: order.into(), ..attribute("perm", AttributeType::Ints) };
        self.add("Transpose", vec![name.into()], vec![order])
    }
}

/// Whether a Resize aligns corners, and is given scales in place of sizes.
pub fn aligns_scaled_corners(node: &NodeProto) -> Result<bool> {
    let mode = node.get_attr_opt("coordinate_transformation_mode")?;
    Ok(mode == Some("align_corners") && graph::optional_input(node, 3).is_none())
}

/// The name in the file of the tensor that a step computes, or helps to compute.
pub fn name_in_file(name: &str) -> &str {
    name.split_once('\0').map_or(name, |(name, _)| name)
}

fn attribute(name: &str, kind: AttributeType) -> AttributeProto {
    AttributeProto { name: name.into(), r#type: kind as i32, ..AttributeProto::default() }
}

fn axis_attribute(axis: i64) -> AttributeProto {
    AttributeProto { i: axis, ..attribute("axis", AttributeType::Int) }
}
