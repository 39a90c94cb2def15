//! An ONNX file's graph, decoded and indexed by tensor name.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, anyhow, bail, ensure};
use prost::Message;
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::tensor_shape_proto::dimension;
use tract_onnx::pb::{GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, type_proto};

use super::functions;
use crate::model::ModelFile;

#[derive(Default)]
pub struct Graph {
    /// The model without its graph.
    pub header: ModelProto,
    pub nodes: Vec<NodeProto>,
    pub initializers: HashMap<String, TensorProto>,
    /// The inputs that a caller must give.
    pub inputs: Vec<ValueInfoProto>,
    pub outputs: Vec<ValueInfoProto>,
    /// The types and shapes that the file states for other tensors.
    pub value_info: Vec<ValueInfoProto>,
    producers: HashMap<String, usize>,
}

impl Graph {
    pub fn decode(file: &ModelFile) -> Result<Self> {
        let damaged = || {
            anyhow!(
                "{} starts like an ONNX model, but it is cut off, damaged or of another format \
                 ({} bytes): download or export it again",
                file.path.display(),
                file.bytes.len()
            )
        };
        let mut header = ModelProto::decode(file.bytes.as_slice()).map_err(|error| {
            // prost's error has no kind to match on.
            if error.to_string().contains("recursion limit") {
                anyhow!("{} nests its subgraphs deeper than the limit", file.path.display())
            } else {
                damaged()
            }
        })?;
        let mut graph = header.graph.take().ok_or_else(damaged)?;
        functions::inline(&header, &file.bytes, &mut graph)
            .with_context(|| format!("cannot read {}", file.path.display()))?;
        let GraphProto {
            node: nodes,
            initializer,
            input: mut inputs,
            output: mut outputs,
            value_info,
            ..
        } = graph;
        // The operator sets follow the graph, so a file can end between the two.
        if header.opset_import.is_empty() {
            return Err(damaged());
        }
        let initializers: HashMap<_, _> =
            initializer.into_iter().map(|tensor| (tensor.name.clone(), tensor)).collect();
        inputs.retain(|input| !initializers.contains_key(&input.name));
        // Some exporters list an output twice.
        let mut listed = std::collections::HashSet::new();
        outputs.retain(|output| listed.insert(output.name.clone()));
        let mut producers = HashMap::new();
        for (index, node) in nodes.iter().enumerate() {
            for name in node.output.iter().filter(|name| !name.is_empty()) {
                ensure!(
                    producers.insert(name.clone(), index).is_none(),
                    "{} is damaged: two nodes compute '{name}'. Export it again",
                    file.path.display()
                );
            }
        }
        Ok(Self { header, nodes, initializers, inputs, outputs, value_info, producers })
    }

    /// A graph that only holds `node`.
    pub fn of_node(node: &NodeProto) -> Self {
        Self { nodes: vec![node.clone()], ..Self::default() }
    }

    /// The version of the standard operator set.
    pub fn opset(&self) -> i64 {
        let standard = self.header.opset_import.iter().find(|set| is_standard(&set.domain));
        // A model that names only `ai.onnx.ml` has no operator whose meaning depends on it.
        standard.map_or(13, |set| set.version)
    }

    /// The version of the operator set of another domain.
    pub fn version(&self, domain: &str) -> i64 {
        self.header
            .opset_import
            .iter()
            .find(|set| set.domain == domain)
            .map_or(1, |set| set.version)
    }

    pub fn producer(&self, name: &str) -> Option<&NodeProto> {
        self.producers.get(name).map(|&index| &self.nodes[index])
    }

    /// The stored tensor of this name: an initializer, or the value of a Constant node.
    pub fn constant(&self, name: &str) -> Option<&TensorProto> {
        self.initializers.get(name).or_else(|| {
            self.producer(name).filter(|node| node.op_type == "Constant")?.get_attr("value").ok()
        })
    }

