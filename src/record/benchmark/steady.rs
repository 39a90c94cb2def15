//! The figures of several processes in one, as a baseline holds them from night to night.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::noise::{median, round_medians, spread};
use super::{Benchmark, LatencyChange, Measurement};

/// What a model costs on one kind of machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SteadyFigures {
    pub cpu: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub emulated: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub latency: Option<SteadyLatency>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peak_memory_kb: Option<u64>,
}

/// A latency, with what is known of its noise.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SteadyLatency {
    /// Of the medians of all rounds.
    pub median_ms: f64,
    /// The standard deviation of their logarithms.
    pub spread: f64,
    /// The highest [`Measurement::crowding`].
    pub crowding: f64,
}

impl SteadyFigures {
    /// Takes benchmarks of one configuration on one machine. A figure that they lack is `None`.
    pub fn of(benchmarks: &[Benchmark]) -> Option<Self> {
        let host = &benchmarks.first()?.host;
        let rows = benchmarks.iter().flat_map(|benchmark| &benchmark.rows);
        let measured = rows.flat_map(|row| &row.measurement).collect_vec();
        let peaks = measured.iter().filter_map(|one| Some(one.vmhwm_kb? as f64)).collect_vec();
        Some(Self {
            cpu: host.cpu.clone(),
            emulated: host.emulated,
            latency: SteadyLatency::of(&measured),
            peak_memory_kb: median(&peaks).map(|kb| kb as u64).filter(|&kb| kb > 0),
        })
    }

    /// Figures are compared only where this is the same.
    pub fn machine(&self) -> String {
        format!("{}{}", if self.emulated { "emulated " } else { "" }, self.cpu)
    }

    pub fn median_ms(&self) -> Option<f64> {
        Some(self.latency?.median_ms)
    }

    pub fn memory_mb(&self) -> Option<f64> {
        Some(self.peak_memory_kb? as f64 / 1024.0)
    }
}

impl SteadyLatency {
    fn of(measured: &[&Measurement]) -> Option<Self> {
        let rounds = measured.iter().flat_map(|one| round_medians(&one.samples_ms, one.number));
        let rounds = rounds.collect_vec();
        let crowding = measured.iter().filter_map(|one| one.crowding).fold(1.0, f64::max);
        let short = |value: f64| format!("{value:.3e}").parse().ok();
        Some(Self {
            median_ms: short(median(&rounds).filter(|&time| time > 0.0)?)?,
            spread: (spread(&rounds, 1)? * 1e3).round() / 1e3,
            crowding: (crowding * 10.0).round() / 10.0,
        })
    }

    /// The change from `before`, had this one's calls taken `1 / stretch` of their time.
    pub fn since(&self, before: &Self, stretch: f64) -> LatencyChange {
        let ratio = self.median_ms / stretch / before.median_ms;
        LatencyChange::new(ratio, Some(before.spread), Some(self.spread))
    }
}
