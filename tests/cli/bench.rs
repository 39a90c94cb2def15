//! `bench`: its configurations, limits and files. No test here judges a time.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::tempdir;

use crate::support::{Outcome, program, read_json, testdata};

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
    Outcome::of(&mut command).exits(0).prints("failed: ");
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
    Outcome::of(command.env("BOARDCHECK_EMULATOR", "sh launcher")).exits(0).prints("SIGSEGV");
    assert_eq!(column(&rows(folder.path()), "status"), "crashed timed-out ok");
}

#[test]
fn a_sweep_that_measures_nothing_keeps_the_earlier_files() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("b.csv"), "earlier").unwrap();
    for (flags, cause) in [
        ("--input-name nothing", "no input named 'nothing'"),
        ("--taskset xyz", "give a hexadecimal mask"),
        ("--crop 0.875", "give --data-dir"),
        ("--ignore-exif", "--data-dir"),
        ("absent.onnx", "absent.onnx"),
    ] {
        Outcome::of(&mut bench(folder.path(), "digits.onnx", flags)).exits(2).logs(cause);
    }
    assert_eq!(fs::read_to_string(folder.path().join("b.csv")).unwrap(), "earlier");
}
