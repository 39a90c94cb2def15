//! Tests of `verify`, with real runtimes and a delegate that plants faults.

mod faults;
mod imprecise;
mod outputs;
mod passes;
mod qualify;
mod sound;
mod types;

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::scratch::Scratch;

/// Its operators are two convolutions, a maximum pooling, a reshape, a dense layer and a softmax.
const INT8: &str = "testdata/digits-int8.tflite";
const FLOAT: &str = "testdata/digits-float.tflite";
const DELEGATE: &str = "--compute litert:./delegate.so";

fn build_delegate(scratch: &Scratch) {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/delegate/delegate.c");
    let mut compiler = Command::new("cc");
    compiler.args(["-O1", "-shared", "-fPIC", "-o"]).args([scratch.path("delegate.so"), source]);
    assert!(compiler.arg("-lm").status().expect("cc is installed").success());
}

fn with_delegate() -> Scratch {
    let scratch = Scratch::with_fixtures("");
    build_delegate(&scratch);
    scratch
}

/// The flags that give the test delegate `options`, which have spaces between them.
fn planted(options: &str) -> String {
    options
        .split(' ')
        .fold(DELEGATE.into(), |flags, option| format!("{flags} --compute-option {option}"))
}

/// The record of a run that must end with `status`.
#[track_caller]
fn verify(scratch: &Scratch, arguments: &str, status: i32) -> Value {
    scratch.run(&format!("verify {arguments} --json v.json")).exits(status);
    scratch.json("v.json")
}

/// One field of each entry of a list.
fn each(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|entry| entry[field].clone()).collect()
}

#[test]
fn the_engine_cannot_be_its_own_subject() {
    let scratch = Scratch::new();
    scratch.run(&format!("verify {INT8}")).exits(2).logs("--compute");
    scratch.run(&format!("verify {INT8} -c tract")).exits(2).logs("another runtime");
    scratch.run(&format!("verify {INT8} -c litert,tract")).exits(2).logs("another runtime");
    scratch.run(&format!("verify {INT8} -c litert:./absent.so,litert")).exits(2).logs("alone");
}

#[test]
fn a_missing_runtime_gives_no_verdict() {
    let scratch = Scratch::new();
    scratch.run(&format!("verify {INT8} -c litert --python ./none --json v.json")).exits(2);
    assert!(!scratch.path("v.json").exists());
    scratch.run(&format!("verify {INT8} -c worker:false")).exits(2).logs("does not start");
}

#[test]
fn stored_scores_get_no_verdict() {
    let scratch = Scratch::new();
    scratch.run(&format!("run {INT8} -d testdata/digits --save-outputs s.npy")).exits(0);
    scratch.run(&format!("verify {INT8} -c scores:s.npy")).exits(2).logs("another --compute");
}
