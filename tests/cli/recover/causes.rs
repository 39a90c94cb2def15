//! `compare --layers` on models with one planted fault each.

use super::DIGITS;
use crate::scratch::Scratch;

const FLOAT: &str = "testdata/digits.onnx";

#[test]
fn each_fault_is_named_and_undoing_it_restores_the_result() {
    let scratch = Scratch::with_fixtures("recover");
    for (a, b, cause, words) in [
        (
            "fixtures/uneven.onnx",
            "uneven-qdq.onnx",
            "unlike_channels",
            "'relu1' (Conv, operator 8)",
        ),
        ("fixtures/uneven.tflite", "uneven-int8.tflite", "unlike_channels", "for 7 channels"),
        ("fixtures/uneven.onnx", "uneven-per-tensor.onnx", "weight_scale", "per channel"),
        (
            "fixtures/constant-channel.onnx",
            "constant-channel-qdq.onnx",
            "clipped_biases",
            "1 channel",
        ),
        (FLOAT, "padding.onnx", "padding", "the weights are equal"),
        (FLOAT, "flatten-order.onnx", "flatten_order", "'dense'"),
        (FLOAT, "extra-operator.onnx", "operators", "Too many: Tanh"),
        (
            "fixtures/extra-operator.onnx",
            "../../../testdata/digits.onnx",
            "operators",
            "Too few: Tanh",
        ),
    ] {
        let outcome =
            scratch.run(&format!("compare {a} fixtures/{b} {DIGITS} --layers --json c.json"));
        let (outcome, found) =
            (outcome.exits(0).prints(words), scratch.json("c.json")["layers"].take());
        assert_eq!(found["damage"]["cause"], cause, "{b}: {}", outcome.stdout);
        assert_eq!(outcome.stdout.contains("per channel"), cause == "weight_scale", "{b}");
        let flips = |when: usize| found["proof"]["flips"][when].as_u64().unwrap();
        assert!(flips(0) > 0 && 5 * flips(1) <= flips(0), "{b}: {}", outcome.stdout);
    }
}

#[test]
fn a_tables_starved_columns_are_named() {
    let table =
        "compare fixtures/table.onnx fixtures/table-qdq.onnx -d fixtures/table.csv --layers";
    let outcome = Scratch::with_fixtures("recover").run(table).exits(0);
    outcome.prints("starts at 'x' (input)").prints("for column 'dust', column 'smoke'.");
}

#[test]
fn an_overflow_of_float16_fails_a_gate_unless_it_does_no_harm() {
    let scratch = Scratch::with_fixtures("recover");
    let compare = |b: &str| scratch.run(&format!("compare {FLOAT} fixtures/{b} {DIGITS}"));
    compare("float16-overflow.onnx --max-drop 1%")
        .exits(1)
        .prints("FAIL float16-range: B's tensor 'scaled'");
    scratch.run(&format!("run {FLOAT} {DIGITS} --json a.json")).exits(0);
    let with_record = scratch.run("compare a.json fixtures/float16-overflow.onnx --max-drop 1%");
    with_record.exits(1).prints("FAIL float16-range");
    for gate in ["max-drop = '1%'", "min-accuracy = '90%'"] {
        let models = format!("model = 'fixtures/float16-overflow.onnx'\nreference = '{FLOAT}'");
        scratch.write("s.toml", format!("[[test]]\n{models}\ndata = 'testdata/digits'\n{gate}"));
        scratch.run("check s.toml").exits(1).prints("float16-range");
    }
    compare("float16-overflow.onnx --layers").exits(0).prints("do not fit float16");
    compare("float16-mask.onnx --max-drop 1% --layers")
        .exits(0)
        .prints("No layer does lasting damage");
}

#[test]
fn clipped_biases_need_no_data() {
    let scratch = Scratch::with_fixtures("recover");
    let clipped = scratch.run("inspect fixtures/constant-channel-qdq.onnx").exits(0);
    clipped.prints("1 of the biases, in 1 operator (11), overflowed");
    assert!(!scratch.run("inspect fixtures/uneven-qdq.onnx").exits(0).stdout.contains("biases"));
}

#[test]
fn a_collapsed_model_is_sent_to_diagnose_only_if_it_got_other_inputs() {
    let scratch = Scratch::with_fixtures("recover");
    let command = format!(
        "compare fixtures/constant-channel.onnx fixtures/constant-channel-qdq.onnx {DIGITS}"
    );
    assert!(
        !scratch.run(&command).logs("`boardcheck compare --layers`").stderr.contains("diagnose")
    );
    scratch.run(&format!("{command} --normalize-b signed")).logs("boardcheck diagnose");
}

#[test]
#[ignore = "needs TFLite Micro"]
fn a_memory_plan_does_not_spoil_the_trace() {
    let twice = "fixtures/planned.tflite fixtures/planned.tflite";
    let command = format!("compare {twice} {DIGITS} -i 10 --compute-b tflite-micro --layers");
    Scratch::with_fixtures("recover").run(&command).exits(0).prints("The paired layers are equal");
}
