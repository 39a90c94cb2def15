//! The software of real accelerators, on simulators and software drivers.

use std::process::Command;

use serde_json::{Value, json};

use super::python::variable;
use crate::scratch::{RUN_DIGITS, Scratch};
use crate::support::{Outcome, fixture};

/// The flags for a GPU that computes in so many `bits`.
fn gpu(bits: usize) -> String {
    format!(
        "litert:gpu --env VK_ICD_FILENAMES={}",
        variable(&format!("BOARDCHECK_FLOAT{bits}_GPU"))
    )
}

fn provider(name: &str) -> String {
    format!("onnxruntime:{name} --python {}", variable("BOARDCHECK_QNN_PYTHON"))
}

fn openvino(device: &str) -> String {
    format!("openvino{device} --python {}", variable("BOARDCHECK_OPENVINO_PYTHON"))
}

/// Holds a runtime to the engine's predictions, and to its scores within `error`.
fn compare(scratch: &Scratch, model: &str, compute: &str, error: f64) -> Outcome {
    let gates = format!("--min-agreement 1 --max-score-error {error} --json c.json");
    let sides = format!("{model} {model} -d testdata/digits --cases 0-29");
    scratch.run(&format!("compare {sides} --compute-b {compute} {gates}"))
}

fn backend(scratch: &Scratch, model: &str, compute: &str) -> Value {
    let model = fixture(model).display().to_string();
    scratch.run(&format!("inspect {model} -c {compute} --json i.json")).exits(0);
    scratch.json("i.json")["backends"][0]["runtime"].clone()
}

#[test]
#[ignore = "needs LiteRT and two Vulkan drivers"]
fn the_gpu_agrees_with_the_engine_to_its_precision() {
    let (scratch, float) = (Scratch::new(), "testdata/digits-float.tflite");
    compare(&scratch, float, &gpu(32), 1e-5).exits(0).logs("the GPU took 6 of 6").logs("software");
    compare(&scratch, float, &gpu(16), 1e-5).exits(1);
    compare(&scratch, float, &gpu(16), 0.02).exits(0);
    let in_float32 = format!("{} --compute-option enforce_f32=true", gpu(16));
    compare(&scratch, float, &in_float32, 1e-5).exits(0);

    scratch.run(&format!("{RUN_DIGITS} -c {} --json r.json", gpu(32))).exits(0).prints("96.00%");
    let record = scratch.json("r.json");
    assert!(record["backend"]["versions"]["driver"].as_str().unwrap().contains("SwiftShader"));
    assert_eq!(record["settings"]["jobs"], 1);
}

#[test]
#[ignore = "needs LiteRT and a Vulkan driver"]
fn litert_never_falls_back_in_silence() {
    let scratch = Scratch::new();
    let shared = backend(&scratch, "tflite/two_inputs.tflite", &gpu(32));
    assert_eq!(shared["placement"], json!({"delegated": {"SUB": 1}, "fallback": {"GATHER": 1}}));
    let run = |flags: &str| scratch.run(&format!("{RUN_DIGITS} -c {flags}")).exits(2);
    run("litert:gpu --env VK_ICD_FILENAMES=/none.json").logs("No adapters found");
    run("litert:npu").logs("the NPU does not start").logs("No compiler plugin");
    run("litert:gpu --compute-option fast=1").logs("choose from").logs("gpu.enforce_f32");
    run("litert:npu --compute-option htp_performance_mode=quick").logs("burst");
}

#[test]
#[ignore = "needs LiteRT and a Vulkan driver"]
fn a_reproducer_runs_on_the_gpu_once_it_has_its_variable() {
    let scratch = Scratch::new();
    let flags = format!("-c {} --require-rounding --repro bugs --json v.json", gpu(16));
    scratch.run(&format!("verify testdata/digits-float.tflite {flags}")).exits(1);
    let folder = format!("bugs/operator-{}", scratch.json("v.json")["faults"][0]["operator"]);
    let mut script = Command::new("python3");
    script.arg(scratch.path(&folder).join("reproduce.py")).env_remove("VK_ICD_FILENAMES");
    Outcome::of(&mut script).exits(2).prints("Set VK_ICD_FILENAMES");
    for (driver, status) in [("BOARDCHECK_FLOAT16_GPU", 1), ("BOARDCHECK_FLOAT32_GPU", 0)] {
        Outcome::of(script.env("VK_ICD_FILENAMES", variable(driver)))
            .exits(status)
            .prints("The fault");
    }
    let mut script = Command::new(variable("BOARDCHECK_OPENVINO_PYTHON"));
    script.arg(scratch.path(&folder).join("reproduce.py")).arg("openvino");
    Outcome::of(&mut script).prints("Largest error");
}