    /// The indices of the nodes that `results` need, each after those that it reads from.
    pub fn running_order(&self, results: &[&str]) -> Result<Vec<usize>> {
        let producer = |name: &str| self.producers.get(name).copied();
        let sources = |node: usize| reads(&self.nodes[node]).into_iter().filter_map(producer);
        let mut needed = HashSet::new();
        let mut pending: Vec<usize> = results.iter().copied().filter_map(producer).collect();
        while let Some(node) = pending.pop() {
            if needed.insert(node) {
                pending.extend(sources(node));
            }
        }
        // The file's order is kept where it is valid. Some converters do not sort their nodes.
        let mut stack: Vec<_> =
            (0..self.nodes.len()).filter(|node| needed.contains(node)).collect();
        stack.reverse();
        let (mut order, mut waiting) = (Vec::new(), HashSet::new());
        while let Some(&node) = stack.last() {
            match sources(node).find(|source| needed.contains(source)) {
                Some(source) if waiting.contains(&source) => {
                    bail!("the graph is damaged: {} depends on itself", label(&self.nodes[node]))
                }
                Some(source) => {
                    waiting.insert(node);
                    stack.push(source);
                }
                None => {
                    stack.pop();
                    order.extend(needed.take(&node));
                }
            }
        }
        Ok(order)
    }
}

pub fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

/// The tensors that a node reads, those that its branches or its body read included.
pub fn reads(node: &NodeProto) -> Vec<&str> {
    let nested = subgraphs(node).flat_map(|graph| {
        let outputs = graph.output.iter().map(|output| output.name.as_str());
        graph.node.iter().flat_map(reads).chain(outputs)
    });
    node.input.iter().map(String::as_str).filter(|name| !name.is_empty()).chain(nested).collect()
}

pub fn subgraphs(node: &NodeProto) -> impl Iterator<Item = &GraphProto> {
    node.attribute.iter().filter_map(|attribute| attribute.g.as_ref())
}

/// The name of a node's input, unless the node leaves it out.
pub fn optional_input(node: &NodeProto, position: usize) -> Option<&str> {
    node.input.get(position).map(String::as_str).filter(|name| !name.is_empty())
}

/// The name of a node's first output.
pub fn result(node: &NodeProto) -> &str {
    node.output.first().map_or("", String::as_str)
}

/// How a message names a node.
pub fn label(node: &NodeProto) -> String {
    let output = node.output.iter().find(|name| !name.is_empty()).map_or("", String::as_str);
    format!("the {} node that computes '{output}'", node.op_type)
}

/// An axis that may count from the end.
pub fn axis(axis: i64, rank: usize) -> Result<usize> {
    let from_start = usize::try_from(if axis < 0 { axis + rank as i64 } else { axis });
    (from_start.ok().filter(|&axis| axis < rank))
        .with_context(|| format!("a tensor of rank {rank} has no axis {axis}"))
}

/// Stands for the name of an open axis that has none.
pub const UNNAMED_AXIS: &str = "?";

/// The type and shape that a file declares for an input or output.
pub struct Declared {
    /// `None` for a sequence or a map.
    pub data_type: Option<DataType>,
    /// An open axis is `Err`, with its name.
    pub shape: Option<Vec<Result<usize, String>>>,
}

impl Declared {
    pub fn of(info: &ValueInfoProto) -> Self {
        let Some(type_proto::Value::TensorType(tensor)) =
            info.r#type.as_ref().and_then(|declared| declared.value.as_ref())
        else {
            return Self { data_type: None, shape: None };
        };
        let shape = tensor.shape.as_ref().map(|shape| {
            let sizes = shape.dim.iter().map(|size| match &size.value {
                Some(dimension::Value::DimValue(size @ 1..)) => {
                    Ok(usize::try_from(*size).unwrap_or(usize::MAX))
                }
                Some(dimension::Value::DimParam(name)) if !name.is_empty() => Err(name.clone()),
                _ => Err(UNNAMED_AXIS.into()),
            });
            sizes.collect()
        });
        Self { data_type: DataType::try_from(tensor.elem_type).ok(), shape }
    }

    /// The element type as NumPy spells it.
    pub fn type_name(&self) -> String {
        match self.data_type {
            Some(data_type) => type_name(data_type as i32),
            None => "sequence or map".into(),
        }
    }
}

/// The element type of this number, as NumPy spells it.
pub fn type_name(number: i32) -> String {
    match DataType::try_from(number) {
        Ok(DataType::Float) => "float32".into(),
        Ok(DataType::Double) => "float64".into(),
        Ok(other) => other.as_str_name().to_lowercase(),
        Err(_) => format!("number {number}"),
    }
}
