//! The review of a release, as the manual walks through it.

use std::fs;

use itertools::Itertools;

use super::INT8;
use crate::scratch::Scratch;

/// Does what the manual's code blocks say, in turn.
#[test]
fn the_manuals_walk_works() {
    let scratch = Scratch::new();
    let blocks = include_str!("../../../docs/releases.md").split("```").skip(1).step_by(2);
    let mut commands = 0;
    for (language, text) in blocks.map(|block| block.split_once('\n').unwrap()) {
        if language == "toml" {
            scratch.write("suite.toml", text);
        }
        for line in text.lines().filter(|_| language == "sh") {
            match line.split(' ').collect_vec()[..] {
                ["mkdir", folder] => fs::create_dir(scratch.path(folder)).unwrap(),
                ["cp", from, to] => scratch.write(to, scratch.bytes(from)),
                _ => {
                    let outcome = scratch.run(line.strip_prefix("boardcheck ").unwrap());
                    // Which model is faster is the machine's business.
                    let is_slower =
                        line.contains("--max-slowdown") && outcome.stdout.contains("FAIL");
                    outcome.exits(is_slower.into());
                    commands += 1;
                }
            }
        }
    }
    assert_eq!(commands, 7);
    let comment = scratch.text("comment.md");
    assert!(comment.starts_with("## suite.toml: 1 passed, 0 failed"), "{comment}");
    for row in ["size", "activation", "latency"] {
        assert!(comment.to_lowercase().contains(row), "{comment}");
    }
    assert!(scratch.text("history.html").contains("v2"));

    // A release that lost its normalization.
    scratch.write("suite.toml", scratch.text("suite.toml") + "normalize = 'signed'");
    scratch.run("check suite.toml --markdown comment.md").exits(1);
    assert!(scratch.text("comment.md").starts_with("## suite.toml: 0 passed, 1 failed"));
}

#[test]
fn every_output_says_what_was_broken_and_fixed() {
    let scratch = Scratch::new();
    // The labels are 2, 0 and 1, and the model says 2, 0 and 2. It used to say 2, 1 and 1.
    scratch.write_table("t.csv", &["1,2,3,2", "6,5,4,0", "7,8,9,1"]);
    scratch.write("v.txt", "2\n1\n1\n");
    let test = "[[test]]\nmodel = 'models/echo.onnx'\ndata = 't.csv'\nmax-model-kb = 9\n";
    scratch.write("suite.toml", format!("{test}baseline = 'b.json'"));
    scratch.run("check suite.toml --accept").exits(0);
    let earlier = scratch.text("b.json").replace(r#"{"class":0}"#, r#"{"class":1}"#);
    scratch.write(
        "b.json",
        earlier.replace(r##"#2","prediction":{"class":2}"##, r##"#2","prediction":{"class":1}"##),
    );

    for gate in ["validation-file = 'v.txt'", "baseline = 'b.json'"] {
        scratch.write("suite.toml", format!("{test}{gate}"));
        let outputs = "--markdown c.md --junit j.xml --html p.html --json r.json";
        let terminal = scratch.run(&format!("check suite.toml {outputs}")).exits(1).stdout;
        for text in
            ["c.md", "j.xml", "p.html"].map(|name| scratch.text(name)).into_iter().chain([terminal])
        {
            let text = text.replace('\\', "").to_lowercase();
            let place =
                |words: &str| text.find(words).unwrap_or_else(|| panic!("no {words}: {text}"));
            assert!(place("66.67%") < place("t.csv#2"), "{text}");
            assert!(
                text.contains("1 broken")
                    && text.contains("1 fixed")
                    && text.contains("at most 9 kb"),
                "{text}"
            );
        }
        let change = &scratch.json("r.json")["tests"][0]["change"];
        assert_eq!(
            ["cases", "changed", "fixed", "broken"].map(|key| change[key].as_u64()),
            [3, 2, 1, 1].map(Some)
        );
    }
}

#[test]
fn a_comment_stays_within_its_limit() {
    let scratch = Scratch::new();
    let test = |id| format!("{INT8}name = '{id}{}'\ndata = 'd'\n", "x".repeat(1000));
    scratch.write("d/empty.txt", "");
    scratch.write("suite.toml", (0..80).map(test).join(""));
    scratch.run("check suite.toml --markdown c.md").exits(2);
    let comment = scratch.text("c.md");
    assert!(
        comment.len() < 65_536
            && comment.contains("80 could not be done")
            && comment.contains("left out")
    );
}

#[test]
fn a_recorded_reference_outlives_new_data() {
    let scratch = Scratch::new();
    scratch.write_table("t.csv", &["1,2,3,2", "6,5,4,0", "7,9,8,1"]);
    scratch.run("run models/echo.onnx -d t.csv --json v1.json").exits(0);
    scratch.write_table("t.csv", &["1,2,3,2", "6,5,4,0", "7,9,8,1", "9,1,1,1"]);
    let test = "[[test]]\nmodel = 'models/echo.onnx'\ndata = 't.csv'\nreference = 'v1.json'";
    scratch.write("suite.toml", format!("{test}\nmax-drop = 0"));
    scratch.run("check suite.toml --json r.json").exits(0).prints("t.csv#3: only in");
    let change = &scratch.json("r.json")["tests"][0]["change"];
    assert_eq!((change["cases"].as_u64(), change["accuracy_after"].as_f64()), (Some(3), Some(1.0)));
}

#[test]
fn a_test_takes_the_settings_of_its_recorded_reference() {
    let scratch = Scratch::new();
    let (model, data) = ("testdata/digits-float.tflite", "testdata/digits");
    scratch.run(&format!("run {model} -d {data} --normalize signed --json v1.json")).exits(0);
    let test = format!("[[test]]\nmodel = '{model}'\ndata = '{data}'\nreference = 'v1.json'");
    scratch.write("suite.toml", format!("{test}\nexact = true"));
    scratch.run("check suite.toml").exits(0);
    scratch.write("suite.toml", format!("{test}\nexact = true\nnormalize = 'unit'"));
    scratch.run("check suite.toml").exits(1);
}
