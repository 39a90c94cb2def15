//! The `inspect` command.

use std::path::Path;

use serde_json::{Value, json};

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
    assert_eq!(found["external_files"], json!([fixture("onnx/external.data")]));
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
