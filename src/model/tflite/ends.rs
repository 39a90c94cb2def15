//! Finds a graph's input, its scores and its predicted labels, and settles the input's shape.

use anyhow::{Result, ensure};
use itertools::Itertools;
use tract_tflite::tflite::{BuiltinOperator as Code, TensorType};

use super::declared::Declared;
use super::graph::Graph;
use crate::model::{TensorOptions, choice};

/// The tensors that a run gives and takes.
pub struct Ends {
    pub input: usize,
    pub scores: usize,
    /// The class indices that the model itself finds in the scores.
    pub labels: Option<usize>,
    /// The places of the chosen input and output in the graph's lists, which metadata goes by.
    pub positions: [usize; 2],
}

impl Ends {
    pub fn find(graph: &Graph, options: &TensorOptions) -> Result<Self> {
        let wanted = options.input_name.as_deref();
        let input = choice::input(&names(graph, &graph.inputs, wanted), wanted)?;
        let holds_scores = |&index: &usize| !holds_indices(&graph.tensors[index]);
        let candidates = graph.outputs.iter().positions(holds_scores).collect_vec();
        let wanted = options.output_name.as_deref();
        let output = choice::output(&names(graph, &graph.outputs, wanted), wanted, &candidates)?;

        let chosen = graph.outputs[output];
        let (scores, labels) = match scores_behind(graph, chosen) {
            Some(scores) => (scores, Some(chosen)),
            None => {
                let mut outputs = graph.outputs.iter().copied();
                (chosen, outputs.find(|&other| scores_behind(graph, other) == Some(chosen)))
            }
        };
        Ok(Self { input: graph.inputs[input], scores, labels, positions: [input, output] })
    }
}

/// The names to choose among: the signature's, unless the user wants one of the tensors' own.
fn names<'a>(graph: &'a Graph, tensors: &[usize], wanted: Option<&str>) -> Vec<&'a str> {
    let own = |index: &usize| graph.tensors[*index].name.as_str();
    if tensors.iter().any(|index| Some(own(index)) == wanted) {
        return tensors.iter().map(own).collect();
    }
    let signature = graph.signature();
    tensors.iter().map(|index| signature.get(index).copied().unwrap_or(own(index))).collect()
}

fn holds_indices(tensor: &Declared) -> bool {
    matches!(tensor.kind, TensorType::INT32 | TensorType::INT64)
}

/// The input of the ARG_MAX whose result `tensor` holds.
fn scores_behind(graph: &Graph, mut tensor: usize) -> Option<usize> {
    if !holds_indices(&graph.tensors[tensor]) {
        return None;
    }
    for node in graph.nodes.iter().rev() {
        if node.outputs.contains(&tensor) {
            tensor = (*node.inputs.first()?)?;
            match node.code {
                Code::ARG_MAX => return Some(tensor),
                Code::CAST | Code::RESHAPE | Code::SQUEEZE | Code::EXPAND_DIMS => {}
                _ => break,
            }
        }
    }
    None
}

/// The input's shape. The file stores a 1 for a size that it leaves open.
pub fn input_shape(input: &Declared, options: &TensorOptions) -> Result<Vec<usize>> {
    let (name, open) = (&input.name, input.open_shape());
    let written =
        open.iter().map(|side| side.map_or("?".into(), |side| side.to_string())).join(", ");
    if let Some(given) = &options.input_shape {
        ensure!(
            given.len() == open.len()
                && open.iter().zip(given).all(|(side, &given)| side.unwrap_or(given) == given),
            "the input '{name}' has the shape [{written}], and --input-shape gives {given:?}: \
             give every axis, and change only the open ones"
        );
        return Ok(given.clone());
    }
    let mut shape = input.shape.clone();
    ensure!(
        open.iter().zip(&shape).skip(1).all(|(open, &stored)| open.is_some() || stored > 1),
        "the input '{name}' has the shape [{written}], which leaves sizes open: give them all with --input-shape"
    );
    if let Some(None) = open.first() {
        shape[0] = options.batch.unwrap_or(1);
    }
    Ok(shape)
}
