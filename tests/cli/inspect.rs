//! The `inspect` command.

use std::path::Path;

use serde_json::{Value, json};

use crate::report::table;
use crate::scratch::Scratch;
use crate::support::{Outcome, boardcheck, fixture, program, testdata};

fn inspect(model: &Path, flags: &[&str]) -> Value {
    let outcome = Outcome::of(program().arg("inspect").arg(model).arg("--json").args(flags));
    serde_json::from_str(&outcome.exits(0).stdout).unwrap()
}

#[test]
fn the_text_shows_the_interface_the_operators_and_the_backends() {
    boardcheck(&[&"inspect", &testdata("digits-int8.tflite")])
        .exits(0)
        .prints("(TFLite, ")
        .prints("int8 [1, 10], scale 0.00390625, zero point -128")
        .prints("CONV_2D")
        .prints("100.00% of the multiply-accumulates")
        .prints("tract can run it")
        .prints("GpuAcc can");
}

#[test]
fn arithmetic_is_counted_alike_in_every_form_of_a_model() {
    // Convolutions of 3 x 3 from 3 to 5 channels at 8 x 8 and from 5 to 5 at 4 x 4, then 5 to 10.
    let products = 8 * 8 * 5 * 27 + 4 * 4 * 5 * 45 + 50;
    for (form, in_integers) in [("float", 0), ("qdq_int8", products), ("qoperator", products)] {
        let found = inspect(&fixture(&format!("onnx/resnet_{form}.onnx")), &[]);
        assert_eq!(found["workload"]["multiply_accumulates"], products, "{form}");
        assert_eq!(found["workload"]["integer_multiply_accumulates"], in_integers, "{form}");
        assert_eq!(found["parameters"], 5 * 28 + 5 * 46 + 10 * 6, "{form}");
    }
}

#[test]
fn the_json_is_versioned_and_lists_every_output() {
    let found = inspect(&fixture("onnx/logistic_named.onnx"), &[]);
    assert_eq!((&found["kind"], &found["format_version"]), (&json!("inspect"), &json!(1)));
    assert_eq!(found["inputs"][0]["shape"], json!([null, 4]));
    assert_eq!(found["outputs"][0]["element_type"], "string");
    assert_eq!(found["outputs"][1]["shape"], json!([null, 3]));
    assert_eq!(found["operators"]["ZipMap"], 1);
    assert_eq!(found["properties"]["classes"], "ash, elm, oak");
    assert_eq!(found["parameters"], 3 * 4 + 3);
    assert_eq!(found["workload"]["multiply_accumulates"], 3 * 4);
    assert_eq!(found["backends"][0]["can_run"], true);
}

#[test]
fn bytes_at_both_ends_show_their_quantization() {
    let found = inspect(&fixture("onnx/interfaces/bytes.onnx"), &[]);
    assert_eq!(found["inputs"][0]["quantization"], json!({"scale": 0.5, "zero_point": 3}));
    assert_eq!(found["outputs"][0]["quantization"], json!({"scale": 0.25, "zero_point": -7}));
}

#[test]
fn data_files_are_listed() {
    let found = inspect(&fixture("onnx/external.onnx"), &[]);
    assert_eq!(found["external_files"], json!(["tests/fixtures/onnx/external.data"]));
}

#[test]
fn a_model_that_cannot_run_is_described_with_the_reason() {
    boardcheck(&[&"inspect", &fixture("onnx/interfaces/unsupported.onnx")])
        .exits(0)
        .prints("2 Det")
        .prints("not counted")
        .prints("tract cannot run it: the model uses operators that are not supported: Det,");

    let model = fixture("onnx/interfaces/open_size.onnx");
    let reason = &inspect(&model, &[])["backends"][0]["reason"];
    assert!(reason.as_str().unwrap().contains("--input-shape"), "{reason}");
    assert_eq!(inspect(&model, &["--input-shape", "1,3,8,8"])["backends"][0]["can_run"], true);
}

#[test]
fn a_file_that_is_no_model_is_an_error() {
    boardcheck(&[&"inspect", &testdata("digits-names.txt")])
        .exits(2)
        .logs("not a TFLite or ONNX model");
}

#[test]
fn a_model_that_is_no_classifier_gets_the_refusal_of_run() {
    let scratch = Scratch::with_fixtures("tflite");
    scratch.run("inspect fixtures/regressor.tflite").exits(0).prints("the second p");
    let model = "models/map.onnx";
    let refusal = scratch.run(&format!("run {model} -d testdata/digits")).exits(2).stderr;
    let refusal = refusal.trim().strip_prefix("error: ").unwrap();
    let text = scratch.run(&format!("inspect {model}")).exits(0).prints(refusal).stdout;
    assert!(!text.contains("can run it"), "{text}");
    assert_eq!(inspect(&scratch.path(model), &[])["backends"][0]["can_run"], false);
}

