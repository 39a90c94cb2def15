//! Every command takes one way to its verdict, and judges what the user thinks it does.

use std::collections::BTreeSet;

use boardcheck::Evaluation;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::data::npy;
use crate::scratch::Scratch;
use crate::support::Outcome;

const FLOAT: &str = "testdata/digits-float.tflite";
const INT8: &str = "testdata/digits-int8.tflite";
const DIGITS: &str = "-d testdata/digits";

fn calibrated() -> Scratch {
    Scratch::with_fixtures("compare/calibrated")
}

/// Each check's name and result.
fn verdicts(checks: &Value) -> BTreeSet<(String, bool)> {
    let verdict = |check: &Value| (check["name"].as_str().unwrap().into(), check["passed"] == true);
    checks.as_array().unwrap().iter().map(verdict).collect()
}

fn status(passed: bool) -> Option<i32> {
    Some(i32::from(!passed))
}

#[test]
fn run_compare_check_and_the_library_give_one_verdict() {
    let scratch = calibrated();
    let models = [
        FLOAT,
        INT8,
        "testdata/digits.onnx",
        "fixtures/dim.tflite",
        "fixtures/unscaled.tflite",
        "fixtures/outlier.tflite",
        "fixtures/sound-qdq.onnx",
        "fixtures/takes-bytes.onnx",
    ];
    let mut random = fastrand::Rng::with_seed(24);
    let mut seen = BTreeSet::new();
    for _ in 0..24 {
        let [a, b] = [3, models.len()].map(|count| models[random.usize(..count)]);
        let mut pick = |key: &'static str, values: &[&'static str]| {
            values.get(random.usize(..=values.len())).map(|value| (key, *value))
        };
        let options = [
            pick("normalize", &["unit", "signed"]),
            pick("sample", &["30", "70"]),
            pick("crop", &["0.9"]),
            pick("confidence", &["0.6"]),
        ];
        let own = [pick("min-accuracy", &["0.5", "0.9", "0.99"]), pick("min-recall", &["0.6"])];
        let change = [
            pick("max-drop", &["0.01", "0.3"]).or(Some(("min-agreement", "0.9"))),
            pick("max-score-error", &["0.5"]),
        ];
        let words = |groups: &[&[Option<(&str, &str)>]]| {
            groups
                .concat()
                .into_iter()
                .flatten()
                .map(|(key, value)| format!("--{key}={value}"))
                .collect_vec()
        };
        let check = |reference: &str, groups: &[&[Option<(&str, &str)>]]| {
            let keys = groups
                .concat()
                .into_iter()
                .flatten()
                .map(|(key, value)| format!("{key} = '{value}'\n"))
                .join("");
            scratch.write(
                "s.toml",
                format!("[[test]]\nmodel = '{b}'\ndata = 'testdata/digits'\n{reference}\n{keys}"),
            );
            scratch.run("check s.toml --json s.json").status
        };
        let library = |model: &str, groups: &[&[Option<(&str, &str)>]]| {
            let evaluation = Evaluation::new(scratch.path(model), scratch.path("testdata/digits"));
            groups
                .concat()
                .into_iter()
                .flatten()
                .fold(evaluation, |all, (key, value)| all.option(key, value))
                .run()
        };
        let of_suite = || verdicts(&scratch.json("s.json")["tests"][0]["checks"]);
        let case = format!("{a} {b} {:?}", words(&[&options, &own, &change]));

        let run = scratch
            .run(&format!("run {b} {DIGITS} {} --json r.json", words(&[&options, &own]).join(" ")))
            .status;
        let results = library(b, &[&options, &own]);
        assert_eq!(
            run,
            results.as_ref().map_or(Some(2), |results| status(results.passed())),
            "{case}"
        );
        // A suite also fails a model that guesses, where no gate says what is enough.
        if own.iter().any(Option::is_some) {
            assert_eq!(run, check("", &[&options, &own]), "{case}");
            assert!(
                run == Some(2) || verdicts(&scratch.json("r.json")["checks"]) == of_suite(),
                "{case}"
            );
        }

        let flags = words(&[&options, &own, &change]).join(" ");
        let compared =
            scratch.run(&format!("compare {a} {b} {DIGITS} {flags} --json c.json")).status;
        assert_eq!(
            compared,
            check(&format!("reference = '{a}'"), &[&options, &own, &change]),
            "{case}"
        );
        assert!(
            compared == Some(2) || verdicts(&scratch.json("c.json")["checks"]) == of_suite(),
            "{case}"
        );
        // The library runs each model alone, so the flags must say what both get.
        if options[0].is_some() {
            let [a, b] = [a, b].map(|model| library(model, &[&options]).unwrap());
            let gates = words(&[&options[3..], &own, &change]);
            let comparison = a.compare(&b, &gates.iter().map(String::as_str).collect_vec());
            assert_eq!(compared, status(comparison.unwrap().passed()), "{case}");
        }
        seen.extend([(false, run), (true, compared)]);
    }
    assert_eq!(seen.len(), 6, "some exit status never occurred: {seen:?}");
}

