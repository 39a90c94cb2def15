//! The real runtimes. `scripts/check_runtimes.py` holds their bytes to those that they give in Python.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::json;

use super::compile;
use crate::board::Desk;
use crate::board_server::write_script;
use crate::scratch::{RUN_DIGITS, Scratch};
use crate::support::{Outcome, fixture};

const TWICE: &str = "testdata/digits-int8.tflite testdata/digits-int8.tflite -d testdata/digits";
const DELEGATE: &str = "--compute litert:delegate.so";
const IREE: &str =
    concat!("worker:python3 -B ", env!("CARGO_MANIFEST_DIR"), "/workers/iree_worker.py");

pub(super) fn with_delegate() -> Scratch {
    let scratch = Scratch::new();
    compile(&scratch, "tests/delegate/delegate.c", "delegate.so", &["-shared", "-fPIC", "-lm"]);
    scratch
}

pub(super) fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("set {name}, as CONTRIBUTING.md says"))
}

#[test]
#[ignore = "needs LiteRT and tflite-runtime 2.14"]
fn the_reference_kernels_give_the_engine_s_bytes_and_layers() {
    let scratch = Scratch::new();
    // A folder in the working directory must not hide the package.
    scratch.write("numpy/__init__.py", "raise SystemExit(1)");
    scratch.run(&format!("compare {TWICE} --compute-b litert:reference --exact --layers")).exits(0);

    let old = format!("-c litert --python {}", variable("BOARDCHECK_OLD_PYTHON"));
    scratch.run(&format!("{RUN_DIGITS} {old} --json r.json")).exits(0).prints("96.00%");
    assert_eq!(scratch.json("r.json")["backend"]["version"], "2.14.0 (tflite_runtime)");
    scratch.run(&format!("{RUN_DIGITS} -c litert")).exits(0).logs("XNNPACK took").logs("2 CONV_2D");
}

#[test]
#[ignore = "needs LiteRT and tflite-runtime 2.14"]
fn a_delegate_s_share_is_told_apart_from_xnnpack_s() {
    let scratch = with_delegate();
    for python in ["python3".into(), variable("BOARDCHECK_OLD_PYTHON")] {
        let run = format!(
            "run testdata/digits-float.tflite -d testdata/digits {DELEGATE} --python {python}"
        );
        scratch.run(&format!("{run} --compute-option ops=CONV_2D --json r.json")).exits(0);
        let record = scratch.json("r.json");
        let (backend, placement) = (&record["backend"], &record["backend"]["placement"]);
        assert_eq!(placement["delegated"], json!({"CONV_2D": 2}));
        assert_eq!(placement["fallback"].as_object().unwrap().len(), 4);
        assert_eq!(backend["library_sha256"].as_str().unwrap().len(), 64);
        assert_eq!(record["settings"]["jobs"], 1);
        scratch.run(&format!("{run} --compute-option ops=none")).exits(2).logs("takes no operator");
        scratch
            .run(&format!("{run} --compute-option unknown=1"))
            .exits(2)
            .logs("cannot load the delegate");
    }
}

#[test]
#[ignore = "needs LiteRT"]
fn a_delegate_that_crashes_is_reported_with_its_last_words() {
    let faults = "--compute-option fault=crash --compute-option after=5";
    let outcome = with_delegate().run(&format!("{RUN_DIGITS} {DELEGATE} {faults}")).exits(2);
    // The first inference, in which a delegate may compile, is part of loading.
    outcome.logs("case 4").logs("crashing in CONV_2D").logs("4 finished cases");
}

