//! The files in every job that feeds a model.

use super::*;
use crate::board::Desk;
use crate::board_server::Machine;

#[test]
fn the_other_side_of_a_comparison_takes_the_files_unless_it_has_its_own() {
    let scratch = export("open");
    let compare = "compare export/model.onnx fixtures/fixed.onnx -d colours";
    let found = record(&scratch, &format!("{compare} --exact --layers"));
    assert_eq!(found["accuracy"]["b_correct"], 24);
    assert_eq!(choice(&found["b"], "crop"), "0.5 reference");
    assert_eq!(choice(&found["b"], "normalize"), "signed reference");
    scratch.run("compare fixtures/open.onnx export/model.onnx -d colours --exact").exits(0);
    let found = record(&scratch, "compare export/model.onnx fixtures/heavy.onnx -d colours");
    assert_eq!(choice(&found["b"], "normalize"), "signed assumed");
    // Uncropped, these images show the next class's colour, so B's order must be stated.
    let compare = &format!("{compare} --class-order-b 0,1,2");
    let found = record(&scratch, &format!("{compare} --model-config-b none"));
    assert_eq!(choice(&found["b"], "crop"), "stretch assumed");
    let found = record(&scratch, &format!("{compare} --crop 0.5 --stretch-b"));
    assert_eq!(choice(&found["b"], "crop"), "stretch flag");

    let timm = json!({"label_names": COLOURS, "pretrained_cfg": {"input_size": [3, 4, 4], "crop_pct": 0.4}});
    scratch.write("timm.json", timm.to_string());
    let found = record(&scratch, &format!("{compare} --model-config-b timm.json"));
    assert_eq!(
        [choice(&found["a"], "crop"), choice(&found["b"], "crop")],
        ["0.5 model", "0.4 model"]
    );
}

#[test]
fn a_record_lends_its_flags_but_not_what_its_own_model_stated() {
    let scratch = export("fixed");
    scratch.run(&format!("{RUN} --resampler opencv-area --json old.json")).exits(0);
    let found = record(&scratch, "compare old.json fixtures/fixed.onnx --exact");
    assert_eq!(choice(&found["b"], "crop-mode"), "shorter-floor reference");

    let mut changed = processor();
    (changed["size"], changed["image_mean"]) = (json!(10), json!(0));
    scratch.write("export/preprocessor_config.json", changed.to_string());
    let found = record(&scratch, "compare old.json export/model.onnx");
    assert_eq!(choice(&found["b"], "crop"), "0.4 model");
    assert_eq!(choice(&found["b"], "normalize"), "mean 0 std 127.5 model");
    assert_eq!(choice(&found["b"], "resampler"), "opencv-area reference");

    for flags in ["--stretch", "--model-config none"] {
        scratch.run(&format!("{RUN} {flags} {NAMES} --json old.json")).exits(0);
        scratch.run("compare old.json export/model.onnx --exact").exits(0);
    }
}

#[test]
fn inspect_bench_suites_and_the_library_follow_the_files() {
    let scratch = export("open");
    let flags = "--normalize signed --crop 0.5 --crop-mode shorter-floor --resampler nearest";
    let inspection = scratch.run("inspect export/model.onnx").exits(0).prints(flags);
    inspection.prints("export/config.json").prints("tract can run it");
    let bench = "bench export/model.onnx --repeat 1 --number 1 --batch 1,2";
    scratch.run(bench).exits(0);
    scratch.run(&format!("{bench} -d colours")).exits(0);
    scratch.run(&format!("{bench} --model-config none")).exits(2).logs("--input-shape");

    let test = "model = '../fixtures/open.onnx'\nmodel-config = '../export'\ndata = '../colours'";
    let gates = "min-accuracy = 1.0\nreference = '../export/model.onnx'\nmin-agreement = 1.0";
    scratch.write("ci/suite.toml", format!("format-version = 1\n[[test]]\n{test}\n{gates}\n"));
    scratch.run("check ci/suite.toml").exits(0);

    let evaluation =
        boardcheck::Evaluation::new(scratch.path("export/model.onnx"), scratch.path("colours"));
    assert!(evaluation.flag("require-correct").run().unwrap().passed());
}

#[test]
fn diagnose_starts_from_the_files_and_gives_the_flags_that_undo_them() {
    let scratch = export("fixed");
    let advice = || {
        let found = scratch.run("diagnose export/model.onnx -d colours").exits(0);
        found.stdout.lines().last().unwrap().to_owned()
    };
    assert_eq!(advice().trim(), "--normalize signed");
    let mut flipped = processor();
    flipped["do_flip_channel_order"] = true.into();
    scratch.write("export/preprocessor_config.json", flipped.to_string());
    let flags = advice();
    assert!(flags.contains("--rgb"), "{flags}");
    assert_all_right(&scratch, &format!("{RUN} {flags}"));

    scratch.write("export/preprocessor_config.json", processor().to_string());
    scratch.write("export/config.json", id2label(&["blue", "red", "green"]).to_string());
    let flags = advice();
    assert_all_right(&scratch, &format!("{RUN} {flags}"));
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn verify_takes_the_size_and_the_steps() {
    let scratch = export("open");
    let verify = "verify export/model.onnx --compute onnxruntime";
    scratch.run(verify).exits(0);
    scratch.run(&format!("{verify} -d colours")).exits(0);
    scratch.write("export/preprocessor_config.json", json!({"size": 4, "resample": 1}).to_string());
    scratch.run(&format!("{verify} -d colours")).exits(2).logs("'lanczos'");
}

#[test]
#[ignore = "needs sshd"]
fn the_files_travel_to_a_board() {
    let desk = Desk::with(export("open"), Machine::first());
    desk.here.write("export/onnx/m.onnx", desk.here.bytes("fixtures/open.onnx"));
    for model in ["export/onnx/m.onnx", "fixtures/open.onnx --model-config export"] {
        let run = format!("run {model} -d colours --require-correct");
        desk.run(&format!("{run} --json here.json")).exits(0);
        desk.run(&format!("{run} --json there.json --board pi")).exits(0);
        assert_eq!(desk.findings("there.json"), desk.findings("here.json"));
    }
    desk.run("inspect export/model.onnx --board pi").exits(0).prints("--crop 0.5");
    let twins = "fixtures/signal-first.onnx fixtures/signal-last.onnx -l fixtures/signal.txt";
    desk.run(&format!(
        "compare {twins} -d fixtures/signal-flat.npy --min-agreement 1 --board-b pi"
    ))
    .exits(0);
}
