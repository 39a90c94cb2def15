//! The referee's own share: pieces have their tensors' true types, and float64 agrees with the engine.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::Path;
use std::process::Command;

use boardcheck_engine::model::cut::{Cutter, Known, Operator};
use boardcheck_engine::model::{self, ModelFile, TensorOptions};
use boardcheck_engine::tensor::{ElementType, Tensor, TensorInfo};
use boardcheck_engine::{Engine, precise};
use itertools::Itertools;
use serde_json::json;

use super::{each, verify};
use crate::scratch::Scratch;
use crate::support::fixture;

fn fixtures() -> impl Iterator<Item = ModelFile> {
    let folders = ["onnx", "verify", "tflite/exact", "tflite/converted"].map(fixture);
    let paths = folders.into_iter().flat_map(|folder| folder.read_dir().unwrap());
    let paths = paths.map(|entry| entry.unwrap().path()).sorted();
    let is_model =
        |path: &Path| path.extension().is_some_and(|end| end == "onnx" || end == "tflite");
    paths.filter(move |path| is_model(path)).map(|path| ModelFile::read(&path).unwrap())
}

fn load(file: &ModelFile, output: &str) -> Option<Engine> {
    Engine::load(file, &TensorOptions { output_name: Some(output.into()), ..Default::default() })
        .ok()
}

fn noise(info: &TensorInfo, random: &mut fastrand::Rng) -> Tensor {
    let element = |_| match info.element_type {
        ElementType::Float32 => (4.0 * random.f32() - 2.0).to_ne_bytes().to_vec(),
        ElementType::Float64 => (4.0 * random.f64() - 2.0).to_ne_bytes().to_vec(),
        // Wide integers are usually indices.
        kind => (0..kind.size()).map(|_| if kind.size() > 2 { 0 } else { random.u8(..) }).collect(),
    };
    let bytes = (0..info.shape.iter().product()).flat_map(element).collect_vec();
    Tensor::from_bytes(info.element_type, &info.shape, &bytes).unwrap()
}

/// A model's operators, after the engine has run each on its own.
struct Walk<'a> {
    cutter: Cutter<'a>,
    known: Known,
    values: HashMap<String, Tensor>,
}

impl<'a> Walk<'a> {
    fn through(file: &'a ModelFile) -> Option<Self> {
        let (cutter, mut random) = (Cutter::new(file).ok()?, fastrand::Rng::with_seed(1));
        let mut outputs = model::describe(file).unwrap().outputs.into_iter();
        let inputs = outputs.find_map(|port| load(file, &port.name))?.info().inputs.clone();
        let values = inputs.iter().map(|one| (one.name.clone(), noise(one, &mut random))).collect();
        let known = inputs.into_iter().map(|input| (input.name.clone(), input)).collect();
        let mut walk = Self { cutter, known, values };
        for (place, operator) in walk.cutter.operators.clone().iter().enumerate() {
            for output in &operator.outputs {
                walk.run(place, output);
            }
        }
        Some(walk)
    }

    fn run(&mut self, place: usize, output: &str) -> Option<()> {
        let engine = load(&self.cutter.cut(&[place], &self.known).ok()?, output)?;
        let inputs = engine.info().inputs.iter().map(|input| self.values.get(&input.name).cloned());
        let result = engine.session(1).ok()?.infer(&inputs.collect::<Option<Vec<_>>>()?).ok()?;
        self.known.insert(
            output.into(),
            TensorInfo { name: output.into(), ..engine.info().output.clone() },
        );
        self.values.insert(output.into(), result.output);
        Some(())
    }

    fn has_run(&self, operator: &Operator) -> bool {
        !operator.outputs.is_empty()
            && operator.outputs.iter().all(|name| self.known.contains_key(name))
    }
}

#[test]
#[ignore = "needs LiteRT and onnx"]
fn every_piece_passes_its_formats_checker() {
    let (scratch, mut count) = (Scratch::new(), 0);
    fs::create_dir(scratch.path("pieces")).unwrap();
    // LiteRT refuses that one as a whole.
    for file in fixtures().filter(|file| !file.path.ends_with("old_bias_axis.tflite")) {
        let Some(walk) = Walk::through(&file) else { continue };
        let name = file.path.file_name().unwrap().to_string_lossy();
        let places = walk.cutter.operators.iter().positions(|one| walk.has_run(one)).collect_vec();
        for piece in places.chunks(1).chain(places.windows(2)).chain([&places[..]]) {
            let [first, .., last] = [piece, piece].concat()[..] else { continue };
            let cut = walk.cutter.cut(piece, &walk.known).unwrap();
            scratch.write(&format!("pieces/{first}-{last}-{name}"), cut.bytes);
            count += 1;
        }
    }
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/verify/check_pieces.py");
    let checked = Command::new("python3").arg(script).arg(scratch.path("pieces")).output().unwrap();
    assert!(checked.status.success(), "{}", String::from_utf8_lossy(&checked.stderr));
    assert!(count > 3000, "only {count} pieces were cut");
}

