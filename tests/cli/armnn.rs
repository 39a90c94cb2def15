//! The contract that every backend keeps, as users see it, and what is particular to Arm NN.
//!
//! With the `armnn` feature the tests run on tract and on the device that `BOARDCHECK_DEVICE`
//! names, CpuRef by default. `scripts/fixtures/armnn.py` writes the models and LiteRT's scores.

use std::fs;
use std::path::PathBuf;

use itertools::Itertools;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Outcome, fixture, program, read_json, testdata};

const FLOAT: &str = "digits-float.tflite";
const INT8: &str = "digits-int8.tflite";
const UINT8: &str = "uint8.tflite";

fn armnn_device() -> String {
    std::env::var("BOARDCHECK_DEVICE").unwrap_or_else(|_| "CpuRef".into())
}

fn devices() -> Vec<String> {
    ["tract".into()].into_iter().chain(cfg!(feature = "armnn").then(armnn_device)).collect()
}

fn model_file(name: &str) -> PathBuf {
    let own = fixture("armnn").join(name);
    if own.exists() { own } else { testdata(name) }
}

/// A run on one image of each digit, in a folder of its own.
struct Run {
    outcome: Outcome,
    folder: TempDir,
    model: &'static str,
}

impl Run {
    fn attempt(model: &'static str, compute: &str, flags: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::copy(model_file(model), folder.path().join(model)).unwrap();
        let mut command = program();
        command.current_dir(&folder).args(["run", model, "-d"]).arg(testdata("digits"));
        command.args(["--cases", &(0..200).step_by(20).join(","), "--compute", compute]);
        command.args(["--json", "record.json", "--save-outputs", "scores.npy"]).args(flags);
        Self { outcome: Outcome::of(&mut command), folder, model }
    }

    #[track_caller]
    fn new(model: &'static str, compute: &str, flags: &[&str]) -> Self {
        let run = Self::attempt(model, compute, flags);
        Self { outcome: run.outcome.exits(0), ..run }
    }

    fn record(&self) -> Value {
        read_json(&self.folder.path().join("record.json"))
    }

    /// Asserts that the user is told `text`, and that the record keeps it.
    #[track_caller]
    fn notes(&self, text: &str) {
        assert!(self.outcome.stderr.contains(text), "no {text:?} in:\n{}", self.outcome.stderr);
        assert!(self.record()["notes"].to_string().contains(text));
    }

    fn scores(&self) -> Vec<f64> {
        fn read<T: npyz::Deserialize + Into<f64>>(bytes: &[u8]) -> Option<Vec<f64>> {
            let values = npyz::NpyFile::new(bytes).unwrap().into_vec::<T>().ok()?;
            Some(values.into_iter().map(Into::into).collect())
        }
        let bytes = fs::read(self.folder.path().join("scores.npy")).unwrap();
        read::<f32>(&bytes).or(read::<u8>(&bytes)).or(read::<i8>(&bytes)).unwrap()
    }

    /// The largest difference from LiteRT's reference kernels.
    fn error(&self) -> f64 {
        let output = self.record()["model"]["output"]["name"].take();
        let rows =
            read_json(&fixture("armnn/expected.json"))[self.model][output.as_str().unwrap()].take();
        let rows: Vec<Vec<f64>> = serde_json::from_value(rows).unwrap();
        let errors = self.scores().into_iter().zip_eq(rows.concat()).map(|(a, b)| (a - b).abs());
        errors.max_by(f64::total_cmp).unwrap()
    }
}

#[track_caller]
fn refusal(model: &'static str, compute: &str, flags: &[&str]) -> Outcome {
    let outcome = Run::attempt(model, compute, flags).outcome.exits(2);
    assert_eq!(outcome.stdout, "");
    outcome
}

#[test]
fn float_scores_match_litert() {
    for device in devices() {
        let run = Run::new(FLOAT, &device, &[]);
        assert!(run.error() < 1e-4, "{device}: {}", run.error());
        assert_eq!(run.record()["backend"]["compute"], json!([device]));
    }
}

