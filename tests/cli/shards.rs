//! `--shard` and `merge`, and the stored records that `merge` reads.

use serde_json::json;

use crate::scratch::{RUN_DIGITS, Scratch};

#[test]
fn merged_shards_equal_the_whole_run() {
    let scratch = Scratch::new();
    scratch
        .run(&format!("{RUN_DIGITS} --json whole.json --validation-file-out whole.txt"))
        .exits(0);
    for shard in 1..=3 {
        scratch.run(&format!("{RUN_DIGITS} --shard {shard}/3 --json {shard}.json")).exits(0);
    }
    let merge = "merge 3.json 1.json 2.json";
    let outcome = scratch.run(&format!("{merge} --json all.json --validation-file-out all.txt"));
    outcome.exits(0).prints("96.00% (192 of 200");
    assert_eq!(scratch.cases("all.json"), scratch.cases("whole.json"));
    assert_eq!(scratch.json("all.json")["selection"], scratch.json("whole.json")["selection"]);
    assert_eq!(scratch.text("all.txt"), scratch.text("whole.txt"));

    scratch.run(&format!("{merge} --min-accuracy 0.97")).exits(1);
    scratch.run(&format!("{merge} --validation-file-in whole.txt")).exits(0);
    scratch.write("zeros.txt", "0\n".repeat(200));
    scratch.run(&format!("{merge} --validation-file-in zeros.txt")).exits(1);
}

#[test]
fn missing_repeated_and_foreign_shards_are_refused() {
    let scratch = Scratch::new();
    scratch.write_table("t.csv", &["1,2,3,2", "6,5,4,0", "7,9,8,0"]);
    scratch.write_table("longer.csv", &["1,2,3,2", "6,5,4,0", "7,9,8,0", "1,1,1,0"]);
    scratch.write_table("edited/t.csv", &["1,2,3,2", "6,5,4,0", "7,8,9,0"]);
    scratch.run("run models/echo.onnx -d t.csv --shard 1/2 --json 1.json").exits(0);
    scratch.run("merge 1.json").exits(2).logs("missing: run and add --shard 2/2");
    scratch.run("merge 1.json 1.json").exits(2).logs("shard 1/2 is repeated");
    scratch.run("merge 1.json --json 1.json").exits(2).logs("both an input and an output");
    for (other, message) in [
        ("models/echo.onnx -d t.csv", "is no shard"),
        ("models/log.onnx -d t.csv --shard 2/2", "the model differs"),
        ("models/echo.onnx -d longer.csv --shard 2/2", "the data differs"),
        ("models/echo.onnx -d edited/t.csv --shard 2/2", "the data differs"),
        ("models/echo.onnx -d t.csv --shard 2/3", "the number of shards differs"),
        ("models/echo.onnx -d t.csv --shard 2/2 -i 2", "the choice of cases differs"),
    ] {
        scratch.run(&format!("run {other} --json 2.json")).exits(0);
        scratch.run("merge 1.json 2.json --json all.json").exits(2).logs(message);
    }
    assert!(!scratch.path("all.json").exists());
}

#[test]
fn a_shard_that_fell_back_to_the_cpu_is_refused() {
    let scratch = Scratch::new();
    let placements = [
        json!({"delegated": {"CONV_2D": 2}, "fallback": {}}),
        json!({"delegated": {"CONV_2D": 1}, "fallback": {"CONV_2D": 1}}),
    ];
    for (shard, placement) in (1..).zip(placements) {
        let file = format!("{shard}.json");
        scratch.run(&format!("{RUN_DIGITS} --shard {shard}/2 --json {file}")).exits(0);
        let mut record = scratch.json(&file);
        record["backend"]["placement"] = placement;
        scratch.write(&file, record.to_string());
    }
    scratch.run("merge 1.json 2.json").exits(2).logs("the operators' placement differs");
}

#[test]
fn version_1_files_always_open() {
    let scratch = Scratch::new();
    let command = "merge models/record-v1.json --validation-file-in models/validation-v1.txt";
    scratch.run(command).exits(0).prints("3 of 200").prints("PASS validation-file");
}

#[test]
fn foreign_newer_and_damaged_records_are_refused() {
    let scratch = Scratch::new();
    let record = scratch.text("models/record-v1.json");
    for (content, message) in [
        (record.replace("\"format_version\":1", "\"format_version\":99"), "use a newer boardcheck"),
        (record.replace("\"kind\":\"run\"", "\"kind\":\"bench\""), "is a 'bench' file"),
        (record.replace("\"label\":0", "\"label\":10"), "names an unknown class"),
        (record.replace("\"planned\":3", "\"planned\":4"), "holds 3 of its 4 cases"),
        (record[..record.len() / 2].into(), "not a whole JSON file"),
        ("{}".into(), "as boardcheck's --json writes it"),
    ] {
        scratch.write("r.json", content);
        scratch.run("merge r.json").exits(2).logs("r.json").logs(message);
    }
}

#[test]
fn shards_of_images_that_differ_in_one_pixel_value_are_refused() {
    let scratch = Scratch::new();
    (0..200).for_each(|id| scratch.write_image(&format!("images/{id:03}.pgm"), &[0]));
    let run = "run testdata/digits-int8.tflite -d images -i 10";
    scratch.run(&format!("{run} --shard 1/2 --json 1.json")).exits(0);
    scratch.write_image("images/003.pgm", &[1]);
    scratch.run(&format!("{run} --shard 2/2 --json 2.json")).exits(0);
    scratch.run("merge 1.json 2.json").exits(2).logs("the data differs");
}
