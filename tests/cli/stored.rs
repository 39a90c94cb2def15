//! Files of earlier releases open with the same figures, and their secrets go no further.
//!
//! The second release wrote those in `tests/fixtures/stored`. Its workers had tokens that start
//! with `OLD`.

use serde_json::{Value, json};

use crate::runtimes::ECHO_WORKER;
use crate::scratch::Scratch;

const SUITE: &str = "[[test]]\nmodel = 'm.npu'\ndata = 't.csv'\nbaseline = 'pub/baseline.json'\n\
    compute-option = { api_key = 'OLDK3Y' }\n\
    backends = ['worker:sh echo.sh 7 --token=OLDT0KEN', 'worker:sh echo.sh 7 --token=OLDOTHER']";

fn scratch() -> Scratch {
    let scratch = Scratch::with_fixtures("stored");
    scratch.write("echo.sh", ECHO_WORKER);
    scratch.write("m.npu", "npu\n");
    scratch.write("t.csv", scratch.bytes("fixtures/t.csv"));
    scratch.write("suite.toml", SUITE);
    scratch
}

fn page(scratch: &Scratch, files: &str) -> String {
    scratch.run(&format!("report {files} -o page.html")).exits(0);
    scratch.text("page.html")
}

/// Asserts that `new` has every value of `old`. It may have more fields.
#[track_caller]
fn assert_holds(new: &Value, old: &Value, place: &str) {
    match (new, old) {
        (_, Value::Object(fields)) => {
            fields
                .iter()
                .for_each(|(key, old)| assert_holds(&new[key], old, &format!("{place}.{key}")));
        }
        (Value::Array(new), Value::Array(old)) if new.len() == old.len() => {
            new.iter().zip(old).for_each(|(new, old)| assert_holds(new, old, place));
        }
        (Value::Number(new), Value::Number(old)) => {
            assert!(
                (new.as_f64().unwrap() - old.as_f64().unwrap()).abs() < 1e-9,
                "{place}: {new}, {old}"
            );
        }
        _ => assert_eq!(new, old, "{place}"),
    }
}

#[test]
fn records_keep_their_figures() {
    let scratch = scratch();
    for (name, accuracy) in
        [("threshold", "33.33%"), ("logit", "75.00%"), ("probability", "75.00%")]
    {
        let file = format!("fixtures/{name}.json");
        assert!(page(&scratch, &file).contains(accuracy), "{name}");
        scratch.run(&format!("compare {file} {file} --exact")).exits(0).prints(accuracy);
        // As the only shard of its run, it is read and written again.
        let mut old = scratch.json(&file);
        old["selection"]["shard"] = "1/1".into();
        scratch.write("shard.json", old.to_string());
        scratch.run("merge shard.json --json new.json").exits(0);
        let new = scratch.json("new.json");
        for part in ["summary", "cases", "classes", "model", "preprocessing"] {
            assert_holds(&new[part], &old[part], &format!("{name}: {part}"));
        }
    }
    for (name, model) in [("logit", "logit"), ("probability", "sigmoid")] {
        let sides = format!("fixtures/{name}.json models/{model}.onnx -d fixtures/wide.csv");
        scratch
            .run(&format!("compare {sides} --max-drop 0"))
            .exits(0)
            .prints("No prediction changed");
    }
}

#[test]
fn shards_merge_only_with_those_of_their_release() {
    let scratch = scratch();
    scratch.run("merge fixtures/shard-2.json fixtures/shard-1.json --json all.json").exits(0);
    let old = [1, 2].map(|shard| scratch.json(&format!("fixtures/shard-{shard}.json")));
    let cases =
        json!([old[0]["cases"][0], old[0]["cases"][1], old[1]["cases"][0], old[1]["cases"][1]]);
    assert_holds(&scratch.json("all.json")["cases"], &cases, "cases");

    for (shard, ids) in [(1, &[0, 1][..]), (2, &[2])] {
        let mut first = scratch.json("models/record-v1.json");
        first["cases"] = ids.iter().map(|&id| first["cases"][id].clone()).collect();
        (first["planned"], first["selection"]["shard"]) =
            (ids.len().into(), format!("{shard}/2").into());
        scratch.write(&format!("first-{shard}.json"), first.to_string());
    }
    scratch.run("merge first-1.json first-2.json").exits(0).prints("3 of 3");

    scratch
        .run("run testdata/digits-int8.tflite -d testdata/digits --shard 2/2 --json new.json")
        .exits(0);
    for (shards, cause) in [
        ("fixtures/shard-1.json new.json", "the version of boardcheck differs"),
        ("first-1.json new.json", "the version of boardcheck differs"),
        ("first-1.json fixtures/shard-2.json", "the release of boardcheck differs"),
        ("fixtures/shard-1.json first-2.json", "the release of boardcheck differs"),
    ] {
        scratch.run(&format!("merge {shards}")).exits(2).logs(cause);
    }
}

