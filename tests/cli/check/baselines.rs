//! Baselines by name.

mod figures;
mod placement;
mod twins;

use std::fs;
use std::process::Command;

use itertools::Itertools;

use crate::scratch::Scratch;
use crate::support::{fixture, read_json, testdata};

const TEST: &str = "[[test]]\nmodel = 'm.tflite'\ndata = 'images'\nbaseline = 'accepted.json'\n";
const RUN: &str = "run m.tflite -d images --baseline accepted.json";

/// Three images of each of the digits 0 to 2, named `DIGIT/a.png` and so on, and accepted.
fn accepted() -> Scratch {
    let scratch = Scratch::new();
    for digit in 0..3 {
        let files = fs::read_dir(testdata(&format!("digits/{digit}"))).unwrap();
        for (file, name) in files.map(|file| file.unwrap().path()).sorted().zip(["a", "b", "c"]) {
            scratch.write(&format!("images/{digit}/{name}.png"), fs::read(file).unwrap());
        }
    }
    scratch.write("m.tflite", scratch.bytes("testdata/digits-int8.tflite"));
    scratch.write("suite.toml", TEST);
    scratch.run("check suite.toml").exits(2).logs("create it with --accept");
    scratch.run("check suite.toml --accept").exits(0).prints("0 predictions changed, 9 added");
    scratch
}

const CHECK: &str = "check s.toml";
const ACCEPT: &str = "check s.toml --accept";
const WORSE: &str = "check s.toml --accept --accept-worse";

/// Compiles the project's file `source` in `scratch`.
fn compile(scratch: &Scratch, source: &str, flags: &str) {
    let mut compiler = Command::new("cc");
    compiler.arg(format!("{}/{source}", env!("CARGO_MANIFEST_DIR"))).args(flags.split(' '));
    assert!(compiler.current_dir(scratch.path("")).status().unwrap().success());
}

/// A suite whose one test has a baseline, these `keys`, and `worker.c` for its runtime.
fn with_worker(keys: &str) -> Scratch {
    let scratch = Scratch::new();
    compile(&scratch, "tests/cli/check/baselines/worker.c", "-o w");
    scratch.write("m.npu", "compiled for an NPU");
    scratch.write_table("t.csv", &["1,2,3,2", "6,5,4,0", "7,9,8,1", "1,5,2,0"]);
    let test = "model = 'm.npu'\ndata = 't.csv'\nbaseline = 'b.json'";
    scratch.write("s.toml", format!("[[test]]\n{test}\nbackends = ['worker:./w']\n{keys}"));
    scratch
}

fn rename(scratch: &Scratch, from: &str, to: &str) {
    fs::rename(scratch.path(from), scratch.path(to)).unwrap();
}

#[test]
fn added_and_renamed_cases_pass_and_change_only_their_own_lines() {
    let scratch = accepted();
    let before = scratch.text("accepted.json");
    scratch.run("check suite.toml --accept").exits(0);
    assert_eq!(scratch.text("accepted.json"), before);

    scratch.write_image("images/0/0-new.pgm", &[0]);
    rename(&scratch, "images/1/a.png", "images/1/z.png");
    let listed = "1 added (0/0-new.pgm); 1 renamed (1/a.png is now 1/z.png)";
    scratch.run(RUN).exits(0).prints("0 of 9 predictions differ").prints(listed);
    scratch.run("check suite.toml").exits(0).prints(listed);
    scratch.run("check suite.toml --accept").exits(0).prints("added: 0/0-new.pgm");
    let after = scratch.text("accepted.json");
    let only_in = |a: &str, b: &str| a.lines().filter(|line| !b.contains(line)).count();
    assert_eq!([only_in(&before, &after), only_in(&after, &before)], [1, 2]);
    let cases = scratch.json("accepted.json")["cases"].clone();
    assert!(cases.as_array().unwrap().iter().map(|case| case["name"].as_str()).is_sorted());
}

#[test]
fn a_missing_case_fails_until_it_is_accepted() {
    let scratch = accepted();
    fs::remove_file(scratch.path("images/2/b.png")).unwrap();
    scratch.run(RUN).exits(1).prints("1 missing (2/b.png)");
    for shard in 1..=2 {
        scratch.run(&format!("{RUN} --shard {shard}/2 --json {shard}.json")).exits(0);
    }
    scratch.run("merge 1.json 2.json").exits(1).prints("1 missing (2/b.png)");
    scratch.run("check suite.toml").exits(1).logs("--accept makes them");
    scratch.run("check suite.toml --accept").exits(0).prints("missing: 2/b.png");
    scratch.run(RUN).exits(0);
}

#[test]
fn cases_that_do_not_run_keep_their_answers() {
    let scratch = accepted();
    let before = scratch.text("accepted.json");
    scratch.write("part.toml", format!("{TEST}cases = '1/'"));
    scratch.run("check part.toml --accept").exits(0);
    scratch.write("images/0/a.png", "no image");
    scratch.write("suite.toml", format!("{TEST}skip-unreadable = true\nmax-skipped = 1"));
    scratch.run("check suite.toml --accept").exits(0);
    assert_eq!(scratch.text("accepted.json"), before);
    scratch.run(&format!("{RUN} --skip-unreadable")).exits(1).prints("FAIL baseline");
}