#[test]
#[ignore = "needs TFLite Micro"]
fn tflite_micro_runs_in_the_arena_that_it_reports_and_not_in_half() {
    let scratch = Scratch::new();
    let run = format!("{RUN_DIGITS} -c tflite-micro");
    scratch.run(&format!("{run} --json r.json")).exits(0).prints("96.00%");
    let arena = scratch.json("r.json")["backend"]["arena_bytes"].as_u64().unwrap();
    scratch.run(&format!("{run} --compute-option arena_size={}", arena * 2)).exits(0);
    scratch.run(&format!("{run} --compute-option arena_size={}", arena / 2)).exits(2);
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn onnx_runtime_agrees_with_the_engine_and_an_idle_provider_is_refused() {
    let scratch = Scratch::new();
    let twice = "testdata/digits.onnx testdata/digits.onnx -d testdata/digits";
    let compare = |compute: &str| scratch.run(&format!("compare {twice} --compute-b {compute}"));
    compare("onnxruntime --min-agreement 1 --layers").exits(0);
    compare("onnxruntime:CPUExecutionProvider --compute-option session.x64quantprecision=1")
        .exits(0);
    compare("onnxruntime:azure").exits(2).logs("takes no operator");
    compare("onnxruntime:abacus").exits(2).logs("choose from").logs("CPUExecutionProvider");
}

#[test]
#[ignore = "needs Python"]
fn a_missing_runtime_gives_its_pip_line_and_info_lists_those_found() {
    let scratch = Scratch::new();
    scratch.write("bare", "#!/bin/sh\nexec python3 -S \"$@\"");
    fs::set_permissions(scratch.path("bare"), Permissions::from_mode(0o755)).unwrap();
    for (model, compute, package) in [
        ("digits-int8.tflite", "litert", "ai-edge-litert"),
        ("digits-int8.tflite", "tflite-micro", "tflite-micro"),
        ("digits.onnx", "onnxruntime", "onnxruntime"),
    ] {
        let run = format!("run testdata/{model} -d testdata/digits -c {compute} --python ./bare");
        scratch.run(&run).exits(2).logs(&format!("pip install {package}"));
        scratch.run("info").exits(0).prints(&format!("--compute {compute}"));
        scratch.run("info --python ./bare").exits(0).prints(&format!("pip install {package}"));
    }
}

#[test]
#[ignore = "needs Python"]
fn onnx_runtime_is_imported_with_telemetry_off_unless_the_user_has_chosen() {
    // Without `site`, only these stand-ins can be imported.
    let scratch = Scratch::new();
    write_script(&scratch.path("bare"), "#!/bin/sh\nexec python3 -B -S \"$@\"");
    scratch.write("packages/numpy.py", "");
    let seen =
        "import os\n__version__ = 'saw ' + os.environ.get('ORT_DISABLE_TELEMETRY', 'nothing')";
    scratch.write("packages/onnxruntime.py", seen);
    let mut info = scratch.command("info --python ./bare");
    info.env("PYTHONPATH", scratch.path("packages"));
    Outcome::of(info.env_remove("ORT_DISABLE_TELEMETRY")).exits(0).prints("onnxruntime saw 1");
    Outcome::of(info.env("ORT_DISABLE_TELEMETRY", "0")).exits(0).prints("onnxruntime saw 0");
}

#[test]
#[ignore = "needs Python"]
fn install_advice_fits_the_board() {
    let scratch = Scratch::new();
    let bare = "#!/bin/sh\nexport PYTHONPATH=packages\nshift 2\nscript=$1\nshift\n\
                exec python3 -B -S -c \"$(cat board.py)\n$script\" \"$@\"";
    write_script(&scratch.path("bare"), bare);
    let advice = |model: &str, compute: &str| {
        scratch
            .run(&format!("run testdata/{model} -d testdata/digits -c {compute} --python ./bare"))
            .exits(2)
    };
    let armv7 = "import os, sys\nsys.maxsize = 2**31 - 1\n\
                 os.uname = lambda: os.uname_result(['', '', '', '', 'armv7l'])";
    scratch.write("board.py", format!("{armv7}\nsys.version_info = (3, 9)"));
    advice("digits-int8.tflite", "litert")
        .logs("pip install tflite-runtime 'numpy<2'")
        .logs("no pip");
    advice("digits-int8.tflite", "litert:libedgetpu.so.1").logs("tflite-runtime 2.5");
    advice("digits.onnx", "onnxruntime").logs("pip has none for Python 3.9 on ARMv7");
    scratch.write("board.py", format!("{armv7}\nsys.version_info = (3, 12)"));
    advice("digits-int8.tflite", "litert").logs("pip has none").logs("--runtime-library");

    scratch.write("packages/tflite_runtime.py", "__version__ = '2.14.0'");
    scratch.write("packages/numpy.py", "__version__ = '2.0.2'");
    advice("digits-int8.tflite", "litert").logs("needs NumPy 1");
}

#[test]
#[ignore = "needs tflite-runtime 2.14"]
fn litert_runs_on_a_python_without_its_optional_modules() {
    let scratch = with_delegate();
    // Yocto packs these apart. NumPy loads first, since its own needs are not the worker's.
    let lacking = "dataclasses json tempfile subprocess pathlib inspect shutil platform traceback";
    let python = variable("BOARDCHECK_OLD_PYTHON");
    let script = format!(
        "#!/bin/sh\nshift 2\nscript=$1\nshift\nexec {python} -B -c \"\
         import sys, numpy.random, tflite_runtime.interpreter\n\
         sys.modules.update(dict.fromkeys('{lacking}'.split()))\n$script\" \"$@\""
    );
    write_script(&scratch.path("small"), &script);
    let run = format!("{RUN_DIGITS} {DELEGATE} --python ./small");
    scratch.run(&run).exits(0).prints("96.00%");
}

/// Holds models with state to the reference kernels, over two cases of three frames.
const WITH_STATE: &str = "
import sys, numpy, litert_worker, litert_compiled_worker
from ai_edge_litert import interpreter
from boardcheck_worker import Request

def answers(model):
    model.reset()
    frames = numpy.random.default_rng(0).random([3, *model.inputs[0].shape], 'f')
    return [numpy.array(model.infer([frame])[0][0]).ravel() for frame in frames]

for name, load in [
    ('lstm', lambda request: litert_worker.LiteRtModel(interpreter, './delegate.so', request)),
    ('variables', lambda request: litert_worker.LiteRtModel(interpreter, './delegate.so', request)),
('variables', lambda request: litert_compiled_worker.CompiledModel('gpu', request)),
]:
    path, compiled = f'{sys.argv[1]}/{name}_float32.tflite', []
    request = Request(path)
    request.compiling = lambda: compiled.append(1)
    model = load(request)
    expected = answers(litert_worker.LiteRtModel(interpreter, 'reference', Request(path)))
    compiled.clear()
    for _ in range(2):
        numpy.testing.assert_allclose(answers(model), expected, atol=1e-5)
    print(name, 'is compiled again', len(compiled), 'times')
";

#[test]
#[ignore = "needs LiteRT and a Vulkan driver"]
fn an_accelerator_starts_each_case_from_a_fresh_state_and_compiles_again_only_if_it_must() {
    let (scratch, mut python) = (with_delegate(), Command::new("python3"));
    python
        .args(["-B", "-c", WITH_STATE])
        .arg(fixture("tflite/exact"))
        .current_dir(scratch.path(""));
    python.env("PYTHONPATH", concat!(env!("CARGO_MANIFEST_DIR"), "/workers"));
    Outcome::of(python.env("VK_ICD_FILENAMES", variable("BOARDCHECK_FLOAT32_GPU")))
        .exits(0)
        .prints("lstm is compiled again 0 times")
        .prints("variables is compiled again 2 times");
}

#[test]
#[ignore = "needs LiteRT"]
fn a_worker_s_own_exception_is_no_fault_of_an_operator() {
    let scratch = Scratch::new();
    let verify = |statement: &str| {
        let worker = format!(
            "from litert_worker import *\nfrom ai_edge_litert import interpreter\n\
             class Broken(LiteRtModel):\n    def infer(self, inputs): {statement}\n\
             serve('broken', '1', lambda request: Broken(interpreter, 'reference', request))"
        );
        scratch.write("broken.py", worker);
        let mut command =
            scratch.command("verify testdata/digits-int8.tflite -c 'worker:python3 -B broken.py'");
        Outcome::of(command.env("PYTHONPATH", concat!(env!("CARGO_MANIFEST_DIR"), "/workers")))
    };
    for slip in ["return inputs[9]", "return inputs[0].reshape(7, 11)", "return missing"] {
        verify(slip).exits(2).logs("the worker's own code failed").logs("broken.py");
    }
    let in_one = "return super().infer(inputs) if self.outputs[0].shape != [1, 10] else";
    verify(&format!("{in_one} timed(self.interpreter.get_tensor, 999)")).exits(1).prints("SOFTMAX");
}

#[test]
#[ignore = "needs NumPy"]
fn the_python_library_reports_the_memory_of_its_own_process() {
    let scratch = Scratch::new();
    let worker = "
from boardcheck_worker import Model, Port, serve
class Large(Model):
    inputs = outputs = [Port('x', 'float32', [1, 3])]
    def __init__(self, request): self.weights = b'w' * (100 << 20)
    def infer(self, inputs): return inputs, 1000
serve('large', '1', Large)";
    scratch.write("large.py", worker);
    scratch.write("m.npu", "compiled for an NPU");
    let mut bench =
        scratch.command("bench m.npu -c 'worker:python3 -B large.py' --repeat 2 --json b.json");
    Outcome::of(bench.env("PYTHONPATH", concat!(env!("CARGO_MANIFEST_DIR"), "/workers"))).exits(0);
    let added = scratch.json("b.json")["rows"][0]["measurement"]["model_memory_kb"].as_u64();
    assert!((100 << 10..200 << 10).contains(&added.unwrap()), "{added:?}");
}

#[test]
#[ignore = "needs IREE"]
fn the_example_for_iree_compiles_an_onnx_model_and_agrees_with_the_engine() {
    let twice = "testdata/digits.onnx testdata/digits.onnx -d testdata/digits";
    let gates = "--min-agreement 1 --max-score-error 0.0001";
    Scratch::new().run(&format!("compare {twice} --compute-b '{IREE}' {gates}")).exits(0);
}

#[test]
#[ignore = "needs sshd, QEMU and LiteRT for AArch64"]
fn litert_runs_on_an_aarch64_board() {
    let desk = Desk::new();
    let python = variable("BOARDCHECK_AARCH64_PYTHON");
    let flags = "--board-b pi --compute-b litert:reference --exact --cases 0-39";
    let mut command = desk.command(&format!("compare {TWICE} {flags}"));
    Outcome::of(command.env("BOARDCHECK_PYTHON", &python)).exits(0);
    let run = format!("{RUN_DIGITS} -c litert --python {python} --board pi");
    desk.run(&run).exits(0).logs("XNNPACK took").prints("96.00%");
    desk.run(&format!("{RUN_DIGITS} -c litert --board pi")).exits(2).logs("on pi").logs("--python");
}

#[test]
#[ignore = "needs sshd and BusyBox"]
fn a_worker_s_crash_on_a_board_keeps_the_finished_cases() {
    let desk = Desk::new();
    let folder = desk.here.path("").display().to_string();
    desk.here
        .write("echo.sh", format!("cd {folder}\n[ $2 = T0K3N ] || exit\n{}", super::ECHO_WORKER));
    desk.here.write("fault", "exit 9");
    desk.here.write("m.npu", "compiled for an NPU");
    desk.here.write_long_table("t.csv", 20);
    let run = format!(
        "run m.npu -d t.csv -c 'worker:sh {folder}echo.sh 7 T0K3N' --board pi --json r.json"
    );
    desk.run(&run).exits(2).logs("on pi").logs("case 7").logs("7 finished cases");
    fs::remove_file(desk.here.path("fault")).unwrap();
    desk.run(&format!("{run} --resume")).exits(0).logs("resuming after 7 of 20");
    // The board gets the real command, and its paths are stored as they are.
    let stored = desk.here.json("r.json")["backend"]["compute"][0].to_string();
    assert!(stored.contains(&format!("sh {folder}echo.sh 7 hidden-")), "{stored}");
    let bench = format!("bench m.npu -c 'worker:sh {folder}echo.sh 7 T0K3N' --repeat 2 --number 2");
    desk.run(&format!("{bench} --board pi")).exits(0);
}
