//! Turns the part of a TFLite graph that the chosen output needs into a tract graph.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use boardcheck_settings::{CLASS_NAMES, NORMALIZE};
use itertools::Itertools;
use tract_onnx::tract_core::internal::OutletId;

use super::builder::{Builder, Value};
use super::operators;
use super::walk::{Walk, callees};
use crate::imported::Imported;
use crate::limits;
use crate::model::tflite::align::align;
use crate::model::tflite::external::ExternalWeights;
use crate::model::tflite::graph::{Graph, Node};
use crate::model::tflite::io::Interface;
use crate::model::tflite::metadata;
use crate::model::{Intermediate, Metadata, ModelFile, ModelInfo, TensorOptions};
use crate::ops::folding::Allowance;
use crate::tensor::TensorInfo;

pub fn import(file: &ModelFile, options: &TensorOptions) -> Result<Imported> {
    let bytes = align(&file.bytes);
    let mut graphs = Graph::read_all(&bytes)?;
    let external = ExternalWeights::read(&graphs[0], &file.path)?;
    graphs.iter_mut().try_for_each(|graph| external.attach(graph))?;
    let graph = &graphs[0];
    let interface = Interface::find(graph, options)?;
    let nodes = graph.ancestors(&[interface.labels.unwrap_or(interface.scores)]);
    let allowance = Allowance::of(file, &file.external_files()?);
    let mut builder = build(&graphs, &nodes, &interface, options, allowance)?;
    builder.model.outputs = builder.variables.states()?;

    let value = |index: usize| {
        let value = builder.values.get(&index);
        value.with_context(|| format!("no operator computes '{}'", graph.tensors[index].name))
    };
    let info = |index: usize| -> Result<_> {
        let (declared, value) = (&graph.tensors[index], value(index)?);
        ensure!(
            declared.is_plain() && value.length() > 0,
            "'{}' holds {} {:?}, which is not supported in an input or an output",
            declared.name,
            declared.type_name(),
            value.shape
        );
        Ok(TensorInfo {
            name: declared.name.clone(),
            element_type: declared.type_name().parse()?,
            shape: value.shape.clone(),
            quantization: declared.quantization(),
        })
    };
    let inputs: Vec<_> = interface.inputs.iter().copied().map(info).try_collect()?;
    let output = info(interface.scores)?;
    let labels = interface.labels.map(value).transpose()?;
    let batch = match (&inputs[0].shape[..], &output.shape[..]) {
        (&[cases, _, ..], &[rows, ..]) if cases == rows => cases,
        (&[cases, _, ..], _) if graph.tensors[interface.inputs[0]].open_shape()[0].is_none() => {
            ensure!(
                cases == 1,
                "the model gives no row of scores for each of {cases} cases: run one at a time"
            );
            1
        }
        _ => 1,
    };

    let mut notes = builder.notes();
    let metadata =
        metadata::read(graph, &file.bytes, interface.positions).unwrap_or_else(|error| {
            notes.push(format!(
                "the model's metadata is ignored ({error:#}): give {CLASS_NAMES} and {NORMALIZE} instead"
            ));
            Metadata::default()
        });
    let layers = if options.trace { layers(graph, &nodes, &builder.values) } else { Vec::new() };
    let (layers, layer_outlets) = layers.into_iter().unzip();
    let is_stateful = !builder.model.outputs.is_empty();
    Ok(Imported {
        info: ModelInfo { inputs, output, batch, metadata, layers, is_stateful, notes },
        output_outlet: value(interface.scores)?.outlet,
        // An ARG_MAX along another axis than the classes' names no class.
        label_outlet: labels.filter(|labels| labels.length() == batch).map(|labels| labels.outlet),
        layer_outlets,
        body_bytes: builder.body_bytes.unwrap_or_default(),
        graph: builder.model,
    })
}

fn build<'a>(
    graphs: &'a [Graph<'a>],
    nodes: &[&'a Node<'a>],
    interface: &Interface,
    options: &TensorOptions,
    allowance: Allowance,
) -> Result<Builder> {
    let main = &graphs[0];
    let called = callees(graphs, nodes, |_| true).into_iter();
    let called = called.flat_map(|graph| graph.nodes.iter().map(move |node| (graph, node)));
    let all = nodes.iter().map(|&node| (main, node)).chain(called).collect_vec();
    ensure!(
        all.iter().map(|(_, node)| node.outputs.len()).sum::<usize>() <= limits::OPERATORS,
        "the model has more operators than the limit of {}",
        limits::OPERATORS
    );
    operators::check(&all)?;

    let mut builder = Builder::default();
    builder.allowance = allowance;
    builder.body_bytes = options.trace.then(HashMap::new);
    builder.exact_floats = all.iter().any(|(graph, node)| operators::rounds_floats(graph, node));
    for (&index, shape) in interface.inputs.iter().zip(interface.input_shapes(main, options)?) {
        let declared = &main.tensors[index];
        let value = builder.source(&declared.name, declared.datum_type()?, &shape)?;
        builder.define(index, value)?;
    }
    let mut walk = Walk::new(graphs, builder);
    walk.run(main, nodes)?;
    Ok(walk.builder)
}

/// The tensors that depend on the input.
fn layers(
    graph: &Graph,
    nodes: &[&Node],
    values: &HashMap<usize, Value>,
) -> Vec<(Intermediate, OutletId)> {
    let (mut layers, mut positions) = (Vec::new(), HashMap::new());
    for node in nodes {
        for index in &node.outputs {
            let (declared, value) = (&graph.tensors[*index], &values[index]);
            if value.constant.is_some() || !declared.is_plain() {
                continue;
            }
            let inputs =
                node.inputs.iter().flatten().filter_map(|input| positions.get(input).copied());
            let layer = Intermediate {
                name: declared.name.clone(),
                operator: node.operator.clone(),
                inputs: inputs.unique().collect(),
                shape: value.shape.clone(),
                quantization: declared.quantization(),
            };
            positions.insert(*index, layers.len());
            layers.push((layer, value.outlet));
        }
    }
    layers
}
