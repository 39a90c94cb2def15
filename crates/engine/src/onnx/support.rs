//! Refuses each operator, attribute and version that is not known to be computed rightly.

use std::collections::{BTreeSet, HashMap};
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use tract_onnx::pb::NodeProto;

use crate::model::onnx::graph::{self, Graph, optional_input};

/// The newest version of each operator set. A later one may give an operator another meaning.
const MAX_VERSIONS: [(&str, i64); 3] = [(STANDARD, 29), ("ai.onnx.ml", 5), ("com.microsoft", 1)];
const STANDARD: &str = "ai.onnx";
/// What operator sets before 7 wrote on many nodes, with no effect on the values.
const OLD_ATTRIBUTES: [&str; 2] = ["broadcast", "consumed_inputs"];

struct Operator {
    first_version: i64,
    attributes: Vec<&'static str>,
}

/// By domain and name.
static OPERATORS: LazyLock<HashMap<(&str, &str), Operator>> = LazyLock::new(|| {
    let (mut operators, mut domain) = (HashMap::new(), "");
    for line in include_str!("operators.txt").lines().filter(|line| !line.starts_with('#')) {
        if line.starts_with('[') {
            domain = line.trim_matches(['[', ']']);
            continue;
        }
        let (names, attributes) = line.split_once(':').unwrap_or((line, ""));
        for name in names.split_whitespace() {
            let (name, version) = name.split_once('@').unwrap_or((name, "1"));
            let first_version = version.parse().expect("a version is a number");
            let new = Operator { first_version, attributes: OLD_ATTRIBUTES.into() };
            let operator = operators.entry((domain, name)).or_insert(new);
            operator.attributes.extend(attributes.split_whitespace());
        }
    }
    operators
});

/// An operator's name, in the lasting form that profiles and graphs need.
pub fn known_name(operator: &str) -> &'static str {
    OPERATORS.keys().map(|&(_, name)| name).find(|name| *name == operator).unwrap_or("Operator")
}

/// Fails with a list of all that is not supported among `nodes`.
pub fn check<'a>(graph: &Graph, nodes: impl IntoIterator<Item = &'a NodeProto>) -> Result<()> {
    let mut unsupported = BTreeSet::new();
    let mut pending = nodes.into_iter().collect_vec();
    while let Some(node) = pending.pop() {
        unsupported.extend(objection(graph, node).with_context(|| graph::label(node))?);
        pending.extend(graph::subgraphs(node).flat_map(|body| &body.node));
    }
    ensure!(
        unsupported.is_empty(),
        "the model uses operators that are not supported: {}. Export it without them",
        unsupported.iter().join(", ")
    );
    Ok(())
}

/// How a message names what is not supported in `node`.
fn objection(graph: &Graph, node: &NodeProto) -> Result<Option<String>> {
    let name = node.op_type.as_str();
    let (domain, version) = if graph::is_standard(&node.domain) {
        (STANDARD, graph.opset())
    } else {
        (node.domain.as_str(), graph.version(&node.domain))
    };
    let Some(operator) = OPERATORS.get(&(domain, name)) else {
        return Ok(Some(if domain == STANDARD {
            name.into()
        } else {
            format!("{name} ({domain})")
        }));
    };
    if let Some((_, newest)) = MAX_VERSIONS.iter().find(|set| set.0 == domain && version > set.1) {
        return Ok(Some(format!(
            "all of version {version} of {domain} (the newest known is {newest})"
        )));
    }
    if version < operator.first_version {
        return Ok(Some(format!("{name} in operator set {version}")));
    }
    if let Some(unknown) =
        node.attribute.iter().find(|each| !operator.attributes.contains(&&*each.name))
    {
        return Ok(Some(format!("{name} with the attribute {}", unknown.name)));
    }
    Ok(wrong_setting(node, version)?.map(|setting| format!("{name} with {setting}")))
}

/// A value of a known attribute, or an input, with which `node` would give a wrong result.
fn wrong_setting(node: &NodeProto, version: i64) -> Result<Option<&'static str>> {
    let is_set = |name| node.get_attr_opt(name).map(|flag| flag == Some(true));
    let text = |name| node.get_attr_opt::<&str>(name).map(Option::unwrap_or_default);
    Ok(Some(match node.op_type.as_str() {
        "AveragePool"
            if node.get_attr_slice::<i64>("kernel_shape")?.len() > 2
                && is_set("ceil_mode")?
                && is_set("count_include_pad")? =>
        {
            "three axes, ceil_mode and count_include_pad"
        }
        "BatchNormalization"
            if is_set("training_mode")?
                || node.output.iter().skip(1).any(|name| !name.is_empty()) =>
        {
            "the statistics of training"
        }
        "DFT" if version >= 20 && optional_input(node, 2).is_none() => "no axis",
        "Einsum" if text("equation")?.trim_end().ends_with("->") => "a single number as its result",
        "FusedMatMul" if is_set("transBatchA")? || is_set("transBatchB")? => "transposed batches",
        "GridSample" if text("mode")?.ends_with("cubic") && text("padding_mode")? == "border" => {
            "the mode cubic and the padding border"
        }
        "HammingWindow" if version >= 29 => "the coefficients of operator set 29",
        "MatMulNBits" if optional_input(node, 4).is_some() => "reordered groups",
        "SpaceToDepth" if text("mode")? == "CRD" => "the mode CRD",
        _ => return Ok(None),
    }))
}
