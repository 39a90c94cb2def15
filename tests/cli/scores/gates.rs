//! The gates on classes and scores, which mean the same in every command.

use serde_json::json;

use crate::scratch::Scratch;

const DETECTOR: &str = "fixtures/same-1.onnx -d t.csv --class-names names.txt";

/// 96 sound parts, of which one is taken for a defect, and 4 defects, of which 3 are found.
fn detector() -> Scratch {
    let scratch = Scratch::with_fixtures("run/metrics");
    scratch.write("t.csv", format!("x,label\n{}1,0\n2,1\n2,1\n2,1\n-1,1\n", "-2,0\n".repeat(95)));
    scratch.write("names.txt", "ok\ndefect\n");
    scratch
}

#[test]
fn each_gate_passes_at_its_limit_and_fails_past_it_in_every_command() {
    let scratch = detector();
    scratch.run(&format!("run {DETECTOR} --json r.json")).exits(0);
    for (gate, passing, failing, value) in [
        ("min-accuracy", "98%", "98.1%", 0.98),
        ("min-recall", "defect=0.75", "Defect=0.76", 0.75),
        ("min-recall", "0=0.98", "0=0.99", 95.0 / 96.0),
        ("min-recall", "75%", "76%", 0.75),
        ("min-precision", "1=0.75", "1=0.76", 0.75),
        ("min-balanced-accuracy", "0.869", "0.87", (0.75 + 95.0 / 96.0) / 2.0),
        ("min-auc", "0.997", "0.998", 383.0 / 384.0),
        ("min-top-k", "1=0.98", "1=0.99", 0.98),
    ] {
        for (limit, status) in [(passing, 0), (failing, 1)] {
            for command in [&format!("run {DETECTOR}"), "compare r.json r.json"] {
                let file = format!("{}.json", &command[..3]);
                scratch.run(&format!("{command} --{gate} {limit} --json {file}")).exits(status);
                let check = &scratch.json(&file)["checks"][0];
                assert_eq!((&check["name"], &check["value"]), (&json!(gate), &json!(value)));
                assert!(check["limit"].is_f64());
            }
            let keys = "model = 'fixtures/same-1.onnx'\ndata = 't.csv'\nclass-names = 'names.txt'";
            scratch.write("suite.toml", format!("[[test]]\n{keys}\n{gate} = '{limit}'\n"));
            scratch.run("check suite.toml").exits(status);
        }
    }
}

#[test]
fn a_model_that_never_fires_is_found_out() {
    let scratch = detector();
    let never = format!("run {DETECTOR} --threshold 0.99");
    (scratch.run(&format!("{never} --min-accuracy 0.95")).exits(0))
        .prints("The model does not beat always guessing 0 (ok), which scores 96.00%");
    scratch.run(&format!("{never} --min-recall defect=0.5")).exits(1).prints("0.00% (0 of 4)");
    scratch.run(&format!("{never} --min-precision defect=0.5")).exits(1).prints("never predicted");
    assert!(!scratch.run(&format!("run {DETECTOR}")).exits(0).stdout.contains("does not beat"));
}

#[test]
fn a_gate_that_could_not_have_failed_does_not_pass() {
    let scratch = detector();
    for (gate, reason) in [
        ("--min-recall defect=0.5", "the data has no case of it"),
        ("--min-recall 0.5", "1 of 2 classes fail"),
        ("--min-precision ok=0.5", "no case is of another class"),
        ("--min-balanced-accuracy 0.5", "all cases have one class"),
        ("--min-auc 0.5", "all cases have one class"),
        ("--min-top-k 2=0.5", "cannot fail"),
        ("--max-score-error 1", "needs a baseline"),
        ("--max-class-drop 1%", "needs a baseline"),
    ] {
        scratch.run(&format!("run {DETECTOR} --cases 0-89 {gate}")).exits(1).prints(reason);
    }
}

#[test]
fn a_gate_that_does_not_fit_is_refused() {
    let scratch = detector();
    scratch.write_table("three.csv", &["1,2,3,2"]);
    for (arguments, message) in [
        (format!("{DETECTOR} --min-recall defetc=0.5"), "Did you mean 'defect'?"),
        (format!("{DETECTOR} --min-recall 2=0.5"), "an index from 0 to 1"),
        (format!("{DETECTOR} --min-recall defect"), "as in defect=0.9"),
        (format!("{DETECTOR} --min-top-k 0.9"), "such as 5=0.99"),
        (format!("{DETECTOR} --min-auc 101%"), "from 0 to 1"),
        (format!("{DETECTOR} --confidence 1"), "such as 0.95"),
        (format!("{DETECTOR} --max-skipped=-1"), "a number of cases"),
        ("models/echo.onnx -d three.csv --min-auc 0.5".into(), "for two classes"),
        ("models/label-only.onnx -d three.csv --min-top-k 2=0.5".into(), "a score for each class"),
        ("models/label-only.onnx -d three.csv --threshold 0.5".into(), "gives only a label"),
    ] {
        scratch.run(&format!("run {arguments}")).exits(2).logs(message);
    }
}

