//! The engine's side of `scripts/check_onnx`, which writes the cases and judges the answers.

use std::collections::BTreeMap;
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::Engine;
use crate::convert::datum_type;
use crate::model::onnx::graph::Graph;
use crate::model::onnx::labels::label_lookup;
use crate::model::onnx::weights;
use crate::model::{ModelFile, TensorOptions};
use crate::tensor::Tensor;

/// The last panic. One that the importer catches counts too, since these models are sound.
static PANIC: Mutex<Option<String>> = Mutex::new(None);

#[test]
#[ignore = "scripts/check_onnx runs it"]
fn answer_the_cases_in_a_folder() {
    let folder = PathBuf::from(std::env::var_os("ONNX_CASES").unwrap());
    panic::set_hook(Box::new(|panic| *PANIC.lock().unwrap() = Some(panic.to_string())));
    let mut answers = BTreeMap::new();
    for entry in folder.read_dir().unwrap().map(Result::unwrap) {
        let file = ModelFile::read(&entry.path()).unwrap();
        let graph = Graph::decode(&file).unwrap();
        let outputs = graph.outputs.iter().map(|output| {
            let answer =
                panic::catch_unwind(AssertUnwindSafe(|| answer(&file, &graph, &output.name)));
            match (answer, PANIC.lock().unwrap().take()) {
                (Ok(Ok(answer)), None) => answer,
                (Ok(Err(error)), None) => json!({ "failed": format!("{error:#}") }),
                (_, panic) => json!({ "failed": panic }),
            }
        });
        answers.insert(entry.file_name().into_string().unwrap(), outputs.collect_vec());
    }
    std::fs::write(folder.join("answers.json"), serde_json::to_vec(&answers).unwrap()).unwrap();
}

/// A model is refused by the importer or not at all: any later error is a failure.
fn answer(file: &ModelFile, graph: &Graph, output: &str) -> Result<Value> {
    let options = TensorOptions { output_name: Some(output.into()), ..TensorOptions::default() };
    let engine = match Engine::load(file, &options) {
        Ok(engine) => engine,
        Err(error) if super::import(file, &options).is_ok() => return Err(error),
        Err(error) => return Ok(json!({ "refused": format!("{error:#}") })),
    };
    let info = engine.info();
    let inputs = info.inputs.iter().map(|input| {
        let stored =
            weights::load(&graph.initializers[&format!("test.{}", input.name)], &file.path)?;
        let stored = stored.cast_to_dt(datum_type(input.element_type))?;
        Tensor::from_bytes(input.element_type, stored.shape(), stored.as_bytes())
    });
    let inputs = inputs.collect::<Result<Vec<_>>>()?;
    let result = engine.session(1)?.infer(&inputs)?.output;
    let named = info.inputs.iter().map(|input| &*input.name).zip(&inputs).collect_vec();
    let precise = crate::precise::evaluate(file, &named, output).ok();
    Ok(json!({
        "type": result.element_type(),
        "shape": result.shape,
        "bytes": BASE64_STANDARD.encode(result.bytes()),
        "precise": precise.map(|values| BASE64_STANDARD.encode(bytemuck::cast_slice(&values))),
        "classes": info.metadata.class_values,
        "gives_labels": label_lookup(graph, file, output)?.is_some(),
    }))
}
