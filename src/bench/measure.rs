//! Measures one configuration in the current process.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::{cores, inputs};
use crate::backend::{self, LoadOptions, Session};
use crate::dataset::DataOptions;
use crate::engine::{self, NodeTime, Workload};
use crate::host::Conditions;
use crate::metrics::Latency;
use crate::model::ModelFile;
use crate::preprocess::PreprocessOptions;
use crate::record::benchmark::{Configuration, Measurement, NodeProfile, Protocol};
use crate::tensor::{ElementType, Tensor};

/// The length of a round, and the most calls in it, unless the user gives their number.
const ROUND_MS: f64 = 100.0;
const MAX_CALLS: usize = 200;
/// Inferences that a profile is taken over.
const PROFILED: usize = 20;

/// What one process is asked to measure.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    pub configuration: Configuration,
    pub protocol: Protocol,
    pub load: LoadOptions,
    pub data: Option<DataOptions>,
    pub preprocess: PreprocessOptions,
}

/// Does `task`. It pins the process and reads its peak memory, so nothing else should have run in it.
pub fn measure(task: &Task) -> Result<Measurement> {
    let Task { configuration, protocol, .. } = task;
    if let Some(mask) = &configuration.taskset {
        cores::pin(mask)?;
    }
    let cores = cores::allowed()?;
    let mut options = LoadOptions {
        compute: configuration.compute.clone().into(),
        threads: Some(configuration.threads),
        ..task.load.clone()
    };
    options.tensors.batch = Some(configuration.batch);

    let loading = Instant::now();
    let model =
        backend::load(&backend::read_model(&configuration.path, &options.compute)?, &options)?;
    let mut session = model.session()?;
    let load_ms = milliseconds(loading.elapsed());

    let info = model.info();
    let inputs = match &task.data {
        Some(data) => {
            let tensors = inputs::from_data(data, &task.preprocess, info, configuration.batch)?;
            tensors.into_iter().map(|tensor| vec![tensor]).collect()
        }
        None => vec![info.inputs.iter().map(inputs::noise).collect::<Vec<_>>()],
    };
    let inferences_per_call = configuration.batch.div_ceil(info.batch);
    let mut time = |inferences: usize| -> Result<f64> {
        let times =
            inputs.iter().cycle().take(inferences).map(|input| Ok(session.infer(input)?.time));
        times.sum::<Result<_>>().map(milliseconds)
    };

    let measuring = Instant::now();
    let in_time = || measuring.elapsed().as_secs_f64() <= protocol.time_limit;
    let first_inference_ms = time(1)?;
    let mut call_ms = first_inference_ms * inferences_per_call as f64;
    for _ in 0..protocol.warm_up {
        // A call that would pass the limit is better spent on a sample.
        if measuring.elapsed().as_secs_f64() + call_ms / 1e3 > protocol.time_limit {
            break;
        }
        call_ms = time(inferences_per_call)?;
    }
    let number = protocol.number.unwrap_or(((ROUND_MS / call_ms) as usize).clamp(1, MAX_CALLS));
    let before = Conditions::of(&cores);
    let calls =
        (0..protocol.repeat.saturating_mul(number)).take_while(|&call| call == 0 || in_time());
    let samples_ms = calls.map(|_| time(inferences_per_call)).collect::<Result<Vec<_>>>()?;
    let (past_time_limit, after, vmhwm_kb) =
        (!in_time(), Conditions::of(&cores), session.peak_memory_kb());

    let mut notes = info.notes.clone();
    if info.batch != configuration.batch {
        notes.push(format!(
            "the model takes batches of {}, so a larger batch runs as several inferences and a \
             smaller one is filled up",
            info.batch
        ));
    }
    let workload = ModelFile::read(&configuration.path)
        .and_then(|file| engine::workload(&file, &task.load.tensors));
    let profiled = if protocol.profile { samples_ms.len().min(PROFILED) } else { 0 };
    Ok(Measurement {
        backend: model.runtime().clone(),
        data_type: data_type(info.input().element_type, workload.ok()).to_string(),
        load_ms,
        first_inference_ms,
        inferences_per_call,
        number,
        latency_ms: Latency::of(samples_ms.iter().copied()).context("no call was timed")?,
        samples_ms,
        past_time_limit,
        vmhwm_kb,
        before,
        after,
        nodes: profile(&mut *session, &inputs, profiled)?,
        notes,
    })
}

fn milliseconds(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e6
}

/// The type of most of the arithmetic, which a model may convert its `input` to.
fn data_type(input: ElementType, workload: Option<Workload>) -> ElementType {
    use ElementType::{Float32, Float64, Int8, Uint8};
    let Some(work) = workload.filter(|work| work.multiply_accumulates > 0) else { return input };
    match (work.integer_multiply_accumulates > work.multiply_accumulates / 2, input) {
        (true, Uint8) | (false, Float64) => input,
        (true, _) => Int8,
        (false, _) => Float32,
    }
}

fn profile(
    session: &mut dyn Session,
    inputs: &[Vec<Tensor>],
    inferences: usize,
) -> Result<Vec<NodeProfile>> {
    let runs = inputs.iter().cycle().take(inferences).map(|input| session.profile(input));
    let runs = runs.collect::<Result<Vec<_>>>()?;
    let total_ms =
        milliseconds(runs.iter().flatten().map(|node| node.time).sum()) / inferences as f64;
    let summarize = |(index, node): (usize, &NodeTime)| {
        let times = Latency::of(
            runs.iter().filter_map(|run| run.get(index)).map(|node| milliseconds(node.time)),
        )?;
        Some(NodeProfile {
            name: node.name.clone(),
            operator: node.operator.clone(),
            mean_ms: times.mean,
            min_ms: times.min,
            max_ms: times.max,
            share: if total_ms > 0.0 { times.mean / total_ms } else { 0.0 },
        })
    };
    Ok(runs.first().into_iter().flatten().enumerate().filter_map(summarize).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_data_type_is_that_of_the_arithmetic() {
        use ElementType::{Float32, Int8, Int64, Uint8};
        for (input, integer, all, expected) in [
            (Float32, 9, 10, Int8),
            (Float32, 1, 10, Float32),
            (Uint8, 10, 10, Uint8),
            (Uint8, 0, 10, Float32),
            (Int64, 0, 0, Int64),
        ] {
            let workload = Workload {
                multiply_accumulates: all,
                integer_multiply_accumulates: integer,
                ..Workload::default()
            };
            assert_eq!(data_type(input, Some(workload)), expected);
        }
    }
}
