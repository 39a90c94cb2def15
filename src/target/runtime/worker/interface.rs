//! Chooses among the inputs and outputs that a runtime describes, as the engine would among the file's.

use std::borrow::Cow;
use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use boardcheck_settings::{CLASS_NAMES, COMPUTE, INPUT_SHAPE, NORMALIZE};
use half::f16;
use itertools::Itertools;

use super::protocol::{Loaded, Port, STRING};
use super::text::TextInput;
use super::trace::Layers;
use crate::engine::{self, Outputs};
use crate::model::onnx::graph::Graph;
use crate::model::onnx::interface::Output;
use crate::model::{self, Format, Metadata, ModelFile, ModelInfo, TensorOptions, choice};
use crate::target::runtime::Inference;
use crate::tensor::{Tensor, TensorInfo, Values};

/// A tensor holds it as float32, as on the engine.
const FLOAT16: &str = "float16";

/// Where the bytes of an input come from.
enum Encoding {
    /// The caller does not feed it.
    Zeros(Vec<u8>),
    Plain,
    Float16,
    Text(TextInput),
}

/// How the tensors of an inference lie in the protocol's messages.
pub struct Interface {
    pub info: ModelInfo,
    /// For each of the runtime's inputs.
    encodings: Vec<Encoding>,
    /// As the worker names it.
    output_type: String,
    /// The chosen one among the runtime's outputs.
    pub output_position: usize,
    /// Where each output lies among the bytes of all.
    ranges: Vec<Range<usize>>,
    /// The label of each class, if the output holds those. The engine gives the class's index.
    label_values: Option<Vec<i64>>,
    layers: Vec<(Port, Range<usize>)>,
    /// Of all the worker's outputs.
    pub output_bytes: usize,
}

impl Interface {
    /// `options` name tensors as the worker does.
    pub fn new(file: &ModelFile, options: &TensorOptions, loaded: &Loaded) -> Result<Self> {
        let Loaded { inputs, outputs, .. } = loaded;
        let fed = match options.input_name.as_deref() {
            None if !inputs.is_empty() => (0..inputs.len()).collect(),
            chosen => vec![choice::input(&names(inputs), chosen)?],
        };
        let (output, label_values) = choose_output(file, options, outputs)?;

        let mut notes = loaded.notes.clone();
        let mut metadata = model::metadata(file, [fed[0], output]).unwrap_or_else(|error| {
            notes.push(format!(
                "the model's metadata is ignored ({error:#}): give {CLASS_NAMES} and {NORMALIZE} instead"
            ));
            Metadata::default()
        });
        let unfed = inputs.iter().enumerate().filter(|(position, _)| !fed.contains(position));
        notes.extend(unfed.map(|(_, port)| format!("the input '{}' gets zeros", port.name)));
        let rounded = fed.iter().map(|&at| &inputs[at]).filter(|it| it.element_type == FLOAT16);
        notes.extend(rounded.map(|Port { name, .. }| {
            format!("the input '{name}' is float16, so its values are rounded to that")
        }));
        let texts = fed.iter().map(|&at| &inputs[at]).filter(|it| it.element_type == STRING);
        metadata.text_inputs = texts.map(|port| port.name.clone()).collect();
        notes.extend(metadata.text_inputs.iter().map(|name| {
            format!("the input '{name}' takes text, which reports and files show as an int64 hash")
        }));
        let encoding = |(at, port): (usize, &Port)| match (&*port.element_type, fed.contains(&at)) {
            (STRING, false) => Encoding::Zeros(TextInput::default().encode(&vec![0; port.bytes])),
            (_, false) => Encoding::Zeros(vec![0; port.bytes]),
            (STRING, true) => Encoding::Text(TextInput::new(file, &port.name)),
            (FLOAT16, true) => Encoding::Float16,
            _ => Encoding::Plain,
        };
        let mut info = ModelInfo {
            inputs: fed.iter().map(|&position| tensor_info(&inputs[position])).try_collect()?,
            output: tensor_info(&outputs[output])?,
            batch: match (&inputs[fed[0]].shape[..], &outputs[output].shape[..]) {
                (&[cases, _, ..], &[rows, ..]) if cases == rows => cases.max(1),
                _ => 1,
            },
            metadata,
            layers: Vec::new(),
            is_stateful: loaded.is_stateful,
            notes,
        };
        if let Some(shape) = &options.input_shape {
            ensure!(
                info.input().shape == *shape,
                "this runtime cannot change the input from {:?} to {shape:?}: leave {INPUT_SHAPE} out",
                info.input().shape
            );
        }
        add_quantization(file, &mut info);
        let (mut ranges, mut output_bytes) = (Vec::new(), 0_usize);
        for port in outputs {
            let start = output_bytes;
            output_bytes =
                start.checked_add(port.bytes).context("the model's outputs are too large")?;
            ranges.push(start..output_bytes);
        }
        Ok(Self {
            info,
            encodings: inputs.iter().enumerate().map(encoding).collect(),
            output_type: outputs[output].element_type.clone(),
            output_position: output,
            ranges,
            label_values,
            layers: Vec::new(),
            output_bytes,
        })
    }

