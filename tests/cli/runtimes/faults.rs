//! Workers that crash, hang or send nonsense.

use std::fs;
use std::process::Stdio;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use super::{RUN_ECHO, with_echo_worker};
use crate::scratch::Scratch;

/// Starts a process of its own, which must not be left behind either.
const HANG: &str = "sleep 600 & echo $! >>pids; : >hanging; wait";

#[track_caller]
fn soon(holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(30));
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
fn no_worker_is_left(scratch: &Scratch) {
    let is_gone =
        |id: &str| !fs::read(format!("/proc/{id}/cmdline")).is_ok_and(|it| !it.is_empty());
    soon(|| scratch.text("pids").lines().all(is_gone));
}

#[test]
fn a_fault_names_its_case_and_keeps_the_finished_ones() {
    for (fault, cause) in [
        ("kill -s SEGV $$", "crashed with signal: 11"),
        ("sleep 600 & echo $! >>pids; exit 3", "ended early with exit status: 3"),
        (HANG, "no answer within the time limit of 5 s"),
        ("echo 'Loading firmware' >&4", "\"Loading firmware\": no reply starts so"),
        ("printf 'result 1 4\\nabcd' >&4", "a result of 4 bytes"),
        ("printf 'result 1 12\\nabcd' >&4; exit", "ended early"),
        ("echo ready >&4", "`ready` where `result` was due"),
        ("echo 'error the device is gone' >&4", "failed: the device is gone"),
    ] {
        let scratch = with_echo_worker();
        let run = format!("{RUN_ECHO} --compute-timeout 5 --save-outputs o.npy");
        scratch.write("fault", format!("seq 100; echo 'last words' >&2; {fault}"));
        let outcome =
            scratch.run(&run).exits(2).logs("case 7").logs(cause).logs("100\n  last words");
        assert!(!outcome.logs("7 finished cases").stderr.contains("  50\n"));
        assert!(!scratch.path("o.npy").exists());
        no_worker_is_left(&scratch);

        fs::remove_file(scratch.path("fault")).unwrap();
        scratch.write("version", "2.0");
        scratch.run(&format!("{run} --resume")).exits(2).logs("the runtime's version has changed");
        scratch.write("version", "1.0");
        scratch.run(&format!("{run} --resume")).exits(0).logs("resuming after 7 of 20");
        scratch.run(&format!("{RUN_ECHO} --save-outputs whole.npy")).exits(0);
        assert_eq!(scratch.bytes("o.npy"), scratch.bytes("whole.npy"));
    }
}

#[test]
fn a_hanging_worker_ends_with_the_program_however_that_ends() {
    for signal in [Signal::INT, Signal::TERM, Signal::KILL] {
        let scratch = with_echo_worker();
        scratch.write("fault", HANG);
        let mut command = scratch.command(RUN_ECHO);
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        soon(|| scratch.path("hanging").exists());
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!(child.wait().unwrap().code(), (signal != Signal::KILL).then_some(2));
        no_worker_is_left(&scratch);
    }
}

#[test]
fn a_program_that_is_no_worker_gets_a_message() {
    let scratch = with_echo_worker();
    let run = |command: &str| {
        scratch.run(&format!("run m.npu -d t.csv -c \"worker:{command}\"")).exits(2)
    };
    run("./absent").logs("cannot start ./absent");
    run("echo hello 1 wrong descriptor").logs("ended early").logs("  hello 1 wrong descriptor");
    run("sh -c 'echo hello 9 future 1 >&4'").logs("speaks version 1");
    run("sh 'unclosed").logs("check its quotes");
}

#[test]
fn a_missing_python_or_runtime_gets_its_remedy() {
    let scratch = Scratch::new();
    let run = "run testdata/digits-int8.tflite -d testdata/digits -c litert";
    scratch.run(&format!("{run} --python ./absent")).exits(2).logs("./absent").logs("--python");
    let mut command = scratch.command(run);
    crate::support::Outcome::of(command.env("BOARDCHECK_PYTHON", "/absent"))
        .exits(2)
        .logs("/absent");
    scratch
        .run("run testdata/digits.onnx -d testdata/digits -c litert")
        .exits(2)
        .logs("only TFLite");
}
