//! Boards that drop, come back, freeze and die.

use rustix::process::Signal;

use super::rack::{Rack, reboot};
use crate::board_server::{Server, wait_until};
use crate::scratch::RUN_DIGITS as RUN;

const TEST: &str = "[[test]]\nmodel = 'testdata/digits-int8.tflite'\n";
const DATA: &str = "data = 'testdata/digits'\nsample = 50\nmin-accuracy = 0.5\n";
/// No test depends on a board being back soon.
const CHECK: &str = "check suite.toml --json r.json --board-timeout 600";

fn blink(board: &Server) {
    let logins = board.logins();
    board.stop();
    board.release();
    wait_until("the board is asked for", || board.logins() > logins);
    board.start_again();
}

#[test]
#[ignore = "needs sshd, Dropbear and BusyBox"]
fn a_run_goes_on_after_a_reboot_and_gives_the_same_files() {
    let rack = Rack::new(&["openssh", "dropbear"]);
    let run = |name: &str| {
        format!(
            "{RUN} -i 60 --json {name}.json --save-outputs {name}.npy --save-inputs {name}-in.npy"
        )
    };
    rack.run(&run("local")).exits(0);
    for name in ["openssh", "dropbear"] {
        let run = format!("{} --board {name} --board-timeout 600 --verbose", run(name));
        let outcome = rack.run_and_midway(&run, name, reboot).exits(0).logs("retry 1 of 3");
        assert_eq!(outcome.stderr.matches("case 0 (").count(), 1);
        assert_eq!(rack.here.cases(&format!("{name}.json")), rack.here.cases("local.json"));
        for ending in [".npy", "-in.npy"] {
            let [own, local] = [name, "local"].map(|it| rack.here.bytes(&format!("{it}{ending}")));
            assert!(own == local, "{name}{ending}");
        }
    }
}

