//! How `run` reads a model's scores, on tables that dictate them.

mod detector;
mod figures;
mod gates;

use serde_json::json;

use crate::scratch::Scratch;

#[test]
fn ties_go_to_the_first_class() {
    let scratch = Scratch::new();
    scratch.write_table("t.csv", &["1,2,2,1", "3,1,2,1"]);
    let outcome = scratch.run("run models/echo.onnx -d t.csv --verbose").exits(0);
    outcome
        .logs("1 at 2.0000, 2 at 2.0000, 0 at 1.0000; label 1")
        .prints("expected 1 at 1.0000, predicted 0 at 3.0000, margin 1.0000");
}

#[test]
fn precision_and_recall_are_given_for_each_class() {
    let scratch = Scratch::new();
    scratch.write_table("t.csv", &["9,0,0,0", "9,0,0,1", "0,9,0,1", "0,9,0,1", "9,0,0,2"]);
    let outcome = scratch.run("run models/echo.onnx -d t.csv --json r.json").exits(0);
    let rows: Vec<Vec<&str>> =
        outcome.stdout.lines().map(|line| line.split_whitespace().collect()).collect();
    assert!(rows.contains(&vec!["0", "1", "0", "0", "33.33%", "100.00%"]), "{rows:?}");
    assert!(rows.contains(&vec!["1", "1", "2", "0", "100.00%", "66.67%"]), "{rows:?}");
    let missed = &scratch.json("r.json")["summary"]["per_class"][2];
    let figures = ["class", "labelled", "predicted", "correct", "precision", "recall"];
    assert_eq!(json!(figures.map(|name| &missed[name])), json!([2, 1, 0, 0, null, 0.0]));
}

#[test]
fn a_fixed_batch_is_filled_and_trimmed() {
    let scratch = Scratch::new();
    scratch.write_table("t.csv", &["1,2,3,2", "6,5,4,0", "7,9,8,1", "1,1,5,2"]);
    scratch.run("run models/echo-batch-3.onnx -d t.csv --cases 1,3 --save-outputs o.npy").exits(0);
    assert_eq!(scratch.array::<f32>("o.npy"), (vec![2, 3], vec![6., 5., 4., 1., 1., 5.]));
}

#[test]
fn rows_that_affect_each_other_give_the_same_results_however_they_are_chosen() {
    let scratch = Scratch::new();
    scratch.write_long_table("t.csv", 300);
    let command = "run models/mixes-rows.onnx -d t.csv";
    scratch
        .run(&format!("{command} --jobs 1 --json all.json"))
        .exits(0)
        .logs("depend on its neighbours");
    let all = scratch.cases("all.json");
    for (flags, ids) in [("--cases 70", 70..71), ("--shard 2/3", 100..200), ("--jobs 4", 0..300)] {
        scratch.run(&format!("{command} {flags} --json part.json")).exits(0);
        assert_eq!(scratch.cases("part.json"), all[ids], "{flags}");
    }
}

#[test]
fn scores_that_are_not_finite_fail_their_cases() {
    let scratch = Scratch::new();
    scratch.write_table("t.csv", &["1,2,3,2", "-1,2,3,2", "0,2,3,2"]);
    let outcome = scratch.run("run models/log.onnx -d t.csv --json r.json --validation-file-out v");
    outcome.exits(1).prints("2 of 3 cases have NaN or infinite outputs, first case 1");
    assert_eq!(scratch.json("r.json")["summary"]["top1_correct"], 1);
    assert_eq!(scratch.files(), ["r.json", "t.csv"]);
}

#[test]
fn a_label_output_must_agree_with_the_scores() {
    let scratch = Scratch::new();
    scratch.write_table("t.csv", &["1,1,1,0", "3,1,2,0"]);
    let command = "run models/labels-the-lowest.onnx -d t.csv";
    scratch.run(&format!("{command} -i 1")).exits(0);
    scratch.run(command).exits(1).prints("FAIL label-output").prints("the label output says 1");
}

