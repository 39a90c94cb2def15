//! `check`: suite files, gates, outputs and baselines.

mod baselines;
mod cases;
mod keys;
mod lab;
mod releases;
mod targets;
mod verdicts;

use std::fs;

use crate::scratch::Scratch;
use crate::support::{Outcome, boardcheck, fixture, testdata};

const DEFAULTS: &str = "[defaults]\ndata = 'testdata/digits'\nsample = 20\n";
const INT8: &str = "[[test]]\nmodel = 'testdata/digits-int8.tflite'\n";

fn with_suite(tests: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("suite.toml", format!("{DEFAULTS}{tests}"));
    scratch
}

#[test]
fn the_sample_suite_passes_from_another_folder() {
    let scratch = Scratch::new();
    scratch.run("check testdata/suite.toml --html page.html").exits(0).prints("3 passed, 0 failed");
    assert!(scratch.text("page.html").contains("3 passed, 0 failed"));
    scratch.run("check testdata/suite.toml --only on").exits(0).prints("1 passed");
    scratch.run("check testdata/suite.toml --only flaot").exits(2).logs("Did you mean 'float'?");
}

#[test]
fn a_version_1_suite_opens() {
    let suite = fixture("suite/v1.toml");
    boardcheck(&[&"check", &suite]).exits(0).prints("2 passed, 0 failed");
}

#[test]
fn each_gate_can_fail_and_no_test_stops_the_others() {
    let scratch = with_suite(&format!(
        "{INT8}name = 'a <b> & |c|'\nnormalize = 'signed'\nmin_accuracy = 1\nsample = 200\n\
         {INT8}name = 'slow'\nmax-latency-ms = 1e-9\n\
         {INT8}name = 'big'\nmax-memory-mb = 0.001\n\
         {INT8}name = 'drop'\nreference = 'testdata/digits.onnx'\nmean = 250\nstd = 255\n\
         reference-normalize = 'unit'\nmax-drop = 0.1\n\
         [[test]]\nmodel = 'broken.onnx'\n\
         {INT8}min-accuracy = 0.5"
    ));
    scratch.write("broken.onnx", "version https://git-lfs.github.com/spec/v1\n");
    scratch
        .run("check suite.toml --junit junit.xml --markdown summary.md")
        .exits(2)
        .prints("1 passed, 4 failed, 1 could not be done")
        .prints("is below the minimum of 1")
        .prints("ms is above the maximum")
        .prints("MB is above the maximum")
        .prints("more than the maximum of 0.1");

    let text = scratch.text("junit.xml");
    let junit = roxmltree::Document::parse(&text).unwrap();
    let totals =
        ["tests", "failures", "errors"].map(|name| junit.root_element().attribute(name).unwrap());
    assert_eq!(totals, ["6", "4", "1"]);
    let cases: Vec<_> = junit.descendants().filter(|node| node.has_tag_name("testcase")).collect();
    assert_eq!(cases[0].attribute("name"), Some("a <b> & |c|"));
    let first_children: Vec<_> =
        cases.iter().map(|case| case.first_element_child().unwrap().tag_name().name()).collect();
    assert_eq!(first_children, ["failure", "failure", "failure", "failure", "error", "system-out"]);
    assert_eq!(cases[1].first_element_child().unwrap().attribute("type"), Some("max-latency-ms"));
    assert!(scratch.text("summary.md").contains(r"| a \<b\> \& \|c\| | tract on local | FAILED |"));
    scratch.run("check suite.toml --only big").exits(1);
}

#[test]
fn a_mistake_names_its_line_before_anything_runs() {
    for (last_test, message) in [
        ("[[test]]\nmodle = 'x'", "line 7: unknown key 'modle'. Did you mean 'model'?"),
        ("[[tests]]\nmodel = 'x'", "line 6: unknown key 'tests'. Did you mean 'test'?"),
        ("[[test]]\nmodel = 'absent.onnx'", "line 7: model: there is no absent.onnx"),
        ("[[test]]\nname = 'x'", "line 6: this test has no 'model'"),
        ("[[test]]\nmodel = \"a\\net.onnx\"", "single quotes"),
        ("min-accuracy = 85", "line 6: min-accuracy: give a fraction"),
        ("normalize = 'units'", "line 6: normalize: unknown variant `units`"),
        ("backends = ['tract', 'cpu']", "line 6: backends: 'cpu' is no runtime"),
        ("max-drop = 0.01", "line 4: this test has a gate against a reference model"),
        ("validation-file = 'new.txt'", "create it with --accept"),
        ("boards = ['-V']", "line 6: boards: '-V' is no SSH destination"),
        ("compute = 'CpuAcc'", "Did you mean 'backends'?"),
        ("name = ''", "line 6: name: give some text"),
        ("crop = 0,875", "line 6"),
        (INT8, "also named 'digits-int8'"),
    ] {
        let outcome = with_suite(&format!("{INT8}{last_test}"))
            .run("check suite.toml")
            .exits(2)
            .logs(message);
        assert_eq!(outcome.stdout, "");
    }
    with_suite(INT8).run("check suite.toml --junit suite.toml").exits(2).logs("input");
}

