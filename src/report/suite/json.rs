//! A suite's results for a script.

use std::io::Write;

use anyhow::Result;
use itertools::Itertools;
use serde_json::{Value, json};

use super::Findings;
use crate::record::Record;
use crate::record::Storable;
use crate::record::suite::{KIND, SuiteResults, Trial};
use crate::report::review::Costs;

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
    json!({
        "name": trial.test,
        "backend": trial.compute,
        "board": trial.place(),
        "result": trial.status(),
        "error": trial.error,
        "change": found.change,
        "costs_before": costs(found.costs_before),
        "costs": costs(found.costs),
        "checks": trial.checks,
        "summary": trial.record.as_ref().map(Record::summary),
        "accepted": trial.accepted,
        "seconds": trial.time.as_secs_f64(),
    })
}

fn costs(costs: Costs) -> Value {
    json!({
        "model_bytes": costs.model_bytes,
        "activation_bytes": costs.activation_bytes,
        "memory_mb": costs.memory_mb,
        "median_ms": costs.median_ms,
        "p99_ms": costs.p99_ms,
        "emulated": costs.is_emulated,
    })
}