#[test]
fn layers_and_verifications_open_whole() {
    let scratch = scratch();
    let (shown, old) =
        (page(&scratch, "fixtures/layers.json"), scratch.json("fixtures/layers.json"));
    for pair in old["layers"]["pairs"].as_array().unwrap() {
        let ratio = pair["sqnr_db"].as_f64().unwrap();
        assert!(shown.contains(&format!("{ratio:.1} dB")), "{pair}");
    }
    let shown = page(&scratch, "fixtures/verification.json");
    let old = scratch.json("fixtures/verification.json");
    let operators = old["operators"].as_array().unwrap();
    assert!(
        shown.contains(&format!("all {} operators", operators.len()))
            && shown.contains("litert:reference")
    );
    assert!(operators.iter().all(|operator| shown.contains(operator["kind"].as_str().unwrap())));
}

#[test]
fn merge_compare_and_report_spread_no_secret() {
    let scratch = scratch();
    let shards = "fixtures/worker-shard-1.json fixtures/worker-shard-2.json";
    scratch.run(&format!("merge {shards} --json all.json")).exits(0).prints("3 of 4");
    let twice = "fixtures/benchmark.json fixtures/benchmark.json";
    scratch.run(&format!("compare {twice} --json both.json")).exits(0);
    assert_eq!(
        scratch.json("both.json")["pairs"][0]["b"]["measurement"]["latency_ms"]["median"],
        0.25
    );
    let pages = [shards, "fixtures/benchmark.json", "fixtures/benchmark.csv"]
        .map(|files| page(&scratch, files));
    for text in pages.into_iter().chain(["all.json", "both.json"].map(|name| scratch.text(name))) {
        assert!(text.contains("echo.sh 7 --token=hidden-"));
        assert_eq!(text.find("OLD").map(|at| &text[at - 40..at + 10]), None);
    }
    // Other values still keep shards apart.
    for secret in ["OLDK3Y", "OLDT0KEN"] {
        scratch.write(
            "other.json",
            scratch.text("fixtures/worker-shard-2.json").replace(secret, "OTHER"),
        );
        scratch
            .run("merge fixtures/worker-shard-1.json other.json")
            .exits(2)
            .logs("setting differs");
    }
}

#[test]
fn a_baseline_is_matched_by_its_commands_and_loses_them() {
    let scratch = scratch();
    // One of the two workers gave another answer to the first case.
    let mut baseline = scratch.json("fixtures/baseline.json");
    let mut own = baseline["cases"][0].clone();
    own["on"] = json!(["worker:sh ../echo.sh 7 '--token=OLDT0KEN' on local"]);
    own["prediction"]["class"] = 1.into();
    baseline["cases"].as_array_mut().unwrap().push(own);
    scratch.write("pub/baseline.json", baseline.to_string());
    scratch.run("check suite.toml --json results.json").exits(1);
    let results = scratch.json("results.json");
    assert_eq!([0, 1].map(|test| &results["tests"][test]["result"]), ["failed", "passed"]);

    // No prediction changes, and yet the file does.
    scratch.write("pub/baseline.json", scratch.bytes("fixtures/baseline.json"));
    scratch.write("results.json", scratch.bytes("fixtures/results.json"));
    scratch.run("check suite.toml --accept --json results.json").exits(0);
    assert!(!scratch.text("pub/baseline.json").contains("OLD"));
    assert_eq!(scratch.json("pub/baseline.json")["runs"].as_array().unwrap().len(), 2);
    let [new, old] = ["results.json", "fixtures/results.json"].map(|name| scratch.json(name));
    assert_holds(&new["tests"][0]["summary"], &old["tests"][0]["summary"], "summary");
}

#[test]
fn a_journal_is_refused_for_its_release() {
    let scratch = scratch();
    scratch.write("r.json.unfinished", scratch.bytes("fixtures/journal.jsonl"));
    let run = "run m.npu -d t.csv -c 'worker:sh echo.sh 2' --jobs 1 --json r.json --resume";
    scratch.run(run).exits(2).logs("the version of boardcheck");
}
