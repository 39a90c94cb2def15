//! `report`, and `--html` on the other commands. `tests/browser` looks at pages in Chromium.

mod glance;
mod history;
mod releases;

use std::fs;

use itertools::Itertools;
use serde_json::json;

use crate::scratch::{RUN_DIGITS, Scratch};

fn page(scratch: &Scratch, arguments: &str) -> String {
    scratch.run(&format!("report {arguments} --output page.html")).exits(0);
    scratch.text("page.html")
}

/// The rows of the first table of this class, with `|` between the cells.
pub fn table(page: &str, class: &str) -> Vec<String> {
    let start = page.find(&format!("<table class=\"{class}\">")).expect("the table is there");
    let markup = page[start..].split_inclusive("</table>").next().unwrap();
    let table = roxmltree::Document::parse(markup).unwrap();
    let rows = table.descendants().filter(|node| node.has_tag_name("tr"));
    rows.map(|row| row.children().map(|cell| cell.text().unwrap_or_default()).join("|")).collect()
}

#[test]
fn a_foreign_csv_follows_the_flags() {
    let scratch = Scratch::with_fixtures("report");
    let usual = page(&scratch, "fixtures/phone.csv --runtime-version IREE=3.1");
    assert_eq!(
        table(&usual, "summary")[2],
        "example_net|fp32|iree|local-task, mmt4d|f0|4|10.0|1.49x faster|16.0|2.00x smaller"
    );
    assert!(usual.contains("tflite (version not stated), iree 3.1"));

    let turned = page(&scratch, "fixtures/phone.csv --baseline-runtime iree --platform server");
    assert_eq!(
        table(&turned, "summary")[2],
        "example_net|fp32|tflite|cpu|4|14.9|1.49x slower|32.0|2.00x larger"
    );

    scratch.write(
        "server.csv",
        "model,runtime,threads,driver/delegate,latency (ms),vmhwm (KB)\nm,a,1,cpu,1,1",
    );
    for (flag, shown) in [("", false), ("--platform mobile", true)] {
        let page = page(&scratch, &format!("server.csv {flag}"));
        assert_eq!(table(&page, "detail")[0].contains("Taskset"), shown);
    }
}

#[test]
fn version_1_files_open_and_a_benchmarks_two_forms_agree() {
    let scratch = Scratch::with_fixtures("report");
    let [json, csv] =
        ["json", "csv"].map(|form| page(&scratch, &format!("fixtures/benchmark-v1.{form}")));
    for class in ["summary", "detail"] {
        assert_eq!(table(&json, class), table(&csv, class));
    }
    assert!(table(&csv, "summary")[1].starts_with("=digits|int8|1|tract|"));
    let mixed =
        page(&scratch, "fixtures/benchmark-v1.json models/record-v1.json fixtures/phone.csv");
    for part in
        ["Time by node", "Time against batch size", "Top-1 accuracy", "are taken to come from"]
    {
        assert!(mixed.contains(part), "no {part}");
    }
}

#[test]
fn html_flags_give_the_page_that_report_gives() {
    let scratch = Scratch::new();
    let models = "testdata/digits-float.tflite testdata/digits-int8.tflite";
    for (command, status, class) in [
        (format!("{RUN_DIGITS} --require-correct"), 1, "matrix"),
        (format!("compare {models} -d testdata/digits -i 20 --layers"), 0, "layers"),
        (format!("bench {models} --repeat 1 --number 2"), 0, "times"),
    ] {
        fs::remove_file(scratch.path("saved.json")).ok();
        scratch.run(&format!("{command} --json saved.json --html direct.html")).exits(status);
        let (direct, later) = (scratch.text("direct.html"), page(&scratch, "saved.json"));
        assert!(table(&direct, class).len() > 2);
        assert_eq!(direct.split_once("<main>").unwrap().1, later.split_once("<main>").unwrap().1);
        scratch.run(&format!("{command} --json same --html same")).exits(2).logs("two outputs");
    }
}

#[test]
#[ignore = "needs LiteRT"]
fn a_saved_verification_gets_its_section() {
    let scratch = Scratch::new();
    let verify = "verify testdata/digits-int8.tflite --compute litert:reference";
    scratch.run(&format!("{verify} --json v.json --html direct.html")).exits(0);
    let (direct, later) = (scratch.text("direct.html"), page(&scratch, "v.json"));
    let last_section = |page: &str| page.rsplit_once("<h2>").unwrap().1.to_owned();
    assert!(last_section(&later).contains("CONV_2D"));
    assert_eq!(last_section(&later), last_section(&direct));
}

#[test]
fn two_models_of_one_name_are_told_apart_by_their_paths() {
    let scratch = Scratch::new();
    scratch.write("new/digits.onnx", scratch.bytes("testdata/digits.onnx"));
    let sides = "testdata/digits.onnx new/digits.onnx -d testdata/digits -i 1";
    scratch.run(&format!("compare {sides} --html page.html")).exits(0);
    let page = scratch.text("page.html").replace("&#x2f;", "/");
    assert!(page.contains("testdata/digits.onnx (A) against new/digits.onnx (B)"));
}

