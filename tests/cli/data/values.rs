//! Real and quantized values, and the normalization that a model states.

use serde_json::{Value, json};

use super::{expected, formats, npy};
use crate::scratch::Scratch;

fn int8_outputs(scratch: &Scratch, arguments: &str) -> Vec<i8> {
    scratch.run(&format!("run {arguments} --save-outputs out.npy")).exits(0);
    scratch.array("out.npy").1
}

#[test]
fn numbers_are_real_values_unless_they_have_the_inputs_own_type() {
    let scratch = formats();
    scratch.write_table("whole.csv", &["4,-6,20,2"]);
    scratch.write_table("fractions.csv", &["4.2,-6.25,20.1,2"]);
    scratch.write("wide.npy", npy("<i2", "1, 3", &[4, 0, 250, 255, 20, 0]));
    scratch.write("own.npy", npy("|i1", "1, 3", &[4, 250, 20]));
    for data in ["whole.csv", "fractions.csv", "wide.npy", "own.npy --values real"] {
        assert_eq!(
            int8_outputs(&scratch, &format!("fixtures/int8.tflite -d {data}")),
            [-2, -22, 30],
            "{data}"
        );
    }
    for data in ["own.npy", "whole.csv --values quantized"] {
        assert_eq!(
            int8_outputs(&scratch, &format!("fixtures/int8.tflite -d {data}")),
            [4, -6, 20],
            "{data}"
        );
    }
    scratch.write_table("gap.csv", &["1,nan,2,0"]);
    scratch.run("run fixtures/int8.tflite -d gap.csv").exits(2).logs("NaN");
}

#[test]
fn the_other_side_gets_an_integer_array_dequantized() {
    let scratch = formats();
    scratch.write("own.npy", npy("|i1", "2, 3", &[4, 250, 20, 100, 0, 128]));
    for sides in
        ["fixtures/float.tflite fixtures/int8.tflite", "fixtures/int8.tflite fixtures/float.tflite"]
    {
        scratch
            .run(&format!("compare {sides} -d own.npy --json c.json"))
            .exits(0)
            .logs("dequantized");
        assert_eq!(scratch.json("c.json")["outputs"]["max_error"], 0.0);
    }
    let unlike = "compare fixtures/int8.tflite fixtures/int8-finer.tflite -d own.npy";
    scratch.run(unlike).exits(2).logs("fits only one").logs("--values quantized");
    scratch.run(&format!("{unlike} --values quantized")).exits(0);
}

#[test]
fn rows_that_plainly_miss_the_inputs_range_give_no_figure() {
    let scratch = formats();
    scratch.write_table("stored.csv", &["120,-100,110,0"]);
    let run = "run fixtures/int8-finer.tflite -d";
    scratch
        .run(&format!("{run} stored.csv"))
        .exits(2)
        .logs("--values quantized")
        .logs("--values real");
    scratch.run(&format!("{run} stored.csv --values real")).exits(0).logs("are clipped");
    let tiny: Vec<_> = (1..30).map(|row| format!("0.0{row},0.00{row},0.000{row},0")).collect();
    scratch.write_table("tiny.csv", &[&tiny.join("\n")]);
    scratch.run(&format!("{run} tiny.csv")).exits(2).logs("only 1 of the steps");
}

#[test]
fn metadata_normalizes_an_integer_input_and_names_the_classes() {
    let scratch = formats();
    scratch.write("data/ash/a.ppm", b"P6 1 1 255\n\xc9\x4d\x8f");
    let found = int8_outputs(
        &scratch,
        "fixtures/normalized.tflite -d data --layout nhwc --require-correct",
    );
    assert_eq!(json!(found), expected(&scratch)["normalized"]);
}

#[test]
fn a_float_model_takes_the_range_of_its_quantized_twin() {
    let scratch = formats();
    scratch.write("a.pgm", b"P5 2 2 255\n\x00\x40\xc8\xff");
    let sides = "fixtures/float-image.tflite fixtures/int8-signed.tflite";
    scratch
        .run(&format!("compare {sides} -d a.pgm --json c.json"))
        .exits(0)
        .prints("normalize signed");
    assert!(scratch.json("c.json")["outputs"]["max_error"].as_f64().unwrap() < 0.004);
}

