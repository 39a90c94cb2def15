//! What an ONNX file says about its own use.

use anyhow::Result;

use super::graph::Graph;
use super::interface::Output;
use super::labels::find_classes;
use crate::model::{Metadata, ModelFile};

/// What the file says about its inputs and its scores. It need not be able to run.
pub fn metadata(file: &ModelFile) -> Result<Metadata> {
    let graph = Graph::decode(file)?;
    let classes = match Output::find(&graph, file, None) {
        Ok(output) => output.classes,
        // There are several outputs to choose from.
        Err(_) => find_classes(&graph, file),
    };
    Ok(Metadata { class_values: classes, ..properties(&graph) })
}

/// What the exporter has attached to the model as keys and values.
pub fn properties(graph: &Graph) -> Metadata {
    Metadata { normalization: pixel_range(graph), ..Metadata::default() }
}

fn property<'a>(graph: &'a Graph, key: &str) -> Option<&'a str> {
    let mut entries = graph.header.metadata_props.iter();
    entries.find(|entry| entry.key.eq_ignore_ascii_case(key)).map(|entry| entry.value.as_str())
}

/// The mean and the deviation that bring pixels into the range that ONNX's image metadata names.
fn pixel_range(graph: &Graph) -> Option<(Vec<f32>, Vec<f32>)> {
    let (mean, deviation) = match &*property(graph, "Image.NominalPixelRange")?.to_lowercase() {
        "nominalrange_0_255" => (0.0, 1.0),
        "normalized_0_1" => (0.0, 255.0),
        "normalized_1_1" => (127.5, 127.5),
        _ => return None,
    };
    Some((vec![mean], vec![deviation]))
}
