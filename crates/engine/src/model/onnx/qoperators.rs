//! A QOperator node means the same as its float operator between DequantizeLinear and
//! QuantizeLinear, and is rewritten so. One mechanism then folds both forms into integer operators,
//! and what it cannot fold still runs in floats.

use anyhow::Result;
use tract_onnx::pb::AttributeProto;

use super::graph;
use super::rewrite::{Rewrite, integer, text};

pub const OPERATORS: [&str; 12] = [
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
    "QLinearWhere",
];

/// Marks a QuantizeLinear without a zero point whose type is that of the tensor named here.
pub const TYPE_OF: &str = "boardcheck.type_of";

pub fn expand(rewrite: &mut Rewrite) -> Result<()> {
    let node = rewrite.node;
    rewrite.opset = node.get_attr_opt("opset")?.unwrap_or(13);
    let operator = node.op_type.trim_start_matches('Q').trim_start_matches("Linear");
    let mut attributes = node.attribute.clone();
    // Where the output's scale and the first tensor stand among the inputs.
    let (scale, first) = match operator {
        "Concat" => (0, 2),
        "Gemm" => (7, 0),
        "Where" => (7, 1),
        "Conv" | "MatMul" | "Add" | "Mul" => (6, 0),
        _ => (3, 0),
    };
    let mut operands = match operator {
        "Conv" => vec![dequantize(rewrite, 0, 1), dequantize(rewrite, 3, 0)],
        "MatMul" | "Add" | "Mul" => vec![dequantize(rewrite, 0, -2), dequantize(rewrite, 3, -1)],
        "Gemm" => {
            let transposed = node.get_attr_opt("transB")?.unwrap_or(false);
            vec![dequantize(rewrite, 0, 0), dequantize(rewrite, 3, i64::from(!transposed))]
        }
        "Where" => vec![rewrite.input(0), dequantize(rewrite, 1, 1), dequantize(rewrite, 4, 1)],
        "Concat" => (2..node.input.len()).step_by(3).map(|at| dequantize(rewrite, at, 1)).collect(),
        _ => vec![dequantize(rewrite, 0, 1)],
    };
    match operator {
        "Conv" => operands.extend(bias(rewrite, 8)),
        "Gemm" => {
            operands.extend(bias(rewrite, 6));
            // QGemm's `alpha` scales the bias too.
            let alpha = attributes.iter().find(|each| each.name == "alpha").cloned();
            attributes.extend(alpha.map(|alpha| AttributeProto { name: "beta".into(), ..alpha }));
        }
        _ => {}
    }
    let channels_last = node.get_attr_opt("channels_last")?.unwrap_or(false);
    if channels_last {
        operands = vec![rewrite.transpose(&operands[0], [0, 3, 1, 2])];
    }
    let mut result = rewrite.add(operator, operands, attributes);
    if channels_last {
        result = rewrite.transpose(&result, [0, 2, 3, 1]);
    }
    if operator != "Gemm" || !rewrite.input(scale).is_empty() {
        let inputs = vec![result, rewrite.input(scale), rewrite.input(scale + 1)];
        let type_of = text(TYPE_OF, &rewrite.input(first));
        rewrite.add("QuantizeLinear", inputs, vec![type_of]);
    }
    Ok(())
}

/// Dequantizes the input at `position`, which its scale and its zero point follow.
fn dequantize(rewrite: &mut Rewrite, position: usize, axis: i64) -> String {
    let inputs = (position..position + 3).map(|position| rewrite.input(position)).collect();
    rewrite.add("DequantizeLinear", inputs, vec![integer("axis", axis)])
}

/// Dequantizes a bias, whose scale is the product of the two operands' scales.
fn bias(rewrite: &mut Rewrite, position: usize) -> Option<String> {
    let bias = graph::optional_input(rewrite.node, position)?;
    let scale = rewrite.add("Mul", vec![rewrite.input(1), rewrite.input(4)], Vec::new());
    Some(rewrite.add("DequantizeLinear", vec![bias.into(), scale], vec![integer("axis", -1)]))
}
