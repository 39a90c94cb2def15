//! Runs a suite's trials: one after another on each machine, and all machines at the same time.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::OnceLock;
use std::time::Instant;

use anyhow::{Context, Result, anyhow};
use itertools::Itertools;

use super::file::Suite;
use super::resolve::Resolved;
use super::test::Test;
use super::{Audience, measure};
use crate::jobs::executor::Executor;
use crate::jobs::run::RunJob;
use crate::jobs::verify::VerifySpec;
use crate::judge::{self, Gates};
use crate::outputs::Recording;
use crate::record::suite::{Sizes, Trial};
use crate::record::{Check, Record};
use crate::resolve::{Plan, Side};
use crate::spec::{LoadSpec, ModelSpec, OutputOptions, RunSpec};
use crate::target::board::BoardOptions;

type ReferenceRun = OnceLock<Result<Record, String>>;

/// The work on one suite.
pub struct Work<'a> {
    pub suite: &'a Suite,
    /// By test name. A reference runs once, however many runtimes and boards are held to it.
    pub tests: HashMap<&'a str, (Resolved, ReferenceRun)>,
    /// They override a test's own keys.
    pub boards: &'a BoardOptions,
    pub audience: &'a dyn Audience,
    pub trials: usize,
}

/// What went wrong, in words. A dependency that panics on one model must not end the other tests.
pub(super) fn attempt<T>(step: impl FnOnce() -> Result<T>) -> Result<T, String> {
    let outcome = catch_unwind(AssertUnwindSafe(step)).unwrap_or_else(|panic| {
        let cause = panic.downcast_ref().map(String::as_str).or(panic.downcast_ref().copied());
        Err(anyhow!("internal error: {}", cause.unwrap_or("no message")))
    });
    outcome.map_err(|error| format!("{error:#}"))
}

