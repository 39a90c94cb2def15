//! An output replaces only an empty file or one of its own kind.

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
    assert_eq!(scratch.files(), ["m.onnx", "out", "shard.json", "suite.toml", "t.csv"]);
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
