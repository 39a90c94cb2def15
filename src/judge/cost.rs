//! The gates on size, memory and latency.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::verdicts::{Gates, at_most};
use crate::engine::memory::Footprint;
use crate::record::Check;
use crate::record::benchmark::comparison::BenchmarkComparison;
use crate::record::benchmark::{Benchmark, Row, Status};
use crate::values::positive;

/// What a model may cost.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(default)]
#[command(next_help_heading = "Checks")]
pub struct CostGates {
    /// Fail above this median latency
    #[arg(long, value_name = "MS", value_parser = positive)]
    pub max_latency_ms: Option<f64>,
    /// Fail if the 99th percentile of the latency is above this
    #[arg(long, value_name = "MS", value_parser = positive)]
    pub max_p99_ms: Option<f64>,
    /// Fail above this peak memory of the whole process, in units of 2^20 bytes
    #[arg(long, value_name = "MB", value_parser = positive)]
    pub max_memory_mb: Option<f64>,
    #[command(flatten)]
    #[serde(flatten)]
    pub size: SizeGates,
}

/// What a model may take, on any machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(default)]
#[command(next_help_heading = "Checks")]
pub struct SizeGates {
    /// Fail if the model's file and its data files are larger, in units of 1024 bytes
    #[arg(long, value_name = "KB", value_parser = positive)]
    pub max_model_kb: Option<f64>,
    /// Fail above this peak activation memory, or this arena if the runtime has one, in units of 1024 bytes
    #[arg(long, value_name = "KB", value_parser = positive)]
    pub max_activation_kb: Option<f64>,
}

/// How one benchmark may differ from another.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(default)]
#[command(next_help_heading = "Checks")]
pub struct SlowdownGates {
    /// For two benchmarks: fail if a median latency of B is more than this above A's, as 0.1, 10% or 1.1x
    #[arg(long, value_name = "LIMIT", value_parser = slowdown)]
    pub max_slowdown: Option<f64>,
}

impl Gates for CostGates {}
impl Gates for SlowdownGates {}

impl CostGates {
    /// A verdict on the benchmark's first row for each gate that is set.
    pub fn judge(&self, benchmark: &Benchmark) -> Result<Vec<Check>> {
        self.judge_row(benchmark.rows.first().context("the benchmark has no row")?, benchmark)
    }

    /// Verdicts on every row that was measured.
    pub fn judge_all(&self, benchmark: &Benchmark) -> Result<Vec<Check>> {
        let mut checks = Vec::new();
        for row in benchmark.rows.iter().filter(|row| row.measurement.is_some()) {
            for mut check in self.judge_row(row, benchmark)? {
                check.message = format!("{}: {}", row.configuration.title(), check.message);
                checks.push(check);
            }
        }
        // A batch that was left out for being too slow could well have failed.
        let is_asked = self.max_latency_ms.or(self.max_p99_ms).or(self.max_memory_mb).is_some();
        for row in benchmark.rows.iter().filter(|row| is_asked && row.status == Status::Skipped) {
            let own = &row.configuration;
            let mut measured = benchmark.rows.iter().filter(|other| other.measurement.is_some());
            if measured.any(|other| {
                other.configuration.path == own.path && other.configuration.compute == own.compute
            }) {
                let message = format!(
                    "{}: it was skipped, so no gate could judge it: raise --time-limit",
                    own.title()
                );
                checks.push(Check::new("measured", false, message));
            }
        }
        Ok(checks)
    }

