//! An output replaces only an empty file or an earlier output.

use std::fs::{self, File};
use std::process::Command;

use super::{RUN, small_job};

/// Every command with each of its outputs, whose path goes at the end.
fn commands() -> Vec<String> {
    let of_record = "json html validation-file-out inference-times-file cases-csv";
    [
        (RUN, &*format!("{of_record} save-outputs")),
        ("merge shard.json", of_record),
        ("compare m.onnx m.onnx -d t.csv", "json html"),
        ("bench m.onnx --repeat 1 --number 1", "json csv html"),
        ("inspect m.onnx", "json"),
        ("report shard.json", "output"),
        ("check suite.toml", "json junit markdown html cases-csv"),
    ]
    .iter()
    .flat_map(|(command, flags)| flags.split(' ').map(move |flag| format!("{command} --{flag}")))
    .collect()
}

#[test]
fn every_output_spares_other_files_and_replaces_its_own() {
    let scratch = small_job();
    scratch.run(&format!("{RUN} --shard 1/1 --json shard.json")).exits(0);
    scratch.write("suite.toml", "[[test]]\nmodel = 'm.onnx'\ndata = 't.csv'\nmin-accuracy = 1");
    let model = scratch.bytes("m.onnx");
    for command in commands() {
        scratch.write("out", &model);
        scratch.run(&format!("{command} out")).exits(2).logs("only a file of its own kind");
        assert_eq!(scratch.bytes("out"), model, "{command}");
        scratch.write("out", "");
        for _ in 0..2 {
            scratch.run(&format!("{command} out")).exits(0);
            assert!(!scratch.bytes("out").is_empty(), "{command}");
        }
    }
    assert_eq!(
        scratch.files(),
        [".out.boardcheck", "m.onnx", "out", "shard.json", "suite.toml", "t.csv"]
    );
}

#[test]
fn a_forgotten_name_costs_no_record() {
    let scratch = small_job();
    for name in ["a", "b", "c"] {
        scratch.run(&format!("{RUN} --json {name}.json")).exits(0);
    }
    let record = scratch.text("a.json");
    scratch.run("compare --json a.json b.json c.json").exits(2).logs("a.json is no comparison");
    assert_eq!(scratch.text("a.json"), record);
}

#[test]
fn accepting_spares_a_file_of_another_kind() {
    let scratch = small_job();
    scratch.write("notes.txt", "my notes\n");
    for key in ["validation-file", "baseline"] {
        let suite = format!("[[test]]\nmodel = 'm.onnx'\ndata = 't.csv'\n{key} = 'notes.txt'");
        scratch.write("suite.toml", suite);
        scratch.run("check suite.toml --accept").exits(2).logs("only a file of its own kind");
        assert_eq!(scratch.text("notes.txt"), "my notes\n");
    }
}

#[test]
fn a_users_file_that_looks_like_an_output_is_kept() {
    let scratch = small_job();
    scratch.run(&format!("{RUN} -i 1 --save-outputs made.npy")).exits(0);
    let (array, text) = (scratch.bytes("made.npy"), |text: &str| Vec::from(text));
    for (flags, name, content) in [
        ("--save-outputs x.npy", "x.npy", array.clone()),
        ("--save-inputs x.npy", "x.npy", array.clone()),
        ("--save-inputs made.npy", "made.npy", array),
        ("--validation-file-out y.txt", "y.txt", text("1\n0\n")),
        ("--validation-file-out y.txt", "y.txt", text("2\n0\n1\n")),
        ("--inference-times-file y.txt", "y.txt", text("0 0.500000\n")),
        ("--visualize-optimized-model", "m.dot", text("digraph mine {}")),
        ("--cases-csv y.csv", "y.csv", text("id,name,result,doctor\n")),
    ] {
        scratch.write(name, &content);
        scratch.run(&format!("{RUN} {flags}")).exits(2).logs(name);
        assert_eq!(scratch.bytes(name), content, "{flags}");
    }
    for (list, raw) in [("000000000139.raw", "000000000139.raw"), ("000000.raw", "000000.raw")] {
        scratch.write(&format!("{raw}s/input_list.txt"), format!("{list}\n"));
        scratch.write(&format!("{raw}s/{raw}"), "mine");
        scratch.run(&format!("{RUN} -i 1 --save-inputs {raw}s/")).exits(2);
        assert_eq!(scratch.text(&format!("{raw}s/{raw}")), "mine");
    }
}

