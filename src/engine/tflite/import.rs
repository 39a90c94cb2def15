//! Turns the part of a TFLite graph that the chosen output needs into a tract graph.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use tract_onnx::tract_core::internal::{OutletId, TypedFact};

use super::builder::{Builder, Value};
use super::context::OpContext;
use super::operators;
use crate::engine::convert::element_type;
use crate::engine::imported::Imported;
use crate::limits;
use crate::model::tflite::align::align;
use crate::model::tflite::graph::{Graph, Node};
use crate::model::tflite::io::Interface;
use crate::model::tflite::metadata;
use crate::model::{Intermediate, Metadata, ModelFile, ModelInfo, TensorOptions};
use crate::tensor::{TensorInfo, byte_size};

pub fn import(file: &ModelFile, options: &TensorOptions) -> Result<Imported> {
    let bytes = align(&file.bytes);
    let graph = Graph::read(&bytes)?;
    let interface = Interface::find(&graph, options)?;
    let nodes = graph.ancestors(&[interface.labels.unwrap_or(interface.scores)]);
    let builder = build(&graph, &nodes, &interface, options)?;
    let value = |index: usize| {
        let value = builder.values.get(&index);
        value.with_context(|| format!("no operator computes '{}'", graph.tensors[index].name))
    };
    let info = |index: usize| -> Result<_> {
        let (declared, value) = (&graph.tensors[index], value(index)?);
        Ok(TensorInfo {
            name: declared.name.clone(),
            element_type: element_type(value.datum_type)?,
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

    let mut notes = Vec::new();
    if builder.widened_weights {
        notes.push(
            "this dynamic-range model runs in float with its 8-bit weights widened. \
             LiteRT also rounds each layer's input, so its scores differ a little"
                .into(),
        );
    }
    let metadata = metadata::read(&graph, &file.bytes, interface.positions).unwrap_or_else(|error| {
        notes.push(format!(
            "the model's metadata is ignored ({error:#}): give --class-names and --normalize instead"
        ));
        Metadata::default()
    });
    let layers = if options.trace { layers(&graph, &nodes, &builder.values) } else { Vec::new() };
    let (layers, layer_outlets) = layers.into_iter().unzip();
    Ok(Imported {
        info: ModelInfo { inputs, output, batch, metadata, layers, is_stateful: false, notes },
        output_outlet: value(interface.scores)?.outlet,
        // An ARG_MAX along another axis than the classes' names no class.
        label_outlet: labels.filter(|labels| labels.length() == batch).map(|labels| labels.outlet),
        layer_outlets,
        graph: builder.model,
    })
}

fn build(
    graph: &Graph,
    nodes: &[&Node],
    interface: &Interface,
    options: &TensorOptions,
) -> Result<Builder> {
    ensure!(
        nodes.iter().map(|node| node.outputs.len()).sum::<usize>() <= limits::OPERATORS,
        "the model has more operators than the limit of {}",
        limits::OPERATORS
    );
    let importers = operators::importers(graph, nodes)?;
    let mut last_uses = HashMap::new();
    for (step, node) in nodes.iter().enumerate() {
        last_uses.extend(node.inputs.iter().flatten().map(|&index| (index, step)));
    }
    let mut builder = Builder::default();
    for (&index, shape) in interface.inputs.iter().zip(interface.input_shapes(graph, options)?) {
        let (declared, name) =
            (&graph.tensors[index], builder.node_name(&graph.tensors[index].name));
        let datum_type = declared.datum_type()?;
        ensure!(
            byte_size(&shape, datum_type.size_of())? > 0,
            "the input's shape {shape:?} is empty"
        );
        let outlet = builder.model.add_source(name, TypedFact::dt_shape(datum_type, &shape[..]))?;
        builder.define(index, Value { outlet, datum_type, shape, constant: None })?;
    }

    for (step, (node, import)) in nodes.iter().zip(importers).enumerate() {
        for (position, &index) in node.outputs.iter().enumerate() {
            let declared = &graph.tensors[index];
            let define = |builder: &mut Builder| {
                let value = import(&mut OpContext { graph, node, position, builder })?;
                ensure!(
                    value.datum_type == declared.datum_type()?,
                    "its inputs do not give the declared type, {}",
                    declared.type_name()
                );
                builder.define(index, value)
            };
            define(&mut builder).with_context(|| {
                format!("cannot run the {} that computes '{}'", node.operator, declared.name)
            })?;
        }
        let finished =
            node.inputs.iter().flatten().unique().filter(|index| last_uses[index] == step);
        finished.for_each(|&index| builder.release(index));
    }
    Ok(builder)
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
            if value.constant.is_some() || element_type(value.datum_type).is_err() {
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