#[test]
fn an_assumption_that_another_beats_stops_the_job_and_names_the_flag() {
    let scratch = calibrated();
    let run = format!("run fixtures/takes-bytes.onnx {DIGITS} --json r.json");
    for cases in ["", "-i 2", "--shard 3/7"] {
        let stopped = scratch.run(&format!("{run} {cases}")).exits(2).logs("give --normalize none");
        assert!(stopped.stdout.is_empty() && !scratch.path("r.json").exists());
    }
    scratch.run(&format!("{run} --normalize none --min-accuracy 90%")).exits(0);
}

#[test]
fn every_choice_is_recorded_with_its_origin() {
    let scratch = calibrated();
    let origins = |header: &Value| -> Value {
        let origin = |setting| {
            header["choices"]
                .as_array()
                .unwrap()
                .iter()
                .find(|choice| choice["setting"] == setting)
                .unwrap()["origin"]
                .clone()
        };
        json!(["normalize", "crop", "resampler", "layout"].map(origin))
    };
    scratch
        .run(&format!("run {FLOAT} {DIGITS} --crop 0.9 --json a.json"))
        .exits(0)
        .prints("no other is clearly more accurate");
    assert_eq!(origins(&scratch.json("a.json")), json!(["assumed", "flag", "assumed", "model"]));
    scratch.run(&format!("compare a.json {INT8} --json c.json")).exits(0);
    assert_eq!(
        origins(&scratch.json("c.json")["b"]),
        json!(["reference", "reference", "reference", "model"])
    );
}

#[test]
fn records_that_got_other_values_unasked_are_not_compared() {
    let scratch = calibrated();
    scratch.run(&format!("run {FLOAT} {DIGITS} --json float.json")).exits(0);
    scratch.run(&format!("run fixtures/unscaled.tflite {DIGITS} --json unscaled.json")).exits(0);
    scratch.run("compare float.json unscaled.json --max-drop 5%").exits(2).logs("only assumed");
    scratch.run("compare float.json fixtures/unscaled.tflite --max-drop 5%").exits(1);
    scratch
        .run(&format!("compare unscaled.json {FLOAT} --max-drop 5%"))
        .exits(2)
        .logs("is at fault");
    scratch
        .run(&format!("compare {INT8} fixtures/unscaled.tflite {DIGITS} --max-drop 5%"))
        .exits(2)
        .logs("does not suit");
}

#[test]
fn a_broken_model_is_not_blamed_on_the_normalization() {
    let scratch = Scratch::new();
    let mut model = <tract_onnx::pb::ModelProto as prost::Message>::decode(
        &scratch.bytes("testdata/digits.onnx")[..],
    )
    .unwrap();
    let initializers = &mut model.graph.as_mut().unwrap().initializer;
    let biases = initializers.iter_mut().find(|tensor| tensor.dims == [10]).unwrap();
    biases.raw_data[..4].copy_from_slice(&1e9_f32.to_le_bytes());
    scratch.write("collapsed.onnx", prost::Message::encode_to_vec(&model));
    let compared = scratch.run(&format!("compare {FLOAT} collapsed.onnx {DIGITS}")).exits(0);
    compared.prints("Worse: top-1 accuracy goes from 96.00% to 10.00%");
}

