//! The commands that acquire and release a board.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};

use super::{INT8, with_suite};
use crate::board_server::wait_until;
use crate::board_suite::rack::Rack;
use crate::runtimes::ECHO_WORKER;
use crate::scratch::Scratch;
use crate::support::Outcome;

const LOGGED: &str =
    "acquire = 'sh lab.sh acquire {target}'\nrelease = 'sh lab.sh release {target}'\n";
const LOG: &str = "echo \"$1 $2\" >>log";

#[test]
fn a_board_is_acquired_once_for_each_target_and_released_whatever_the_verdict() {
    let scratch = with_suite(&format!(
        "{LOGGED}[target.x]\n[target.'$(y) z']\n\
         {INT8}name = 'a'\nmin-accuracy = 0.5\n{INT8}name = 'b'\nmean = 250\nstd = 255\nmin-accuracy = 1"
    ));
    scratch.write("lab.sh", LOG);
    scratch.run("check suite.toml").exits(1);
    assert_eq!(scratch.text("log"), "acquire x\nrelease x\nacquire $(y) z\nrelease $(y) z\n");

    scratch.write("lab.sh", "[ $1 = acquire ]");
    scratch.run("check suite.toml --only a").exits(0).logs("release it by hand");
}

#[test]
fn a_board_that_was_not_acquired_is_neither_used_nor_released() {
    for (limit, ending, message) in [
        (600, "echo \"busy for $4\"; exit 3", "'acquire' of local failed (exit status: 3)"),
        (1, "sleep 600", "was ended after 1 s"),
    ] {
        let keys = LOGGED.replacen("{target}", "{target} --token sesame-1234", 1);
        let scratch = with_suite(&format!(
            "[target.x]\n{keys}lab-timeout = {limit}\n{INT8}name = 'a'\n{INT8}name = 'b'"
        ));
        scratch.write("log", "");
        scratch.write("lab.sh", format!("{LOG}; {ending}"));
        scratch.run("check suite.toml --json r.json").exits(2).prints(message);
        // On a busy machine, the time may be up before the script has begun.
        assert!("acquire x\n".starts_with(&scratch.text("log")));
        assert_eq!(scratch.json("r.json")["counts"]["board_down"], 2);
        assert!(!scratch.text("r.json").contains("sesame"));
    }
}

#[test]
fn every_signal_releases_the_board() {
    for signal in [Signal::INT, Signal::TERM, Signal::KILL] {
        let scratch = Scratch::new();
        scratch.write("echo.sh", ECHO_WORKER);
        scratch.write("m.npu", "compiled for an NPU");
        scratch.write_long_table("t.csv", 20);
        scratch.write("lab.sh", LOG);
        scratch.write("fault", ": >hanging; sleep 600");
        let test = "[[test]]\nmodel = 'm.npu'\ndata = 't.csv'\nruntime = 'worker:sh echo.sh 7'";
        scratch.write("suite.toml", format!("[target.x]\n{LOGGED}{INT8}data = 'testdata/digits'\nsample = 20\n{test}\ntargets = 'x'\njobs = 1\n{INT8}name = 'last'\ndata = 'testdata/digits'"));
        let mut check = scratch.command("check suite.toml --json r.json");
        let mut check =
            check.process_group(0).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        wait_until("the test runs", || scratch.path("hanging").exists());
        kill_process_group(Pid::from_child(&check), signal).unwrap();
        assert!(!check.wait().unwrap().success());
        if signal == Signal::KILL {
            wait_until("the watchdog has released it", || scratch.text("log").contains("release"));
        } else {
            let results = scratch.json("r.json");
            assert_eq!(results["passed"], false);
            assert_eq!(results["tests"][0]["name"], "digits-int8", "what had ended is kept");
            assert_eq!(results["tests"][0]["result"], "ungated");
            for (test, name) in [(&results["tests"][1], "m"), (&results["tests"][2], "last")] {
                assert!(test["name"] == name && test["result"] == "error", "{test}");
            }
        }
        assert_eq!(scratch.text("log"), "acquire x\nrelease x\n");
    }
}

struct Coordinator(Child);

impl Drop for Coordinator {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

#[test]
#[ignore = "needs sshd, Dropbear, BusyBox and labgrid"]
fn labgrid_reserves_the_boards_and_one_that_another_user_holds_is_left_alone() {
    let rack = Rack::new(&["a", "b"]);
    let programs = crate::libraries::variable("BOARDCHECK_LABGRID");
    let log = File::create(rack.here.path("coordinator.log")).unwrap();
    let mut coordinator = Command::new(format!("{programs}/labgrid-coordinator"));
    coordinator.args(["-l", "127.0.0.1:0"]).current_dir(rack.here.path("")).stdout(log);
    coordinator.stderr(File::create(rack.here.path("coordinator.errors")).unwrap());
    let _coordinator = Coordinator(coordinator.spawn().unwrap());
    let address = || {
        let log = fs::read_to_string(rack.here.path("coordinator.log")).ok()?;
        Some(log.split_once("listening on ")?.1.split_once('\n')?.0.to_owned())
    };
    wait_until("the coordinator listens", || address().is_some());
    let client = format!("{programs}/labgrid-client -x {}", address().unwrap());
    let as_colleague = |arguments: &str| {
        let words = shlex::split(&format!("{client} {arguments}")).unwrap();
        let mut command = Command::new(&words[0]);
        Outcome::of(command.args(&words[1..]).env("LG_USERNAME", "colleague")).exits(0).stdout
    };
    for arguments in ["-p a create", "-p b create", "-p b acquire"] {
        as_colleague(arguments);
    }
    rack.here.write(
        "suite.toml",
        format!(
            "[target.x]\nboards = ['a', 'b']\nacquire = '{client} -p {{board}} acquire'\n\
             release = '{client} -p {{board}} release'\n\
             {INT8}data = 'testdata/digits'\nsample = 20\nmin-accuracy = 0.5"
        ),
    );
    let held = || Vec::from_iter(as_colleague("who").lines().skip(1).map(String::from));
    let mut meanwhile = Vec::new();
    let check = "check suite.toml --json r.json --board-timeout 600";
    let outcome = rack.run_and_midway(check, "a", |board| {
        meanwhile = held();
        board.release();
    });
    outcome.exits(2).prints("1 passed").prints("already acquired");
    assert_eq!((meanwhile.len(), rack["b"].logins()), (2, 0));
    assert!(matches!(&held()[..], [only] if only.starts_with("colleague")));
    assert_eq!(rack.results()[1]["board_down"], true);
}
