//! `report` over the nights of a suite.

use std::time::{Duration, SystemTime};

use itertools::Itertools;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::table;
use crate::scratch::Scratch;

const SUITE: &str = "[[test]]\nname = 'digits'\nmodel = 'm.tflite'\ndata = 'testdata/digits'\n";

fn with_model() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("m.tflite", scratch.bytes("testdata/digits-int8.tflite"));
    scratch.write("suite.toml", format!("{SUITE}sample = 20\nmax-model-kb = 12"));
    scratch
}

/// A real night, as if the twins `a` and `b` of the target `npu` had run it in 10 ms.
fn night_of_twins(scratch: &Scratch) -> Value {
    scratch.run("check suite.toml --json real.json").exits(0);
    let mut night = scratch.json("real.json");
    night["tests"] = Value::from_iter(["a", "b"].map(|board| {
        let mut twin = night["tests"][0].clone();
        (twin["target"], twin["board"]) = ("npu".into(), board.into());
        (twin["costs"]["median_ms"], twin["costs"]["memory_mb"]) = (10.into(), 20.into());
        twin["latency_noise"] = 0.03.into();
        twin["runtime"]["placement"] = json!({"delegated": {"CONV_2D": 14}, "fallback": {}});
        twin
    }));
    night
}

/// Saves it as the night `number` of 2027, and gives the file's name.
fn save(scratch: &Scratch, night: &Value, number: u64) -> String {
    let (mut night, name) = (night.clone(), format!("{number}.json"));
    let time = SystemTime::UNIX_EPOCH + Duration::from_secs((20_818 + number) * 86_400);
    night["started"] = humantime::format_rfc3339(time).to_string().into();
    night["tag"] = format!("n{number}").into();
    scratch.write(&name, night.to_string());
    name
}

fn changes(text: &str) -> Vec<&str> {
    text.lines().filter_map(|line| line.strip_prefix("  night ")).collect()
}

fn each_twin(night: &mut Value, edit: impl Fn(&mut Value)) {
    night["tests"].as_array_mut().unwrap().iter_mut().for_each(edit);
}

#[test]
fn real_nights_tell_of_new_weights_and_new_data_in_the_order_of_their_dates() {
    let scratch = with_model();
    scratch.run("check suite.toml --tag zulu --json z.json").exits(0);
    scratch.write("m.tflite", scratch.bytes("testdata/digits-float.tflite"));
    scratch.run("check suite.toml --tag mike --json m.json").exits(1);
    scratch.write("suite.toml", format!("{SUITE}sample = 30\nmin-accuracy = 0.5"));
    scratch.run("check suite.toml --tag '<alfa>' --json a.json").exits(0);

    let [int8, float] = ["int8", "float"].map(|kind| {
        let digest = Sha256::digest(scratch.bytes(&format!("testdata/digits-{kind}.tflite")));
        digest.iter().map(|byte| format!("{byte:02x}")).join("")
    });
    let first = scratch.json("z.json");
    assert_eq!([&first["tag"], &first["tests"][0]["model"]["sha256"]], ["zulu", &int8]);
    let text = scratch.run("report a.json m.json z.json -o page.html").exits(0).stdout;
    let [second, third] = changes(&text)[..] else { panic!("{text}") };
    assert!(second.starts_with("2 (mike, ") && third.starts_with("3 (<alfa>, "), "{text}");
    assert!(second.contains("from passed to FAILED: too large"), "{text}");
    assert!(second.contains(&format!("model changed from {int8:.8} to {float:.8}")), "{text}");
    assert!(third.contains("data changed from 20 to 30 cases"), "{text}");
    // The second was timed by a benchmark, and the third by its cases.
    assert!(!second.contains("data") && !third.contains("model") && !third.contains("latency"));
    let page = scratch.text("page.html");
    for title in ["Accuracy", "Latency", "Peak memory"] {
        assert!(page.contains(&format!("<figcaption>{title}")), "{title}");
    }
    assert!(page.contains("&lt;alfa&gt;") && !page.contains("<alfa>"));

    scratch.run("report m.json -o page.html").exits(0).prints("only in night 1 (mike");
    assert_eq!(table(&scratch.text("page.html"), "grid")[1], "digits|FAILED: too large");
}

