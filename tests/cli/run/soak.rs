//! `--soak` on the engine, and on workers that do what a test dictates.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};

use crate::scratch::{RUN_DIGITS, Scratch};
use crate::serial_bench::{Cable, DIGITS, SERIAL};
use crate::support::Outcome;

/// Gives three scores and a second output, all zero bytes but the last of each. Before inference
/// number `$n` it runs the file `each`, which may set those bytes, and the peak that it reports.
const WORKER: &str = r#"
echo "hello ${VERSION:-2} dictated 1.0" >&4
echo $$ >>pids
n=0 peak=0
while read -r word rest <&3; do
    case $word in
    load) printf 'input uint8 1,1 0 0 x\noutput uint8 1,3 0.01 0 y\noutput int32 1 0 0 z\nready\n' >&4 ;;
    infer)
        n=$((n + 1)) score=100 other=000
        . ./each
        printf "result 250000 7\n\\000\\000\\$score\\000\\000\\000\\$other" >&4
        # The input is a line's end.
        read -r rest <&3 ;;
    sync) echo "sync $rest" >&4 ;;
    memory) echo "memory $peak" >&4 ;;
    esac
done
"#;

const RUN: &str = "run m.npu -d t.csv -c 'worker:sh worker.sh' --json r.json";

/// Its four cases, and a repeat of each, come before the soak.
fn with_worker(each: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("worker.sh", WORKER);
    scratch.write("m.npu", "compiled for an NPU");
    scratch.write("t.csv", "a,label\n".to_owned() + &"10,2\n".repeat(4));
    scratch.write("each", each);
    scratch
}

pub fn check(record: &Value, name: &str) -> Value {
    let mut checks = record["checks"].as_array().unwrap().iter();
    checks.find(|check| check["name"] == name).unwrap_or_else(|| panic!("no {name}")).clone()
}

/// Does `cut_short` once the soak is under way.
pub fn cut(command: &mut Command, cut_short: impl FnOnce(Pid)) -> Outcome {
    let command = command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let (mut log, mut stderr) = (BufReader::new(child.stderr.take().unwrap()), String::new());
    while !stderr.contains("soaking: ") {
        assert!(log.read_line(&mut stderr).unwrap() > 0, "{stderr}");
    }
    cut_short(Pid::from_child(&child));
    log.read_to_string(&mut stderr).unwrap();
    let output = child.wait_with_output().unwrap();
    let stdout = String::from_utf8(output.stdout).unwrap();
    Outcome { status: output.status.code(), stdout, stderr }
}

pub fn ctrl_c(group: Pid) {
    kill_process_group(group, Signal::INT).unwrap();
}

#[test]
fn the_engine_passes_and_a_stored_soak_is_plotted() {
    let scratch = Scratch::new();
    let outcome = scratch.run(&format!("{RUN_DIGITS} --soak 5000 --json r.json")).exits(0);
    outcome
        .prints("96.00% (192 of 200")
        .prints("PASS soak-repeatable: all 5000 answers")
        .prints("PASS soak-memory")
        .prints("in one process, on 200 cases");
    let mut record = scratch.json("r.json");
    let points = record["soak"]["points"].as_array_mut().unwrap();
    assert!((128..=256).contains(&points.len()));
    for point in points {
        (point["celsius"], point["clock_mhz"]) = (json!(71.5), json!(1200));
    }
    record["soak"]["clock_is_requested"] = false.into();
    scratch.write("r.json", record.to_string());
    scratch.run("report r.json -o r.html").exits(0);
    for figure in ["Latency", "Memory", "Temperature", "Clock"] {
        assert!(scratch.text("r.html").contains(&format!("{figure} over ")), "{figure}");
    }
    scratch.run("compare r.json r.json --exact").exits(0);
}

