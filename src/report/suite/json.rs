//! A suite's results for a script.

use std::io::Write;

use anyhow::Result;
use itertools::Itertools;
use serde_json::{Value, json};

use super::Findings;
use crate::record::suite::{KIND, SuiteResults, Trial};
use crate::record::{Record, Storable};

pub fn write_json(out: &mut dyn Write, results: &SuiteResults) -> Result<()> {
    let results = &results.without_home();
    let body = json!({
        "passed": results.passed(),
        "suite": results.name,
        "boardcheck_version": env!("CARGO_PKG_VERSION"),
        "error": results.error,
        "tests": results.trials.iter().map(test).collect_vec(),
    });
    KIND.write_as_is(out, &body)
}

fn test(trial: &Trial) -> Value {
    let found = Findings::of(trial);
    let change = found.tally().map(|tally| {
        json!({
            "cases": tally.cases,
            "changed": tally.changed,
            "accuracy_before": tally.accuracies()[0],
            "accuracy_after": tally.accuracies()[1],
            "broken": tally.accuracy.map(|both| both.lost),
            "fixed": tally.accuracy.map(|both| both.gained),
        })
    });
    json!({
        "name": trial.test,
        "backend": trial.compute,
        "board": trial.place(),
        "result": trial.status(),
        "error": trial.error,
        "change": change,
        "costs_before": found.costs_before,
        "costs": found.costs,
        "checks": trial.checks,
        "summary": trial.record.as_ref().map(Record::summary),
        "accepted": trial.accepted,
        "seconds": trial.time.as_secs_f64(),
    })
}
