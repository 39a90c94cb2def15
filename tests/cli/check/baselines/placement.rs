//! What a baseline holds of the runtime: its version, and the operators that it took.

use super::{ACCEPT, CHECK, WORSE, compile, with_worker};
use crate::scratch::Scratch;

const RUN: &str = "run m.npu -d t.csv -c 'worker:./w' --baseline b.json";
const ALL: &str = "delegated CONV\ndelegated CONV\ndelegated ADD\nfallback SOFTMAX\n";
const FEWER: &str = "fallback CONV\nfallback CONV\ndelegated ADD\nfallback SOFTMAX\n";

fn placed() -> Scratch {
    let scratch = with_worker("");
    scratch.write("description", ALL);
    scratch.run(ACCEPT).exits(0);
    scratch
}

#[test]
fn a_fall_back_fails_with_its_operators_until_it_is_accepted_as_worse() {
    let scratch = placed();
    let before = scratch.text("b.json");
    assert_eq!(scratch.json("b.json")["format_version"], 2, "earlier programs must refuse it");
    scratch.run(ACCEPT).exits(0);
    scratch.run(RUN).exits(0).prints("takes 3 of 4 operators, as in the baseline");

    scratch.write("description", FEWER);
    let named = "took 3 of 4 in the baseline; fell back to the CPU: 2 CONV";
    scratch.run(RUN).exits(1).prints("FAIL placement").prints(named);
    scratch.write("m.npu", "new weights");
    scratch.run(CHECK).exits(1).prints(named);
    scratch.run(ACCEPT).exits(1).prints(named).prints("add --accept-worse");
    assert_eq!(scratch.text("b.json"), before);
    scratch.run(WORSE).exits(0).prints(named);
    scratch.run(CHECK).exits(0);

    scratch.write("description", ALL);
    scratch.run(RUN).exits(0).prints("newly taken: 2 CONV");
    scratch.run(ACCEPT).exits(0).prints("newly taken: 2 CONV");
}

#[test]
fn an_accelerator_that_takes_nothing_has_fallen_back() {
    let scratch = placed();
    scratch.write("description", ALL.replace("delegated", "fallback"));
    for command in [RUN, CHECK] {
        scratch.run(command).exits(1).prints("fell back to the CPU: 1 ADD, 2 CONV");
    }
    scratch.run(WORSE).exits(2).prints("takes no operator of this model");
}

#[test]
#[ignore = "needs LiteRT"]
fn a_target_that_moves_from_its_delegate_to_the_cpu_has_fallen_back() {
    let scratch = Scratch::new();
    compile(&scratch, "tests/delegate/delegate.c", "-shared -fPIC -o d.so -lm");
    let suite = |runtime: &str| {
        let test = "model = 'testdata/digits-int8.tflite'\ndata = 'testdata/digits'\nsample = 10";
        let target = format!("[target.npu]\nruntime = '{runtime}'\nbaseline = 'b.json'");
        scratch.write("s.toml", format!("{target}\n[[test]]\n{test}"));
    };
    suite("litert:d.so");
    scratch.run(ACCEPT).exits(0);
    suite("litert");
    scratch.run(CHECK).exits(1).prints("fell back to the CPU: 2 CONV_2D");
}

#[test]
fn a_placement_that_is_no_longer_told_does_not_pass() {
    let scratch = placed();
    scratch.write("description", "");
    scratch.run(CHECK).exits(1).prints("no longer tells which operators");
    scratch.run(ACCEPT).exits(1);
    scratch.run(WORSE).exits(0);
    assert_eq!(scratch.json("b.json")["format_version"], 1);
    scratch.write("description", FEWER);
    scratch.run(RUN).exits(0).prints("--accept adds the operators");
}

#[test]
fn a_new_runtime_is_not_held_to_the_placement_of_another() {
    let scratch = placed();
    let run = "run models/echo.onnx -d t.csv --baseline b.json";
    scratch.run(run).exits(0).prints("it is held to worker:w on local");
}

#[test]
fn every_output_names_the_old_and_the_new_runtime_when_all_passes() {
    let scratch = with_worker("");
    scratch.write("description", "version driver 7.1\n");
    scratch.run(ACCEPT).exits(0);
    scratch.write("version", "2.0");
    scratch.write("description", "version driver 7.2\n");
    let change = "the runtime was echo 1.0; driver 7.1 and is now echo 2.0; driver 7.2";
    let outputs = "--json o.json --junit o.xml --markdown o.md --html o.html";
    scratch.run(&format!("{CHECK} {outputs}")).exits(0).prints(change);
    for file in ["o.json", "o.xml", "o.md", "o.html"] {
        assert!(scratch.text(file).replace('\\', "").contains(change), "{file}");
    }
    scratch.run(RUN).exits(0).prints(change);
    scratch.run(ACCEPT).exits(0).prints(change);
    assert!(!scratch.run(RUN).exits(0).stdout.contains("the runtime was"));
}

#[test]
#[ignore = "needs LiteRT"]
fn a_real_delegate_is_held_to_its_operators_and_its_speed() {
    let scratch = Scratch::new();
    compile(&scratch, "tests/delegate/delegate.c", "-shared -fPIC -o d.so -lm");
    let suite = |more: &str| {
        let test = "model = 'testdata/digits-int8.tflite'\ndata = 'testdata/digits'\nsample = 10";
        let keys = "baseline = 'b.json'\nbackends = ['litert:d.so']\nmax-slowdown = '10x'";
        scratch.write("s.toml", format!("[[test]]\n{test}\n{keys}\n{more}"));
    };
    suite("");
    scratch.run(ACCEPT).exits(0);
    suite("compute-option = { ops = 'FULLY_CONNECTED', delay = 50000 }");
    let failed = scratch.run(CHECK).exits(1).prints("x slower, beyond the noise");
    failed.prints("takes 1 of 6 operators, and took 4 of 6").prints("to the CPU: 2 CONV_2D");
}
