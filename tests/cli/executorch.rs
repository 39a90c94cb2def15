//! ExecuTorch's programs, on its real runtime. `scripts/fixtures/executorch.py` writes them.

use std::process::Command;

use crate::libraries::variable;
use crate::scratch::Scratch;
use crate::support::Outcome;

const PROGRAM: &str = "fixtures/digits.pte";
const DIGITS: &str = "-d testdata/digits";

fn run(scratch: &Scratch, arguments: &str) -> Outcome {
    let python = variable("BOARDCHECK_EXECUTORCH_PYTHON");
    Outcome::of(scratch.command(arguments).env("BOARDCHECK_PYTHON", python))
}

#[test]
fn a_program_is_named_whatever_its_first_byte() {
    let scratch = Scratch::with_fixtures("executorch");
    for first in [b'<', b'{', 8] {
        let mut program = scratch.bytes(PROGRAM);
        program[0] = first;
        scratch.write("m.pte", program);
        let refused = scratch.run(&format!("run m.pte {DIGITS}")).exits(2);
        refused.logs("is a program for ExecuTorch").logs("--compute executorch");
    }
    let other = scratch.run(&format!("run testdata/digits.onnx {DIGITS} -c executorch"));
    other.exits(2).logs("it is ONNX, not a .pte program");
    let library =
        format!("run {PROGRAM} {DIGITS} -c executorch --runtime-library libexecutorch.so");
    scratch.run(&library).exits(2).logs("has no C API");
}

#[test]
#[ignore = "needs ExecuTorch"]
fn a_program_runs_in_every_command() {
    let scratch = Scratch::with_fixtures("executorch");
    let ran = run(&scratch, &format!("run {PROGRAM} {DIGITS} -c executorch --json r.json"));
    ran.exits(0).prints("96.00%").logs("XnnpackBackend");
    assert!(scratch.json("r.json")["backend"]["version"].as_str().unwrap().starts_with("1.6"));
    run(&scratch, &format!("bench {PROGRAM} -c executorch --repeat 2 --number 2")).exits(0);
    run(&scratch, &format!("inspect {PROGRAM} -c executorch")).exits(0).prints("1, 1, 8, 8");
    run(&scratch, "info").exits(0).prints("--compute executorch");
    let test = format!("model = '{PROGRAM}'\ndata = 'testdata/digits'\nbackends = ['executorch']");
    for (least, status) in [(0.96, 0), (0.97, 1)] {
        scratch.write("s.toml", format!("[[test]]\n{test}\nmin-accuracy = {least}"));
        run(&scratch, "check s.toml").exits(status);
    }
}

#[test]
#[ignore = "needs ExecuTorch"]
fn a_program_agrees_with_its_other_forms_and_with_pytorch() {
    let scratch = Scratch::with_fixtures("executorch");
    let compare = |sides: &str, flags: &str| {
        run(&scratch, &format!("compare {sides} {DIGITS} --min-agreement 1 {flags}")).exits(0)
    };
    compare(&format!("testdata/digits.onnx {PROGRAM}"), "--compute-b executorch");
    compare(&format!("{PROGRAM} testdata/digits-int8.tflite"), "--compute-a executorch");
    compare(
        &format!("{PROGRAM} fixtures/digits-logits.npy"),
        "-c executorch --max-score-error 0.0001",
    );
}

#[test]
#[ignore = "needs ExecuTorch and ONNX"]
fn a_program_takes_the_names_and_the_range_of_the_other_side() {
    let scratch = Scratch::with_fixtures("executorch");
    // The folders' sorted order is not that of the classes.
    let describe = "
import json, os, onnx
names = open('testdata/digits-names.txt').read().split()
os.mkdir('named')
for digit, name in enumerate(names): os.symlink(f'../testdata/digits/{digit}', f'named/{name}')
model = onnx.load('testdata/digits.onnx')
onnx.helper.set_model_props(model, {'labels': json.dumps(names)})
onnx.save(model, 'names.onnx')
onnx.helper.set_model_props(model, {'Image.NominalPixelRange': 'Normalized_1_1'})
onnx.save(model, 'range.onnx')";
    Outcome::of(Command::new("python3").args(["-c", describe]).current_dir(scratch.path("")))
        .exits(0);
    // Labels would show that range to be wrong, and stop the job.
    for (model, data, printed, times) in [
        ("names.onnx", "named", "stays 96.00%", 1),
        ("range.onnx", "testdata/digits/3", "normalize signed", 2),
    ] {
        for sides in
            [format!("{model} {PROGRAM} --compute-b"), format!("{PROGRAM} {model} --compute-a")]
        {
            let arguments = format!("compare {sides} executorch -d {data} --min-agreement 1");
            let compared = run(&scratch, &arguments);
            assert_eq!(compared.exits(0).stdout.matches(printed).count(), times);
        }
    }
}

#[test]
#[ignore = "needs ExecuTorch"]
fn state_is_reset_and_channels_last_is_honoured() {
    let scratch = Scratch::with_fixtures("executorch");
    let outputs = |program: &str| {
        let arguments =
            format!("run fixtures/{program} -d t.csv -c executorch --save-outputs o.npy");
        run(&scratch, &arguments).exits(0);
        scratch.array::<f32>("o.npy").1
    };
    scratch.write_table("t.csv", &["1,2,3,2", "6,5,4,0"]);
    assert_eq!(outputs("running_total.pte"), [1.0, 2.0, 3.0, 6.0, 5.0, 4.0]);
    // It rounds to quarters.
    scratch.write("t.csv", "0.1,1.2,2,3,4,5,6,7,8,9,10,11,11\n");
    assert_eq!(
        outputs("channels_last.pte --label-column 13"),
        [0., 1.25, 2., 3., 4., 5., 6., 7., 8., 9., 10., 11.]
    );
}

#[test]
#[ignore = "needs ExecuTorch"]
fn what_cannot_run_gets_its_cause() {
    let scratch = Scratch::with_fixtures("executorch");
    let refused =
        |rest: &str| run(&scratch, &format!("run {rest} {DIGITS} -c executorch")).exits(2);
    refused(&format!("{PROGRAM} --python python3")).logs("pip install --no-deps executorch");
    refused(&format!("{PROGRAM} --compute-option method=encode")).logs("choose from forward");
    let mut program = scratch.bytes(PROGRAM);
    scratch.write("short.pte", &program[..600]);
    refused("short.pte").logs("executorch refuses it");
    let at = program.windows(14).position(|name| name == b"XnnpackBackend").unwrap();
    program[at..at + 7].copy_from_slice(b"Unknown");
    scratch.write("foreign.pte", program);
    refused("foreign.pte").logs("needs UnknownBackend");
}