#[test]
fn edited_images_are_judged_by_a_comparison_as_by_a_baseline() {
    let scratch = Scratch::new();
    let files =
        walkdir::WalkDir::new(scratch.path("testdata/digits")).sort_by_file_name().into_iter();
    let files =
        files.map(|entry| entry.unwrap().into_path()).filter(|path| path.is_file()).collect_vec();
    let save = |invert_every: usize| {
        for (place, file) in (1..).zip(&files) {
            let mut pixels = image::open(file).unwrap().into_luma8().into_raw();
            pixels
                .iter_mut()
                .filter(|_| place % invert_every == 0)
                .for_each(|pixel| *pixel = !*pixel);
            let class = file.parent().unwrap().file_name().unwrap().display();
            scratch.write(
                &format!("data/{class}/{place}.pgm"),
                [&b"P5 8 8 255\n"[..], &pixels].concat(),
            );
        }
    };
    save(usize::MAX);
    scratch.write(
        "s.toml",
        format!("[[test]]\nmodel = '{INT8}'\ndata = 'data'\nbaseline = 'base.json'"),
    );
    scratch.run("check s.toml --accept").exits(0);
    scratch.run(&format!("run {INT8} -d data --json a.json")).exits(0);
    save(10);
    let headline =
        |text: String| text.lines().find(|line| line.starts_with("Worse")).map(String::from);
    let against_baseline =
        scratch.run(&format!("run {INT8} -d data --baseline base.json --json b.json")).exits(1);
    let compared = scratch
        .run("compare a.json b.json --exact --max-drop 0")
        .exits(1)
        .prints("FAIL max-drop")
        .prints("FAIL exact");
    assert_eq!(headline(compared.stdout).unwrap(), headline(against_baseline.stdout).unwrap());

    scratch.run("check s.toml --accept").exits(1).prints("--accept-worse");
    scratch.run("check s.toml").exits(1);
    scratch.run("check s.toml --accept --accept-worse").exits(0);
    scratch.run("check s.toml").exits(0);
}

#[test]
fn a_gate_on_the_first_cases_of_sorted_data_stops_and_a_sample_holds_every_class() {
    let scratch = Scratch::new();
    scratch
        .run(&format!("run {INT8} {DIGITS} -i 20 --min-accuracy 99%"))
        .exits(2)
        .logs("--sample 20");
    scratch
        .run(&format!("compare {FLOAT} {INT8} {DIGITS} -i 20 --max-drop 1%"))
        .exits(2)
        .logs("--sample 20");
    scratch
        .run(&format!("run {INT8} {DIGITS} --sample 20 --min-recall 0.5 --json a.json"))
        .exits(0);
    let labels = scratch.cases("a.json").iter().counts_by(|case| case["label"].as_u64().unwrap());
    assert_eq!(labels, (0..10).map(|class| (class, 2)).collect());
    scratch.run(&format!("run {INT8} {DIGITS} --json all.json")).exits(0);
    scratch.run("compare all.json a.json --sample 20 --exact").exits(0);
}

#[test]
fn a_gate_on_size_leaves_the_check_for_guessing_on() {
    let scratch = Scratch::new();
    let test = format!(
        "[[test]]\nmodel = '{INT8}'\ndata = 'testdata/digits'\nmean = 250\nstd = 255\nmax-model-kb = 100"
    );
    scratch.write("s.toml", test);
    scratch.run("check s.toml").exits(1).prints("near chance");
}

