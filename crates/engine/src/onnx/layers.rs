//! Lists the intermediate tensors, under the file's names and in the file's layout.

use std::collections::HashMap;

use anyhow::Result;
use itertools::Itertools;
use tract_onnx::prelude::OutletId;

use super::importer::Importer;
use super::value::{Value, Wire};
use crate::convert::element_type;
use crate::model::Intermediate;
use crate::model::onnx::graph;
use crate::model::onnx::rewrite::name_in_file;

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
                let only_recodes = matches!(
                    step.node.op_type.as_str(),
                    "DequantizeLinear"
                        | "QuantizeLinear"
                        | "Identity"
                        | "Cast"
                        | "Dropout"
                        | "ZipMap"
                );
                let mut own = inputs.clone();
                match inputs[..] {
                    [only] if self.absorbed.contains_key(&index) => layers[only].0.name = name,
                    [only] if only_recodes && layers[only].1.outlet == wire.outlet => {}
                    // The steps of one node make one layer.
                    _ if layers.last().is_some_and(|(layer, _)| layer.name == name) => {
                        own = vec![layers.len() - 1];
                        layers[own[0]].1 = wire.clone();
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
}
