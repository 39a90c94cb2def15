//! How a suite measures a model for its gates on latency and memory.

use crate::dataset::DataKind;
use crate::jobs::bench;
use crate::record::Record;
use crate::record::benchmark::Protocol;
use crate::spec::{ModelSpec, RunSpec};

const PROTOCOL: Protocol = Protocol {
    warm_up: 3,
    repeat: 5,
    number: None,
    time_limit: 30.0,
    timeout: 330.0,
    profile: false,
};

/// The measurement of the model of `job`, which gave `record` if it has data.
pub fn spec(job: RunSpec, record: Option<&Record>) -> bench::BenchSpec {
    // A tree's time depends on its rows. Images would only add their decoding to the peak memory.
    let uses_data = record.is_some_and(|record| {
        matches!(record.header.data.kind, DataKind::Table | DataKind::Tensors | DataKind::Audio)
            && record.skipped.is_empty()
    });
    let ModelSpec { path, load, preprocess, .. } = job.model;
    bench::BenchSpec {
        models: vec![path],
        compute: load.compute.clone(),
        threads: vec![load.threads.unwrap_or(1)],
        tasksets: Vec::new(),
        batches: vec![1],
        protocol: PROTOCOL,
        load: load.options(),
        data: uses_data.then_some(job.data),
        preprocess: if uses_data { preprocess } else { Default::default() },
    }
}
