//! `recover`, on models that the real quantizers spoiled.

mod causes;

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::scratch::Scratch;
use crate::support::Outcome;

const DIGITS: &str = "-d testdata/digits --normalize unit";
/// One channel of their first layer is 400 times as loud as the others.
const UNEVEN: [(&str, &str); 2] = [
    ("fixtures/uneven.onnx", "fixtures/uneven-qdq.onnx"),
    ("fixtures/uneven.tflite", "fixtures/uneven-int8.tflite"),
];
const CALIBRATED: &str = "fixtures/../compare/calibrated";

fn recover(scratch: &Scratch, float: &str, quantized: &str, flags: &str) -> (Outcome, Value) {
    let outcome =
        scratch.run(&format!("recover {float} {quantized} {DIGITS} --json r.json {flags}"));
    assert!(matches!(outcome.status, Some(0 | 1)), "{}", outcome.stderr);
    (outcome, scratch.json("r.json"))
}

fn last_step(recovery: &Value) -> &Value {
    recovery["steps"].as_array().unwrap().last().unwrap()
}

fn remedies(recovery: &Value) -> Vec<&str> {
    let steps = recovery["steps"].as_array().unwrap().iter();
    steps.skip(1).map(|step| step["remedy"].as_str().unwrap()).collect()
}

/// How many of the held-out cases `run` finds right.
fn correct(scratch: &Scratch, recovery: &Value, model: &str, flags: &str) -> i64 {
    let cases = recovery["held_out"].to_string().replace(['[', ']'], "");
    scratch.run(&format!("run {model} {DIGITS} --cases {cases} --json run.json {flags}")).exits(0);
    let is_right = |case: &&Value| case["label"] == case["top5"][0]["class"];
    scratch.cases("run.json").iter().filter(is_right).count() as i64
}

#[test]
fn each_kind_of_remedy_wins_the_accuracy_back_in_the_file_that_is_written() {
    let scratch = Scratch::with_fixtures("recover");
    for (float, quantized) in UNEVEN {
        for (allowed, remedy) in
            [("ranges", "balance"), ("16-bit", "sixteen_bit"), ("float", "float")]
        {
            let flags = format!("--allow {allowed} --max-drop 2% --output fixed");
            let (outcome, found) = recover(&scratch, float, quantized, &flags);
            outcome.exits(0).prints("Recovered: on 100 held-out cases");
            assert!(remedies(&found).contains(&remedy), "{allowed}: {:?}", remedies(&found));
            let (before, after) =
                (correct(&scratch, &found, quantized, ""), correct(&scratch, &found, "fixed", ""));
            assert!(before < 85 && after >= 94, "{quantized}, {allowed}: {before} to {after}");
            assert_eq!(
                [&found["steps"][0]["correct"], &last_step(&found)["correct"]],
                [before, after]
            );
            assert_eq!(last_step(&found)["bytes"], scratch.bytes("fixed").len());
            assert!(
                found["ranking"][0]["name"].as_str().unwrap().contains("elu"),
                "{}",
                found["ranking"]
            );

            scratch.run("inspect fixed --json i.json").exits(0);
            let work = &scratch.json("i.json")["workload"];
            let count = |key: &str| work[key].as_f64().unwrap();
            let share = count("integer_multiply_accumulates") / count("multiply_accumulates");
            assert!(allowed == "16-bit" || last_step(&found)["integer_share"] == share, "{share}");
            assert_eq!(
                allowed == "ranges",
                share == 1.0 && last_step(&found)["sixteen_bit_share"] == 0.0
            );
        }
    }
}

#[test]
fn the_cheapest_remedy_that_fits_the_fault_is_taken() {
    let scratch = Scratch::with_fixtures("recover");
    for (float, quantized, remedy) in [
        ("fixtures/constant-channel.onnx", "fixtures/constant-channel-qdq.onnx", "rescaled_biases"),
        ("fixtures/uneven.onnx", "fixtures/uneven-per-tensor.onnx", "weights"),
        ("testdata/digits.onnx", &format!("{CALIBRATED}/dots-qoperator.onnx"), "ranges"),
        ("testdata/digits-float.tflite", "fixtures/../compare/clipped.tflite", "ranges"),
    ] {
        let (outcome, found) = recover(&scratch, float, quantized, "--max-drop 2%");
        outcome.exits(0).prints("100.00% of the arithmetic is in integers");
        assert_eq!(remedies(&found)[0], remedy, "{quantized}");
    }
    let dim = format!("{CALIBRATED}/dim.tflite");
    recover(&scratch, "testdata/digits-float.tflite", &dim, "")
        .0
        .prints("'image' is now int8, with scale 0.0039");
}

#[test]
fn a_sound_model_is_left_as_it_is() {
    let scratch = Scratch::with_fixtures("recover");
    let (float, int8) = ("testdata/digits-float.tflite", "testdata/digits-int8.tflite");
    recover(&scratch, float, int8, "--output same").0.exits(0).prints("No change is needed");
    assert_eq!(scratch.bytes("same"), scratch.bytes(int8));
}

