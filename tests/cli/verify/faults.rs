//! Each planted fault is named, and no other operator.

use serde_json::json;

use super::{FLOAT, INT8, each, planted, verify, with_delegate};

#[test]
#[ignore = "needs LiteRT"]
fn wrong_arithmetic_is_blamed_on_its_operator_alone() {
    let scratch = with_delegate();
    for (model, options, operator, symptom) in [
        (INT8, "fault=dropped-bias tensor=conv2/Relu", 1, "error"),
        (INT8, "fault=one-scale tensor=conv1/Relu", 0, "error"),
        (INT8, "fault=ignored-zero-point in=FULLY_CONNECTED", 4, "error"),
        (INT8, "fault=shifted-padding tensor=conv1/Relu", 0, "error"),
        (INT8, "fault=16-bit-accumulator tensor=conv2/Relu", 1, "error"),
        (INT8, "fault=truncation tensor=conv2/Relu", 1, "bias"),
        (INT8, "fault=truncation in=FULLY_CONNECTED", 4, "bias"),
        (INT8, "fault=narrow-range tensor=conv2/Relu", 1, "bias"),
        (INT8, "fault=last-value in=MAX_POOL_2D", 2, "error"),
        (FLOAT, "fault=missing-activation tensor=conv1/Relu", 0, "error"),
        (FLOAT, "fault=half-precision in=FULLY_CONNECTED", 4, "error"),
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
fn float16_is_a_fault_unless_it_is_allowed() {
    let scratch = with_delegate();
    let command = format!("verify {FLOAT} {}", planted("fault=half-precision"));
    scratch.run(&command).exits(1).prints("give --allow-float16");
    scratch.run(&format!("{command} --allow-float16")).exits(0).prints("rounding:");
    let broken = format!("verify {FLOAT} {} --allow-float16", planted("fault=shifted-padding"));
    scratch.run(&broken).exits(1);
}

#[test]
#[ignore = "needs LiteRT"]
fn a_delegate_that_takes_nothing_gets_no_verdict() {
    let command = format!("verify {INT8} {}", planted("ops=none"));
    with_delegate().run(&command).exits(2).logs("takes no operator");
}
