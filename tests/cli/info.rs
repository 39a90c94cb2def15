//! The `info` command.

use serde_json::{Value, json};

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
