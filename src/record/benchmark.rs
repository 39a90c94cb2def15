//! What `bench` stores: one row a configuration.

pub mod comparison;
mod noise;
mod steady;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

pub use self::noise::{LatencyChange, round_medians};
pub use self::steady::{SteadyFigures, SteadyLatency};
use super::Check;
use super::stored::{Document, Kind};
use crate::engine::memory::Footprint;
use crate::host::{Conditions, Host};
use crate::metrics::Latency;
use crate::target::runtime::{RuntimeFacts, RuntimeName};

pub const KIND: Kind = Kind { name: "benchmark", version: 1 };

/// A spreadsheet takes a cell that starts with one of these for a formula, unless a `'` comes first.
pub const FORMULA_STARTS: [char; 6] = ['=', '+', '-', '@', '\t', '\r'];

/// One sweep on one machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Benchmark {
    pub boardcheck_version: String,
    /// In RFC 3339's form.
    pub started: String,
    /// The release that was measured.
    pub tag: Option<String>,
    pub host: Host,
    pub protocol: Protocol,
    pub rows: Vec<Row>,
    /// A verdict for each gate and measured row.
    #[serde(default)]
    pub checks: Vec<Check>,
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
    pub compute: RuntimeName,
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
    /// Of the model, as in a run record. The first release did not store it.
    pub sha256: Option<String>,
    /// For one case. `None` if the file cannot be parsed.
    pub footprint: Option<Footprint>,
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
    /// It was measured, but its figures are not those of a runtime that works.
    WrongAnswers,
    /// The runtime refused the model, or the data does not fit it.
    Failed,
    Crashed,
    TimedOut,
    /// A smaller batch was too slow, or the model is in another runtime's format.
    Skipped,
}

/// The figures of one configuration. Times are in milliseconds, and a call runs one batch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    pub backend: RuntimeFacts,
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
    /// What loading and running the model added to that process's memory.
    pub model_memory_kb: Option<u64>,
    /// After the warm-up, and after the last round.
    pub before: Conditions,
    pub after: Conditions,
    /// How many times its own length other work on the machine made a call take, if that was tried.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub crowding: Option<f64>,
    /// Earlier releases did not look at them.
    pub answers: Option<Answers>,
    /// In running order. Empty without `--profile`.
    pub nodes: Vec<NodeProfile>,
    pub notes: Vec<String>,
}

/// What became of a runtime's answers. Each of its inferences is a call here, counted from 1.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Answers {
    pub calls: usize,
    /// How many calls got another answer than the first for their input, and the earliest of them.
    pub changed: usize,
    pub first_changed: Option<usize>,
    /// How many first answers the exact engine judged, and the calls whose answers it found wrong.
    pub held_to_engine: usize,
    pub unlike_engine: Vec<usize>,
}

/// One node's time in an inference.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeProfile {
    pub name: String,
    pub operator: String,
    /// Earlier releases have none.
    pub median_ms: Option<f64>,
    pub mean_ms: f64,
    pub min_ms: f64,
    pub max_ms: f64,
    /// Of all nodes' time, from 0 to 1.
    pub share: f64,
}

impl NodeProfile {
    pub fn usual_ms(&self) -> f64 {
        self.median_ms.unwrap_or(self.mean_ms)
    }
}

impl Benchmark {
    /// A benchmark whose figures can be trusted to be times.
    pub fn parse(document: &Document) -> Result<Self> {
        let benchmark: Self = document.parse(KIND)?;
        let is_sound = |measured: &Measurement| {
            let mut times = measured.samples_ms.iter().chain([&measured.latency_ms.median]);
            measured.number > 0 && times.all(|&time| time >= 0.0)
        };
        ensure!(
            benchmark.rows.iter().flat_map(|row| &row.measurement).all(is_sound),
            "{} is a damaged benchmark: it has a negative time or an empty round",
            document.path().display()
        );
        Ok(benchmark)
    }

    /// The rows that were not skipped.
    pub fn tried(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(|row| row.status != Status::Skipped)
    }

    /// Whether the row's runtime was tried on its model, and not skipped for the model's format.
    pub fn has_tried(&self, Row { configuration: own, .. }: &Row) -> bool {
        let mut tried = self.tried().map(|row| &row.configuration);
        tried.any(|other| other.path == own.path && other.compute == own.compute)
    }

    /// The runtime behind `compute`, by the name that it gave itself if it ran any model.
    pub fn runtime_name<'a>(&'a self, compute: &RuntimeName) -> &'a str {
        let mut own = self.rows.iter().filter(|row| row.configuration.compute == *compute);
        let measured = own.find_map(|row| row.measurement.as_ref());
        measured.map_or(compute.runtime(), |measured| &measured.backend.name)
    }
}

impl Configuration {
    /// The configuration in a few words.
    pub fn title(&self) -> String {
        format!("{} on {}{}", self.model, self.compute, self.settings())
    }

    /// The end of the title, from its first comma.
    pub fn settings(&self) -> String {
        let Self { threads, taskset, batch, .. } = self;
        let taskset = taskset.as_ref().map(|mask| format!(", taskset {mask}")).unwrap_or_default();
        format!("{taskset}, threads {threads}, batch {batch}")
    }
}

impl Row {
    /// Whether the configuration was tried, and gave no figures.
    pub fn has_failed(&self) -> bool {
        matches!(self.status, Status::Failed | Status::Crashed | Status::TimedOut)
    }

    /// The median time of a call, divided among its rows.
    pub fn per_row_ms(&self) -> Option<f64> {
        Some(self.measurement.as_ref()?.latency_ms.median / self.configuration.batch as f64)
    }
}

impl Measurement {
    /// The failed check, if an answer was wrong.
    pub fn wrong_answers(&self) -> Option<Check> {
        let Answers { calls, changed, first_changed, held_to_engine, unlike_engine } =
            self.answers.as_ref()?;
        let repeats = first_changed.map(|first| {
            format!(
                "not repeatable: the same input got another answer in {changed} of {calls} calls, \
             first at call {first}"
            )
        });
        let wrong = unlike_engine.len();
        let exact = unlike_engine.first().map(|first| format!(
            "wrong answers: {wrong} of {held_to_engine} inputs got an answer far from the exact \
             engine's, first at call {first}"
        ));
        let message = repeats.into_iter().chain(exact).reduce(|one, other| one + "; " + &other)?;
        Some(Check::none_allowed("answers", wrong.max(*changed), message))
    }

    /// The runtime with its version, and whatever else of it can change a time.
    pub fn runtime(&self) -> String {
        let RuntimeFacts { kernels, library_sha256, .. } = &self.backend;
        let details = [
            Some(self.backend.title()),
            kernels.as_ref().map(|kernels| format!("{kernels} kernels")),
            library_sha256.as_ref().map(|hash| format!("delegate {hash:.8}")),
            self.backend.compiled.as_ref().map(|step| step.label()),
            self.options(),
        ];
        details.into_iter().flatten().join(", ")
    }

    /// What `--compute-option` and `--env` gave, if anything.
    pub fn options(&self) -> Option<String> {
        let options = self.backend.options.iter().chain(&self.backend.env);
        let mut options = options.map(|(key, value)| format!("{key}={value}"));
        Some(options.join(" ")).filter(|options| !options.is_empty())
    }
}