#[test]
#[ignore = "needs sshd, BusyBox and LiteRT"]
fn only_a_drop_is_retried_and_what_was_seen_before_it_stays() {
    let rack = Rack::new(&["a"]);
    let suite = format!("[target.npu]\nboards = 'a'\n{}{TEST}{DATA}", rack.delegate_keys());
    rack.here.write("suite.toml", format!("{suite}baseline = 'b.json'"));
    rack.run("check suite.toml --accept").exits(0);

    // The reboot cures the fault.
    rack.plant("a", "fault=negation in=FULLY_CONNECTED");
    let cured = rack.run_and_midway(CHECK, "a", |board| {
        rack.plant("a", "");
        blink(board);
    });
    cured.exits(1).logs("retry 1 of 3").prints("of 50 predictions differ from the baseline");

    // The accelerator's driver does not come back.
    let fallen = rack.run_and_midway(CHECK, "a", |board| {
        rack.plant("a", "ops=CONV_2D");
        blink(board);
    });
    fallen.exits(2).prints("the operators' placement differs on a now");

    rack.plant("a", "fault=crash after=5");
    let logins = rack["a"].logins();
    assert!(!rack.run(CHECK).exits(2).prints("crashed").stderr.contains("retry"));
    assert_eq!(rack["a"].logins(), logins + 1);
    assert_eq!(rack.results()[0]["board_down"], false);

    rack.plant("a", "fault=negation in=FULLY_CONNECTED after=100 delay=1000");
    rack.here.write("suite.toml", format!("{suite}soak = '1h'"));
    rack["a"].hold_at(r#"{"soak":"#);
    let cut = rack.run_and(CHECK, || rack["a"].is_held(), || blink(&rack["a"]));
    cut.exits(2).prints("a soak cannot go on");
    let result = &rack.results()[0];
    assert_eq!(result["board_down"], true);
    assert!(result["causes"].to_string().contains("not repeatable"), "{}", result["causes"]);
}

#[test]
#[ignore = "needs sshd, BusyBox and LiteRT"]
fn verifying_and_measuring_start_again_after_a_drop() {
    let rack = Rack::new(&["a"]);
    let suite = format!("[target.npu]\nboards = 'a'\n{}{TEST}", rack.delegate_keys());
    for gate in ["verify = true", "max-latency-ms = 1e9"] {
        rack.here.write("suite.toml", format!("{suite}{gate}"));
        // No job gets past its first inference until the board has dropped.
        rack.plant("a", "fault=hang");
        let outcome = rack.run_and(
            CHECK,
            || rack["a"].runs("board-worker"),
            || {
                rack["a"].stop();
                rack["a"].becomes_idle();
                rack.plant("a", "");
                blink(&rack["a"]);
            },
        );
        outcome.exits(0).logs("retry 1 of 3");
        assert_eq!(rack.results()[0]["retries"].as_array().unwrap().len(), 1);
    }
}

#[test]
#[ignore = "needs sshd, Dropbear and BusyBox"]
fn a_board_that_is_frozen_or_refuses_the_key_is_tried_once_for_all_its_tests() {
    let rack = Rack::new(&["frozen", "locked", "good"]);
    let tests = ["a", "b", "c"].map(|it| format!("{TEST}name = '{it}'\nbaseline = '{it}.json'\n"));
    let targets = "[target.x]\nboards = 'frozen'\nboard-timeout = 2\n\
                   [target.y]\nboards = ['locked', 'good']\nboard-timeout = 600\n\
                   [target.witness]\n";
    rack.here.write("suite.toml", format!("[defaults]\n{DATA}{targets}{}", tests.concat()));
    rack["frozen"].freeze();
    std::fs::write(rack["locked"].home().join(".ssh/authorized_keys"), "").unwrap();
    rack.run("check suite.toml --accept --json r.json").exits(2).prints("Permission denied");
    assert!(rack["frozen"].logins() <= 1 && rack["locked"].logins() == 1);
    for result in rack.results() {
        let is_up = result["board"] == "good" || result["board"] == "local";
        assert_eq!(result["board_down"], !is_up, "{}", result["reason"]);
    }
    assert!(rack.here.path("c.json").exists());
    rack["frozen"].start_again();
    rack.run("check suite.toml --target x --board-timeout 600").exits(0).prints("3 passed");
}

#[test]
#[ignore = "needs sshd and BusyBox"]
fn a_board_that_stays_away_is_reset() {
    let rack = Rack::new(&["a"]);
    let reset = "reset = '''sh -c ': >{board}.reset; until [ -e on ]; do sleep 0.1; done' '''";
    let target = format!("[target.x]\nboards = 'a'\nboard-wait = 0\n{reset}\n");
    rack.here.write("suite.toml", format!("{target}{TEST}{DATA}"));
    let outcome = rack.run_and_midway(CHECK, "a", |board| {
        board.lose_power();
        wait_until("the board is reset", || rack.here.path("a.reset").exists());
        board.start_again();
        rack.here.write("on", "");
    });
    outcome.exits(0).logs("It was reset, and was back");

    rack["a"].stop();
    rack.run(CHECK).exits(2).prints("even with a reset");
}

#[test]
#[ignore = "needs sshd and BusyBox"]
fn a_session_that_goes_silent_is_replaced() {
    let rack = Rack::new(&["a"]);
    let run = format!("{RUN} -i 60 --board a --board-timeout 20");
    let outcome = rack.run_and_midway(&run, "a", |board| {
        let logins = board.logins();
        wait_until("the board is asked for", || board.logins() > logins);
        board.release();
    });
    outcome.exits(0).logs("has not answered for 20 s").logs("retry 1 of 3");
}

#[test]
#[ignore = "needs sshd and BusyBox"]
fn a_shutdown_is_retried_so_often_and_a_job_that_is_killed_never() {
    let rack = Rack::new(&["a"]);
    let board = &rack["a"];
    let bench = "bench testdata/digits-int8.tflite --repeat 1000000 --time-limit 1000 --board a \
                 --board-timeout 600 --board-retries 1";
    let measures = || board.runs("bench-worker");
    let outcome = rack.run_and(bench, measures, || {
        let logins = board.logins();
        board.signal("board-worker", Signal::TERM);
        wait_until("it measures again", || board.logins() > logins + 1 && measures());
        board.signal("board-worker", Signal::TERM);
    });
    outcome.exits(2).logs("as by a shutdown").logs("That makes 2 drops");
    board.becomes_idle();

    let outcome = rack.run_and(bench, measures, || board.signal("board-worker", Signal::KILL));
    assert!(!outcome.exits(2).logs("was killed").stderr.contains("retry"));
}
