//! A pass means that the user's own file and each of its operators were judged, and repeat.

use std::process::Command;

use serde_json::json;

use super::{INT8, each, verify};
use crate::scratch::Scratch;
use crate::support::Outcome;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn worker() -> String {
    format!("worker:python3 -B {ROOT}/tests/cli/verify/flawed_worker.py {ROOT}/workers")
}

/// The flags for a runtime with `flaws`, which have spaces between them.
fn flawed(flaws: &str) -> String {
    let flags = format!("-c '{}'", worker());
    flaws.split(' ').fold(flags, |flags, flaw| format!("{flags} --compute-option {flaw}"))
}

fn with_variants() -> Scratch {
    let (scratch, script) = (Scratch::new(), format!("{ROOT}/tests/cli/verify/variants.py"));
    Outcome::of(Command::new("python3").arg(script).current_dir(scratch.path(""))).exits(0);
    scratch
}

#[test]
#[ignore = "needs LiteRT and TFLite Micro"]
fn a_memory_plan_that_ruins_the_model_is_a_fault_of_the_file() {
    let scratch = with_variants();
    let command = "verify overlap.tflite -c tflite-micro --json v.json --repro bugs";
    scratch.run(command).exits(1).prints("of the model file, although all 6 operators pass");
    let record = scratch.json("v.json");
    assert_eq!(each(&record["outputs"], "verdict"), json!(["fault"]));
    assert!(!each(&record["operators"], "verdict").to_string().contains("fault"));
    assert_eq!(scratch.bytes("bugs/operator-5/model.tflite"), scratch.bytes("overlap.tflite"));
    Outcome::of(Command::new("python3").arg(scratch.path("bugs/operator-5/reproduce.py")))
        .exits(1)
        .prints("The fault shows");
    verify(&scratch, "apart.tflite -c tflite-micro", 0);
}

#[test]
#[ignore = "needs LiteRT and ONNX Runtime"]
fn every_output_of_the_file_is_judged() {
    let scratch = with_variants();
    for (model, sound) in [("heads.tflite", "litert"), ("heads.onnx", "onnxruntime")] {
        let record = verify(&scratch, &format!("{model} {}", flawed("last-head=1")), 1);
        assert_eq!(each(&record["faults"], "file_output"), json!([record["outputs"][1]["name"]]));
        let record = verify(&scratch, &format!("{model} -c {sound}"), 0);
        assert_eq!(record["outputs"].as_array().unwrap().len(), 2);
    }
    let record = verify(&scratch, "nameless.tflite -c litert:reference", 0);
    assert_eq!(each(&record["outputs"], "verdict"), json!(["exact"]));
}

#[test]
#[ignore = "needs LiteRT and ONNX Runtime"]
fn an_operator_that_is_refused_alone_is_judged_in_company() {
    let scratch = Scratch::new();
    let record = verify(&scratch, &format!("{INT8} {}", flawed("needs-company=MAX_POOL_2D")), 0);
    assert_eq!(record["not_judged"], json!([]));
    assert_eq!(record["operators"][2]["judged_in"], json!([1, 2]));
    let flags = flawed("needs-company=MAX_POOL_2D of=3 wrong=MAX_POOL_2D");
    let record = verify(&scratch, &format!("{INT8} {flags}"), 1);
    assert_eq!(each(&record["faults"], "operator"), json!([2]));
    assert_eq!(record["faults"][0]["piece"].as_array().unwrap().len(), 3);
}

#[test]
#[ignore = "needs LiteRT and ONNX Runtime"]
fn a_refused_model_is_traced_to_the_operators_that_are_refused() {
    let scratch = Scratch::new();
    for (kinds, operators) in
        [("MAX_POOL_2D", json!([2])), ("RESHAPE,FULLY_CONNECTED", json!([3, 4]))]
    {
        let flags = flawed(&format!("refuses={kinds}"));
        let outcome = scratch.run(&format!("verify {INT8} {flags} --max-unjudged 6 --json v.json"));
        outcome.exits(2).prints("the runtime refuses the model").prints("no such kernel");
        assert_eq!(scratch.json("v.json")["refusal"]["operators"], operators);
    }
}

