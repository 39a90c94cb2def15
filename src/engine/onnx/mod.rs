//! Imports ONNX models.
//!
//! The importer takes one node at a time, with every shape known. It folds quantized groups,
//! convolutions, pooling and scikit-learn's operators into operators of our own, and hands each
//! other node to tract's loader.

mod affine;
mod delegate;
mod dynamic;
mod elementwise;
mod importer;
mod layers;
mod layout;
mod linear;
mod logarithms;
mod lookahead;
mod movement;
mod pooling;
mod quantize;
mod support;
mod tabular;
#[cfg(test)]
mod tests;
mod trees;
mod value;
mod window;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use tract_onnx::Onnx;
use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::prelude::{DatumType, TypedFact};

use self::importer::Importer;
use self::value::{Value, Wire};
use super::convert::element_type;
use super::imported::Imported;
use crate::model::onnx::ends::Ends;
use crate::model::onnx::graph::{self, Declared, Graph};
use crate::model::onnx::steps::{self, Step};
use crate::model::onnx::weights;
use crate::model::{Metadata, ModelFile, ModelInfo, TensorOptions};
use crate::tensor::{TensorInfo, byte_size};

pub fn import(file: &ModelFile, options: &TensorOptions) -> Result<Imported> {
    let graph = &Graph::decode(file)?;
    weights::data_files(graph, &file.path)?;
    let ends = &Ends::find(graph, file, options)?;
    let order = graph.running_order(&ends.results())?;
    let loader = &tract_onnx::onnx();
    support::check(loader, order.iter().map(|&node| &graph.nodes[node]))?;
    let mut steps = Vec::new();
    for node in order {
        steps
            .extend(steps::of_node(graph, node).with_context(|| graph::label(&graph.nodes[node]))?);
    }

    let job = Job { file, options, graph, ends, loader, steps: &steps };
    let shape = |batch| ends.input_shape(options.input_shape.as_deref(), batch);
    let (single, batched) = (shape(1)?, shape(options.batch.unwrap_or(1).max(1))?);
    // Some graphs declare an open batch and yet work on one case only.
    if batched != single
        && let Ok(imported) = job.import(&batched)
        && imported.info.batch == batched[0]
    {
        return Ok(imported);
    }
    job.import(&single)
}

/// All that an import needs but the input's shape.
struct Job<'a> {
    file: &'a ModelFile,
    options: &'a TensorOptions,
    graph: &'a Graph,
    ends: &'a Ends<'a>,
    loader: &'a Onnx,
    steps: &'a [Step<'a>],
}

impl<'a> Job<'a> {
    fn import(&self, shape: &[usize]) -> Result<Imported> {
        let Self { ends, .. } = *self;
        let mut importer = Importer::new(self.graph, &self.file.path, self.steps, self.loader);
        let source = self.add_input(&mut importer, shape)?;
        importer.import(&ends.results())?;

        let scores = result(&mut importer, ends.scores)?;
        let batch = match (shape, scores.shape.first()) {
            ([cases, _, ..], Some(rows)) if cases == rows => *cases,
            _ => 1,
        };
        let width = scores.shape.iter().product::<usize>() / batch;
        // One score can decide between two classes.
        let classes = ends.classes.clone();
        let classes = classes.filter(|classes| ends.gives_labels || classes.len() == width.max(2));
        let labels = ends.labels.map(|name| result(&mut importer, name)).transpose()?;
        let labels = labels.filter(|labels| {
            labels.shape.iter().product::<usize>() == batch
                && classes == ends.classes
                && (width > 1 || classes.is_some())
        });
        let layers = if self.options.trace { importer.layers()? } else { Vec::new() };
        let quantization = importer.readings.get(&source.outlet).copied();
        let (layers, layer_outlets) = layers.into_iter().unzip();
        Ok(Imported {
            info: ModelInfo {
                inputs: vec![info(&ends.input.name, &Wire { quantization, ..source })?],
                output: info(ends.output, &scores)?,
                batch,
                metadata: Metadata { class_values: classes, ..Metadata::default() },
                layers,
                is_stateful: false,
                notes: importer.notes,
            },
            output_outlet: scores.outlet,
            label_outlet: labels.map(|labels| labels.outlet),
            layer_outlets,
            graph: importer.model,
        })
    }

    fn add_input(&self, importer: &mut Importer<'a>, shape: &[usize]) -> Result<Wire> {
        let (name, declared) = (&self.ends.input.name, Declared::of(self.ends.input));
        let meant = declared.data_type.and_then(|data_type| DatumType::try_from(data_type).ok());
        let (meant, given) = match meant {
            Some(DatumType::F16) => {
                importer.notes.push(format!(
                    "the input '{name}' is float16, so its values are rounded to that"
                ));
                (DatumType::F16, DatumType::F32)
            }
            Some(meant) if element_type(meant).is_ok() => (meant, meant),
            _ => bail!(
                "the input '{name}' has the type {}, which test cases cannot fill: \
                 export the model with an input of float32, float64, uint8, int8, int32 or int64",
                declared.type_name()
            ),
        };
        byte_size(shape, given.size_of())?;
        let source = Wire::plain(
            importer.model.add_source(name, TypedFact::dt_shape(given, shape))?,
            given,
            shape,
        );
        let input = importer.cast(&source, meant)?;
        let input = importer.widened(Value::Computed(input))?;
        importer.values.insert(name, input);
        Ok(source)
    }
}

/// A tensor as the caller gets it: in the file's layout and shape, and of a type that we have.
fn result(importer: &mut Importer, name: &str) -> Result<Wire> {
    let value = importer.value(name)?;
    ensure!(
        value.wire().is_some(),
        "the output '{name}' does not depend on the input, so the model is no classifier"
    );
    let wire = importer.computed(&value)?;
    let wire = importer.plain(&wire)?;
    let mut wire = importer.real(&wire)?;
    let declared = importer.graph.outputs.iter().find(|output| output.name == name);
    if declared.is_some_and(|output| Declared::of(output).data_type == Some(DataType::Float16)) {
        wire = importer.cast(&wire, DatumType::F16)?;
    }
    if element_type(wire.datum_type).is_err() {
        let datum_type = if wire.datum_type.is_float() { DatumType::F32 } else { DatumType::I64 };
        wire = importer.cast(&wire, datum_type)?;
    }
    let outlet = importer.stored(&wire, &(0..wire.shape.len()).collect_vec())?;
    Ok(Wire { outlet, ..wire })
}

fn info(name: &str, wire: &Wire) -> Result<TensorInfo> {
    Ok(TensorInfo {
        name: name.into(),
        element_type: element_type(wire.datum_type)?,
        shape: wire.shape.clone(),
        quantization: wire.quantization,
    })
}
