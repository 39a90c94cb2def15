//! Workers that keep to the protocol.

use serde_json::json;

use super::{RUN_ECHO, compile, with_echo_worker};
use crate::scratch::Scratch;

#[test]
fn the_example_in_c_scores_as_its_weights_say() {
    let scratch = Scratch::new();
    compile(&scratch, "workers/linear_worker.c", "linear", &[]);
    scratch.write("weights.txt", "3 2\n1 0 2 0.5\n0 -1 0 10\n");
    scratch.write_table("t.csv", &["1,2,3,1", "4,5,6,0", "7,8,9,1"]);
    let run = "-d t.csv --compute worker:./linear --save-outputs o.npy";
    scratch.run(&format!("run weights.txt {run}")).exits(0).prints("66.67%").prints("linear 1.0");
    assert_eq!(scratch.array::<f32>("o.npy"), (vec![3, 2], vec![7.5, 8.0, 16.5, 5.0, 25.5, 2.0]));

    scratch.write("short.txt", "3 2\n1 0");
    scratch
        .run(&format!("run short.txt {run}"))
        .exits(2)
        .logs("short.txt")
        .logs("no table of weights");
    scratch.run("run weights.txt -d t.csv").exits(2).logs("--compute worker:COMMAND");
}

#[test]
fn settings_reach_the_worker_and_the_record_has_its_figures() {
    let scratch = with_echo_worker();
    scratch.write("npu.so", "abc");
    scratch.write("description", "delegated CONV\ndelegated CONV\nfallback PAD\nlibrary npu.so\n");
    let settings = "--threads 3 --compute-option 'mode=a b=$c' --compute-option level=2";
    let outcome = scratch.run(&format!("{RUN_ECHO} {settings} --json r.json")).exits(0);
    outcome.logs("took 2 of 3 operators (2 CONV); fell back to the CPU: 1 PAD");
    let requests = scratch.text("requests");
    assert!(requests.starts_with("threads 3\nbatch 1\noption mode=a b=$c\noption level=2\nload /"));

    let record = scratch.json("r.json");
    let backend = &record["backend"];
    assert_eq!([&backend["name"], &backend["version"]], ["echo", "1.0"]);
    assert_eq!(backend["options"], json!({"level": "2", "mode": "hidden-75f26"}));
    let sha256_of_abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    assert_eq!(backend["library_sha256"], sha256_of_abc);
    assert_eq!(backend["placement"], json!({"delegated": {"CONV": 2}, "fallback": {"PAD": 1}}));
    assert_eq!(
        (&record["settings"]["jobs"], &record["cases"][4]["time_ms"]),
        (&json!(1), &json!(0.25))
    );
}

#[test]
fn a_worker_gets_its_next_case_before_it_has_answered() {
    let scratch = with_echo_worker();
    // Swaps no answers, but gives none until it has seen the request that follows.
    let ahead = "dd bs=1 count=12 <&3 >held 2>/dev/null; read -r word rest <&3; \
                 echo 'result 1 12' >&4; cat held >&4";
    scratch.run(&format!("{RUN_ECHO} --save-outputs plain.npy")).exits(0);
    scratch.write("fault", ahead);
    scratch.run(&format!("{RUN_ECHO} --compute-timeout 20 --save-outputs ahead.npy")).exits(0);
    assert_eq!(scratch.bytes("ahead.npy"), scratch.bytes("plain.npy"));
}

#[test]
fn several_workers_give_the_results_of_one() {
    let scratch = with_echo_worker();
    scratch.write_long_table("t.csv", 600);
    scratch.run(&format!("{RUN_ECHO} --save-outputs one.npy")).exits(0);
    assert_eq!(scratch.text("pids").lines().count(), 1);
    scratch.run(&format!("{RUN_ECHO} --jobs 3 --save-outputs three.npy")).exits(0);
    assert_eq!(scratch.text("pids").lines().count(), 4);
    assert_eq!(scratch.bytes("three.npy"), scratch.bytes("one.npy"));
}

#[test]
fn a_model_with_state_is_reset_before_each_case() {
    let scratch = with_echo_worker();
    scratch.write("description", "stateful\n");
    scratch.run(&format!("{RUN_ECHO} -i 2")).exits(0);
    assert!(scratch.text("requests").contains("\nreset \ninfer 12\nreset \ninfer 12\n"));
}

#[test]
fn a_worker_that_leaves_every_operator_to_the_cpu_is_refused() {
    let scratch = with_echo_worker();
    scratch.write("description", "fallback CONV\n");
    scratch.run(RUN_ECHO).exits(2).logs("takes no operator");
}

#[test]
fn shards_of_other_versions_libraries_or_options_do_not_merge() {
    let scratch = with_echo_worker();
    scratch.write("description", "library npu.so\n");
    let shard = |number: u8, version: &str, library: &str, option: &str| {
        scratch.write("version", version);
        scratch.write("npu.so", library);
        let flags = format!("--shard {number}/2 --compute-option level={option}");
        scratch.run(&format!("{RUN_ECHO} {flags} --json {number}.json")).exits(0);
    };
    shard(1, "1", "a", "1");
    for (version, library, option, cause) in [
        ("2", "a", "1", "the runtime's version"),
        ("1", "b", "1", "the delegate's library"),
        ("1", "a", "2", "--compute-option"),
    ] {
        shard(2, version, library, option);
        scratch.run("merge 1.json 2.json").exits(2).logs(cause);
    }
    shard(2, "1", "a", "1");
    scratch.run("merge 1.json 2.json").exits(0);
}

#[test]
fn memory_is_what_the_worker_reports_and_otherwise_unknown() {
    let scratch = with_echo_worker();
    let peak = |worker: &str, model: &str| {
        scratch
            .run(&format!("bench {model} -c 'worker:{worker}' --repeat 2 --number 2 --json b.json"))
            .exits(0);
        scratch.json("b.json")["rows"][0]["measurement"]["vmhwm_kb"].as_u64()
    };
    assert_eq!(peak("sh echo.sh", "m.npu"), None);
    scratch.write("protocol", "2");
    assert_eq!(peak("sh echo.sh", "m.npu"), None);
    scratch.write("memory", "7654321");
    assert_eq!(peak("sh echo.sh", "m.npu"), Some(7_654_321));

    compile(&scratch, "workers/linear_worker.c", "linear", &[]);
    scratch.write("weights.txt", format!("1000 1000 {}", "1 ".repeat(1_001_000)));
    assert!(peak("./linear", "weights.txt") > Some(4 * 1_001_000 / 1024));
}
