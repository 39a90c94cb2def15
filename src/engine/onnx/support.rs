//! Lists the operators that can run neither here nor in tract, and those that tract would get wrong.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use tract_onnx::Onnx;
use tract_onnx::pb::NodeProto;

use super::operators::tabular;
use crate::model::onnx::graph;
use crate::model::onnx::steps;

/// Fails with a list of all such operators among `nodes`.
pub fn check<'a>(loader: &Onnx, nodes: impl IntoIterator<Item = &'a NodeProto>) -> Result<()> {
    let mut unsupported = BTreeSet::new();
    let mut pending = nodes.into_iter().map(|node| (node, true)).collect_vec();
    while let Some((node, at_top)) = pending.pop() {
        let (operator, domain) = (node.op_type.as_str(), node.domain.as_str());
        let is_ours =
            steps::QOPERATORS.contains(&operator) || tabular::OPERATORS.contains(&operator);
        let is_known = loader.op_register.0.contains_key(operator) || (at_top && is_ours);
        if !graph::is_standard(domain) {
            if !(is_known && matches!(domain, "ai.onnx.ml" | "com.microsoft")) {
                unsupported.insert(format!("{operator} ({domain})"));
            }
        } else if !is_known || operator == "GlobalLpPool" {
            // tract's GlobalLpPool divides its sum by the number of values.
            unsupported.insert(operator.to_owned());
        } else if let Some(setting) = ignored_setting(node).with_context(|| graph::label(node))? {
            unsupported.insert(format!("{operator} with {setting}"));
        }
        pending
            .extend(graph::subgraphs(node).flat_map(|body| &body.node).map(|node| (node, false)));
    }
    ensure!(
        unsupported.is_empty(),
        "the model uses operators that are not supported: {}. Export it without them",
        unsupported.iter().join(", ")
    );
    Ok(())
}

/// A setting of `node` that tract would pass over in silence.
fn ignored_setting(node: &NodeProto) -> Result<Option<String>> {
    let is_set = |name| node.get_attr_opt(name).map(|flag| flag == Some(true));
    let number = |name| node.get_attr_opt::<f32>(name);
    let text = |name| node.get_attr_opt::<&str>(name);
    let usual: &[&str] = match node.op_type.as_str() {
        "LSTM" => &["Sigmoid", "Tanh", "Tanh"],
        "GRU" => &["Sigmoid", "Tanh"],
        "RNN" => &["Tanh"],
        _ => &[],
    };
    let setting = match node.op_type.as_str() {
        "LSTM" | "GRU" | "RNN" if text("direction")? == Some("reverse") => "the direction reverse",
        "LSTM" | "GRU" | "RNN" if number("clip")?.is_some() => "clip",
        "LSTM" if is_set("input_forget")? => "input_forget",
        "LSTM" | "GRU" | "RNN" => {
            let given = node.get_attr_opt_vec::<&str>("activations")?.unwrap_or_default();
            let mut pairs = given.iter().zip(usual.iter().cycle());
            let unusual = pairs.find(|(given, usual)| !given.eq_ignore_ascii_case(usual));
            return Ok(unusual.map(|(given, _)| format!("the activation {given}")));
        }
        "AveragePool"
            if node.get_attr_slice::<i64>("kernel_shape")?.len() > 2
                && is_set("ceil_mode")?
                && is_set("count_include_pad")? =>
        {
            "three axes, ceil_mode and count_include_pad"
        }
        "Celu" if number("alpha")?.is_some_and(|alpha| alpha != 1.0) => "an alpha other than 1",
        "MeanVarianceNormalization" if number("epsilon")?.is_some() => "epsilon",
        "Resize"
            if steps::aligns_scaled_corners(node)?
                && node.get_attr_opt_slice::<i64>("axes")?.is_some() =>
        {
            "align_corners, scales and axes"
        }
        "SpaceToDepth" if text("mode")? == Some("CRD") => "the mode CRD",
        _ => return Ok(None),
    };
    Ok(Some(setting.into()))
}
