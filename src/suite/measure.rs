//! How a suite measures a model for its gates on latency and memory.

use crate::bench;
use crate::dataset::DataKind;
use crate::options::Job;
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
    let uses_data = record.header.data.kind == DataKind::Table && record.skipped.is_empty();
    let (data, preprocess) = uses_data.then_some((job.data, job.model.preprocess)).unzip();
    bench::Plan {
        models: vec![job.model.path],
        compute: job.model.load.compute.to_vec(),
        threads: vec![job.model.load.threads.unwrap_or(1)],
        tasksets: Vec::new(),
        batches: vec![1],
        protocol: PROTOCOL,
        load: job.model.load,
        data,
        preprocess: preprocess.unwrap_or_default(),
    }
}
