//! Better or worse, on data that changes, and with the settings of a record.

use serde_json::json;

use super::{DIGITS, FLOAT, INT8, compare};
use crate::scratch::Scratch;

#[test]
fn the_answer_comes_first_and_broken_cases_before_fixed_ones() {
    let scratch = Scratch::new();
    // B takes the lowest value, so it fixes the first row and breaks the next two.
    scratch.write_table("t.csv", &["9,1,5,1", "5,4,3,0", "1,2,3,2", "2,3,1,0"]);
    let sides = "compare models/echo.onnx models/label-only.onnx -d t.csv";
    let outcome =
        scratch.run(&format!("{sides} --max-drop 10% --html p.html --json c.json")).exits(1);
    let lead = "Worse, but within noise: top-1 accuracy goes from 50.00% to 25.00% on 4 cases, \
                with 2 broken and 1 fixed. That does not beat always guessing the commonest class.";
    assert_eq!(outcome.stdout.lines().next(), Some(lead));
    for text in [outcome.stdout, scratch.text("p.html")] {
        let parts = [
            lead,
            "at least -10 points (FAIL",
            "model size",
            "Broken cases",
            "csv#1",
            "Fixed cases",
            "csv#0",
        ];
        assert!(parts.map(|part| text.find(part).expect(part)).is_sorted(), "{text}");
    }
    assert_eq!(scratch.json("c.json")["flips"][3]["a"]["id"], 0);
}

#[test]
fn records_of_changed_data_are_compared_on_the_cases_that_they_share() {
    let scratch = Scratch::new();
    let image = |name: &str, grey| scratch.write_image(&format!("data/{name}.pgm"), &[grey]);
    (0..12).for_each(|case| image(&format!("{}/{case}", case % 2), case * 20));
    scratch.run(&format!("run {INT8} -d data --json a.json")).exits(0);
    let rename = |from, to| std::fs::rename(scratch.path(from), scratch.path(to)).unwrap();
    rename("data/0/0.pgm", "data/1/0.pgm");
    rename("data/0/2.pgm", "data/0/renamed.pgm");
    rename("data/1/1.pgm", "gone.pgm");
    image("1/3", 61);
    image("0/-added", 7);
    scratch.run(&format!("run {INT8} -d data --json b.json")).exits(0);
    for b in ["b.json", INT8] {
        let found = compare(&scratch, &format!("a.json {b} --max-score-error 0.1"));
        assert_eq!(json!([&found["cases"], &found["hashes"]["sources_differ"]]), json!([10, 1]));
        scratch.run(&format!("compare a.json {b} --exact")).exits(1).prints("their files differ");
        let unshared =
            [("0/0.pgm", "relabelled"), ("1/1.pgm", "only_in_a"), ("0/-added.pgm", "only_in_b")];
        assert_eq!(
            found["unshared"],
            json!(unshared.map(|(name, reason)| json!({"name": name, "reason": reason})))
        );
    }
    scratch.run("compare a.json b.json").exits(0).prints("0/0.pgm: relabelled");
    scratch.run(&format!("run {INT8} -d data -i 11 --json part.json")).exits(0);
    scratch.run("compare a.json part.json --exact").exits(2).logs("B ran only a part");
    std::fs::remove_dir_all(scratch.path("data/1")).unwrap();
    scratch.run(&format!("compare a.json {INT8} --exact")).exits(2).logs("they share only 5");
}

#[test]
fn rows_find_their_partners_after_one_is_removed() {
    let scratch = Scratch::new();
    let rows = ["1,2,3,2", "3,2,1,0", "1,3,2,1", "1,3,2,1", "4,1,1,1"];
    for (name, rows) in [("a", &rows[..]), ("b", &rows[1..])] {
        scratch.write_table("t.csv", rows);
        scratch.run(&format!("run models/echo.onnx -d t.csv --json {name}.json")).exits(0);
    }
    let found = compare(&scratch, "a.json b.json --exact");
    assert_eq!(found["unshared"], json!([{"name": "t.csv#0", "reason": "only_in_a"}]));
}

#[test]
fn a_model_takes_a_records_settings_unless_flags_say_otherwise() {
    let scratch = Scratch::with_fixtures("compare");
    let model = "fixtures/background.onnx";
    let flags =
        "--mean 3 --std 250 --crop 0.9 --resampler nearest --label-offset 1 --threshold 0.9";
    scratch.run(&format!("run {model} {DIGITS} --cases 15-25 {flags} --json a.json")).exits(0);
    for sides in [format!("a.json {model}"), format!("{model} a.json")] {
        let found = compare(&scratch, &format!("{sides} --exact"));
        for part in ["preprocessing", "scoring", "settings"] {
            assert_eq!(found["a"][part], found["b"][part]);
        }
    }
    let order = "--class-order 1,2,0,3,4,5,6,7,8,9 --class-names testdata/digits-names.txt";
    scratch.run(&format!("run {INT8} {DIGITS} -i 2 {order} --json order.json")).exits(0);
    assert_eq!(compare(&scratch, &format!("order.json {INT8} --exact"))["cases"], 2);
    let found = compare(&scratch, &format!("a.json {FLOAT} --normalize unit"));
    let (steps, offset) = (&found["b"]["preprocessing"], &found["b"]["settings"]["label_offset"]);
    assert_eq!(json!([steps["crop"], steps["std"], offset]), json!([0.9, [255.0], 0]));
}

