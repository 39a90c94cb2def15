//! Compares with LiteRT on the models of `scripts/fixtures/tflite/`, and damages them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use crate::model::{ModelFile, TensorOptions};
use crate::tensor::{ElementType, Tensor, Values};
use crate::{Engine, Session};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/tflite").join(name)
}

fn read(name: &str) -> ModelFile {
    ModelFile::read(&fixture(name).with_extension("tflite")).unwrap()
}

fn models(folder: &Path) -> Vec<ModelFile> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).sorted();
    let paths =
        paths.filter(|path| path.extension().is_some_and(|extension| extension == "tflite"));
    let models = paths.map(|path| ModelFile::read(&path).unwrap()).collect_vec();
    assert!(!models.is_empty());
    models
}

/// The input that LiteRT got, and the tensors that it computed.
fn recorded(model: &ModelFile) -> BTreeMap<String, Tensor> {
    let mut archive =
        zip::ZipArchive::new(File::open(model.path.with_extension("npz")).unwrap()).unwrap();
    let length = archive.len();
    let read = |index| {
        let mut entry = archive.by_index(index).unwrap();
        let header = npyz::NpyHeader::from_reader(&mut entry).unwrap();
        let element_type = match &header.dtype().descr()[2..4] {
            "f4" => ElementType::Float32,
            "u1" | "b1" => ElementType::Uint8,
            "i2" => ElementType::Int16,
            "i1" => ElementType::Int8,
            "i4" => ElementType::Int32,
            // Complex layers are recorded, but never compared.
            _ => ElementType::Int64,
        };
        let shape = header.shape().iter().map(|&side| side as usize).collect_vec();
        let mut bytes = Vec::new();
        entry.read_to_end(&mut bytes).unwrap();
        let name = entry.name().unwrap().trim_end_matches(".npy").to_string();
        (name, Tensor::from_bytes(element_type, &shape, &bytes).unwrap())
    };
    (0..length).map(read).collect()
}

/// Only the floats of a float model may differ, by the rounding of sums in another order.
fn compare(file: &ModelFile, ours: &Tensor, theirs: &Tensor) -> Result<()> {
    // A layer of truth values is traced as bytes.
    let stored = |kind| if kind == ElementType::Bool { ElementType::Uint8 } else { kind };
    let outline = |tensor: &Tensor| (stored(tensor.element_type()), tensor.shape.clone());
    ensure!(outline(ours) == outline(theirs), "{:?} is not {:?}", outline(ours), outline(theirs));
    let is_float = ours.element_type() == ElementType::Float32
        && file.path.file_name().unwrap().to_string_lossy().contains("float32");
    let (ours, theirs) = (ours.dequantized(None), theirs.dequantized(None));
    let largest = theirs.iter().fold(1.0, |largest, value| value.abs().max(largest));
    let tolerance = if is_float { 1e-5 * largest } else { 0.0 };
    let close = |a: f32, b: f32| (a - b).abs() <= tolerance;
    let wrong = ours.iter().zip(&theirs).filter(|&(&a, &b)| !close(a, b)).collect_vec();
    ensure!(wrong.is_empty(), "{} of {} differ, such as {:?}", wrong.len(), ours.len(), wrong[0]);
    Ok(())
}

/// Checks one output, and with `trace` the layers before it.
fn check(
    file: &ModelFile,
    output: &str,
    expected: &BTreeMap<String, Tensor>,
    trace: bool,
) -> Result<()> {
    let input = &expected["input"];
    let options = TensorOptions {
        output_name: Some(output.into()),
        batch: Some(input.shape[0]),
        trace,
        ..TensorOptions::default()
    };
    let model = Engine::load(file, &options)?;
    let (mut session, inputs) = (model.session(1)?, std::slice::from_ref(input));
    for (layer, tensor) in model.info().layers.iter().zip(session.trace(inputs)?) {
        let place = format!("{} '{}'", layer.operator, layer.name);
        compare(file, &tensor, &expected[&layer.name]).map_err(|error| error.context(place))?;
    }
    session.reset()?;
    compare(file, &session.infer(inputs)?.output, &expected[output])?;
    match expected.get(&format!("again/{output}")) {
        Some(second) => compare(file, &session.infer(inputs)?.output, second).context("run again"),
        None => Ok(()),
    }
}

