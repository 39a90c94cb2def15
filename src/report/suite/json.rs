//! A suite's results for a script.

use std::io::Write;

use anyhow::Result;

use super::Findings;
use crate::record::suite::night::{Night, StoredTrial, TrialSetup};
use crate::record::suite::{KIND, SuiteResults, Trial, TrialOutcome};
use crate::record::{Record, Storable, Summary};
use crate::target::BUILD;

pub fn write_json(out: &mut dyn Write, results: &SuiteResults) -> Result<()> {
    let results = results.without_home();
    let counts = results.counts();
    let night = Night {
        passed: counts.is_green(),
        suite: results.name,
        tag: results.tag,
        started: Some(humantime::format_rfc3339_millis(results.started).to_string()),
        boardcheck_version: env!("CARGO_PKG_VERSION").into(),
        boardcheck_build: Some(BUILD.into()),
        error: results.error,
        counts,
        tests: results.trials.iter().map(entry).collect(),
    };
    KIND.write_as_is(out, &night)
}

fn entry(trial: &Trial) -> StoredTrial<Summary> {
    let found = Findings::of(trial);
    let soak = trial.record.as_ref().and_then(|record| record.soak.as_ref());
    StoredTrial {
        outcome: TrialOutcome::of(trial),
        setup: TrialSetup::of(trial),
        change: found.change(),
        since_accepted: trial.since_accepted.clone(),
        costs_before: found.costs_before,
        costs: found.costs,
        latency_noise: trial.latency_noise(),
        soak_memory_kb: soak.and_then(|soak| soak.points.iter().rev().find_map(|it| it.memory_kb)),
        checks: trial.checks.clone(),
        summary: trial.record.as_ref().map(Record::summary),
        accepted: trial.accepted.clone(),
        seconds: trial.time.as_secs_f64(),
    }
}
