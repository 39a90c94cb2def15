//! `bench`: its configurations, limits and files. No test here judges a time.

mod answers;
pub mod compare;
mod runtimes;

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::tempdir;

use crate::scratch::Scratch;
use crate::support::{Outcome, fixture, program, read_json, testdata};

pub const QUICK: &str = "bench --warm-up 0 --repeat 3 --number 1";

/// A quick benchmark that writes `b.json` and `b.csv` in `folder`.
fn bench(folder: &Path, model: &str, flags: &str) -> Command {
    let mut command = program();
    command.current_dir(folder).arg("bench").arg(testdata(model)).args(flags.split_whitespace());
    command.args(["--repeat", "2", "--number", "3", "--json", "b.json", "--csv", "b.csv"]);
    command
}

fn rows(folder: &Path) -> Vec<Value> {
    read_json(&folder.join("b.json"))["rows"].as_array().unwrap().clone()
}

fn column(rows: &[Value], field: &str) -> String {
    rows.iter().map(|row| row[field].to_string().replace('"', "")).collect::<Vec<_>>().join(" ")
}

#[test]
fn every_combination_gets_a_row_with_its_samples() {
    let folder = tempdir().unwrap();
    let mut command =
        bench(folder.path(), "digits.onnx", "--threads 1,2 --batch 10,1 --profile --taskset all");
    Outcome::of(command.arg("-d").arg(testdata("digits")))
        .exits(0)
        .prints("one at a time")
        .prints("Operators of digits")
        .prints("Nodes of digits");
    let rows = rows(folder.path());
    assert_eq!(column(&rows, "threads"), "1 1 2 2");
    assert_eq!(column(&rows, "batch"), "1 10 1 10");
    for row in &rows {
        let measured = &row["measurement"];
        let mut samples: Vec<f64> = serde_json::from_value(measured["samples_ms"].clone()).unwrap();
        samples.sort_by(f64::total_cmp);
        assert_eq!(samples.len(), 6);
        assert_eq!(measured["latency_ms"]["min"], samples[0]);
        assert_eq!(measured["inferences_per_call"], 1);
        assert!(measured["vmhwm_kb"].as_u64().unwrap() > 1000);
        let shares = measured["nodes"]
            .as_array()
            .unwrap()
            .iter()
            .map(|node| node["share"].as_f64().unwrap());
        assert!((shares.sum::<f64>() - 1.0).abs() < 1e-9);
    }
    assert_eq!(rows[1]["one_at_a_time_ms"], rows[0]["measurement"]["latency_ms"]["median"]);
}

#[test]
fn the_csv_starts_with_the_shared_columns_and_names_stay_text() {
    let folder = tempdir().unwrap();
    let model = fs::read(testdata("digits-int8.tflite")).unwrap();
    fs::write(folder.path().join("=1+1,x.tflite"), &model).unwrap();
    fs::write(folder.path().join("cut.tflite"), &model[..200]).unwrap();
    let mut command = bench(folder.path(), "digits-float.tflite", "=1+1,x.tflite cut.tflite");
    Outcome::of(&mut command).exits(2).prints("failed: ").logs("1 of 3 configurations");
    let csv = fs::read_to_string(folder.path().join("b.csv")).unwrap();
    let lines: Vec<&str> = csv.lines().collect();
    assert!(
        lines[0]
            .starts_with("model,runtime,taskset,threads,driver/delegate,latency (ms),vmhwm (KB),")
    );
    assert!(lines[1].starts_with("digits-float,tract,,1,cpu,") && lines[1].contains(",float32,1,"));
    assert!(lines[2].starts_with("\"'=1+1,x\",tract,") && lines[2].contains(",int8,1,"));
    assert!(lines[3].starts_with("cut,tract,,1,cpu,0.000000,0,"), "{csv}");
}

#[test]
fn larger_batches_are_skipped_past_the_time_limit() {
    let folder = tempdir().unwrap();
    Outcome::of(&mut bench(folder.path(), "digits.onnx", "--batch 2,10,100 --time-limit 0"))
        .exits(0)
        .prints("skipped: batch 2 was past the time limit");
    assert_eq!(column(&rows(folder.path()), "status"), "ok skipped skipped");
}

