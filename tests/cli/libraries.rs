//! LiteRT and ONNX Runtime from their shared libraries, held to their Python packages.

mod boards;
mod faults;

use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::scratch::{RUN_DIGITS, Scratch};
use crate::support::Outcome;

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");
const DIGITS: &str = "-d testdata/digits";

pub fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("set {name}, as CONTRIBUTING.md says"))
}

/// The folder with both runtimes' libraries for an architecture.
fn libraries(architecture: &str) -> PathBuf {
    PathBuf::from(variable("BOARDCHECK_LIBRARIES")).join(architecture)
}

fn shell(scratch: &Scratch, script: &str) -> String {
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).env("PROJECT", PROJECT).current_dir(scratch.path(""));
    Outcome::of(&mut shell).exits(0).stdout
}

/// A folder with the links `lib`, to this machine's libraries, and `fixtures`.
pub fn with_libraries() -> Scratch {
    let scratch = Scratch::with_fixtures("");
    symlink(libraries(std::env::consts::ARCH), scratch.path("lib")).unwrap();
    scratch
}

fn add_delegate(scratch: &Scratch) {
    shell(
        scratch,
        r#"cc -O1 -shared -fPIC -o delegate.so "$PROJECT/tests/delegate/delegate.c" -lm"#,
    );
}

/// Writes `libtensorflowlite_c.so`. The wheel's library also refers to Python, which is never called.
fn add_tflite_c(scratch: &Scratch) {
    let python = variable("BOARDCHECK_OLD_PYTHON");
    let script = format!(
        r#"wheel=$(echo "$(dirname {python})"/../lib/*/site-packages/tflite_runtime/*.so)
        nm -Du "$wheel" | awk '$2 ~ /^_?Py/ {{ print "char " $2 "[512];" }}' >python.c
        cc -O1 -Wall -Werror -shared -fPIC -o libtensorflowlite_c.so python.c \
            "$PROJECT/tests/cli/libraries/tflite_c_shim.c" "$wheel" -Wl,-rpath,"${{wheel%/*}}""#
    );
    shell(scratch, &script);
}

/// Runs `arguments` with `python` and with `library`, which must give the same bytes and facts.
/// Gives what the library's record says about the runtime.
#[track_caller]
fn agree(scratch: &Scratch, arguments: &str, python: &str, library: &str) -> Value {
    let ways = [("a", format!("--python {python}")), ("b", format!("--runtime-library {library}"))];
    let [a, b] = ways.map(|(name, flag)| {
        for ending in ["json", "npy"] {
            std::fs::remove_file(scratch.path(&format!("{name}.{ending}"))).ok();
        }
        let files = format!("--json {name}.json --save-outputs {name}.npy");
        scratch.run(&format!("run {arguments} {flag} {files}")).exits(0);
        (scratch.json(&format!("{name}.json")), scratch.bytes(&format!("{name}.npy")))
    });
    assert!(a.1 == b.1, "other bytes for {arguments}");
    for fact in ["/model", "/backend/placement", "/backend/library_sha256", "/backend/name"] {
        assert_eq!(a.0.pointer(fact), b.0.pointer(fact), "{arguments}");
    }
    assert_ne!(a.0["backend"]["version"], b.0["backend"]["version"]);
    b.0["backend"].clone()
}

/// The model and its data: rows of seeded values.
fn random_cases(scratch: &Scratch, model: &str) -> String {
    scratch.run(&format!("inspect {model} --json i.json"));
    let sizes = scratch.json("i.json")["inputs"][0]["shape"].as_array().unwrap().clone();
    let length: u64 = sizes.iter().map(|size| size.as_u64().unwrap_or(1)).product();
    let mut random = fastrand::Rng::with_seed(3);
    let mut row = || (0..length).map(|_| format!("{:.2}", random.f32())).join(",");
    scratch.write("rows.csv", (0..6).map(|_| row() + ",1\n").join(""));
    format!("{model} -d rows.csv --label-column {}", length + 1)
}

