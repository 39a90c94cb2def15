//! `diagnose --app-inputs`, on the dumps of `scripts/fixtures/inputs.py`.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::data::npy;
use crate::scratch::Scratch;
use crate::support::Outcome;

const INT8: &str = "fixtures/int8.onnx -d fixtures/photos --normalize unit";
const FLOAT: &str = "fixtures/float.onnx -d fixtures/photos --normalize imagenet";
const VALUES: usize = 28 * 20 * 3;

fn examine(scratch: &Scratch, job: &str, dumps: &str) -> Outcome {
    scratch.run(&format!("diagnose {job} --app-inputs {dumps} --json found.json"))
}

/// The aspects that are named as faults, or as harmless.
fn named(found: &Value, are_faults: bool) -> String {
    let explanations = found["explanations"].as_array().unwrap().iter();
    let all = explanations.flat_map(|one| one["differences"].as_array().unwrap());
    let chosen = all.filter(|one| one["is_fault"] == are_faults);
    chosen.map(|one| one["aspect"].as_str().unwrap()).sorted().dedup().join(" ")
}

/// The bytes of each case in an array for the int8 model.
fn tensors(scratch: &Scratch, name: &str) -> Vec<Vec<u8>> {
    let (_, values) = scratch.array::<i8>(&format!("fixtures/int8/{name}.npy"));
    values.chunks(VALUES).map(|case| case.iter().map(|&value| value as u8).collect()).collect()
}

#[test]
fn other_resamplers_decoders_and_roundings_pass() {
    let scratch = Scratch::with_fixtures("inputs");
    for (job, dumps, harmless, words) in [
        (INT8, "int8/same", "", "0 of 4 change"),
        (INT8, "int8/opencv", "resampler", "opencv-linear"),
        (INT8, "int8/lanczos4", "resampler", "PASS"),
        (INT8, "int8/two-steps", "resampler", "one that boardcheck lacks"),
        (INT8, "int8/decoder", "", "decoders"),
        (FLOAT, "float/halves", "", "Our tensors reproduce"),
    ] {
        examine(&scratch, job, &format!("fixtures/{dumps}.npy")).exits(0).prints(words);
        let found = scratch.json("found.json");
        assert_eq!([named(&found, true), named(&found, false)], ["", harmless], "{dumps}");
    }
}

#[test]
fn faults_are_named_alone_and_together() {
    let scratch = Scratch::with_fixtures("inputs");
    for (job, dumps, faults, words) in [
        (INT8, "int8/bgr", "channel-order", "--resampler opencv-linear --bgr"),
        (INT8, "int8/planar", "layout", "NCHW"),
        (INT8, "int8/limited", "range", "limited range"),
        (INT8, "int8/stretched", "range", "stretched to full range"),
        (INT8, "int8/unshifted", "shift", "top bit"),
        (INT8, "int8/sides", "size", "20x28"),
        (INT8, "int8/letterbox", "crop", "--letterbox 114"),
        (INT8, "int8/portraits", "orientation", "1 dump, such as that of 0/scene-b.jpg"),
        (INT8, "int8/three", "channel-order layout range", "FAIL"),
        (FLOAT, "float/signed", "normalization", "--normalize signed"),
        (FLOAT, "float/own-numbers", "normalization", "--mean 100,110,90 --std 70"),
        (FLOAT, "float/per-case", "normalization", "--normalize per-case"),
        (FLOAT, "float/cropped", "crop", "Our crop is only a default"),
    ] {
        examine(&scratch, job, &format!("fixtures/{dumps}.npy")).exits(1).prints(words);
        let found = scratch.json("found.json");
        assert_eq!((&found["verdict"], &*named(&found, true)), (&json!("different"), faults));
    }
    examine(&scratch, &format!("{FLOAT} --crop 0.8"), "fixtures/float/cropped.npy").exits(0);
}

#[test]
fn the_effect_on_predictions_is_measured() {
    let scratch = Scratch::with_fixtures("inputs");
    // The model gives the colour that prevails, and one scene is green.
    let outcome = examine(&scratch, INT8, "fixtures/int8/bgr.npy").prints("3 of 4 change");
    outcome.prints("100.00% on ours, 25.00% on the application's");
    let found = scratch.json("found.json");
    assert_eq!(
        (&found["kind"], &found["accuracy"]["lost"]),
        (&json!("input-comparison"), &json!(3))
    );
    assert_eq!(found["cases"][0]["application_prediction"], 2);
}

