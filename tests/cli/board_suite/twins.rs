//! The boards of one target, as twins and as a pool.

use std::fs;

use super::rack::Rack;
use crate::board_server::{Machine, Server};
use crate::runtimes::ECHO_WORKER;

const TEST: &str =
    "[[test]]\nmodel = 'testdata/digits-int8.tflite'\ndata = 'testdata/digits'\nsample = 50\n";
const BROKEN: &str = "fault=negation in=FULLY_CONNECTED";

#[test]
#[ignore = "needs sshd, Dropbear, BusyBox and LiteRT"]
fn the_twin_that_is_wrong_fails_or_all_if_nothing_tells() {
    let rack = Rack::new(&["a", "b", "c"]);
    let keys = rack.delegate_keys();
    let failing = |more: &str, flags: &str, message: &str| {
        rack.here.write("suite.toml", format!("[target.npu]\n{keys}{more}\n{TEST}"));
        rack.run(&format!("check suite.toml --json r.json {flags}")).exits(1).prints(message);
        let results = rack.results().into_iter().filter(|result| result["result"] == "failed");
        String::from_iter(results.map(|result| result["board"].as_str().unwrap().to_owned()))
    };
    let two = "boards = ['a', 'b']\nbaseline = 'b.json'";
    rack.plant("a", BROKEN);
    for more in [two, &format!("{two}\npool = true\njson = 'own.json'")] {
        assert_eq!(failing(more, "--accept", "a differs from its twin b, and nothing tells"), "ab");
        assert!(!rack.here.path("b.json").exists());
    }
    assert_eq!(failing("boards = ['a', 'b']\npool = true\nsoak = 100", "", "its twin"), "ab");
    let three = "boards = ['a', 'b', 'c']";
    assert_eq!(failing(three, "", "which is with the majority: 50 of 50 predictions"), "a");

    rack.plant("a", "");
    rack.here.write("suite.toml", format!("[target.npu]\n{keys}{two}\n{TEST}"));
    rack.run("check suite.toml --accept").exits(0);
    rack.plant("b", BROKEN);
    rack.plant("c", BROKEN);
    let more = format!("{three}\nbaseline = 'b.json'");
    assert_eq!(failing(&more, "", "c differs from its twin a, which has the accepted"), "bc");

    rack.plant("b", "ops=CONV_2D");
    assert_eq!(failing("boards = ['a', 'b']", "", "the runtime on b took 2 of 6"), "ab");
    rack.here.write("suite.toml", format!("[target.npu]\n{keys}{two}\npool = true\n{TEST}"));
    rack.run("check suite.toml").exits(2).prints("placement differs between a (");
}

#[test]
#[ignore = "needs sshd, Dropbear and BusyBox"]
fn twins_that_differ_are_named_with_their_runtimes_versions() {
    let rack = Rack::new(&["a", "b"]);
    rack.here.write("echo.sh", format!("cd\n{ECHO_WORKER}"));
    rack.here.write("m.npu", "compiled for an NPU");
    rack.here.write_table("t.csv", &["9,2,1,0", "8,2,1,0"]);
    let worker = format!("worker:sh {} 0", rack.here.path("echo.sh").display());
    let target = format!("[target.x]\nboards = ['a', 'b']\nruntime = '{worker}'\njobs = 1");
    rack.here.write("suite.toml", format!("{target}\n[[test]]\nmodel = 'm.npu'\ndata = 't.csv'"));
    fs::write(rack["b"].home().join("version"), "2.0").unwrap();
    // It has 0 for the last score, which changes no prediction.
    let fault = "echo 'result 1 12' >&4; dd bs=1 count=8 <&3 >&4; dd bs=1 count=4 <&3 >/dev/null
                 dd bs=1 count=4 </dev/zero >&4; continue";
    fs::write(rack["b"].home().join("fault"), fault).unwrap();
    let outcome = rack.run("check suite.toml").exits(1).prints("the scores of 2 of 2 cases differ");
    outcome.prints("b has echo 2.0, and a has echo 1.0");
}

#[test]
#[ignore = "needs sshd, Dropbear and BusyBox"]
fn a_pool_gives_the_record_of_one_board_also_when_a_board_dies() {
    let rack = Rack::new(&["a", "b"]);
    let suite = |boards: &str, name: &str| {
        let outputs = format!("json = '{name}.json'\nsave-outputs = '{name}.npy'");
        let later = format!("{TEST}name = 'later'\nshard = '2/3'\nmax-latency-ms = 1e9");
        let target = format!("[target.x]\nmin-accuracy = 0.5\nboard-wait = 0\n{boards}");
        rack.here.write("suite.toml", format!("{target}\n{TEST}{outputs}\n{later}"));
    };
    let check = "check suite.toml --json r.json --cases-csv r.csv --board-timeout 600";
    suite("", "one");
    rack.run(check).exits(0);
    let rows = rack.here.text("r.csv").lines().count();
    let is_the_same = || {
        assert_eq!(rack.here.cases("pool.json"), rack.here.cases("one.json"));
        assert_eq!(rack.here.bytes("pool.npy"), rack.here.bytes("one.npy"));
        for field in ["checks", "selection", "planned"] {
            assert_eq!(rack.here.json("pool.json")[field], rack.here.json("one.json")[field]);
        }
        assert_eq!(rack.here.text("r.csv").lines().count(), rows);
    };

    suite("boards = ['a', 'b']\npool = true", "pool");
    // Each gets its own share at the same time.
    let boards = [&rack["a"], &rack["b"]];
    boards.into_iter().for_each(Server::hold);
    let both_run = || boards.iter().all(|board| board.is_held());
    rack.run_and(check, both_run, || boards.into_iter().for_each(Server::release))
        .exits(0)
        .prints("2 passed");
    is_the_same();

    rack.run_and_midway(check, "a", Server::lose_power).exits(0).logs("its pool takes over");
    is_the_same();
    assert!(rack.results().iter().all(|it| it["retries"].to_string().contains("takes over")));

    rack["b"].stop();
    rack.run(check).exits(2);
    assert!(rack.results().iter().all(|result| result["board_down"] == true));
}

#[test]
#[ignore = "needs sshd, Dropbear and BusyBox"]
fn each_board_gets_the_program_for_its_own_architecture() {
    let rack = Rack::of([("a", Machine::native()), ("b", Machine::second())]);
    let [a, b] = ["a", "b"].map(|name| &rack[name].machine.binary);
    // It is for RISC-V.
    rack.here.write("foreign", [&b"\x7fELF\x02"[..], &[0; 13], &[243, 0], &[0; 44]].concat());
    let suite = format!("[target.x]\nboards = ['a', 'b']\n{TEST}");
    rack.here.write("suite.toml", &suite);
    rack.run("check suite.toml --board-binary foreign").exits(0).prints("2 passed");

    fs::remove_dir_all(rack.here.path("share")).unwrap();
    rack.here.write("suite.toml", format!("{suite}board-binary = ['foreign', {a:?}, {b:?}]"));
    rack.run("check suite.toml --json r.json").exits(0);
    for (result, name) in rack.results().iter().zip(["a", "b"]) {
        assert_eq!(result["host"]["architecture"], rack[name].machine.architecture);
    }
}