#[test]
fn a_job_replaces_its_own_outputs_in_a_copy_too_and_no_other_jobs() {
    let scratch = small_job();
    let outputs = [
        "--save-outputs o.npy",
        "--save-inputs raw/",
        "--validation-file-out v.txt",
        "--inference-times-file times.txt",
    ];
    let run = format!("{RUN} {}", outputs.join(" "));
    scratch.run(&run).exits(0);
    let copy = small_job();
    let mut cp = Command::new("cp");
    assert!(
        cp.arg("-RP").arg(scratch.path(".")).arg(copy.path("copy")).status().unwrap().success()
    );
    copy.write_table("copy/t.csv", &["1,3,2,1", "4,6,5,1"]);
    assert!(copy.command(&run).current_dir(copy.path("copy")).output().unwrap().status.success());
    assert_eq!(copy.text("copy/v.txt"), "1\n1\n");

    scratch.write_table("one.csv", &["1,3,2,1"]);
    for output in &outputs[..3] {
        scratch.run(&format!("run m.onnx -d one.csv {output}")).exits(2).logs("would be lost");
    }
    assert_eq!(scratch.text("v.txt"), "2\n0\n");
    scratch.write("v.txt", "1\n0\n");
    scratch.run(&run).exits(2).logs("v.txt would be lost");

    // Without its receipt, a file may still hold just what the job writes.
    scratch.write("v.txt", "2\r\n0\r\n");
    fs::remove_file(scratch.path(".o.npy.boardcheck")).unwrap();
    scratch.run(&run).exits(0);
}

#[test]
fn accepting_neither_replaces_ground_truth_nor_shortens_a_file_unasked() {
    let scratch = small_job();
    scratch.write_table("t.csv", &["1,2,3,2", "6,5,4,0", "1,3,2,1", "1,3,2,1", "1,3,2,0"]);
    scratch
        .write("suite.toml", "[[test]]\nmodel = 'm.onnx'\ndata = 't.csv'\nvalidation-file = 'v'");
    for (content, finding) in [("2 0 1 1 0", "ground truth"), ("2 0 1 1 1 2", "lose 1 entries")] {
        scratch.write("v", content);
        scratch.run("check suite.toml --accept").exits(1).prints(finding);
        assert_eq!(scratch.text("v"), content);
        scratch.run("check suite.toml --accept --accept-worse").exits(0);
        assert_eq!(scratch.text("v"), "2\n0\n1\n1\n1\n");
    }
}

#[test]
fn what_a_killed_run_left_aside_is_cleared_and_what_a_live_one_holds_is_not() {
    let scratch = small_job();
    let lock = format!(".boardcheck-{:016x}.lock", xxhash_rust::xxh3::xxh3_64(b".boardcheck-"));
    for (command, folder) in
        [(format!("{RUN} --save-inputs"), "a"), (format!("{RUN} --save-failures"), "b")]
    {
        let (command, left) =
            (format!("{command} {folder}/"), format!("{folder}/.boardcheck-Ab12Cd"));
        scratch.write(&format!("{left}/0"), "half");
        let live = File::create(scratch.path(&format!("{folder}/{lock}"))).unwrap();
        live.lock().unwrap();
        scratch.run(&command).exits(2).logs("another run is writing it");
        assert!(scratch.path(&left).exists());
        live.unlock().unwrap();
        scratch.run(&command).exits(0);
        assert!(!scratch.path(&left).exists());
    }
}

