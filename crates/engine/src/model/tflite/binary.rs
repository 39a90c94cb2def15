//! Tells whether a single score decides between two classes.

use anyhow::Result;
use tract_tflite::tflite::BuiltinOperator as Code;

use super::align::align;
use super::graph::Graph;
use crate::model::{ModelFile, SingleScore};

const KEEPING_VALUES: [Code; 6] = [
    Code::DEQUANTIZE,
    Code::EXPAND_DIMS,
    Code::QUANTIZE,
    Code::RESHAPE,
    Code::SQUEEZE,
    Code::STRIDED_SLICE,
];

pub fn single_score(file: &ModelFile, output: &str) -> Result<Option<SingleScore>> {
    let bytes = align(&file.bytes);
    let graph = Graph::read(&bytes)?;
    let mut tensor = graph.outputs.iter().copied().find(|&at| graph.tensors[at].name == output);
    for node in graph.nodes.iter().rev() {
        if tensor.is_some_and(|tensor| node.outputs.contains(&tensor)) {
            if !KEEPING_VALUES.contains(&node.code) {
                return Ok((node.code == Code::LOGISTIC).then_some(SingleScore::Probability));
            }
            tensor = node.inputs.first().copied().flatten();
        }
    }
    Ok(None)
}
