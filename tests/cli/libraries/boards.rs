//! Libraries on boards that have BusyBox, an old glibc and no Python.

#[path = "../../../workers/library/compile.rs"]
mod worker;

use std::path::Path;
use std::process::Command;

use itertools::Itertools;

use super::{DIGITS, PROJECT, libraries, shell, variable};
use crate::board::Desk;
use crate::board_server::{Machine, Server};
use crate::scratch::{RUN_DIGITS, Scratch};

/// `python` has LiteRT for the board's architecture. `gate` holds ONNX Runtime to this machine's.
fn runs_both_runtimes(machine: Machine, python: &str, gate: &str) {
    let desk = Desk { here: Scratch::new(), board: Server::start(machine) };
    desk.board.introduce("pi", &desk.here);
    let folder = libraries(desk.board.machine.architecture).display().to_string();
    // Under QEMU, both need a /proc/cpuinfo that describes an ARM CPU.
    let cpu = format!("QEMU_LD_PREFIX={folder}/../../aarch64/cortex-a53");
    let board = format!("--board pi --env {cpu}");
    desk.run(&format!("{RUN_DIGITS} -c litert {board}")).exits(2).logs("--runtime-library");

    let twice = |model: &str| format!("compare testdata/{model} testdata/{model} {DIGITS}");
    let sides = format!("--python-a {python} --runtime-library-b {folder}/libLiteRt.so");
    let litert = format!("{} -c litert {sides} {board} --exact", twice("digits-int8.tflite"));
    desk.run(&litert).exits(0).logs("XNNPACK took").prints("(libLiteRt.so)");

    // With no flag, the library is found as the loader would find it.
    let sides = format!("--board-b pi --env-b LD_LIBRARY_PATH={folder} --env-b {cpu}");
    let onnx = format!("{} -c onnxruntime {sides} {gate}", twice("digits.onnx"));
    desk.run(&onnx).exits(0).prints("(libonnxruntime.so.1");

    let flags = format!("-c litert --runtime-library {folder} {board}");
    desk.run(&format!("bench testdata/digits-int8.tflite --repeat 2 --number 2 {flags}")).exits(0);
    desk.board.becomes_idle();
}

#[test]
#[ignore = "needs sshd, BusyBox, LiteRT and ONNX Runtime"]
fn a_board_without_python_runs_both_runtimes() {
    let python = shell(&Scratch::new(), "command -v python3");
    runs_both_runtimes(Machine::native(), python.trim(), "--exact");
}

#[test]
#[ignore = "needs sshd, BusyBox, QEMU, and the program and both runtimes for AArch64"]
fn an_aarch64_board_without_python_runs_both_runtimes() {
    variable("BOARDCHECK_AARCH64_BINARY");
    let gate = "--min-agreement 1 --max-score-error 0.00001";
    runs_both_runtimes(Machine::first(), &variable("BOARDCHECK_AARCH64_PYTHON"), gate);
}

/// A symbol's name, with its glibc version as numbers.
fn versioned(symbol: &str) -> Option<(&str, Vec<u32>)> {
    let (name, version) = symbol.split_once('@')?;
    let numbers = version.trim_start_matches('@').strip_prefix("GLIBC_")?.split('.');
    Some((name, numbers.map(str::parse).try_collect().ok()?))
}

#[test]
#[ignore = "needs the cross compilers and QEMU"]
fn the_worker_needs_only_glibc_2_17_on_every_architecture() {
    let scratch = Scratch::new();
    for (target, qemu) in [
        ("x86_64-linux-gnu", "x86_64"),
        ("aarch64-linux-gnu", "aarch64"),
        ("arm-linux-gnueabihf", "arm"),
    ] {
        let mut compiler = Command::new(format!("{target}-gcc"));
        // Without the older kind of hash table, readelf cannot count the symbols.
        compiler.args(["-Wall", "-Wextra", "-Werror", "-Wl,--hash-style=both"]);
        let sources = Path::new(PROJECT).join("workers/library");
        worker::compile(compiler, true, &sources, &scratch.path("worker")).unwrap();

        let dynamic = shell(&scratch, "readelf --dynamic worker");
        assert!(dynamic.contains("[libdl.so.2]") && !dynamic.contains("(VER"), "{dynamic}");
        let symbols = |file: &str, condition: &str| {
            let list = format!("readelf --use-dynamic --syms --wide {file}");
            shell(&scratch, &format!("{list} | awk '{condition} {{ print $8 }}'"))
        };
        let needed = symbols("worker", r#"$7 == "UND" && $5 == "GLOBAL""#);
        let glibc = format!("$({target}-gcc -print-file-name=libc.so.6)");
        let offered = symbols(&glibc, r#"$7 != "UND""#);
        let old =
            offered.lines().filter_map(versioned).filter(|(_, version)| version[..] <= [2, 17][..]);
        let old = old.map(|(name, _)| name).collect_vec();
        assert!(needed.lines().contains("dlopen"), "{needed}");
        assert_eq!(needed.lines().filter(|name| !old.contains(name)).collect_vec(), [""; 0]);

        let start = format!("qemu-{qemu} ./worker litert libm.so.6 '' '' 3</dev/null 4>&1 || :");
        assert!(shell(&scratch, &start).contains("libm.so.6 is not a library of LiteRT"));
    }
}
