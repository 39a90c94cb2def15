//! `--compile` with real compilers and runtimes.

use std::process::Command;

use serde_json::{Value, json};

use crate::board_server::{installed, write_script};
use crate::scratch::{RUN_DIGITS, Scratch};
use crate::support::Outcome;

pub const INT8: &str = "testdata/digits-int8.tflite";
/// IREE, behind importers that plant a fault.
pub const FLAWED_IREE: &str = "-c iree --compile ./flawed/iree";

pub fn with_flawed_iree() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("flawed/plant.py", include_str!("plant.py"));
    for importer in ["tosa-converter-for-tflite", "iree-import-onnx"] {
        let script = format!("#!/bin/sh\nexec python3 flawed/plant.py {importer} \"$@\"");
        write_script(&scratch.path("flawed").join(importer), &script);
    }
    std::os::unix::fs::symlink(installed("iree-compile"), scratch.path("flawed/iree-compile"))
        .unwrap();
    scratch
}

/// The kinds of the operators with a fault, if all were judged.
pub fn blamed(verification: &Value) -> Value {
    assert_eq!(verification["not_judged"], json!([]));
    verification["faults"].as_array().unwrap().iter().map(|fault| fault["kind"].clone()).collect()
}

#[test]
#[ignore = "needs IREE"]
fn verify_names_a_fault_that_is_planted_in_irees_compiler() {
    let scratch = with_flawed_iree();
    scratch.run(&format!("verify {INT8} {FLAWED_IREE} --json v.json")).exits(1);
    assert_eq!(blamed(&scratch.json("v.json")), json!(["MAX_POOL_2D"]));
}

#[test]
#[ignore = "needs IREE"]
fn iree_gives_the_engines_answers_with_the_sources_quantization() {
    let scratch = Scratch::new();
    for model in [INT8, "testdata/digits.onnx"] {
        let compare = format!("compare {model} {model} -d testdata/digits --compute-b iree");
        scratch.run(&format!("{compare} --min-agreement 1 --json c.json")).exits(0);
        let comparison = scratch.json("c.json");
        assert_eq!(comparison["b"]["model"], comparison["a"]["model"]);
        assert_eq!(comparison["b"]["backend"]["compiled"]["command"], "iree");
    }
    // An open batch size is fixed, so two cases take two inferences.
    let open = "import flatbuffers
from ai_edge_litert.schema_py_generated import ModelT
model = ModelT.InitFromPackedBuf(open('testdata/digits-int8.tflite', 'rb').read(), 0)
graph, builder = model.subgraphs[0], flatbuffers.Builder()
graph.tensors[graph.inputs[0]].shapeSignature = [-1, 8, 8, 1]
builder.Finish(model.Pack(builder), b'TFL3')
open('open.tflite', 'wb').write(builder.Output())";
    Outcome::of(Command::new("python3").args(["-c", open]).current_dir(scratch.path(""))).exits(0);
    scratch.run("bench open.tflite -c iree --batch 2 --repeat 1 --number 1 --json b.json").exits(0);
    assert_eq!(scratch.json("b.json")["rows"][0]["measurement"]["inferences_per_call"], 2);
    let unknown = format!("{RUN_DIGITS} -c iree --compile 'iree --no-such-flag'");
    scratch.run(&unknown).exits(2).logs("Unknown command line argument '--no-such-flag'");
}

#[test]
#[ignore = "needs Vela and LiteRT"]
fn vela_compiles_with_the_users_flags_for_a_chip_that_is_not_here() {
    let scratch = Scratch::new();
    let keeper = r#"echo 'hello 1 keeper 1' >&4
        while read -r word rest <&3; do
            [ $word != load ] || { cp "$rest" kept.tflite; ls "${rest%/*}" >beside; echo 'error no NPU' >&4; }
        done"#;
    scratch.write("keep.sh", keeper);
    let step = "--compile 'vela --accelerator-config ethos-u85-256'";
    scratch.run(&format!("{RUN_DIGITS} -c 'worker:sh keep.sh' {step}")).exits(2).logs("no NPU");
    scratch.run("inspect kept.tflite").exits(0).prints("1 ethos-u");
    assert!(scratch.text("beside").contains("Ethos_U85"), "{}", scratch.text("beside"));
    scratch
        .run(&format!("{RUN_DIGITS} -c litert {step}"))
        .exits(2)
        .logs("needs --compute litert:DELEGATE.so");

    // Vela leaves a float model's operators to the CPU, so LiteRT can run what it writes.
    let verify = "verify testdata/digits-float.tflite -c litert --compile vela --json v.json";
    scratch.run(verify).exits(0).prints("by `vela` (5.2.0)");
    assert_eq!(blamed(&scratch.json("v.json")), json!([]));
}