#[test]
fn integer_scores_match_litert_and_are_dequantized() {
    // Arm NN rounds in its own way. One step in a logit grows to several in a softmax.
    let outputs = [
        (INT8, "Identity", "int8", 1.0 / 256.0, -128.0, 8.0),
        (UINT8, "logits", "uint8", 1.0 / 16.0, 120.0, 1.0),
        (UINT8, "scores", "uint8", 1.0 / 256.0, 0.0, 8.0),
    ];
    for (device, (model, name, element_type, scale, zero_point, armnn_steps)) in
        devices().into_iter().cartesian_product(outputs)
    {
        let run = Run::new(model, &device, &["--output-name", name]);
        let steps = if device == "tract" { 0.0 } else { armnn_steps };
        assert!(run.error() <= steps, "{device}, {name}: {} steps", run.error());

        let record = run.record();
        assert_eq!(record["model"]["input"]["element_type"], element_type);
        assert_eq!(record["model"]["output"]["element_type"], element_type);
        let best = run.scores()[..10].iter().copied().fold(f64::MIN, f64::max);
        let reported = record["cases"][0]["top5"][0]["score"].as_f64().unwrap();
        assert!((reported - (best - zero_point) * scale).abs() < 1e-6, "{device}, {name}");
    }
}

#[test]
fn inputs_and_outputs_are_chosen_by_name() {
    for device in devices() {
        let names = ["--input-name", "image", "--output-name", "logits"];
        assert!(Run::new("two-inputs.tflite", &device, &names).error() < 1e-4);
        refusal("two-inputs.tflite", &device, &["--input-name", "imago", names[2], names[3]])
            .logs("mean 'image'?");
        refusal(UINT8, &device, &[]).logs("'logits', 'scores'").logs("--output-name");
        refusal(UINT8, &device, &["--output-name", "score"]).logs("Did you mean 'scores'?");
    }
}

#[test]
fn scores_do_not_depend_on_the_number_of_jobs() {
    for device in devices() {
        let [one, four] = ["1", "4"].map(|jobs| Run::new(FLOAT, &device, &["--jobs", jobs]));
        assert_eq!(one.scores(), four.scores(), "{device}");
    }
}

#[test]
fn the_graph_and_the_profile_show_the_convolution() {
    for device in devices() {
        let flags = ["--visualize-optimized-model", "--event-based-profiling"];
        let run = Run::new(INT8, &device, &flags);
        let files = fs::read_dir(&run.folder).unwrap().map(|entry| entry.unwrap().path());
        let graph = files.filter(|path| path.extension() == Some("dot".as_ref())).exactly_one();
        let graph = fs::read_to_string(graph.ok().unwrap()).unwrap().to_lowercase();
        assert!(graph.starts_with("digraph") && graph.contains("conv"), "{graph}");
        assert!(run.outcome.stdout.to_lowercase().contains("conv"), "{:?}", run.outcome);
    }
}

#[test]
fn a_turbo_mode_changes_the_scores_or_is_reported() {
    for device in devices() {
        let plain = Run::new(FLOAT, &device, &[]).scores();
        for flag in ["--fp16-turbo-mode", "--bf16-turbo-mode"] {
            let run = Run::new(FLOAT, &device, &[flag]);
            assert!(run.error() < 0.05, "{device} {flag}: {}", run.error());
            let is_reported = run.outcome.stderr.contains(flag);
            assert_eq!(is_reported, run.scores() == plain, "{device} {flag}: {:?}", run.outcome);
            Run::new(INT8, &device, &[flag]).notes(flag);
        }
    }
}

#[test]
fn a_list_falls_back_to_tract_and_says_why() {
    let run = Run::new(INT8, "GpuAcc,tract", &[]);
    assert_eq!(run.record()["backend"]["compute"], json!(["tract"]));
    run.notes("GpuAcc is not used");
    assert_eq!(Run::new(INT8, "tract,GpuAcc", &[]).record()["notes"], json!([]));
}

#[cfg(not(feature = "armnn"))]
#[test]
fn a_build_without_armnn_says_how_to_get_one_with_it() {
    refusal(INT8, "CpuAcc", &[]).logs("cargo build --release --features armnn");
}

#[cfg(feature = "armnn")]
mod bridge {
    use super::*;

    #[test]
    fn the_record_names_the_devices_that_ran_a_layer() {
        let device = armnn_device();
        let list = format!("GpuAcc,{device},CpuRef");
        let run = Run::new(INT8, &list, &[]);
        assert_eq!(run.record()["backend"]["compute"], json!([device]));
        run.notes("GpuAcc is not used");

        let run = Run::new("division.tflite", &list, &[]);
        assert!(run.error() <= 1.0, "{}", run.error());
        if device == "CpuAcc" {
            assert_eq!(run.record()["backend"]["compute"], json!(["CpuAcc", "CpuRef"]));
            run.notes("CpuRef runs 1 of 3 layers (Division), which CpuAcc cannot");
            assert!(!run.outcome.stdout.contains("Warning"), "{}", run.outcome.stdout);
            refusal("division.tflite", "CpuAcc", &[]).logs("Division").logs("CpuRef");
        }
    }

