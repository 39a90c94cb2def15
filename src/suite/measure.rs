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

/// The measurement of the model that `job` ran to give `record`.
pub fn plan(job: RunSpec, record: &Record) -> bench::BenchSpec {
    // A tree's time depends on its rows. Images would only add their decoding to the peak memory.
    let uses_data =
        matches!(record.header.data.kind, DataKind::Table | DataKind::Tensors | DataKind::Audio)
            && record.skipped.is_empty();
    let preprocess = job.model.preprocess.clone();
    let on_noise = plan_without_data(job.model);
    if uses_data {
        bench::BenchSpec { data: Some(job.data), preprocess, ..on_noise }
    } else {
        on_noise
    }
}

/// The measurement of a model on noise.
pub fn plan_without_data(model: ModelSpec) -> bench::BenchSpec {
    bench::BenchSpec {
        models: vec![model.path],
        compute: model.load.compute.to_vec(),
        threads: vec![model.load.threads.unwrap_or(1)],
        tasksets: Vec::new(),
        batches: vec![1],
        protocol: PROTOCOL,
        load: model.load.options(),
        data: None,
        preprocess: Default::default(),
    }
}