#[test]
fn activations_peak_where_most_is_alive() {
    // The second convolution reads 8 x 8 x 8 values and writes 8 x 8 x 16. The layers have 3 x 3 x 8,
    // 3 x 3 x 8 x 16 and 256 x 10 weights, and 34 biases of 4 bytes. TFLite adds a shape of 8 bytes.
    let weights = 72 + 1152 + 2560;
    for (model, element, shape) in
        [("digits-int8.tflite", 1, 8), ("digits-float.tflite", 4, 8), ("digits.onnx", 4, 0)]
    {
        let found = inspect(&testdata(model), &[]);
        assert_eq!(found["activation_bytes"], (512 + 1024) * element, "{model}");
        assert_eq!(found["peak_layer"], found["layers"][1], "{model}");
        assert_eq!(found["weight_bytes"], weights * element + 34 * 4 + shape, "{model}");
    }
    // A skip connection of 4 x 4 x 5 values waits beside the addition's other input and its output.
    for (form, element) in [("float", 4), ("qdq_int8", 1), ("qoperator", 1)] {
        let found = inspect(&fixture(&format!("onnx/resnet_{form}.onnx")), &[]);
        let mut layers = found["layers"].as_array().unwrap().iter();
        let addition = layers.find(|layer| layer["operator"].as_str().unwrap().ends_with("Add"));
        assert_eq!(addition.unwrap()["activation_bytes"], 3 * 80 * element, "{form}");
    }
}

#[test]
fn the_bodies_of_loops_and_branches_count_as_activations() {
    // Each body has two tensors of 3000 floats alive at once. Only a few floats wait around it.
    for name in ["loop.onnx", "nested.onnx", "scan.onnx", "branch.onnx", "loop.tflite"] {
        let found = inspect(&fixture(&format!("limits/wide-{name}")), &["--compute", "tract"]);
        let bytes = found["activation_bytes"].as_u64().unwrap();
        assert!((24_000..24_100).contains(&bytes), "{name}: {bytes}");
    }
}

#[test]
fn a_loop_whose_tensors_are_unknown_passes_no_gate_on_activations() {
    let model = fixture("limits/wide-open-loop.tflite");
    assert_eq!(inspect(&model, &["--compute", "tract"])["activation_bytes"], Value::Null);
    let gated = boardcheck(&[&"inspect", &model, &"--compute=tract", &"--max-activation-kb=1"]);
    gated.exits(2).logs("max-activation-kb cannot be judged");
}

#[test]
fn weights_in_a_data_file_count_and_are_no_activations() {
    for model in ["tflite/external.tflite", "onnx/external.onnx"] {
        let found = inspect(&fixture(model), &[]);
        let [own, all, weights] =
            ["bytes", "file_bytes", "weight_bytes"].map(|key| found[key].as_u64().unwrap());
        assert!(all > own && weights >= (all - own) / 2, "{model}: {own}, {all}, {weights}");
        let layers = found["layers"].as_array().unwrap();
        assert!(layers.iter().any(|layer| layer["weight_bytes"].as_u64() > Some(0)), "{model}");
    }
}

#[test]
fn json_goes_to_a_file_or_to_standard_output() {
    let (scratch, model) = (Scratch::new(), "testdata/digits.onnx");
    scratch.run(&format!("inspect {model} --json i.json")).exits(0).prints("Memory by layer");
    for arguments in ["MODEL --json", "MODEL --json -", "--json MODEL", "--json - MODEL"] {
        let printed = scratch.run(&format!("inspect {}", arguments.replace("MODEL", model)));
        let found: Value = serde_json::from_str(&printed.exits(0).stdout).unwrap();
        assert_eq!(found, scratch.json("i.json"), "{arguments}");
    }
    scratch.run("inspect --json").exits(2).logs("name the model");
    scratch.run("info --json info.json").exits(0).prints("Kernels");
    assert_eq!(scratch.json("info.json")["kind"], "info");
}

#[test]
fn the_page_has_the_layers_and_the_gates_verdict() {
    let scratch = Scratch::new();
    let inspect = "inspect testdata/digits-int8.tflite --json i.json --html page.html";
    scratch.run(&format!("{inspect} --max-activation-kb 1.5")).exits(0).prints("PASS");
    scratch.run(&format!("{inspect} --max-activation-kb 1.4")).exits(1).prints("FAIL");
    let (page, found) = (scratch.text("page.html"), scratch.json("i.json"));
    assert_eq!(table(&page, "nodes memory").len(), found["layers"].as_array().unwrap().len() + 1);
    assert_eq!(page.matches("<svg").count(), 2);
    assert!(
        table(&page, "verdicts")[1]
            .starts_with("FAIL|testdata/digits-int8.tflite|max-activation-kb|")
    );
}