#[test]
fn each_step_says_what_changed_and_nothing_else() {
    let scratch = with_model();
    let mut night = night_of_twins(&scratch);
    let runtime = format!("tract {}", night["tests"][0]["runtime"]["version"].as_str().unwrap());
    let mut files = vec![save(&scratch, &night, 1)];
    each_twin(&mut night, |twin| twin["costs"]["median_ms"] = 11.into());
    each_twin(&mut night, |twin| twin["costs"]["memory_mb"] = 20.5.into());
    files.push(save(&scratch, &night, 2));

    let mut outage = night.clone();
    let dead = outage["tests"][1].as_object_mut().unwrap();
    dead.retain(|key, _| !["model", "data", "runtime", "host", "summary"].contains(&&**key));
    dead.extend([
        ("result".into(), "error".into()),
        ("board_down".into(), true.into()),
        ("causes".into(), json!(["board down"])),
        ("costs".into(), json!({"emulated": false})),
    ]);
    files.push(save(&scratch, &outage, 3));

    each_twin(&mut night, |twin| twin["runtime"]["versions"] = json!({"driver": "2.1"}));
    each_twin(&mut night, |twin| twin["costs"]["median_ms"] = 88.into());
    files.push(save(&scratch, &night, 4));
    let mut rerun = night.clone();
    each_twin(&mut rerun, |twin| twin["target"] = "cpu".into());
    files.push(save(&scratch, &rerun, 5));
    night["tests"][1]["board"] = "c".into();
    night["tests"][0]["runtime"]["placement"] =
        json!({"delegated": {"CONV_2D": 1}, "fallback": {"CONV_2D": 13}});
    files.push(save(&scratch, &night, 6));

    let text = scratch.run(&format!("report {} -o p.html", files.join(" "))).exits(0).stdout;
    assert_eq!(
        changes(&text),
        [
            "3 (n3, 2027-01-03): on b, verdict changed from passed to ERROR: board down",
            &format!(
                "4 (n4, 2027-01-04): runtime changed from {runtime} to {runtime}; driver 2.1; \
                 latency 88.0 ms (8.00x); on b, verdict changed from ERROR: board down to passed"
            ),
            "6 (n6, 2027-01-06): board changed from a, b to a, c; on a, placement changed, from 14 \
             operators: the runtime took 1 of 14 operators (1 CONV_2D); fell back to the CPU: 13 \
             CONV_2D",
        ]
    );
    let page = scratch.text("p.html");
    assert_eq!(table(&page, "grid"), ["model|npu|cpu", "digits|2 passed|2 passed"]);
    let latency = page.split("<figcaption>Latency").nth(1).unwrap().split("</svg>").next().unwrap();
    let lines = latency.lines().filter(|line| line.contains(r#"stroke-width="2""#));
    // Of a, of b before and after its outage, and of c.
    assert_eq!(lines.map(|line| line.matches(',').count()).collect_vec(), [5, 2, 1, 1]);
}

#[test]
fn a_year_of_noisy_nights_has_one_change_and_a_small_page() {
    let scratch = with_model();
    let (mut night, mut random) = (night_of_twins(&scratch), fastrand::Rng::with_seed(1));
    let files = (1..=365).map(|number| {
        for twin in night["tests"].as_array_mut().unwrap() {
            let usual = if number < 200 { 10.0 } else { 85.0 };
            twin["costs"]["median_ms"] = (usual * (0.8 + 0.4 * random.f64())).into();
        }
        save(&scratch, &night, number)
    });
    let files = files.collect_vec().join(" ");
    let text = scratch.run(&format!("report {files} -o page.html")).exits(0).stdout;
    assert!(matches!(changes(&text)[..], [only] if only.starts_with("200 (n200, ")), "{text}");
    assert!(scratch.text("page.html").len() < 250_000);
}

#[test]
fn the_results_of_earlier_releases_open_and_keep_no_secret() {
    let scratch = Scratch::with_fixtures("");
    let files = "fixtures/report/suite-v1-passed.json fixtures/report/suite-v1-failed.json";
    let outcome = scratch.run(&format!("report {files} -o page.html")).exits(0);
    outcome.prints("from passed to FAILED: too large").prints("file size 17,548 bytes (2.45x)");
    let grid = table(&scratch.text("page.html"), "grid");
    assert_eq!(grid, ["model|tract on local", "digits|FAILED: too large"]);

    assert!(scratch.text("fixtures/stored/results.json").contains("OLDT0KEN"));
    let text = scratch.run("report fixtures/stored/results.json -o page.html").exits(0).stdout;
    assert!(!(text + &scratch.text("page.html")).contains("OLDT0KEN"));
}

#[test]
fn a_damaged_night_is_named_and_leaves_no_earlier_pass() {
    let scratch = with_model();
    let mut night = night_of_twins(&scratch);
    scratch.run("report real.json -o page.html").exits(0);
    night["started"] = "last night".into();
    scratch.write("bad.json", night.to_string());
    scratch.run("report real.json bad.json -o page.html").exits(2).logs("bad.json is damaged");
    assert!(!scratch.path("page.html").exists());

    scratch.run("check absent.toml --tag n2 --json cut.json").exits(2);
    scratch.run("report real.json cut.json -o page.html").exits(0).prints("was not done");
}
