//! The gates on latency and memory.

use anyhow::{Context, Result};

use super::file::Test;
use crate::bench;
use crate::dataset::DataKind;
use crate::record::benchmark::{Benchmark, Protocol};
use crate::record::{Check, Record};
use crate::run::Job;

const PROTOCOL: Protocol = Protocol {
    warm_up: 3,
    repeat: 5,
    number: None,
    time_limit: 30.0,
    timeout: 330.0,
    profile: false,
};

/// The measurement of the model that `job` ran to give `record`.
pub fn plan(job: Job, record: &Record) -> bench::Plan {
    // A tree's time depends on its rows. Images would only add their decoding to the peak memory.
    let uses_data = record.header.data.kind == DataKind::Table && record.skipped.is_empty();
    let (data, preprocess) = uses_data.then_some((job.data, job.model.preprocess)).unzip();
    bench::Plan {
        models: vec![job.model.path],
        compute: job.model.load.compute.clone(),
        threads: vec![job.model.load.threads.unwrap_or(1)],
        tasksets: Vec::new(),
        batches: vec![1],
        protocol: PROTOCOL,
        load: job.model.load,
        data,
        preprocess: preprocess.unwrap_or_default(),
    }
}

pub fn checks(test: &Test, benchmark: &Benchmark) -> Result<Vec<Check>> {
    let row = benchmark.rows.first().context("the benchmark has no row")?;
    let measured = (row.measurement.as_ref()).with_context(|| {
        format!("cannot measure: {}", row.reason.as_deref().unwrap_or_default())
    })?;
    let emulated = if benchmark.host.emulated { "emulated " } else { "" };
    let at_most = |name, figure: &str, value: f64, maximum: f64, unit: &str| {
        let passed = value <= maximum;
        let relation = if passed { "within" } else { "above" };
        let message =
            format!("{emulated}{figure} {value:.3} {unit} is {relation} the maximum of {maximum}");
        Check { name, passed, message }
    };
    let mut checks = Vec::new();
    if let Some(maximum) = test.max_latency_ms {
        let median = measured.latency_ms.median;
        let mut check = at_most("max-latency-ms", "median latency", median, maximum, "ms");
        if !check.passed && !row.warnings.is_empty() {
            check.message += &format!(" ({})", row.warnings.join("; "));
        }
        checks.push(check);
    }
    if let Some(maximum) = test.max_memory_mb {
        let peak = measured.vmhwm_kb.context("the system does not tell a process's peak memory")?;
        checks.push(at_most("max-memory-mb", "peak memory", peak as f64 / 1024.0, maximum, "MB"));
    }
    Ok(checks)
}