#[test]
fn a_single_score_is_read_alike_whichever_cases_are_chosen() {
    let scratch = Scratch::new();
    let run = |scores: &[f32], flags: &str| {
        let text =
            format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, 1)}}\n", scores.len());
        scratch.write(
            "s.npy",
            [
                b"\x93NUMPY\x01\x00",
                &(text.len() as u16).to_le_bytes()[..],
                text.as_bytes(),
                bytemuck::cast_slice(scores),
            ]
            .concat(),
        );
        let label = |&score: &f32| if scores.len() < 20 || score > 0.5 { "1\n" } else { "0\n" };
        scratch.write("l.txt", scores.iter().map(label).collect::<String>());
        scratch.run(&format!("run s.npy -d s.npy -l l.txt --require-correct {flags}"))
    };
    let low = [0.02, 0.1, 0.3, -0.004, 0.2, 0.02, 0.1, 0.3];
    for cases in ["", "-i 2"] {
        run(&low, cases).exits(2).logs("--score-kind");
        run(&low, &format!("{cases} --score-kind probabilities")).exits(1);
        // One value far on tells what the first ones are.
        run(&[&low[..], &[0.9]].concat(), cases).exits(1);
        run(&[&low.map(f32::abs)[..], &[4.0]].concat(), cases).exits(0);
    }
    // A regression on 0 and 1, which the labels tell from logits.
    let overshooting = [-0.2, 0.1, 0.2, 0.3, 0.8, 1.2].repeat(10);
    run(&overshooting, "").exits(2).logs("--score-kind");
    run(&overshooting, "--score-kind probabilities").exits(0);
}

/// Runs a device's `scores`, which are `width` to a case.
fn run_scores(scratch: &Scratch, scores: &[f32], width: usize, flags: &str) -> Outcome {
    let shape = format!("{}, {width}", scores.len() / width);
    scratch.write("s.npy", npy("<f4", &shape, bytemuck::cast_slice(scores)));
    scratch.run(&format!("run s.npy -d s.npy {flags}"))
}

#[test]
fn a_single_score_on_another_scale_is_no_logit_and_a_broken_logit_fails() {
    let scratch = Scratch::new();
    // Even classes, and a rare second one at the end of the data.
    for positives in [300, 12] {
        let logit = |case: usize| {
            let size = 0.3 + (case % 37) as f32 / 9.0;
            if case < 600 - positives { -size } else { size }
        };
        scratch.write("l.txt", (0..600).map(|case| u8::from(logit(case) > 0.0)).join("\n"));
        let run = |score: &dyn Fn(f32) -> f32, flags: &str| {
            let scores = (0..600).map(|case| score(logit(case))).collect_vec();
            run_scores(&scratch, &scores, 1, &format!("-l l.txt --require-correct {flags}"))
        };
        let sigmoid = |logit: f32| 1.0 / (1.0 + (-logit).exp());
        run(&|logit| logit, "").exits(0);
        run(&|logit| logit.max(0.0), "").exits(0);
        run(&|logit| sigmoid(logit) * 100.0, "").exits(2).logs("probabilities times 100 ");
        run(&|logit| (sigmoid(logit) * 255.0).round(), "").exits(2).logs("times 255");
        run(&|logit| sigmoid(logit).ln(), "").exits(2).logs("logarithms");
        run(&|logit| sigmoid(logit).ln(), "--score-kind logits").exits(1);
        for bias in [-1e9, -20.0, 8.0, 20.0, 100.0, 1e9] {
            run(&|logit| logit + bias, "").exits(1);
        }
        for constant in [-0.3, 2.0, 40.0, 70.0] {
            run(&|_| constant, "").exits(1);
        }
    }
}

#[test]
fn a_regression_is_no_logit_with_several_labels_or_with_none() {
    let scratch = Scratch::new();
    let estimates = [-0.2, 0.1, 0.2, 0.3, 0.8, 1.2, 0.7].repeat(20);
    let set = |case: &[f32]| (0..2).filter(|&class| case[class] > 0.5).join(",");
    let sets = estimates.chunks(2).map(|case| format!("[{}]\n", set(case)));
    scratch.write("l.txt", sets.collect::<String>());
    let labelled = "-l l.txt --multi-label --require-correct";
    run_scores(&scratch, &estimates, 2, labelled).exits(2).logs("--score-kind probabilities");
    run_scores(&scratch, &estimates, 2, &format!("{labelled} --score-kind probabilities")).exits(0);
    run_scores(&scratch, &estimates, 1, "").exits(2).logs("--score-kind probabilities");

    let logits = estimates.iter().map(|estimate| estimate - 0.5).collect_vec();
    run_scores(&scratch, &logits, 2, labelled).exits(0);
    run_scores(&scratch, &logits, 1, "").exits(0).logs("read as a logit");
    run_scores(&scratch, &[-0.2, 0.3].repeat(70), 2, labelled).exits(1);
}