impl Work<'_> {
    /// Does the `trials` that have no error yet. Fails only when interrupted.
    pub fn execute(&self, trials: &mut [Trial]) -> Result<()> {
        let (doomed, open): (Vec<_>, Vec<_>) =
            trials.iter_mut().partition(|trial| trial.error.is_some());
        doomed.into_iter().for_each(|trial| self.audience.finished(trial, self.trials));
        let queues = open.into_iter().into_group_map_by(|trial| trial.board.clone());
        let unmeasured: Vec<_> = std::thread::scope(|scope| {
            let start = |queue| scope.spawn(move || self.take_in_turn(queue));
            let threads = queues.into_values().map(start).collect_vec().into_iter();
            let joined = threads.map(|thread| thread.join().unwrap_or_else(|it| resume_unwind(it)));
            joined.flatten_ok().try_collect()
        })?;
        unmeasured.into_iter().try_for_each(|trial| self.finish(trial))
    }

    /// Gives back the trials that are still to be measured on this machine. They wait until all
    /// boards are done, since serving those takes this machine's cores.
    fn take_in_turn<'t>(&self, queue: Vec<&'t mut Trial>) -> Result<Vec<&'t mut Trial>> {
        // A board that is down costs one time-out, and not one for each test.
        let fault = attempt(|| self.executor(queue[0]).reach(self.audience)).err();
        let mut unmeasured = Vec::new();
        for trial in queue {
            trial.error.clone_from(&fault);
            self.step(trial, Self::judge)?;
            self.step(trial, Self::verify)?;
            if trial.board.is_none() && self.suite.test_of(trial).cost.any() {
                unmeasured.push(trial);
            } else {
                self.finish(trial)?;
            }
        }
        Ok(unmeasured)
    }

    fn finish(&self, trial: &mut Trial) -> Result<()> {
        self.step(trial, Self::measure)?;
        self.suite.test_of(trial).refuse_guessing(trial);
        self.audience.finished(trial, self.trials);
        Ok(())
    }

    /// Fails only when interrupted. Any other error belongs to this trial alone, and ends it.
    fn step(
        &self,
        trial: &mut Trial,
        step: fn(&Self, &Test, &mut Trial) -> Result<()>,
    ) -> Result<()> {
        if trial.error.is_none() {
            let start = Instant::now();
            trial.error = attempt(|| step(self, self.suite.test_of(trial), trial)).err();
            trial.time += start.elapsed();
        }
        self.audience.check_interrupt()
    }

    fn executor(&self, trial: &Trial) -> Executor {
        let board = self.suite.test_of(trial).board_of(trial);
        board.map(|board| self.boards.apply(board.clone())).into()
    }

    fn plan(&self, test: &Test, trial: &Trial) -> Plan {
        let mut plan = self.tests[&*test.name].0.plan.clone();
        plan.spec.model.load.compute = test.runtime_on(&trial.compute, test.board_of(trial));
        plan
    }

    fn judge(&self, test: &Test, trial: &mut Trial) -> Result<()> {
        if !test.has_data {
            return Ok(());
        }
        let (mut plan, audience) = (self.plan(test, trial), self.audience);
        let reference = self.reference(test);
        if let Some(Ok(reference)) = reference {
            plan.earlier.extend(reference.predictions());
        }
        let job = RunJob::resolve(plan, &self.executor(trial), audience)?;
        let record = trial.record.insert(match test.outputs == OutputOptions::default() {
            true => job.record(audience)?,
            false => {
                let recording = Recording::check(&test.outputs, &test.job)?;
                recording.protect([&test.job.model.path])?;
                let watch = audience.watch(&recording, test.outputs.verbose);
                recording.record(&job, audience, watch)?
            }
        });
        trial.checks.clone_from(&record.checks);
        if let Some(baseline) = &job.judge.baseline {
            trial.sizes_before = baseline.sizes(&record.header, trial.board.as_deref());
        }
        if let Some((reference, test)) = reference.zip(test.reference.as_ref()) {
            let reference =
                reference.as_ref().map_err(|error| anyhow!("cannot run the reference: {error}"))?;
            let is_stored = matches!(self.tests[&*trial.test].0.reference, Some(Side::Record(_)));
            judge::require_same_values([&reference.header, &record.header], [is_stored, false])?;
            trial.sizes_before = Sizes::of(&reference.header);
            let comparison = judge::compare(reference.clone(), record.clone(), &test.gates, None)
                .context("cannot compare with the reference")?;
            // The checks that are always on have failed the run itself already.
            let is_new = |check: &&Check| {
                check.passed || record.checks.iter().all(|own| own.passed || own.name != check.name)
            };
            trial
                .checks
                .extend(trial.comparison.insert(comparison).checks.iter().filter(is_new).cloned());
        }
        Ok(())
    }

    fn reference(&self, test: &Test) -> Option<&Result<Record, String>> {
        let (resolved, record) = &self.tests[&*test.name];
        let run = |side: &Side| match side.clone() {
            Side::Record(record) => Ok(*record),
            Side::Model(plan) => {
                RunJob::resolve(*plan, &Executor::Local, self.audience)?.record(self.audience)
            }
        };
        resolved.reference.as_ref().map(|side| record.get_or_init(|| attempt(|| run(side))))
    }

    fn verify(&self, test: &Test, trial: &mut Trial) -> Result<()> {
        // The engine is the referee, so there is nothing to hold it to.
        let Some(options) = test.verify.clone().filter(|_| !trial.compute.is_engine()) else {
            return Ok(());
        };
        let RunSpec { model, data, .. } = self.plan(test, trial).spec;
        let spec =
            VerifySpec { model, data: test.has_data.then_some(data), options, reproduce: false };
        let found = self.executor(trial).verify(&spec, self.audience)?;
        trial.checks.push(Check::new("verify", found.passed(), found.summary()));
        trial.verification = Some(found);
        Ok(())
    }

    fn measure(&self, test: &Test, trial: &mut Trial) -> Result<()> {
        if !test.cost.any() {
            return Ok(());
        }
        let (job, executor) = (self.plan(test, trial).spec, self.executor(trial));
        let bench = |job: RunSpec| {
            executor.bench(&measure::spec(job, trial.record.as_ref()), self.audience)
        };
        let benchmark = trial.benchmark.insert(bench(job.clone())?);
        benchmark.tag.clone_from(&job.release.tag);
        trial.checks.extend(test.cost.judge(benchmark)?);
        if let Some(reference) = &test.reference
            && !crate::resolve::is_record(&reference.model.path)
        {
            let load = LoadSpec {
                tensors: reference.model.load.tensors.clone(),
                ..job.model.load.clone()
            };
            // It is only for the reader, and this runtime may not take the reference at all.
            trial.reference_benchmark =
                bench(RunSpec { model: ModelSpec { load, ..reference.model.clone() }, ..job }).ok();
        }
        Ok(())
    }
}