#[test]
fn a_value_that_the_input_cannot_hold_is_found_before_any_inference() {
    let scratch = Scratch::new();
    scratch.write_table("t.csv", &["1,2,3,2", "1,1e200,3,1"]);
    let outcome = scratch.run("run models/echo.onnx -d t.csv --verbose").exits(2).logs("float32");
    assert!(!outcome.stderr.contains("case 0 ("), "{}", outcome.stderr);
}

#[test]
fn a_lone_sigmoid_decides_between_two_classes() {
    let scratch = Scratch::new();
    scratch.write_table("t.csv", &["-1,-2,-3,0", "0,0,0,0", "1,2,-3,1"]);
    let command =
        "run models/sigmoid.onnx -d t.csv --require-correct --verbose --save-outputs o.npy";
    let outcome = scratch.run(command).exits(0).logs("the first class scores 1 - p");
    outcome.logs("0 at 0.7311, 1 at 0.2689").logs("1 at 0.8808, 0 at 0.1192");
    let (shape, saved) = scratch.array::<f32>("o.npy");
    assert_eq!((shape, saved[1]), (vec![3, 1], 0.5));
}

#[test]
fn a_quantized_tflite_model_may_end_in_a_lone_sigmoid() {
    let scratch = Scratch::with_fixtures("tflite");
    scratch.write("t.csv", "x,label\n-1,0\n2,1\n");
    let command =
        "run fixtures/sigmoid.tflite -d t.csv --require-correct --verbose --save-outputs o.npy";
    scratch.run(command).exits(0).logs("1 at 0.8789, 0 at 0.1211");
    assert_eq!(scratch.array::<u8>("o.npy"), (vec![2, 1], vec![69, 225]));
    // It has no sigmoid, but its quantizer spans just 0 to 1.
    scratch.run("run fixtures/regressor.tflite -d t.csv").exits(0).logs("one probability");
}

#[test]
fn a_linear_classifiers_lone_margin_decides_between_its_own_labels() {
    let scratch = Scratch::with_fixtures("onnx");
    scratch.write("t.csv", "a,b,c,d,label\n9,9,9,9,yes\n-9,-9,-9,-9,yes\n");
    let outcome = scratch.run("run fixtures/svc_binary.onnx -d t.csv --json r.json");
    outcome.exits(0).prints("1 of 2").logs("the first class scores -m");
    let record = scratch.json("r.json");
    let [best, other] = [0, 1].map(|rank| record["cases"][0]["top5"][rank]["score"].as_f64());
    assert_eq!(best.unwrap(), -other.unwrap());
}

#[test]
fn a_model_that_is_no_classifier_is_refused() {
    let scratch = Scratch::new();
    scratch.write_table("t.csv", &["1,2,3,0"]);
    let outcome = scratch.run("run models/map.onnx -d t.csv").exits(2).logs("is no classifier");
    outcome.logs("is float32 of shape [1, 2, 3]").logs("--output-name");
}

#[test]
fn a_lone_logit_is_two_classes_and_no_probability() {
    let scratch = Scratch::new();
    scratch.write_table("t.csv", &["-1,-2,-3,0", "0.5,0,0,1", "1,2,-3,1"]);
    let run = "run models/logit.onnx -d t.csv --json r.json";
    let outcome = scratch.run(&format!("{run} --require-correct")).exits(0).logs("a logit");
    assert!(!outcome.stdout.contains("Calibration"));
    assert_eq!(scratch.json("r.json")["format_version"], 1);
    // The sigmoid of 0.5 is 0.622.
    scratch.run(&format!("{run} --threshold 0.62 --require-correct")).exits(0);
    scratch.run(&format!("{run} --threshold 0.63 --validation-file-out v")).exits(0);
    assert_eq!(scratch.text("v"), "0\n0\n1\n");
    // A reader of version 1 would take the best score for the prediction.
    assert_eq!(scratch.json("r.json")["format_version"], 2);
    let stated = format!("{run} --cases 1 --threshold 0.6 --score-kind probabilities");
    scratch.run(&stated).exits(0).prints("(0 of 1;");
}

