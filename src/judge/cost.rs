//! The gates on size, memory and latency.

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::verdicts::{Gates, about, at_most, unjudged};
use crate::engine::memory::Footprint;
use crate::record::Check;
use crate::record::benchmark::comparison::BenchmarkComparison;
use crate::record::benchmark::{Benchmark, Measurement, Row, Status};
use crate::values::positive;

pub(super) const NO_TIME: &str = "the latency is not known, since the runtime gave 0 as its time: have the \
    worker time each inference with a finer clock";
pub(super) const NO_MEMORY: &str = "the peak memory is not known: a worker must report the memory of the \
    process that runs the model, as docs/worker-protocol.md describes, and any other runtime needs \
    /proc. Or leave this gate out";
/// A measured memory moves by some pages from run to run.
const MIN_MEMORY_KB: f64 = 256.0;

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
    /// The verdicts on the benchmark's first row: its wrong answers, and each gate that is set.
    pub fn judge(&self, benchmark: &Benchmark) -> Result<Vec<Check>> {
        let row = benchmark.rows.first().context("the benchmark has no row")?;
        let reason = || format!("cannot measure: {}", row.reason.as_deref().unwrap_or_default());
        Ok(self.judge_row(row, row.measurement.as_ref().with_context(reason)?, benchmark))
    }

    /// The verdicts on every row.
    pub fn judge_all(&self, benchmark: &Benchmark) -> Vec<Check> {
        let is_asked = self.max_latency_ms.or(self.max_p99_ms).or(self.max_memory_mb).is_some();
        let of_row = |row: &Row| {
            let checks = match &row.measurement {
                Some(measured) => self.judge_row(row, measured, benchmark),
                // A batch that was left out for being too slow could well have failed.
                None if is_asked && row.status == Status::Skipped && benchmark.has_tried(row) => {
                    let message = "it was skipped, so no gate could judge it: raise --time-limit";
                    vec![Check::new("measured", false, message.into())]
                }
                None => Vec::new(),
            };
            about(row.configuration.title(), checks)
        };
        benchmark.rows.iter().flat_map(of_row).collect()
    }

    fn judge_row(&self, row: &Row, measured: &Measurement, benchmark: &Benchmark) -> Vec<Check> {
        let emulated = if benchmark.host.emulated { "emulated " } else { "" };
        let mut checks = Vec::from_iter(measured.wrong_answers());
        for (gate, maximum, statistic, time) in [
            ("max-latency-ms", self.max_latency_ms, "median", measured.latency_ms.median),
            ("max-p99-ms", self.max_p99_ms, "p99", measured.latency_ms.p99),
        ] {
            let Some(maximum) = maximum else { continue };
            let figure = format!("{emulated}{statistic} latency {time:.3} ms");
            let mut check = at_most(gate, &figure, time, maximum);
            if time == 0.0 {
                check = unjudged(gate, maximum, NO_TIME);
            } else if !check.passed && !row.warnings.is_empty() {
                check.message += &format!(" ({})", row.warnings.join("; "));
            }
            checks.push(check);
        }
        if let Some(maximum) = self.max_memory_mb {
            const GATE: &str = "max-memory-mb";
            let peak = measured.vmhwm_kb.filter(|&kb| kb > 0).map(|kb| kb as f64 / 1024.0);
            let judge =
                |peak| at_most(GATE, &format!("{emulated}peak memory {peak:.3} MB"), peak, maximum);
            checks.push(peak.map_or_else(|| unjudged(GATE, maximum, NO_MEMORY), judge));
        }
        checks.extend(self.size.checks(row.footprint, measured.backend.arena_bytes));
        checks
    }
}

impl SizeGates {
    /// Like [`Self::checks`], but a size that is not known is an error.
    pub fn judge(&self, sizes: Option<Footprint>, arena_bytes: Option<u64>) -> Result<Vec<Check>> {
        let checks = self.checks(sizes, arena_bytes);
        match checks.iter().find(|check| check.value.is_none()) {
            Some(check) => bail!("{} cannot be judged, since {}", check.name, check.message),
            None => Ok(checks),
        }
    }

    /// A runtime's arena is what must fit, so it stands in for the activations where it is known.
    fn checks(&self, sizes: Option<Footprint>, arena_bytes: Option<u64>) -> Vec<Check> {
        let memory = if arena_bytes.is_some() { "arena" } else { "activation memory" };
        let memory_bytes = arena_bytes.or(sizes.and_then(|sizes| sizes.activation_bytes));
        let gates = [
            ("max-model-kb", self.max_model_kb, "model size", sizes.map(|sizes| sizes.file_bytes)),
            ("max-activation-kb", self.max_activation_kb, memory, memory_bytes),
        ];
        let checks = gates.map(|(gate, maximum, what, bytes)| {
            let Some(bytes) = bytes else {
                let reason =
                    format!("this model's {what} is not known: `boardcheck inspect` says why");
                return Some(unjudged(gate, maximum?, &reason));
            };
            let size = bytes as f64 / 1024.0;
            Some(at_most(gate, &format!("{what} {size:.1} KB ({bytes} bytes)"), size, maximum?))
        });
        checks.into_iter().flatten().collect()
    }
}

impl SlowdownGates {
    /// The wrong answers of A and of B, and a verdict on each configuration that A has measured.
    pub fn judge(&self, sides: [&Benchmark; 2], comparison: &BenchmarkComparison) -> Vec<Check> {
        const GATE: &str = "max-slowdown";
        let mut checks = Vec::new();
        for (letter, side) in ["A", "B"].into_iter().zip(sides) {
            checks.extend(about(format!("in {letter}"), CostGates::default().judge_all(side)));
        }
        let Some(maximum) = self.max_slowdown else { return checks };
        for pair in &comparison.pairs {
            let (title, change, limit) = (pair.title(), pair.latency.describe(), maximum * 100.0);
            let mut message = format!("{title}: {change}; the limit is {limit:.1}% slower");
            let distance = (pair.latency.ratio / (1.0 + maximum)).ln().abs();
            if pair.latency.noise.is_none_or(|noise| distance <= noise.ln_1p()) {
                message +=
                    ". These benchmarks cannot settle that: measure again on a quiet machine";
            }
            checks.push(Check { message, ..at_most(GATE, "", pair.latency.ratio - 1.0, maximum) });
        }
        checks.extend(comparison.only_in_a.iter().map(|title| {
            Check::new(GATE, false, format!("{title}: B has no measurement to hold against A's"))
        }));
        checks
    }
}

/// Whether two measurements of memory differ by more than some pages, and than this `share`.
pub fn memory_differs(before_kb: f64, after_kb: f64, share: f64) -> bool {
    (after_kb - before_kb).abs() > (before_kb * share).max(MIN_MEMORY_KB)
}

/// A fraction, a percentage or a factor. Unlike a share of cases, it may be above 100%.
pub(super) fn slowdown(text: &str) -> Result<f64, String> {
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
