//! Finds a graph's inputs, its scores and its predicted labels, and settles the inputs' shapes.

use anyhow::{Result, ensure};
use boardcheck_settings::{INPUT_NAME, INPUT_SHAPE};
use itertools::Itertools;
use tract_tflite::tflite::{BuiltinOperator as Code, TensorType};

use super::declared::Declared;
use super::graph::Graph;
use super::labels::ranking_behind;
use crate::model::{TensorOptions, choice};

/// The tensors that an inference is given, and those that it gives.
pub struct Interface {
    /// Those that the output needs, in the graph's order. Never empty.
    pub inputs: Vec<usize>,
    pub scores: usize,
    /// The class indices that the model itself finds in the scores.
    pub labels: Option<usize>,
    /// The places of the first input and the output in the graph's lists, which metadata goes by.
    pub positions: [usize; 2],
}

impl Interface {
    pub fn find(graph: &Graph, options: &TensorOptions) -> Result<Self> {
        let holds_scores = |&index: &usize| !holds_indices(&graph.tensors[index]);
        // Some exporters list an output twice.
        let distinct = || (0..graph.outputs.len()).unique_by(|&place| graph.outputs[place]);
        let mut candidates =
            distinct().filter(|&at| holds_scores(&graph.outputs[at])).collect_vec();
        if candidates.is_empty() {
            candidates = distinct().collect();
        }
        let wanted = options.output_name.as_deref();
        let output = choice::output(&names(graph, &graph.outputs, wanted), wanted, &candidates)?;

        let chosen = graph.outputs[output];
        let (scores, labels) = match scores_behind(graph, chosen) {
            // The scores say more than the label, unless the user asks for it.
            Some(scores) if wanted.is_none() && !graph.inputs.contains(&scores) => {
                (scores, Some(chosen))
            }
            _ => {
                let mut outputs = graph.outputs.iter().copied();
                (chosen, outputs.find(|&other| scores_behind(graph, other) == Some(chosen)))
            }
        };
        let inputs = needed_inputs(graph, scores, options.input_name.as_deref())?;
        let positions = [inputs[0], output];
        let inputs = inputs.into_iter().map(|position| graph.inputs[position]).collect();
        Ok(Self { inputs, scores, labels, positions })
    }

    /// The inputs' shapes. `--input-shape` is for each input that it fits.
    pub fn input_shapes(&self, graph: &Graph, options: &TensorOptions) -> Result<Vec<Vec<usize>>> {
        let inputs = self.inputs.iter().map(|&index| &graph.tensors[index]).collect_vec();
        let given = options.input_shape.as_deref();
        if let Some(given) = given {
            let declared = |input: &&Declared| {
                format!("the input '{}' has the shape [{}]", input.name, written_shape(input))
            };
            ensure!(
                inputs.iter().any(|input| fits(input, given)),
                "{}, and {INPUT_SHAPE} gives {given:?}: give every axis, and change only the open ones",
                inputs.iter().map(declared).join(", ")
            );
        }
        let batch = given.and_then(|given| given.first().copied()).or(options.batch).unwrap_or(1);
        let shape = |input| match given {
            Some(given) if fits(input, given) => Ok(given.to_vec()),
            _ => stored_shape(input, batch),
        };
        inputs.into_iter().map(shape).collect()
    }
}

/// The places in the graph's list of the inputs that `output` depends on, or of the chosen one.
fn needed_inputs(graph: &Graph, output: usize, chosen: Option<&str>) -> Result<Vec<usize>> {
    let nodes = graph.ancestors(&[output]);
    let mut is_read = vec![false; graph.tensors.len()];
    is_read[output] = true;
    nodes.iter().flat_map(|node| node.inputs.iter().flatten()).for_each(|&at| is_read[at] = true);
    let needed = graph.inputs.iter().positions(|&index| is_read[index]).collect_vec();
    let names = names(graph, &graph.inputs, chosen);
    if chosen.is_none() && !names.is_empty() {
        return Ok(if needed.is_empty() { vec![0] } else { needed });
    }
    let input = choice::input(&names, chosen)?;
    let others = needed.iter().filter(|&&other| other != input).map(|&at| names[at]).join("', '");
    ensure!(
        others.is_empty(),
        "the output also depends on the input '{others}': leave out {INPUT_NAME} to feed them all"
    );
    Ok(vec![input])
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
fn scores_behind(graph: &Graph, tensor: usize) -> Option<usize> {
    let ranking = ranking_behind(graph, tensor).filter(|node| node.code == Code::ARG_MAX)?;
    (*ranking.inputs.first()?).filter(|_| holds_indices(&graph.tensors[tensor]))
}

fn fits(input: &Declared, given: &[usize]) -> bool {
    let open = input.open_shape();
    given.len() == open.len()
        && open.iter().zip(given).all(|(side, &given)| side.unwrap_or(given) == given)
}

fn written_shape(input: &Declared) -> String {
    let side = |side: Option<usize>| side.map_or("?".into(), |side| side.to_string());
    input.open_shape().into_iter().map(side).join(", ")
}

/// The file stores a 1 for a size that it leaves open.
fn stored_shape(input: &Declared, batch: usize) -> Result<Vec<usize>> {
    let (mut shape, open) = (input.shape.clone(), input.open_shape());
    ensure!(
        open.iter().zip(&shape).skip(1).all(|(open, &stored)| open.is_some() || stored > 1),
        "the input '{}' has the shape [{}], which leaves sizes open: give them all with {INPUT_SHAPE}",
        input.name,
        written_shape(input)
    );
    if let Some(None) = open.first() {
        shape[0] = batch;
    }
    Ok(shape)
}
