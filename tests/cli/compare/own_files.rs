//! What a model states about itself holds beside any other side.

use itertools::{Itertools, iproduct};
use serde_json::{Value, json};

use super::{assert_verdict, compare, copy_with_properties};
use crate::scratch::Scratch;

/// Its scores are its three values.
const ECHO: &str = "models/echo.onnx";

/// Holds `clips/`, with three samples at 8000 Hz each, of which the label's is the highest.
fn clips() -> Scratch {
    let scratch = Scratch::new();
    for (class, level) in iproduct!(0..3, 9000..9010_i16) {
        let samples = [0, 1, 2].map(|at| if at == class { level } else { 0 }.to_le_bytes());
        let format = [0x1_0001_u32, 8000, 16000, 0x10_0002].map(u32::to_le_bytes).concat();
        let clip = [
            b"RIFF\x2a\0\0\0WAVEfmt \x10\0\0\0",
            &format[..],
            b"data\x06\0\0\0",
            &samples.concat(),
        ];
        scratch.write(&format!("clips/{class}/{level}.wav"), clip.concat());
    }
    for rate in ["8000", "16000"] {
        copy_with_properties(&scratch, ECHO, &format!("{rate}.onnx"), &[("sample_rate", rate)]);
    }
    scratch
}

#[test]
fn a_records_flags_overrule_the_files_of_its_own_model_only() {
    let scratch = Scratch::with_fixtures("config");
    scratch.write_image("images/0/red.ppm", &[200, 0, 0]);
    scratch.write("export/model.onnx", scratch.bytes("fixtures/fixed.onnx"));
    let processor = json!({
        "image_processor_type": "ViTImageProcessor", "size": 4, "resample": 0, "do_normalize": false,
    });
    scratch.write("export/preprocessor_config.json", processor.to_string());
    let flags = "--normalize signed --bgr --resampler opencv-area";
    let steps = |found: Value, side: &str| {
        json!(["std", "resampler"].map(|step| &found[side]["preprocessing"][step]))
    };
    for (sides, own) in [("export/model.onnx r.json", "a"), ("r.json export/model.onnx", "b")] {
        scratch.run(&format!("run export/model.onnx -d images {flags} --json r.json")).exits(0);
        assert_eq!(steps(compare(&scratch, sides), own), json!([[127.5], "opencv-area"]));

        for more in ["", "--model-config none"] {
            let run = format!("run fixtures/heavy.onnx -d images {flags} {more} --json r.json");
            scratch.run(&run).exits(0);
            let stopped = scratch.run(&format!("compare {sides}")).exits(2);
            stopped.logs("made with normalize signed").logs("with --normalize");
            let chosen = compare(&scratch, &format!("{sides} --normalize unit --rgb"));
            assert_eq!(steps(chosen, own), json!([[255.0], "nearest"]));
        }
    }
    scratch.run("run fixtures/heavy.onnx -d images --crop 0.5 --json r.json").exits(0);
    scratch.run("compare r.json export/model.onnx").exits(2).logs("made with crop 0.5");
    scratch
        .run("run fixtures/heavy.onnx -d images --stretch --normalize unit --json r.json")
        .exits(0);
    scratch.run("compare r.json export/model.onnx").exits(0);
}

#[test]
fn a_records_flags_for_clips_do_not_overrule_another_model() {
    let scratch = clips();
    scratch
        .run(&format!("run {ECHO} -d clips --sample-rate 8000 --normalize pcm --json r.json"))
        .exits(0);
    scratch.run("compare r.json 8000.onnx --exact").exits(0);
    scratch.run("compare r.json 16000.onnx").exits(2).logs("the model takes 16000 Hz");

    scratch.write("export/model.onnx", scratch.bytes("8000.onnx"));
    let extractor =
        json!({"feature_extractor_type": "Wav2Vec2FeatureExtractor", "sampling_rate": 8000});
    scratch.write("export/preprocessor_config.json", extractor.to_string());
    scratch
        .run("compare r.json export/model.onnx")
        .exits(2)
        .logs("choose its own with --normalize");
    scratch.run("compare r.json export/model.onnx --normalize per-case --max-drop 0").exits(0);
}

#[test]
fn each_side_hears_clips_at_its_own_rate_or_else_at_the_others() {
    let scratch = clips();
    for sides in [["8000.onnx", "16000.onnx"], ["16000.onnx", "8000.onnx"]] {
        assert_verdict(&scratch, sides, "clips", 2).logs("the model takes 16000 Hz");
    }
    for sides in [["8000.onnx", ECHO], [ECHO, "8000.onnx"]] {
        assert_verdict(&scratch, sides, "clips", 0).prints("stays 100.00%");
    }
}

#[test]
fn each_side_gets_the_columns_that_it_names() {
    let scratch = Scratch::new();
    // The label is the place of the highest of a, b and c.
    let write = |name: &str, columns: &[usize]| {
        let row = |id: usize| {
            let value = |&at: &usize| if at % 3 == id % 3 { 100 + id + at } else { 20 + at };
            format!("{},{}\n", columns.iter().map(value).join(","), id % 3)
        };
        let headings = columns.iter().map(|&at| &"abcdef"[at..=at]).join(",");
        scratch.write(name, format!("{headings},label\n{}", (0..60).map(row).join("")));
    };
    write("abc.csv", &[0, 1, 2]);
    write("cab.csv", &[2, 0, 1]);
    write("all.csv", &[5, 4, 3, 2, 1, 0]);
    for names in ["abc", "bac"] {
        let listed = json!(names.chars().collect_vec()).to_string();
        copy_with_properties(
            &scratch,
            ECHO,
            &format!("{names}.onnx"),
            &[("feature_names", &listed)],
        );
    }
    for (sides, data) in [
        (["abc.onnx", ECHO], "cab.csv"),
        (["abc.onnx", ECHO], "all.csv"),
        ([ECHO, "abc.onnx"], "abc.csv"),
    ] {
        assert_verdict(&scratch, sides, data, 0).prints("stays 100.00%");
    }
    for sides in [["abc.onnx", "bac.onnx"], [ECHO, "abc.onnx"]] {
        assert_verdict(&scratch, sides, "cab.csv", 2).logs("the same columns in the same order");
    }
}