#[test]
fn a_comparison_makes_the_checks_that_are_always_on() {
    let scratch = Scratch::new();
    scratch.write_table("t.csv", &["1,2,3,2", "3,2,1,0"]);
    let model = "models/labels-the-lowest.onnx";
    scratch
        .run(&format!("compare {model} {model} -d t.csv --exact"))
        .exits(1)
        .prints("FAIL label-output: B:");
}

#[test]
fn copies_of_a_case_give_no_confidence() {
    let scratch = Scratch::new();
    for copy in 0..60 {
        scratch.write(&format!("data/3/{copy}.png"), scratch.bytes("testdata/digits/3/1727.png"));
    }
    let outcome = scratch.run(&format!("run {INT8} -d data --min-accuracy 1% --confidence 0.95"));
    outcome.exits(1).prints("59 of 60 cases are copies");
}

#[test]
fn the_short_help_fits_one_screen() {
    let scratch = Scratch::new();
    for command in [
        "run",
        "compare",
        "recover",
        "verify",
        "diagnose",
        "bench",
        "inspect",
        "check",
        "merge",
        "report",
        "armnn-test",
        "info",
    ] {
        let [short, long] =
            ["-h", "--help"].map(|flag| scratch.run(&format!("{command} {flag}")).exits(0).stdout);
        assert!(short.lines().count() <= 40, "{short}");
        assert!(long.contains("Example") && long.len() >= short.len(), "{long}");
    }
}

#[test]
fn a_gate_does_not_pass_on_data_that_has_lost_a_class() {
    let scratch = Scratch::new();
    let digits = walkdir::WalkDir::new(scratch.path("testdata/digits")).min_depth(2);
    for file in digits.into_iter().map(|entry| entry.unwrap().into_path()) {
        let name = file.strip_prefix(scratch.path("testdata/digits")).unwrap();
        scratch.write(&format!("data/{}", name.display()), std::fs::read(&file).unwrap());
    }
    scratch.run(&format!("run {INT8} -d data --json a.json")).exits(0);
    std::fs::remove_dir_all(scratch.path("data/9")).unwrap();
    let compare = format!("compare a.json {INT8} --exact --max-drop 0");
    scratch.run(&compare).exits(2).logs("20 of A's are gone");
    scratch.run(&format!("{compare} --max-skipped 20")).exits(0);
}

#[test]
fn a_suite_judges_the_scores_that_stand_for_its_model() {
    let scratch = Scratch::new();
    for (scores, flags, status) in [("right.npy", "", 0), ("wrong.npy", "--normalize signed", 1)] {
        scratch.run(&format!("run {INT8} {DIGITS} {flags} --save-outputs saved.npy")).exits(0);
        // A device's scores do not say what they were made for.
        scratch.write(scores, scratch.bytes("saved.npy"));
        let keys = format!("model = '{scores}'\nreference = '{INT8}'\nexact = true");
        scratch.write("s.toml", format!("[[test]]\ndata = 'testdata/digits'\n{keys}"));
        scratch.run("check s.toml").exits(status).prints("scores:");
        scratch.run(&format!("compare {INT8} {scores} {DIGITS} --exact")).exits(status);
    }
}

#[test]
fn a_case_that_only_one_side_holds_must_have_finite_scores_too() {
    let scratch = Scratch::new();
    let rows = ["1,2,3,2", "3,2,1,0", "1,3,2,1", "-1,2,3,2"];
    for (side, count, status) in [("a", 3, 0), ("b", 4, 1)] {
        scratch.write_table("t.csv", &rows[..count]);
        scratch.run(&format!("run models/log.onnx -d t.csv --json {side}.json")).exits(status);
    }
    scratch.run("compare a.json b.json --max-drop 0").exits(1).prints("FAIL finite-outputs: B:");
}