    #[test]
    fn an_exception_becomes_an_error_or_a_fallback() {
        let (model, device) = ("log-softmax.tflite", armnn_device());
        refusal(model, &device, &[]).logs(model).logs("LOG_SOFTMAX");
        let run = Run::new(model, &format!("{device},tract"), &[]);
        assert!(run.error() < 1e-4);
        run.notes("LOG_SOFTMAX");
    }

    #[test]
    fn a_failed_assertion_in_armnn_does_not_end_the_run() {
        // CpuRef in 20.08 asserts that no fully connected layer has bfloat16 weights.
        Run::new(FLOAT, "CpuRef", &["--bf16-turbo-mode"]).notes("it crashes on this model");
    }

    #[test]
    fn every_input_gets_its_own_array() {
        use std::io::Write;

        let scratch = crate::scratch::Scratch::with_fixtures("armnn");
        let mut archive = zip::ZipWriter::new(fs::File::create(scratch.path("x.npz")).unwrap());
        let arrays =
            [("image", "1, 8, 8, 1", &[0.5; 64][..]), ("extra", "1, 3", &[-1.0, 2.0, 3.0])];
        for (name, shape, values) in arrays {
            let header = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({shape})}}");
            let header = format!("{header:117}\n");
            let values = bytemuck::cast_slice::<f32, u8>(values);
            archive
                .start_file(format!("{name}.npy"), zip::write::SimpleFileOptions::default())
                .unwrap();
            archive
                .write_all(&[b"\x93NUMPY\x01\0v\0", header.as_bytes(), values].concat())
                .unwrap();
        }
        archive.finish().unwrap();
        let scores = |output: &str, device: &str| {
            let run = "run fixtures/two-inputs.tflite -d x.npz --save-outputs o.npy";
            scratch.run(&format!("{run} --output-name {output} -c {device}")).exits(0);
            scratch.array::<f32>("o.npy").1
        };
        assert_eq!(scores("other", &armnn_device()), [0.0, 2.0, 3.0]);
        let pairs = scores("logits", &armnn_device()).into_iter().zip_eq(scores("logits", "tract"));
        pairs.for_each(|(found, expected)| assert!((found - expected).abs() < 1e-4));
    }

    #[test]
    fn onnx_runs_or_is_refused_as_info_says() {
        let info = Outcome::of(program().args(["info", "--json"])).exits(0);
        let info: Value = serde_json::from_str(&info.stdout).unwrap();
        if info["backends"][1]["formats"].as_array().unwrap().contains(&json!("onnx")) {
            Run::new("digits.onnx", &armnn_device(), &[]);
        } else {
            refusal("digits.onnx", &armnn_device(), &[]).logs("convert the model to TFLite");
        }
    }

    #[test]
    fn a_missing_plug_in_is_named_as_the_cause() {
        let (device, folder) = (armnn_device(), tempfile::tempdir().unwrap());
        let flags = ["--dynamic-backends-path", folder.path().to_str().unwrap()];
        refusal(INT8, &device, &flags).logs("found no backend plug-in").logs(flags[1]);

        // Arm NN's warning about a broken plug-in reaches the message, and not standard output.
        fs::write(folder.path().join("Arm_Broken_backend.so"), "no library").unwrap();
        refusal(INT8, &device, &flags).logs("Arm_Broken_backend.so");
        refusal(INT8, &device, &["--dynamic-backends-path", "nowhere"]).logs("is no folder");
    }

    #[test]
    fn plug_ins_are_found_by_a_relative_path() {
        let device = armnn_device();
        let info = Outcome::of(program().args(["info", "--json"])).exits(0);
        let info: Value = serde_json::from_str(&info.stdout).unwrap();
        let architecture = info["host"]["architecture"].as_str().unwrap();
        let (folder, name) = (tempfile::tempdir().unwrap(), format!("Arm_{device}_backend.so"));
        let installed = format!("/usr/lib/{architecture}-linux-gnu/armnn22/{name}");
        fs::copy(installed, folder.path().join(name)).unwrap();

        // Each run has its own folder beside this one.
        let relative = PathBuf::from("..").join(folder.path().file_name().unwrap());
        let run = Run::new(INT8, &device, &["--dynamic-backends-path", relative.to_str().unwrap()]);
        assert_eq!(run.record()["notes"], json!([]));
    }

    #[test]
    fn requests_that_cannot_be_met_are_refused() {
        let device = armnn_device();
        refusal(FLOAT, &device, &["--fp16-turbo-mode", "--bf16-turbo-mode"]).logs("turbo-mode");
        refusal(FLOAT, &device, &["--input-shape", "1,9,9,1"]).logs("cannot change the input");
    }
}
