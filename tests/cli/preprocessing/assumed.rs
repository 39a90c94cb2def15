//! Arrays of pixels and clips go in on an assumption, which is shown and tested as it is for images.

use itertools::Itertools;
use prost::Message;
use tract_onnx::pb::{ModelProto, NodeProto, TensorProto};

use crate::data::npy;
use crate::scratch::Scratch;

const FLOAT: &str = "testdata/digits-float.tflite";

/// Has the sample digits in `bytes.npy` and `pixels.csv`, with their labels in `l.txt`.
fn digits() -> Scratch {
    let scratch = Scratch::with_fixtures("compare/calibrated");
    let files = walkdir::WalkDir::new(scratch.path("testdata/digits")).min_depth(2);
    let files = files.sort_by_file_name().into_iter().map(|it| it.unwrap().into_path());
    let (images, labels): (Vec<_>, Vec<_>) = files
        .map(|file| {
            let label = file.parent().unwrap().file_name().unwrap().display().to_string();
            (image::open(file).unwrap().into_luma8().into_raw(), label)
        })
        .unzip();
    scratch.write("bytes.npy", npy("|u1", "200, 8, 8", &images.concat()));
    scratch.write("pixels.csv", images.iter().map(|row| row.iter().join(",")).join("\n"));
    scratch.write("l.txt", labels.join("\n"));
    scratch
}

#[test]
fn a_faulty_calibration_is_not_hidden_by_pixels_in_rows() {
    let scratch = digits();
    for data in ["bytes.npy", "pixels.csv"] {
        let compare =
            |sides: &str| scratch.run(&format!("compare {sides} -d {data} -l l.txt --max-drop 5%"));
        for sides in [
            format!("{FLOAT} fixtures/unscaled.tflite"),
            "testdata/digits.onnx fixtures/unscaled-qdq.onnx".into(),
        ] {
            compare(&sides).exits(2).logs("--normalize unit").logs("is at fault");
            compare(&format!("{sides} --normalize unit")).exits(1);
        }
        compare(&format!("fixtures/unscaled.tflite {FLOAT}")).exits(2).logs("is at fault");
        compare(&format!("{FLOAT} fixtures/unscaled.tflite --normalize-a unit")).exits(2);
        compare("fixtures/takes-bytes.onnx fixtures/takes-bytes-qdq.onnx")
            .exits(0)
            .prints("normalization none: no other is clearly more accurate");
    }
}

#[test]
fn a_record_of_rows_that_assumed_other_values_is_not_compared() {
    let scratch = digits();
    let data = "-d bytes.npy -l l.txt";
    scratch.run(&format!("run {FLOAT} {data} --normalize unit --json b.json")).exits(0);
    // Without labels, nothing confirms the float model's assumption.
    for run in
        [format!("fixtures/unscaled.tflite {data}"), "testdata/digits.onnx -d bytes.npy".into()]
    {
        scratch.run(&format!("run {run} --json a.json")).exits(0).prints("Assumed");
        scratch.run("compare a.json b.json").exits(2).logs("run A again");
        scratch.run("compare b.json a.json").exits(2).logs("run B again");
        scratch.run(&format!("compare a.json {FLOAT} --normalize unit")).exits(2).logs("A again");
    }
}

#[test]
fn a_blank_first_case_does_not_make_pixels_of_other_numbers() {
    let scratch = digits();
    let pixels = scratch.array::<u8>("bytes.npy").1;
    let value = |(at, &pixel): (usize, &u8)| if at < 64 { 0.0 } else { f32::from(pixel) + 0.25 };
    let values = pixels.iter().enumerate().map(value).collect_vec();
    scratch.write("x.npy", npy("<f4", "200, 8, 8", bytemuck::cast_slice(&values)));
    let sides = "fixtures/takes-bytes.onnx fixtures/takes-bytes-qdq.onnx";
    let compared = scratch.run(&format!("compare {sides} -d x.npy -l l.txt")).exits(0);
    assert!(!compared.stdout.contains("Assumed"), "{}", compared.stdout);
}

fn write_clip(scratch: &Scratch, name: &str, samples: [i16; 3]) {
    let format = b"RIFF\x2a\0\0\0WAVEfmt \x10\0\0\0\x01\0\x01\0\x80\x3e\0\0\0\x7d\0\0\x02\0\x10\0";
    let data = samples.map(i16::to_le_bytes).concat();
    scratch.write(name, [&format[..], b"data\x06\0\0\0", &data].concat());
}

/// Has 60 clips of three samples, of which the class's is the loudest, and models that add a bias to
/// the first. That of `pcm.onnx` is small only beside 16-bit values.
fn clips() -> Scratch {
    let scratch = Scratch::new();
    for (name, bias) in [("plain", 0.01), ("pcm", 300.0), ("dead", 1e9)] {
        let mut model = ModelProto::decode(&scratch.bytes("models/echo.onnx")[..]).unwrap();
        let graph = model.graph.as_mut().unwrap();
        let (input, output) = (graph.input[0].name.clone(), graph.output[0].name.clone());
        let (input, output) = (vec![input, "bias".into()], vec![output]);
        graph.node = vec![NodeProto { op_type: "Add".into(), input, output, ..Default::default() }];
        graph.initializer = vec![TensorProto {
            name: "bias".into(),
            dims: vec![3],
            data_type: 1,
            float_data: vec![bias, 0.0, 0.0],
            ..Default::default()
        }];
        scratch.write(&format!("{name}.onnx"), model.encode_to_vec());
    }
    for clip in 0..60_i16 {
        let samples = [0, 1, 2].map(|at| if at == clip % 3 { 5000 + clip } else { clip });
        write_clip(&scratch, &format!("clips/{}/{clip}.wav", clip % 3), samples);
    }
    scratch
}

#[test]
fn the_scale_of_clips_is_shown_and_tested() {
    let scratch = clips();
    let run = |job: &str| scratch.run(&format!("{job} -d clips --min-accuracy 1"));
    run("run plain.onnx").exits(0).prints("normalization none: no other is clearly more accurate");
    run("run pcm.onnx").exits(2).logs("20 of 60 cases right").logs("give --normalize pcm");
    run("run pcm.onnx --normalize pcm").exits(0);
    run("run pcm.onnx --normalize none").exits(1);
    run("compare plain.onnx pcm.onnx").exits(2).logs("give --normalize-b pcm");
    // Neither a model that any scale suits nor one that none suits is in doubt.
    run("run models/echo.onnx").exits(0);
    run("run dead.onnx").exits(1);
}

#[test]
fn a_scale_that_only_misses_a_rare_class_is_no_rival() {
    let scratch = clips();
    // The bias alone finds the first class, and is wrong for every fifth of the other clips.
    for clip in 0..200_i16 {
        let (class, loudest) = if clip < 2 { (0, 100) } else { (1, 100 + clip % 5 * 1000) };
        write_clip(&scratch, &format!("rare/{class}/{clip}.wav"), [0, loudest + clip, 0]);
    }
    scratch.run("run plain.onnx -d rare").exits(0).prints("(161 of 200;");
}
