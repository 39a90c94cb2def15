//! Validation files, as the program writes them and as people save them.

use crate::scratch::Scratch;

const CHECK: &str = "run models/echo.onnx -d t.csv --validation-file-in v.txt";

/// The predictions are 2, 0 and 1.
fn three_cases() -> Scratch {
    let scratch = Scratch::new();
    scratch.write_table("t.csv", &["1,2,3,2", "6,5,4,0", "7,9,8,0"]);
    scratch
}

#[test]
fn the_digit_model_writes_and_passes_the_reference_kernels_file() {
    let scratch = Scratch::new();
    let files = "--validation-file-in testdata/digits-validation.txt --validation-file-out v.txt";
    scratch.run(&format!("run testdata/digits-int8.tflite -d testdata/digits {files}")).exits(0);
    assert_eq!(scratch.text("v.txt"), scratch.text("testdata/digits-validation.txt"));
}

#[test]
fn a_mismatch_names_the_case_and_keeps_the_good_file() {
    let scratch = three_cases();
    scratch.write("v.txt", "2\n1\n1\n");
    scratch.write("good.txt", "1\n1\n1\n");
    let outcome = scratch.run(&format!("{CHECK} --validation-file-out good.txt")).exits(1);
    outcome
        .prints("1 of 3 cases differ from the validation file, first case 1")
        .logs("not written");
    assert_eq!(scratch.text("good.txt"), "1\n1\n1\n");
}

#[test]
fn files_are_read_as_they_are_saved() {
    let scratch = three_cases();
    let utf16 = "\u{feff}2\r\n0\r\n1\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let forms =
        ["2 0\t1", "\u{feff}2\r\n 0 \r\n\r\n1\r\n\r\n", "\"2\"\n\"0\"\n\"1\"", "2.0e+00 0.0 1"];
    for content in forms.map(Vec::from).into_iter().chain([utf16]) {
        scratch.write("v.txt", content);
        scratch.run(CHECK).exits(0).prints("PASS validation-file");
    }
}

#[test]
fn a_bad_file_is_refused_before_any_inference() {
    let scratch = three_cases();
    for (content, message) in [
        ("2\n0\n", "too short: it holds 2 predictions, and none for case 2"),
        ("", "too short"),
        ("2\ncat\n1\n", "line 2: 'cat' is not a number"),
        ("2\n0.5\n1\n", "line 2: '0.5' is not a number"),
        ("2\n0\n3\n", "line 3: the model has no class 3"),
        ("2\n-2\n1\n", "line 2: the model has no class -2"),
        ("2\n-1\n1\n", "has -1 for case 1"),
        ("0 2\n1 0\n2 1\n", "two columns"),
    ] {
        scratch.write("v.txt", content);
        let outcome = scratch.run(&format!("{CHECK} --verbose")).exits(2).logs(message);
        assert!(!outcome.stderr.contains("case 0 ("));
    }
}

#[test]
fn checking_and_saving_one_file_never_shortens_it() {
    let scratch = three_cases();
    scratch.write("v.txt", "2\n0\n1\n");
    scratch.run(&format!("{CHECK} --validation-file-out v.txt -i 1")).exits(0);
    assert_eq!(scratch.text("v.txt"), "2\n0\n1\n");
}

#[test]
fn cases_that_did_not_run_keep_their_entries() {
    let scratch = three_cases();
    let save = "run models/echo.onnx -d t.csv --validation-file-out v.txt";
    for (flags, saved) in [
        ("-i 1", "2\n2\n2\n2\n"),
        ("--shard 2/3", "1\n0\n2\n2\n"),
        ("--cases 2", "1\n2\n1\n2\n"),
        ("", "2\n0\n1\n"),
    ] {
        scratch.write_table("t.csv", &["1,3,2,2", "1,2,3,0", "1,2,3,0", "1,2,3,0"]);
        scratch.run(save).exits(0);
        scratch.write("t.csv", three_cases().text("t.csv"));
        let outcome = scratch.run(&format!("{save} {flags}")).exits(0);
        assert_eq!(scratch.text("v.txt"), saved, "{flags}");
        assert_eq!(outcome.stderr.contains("v.txt loses 1 entries"), flags.is_empty());
    }

    let run =
        "run testdata/digits-int8.tflite -d images --skip-unreadable --validation-file-out w.txt";
    scratch.write_image("images/1.pgm", &[0]);
    scratch.run(run).exits(0);
    let first = scratch.text("w.txt");
    scratch.write("images/1.pgm", "no image");
    scratch.write_image("images/2.pgm", &[0]);
    scratch.run(run).exits(0);
    assert_eq!(scratch.text("w.txt"), first.repeat(2));
}

#[test]
fn entries_without_a_case_fail_unless_flags_chose_a_part() {
    let scratch = three_cases();
    scratch.write("v.txt", "2\n0\n1\n1\n0\n");
    for flags in ["", "-i 4"] {
        let outcome = scratch.run(&format!("{CHECK} {flags}")).exits(1);
        outcome.prints("has 5 entries, and the data only 3 cases");
    }
    for flags in ["-i 3", "--cases 0,2", "--range 1:3"] {
        scratch.run(&format!("{CHECK} {flags}")).exits(0);
    }
    for shard in 1..=2 {
        scratch.run(&format!("{CHECK} --shard {shard}/2 --json {shard}.json")).exits(0);
    }
    scratch.run("merge 1.json 2.json").exits(1).prints("has 5 entries");
}

#[test]
fn a_range_does_not_take_the_lines_of_other_cases() {
    let scratch = Scratch::new();
    (0..3).for_each(|id| scratch.write_image(&format!("images/{id}.pgm"), &[0]));
    scratch.write("v.txt", "7\n8\n9\n");
    let run = "run testdata/digits-int8.tflite -d images --range 2:3";
    scratch.run(&format!("{run} --validation-file-out v.txt")).exits(2).logs("other cases' lines");
    assert_eq!(scratch.text("v.txt"), "7\n8\n9\n");
}
