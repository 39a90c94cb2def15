//! `--soak` on real runtimes, with faults planted in a real delegate, and on a board.

use std::process::Command;

use super::soak::{check, ctrl_c, cut};
use crate::board::Desk;
use crate::scratch::{RUN_DIGITS, Scratch};
use crate::support::Outcome;

const WRONG: &str = "fault=negation in=FULLY_CONNECTED";

fn with_delegate() -> Scratch {
    let scratch = Scratch::new();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/delegate/delegate.c");
    let mut compiler = Command::new("cc");
    compiler.args(["-O1", "-shared", "-fPIC", "-o", "delegate.so", source, "-lm"]);
    Outcome::of(compiler.current_dir(scratch.path(""))).exits(0);
    scratch
}

fn soak(scratch: &Scratch, faults: &str, flags: &str) -> Outcome {
    let run = format!("{RUN_DIGITS} -c litert:delegate.so --json r.json {flags}");
    Outcome::of(scratch.command(&run).env("TEST_DELEGATE", faults))
}

#[test]
#[ignore = "needs LiteRT and ONNX Runtime"]
fn sound_runtimes_raise_no_alarm() {
    for (model, runtime) in [("digits-float.tflite", "litert"), ("digits.onnx", "onnxruntime")] {
        let run = format!("run testdata/{model} -d testdata/digits -c {runtime} --soak 5000");
        let outcome = Scratch::new().run(&run).exits(0);
        outcome.prints("PASS soak-repeatable: all 5000 answers").prints("PASS soak-memory");
    }
}

#[test]
#[ignore = "needs LiteRT"]
fn a_rare_fault_and_wear_are_told_apart() {
    let scratch = with_delegate();
    let rare = soak(&scratch, &format!("{WRONG} every=500"), "--soak 2000").exits(1);
    rare.prints("4 of 2000 answers changed").prints("and then one in 500 until");
    let worn = soak(&scratch, &format!("{WRONG} after=1000"), "--soak 1200").exits(1);
    worn.prints("and then every one until 1200 inferences");
    // The run's 200 cases and a few repeats came before.
    let began = &scratch.json("r.json")["soak"]["answers"]["span"][0]["at"]["inferences"];
    assert!((770..=801).contains(&began.as_u64().unwrap()), "{began}");
}

#[test]
#[ignore = "needs LiteRT"]
fn a_leak_is_found_with_its_rate() {
    let scratch = with_delegate();
    for (kb, inferences) in [(128.0, 600), (4.0, 5000)] {
        soak(&scratch, &format!("leak={kb}"), &format!("--soak {inferences}")).exits(1);
        let record = scratch.json("r.json");
        let rate = check(&record, "soak-memory")["value"].as_f64().unwrap();
        assert!((0.7..1.4).contains(&(rate / kb)), "{rate}");
        assert_eq!(record["soak"]["memory_source"], "resident");
        assert_eq!(check(&record, "soak-repeatable")["passed"], true);
    }
}

#[test]
#[ignore = "needs LiteRT"]
fn a_slowdown_fails_only_where_it_is_gated() {
    // An inference takes about 0.1 ms, so the delay is 300 times that.
    let scratch = with_delegate();
    let (faults, flags) = ("delay=30000 after=130", "--sample 10 --soak 150");
    soak(&scratch, faults, flags).exits(0).prints("Cold to hot");
    let gated = format!("{flags} --max-soak-slowdown 20x");
    soak(&scratch, faults, &gated).exits(1).prints("FAIL soak-slowdown: from cold to hot");
    soak(&scratch, "", &gated).exits(0).prints("PASS soak-slowdown");
}

#[test]
#[ignore = "needs sshd and BusyBox"]
fn a_board_s_soak_outlives_ctrl_c_and_a_cut_cable() {
    let desk = Desk::new();
    let run = format!("{RUN_DIGITS} --sample 20 --board pi --json r.json --soak");
    desk.run(&format!("{run} 600")).exits(0).prints("PASS soak-repeatable: all 600 answers");

    cut(&mut desk.command(&format!("{run} 1h")), ctrl_c).exits(2).prints("was interrupted after");
    assert_eq!(desk.here.json("r.json")["soak"]["ending"], "interrupted");
    desk.board.becomes_idle();

    let outcome = cut(&mut desk.command(&format!("{run} 1h")), |_| desk.board.stop()).exits(2);
    outcome.prints("was cut off after").logs("the connection to pi was lost");
    assert_eq!(desk.here.json("r.json")["passed"], false);
    desk.board.becomes_idle();
}
