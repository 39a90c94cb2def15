//! Groups a file's nodes into operators, the smallest parts that a runtime can be asked to run.
//!
//! A node that only prepares weights or shapes goes with each node that reads it. So do ONNX's
//! `DequantizeLinear` before a node and `QuantizeLinear` behind it, since the group means one
//! integer operator.

use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::Itertools;

/// One node, with those that go with it.
#[derive(Clone, Debug)]
pub struct Operator {
    /// The node's index in the file.
    pub index: usize,
    /// As the format spells it.
    pub kind: String,
    /// The tensors that it reads, apart from constants.
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
    /// The largest scale of its weights, if they are quantized.
    pub weight_scale: Option<f32>,
    /// The values in a pooling window.
    pub window: Option<usize>,
    /// Whether the file has it read or compute float16.
    pub is_float16: bool,
    /// The file's indices of all its nodes, in running order.
    pub nodes: Vec<usize>,
}

/// A graph, in any format.
pub(super) struct Outline {
    /// In running order.
    pub nodes: Vec<Node>,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
}

pub(super) struct Node {
    /// The node as an operator on its own, whose inputs still include the constants.
    pub alone: Operator,
    pub role: Role,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Computes,
    /// Its result does not depend on its input's values.
    ReadsShape,
    /// Its result may change even if its inputs do not.
    ReadsState,
    Dequantizes,
    Quantizes,
}

impl Outline {
    pub fn operators(&self) -> Vec<Operator> {
        let varying = self.varying();
        let mut producers = HashMap::new();
        let mut readers: HashMap<&str, Vec<usize>> = HashMap::new();
        for (step, Node { alone, .. }) in self.nodes.iter().enumerate() {
            producers.extend(alone.outputs.iter().map(|name| (name.as_str(), step)));
            alone.inputs.iter().for_each(|name| readers.entry(name).or_default().push(step));
        }
        let is_result = |name: &String| self.outputs.contains(name);
        let is_varying = |node: &Node| node.alone.outputs.iter().any(|name| varying.contains(name));
        let serves_readers = |node: &Node| node.role == Role::Dequantizes || !is_varying(node);

        let (mut operators, mut absorbed) = (Vec::new(), HashSet::new());
        for (step, node) in self.nodes.iter().enumerate() {
            let ends_graph = is_varying(node) && node.alone.outputs.iter().any(is_result);
            let writes_state = node.alone.outputs.is_empty()
                && node.alone.inputs.iter().any(|name| varying.contains(name));
            if absorbed.contains(&step) || (serves_readers(node) && !ends_graph && !writes_state) {
                continue;
            }
            let (mut steps, mut inputs) = (BTreeSet::from([step]), Vec::new());
            let mut pending = node.alone.inputs.iter().rev().collect_vec();
            while let Some(name) = pending.pop() {
                match producers.get(name.as_str()) {
                    Some(&source) if serves_readers(&self.nodes[source]) => {
                        let is_new = steps.insert(source);
                        let read = self.nodes[source].alone.inputs.iter().rev();
                        pending.extend(read.filter(|_| is_new));
                    }
                    _ if varying.contains(name) && !inputs.contains(name) => {
                        inputs.push(name.clone());
                    }
                    _ => {}
                }
            }
            let reads_integers = steps
                .iter()
                .map(|&step| &self.nodes[step])
                .any(|source| source.role == Role::Dequantizes && is_varying(source));
            let mut outputs = node.alone.outputs.clone();
            for name in outputs.iter_mut().filter(|name| reads_integers && !is_result(name)) {
                let Some(&[reader]) = readers.get(name.as_str()).map(Vec::as_slice) else {
                    continue;
                };
                let Node { alone: quantize, role } = &self.nodes[reader];
                let mut parameters = quantize.inputs.iter().skip(1);
                if *role != Role::Quantizes || parameters.any(|name| varying.contains(name)) {
                    continue;
                }
                let parameters = quantize.inputs.iter().skip(1);
                steps.extend(parameters.filter_map(|name| producers.get(name.as_str())));
                steps.insert(reader);
                absorbed.insert(reader);
                *name = quantize.outputs.first().cloned().unwrap_or_default();
            }
            let nodes = steps.iter().map(|&step| self.nodes[step].alone.index).collect();
            operators.push(Operator { inputs, outputs, nodes, ..node.alone.clone() });
        }
        operators
    }

    /// The tensors whose values can differ between two inferences.
    fn varying(&self) -> HashSet<&String> {
        let mut varying: HashSet<_> = self.inputs.iter().collect();
        for Node { alone, role } in &self.nodes {
            let reads_values = alone.inputs.iter().any(|name| varying.contains(name));
            if *role == Role::ReadsState || (reads_values && *role != Role::ReadsShape) {
                varying.extend(&alone.outputs);
            }
        }
        varying
    }
}
