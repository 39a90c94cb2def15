//! The page, the reproducers, and a verification on a board.

use std::process::Command;

use serde_json::json;

use super::{INT8, build_delegate, each, planted, with_delegate};
use crate::board::Desk;
use crate::scratch::Scratch;
use crate::support::Outcome;

fn reproduce(scratch: &Scratch, folder: &str, arguments: &[&str]) -> Outcome {
    let script = format!("{folder}/reproduce.py");
    Outcome::of(Command::new("python3").arg(script).args(arguments).current_dir(scratch.path("")))
}

/// Runs the script as its user would, once it has asked for the `options` that were left out.
fn reproduce_with(scratch: &Scratch, folder: &str, options: &str) -> Outcome {
    reproduce(scratch, folder, &[]).exits(2).prints("Fill in the value of fault");
    let file = format!("{folder}/fault.json");
    let mut facts = scratch.json(&file);
    for (key, value) in options.split(' ').filter_map(|option| option.split_once('=')) {
        assert_ne!(std::mem::replace(&mut facts["options"][key], value.into()), value);
    }
    scratch.write(&file, facts.to_string());
    reproduce(scratch, folder, &[])
}

#[test]
#[ignore = "needs LiteRT"]
fn a_reproducer_shows_its_fault_and_only_with_the_faulty_runtime() {
    let scratch = with_delegate();
    for fault in ["fault=dropped-bias", "fault=truncation", "fault=one-scale when=fused"] {
        let options = format!("{fault} tensor=conv2/Relu");
        let flags = planted(&options);
        scratch.run(&format!("verify {INT8} {flags} --repro out/bugs")).exits(1);
        reproduce_with(&scratch, "out/bugs/operator-1", &options)
            .exits(1)
            .prints("The fault shows");
        reproduce(&scratch, "out/bugs/operator-1", &["litert:./delegate.so"]).exits(0);
    }
    let flags = planted("fault=crash in=MAX_POOL_2D");
    scratch.run(&format!("verify {INT8} {flags} --repro out/bugs")).exits(1);
    assert!(!scratch.path("out/bugs/operator-1").exists());
    assert_eq!(
        reproduce_with(&scratch, "out/bugs/operator-2", "fault=crash in=MAX_POOL_2D").status,
        None
    );
    reproduce(&scratch, "out/bugs/operator-2", &["litert:reference"]).exits(0);
    // It holds none of the other operators' weights.
    assert!(scratch.bytes("out/bugs/operator-2/model.tflite").len() < 1000);
}

#[test]
fn reproducers_replace_no_other_files() {
    let scratch = Scratch::new();
    scratch.write("bugs/operator-3/fault.json", "{}");
    scratch.write("bugs/operator-3/model.tflite", scratch.bytes(INT8));
    let own_model = "verify bugs/operator-3/model.tflite -c litert --repro bugs";
    scratch.run(own_model).exits(2).logs("model.tflite would be lost");
    scratch.write("bugs/operator-3/notes.txt", "mine");
    scratch
        .run(&format!("verify {INT8} -c litert --repro bugs"))
        .exits(2)
        .logs("notes.txt would be lost");
    scratch.write("file", "mine");
    scratch.run(&format!("verify {INT8} -c litert --repro file")).exits(2).logs("cannot write");
}

#[test]
#[ignore = "needs LiteRT"]
fn the_page_draws_the_errors_and_names_the_fault() {
    let scratch = with_delegate();
    let flags = planted("fault=truncation tensor=conv2/Relu");
    let outcome = scratch.run(&format!("verify {INT8} {flags} --html v.html")).exits(1);
    outcome
        .prints("1 CONV_2D: it has a steady bias of -0.")
        .prints("fault: in operator 1 (CONV_2D)");
    let page = scratch.text("v.html");
    assert_eq!(page.matches("<svg").count(), 2);
    assert!(page.contains("Operator 1 CONV_2D: it has a steady bias"));
}

#[test]
#[ignore = "needs sshd and LiteRT"]
fn a_board_sends_back_the_verdict_and_the_reproducers() {
    let desk = Desk::new();
    build_delegate(&desk.here);
    let flags = planted("fault=dropped-bias tensor=conv2/Relu");
    let flags = flags.replace("./delegate.so", desk.here.path("delegate.so").to_str().unwrap());
    let python =
        Outcome::of(Command::new("python3").args(["-c", "import sys; print(sys.executable)"]));
    let place = format!("--board pi --python {} -d testdata/digits", python.stdout.trim());
    desk.run(&format!("verify {INT8} {flags} {place} --json v.json --repro bugs")).exits(1);
    assert_eq!(each(&desk.here.json("v.json")["faults"], "operator"), json!([1]));
    reproduce_with(&desk.here, "bugs/operator-1", "fault=dropped-bias tensor=conv2/Relu")
        .exits(1)
        .prints("The fault shows");
}
