//! `diagnose`: what it finds, and what it says when there is nothing to find.

mod application;
mod causes;
mod layers;

use std::fs;
use std::path::Path;

use image::DynamicImage;
use itertools::Itertools;

use crate::data::npy;
use crate::scratch::Scratch;
use crate::support::{Outcome, fixture, program, read_json, testdata};

fn command(verb: &str, model: &Path, data: &Path, flags: &str) -> Outcome {
    let flags = shlex::split(flags).unwrap();
    Outcome::of(program().arg(verb).arg(model).arg("-d").arg(data).args(flags))
}

fn digits(flags: &str) -> Outcome {
    command("diagnose", &testdata("digits-int8.tflite"), &testdata("digits"), flags)
}

fn advice(outcome: &Outcome) -> &str {
    outcome.stdout.lines().last().unwrap()
}

fn quoted(path: &Path) -> String {
    shlex::try_quote(path.to_str().unwrap()).unwrap().into_owned()
}

/// The first `count` images of each digit, as paths below `testdata/digits`.
fn images(count: usize) -> Vec<(String, i64)> {
    let of_digit = |digit: i64| {
        let files = fs::read_dir(testdata(&format!("digits/{digit}"))).unwrap();
        let names = files.map(|file| file.unwrap().file_name().into_string().unwrap()).sorted();
        names.take(count).map(move |name| (format!("{digit}/{name}"), digit))
    };
    (0..10).flat_map(of_digit).collect()
}

/// Diagnoses the digits with each label replaced by `relabel`.
fn relabelled(relabel: impl Fn(i64) -> Option<i64>) -> Outcome {
    let folder = tempfile::tempdir().unwrap();
    let labels = folder.path().join("labels.txt");
    let line = |(path, digit)| Some(format!("{path} {}\n", relabel(digit)?));
    fs::write(&labels, images(3).into_iter().filter_map(line).join("")).unwrap();
    digits(&format!("-l {}", quoted(&labels)))
}

#[test]
fn a_model_trained_on_bgr_wants_bgr_and_run_takes_the_advice() {
    let (model, data) = (fixture("diagnose/bgr.onnx"), fixture("diagnose/coloured"));
    let outcome = command("diagnose", &model, &data, "").exits(0);
    assert_eq!(advice(&outcome), "--normalize unit --bgr");
    command("run", &model, &data, "--require-correct").exits(1);
    command("run", &model, &data, &format!("--require-correct {}", advice(&outcome))).exits(0);
}

#[test]
fn saturation_inside_a_model_with_a_float_input_is_reported() {
    command(
        "diagnose",
        &fixture("diagnose/bgr.onnx"),
        &fixture("diagnose/coloured"),
        "--normalize none",
    )
    .exits(0)
    .prints("of the input values saturate the model's quantization range")
    .prints("With --normalize none, the inputs use only 2 of the 256 steps");
}

#[test]
fn of_equally_accurate_candidates_one_that_does_not_saturate_is_chosen() {
    let flags = "--normalize signed --bgr";
    let outcome =
        command("diagnose", &fixture("diagnose/bgr.onnx"), &fixture("diagnose/coloured"), flags)
            .exits(0);
    assert_eq!(advice(&outcome), "--normalize unit --bgr");
}

#[test]
fn a_wrong_start_is_corrected_and_the_record_shows_how() {
    let folder = tempfile::tempdir().unwrap();
    let json = folder.path().join("diagnosis.json");
    let outcome = digits(&format!("-i 40 --mean 250 --std 255 --json {}", quoted(&json)))
        .exits(0)
        .prints("40 of 200 cases, from 10 classes")
        .prints("of the input values saturate")
        .prints("can't be told apart");
    assert_eq!(advice(&outcome), "--normalize none");
    let record = read_json(&json);
    assert_eq!((&record["kind"], &record["format_version"]), (&"diagnosis".into(), &1.into()));
    assert_eq!(record["recommended"]["flags"], serde_json::json!(["--normalize", "none"]));
    assert_eq!(record["recommended"]["saturated"], 0.0);
    assert!(record["start"]["saturated"].as_f64().unwrap() > 0.5);
    let candidates = record["candidates"].as_array().unwrap();
    assert!(candidates.iter().any(|one| one["dropped"] == true && one["cases"] == 16));
    // With this input's scale, `unit` gives the bytes of `none`.
    assert!(candidates.iter().all(|one| one["flags"][1] != "unit"));
}

#[test]
fn right_flags_are_left_alone_whatever_the_jobs() {
    let model = testdata("digits-float.tflite");
    let with = |flags| command("diagnose", &model, &testdata("digits"), flags).exits(0);
    let outcome = with("-i 30 --jobs 1").prints("Nothing does clearly better");
    assert_eq!(advice(&outcome), "--normalize unit");
    assert_eq!(with("-i 30 --jobs 3").stdout, outcome.stdout);
}

#[test]
fn label_offsets_are_found() {
    let without_class_0 = relabelled(|digit| (digit > 0).then_some(digit - 1)).exits(0);
    assert_eq!(advice(&without_class_0), "--normalize none --label-offset 1");
    let from_one = relabelled(|digit| Some(digit + 1)).exits(0).logs("starts from -1");
    assert_eq!(advice(&from_one), "--normalize none --label-offset -1");
}

