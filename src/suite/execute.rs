//! Runs a suite's tests: one after another in each place, and all places at the same time.

use std::time::Instant;

use anyhow::{Context, Result};
use itertools::{Itertools, iproduct};

use super::file::{Suite, Test};
use crate::backend::Compute;
use crate::record::benchmark::{Benchmark, Protocol};
use crate::record::suite::Trial;
use crate::record::{Check, Record};
use crate::run::Job;
use crate::{bench, compare};

/// How the latency and memory gates are measured.
const PROTOCOL: Protocol = Protocol {
    warm_up: 3,
    repeat: 5,
    number: None,
    time_limit: 30.0,
    timeout: 330.0,
    profile: false,
};

/// Does work on this machine, or on the `board` named.
pub trait Place: Sync {
    fn run(&self, board: Option<&str>, job: &Job) -> Result<Record>;

    fn bench(&self, board: Option<&str>, plan: &bench::Plan) -> Result<Benchmark>;

    /// Fails once the work should stop.
    fn check_interrupt(&self) -> Result<()>;

    fn finished(&self, trial: &Trial);
}

/// The trials in the suite's order. With `accepting`, validation files are not checked.
pub fn execute(suite: &Suite, accepting: bool, place: &impl Place) -> Result<Vec<Trial>> {
    let planned =
        suite.tests.iter().flat_map(|test| iproduct!([test], &test.boards, &test.backends));
    let queues = planned.enumerate().into_group_map_by(|(_, (_, board, _))| *board);
    let mut trials = Vec::new();
    std::thread::scope(|scope| {
        let start = |queue: Vec<_>| {
            let work = move |(position, (test, board, compute))| {
                Ok((position, trial(test, board, compute, accepting, place)?))
            };
            scope.spawn(move || queue.into_iter().map(work).collect::<Result<Vec<_>>>())
        };
        queues.into_values().map(start).collect_vec().into_iter().try_for_each(|thread| {
            let finished = thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            finished.map(|finished| trials.extend(finished))
        })
    })?;
    trials.sort_by_key(|(position, _)| *position);
    Ok(trials.into_iter().map(|(_, trial)| trial).collect())
}

/// Fails only when interrupted. Any other error belongs to this trial alone.
fn trial(
    test: &Test,
    board: &Option<String>,
    compute: &Compute,
    accepting: bool,
    place: &impl Place,
) -> Result<Trial> {
    let start = Instant::now();
    let mut job = test.job.clone();
    job.model.load.compute = vec![compute.clone()];
    job.gates.validation_file.take_if(|_| accepting);
    let mut trial = Trial {
        test: test.name.clone(),
        compute: compute.clone(),
        board: board.clone(),
        checks: Vec::new(),
        error: None,
        record: None,
        comparison: None,
        benchmark: None,
        accepted: Vec::new(),
        time: start.elapsed(),
    };
    trial.error = judge(test, &job, &mut trial, place).err().map(|error| format!("{error:#}"));
    trial.time = start.elapsed();
    place.check_interrupt()?;
    place.finished(&trial);
    Ok(trial)
}

fn judge(test: &Test, job: &Job, trial: &mut Trial, place: &impl Place) -> Result<()> {
    let record = trial.record.insert(place.run(trial.board.as_deref(), job)?);
    trial.checks = record.checks();

    if let Some((reference, gates)) = &test.reference {
        let sides = [
            compare::Source::Model(Box::new(reference.clone())),
            compare::Source::Record(Box::new(record.clone())),
        ];
        let plan = compare::Plan::prepare(compare::Job {
            sides,
            data: Some(job.data.clone()),
            selection: job.selection.clone(),
            jobs: None,
            skip_unreadable: job.skip_unreadable,
            layers: false,
            gates: gates.clone(),
        });
        let comparison = plan.and_then(|plan| plan.execute(&mut || place.check_interrupt()));
        let comparison =
            trial.comparison.insert(comparison.context("cannot compare with the reference")?);
        trial.checks.extend(comparison.checks());
    }

    if test.max_latency_ms.or(test.max_memory_mb).is_some() {
        let plan = bench::Plan {
            models: vec![job.model.path.clone()],
            compute: job.model.load.compute.clone(),
            threads: vec![job.model.load.threads.unwrap_or(1)],
            tasksets: Vec::new(),
            batches: vec![1],
            protocol: PROTOCOL,
            load: job.model.load.clone(),
            data: Some(job.data.clone()),
            preprocess: job.model.preprocess.clone(),
        };
        let benchmark = trial.benchmark.insert(place.bench(trial.board.as_deref(), &plan)?);
        trial.checks.extend(cost_checks(test, benchmark)?);
    }
    Ok(())
}

fn cost_checks(test: &Test, benchmark: &Benchmark) -> Result<Vec<Check>> {
    let row = benchmark.rows.first().context("the benchmark has no row")?;
    let measured = (row.measurement.as_ref()).with_context(|| {
        format!("cannot measure: {}", row.reason.as_deref().unwrap_or_default())
    })?;
    let emulated = if benchmark.host.emulated { "emulated " } else { "" };
    let at_most = |name, figure: &str, value: f64, maximum: f64, unit: &str| {
        let passed = value <= maximum;
        let relation = if passed { "within" } else { "above" };
        let message =
            format!("{emulated}{figure} {value:.3} {unit} is {relation} the maximum of {maximum}");
        Check { name, passed, message }
    };
    let mut checks = Vec::new();
    if let Some(maximum) = test.max_latency_ms {
        checks.push(at_most(
            "max-latency-ms",
            "median latency",
            measured.latency_ms.median,
            maximum,
            "ms",
        ));
    }
    if let Some(maximum) = test.max_memory_mb {
        let kilobytes =
            measured.vmhwm_kb.context("the system does not tell a process's peak memory")?;
        checks.push(at_most(
            "max-memory-mb",
            "peak memory",
            kilobytes as f64 / 1024.0,
            maximum,
            "MB",
        ));
    }
    Ok(checks)
}
