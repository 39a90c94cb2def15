//! Runs the models of `tests/fixtures/onnx/`. Each holds an input and ONNX Runtime's results for it.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use itertools::Itertools;
use prost::Message;
use tract_onnx::pb::{GraphProto, ModelProto};
use tract_onnx::prelude::{IntoRunnable, TypedFact, tensor1, tvec};

use super::importer::Importer;
use super::layout::transposed;
use super::value::Wire;
use crate::Engine;
use crate::convert::from_tract;
use crate::model::onnx::graph::Graph;
use crate::model::onnx::{label_classes, weights};
use crate::model::{Format, Intermediate, ModelFile, TensorOptions};
use crate::tensor::{Tensor, Values};

struct Fixture {
    file: ModelFile,
    graph: Graph,
}

impl Fixture {
    fn folder() -> PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/onnx")
    }

    fn named(name: &str) -> Self {
        let file = ModelFile::read(&Self::folder().join(name).with_extension("onnx")).unwrap();
        Self { graph: Graph::decode(&file).unwrap(), file }
    }

    fn all() -> Vec<Self> {
        let names = Self::folder().read_dir().unwrap().map(|entry| entry.unwrap().file_name());
        let names = names.map(|name| name.into_string().unwrap()).sorted();
        names.filter(|name| name.ends_with(".onnx")).map(|name| Self::named(&name)).collect()
    }

    fn tensor(&self, name: &str) -> Option<Tensor> {
        let proto = self.graph.initializers.get(&format!("test.{name}"))?;
        Some(from_tract(&weights::load(proto, &self.file.path).unwrap()).unwrap())
    }

    fn promise(&self, key: &str) -> Option<&str> {
        let mut entries = self.graph.header.metadata_props.iter();
        entries.find(|entry| entry.key == format!("test.{key}")).map(|entry| entry.value.as_str())
    }

    fn options(&self) -> TensorOptions {
        TensorOptions {
            batch: Some(self.tensor("input").unwrap().shape[0]),
            ..TensorOptions::default()
        }
    }

    fn check(&self) -> Result<()> {
        let model = Engine::load(&self.file, &self.options())?;
        let (mut session, input) = (model.session(1)?, [self.tensor("input").unwrap()]);
        let inference = session.infer(&input)?;
        ensure!(session.infer(&input)? == inference, "a second inference gives another result");
        let (actual, expected) = (&inference.output, self.tensor("output").unwrap());
        ensure!(actual.shape == expected.shape, "the shape is {:?}", actual.shape);
        ensure!(
            actual.element_type() == expected.element_type(),
            "the type is {}",
            actual.element_type()
        );
        let tolerance =
            self.promise("tolerance").map(|tolerance| tolerance.parse::<f32>().unwrap());
        let pairs =
            actual.dequantized(None).into_iter().zip(expected.dequantized(None)).collect_vec();
        ensure!(tolerance != Some(0.0) || *actual == expected, "{actual:?} should be {expected:?}");
        for &(actual, expected) in &pairs {
            let tolerance = tolerance.unwrap_or(1e-5 + 1e-4 * expected.abs());
            ensure!((actual - expected).abs() <= tolerance, "{actual} should be {expected}");
        }
        // A step may go to a tie, but a rounding rule that is wrong moves about half of the values.
        let moved = pairs.iter().filter(|(actual, expected)| actual != expected).count();
        ensure!(
            tolerance.is_none() || moved * 10 <= pairs.len(),
            "{moved} of {} differ",
            pairs.len()
        );

        let labels = self.tensor("labels").map(|labels| labels.dequantized(None));
        let labels = labels.map(|labels| labels.into_iter().map(|label| label as usize).collect());
        ensure!(
            inference.labels == labels,
            "the labels are {:?}, not {labels:?}",
            inference.labels
        );
        let classes = model.info().metadata.class_values.as_ref().map(|classes| classes.join(","));
        ensure!(classes.as_deref() == self.promise("classes"), "the classes are {classes:?}");

        if self.promise("integer").is_some() {
            let work = crate::workload(&self.file, &self.options())?;
            // Floats remain where the input is quantized, the output dequantized, and in a softmax.
            let has =
                |operator| self.graph.nodes.iter().any(|node| node.op_type.ends_with(operator));
            let floats = 2 * usize::from(has("QuantizeLinear")) + 2 * usize::from(has("Softmax"));
            ensure!(work.nodes - work.integer_nodes <= floats, "it is not folded: {work:?}");
        }
        Ok(())
    }
}

