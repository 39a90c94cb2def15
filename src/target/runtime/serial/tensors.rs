//! A device's inputs and outputs: their sizes come from it, and all else from the model's file.

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::identity::Identity;
use crate::engine::Engine;
use crate::model::tflite::align::align;
use crate::model::tflite::graph::Graph;
use crate::model::{self, Format, ModelFile, TensorOptions};
use crate::target::runtime::worker::protocol::{Loaded, Port, Reply};
use crate::tensor::{self, ElementType};

const REMEDY: &str = "give them all in the model's order, or set `description` in the firmware";

/// As a worker would describe the model that `device` holds.
pub fn describe(file: &ModelFile, options: &TensorOptions, device: &Identity) -> Result<Loaded> {
    let mut loaded = match device.description.trim() {
        "" => declared(file, options, device)?,
        lines => match Reply::read(&mut format!("{lines}\nready\n").as_bytes()) {
            Ok(Some(Reply::Ready(loaded))) => *loaded,
            Ok(_) => bail!("its `description` has a line that describes no model"),
            Err(error) => return Err(error.context("its `description` cannot be read")),
        },
    };
    let sides =
        [("inputs", &loaded.inputs, &device.inputs), ("outputs", &loaded.outputs, &device.outputs)];
    for (side, ports, sizes) in sides {
        let expected = ports.iter().map(|port| port.bytes).collect_vec();
        ensure!(
            expected == *sizes,
            "its {side} have {sizes:?} bytes, and the model's {expected:?}: {REMEDY}"
        );
    }
    loaded.is_stateful |= keeps_state(file);
    ensure!(
        !loaded.is_stateful || device.can_reset_state,
        "the model keeps state from one inference to the next: set `reset_state` in the firmware"
    );
    Ok(loaded)
}

fn declared(file: &ModelFile, options: &TensorOptions, device: &Identity) -> Result<Loaded> {
    ensure!(
        file.format != Format::Other,
        "the model is neither TFLite nor ONNX, so its firmware must set `description`"
    );
    let stated = model::describe(file)?;
    let shape_of = |port: &model::Port, is_output: bool| {
        let fixed: Option<Vec<_>> = port.shape.iter().copied().collect();
        // ONNX need state no shape at all. Firmware has one case in a batch.
        if let Some(shape) = fixed.filter(|shape| file.format != Format::Onnx || !shape.is_empty())
        {
            return shape;
        }
        let output_name = is_output.then(|| port.name.clone()).or(options.output_name.clone());
        let options = TensorOptions { output_name, batch: None, ..options.clone() };
        let settled = Engine::load(file, &options).ok().and_then(|engine| {
            let mut known = engine.info().inputs.iter().chain([&engine.info().output]);
            Some(known.find(|tensor| tensor.name == port.name)?.shape.clone())
        });
        settled.unwrap_or_else(|| port.shape.iter().map(|size| size.unwrap_or(1)).collect())
    };
    let ports = |stated: &[model::Port], sizes: &[usize], is_output: bool| -> Result<Vec<Port>> {
        let port = |(place, port): (usize, &model::Port)| {
            let shape = shape_of(port, is_output);
            let bytes = match port.element_type.replace("bool", "uint8").parse::<ElementType>() {
                Ok(known) => tensor::byte_size(&shape, known.size())?,
                // Such a tensor is passed over, or refused by its type.
                Err(_) => *sizes
                    .get(place)
                    .with_context(|| format!("it has no tensor for '{}': {REMEDY}", port.name))?,
            };
            let model::Port { name, element_type, quantization, .. } = port.clone();
            Ok(Port { name, element_type, shape, quantization, bytes })
        };
        stated.iter().enumerate().map(port).collect()
    };
    let inputs = ports(&stated.inputs, &device.inputs, false)?;
    let outputs = ports(&stated.outputs, &device.outputs, true)?;
    Ok(Loaded { inputs, outputs, ..Loaded::default() })
}

/// It must also tell for a model that the engine cannot load, such as Vela's.
fn keeps_state(file: &ModelFile) -> bool {
    let has_state = |graph: &Graph| {
        graph.tensors.iter().any(|tensor| tensor.is_variable())
            || graph.nodes.iter().any(|node| node.operator == "VAR_HANDLE")
    };
    file.format == Format::Tflite
        && Graph::read_all(&align(&file.bytes)).is_ok_and(|graphs| graphs.iter().any(has_state))
}