#[test]
fn a_model_that_gives_only_a_label_is_scored() {
    let scratch = Scratch::new();
    scratch.write_table("t.csv", &["1,2,3,0", "3,1,2,1", "3,2,1,0"]);
    let outcome = scratch.run("run models/label-only.onnx -d t.csv --json r --save-outputs o.npy");
    let outcome = outcome.exits(0).prints("(2 of 3;").prints("expected 0, predicted 2");
    assert!(!outcome.stdout.contains("Top-2"));
    assert!(scratch.json("r")["summary"]["score_kind"].is_null());
    assert_eq!(scratch.array::<i64>("o.npy"), (vec![3, 1], vec![0, 1, 2]));
}

#[test]
fn each_head_of_a_model_can_be_tested() {
    let scratch = Scratch::new();
    scratch.write("x.csv", "a,b,c\n1,2,3\n5,-2,3\n");
    for (head, labels) in [("scores", "2\n0\n"), ("y", "1\n0\n")] {
        scratch.write("labels.txt", labels);
        let flags = format!("-l labels.txt --output-name {head} --require-correct --json r.json");
        scratch.run(&format!("run models/two-heads.onnx -d x.csv {flags}")).exits(0);
        scratch.run("compare r.json models/two-heads.onnx --exact").exits(0);
    }
}

#[test]
fn data_of_some_classes_may_be_scored_among_those() {
    let scratch = Scratch::new();
    scratch.write_table("t.csv", &["2,1,3,0", "1,2,0,1"]);
    let run = "run models/echo.onnx -d t.csv";
    scratch.run(run).exits(0).prints("(1 of 2;").prints("--present-classes-only");
    scratch.run(&format!("{run} --present-classes-only --min-recall 1")).exits(0);
}

#[test]
fn the_gravest_failures_come_first_and_classes_take_turns() {
    let scratch = Scratch::new();
    let rows = [&["1,2,0,0"; 20][..], &["0,9,0,0"; 20], &["9,0,0,2"]].concat();
    scratch.write_table("t.csv", &rows);
    let printed = scratch.run("run models/echo.onnx -d t.csv").exits(0).stdout;
    let listed = printed.lines().filter_map(|line| line.strip_prefix("  case ")?.split(' ').next());
    assert_eq!(listed.take(3).collect::<Vec<_>>(), ["20", "40", "21"]);
}

#[test]
fn outputs_are_held_to_those_that_the_data_expects() {
    let scratch = Scratch::new();
    // A TensorProto of shape [1, 3], of float32, with 12 bytes of raw data.
    let tensor = |values: [f32; 3]| {
        [&[8, 1, 8, 3, 16, 1, 74, 12][..], &values.map(f32::to_le_bytes).concat()].concat()
    };
    for (case, expected) in [[1.0005, 0.0, 3.0], [1.0, 0.0, 3.25]].into_iter().enumerate() {
        scratch.write(&format!("data/test_data_set_{case}/input_0.pb"), tensor([1.0, -2.0, 3.0]));
        scratch.write(&format!("data/test_data_set_{case}/output_0.pb"), tensor(expected));
    }
    let run = "run models/echo.onnx -d data";
    scratch.run(&format!("{run} -i 1")).exits(0).prints("PASS expected-outputs");
    scratch.run(run).exits(1).prints("first case 1").prints("up to 0.2500 from the expected one");
    scratch.run(&format!("{run} --max-score-error 0.25")).exits(0);
    scratch.run(&format!("{run} --max-score-error 0.2")).exits(1);
}

#[test]
fn a_tflite_models_label_is_the_class_that_its_scores_give() {
    let scratch = Scratch::with_fixtures("tflite");
    (0..6).for_each(|case| {
        scratch.write_image(&format!("data/{case}.ppm"), &[case * 50, 90, 255 - case * 50])
    });
    let run = "run fixtures/arg_max.tflite -d data --normalize unit";
    scratch.run(&format!("{run} --validation-file-out v")).exits(0);
    let outcome = scratch.run(&format!("{run} --output-name label --validation-file-in v"));
    outcome.exits(0).logs("only a label").prints("0 of 6 cases differ");
}
