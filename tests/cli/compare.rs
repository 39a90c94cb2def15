//! The `compare` command. `scripts/fixtures/compare.py` writes its models and expected figures.

mod class_order;
mod layouts;
mod own_files;
mod review;

use serde_json::{Value, json};

use crate::scratch::Scratch;
use crate::support::Outcome;

const FLOAT: &str = "testdata/digits-float.tflite";
const INT8: &str = "testdata/digits-int8.tflite";
const ONNX: &str = "testdata/digits.onnx";
const DIGITS: &str = "-d testdata/digits";

fn compare(scratch: &Scratch, arguments: &str) -> Value {
    scratch.run(&format!("compare {arguments} --json out.json")).exits(0);
    scratch.json("out.json")
}

/// Copies an ONNX model with more `metadata_props`, which can follow its bytes since protocol buffers merge.
fn copy_with_properties(scratch: &Scratch, from: &str, to: &str, properties: &[(&str, &str)]) {
    let field =
        |tag: u8, bytes: &[u8]| [&[tag, u8::try_from(bytes.len()).unwrap()], bytes].concat();
    let entries = properties.iter().flat_map(|(key, value)| {
        field(0x72, &[field(0x0a, key.as_bytes()), field(0x12, value.as_bytes())].concat())
    });
    scratch.write(to, [scratch.bytes(from), entries.collect()].concat());
}

/// Asserts that `compare` and a suite both end with `status`.
#[track_caller]
fn assert_verdict(scratch: &Scratch, [a, b]: [&str; 2], data: &str, status: i32) -> Outcome {
    let test = format!("model = '{b}'\nreference = '{a}'\ndata = '{data}'\nmax-drop = 0");
    scratch.write("suite.toml", format!("format-version = 1\n[[test]]\n{test}\n"));
    scratch.run("check suite.toml").exits(status);
    scratch.run(&format!("compare {a} {b} -d {data} --max-drop 0")).exits(status)
}

/// Asserts that `found` has every number of `expected`, to float32's accuracy.
pub fn assert_holds(found: &Value, expected: &Value, place: &str) {
    match expected {
        Value::Object(fields) => {
            for (key, value) in fields {
                assert_holds(&found[key], value, &format!("{place}.{key}"));
            }
        }
        Value::Array(items) => {
            assert_eq!(found.as_array().unwrap().len(), items.len(), "{place}");
            for (index, item) in items.iter().enumerate() {
                assert_holds(&found[index], item, &format!("{place}[{index}]"));
            }
        }
        Value::Null => assert!(found.is_null(), "{place}: {found}"),
        number => {
            let (found, number) = (found.as_f64().expect(place), number.as_f64().unwrap());
            assert!(
                (found - number).abs() <= 1e-5 * number.abs() + 1e-15,
                "{place}: {found}, not {number}"
            );
        }
    }
}

#[test]
fn the_figures_are_those_of_litert_and_scipy_in_either_layout() {
    let scratch = Scratch::with_fixtures("compare");
    let expected = scratch.json("fixtures/clipped-expected.json");
    for (reference, transposed) in [(FLOAT, false), (ONNX, true)] {
        let arguments = format!("{reference} fixtures/clipped.tflite {DIGITS} --layers");
        let found = compare(&scratch, &arguments);
        assert_holds(&found, &expected, reference);
        // This one is [8, 8, 8] in both layouts.
        assert_eq!(found["layers"]["pairs"][1]["transposed"], transposed);
        assert_eq!(found["per_class"][0]["class"], 2);
    }
}

#[test]
fn the_spoiled_layer_is_named_with_its_cause() {
    let scratch = Scratch::with_fixtures("compare");
    for (model, layer, cause) in [
        ("fixtures/clipped.tflite", "conv1", "its range is too narrow"),
        ("fixtures/coarse.tflite", "conv1", "its steps are too coarse"),
        ("fixtures/wrong-weights.tflite", "conv2", "its weights or scales differ"),
        ("testdata/digits-float.tflite --normalize-b signed", "image", "preprocessing"),
    ] {
        let outcome = scratch.run(&format!("compare {ONNX} {model} {DIGITS} -i 30 --layers"));
        outcome.exits(0).prints(&format!("The damage starts at '{layer}")).prints(cause);
    }
    let sound = scratch.run(&format!("compare {FLOAT} {INT8} {DIGITS} -i 30 --layers"));
    sound.exits(0).prints("No layer does lasting damage");
}

