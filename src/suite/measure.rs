//! How a suite measures a model for its gates on latency and memory.

use std::path::Path;

use anyhow::{Context, Result};
use itertools::Itertools;

use crate::dataset::DataKind;
use crate::jobs::bench::BenchSpec;
use crate::judge::Gates;
use crate::judge::baseline::{Baseline, FigureGates, Place};
use crate::judge::cost::TestCostGates;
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

/// Tells `trial` what `baseline` holds for it.
pub fn recall(baseline: &Baseline, trial: &mut Trial) {
    let Some(record) = &trial.record else { return };
    let held = baseline.hold(&record.header, &Place::from(&*trial));
    trial.since_accepted = held.since(trial.figures.as_ref());
    if trial.comparison.is_none() {
        trial.sizes_before = held.sizes();
    }
}

/// Measures the model of `job` and its `reference` with `bench`, and judges the `gates`. There is no
/// `baseline` while it is being accepted.
pub fn measure(
    gates: &TestCostGates,
    job: RunSpec,
    reference: Option<&ModelSpec>,
    baseline: Option<&Path>,
    trial: &mut Trial,
    bench: &dyn Fn(&BenchSpec) -> Result<Benchmark>,
) -> Result<()> {
    if !gates.any() {
        return Ok(());
    }
    let (baseline, record) = (baseline.map(Baseline::read).transpose()?, trial.record.as_ref());
    let held = baseline.as_ref().zip(record);
    let held = held.map(|(baseline, run)| baseline.hold(&run.header, &Place::from(&*trial)));
    let mut own = spec(job.clone(), record);
    if gates.figures.max_slowdown.is_some() {
        // The question is what other work does to a call that is still as fast as the accepted one.
        let accepted = held.iter().flat_map(|held| held.figures()).filter_map(|it| it.median_ms());
        own.crowding_up_to_ms = Some(accepted.reduce(f64::max).unwrap_or(f64::MAX));
    }
    let processes = if gates.figures.any() { PROCESSES } else { 1 };
    let benchmarks: Vec<_> = (0..processes).map(|_| bench(&own)).try_collect()?;
    let figures = gated_figures(&benchmarks, &gates.figures);
    let benchmark = trial.benchmark.insert(telling(benchmarks).context("nothing was measured")?);
    benchmark.tag.clone_from(&job.release.tag);
    trial.checks.extend(gates.limits.judge(benchmark)?);
    if let Some(figures) = &figures {
        trial.checks.extend(gates.figures.unmeasured(figures));
        if let Some(held) = held {
            trial.checks.extend(held.judge_figures(&gates.figures, figures));
            trial.since_accepted = held.since(Some(figures));
        }
    }
    trial.figures = figures;
    if let Some(reference) = reference.filter(|model| !crate::resolve::is_record(&model.path)) {
        let load = LoadSpec { tensors: reference.load.tensors.clone(), ..job.model.load.clone() };
        let job = RunSpec { model: ModelSpec { load, ..reference.clone() }, ..job };
        // It is only for the reader, and this runtime may not take the reference at all.
        trial.reference_benchmark = bench(&spec(job, record)).ok();
    }
    Ok(())
}

fn gated_figures(benchmarks: &[Benchmark], gates: &FigureGates) -> Option<SteadyFigures> {
    let all = SteadyFigures::of(benchmarks).filter(|_| gates.any())?;
    Some(SteadyFigures {
        latency: gates.max_slowdown.and(all.latency),
        peak_memory_kb: gates.max_memory_growth.and(all.peak_memory_kb),
        ..all
    })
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