    pub fn output_range(&self) -> Range<usize> {
        self.ranges[self.output_position].clone()
    }

    /// Takes the `layers` of `file`, which is the model that the worker has loaded.
    pub fn trace(&mut self, file: &ModelFile, layers: Layers, outputs: &[Port]) -> Result<()> {
        let declared = model::describe(file)?.outputs;
        for position in layers.positions {
            let name = &declared[position].name;
            let found = match file.format {
                // A worker leaves out what is no tensor of numbers, and only ONNX's names are unique.
                Format::Onnx => outputs.iter().position(|port| port.name == *name),
                _ => (outputs.len() == declared.len()).then_some(position),
            };
            let position =
                found.with_context(|| format!("this runtime does not give the output '{name}'"))?;
            tensor_info(&outputs[position])?;
            self.layers.push((outputs[position].clone(), self.ranges[position].clone()));
        }
        self.info.layers = layers.tensors;
        Ok(())
    }

    /// The runtime's inputs, of which the caller has `given` its share.
    pub fn inputs<'a>(&'a self, given: &'a [Tensor]) -> Result<Vec<Cow<'a, [u8]>>> {
        self.info.check_inputs(given)?;
        let mut given = given.iter().map(Tensor::bytes);
        let narrowed = |&one| f16::from_f32(f32::from_ne_bytes(one)).to_le_bytes();
        let encoded = |encoding: &'a Encoding| {
            Some(match encoding {
                Encoding::Zeros(zeros) => zeros.into(),
                Encoding::Plain => given.next()?.into(),
                Encoding::Float16 => {
                    given.next()?.as_chunks().0.iter().flat_map(narrowed).collect()
                }
                Encoding::Text(input) => input.encode(given.next()?).into(),
            })
        };
        Ok(self.encodings.iter().filter_map(encoded).collect())
    }

    /// The result in the bytes of all `outputs`.
    pub fn inference(&self, outputs: &[u8], time: Duration) -> Result<Inference> {
        let output = self.output(&outputs[self.output_range()])?;
        Ok(Inference { outputs: Outputs { output, labels: None }, time })
    }

    /// The chosen output, from its own bytes.
    pub fn output(&self, bytes: &[u8]) -> Result<Tensor> {
        let TensorInfo { element_type, shape, .. } = &self.info.output;
        let mut output =
            Tensor::from_bytes(*element_type, shape, &as_held(&self.output_type, bytes))?;
        if let Some(known) = &self.label_values {
            // The scoring refuses an index below 0.
            let index = |label: i64| {
                known.iter().position(|&one| one == label).map_or(-1, |index| index as i32)
            };
            match &mut output.values {
                Values::Int64(labels) => {
                    labels.iter_mut().for_each(|label| *label = index(*label).into())
                }
                Values::Int32(labels) => {
                    labels.iter_mut().for_each(|label| *label = index((*label).into()))
                }
                _ => bail!(
                    "the labels are {element_type}: export them as int64, or use {COMPUTE} tract"
                ),
            }
        }
        Ok(output)
    }

    /// A tensor for each of [`ModelInfo::layers`].
    pub fn layers(&self, outputs: &[u8]) -> Result<Vec<Tensor>> {
        let tensor = |(port, bytes): &(Port, Range<usize>)| {
            let bytes = as_held(&port.element_type, &outputs[bytes.clone()]);
            Tensor::from_bytes(tensor_info(port)?.element_type, &port.shape, &bytes)
        };
        self.layers.iter().map(tensor).collect()
    }
}