#[test]
fn a_verdict_that_the_data_cannot_settle_says_so() {
    let scratch = detector();
    let gate = |limit| format!("run {DETECTOR} --json r.json --min-recall defect={limit}");
    scratch.run(&gate("0.5")).exits(0).prints("PASS min-recall (undecided)");
    // By SciPy, Wilson's interval for 3 of 4 starts at 0.3006, and leaves out 0.5 from 15.4 trials.
    let check = &scratch.json("r.json")["checks"][0];
    assert!((check["interval"][0].as_f64().unwrap() - 0.300_641_842_582).abs() < 1e-9);
    assert_eq!((&check["undecided"], &check["cases_needed"]), (&json!(true), &json!(390)));
    scratch.run(&(gate("0.5") + " --confidence 0.95")).exits(1).prints("about 390 cases");
    scratch.run(&(gate("0.3") + " --confidence 0.95")).exits(0).prints("PASS min-recall: ");
    scratch.run(&(gate("0.3") + " --confidence 99%")).exits(1);
    scratch.run(&gate("0.99")).exits(1).prints("FAIL min-recall: ");
    let same = "compare r.json r.json --max-drop 1%";
    scratch.run(same).exits(0).prints("PASS max-drop (undecided)").prints("(1 point)");
    scratch.run(&format!("{same} --confidence 0.95")).exits(1).prints("about 390 cases");
}

#[test]
fn a_skipped_case_counts_against_a_gate_unless_it_is_allowed() {
    let scratch = Scratch::new();
    for name in ["0/a", "0/b", "3/c"] {
        scratch.write(&format!("data/{name}.png"), "");
    }
    scratch.write("data/3/d.png", scratch.bytes("testdata/digits/3/1605.png"));
    let (model, data) = ("testdata/digits-int8.tflite", "-d data --skip-unreadable");
    for (command, gates) in [
        (
            format!("run {model} {data}"),
            ["--min-accuracy 0.5", "--require-correct", "--min-recall 3=0.5"],
        ),
        (
            format!("compare {model} {model} {data}"),
            ["--max-drop 0.5", "--exact", "--max-score-error 1"],
        ),
    ] {
        scratch.run(&command).exits(0).prints("and 3 skipped");
        for gate in gates {
            scratch.run(&format!("{command} {gate}")).exits(1).prints("--max-skipped");
            scratch.run(&format!("{command} {gate} --max-skipped 3")).exits(0);
        }
        scratch.run(&format!("{command} --max-skipped 75%")).exits(0);
        scratch
            .run(&format!("{command} --max-skipped 2"))
            .exits(1)
            .prints("3 of 4 cases were skipped");
    }
    scratch.run(&format!("run {model} {data} --min-accuracy 0.25")).exits(0).prints("(1 of 4)");
}

#[test]
fn a_near_tie_against_a_validation_file_points_to_the_runtime() {
    let scratch = Scratch::new();
    scratch.write_table("t.csv", &["1,1.25,0,1", "1,9,0,1"]);
    scratch.write("v.txt", "0\n0\n");
    let run = "run models/echo-int8.onnx -d t.csv --validation-file-in v.txt";
    (scratch.run(&format!("{run} --cases 0")).exits(1))
        .prints("It is a near-tie, one step")
        .prints("--compute litert")
        .prints("boardcheck verify");
    assert!(!scratch.run(&format!("{run} --cases 1")).exits(1).stdout.contains("verify"));
}

#[test]
fn without_a_reference_drift_is_judged_against_the_baseline() {
    let scratch = Scratch::new();
    scratch.write_table("t.csv", &["1,2,3.125,2", "3,2,1,0"]);
    scratch.write("m.onnx", scratch.bytes("models/echo.onnx"));
    scratch.write("s.toml", "[[test]]\nmodel = 'm.onnx'\ndata = 't.csv'\nbaseline = 'b.json'\n");
    scratch.run("check s.toml --accept").exits(0);
    // The steps of this model are 0.25.
    let run = "run models/echo-int8.onnx -d t.csv --baseline b.json --max-class-drop 0";
    scratch.run(&format!("{run} --max-score-error 0.125")).exits(0).prints("PASS max-class-drop");
    scratch.run(&format!("{run} --max-score-error 0.12")).exits(1).prints("FAIL max-score-error");
}
