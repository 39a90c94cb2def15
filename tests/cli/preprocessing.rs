//! The preprocessing flags, as `run` takes them.

mod assumed;
mod config;
mod frames;
mod scaling;

use std::fs;
use std::path::Path;

use image::imageops::FilterType;

use crate::scratch::Scratch;
use crate::support::{Outcome, program, read_json, testdata};

fn run(model: &str, data: &Path, flags: &str, record: &Path) -> Outcome {
    let mut command = program();
    command.arg("run").arg(testdata(model)).arg("-d").arg(data).arg("--json").arg(record);
    Outcome::of(command.args(flags.split_whitespace()))
}

#[test]
fn every_form_of_the_digit_model_works_with_its_defaults() {
    let folder = tempfile::tempdir().unwrap();
    let record = folder.path().join("record.json");
    for (model, chosen) in [
        ("digits-int8.tflite", "grey, NHWC, normalize none"),
        ("digits-float.tflite", "grey, NHWC, normalize unit"),
        ("digits.onnx", "grey, NCHW, normalize unit"),
    ] {
        run(model, &testdata("digits"), "", &record).exits(0).prints(chosen);
        assert_eq!(read_json(&record)["summary"]["top1_correct"], 192, "{model}");
    }
}

#[test]
fn every_resampler_crops_a_large_colour_image_down_to_its_digit() {
    let folder = tempfile::tempdir().unwrap();
    let (data, record) = (folder.path().join("data"), folder.path().join("record.json"));
    let original =
        fs::read_dir(testdata("digits/7")).unwrap().map(|file| file.unwrap().path()).min();
    let digit = image::open(original.unwrap()).unwrap().resize_exact(48, 48, FilterType::Nearest);
    let mut canvas = image::RgbImage::from_pixel(160, 96, image::Rgb([255; 3]));
    image::imageops::replace(&mut canvas, &digit.to_rgb8(), 56, 24);
    fs::create_dir_all(data.join("7")).unwrap();
    canvas.save(data.join("7/framed.png")).unwrap();

    run("digits-int8.tflite", &data, "--require-correct", &record).exits(1);
    for name in "pillow-bilinear pillow-bicubic opencv-linear opencv-area tf-bilinear nearest armnn"
        .split(' ')
    {
        let flags = format!("--require-correct --crop 0.5 --resampler {name}");
        run("digits-int8.tflite", &data, &flags, &record)
            .exits(0)
            .prints(&format!("crop 0.5 to 8x8, {name}"));
    }
}

#[test]
fn bad_values_name_their_flag() {
    let folder = tempfile::tempdir().unwrap();
    let record = folder.path().join("record.json");
    for flags in [
        "--crop 87.5",
        "--std 0",
        "--mean 1,2,3",
        "--mean nan",
        "--bgr",
        "--letterbox 0 --crop 0.9",
        "--letterbox 256",
        "--normalize pcm",
        "--axes 1,0",
        "--layout nchw",
        "--normalize imagenet",
        "--normalize unit --std 2",
        "--resampler lanczos",
    ] {
        let flag = flags.split(' ').next().unwrap();
        run("digits-float.tflite", &testdata("digits"), flags, &record).exits(2).logs(flag);
    }
    assert!(!record.exists());
}

#[test]
fn a_model_in_a_pipe_takes_the_steps_of_a_record() {
    let (scratch, model) = (Scratch::new(), "testdata/digits-int8.tflite");
    scratch.run(&format!("run {model} -d testdata/digits --crop 0.9 --json a.json")).exits(0);
    let (reader, mut writer) = std::io::pipe().unwrap();
    let bytes = scratch.bytes(model);
    std::thread::spawn(move || std::io::Write::write_all(&mut writer, &bytes));
    Outcome::of(scratch.command("compare a.json /dev/stdin --exact").stdin(reader)).exits(0);
}