#[test]
fn an_assumption_that_decides_a_models_own_gate_stops_a_suite_as_a_comparison() {
    let scratch = calibrated();
    // So few cases that the flips alone do not show the range to matter.
    for class in 0..10 {
        let files = std::fs::read_dir(scratch.path(&format!("testdata/digits/{class}"))).unwrap();
        for (index, path) in files.map(|file| file.unwrap().path()).sorted().take(4).enumerate() {
            scratch.write(&format!("few/{class}/{index}.png"), std::fs::read(path).unwrap());
        }
    }
    for (limit, status) in [(0.1, 0), (0.9, 2)] {
        let compare = format!("compare {FLOAT} fixtures/dim.tflite -d few --min-accuracy {limit}");
        scratch.run(&compare).exits(status);
        let keys = format!("reference = '{FLOAT}'\ndata = 'few'\nmin-accuracy = {limit}");
        scratch.write("s.toml", format!("[[test]]\nmodel = 'fixtures/dim.tflite'\n{keys}"));
        scratch.run("check s.toml").exits(status);
    }
}

#[test]
fn a_record_that_assumed_other_values_is_no_reference_for_a_model() {
    let scratch = calibrated();
    scratch.run(&format!("run fixtures/unscaled.tflite {DIGITS} --json a.json")).exits(0);
    let compare = format!("compare a.json {FLOAT} --normalize unit --max-drop 5%");
    scratch.run(&compare).exits(2).logs("run A again");
    let keys =
        "reference = 'a.json'\ndata = 'testdata/digits'\nnormalize = 'unit'\nmax-drop = 0.05";
    scratch.write("s.toml", format!("[[test]]\nmodel = '{FLOAT}'\n{keys}"));
    scratch.run("check s.toml").exits(2);
}

#[test]
fn a_faulty_calibration_is_not_hidden_by_going_along_with_it() {
    let scratch = calibrated();
    let compare = |sides: &str| scratch.run(&format!("compare {sides} {DIGITS} --max-drop 5%"));
    let float_stated = |b| format!("{FLOAT} {b} --normalize-a unit");
    compare(&float_stated("fixtures/unscaled.tflite")).exits(2).logs("add --normalize-b");
    compare(&float_stated(INT8)).exits(0);
    compare(&format!("fixtures/dim.tflite {INT8}")).exits(2).logs("does not suit");
}

#[test]
fn edited_rows_of_a_renamed_table_are_judged() {
    let scratch = Scratch::new();
    for (side, last) in [("a", "1,3,2,1"), ("b", "1,2,4,1")] {
        scratch.write_table(&format!("{side}.csv"), &["1,2,3,2", "3,2,1,0", last]);
        scratch.run(&format!("run models/log.onnx -d {side}.csv --json {side}.json")).exits(0);
    }
    scratch.run("compare a.json b.json --min-agreement 1").exits(1).prints("FAIL min-agreement");
}

#[test]
fn one_row_that_pads_a_table_gives_no_confidence() {
    let scratch = Scratch::new();
    for (copies, status) in [(2, 0), (40, 1)] {
        let rows =
            (3..63).chain([3].repeat(copies)).map(|last| format!("1,2,{last},2")).collect_vec();
        scratch.write_table("t.csv", &rows.iter().map(String::as_str).collect_vec());
        scratch
            .run("run models/log.onnx -d t.csv --min-accuracy 0.5 --confidence 0.95")
            .exits(status);
    }
}

#[test]
fn a_model_that_has_come_to_ignore_its_input_is_not_accepted_without_labels_either() {
    let scratch = Scratch::new();
    let digits = walkdir::WalkDir::new(scratch.path("testdata/digits")).min_depth(2);
    for (place, file) in digits.sort_by_file_name().into_iter().step_by(20).enumerate() {
        scratch.write(&format!("data/x{place}.png"), std::fs::read(file.unwrap().path()).unwrap());
    }
    for (std, status) in [(255.0, 0), (1e9, 1)] {
        let keys = format!("data = 'data'\nvalidation-file = 'v.txt'\nstd = {std:?}");
        scratch.write("s.toml", format!("[[test]]\nmodel = '{INT8}'\n{keys}"));
        scratch.run("check s.toml --accept").exits(status);
    }
}
