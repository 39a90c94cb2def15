//! An order of the classes that nothing states for a model: the data's, or the other side's.

use std::fs;

use itertools::{Itertools, iproduct};
use serde_json::json;

use super::{ONNX, assert_verdict, copy_with_properties};
use crate::scratch::Scratch;

/// Its class is an image's brightest channel, and it names none.
const PLAIN: &str = "fixtures/fixed.onnx";
/// Its scores are its three values.
const ECHO: &str = "models/echo.onnx";
const COLOURS: [&str; 3] = ["red", "green", "blue"];
const SORTED: [&str; 3] = ["blue", "green", "red"];
const ALL_RIGHT: &str = "stays 100.00%";

/// Holds `colours/`, whose folders sort in another order than the channels, and `named.onnx`.
fn colours() -> Scratch {
    let scratch = Scratch::with_fixtures("config");
    for (class, shade) in iproduct!(0..3, 200..216) {
        let colour = [0, 1, 2].map(|channel| if channel == class { shade } else { 0 });
        scratch.write_image(&format!("colours/{}/{shade}.ppm", COLOURS[class]), &colour);
    }
    let names = json!(COLOURS).to_string();
    copy_with_properties(&scratch, PLAIN, "named.onnx", &[("class_names", &names)]);
    scratch
}

/// Writes the three values of each row, and as its labels the values that are 1, in sorted columns.
fn write_indicators(scratch: &Scratch, rows: impl Iterator<Item = [usize; 3]>) {
    let line = |(id, [red, green, blue]): (usize, [usize; 3])| {
        let values = [red, green, blue].map(|bit| 0.1 + 0.8 * bit as f64 + id as f64 / 1e4);
        format!("{},{blue},{green},{red}\n", values.iter().join(","))
    };
    let lines = rows.enumerate().map(line).join("");
    scratch.write("t.csv", format!("a,b,c,label_blue,label_green,label_red\n{lines}"));
}

#[test]
fn names_from_the_other_side_are_tested() {
    let scratch = colours();
    scratch.write("export/model.onnx", scratch.bytes("fixtures/heavy.onnx"));
    let config = json!({"model_type": "vit", "id2label": SORTED});
    scratch.write("export/config.json", config.to_string());
    scratch.run("run export/model.onnx -d colours --json b.json").exits(0);
    let failure = "FAIL class-order: A";
    assert_verdict(&scratch, [PLAIN, "export/model.onnx"], "colours", 1).prints(failure);
    scratch
        .run(&format!("compare {PLAIN} b.json"))
        .exits(1)
        .prints(failure)
        .prints("red, green, blue");
}

#[test]
fn names_that_b_takes_from_a_are_tested_without_a_gate() {
    let scratch = colours();
    // A is the same model, so its names in sorted order are wrong, but they are stated.
    copy_with_properties(&scratch, PLAIN, "a.onnx", &[("class_names", &json!(SORTED).to_string())]);
    let outcome = scratch.run("compare a.onnx fixtures/heavy.onnx -d colours").exits(1);
    outcome.prints("FAIL class-order: B").prints("red, green, blue makes 48");
}

