//! `compare --layers` on models that the real converters calibrated well and badly.

use serde_json::Value;

use crate::scratch::Scratch;
use crate::support::Outcome;

const ONNX: &str = "testdata/digits.onnx";
const TFLITE: &str = "testdata/digits-float.tflite";

fn layers(a: &str, b: &str, flags: &str) -> (Outcome, Value) {
    let scratch = Scratch::with_fixtures("compare/calibrated");
    let command =
        format!("compare {a} {b} -d testdata/digits -i 40 --layers --json c.json {flags}");
    (scratch.run(&command).exits(0), scratch.json("c.json")["layers"].take())
}

#[test]
fn bad_calibration_is_named_as_too_narrow_or_too_wide() {
    for (calibration, fault) in [
        ("unscaled", "too wide"),
        ("outlier", "too wide"),
        ("dim", "too narrow"),
        ("dots", "too narrow"),
    ] {
        for (float, form) in [(ONNX, "-qdq.onnx"), (TFLITE, ".tflite")] {
            let model = format!("fixtures/{calibration}{form}");
            let (outcome, found) = layers(float, &model, "--normalize unit");
            let outcome =
                outcome.prints(&format!("its range is {fault}")).prints("It is calibrated for ");
            assert!(!outcome.stdout.contains("preprocessing"), "{}", outcome.stdout);
            let pair = &found["pairs"][found["damage"]["pair"].as_u64().unwrap() as usize];
            assert_eq!(pair["calibration"]["fit"], fault.replace(' ', "_"), "{model}");
            let level = |when: usize| found["proof"]["sqnr_db"][when].as_f64().unwrap();
            assert!(level(1) > level(0) + 6.0, "{model}: {}", outcome.stdout);
        }
    }
    layers(ONNX, "fixtures/dots-qoperator.onnx", "").0.prints("its range is too narrow");
    layers("fixtures/dots.tflite", TFLITE, "").0.prints("its range is too narrow");
}

#[test]
fn sound_calibration_is_not_blamed_and_the_weakest_layer_is_the_weakest() {
    for model in ["sound-qdq.onnx", "sound-qoperator.onnx", "sound.tflite"] {
        let (outcome, found) = layers(ONNX, &format!("fixtures/{model}"), "");
        assert!(!outcome.prints("No layer does lasting damage").stdout.contains("too "), "{model}");
        let level = |pair: &Value| pair["sqnr_db"].as_f64().unwrap_or(f64::MAX);
        let pairs = found["pairs"].as_array().unwrap();
        let weakest = &pairs[found["weakest"].as_u64().unwrap() as usize];
        assert!(pairs.iter().all(|pair| level(pair) >= level(weakest)));
    }
}

#[test]
fn a_layers_own_error_and_its_cost_are_those_of_onnx_runtime() {
    let expected = Scratch::with_fixtures("compare/calibrated").json("fixtures/second-layer.json");
    for name in ["sound", "dots"] {
        let (outcome, found) = layers(ONNX, &format!("fixtures/{name}-qdq.onnx"), "");
        outcome.prints("What each part alone does");
        let pair = found["pairs"]
            .as_array()
            .unwrap()
            .iter()
            .find(|pair| pair["a"]["name"] == "relu2")
            .unwrap();
        let figures = [
            &pair["own"]["sqnr_db"],
            &pair["at_output"]["sqnr_db"],
            &pair["calibration"]["reached"][1],
        ];
        for (figure, key) in figures.into_iter().zip(["own", "at_output", "highest"]) {
            let error = figure.as_f64().unwrap() - expected[name][key].as_f64().unwrap();
            assert!(error.abs() < 0.05, "{name}, {key}: {figure}");
        }
    }
}

#[test]
fn a_layer_that_only_inherits_damage_has_little_of_its_own() {
    let (_, found) = layers(TFLITE, "fixtures/../wrong-weights.tflite", "");
    let level = |pair: usize, part: &str| found["pairs"][pair][part]["sqnr_db"].as_f64().unwrap();
    assert!(found["pairs"][4]["sqnr_db"].as_f64().unwrap() < 10.0);
    assert!(level(2, "own") < 10.0 && level(4, "own") > 30.0, "{found}");
    assert!(
        [1, 4].into_iter().all(|other| level(2, "at_output") + 20.0 < level(other, "at_output"))
    );
}

#[test]
fn models_with_other_weights_differ_from_the_start() {
    for a in [TFLITE, "fixtures/sound.tflite"] {
        layers(a, "fixtures/tuned.tflite", "").0.prints("differ from the start, at 'conv1");
    }
}

