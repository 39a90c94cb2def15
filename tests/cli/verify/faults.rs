//! Each planted fault is named, and no other operator.

use serde_json::json;

use super::{FLOAT, INT8, each, planted, verify, with_delegate};

#[test]
#[ignore = "needs LiteRT"]
fn wrong_arithmetic_is_blamed_on_its_operator_alone() {
    let scratch = with_delegate();
    for (model, options, operator, symptom) in [
        (INT8, "fault=dropped-bias tensor=conv2/Relu", 1, "bias"),
        (INT8, "fault=one-scale tensor=conv1/Relu", 0, "error"),
        (INT8, "fault=ignored-zero-point in=FULLY_CONNECTED", 4, "error"),
        (INT8, "fault=shifted-padding tensor=conv1/Relu", 0, "error"),
        (INT8, "fault=16-bit-accumulator tensor=conv2/Relu", 1, "error"),
        (INT8, "fault=truncation tensor=conv2/Relu", 1, "bias"),
        (INT8, "fault=truncation in=FULLY_CONNECTED", 4, "bias"),
        (INT8, "fault=narrow-range tensor=conv2/Relu", 1, "bias"),
        (INT8, "fault=last-value in=MAX_POOL_2D", 2, "error"),
        (FLOAT, "fault=missing-activation tensor=conv1/Relu", 0, "error"),
        (INT8, "fault=lost-6-bits tensor=conv2/Relu", 1, "error"),
    ] {
        let record = verify(&scratch, &format!("{model} {}", planted(options)), 1);
        assert_eq!(record["verdict"], "fault");
        assert_eq!(each(&record["faults"], "piece"), json!([[operator]]), "{options}");
        assert_eq!(record["faults"][0]["operator"], operator);
        assert_eq!(record["faults"][0]["symptom"], symptom, "{options}");
    }
}

#[test]
#[ignore = "needs LiteRT"]
fn a_fault_that_needs_fusion_is_shrunk_to_two_operators() {
    let scratch = with_delegate();
    for (model, fault) in
        [(INT8, "one-scale"), (INT8, "truncation"), (INT8, "crash"), (FLOAT, "dropped-bias")]
    {
        let flags = planted(&format!("fault={fault} when=fused tensor=conv2/Relu"));
        let record = verify(&scratch, &format!("{model} {flags}"), 1);
        assert_eq!(each(&record["faults"], "piece"), json!([[0, 1]]), "{fault}");
        assert_eq!(record["faults"][0]["operator"], 1);
    }
}

#[test]
#[ignore = "needs LiteRT"]
fn the_rest_still_runs_after_a_crash_or_a_hang() {
    let scratch = with_delegate();
    for fault in ["crash", "crash-at-load", "error", "hang"] {
        let flags = planted(&format!("fault={fault} in=MAX_POOL_2D"));
        let limit = if fault == "hang" { "--compute-timeout 10" } else { "" };
        let record = verify(&scratch, &format!("{INT8} {flags} {limit}"), 1);
        assert_eq!(each(&record["faults"], "piece"), json!([[2]]), "{fault}");
        assert_eq!(record["faults"][0]["symptom"], "failure");
        assert_eq!(record["not_judged"], json!([]));
    }
}

#[test]
#[ignore = "needs LiteRT"]
fn the_gravest_fault_comes_first() {
    let scratch = with_delegate();
    let record = verify(
        &scratch,
        &format!("{INT8} -d testdata/digits {}", planted("fault=ignored-zero-point")),
        1,
    );
    let changed = each(&each(&record["faults"], "effect"), "changed_predictions");
    let changed = Vec::from_iter(changed.as_array().unwrap().iter().map(|one| one.as_u64()));
    assert!(changed.iter().rev().is_sorted() && changed.first() > changed.last(), "{changed:?}");
    let operators = each(&record["faults"], "operator");
    assert!(
        !operators.as_array().unwrap().iter().map(|one| one.as_u64()).is_sorted(),
        "{operators}"
    );
}

#[test]
#[ignore = "needs LiteRT"]
fn the_effect_of_a_lone_fault_is_what_the_runtime_really_loses() {
    let (scratch, flags) = (with_delegate(), planted("fault=ignored-zero-point tensor=conv2/Relu"));
    let record = verify(&scratch, &format!("{INT8} -d testdata/digits {flags}"), 1);
    let flags = flags.replace("--compute ", "--compute-b ");
    scratch.run(&format!(
        "compare {INT8} {INT8} -d testdata/digits --cases 0-31 {flags} --json c.json"
    ));
    let changed = scratch.json("c.json")["flips"].as_array().unwrap().len();
    assert!(changed > 0);
    assert_eq!(record["faults"][0]["effect"]["changed_predictions"], changed);
    assert_eq!(record["whole_model"]["changed_predictions"], changed);
}

#[test]
#[ignore = "needs LiteRT"]
fn a_row_says_why_errors_within_the_bound_are_a_fault() {
    let scratch = with_delegate();
    let run = |fault: &str| scratch.run(&format!("verify {INT8} {}", planted(fault))).exits(1);
    run("fault=truncation tensor=conv2/Relu").prints("fault, by its bias");
    run("fault=one-scale when=fused tensor=conv2/Relu").prints("fault in piece 0+1");
}

#[test]
#[ignore = "needs LiteRT"]
fn only_the_chosen_operators_are_judged() {
    let (scratch, flags) = (with_delegate(), planted("fault=dropped-bias tensor=conv2/Relu"));
    let record = verify(&scratch, &format!("{INT8} {flags} --operators 0,fully_connected"), 0);
    assert_eq!(each(&record["operators"], "operator"), json!([0, 4]));
    assert_eq!((&record["left_out"], &record["outputs"]), (&json!(4), &json!([])));
    let record = verify(&scratch, &format!("{INT8} {flags} --operators 1-2"), 1);
    assert!(record["faults"][0]["effect"]["score_change"].as_f64() > Some(0.0));
    let run = |list: &str| scratch.run(&format!("verify {INT8} {flags} --operators {list}"));
    run("0,CONV").exits(2).logs("'CONV' in --operators is no operator");
    run("SOFTMAX").exits(2).logs("takes none of the chosen operators");
}

#[test]
#[ignore = "needs LiteRT"]
fn a_delegate_that_takes_nothing_gets_no_verdict() {
    let command = format!("verify {INT8} {}", planted("ops=none"));
    with_delegate().run(&command).exits(2).logs("takes no operator");
}
