//! The latency and the memory in a baseline. The worker states both, so no test here is timed.

use super::{ACCEPT, CHECK, WORSE, with_worker};
use crate::scratch::Scratch;

const GATES: &str = "max-slowdown = '20%'\nmax-memory-growth = '10%'";

fn measured(scratch: &Scratch, nanoseconds: u32, kilobytes: u32) {
    scratch.write("time", format!("{nanoseconds}\n"));
    scratch.write("memory", kilobytes.to_string());
}

fn accepted() -> Scratch {
    let scratch = with_worker(GATES);
    measured(&scratch, 10_000, 10_240);
    scratch.run(ACCEPT).exits(0);
    scratch
}

#[test]
fn a_slower_or_larger_runtime_fails_until_it_is_accepted_as_worse() {
    let scratch = accepted();
    let before = scratch.text("b.json");
    measured(&scratch, 11_000, 11_000);
    scratch.run(ACCEPT).exits(0);
    assert_eq!(scratch.text("b.json"), before, "small steps must not add up");

    measured(&scratch, 85_000, 20_480);
    scratch.write("version", "2.0");
    let failed = scratch.run(CHECK).exits(1).prints("from 0.01 to 0.085 ms: 8.50x slower");
    failed.prints("10.0 to 20.0 MB: +100.0%; the limit is 10.0% more; the runtime was echo 1.0");
    scratch.run(ACCEPT).exits(1).prints("add --accept-worse");
    assert_eq!(scratch.text("b.json"), before);
    scratch.run(WORSE).exits(0).prints("8.50x slower");
    scratch.run(CHECK).exits(0);
}

#[test]
fn figures_come_and_go_with_their_gates() {
    let scratch = with_worker("max-latency-ms = 5");
    measured(&scratch, 10_000, 10_240);
    scratch.run(ACCEPT).exits(0);
    let (suite, plain) = (scratch.text("s.toml"), scratch.text("b.json"));
    assert!(!plain.contains("figures"));

    scratch.write("s.toml", format!("{suite}\nmax-memory-growth = '10%'"));
    scratch.run(CHECK).exits(1).prints("the baseline holds no peak memory of this run");
    scratch.run(ACCEPT).exits(0);
    let figures = &scratch.json("b.json")["runs"][0]["figures"][0];
    assert!(figures["peak_memory_kb"] == 10_240 && figures["latency"].is_null(), "{figures}");

    scratch.write("s.toml", &suite);
    scratch.run(ACCEPT).exits(0);
    assert_eq!(scratch.text("b.json"), plain);
    scratch.write("s.toml", suite.replace("baseline = 'b.json'", GATES));
    scratch.run(CHECK).exits(2).logs("name a file in 'baseline'");
}

#[test]
fn each_kind_of_cpu_has_its_own_figures() {
    let scratch = accepted();
    let mut baseline = scratch.json("b.json");
    baseline["runs"][0]["figures"][0]["cpu"] = "Z80".into();
    scratch.write("b.json", baseline.to_string());
    scratch.run(CHECK).exits(1).prints("Z80 is not comparable");
    scratch.run(ACCEPT).exits(0);
    assert_eq!(scratch.json("b.json")["runs"][0]["figures"].as_array().unwrap().len(), 2);

    baseline["runs"][0]["figures"][0]["latency"]["median_ms"] = 0.into();
    scratch.write("b.json", baseline.to_string());
    scratch.run(CHECK).exits(2).logs("has an impossible figure");
}

#[test]
fn a_figure_that_is_not_known_is_not_accepted() {
    let scratch = with_worker(GATES);
    measured(&scratch, 0, 0);
    scratch.run(WORSE).exits(1).prints("latency is not known").prints("memory is not known");
    assert!(!scratch.path("b.json").exists());
}
