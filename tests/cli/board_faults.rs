//! Boards and connections that fail in the middle of a job.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::thread;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::board::Desk;
use crate::board_server::{CASES_BEFORE_HOLD, Cable, wait_until, write_script};
use crate::scratch::RUN_DIGITS as RUN;
use crate::support::{Outcome, program};

/// Runs `arguments`, and cuts the connection once the first cases have come.
fn cut_mid_run(desk: &Desk, arguments: &str) -> Outcome {
    desk.board.hold();
    let mut command = desk.command(&format!("{arguments} --verbose --board pi --board-retries 0"));
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut stderr = String::new();
    for line in BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap) {
        if line.contains(&format!("case {} (", CASES_BEFORE_HOLD - 1)) {
            desk.board.stop();
        }
        stderr += &(line + "\n");
    }
    desk.board.release();
    Outcome { status: child.wait().unwrap().code(), stdout: String::new(), stderr }
}

#[test]
#[ignore = "needs sshd and BusyBox"]
fn a_run_whose_connection_is_killed_resumes_to_the_same_result() {
    let desk = Desk::new();
    desk.run(&format!("{RUN} --json whole.json --save-outputs whole.npy")).exits(0);
    let run = format!("{RUN} --json r.json --save-outputs r.npy");
    for place in ["--board pi", ""] {
        cut_mid_run(&desk, &run)
            .exits(2)
            .logs("the connection to pi was lost")
            .logs(&format!("{CASES_BEFORE_HOLD} finished cases are kept"));
        desk.board.becomes_idle();

        desk.board.rewire(Cable::default());
        desk.run(&format!("{run} --resume {place} -i 150")).exits(2).logs("cannot resume");
        let resumed = desk.run(&format!("{run} --resume --verbose {place}")).exits(0);
        assert!(!resumed.logs("resuming after").stderr.contains("case 0 ("));
        assert_eq!(desk.findings("r.json"), desk.findings("whole.json"));
        assert_eq!(desk.here.bytes("r.npy"), desk.here.bytes("whole.npy"));
    }
    // The last run began on the board and ended here, and its record names both.
    let record = desk.here.json("r.json");
    let first_host = record["other_hosts"].get(0).unwrap_or(&record["host"]);
    assert_eq!(first_host["architecture"], desk.board.machine.architecture);
}

#[test]
#[ignore = "needs sshd and BusyBox"]
fn half_of_a_program_or_a_file_is_not_cached() {
    let desk = Desk::new();
    let run = "run models/echo.onnx -d t.csv -i 1 --board pi --board-retries 0";
    for (folder, whole_files) in [("programs", 0), ("files", 2)] {
        desk.here.write_long_table("t.csv", 40_000);
        desk.board.rewire(Cable { breaks_at: Some(300_000), ..Cable::default() });
        desk.run(run).exits(2).logs("the connection to pi was lost");
        desk.board.becomes_idle();
        assert_eq!(desk.board.cached(folder).len(), whole_files);
        desk.board.rewire(Cable::default());
        desk.here.write_long_table("t.csv", 10);
        desk.run(run).exits(0);
    }
    desk.here.write_long_table("t.csv", 40_000);
    desk.run(run).exits(0).logs("sent 1 of 2 files");
}

#[test]
#[ignore = "needs sshd and BusyBox"]
fn ctrl_c_a_kill_and_a_cut_or_pulled_cable_leave_no_process_on_the_board() {
    let desk = Desk::new();
    desk.run("info --board pi").exits(0);
    // Both the benchmark and this time-out outlast the wait for an idle board.
    const NEVER: u32 = 1000;
    let ends = |cut_short: &dyn Fn(Pid), timeout: u32, status: Option<i32>, message: &str| {
        desk.board.rewire(Cable::default());
        let mut command = desk.command(&format!(
            "bench testdata/digits-int8.tflite --repeat 1000000 --time-limit {NEVER} --board pi \
             --board-timeout {timeout} --board-retries 0"
        ));
        let mut child = command.process_group(0).stderr(Stdio::piped()).spawn().unwrap();
        wait_until("the benchmark runs", || desk.board.runs("bench-worker"));
        cut_short(Pid::from_child(&child));
        let mut log = String::new();
        child.stderr.take().unwrap().read_to_string(&mut log).unwrap();
        assert_eq!(child.wait().unwrap().code(), status, "{log}");
        assert!(log.contains(message), "{log}");
        desk.board.becomes_idle();
    };
    ends(&|id| kill_process_group(id, Signal::INT).unwrap(), NEVER, Some(2), "error: interrupted");
    ends(&|id| kill_process(id, Signal::KILL).unwrap(), NEVER, None, "");
    ends(&|_| desk.board.stop(), NEVER, Some(2), "the connection to pi was lost");
    ends(&|_| desk.board.freeze(), 30, Some(2), "pi has not answered for 30 s");
}

/// The lines of the manual's example that starts with `parallel`.
fn recipe() -> String {
    let manual =
        fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/boards.md")).unwrap();
    manual.split("\n\n").find(|block| block.starts_with("    parallel ")).unwrap().into()
}

#[test]
#[ignore = "needs sshd, BusyBox and GNU parallel"]
fn gnu_parallel_finishes_a_sharded_run_when_one_of_two_boards_stops() {
    let desk = Desk::new();
    desk.board.introduce("pi1", &desk.here);
    let failing = desk.add_board("pi2");
    desk.run(&format!("{RUN} --json whole.json --validation-file-out whole.txt")).exits(0);

    let program = program();
    let words = [program.get_program()].into_iter().chain(program.get_args());
    let words = shlex::try_join(words.map(|word| word.to_str().unwrap())).unwrap();
    fs::create_dir(desk.here.path("bin")).unwrap();
    write_script(&desk.here.path("bin/boardcheck"), &format!("#!/bin/sh\nexec {words} \"$@\""));
    let mut shell = Command::new("sh");
    shell.arg("-ec").arg(format!("PATH=$PWD/bin:$PATH\n{}", recipe()));
    desk.equip(shell.current_dir(desk.here.path("")).env("PARALLEL_HOME", desk.here.path("bin")));
    // As in a container.
    shell.env_remove("SHELL");

    failing.hold();
    thread::scope(|scope| {
        let sharded = scope.spawn(|| Outcome::of(&mut shell));
        wait_until("the second board is in a shard", || failing.is_held() || sharded.is_finished());
        let has_failed = failing.is_held();
        failing.stop();
        let outcome = sharded.join().unwrap().exits(0);
        assert!(has_failed, "the second board got no shard: {outcome:?}");
    });
    assert_eq!(desk.here.cases("all.json"), desk.here.cases("whole.json"));
    assert_eq!(desk.here.text("predictions.txt"), desk.here.text("whole.txt"));
}
