//! The gates on latency and memory.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::verdicts::{Gates, at_most};
use crate::record::Check;
use crate::record::benchmark::Benchmark;
use crate::values::positive;

/// What a model may cost.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(default)]
#[command(next_help_heading = "Checks")]
pub struct CostGates {
    /// Fail above this median latency
    #[arg(long, value_name = "MS", value_parser = positive)]
    pub max_latency_ms: Option<f64>,
    /// Fail above this peak memory, in units of 2^20 bytes
    #[arg(long, value_name = "MB", value_parser = positive)]
    pub max_memory_mb: Option<f64>,
}

impl Gates for CostGates {}

impl CostGates {
    /// A verdict on the benchmark's first row for each gate that is set.
    pub fn judge(&self, benchmark: &Benchmark) -> Result<Vec<Check>> {
        let row = benchmark.rows.first().context("the benchmark has no row")?;
        let measured = (row.measurement.as_ref()).with_context(|| {
            format!("cannot measure: {}", row.reason.as_deref().unwrap_or_default())
        })?;
        let emulated = if benchmark.host.emulated { "emulated " } else { "" };
        let mut checks = Vec::new();
        if let Some(maximum) = self.max_latency_ms {
            let median = measured.latency_ms.median;
            let figure = format!("{emulated}median latency {median:.3} ms");
            let mut check = at_most("max-latency-ms", &figure, median, maximum);
            if !check.passed && !row.warnings.is_empty() {
                check.message += &format!(" ({})", row.warnings.join("; "));
            }
            checks.push(check);
        }
        if let Some(maximum) = self.max_memory_mb {
            let peak =
                measured.vmhwm_kb.context("the system does not tell a process's peak memory")?;
            let peak = peak as f64 / 1024.0;
            let figure = format!("{emulated}peak memory {peak:.3} MB");
            checks.push(at_most("max-memory-mb", &figure, peak, maximum));
        }
        Ok(checks)
    }
}
