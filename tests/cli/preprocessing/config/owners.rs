//! Where the files are found, and which model they describe.

use std::fs;

use hound::SampleFormat::Int;

use super::*;

#[test]
fn the_files_are_found_above_a_folder_of_exports_or_where_the_flag_says() {
    let scratch = export("fixed");
    for name in ["export/onnx/q4.onnx", "export/other/m.onnx"] {
        scratch.write(name, scratch.bytes("fixtures/fixed.onnx"));
    }
    assert_all_right(&scratch, "run export/onnx/q4.onnx -d colours");
    let mut inside = scratch.command("run q4.onnx -d ../../colours --require-correct");
    crate::support::Outcome::of(inside.current_dir(scratch.path("export/onnx"))).exits(0);

    let run = "run export/other/m.onnx -d colours";
    assert_eq!(choice(&record(&scratch, &format!("{run} {NAMES}")), "crop"), "stretch assumed");
    for path in ["export", "export/config.json", "export/preprocessor_config.json"] {
        assert_all_right(&scratch, &format!("{run} --model-config {path}"));
    }
    scratch.write("app.json", "{}");
    scratch.run(&format!("{run} --model-config app.json")).exits(2).logs("app.json states neither");
    scratch.run(&format!("{run} --model-config gone")).exits(2).logs("cannot read gone");
}

#[test]
fn an_applications_own_file_is_left_alone_and_a_damaged_one_of_an_export_stops() {
    let scratch = export("fixed");
    scratch.write("export/preprocessor_config.json", &processor().to_string()[..40]);
    scratch.run(RUN).exits(2).logs("export/preprocessor_config.json").logs("not JSON");
    scratch.run("bench export/model.onnx --repeat 1 --number 1").exits(0);

    scratch.write("export/preprocessor_config.json", processor().to_string());
    scratch.write("export/config.json", r#"{"port": 80}"#);
    scratch.run(&format!("{RUN} {NAMES}")).exits(0).prints("crop 0.5");
    scratch.write("export/config.json", "");
    scratch.run(RUN).exits(2).logs("export/config.json").logs("not JSON");
    scratch.write("export/config.json", r#"{"label2id": {"blue": 2, "green": "1", "red": 0}}"#);
    assert_all_right(&scratch, RUN);
    fs::remove_file(scratch.path("export/preprocessor_config.json")).unwrap();
    std::os::unix::fs::symlink("gone", scratch.path("export/preprocessor_config.json")).unwrap();
    scratch.run(RUN).exits(2).logs("cannot use export/preprocessor_config.json");

    fs::remove_file(scratch.path("export/preprocessor_config.json")).unwrap();
    let own: [&[u8]; 4] = [
        br#"{"size": 99, "labels": ["a"], "input_size": [3, 9, 9], "mean": 7, "model_type": "cnn"}"#,
        b"// settings\n{port: 80}",
        b"[1]",
        b"\xff\x00\xfe",
    ];
    for content in own {
        scratch.write("export/config.json", content);
        let run = scratch.run(&format!("{RUN} {NAMES}")).exits(0).prints("stretch to 4x4");
        assert!(!run.stderr.contains("config.json"), "{}", run.stderr);
    }
}

#[test]
fn a_byte_order_mark_and_utf_16_read_the_same_and_no_output_replaces_a_file() {
    let scratch = export("fixed");
    scratch.write("export/config.json", format!("\u{feff}{}", id2label(&COLOURS)));
    let wide = format!("\u{feff}{:#}", processor()).replace('\n', "\r\n");
    let wide = Vec::from_iter(wide.encode_utf16().flat_map(u16::to_le_bytes));
    scratch.write("export/preprocessor_config.json", &wide);
    assert_all_right(&scratch, RUN);
    for job in [RUN, "inspect export/model.onnx", "bench export/model.onnx"] {
        scratch.run(&format!("{job} --json export/preprocessor_config.json")).exits(2);
    }
    assert_eq!(scratch.bytes("export/preprocessor_config.json"), wide);
}

#[test]
fn among_several_models_the_files_go_to_the_forms_of_the_one_that_they_fit() {
    let scratch = export("fixed");
    for (name, fixture) in [("copy", "fixed"), ("five", "five"), ("heavy", "heavy")] {
        let model = scratch.bytes(&format!("fixtures/{fixture}.onnx"));
        scratch.write(&format!("export/{name}.onnx"), model);
    }
    assert_all_right(&scratch, RUN);
    for other in ["five", "heavy"] {
        let run = scratch.run(&format!("run export/{other}.onnx -d colours/red"));
        run.exits(0).prints("stretch to 4x4").logs("export/model.onnx is the model of");
    }
    assert_all_right(&scratch, "run export/copy.onnx -d colours");

    // Now nothing tells the two that fit apart.
    fs::remove_file(scratch.path("export/model.onnx")).unwrap();
    let run = "run export/copy.onnx -d colours";
    scratch.run(run).exits(2).logs("or export/heavy.onnx").logs("--model-config none");
    assert_all_right(&scratch, &format!("{run} --model-config export"));
    fs::remove_file(scratch.path("export/heavy.onnx")).unwrap();
    assert_all_right(&scratch, run);
}

#[test]
fn a_model_that_does_better_without_the_stated_normalization_stops() {
    let scratch = Scratch::new();
    scratch.write("m/model.onnx", scratch.bytes("testdata/digits.onnx"));
    let state = |mean: f64, std: f64| {
        let steps = json!({"input_size": [1, 8, 8], "crop_pct": 1, "mean": [mean], "std": [std]});
        scratch.write("m/config.json", steps.to_string());
        scratch.run("run m/model.onnx -d testdata/digits")
    };
    state(0.0, 1.0).exits(0).prints("96.00%").logs("normalization from m/config.json");
    state(3.0, 0.2).exits(2).logs("from m/config.json").logs("normalizes its own input");
}

#[test]
fn a_feature_extractors_steps_for_clips_are_not_passed_over() {
    let scratch = Scratch::with_fixtures("data/formats");
    scratch.write("m/model.tflite", scratch.bytes("fixtures/waveform.tflite"));
    let steps =
        json!({"feature_extractor_type": "Wav2Vec2FeatureExtractor", "sampling_rate": 8000});
    scratch.write("m/preprocessor_config.json", steps.to_string());
    let format =
        hound::WavSpec { channels: 1, sample_rate: 8000, bits_per_sample: 16, sample_format: Int };
    let mut clip = hound::WavWriter::create(scratch.path("clip.wav"), format).unwrap();
    [9, -70, 300_i16].into_iter().for_each(|sample| clip.write_sample(sample).unwrap());
    clip.finalize().unwrap();
    let run = "run m/model.tflite -d clip.wav";
    scratch.run(run).exits(2).logs("m/preprocessor_config.json").logs("--normalize per-case");
    scratch.run(&format!("{run} --normalize per-case")).exits(0);
}