    fn judge_row(&self, row: &Row, benchmark: &Benchmark) -> Result<Vec<Check>> {
        let measured = (row.measurement.as_ref()).with_context(|| {
            format!("cannot measure: {}", row.reason.as_deref().unwrap_or_default())
        })?;
        let emulated = if benchmark.host.emulated { "emulated " } else { "" };
        let mut checks = Vec::new();
        for (gate, maximum, statistic, time) in [
            ("max-latency-ms", self.max_latency_ms, "median", measured.latency_ms.median),
            ("max-p99-ms", self.max_p99_ms, "p99", measured.latency_ms.p99),
        ] {
            let Some(maximum) = maximum else { continue };
            let figure = format!("{emulated}{statistic} latency {time:.3} ms");
            let mut check = at_most(gate, &figure, time, maximum);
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
        checks.extend(self.size.judge(row.footprint, measured.backend.arena_bytes)?);
        Ok(checks)
    }
}

impl SizeGates {
    /// A runtime's arena is what must fit, so it stands in for the activations where it is known.
    pub fn judge(&self, sizes: Option<Footprint>, arena_bytes: Option<u64>) -> Result<Vec<Check>> {
        let memory = match arena_bytes {
            Some(_) => ("arena", arena_bytes),
            None => ("activation memory", sizes.and_then(|sizes| sizes.activation_bytes)),
        };
        let mut checks = Vec::new();
        for (gate, maximum, (what, bytes)) in [
            (
                "max-model-kb",
                self.max_model_kb,
                ("model size", sizes.map(|sizes| sizes.file_bytes)),
            ),
            ("max-activation-kb", self.max_activation_kb, memory),
        ] {
            let Some(maximum) = maximum else { continue };
            let bytes = bytes.with_context(|| {
                format!(
                    "{gate} cannot be judged, since this model's {what} is not known: \
                     `boardcheck inspect` says why"
                )
            })?;
            let size = bytes as f64 / 1024.0;
            checks.push(at_most(
                gate,
                &format!("{what} {size:.1} KB ({bytes} bytes)"),
                size,
                maximum,
            ));
        }
        Ok(checks)
    }
}

impl SlowdownGates {
    /// A verdict on each configuration that A has measured.
    pub fn judge(&self, comparison: &BenchmarkComparison) -> Vec<Check> {
        const GATE: &str = "max-slowdown";
        let Some(maximum) = self.max_slowdown else { return Vec::new() };
        let judged = comparison.pairs.iter().map(|pair| {
            let mut check = at_most(GATE, "", pair.latency.ratio - 1.0, maximum);
            check.message = format!(
                "{}: {}; the limit is {:.1}% slower",
                pair.title(),
                pair.latency.describe(),
                maximum * 100.0
            );
            let distance = (pair.latency.ratio / (1.0 + maximum)).ln().abs();
            if pair.latency.noise.is_none_or(|noise| distance <= noise.ln_1p()) {
                check.message += ". These benchmarks cannot settle that: measure again on a quiet \
                                  machine";
            }
            check
        });
        let lost = comparison.only_in_a.iter().map(|title| {
            Check::new(GATE, false, format!("{title}: B has no measurement to hold against A's"))
        });
        judged.chain(lost).collect()
    }
}

/// A fraction, a percentage or a factor. Unlike a share of cases, it may be above 100%.
fn slowdown(text: &str) -> Result<f64, String> {
    let number = |text: &str| text.trim().parse::<f64>().ok();
    let fraction = match (text.strip_suffix('%'), text.strip_suffix('x')) {
        (Some(percentage), _) => number(percentage).map(|percentage| percentage / 100.0),
        (_, Some(factor)) => number(factor).map(|factor| factor - 1.0),
        // A bare 10 or 1.1 could mean either of those.
        _ => number(text).filter(|&fraction| fraction < 1.0),
    };
    (fraction.filter(|fraction| (0.0..f64::INFINITY).contains(fraction))).ok_or_else(|| {
        "give a fraction below 1, a percentage or a factor, such as 0.1, 10% or 1.1x".into()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slowdown_has_three_spellings() {
        for (text, expected) in [("0.25", 0.25), ("25%", 0.25), ("1.25x", 0.25), ("150 %", 1.5)] {
            assert_eq!(slowdown(text), Ok(expected));
        }
        for text in ["", "-1%", "0.5x", "nan", "inf", "fast"] {
            assert!(slowdown(text).is_err(), "{text}");
        }
    }
}