#[test]
fn a_short_soak_is_undecided_and_repeats_few_cases() {
    let (scratch, run) = (Scratch::new(), format!("{RUN_DIGITS} --soak 40"));
    let outcome = scratch.run(&run).exits(0).prints("on 10 of the 200 cases");
    outcome.prints("PASS soak-repeatable (undecided)").prints("PASS soak-memory (undecided)");
    scratch
        .run(&format!("{run} --confidence 0.95"))
        .exits(1)
        .prints("FAIL soak-memory (undecided)");
    scratch.run(&format!("{run} --max-soak-slowdown 9x")).exits(1).prints("too few times");
    scratch.run(&format!("{RUN_DIGITS} --soak 50ms --json r.json")).exits(0);
    assert!(scratch.json("r.json")["soak"]["reached"]["seconds"].as_f64().unwrap() >= 0.05);
}

#[test]
fn what_cannot_be_soaked_is_refused() {
    let scratch = Scratch::new();
    scratch.run(&format!("{RUN_DIGITS} --soak 30M")).exits(2).logs("such as 90s, 30m or 8h");
    let outcome = scratch.run(&format!("{RUN_DIGITS} --max-soak-slowdown 20%")).exits(2);
    outcome.logs("--max-soak-slowdown is for a soak: add --soak");
    scratch.run(&format!("{RUN_DIGITS} --save-outputs o.npy")).exits(0);
    scratch.run(&format!("{RUN_DIGITS} -c scores:o.npy --soak 9")).exits(2).logs("stored scores");
}

#[test]
fn a_model_with_state_starts_each_case_afresh() {
    let scratch = Scratch::with_fixtures("tflite");
    scratch.write("x.csv", "1,2,30,4,5,6\n9,8,7,6,5,4\n");
    let outcome = scratch.run("run fixtures/running_total.tflite -d x.csv --soak 600").exits(0);
    outcome.prints("PASS soak-repeatable: all 200 answers");
}

#[test]
fn an_odd_first_answer_and_an_odd_second_output_are_named() {
    let scratch = with_worker("[ $n != 3 ] || score=101");
    let outcome = scratch.run(&format!("{RUN} --soak 40 --jobs 3")).exits(1);
    let outcome = outcome.prints("case 2 (").prints("the first answer was the odd one");
    assert!(!outcome.logs("--jobs is taken as 1").stdout.contains("answers changed"));
    assert_eq!(scratch.text("pids").lines().count(), 1);
    scratch.run(&format!("{RUN} --soak 40 --soak-tolerance 0.011")).exits(0);
    scratch.run(&format!("{RUN} --soak 40 --soak-tolerance 0.009")).exits(1);

    scratch.write("each", "[ $((n % 30)) != 0 ] || other=001");
    let outcome = scratch.run(&format!("{RUN} --soak 100")).exits(1);
    outcome
        .prints("3 of 100 answers changed")
        .prints("one in 30 ")
        .prints("scores kept their values");
}

#[test]
fn memory_is_judged_as_far_as_the_worker_tells_it() {
    let (scratch, run) = (with_worker(""), format!("{RUN} --soak 500"));
    scratch.run(&run).exits(0).prints("PASS soak-memory (undecided): memory was not measured");
    scratch.run(&format!("{run} --max-soak-leak-kb 1")).exits(1).prints("FAIL soak-memory");
    scratch.run(&format!("{run} --env VERSION=1")).exits(0).prints("does not say that the model");

    scratch.write("each", "peak=900000");
    scratch.run(&run).exits(0).prints("Peak memory").prints("tells only a peak");
    scratch.write("each", "peak=$((900000 + 8 * n))");
    scratch.run(&run).exits(1).prints("memory keeps growing, by ");
    let rate = check(&scratch.json("r.json"), "soak-memory")["value"].as_f64().unwrap();
    assert!((7.8..8.2).contains(&rate), "{rate}");
    scratch.run(&format!("{run} --max-soak-leak-kb 9")).exits(0);
}

#[test]
fn a_leak_ends_the_soak_before_memory_runs_out() {
    let scratch = with_worker("peak=$((1000000000 * n))");
    scratch.run(&format!("{RUN} --soak 1h")).exits(1).prints("MB of memory are left");
}