#[test]
#[ignore = "needs LiteRT"]
fn litert_s_library_gives_the_bytes_of_its_python_package() {
    let scratch = with_libraries();
    add_delegate(&scratch);
    let same = |arguments: &str| agree(&scratch, arguments, "python3", "lib/libLiteRt.so");
    let backend = same(&format!("testdata/digits-int8.tflite {DIGITS} -c litert --threads 2"));
    assert_eq!(backend["placement"]["delegated"]["CONV_2D"], 2);
    assert!(backend["version"].as_str().unwrap().ends_with("(libLiteRt.so)"));
    // Float sums differ in their order among the three kinds of kernels.
    let outputs = ["litert", "litert:builtin", "litert:reference"].map(|compute| {
        same(&format!("testdata/digits-float.tflite {DIGITS} -i 40 -c {compute}"));
        scratch.bytes("b.npy")
    });
    assert!(outputs.iter().all_unique());
    let delegate = "-c litert:delegate.so --compute-option ops=FULLY_CONNECTED";
    let backend = same(&format!("testdata/digits-float.tflite {DIGITS} -i 40 {delegate}"));
    assert_eq!(backend["placement"]["delegated"], json!({"FULLY_CONNECTED": 1}));
    same(&(random_cases(&scratch, "fixtures/tflite/running_total.tflite") + " -c litert:builtin"));
}

/// Writes `name`: the sample int8 model, after `change` to its `graph`.
fn write_variant(scratch: &Scratch, name: &str, change: &str) {
    let script = format!(
        "import flatbuffers
from ai_edge_litert import schema_py_generated as schema
model = schema.ModelT.InitFromPackedBuf(open('testdata/digits-int8.tflite', 'rb').read(), 0)
graph = model.subgraphs[0]
{change}
builder = flatbuffers.Builder()
builder.Finish(model.Pack(builder), b'TFL3')
open('{name}', 'wb').write(builder.Output())"
    );
    scratch.write("variant.py", script);
    shell(scratch, "python3 variant.py");
}

#[test]
#[ignore = "needs LiteRT and tflite-runtime 2.14"]
fn open_sizes_are_settled_as_in_python() {
    let scratch = with_libraries();
    add_tflite_c(&scratch);
    let open = "image = graph.tensors[graph.inputs[0]]
image.shape, image.shapeSignature = [1, 1, 1, 1], [-1, -1, -1, 1]";
    write_variant(&scratch, "open.tflite", open);
    let run = format!("open.tflite {DIGITS} -i 20 -c litert");
    for (python, library) in [("python3", "lib"), (&variable("BOARDCHECK_OLD_PYTHON"), ".")] {
        agree(&scratch, &format!("{run} --input-shape 1,8,8,1"), python, library);
        let refused =
            |flags| scratch.run(&format!("run {run} --runtime-library {library} {flags}"));
        refused("").exits(2).logs("[?, ?, ?, 1], which leaves sizes open");
        refused("--input-shape 1,8,8,3").exits(2).logs("has fixed sizes");
    }
}

#[test]
#[ignore = "needs LiteRT"]
fn outputs_of_one_name_are_kept_apart() {
    let scratch = with_libraries();
    let twice = "graph.outputs = [graph.outputs[0], graph.operators[4].outputs[0]]
for index in graph.outputs: graph.tensors[index].name = b'twice'";
    write_variant(&scratch, "twice.tflite", twice);
    agree(
        &scratch,
        &format!("twice.tflite {DIGITS} -c litert --output-name twice"),
        "python3",
        "lib",
    );
}

