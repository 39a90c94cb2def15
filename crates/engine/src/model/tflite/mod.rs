//! Reads TFLite files.

pub mod align;
mod batch;
mod binary;
pub mod custom_options;
pub mod declared;
pub mod external;
pub mod graph;
pub mod io;
mod labels;
pub mod metadata;
mod quantization;
mod sparse;
pub mod table;

use anyhow::{Context, Result};

use self::align::align;
pub use self::batch::with_fixed_batch;
pub use self::binary::single_score;
use self::graph::Graph;
pub use self::labels::label_classes;
use crate::model::{Description, Metadata, ModelFile, Port};

pub fn describe(file: &ModelFile) -> Result<Description> {
    let bytes = align(&file.bytes);
    let graphs = Graph::read_all(&bytes)?;
    let graph = &graphs[0];
    let port = |&index: &usize| {
        let tensor = &graph.tensors[index];
        Port {
            name: tensor.name.clone(),
            element_type: tensor.type_name(),
            shape: tensor.open_shape(),
            quantization: tensor.quantization(),
        }
    };
    let mut description = Description {
        inputs: graph.inputs.iter().map(port).collect(),
        outputs: graph.outputs.iter().map(port).collect(),
        ..Description::default()
    };
    for node in graphs.iter().flat_map(|graph| &graph.nodes) {
        *description.operators.entry(node.operator.clone()).or_default() += 1;
    }
    let tensors = graphs.iter().flat_map(|graph| &graph.tensors);
    for constant in tensors.filter(|tensor| tensor.is_constant()) {
        let elements = constant.shape.iter().map(|&side| side as u64).fold(1, u64::saturating_mul);
        description.parameters = description.parameters.saturating_add(elements);
    }
    let runtime = graph.entry("min_runtime_version").and_then(|bytes| str::from_utf8(bytes).ok());
    let properties = [("description", graph.model.description()), ("minimum runtime", runtime)];
    for (name, text) in properties.into_iter().chain(metadata::properties(graph)) {
        if let Some(text) =
            text.map(|text| text.trim_end_matches('\0')).filter(|text| !text.is_empty())
        {
            description.properties.insert(name.into(), text.into());
        }
    }
    description.properties.extend(metadata::settings(graph, &file.bytes));
    for (index, name) in graph.signature() {
        let key = format!("signature name of {}", graph.tensors[index].name);
        description.properties.insert(key, name.into());
    }
    Ok(description)
}

/// What the file says about the input and the output at `positions`.
pub fn metadata(file: &ModelFile, positions: [usize; 2]) -> Result<Metadata> {
    metadata::read(&Graph::read(&align(&file.bytes))?, &file.bytes, positions)
        .context("the model's metadata is damaged")
}

/// The name of the tensor that the signature calls `alias`, unless a tensor has that name itself.
pub fn tensor_name(file: &ModelFile, alias: &str) -> Option<String> {
    let bytes = align(&file.bytes);
    let graph = Graph::read(&bytes).ok()?;
    let mut ports = graph.inputs.iter().chain(&graph.outputs);
    let is_own = ports.any(|&index| graph.tensors[index].name == alias);
    let (index, _) = graph.signature().into_iter().find(|&(_, name)| name == alias && !is_own)?;
    Some(graph.tensors[index].name.clone())
}
