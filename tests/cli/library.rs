//! The library gives what the program gives.

use boardcheck::{Evaluation, Results};

use crate::scratch::Scratch;

#[test]
fn an_evaluation_equals_the_same_run_of_the_program() {
    let scratch = Scratch::new();
    scratch.write("labels.txt", "3/1605.png 1\n3/1606.png 2\n");
    let flags = "-l labels.txt --label-offset 1 --crop 0.9 --mean 1 --std 250 -i 1";
    scratch.run(&format!("run testdata/digits.onnx -d testdata/digits {flags} --json a")).exits(0);
    let results =
        Evaluation::new(scratch.path("testdata/digits.onnx"), scratch.path("testdata/digits"))
            .labels(scratch.path("labels.txt"))
            .label_offset(1)
            .crop(0.9)
            .mean_and_std(&[1.0], &[250.0])
            .iterations(1)
            .run()
            .unwrap();
    assert_eq!(results.cases().map(|case| case.label).collect::<Vec<_>>(), [Some(2)]);
    results.save(scratch.path("b")).unwrap();
    assert_eq!(scratch.cases("a"), scratch.cases("b"));

    let refusal = results.save(scratch.path("labels.txt")).unwrap_err();
    assert!(refusal.to_string().contains("both an input and an output"));
}

#[test]
fn the_library_takes_every_option_and_gives_scores_and_latency() {
    let scratch = Scratch::new();
    scratch.write_table("t.csv", &["1,2,3,2", "9,1,2,1"]);
    let evaluation = Evaluation::new(scratch.path("models/echo.onnx"), scratch.path("t.csv"));
    let results = (evaluation.clone().option("threshold", "0.9").flag("require_correct"))
        .option("json", scratch.path("r.json"))
        .run()
        .unwrap();
    let cases: Vec<_> = results.cases().map(|case| (case.prediction, case.scores())).collect();
    assert_eq!(cases, [(None, Some(&[1.0, 2.0, 3.0][..])), (Some(0), Some(&[9.0, 1.0, 2.0]))]);
    let check = results.checks().next().unwrap();
    assert_eq!((results.passed(), check.value, check.limit), (false, Some(2.0), Some(0.0)));
    let stored = scratch.json("r.json")["summary"]["latency_ms"]["median"].as_f64().unwrap();
    assert!((results.latency().median.as_secs_f64() * 1e3 - stored).abs() < 1e-5);
    assert!(Results::load(scratch.path("r.json")).unwrap().cases().eq(results.cases()));

    let mistake = evaluation.option("treshold", "0.9").run().unwrap_err().to_string();
    assert!(mistake.contains("'--threshold'"), "{mistake}");
}

#[test]
fn a_comparison_equals_the_programs() {
    let scratch = Scratch::new();
    scratch.write_table("t.csv", &["9,1,5,1", "5,4,3,0", "1,2,3,2"]);
    let [a, b] = ["models/echo.onnx", "models/label-only.onnx"];
    scratch.run(&format!("compare {a} {b} -d t.csv --max-drop 0.1 --json a.json")).exits(1);
    let [a, b] = [a, b]
        .map(|model| Evaluation::new(scratch.path(model), scratch.path("t.csv")).run().unwrap());
    let comparison = a.compare(&b, &["--max-drop", "10%"]).unwrap();
    assert_eq!(comparison.fixed().map(|case| case.name).collect::<Vec<_>>(), ["t.csv#0"]);
    assert_eq!((comparison.broken().count(), comparison.passed()), (2, false));
    comparison.save(scratch.path("b.json")).unwrap();
    for part in ["accuracy", "checks", "per_class"] {
        assert_eq!(scratch.json("a.json")[part], scratch.json("b.json")[part]);
    }
}