#[test]
fn what_cannot_run_is_told_first_and_stops_nothing_else() {
    let scratch = with_suite(&format!(
        "{INT8}[[test]]\nmodel = 'suite.toml'\nboards = 'pi'\n\
         {INT8}name = 'a'\nvalidation-file = 'bad.txt'\nboards = 'pi'\nbackends = ['tract', 'CpuAcc']\n\
         {INT8}name = 'b'\nreference = 'bad.txt'\n\
         {INT8}name = 'c'\ndata = 'images'\nmin-accuracy = 0.5\n"
    ));
    scratch.write("bad.txt", "cat\n");
    scratch.write_image("images/1.pgm", &[0]);
    let mut command = scratch.command("check suite.toml --board-timeout 5");
    Outcome::of(command.env("BOARDCHECK_SSH", "false"))
        .exits(2)
        .logs("[1/6] suite (tract on pi) ERROR: suite.toml is a file of another format")
        .logs("[2/6] a (tract on pi) ERROR: bad.txt, line 1")
        .logs("[3/6] a (CpuAcc on pi) ERROR: bad.txt, line 1")
        .logs("[4/6] b (tract on local) ERROR: cannot run the reference, whose own keys start with 'reference-': bad.txt")
        .logs("[5/6] c (tract on local) ERROR: 'min-accuracy' needs ground truth")
        .prints("[6/6] digits-int8 (tract on local) no gate");
}

#[test]
fn a_damaged_image_that_is_skipped_is_neither_measured_nor_overwritten() {
    let scratch =
        with_suite(&format!("{INT8}data = 'images'\nskip-unreadable = true\nmax-memory-mb = 1e9"));
    scratch.write("images/1.png", "no image");
    scratch.write_image("images/2.pgm", &[0]);
    scratch.run("check suite.toml").exits(0);
    scratch.run("check suite.toml --html images/1.png").exits(2).logs("an input and an output");
}

#[test]
fn a_test_overrides_the_default_normalization_in_either_form() {
    let reference = "reference = 'testdata/digits-int8.tflite'\nexact = true\n";
    let scratch = with_suite(&format!(
        "normalize = 'signed'\nreference-mean = 250\n\
         {INT8}{reference}mean = 0\nstd = 255\nreference-normalize = 'unit'"
    ));
    scratch.run("check suite.toml").exits(0);
}

#[test]
fn a_suite_saved_on_windows_gives_the_same_result() {
    let scratch = Scratch::new();
    let text = format!("\u{feff}{DEFAULTS}{INT8}min-accuracy = 0.5")
        .replace('/', "\\")
        .replace('\n', "\r\n");
    scratch.write("suite.toml", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    scratch.run("check suite.toml").exits(0).prints("1 passed");
}

#[test]
fn a_baseline_changes_only_when_accepted() {
    let scratch = Scratch::new();
    scratch.write(
        "suite.toml",
        format!(
            "{INT8}data = 'testdata/digits'\niterations = 20\nvalidation-file = 'baseline.txt'\n"
        ),
    );
    let right = fs::read_to_string(testdata("digits-validation.txt")).unwrap();
    scratch.run("check suite.toml --accept").exits(0).prints("0 predictions changed, 20 added");
    assert_eq!(scratch.text("baseline.txt"), right[..40]);

    let wrong = right.replacen('0', "7", 1);
    scratch.write("baseline.txt", &wrong);
    scratch.run("check suite.toml").exits(1).prints("first case 0").logs("--accept makes them");
    assert_eq!(scratch.text("baseline.txt"), wrong);
    scratch
        .run("check suite.toml --accept")
        .exits(0)
        .prints("1 predictions changed")
        .prints("7 becomes 0");
    assert_eq!(scratch.text("baseline.txt"), right);
}

#[test]
fn tests_that_disagree_or_fail_leave_their_baseline_alone() {
    let shared = format!("{INT8}validation-file = 'baseline.txt'\n");
    for other in
        [format!("{shared}name = 'dark'\nmean = 250\nstd = 255"), "max-memory-mb = 0.001".into()]
    {
        let scratch = with_suite(&format!("{shared}{other}"));
        scratch.run("check suite.toml --accept").exits(1).prints("stays as it is");
        assert!(!scratch.path("baseline.txt").exists());
    }
}

#[test]
fn accepting_one_test_asks_those_that_share_its_file() {
    for key in ["validation-file", "baseline"] {
        let scratch = with_suite(&format!("{INT8}name = 'a'\n{key} = 'shared'\n"));
        scratch.run("check suite.toml --accept").exits(0);
        let (suite, accepted) = (scratch.text("suite.toml"), scratch.text("shared"));
        let dark = format!("{INT8}name = 'b'\n{key} = './shared'\nmean = 250\nstd = 255");
        scratch.write("suite.toml", suite + &dark);
        let outcome = scratch.run("check suite.toml --accept --only b").exits(1);
        outcome.logs("'a' runs too").prints("stays as it is");
        assert_eq!(scratch.text("shared"), accepted);
    }
}
