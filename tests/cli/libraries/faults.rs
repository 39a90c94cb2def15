//! A library that is missing, is the wrong one, hangs or dies.

use super::{add_delegate, shell, with_libraries};
use crate::scratch::{RUN_DIGITS, Scratch};

const RUN_ONNX: &str = "run testdata/digits.onnx -d testdata/digits -c onnxruntime";

/// Compiles `source` to `name`.so, and runs the digits on LiteRT from that.
fn run_on(scratch: &Scratch, name: &str, source: &str, flags: &str) -> crate::support::Outcome {
    scratch.write(
        "library.c",
        format!("#include <stdlib.h>\n#include <stdio.h>\n#include <unistd.h>\n{source}"),
    );
    shell(scratch, &format!("cc -shared -fPIC -o {name}.so library.c"));
    scratch.run(&format!("{RUN_DIGITS} -c litert --runtime-library {name}.so {flags}")).exits(2)
}

#[test]
fn a_library_that_cannot_serve_is_named_with_the_cause() {
    let scratch = Scratch::new();
    let run = |library: &str| {
        scratch.run(&format!("{RUN_DIGITS} -c litert --runtime-library {library}")).exits(2)
    };
    run("absent.so").logs("there is no absent.so").logs("libLiteRt.so");
    run("testdata").logs("testdata has no libLiteRt.so");
    run("testdata/digits.onnx").logs("cannot load the library").logs("invalid ELF header");
    run_on(&scratch, "empty", "", "").logs("empty.so is not a library of LiteRT");
    let onnx = scratch.run(&format!("{RUN_ONNX} --runtime-library empty.so")).exits(2);
    onnx.logs("is not a library of ONNX Runtime");
    run_on(&scratch, "part", "void TfLiteInterpreterCreate(void) {}", "")
        .logs("lacks the function");
    run_on(&scratch, "old", "void LiteRtCreateCompiledModel(void) {}", "").logs("older than");
    run_on(&scratch, "needy", "void absent(void); void f(void) { absent(); }", "").logs("absent");

    let mut foreign = scratch.bytes("empty.so");
    // The field for the machine, and the number of RISC-V.
    foreign[18] = 243;
    scratch.write("foreign.so", foreign);
    run("foreign.so").logs("built for another architecture");
}

#[test]
fn a_library_that_hangs_or_dies_as_it_loads_ends_the_job() {
    let scratch = Scratch::new();
    let at_load = |body| format!("__attribute__((constructor)) void start(void) {{ {body} }}");
    let dies = run_on(&scratch, "dies", &at_load(r#"fputs("no NPU\n", stderr); abort();"#), "");
    dies.logs("crashed").logs("no NPU");
    run_on(&scratch, "hangs", &at_load("pause();"), "--compute-timeout 0.5").logs("gave no answer");
}

#[test]
fn no_other_runtime_passes_for_the_library() {
    let scratch = Scratch::new();
    let run = format!("{RUN_DIGITS} --runtime-library libLiteRt.so");
    scratch.run(&run).exits(2).logs("name the library's runtime with --compute");
    let compare = "compare testdata/digits.onnx testdata/digits.onnx -d testdata/digits";
    scratch.run(&format!("{compare} --runtime-library lib.so")).exits(2).logs("with --compute");
    scratch.run(&format!("{run} -c tflite-micro")).exits(2).logs("has no C API");
}

#[test]
#[ignore = "needs LiteRT"]
fn a_delegate_that_dies_or_hangs_in_a_library_leaves_the_finished_cases() {
    let scratch = with_libraries();
    add_delegate(&scratch);
    let run = |options: &str| {
        let options = options.split(' ').map(|option| format!(" --compute-option {option}"));
        let flags = "-c litert:delegate.so --runtime-library lib --compute-timeout 3";
        scratch.run(&format!("{RUN_DIGITS} {flags}{}", String::from_iter(options))).exits(2)
    };
    // The first inference is on zeros.
    run("fault=crash after=6").logs("crashing in CONV_2D").logs("5 finished cases");
    run("fault=hang after=6").logs("gave no answer").logs("5 finished cases");
    run("fault=error after=6").logs("failing in CONV_2D").logs("5 finished cases");
    run("ops=none").logs("takes no operator");
    run("unknown=1").logs("cannot load the delegate");
    for device in ["gpu", "npu"] {
        let flags = "--runtime-library lib --env VK_ICD_FILENAMES=absent.json";
        scratch.run(&format!("{RUN_DIGITS} -c litert:{device} {flags}")).exits(2);
    }
}
