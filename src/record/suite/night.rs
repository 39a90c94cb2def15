//! A suite's results as `check --json` writes them and `report` reads them.

use std::time::SystemTime;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{Change, Costs, Counts, KIND, SinceAccepted, Trial, TrialOutcome};
use crate::host::Host;
use crate::record::benchmark::LatencyChange;
use crate::record::stored::Document;
use crate::record::{Check, Field, Hash, Record, Storable, messages};
use crate::target::runtime::RuntimeFacts;

/// One `check`. It is written with each run's whole summary, and read with a [`Digest`] of it, so
/// that a year of nights stays small.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Night<Summary = Digest> {
    pub passed: bool,
    pub suite: String,
    pub tag: Option<String>,
    /// In RFC 3339's form. The first files lack it.
    pub started: Option<String>,
    pub boardcheck_version: String,
    pub boardcheck_build: Option<String>,
    pub error: Option<String>,
    #[serde(skip_deserializing)]
    pub counts: Counts,
    pub tests: Vec<StoredTrial<Summary>>,
}

/// One trial.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredTrial<Summary = Digest> {
    #[serde(flatten)]
    pub outcome: TrialOutcome,
    #[serde(flatten)]
    pub setup: TrialSetup,
    pub change: Option<Change>,
    #[serde(skip_deserializing)]
    pub since_accepted: Option<SinceAccepted>,
    pub costs_before: Costs,
    pub costs: Costs,
    /// As a fraction: the change in the median that the times' spread, or other work, explains.
    pub latency_noise: Option<f64>,
    /// The last that a soak saw.
    pub soak_memory_kb: Option<u64>,
    pub checks: Vec<Check>,
    pub summary: Option<Summary>,
    pub accepted: Vec<String>,
    pub seconds: f64,
}

/// What a history follows of a run's summary.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Digest {
    pub top1_accuracy: Option<f64>,
}

/// What ran, as far as the trial came.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TrialSetup {
    pub model: Option<Model>,
    pub data: Option<Data>,
    pub runtime: Option<RuntimeFacts>,
    pub threads: Option<usize>,
    pub host: Option<Host>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Model {
    pub name: String,
    pub sha256: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Data {
    /// Those that ran.
    pub cases: usize,
    /// Of the stored bytes of each of them.
    pub cases_hash: Hash,
    pub labels_hash: Option<Hash>,
    pub preprocessing: String,
}

impl TrialSetup {
    pub fn of(trial: &Trial) -> Self {
        let header = trial.record.as_ref().map(|record| &record.header);
        let row = trial.benchmark.as_ref().and_then(|benchmark| benchmark.rows.first());
        let of_run = header.map(|header| (header.model.name(), &header.model.sha256));
        let of_row = row.and_then(|row| Some((&*row.configuration.model, row.sha256.as_ref()?)));
        let host = (header.map(|header| &header.host))
            .or(trial.benchmark.as_ref().map(|benchmark| &benchmark.host))
            .or(trial.verification.as_ref().map(|verification| &verification.host));
        let runtime = (header.map(|header| &header.backend))
            .or(trial.measurement().map(|measured| &measured.backend))
            .or_else(|| trial.verification.as_ref()?.backend.as_ref());
        Self {
            model: (of_run.or(of_row))
                .map(|(name, hash)| Model { name: name.into(), sha256: hash.clone() }),
            data: trial.record.as_ref().map(Data::of),
            runtime: runtime.cloned(),
            threads: (header.map(|header| header.settings.threads))
                .or(row.map(|row| row.configuration.threads)),
            host: host.cloned(),
        }
    }
}

impl Data {
    fn of(Record { header, cases, .. }: &Record) -> Self {
        Self {
            cases: cases.len(),
            cases_hash: Hash::of_numbers(cases.iter().map(|case| case.source_hash.0)),
            labels_hash: header.data.labels,
            preprocessing: header.preprocessing.to_string(),
        }
    }
}

impl Trial {
    /// See [`StoredTrial::latency_noise`].
    pub fn latency_noise(&self) -> Option<f64> {
        let change = match self.measurement() {
            Some(measured) => LatencyChange::between(measured, measured),
            None => {
                let times = Vec::from_iter(self.record.as_ref()?.cases.iter().map(|it| it.time_ms));
                LatencyChange::of_samples([(&times, 1); 2])
            }
        };
        let crowding = self.measurement().and_then(|measured| measured.crowding).unwrap_or(1.0);
        Some(change?.noise?.max(crowding - 1.0))
    }
}

impl Night {
    /// Gives the night, and when it began if the file tells.
    pub fn parse(document: &Document) -> Result<(Option<SystemTime>, Self)> {
        let mut night: Self = document.parse(KIND)?;
        night.tests.iter_mut().for_each(|entry| entry.outcome.complete(&entry.checks));
        let outcomes = night.tests.iter().map(|entry| &entry.outcome);
        night.counts = Counts::of(outcomes, night.error.is_some());
        let started = night.started.as_deref().map(humantime::parse_rfc3339).transpose();
        let started = started.with_context(|| {
            let path = document.path().display();
            format!("{path} is damaged: 'started' must be a time such as 2027-01-31T02:00:00Z")
        })?;
        Ok((started, night))
    }
}

impl Storable for Night {
    fn fields(&mut self) -> impl Iterator<Item = Field<'_>> {
        let of_entries =
            self.tests.iter_mut().flat_map(|StoredTrial { outcome, checks, .. }| {
                let TrialOutcome { backend, error, reason, retries, .. } = outcome;
                let told = messages(retries.iter_mut().chain(error).chain(reason));
                told.chain([Field::Name(backend)]).chain(checks.fields())
            });
        of_entries.chain(messages(&mut self.error))
    }
}
