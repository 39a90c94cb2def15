//! How a suite measures a model for its gates on latency and memory.

use crate::bench;
use crate::dataset::DataKind;
use crate::options::{Job, ModelOptions};
use crate::record::Record;
use crate::record::benchmark::Protocol;

const PROTOCOL: Protocol = Protocol {
    warm_up: 3,
    repeat: 5,
    number: None,
    time_limit: 30.0,
    timeout: 330.0,
    profile: false,
};

/// The measurement of the model that `job` ran to give `record`.
pub fn plan(job: Job, record: &Record) -> bench::Plan {
    // A tree's time depends on its rows. Images would only add their decoding to the peak memory.
    let uses_data =
        matches!(record.header.data.kind, DataKind::Table | DataKind::Tensors | DataKind::Audio)
            && record.skipped.is_empty();
    let preprocess = job.model.preprocess.clone();
    let on_noise = plan_without_data(job.model);
    if uses_data { bench::Plan { data: Some(job.data), preprocess, ..on_noise } } else { on_noise }
}

/// The measurement of a model on noise.
pub fn plan_without_data(model: ModelOptions) -> bench::Plan {
    bench::Plan {
        models: vec![model.path],
        compute: model.load.compute.to_vec(),
        threads: vec![model.load.threads.unwrap_or(1)],
        tasksets: Vec::new(),
        batches: vec![1],
        protocol: PROTOCOL,
        load: model.load,
        data: None,
        preprocess: Default::default(),
    }
}
