//! `bench`, `inspect` and `info` on runtimes in workers.

use std::process::Command;

use serde_json::Value;

use super::{QUICK, column};
use crate::report::table;
use crate::scratch::Scratch;
use crate::support::Outcome;

const INT8: &str = "testdata/digits-int8.tflite";

/// Holds `digits.vmfb`, and gives the flag's value that runs it.
fn with_iree() -> (Scratch, String) {
    let scratch = Scratch::new();
    let workers = concat!(env!("CARGO_MANIFEST_DIR"), "/workers");
    std::os::unix::fs::symlink(workers, scratch.path("workers")).unwrap();
    let compile = "from iree_worker import *\n\
                   Path('digits.vmfb').write_bytes(compile_onnx('testdata/digits.onnx')[0])";
    let mut python = Command::new("python3");
    python.args(["-B", "-c", compile]).env("PYTHONPATH", workers).current_dir(scratch.path(""));
    Outcome::of(&mut python).exits(0);
    (scratch, "worker:python3 -B workers/iree_worker.py".into())
}

#[test]
#[ignore = "needs LiteRT and IREE"]
fn one_page_sets_litert_iree_and_the_engine_side_by_side() {
    let (scratch, iree) = with_iree();
    scratch.write("digits.tflite", scratch.bytes("testdata/digits-float.tflite"));
    let on_iree = format!("digits.vmfb -c '{iree}' --input-shape 1,1,8,8");
    scratch
        .run(&format!("{QUICK} digits.tflite -c tract,litert --json a.json --csv a.csv"))
        .exits(0);
    scratch.run(&format!("{QUICK} {on_iree} --json b.json --csv b.csv")).exits(0);
    for (file, row) in [("a.json", 1), ("b.json", 0)] {
        let measured = &scratch.json(file)["rows"][row]["measurement"];
        let [model, process] = ["model_memory_kb", "vmhwm_kb"].map(|key| measured[key].as_u64());
        assert!(model.unwrap() < process.unwrap(), "{measured}");
    }

    for files in ["a.json b.json", "a.csv b.csv"] {
        scratch.run(&format!("report {files} -o page.html")).exits(0).logs("taken for one model");
        let summary = table(&scratch.text("page.html"), "summary");
        let cells = Vec::from_iter(summary[1..].iter().map(|row| Vec::from_iter(row.split('|'))));
        let runtimes = Vec::from_iter(cells.iter().map(|row| (row[0], row[2])));
        assert_eq!(runtimes, [("digits", "litert"), ("digits", "tract"), ("digits", "iree")]);
        for row in &cells[1..] {
            assert!(row[6].contains("x ") || row[6] == "same", "{row:?}");
            assert!(row[7].parse::<f64>().unwrap() > 1.0, "{row:?}");
        }
    }

    let inspect = format!("inspect {on_iree}");
    scratch.run(&inspect).exits(0).prints("float32 [1, 10]").prints("iree_worker.py can run it");
    scratch.run(&format!("{inspect} --max-activation-kb 9")).exits(2).logs("is not known");
}

#[test]
#[ignore = "needs LiteRT and ONNX Runtime"]
fn a_backend_is_not_blamed_for_anothers_format() {
    let scratch = Scratch::new();
    let sweep = format!("{QUICK} {INT8} -c litert,onnxruntime --json b.json");
    scratch.run(&sweep).exits(2).logs("reads only ONNX");
    scratch.run(&format!("{sweep} testdata/digits.onnx")).exits(0);
    let rows = scratch.json("b.json")["rows"].as_array().unwrap().clone();
    assert_eq!(column(&rows, "status"), "ok skipped skipped ok");
}

#[test]
#[ignore = "needs LiteRT and TFLite Micro"]
fn inspect_gives_the_arena_and_what_a_delegate_took() {
    let scratch = Scratch::new();
    let inspect = format!("inspect {INT8} -c litert,tflite-micro");
    scratch
        .run(&format!("{inspect} --json i.json"))
        .exits(0)
        .prints("XNNPACK took")
        .prints("Arena");
    let found = scratch.json("i.json");
    let placement = &found["backends"][0]["runtime"]["placement"];
    assert_eq!(placement["delegated"]["CONV_2D"], found["operators"]["CONV_2D"]);

    // TFLite Micro's own planner adds only its bookkeeping to the tensors.
    let [arena, tensors] =
        ["arena_bytes", "activation_bytes"].map(|key| found[key].as_u64().unwrap());
    assert!(tensors < arena && arena < tensors + 16_384, "{tensors} in an arena of {arena}");
    let gate = format!("--max-activation-kb {}", tensors as f64 / 1024.0);
    scratch.run(&format!("inspect {INT8} {gate}")).exits(0);
    scratch.run(&format!("{inspect} {gate}")).exits(1).prints("arena");
}

#[test]
#[ignore = "needs LiteRT and ONNX Runtime"]
fn info_and_a_benchmark_name_the_runtimes_that_python_has() {
    let scratch = Scratch::new();
    let info: Value = serde_json::from_str(&scratch.run("info --json").exits(0).stdout).unwrap();
    let found = |name| info["backends"].as_array().unwrap().iter().find(|it| it["name"] == name);
    assert!(found("onnxruntime").is_some());
    let version = found("litert").unwrap()["version"].as_str().unwrap();
    scratch.run(&format!("{QUICK} {INT8} -c litert")).exits(0).prints(&format!("litert {version}"));
    scratch.run("info --python absent-python").exits(0).prints("litert is not usable");
}

#[test]
#[ignore = "needs LiteRT and ONNX Runtime"]
fn onnx_runtime_gives_a_profile_and_a_runtime_without_one_says_so() {
    let scratch = Scratch::new();
    let command = format!("{QUICK} testdata/digits.onnx -c onnxruntime --profile --json b.json");
    scratch.run(&command).exits(0).prints("Operators of digits");
    let nodes = scratch.json("b.json")["rows"][0]["measurement"]["nodes"].take();
    let is_convolution = |node: &&Value| node["operator"].as_str().unwrap().contains("Conv");
    let convolutions = Vec::from_iter(nodes.as_array().unwrap().iter().filter(is_convolution));
    assert_eq!(convolutions.len(), 2, "{nodes}");
    assert!(convolutions.iter().all(|node| node["median_ms"].as_f64() > Some(0.0)), "{nodes}");
    let command = format!("{QUICK} {INT8} -c litert --profile");
    scratch.run(&command).exits(0).prints("no time for each node");
}