/// No package registry has Coral's compiler, so a script takes its documented arguments and names.
#[test]
#[ignore = "needs LiteRT"]
fn edgetpu_is_called_as_corals_manual_says() {
    let scratch = Scratch::new();
    let stand_in = r#"#!/bin/sh
        [ "$1" != --version ] || exec echo Edge TPU Compiler version 16.0.1
        [ "$1 $4" = '--out_dir -a' ] && [ -d "$2" ] || exit 1
        name=$2/$(basename "$3" .tflite)_edgetpu
        cp "$3" "$name.tflite" && echo done >"$name.log""#;
    write_script(&scratch.path("edgetpu_compiler"), stand_in);
    let run = format!("{RUN_DIGITS} -c litert --compile './edgetpu -a' -i 5");
    scratch.run(&run).exits(0).prints("(16.0.1)");
}

#[test]
#[ignore = "needs LiteRT"]
fn a_rejected_piece_is_refused_and_a_hung_compiler_gives_no_verdict() {
    let scratch = Scratch::new();
    // Only a piece that starts with the softmax lacks the convolutions' names and has the output's.
    let script = |action| {
        let rule = r#"grep -q Identity "$1" && ! grep -q flatten "$1""#;
        scratch.write(
            "cc.sh",
            format!("sha256sum <\"$1\" >>calls; if {rule}; then {action}; fi; cp \"$@\""),
        );
    };
    let verify =
        format!("verify {INT8} -c litert:reference --compile 'sh cc.sh {{model}} {{output}}'");
    script("echo no lone softmax; exit 1");
    scratch.run(&format!("{verify} --json v.json")).exits(0);
    let found = scratch.json("v.json");
    assert_eq!((blamed(&found), &found["operators"][5]["judged_in"]), (json!([]), &json!([4, 5])));
    let calls = scratch.text("calls");
    assert!(itertools::Itertools::all_unique(&mut calls.lines()), "a piece was compiled twice");

    script("exec sleep 600");
    let hung = scratch.run(&format!("{verify} --compile-timeout 3 --json hung.json"));
    hung.exits(2).logs("raise --compile-timeout");
    assert!(!scratch.path("hung.json").exists());
}

#[test]
fn a_later_piece_is_compiled_before_the_runtime_has_the_first() {
    let scratch = Scratch::new();
    scratch.write("cc.sh", r#"echo >>calls; cp "$@""#);
    // This worker answers for a piece only when the model and all six operators are compiled.
    let worker = r#"while read -r word rest <&3; do
        [ $word = load ] || continue
        if ! cmp -s "$rest" testdata/digits-int8.tflite; then
            echo >>asked
            until [ $(wc -l <calls) -ge 7 ]; do sleep 0.1; done
            wc -l <asked >>answered
        fi
        echo 'error no' >&4
    done"#;
    scratch.write("w.sh", format!("echo 'hello 1 w 1' >&4; {worker}"));
    let step = "--compile 'sh cc.sh {model} {output}'";
    scratch.run(&format!("verify {INT8} -c 'worker:sh w.sh' {step}")).exits(2);
    assert_eq!(scratch.text("answered").lines().next(), Some("1"));
}

#[test]
#[ignore = "needs LiteRT and ONNX Runtime"]
fn layers_are_traced_through_the_compile_step() {
    let scratch = with_flawed_iree();
    scratch.write("cc.sh", r#"python3 flawed/plant.py true "$1" && cp "$@""#);
    for (model, runtime) in [(INT8, "litert:reference"), ("testdata/digits.onnx", "onnxruntime")] {
        let compare = format!(
            "compare {model} {model} -d testdata/digits -i 5 --layers --compute-b {runtime}"
        );
        let changed = scratch.run(&format!("{compare} --compile 'sh cc.sh {{model}} {{output}}'"));
        changed.exits(0).prints("The damage starts at 'pool'");
    }
}