#[test]
fn a_float_input_takes_the_range_that_the_model_quantizes_it_to() {
    let scratch = Scratch::with_fixtures("compare/calibrated");
    let run = scratch.run("run fixtures/unscaled-qdq.onnx -d testdata/digits -i 3").exits(0);
    run.prints("normalize none").logs("calibrated on inputs from 0.000 to 255.000");
}

#[test]
fn an_unusual_range_inside_a_model_stops_a_run_unless_the_images_explain_it() {
    let scratch = Scratch::with_fixtures("compare/calibrated");
    for model in ["dim-qdq.onnx", "takes-shifted-qdq.onnx"] {
        let run = scratch.run(&format!("run fixtures/{model} -d testdata/digits -i 3")).exits(2);
        let stderr = run.logs("no usual normalization").logs("--normalize unit").stderr;
        let flags = stderr.split("range, with ").nth(1).unwrap().split(", and").next().unwrap();
        scratch.run(&format!("run fixtures/{model} -d testdata/digits -i 3 {flags}")).exits(0);
    }
    // It does no better if the pixels fill its range, so it gets what an application would give it.
    let run = scratch.run("run fixtures/outlier-qdq.onnx -d testdata/digits").exits(0);
    run.prints("normalize unit").logs("calibrated on 0.000 to 60.000, which does not suit");
    // These are as dark as the images that the models were calibrated on.
    scratch.write("dark.pgm", b"P5 2 2 255\n\x00\x10\x20\x33");
    for model in ["dim-qdq.onnx", "dim.tflite"] {
        scratch.run(&format!("run fixtures/{model} -d dark.pgm")).exits(0).prints("normalize unit");
    }
}

#[test]
fn images_that_a_default_cannot_tell_apart_give_no_figure() {
    let scratch = formats();
    for case in 0..8 {
        scratch.write_image(&format!("dim/{case}.pgm"), &[case * 2]);
        scratch.write(&format!("alike/{case}.pgm"), format!("P5\n# {case}\n1 1 255\nz"));
    }
    let run = "run fixtures/float-image.tflite -d";
    scratch.run(&format!("{run} dim")).exits(2).logs("sliver").logs("--std 14");
    scratch.run(&format!("{run} dim --std 14")).exits(0);
    scratch.run(&format!("{run} alike")).exits(2).logs("the same input tensor");
}

#[test]
fn a_row_of_pixels_fills_a_shaped_input_and_takes_a_normalization() {
    let scratch = formats();
    scratch.write("pixels.csv", "label,a,b,c,d\n2,0,51,255,102\n");
    for (flags, values) in
        [("", [0.0, 51.0, 255.0, 102.0]), ("--normalize unit", [0.0, 0.2, 1.0, 0.4])]
    {
        let run =
            format!("run fixtures/float-image.tflite -d pixels.csv --save-outputs out.npy {flags}");
        scratch.run(&run).exits(0);
        assert_eq!(scratch.array::<f32>("out.npy").1, values);
    }
}

#[test]
fn scores_are_calibrated_as_the_metadata_says() {
    let scratch = formats();
    scratch.write_table("t.csv", &["0.5,0.9,0.6,elm", "0.01,0,0.25,oak"]);
    scratch.run("run fixtures/calibrated.tflite -d t.csv --json r.json --require-correct").exits(0);
    let wanted = expected(&scratch)["calibrated"].take();
    for (row, case) in scratch.cases("r.json").iter().enumerate() {
        for best in case["top5"].as_array().unwrap() {
            let wanted: &Value = &wanted[row][best["class"].as_u64().unwrap() as usize];
            assert!(
                (best["score"].as_f64().unwrap() - wanted.as_f64().unwrap()).abs() < 1e-6,
                "{best}"
            );
        }
    }
}
