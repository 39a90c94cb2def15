//! Imports ONNX models.
//!
//! The importer takes one node at a time, with every shape known. It folds quantized groups,
//! convolutions, pooling and scikit-learn's operators into operators of our own, and hands each
//! other node to tract's loader.

mod bounds;
mod coding;
#[cfg(test)]
mod conformance;
mod control;
mod delegate;
mod dispatch;
mod fallible;
mod importer;
mod layers;
mod layout;
mod lookahead;
mod operators;
mod support;
#[cfg(test)]
mod tests;
mod value;

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use tract_onnx::Onnx;
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::{NodeProto, ValueInfoProto};
use tract_onnx::prelude::{DatumType, Tensor, TypedFact};

use self::importer::Importer;
pub use self::support::check as check_support;
use self::value::{Value, Wire};
use super::convert::element_type;
use super::imported::Imported;
use crate::model::onnx::graph::{self, Declared, Graph};
use crate::model::onnx::interface::Interface;
use crate::model::onnx::shapes::input_shapes;
use crate::model::onnx::steps::{self, Step};
use crate::model::onnx::{metadata, weights};
use crate::model::{Metadata, ModelFile, ModelInfo, TensorOptions};
use crate::ops::folding::Allowance;
use crate::tensor::{TensorInfo, byte_size};

pub fn import(file: &ModelFile, options: &TensorOptions) -> Result<Imported> {
    let graph = &Graph::decode(file)?;
    let data_files = &weights::data_files(graph, &file.path)?;
    let interface = &Interface::find(graph, file, options)?;
    let order = graph.running_order(&interface.output.results())?;
    let loader = &tract_onnx::onnx();
    support::check(graph, order.iter().map(|&node| &graph.nodes[node]))?;
    let mut steps = Vec::new();
    for node in order {
        steps
            .extend(steps::of_node(graph, node).with_context(|| graph::label(&graph.nodes[node]))?);
    }

    let prepared = Prepared { file, data_files, options, graph, interface, loader, steps: &steps };
    let shapes = |batch| input_shapes(&interface.inputs, options.input_shape.as_deref(), batch);
    let (single, batched) = (shapes(1)?, shapes(options.batch.unwrap_or(1).max(1))?);
    // Some graphs declare an open batch and yet work on one case only.
    if batched != single
        && let Ok(imported) = prepared.import(&batched)
        && Some(&imported.info.batch) == batched[0].first()
    {
        return Ok(imported);
    }
    prepared.import(&single)
}

/// The outputs of `node` for these `inputs`, computed at once and in the inputs' own types.
pub fn run_node(
    node: &NodeProto,
    opset: i64,
    inputs: Vec<(&str, Arc<Tensor>)>,
) -> Result<Vec<Arc<Tensor>>> {
    let (graph, loader) = (Graph::of_node(node), tract_onnx::onnx());
    let steps = [Step { node: Cow::Borrowed(node), origin: 0, opset, bodies: Vec::new() }];
    let mut importer = Importer::new(&graph, Path::new(""), &steps, &loader);
    importer.allowance = Allowance::unlimited();
    importer.values.extend(inputs.into_iter().map(|(name, value)| (name, Value::Constant(value))));
    let outputs = node.output.iter().map(String::as_str).filter(|name| !name.is_empty());
    importer.import(&outputs.clone().collect_vec())?;
    outputs.map(|name| importer.value(name)?.constant()?.context("it has no result")).collect()
}

/// All that an import needs but the inputs' shapes.
struct Prepared<'a> {
    file: &'a ModelFile,
    data_files: &'a [PathBuf],
    options: &'a TensorOptions,
    graph: &'a Graph,
    interface: &'a Interface<'a>,
    loader: &'a Onnx,
    steps: &'a [Step<'a>],
}

