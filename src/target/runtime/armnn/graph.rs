//! Reads Arm NN's optimized graph and its profiler's report: its API shows neither in another way.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::engine::NodeTime;
use crate::target::runtime::RuntimeName;

/// Layers that only hold or move data, and land on the first runtime whatever it can compute.
const TRANSFERS: [&str; 5] = ["Input", "Output", "Constant", "MemCopy", "MemImport"];

/// A layer of the optimized graph.
#[derive(Debug, PartialEq)]
pub struct PlacedLayer {
    pub name: String,
    pub operator: String,
    pub runtime: RuntimeName,
}

/// The layers that compute something, in running order.
pub fn layers(dot_graph: &str) -> Vec<PlacedLayer> {
    let layer = |line: &str| {
        let field = |key: &str| Some(line.rsplit_once(key)?.1.split_once("\\l")?.0.to_owned());
        Some(PlacedLayer {
            name: field("LayerName : ")?,
            operator: field("LayerType : ")?,
            runtime: field("BackendID : ")?.parse().ok()?,
        })
    };
    let computes = |layer: &PlacedLayer| !TRANSFERS.contains(&layer.operator.as_str());
    dot_graph.lines().filter_map(layer).filter(computes).collect()
}

/// The times of the last inference in the profiler's `report`.
pub fn node_times(report: &str, layers: &[PlacedLayer]) -> Result<Vec<NodeTime>> {
    const UNKNOWN: &str = "this Arm NN's profiler report has a form that boardcheck does not know";
    let report: Value = serde_json::from_str(report).context(UNKNOWN)?;
    let execution = member(&report["ArmNN"], "inference_measurements")
        .and_then(|inference| member(inference, "Execute"))
        .context(UNKNOWN)?;
    let mut nodes = Vec::new();
    for (event, measurements) in members(execution) {
        let Some(workload) = event.strip_suffix("_Execute") else { continue };
        let time = member(measurements, "Wall clock time")
            .and_then(|clock| clock["raw"].as_array()?.last()?.as_f64())
            .and_then(|microseconds| Duration::try_from_secs_f64(microseconds / 1e6).ok())
            .context(UNKNOWN)?;
        let operator = match workload {
            _ if workload.ends_with("MemGeneric") => "MemCopy",
            _ if workload.ends_with("ConstantWorkload") => "Constant",
            _ => workload,
        };
        nodes.push(NodeTime { name: workload.into(), operator: operator.into(), time });
    }

    // Events carry no layer names, but come in the layers' order.
    let computing: Vec<_> =
        nodes.iter_mut().filter(|node| !TRANSFERS.contains(&node.operator.as_str())).collect();
    if computing.len() == layers.len() {
        for (node, layer) in computing.into_iter().zip(layers) {
            node.name.clone_from(&layer.name);
            node.operator.clone_from(&layer.operator);
        }
    }
    Ok(nodes)
}

/// An object's members, without the `_#7` that makes each name unique.
fn members(object: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let members = object.as_object().into_iter().flatten();
    members
        .map(|(key, value)| (key.rsplit_once("_#").map_or(key.as_str(), |(name, _)| name), value))
}

fn member<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
    members(object).find_map(|(key, value)| (key == name).then_some(value))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::target::runtime::armnn::entry::{CPU_ACC, CPU_REF};

    const GRAPH: &str = r#"digraph Optimized {
    3 [label="{Input|LayerName : x\lLayerType : Input\lBackendID : GpuAcc\l}"];
    0 [label="{Addition|LayerName : Add:0:0\lLayerType : Addition\lBackendID : CpuAcc\l}"];
    5 [label="{MemCopy|LayerName : [ a -\> b ]\lLayerType : MemCopy\lBackendID : CpuRef\l}"];
    1 [label="{Softmax|Axis : -1\lLayerName : Softmax:0:1\lLayerType : Softmax\lBackendID : CpuRef\l}"];
    3 -> 0 [label=< [1,4] >];
}"#;

    fn report() -> String {
        let event = |raw: [f64; 2]| json!({"Wall clock time_#9": {"raw": raw, "unit": "us"}});
        json!({"ArmNN": {"inference_measurements_#1": {"Execute_#2": {
            "type": "Event",
            "Working Memory Allocation_#3": event([900.0, 1.0]),
            "NeonAdditionWorkload_Execute_#4": event([700.0, 250.0]),
            "CopyMemGeneric_Execute_#5": event([8.0, 4.0]),
            "RefSoftmaxWorkload_Execute_#6": event([90.0, 60.0]),
        }}}})
        .to_string()
    }

    #[test]
    fn only_layers_that_compute_count() {
        let runtimes: Vec<_> = layers(GRAPH).into_iter().map(|layer| layer.runtime).collect();
        assert_eq!(runtimes, [CPU_ACC, CPU_REF]);
    }

    #[test]
    fn the_last_inference_is_matched_with_the_layers() {
        let nodes = node_times(&report(), &layers(GRAPH)).unwrap();
        let rows: Vec<_> = nodes
            .iter()
            .map(|node| (&*node.name, &*node.operator, node.time.as_micros()))
            .collect();
        assert_eq!(
            rows,
            [
                ("Add:0:0", "Addition", 250),
                ("CopyMemGeneric", "MemCopy", 4),
                ("Softmax:0:1", "Softmax", 60)
            ]
        );
    }

    #[test]
    fn events_keep_their_own_names_where_the_layers_do_not_match() {
        let nodes = node_times(&report(), &layers(GRAPH)[1..]).unwrap();
        assert_eq!(nodes[0].name, "NeonAdditionWorkload");
        assert!(node_times("{}", &[]).is_err());
    }
}