#[test]
fn without_a_flag_the_float_model_refutes_a_wrong_input_range() {
    for (float, model, fault, training) in [
        (ONNX, "outlier-qdq.onnx", "too wide", "unit"),
        (TFLITE, "outlier.tflite", "too wide", "unit"),
        (ONNX, "dim-qdq.onnx", "too narrow", "unit"),
        (TFLITE, "dim.tflite", "too narrow", "unit"),
        ("fixtures/takes-bytes.onnx", "takes-bytes-saw-unit.onnx", "too narrow", "none"),
    ] {
        let model = format!("fixtures/{model}");
        let scratch = Scratch::with_fixtures("compare/calibrated");
        let stopped =
            scratch.run(&format!("compare {float} {model} -d testdata/digits --layers")).exits(2);
        stopped.logs(&format!("with --normalize {training}")).logs("is at fault");
        layers(float, &model, &format!("--normalize {training}"))
            .0
            .prints(&format!("its range is {fault}"));
    }
    layers("fixtures/dim.tflite", TFLITE, "--normalize unit").0.prints("its range is too narrow");
}

#[test]
fn a_model_that_was_trained_on_another_range_is_not_blamed_for_it() {
    for (name, scaling) in [("bytes", "--normalize none"), ("shifted", "--mean 127.5 --std 0.255")]
    {
        let [float, int8] = ["", "-qdq"].map(|form| format!("fixtures/takes-{name}{form}.onnx"));
        let (outcome, found) = layers(&float, &int8, "");
        outcome.prints("No layer does lasting damage").prints("on which the input was calibrated");
        let level = |layers: &Value| layers["pairs"][2]["sqnr_db"].as_f64().unwrap();
        assert!((level(&found) - level(&layers(&float, &int8, scaling).1)).abs() < 3.0, "{name}");
    }
}

/// The digit classifier is as accurate on 0 to 255 as on the 0 to 1 that it was trained on.
#[test]
fn a_range_that_may_be_the_fault_passes_no_gate() {
    let (outcome, _) = layers(ONNX, "fixtures/unscaled-qdq.onnx", "--normalize unit");
    outcome.prints("its range is too wide").prints("It is calibrated for 0 to 255");

    let scratch = Scratch::with_fixtures("compare/calibrated");
    for pair in
        [format!("{ONNX} fixtures/unscaled-qdq.onnx"), format!("{TFLITE} fixtures/unscaled.tflite")]
    {
        for flags in ["-i 3", "--max-drop 5%", "--layers"] {
            let stopped =
                scratch.run(&format!("compare {pair} -d testdata/digits {flags}")).exits(2);
            stopped
                .logs("--normalize unit as with the assumed --normalize none")
                .logs("is at fault");
        }
    }
    // The same digits, half as bright, with a model that was calibrated on those as bytes.
    for file in std::fs::read_dir(scratch.path("testdata/digits")).unwrap().flatten() {
        let first = file.path().read_dir().unwrap().flatten().map(|file| file.path()).min();
        let mut pixels = image::open(first.unwrap()).unwrap().into_luma8().into_raw();
        pixels.iter_mut().for_each(|pixel| *pixel /= 2);
        let name = format!("dark/{}.pgm", file.file_name().display());
        scratch.write(&name, [&b"P5 8 8 255\n"[..], &pixels].concat());
    }
    let dark =
        format!("compare {ONNX} fixtures/dark-unscaled-qdq.onnx -d dark --min-agreement 0.9");
    scratch.run(&dark).exits(2).logs("--normalize unit as with the assumed --normalize none");
}

#[test]
fn a_suite_does_not_pass_on_a_range_that_its_reference_doubts() {
    let scratch = Scratch::with_fixtures("compare/calibrated");
    for model in ["unscaled-qdq.onnx", "outlier.tflite"] {
        let test = format!(
            "[[test]]\nmodel = 'fixtures/{model}'\nreference = '{ONNX}'\n\
             data = 'testdata/digits'\nmax-drop = 0.02\n"
        );
        scratch.write("suite.toml", &test);
        scratch.run("check suite.toml").exits(2).logs("'normalize' unit");
        scratch.write("suite.toml", test + "normalize = 'unit'\nreference-normalize = 'unit'");
        scratch.run("check suite.toml").exits(1);
    }
}

#[test]
fn an_unusual_range_that_nothing_confirms_is_not_tested_against_itself() {
    let scratch = Scratch::with_fixtures("compare/calibrated");
    scratch.write_image("white.pgm", &[255]);
    for (float, form) in [(ONNX, "-qdq.onnx"), (TFLITE, ".tflite")] {
        let command = format!("compare {float} fixtures/dim{form} -d white.pgm --layers");
        scratch.run(&command).exits(2).logs("--normalize unit").logs("is at fault");
    }
}
