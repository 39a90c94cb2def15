//! A model's figures before and after a change: its answers, and what it takes.

use serde::{Deserialize, Serialize};

use crate::metrics::share;
use crate::record::benchmark::Benchmark;
use crate::record::comparison::Accuracy;
use crate::record::{Header, Record};

/// The cases that a run shares with its reference or the accepted answers, and what became of them.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Change {
    pub cases: usize,
    pub changed: usize,
    pub accuracy_before: Option<f64>,
    pub accuracy_after: Option<f64>,
    pub broken: Option<usize>,
    pub fixed: Option<usize>,
    /// What those four come from. Absent without ground truth.
    #[serde(skip)]
    pub accuracy: Option<Accuracy>,
}

impl Change {
    pub fn new(cases: usize, changed: usize, accuracy: Option<Accuracy>) -> Self {
        Self {
            cases,
            changed,
            accuracy_before: accuracy.and_then(|both| share(both.a_correct, cases)),
            accuracy_after: accuracy.and_then(|both| share(both.b_correct, cases)),
            broken: accuracy.map(|both| both.lost),
            fixed: accuracy.map(|both| both.gained),
            accuracy,
        }
    }

    /// From the baseline or the validation file to the run.
    pub fn since_accepted(record: &Record) -> Self {
        let known = || record.cases.iter().filter(|case| case.predicted_before().is_some());
        let accuracy = record.has_labels().then(|| Accuracy::since_accepted(&record.cases));
        Self::new(known().count(), known().filter(|case| case.has_changed()).count(), accuracy)
    }
}

/// What a model takes, as far as that is known.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Costs {
    pub model_bytes: Option<u64>,
    /// A runtime's arena is what must fit, so it stands in for the activations.
    pub activation_bytes: Option<u64>,
    pub memory_mb: Option<f64>,
    pub median_ms: Option<f64>,
    pub p99_ms: Option<f64>,
    pub emulated: bool,
}

impl Costs {
    pub fn sizes_in(Header { model, backend, .. }: &Header) -> Self {
        let activation_bytes = backend.arena_bytes.or(model.activation_bytes);
        Self { model_bytes: model.bytes, activation_bytes, ..Self::default() }
    }

    pub fn of_run(header: &Header, median_ms: Option<f64>) -> Self {
        Self { median_ms, emulated: header.host.emulated, ..Self::sizes_in(header) }
    }

    pub fn of_record(record: &Record) -> Self {
        Self::of_run(&record.header, record.latency().map(|latency| latency.median))
    }

    pub fn of_benchmark(Benchmark { rows, host, .. }: &Benchmark) -> Option<Self> {
        let (footprint, measured) = (rows.first()?.footprint, rows[0].measurement.as_ref()?);
        let activations = footprint.and_then(|sizes| sizes.activation_bytes);
        Some(Self {
            model_bytes: footprint.map(|sizes| sizes.file_bytes),
            activation_bytes: measured.backend.arena_bytes.or(activations),
            memory_mb: measured.vmhwm_kb.map(|peak| peak as f64 / 1024.0),
            median_ms: Some(measured.latency_ms.median),
            p99_ms: Some(measured.latency_ms.p99),
            emulated: host.emulated,
        })
    }

    /// Whether the times are a benchmark's, and not those of a run's cases.
    pub fn is_benchmarked(&self) -> bool {
        self.p99_ms.is_some()
    }
}