#[test]
fn a_changed_prediction_fails_with_its_cause() {
    let scratch = accepted();
    let dark = "--mean 250 --std 255";
    scratch.run(&format!("{RUN} {dark}")).exits(1).prints("because the preprocessing changed");

    // As if another runtime had given another answer from the same input.
    let right = scratch.text("accepted.json");
    let other = right.replacen(r#"{"class":0}"#, r#"{"class":7}"#, 1).replacen(
        r#""7":0.0"#,
        r#""7":1.0"#,
        1,
    );
    scratch.write("accepted.json", &other);
    scratch.run(RUN).exits(1).prints("because the runtime changed its answers, although its version is the same, first 0/a.png: 7 becomes 0");
    let float = RUN.replace("m.tflite", "testdata/digits-float.tflite");
    scratch.run(&float).exits(1).prints("because the model and the preprocessing changed");
    scratch.write("m.tflite", [scratch.bytes("m.tflite"), vec![0; 16]].concat());
    scratch.run(RUN).exits(1).prints("because the model changed");
    scratch.write("accepted.json", right);

    scratch.write("images/0/a.png", [scratch.bytes("images/1/a.png"), vec![0]].concat());
    scratch
        .run(RUN)
        .exits(1)
        .prints("1 of 9 predictions differ from the baseline because the file changed");
}

#[test]
fn a_row_put_into_a_table_shifts_nothing() {
    let scratch = Scratch::new();
    scratch.write(
        "suite.toml",
        "[[test]]\nmodel = 'models/echo.onnx'\ndata = 't.csv'\nbaseline = 'b.json'",
    );
    scratch.write_table("t.csv", &["1,2,3,2", "6,5,4,0", "7,9,8,1"]);
    scratch.run("check suite.toml --accept").exits(0);
    scratch.write_table("t.csv", &["9,1,1,0", "1,2,3,2", "6,5,4,0", "7,9,8,1"]);
    scratch.run("check suite.toml").exits(0).prints("1 added (t.csv#0); 3 renamed");
}

#[test]
fn a_baseline_of_other_cases_or_a_damaged_one_does_not_pass() {
    let scratch = accepted();
    scratch.write_image("other/1.pgm", &[0]);
    scratch.write_image("other/2.pgm", &[1]);
    let other = "run m.tflite -d other -i 1 --baseline accepted.json";
    scratch.run(other).exits(1).prints("no case that ran is in the baseline");

    let right = scratch.text("accepted.json");
    let line = right.lines().find(|line| line.contains("0/a.png")).unwrap();
    for (content, message) in [
        (right.replace(line, &format!("<<<<<<< HEAD\n{line}")), "line 4: a merge left a conflict"),
        (right.replace(line, &line.repeat(2)), "holds the case 0/a.png twice"),
        (right.replace(r#"{"class":0}"#, r#"{"class":10}"#), "names an unknown class"),
        (right.replace(r#"version":1"#, r#"version":3"#), "use a newer boardcheck"),
    ] {
        scratch.write("accepted.json", &content);
        scratch.run(RUN).exits(2).logs(message);
        scratch.run("check suite.toml --accept").exits(2).logs(message);
        assert_eq!(scratch.text("accepted.json"), content);
    }
}

#[test]
fn no_gate_is_called_undecided_while_the_baseline_shows_no_change() {
    let scratch = accepted();
    let gates = "min-accuracy = 0.8\nreference = 'testdata/digits-float.tflite'\nmax-drop = '12%'";
    let undecided = |more: &str, status| {
        scratch.write("suite.toml", format!("{TEST}{gates}\n{more}"));
        scratch.run("check suite.toml --json r.json").exits(status);
        let checks = scratch.json("r.json")["tests"][0]["checks"].clone();
        checks.as_array().unwrap().iter().filter(|it| it.to_string().contains("undecided")).count()
    };
    assert_eq!(undecided("", 0), 0);
    assert_eq!(undecided("confidence = 0.95", 1), 2);
    scratch.write("images/0/d.png", [scratch.bytes("images/0/a.png"), vec![0]].concat());
    assert_eq!(undecided("", 0), 2, "a new case is a change");
}

#[test]
fn a_version_1_baseline_opens() {
    let run = "run testdata/digits-int8.tflite -d testdata/digits -i 3 --baseline";
    let outcome =
        Scratch::new().run(&format!("{run} {}", fixture("suite/baseline-v1.json").display()));
    outcome.exits(0).prints("0 of 3 predictions differ");
}

#[test]
fn a_version_1_baseline_stays_whole_beside_a_run_that_needs_version_2() {
    let (scratch, old) = (with_worker(""), read_json(&fixture("suite/baseline-v1.json")));
    scratch.write("b.json", old.to_string());
    scratch.write("description", "delegated ADD\n");
    scratch.run(WORSE).exits(0);
    let new = scratch.json("b.json");
    assert!(new["format_version"] == 2 && new["runs"][0] == old["runs"][0], "{new}");
    for (place, mut case) in old["cases"].as_array().unwrap().iter().cloned().enumerate() {
        case["on"] = serde_json::json!(["tract on local"]);
        assert_eq!(new["cases"][place], case);
    }
}

#[test]
#[ignore = "needs LiteRT"]
fn each_backend_has_its_own_lines_where_it_differs() {
    let scratch = accepted();
    let suite = TEST.replace("m.tflite", "testdata/digits-float.tflite");
    scratch
        .write("suite.toml", format!("{suite}backends = ['tract', 'litert']\nmax-score-error = 0"));
    scratch.run("check suite.toml --accept").exits(0);
    assert!(scratch.text("accepted.json").contains(r#""on":["tract on local"]"#));
    scratch.run("check suite.toml").exits(0).prints("2 passed");
}
