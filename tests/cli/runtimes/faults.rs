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
fn a_benchmark_s_process_and_its_worker_end_with_the_program() {
    for signal in [Signal::INT, Signal::KILL] {
        let scratch = with_echo_worker();
        scratch.write("fault", format!("echo $PPID >>pids; {HANG}"));
        let mut command = scratch.command("bench m.npu -c 'worker:sh echo.sh 0'");
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        soon(|| scratch.path("hanging").exists());
        kill_process(Pid::from_child(&child), signal).unwrap();
        child.wait().unwrap();
        no_worker_is_left(&scratch);
    }
}

#[test]
fn ssh_ends_with_the_program() {
    let scratch = Scratch::new();
    // Its first input shows that the program has finished starting it.
    scratch.write("ssh.sh", "read -r first; echo $$ >pids; : >hanging; exec sleep 600");
    let mut command = scratch.command("info --board pi");
    let mut child = command.env("BOARDCHECK_SSH", "sh ssh.sh").spawn().unwrap();
    soon(|| scratch.path("hanging").exists());
    child.kill().and_then(|()| child.wait()).unwrap();
    no_worker_is_left(&scratch);
}

#[test]
fn a_reply_too_many_is_an_error_wherever_it_comes_and_leaves_nothing_to_resume() {
    for (protocol, case) in itertools::iproduct!(["1", "2"], [0, 7, 19]) {
        let scratch = with_echo_worker();
        scratch.write("protocol", protocol);
        scratch.write("fault", "printf 'result 1 12\\nabcdabcdabcd' >&4");
        let run = format!("run m.npu -d t.csv -c 'worker:sh echo.sh {case}' --json r.json");
        let outcome = scratch.run(&run).exits(2).logs("replied twice");
        assert!(!outcome.stderr.contains("--resume") && !scratch.path("r.json").exists());
        no_worker_is_left(&scratch);
    }
}

#[test]
fn a_single_session_s_last_reply_must_be_its_only_one() {
    // A model with state has a session and no queue.
    let scratch = with_echo_worker();
    scratch.write("protocol", "2");
    scratch.write("description", "stateful\n");
    scratch.write("fault", "printf 'result 1 12\\nabcdabcdabcd' >&4");
    // The repeats at the end count too.
    scratch.run(&format!("{RUN_ECHO} -i 3")).exits(0);
    scratch.run(&format!("{RUN_ECHO} -i 8")).exits(2).logs("case 7").logs("replied twice");
    fs::remove_file(scratch.path("description")).unwrap();
    scratch.write("protocol", "1");
    scratch.write("description", "stateful\n");
    scratch.run(&format!("{RUN_ECHO} -i 8")).exits(2).logs("replied twice");
    scratch.write("protocol", "2");
    scratch.run("bench m.npu -c 'worker:sh echo.sh 0'").exits(2).prints("replied twice");
}

#[test]
fn a_worker_of_version_1_need_not_survive_a_second_load() {
    let scratch = with_echo_worker();
    scratch.write("fault", "cat() { exit 1; }; : >description");
    scratch.run(RUN_ECHO).exits(0);
}

#[test]
fn a_program_that_is_no_worker_gets_a_message() {
    let scratch = with_echo_worker();
    let run = |command: &str| {
        scratch.run(&format!("run m.npu -d t.csv -c \"worker:{command}\"")).exits(2)
    };
    run("./absent").logs("cannot start ./absent");
    scratch.write("wrong.sh", "echo hello 1 wrong descriptor");
    run("sh wrong.sh").logs("ended early").logs("  hello 1 wrong descriptor");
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

#[test]
fn an_error_is_reported_even_if_the_worker_ends_before_its_sync() {
    let scratch = with_echo_worker();
    scratch.write("protocol", "2");
    scratch.write("fault", "echo 'last words'; echo 'error the device is gone' >&4; exit 1");
    scratch.run(RUN_ECHO).exits(2).logs("failed: the device is gone").logs("last words");
}
