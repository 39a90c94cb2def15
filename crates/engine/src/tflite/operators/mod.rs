//! The operators that we run, and the check of a model against them.

mod activation;
mod binary;
mod bounds;
mod convert;
mod convolution;
mod division;
mod elementwise;
mod filter;
mod gather;
mod layout;
mod logic;
mod lstm;
mod product;
mod rank;
mod reduce;
mod resample;
mod sequence;
mod slice;
mod spectrum;
mod svdf;
mod table;
mod weighted;
mod window;

use anyhow::{Result, bail, ensure};
use boardcheck_settings::{COMPUTE, Setting};
use itertools::Itertools;
use tract_tflite::tflite::{BuiltinOperator as Code, TensorType};

pub use self::bounds::Bounds;
use super::context::{OpContext, Value};
use crate::model::tflite::graph::{Graph, Node};

/// Computes the output that the context stands for.
pub type Import = fn(&mut OpContext) -> Result<Value>;

/// `None` for an operator that calls subgraphs or works on variables, in a model that passed [`check`].
pub fn importer(node: &Node) -> Option<Import> {
    table::find(node).map(|entry| entry.import)
}

/// Fails with a list of everything among `nodes` that we cannot run.
pub fn check(nodes: &[(&Graph, &Node)]) -> Result<()> {
    for (_, node) in nodes {
        let (chip, compiler) = match node.operator.as_str() {
            "edgetpu-custom-op" => ("the Edge TPU", "edgetpu"),
            "ethos-u" => ("an Ethos-U", "vela"),
            _ => continue,
        };
        const COMPILE: Setting = Setting::named("compile");
        bail!(
            "the model is compiled for {chip}, and only that chip can run it: name its delegate \
             with {COMPUTE} litert:DELEGATE.so. To hold the chip to the engine, give the model from \
             before that compilation, and add {COMPILE} {compiler}"
        );
    }
    let refused = nodes.iter().filter_map(|(graph, node)| obstacle(graph, node));
    let refused = refused.sorted().dedup().join(", ");
    ensure!(
        refused.is_empty(),
        "the model has unsupported operators: {refused}. Convert it without them \
         (docs/tflite.md lists what runs)"
    );
    Ok(())
}

/// The name of an operator that we cannot run, with the element type or the version if that is why.
fn obstacle(graph: &Graph, node: &Node) -> Option<String> {
    let (types, newest) = match table::find(node) {
        Some(entry) => (Some(entry.types), entry.newest_version),
        None if table::CONTROL.contains(&node.code) => (None, 1),
        None => return Some(node.operator.clone()),
    };
    let mut tensors =
        node.inputs.iter().flatten().chain(&node.outputs).map(|&index| &graph.tensors[index]);
    let first = tensors
        .clone()
        .next()
        .filter(|first| types.is_some_and(|types| !types.contains(&first.kind)));
    match first.or_else(|| tensors.find(|tensor| tensor.datum_type().is_err())) {
        Some(tensor) => Some(format!("{} ({})", node.operator, tensor.type_name())),
        None => {
            (node.version > newest).then(|| format!("{} (version {})", node.operator, node.version))
        }
    }
}

/// Whether `node` rounds floats to integers, so that their last bits can change its result by a step.
pub fn rounds_floats(graph: &Graph, node: &Node) -> bool {
    let mut inputs = node.inputs.iter().flatten().map(|&index| (index, &graph.tensors[index]));
    let Some((first, x)) = inputs.next() else { return false };
    x.kind == TensorType::FLOAT32
        && match node.code {
            Code::QUANTIZE | Code::FAKE_QUANT => graph.index != 0 || !graph.inputs.contains(&first),
            _ => inputs.any(|(_, weights)| weights.byte_kind().is_some()),
        }
}