#[test]
fn classes_in_another_order_are_found_and_run_takes_the_order() {
    let scratch = Scratch::new();
    let lines =
        images(5).into_iter().map(|(path, digit)| format!("{path} {}\n", (digit * 3 + 5) % 10));
    scratch.write("labels.txt", lines.collect::<String>());
    scratch.write("names.txt", "a\nb\nc\nd\ne\nf\ng\nh\ni\nj\n");
    let data =
        "testdata/digits-int8.tflite -d testdata/digits -l labels.txt --class-names names.txt";
    let outcome =
        scratch.run(&format!("diagnose {data}")).exits(0).prints("another order: f, i, b, e,");
    assert_eq!(advice(&outcome), "--normalize none --class-order 5,8,1,4,7,0,3,6,9,2");
    scratch
        .run(&format!("run {data} --min-accuracy 0.9 --json r.json {}", advice(&outcome)))
        .exits(0);
    assert_eq!(scratch.json("r.json")["classes"]["names"][0], "f");
    scratch.run(&format!("run {data} --class-order 0,1,1")).exits(2).logs("0 to 9 once");
}

#[test]
fn labels_that_mean_nothing_fail() {
    let random = std::cell::RefCell::new(fastrand::Rng::with_seed(1));
    relabelled(|_| Some(random.borrow_mut().i64(0..10))).exits(1).prints("better than chance");
}

/// Diagnoses the digits once each is changed by `spoil`, and runs them with the advice.
fn spoiled(spoil: impl Fn(DynamicImage) -> DynamicImage) -> Outcome {
    let scratch = Scratch::new();
    for (path, _) in images(3) {
        let target = format!("data/{path}");
        scratch.write(&target, "");
        spoil(image::open(testdata("digits").join(&path)).unwrap())
            .save(scratch.path(&target))
            .unwrap();
    }
    let data = "testdata/digits-int8.tflite -d data";
    let outcome = scratch.run(&format!("diagnose {data}")).exits(0);
    scratch.run(&format!("run {data} --min-accuracy 0.85 {}", advice(&outcome))).exits(0);
    outcome
}

#[test]
fn transposed_flipped_and_uncropped_images_are_found() {
    spoiled(|digit| digit.rotate90().fliph())
        .prints("rows and columns swapped")
        .prints("--orient transpose");
    spoiled(|digit| digit.flipv()).prints("flipped top to bottom");
    let twice = spoiled(|mut digit| {
        digit.invert();
        digit.rotate90()
    });
    twice.prints("rotated").prints("inverted");
    let framed = spoiled(|digit| {
        let mut canvas = image::GrayImage::new(16, 16);
        image::imageops::replace(&mut canvas, &digit.to_luma8(), 4, 4);
        canvas.into()
    });
    framed.prints("A crop is missing").prints("--crop 0.5");
}

#[test]
fn content_that_decoding_loses_is_found() {
    let grey = |digit: &DynamicImage, x, y| digit.as_luma8().unwrap().get_pixel(x, y)[0];
    let inked = spoiled(|digit| {
        image::RgbaImage::from_fn(8, 8, |x, y| [0, 0, 0, grey(&digit, x, y)].into()).into()
    });
    assert_eq!(advice(&inked.logs("alpha channel dropped")), "--alpha mask --normalize none");
    let deep = |digit: &DynamicImage, x, y| image::Luma([u16::from(grey(digit, x, y)) << 4]);
    spoiled(|digit| image::ImageBuffer::from_fn(8, 8, |x, y| deep(&digit, x, y)).into())
        .prints("--bit-depth 12");
}

#[test]
fn tensors_that_lack_the_shift_by_128_are_found() {
    let scratch = Scratch::new();
    let pixels = images(3)
        .into_iter()
        .flat_map(|(path, _)| image::open(testdata("digits").join(path)).unwrap().into_bytes());
    scratch.write("x.npy", npy("|i1", "30, 8, 8, 1", &pixels.collect_vec()));
    scratch.write("y.txt", images(3).iter().map(|(_, digit)| digit).join("\n"));
    let data = "testdata/digits-int8.tflite -d x.npy -l y.txt";
    let outcome = scratch.run(&format!("diagnose {data}")).exits(0).prints("shift by 128");
    assert_eq!(advice(&outcome), "--values unshifted");
    scratch.run(&format!("run {data} --values unshifted --min-accuracy 0.9")).exits(0);
}

#[test]
fn light_and_dark_swapped_are_found_past_a_damaged_image() {
    let folder = tempfile::tempdir().unwrap();
    for (path, _) in images(3) {
        let mut picture = image::open(testdata("digits").join(&path)).unwrap();
        picture.invert();
        let path = folder.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        picture.save(path).unwrap();
    }
    fs::write(folder.path().join("3/damaged.png"), "no image").unwrap();
    let with = |verb, flags| command(verb, &testdata("digits-int8.tflite"), folder.path(), flags);
    with("diagnose", "").exits(2).logs("damaged.png").logs("--skip-unreadable");
    let outcome = with("diagnose", "--skip-unreadable").exits(0).logs("damaged.png");
    assert_eq!(advice(&outcome), "--mean 255 --std=-255");
    with("run", "--skip-unreadable --min-accuracy 0.9 --mean 255 --std=-255").exits(0);
}

#[test]
fn it_needs_labels_and_cases() {
    let one_image = testdata("digits").join(&images(1)[0].0);
    command("diagnose", &testdata("digits-int8.tflite"), &one_image, "")
        .exits(2)
        .logs("ground truth");
    digits("-i 0").exits(2).logs("--iterations");
}
