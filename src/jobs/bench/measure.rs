//! Measures one configuration in the current process.

use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result};
use serde::{Deserialize, Serialize};

use super::answers::AnswerChecker;
use super::inputs::BenchInputs;
use super::{BenchSpec, cores, crowding};
use crate::engine::{self, Engine, NodeTime, Workload};
use crate::host::{Conditions, PrivateMemory};
use crate::kernels;
use crate::metrics::Latency;
use crate::model::ModelFile;
use crate::record::benchmark::{Configuration, Measurement, NodeProfile, Status};
use crate::resolve::Feed;
use crate::target::runtime::{self, PROFILED, WorkerFault};
use crate::tensor::ElementType;

/// The length of a round, and the most calls in it, unless the user gives their number.
const ROUND_MS: f64 = 100.0;
const MAX_CALLS: usize = 200;

/// Why a configuration has no measurement.
#[derive(Debug, Serialize, Deserialize)]
pub enum Unmeasured {
    /// The runtime would not load the model, as when it is in another's format.
    Refused(String),
    Other(Status, String),
}

impl From<Error> for Unmeasured {
    fn from(error: Error) -> Self {
        Self::Other(Status::Failed, format!("{error:#}"))
    }
}

/// It pins the process and reads its peak memory, so nothing else should have run in it.
/// `spec.load` has the configuration's runtime, threads and batch size.
pub fn measure(spec: &BenchSpec, configuration: &Configuration) -> Result<Measurement, Unmeasured> {
    let (protocol, options) = (&spec.protocol, &spec.load);
    if let Some(mask) = &configuration.taskset {
        cores::pin(mask)?;
    }
    let cores = cores::allowed()?;

    if configuration.compute.is_engine() {
        // Timing the kernels on these cores is no part of loading a model.
        kernels::choice();
    }
    let idle = PrivateMemory::baseline();
    let loading = Instant::now();
    let model = runtime::read_model(&configuration.path, &options.compute)
        .and_then(|file| runtime::load(&file, options))
        .map_err(|error| match error.is::<WorkerFault>() {
            true => error.into(),
            false => Unmeasured::Refused(format!("{error:#}")),
        })?;
    let mut session = model.session()?;
    let load_ms = milliseconds(loading.elapsed());
    let loaded = PrivateMemory::read();

    let info = &model.info().clone();
    let feed = spec.data.as_ref().map(|data| Feed::open(data, &spec.preprocess, &spec.steps, info));
    let inputs = BenchInputs::new(info, feed.transpose()?, configuration.batch)?;
    let mut checker = AnswerChecker::new(inputs, info);
    let fed = PrivateMemory::read();
    let inferences_per_call = configuration.batch.div_ceil(info.batch);
    let mut time = |inferences: usize| {
        (0..inferences).map(|_| checker.infer(&mut *session)).sum::<Result<_>>().map(milliseconds)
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
    let model_memory_kb = match runtime::listed_devices().contains(&configuration.compute) {
        true => growth([idle, loaded, fed, PrivateMemory::read()]),
        false => {
            vmhwm_kb.zip(session.idle_memory_kb()).map(|(peak, idle)| peak.saturating_sub(idle))
        }
    };

    checker.repeat(&mut *session, in_time)?;
    let nodes = match protocol.profile {
        true => profile(&session.profile(checker.inputs.get(0)?, samples_ms.len().min(PROFILED))?),
        false => Vec::new(),
    };
    let backend = model.runtime().clone();
    // The engine comes last, when the memory has been read, and need not fit beside the runtime.
    drop(session);
    model.confirm_results()?;
    drop(model);
    let latency_ms = Latency::of(samples_ms.iter().copied()).context("no call was timed")?;
    let crowding = spec.crowding_up_to_ms.and_then(|ms| crowding::measure(&latency_ms, ms));
    let mut notes = info.notes.clone();
    if protocol.profile && nodes.is_empty() {
        notes.push("the runtime gives no time for each node".into());
    }
    let file = ModelFile::read(&configuration.path).ok();
    let workload = file.as_ref().and_then(|file| engine::workload(file, &options.tensors).ok());
    if !configuration.compute.is_engine() {
        let file = file.context("it does not read this format");
        let held = file.and_then(|file| checker.hold_to(&Engine::load(&file, &options.tensors)?));
        notes.extend(held.err().map(|error| {
            let cause = error.root_cause();
            format!(
                "the answers were held only to each other, and not to the exact engine's: {cause}"
            )
        }));
    }
    Ok(Measurement {
        backend,
        data_type: data_type(info.input().element_type, workload).to_string(),
        load_ms,
        first_inference_ms,
        inferences_per_call,
        number,
        latency_ms,
        samples_ms,
        past_time_limit,
        vmhwm_kb,
        model_memory_kb,
        before,
        after,
        crowding,
        answers: Some(checker.found),
        nodes,
        notes,
    })
}

/// The most that the model added to this process, from its memory at the start, with the model
/// loaded, with the inputs made, and at the end. What the data took is left out.
fn growth(stages: [Option<PrivateMemory>; 4]) -> Option<u64> {
    let [Some(idle), Some(loaded), Some(fed), Some(end)] = stages else { return None };
    // A peak that did not rise is an earlier stage's.
    let most = |before: PrivateMemory, after: PrivateMemory| match after.peak > before.peak {
        true => after.peak,
        false => after.now,
    };
    let data = fed.now.saturating_sub(loaded.now);
    Some(most(idle, loaded).max(most(fed, end).saturating_sub(data)).saturating_sub(idle.now))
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

fn profile(runs: &[Vec<NodeTime>]) -> Vec<NodeProfile> {
    let summarize = |(index, node): (usize, &NodeTime)| {
        let times = Latency::of(
            runs.iter().filter_map(|run| run.get(index)).map(|node| milliseconds(node.time)),
        )?;
        Some(NodeProfile {
            name: node.name.clone(),
            operator: node.operator.clone(),
            median_ms: Some(times.median),
            mean_ms: times.mean,
            min_ms: times.min,
            max_ms: times.max,
            share: 0.0,
        })
    };
    let mut nodes =
        Vec::from_iter(runs.first().into_iter().flatten().enumerate().filter_map(summarize));
    let total_ms = nodes.iter().map(NodeProfile::usual_ms).sum::<f64>().max(f64::MIN_POSITIVE);
    nodes.iter_mut().for_each(|node| node.share = node.usual_ms() / total_ms);
    nodes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_models_memory_leaves_out_the_program_and_the_data() {
        let of = |stages: [(u64, u64); 4]| {
            growth(stages.map(|(now, peak)| Some(PrivateMemory { now, peak })))
        };
        assert_eq!(of([(10, 10), (30, 50), (30, 50), (35, 50)]), Some(40), "loading takes most");
        assert_eq!(of([(10, 10), (30, 30), (30, 30), (35, 90)]), Some(80), "running takes most");
        assert_eq!(of([(10, 10), (30, 30), (130, 900), (150, 900)]), Some(40), "large data");
        assert_eq!(of([(10, 99), (30, 99), (30, 99), (35, 99)]), Some(25), "an earlier peak");
    }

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