#[test]
#[ignore = "needs tflite-runtime 2.14"]
fn the_tflite_c_api_gives_the_bytes_of_the_same_release_in_python() {
    let (scratch, python) = (with_libraries(), variable("BOARDCHECK_OLD_PYTHON"));
    add_delegate(&scratch);
    add_tflite_c(&scratch);
    let same = |arguments: &str| agree(&scratch, arguments, &python, "libtensorflowlite_c.so");
    let backend = same(&format!("testdata/digits-int8.tflite {DIGITS} -c litert"));
    assert_eq!(backend["version"], "2.14.0 (libtensorflowlite_c.so)");
    let delegate = "-c litert:delegate.so --compute-option ops=CONV_2D";
    let backend = same(&format!("testdata/digits-float.tflite {DIGITS} {delegate}"));
    assert_eq!(backend["placement"]["delegated"], json!({"CONV_2D": 2}));
    same(&(random_cases(&scratch, "fixtures/tflite/running_total.tflite") + " -c litert"));
    for compute in ["reference", "gpu"] {
        let run = format!("{RUN_DIGITS} -c litert:{compute} --runtime-library .");
        scratch.run(&run).exits(2).logs("the TfLite C API has no");
    }
}

#[test]
#[ignore = "needs ONNX Runtime"]
fn onnx_runtime_s_library_gives_the_bytes_of_its_python_package() {
    let scratch = with_libraries();
    let same = |arguments: &str| agree(&scratch, arguments, "python3", "lib");
    let digits = format!("testdata/digits.onnx {DIGITS}");
    same(&format!("{digits} -c onnxruntime --threads 2"));
    same(&format!("{digits} -c onnxruntime:cpu --compute-option session.x64quantprecision=1"));
    same(&(random_cases(&scratch, "fixtures/onnx/forest_binary.onnx") + " -c onnxruntime"));
    let run =
        |flags| scratch.run(&format!("run {digits} --runtime-library lib -c {flags}")).exits(2);
    run("onnxruntime:azure").logs("takes no operator");
    run("onnxruntime:abacus").logs("choose from").logs("CPUExecutionProvider");
    run("onnxruntime --compute-option speed=1").logs("no option 'speed'");
}

#[test]
#[ignore = "needs LiteRT and ONNX Runtime"]
fn verify_and_layers_work_through_a_library() {
    let scratch = with_libraries();
    add_delegate(&scratch);
    let verify =
        |flags: &str| scratch.run(&format!("verify testdata/{flags} --runtime-library lib"));
    verify("digits.onnx -c onnxruntime").exits(0);
    verify("digits-int8.tflite -c litert").exits(0);
    let fault = "--compute-option fault=ignored-zero-point --compute-option in=FULLY_CONNECTED";
    verify(&format!("digits-int8.tflite -c litert:delegate.so {fault} --json v.json")).exits(1);
    assert!(scratch.json("v.json")["faults"].to_string().contains("FULLY_CONNECTED"));
    let twice = format!("testdata/digits-int8.tflite testdata/digits-int8.tflite {DIGITS}");
    let side = "--compute-b litert:reference --runtime-library-b lib";
    scratch.run(&format!("compare {twice} {side} --exact --layers")).exits(0);
}

#[test]
#[ignore = "needs LiteRT and ONNX Runtime"]
fn a_library_s_memory_is_less_than_python_s_and_info_finds_it() {
    let scratch = with_libraries();
    let peak = |flags: &str| {
        let bench = "bench testdata/digits-int8.tflite -c litert --repeat 2 --number 2";
        scratch.run(&format!("{bench} {flags} --json b.json")).exits(0);
        scratch.json("b.json")["rows"][0]["measurement"]["vmhwm_kb"].as_u64().unwrap()
    };
    let (library, python) = (peak("--runtime-library lib"), peak(""));
    assert!((2000..python / 2).contains(&library), "{library} and {python} KiB");

    let mut info = scratch.command("info --env LD_LIBRARY_PATH=lib");
    assert!(!Outcome::of(&mut info).exits(0).stdout.contains("libLiteRt.so"));
    let found = Outcome::of(info.env("PATH", "")).exits(0);
    found.prints("(libLiteRt.so)").prints("(libonnxruntime.so.1");
}