impl Prepared<'_> {
    fn import(&self, shapes: &[Vec<usize>]) -> Result<Imported> {
        let Interface { inputs, output } = self.interface;
        let mut importer = Importer::new(self.graph, &self.file.path, self.steps, self.loader);
        importer.allowance = Allowance::of(self.file, self.data_files);
        importer.body_peak = self.options.trace.then_some(0);
        let (first_input, fed) = (inputs[0], inputs.iter().zip(shapes));
        let fed: Vec<_> =
            fed.map(|(input, shape)| add_input(&mut importer, input, shape)).try_collect()?;
        importer.import(&output.results())?;

        let scores = result(&mut importer, output.scores)?;
        let batch = match scores.shape.first() {
            Some(rows @ 1..)
                if shapes.iter().all(|shape| shape.first() == Some(rows))
                    && shapes.iter().any(|shape| shape.len() > 1) =>
            {
                *rows
            }
            _ => 1,
        };
        let width = scores.shape.iter().product::<usize>() / batch;
        // One score can decide between two classes.
        let fits = |classes: &Vec<String>| output.gives_labels || classes.len() == width.max(2);
        let classes = output.classes.clone().filter(fits);
        let labels = output.labels.map(|name| result(&mut importer, name)).transpose()?;
        let labels = labels.filter(|labels| {
            labels.shape.iter().product::<usize>() == batch
                && classes == output.classes
                && (width > 1 || classes.is_some())
        });
        let layers = if self.options.trace { importer.layers()? } else { Vec::new() };
        let (layers, layer_outlets) = layers.into_iter().unzip();
        let inputs = inputs.iter().zip(fed).map(|(input, wire)| {
            let quantization = importer.readings.get(&wire.outlet).copied();
            info(&input.name, &Wire { quantization, ..wire })
        });
        let attached = metadata::attached(self.graph, &self.file.path, first_input);
        let class_names = attached.class_names.clone().filter(fits);
        Ok(Imported {
            info: ModelInfo {
                inputs: inputs.try_collect()?,
                output: info(output.name, &scores)?,
                batch,
                metadata: Metadata { class_names, class_values: classes, ..attached },
                layers,
                is_stateful: false,
                notes: importer.notes,
            },
            output_outlet: scores.outlet,
            label_outlet: labels.map(|labels| labels.outlet),
            layer_outlets,
            body_bytes: importer.body_bytes,
            graph: importer.model,
        })
    }
}

/// Adds a tensor that the caller fills, in a wider type if the caller has none like the file's.
fn add_input<'a>(
    importer: &mut Importer<'a>,
    input: &'a ValueInfoProto,
    shape: &[usize],
) -> Result<Wire> {
    let (name, declared) = (&input.name, Declared::of(input));
    let meant = declared.data_type.and_then(|data_type| DatumType::try_from(data_type).ok());
    let (meant, given) = match meant {
        Some(DatumType::Bool) => (DatumType::Bool, DatumType::U8),
        Some(meant) if element_type(meant).is_ok() => (meant, meant),
        Some(DatumType::F16) => {
            let note = format!("the input '{name}' is float16, so its values are rounded to that");
            importer.notes.push(note);
            (DatumType::F16, DatumType::F32)
        }
        _ => bail!(
            "the input '{name}' has the type {}, which test cases cannot fill: \
             export the model with an input of float32, float64, uint8, int8, int32 or int64",
            declared.type_name()
        ),
    };
    byte_size(shape, given.size_of())?;
    let outlet = importer.model.add_source(name, TypedFact::dt_shape(given, shape))?;
    let fed = Wire::plain(outlet, given, shape);
    let value = importer.cast(&fed, meant)?;
    let value = importer.widened(Value::Computed(value))?;
    let read_as = value.wire().map_or(outlet, |wire| wire.outlet);
    importer.values.insert(name, value);
    let datum_type = if meant == DatumType::Bool { meant } else { given };
    Ok(Wire { outlet: read_as, datum_type, ..fed })
}

/// A tensor as the caller gets it: in the file's layout and shape, and of a type that we have.
fn result(importer: &mut Importer, name: &str) -> Result<Wire> {
    let value = importer.value(name)?;
    ensure!(!value.shape().contains(&0), "the output '{name}' holds no values");
    if value.wire().is_none() {
        importer.notes.push(format!("the output '{name}' does not depend on the model's input"));
    }
    let mut wire = importer.materialized(&value)?;
    let declared = importer.graph.outputs.iter().find(|output| output.name == name);
    if declared.is_some_and(|output| Declared::of(output).data_type == Some(DataType::Float16)) {
        wire = importer.cast(&wire, DatumType::F16)?;
    }
    if element_type(wire.datum_type).is_err() {
        let datum_type = if wire.datum_type.is_float() { DatumType::F32 } else { DatumType::I64 };
        wire = Wire { quantization: wire.quantization, ..importer.cast(&wire, datum_type)? };
    }
    Ok(wire)
}

fn info(name: &str, wire: &Wire) -> Result<TensorInfo> {
    Ok(TensorInfo {
        name: name.into(),
        element_type: element_type(wire.datum_type)?,
        shape: wire.shape.clone(),
        quantization: wire.quantization,
    })
}