#[test]
fn a_crash_or_a_hang_fails_with_its_time_and_nothing_restarts() {
    for (fault, seconds, cause) in
        [("kill -SEGV $$", 600, "crashed"), ("exec sleep 1000", 3, "gave no answer")]
    {
        let scratch = with_worker(&format!("[ $n != 57 ] || {fault}"));
        let outcome = scratch.run(&format!("{RUN} --soak 1h --compute-timeout {seconds}")).exits(1);
        outcome.prints("FAIL soak-finished").prints("failed after 48 inferences (").prints(cause);
        assert_eq!(scratch.text("pids").lines().count(), 1);
    }
}

#[test]
fn ctrl_c_gives_the_result_so_far_and_no_pass() {
    let scratch = with_worker("[ $n != 9 ] || score=120");
    for run in [RUN, &format!("{RUN_DIGITS} --json r.json")] {
        let outcome = cut(&mut scratch.command(&format!("{run} --soak 1h --html r.html")), ctrl_c);
        outcome.exits(2).prints("FAIL soak-finished").prints("was interrupted after");
        let record = scratch.json("r.json");
        assert_eq!(record["passed"], false);
        assert_eq!(record["soak"]["ending"], "interrupted");
        assert_eq!(check(&record, "soak-repeatable")["passed"], run != RUN);
        assert!(scratch.text("r.html").contains("Latency over "));
        assert!(!scratch.path("r.json.unfinished").exists());
    }
}

#[test]
fn merge_keeps_the_worst_soak_of_the_shards() {
    let scratch = with_worker("");
    for (shard, each) in [(1, ""), (2, "[ $n != 30 ] || score=120"), (3, "")] {
        scratch.write("each", each);
        let status = i32::from(!each.is_empty());
        scratch.run(&format!("{RUN} --soak 50 --shard {shard}/3")).exits(status);
        scratch.write(&format!("{shard}.json"), scratch.bytes("r.json"));
    }
    let merge = "merge 1.json 2.json 3.json";
    scratch.run(&format!("{merge} --json all.json")).exits(1).prints("1 of 50 answers changed");
    assert!(scratch.json("all.json")["notes"].to_string().contains("that of shard 2/3"));
    scratch.run(&format!("{merge} --soak 50")).exits(2).logs("merge runs nothing");
}

#[test]
fn a_resumed_run_soaks_all_its_cases() {
    let (scratch, run) = (with_worker("[ $n != 3 ] || exit 1"), format!("{RUN} --soak 40"));
    scratch.run(&run).exits(2).logs("with --resume");
    scratch.write("each", "");
    scratch.run(&format!("{RUN} --soak 41 --resume")).exits(2).logs("a gate's setting");
    scratch.run(&format!("{run} --resume")).exits(0).logs("resuming after").prints("on 4 cases");
}

#[test]
fn a_suite_takes_a_count_or_a_time() {
    let scratch = with_worker("[ $n != 30 ] || score=120");
    let suite = "[defaults]\nmodel = 'm.npu'\ndata = 't.csv'\nbackends = ['worker:sh worker.sh']\n";
    scratch.write("s.toml", format!("{suite}[[test]]\nsoak = 50"));
    scratch.run("check s.toml").exits(1).prints("1 of 50 answers changed");
    scratch.write("s.toml", format!("{suite}[[test]]\nsoak = '20ms'\nsoak-tolerance = 0.5"));
    scratch.run("check s.toml").exits(0);
}

#[test]
fn a_microcontroller_is_soaked_and_its_memory_is_said_to_be_unknown() {
    let scratch = Scratch::new();
    let _device = Cable::to_host_firmware(&scratch, "", [DIGITS, "ticks=250"], &[]);
    let outcome = scratch.run(&format!("{RUN_DIGITS} {SERIAL} --sample 10 --soak 100")).exits(0);
    outcome.prints("all 100 answers are the same").prints("memory was not measured");
}
