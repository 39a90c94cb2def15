//! Errors beyond rounding pass only if they are small, unbiased and harmless.

use serde_json::json;

use super::{FLOAT, INT8, each, planted, verify, with_delegate};

#[test]
#[ignore = "needs LiteRT"]
fn small_harmless_errors_pass_unless_the_user_is_stricter() {
    let scratch = with_delegate();
    let command = format!("{INT8} {}", planted("fault=lost-2-bits tensor=conv2/Relu"));
    let record = verify(&scratch, &command, 0);
    assert_eq!((&record["verdict"], &record["faults"]), (&json!("imprecise"), &json!([])));
    assert_eq!(each(&record["imprecise"], "operator"), json!([1]));
    assert_eq!(record["imprecise"][0]["effect"]["inputs"], 32);
    assert_eq!(record["pieces"]["not_judged"], 0);
    for stricter in ["--max-steps 1", "--require-rounding"] {
        let record = verify(&scratch, &format!("{command} {stricter}"), 1);
        assert_eq!(each(&record["faults"], "operator"), json!([1]), "{stricter}");
    }
}

#[test]
#[ignore = "needs LiteRT"]
fn users_can_allow_more_steps() {
    let scratch = with_delegate();
    let command = format!("{INT8} {}", planted("fault=jitter in=FULLY_CONNECTED"));
    scratch.run(&format!("verify {command}")).exits(1).prints("explains 10 (--max-steps)");
    assert_eq!(verify(&scratch, &format!("{command} --max-steps 13"), 0)["verdict"], "imprecise");
}

#[test]
#[ignore = "needs LiteRT"]
fn allowed_errors_that_harm_the_scores_are_a_fault() {
    let scratch = with_delegate();
    let flags = planted("fault=lost-6-bits tensor=conv2/Relu");
    let record = verify(&scratch, &format!("{INT8} {flags} --max-steps 32"), 1);
    let effect = &record["faults"][0]["effect"];
    assert!(effect["score_change"].as_f64() > effect["harmless"].as_f64(), "{effect}");
    assert_eq!(record["operators"][1]["errors"]["largest"], 32.0);
}

#[test]
#[ignore = "needs LiteRT"]
fn float16_is_imprecise_unless_it_is_allowed_or_forbidden() {
    let scratch = with_delegate();
    let command = format!("{FLOAT} {}", planted("fault=half-precision"));
    assert_eq!(verify(&scratch, &command, 0)["verdict"], "imprecise");
    assert_eq!(verify(&scratch, &format!("{command} --allow-float16"), 0)["verdict"], "rounding");
    verify(&scratch, &format!("{command} --require-rounding"), 1);
    verify(&scratch, &format!("{FLOAT} {} --allow-float16", planted("fault=shifted-padding")), 1);
}

#[test]
#[ignore = "needs LiteRT"]
fn a_steady_gain_is_a_fault_although_float16_errs_as_far() {
    let command = format!("{FLOAT} {}", planted("fault=gain tensor=conv2/Relu"));
    let record = verify(&with_delegate(), &command, 1);
    assert_eq!(each(&record["faults"], "symptom"), json!(["bias"]));
}
