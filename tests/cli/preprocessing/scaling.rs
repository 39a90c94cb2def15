//! Letterboxing, standardizing, the units of clips and the order of axes, as `run` takes them.

use itertools::{Itertools, izip};
use serde_json::json;

use crate::data::npy;
use crate::scratch::Scratch;

/// The values that the float model of `job` gets.
fn inputs(scratch: &Scratch, job: &str) -> Vec<f32> {
    scratch.run(&format!("run {job} --save-inputs inputs.npy")).exits(0);
    scratch.array("inputs.npy").1
}

#[test]
fn letterboxing_is_pillows_and_standardizing_is_numpys() {
    let scratch = Scratch::with_fixtures("inputs");
    let job = "fixtures/int8.onnx -d fixtures/photos --normalize none --letterbox 114";
    scratch.run(&format!("run {job} --save-inputs padded.npy")).exits(0).prints("letterbox 114");
    let [ours, pillows] =
        ["padded.npy", "fixtures/int8/letterbox.npy"].map(|it| scratch.array::<i8>(it).1);
    // JPEG decoders may differ by a level.
    assert!(ours.len() == pillows.len() && izip!(ours, pillows).all(|(a, b)| a.abs_diff(b) <= 1));
    let ours = inputs(&scratch, "fixtures/float.onnx -d fixtures/photos --normalize per-case");
    let numpys = scratch.array::<f32>("fixtures/float/per-case.npy").1;
    assert!(ours.len() == numpys.len() && izip!(ours, numpys).all(|(a, b)| (a - b).abs() < 0.03));
}

#[test]
fn rows_are_scaled_by_column_or_each_on_its_own() {
    let scratch = Scratch::new();
    scratch.write_table("rows.csv", &["11,24,27,1", "5,5,5,0"]);
    let with = |flags| inputs(&scratch, &format!("models/echo.onnx -d rows.csv {flags}"));
    assert_eq!(with("--mean 10,20,30 --std 2,4,1"), [0.5, 1.0, -3.0, -2.5, -3.75, -25.0]);
    assert_eq!(with("--normalize pcm --cases 1"), [163_840.0; 3]);
    let own = with("--normalize per-case");
    assert!((own[0] + 1.392_052).abs() < 1e-5 && own[3..] == [0.0; 3], "{own:?}");
    scratch.run("run models/echo.onnx -d rows.csv --std 1,2").exits(2).logs("--std has 2 values");
    scratch.write("steps.npy", npy("|i1", "1, 64", &[1; 64]));
    scratch
        .run("run testdata/digits-int8.tflite -d steps.npy --std 2")
        .exits(2)
        .logs("--values real");
}

#[test]
fn axes_are_reordered_as_by_numpy_and_then_scaled_along_one() {
    let scratch = Scratch::with_fixtures("inputs");
    let values = (0..768_u16).flat_map(|value| f32::from(value).to_le_bytes()).collect_vec();
    // Channels last for an input of [3, 16, 16], less a mean for each.
    let expected = (0..768_u16).map(|at| f32::from(at % 256 * 3)).collect_vec();
    for shape in ["1, 16, 16, 3", "1, 768"] {
        scratch.write("x.npy", npy("<f4", shape, &values));
        assert_eq!(
            inputs(&scratch, "fixtures/float.onnx -d x.npy --axes 2,0,1 --mean 0,1,2"),
            expected
        );
    }
    for axes in ["1,0", "0,0,1", "1,2,3"] {
        scratch
            .run(&format!("run fixtures/float.onnx -d x.npy --axes {axes}"))
            .exits(2)
            .logs("--axes");
    }
}

#[test]
fn a_record_lends_the_new_steps_and_a_difference_in_them_is_told() {
    let scratch = Scratch::with_fixtures("inputs");
    scratch.write_table("rows.csv", &["11,24,27,1", "15,5,5,0"]);
    for (model, data, flags, other, setting) in [
        ("models/echo.onnx", "rows.csv", "--mean 10,20,30", "--std 2", "normalize"),
        (
            "fixtures/float.onnx",
            "fixtures/photos",
            "--letterbox 0 --normalize per-case",
            "--crop 1",
            "letterbox",
        ),
    ] {
        scratch.run(&format!("run {model} -d {data} {flags} --json a.json")).exits(0);
        scratch.run(&format!("compare a.json {model} --exact --json both.json")).exits(0);
        let choices = scratch.json("both.json")["b"]["choices"].clone();
        let lent = choices.as_array().unwrap().iter().find(|one| one["setting"] == setting);
        assert_eq!(lent.unwrap()["origin"], json!("reference"));
        let differing = scratch.run(&format!("compare a.json {model} --exact {other}")).exits(1);
        differing.prints("the preprocessing settings differ");
    }
}
