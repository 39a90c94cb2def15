//! Sound runtimes raise no alarm.

use serde_json::json;

use super::{DELEGATE, FLOAT, INT8, each, planted, verify, with_delegate};
use crate::scratch::Scratch;

/// Without it, 8-bit products saturate on some x86-64 CPUs.
const ONNX_RUNTIME: &str = "-c onnxruntime --compute-option session.x64quantprecision=1";

#[test]
#[ignore = "needs LiteRT"]
fn the_reference_kernels_are_exact() {
    let scratch = Scratch::with_fixtures("tflite");
    for model in [&format!("{INT8} -d testdata/digits"), INT8, "fixtures/exact/add_uint8.tflite"] {
        let record = verify(&scratch, &format!("{model} -c litert:reference"), 0);
        assert_eq!((&record["format_version"], &record["verdict"]), (&json!(1), &json!("exact")));
        assert_eq!(record["faults"], json!([]));
    }
}

#[test]
#[ignore = "needs LiteRT and TFLite Micro"]
fn other_kernels_only_round() {
    let scratch = with_delegate();
    for compute in ["-c litert", "-c litert:builtin", "-c tflite-micro", DELEGATE] {
        for model in [INT8, FLOAT] {
            let record = verify(&scratch, &format!("{model} {compute} --judge-all"), 0);
            assert_eq!(record["pieces"]["not_judged"], 0);
        }
    }
}

#[test]
#[ignore = "needs LiteRT"]
fn the_table_tells_who_ran_each_operator() {
    let record = verify(&with_delegate(), &format!("{INT8} {}", planted("ops=CONV_2D")), 0);
    let devices = json!(["delegate", "delegate", "cpu", "cpu", "cpu", "cpu"]);
    assert_eq!(each(&record["operators"], "ran_on"), devices);
    assert_eq!(record["verdict"], "rounding");
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn each_form_of_onnx_is_judged_whole() {
    let scratch = Scratch::with_fixtures("onnx");
    let models = [
        "resnet_float",
        "resnet_qdq_int8",
        "shufflenet_qoperator",
        "resnet_dynamic_uint8",
        "float16",
        "external",
        "forest_named",
        "mlp_plain",
        "neighbours",
    ];
    for model in models {
        verify(&scratch, &format!("fixtures/{model}.onnx {ONNX_RUNTIME} --judge-all"), 0);
    }
}

#[test]
#[ignore = "needs LiteRT"]
fn an_operator_that_the_engine_lacks_is_not_passed() {
    let scratch = Scratch::with_fixtures("verify");
    let command = "fixtures/unknown_operator.tflite -c litert:reference";
    let record = verify(&scratch, &format!("{command} --max-unjudged 1"), 0);
    assert_eq!(each(&record["operators"], "verdict"), json!(["exact", "not_judged", "exact"]));
    assert_eq!((&record["verdict"], &record["not_judged"]), (&json!("rounding"), &json!([1])));
    let strict = scratch.run(&format!("verify {command} --json v.json")).exits(2);
    strict.prints("the engine cannot run it").prints("2 of 3 operators");
    assert_eq!(scratch.json("v.json")["verdict"], "not_judged");
}

#[test]
#[ignore = "needs LiteRT and ONNX Runtime"]
fn layers_are_traced_on_other_runtimes() {
    let scratch = Scratch::with_fixtures("compare");
    for (model, compute) in [(INT8, "litert:reference"), ("testdata/digits.onnx", "onnxruntime")] {
        let flags = format!("-d testdata/digits --cases 0-9 --compute-b {compute} --layers");
        scratch.run(&format!("compare {model} {model} {flags} --json c.json")).exits(0);
        let pairs = scratch.json("c.json")["layers"]["pairs"].take();
        assert!(pairs.as_array().unwrap().len() >= 6, "{pairs}");
    }
    let damaged = format!("compare {INT8} fixtures/clipped.tflite -d testdata/digits --cases 0-9");
    scratch.run(&format!("{damaged} --compute-b litert --layers")).prints("starts at 'conv1/Relu'");
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn pieces_keep_types_that_no_port_has() {
    let command = format!("fixtures/truth_values.onnx {ONNX_RUNTIME}");
    let record = verify(&Scratch::with_fixtures("verify"), &command, 0);
    assert_eq!(record["operators"].as_array().unwrap().len(), 9);
    assert_eq!(record["pieces"]["not_judged"], 0);
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn uint16_only_rounds_unless_the_runtime_changes_the_weights() {
    let scratch = Scratch::with_fixtures("onnx");
    let command = "fixtures/qdq_uint16.onnx -c onnxruntime";
    let option = "optimization.disable_specified_optimizers=WeightBiasQuantization";
    verify(&scratch, &format!("{command} --compute-option {option}"), 0);
    assert_eq!(verify(&scratch, command, 0)["imprecise"].as_array().unwrap().len(), 2);
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn a_local_function_is_judged_by_its_operators() {
    let command = format!("fixtures/local_function.onnx {ONNX_RUNTIME}");
    let record = verify(&Scratch::with_fixtures("verify"), &command, 0);
    assert_eq!(each(&record["operators"], "kind"), json!(["Neg", "Flatten", "LeakyRelu"]));
}

#[test]
#[ignore = "needs LiteRT"]
fn outputs_whose_shapes_are_computed_are_no_fault() {
    let scratch = Scratch::with_fixtures("tflite/exact");
    verify(&scratch, "fixtures/layout_uint8.tflite --compute litert", 0);
}