#[test]
fn what_the_user_has_edited_is_kept() {
    let scratch = small_job();
    scratch.write_table("t.csv", &["1,2,3,2", "6,5,4,1"]);
    scratch.run(&format!("{RUN} --cases-csv c.csv --save-failures bad")).exits(0);
    let reviewed = scratch.text("c.csv").replace('\n', ",seen\n");
    scratch.write("c.csv", &reviewed);
    scratch.run(&format!("{RUN} --cases-csv c.csv")).exits(2).logs("c.csv");
    assert_eq!(scratch.text("c.csv"), reviewed);

    scratch.write("bad/t.csv#1.csv", "mine");
    scratch.run(&format!("{RUN} --save-failures bad")).exits(2).logs("edited since");
    scratch.run(&format!("{RUN} -i 1 --save-failures bad")).exits(0);
    assert_eq!(scratch.text("bad/t.csv#1.csv"), "mine");
}

#[test]
#[ignore = "needs LiteRT"]
fn a_reproducer_is_replaced_only_as_it_was_written() {
    let scratch = small_job();
    scratch.write("bugs/operator-0/fault.json", "{}");
    let content = format!("{:016x}", xxhash_rust::xxh3::xxh3_64(b"pass"));
    let receipt = serde_json::json!({"content": content, "data": [], "origins": []});
    scratch.write("bugs/.operator-0.boardcheck", receipt.to_string());
    let verify = "verify testdata/digits-float.tflite -c litert --repro bugs";
    scratch.write("bugs/operator-0/reproduce.py", "# mine");
    scratch.run(verify).exits(2).logs("operator-0 would be lost");
    scratch.write("bugs/operator-0/reproduce.py", "pass");
    scratch.run(verify).exits(0);
    assert_eq!(fs::read_dir(scratch.path("bugs")).unwrap().count(), 0);
}

#[test]
fn a_run_of_some_cases_spares_the_tensors_of_more() {
    let scratch = small_job();
    for (flag, file) in
        [("--save-outputs o.npy", "o.npy"), ("--save-inputs raw/", "raw/000001.raw")]
    {
        scratch.run(&format!("{RUN} -i 1 {flag}")).exits(0);
        scratch.run(&format!("{RUN} {flag}")).exits(0);
        let whole = scratch.bytes(file);
        scratch.run(&format!("{RUN} -i 1 {flag}")).exits(2).logs("holds 2 cases");
        assert_eq!(scratch.bytes(file), whole);
    }
}

#[test]
fn a_signal_while_a_worker_loads_leaves_no_earlier_pass() {
    let scratch = small_job();
    let run = format!("{RUN} --require-correct --json r.json --html r.html");
    for signal in ["INT", "TERM"] {
        scratch.run(&run).exits(0);
        scratch.write("w.sh", format!("kill -s {signal} $PPID; sleep 60"));
        assert_ne!(scratch.run(&format!("{run} -c 'worker:sh w.sh'")).status, Some(0));
        assert!(!scratch.path("r.json").exists() && !scratch.path("r.html").exists());
    }
}

#[test]
fn a_diagnosis_that_cannot_be_made_leaves_no_earlier_pass() {
    let scratch = small_job();
    let job = "testdata/digits-int8.tflite -d testdata/digits -i 20";
    scratch.run(&format!("run {job} --save-inputs dumps.npy")).exits(0);
    for (flags, file) in [("", "search.json"), ("--app-inputs dumps.npy", "inputs.json")] {
        let diagnose = format!("diagnose {job} {flags} --json {file}");
        scratch.run(&diagnose).exits(0);
        scratch.run(&format!("{diagnose} --labels missing.txt")).exits(2);
        assert!(!scratch.path(file).exists() && scratch.path(&format!("{file}.earlier")).exists());
    }
}
