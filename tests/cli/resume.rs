//! Runs that are cut short, and `--resume`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

use crate::scratch::Scratch;

const RUN: &str = "run m.onnx -d t.csv --json r.json --save-outputs o.npy";

fn long_job() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("m.onnx", scratch.bytes("models/mixes-rows.onnx"));
    scratch.write_long_table("t.csv", 4000);
    scratch
}

/// Signals the run after some of its cases, and gives its status and last line. It cannot finish
/// first, because the rest of its log does not fit in the pipe.
fn cut_short(scratch: &Scratch, command: &str, signal: Signal) -> (Option<i32>, String) {
    cut_short_after(scratch, command, signal, || {})
}

/// As [`cut_short`], with something to do while the run is under way.
fn cut_short_after(
    scratch: &Scratch,
    command: &str,
    signal: Signal,
    meanwhile: impl FnOnce(),
) -> (Option<i32>, String) {
    let mut command = scratch.command(&format!("{command} --verbose"));
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(log.nth(500).is_some());
    meanwhile();
    kill_process(Pid::from_child(&child), signal).unwrap();
    let last = log.last().unwrap_or_default();
    (child.wait().unwrap().code(), last)
}

#[test]
fn a_resumed_run_equals_an_uninterrupted_one() {
    let scratch = long_job();
    scratch.run(RUN).exits(0);
    let (cases, scores) = (scratch.cases("r.json"), scratch.bytes("o.npy"));
    for signal in [Signal::INT, Signal::TERM, Signal::KILL] {
        scratch.run(&format!("{RUN} -i 1")).exits(0);
        let files = || [scratch.bytes("r.json"), scratch.bytes("o.npy")];
        let earlier = files();
        let (status, message) = cut_short(&scratch, RUN, signal);
        if signal != Signal::KILL {
            assert_eq!(status, Some(2));
            assert!(message.contains("with --resume"), "{message}");
        }
        assert_eq!(files(), earlier);

        let resumed = scratch.run(&format!("{RUN} --resume --verbose")).exits(0);
        assert!(!resumed.logs("resuming after").stderr.contains("case 0 ("));
        assert!(scratch.cases("r.json") == cases && scratch.bytes("o.npy") == scores);
        assert_eq!(scratch.files(), [".o.npy.boardcheck", "m.onnx", "o.npy", "r.json", "t.csv"]);
    }
}

#[test]
fn a_run_without_output_files_survives_two_interruptions() {
    let scratch = long_job();
    let command = "run m.onnx -d t.csv --resume";
    let whole = scratch.run(command).exits(0).logs("no interrupted run");
    let accuracy = whole.stdout.lines().find(|line| line.starts_with("Top-1")).unwrap();
    cut_short(&scratch, command, Signal::KILL);
    cut_short(&scratch, command, Signal::INT);
    scratch.run(command).exits(0).logs("resuming after").prints(accuracy);
}

#[test]
fn a_changed_job_is_refused_and_the_finished_cases_stay() {
    let scratch = long_job();
    let command = "run m.onnx -d t.csv --json r.json";
    cut_short(&scratch, command, Signal::INT);
    let resume = format!("{command} --resume");
    for (flags, what) in [
        ("-i 3000", "the choice of cases"),
        ("--shard 1/2", "the --shard setting"),
        ("--save-outputs o.npy", "the --save-outputs setting"),
        ("--min-accuracy 0.1", "a gate's setting"),
    ] {
        scratch.run(&format!("{resume} {flags}")).exits(2).logs(&format!("{what} has changed"));
    }

    let mut edited = scratch.bytes("t.csv");
    let first_digit = "a,b,c,label\n".len();
    edited[first_digit] = if edited[first_digit] == b'1' { b'2' } else { b'1' };
    for (name, content, what) in
        [("m.onnx", scratch.bytes("models/echo.onnx"), "the model"), ("t.csv", edited, "the data")]
    {
        let original = scratch.bytes(name);
        scratch.write(name, content);
        scratch.run(&resume).exits(2).logs(&format!("{what} has changed"));
        scratch.write(name, original);
    }
    scratch.run(&format!("{resume} --jobs 3")).exits(0).logs("resuming after");
}

#[test]
fn a_run_that_starts_over_says_so_and_keeps_the_finished_cases() {
    let scratch = long_job();
    cut_short(&scratch, RUN, Signal::INT);
    let warning = "cases of an unfinished run, and this run starts over";
    scratch.run(&format!("{RUN} -i 5")).exits(0).logs(warning);
    scratch.run(&format!("{RUN} --resume")).exits(0).logs("resuming after");

    cut_short(&scratch, RUN, Signal::INT);
    scratch.run(RUN).exits(0).logs(warning);
    assert_eq!(scratch.files(), [".o.npy.boardcheck", "m.onnx", "o.npy", "r.json", "t.csv"]);
}

#[test]
fn a_second_run_cannot_write_the_outputs_of_one_under_way() {
    let scratch = long_job();
    cut_short_after(&scratch, RUN, Signal::KILL, || {
        let second = scratch.run("run m.onnx -d t.csv -i 5 --json other.json --save-outputs o.npy");
        second.exits(2).logs("cannot write o.npy: another run is writing it");
    });
    assert!(!scratch.path("other.json").exists());
    scratch.run(&format!("{RUN} -i 5")).exits(0);
}

#[test]
fn a_change_to_any_image_is_noticed() {
    let scratch = Scratch::new();
    (0..200).for_each(|id| scratch.write_image(&format!("images/{id:03}.pgm"), &[0]));
    // All cases finish, and then the record cannot be written.
    let run = "run testdata/digits-int8.tflite -d images -i 9 --json r.json --html /dev/full";
    scratch.run(run).exits(2).logs("9 finished cases are kept");
    let journal = scratch.text("r.json.unfinished");
    scratch.write("r.json.unfinished", journal.split_inclusive('\n').take(3).collect::<String>());
    scratch.write_image("images/005.pgm", &[1]);
    scratch.run(&format!("{run} --resume")).exits(2).logs("the data has changed");
}

#[test]
fn a_run_that_only_saves_its_failures_can_be_resumed() {
    let scratch = long_job();
    let command = "run m.onnx -d t.csv --save-failures bad";
    cut_short(&scratch, command, Signal::KILL);
    scratch.run(&format!("{command} --resume")).exits(0).logs("resuming after");
    assert!(scratch.path("bad/failures.csv").exists());
}
