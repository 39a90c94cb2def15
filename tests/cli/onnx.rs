//! ONNX models through `run`, and the errors for files that are no model or cannot run.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::{TempDir, tempdir};

use crate::support::{Outcome, boardcheck, fixture, program, read_json, testdata};

/// Runs a model on two rows of four features, whose greatest values are the last and the first.
fn run_on_rows(model: &Path, flags: &[&str]) -> Outcome {
    let folder = tempdir().unwrap();
    let rows = folder.path().join("rows.csv");
    fs::write(&rows, "a,b,c,d,label\n1,2,3,4,3\n9,5,6,7,0\n").unwrap();
    Outcome::of(program().arg("run").arg(model).arg("-d").arg(rows).args(flags))
}

fn run_interface(name: &str, flags: &[&str]) -> Outcome {
    run_on_rows(&fixture("onnx/interfaces").join(name), flags)
}

fn run_file(content: &[u8]) -> Outcome {
    let folder = tempdir().unwrap();
    let model = folder.path().join("model.onnx");
    fs::write(&model, content).unwrap();
    run_on_rows(&model, &[]).exits(2).logs("model.onnx")
}

const LFS_POINTER: &[u8] =
    b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n";

#[test]
fn the_digit_classifier_passes_its_validation_file() {
    let [model, images, expected] =
        ["digits.onnx", "digits", "digits-validation.txt"].map(testdata);
    boardcheck(&[&"run", &model, &"-d", &images, &"--validation-file-in", &expected]).exits(0);
}

#[test]
fn a_file_that_is_no_model_is_named_for_what_it_is() {
    run_file(LFS_POINTER).logs("is a Git LFS pointer").logs("git lfs pull");
    run_file(b"\n\n<!DOCTYPE html>\n<html>").logs("is a web page").logs("raw or download link");
    run_file(b"").logs("is an empty file");
    run_file(b"PK\x03\x04archive/data.pkl").logs("is a zip archive");
    run_file(b"\x89HDF\r\n\x1a\n").logs("as Keras saves").logs("export the model");
    run_file(b"\x89PNG\r\n\x1a\n").logs("is an image").logs("--data-dir");
    run_file(b"404: Not Found").logs("not a TFLite or ONNX model");
}

#[test]
fn a_model_that_is_cut_off_says_so() {
    let whole = fs::read(fixture("onnx/resnet_float.onnx")).unwrap();
    for length in [2, whole.len() / 2, whole.len() - 1] {
        run_file(&whole[..length]).logs("cut off").logs(&format!("({length} bytes)"));
    }
}

#[test]
fn a_folder_a_missing_file_and_a_huge_file_are_refused() {
    let folder = tempdir().unwrap();
    run_on_rows(folder.path(), &[]).exits(2).logs("is a folder").logs(".tflite or .onnx file");
    let model = folder.path().join("model.onnx");
    run_on_rows(&model, &[]).exits(2).logs("cannot read the model");
    fs::File::create(&model).unwrap().set_len((1 << 30) + 1).unwrap();
    run_on_rows(&model, &[]).exits(2).logs("larger than the limit of 1024 MiB");
    run_interface("huge.onnx", &[]).exits(2).logs("ConstantOfShape").logs("larger than the limit");
}

#[test]
fn all_unsupported_operators_are_listed_once() {
    run_interface("unsupported.onnx", &[])
        .exits(2)
        .logs("not supported: Det, MaxUnpool, Relu (com.example).");
}

#[test]
fn settings_that_are_not_computed_are_refused_by_name() {
    run_interface("ignored_settings.onnx", &[]).exits(2).logs(
        "not supported: AveragePool with three axes, ceil_mode and count_include_pad, \
         BatchNormalization with the statistics of training, GlobalLpPool, \
         MeanVarianceNormalization with the attribute epsilon, Relu with the attribute slope, \
         SpaceToDepth with the mode CRD.",
    );
}

#[test]
fn an_operator_set_that_is_newer_than_all_known_is_refused() {
    run_interface("future.onnx", &[]).exits(2).logs("version 99 of ai.onnx");
}

#[test]
fn an_index_from_the_data_that_lies_outside_its_table_is_an_ordinary_error() {
    run_interface("look_up.onnx", &[]).exits(2).logs("the index 9 lies outside an axis of size 5");
}

#[test]
fn a_model_that_gives_only_a_label_is_scored_by_it() {
    run_interface("label_only.onnx", &["--require-correct"]).exits(0);
}