#[test]
fn a_class_and_a_score_may_move_only_so_far() {
    let scratch = Scratch::with_fixtures("compare");
    let expected = scratch.json("fixtures/clipped-expected.json");
    let error = expected["outputs"]["max_error"].as_f64().unwrap();
    scratch.run(&format!("run {FLOAT} {DIGITS} --json a.json")).exits(0);
    scratch.run(&format!("run fixtures/clipped.tflite {DIGITS} --json b.json")).exits(0);
    // Class 2 falls from 20 to 3 of its 20 cases.
    for (gate, passing, failing) in
        [("max-class-drop", 0.85, 0.84), ("max-score-error", error + 1e-4, error - 1e-4)]
    {
        scratch.run(&format!("compare a.json b.json --{gate} {passing}")).exits(0);
        scratch.run(&format!("compare a.json b.json --{gate} {failing}")).exits(1).prints(gate);
    }
}

#[test]
fn scores_that_a_record_did_not_keep_pass_no_gate() {
    let scratch = Scratch::with_fixtures("run/metrics");
    let run = "run fixtures/same-70.onnx -d fixtures/logits-70.csv -i 3";
    for (flags, status) in [("", 1), ("--all-scores", 0)] {
        scratch.run(&format!("{run} {flags} --json a.json")).exits(0);
        let mut edited = scratch.json("a.json");
        edited["cases"][0]["output_hash"] = json!("0");
        scratch.write("b.json", edited.to_string());
        scratch.run("compare a.json a.json --max-score-error 0").exits(0);
        scratch.run("compare a.json b.json --max-score-error 0").exits(status);
    }
}

#[test]
fn scores_one_step_apart_point_to_the_runtime() {
    let scratch = Scratch::new();
    scratch.write_table("t.csv", &["1,1,0,0"]);
    scratch.run("run models/echo-int8.onnx -d t.csv --json a.json").exits(0);
    for (score, is_rounding) in [(1.25, true), (2.0, false)] {
        let mut edited = scratch.json("a.json");
        let case = &mut edited["cases"][0];
        (case["output_hash"], case["scores"][1]) = (json!("0"), json!(score));
        case["top5"] = json!([{"class": 1, "score": score}, {"class": 0, "score": 1.0}]);
        scratch.write("b.json", edited.to_string());
        let printed = scratch.run("compare a.json b.json --exact").exits(1).stdout;
        for part in
            ["(1 step)", "one step of the output at most", "flips a near-tie", "boardcheck verify"]
        {
            assert_eq!(printed.contains(part), is_rounding, "{printed}");
        }
    }
}

#[test]
fn several_labels_are_compared_label_by_label() {
    let scratch = Scratch::with_fixtures("run/metrics");
    let model = "fixtures/same-6.onnx";
    let data = "-d fixtures/labels.csv -l fixtures/labels.npy";
    let found = compare(&scratch, &format!("{model} {model} {data} --threshold-b 0.25"));
    let expected = scratch.json("fixtures/expected.json");
    let [.., before, after] = &expected.as_array().unwrap()[..] else { panic!("no runs") };
    assert_eq!(found["operating_points"].as_array().unwrap().len(), 4);
    for shift in found["operating_points"].as_array().unwrap() {
        let class = shift["class"].as_u64().unwrap() as usize;
        assert_eq!(shift["a"]["recall"], before[1]["per_class"][class]["recall"]);
        assert_eq!(shift["b"]["precision"], after[1]["per_class"][class]["precision"]);
        assert_eq!(shift["b_at_a_recall"]["recall"], shift["a"]["recall"]);
    }
}

#[test]
fn a_threshold_applies_to_a_record_as_to_a_model() {
    let scratch = Scratch::with_fixtures("run/metrics");
    let run =
        |classes| format!("run fixtures/same-{classes}.onnx -d fixtures/logits-{classes}.csv");
    scratch.run(&format!("{} --json a.json", run(6))).exits(0);
    scratch.run(&format!("{} --threshold 0.8 --json b.json", run(6))).exits(0);
    assert_ne!(compare(&scratch, "a.json b.json")["agreeing"], 90);
    assert_eq!(compare(&scratch, "a.json b.json --threshold-a 0.8")["agreeing"], 90);
    assert_eq!(compare(&scratch, "a.json fixtures/same-6.onnx --threshold 0.8")["agreeing"], 90);
    scratch.run(&format!("{} --json a.json", run(70))).exits(0);
    scratch.run("compare a.json a.json --threshold 0.8").exits(2).logs("too few scores");
}

#[test]
fn a_gate_leaves_out_neither_many_cases_nor_a_whole_class() {
    let scratch = Scratch::new();
    let rows: Vec<String> = (0..20).map(|id| format!("{},1,2,0", id + 3)).collect();
    let rows: Vec<&str> = rows.iter().map(String::as_str).chain(["1,9,2,1"]).collect();
    for (name, count) in [("all", 21), ("common", 20), ("part", 14)] {
        scratch.write_table("t.csv", &rows[..count]);
        scratch.run(&format!("run models/echo.onnx -d t.csv --json {name}.json")).exits(0);
    }
    scratch.run("compare all.json common.json --max-drop 0").exits(0);
    scratch.run("compare all.json common.json --max-class-drop 0").exits(2).logs("of class 1");
    scratch.run("compare all.json part.json --max-drop 0").exits(2).logs("7 of A's are gone");
    // One is the whole range, and not one point.
    scratch.run("compare all.json all.json --max-drop 1").exits(1).prints("cannot fail");
}
