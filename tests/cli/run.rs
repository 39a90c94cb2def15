//! `run` on images: its summary, its record and its choice of cases.

mod soak;
mod soak_runtimes;

use itertools::Itertools;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::scratch::{RUN_DIGITS, Scratch};

#[test]
fn every_form_of_the_digit_model_has_the_accuracy_that_its_runtime_gave() {
    for model in ["digits-int8.tflite", "digits-float.tflite", "digits.onnx"] {
        let outcome = Scratch::new().run(&format!("run testdata/{model} -d testdata/digits"));
        let outcome = outcome.exits(0).prints("96.00% (192 of 200; 95% interval 92.31% to 97.96%)");
        assert!(!outcome.stdout.contains("diagnose"));
    }
}

#[test]
fn the_summary_explains_the_misses() {
    let outcome =
        Scratch::new().run(&format!("{RUN_DIGITS} --class-names testdata/digits-names.txt"));
    let mut outcome = outcome.exits(0);
    for part in ["Preprocessing", "Top-2", "Top-5", "Latency", "Confusion matrix", "Most confused"]
    {
        outcome = outcome.prints(part);
    }
    let failures = outcome.stdout.lines().filter(|line| line.contains(".png): expected "));
    assert_eq!(failures.filter(|line| line.contains(", margin ")).count(), 8);
    outcome.prints("7 (seven)");
}

#[test]
fn the_record_describes_the_run() {
    let scratch = Scratch::new();
    scratch.run(&format!("{RUN_DIGITS} --json r.json --inference-times-file t.txt")).exits(0);
    let record = scratch.json("r.json");
    assert_eq!((&record["kind"], &record["format_version"]), (&json!("run"), &json!(1)));
    assert_eq!(record["summary"]["cases"], 200);
    assert_eq!(record["summary"]["top1_correct"], 192);
    let digest = Sha256::digest(scratch.bytes("testdata/digits-int8.tflite"));
    assert_eq!(record["model"]["sha256"], digest.iter().map(|byte| format!("{byte:02x}")).join(""));
    assert_eq!(record["cases"][60]["name"], "3/1605.png");
    assert_eq!(record["cases"][60]["label"], 3);

    let times = scratch.text("t.txt");
    assert_eq!(times.lines().count(), 200);
    for (line, case) in times.lines().zip(record["cases"].as_array().unwrap()) {
        let (id, time) = line.split_once(' ').unwrap();
        assert_eq!(case["id"].to_string(), id);
        assert_eq!(case["time_ms"], time.parse::<f64>().unwrap());
    }
}

#[test]
fn results_do_not_depend_on_jobs() {
    let scratch = Scratch::new();
    for jobs in [1, 7] {
        let outputs = format!("--json {jobs}.json --save-outputs {jobs}.npy");
        scratch.run(&format!("{RUN_DIGITS} --jobs {jobs} {outputs}")).exits(0);
    }
    assert_eq!(scratch.cases("1.json"), scratch.cases("7.json"));
    assert_eq!(scratch.array::<i8>("1.npy").0, [200, 10]);
    assert_eq!(scratch.bytes("1.npy"), scratch.bytes("7.npy"));
}

#[test]
fn flags_choose_the_cases() {
    let scratch = Scratch::new();
    for (flags, expected) in [
        ("-i 3", vec![0, 1, 2]),
        ("--cases 199,4-6,5", vec![4, 5, 6, 199]),
        ("--cases 10-99 -i 2", vec![10, 11]),
        ("-i 5 --shard 2/2", vec![2, 3, 4]),
    ] {
        scratch.run(&format!("{RUN_DIGITS} {flags} --json r.json")).exits(0);
        let ids = scratch.cases("r.json").iter().map(|case| case["id"].clone()).collect_vec();
        assert_eq!(ids, expected, "{flags}");
    }
    scratch.run(&format!("{RUN_DIGITS} -i 201")).exits(0).logs("the data has only 200");
}

#[test]
fn an_impossible_choice_is_refused() {
    for (flags, message) in [
        ("-i 0", "no cases are chosen"),
        ("--cases 200", "ids from 0 to 199"),
        ("--cases 5-3", "no id or rising range"),
        ("--shard 0/2", "K from 1 to N"),
        ("-i 2 --shard 1/3", "use fewer shards"),
        ("--jobs 0", "from 1 to"),
        ("--min-accuracy 85", "0.85 for 85%"),
        ("--range 0:5", "counted from 1"),
        ("-c Npu", "is no runtime"),
    ] {
        Scratch::new().run(&format!("{RUN_DIGITS} {flags}")).exits(2).logs(message);
    }
}

