//! What files and messages give away, and what a file's name can do to them.

use std::fs;

use crate::scratch::{RUN_DIGITS, Scratch};
use crate::support::Outcome;

#[test]
fn no_output_names_the_home_folder_and_records_still_find_their_data() {
    let scratch = Scratch::new();
    let home = scratch.path("home/al_ice");
    scratch.write("home/al_ice/p/m.tflite", scratch.bytes("testdata/digits-int8.tflite"));
    scratch.write_image("home/al_ice/p/d/7/black.pgm", &[0]);
    scratch.write("home/al_ice/p/d/7/damaged.png", "no image");
    scratch.write("home/al_ice/p/broken.onnx", "no model");
    let model = home.join("p/m.tflite").display().to_string();
    let data = format!("-d {} --skip-unreadable", home.join("p/d").display());
    let suite = "[defaults]\ndata = 'd'\nskip-unreadable = true\n\
        [[test]]\nmodel = 'm.tflite'\n[[test]]\nmodel = 'broken.onnx'";
    scratch.write("home/al_ice/p/suite.toml", suite);
    let run = |command: &str| Outcome::of(scratch.command(command).env("HOME", &home));

    for (out, stored) in [("out", "~/p/d"), ("home/al_ice/p/out", "../d")] {
        fs::create_dir(scratch.path(out)).unwrap();
        let files = |name: &str| format!("--json {out}/{name}.json --html {out}/{name}.html");
        run(&format!("run {model} {data} {}", files("run"))).exits(0);
        assert_eq!(scratch.json(&format!("{out}/run.json"))["data"]["path"], stored);
        run(&format!("run {model} {data} --cases-csv {out}/run.csv")).exits(0);
        run(&format!("compare {model} {model} {data} {}", files("compare"))).exits(0);
        run(&format!("bench {model} --repeat 1 --number 1 {}", files("bench"))).exits(0);
        let others = format!("--junit {out}/junit.xml --markdown {out}/summary.md");
        run(&format!("check {}/p/suite.toml {} {others}", home.display(), files("check"))).exits(2);
        run(&format!("report {out}/run.json -o {out}/report.html")).exits(0);

        let written: Vec<_> = fs::read_dir(scratch.path(out)).unwrap().flatten().collect();
        assert_eq!(written.len(), 12);
        for file in written {
            let text = fs::read_to_string(file.path()).unwrap().replace('\\', "");
            assert!(!text.contains("al_ice"), "{file:?}");
        }
        assert!(scratch.text(&format!("{out}/report.html")).contains("base64,"));
    }
}

#[test]
fn a_page_can_go_without_pictures() {
    let scratch = Scratch::new();
    scratch.run(&format!("{RUN_DIGITS} --html page.html")).exits(0);
    assert!(scratch.text("page.html").contains("base64,"));
    scratch.run(&format!("{RUN_DIGITS} --html page.html --no-pictures")).exits(0);
    let page = scratch.text("page.html");
    assert!(!page.contains("base64,") && !page.contains("No thumbnail"));
}

#[test]
fn a_file_name_cannot_steer_the_terminal() {
    let scratch = Scratch::new();
    scratch.write_image("images/a.pgm", &[0]);
    scratch.write("images/b\x1b[2J\u{9b}.png", "no image");
    for command in
        ["run testdata/digits-int8.tflite", "armnn-test -m testdata --model-file digits.onnx"]
    {
        let outcome = scratch.run(&format!("{command} -d images")).logs(r"b\u001b[2J\u009b.png");
        assert!(!(outcome.stdout + &outcome.stderr).contains(['\x1b', '\u{9b}']));
    }
}