#[test]
fn every_fixture_gives_onnx_runtimes_results() {
    let fixtures = Fixture::all();
    assert!(fixtures.len() > 80);
    let failure =
        |each: &Fixture| Some(format!("{}: {:#}", each.file.path.display(), each.check().err()?));
    let failures = fixtures.iter().filter_map(failure).join("\n");
    assert!(failures.is_empty(), "{failures}");
}

#[test]
fn every_input_that_the_output_needs_is_fed() {
    let file = Fixture::named("interfaces/two_inputs").file;
    let model = Engine::load(&file, &TensorOptions::default()).unwrap();
    assert_eq!(
        model.info().inputs.iter().map(|input| &input.name).collect_vec(),
        ["left", "right"]
    );
    let row =
        |values: [f32; 4]| Tensor { shape: vec![1, 4], values: Values::Float32(values.into()) };
    let inputs = [row([1.0, 2.0, 3.0, 4.0]), row([10.0, 20.0, 30.0, 40.0])];
    let sum = model.session(1).unwrap().infer(&inputs).unwrap().output;
    assert_eq!(sum, row([11.0, 22.0, 33.0, 44.0]));
}

#[test]
fn metadata_is_the_same_with_and_without_the_engine() {
    let file = Fixture::named("interfaces/described").file;
    let metadata = crate::model::onnx::metadata(&file).unwrap();
    assert_eq!(Engine::load(&file, &TensorOptions::default()).unwrap().info().metadata, metadata);
    assert_eq!(metadata.class_names.unwrap(), ["ash", "cat's ear", "elm", "oak"]);
    assert_eq!(metadata.feature_names.unwrap(), ["a", "b", "c", "d"]);
    assert_eq!(metadata.sample_rate, Some(16000));
    assert_eq!(metadata.input_quantizer.unwrap().range(), (-30.25, 33.5));
}

#[test]
fn a_label_outputs_classes_are_counted_from_the_last_layer() {
    let count = |name, output| label_classes(&Fixture::named(name).file, output).unwrap();
    assert_eq!(count("interfaces/label_only", "y"), Some(5));
    assert_eq!(count("forest_named", "output_label"), Some(3));
    assert_eq!(count("forest_named", "output_probability"), None);
}

fn trace(fixture: &Fixture) -> Vec<(Intermediate, Vec<f32>)> {
    let options = TensorOptions { trace: true, ..fixture.options() };
    let model = Engine::load(&fixture.file, &options).unwrap();
    let tensors = model.session(1).unwrap().trace(&[fixture.tensor("input").unwrap()]).unwrap();
    let layers = model.info().layers.iter().zip_eq(tensors).enumerate();
    let checked = layers.map(|(index, (layer, tensor))| {
        assert_eq!(layer.shape, tensor.shape, "{layer:?}");
        assert!(layer.inputs.iter().all(|&input| input < index), "{layer:?}");
        (layer.clone(), tensor.dequantized(layer.quantization))
    });
    checked.collect()
}

#[test]
fn a_quantized_models_layers_line_up_with_the_float_models() {
    let float = trace(&Fixture::named("resnet_float"));
    let outline = float.iter().map(|(layer, _)| format!("{} {}", layer.operator, layer.name));
    assert_eq!(
        outline.format(", ").to_string(),
        "Conv t1, MaxPool t2, Conv t3, Add t4, Relu t5, GlobalAveragePool t6, Flatten t7, Gemm output"
    );
    assert_eq!((&float[0].0.shape, &float[3].0.inputs), (&vec![2, 5, 8, 8], &vec![2, 1]));
    for form in ["qdq_int8", "qdq_symmetric", "qoperator"] {
        let mut matches = 0;
        for (layer, values) in trace(&Fixture::named(&format!("resnet_{form}"))) {
            let name = layer.name.trim_end_matches("_quantized");
            let Some((_, expected)) = float.iter().find(|(other, _)| other.name == name) else {
                continue;
            };
            // The quantizer drops a Relu whose work saturation does, and may keep the earlier name.
            let lowest = values.iter().copied().fold(0.0, f32::min);
            let expected = expected.iter().map(|value| value.max(lowest));
            let error =
                values.iter().zip_eq(expected).map(|(a, b)| (a - b).abs()).fold(0.0, f32::max);
            assert!(error < 0.25, "{form} {layer:?} is off by {error}");
            matches += 1;
        }
        assert!(matches >= 5, "{form} has {matches} layers of the same names");
    }
}