#[test]
fn each_gate_passes_at_its_limit_and_fails_past_it() {
    let scratch = Scratch::with_fixtures("compare");
    scratch.run(&format!("run {FLOAT} {DIGITS} --json a.json")).exits(0);
    scratch.run(&format!("run fixtures/clipped.tflite {DIGITS} --json b.json")).exits(0);
    // A gets 192 of 200 right and B 133. They agree on 130.
    for (gate, passing, failing) in [
        ("max-drop", 0.295, 0.294),
        ("min-relative-accuracy", 0.692, 0.693),
        ("min-agreement", 0.65, 0.651),
    ] {
        let run = |limit| scratch.run(&format!("compare a.json b.json --{gate} {limit}"));
        run(passing).exits(0).prints(&format!("PASS {gate}")).prints("B is worse, beyond noise");
        run(failing).exits(1).prints(&format!("FAIL {gate}"));
    }
    scratch.run("compare b.json a.json --max-drop 0").exits(0).prints("B is better");
    scratch.run("compare a.json a.json --exact").exits(0).prints("PASS exact");
    scratch.run("compare a.json b.json --exact --json out.json").exits(1).prints("FAIL exact");
    assert_eq!(scratch.json("out.json")["passed"], false);
}

#[test]
fn records_models_and_threads_give_the_same_comparison() {
    let scratch = Scratch::with_fixtures("compare");
    let data = format!("{DIGITS} --cases 20-69");
    scratch.run(&format!("run {FLOAT} {data} --json a")).exits(0);
    scratch.run(&format!("run fixtures/clipped.tflite {data} --json b.json")).exits(0);
    let findings = |comparison: &Value| {
        let flips = comparison["flips"].as_array().unwrap().iter();
        let flips = flips.map(|flip| json!([flip["a"]["id"], flip["kind"], flip["b_margin"]]));
        let figures = ["cases", "accuracy", "hashes", "per_class"].map(|key| &comparison[key]);
        json!([flips.collect::<Vec<_>>(), figures])
    };
    let models = format!("{FLOAT} fixtures/clipped.tflite {data} --layers");
    let [one, three] = [1, 3].map(|jobs| compare(&scratch, &format!("{models} --jobs {jobs}")));
    assert_eq!((&one["layers"], &one["outputs"]), (&three["layers"], &three["outputs"]));
    for sides in ["a b.json", "a fixtures/clipped.tflite", &format!("{FLOAT} b.json")] {
        let found = compare(&scratch, sides);
        assert_eq!(findings(&found), findings(&three), "{sides}");
        assert_eq!(found["outputs"], three["outputs"]);
    }
    assert_eq!(compare(&scratch, "a b.json --cases 0-24")["cases"], 5);
}

#[test]
fn hashes_tell_the_model_the_input_and_the_computation_apart() {
    let scratch = Scratch::with_fixtures("compare");
    let record = |name: &str, model: &str, flags: &str| {
        scratch.run(&format!("run {model} {DIGITS} -i 5 {flags} --json {name}.json")).exits(0);
    };
    record("base", FLOAT, "");
    record("model", ONNX, "");
    record("input", FLOAT, "--normalize signed");
    let mut edited = scratch.json("base.json");
    edited["cases"][3]["output_hash"] = json!("0");
    scratch.write("computation.json", edited.to_string());
    let causes = [
        ("base", "the input tensors and the scores are the same"),
        ("model", "The models differ"),
        ("input", "differ in 5 of 5 cases: the preprocessing settings differ"),
        ("computation", "The computation differs in 1 of 5 cases"),
    ];
    for (name, _) in causes {
        let outcome = scratch.run(&format!("compare base.json {name}.json")).exits(0);
        for (other, cause) in causes {
            assert_eq!(outcome.stdout.contains(cause), other == name, "{}", outcome.stdout);
        }
    }
    scratch.run("compare base.json computation.json --exact").exits(1).prints("first case 3");
}