#[test]
#[ignore = "needs LiteRT and ONNX Runtime"]
fn chosen_operators_that_are_refused_together_are_not_judged_and_no_fault() {
    let scratch = Scratch::new();
    let command = format!("{INT8} {} --operators 3,4", flawed("refuses=RESHAPE,FULLY_CONNECTED"));
    assert_eq!(verify(&scratch, &command, 2)["verdict"], "not_judged");
    assert_eq!(verify(&scratch, &format!("{command} --max-unjudged 1"), 0)["verdict"], "rounding");
}

#[test]
#[ignore = "needs LiteRT and ONNX Runtime"]
fn a_fault_that_the_whole_model_does_not_show_says_so() {
    let (scratch, still_right) = (Scratch::new(), "the whole model's scores are still right");
    let run = |flaw: &str| scratch.run(&format!("verify {INT8} {}", flawed(flaw))).exits(1);
    run("wrong-alone=MAX_POOL_2D").prints(still_right);
    assert!(!run("wrong=MAX_POOL_2D").stdout.contains(still_right));
}

#[test]
#[ignore = "needs LiteRT and ONNX Runtime"]
fn a_failure_on_every_operator_is_blamed_on_none() {
    let outcome = Scratch::new().run(&format!("verify {INT8} {}", flawed("always-fails=1")));
    assert_eq!(outcome.exits(2).logs("the device is busy").stdout, "");
}

#[test]
#[ignore = "needs LiteRT"]
fn a_suite_passes_only_as_many_unjudged_operators_as_it_allows() {
    let scratch = Scratch::with_fixtures("verify");
    let test = "[[test]]\nmodel = 'fixtures/unknown_operator.tflite'\nverify = true\n\
                backends = ['litert:reference']\n";
    scratch.write("s.toml", test);
    scratch.run("check s.toml").exits(1).prints("not judged: no fault shows in 2 of 3 operators");
    scratch.write("s.toml", format!("{test}max-unjudged = 1"));
    scratch.run("check s.toml").exits(0);
}

#[test]
#[ignore = "needs LiteRT"]
fn a_piece_that_cannot_be_written_is_our_own_error() {
    let command = format!("verify {INT8} -c litert:reference --max-unjudged 6");
    let outcome = Scratch::new().run_limited("-f 6", &command).exits(2).logs("File too large");
    assert_eq!(outcome.stdout, "");
}

#[test]
#[ignore = "needs LiteRT and ONNX Runtime"]
fn a_runtime_that_does_not_repeat_itself_gets_no_operator_blamed() {
    let scratch = Scratch::new();
    for flaw in ["late=1", "slips-at=40", "fails-at=40", "wears-at=200"] {
        let record = verify(&scratch, &format!("{INT8} {}", flawed(flaw)), 1);
        assert_eq!((&record["verdict"], &record["faults"]), (&json!("not_repeatable"), &json!([])));
        assert!(!each(&record["operators"], "verdict").to_string().contains("fault"), "{flaw}");
    }
}

#[test]
#[ignore = "needs LiteRT"]
fn a_reply_too_many_is_an_error_although_it_comes_last() {
    let worker = worker().replace("flawed_worker", "stammering_worker");
    let scratch = Scratch::new();
    verify(&scratch, &format!("{INT8} -c '{worker} once'"), 0);
    scratch.run(&format!("verify {INT8} -c '{worker} twice'")).exits(2).logs("replied twice");
}

#[test]
#[ignore = "needs LiteRT and ONNX Runtime"]
fn errors_that_are_harmless_one_at_a_time_are_a_fault_once_they_add_up() {
    let (scratch, flags) = (with_variants(), flawed("tilt=0.009"));
    assert_eq!(verify(&scratch, &format!("chain-3.onnx {flags}"), 0)["verdict"], "imprecise");
    let outcome = scratch.run(&format!("verify chain-12.onnx {flags} --json v.json"));
    outcome.exits(1).prints("the imprecise operators together move a score by");
    assert_eq!(scratch.json("v.json")["faults"].as_array().unwrap().len(), 12);
}
