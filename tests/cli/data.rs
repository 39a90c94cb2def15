//! Data sets and their labels, from the command line to the run record.

mod columns;
mod formats;
mod label_choice;
mod records;
mod values;

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::scratch::Scratch;
use crate::support::{Outcome, program, read_json, testdata};

/// A scratch folder with the fixtures of `scripts/fixtures/data_formats.py`.
fn formats() -> Scratch {
    Scratch::with_fixtures("data/formats")
}

fn expected(scratch: &Scratch) -> Value {
    scratch.json("fixtures/expected.json")
}

pub fn npy(kind: &str, shape: &str, elements: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '{kind}', 'fortran_order': False, 'shape': ({shape}), }}\n");
    [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes(), elements].concat()
}

/// A scratch folder whose `images` folder holds the digits 3, 0 and 7, in that order.
struct Digits(tempfile::TempDir);

impl Digits {
    fn new() -> Self {
        let digits = Self(tempfile::tempdir().unwrap());
        for (name, digit) in [("a", 3), ("b", 0), ("c", 7)] {
            digits.write(&format!("images/{name}.png"), image_of(digit));
        }
        digits
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn run(&self, flags: &str) -> Outcome {
        let mut command = program();
        command.current_dir(&self.0).arg("run").arg(testdata("digits-float.tflite"));
        Outcome::of(command.args(["--json", "record.json"]).args(flags.split(' ')))
    }

    /// One field of each case of the last run.
    fn recorded(&self, field: &str) -> Value {
        let record = read_json(&self.0.path().join("record.json"));
        record["cases"].as_array().unwrap().iter().map(|case| case[field].clone()).collect()
    }
}

fn image_of(digit: u8) -> Vec<u8> {
    let files = testdata(&format!("digits/{digit}")).read_dir().unwrap();
    let first: PathBuf = files.map(|file| file.unwrap().path()).min().unwrap();
    fs::read(first).unwrap()
}

#[test]
fn a_range_that_starts_later_keeps_labels_with_their_images() {
    let digits = Digits::new();
    let names = fs::read_to_string(testdata("digits-names.txt")).unwrap();
    let synonyms = names.lines().zip(0..).map(|(name, id)| format!("d{id}:digit {id}, {name}\n"));
    digits.write("outputs.txt", synonyms.collect::<String>());
    digits.write("truth.txt", "three\ndigit 0\nseven\n");
    digits.write("exclude.txt", "2\n");
    let flags = "-d images -l truth.txt --class-names outputs.txt --require-correct";
    digits.run(&format!("{flags} --range 2:3")).exits(0);
    assert_eq!(digits.recorded("label"), json!([0, 7]));
    digits.run(&format!("{flags} --exclude-list exclude.txt")).exits(0);
    assert_eq!(digits.recorded("name"), json!(["a.png", "c.png"]));
}

#[test]
fn labels_from_powershell_set_the_order() {
    let digits = Digits::new();
    let text = "\u{feff}\"File\";\"Label\"\r\n\".\\c.png\";\"7\"\r\n\".\\a.png\";\"3\"\r\n";
    digits.write("labels.csv", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    digits.run("-d images -l labels.csv --require-correct").exits(0).logs("leaves out 1");
    assert_eq!(digits.recorded("name"), json!(["c.png", "a.png"]));
}

#[test]
fn a_cut_off_image_stops_the_run_unless_it_may_be_skipped() {
    let digits = Digits::new();
    digits.write("images/b.png", &image_of(0)[..60]);
    digits.write("images/Thumbs.db", "");
    digits.run("-d images").exits(2).logs("b.png").logs("cut off");
    digits.run("-d images --skip-unreadable").exits(0).logs("skipped 1 stray file");
    assert_eq!(digits.recorded("id"), json!([0, 2]));
}

#[test]
fn some_of_the_class_folders_need_the_class_names() {
    let digits = Digits::new();
    digits.write("some/seven/a.png", image_of(7));
    digits.write("some/three/a.png", image_of(3));
    digits.write("names.txt", fs::read(testdata("digits-names.txt")).unwrap());
    digits.run("-d some --class-names names.txt --require-correct").exits(0);
    assert_eq!(digits.recorded("label"), json!([7, 3]));
    digits.run("-d some").exits(2).logs("2 class folders").logs("--class-names");
}

#[test]
fn names_without_the_background_class_need_the_offset() {
    let digits = Digits::new();
    digits.write("names.txt", "a\nb\nc\nd\ne\nf\ng\nh\ni\n");
    digits.write("labels.txt", "a.png 2\nc.png g\n");
    let flags = "-d images -l labels.txt --class-names names.txt --require-correct";
    digits.run(flags).exits(2).logs("background class").logs("--label-offset 1");
    digits.run(&format!("{flags} --label-offset 1")).exits(0);
    assert_eq!(digits.recorded("label"), json!([3, 7]));
}

#[test]
fn a_list_that_is_found_unasked_must_cover_the_folder() {
    for (name, list) in [
        ("metadata.csv", "file_name,label\na.png,3\nc.png,7\n"),
        ("metadata.jsonl", r#"{"file_name": "a.png", "label": 3}"#),
        ("y_labels.csv", "a.png,10,3\nc.png,10,7\n"),
        ("info.labels", r#"{"files": [{"path": "a.png", "label": {"label": 3}}]}"#),
    ] {
        let digits = Digits::new();
        digits.write(&format!("images/{name}"), list);
        let choice = format!("--labels images/{name}");
        digits.run("-d images --min-accuracy 1").exits(2).logs("such as b.png").logs(&choice);
        digits.run(&format!("-d images --min-accuracy 1 {choice}")).exits(0);
    }
}

#[test]
fn a_file_that_is_listed_twice_is_refused() {
    let digits = Digits::new();
    for (again, cause) in [("a.png", "line 3 repeats"), ("../images/a.png", "lines 1 and 3")] {
        digits.write("images/list.txt", format!("a.png 3\nb.png 0\n{again} 3\nc.png 7\n"));
        for data in ["-d images -l images/list.txt", "-d images/list.txt"] {
            digits.run(data).exits(2).logs("list.txt").logs(cause);
        }
    }
}

#[test]
fn a_few_cases_with_two_labels_do_not_make_a_run_multi_label() {
    let scratch = formats();
    let run = "run fixtures/float.tflite -d x.csv -l y.csv --json r.json";
    scratch.write("x.csv", "1,-2,-3\n".repeat(30));
    for (one, two, none) in [("0", "0;2", "[]"), ("1,0,0", "1,0,1", "0,0,0")] {
        let label = |twice: usize| {
            let rows = [vec![one; 29 - twice], vec![two; twice], vec![none]].concat();
            scratch.write("y.csv", rows.join("\n"));
        };
        label(2);
        scratch.run(run).exits(2).logs("y.csv, line 28").logs("--multi-label");
        scratch.run(&format!("{run} --multi-label")).exits(0);
        label(12);
        scratch.run(run).exits(0);
        let cases = scratch.cases("r.json");
        assert_eq!([&cases[28]["labels"], &cases[29]["labels"]], [&json!([0, 2]), &json!([])]);
    }
}

#[test]
fn labels_in_order_are_refused_where_numbered_files_have_two_orders() {
    let digits = Digits::new();
    digits.write("shots/s2-left.png", image_of(3));
    digits.write("shots/s10-left.png", image_of(7));
    digits.write("y.txt", "3\n7\n");
    digits.run("-d shots -l y.txt").exits(2).logs("s10-left.png in text order").logs("--data-dir");
    digits.write("files.txt", "shots/s2-left.png\nshots/s10-left.png\n");
    digits.run("-d files.txt -l y.txt --require-correct").exits(0);
    digits.write("y.txt", "3\n3\n");
    digits.run("-d shots -l y.txt").exits(0);
}

#[test]
fn folders_in_another_order_than_the_model_s_fail_and_a_weak_model_does_not() {
    let scratch = Scratch::new();
    let arrange = |name: &str, folders: [&str; 10]| {
        for (digit, folder) in folders.iter().enumerate() {
            for image in fs::read_dir(testdata(&format!("digits/{digit}"))).unwrap().flatten() {
                let path = format!("{name}/{folder}/{}", image.file_name().display());
                scratch.write(&path, fs::read(image.path()).unwrap());
            }
        }
    };
    let model = "testdata/digits-int8.tflite";
    arrange("swapped", ["a", "b", "c", "e", "d", "f", "g", "h", "i", "j"]);
    for command in [format!("run {model}"), format!("compare {model} testdata/digits.onnx")] {
        let failed = scratch.run(&format!("{command} -d swapped"));
        failed.exits(1).prints("FAIL class-order").prints("a, b, c, e, d, f, g, h, i, j");
    }
    scratch.write("names.txt", "a\nb\nc\ne\nd\nf\ng\nh\ni\nj\n");
    scratch
        .run(&format!("run {model} -d swapped --class-names names.txt"))
        .exits(0)
        .prints("96.00%");

    // A class of one case hides no swap. Wrong preprocessing is no wrong order.
    arrange("sorted", ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"]);
    scratch.run("run testdata/digits.onnx -d sorted --mean 255 --std=-255").exits(0);
    fs::remove_dir_all(scratch.path("swapped/a")).unwrap();
    scratch.write("swapped/a/only.png", image_of(0));
    scratch.run(&format!("run {model} -d swapped")).exits(1).prints("FAIL class-order");

    // To the check, this is a model that takes most of class e for d, of which there is one case.
    arrange("confused", ["a", "b", "c", "e", "e", "f", "g", "h", "i", "j"]);
    scratch.write("confused/d/only.png", image_of(3));
    for four in fs::read_dir(testdata("digits/4")).unwrap().flatten() {
        fs::remove_file(scratch.path("confused/e").join(four.file_name())).unwrap();
    }
    scratch.run(&format!("run {model} -d confused")).exits(0);
}

#[test]
fn the_record_says_how_folders_became_classes() {
    let digits = Digits::new();
    ('a'..='j')
        .zip(0..)
        .for_each(|(name, it)| digits.write(&format!("all/{name}/x.png"), image_of(it)));
    let note = "the folders are numbered in sorted order";
    digits.run("-d all").exits(0).logs(note);
    assert!(read_json(&digits.0.path().join("record.json")).to_string().contains(note));
}
