//! Lists the intermediate tensors, under the file's names and in the file's layout, and sizes
//! those of branches and loops.

use std::collections::HashMap;

use anyhow::Result;
use itertools::Itertools;
use tract_onnx::pb::NodeProto;
use tract_onnx::prelude::OutletId;

use super::importer::Importer;
use super::value::{Value, Wire};
use crate::convert::element_type;
use crate::memory::footprint::{Schedule, Step, tensor_bytes, total};
use crate::model::Intermediate;
use crate::model::onnx::graph;
use crate::model::onnx::rewrite::name_in_file;
use crate::model::onnx::steps::Body;

/// Operators that often pass their input on as it is stored.
const RECODINGS: [&str; 6] =
    ["DequantizeLinear", "QuantizeLinear", "Identity", "Cast", "Dropout", "ZipMap"];

impl Importer<'_> {
    /// A layer for each tensor that an operator really computes. A group of nodes that runs as one
    /// operator takes its name from the tensor that a float model would have in its place.
    pub fn layers(&mut self) -> Result<Vec<(Intermediate, OutletId)>> {
        let mut layers: Vec<(Intermediate, Wire)> = Vec::new();
        // The layers that each tensor is, or is computed from.
        let mut upstream: HashMap<&str, Vec<usize>> = HashMap::new();
        for (index, step) in self.steps.iter().enumerate() {
            let read = graph::reads(&step.node).into_iter().filter_map(|name| upstream.get(name));
            let inputs = read.flatten().copied().unique().collect_vec();
            let operator = &self.graph.nodes[step.origin].op_type;
            for output in &step.node.output {
                let Some(Value::Computed(wire)) = self.values.get(output.as_str()) else {
                    continue;
                };
                let name = name_in_file(output).to_owned();
                let only_recodes = RECODINGS.contains(&step.node.op_type.as_str());
                let mut own = inputs.clone();
                match inputs[..] {
                    [only] if self.absorbed.contains_key(&index) => layers[only].0.name = name,
                    [only] if only_recodes && layers[only].1.outlet == wire.outlet => {}
                    // The steps of one node make one layer.
                    _ if layers.last().is_some_and(|(layer, _)| layer.name == name) => {
                        own = vec![layers.len() - 1];
                        layers[own[0]].1 = wire.clone();
                    }
                    // Its range may do the work of a ReLU that the file has left out.
                    [only] if self.ends_group(&step.node, &layers[only].0, &layers) => {
                        layers[only].1 = wire.clone()
                    }
                    _ if step.node.op_type == "DequantizeLinear" => {}
                    _ if element_type(wire.datum_type).is_err() => {}
                    _ => {
                        own = vec![layers.len()];
                        let (operator, inputs) = (operator.clone(), inputs.clone());
                        let layer = Intermediate {
                            name,
                            operator,
                            inputs,
                            shape: Vec::new(),
                            quantization: None,
                        };
                        layers.push((layer, wire.clone()));
                    }
                }
                upstream.insert(output, own);
            }
        }
        let traced = layers.into_iter().map(|(layer, wire)| {
            let outlet = self.stored(&wire, &(0..wire.shape.len()).collect_vec())?;
            Ok((
                Intermediate { shape: wire.shape, quantization: wire.quantization, ..layer },
                outlet,
            ))
        });
        traced.collect()
    }

    /// Whether `node` quantizes the result of a `layer` that reads quantized values, for all its uses.
    fn ends_group(
        &self,
        node: &NodeProto,
        layer: &Intermediate,
        layers: &[(Intermediate, Wire)],
    ) -> bool {
        let quantization = |name: &str| self.values.get(name)?.wire()?.quantization;
        node.op_type == "QuantizeLinear"
            && node.input[0] == layer.name
            && self.only_reader(&layer.name).is_some()
            && quantization(graph::result(node)).is_some()
            && layer.inputs.iter().any(|&input| layers[input].1.quantization.is_some())
    }

    /// The most bytes that are alive at once in `body`, whose steps were just taken. `nested` has
    /// that figure for each step's own graphs. The tensors around it are left to their own graph.
    pub fn peak_of(&self, body: &Body, nested: &[u64]) -> u64 {
        let (mut schedule, mut tensors) = (Schedule::default(), HashMap::new());
        let size = |name: &str| self.values.get(name).map_or(0, value_bytes);
        for input in &body.graph.input {
            tensors.insert(input.name.as_str(), schedule.add_tensor(size(&input.name)));
        }
        let outlet = |name: &str| Some(self.values.get(name)?.wire()?.outlet);
        for (step, &body_bytes) in body.steps.iter().zip(nested) {
            let (read, mut outputs) = (graph::reads(&step.node), Vec::new());
            let inputs = read.iter().filter_map(|name| tensors.get(name).copied()).collect_vec();
            for name in &step.node.output {
                let is_sequence = matches!(self.values.get(&**name), Some(Value::Sequence(_)));
                // What follows from a loop's counter is a constant here, but not in a runtime.
                if inputs.is_empty() && outlet(name).is_none() && !is_sequence {
                    continue;
                }
                let same = read.first().filter(|first| {
                    RECODINGS.contains(&step.node.op_type.as_str())
                        && outlet(name).is_some_and(|own| outlet(first) == Some(own))
                });
                let same = same.and_then(|first| tensors.get(first).copied());
                let tensor = same.unwrap_or_else(|| schedule.add_tensor(size(name)));
                tensors.insert(name, tensor);
                outputs.push(tensor);
            }
            schedule.steps.push(Step { inputs, outputs, body_bytes, ..Step::default() });
        }
        let outputs = body.graph.output.iter();
        schedule.kept.extend(outputs.filter_map(|output| tensors.get(output.name.as_str())));
        schedule.peak()
    }
}

fn value_bytes(value: &Value) -> u64 {
    match value {
        Value::Sequence(items) => total(items.iter().map(value_bytes)),
        Value::Computed(wire) => tensor_bytes(&wire.shape, wire.datum_type.size_of()),
        constant => tensor_bytes(constant.shape(), constant.datum_type().size_of()),
    }
}
