//! Every figure against scikit-learn's. `scripts/fixtures/metrics.py` writes the data and those.

use serde_json::Value;

use crate::compare::assert_holds;
use crate::scratch::Scratch;

fn expected_runs(scratch: &Scratch) -> Vec<(String, Value)> {
    let runs: Vec<(String, Value)> =
        serde_json::from_value(scratch.json("fixtures/expected.json")).unwrap();
    let in_folder = |word: &str| match word.ends_with(['x', 'v', 'y']) && word.contains('.') {
        true => format!("fixtures/{word}"),
        false => word.into(),
    };
    let command = |words: &str| words.split(' ').map(in_folder).collect::<Vec<_>>().join(" ");
    runs.into_iter().map(|(words, figures)| (command(&words), figures)).collect()
}

#[test]
fn the_figures_are_scikit_learns() {
    let scratch = Scratch::with_fixtures("run/metrics");
    let runs = expected_runs(&scratch);
    assert_eq!(runs.len(), 14);
    for (arguments, expected) in runs {
        scratch.run(&format!("run {arguments} --json r.json")).exits(0);
        let mut record = scratch.json("r.json");
        record["summary"]["check"] = record["checks"][0]["value"].clone();
        assert_holds(&record["summary"], &expected, &arguments);
    }
}

#[test]
fn shards_merge_to_the_same_figures() {
    let scratch = Scratch::with_fixtures("run/metrics");
    let figures = |name| {
        let mut summary = scratch.json(name)["summary"].clone();
        summary["latency_ms"] = Value::Null;
        (summary, scratch.cases(name))
    };
    // The first shard is too short to show that its values are probabilities.
    scratch.write("short.csv", format!("x,label\n{}", "0.25,0\n0.75,1\n".repeat(5)));
    let short = "fixtures/same-1.onnx -d short.csv".to_owned();
    let runs = expected_runs(&scratch).into_iter().map(|(arguments, _)| arguments);
    for arguments in runs.filter(|arguments| arguments.contains(" --")).chain([short]) {
        scratch.run(&format!("run {arguments} --json all.json")).exits(0);
        for shard in 1..=2 {
            scratch.run(&format!("run {arguments} --shard {shard}/2 --json {shard}.json"));
        }
        scratch.run("merge 2.json 1.json --json merged.json").exits(0);
        assert_eq!(figures("merged.json"), figures("all.json"), "{arguments}");
    }
}

#[test]
fn a_suggested_threshold_gives_what_it_promises() {
    let scratch = Scratch::with_fixtures("run/metrics");
    for table in ["logit", "chance"] {
        let run = format!("run fixtures/same-1.onnx -d fixtures/{table}.csv --json r.json");
        scratch.run(&format!("{run} --at-recall 80% --at-false-alarm-rate 20%")).exits(0);
        for detection in scratch.json("r.json")["summary"]["detection"].as_array().unwrap() {
            let [by_recall, by_alarms] = [0, 1].map(|at| &detection["thresholds"][at]["point"]);
            assert!(by_recall["recall"].as_f64().unwrap() >= 0.8);
            assert!(by_alarms["false_alarm_rate"].as_f64().unwrap() <= 0.2);
            for point in [by_recall, by_alarms] {
                scratch.run(&format!("{run} --threshold {}", point["threshold"])).exits(0);
                let class = detection["class"].as_u64().unwrap() as usize;
                let found = &scratch.json("r.json")["summary"]["per_class"][class];
                assert_eq!(
                    [&found["recall"], &found["precision"]],
                    [&point["recall"], &point["precision"]]
                );
            }
        }
    }
}