#[test]
fn records_of_different_data_are_refused() {
    let scratch = Scratch::with_fixtures("compare");
    for (name, folder, grey) in [("a", 0, 9), ("content", 0, 10), ("label", 1, 9)] {
        scratch.write_image(&format!("{name}/x.pgm"), &[grey]);
        scratch.write("labels.txt", format!("x.pgm {folder}\n"));
        scratch.run(&format!("run {INT8} -d {name} -l labels.txt --json {name}.json")).exits(0);
    }
    scratch.run(&format!("run {INT8} {DIGITS} --shard 1/50 --json first.json")).exits(0);
    scratch.run(&format!("run {INT8} {DIGITS} --shard 2/50 --json second.json")).exits(0);
    scratch.run("compare a.json first.json").exits(2).logs("different data");
    scratch.run(&format!("compare a.json {INT8} {DIGITS}")).exits(2).logs("different data");
    scratch.run("compare a.json content.json").exits(2).logs("the content of case 0 (x.pgm)");
    scratch.run("compare a.json label.json").exits(2).logs("different ground truth");
    scratch.run("compare first.json second.json").exits(2).logs("no case in common");
    std::fs::remove_dir_all(scratch.path("a")).unwrap();
    scratch.run(&format!("compare a.json {INT8}")).exits(2).logs("--data-dir");
}

#[test]
fn a_background_class_is_bridged_by_its_sides_label_offset() {
    let scratch = Scratch::with_fixtures("compare");
    // B also runs three cases at once.
    let sides = format!("{FLOAT} fixtures/background.onnx {DIGITS} --cases 1-4,150-171");
    scratch.run(&format!("compare {sides}")).exits(2).logs("--label-offset-b 1");
    let found = compare(&scratch, &format!("{sides} --label-offset-b 1 --layers"));
    assert_eq!((&found["cases"], &found["agreeing"]), (&json!(26), &json!(26)));
    assert!(found["outputs"]["max_error"].as_f64().unwrap() < 1e-5);
    let layers = &found["layers"];
    assert_eq!((&layers["only_b"][1]["name"], &layers["damage"]), (&json!("scores"), &Value::Null));
    let shifted = format!("compare {INT8} {INT8} {DIGITS} -i 1 --range 1:9 --label-offset-b 1");
    scratch.run(&shifted).exits(0).logs("is one of them wrong?");
}

#[test]
fn a_sides_own_flag_overrides_the_shared_one() {
    let scratch = Scratch::with_fixtures("compare");
    let flags = "--normalize signed --crop 0.9 --mean-b=-1 --std-b 255 --crop-a 0.8";
    let found = compare(&scratch, &format!("{FLOAT} {FLOAT} {DIGITS} -i 1 {flags}"));
    let chosen = |side: &str| json!(["mean", "crop"].map(|key| &found[side]["preprocessing"][key]));
    assert_eq!((chosen("a"), chosen("b")), (json!([[127.5], 0.8]), json!([[-1.0], 0.9])));
    let renamed = format!("compare {FLOAT} {ONNX} {DIGITS} --output-name Identity");
    scratch.run(&renamed).exits(2).logs("side B");
    scratch.run(&format!("{renamed} --output-name-b scores -i 1")).exits(0);
}

#[test]
fn without_labels_agreement_is_all_there_is() {
    let scratch = Scratch::with_fixtures("compare");
    let sides = format!("compare {FLOAT} fixtures/clipped.tflite -d testdata/digits/2");
    (scratch.run(&format!("{sides} --min-agreement 0.9")).exits(1))
        .prints("15.00% (3 of 20)")
        .prints("2: B changes 17 of A's 20 predictions");
    scratch.run(&format!("{sides} --max-drop 0.1")).exits(2).logs("needs ground truth");
}

#[test]
fn an_unreadable_case_stops_the_work_unless_it_is_skipped() {
    let scratch = Scratch::with_fixtures("compare");
    scratch.write_image("data/a.pgm", &[9]);
    scratch.write("data/b.png", "no image");
    let sides = format!("compare {FLOAT} {INT8} -d data --layers");
    scratch.run(&sides).exits(2).logs("--skip-unreadable");
    scratch.run(&format!("{sides} --skip-unreadable")).exits(0).logs("b.png").prints("(1 of 1)");
}

