//! What `bench` stores: one row a configuration.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::stored::Kind;
use crate::backend::{Compute, Runtime};
use crate::host::{Conditions, Host};
use crate::metrics::Latency;

pub const KIND: Kind = Kind { name: "benchmark", version: 1 };

/// A spreadsheet takes a cell that starts with one of these for a formula, unless a `'` comes first.
pub const FORMULA_STARTS: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

/// One sweep on one machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Benchmark {
    pub boardcheck_version: String,
    /// In RFC 3339's form.
    pub started: String,
    pub host: Host,
    pub protocol: Protocol,
    pub rows: Vec<Row>,
}

/// How each configuration is measured.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Protocol {
    /// Untimed calls after the first inference.
    pub warm_up: usize,
    /// Rounds.
    pub repeat: usize,
    /// Calls in a round. By default, as many as take about a tenth of a second.
    pub number: Option<usize>,
    /// After this many seconds a configuration stops early, and larger batches are skipped.
    pub time_limit: f64,
    /// After this many seconds a configuration's process is killed.
    pub timeout: f64,
    pub profile: bool,
}

/// One point of a sweep.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Configuration {
    /// The file's name, with as much of its extension and path as tells it from the others.
    pub model: String,
    pub path: PathBuf,
    pub compute: Compute,
    pub threads: usize,
    /// The cores that it may use, as a hexadecimal mask.
    pub taskset: Option<String>,
    /// Rows in one call.
    pub batch: usize,
}

/// A configuration and what became of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    #[serde(flatten)]
    pub configuration: Configuration,
    pub status: Status,
    /// Why there is no measurement.
    pub reason: Option<String>,
    pub measurement: Option<Measurement>,
    /// The median time of a call with one row, in the same configuration otherwise.
    pub one_at_a_time_ms: Option<f64>,
    /// Reasons to doubt the figures.
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Status {
    Ok,
    /// The backend refused the model, or the data does not fit it.
    Failed,
    Crashed,
    TimedOut,
    Skipped,
}

/// The figures of one configuration. Times are in milliseconds, and a call runs one batch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    pub backend: Runtime,
    /// The type in which most of the arithmetic is done.
    pub data_type: String,
    /// Reading the file, preparing the model and opening a session.
    pub load_ms: f64,
    pub first_inference_ms: f64,
    /// More than 1 where the model's own batch size is fixed and smaller.
    pub inferences_per_call: usize,
    /// Calls in a round.
    pub number: usize,
    /// Every timed call, round after round.
    pub samples_ms: Vec<f64>,
    pub latency_ms: Latency,
    pub past_time_limit: bool,
    /// The process's peak resident memory.
    pub vmhwm_kb: Option<u64>,
    /// After the warm-up, and after the last round.
    pub before: Conditions,
    pub after: Conditions,
    /// In running order. Empty without `--profile`.
    pub nodes: Vec<NodeProfile>,
    pub notes: Vec<String>,
}

/// One node's time in an inference.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeProfile {
    pub name: String,
    pub operator: String,
    pub mean_ms: f64,
    pub min_ms: f64,
    pub max_ms: f64,
    /// Of all nodes' time, from 0 to 1.
    pub share: f64,
}

impl Row {
    /// The median time of a call, divided among its rows.
    pub fn per_row_ms(&self) -> Option<f64> {
        Some(self.measurement.as_ref()?.latency_ms.median / self.configuration.batch as f64)
    }
}