/// The engine is held to LiteRT and ONNX Runtime on these models, so this holds the arbiter to them.
#[test]
fn float64_agrees_with_the_engine_on_every_operator_that_it_has() {
    let (mut kinds, mut failures) = (BTreeSet::new(), Vec::new());
    for file in fixtures() {
        let Some(walk) = Walk::through(&file) else { continue };
        for (place, operator) in
            walk.cutter.operators.iter().enumerate().filter(|(_, one)| walk.has_run(one))
        {
            let (piece, output) =
                (walk.cutter.cut(&[place], &walk.known).unwrap(), &operator.outputs[0]);
            let inputs =
                operator.inputs.iter().map(|name| (&**name, &walk.values[name])).collect_vec();
            let Ok(real) = precise::evaluate(&piece, &inputs, output) else { continue };
            let (rounded, kind) =
                (walk.values[output].dequantized(None), walk.known[output].element_type);
            let largest = real.iter().fold(1.0, |largest, value| value.abs().max(largest));
            let tolerance = match kind.size() {
                1 => 2.0,
                // LiteRT's table is too coarse near zero, and its exponents overflow at a scale of 40.
                2 if ["log_1", "softmax_1"].contains(&&**output) => continue,
                // TFLite interpolates 16-bit functions in a table.
                2 => 256.0,
                _ if operator.is_float16 => largest / 256.0,
                // Such a layer rounds its input to 8 bits.
                _ if operator.weight_scale.is_some() || operator.kind.ends_with("Integer") => {
                    largest / 32.0
                }
                _ => largest * 1e-5,
            };
            let errors = real
                .iter()
                .zip_eq(rounded)
                .map(|(real, rounded)| (real - f64::from(rounded)).abs());
            let error = errors.fold(0.0, f64::max);
            if error > tolerance {
                failures.push(format!(
                    "{} {} '{output}': {error}",
                    file.path.display(),
                    operator.kind
                ));
            }
            kinds.insert(operator.kind.clone());
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    let wanted = "ADD AVERAGE_POOL_2D BATCH_MATMUL CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEQUANTIZE DIV \
        ELU FULLY_CONNECTED GELU HARD_SWISH L2_NORMALIZATION LEAKY_RELU LOCAL_RESPONSE_NORMALIZATION \
        LOGISTIC LOG_SOFTMAX MAX_POOL_2D MEAN MUL PAD POW PRELU QUANTIZE RESHAPE RSQRT SOFTMAX \
        SQUARED_DIFFERENCE SUB SUM TANH TRANSPOSE \
        AveragePool Conv ConvInteger DynamicQuantizeLinear Gemm MatMulInteger QGemm QLinearAdd \
        QLinearConv QLinearSoftmax QuantizeLinear Softmax";
    let missing = wanted.split(' ').filter(|kind| !kinds.contains(*kind)).collect_vec();
    assert!(missing.is_empty(), "{missing:?} have no float64 form");
}

#[test]
fn a_piece_takes_and_gives_uint16_and_bool_with_no_cast() {
    for (model, kind, element_type) in
        [("onnx/qdq_uint16.onnx", "Conv", "uint16"), ("verify/truth_values.onnx", "Not", "bool")]
    {
        let file = ModelFile::read(&fixture(model)).unwrap();
        let Walk { cutter, known, .. } = Walk::through(&file).unwrap();
        let place = cutter.operators.iter().position(|operator| operator.kind == kind).unwrap();
        let piece = model::describe(&cutter.cut(&[place], &known).unwrap()).unwrap();
        let types = piece.inputs.iter().chain(&piece.outputs).map(|port| &port.element_type);
        assert_eq!(types.collect_vec(), [element_type; 2]);
        assert!(!piece.operators.contains_key("Cast"));
    }
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn scikit_learns_models_are_judged_whole_whatever_their_labels() {
    let scratch = Scratch::with_fixtures("verify");
    for model in ["adaboost_named", "calibrated_named", "pairs_plain", "neighbours_numbered"] {
        let record = verify(&scratch, &format!("fixtures/{model}.onnx -c onnxruntime"), 0);
        assert_eq!(
            (&record["not_judged"], &record["pieces"]["not_judged"]),
            (&json!([]), &json!(0))
        );
        let types = each(&record["operators"], "element_type");
        let has_bool = types.as_array().unwrap().contains(&json!("bool"));
        assert!(has_bool || model != "adaboost_named", "{types}");
    }
}

#[test]
fn a_16_bit_layer_is_traced_behind_the_quantizer_that_does_its_relu() {
    let scratch = Scratch::with_fixtures("verify");
    let models = "testdata/digits.onnx fixtures/digits_uint16.onnx";
    scratch
        .run(&format!("compare {models} -d testdata/digits --cases 0-19 --layers --json c.json"))
        .exits(0);
    let layers = scratch.json("c.json")["layers"].take();
    assert!(
        layers["pairs"].as_array().unwrap().len() >= 6 && layers["damage"].is_null(),
        "{layers}"
    );
}