#[test]
fn a_thumbnail_shows_only_the_image_that_ran() {
    let scratch = Scratch::new();
    for (name, grey) in [("b", 10), ("c", 20), ("d", 30)] {
        scratch.write_image(&format!("images/{name}.pgm"), &[grey]);
    }
    scratch.run("run testdata/digits-int8.tflite -d images --json run.json").exits(0);
    let shows = |pictures: usize, note: Option<&str>| {
        let page = page(&scratch, "run.json");
        assert_eq!((page.matches("<img").count(), page.matches("<article").count()), (pictures, 3));
        assert_eq!(page.contains(note.unwrap_or("No thumbnail")), note.is_some());
    };
    scratch.write_image("images/a.pgm", &[0]);
    shows(3, None);
    scratch.write_image("images/c.pgm", &[21]);
    shows(2, Some("No thumbnail for 1 of these cases"));
    fs::remove_dir_all(scratch.path("images")).unwrap();
    shows(0, Some("No thumbnails: the data could not be read"));
}

#[test]
fn a_record_of_imagenets_size_gives_a_small_page() {
    let scratch = Scratch::new();
    scratch.run(&format!("{RUN_DIGITS} -i 1 --json run.json")).exits(0);
    let mut record = scratch.json("run.json");
    let (mut random, mut first) = (fastrand::Rng::with_seed(1), record["cases"][0].clone());
    first.as_object_mut().unwrap().shift_remove("scores");
    let cases = (0..50_000).map(|id| {
        let mut case = first.clone();
        let best = random.usize(..1000);
        (case["id"], case["label"], case["time_ms"]) =
            (json!(id), json!(id % 1000), json!(random.f64()));
        case["top5"] =
            (0..5).map(|rank| json!({"class": (best + rank) % 1000, "score": 0.1})).collect();
        case
    });
    record["cases"] = cases.collect();
    let names = (0..1000).map(|class| format!("class {class}{}", ", also known as".repeat(8)));
    record["classes"] = json!({"count": 1000, "names": names.collect_vec()});
    (record["planned"], record["data"]["cases"]) = (json!(50_000), json!(50_000));
    scratch.write("run.json", record.to_string());

    let page = page(&scratch, "run.json");
    assert!(page.len() < 5_000_000, "{} bytes", page.len());
    assert_eq!((table(&page, "classes").len(), table(&page, "pairs").len()), (1001, 21));
    assert!(page.contains("<img") && !page.contains("<table class=\"matrix\""));
}

#[test]
fn a_refusal_names_its_cause_and_keeps_the_old_page() {
    let scratch = Scratch::with_fixtures("report");
    let benchmark = scratch.text("fixtures/benchmark-v1.json");
    scratch.write("newer.json", benchmark.replace("\"format_version\":1", "\"format_version\":2"));
    scratch.write("cut.json", &benchmark[..200]);
    scratch.write("other.json", r#"{"kind": "diagnosis", "format_version": 1}"#);
    scratch.write("short.csv", "model,runtime,threads,driver/delegate,latency (ms)\nm,a,1,cpu,1\n");
    let old = page(&scratch, "fixtures/phone.csv");
    for (arguments, cause) in [
        ("newer.json", "use a newer boardcheck"),
        ("cut.json", "cut.json is not a whole JSON file"),
        ("other.json", "other.json is no run record"),
        ("short.csv", "lacks 'vmhwm (KB)'"),
        ("page.html", "both an input and an output"),
        ("fixtures/phone.csv --baseline-runtime tflight", "Did you mean 'tflite'?"),
        ("fixtures/phone.csv --runtime-version 2.16", "such as tflite=2.16"),
        ("models/record-v1.json --baseline-runtime tract", "needs a benchmark"),
    ] {
        scratch.run(&format!("report {arguments} -o page.html")).exits(2).logs(cause);
        assert_eq!(scratch.text("page.html"), old);
    }
    scratch.run("report -o short.csv fixtures/phone.csv").exits(2).logs("such as page.html");
    assert!(scratch.text("short.csv").starts_with("model,"));
}

#[test]
#[ignore = "needs LiteRT"]
fn a_failed_verification_counts_among_a_pages_verdicts() {
    let scratch = Scratch::new();
    scratch.run(&format!("{RUN_DIGITS} --min-accuracy 0.1 --json run.json")).exits(0);
    let verify = "verify testdata/digits-int8.tflite --compute litert:reference --json v.json";
    scratch.run(verify).exits(0);
    let mut failed = scratch.json("v.json");
    failed["verdict"] = json!("fault");
    scratch.write("v.json", failed.to_string());
    let page = page(&scratch, "run.json v.json");
    assert!(page.contains("1 of 2 checks failed"));
    assert!(table(&page, "verdicts")[1].starts_with("FAIL|"));
}

#[test]
fn a_comparison_of_several_labels_names_its_accuracy() {
    let scratch = Scratch::new();
    scratch.write_table("t.csv", &["0.9,0.1,0.2,0", "0.1,0.8,0.7,1"]);
    let sides = "models/echo.onnx models/echo.onnx -d t.csv";
    let outcome = scratch.run(&format!("compare {sides} --multi-label --score-kind probabilities"));
    assert!(
        !outcome.exits(0).prints("Exact-match accuracy  A 50.00% (1)").stdout.contains("Top-1")
    );
}
