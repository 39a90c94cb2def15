//! Rewrites the operators that are a few simpler ones in a row: ONNX Runtime's fused operators,
//! those that ONNX has dropped, and some that tract would get wrong.

use anyhow::{Result, bail, ensure};
use tract_onnx::pb::tensor_proto::DataType;

use super::rewrite::{Rewrite, float, integer, tensor, text};

pub fn expand(rewrite: &mut Rewrite) -> Result<()> {
    let (node, x) = (rewrite.node, rewrite.input(0));
    let operator = node.op_type.as_str();
    match operator {
        // tract's default is a float64.
        "ConstantOfShape" if node.attribute.is_empty() => {
            rewrite.add(operator, vec![x], vec![tensor("value", &[], &[0.0])]);
        }
        // tract's power overflows above 88.
        "Softplus" => {
            let curve = ["Abs", "Neg", "Softplus"]
                .into_iter()
                .fold(x.clone(), |x, operator| rewrite.add(operator, vec![x], Vec::new()));
            let line = rewrite.add("Relu", vec![x], Vec::new());
            rewrite.add("Add", vec![curve, line], Vec::new());
        }
        "ImageScaler" => {
            let scale = rewrite.constant(&[], &[node.get_attr_opt("scale")?.unwrap_or(1.0)]);
            let scaled = rewrite.add("Mul", vec![x, scale], Vec::new());
            if let Some(bias) = node.get_attr_opt_slice::<f32>("bias")? {
                let bias = rewrite.constant(&[bias.len() as i64, 1, 1], bias);
                rewrite.add("Add", vec![scaled, bias], Vec::new());
            }
        }
        "BiasGelu" | "FastGelu" => {
            let x = rewrite.plus_input(x, 1);
            let form = if operator == "FastGelu" { "tanh" } else { "none" };
            rewrite.add("Gelu", vec![x], vec![text("approximate", form)]);
        }
        "FusedConv" | "FusedGemm" => {
            let mut attributes = node.attribute.clone();
            attributes.retain(|each| !each.name.starts_with("activation"));
            let inputs = (0..3).map(|position| rewrite.input(position)).collect();
            let product = rewrite.add(operator.trim_start_matches("Fused"), inputs, attributes);
            let sum = rewrite.plus_input(product, 3);
            activate(rewrite, sum)?;
        }
        "SkipLayerNormalization" | "SkipSimplifiedLayerNormalization" => {
            let (plain, shift, bias) = match operator {
                "SkipLayerNormalization" => ("LayerNormalization", rewrite.input(3), 4),
                _ => ("SimplifiedLayerNormalization", String::new(), 3),
            };
            let sum = rewrite.plus_input(x, 1);
            let sum = rewrite.plus_input(sum, bias);
            rewrite.also_give(3, &sum);
            let epsilon = float("epsilon", node.get_attr_opt("epsilon")?.unwrap_or(1e-12));
            rewrite.add(plain, vec![sum, rewrite.input(2), shift], vec![epsilon]);
        }
        "DynamicQuantizeMatMul" => {
            let [bytes, scale, zero_point] = rewrite.add_many("DynamicQuantizeLinear", vec![x]);
            let operands = vec![bytes, rewrite.input(1), zero_point, rewrite.input(3)];
            scaled_product(rewrite, operands, vec![scale, rewrite.input(2)], 4);
        }
        "MatMulIntegerToFloat" => {
            let inputs =
                |positions: &[usize]| positions.iter().map(|&at| rewrite.input(at)).collect();
            let (operands, scales) = (inputs(&[0, 1, 4, 5]), inputs(&[2, 3]));
            scaled_product(rewrite, operands, scales, 6);
        }
        _ => {}
    }
    Ok(())
}

/// Adds the activation that a FusedConv or a FusedGemm names.
fn activate(rewrite: &mut Rewrite, x: String) -> Result<()> {
    let node = rewrite.node;
    let Some(name) = node.get_attr_opt::<&str>("activation")? else { return Ok(()) };
    let names: &[&str] = match name {
        "Relu" | "Sigmoid" | "Tanh" => &[],
        "LeakyRelu" => &["alpha"],
        "HardSigmoid" => &["alpha", "beta"],
        "Clip" => &["min", "max"],
        _ => bail!("the activation {name} is not supported"),
    };
    let listed = node.get_attr_opt_slice::<f32>("activation_params")?.unwrap_or_default();
    let mut attributes = Vec::new();
    for (position, name) in names.iter().enumerate() {
        let value = node.get_attr_opt(&format!("activation_{name}"))?;
        attributes.extend(value.or(listed.get(position).copied()).map(|value| float(name, value)));
    }
    ensure!(attributes.len() == names.len(), "its activation {name} lacks a parameter");
    // In this set, Clip has its bounds as attributes.
    rewrite.opset = 10;
    rewrite.add(name, vec![x], attributes);
    Ok(())
}

/// A MatMulInteger of `operands`, times both `scales`, plus the input at `bias`.
fn scaled_product(rewrite: &mut Rewrite, operands: Vec<String>, scales: Vec<String>, bias: usize) {
    let sums = rewrite.add("MatMulInteger", operands, Vec::new());
    let sums = rewrite.add("Cast", vec![sums], vec![integer("to", DataType::Float as i64)]);
    let scale = rewrite.add("Mul", scales, Vec::new());
    let product = rewrite.add("Mul", vec![sums, scale], Vec::new());
    rewrite.plus_input(product, bias);
}
