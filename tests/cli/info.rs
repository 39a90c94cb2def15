//! The `info` command.

use serde_json::{Value, json};

use crate::scratch::{RUN_DIGITS, Scratch};
use crate::support::boardcheck;

#[test]
fn text_and_json_describe_the_same_machine() {
    let info: Value =
        serde_json::from_str(&boardcheck(&[&"info", &"--json"]).exits(0).stdout).unwrap();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let host = &info["host"];
    assert_eq!(info["version"], env!("CARGO_PKG_VERSION"));
    assert!(info["available_kernels"].as_array().unwrap().contains(&info["kernels"]));
    let baseline = if host["architecture"] == "x86_64" { "sse2" } else { "neon" };
    assert!(host["features"].as_array().unwrap().contains(&json!(baseline)), "{host}");
    assert!(!info["clusters"][0]["cores"].as_array().unwrap().is_empty());

    let emulator = std::env::var("BOARDCHECK_COMMAND").is_ok_and(|words| words.contains("qemu"));
    assert_eq!(host["emulated"], emulator);

    let outcome = boardcheck(&[&"info"]).exits(0);
    assert_eq!(outcome.stdout.contains("Emulated"), emulator);
    outcome.prints(&text(&host["cpu"])).prints(&text(&info["kernels"])).prints(baseline);
}

#[test]
fn the_backends_are_those_that_were_built_in() {
    let outcome = boardcheck(&[&"info"]).exits(0).prints("--compute tract");
    outcome.prints(if cfg!(feature = "armnn") { "CpuRef" } else { "armnn is not built in" });
}

#[test]
fn the_program_and_the_engine_are_named_by_build_and_so_is_a_record_s_engine() {
    let scratch = Scratch::new();
    scratch.run("info --json i.json").exits(0);
    let info = scratch.json("i.json");
    let builds = [&info["build"], &info["backends"][0]["build"]].map(|one| one.as_str().unwrap());
    assert!(
        builds[0] != builds[1] && builds.iter().all(|one| u64::from_str_radix(one, 16).is_ok())
    );
    scratch.run("info").exits(0).prints(builds[0]).prints(builds[1]);

    for shard in [1, 2] {
        scratch.run(&format!("{RUN_DIGITS} --shard {shard}/2 --json {shard}.json")).exits(0);
    }
    let mut record = scratch.json("2.json");
    assert_eq!(record["backend"]["build"], builds[1]);
    record["backend"]["build"] = json!("0123456789abcdef");
    scratch.write("2.json", record.to_string());
    scratch.run("merge 1.json 2.json").exits(2).logs("the engine's build");
}