#[test]
fn a_node_that_runs_in_several_steps_is_one_layer() {
    let layers = trace(&Fixture::named("Softplus"));
    let operators = layers.iter().map(|(layer, _)| &*layer.operator).collect_vec();
    assert_eq!(operators, ["Mul", "Softplus"]);
    assert!(layers[1].1.iter().any(|&value| value > 88.0));
}

/// Chains of random transpositions and reshapes, which the importer mostly only takes note of.
#[test]
fn layouts_never_change_what_a_tensor_means() {
    let Fixture { graph, file } = Fixture::named("layouts");
    let (loader, mut random) = (tract_onnx::onnx(), fastrand::Rng::with_seed(1));
    for _ in 0..200 {
        let mut importer = Importer::new(&graph, &file.path, &[], &loader);
        let mut expected = tensor1(&(0..72).collect_vec());
        let input = expected.clone();
        let source =
            importer.model.add_source("input", TypedFact::shape_and_dt_of(&input)).unwrap();
        let mut wire = Wire::plain(source, input.datum_type(), &[72]);
        for _ in 0..4 {
            let mut shape = vec![1; random.usize(1..6)];
            for factor in [2, 2, 2, 3, 3] {
                let axis = random.usize(..shape.len());
                shape[axis] *= factor;
            }
            let mut order = (0..shape.len()).collect_vec();
            random.shuffle(&mut order);
            wire = transposed(&importer.reshaped(&wire, &shape).unwrap(), &order);
            expected = expected.into_shape(&shape).unwrap().permute_axes(&order).unwrap();
        }
        let output = importer.stored(&wire, &(0..wire.shape.len()).collect_vec()).unwrap();
        let plan = importer.model.with_output_outlets(&[output]).unwrap().into_runnable().unwrap();
        assert_eq!(*plan.run(tvec![input.into()]).unwrap()[0], expected);
    }
}

#[test]
fn a_damaged_model_is_refused_or_runs_but_never_panics() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut refusals = 0;
    for fixture in Fixture::all() {
        for _ in 0..4 {
            let mut model = ModelProto::decode(fixture.file.bytes.as_slice()).unwrap();
            damage(model.graph.as_mut().unwrap(), &mut random);
            let path = fixture.file.path.clone();
            let file = ModelFile { path, format: Format::Onnx, bytes: model.encode_to_vec() };
            crate::model::describe(&file).ok();
            match Engine::load(&file, &fixture.options()) {
                Ok(model) => {
                    drop(model.session(1).unwrap().infer(&[fixture.tensor("input").unwrap()]))
                }
                Err(_) => refusals += 1,
            }
        }
    }
    assert!(refusals > 50, "only {refusals} of the changes did harm");
}

/// Changes one thing in a way that still decodes.
fn damage(graph: &mut GraphProto, random: &mut fastrand::Rng) {
    let number = random.choice([0, 1, 2, 3, 7, -1, -9, 1 << 29, i64::MAX, i64::MIN]).unwrap();
    let names = graph.node.iter().flat_map(|node| node.input.clone()).collect_vec();
    let node = random.choice(&mut graph.node).unwrap();
    match (
        random.u8(..8),
        random.choice(&mut node.attribute),
        random.choice(&mut graph.initializer),
    ) {
        (0 | 1, Some(attribute), _) => {
            attribute.i = number;
            random.choice(&mut attribute.ints).into_iter().for_each(|each| *each = number);
        }
        (2, Some(attribute), _) => drop((attribute.ints.pop(), attribute.floats.pop())),
        (3, _, Some(tensor)) => tensor.dims.reverse(),
        (4, _, Some(tensor)) => {
            let bytes = number.to_le_bytes();
            tensor.raw_data.iter_mut().zip(bytes).for_each(|(byte, new)| *byte = new);
        }
        (5, _, _) => drop(node.input.pop()),
        (6, _, Some(tensor)) => tensor.data_type = random.i32(0..14),
        _ => {
            let name = random.choice(names).unwrap_or_default();
            random.choice(&mut node.input).into_iter().for_each(|input| input.clone_from(&name));
        }
    }
}
