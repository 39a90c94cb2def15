//! Causes beyond an image's usual steps, and how sure `diagnose` is of its answer.

use itertools::Itertools;
use serde_json::json;

use super::{advice, images, spoiled};
use crate::data::npy;
use crate::scratch::Scratch;
use crate::support::{Outcome, testdata};

/// Diagnoses, and checks that `run` does well with the advice and not without it.
fn followed(scratch: &Scratch, job: &str) -> Outcome {
    let outcome = scratch.run(&format!("diagnose {job} --json found.json")).exits(0);
    scratch.run(&format!("run {job} --min-accuracy 0.9 {}", advice(&outcome))).exits(0);
    assert!(scratch.json("found.json")["start"]["top1_accuracy"].as_f64().unwrap() < 0.7);
    outcome
}

/// Writes 40 digits as real values, each changed by `spoil`.
fn digit_array(scratch: &Scratch, shape: &str, spoil: impl Fn(image::GrayImage) -> Vec<f32>) {
    let open = |(path, _)| image::open(testdata("digits").join::<String>(path)).unwrap().to_luma8();
    let values = images(4).into_iter().map(open).flat_map(spoil).flat_map(f32::to_le_bytes);
    scratch.write("x.npy", npy("<f4", shape, &values.collect_vec()));
    scratch.write("y.txt", images(4).iter().map(|(_, digit)| digit).join("\n"));
}

#[test]
fn letterboxing_is_found() {
    let scratch = Scratch::with_fixtures("inputs");
    for (class, long) in itertools::iproduct!(0..2, 20..40_usize) {
        let size = if class == 0 { format!("{long} 8") } else { format!("8 {long}") };
        let image = [format!("P5 {size} 255\n").into_bytes(), vec![200 + long as u8; 8 * long]];
        scratch.write(&format!("bars/{class}/{long}.pgm"), image.concat());
    }
    let outcome = followed(&scratch, "fixtures/edges.onnx -d bars");
    assert_eq!(advice(&outcome.prints("keep their proportions")), "--normalize unit --letterbox 0");
}

#[test]
fn standardizing_each_image_is_found() {
    let turn = std::cell::Cell::new(0_u8);
    let faint = spoiled(|digit| {
        let (mut digit, ground) = (digit.to_luma8(), turn.replace(turn.get() + 1) % 7 * 35);
        digit.iter_mut().for_each(|pixel| *pixel = ground + *pixel / 24);
        digit.into()
    });
    assert_eq!(advice(&faint), "--normalize per-case");
}

#[test]
fn the_scaler_of_a_table_is_found_and_stated() {
    let (scratch, mut random) = (Scratch::new(), fastrand::Rng::with_seed(1));
    let row = |id: usize| {
        let [a, b, c] = [0, 1, 2].map(|column| f64::from(column == id % 3) + random.f64() / 3.0);
        format!("{},{},{},{}", 1000.0 + 8.0 * a, 0.1 * b, 20.0 + 3.0 * c, id % 3)
    };
    scratch.write_table("rows.csv", &[&(0..90).map(row).join("\n")]);
    let outcome = followed(&scratch, "models/echo.onnx -d rows.csv").logs("come from this data");
    assert!(advice(&outcome).starts_with("--mean 100"), "{}", advice(&outcome));
}

#[test]
fn pcm_units_and_axes_are_found_together_and_each_gets_its_credit() {
    let scratch = Scratch::new();
    for shape in ["40, 8, 8", "40, 64"] {
        digit_array(&scratch, shape, |digit| {
            let turned = image::imageops::flip_horizontal(&image::imageops::rotate90(&digit));
            turned.iter().map(|&pixel| f32::from(pixel) / 255.0 / 32768.0).collect()
        });
        let outcome = followed(&scratch, "testdata/digits-float.tflite -d x.npy -l y.txt");
        assert_eq!(advice(&outcome), "--normalize pcm --axes 1,0");
    }
    let changes = &scratch.json("found.json")["changes"];
    assert_eq!(changes[1]["flags"], json!(["--axes", "1,0"]));
    let job = "run testdata/digits-float.tflite -d x.npy -l y.txt --json run.json";
    for (change, others) in [(0, "--axes 1,0"), (1, "--normalize pcm")] {
        scratch.run(&format!("{job} {others}")).exits(0);
        let without = &scratch.json("run.json")["summary"]["top1_correct"];
        assert_eq!(&changes[change]["gain"]["a_correct"], without);
    }
}

#[test]
fn the_sample_grows_until_it_shows_the_order_of_many_classes() {
    let scratch = Scratch::with_fixtures("inputs");
    let one_hot =
        (0..900).flat_map(|case| (0..300).map(move |class| u8::from(class == case % 300)));
    scratch.write("x.npy", npy("|u1", "900, 300", &one_hot.collect_vec()));
    scratch.write("y.txt", (0..900).map(|case| (7 * case + 3) % 300).join("\n"));
    let job = "fixtures/echo-300.onnx -d x.npy -l y.txt";
    let outcome = followed(&scratch, job).prints("900 of 900 cases");
    assert_eq!(
        advice(&outcome),
        format!("--class-order {}", (0..300).map(|it| (7 * it + 3) % 300).join(","))
    );
    scratch.run(&format!("diagnose {job} -i 300")).exits(1).prints("too few cases of each class");
}

#[test]
fn a_tie_is_not_endorsed() {
    let scratch = Scratch::with_fixtures("inputs");
    // Any scale gives the same colour, and four cases could not show more.
    let job =
        "diagnose fixtures/float.onnx -d fixtures/photos --normalize signed --json found.json";
    let outcome = scratch.run(job).exits(0).prints("does not settle it").prints("may as well be");
    assert_eq!(advice(&outcome), "--normalize signed");
    assert_eq!(scratch.json("found.json")["decided"], false);
}
