//! `compare` on two benchmarks. Their times are written in, so that no test depends on a clock.

use serde_json::{Value, json};

use super::QUICK;
use crate::report::table;
use crate::scratch::Scratch;

/// Measures a copy of a sample model as `RELEASE/model.tflite` into `RELEASE.json`, and makes each
/// row's rounds take these times.
pub fn benchmark(scratch: &Scratch, release: &str, form: &str, flags: &str, times: [f64; 3]) {
    let (model, file) = (format!("{release}/model.tflite"), format!("{release}.json"));
    scratch.write(&model, scratch.bytes(&format!("testdata/digits-{form}.tflite")));
    scratch.run(&format!("{QUICK} {model} --json {file} {flags}")).exits(0);
    let mut benchmark = scratch.json(&file);
    for row in benchmark["rows"].as_array_mut().unwrap() {
        let measured = &mut row["measurement"];
        (measured["samples_ms"], measured["latency_ms"]["median"]) =
            (json!(times), json!(times[1]));
        for node in measured["nodes"].as_array_mut().unwrap() {
            node["mean_ms"] = json!(if node["operator"] == "SOFTMAX" { times[1] } else { 0.001 });
        }
    }
    scratch.write(&file, benchmark.to_string());
}

#[test]
fn a_slowdown_is_measured_explained_and_gated() {
    let scratch = Scratch::new();
    benchmark(&scratch, "v1", "int8", "--profile --tag v1", [1.17, 1.18, 1.19]);
    benchmark(&scratch, "v2", "float", "--profile --tag v2", [9.91, 9.92, 9.93]);
    scratch.run("compare v1.json v2.json").exits(0).prints("8.41x slower, beyond the noise");
    scratch.run("compare v2.json v1.json --max-slowdown 0").exits(0).prints("8.41x faster");
    scratch.run("compare v1.json v2.json --max-slowdown 9x").exits(0);

    let outputs = "--json - --html page.html";
    let failed = scratch.run(&format!("compare v1.json v2.json --max-slowdown 10% {outputs}"));
    let found: Value = serde_json::from_str(&failed.stdout).unwrap();
    failed.exits(1).logs("FAIL");
    assert_eq!((&found["passed"], &found["checks"][0]["limit"]), (&json!(false), &json!(0.1)));
    assert_eq!(found["checks"][0]["value"], 9.92 / 1.18 - 1.0);
    assert_eq!(found["pairs"][0]["operators"][0]["operator"], "SOFTMAX");
    let page = scratch.text("page.html");
    assert!(table(&page, "changes")[1].starts_with("Median latency|1.18 ms|9.92 ms|8.41x slower"));
    assert!(table(&page, "operators")[1].ends_with("|+8.74 ms"));

    scratch.write("c.json", found.to_string());
    scratch.run("report c.json -o later.html").exits(0);
    assert_eq!(table(&scratch.text("later.html"), "changes"), table(&page, "changes"));
}

#[test]
fn noise_is_not_called_a_change() {
    let scratch = Scratch::new();
    benchmark(&scratch, "v1", "int8", "", [0.8, 1.0, 1.2]);
    benchmark(&scratch, "v2", "int8", "", [0.9, 1.08, 1.3]);
    let outcome = scratch.run("compare v1.json v2.json --max-slowdown 0.1").exits(0);
    outcome.prints("8.0% slower, within the noise").prints("cannot settle");
}

#[test]
fn a_configuration_that_is_lost_fails_the_gate() {
    let scratch = Scratch::new();
    benchmark(&scratch, "v1", "int8", "--threads 1,2", [1.0; 3]);
    benchmark(&scratch, "v2", "int8", "--threads 1", [1.0; 3]);
    benchmark(&scratch, "v3", "int8", "--batch 2", [1.0; 3]);
    scratch
        .run("compare v1.json v2.json --max-slowdown 5%")
        .exits(1)
        .prints("B has no measurement");
    scratch.run("compare v2.json v1.json --max-slowdown 5%").exits(0).prints("only B has measured");
    scratch.run("compare v2.json v3.json").exits(2).logs("no configuration in common");
}

#[test]
fn flags_and_files_that_do_not_fit_are_refused() {
    let scratch = Scratch::with_fixtures("report");
    let (old, record) = ("fixtures/benchmark-v1.json", "models/record-v1.json");
    scratch.run(&format!("compare {old} {old} --max-slowdown 0")).exits(0);
    for (arguments, cause) in [
        (format!("{old} {record}"), "record-v1.json is no benchmark"),
        (format!("{old} fixtures/benchmark-v1.csv"), "with --json"),
        (format!("{old} {old} --max-drop 0.01"), "leave the other flags out"),
        (format!("{record} {record} --max-slowdown 5%"), "judges two benchmarks"),
    ] {
        scratch.run(&format!("compare {arguments}")).exits(2).logs(cause);
    }
}