#[test]
#[ignore = "needs Qualcomm's simulator"]
fn qnn_takes_a_model_whose_batch_is_open_and_says_why_it_does_not_start() {
    let scratch = Scratch::new();
    // The simulator computes floats in float16.
    compare(&scratch, "testdata/digits.onnx", &provider("QNN"), 0.02)
        .exits(0)
        .logs("took 8 of 8")
        .logs("simulator");
    let unnamed = "import onnx\nm = onnx.load('testdata/digits.onnx')\n\
                   for port in *m.graph.input, *m.graph.output: port.type.tensor_type.shape.dim[0].Clear()\n\
                   for node in m.graph.node: node.name = ''\n\
                   onnx.save(m, 'unnamed.onnx', save_as_external_data=True, location='weights')";
    Outcome::of(Command::new("python3").args(["-c", unnamed]).current_dir(scratch.path("")))
        .exits(0);
    compare(&scratch, "unnamed.onnx", &provider("qnn"), 0.02).exits(0).logs("took 8 of 8");

    let missing = format!("{} --compute-option backend_path=/none.so", provider("QNN"));
    compare(&scratch, "testdata/digits.onnx", &missing, 1.0)
        .exits(2)
        .logs("does not start")
        .logs("No such file");
    compare(&scratch, "testdata/digits.onnx", "onnxruntime:QNN", 1.0)
        .exits(2)
        .logs("install onnxruntime-qnn");
}

#[test]
#[ignore = "needs Qualcomm's simulator"]
fn qnn_s_placement_is_in_the_model_s_own_operators() {
    let (scratch, model) = (Scratch::new(), "onnx/resnet_qdq_int8.onnx");
    let runtime = backend(&scratch, model, &provider("QNN"));
    assert_eq!(
        runtime["versions"],
        json!({"plugin": "onnxruntime-qnn 2.9.0", "driver": "QNN 2.53.0"})
    );
    let mut computing = scratch.json("i.json")["operators"].clone();
    computing.as_object_mut().unwrap().retain(|kind, _| !kind.ends_with("uantizeLinear"));
    // QNN leaves the conversion of a float input and output to the CPU.
    let ends = json!({"QuantizeLinear": 1, "DequantizeLinear": 1});
    assert_eq!(runtime["placement"], json!({"delegated": computing, "fallback": ends}));
}

#[test]
#[ignore = "needs ONNX Runtime's WebGPU plug-in and a Vulkan driver"]
fn webgpu_is_found_as_a_plug_in() {
    let scratch = Scratch::new();
    let software = format!(
        "{} --env ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER=1 --env VK_ICD_FILENAMES={}",
        provider("WebGPU"),
        variable("BOARDCHECK_FLOAT32_GPU")
    );
    compare(&scratch, "testdata/digits.onnx", &software, 1e-5).exits(0).logs("took 8 of 8");
}

#[test]
#[ignore = "needs OpenVINO"]
fn openvino_runs_both_formats() {
    let scratch = Scratch::new();
    let options =
        "--compute-option INFERENCE_PRECISION_HINT=f32 --compute-option LP_TRANSFORMS_MODE=NO";
    let cpu = format!("{} {options}", openvino(""));
    compare(&scratch, "testdata/digits.onnx", &cpu, 1e-5).exits(0);
    compare(&scratch, "testdata/digits-float.tflite", &cpu, 1e-5).exits(0);
    scratch.run(&format!("{RUN_DIGITS} -c {cpu}")).exits(0).prints("96.00%");
    scratch.run(&format!("verify testdata/digits.onnx -c {cpu}")).exits(0);
    compare(&scratch, "testdata/digits.onnx", &openvino(":abacus"), 1.0)
        .exits(2)
        .logs("choose from CPU");
    compare(&scratch, "testdata/digits.onnx", &format!("{cpu} --compute-option fast=1"), 1.0)
        .exits(2)
        .logs("fast");
}
