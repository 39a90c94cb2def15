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
    run(&sample("unsupported")).exits(2).logs("operators: BUILTIN_208, FlexErf, NEG (int8), SVDF.");
    run(&sample("int16")).exits(2).logs("RELU (int16)");
}

#[test]
fn compiled_models_are_refused_with_advice() {
    for (model, chip) in [("edge_tpu", "Edge TPU"), ("ethos_u", "Ethos-U")] {
        run(&sample(model)).exits(2).logs(chip).logs("from before that compilation");
    }
}

#[test]
fn a_dynamic_range_model_runs_with_a_note() {
    run(&sample("exact/dynamic_range_float32")).exits(0).logs("dynamic-range");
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
