//! Getting at single cases: `--cases` by name, `--cases-csv` and `--save-failures`.

use std::collections::HashMap;

use itertools::Itertools;
use walkdir::WalkDir;

use super::{INT8, with_suite};
use crate::scratch::{RUN_DIGITS, Scratch};

fn rows(scratch: &Scratch, name: &str) -> Vec<HashMap<String, String>> {
    csv::Reader::from_path(scratch.path(name)).unwrap().deserialize().try_collect().unwrap()
}

fn files_below(scratch: &Scratch, folder: &str) -> usize {
    WalkDir::new(scratch.path(folder))
        .into_iter()
        .flatten()
        .filter(|it| it.path().is_file())
        .count()
}

#[test]
fn the_csv_has_a_row_a_case_and_no_formula() {
    let scratch = Scratch::new();
    scratch.write_image("images/=1+1,\"x\".pgm", &[0]);
    scratch.write("images/@damaged.png", "no image");
    scratch.write_image("images/z.pgm", &[0]);
    scratch
        .run("run testdata/digits-int8.tflite -d images --skip-unreadable --cases-csv c.csv")
        .exits(0);
    let cells = rows(&scratch, "c.csv")
        .iter()
        .map(|row| format!("{} {}", row["name"], row["result"]))
        .collect_vec();
    assert_eq!(cells, ["'=1+1,\"x\".pgm unlabelled", "'@damaged.png skipped", "z.pgm unlabelled"]);
}

#[test]
fn failures_are_copied_and_can_be_run_again_by_name() {
    let scratch = Scratch::new();
    scratch.run(&format!("{RUN_DIGITS} --cases-csv c.csv --save-failures bad")).exits(0);
    let predictions = scratch.text("testdata/digits-validation.txt");
    let all = rows(&scratch, "c.csv");
    assert_eq!(
        all.iter().map(|row| &row["prediction"]).collect_vec(),
        predictions.lines().collect_vec()
    );
    let wrong =
        all.iter().filter(|row| row["result"] == "wrong").map(|row| &row["name"]).collect_vec();
    assert_eq!([wrong.len(), rows(&scratch, "bad/failures.csv").len()], [8, 8]);
    for name in &wrong {
        assert_eq!(
            scratch.bytes(&format!("bad/{name}")),
            scratch.bytes(&format!("testdata/digits/{name}"))
        );
    }

    // The earlier run's copies go, and the user's own files stay.
    scratch.write("bad/notes.txt", "mine");
    let again = format!("{RUN_DIGITS} --cases {},{} --save-failures bad/", wrong[0], wrong[7]);
    scratch.run(&again).exits(0).prints("(0 of 2;");
    assert_eq!((files_below(&scratch, "bad"), scratch.text("bad/notes.txt")), (4, "mine".into()));
}

#[test]
fn failures_go_neither_among_other_files_nor_into_the_data() {
    let scratch = Scratch::new();
    scratch.write("mine/notes.txt", "mine");
    scratch.write_image("images/0/a.pgm", &[0]);
    let run = "run testdata/digits-int8.tflite -d images --save-failures";
    scratch.run(&format!("{run} mine")).exits(2).logs("holds other files");
    scratch.run(&format!("{run} images/bad")).exits(2).logs("would mix with the data");
    assert!(!scratch.path("images/bad").exists());
}

#[test]
fn a_failed_row_is_saved_as_its_values() {
    let scratch = Scratch::new();
    scratch.write_table("t.csv", &["1,2,3,2", "6,5.5,4,1"]);
    scratch.run("run models/echo.onnx -d t.csv --save-failures bad").exits(0);
    assert_eq!(scratch.text("bad/t.csv#1.csv"), "6,5.5,4\n");
}

#[test]
fn a_suite_gives_the_cases_of_all_its_tests() {
    let scratch = with_suite(
        &["a", "../b"].map(|name| format!("{INT8}name = '{name}'\nsample = 200\n")).concat(),
    );
    scratch.run("check suite.toml --cases-csv c.csv --save-failures bad").exits(0);
    let tests = rows(&scratch, "c.csv").into_iter().counts_by(|row| row["test"].clone());
    assert_eq!([tests["a"], tests["../b"], files_below(&scratch, "bad")], [200, 200, 17]);
}

#[test]
fn the_failures_of_a_list_of_absolute_paths_are_copied_and_pictured() {
    let scratch = Scratch::new();
    scratch.write_image("images/a.pgm", &[0]);
    // One of the two labels is wrong, whatever the model says.
    scratch.write_image("images/b.pgm", &[0]);
    let list = format!("{0}/a.pgm 1\n{0}/b.pgm 2\n", scratch.path("images").display());
    for name in ["list.txt", "lists/list.txt"] {
        scratch.write(name, &list);
        let run = format!("run testdata/digits-int8.tflite -d {name} --save-failures bad --html p");
        crate::support::Outcome::of(scratch.command(&run).env("HOME", scratch.path(""))).exits(0);
        let file = &rows(&scratch, "bad/failures.csv")[0]["file"];
        assert!(["images/a.pgm", "images/b.pgm"].contains(&file.as_str()), "{file}");
        assert_eq!(scratch.bytes(&format!("bad/{file}")), scratch.bytes(file));
        assert!(scratch.text("p").contains("base64,"));
    }
}
