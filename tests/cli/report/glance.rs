//! What a suite's outputs open with.

use itertools::Itertools;
use roxmltree::Document;
use serde_json::json;

use super::table;
use crate::scratch::Scratch;
use crate::support::Outcome;

const OUTPUTS: &str = "--json r.json --junit j.xml --markdown m.md --html p.html";

/// Three models on six targets, all of which are this machine.
fn rack(more: &str) -> Scratch {
    let scratch = Scratch::new();
    let targets = (1..=6).map(|number| format!("[target.t{number}]\n")).join("");
    let tests = ["a", "b", "c"].map(|name| format!("[[test]]\nname = '{name}'\n")).concat();
    let defaults = "model = 'testdata/digits-int8.tflite'\ndata = 'testdata/digits'\nsample = 20\n\
                    baseline = 'b.json'\nmin-accuracy = 0.8";
    scratch.write("suite.toml", format!("[defaults]\n{defaults}\n{targets}{tests}"));
    scratch.run("check suite.toml --accept").exits(0);
    scratch.write("suite.toml", scratch.text("suite.toml") + more);
    scratch
}

#[test]
fn a_green_night_is_a_line_a_test_and_a_grid() {
    let scratch = rack("");
    let outcome = scratch.run(&format!("check suite.toml --tag n1 {OUTPUTS}")).exits(0);
    let lines = outcome.stdout.lines().collect_vec();
    assert_eq!((lines.len(), &*outcome.stderr), (19, ""), "{}", outcome.stdout);
    assert!(lines[0].starts_with("[1/18] a (t1 on local) passed: top-1"), "{}", lines[0]);
    assert_eq!(lines[18], "Tests: 18 passed, 0 failed");

    let markdown = scratch.text("m.md");
    let open = markdown.split("<details>").next().unwrap().lines().filter(|it| !it.is_empty());
    let row = |name| format!("| {name} |{}", " passed |".repeat(6));
    let head =
        ["## suite.toml, n1: 18 passed, 0 failed", "| model | t1 | t2 | t3 | t4 | t5 | t6 |"];
    let rule = "|---".repeat(7) + "|";
    assert_eq!(open.collect_vec(), [head[0], head[1], &rule, &row("a"), &row("b"), &row("c")]);
    assert!(markdown.lines().count() < 100 && scratch.text("p.html").len() < 200_000);

    scratch.run("check suite.toml --only a --verbose").exits(0).prints("PASS min-accuracy");
    let piped = scratch.run("check suite.toml --only a --json -").exits(0).logs("[6/6] a");
    serde_json::from_str::<serde_json::Value>(&piped.stdout).unwrap();
}

#[test]
#[ignore = "needs a program that this machine runs without an emulator"]
fn a_board_adds_no_line_to_a_green_night() {
    let scratch = rack("target.t1.boards = 'pi'");
    scratch.write("ssh", "for last; do :; done; exec sh -c \"$last\"");
    let check = |flags: &str| {
        let mut command = scratch.command(&format!("check suite.toml --target t1 {flags}"));
        Outcome::of(command.env("BOARDCHECK_SSH", "sh ssh").env("HOME", scratch.path(""))).exits(0)
    };
    check("--verbose").logs("files to pi");
    assert_eq!(check("").prints("c (t1 on pi) passed").stderr, "");
}

#[test]
fn a_new_runtime_shows_on_a_green_night() {
    let scratch = rack("");
    scratch.write("b.json", scratch.text("b.json").replace(r#""tract 0"#, r#""tract old-0"#));
    let terminal = scratch.run(&format!("check suite.toml {OUTPUTS}")).exits(0).stdout;
    assert_eq!(terminal.lines().count(), 19);
    for text in [terminal, scratch.text("m.md"), scratch.text("p.html"), scratch.text("j.xml")] {
        let open = text.split("<details>").next().unwrap();
        assert!(open.contains("the runtime was tract old-0"), "{open}");
    }
}

#[test]
fn every_output_tells_a_failed_gate_a_dead_board_and_an_error_apart() {
    let scratch = rack(
        "target.t2.mean = 250\ntarget.t2.std = 255\ntarget.t3.max-model-kb = 1\n\
         target.t4.model = 'suite.toml'\ntarget.t5.boards = ['pi.lab', 'pi_lab']\n",
    );
    let mut command = scratch.command(&format!("check suite.toml --board-retries 0 {OUTPUTS}"));
    let outcome = Outcome::of(command.env("BOARDCHECK_SSH", "sh -c 'exit 255'")).exits(2);
    let totals = "14 passed, 2 failed, 3 could not be done (2 with a board down)";
    assert!(outcome.stdout.trim_end().ends_with(totals), "{}", outcome.stdout);
    assert!(outcome.stderr.trim_end().ends_with(totals), "{}", outcome.stderr);

    let (page, markdown) = (scratch.text("p.html"), scratch.text("m.md"));
    let cells = "c|passed|FAILED: predictions changed|FAILED: too large|ERROR: could not be done|\
                 2 ERROR: board down|passed";
    assert_eq!(table(&page, "grid")[3], cells);
    assert!(markdown.replace("**", "").replace(" | ", "|").contains(cells), "{markdown}");
    for text in [&outcome.stdout, &page, &markdown] {
        assert!(text.contains(totals), "{text}");
        assert!(text.contains("FAILED c (t3 on local): too large: model size 7.0 KB"), "{text}");
        assert!(text.contains("ERROR c (t5 on pi.lab): board down: "), "{text}");
    }

    let results = scratch.json("r.json");
    let counts =
        json!({"passed": 14, "failed": 2, "error": 3, "board_down": 2, "ungated": 0, "retries": 0});
    assert_eq!(results["counts"], counts);
    let errors = results["tests"].as_array().unwrap().iter().filter(|it| it["result"] == "error");
    assert_eq!(errors.map(|it| &it["board_down"]).collect_vec(), [false, true, true].each_ref());

    let xml = scratch.text("j.xml");
    let junit = Document::parse(&xml).unwrap();
    let counts = ["tests", "failures", "errors"].map(|it| junit.root_element().attribute(it));
    assert_eq!(counts, ["19", "2", "3"].map(Some));
    let errors = junit.descendants().filter(|node| node.has_tag_name("error"));
    let errors =
        errors.map(|it| [it.parent().unwrap().attribute("classname"), it.attribute("type")]);
    assert_eq!(
        errors.map(|pair| pair.map(Option::unwrap)).collect_vec(),
        [
            ["t4 on local", "run"],
            ["t5 on pi_lab", "board down"],
            ["t5 on pi_lab (2)", "board down"]
        ]
    );
}