#[test]
fn a_few_cases_show_that_a_model_has_its_names_sorted() {
    let scratch = Scratch::with_fixtures("config");
    for (class, shade) in iproduct!(0..3, 200..202) {
        let colour = [0, 1, 2].map(|channel| if channel == class { shade } else { 0 });
        scratch.write_image(&format!("few/{}/{shade}.ppm", ["a", "b", "c"][class]), &colour);
    }
    // B gets two classes wrong, and A would seem to as well in B's order.
    copy_with_properties(&scratch, PLAIN, "b.onnx", &[("class_names", r#"["b", "a", "c"]"#)]);
    assert_verdict(&scratch, [PLAIN, "b.onnx"], "few", 1).prints("the order a, b, c makes 6");
}

#[test]
fn names_that_were_given_for_this_very_model_are_no_assumption() {
    let scratch = colours();
    scratch.write("names.txt", SORTED.join("\n"));
    scratch.run(&format!("run {PLAIN} -d colours --class-names names.txt --json b.json")).exits(0);
    scratch.run(&format!("compare {PLAIN} b.json --exact")).exits(0);
}

#[test]
fn names_inside_a_model_are_lent() {
    let scratch = colours();
    for sides in [["named.onnx", PLAIN], [PLAIN, "named.onnx"]] {
        assert_verdict(&scratch, sides, "colours", 0)
            .prints(ALL_RIGHT)
            .logs("the other side's order");
    }
}

#[test]
fn a_records_order_gives_way_to_a_models_own_names() {
    let scratch = colours();
    scratch.run(&format!("run {PLAIN} -d colours --class-order 2,1,0 --json a.json")).exits(0);
    scratch.write("names.txt", COLOURS.join("\n"));
    let others =
        ["named.onnx", PLAIN, "fixtures/heavy.onnx", "fixtures/heavy.onnx --class-names names.txt"];
    for other in others {
        scratch.run(&format!("compare a.json {other} --max-drop 0")).exits(0).prints(ALL_RIGHT);
    }

    // Names tell nothing about labels that are numbers.
    fs::create_dir(scratch.path("numbers")).unwrap();
    for (number, name) in SORTED.iter().enumerate() {
        let [from, to] = [format!("colours/{name}"), format!("numbers/{number}")];
        fs::rename(scratch.path(&from), scratch.path(&to)).unwrap();
    }
    scratch.run(&format!("run {PLAIN} -d numbers --class-order 2,1,0 --json a.json")).exits(0);
    scratch.run("compare a.json named.onnx --max-drop 0").exits(0).prints(ALL_RIGHT);
}

#[test]
fn a_records_order_is_tested_on_another_model() {
    let scratch = colours();
    scratch.run(&format!("run {PLAIN} -d colours --class-order 0,1,2 --json b.json")).exits(0);
    scratch.run("compare fixtures/heavy.onnx b.json").exits(1).prints("FAIL class-order: A");
}

#[test]
fn the_order_of_one_hot_columns_is_tested() {
    let scratch = Scratch::new();
    write_indicators(&scratch, (0..60).map(|id| [0, 1, 2].map(|at| usize::from(id % 3 == at))));
    let run = format!("run {ECHO} -d t.csv");
    scratch.run(&run).exits(1).prints("FAIL class-order").prints("red, green, blue makes 60");
    scratch.write("names.txt", COLOURS.join("\n"));
    for flag in ["--class-names names.txt", "--class-order 2,1,0"] {
        scratch.run(&format!("{run} {flag} --require-correct")).exits(0);
    }
}

#[test]
fn the_order_of_columns_with_several_labels_is_tested() {
    let scratch = Scratch::new();
    write_indicators(&scratch, (0..160).map(|id| [0, 1, 2].map(|bit| id >> bit & 1)));
    let run = format!("run {ECHO} -d t.csv --score-kind probabilities");
    scratch.run(&run).exits(1).prints("FAIL class-order").prints("red, green, blue makes 160");

    // The first output is now right, and the model takes the other two labels for one.
    let lines = (0..160).map(|id| {
        let [a, b, c] = [0, 1, 2].map(|bit| id >> bit & 1);
        format!("{a}.0{id},{c},{c},{a},{b},{c}\n")
    });
    scratch.write("t.csv", format!("a,b,c,label_x,label_y,label_z\n{}", lines.format("")));
    scratch.run(&format!("{run} --threshold 0.6")).exits(0);
}

#[test]
fn numbered_folders_are_tested_if_they_sort_otherwise_as_text() {
    let scratch = Scratch::new();
    let numbers = (1..=10).map(|number| number.to_string());
    for (data, folders) in
        [("counted", numbers.clone().collect_vec()), ("text", numbers.sorted().collect())]
    {
        for (digit, folder) in folders.iter().enumerate() {
            for image in
                fs::read_dir(scratch.path(&format!("testdata/digits/{digit}"))).unwrap().flatten()
            {
                let path = format!("{data}/{folder}/{}", image.file_name().display());
                scratch.write(&path, fs::read(image.path()).unwrap());
            }
        }
    }
    let run = format!("run {ONNX} --label-offset -1 --normalize unit -d");
    scratch.run(&format!("{run} counted --min-accuracy 0.9")).exits(0);
    scratch.run(&format!("{run} text")).exits(1).prints("the order 0, 9, 1, 2, 3, 4, 5, 6, 7, 8");
    scratch
        .run(&format!("{run} text --class-order 0,9,1,2,3,4,5,6,7,8 --min-accuracy 0.9"))
        .exits(0);
}