#[test]
fn what_no_change_reproduces_gets_no_name_and_fails() {
    let scratch = Scratch::with_fixtures("inputs");
    let mut rotated = tensors(&scratch, "opencv");
    rotated.rotate_left(1);
    scratch.write("rotated.npy", npy("|i1", "4, 20, 28, 3", &rotated.concat()));
    scratch.write("blank.npy", npy("|i1", "4, 20, 28, 3", &[0x80; 4 * VALUES]));
    for (dumps, words) in [
        ("fixtures/int8/gamma.npy", "mean error"),
        ("fixtures/int8/last-row.npy", "reproduces 4 dumps"),
        ("rotated.npy", "is a sound input for 0/scene-b.jpg"),
        ("blank.npy", "One value fills 4 dumps"),
    ] {
        examine(&scratch, INT8, dumps).exits(1).prints(words).prints("the cause is not known");
        assert_eq!(scratch.json("found.json")["explanations"], json!([]), "{dumps}");
    }
    let mut one_bad = tensors(&scratch, "opencv");
    one_bad[2][VALUES / 2..].fill(0);
    scratch.write("one-bad.npy", npy("|i1", "4, 20, 28, 3", &one_bad.concat()));
    examine(&scratch, INT8, "one-bad.npy").exits(1).prints("differ in 1 case,");
}

#[test]
fn dumps_are_read_in_every_form_and_never_replaced() {
    let scratch = Scratch::with_fixtures("inputs");
    for (number, (name, bytes)) in "abcd".chars().zip(tensors(&scratch, "opencv")).enumerate() {
        let reals = bytes.iter().flat_map(|byte| (f32::from(byte ^ 0x80) / 255.0).to_le_bytes());
        scratch.write(&format!("reals/in_{number}.bin"), reals.collect_vec());
        scratch.write(&format!("arrays/scene-{name}.npy"), npy("|i1", "1, 20, 28, 3", &bytes));
        scratch.write(&format!("raw/scene-{name}.jpg.raw"), bytes);
    }
    for dumps in
        ["raw", "arrays", "reals", "raw/scene-a.jpg.raw -i 1", "arrays/scene-c.npy --cases 2"]
    {
        examine(&scratch, INT8, dumps).exits(0).prints("opencv-linear");
    }
    scratch.run(&format!("run {INT8} --save-inputs ours/")).exits(0);
    examine(&scratch, INT8, "ours").exits(0).prints("byte for byte");
    scratch.run(&format!("diagnose {INT8} --app-inputs raw --json raw/scene-a.jpg.raw")).exits(2);
    scratch.write("raw/scene-b.jpg.raw", [0; VALUES / 3 * 4]);
    examine(&scratch, INT8, "raw").exits(2).logs("scene-b.jpg.raw").logs("2240 bytes");
    std::fs::remove_file(scratch.path("raw/scene-b.jpg.raw")).unwrap();
    examine(&scratch, INT8, "raw").exits(2).logs("no file is named after 0/scene-b.jpg");
    examine(&scratch, FLOAT, "fixtures/int8/same.npy").exits(2).logs("768 values");
}

#[test]
fn an_application_that_forgets_the_scaler_is_found() {
    let scratch = Scratch::new();
    scratch.write_table("rows.csv", &["11,20,30,0", "10,24,30,1"]);
    let dump = |values: [f32; 6]| {
        scratch.write("x.npy", npy("<f4", "2, 3", &values.map(f32::to_le_bytes).concat()))
    };
    let job = "models/echo.onnx -d rows.csv --mean 10,20,30 --std 2";
    dump([0.5, 0.0, 0.0, 0.0, 2.0, 0.0]);
    examine(&scratch, job, "x.npy").exits(0);
    dump([11.0, 20.0, 30.0, 10.0, 24.0, 30.0]);
    examine(&scratch, job, "x.npy").exits(1).prints("differs in: normalization");
    dump([0.5, 0.0, 0.0, 0.0, 2.1, f32::NAN]);
    examine(&scratch, job, "x.npy").exits(1).prints("not known");
}
