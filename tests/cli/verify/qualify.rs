//! `verify` with no model: sound runtimes pass, and real and planted faults are traced to a cause.

use std::process::Command;

use serde_json::{Value, json};

use super::{build_delegate, each, planted, verify, with_delegate};
use crate::board::Desk;
use crate::scratch::Scratch;
use crate::support::Outcome;

/// Each fault's type and operator, and the traits that it needs.
fn causes(record: &Value) -> Vec<String> {
    let cause = |fault: &Value| {
        let needs = fault["needs"].as_array().unwrap().iter();
        let needs: String =
            needs.map(|one| format!(", {} {}", one["trait"], one["value"])).collect();
        let model = &fault["plainest"];
        format!("{} {}{needs}", model["type"], model["kind"]).replace('"', "")
    };
    record["faults"].as_array().unwrap().iter().map(cause).collect()
}

fn reproduce(scratch: &Scratch, arguments: &[&str]) -> Outcome {
    let mut python = Command::new("python3");
    python.arg("bugs/operator-1/reproduce.py").args(arguments);
    Outcome::of(python.current_dir(scratch.path("")))
}

#[test]
fn what_needs_a_model_or_names_no_operator_is_refused() {
    let scratch = Scratch::new();
    for flag in ["-d testdata/digits", "--input-name x", "--crop 0.9", "--max-unjudged 1"] {
        scratch.run(&format!("verify -c litert {flag}")).exits(2).logs("<MODEL>");
    }
    scratch.run("verify -c tract").exits(2).logs("another runtime");
    scratch.run("verify -c litert --operators CONV").exits(2).logs("loads none");
    scratch.run("verify -c litert --operators 3").exits(2).logs("one of CONV_2D");
    scratch.run("verify -c worker:false").exits(2).logs("does not start");
    scratch.run("verify -c litert --python ./none --json v.json").exits(2).logs("--python");
    assert!(!scratch.path("v.json").exists());
}

#[test]
#[ignore = "needs LiteRT and ONNX Runtime"]
fn every_model_loads_and_is_right_on_its_own_runtime() {
    let scratch = Scratch::new();
    let onnx = "onnxruntime --compute-option session.x64quantprecision=1 \
                --compute-option session.qdq_matmulnbits_accuracy_level=1";
    for (runtime, format) in [("litert:reference", "tflite"), (onnx, "onnx")] {
        let record = verify(&scratch, &format!("-c {runtime}"), 0);
        let models = record["models"].as_array().unwrap();
        assert!(models.len() > 400);
        for model in models {
            assert!(model["format"] == format && model["outcome"] == "right", "{model}");
        }
    }
}

#[test]
#[ignore = "needs LiteRT and Vulkan"]
fn it_finds_that_the_gpu_ignores_the_stride_of_a_1x1_convolution() {
    let driver = std::env::var("BOARDCHECK_FLOAT32_GPU").expect("it names a Vulkan driver");
    let flags = format!("-c litert:gpu --env VK_ICD_FILENAMES={driver} --operators CONV_2D,int8");
    let found = causes(&verify(&Scratch::new(), &flags, 1));
    assert!(found.contains(&"int8 CONV_2D, kernel 1x1, stride 2".into()), "{found:?}");
    assert!(found.iter().all(|cause| cause.contains("kernel 1x1, stride 2")), "{found:?}");
}

#[test]
#[ignore = "needs TFLite Micro and LiteRT"]
fn it_finds_that_tflite_micro_pads_blocks_with_zero_and_not_the_zero_point() {
    let scratch = Scratch::new();
    let chosen = "--operators SPACE_TO_BATCH_ND,PAD,float32,int8";
    let files = "--json v.json --html v.html --repro bugs";
    let cause = "int8 SPACE_TO_BATCH_ND, with pads 2,2,1,3, but not with pads 0,0,0,0";
    scratch.run(&format!("verify -c tflite-micro {chosen} {files}")).exits(1).prints(cause);
    assert_eq!(causes(&scratch.json("v.json")), ["int8 SPACE_TO_BATCH_ND, pads 2,2,1,3"]);
    reproduce(&scratch, &[]).exits(1).prints("The fault shows");
    reproduce(&scratch, &["litert:reference"]).exits(0);
    scratch.run("report v.json -o again.html").exits(0);
    for page in ["v.html", "again.html"].map(|name| scratch.text(name)) {
        assert!(page.contains(cause) && page.contains(">FAIL"));
    }
}

#[test]
#[ignore = "needs TFLite Micro"]
fn a_type_that_is_declined_at_the_first_inference_is_refused_and_no_fault() {
    let scratch = Scratch::new();
    let record = verify(&scratch, "-c tflite-micro --operators TANH,uint8", 2);
    assert_eq!(each(&record["models"], "outcome"), json!(["refused", "refused", "refused"]));
}

#[test]
#[ignore = "needs LiteRT"]
fn planted_faults_are_traced_to_the_traits_that_they_need() {
    let scratch = with_delegate();
    let found = |options: &str, chosen: &str| {
        causes(&verify(&scratch, &format!("{} --operators {chosen},int8", planted(options)), 1))
    };
    let mut activations = found("fault=missing-activation in=CONV_2D", "CONV_2D,ADD");
    activations.sort();
    assert_eq!(activations, ["int8 CONV_2D, activation relu", "int8 CONV_2D, activation relu6"]);
    assert_eq!(found("fault=truncation", "FULLY_CONNECTED"), ["int8 FULLY_CONNECTED"]);
}

#[test]
#[ignore = "needs LiteRT"]
fn what_the_cpu_ran_does_not_qualify_a_delegate() {
    let scratch = with_delegate();
    let flags = format!("{} --operators float32,TANH", planted("ops=ADD"));
    assert_eq!(each(&verify(&scratch, &flags, 2)["models"], "outcome"), json!(["cpu"]));
    scratch.run(&format!("verify {flags},ADD")).exits(0).prints("left to the CPU");
}

#[test]
#[ignore = "needs sshd and LiteRT"]
fn a_board_sends_back_the_matrix_and_the_reproducers() {
    let desk = Desk::new();
    build_delegate(&desk.here);
    let flags = planted("fault=last-value");
    let flags = flags.replace("./delegate.so", desk.here.path("delegate.so").to_str().unwrap());
    let python =
        Outcome::of(Command::new("python3").args(["-c", "import sys; print(sys.executable)"]));
    let place = format!("--board pi --python {}", python.stdout.trim());
    let rest = "--operators ADD,int8 --seed 7 --json v.json --repro bugs";
    desk.run(&format!("verify {flags} {place} {rest}")).exits(1);
    let record = desk.here.json("v.json");
    assert_eq!((causes(&record), &record["seed"]), (vec!["int8 ADD".into()], &json!(7)));
    assert!(desk.here.path("bugs/operator-1/model.tflite").exists());
}
