//! How a suite measures a model for its gates on latency and memory.

use anyhow::{Context, Result};
use itertools::Itertools;

use super::Steps;
use crate::dataset::DataKind;
use crate::jobs::bench::BenchSpec;
use crate::judge::Gates;
use crate::judge::baseline::Baseline;
use crate::record::Record;
use crate::record::benchmark::{Benchmark, Protocol, SteadyFigures};
use crate::record::suite::Trial;
use crate::spec::{LoadSpec, ModelSpec, RunSpec};

const PROTOCOL: Protocol = Protocol {
    warm_up: 3,
    repeat: 5,
    number: None,
    time_limit: 30.0,
    timeout: 330.0,
    profile: false,
};
/// For a figure that is held from night to night. One process can be slow for all its life.
const PROCESSES: usize = 3;

impl Steps<'_> {
    /// Measures the test's model and its reference, and judges the gates on cost.
    pub fn measure(&self, trial: &mut Trial) -> Result<()> {
        let (test, record, earlier) = (self.test, trial.record.as_ref(), trial.checks.len());
        // An idle accelerator would be refused, and that would hide why.
        let is_idle = record.is_some_and(|record| record.header.backend.is_idle_accelerator());
        if is_idle || !test.is_measured() {
            return Ok(());
        }
        let (job, gates) = (self.plan(trial).spec, &test.figures);
        // There is none while it is being accepted.
        let baseline = test.job.gates.baseline.as_deref().map(Baseline::read).transpose()?;
        let held = baseline.as_ref().and_then(|baseline| baseline.hold_trial(trial));
        let mut own = spec(job.clone(), record);
        if gates.max_slowdown.is_some() {
            // The question is what other work does to a call that is still as fast as the accepted one.
            let accepted =
                held.iter().flat_map(|held| held.figures()).filter_map(|it| it.median_ms());
            own.crowding_up_to_ms = Some(accepted.reduce(f64::max).unwrap_or(f64::MAX));
        }
        let bench = |spec: &BenchSpec| self.executor.bench(spec, self.audience);
        let processes = if gates.any() { PROCESSES } else { 1 };
        let benchmarks: Vec<_> = (0..processes).map(|_| bench(&own)).try_collect()?;
        let figures = SteadyFigures::of(&benchmarks).filter(|_| gates.any());
        let benchmark =
            trial.benchmark.insert(telling(benchmarks).context("nothing was measured")?);
        benchmark.tag.clone_from(&job.release.tag);
        trial.checks.extend(test.cost.judge(benchmark)?);
        if let Some(figures) = figures {
            trial.checks.extend(gates.unmeasured(&figures));
            gates.drop_ungated(trial.figures.insert(figures));
            trial
                .checks
                .extend(held.map(|held| held.judge_figures(gates, trial)).unwrap_or_default());
        }
        let reference = test.reference.as_ref().map(|reference| &reference.model);
        if let Some(reference) = reference.filter(|model| !crate::resolve::is_record(&model.path)) {
            let load =
                LoadSpec { tensors: reference.load.tensors.clone(), ..job.model.load.clone() };
            let job = RunSpec { model: ModelSpec { load, ..reference.clone() }, ..job };
            // It is only for the reader, and this runtime may not take the reference at all.
            trial.reference_benchmark = bench(&spec(job, record)).ok();
        }
        baseline.iter().for_each(|baseline| baseline.recall(trial));
        trial.checks[earlier..].iter_mut().for_each(|check| check.message += &self.in_pool());
        Ok(())
    }
}

/// One that failed or answered wrongly, or else the one of the middle latency.
fn telling(mut benchmarks: Vec<Benchmark>) -> Option<Benchmark> {
    let time = |benchmark: &Benchmark| {
        let measured = benchmark.rows.first()?.measurement.as_ref()?;
        measured.wrong_answers().is_none().then_some(measured.latency_ms.median)
    };
    let by_time = |one: &Benchmark| time(one).unwrap_or_default();
    benchmarks.sort_by(|a, b| by_time(a).total_cmp(&by_time(b)));
    let faulty = benchmarks.iter().position(|one| time(one).is_none());
    let place = faulty.unwrap_or(benchmarks.len() / 2);
    benchmarks.into_iter().nth(place)
}

/// The measurement of the model of `job`, which gave `record` if it has data.
fn spec(job: RunSpec, record: Option<&Record>) -> BenchSpec {
    // A tree's time depends on its rows. Images would only add their decoding to the peak memory.
    let uses_data = record.is_some_and(|record| {
        matches!(record.header.data.kind, DataKind::Table | DataKind::Tensors | DataKind::Audio)
            && record.skipped.is_empty()
    });
    let ModelSpec { path, load, preprocess, .. } = job.model;
    BenchSpec {
        models: vec![path],
        compute: load.compute.clone(),
        threads: vec![load.threads.unwrap_or(1)],
        tasksets: Vec::new(),
        batches: vec![1],
        protocol: PROTOCOL,
        load: load.options(),
        data: uses_data.then_some(job.data),
        preprocess: if uses_data { preprocess } else { Default::default() },
        crowding_up_to_ms: None,
        model_config: load.tensors.model_config,
        steps: Default::default(),
    }
}