#[test]
fn the_search_does_not_see_the_held_out_cases() {
    let scratch = Scratch::with_fixtures("recover");
    let command = "recover fixtures/table.onnx fixtures/table-qdq.onnx --json r.json -d";
    scratch.run(&format!("{command} fixtures/table.csv --output one")).exits(0);
    let held_out = scratch.json("r.json")["held_out"].take();
    let rows = scratch.text("fixtures/table.csv");
    let rows = rows.lines().zip(-1..).map(|(row, id): (_, i64)| {
        match held_out.as_array().unwrap().contains(&id.into()) {
            true => format!("90000{row}\n"),
            false => format!("{row}\n"),
        }
    });
    scratch.write("other.csv", rows.collect::<String>());
    scratch.run(&format!("{command} other.csv --output other --jobs 1"));
    assert_eq!(scratch.bytes("one"), scratch.bytes("other"));
}

#[test]
fn a_limit_that_is_missed_fails_with_the_best_model() {
    let scratch = Scratch::with_fixtures("recover");
    let table = "recover fixtures/table.onnx fixtures/table-qdq.onnx -d fixtures/table.csv";
    let outcome =
        scratch.run(&format!("{table} --allow ranges --output best --html r.html --json r.json"));
    outcome.exits(1).prints("Not recovered").prints("FAIL max-drop").prints("allow them");
    scratch.run("inspect best").exits(0);
    scratch.run("report r.json --output again.html").exits(0);
    for page in ["r.html", "again.html"].map(|name| scratch.text(name)) {
        assert!(
            page.contains("Accuracy against cost")
                && page.contains("<svg")
                && page.contains("FAIL")
        );
    }
}

#[test]
fn without_labels_the_limit_is_on_agreement() {
    let scratch = Scratch::with_fixtures("recover");
    let (float, quantized) = UNEVEN[0];
    scratch.run(&format!("run {float} {DIGITS} --save-inputs x.npy")).exits(0);
    let outcome = scratch.run(&format!("recover {float} {quantized} -d x.npy --max-drop 3%"));
    outcome
        .exits(0)
        .prints("agreement with the float model goes from")
        .prints("PASS min-agreement");
}

#[test]
fn what_cannot_be_done_is_refused_and_no_file_is_lost() {
    let scratch = Scratch::with_fixtures("recover");
    let (float, quantized) = UNEVEN[0];
    scratch.write("mine.onnx", scratch.bytes(quantized));
    for (arguments, message) in [
        (format!("{float} mine.onnx --output mine.onnx"), "mine.onnx"),
        (format!("{float} {quantized} --output mine.onnx"), "would be lost"),
        (format!("{quantized} {float}"), "give the float model first"),
        (format!("{float} {quantized} --sample 10"), "too few"),
        (format!("{float} {quantized} --max-drop 1"), "write 1%"),
        (format!("{float} {quantized} --allow 4-bit"), "16-bit"),
    ] {
        scratch.run(&format!("recover {arguments} {DIGITS}")).exits(2).logs(message);
    }
    assert_eq!(scratch.bytes("mine.onnx"), scratch.bytes(quantized));
}

#[test]
#[ignore = "needs LiteRT, ONNX Runtime and the quantizers"]
fn the_real_runtimes_run_the_model_and_the_real_quantizers_keep_the_recipes_promise() {
    let python =
        std::env::var("BOARDCHECK_QUANTIZERS_PYTHON").expect("set it, as CONTRIBUTING.md says");
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("scripts/follow_recipe.py");
    for ((float, quantized), runtime) in UNEVEN.into_iter().zip(["-c onnxruntime", "-c litert"]) {
        let scratch = Scratch::with_fixtures("recover");
        scratch.run(&format!("run {float} {DIGITS} --save-inputs x.npy")).exits(0);
        for allowed in ["ranges", "16-bit", "ranges,float"] {
            let flags =
                format!("--allow {allowed} --max-drop 2% --output fixed --recipe recipe.json");
            let (outcome, found) = recover(&scratch, float, quantized, &flags);
            assert_eq!(outcome.stdout.contains("cannot express balanced"), allowed != "16-bit");
            let mut follow = Command::new(&python);
            follow.arg(&script).args(["recipe.json", float, "x.npy", "followed"]);
            Outcome::of(follow.current_dir(scratch.path(""))).exits(0);
            for (model, figures) in [("fixed", last_step(&found)), ("followed", &found["recipe"])] {
                let (promised, real) = (
                    figures["correct"].as_i64().unwrap(),
                    correct(&scratch, &found, model, runtime),
                );
                assert!(
                    (promised - real).abs() <= 2,
                    "{quantized}, {allowed}, {model}: {real} for {promised}"
                );
                assert!(real > found["steps"][0]["correct"].as_i64().unwrap() + 4);
            }
        }
    }
}

#[test]
fn copies_are_no_further_cases_and_the_float_model_comes_first() {
    let (scratch, (float, quantized)) = (Scratch::with_fixtures("recover"), UNEVEN[0]);
    let image = scratch.bytes("testdata/digits/9/1662.png");
    (0..40).for_each(|copy| scratch.write(&format!("copies/9/{copy}.png"), &image));
    let copies = format!("recover {float} {quantized} -d copies --normalize unit");
    scratch.run(&copies).exits(2).logs("1 distinct ones are too few");
    scratch.run(&format!("recover {quantized} {quantized} {DIGITS}")).exits(2).logs("is quantized");
}