#[test]
fn table_rows_are_compared_and_a_nan_fails() {
    let scratch = Scratch::with_fixtures("compare");
    scratch.write_long_table("long.csv", 150);
    let found =
        compare(&scratch, "models/echo.onnx models/echo-batch-3.onnx -d long.csv --exact --layers");
    assert_eq!(found["agreeing"], 150);
    scratch.write_table("nan.csv", &["1,2,3,2", "1,-2,3,2"]);
    scratch
        .run("compare models/echo.onnx models/log.onnx -d nan.csv")
        .exits(1)
        .prints("finite-outputs");
}

#[test]
fn requests_that_cannot_be_met_are_refused_and_destroy_nothing() {
    let scratch = Scratch::with_fixtures("compare");
    scratch.run(&format!("run {INT8} {DIGITS} -i 2 --json a.json")).exits(0);
    let record = scratch.bytes("a.json");
    for (arguments, message) in [
        (format!("{FLOAT} {INT8}"), "--data-dir"),
        (format!("a.json {INT8} --layers"), "a record keeps no layers"),
        (format!("a.json {INT8} --crop-a 0.9"), "--crop-a has no effect on a record"),
        (format!("a.json {INT8} --json a.json"), "a.json"),
        (format!("a.json {INT8} --ignore-exif"), "--data-dir"),
        ("a.json a.json --bgr".into(), "--bgr has no effect on a record"),
        ("a.json fixtures/version-1.json".into(), "is a 'comparison' file"),
        ("a.json a.json --max-drop 5".into(), "a fraction from 0 to 1"),
    ] {
        scratch.run(&format!("compare {arguments}")).exits(2).logs(message);
    }
    assert_eq!(scratch.bytes("a.json"), record);
}

#[test]
fn a_reference_near_chance_passes_no_gate_on_accuracy() {
    let scratch = Scratch::new();
    scratch.run(&format!("run {FLOAT} {DIGITS} --mean 0 --std 1e9 --json blind.json")).exits(0);
    scratch.run(&format!("run {INT8} {DIGITS} --normalize unit --json sound.json")).exits(0);
    scratch.run("compare blind.json sound.json").exits(0).logs("A scores near chance");
    for gate in ["--max-drop 0.01", "--min-relative-accuracy 0.99"] {
        let outcome = scratch.run(&format!("compare blind.json sound.json {gate}"));
        outcome.exits(1).prints("FAIL reference-accuracy: A gets 20 of 200");
    }
    scratch.run("compare blind.json blind.json --exact").exits(0);
    let agreeing = scratch.run("compare blind.json blind.json --min-agreement 1");
    agreeing.exits(1).prints("FAIL min-agreement: A gives every case one class");
    scratch.run("compare sound.json blind.json --max-drop 0.9").exits(0).prints(" or more");
}

#[test]
fn a_gate_never_passes_on_a_part_of_the_cases() {
    let scratch = Scratch::new();
    for cases in [20, 10] {
        scratch.run(&format!("run {INT8} {DIGITS} -i {cases} --json {cases}.json")).exits(0);
    }
    let mut damaged = scratch.json("10.json");
    let lost = damaged["cases"].as_array_mut().unwrap().remove(3);
    damaged["skipped"] = json!([{"id": 3, "name": lost["name"], "reason": "cut off"}]);
    scratch.write("damaged.json", damaged.to_string());
    for (sides, cause) in [
        ("20.json 10.json", "B lacks case 10"),
        ("10.json 20.json", "A lacks case 10"),
        ("10.json damaged.json", "B lacks case 3"),
        ("10.json 10.json -i 15", "holds 10 of the 15 cases chosen"),
        (&format!("{INT8} 10.json -i 15"), "holds 10 of the 15 cases chosen"),
    ] {
        scratch.run(&format!("compare {sides}")).exits(0).prints(" of its 200 cases");
        for gate in ["--exact", "--max-score-error 1"] {
            scratch.run(&format!("compare {sides} {gate}")).exits(2).logs(cause);
        }
    }
    scratch.run("compare 20.json 10.json -i 10 --exact").exits(0).prints("10 of its 200 cases");
    scratch.run("compare 20.json damaged.json --cases 0-2,4-9 --exact").exits(0);
}
