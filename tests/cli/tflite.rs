//! TFLite models as users bring them.

use std::path::{Path, PathBuf};

use crate::support::{Outcome, boardcheck, fixture};

fn sample(name: &str) -> PathBuf {
    fixture(&format!("tflite/{name}.tflite"))
}

/// Predicts the class of one image.
fn run(model: &Path) -> Outcome {
    let data = tempfile::tempdir().unwrap();
    let image = image::RgbImage::from_fn(6, 6, |x, y| image::Rgb([40 * x as u8, 40 * y as u8, 90]));
    image.save(data.path().join("tree.png")).unwrap();
    boardcheck(&[&"run", &model, &"-d", &data.path()])
}

#[test]
fn all_unsupported_operators_are_listed_once() {
    run(&sample("unsupported"))
        .exits(2)
        .logs("operators: BUILTIN_208, CONV_3D, FlexErf, NEG (int8).");
    run(&sample("future"))
        .exits(2)
        .logs("CONV_2D (bfloat16), FULLY_CONNECTED (blockwise int8), SOFTMAX (version 9).");
}

#[test]
fn compiled_models_are_refused_with_advice() {
    for (model, chip) in [("edge_tpu", "Edge TPU"), ("ethos_u", "Ethos-U")] {
        run(&sample(model)).exits(2).logs(chip).logs("from before that compilation");
    }
}

#[test]
fn a_loop_that_cannot_be_unrolled_is_refused() {
    run(&sample("loop_by_input")).exits(2).logs("WHILE").logs("a fixed number of steps");
    run(&sample("endless_loop")).exits(2).logs("with its loops unrolled");
}

#[test]
fn a_forbidden_zero_point_is_named() {
    run(&sample("zero_point")).exits(0).logs("'tilted'").logs("specification forbids");
}

#[test]
fn a_missing_or_cut_off_weights_file_is_named() {
    run(&sample("external")).exits(0);
    let folder = tempfile::tempdir().unwrap();
    let model = folder.path().join("model.tflite");
    std::fs::copy(sample("external"), &model).unwrap();
    run(&model).exits(2).logs("external.bin: copy that file along with it");
    std::fs::write(folder.path().join("external.bin"), [0; 50]).unwrap();
    run(&model).exits(2).logs("external.bin should hold the weights").logs("cut off");
}

#[test]
fn metadata_sets_the_normalization() {
    run(&sample("exact/metadata")).exits(0).prints("120");
}

#[test]
fn a_signatures_names_are_shown() {
    let model = sample("signature");
    run(&model).exits(2).logs("several outputs ('species', 'features')");
    boardcheck(&[&"inspect", &model]).prints("signature name of scores: species");
}

#[test]
fn a_cut_off_model_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let model = folder.path().join("half.tflite");
    std::fs::write(&model, &std::fs::read(sample("exact/mixed_uint8")).unwrap()[..900]).unwrap();
    run(&model).exits(2).logs("half.tflite").logs("damaged or cut off");
}