fn check_all(folder: &Path) {
    let mut failures = Vec::new();
    for file in models(folder) {
        let (expected, outputs) = (recorded(&file), crate::model::describe(&file).unwrap().outputs);
        let has_layers =
            expected.keys().filter(|name| !name.starts_with("again/")).count() > outputs.len() + 1;
        for (output, trace) in
            outputs.iter().cartesian_product([false, has_layers].into_iter().dedup())
        {
            if let Err(error) = check(&file, &output.name, &expected, trace) {
                failures.push(format!("{} {}: {error:#}", file.path.display(), output.name));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn every_fixture_gives_the_results_of_the_reference_kernels() {
    check_all(&std::env::var_os("TFLITE_FIXTURES").map_or_else(|| fixture("exact"), PathBuf::from));
}

#[test]
fn keras_models_give_the_results_of_the_reference_kernels() {
    check_all(&fixture("converted"));
}

#[test]
fn weights_in_another_file_give_the_same_results() {
    let file = read("external");
    check(&file, "scores", &recorded(&read("exact/outside_buffers")), true).unwrap();
    assert_eq!(file.external_files().unwrap(), [fixture("external.bin")]);
}

#[test]
fn every_input_that_the_output_needs_is_fed() {
    let model = Engine::load(&read("two_inputs"), &TensorOptions::default()).unwrap();
    assert_eq!(
        model.info().inputs.iter().map(|input| &input.name).collect_vec(),
        ["ids", "offsets"]
    );
    let mut session = model.session(1).unwrap();
    let mut infer = |ids: [i32; 3]| {
        let inputs = [Values::Int32(ids.into()), Values::Float32(vec![1.0, 2.0, 3.0])];
        session.infer(&inputs.map(|values| Tensor { shape: vec![1, 3], values }))
    };
    for outside in [4, -1] {
        let error = format!("{:#}", infer([0, outside, 1]).unwrap_err());
        assert!(
            error.contains(&format!("the index {outside} lies outside a table of 4")),
            "{error}"
        );
    }
    assert_eq!(infer([3, 0, 1]).unwrap().output.values, Values::Float32(vec![39.0, 8.0, 17.0]));
}

#[test]
fn each_session_keeps_its_own_state_until_it_is_reset() {
    let model = Engine::load(&read("running_total"), &TensorOptions::default()).unwrap();
    let frame = [Tensor { shape: vec![1, 2], values: Values::Float32(vec![1.0, 5.0]) }];
    let total = |session: &mut Session| session.infer(&frame).unwrap().output.dequantized(None)[1];
    let [mut first, mut second] = [1, 2].map(|threads| model.session(threads).unwrap());
    assert!(model.info().is_stateful);
    assert_eq!(
        [total(&mut first), total(&mut first), total(&mut second), total(&mut first)],
        [5.0, 10.0, 5.0, 15.0]
    );
    first.reset().unwrap();
    assert_eq!([total(&mut first), total(&mut second)], [5.0, 10.0]);
}

#[test]
fn a_model_that_ends_in_arg_max_gives_scores_and_labels() {
    let file = read("arg_max");
    let expected = recorded(&file);
    let model =
        Engine::load(&file, &TensorOptions { batch: Some(2), ..TensorOptions::default() }).unwrap();
    let inference = model.session(1).unwrap().infer(&[expected["input"].clone()]).unwrap();
    let labels = expected["label"].dequantized(None).iter().map(|&label| label as usize).collect();
    assert_eq!(model.info().batch, 2);
    assert_eq!((&inference.output, inference.labels), (&expected["scores"], Some(labels)));
}

#[test]
fn a_signatures_name_stands_for_its_tensor() {
    for (input, output, tensor) in
        [("photo", "species", "scores"), ("photo", "features", "mean"), ("input", "mean", "mean")]
    {
        let (input_name, output_name) = (Some(input.into()), Some(output.into()));
        let options = TensorOptions { input_name, output_name, ..TensorOptions::default() };
        assert_eq!(Engine::load(&read("signature"), &options).unwrap().info().output.name, tensor);
    }
}

#[test]
fn metadata_gives_class_names_and_normalization() {
    let metadata = crate::model::tflite::metadata(&read("exact/metadata"), [0, 0]).unwrap();
    assert_eq!(metadata.class_names.unwrap(), ["oak", "silver birch", "robinia"]);
    assert_eq!(metadata.normalization, Some((vec![120.0, 110.0, 100.0], vec![64.0])));
}

#[test]
fn a_model_without_its_packed_labels_runs_with_a_note() {
    let mut file = read("exact/metadata");
    file.bytes.truncate(file.bytes.len() - 40);
    let model = Engine::load(&file, &TensorOptions::default()).unwrap();
    assert!(model.info().notes[0].contains("cannot unpack 'labels.txt'"));
}

#[test]
fn a_model_that_cannot_run_is_described() {
    let description = crate::model::describe(&read("unsupported")).unwrap();
    assert_eq!((description.operators["CONV_3D"], description.operators["FlexErf"]), (2, 1));
    assert_eq!(description.inputs[0].element_type, "int8");
    assert_eq!(description.inputs[0].shape, [1, 6, 6, 3].map(Some));
}

#[test]
fn only_open_sizes_can_be_chosen() {
    let load = |shape: [usize; 4]| {
        let options = TensorOptions { input_shape: Some(shape.into()), ..TensorOptions::default() };
        Engine::load(&read("exact/mixed_uint8"), &options)
            .map(|model| model.info().output.shape.clone())
    };
    assert_eq!(load([5, 6, 6, 3]).unwrap(), [5, 3]);
    assert!(format!("{:#}", load([1, 8, 8, 3]).unwrap_err()).contains("[?, 6, 6, 3]"));
}

#[test]
fn a_cut_off_model_is_refused() {
    let mut file = read("exact/mixed_uint8");
    // The last bytes are padding.
    for length in (0..file.bytes.len() - 8).rev().step_by(7) {
        file.bytes.truncate(length);
        let error = crate::model::describe(&file).unwrap_err();
        assert!(error.to_string().contains("damaged or cut off"), "{length}: {error}");
    }
}

/// Some damage leaves a valid model, which must then run.
#[test]
fn damage_never_causes_a_panic() {
    let rounds = std::env::var("TFLITE_DAMAGE_ROUNDS").map_or(10, |rounds| rounds.parse().unwrap());
    let mut rng = fastrand::Rng::with_seed(rounds);
    let (mut ran, mut refused) = (0, 0);
    for mut file in models(&fixture("exact")) {
        let (whole, outputs) = (file.bytes.clone(), crate::model::describe(&file).unwrap().outputs);
        // Words that hold small numbers are sizes, indices, types and options more often than offsets.
        let is_small = |word: &[u8; 4]| i32::from_le_bytes(*word).unsigned_abs() < 20;
        let places = whole.as_chunks().0.iter().positions(is_small).collect_vec();
        for _ in 0..rounds {
            file.bytes.clone_from(&whole);
            let words = file.bytes.as_chunks_mut().0;
            for _ in 0..rng.usize(1..4) {
                let candidates = [places[rng.usize(..places.len())], rng.usize(..words.len())];
                let values = [0, 1, -1, rng.i32(-9..30), 1 << 20, i32::MAX, i32::MIN];
                words[rng.choice(candidates).unwrap()] = rng.choice(values).unwrap().to_le_bytes();
            }
            let output_name = Some(outputs[rng.usize(..outputs.len())].name.clone());
            match run_on_zeros(&file, &TensorOptions { output_name, ..TensorOptions::default() }) {
                Ok(()) => ran += 1,
                Err(_) => refused += 1,
            }
        }
    }
    assert!(ran > rounds && refused > rounds, "{ran} ran and {refused} were refused");
}

fn run_on_zeros(file: &ModelFile, options: &TensorOptions) -> Result<()> {
    crate::model::describe(file)?;
    let model = Engine::load(file, options)?;
    let input = model.info().input();
    let size = crate::tensor::byte_size(&input.shape, input.element_type.size())?;
    ensure!(size < 1 << 20, "too slow for a test");
    model.session(1)?.infer(&model.info().zeros()?)?;
    Ok(())
}