#[test]
fn gates_decide_the_exit_status() {
    let scratch = Scratch::new();
    scratch.run(&format!("{RUN_DIGITS} --min-accuracy 0.96")).exits(0).prints("PASS min-accuracy");
    scratch.run(&format!("{RUN_DIGITS} --min-accuracy 0.961")).exits(1).prints("FAIL min-accuracy");
    scratch.run(&format!("{RUN_DIGITS} --require-correct")).exits(1).prints("8 of 200 cases");
    scratch.run(&format!("{RUN_DIGITS} --require-correct -i 1")).exits(0);
}

#[test]
fn without_labels_it_only_predicts() {
    let scratch = Scratch::new();
    let command = "run testdata/digits-int8.tflite -d testdata/digits/3/1605.png";
    scratch.run(&format!("{command} --json r.json")).exits(0).prints("(1605.png): ");
    assert!(scratch.json("r.json")["summary"]["top1_correct"].is_null());
    scratch.run(&format!("{command} --min-accuracy 0.5")).exits(2).logs("needs ground truth");
}

#[test]
fn near_chance_points_to_diagnose() {
    let command = "run testdata/digits.onnx -d testdata/digits --mean 0 --std 1e9";
    Scratch::new().run(command).exits(0).prints("boardcheck diagnose");
}

#[test]
fn a_damaged_image_stops_the_run_unless_it_is_skipped() {
    let scratch = Scratch::new();
    let image = scratch.bytes("testdata/digits/3/1605.png");
    for (name, length) in [("a", 40), ("b", image.len()), ("c", 50), ("d", image.len())] {
        scratch.write(&format!("images/{name}.png"), &image[..length]);
    }
    let command = "run testdata/digits-int8.tflite -d images --json r.json --save-outputs o.npy";
    scratch.run(command).exits(2).logs("a.png").logs("--skip-unreadable");
    assert!(scratch.files().is_empty());

    let skipping = format!("{command} --skip-unreadable");
    scratch.run(&format!("{skipping} --validation-file-out v.txt")).exits(0).prints("2 skipped");
    let record = scratch.json("r.json");
    assert_eq!([&record["cases"][0]["id"], &record["cases"][1]["id"]], [1, 3]);
    assert_eq!([&record["skipped"][0]["name"], &record["skipped"][1]["name"]], ["a.png", "c.png"]);
    assert_eq!(scratch.array::<i8>("o.npy").0, [2, 10]);
    let gated = format!("{skipping} --validation-file-in v.txt");
    scratch.run(&gated).exits(1).prints("but 2 cases were skipped");
    scratch.run(&format!("{gated} --max-skipped 2")).exits(0);
    scratch.run(&format!("{skipping} --cases 0,2")).exits(2).logs("none of the 2 chosen cases");
}

#[test]
fn the_graph_and_the_profile_are_given_on_request() {
    let scratch = Scratch::new();
    scratch.write("m.tflite", scratch.bytes("testdata/digits-int8.tflite"));
    let plain = scratch.run("run m.tflite -d testdata/digits -i 3").exits(0);
    assert!(!plain.stdout.to_lowercase().contains("conv"));
    let profiled = scratch.run("run m.tflite -d testdata/digits -i 3 -e -v").exits(0);
    assert!(profiled.stdout.to_lowercase().contains("conv"), "{}", profiled.stdout);
    assert!(scratch.text("m.dot").starts_with("digraph"));
}

#[test]
fn an_option_that_the_backend_cannot_honour_is_reported() {
    Scratch::new().run(&format!("{RUN_DIGITS} -i 1 --fp16-turbo-mode")).exits(0).logs("fp16");
}

#[test]
fn the_program_describes_itself() {
    let scratch = Scratch::new();
    scratch.run("run --help").exits(0).prints("Examples:");
    scratch.run("completions bash").exits(0).prints("--validation-file-in");
    scratch.run("man").exits(0).prints(".TH boardcheck 1");
    scratch.run("man run").exits(0).prints("skip\\-unreadable");
}

#[test]
fn an_assumed_normalization_that_gives_every_case_one_class_ends_in_no_figure() {
    let scratch = Scratch::new();
    for case in 0..8 {
        scratch.write_image(&format!("data/{}/{case}.ppm", case % 2), &[200, case * 20, 0]);
    }
    let run = "run models/mobilenetv2-1.0.onnx -d data";
    let outcome = scratch.run(run).exits(2).logs("every case gets one class").logs("diagnose");
    assert_eq!(outcome.stdout, "");
    scratch.run(&format!("{run} --normalize unit")).exits(0).prints("Top-1 accuracy");
}
