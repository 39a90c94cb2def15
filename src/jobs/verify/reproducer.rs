//! The files that show one fault without this program: what a vendor asks for in a bug report.

use anyhow::Result;
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use npyz::{AutoSerialize, WriteOptions, WriterBuilder};
use serde_json::json;

use super::errors::{Finding, InferenceErrors};
use super::experiment::Subgraph;
use super::numbers;
use super::verifier::Verifier;
use crate::model::Format;
use crate::paths::without_home;
use crate::record::verification::{Defect, Reproducer};
use crate::target::runtime::{HIDDEN, worker_files};
use crate::tensor::{Tensor, Values};

pub fn make(
    verifier: &Verifier,
    part: &Subgraph,
    fault: &Defect,
    finding: &Finding,
) -> Result<Reproducer> {
    let Verifier { job, file, cutter, known, ports, .. } = verifier;
    let Finding { case: (given, expected), actual, tolerance, .. } = finding;
    let (model, inputs, output) = match &part.in_file {
        Some(name) => (
            file.bytes.clone(),
            ports.inputs.iter().map(|port| &*port.name).collect(),
            ports.outputs.iter().position(|port| port.name == *name),
        ),
        None => (
            cutter.cut(&part.piece, known)?.bytes,
            cutter.inputs(&part.piece),
            cutter.outputs(&part.piece).iter().position(|name| *name == part.output),
        ),
    };
    let model_name = if file.format == Format::Tflite { "model.tflite" } else { "model.onnx" };
    let mut files = vec![(model_name.to_owned(), model)];
    let mut input_files = serde_json::Map::new();
    for (number, &name) in inputs.iter().enumerate() {
        let Some(tensor) = given.get(name) else { continue };
        let file =
            if inputs.len() == 1 { "input.npy".into() } else { format!("input-{number}.npy") };
        files.push((file.clone(), npy(tensor)?));
        input_files.insert(name.into(), file.into());
    }
    for (file, tensor) in [("expected.npy", expected), ("actual.npy", actual)] {
        if let Some(tensor) = tensor {
            files.push((file.into(), npy(tensor)?));
        }
    }
    let load = &job.model.load;
    let runtime = load.runtime.without_caches();
    let (compute, options, env) = (job.compute()?, runtime.concealed(), runtime.concealed_env());
    let hidden = options.iter().chain(&env).map(|(key, value)| format!("{key}={value}"));
    let hidden = compute.name().split(' ').map(String::from).chain(hidden);
    let mut facts = json!({
        "fault": format!("{}: {}", fault.location(), without_home(&fault.message)),
        "expected_from": match fault.piece.len() {
            1 if part.in_file.is_none() => "exact arithmetic, as in the reference kernels",
            _ => "the same runtime, with the operators run one at a time",
        },
        "compute": compute,
        "options": options,
        "env": env,
        "compile": verifier.runtime.as_ref().and_then(|runtime| Some(&runtime.compiled.as_ref()?.command)),
        "fill_in": Vec::from_iter(hidden.filter(|setting| setting.contains(HIDDEN))),
        "threads": load.threads.unwrap_or(1),
        "model": model_name,
        "inputs": input_files,
        "output": output.unwrap_or(0),
        "output_name": part.in_file.as_ref().unwrap_or(&part.output),
        "tolerance": tolerance,
    });
    if let (Some(expected), Some(actual)) = (expected, actual) {
        let deviation = InferenceErrors::between(&numbers::of(expected), &numbers::of(actual));
        if deviation.largest <= *tolerance {
            facts["max_differing"] = (deviation.differing / 2).into();
        }
    }
    files.push((Reproducer::FACTS.into(), serde_json::to_vec_pretty(&facts)?));
    files.push(("reproduce.py".into(), include_bytes!("reproduce.py").into()));
    files.extend(worker_files(file.format).into_iter().map(|(name, text)| (name, text.into())));
    let encoded = files.into_iter().map(|(name, bytes)| (name, BASE64_STANDARD.encode(bytes)));
    Ok(Reproducer { folder: format!("operator-{}", fault.operator), files: encoded.collect() })
}

fn npy(tensor: &Tensor) -> Result<Vec<u8>> {
    fn write<T: AutoSerialize + Copy>(shape: &[usize], values: &[T]) -> Result<Vec<u8>> {
        let (mut bytes, shape) =
            (Vec::new(), Vec::from_iter(shape.iter().map(|&size| size as u64)));
        let mut writer =
            WriteOptions::new().default_dtype().shape(&shape).writer(&mut bytes).begin_nd()?;
        writer.extend(values.iter().copied())?;
        writer.finish()?;
        Ok(bytes)
    }
    match &tensor.values {
        Values::Float32(values) => write(&tensor.shape, values),
        Values::Float64(values) => write(&tensor.shape, values),
        Values::Uint8(values) => write(&tensor.shape, values),
        Values::Uint16(values) => write(&tensor.shape, values),
        Values::Bool(values) => {
            write(&tensor.shape, &Vec::from_iter(values.iter().map(|&one| one != 0)))
        }
        Values::Int8(values) => write(&tensor.shape, values),
        Values::Int16(values) => write(&tensor.shape, values),
        Values::Int32(values) => write(&tensor.shape, values),
        Values::Int64(values) => write(&tensor.shape, values),
    }
}
