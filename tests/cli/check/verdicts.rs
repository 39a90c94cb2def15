//! A suite says "passed" only of what it has judged.

use std::io::Write;
use std::process::Stdio;

use super::{INT8, with_suite};
use crate::scratch::Scratch;

const OUTPUTS: &str =
    "--junit junit.xml --markdown summary.md --json results.json --html page.html";

#[test]
fn a_suite_that_cannot_be_done_leaves_no_earlier_pass() {
    let passing = format!("{INT8}min-accuracy = 0.5\n");
    for (tests, flags, message) in [
        ("[[test]]\nmodel = 'absent.onnx'", "", "there is no absent.onnx"),
        ("[[test", "", "is no suite"),
        (&passing, "--only absent", "name holds"),
    ] {
        let scratch = with_suite(&passing);
        scratch.run("check suite.toml --junit junit.xml").exits(0);
        scratch.write("other.toml", format!("{}{tests}", super::DEFAULTS));
        scratch.run(&format!("check other.toml --junit junit.xml {flags}")).exits(2);
        assert!(scratch.text("junit.xml").contains(message), "{}", scratch.text("junit.xml"));

        scratch.run(&format!("check suite.toml {OUTPUTS}")).exits(0);
        assert_eq!(scratch.json("results.json")["passed"], true);
        scratch.run(&format!("check other.toml {OUTPUTS} {flags}")).exits(2);
        for file in ["junit.xml", "summary.md", "results.json", "page.html"] {
            assert!(scratch.text(file).contains(message), "{}", scratch.text(file));
        }
        assert!(scratch.text("junit.xml").contains(r#"errors="1""#));
        assert_eq!(scratch.json("results.json")["passed"], false);
    }
}

#[test]
fn a_suite_that_is_killed_leaves_no_earlier_pass() {
    let scratch = with_suite(&format!("{INT8}min-accuracy = 0.5\n"));
    scratch.run("check suite.toml --junit junit.xml").exits(0);
    let mut check = scratch.command("check /dev/stdin --junit junit.xml");
    let mut running = check.stdin(Stdio::piped()).spawn().unwrap();
    // A pipe holds less, so this ends only once the program is reading its suite.
    running.stdin.as_mut().unwrap().write_all(&[b'\n'; 1 << 18]).unwrap();
    running.kill().unwrap();
    running.wait().unwrap();
    let junit = scratch.text("junit.xml");
    assert!(junit.contains(r#"errors="1""#) && junit.contains("has not finished"), "{junit}");
}

#[test]
fn a_test_without_a_gate_does_not_pass_and_fails_if_it_guesses() {
    let scratch = with_suite(INT8);
    let outcome = scratch.run("check suite.toml --junit junit.xml").exits(0);
    outcome.prints("0 passed, 0 failed, 1 without a gate");
    assert!(scratch.text("junit.xml").contains("<skipped"));
    let scratch = with_suite(&format!("{INT8}sample = 200\nmean = 250\nstd = 255"));
    scratch.run("check suite.toml").exits(1).prints("is near chance");
}

#[test]
fn every_output_counts_the_skipped_cases() {
    let scratch = Scratch::new();
    scratch.write_image("images/0/good.pgm", &[0]);
    (0..3).for_each(|id| scratch.write(&format!("images/0/{id}.png"), ""));
    let test = format!("{INT8}data = 'images'\nskip-unreadable = true\nmin-accuracy = 0\n");
    scratch.write("suite.toml", &test);
    scratch.run("check suite.toml").prints("3 of 4 cases were skipped");
    scratch.write("suite.toml", format!("{test}max-skipped = 3"));
    let terminal = scratch.run(&format!("check suite.toml {OUTPUTS}")).exits(0).stdout;
    for text in [terminal, scratch.text("summary.md"), scratch.text("junit.xml")] {
        assert!(text.contains("3 of 4 cases were skipped"), "{text}");
    }
    assert_eq!(scratch.json("results.json")["tests"][0]["summary"]["skipped"], 3);
    scratch.write("suite.toml", format!("{test}max-skipped = 2"));
    scratch.run("check suite.toml").exits(1);
}

#[test]
fn a_test_of_costs_alone_needs_no_data() {
    let scratch = Scratch::new();
    scratch.write("suite.toml", format!("{INT8}max-model-kb = 1000\nmax-p99-ms = 1e9"));
    let outcome = scratch.run("check suite.toml --json -").exits(0).logs("1 passed");
    let results: serde_json::Value = serde_json::from_str(&outcome.stdout).unwrap();
    let checks = results["tests"][0]["checks"].as_array().unwrap();
    let size = checks.iter().find(|check| check["name"] == "max-model-kb").unwrap();
    let bytes = scratch.bytes("testdata/digits-int8.tflite").len();
    assert_eq!([&size["value"], &size["limit"]], [bytes as f64 / 1024.0, 1000.0].each_ref());

    scratch.write("suite.toml", format!("{INT8}max-model-kb = 1"));
    scratch.run("check suite.toml").exits(1);
    scratch.write("suite.toml", format!("{INT8}max-model-kb = 1\nmin-accuracy = 0.5"));
    scratch.run("check suite.toml").exits(2).logs("this test has no 'data'");
}

#[test]
fn verify_needs_a_runtime() {
    with_suite(&format!("{INT8}verify = true")).run("check suite.toml").exits(2).logs("'backends'");
}

#[test]
#[ignore = "needs LiteRT"]
fn verify_is_a_gate_on_each_runtime() {
    let scratch = Scratch::new();
    scratch.write("suite.toml", format!("{INT8}verify = true\nbackends = 'litert:reference'"));
    scratch.run(&format!("check suite.toml {OUTPUTS}")).exits(0).prints("1 passed");
    assert_eq!(scratch.json("results.json")["tests"][0]["checks"][0]["name"], "verify");
}

#[test]
fn a_worker_is_one_backend_whose_files_start_at_the_suite() {
    let scratch = Scratch::new();
    scratch.write("ci/my worker.sh", "[ \"$1\" = 'a, b' ] && echo started whole >&2; exit 3");
    let backends = r#"backends = ["tract", "worker:sh 'my worker.sh' 'a, b'"]"#;
    let test = "model = '../testdata/digits.onnx'\ndata = '../testdata/digits'\niterations = 2";
    scratch.write("ci/suite.toml", format!("[[test]]\n{test}\n{backends}\nrequire-correct = true"));
    let outcome = scratch.run("check ci/suite.toml").exits(2);
    outcome.prints("1 passed, 0 failed, 1 could not be done").logs("started whole");
}

#[test]
fn a_limit_on_skipped_cases_alone_is_no_gate() {
    let scratch = with_suite(&format!("{INT8}skip-unreadable = true\nmax-skipped = 1"));
    scratch.run("check suite.toml").exits(0).prints("0 passed, 0 failed, 1 without a gate");
}

#[test]
fn an_output_that_cannot_be_written_leaves_no_earlier_pass() {
    let scratch = with_suite(&format!("{INT8}min-accuracy = 0.5\n"));
    scratch.run("check suite.toml --junit junit.xml").exits(0);
    scratch.run("check suite.toml --junit junit.xml --html no/page.html").exits(2);
    assert!(scratch.text("junit.xml").contains(r#"errors="1""#));
}

#[test]
fn a_full_disk_leaves_no_earlier_pass() {
    let scratch = with_suite(&format!("{INT8}min-accuracy = 0.5\n"));
    scratch.run("check suite.toml --junit junit.xml").exits(0);
    scratch.run_limited("-f 0", "check suite.toml --junit junit.xml").exits(2);
    assert!(!scratch.path("junit.xml").exists());
}

#[test]
fn a_failure_is_not_written_into_a_file_that_the_suite_names() {
    let scratch = with_suite(&format!("{INT8}exclude-list = 'none.txt'\nbaseline = 'new.json'"));
    scratch.write("none.txt", "");
    scratch.run("check suite.toml --accept --junit none.txt").exits(2).logs("both an input");
    assert_eq!(scratch.text("none.txt"), "");
    scratch.run("check suite.toml --accept --json new.json").exits(2).logs("two outputs");
    assert!(!scratch.path("new.json").exists());
}

#[test]
fn the_outputs_may_lie_among_the_failures() {
    let scratch = with_suite(&format!("{INT8}min-accuracy = 0.5\n"));
    std::fs::create_dir(scratch.path("out")).unwrap();
    for (suite, status) in [("absent.toml", 2), ("suite.toml", 0), ("suite.toml", 0)] {
        scratch.run(&format!("check {suite} --save-failures out --junit out/j.xml")).exits(status);
    }
}

#[test]
fn skipped_cases_keep_a_test_from_being_accepted() {
    for key in ["validation-file", "baseline"] {
        let scratch = Scratch::new();
        scratch.write_image("images/0/good.pgm", &[0]);
        scratch.write("images/0/empty.png", "");
        let test = format!("{INT8}data = 'images'\nskip-unreadable = true\n{key} = 'accepted'\n");
        scratch.write("suite.toml", &test);
        scratch.run("check suite.toml --accept").exits(1).prints("1 cases were skipped");
        assert!(!scratch.path("accepted").exists());
        scratch.write("suite.toml", test + "max-skipped = 1");
        scratch.run("check suite.toml --accept").exits(0);
        scratch.run("check suite.toml").exits(0);
    }
}

#[test]
fn no_report_of_any_command_keeps_an_earlier_pass() {
    let scratch = with_suite(&format!("{INT8}min-accuracy = 0.5\n"));
    let (model, data) = ("testdata/digits-int8.tflite", "-d testdata/digits");
    for (command, files) in [
        (
            format!("check suite.toml {OUTPUTS} --cases-csv=c.csv"),
            "junit.xml summary.md results.json page.html c.csv",
        ),
        (
            format!("run {model} {data} --min-accuracy 0.5 --json r.json --html r.html"),
            "r.json r.html",
        ),
        (format!("compare {model} {model} {data} --exact --json c.json"), "c.json"),
    ] {
        for (limit, flags) in [("-f unlimited", "--misspelt"), ("-f 0", "")] {
            scratch.run(&command).exits(0);
            let earlier = Vec::from_iter(files.split(' ').map(|file| (file, scratch.bytes(file))));
            scratch.run(&format!("{command} --help")).exits(0);
            scratch.run_limited(limit, &format!("{command} {flags}")).exits(2);
            for (file, content) in earlier {
                assert!(!scratch.path(file).exists(), "{file}");
                assert_eq!(scratch.bytes(&format!("{file}.earlier")), content);
            }
        }
    }
}

#[test]
fn a_usage_error_moves_no_input_and_no_other_tools_report() {
    let scratch = with_suite(&format!("{INT8}min-accuracy = 0.5\n"));
    scratch
        .run(&format!("{} --min-accuracy 0.5 --json r.json", crate::scratch::RUN_DIGITS))
        .exits(0);
    scratch.write("j.xml", r#"<testsuites name="a"><testsuite name="a"><testcase classname="T"/>"#);
    for command in ["merge r.json --json ./r.json", "compare --json r.json", "check --junit j.xml"]
    {
        scratch.run(&format!("{command} --misspelt")).exits(2);
    }
    scratch.run("check suite.toml --junit j.xml").exits(2).logs("no JUnit file");
    assert!(scratch.path("r.json").exists() && scratch.text("j.xml").ends_with("\"T\"/>"));
}

#[test]
fn a_repeated_flag_or_a_mistyped_command_leaves_no_earlier_pass() {
    let scratch = with_suite(&format!("{INT8}min-accuracy = 0.5\n"));
    let run = format!("{} --min-accuracy 0.5 --json r.json", crate::scratch::RUN_DIGITS);
    for wrong in [format!("{run} --json r.json"), run.replacen("run", "rn", 1)] {
        scratch.run(&run).exits(0);
        scratch.run(&wrong).exits(2);
        assert!(!scratch.path("r.json").exists(), "{wrong}");
    }
}

#[test]
fn a_tests_own_reports_keep_no_earlier_pass() {
    let scratch =
        with_suite(&format!("{INT8}min-accuracy = 0.5\njson = 'own.json'\nhtml = 'own.html'\n"));
    let test = scratch.text("suite.toml");
    for mistake in ["backends = ['worker:./absent']", "labels = 'absent'", "top = = 1"] {
        scratch.write("suite.toml", &test);
        scratch.run("check suite.toml").exits(0);
        scratch.write("suite.toml", format!("{test}{mistake}"));
        scratch.run("check suite.toml --only other").exits(2);
        assert!(scratch.path("own.json").exists());
        scratch.run("check suite.toml").exits(2);
        assert!(!scratch.path("own.json").exists() && !scratch.path("own.html").exists());
    }
}
