//! What every runtime promises through the `Model` and `Session` traits, checked on each
//! linked one that is present. `tests/cli` checks the scores, the jobs, the options and the workers.

use std::path::Path;
use std::time::Duration;

use super::armnn::entry::CPU_REF;
use super::{LoadOptions, Model, RuntimeName, listed_devices, load, survey};
use crate::model::{ModelFile, TensorOptions};
use crate::tensor::{self, ElementType, Tensor};

/// The int8 digit classifier on each runtime.
fn models(options: LoadOptions) -> Vec<Model> {
    let found = survey(&options.runtime).unwrap().into_iter().flatten().map(|found| found.runtime);
    let found = found.inspect(|runtime| assert!(!runtime.compute.is_empty(), "{runtime:?}"));
    let names =
        found.flat_map(|runtime| runtime.compute).filter(|one| listed_devices().contains(one));
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata/digits-int8.tflite");
    let file = ModelFile::read(&path).unwrap();
    let on =
        |name: RuntimeName| load(&file, &LoadOptions { compute: name.into(), ..options.clone() });
    names.map(|name| on(name).unwrap()).collect()
}

fn random(element_type: ElementType, shape: &[usize], seed: u64) -> Tensor {
    let mut bytes = vec![0; tensor::byte_size(shape, element_type.size()).unwrap()];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    Tensor::from_bytes(element_type, shape, &bytes).unwrap()
}

fn input(model: &Model, seed: u64) -> [Tensor; 1] {
    [random(ElementType::Int8, &model.info().input().shape, seed)]
}

#[test]
fn all_runtimes_describe_a_model_alike() {
    let models = models(LoadOptions::default());
    let first = models[0].info();
    assert_eq!((first.batch, first.output.shape.as_slice()), (1, &[1, 10][..]));
    assert!(first.input().quantization.is_some() && first.output.quantization.is_some());
    for info in models.iter().map(|model| model.info()) {
        assert_eq!((&info.inputs, &info.output), (&first.inputs, &first.output));
        assert_eq!((info.batch, &info.metadata), (first.batch, &first.metadata));
        assert_eq!(info.notes, [""; 0]);
    }
}

#[test]
fn a_session_tells_its_cost_and_outlasts_bad_inputs_and_a_reset() {
    for model in models(LoadOptions::default()) {
        let mut session = model.session().unwrap();
        let good = input(&model, 0);
        let before = session.infer(&good).unwrap();
        assert!(before.time > Duration::ZERO && session.peak_memory_kb() > Some(1000));
        let short = Tensor { shape: good[0].shape.clone(), ..random(ElementType::Int8, &[63], 0) };
        let others = [
            random(ElementType::Int8, &[1, 9, 8, 1], 0),
            random(ElementType::Float32, &good[0].shape, 0),
        ];
        for bad in others.into_iter().chain([short]) {
            assert!(session.infer(&[bad]).is_err(), "{:?}", model.runtime());
        }
        for _ in 0..2 {
            assert_eq!(session.infer(&good).unwrap().outputs, before.outputs);
            session.reset().unwrap();
        }
    }
}

#[test]
fn a_profile_names_and_times_the_same_nodes_every_time() {
    for model in models(LoadOptions { profiling: true, ..Default::default() }) {
        // Enough for Arm NN to start a new profiler.
        let runs = model.session().unwrap().profile(&input(&model, 0), 22).unwrap();
        let mut runs = runs.into_iter().map(|nodes| {
            assert!(nodes.iter().map(|node| node.time).sum::<Duration>() > Duration::ZERO);
            nodes.into_iter().map(|node| (node.name, node.operator)).collect::<Vec<_>>()
        });
        let first = runs.next().unwrap();
        let is_convolution = |operator: &str| operator.to_lowercase().starts_with("conv");
        assert!(first.iter().any(|(_, operator)| is_convolution(operator)), "{first:?}");
        assert_eq!(runs.filter(|other| *other == first).count(), 21);
    }
}

#[test]
fn a_profiler_report_comes_only_on_request() {
    for profiling in [false, true] {
        for model in models(LoadOptions { profiling, ..Default::default() }) {
            let mut session = model.session().unwrap();
            session.infer(&input(&model, 0)).unwrap();
            assert_eq!(session.profiler_report().unwrap().is_some(), profiling);
        }
    }
}

#[test]
fn threads_batch_and_trace_are_honoured_or_noted() {
    let notes = |model: &Model| model.info().notes.join("\n");
    let tensors = TensorOptions { trace: true, ..Default::default() };
    for model in models(LoadOptions { tensors, ..Default::default() }) {
        let (info, mut session) = (model.info(), model.session().unwrap());
        match session.trace(&input(&model, 0)) {
            Ok(tensors) => assert!(!tensors.is_empty() && tensors.len() == info.layers.len()),
            Err(_) => assert!(notes(&model).contains("no layer is traced")),
        }
    }
    let tensors = TensorOptions { batch: Some(3), ..Default::default() };
    for model in models(LoadOptions { tensors, threads: Some(2), ..Default::default() }) {
        if model.runtime().compute == [CPU_REF] {
            assert!(notes(&model).contains("a batch of 3 is not honoured"));
            assert!(notes(&model).contains("a thread count of 2 is not honoured"));
        }
    }
}