/// The output's position, and the values of its labels if it holds any but indices.
fn choose_output(
    file: &ModelFile,
    options: &TensorOptions,
    outputs: &[Port],
) -> Result<(usize, Option<Vec<i64>>)> {
    let (names, chosen) = (names(outputs), options.output_name.as_deref());
    if file.format == Format::Onnx
        && let Ok(graph) = Graph::decode(file)
        && let Ok(own) = Output::find(&graph, file, chosen)
    {
        let position = names.iter().position(|name| *name == own.name);
        let labels = own.classes.filter(|_| own.gives_labels);
        let values = labels.map(|labels| labels.iter().map(|label| label.parse()).try_collect());
        match (position, values.transpose()) {
            (Some(position), Ok(values)) => return Ok((position, values)),
            (_, Err(_)) => bail!(
                "the output '{}' holds text, which a worker cannot pass on: export the model with \
                 scores or with numbers as labels, or use {COMPUTE} tract",
                own.name
            ),
            // The runtime has names of its own.
            (None, _) => {}
        }
    }
    let holds_scores = |port: &Port| !matches!(&*port.element_type, "int32" | "int64");
    let candidates = outputs.iter().positions(holds_scores);
    // Some exporters list an output twice. Tensors without names are told apart by their places.
    let candidates =
        candidates.unique_by(|&at| (names[at], names[at].is_empty().then_some(at))).collect_vec();
    Ok((choice::output(&names, chosen, &candidates)?, None))
}

/// A worker's `bytes` in the tensor's type.
fn as_held<'a>(sent_as: &str, bytes: &'a [u8]) -> Cow<'a, [u8]> {
    let widened = |&one| f16::from_le_bytes(one).to_f32().to_ne_bytes();
    match sent_as {
        FLOAT16 => bytes.as_chunks().0.iter().flat_map(widened).collect(),
        _ => bytes.into(),
    }
}

fn names(ports: &[Port]) -> Vec<&str> {
    ports.iter().map(|port| port.name.as_str()).collect()
}

fn tensor_info(port: &Port) -> Result<TensorInfo> {
    let Port { name, element_type, shape, quantization, .. } = port.clone();
    let element_type = element_type.replace(FLOAT16, "float32").replace(STRING, "int64");
    let element_type = element_type.parse().ok().with_context(|| {
        format!(
            "'{name}' is {element_type}: convert the model with float32, uint8 or int8 inputs and outputs"
        )
    })?;
    Ok(TensorInfo { name, element_type, shape, quantization })
}

/// Not every runtime shows a port's quantization, which ONNX states only in the nodes around it.
fn add_quantization(file: &ModelFile, info: &mut ModelInfo) {
    let ports = info.inputs.iter_mut().chain([&mut info.output]);
    let open = ports.filter(|port| port.quantization.is_none() && port.element_type.size() <= 2);
    let open = open.collect_vec();
    if file.format != Format::Other
        && !open.is_empty()
        && let Ok(stated) = engine::describe(file)
    {
        for port in open {
            // TFLite's names need not be unique.
            let ports = stated.inputs.iter().chain(&stated.outputs);
            let mut known = ports.filter(|one| one.name == port.name).map(|one| one.quantization);
            port.quantization = known.all_equal_value().ok().flatten();
        }
    }
}