#[test]
fn a_crash_or_a_hang_marks_only_its_own_row() {
    let folder = tempdir().unwrap();
    let launcher = r#"task=$(cat)
        case $task in
        *'"threads":2'*) kill -SEGV $$ ;;
        *'"threads":3'*) exec sleep 60 ;;
        *) printf %s "$task" | "$@" ;;
        esac"#;
    fs::write(folder.path().join("launcher"), launcher).unwrap();
    let mut command = bench(folder.path(), "digits-int8.tflite", "--threads 2,3,1 --timeout 4");
    Outcome::of(command.env("BOARDCHECK_EMULATOR", "sh launcher")).exits(2).prints("SIGSEGV");
    assert_eq!(column(&rows(folder.path()), "status"), "crashed timed-out ok");
}

#[test]
fn a_sweep_that_measures_nothing_keeps_the_earlier_files() {
    let folder = tempdir().unwrap();
    let earlier = fs::read_to_string(fixture("report/benchmark-v1.csv")).unwrap();
    fs::write(folder.path().join("b.csv"), &earlier).unwrap();
    for (flags, cause) in [
        ("--input-name nothing", "no input named 'nothing'"),
        ("--taskset xyz", "give a hexadecimal mask"),
        ("--crop 0.875", "give --data-dir"),
        ("--ignore-exif", "--data-dir"),
        ("absent.onnx", "absent.onnx"),
    ] {
        Outcome::of(&mut bench(folder.path(), "digits.onnx", flags)).exits(2).logs(cause);
    }
    assert_eq!(fs::read_to_string(folder.path().join("b.csv")).unwrap(), earlier);
}

#[test]
fn a_slip_of_the_json_flag_costs_no_model() {
    let scratch = Scratch::new();
    let model = scratch.bytes("testdata/digits-int8.tflite");
    scratch.write("a.tflite", &model);
    for command in ["bench --json a.tflite", "bench --csv a.tflite", "inspect --json a.tflite"] {
        scratch.run(&format!("{command} testdata/digits.onnx")).exits(2).logs("its own kind");
    }
    scratch.run("info --json a.tflite").exits(2).logs("its own kind");
    assert_eq!(scratch.bytes("a.tflite"), model);
}

#[test]
fn a_damaged_model_beside_a_sound_one_fails_the_benchmark() {
    let scratch = Scratch::new();
    scratch.write("damaged.tflite", &scratch.bytes("testdata/digits-int8.tflite")[..500]);
    let outcome = scratch.run(&format!("{QUICK} testdata/digits-int8.tflite damaged.tflite"));
    outcome.exits(2).logs("1 of 2 configurations");
}

#[test]
fn a_models_memory_is_told_from_the_programs() {
    let scratch = Scratch::new();
    let outcome = scratch.run(&format!("{QUICK} testdata/digits-int8.tflite --json -")).exits(0);
    let row = &serde_json::from_str::<Value>(&outcome.stdout).unwrap()["rows"][0];
    let [model, process] =
        ["model_memory_kb", "vmhwm_kb"].map(|field| row["measurement"][field].as_u64().unwrap());
    assert!(0 < model && model < process / 2, "{model} KB of {process}");
    assert_eq!(row["footprint"]["file_bytes"], scratch.bytes("testdata/digits-int8.tflite").len());
    outcome.logs("model MB").logs("activations");
}

#[test]
fn every_row_is_held_to_the_gates() {
    let scratch = Scratch::new();
    let size = |model: &str| scratch.bytes(model).len() as f64 / 1024.0;
    let (int8, float) = ("testdata/digits-int8.tflite", "testdata/digits-float.tflite");
    let gates = format!("--max-model-kb {} --max-p99-ms 1e9", size(int8));
    scratch.run(&format!("{QUICK} {int8} {float} {gates} --json b.json")).exits(1);
    let checks = scratch.json("b.json")["checks"].as_array().unwrap().clone();
    assert_eq!(column(&checks, "name"), "max-p99-ms max-model-kb max-p99-ms max-model-kb");
    assert_eq!(column(&checks, "passed"), "true true true false");
    assert_eq!(checks[3]["value"], size(float));
    assert_eq!(
        checks[0]["value"],
        scratch.json("b.json")["rows"][0]["measurement"]["latency_ms"]["p99"]
    );
}