#[test]
fn an_svm_without_probabilities_is_scored_by_its_label() {
    run_interface("pairs.onnx", &["--require-correct"]).exits(0);
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn onnx_runtime_s_labels_are_read_as_the_engine_s() {
    for model in ["label_only.onnx", "pairs.onnx"] {
        run_interface(model, &["--require-correct", "--compute", "onnxruntime"]).exits(0);
    }
}

#[test]
fn a_float16_output_is_rounded_to_that_type() {
    let folder = tempdir().unwrap();
    let record = folder.path().join("record.json");
    run_interface("halves.onnx", &["--json", record.to_str().unwrap()]).exits(0).logs("float16");
    let score = read_json(&record)["cases"][0]["top5"][0]["score"].as_f64().unwrap();
    // The float16 that is nearest to 4 / 3.
    assert_eq!(score as f32, 1365.0 / 1024.0);
}

#[test]
fn an_input_cannot_be_chosen_alone_if_the_output_needs_another() {
    let run = |flags| run_interface("two_inputs.onnx", flags).exits(2);
    run(&["--input-name", "lefft"]).logs("no input named 'lefft'").logs("Did you mean 'left'?");
    run(&["--input-name", "left"]).logs("needs the model's input 'right' too");
}

#[test]
fn several_outputs_need_a_choice_and_only_the_chosen_one_must_be_able_to_run() {
    let run = |flags| run_interface("two_heads.onnx", flags);
    run(&[]).exits(2).logs("several outputs ('logits', 'negated', 'odd')").logs("--output-name");
    run(&["--output-name", "logit"]).exits(2).logs("Did you mean 'logits'?");
    run(&["--output-name", "logits", "--require-correct"]).exits(0);
    run(&["--output-name", "negated", "--require-correct"]).exits(1);
}

#[test]
fn open_sizes_ask_for_the_input_shape() {
    let (model, images) = (fixture("onnx/interfaces/open_size.onnx"), testdata("digits/0"));
    let run = |flags: &[&str]| {
        Outcome::of(program().arg("run").arg(&model).arg("-d").arg(&images).args(flags))
    };
    run(&[]).exits(2).logs("[N, 3, height, width]").logs("--input-shape 1,3,224,224");
    run(&["--input-shape", "1,8,8,3"]).exits(2).logs("change only the open ones");
    run(&["--input-shape", "1,3,8,8"]).exits(0);
}

#[test]
fn a_batch_that_is_open_in_name_only_runs_case_by_case() {
    run_interface("one_case_only.onnx", &["--require-correct"]).exits(0);
}

#[test]
fn an_input_of_text_is_refused() {
    run_interface("text_input.onnx", &[]).exits(2).logs("the input 'x' has the type string");
}

#[test]
fn an_output_of_bytes_is_reported_dequantized() {
    let folder = tempdir().unwrap();
    let record = folder.path().join("record.json");
    run_interface("bytes.onnx", &["--json", record.to_str().unwrap()]).exits(0);
    // The second row's 9 leaves the model as 9 / 0.25 - 7.
    assert_eq!(read_json(&record)["cases"][1]["top5"][0]["score"], 9.0);
}

/// A copy of the model with external data in a folder of its own, without its data file.
fn external_model() -> (TempDir, PathBuf, PathBuf) {
    let root = tempdir().unwrap();
    fs::create_dir(root.path().join("model")).unwrap();
    let [model, data] =
        ["model/external.onnx", "model/external.data"].map(|name| root.path().join(name));
    fs::copy(fixture("onnx/external.onnx"), &model).unwrap();
    (root, model, data)
}

#[test]
fn a_data_file_that_is_missing_or_incomplete_is_named() {
    let (_root, model, data) = external_model();
    let run = || run_on_rows(&model, &[]).exits(2).logs("external.data");
    run().logs("copy that file along with it");
    fs::write(&data, LFS_POINTER).unwrap();
    run().logs("Git LFS pointer");
    fs::write(&data, &fs::read(fixture("onnx/external.data")).unwrap()[..100]).unwrap();
    run().logs("cut off");
}

#[test]
fn weights_are_never_read_from_outside_the_models_folder() {
    let (root, model, data) = external_model();
    let outside = root.path().join("extern.dat");
    fs::copy(fixture("onnx/external.data"), &outside).unwrap();
    std::os::unix::fs::symlink(&outside, data).unwrap();
    run_on_rows(&model, &[]).exits(2).logs("outside its own folder");

    let mut bytes = fs::read(&model).unwrap();
    while let Some(at) = bytes.windows(13).position(|name| name == b"external.data") {
        bytes[at..at + 13].copy_from_slice(b"../extern.dat");
    }
    fs::write(&model, bytes).unwrap();
    run_on_rows(&model, &[]).exits(2).logs("'../extern.dat', outside its own folder");
}

fn run_with_an_output_listed_twice(onnx: &str, tflite: &str) {
    run_on_rows(&fixture("config/twice.onnx"), &["--require-correct", "--compute", onnx]).exits(0);
    let (model, data) = (fixture("config/twice.tflite"), testdata("digits"));
    boardcheck(&[&"run", &model, &"-d", &data, &"--min-accuracy=0.9", &"--compute", &tflite])
        .exits(0);
}

#[test]
fn an_output_that_is_listed_twice_is_one_output() {
    run_with_an_output_listed_twice("tract", "tract");
}

#[test]
#[ignore = "needs ONNX Runtime and LiteRT"]
fn an_output_that_is_listed_twice_is_one_output_for_a_worker() {
    run_with_an_output_listed_twice("onnxruntime", "litert");
}
