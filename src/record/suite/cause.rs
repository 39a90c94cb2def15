//! Why a trial did not pass, in a word or two.

use itertools::Itertools;

use crate::record::Check;

pub const BOARD_DOWN: &str = "board down";
pub const NOT_DONE: &str = "could not be done";
const CHANGED: &str = "predictions changed";
const NOT_REPEATABLE: &str = "not repeatable";

/// Each cause with the checks that show it. One that can bring about another comes before it: a
/// runtime that is not repeatable also changes predictions, and a fall-back is also slower.
const CAUSES: &[(&str, &[&str])] = &[
    (NOT_REPEATABLE, &["repeatable", "soak-repeatable"]),
    ("fell back to the CPU", &["placement"]),
    ("twins disagree", &["twins"]),
    ("not finite", &["finite-outputs", "float16-range"]),
    ("wrong answers", &["answers", "expected-outputs", "label-output"]),
    ("not verified", &["verify"]),
    (CHANGED, &[]),
    ("differs from the baseline", &["baseline", "validation-file"]),
    ("classes in another order", &["class-order"]),
    ("near chance", &["above-chance"]),
    ("reference near chance", &["reference-accuracy"]),
    ("less accurate", &["max-drop", "max-class-drop", "min-relative-accuracy"]),
    (
        "accuracy too low",
        &["min-accuracy", "min-top-k", "min-balanced-accuracy", "require-correct"],
    ),
    ("recall too low", &["min-recall"]),
    ("precision too low", &["min-precision"]),
    ("AUC too low", &["min-auc"]),
    ("differs from the reference", &["min-agreement", "exact"]),
    ("scores differ", &["max-score-error"]),
    ("leak", &["soak-memory"]),
    ("slows with use", &["soak-slowdown"]),
    ("soak cut short", &["soak-finished"]),
    ("slower", &["max-slowdown"]),
    ("too slow", &["max-latency-ms", "max-p99-ms"]),
    ("more memory", &["max-memory-growth"]),
    ("too much memory", &["max-memory-mb", "max-activation-kb"]),
    ("too large", &["max-model-kb"]),
    ("cases skipped", &["max-skipped"]),
    ("too few distinct cases", &["distinct-cases"]),
];

/// What a trial shows besides its checks.
#[derive(Clone, Copy, Default)]
pub struct Evidence {
    /// Whether a prediction is not the accepted one.
    pub has_changed: bool,
    pub has_skipped: bool,
    /// Whether one input got two answers while the latency was measured.
    pub has_wavered: bool,
}

/// The checks that failed, each after its cause, the most telling first.
pub fn of_failures(checks: &[Check], evidence: Evidence) -> Vec<(&str, &Check)> {
    let failed = checks.iter().filter(|check| !check.passed);
    let rank = |cause| CAUSES.iter().position(|row| row.0 == cause).unwrap_or(CAUSES.len());
    let named = failed.map(|check| (cause(check, evidence), check));
    named.sorted_by_key(|&(cause, _)| rank(cause)).collect()
}

fn cause(check: &Check, evidence: Evidence) -> &str {
    let is_maximum = ["max-", "soak-"].iter().any(|start| check.name.starts_with(start));
    // A gate also fails for what it could not judge, and then its name would mislead.
    let is_figure_at_fault = match (check.value, check.limit) {
        (None, Some(_)) => false,
        (Some(value), Some(limit)) if check.name.starts_with("min-") => value < limit,
        (Some(value), Some(limit)) if is_maximum => value > limit,
        (Some(0.0), Some(0.0)) => !evidence.has_skipped,
        _ => true,
    };
    match &*check.name {
        "placement" if check.value.is_none() => "placement unknown",
        _ if !is_figure_at_fault && check.undecided => "undecided",
        _ if !is_figure_at_fault && evidence.has_skipped => "cases skipped",
        _ if !is_figure_at_fault => "not judged",
        "baseline" | "validation-file" if evidence.has_changed => CHANGED,
        "answers" if evidence.has_wavered => NOT_REPEATABLE,
        name => CAUSES.iter().find(|row| row.1.contains(&name)).map_or(name, |row| row.0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failed(name: &str) -> Check {
        Check::new(name, false, "slower, leak, board down".into())
    }

    fn causes(checks: &[Check], evidence: Evidence) -> Vec<&str> {
        of_failures(checks, evidence).into_iter().map(|(cause, _)| cause).collect()
    }

    #[test]
    fn a_cause_comes_before_its_effects() {
        let changed = Evidence { has_changed: true, ..Evidence::default() };
        let checks = ["a-new-gate", "min-accuracy", "baseline", "soak-repeatable"].map(failed);
        assert_eq!(
            causes(&checks, changed),
            ["not repeatable", "predictions changed", "accuracy too low", "a-new-gate"]
        );
        let checks = ["max-slowdown", "placement"].map(|name| failed(name).with_numbers(3.0, 0.0));
        assert_eq!(causes(&checks, changed), ["fell back to the CPU", "slower"]);
    }

    #[test]
    fn nothing_is_blamed_that_was_not_seen() {
        let (nothing, accurate) =
            (Evidence::default(), failed("min-accuracy").with_numbers(0.9, 0.8));
        let skipped = Evidence { has_skipped: true, ..nothing };
        for (check, evidence, expected) in [
            (failed("baseline").with_numbers(1.0, 0.0), nothing, "differs from the baseline"),
            (failed("baseline").with_numbers(0.0, 0.0), skipped, "cases skipped"),
            (Check { limit: Some(9.0), ..failed("max-memory-mb") }, nothing, "not judged"),
            (failed("answers"), nothing, "wrong answers"),
            (failed("answers"), Evidence { has_wavered: true, ..nothing }, "not repeatable"),
            (failed("placement"), nothing, "placement unknown"),
            (
                Check { undecided: true, ..failed("soak-memory").with_numbers(0.0, 0.0) },
                nothing,
                "undecided",
            ),
            (Check { undecided: true, ..accurate.clone() }, nothing, "undecided"),
            (accurate.with_numbers(0.7, 0.8), skipped, "accuracy too low"),
        ] {
            assert_eq!(causes(&[check], evidence), [expected]);
        }
    }
}
