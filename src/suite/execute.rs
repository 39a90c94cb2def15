//! Runs a suite's trials: one after another on each machine, and all machines at the same time.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::Instant;

use anyhow::{Context, Result, anyhow};
use itertools::Itertools;

use super::file::Suite;
use super::rack::{Rack, Turn, machines_of};
use super::resolve::Resolved;
use super::test::Test;
use super::{Audience, measure, twins};
use crate::jobs::executor::Executor;
use crate::jobs::run::RunJob;
use crate::jobs::verify::VerifySpec;
use crate::judge::{self, Gates};
use crate::outputs::Recording;
use crate::record::suite::{Sizes, Trial};
use crate::record::{Check, Record};
use crate::resolve::{Plan, Side};
use crate::spec::{LoadSpec, ModelSpec, OutputOptions, RunSpec};
use crate::target::board::{BoardOptions, Shared};

/// The work on one suite.
struct Work<'a> {
    suite: &'a Suite,
    /// For each of the suite's tests.
    resolved: &'a [Option<Resolved>],
    rack: Rack<'a>,
    audience: &'a dyn Audience,
    /// All trials, as they were before they ran.
    planned: Vec<Trial>,
}

/// The trials that have ended, and wait for their twins.
type Ended<'t> = Shared<Vec<&'t mut Trial>>;
type Step<'a> = fn(&Work<'a>, &Test, &Executor, &mut Trial) -> Result<()>;

/// What went wrong, in words. A dependency that panics on one model must not end the other tests.
pub(super) fn attempt<T>(step: impl FnOnce() -> Result<T>) -> Result<T, String> {
    let outcome = catch_unwind(AssertUnwindSafe(step)).unwrap_or_else(|panic| {
        let cause = panic.downcast_ref().map(String::as_str).or(panic.downcast_ref().copied());
        Err(anyhow!("internal error: {}", cause.unwrap_or("no message")))
    });
    outcome.map_err(|error| format!("{error:#}"))
}

/// Does the `trials` that have no error yet. Fails only when interrupted.
pub fn execute(
    suite: &Suite,
    resolved: &[Option<Resolved>],
    trials: &mut [Trial],
    boards: &BoardOptions,
    audience: &dyn Audience,
) -> Result<()> {
    let rack = Rack::new(trials.iter().filter(|trial| trial.error.is_none()), boards);
    let work = &Work { suite, resolved, rack, audience, planned: trials.to_vec() };
    let ended = &Ended::default();
    let (doomed, open): (Vec<_>, Vec<_>) = trials.iter_mut().partition(|it| it.error.is_some());
    doomed.into_iter().for_each(|trial| work.announce(trial, ended));
    let queues = open.into_iter().into_group_map_by(|trial| machines_of(trial));
    let unmeasured: Vec<_> = std::thread::scope(|scope| {
        let start = |queue| scope.spawn(move || work.take_in_turn(queue, ended));
        let threads = queues.into_values().map(start).collect_vec().into_iter();
        let joined = threads.map(|thread| thread.join().unwrap_or_else(|it| resume_unwind(it)));
        joined.flatten_ok().try_collect()
    })?;
    unmeasured.into_iter().try_for_each(|trial: &mut Trial| {
        let turn = work.rack.take(suite.test_of(trial), trial, audience)?;
        work.finish(trial, turn, ended)
    })
}

impl<'a> Work<'a> {
    /// Gives back the trials that are still to be measured on this machine. They wait until all
    /// boards are done, since serving those takes this machine's cores.
    fn take_in_turn<'t>(
        &self,
        mut queue: Vec<&'t mut Trial>,
        ended: &Ended<'t>,
    ) -> Result<Vec<&'t mut Trial>> {
        // A board that two targets acquire in different ways changes hands only once.
        let reservation =
            |trial: &Trial| self.suite.test_of(trial).lab_of(trial.place()).reservation;
        let order = queue.iter().map(|trial| reservation(trial)).collect_vec();
        queue.sort_by_cached_key(|trial| order.iter().position(|it| *it == reservation(trial)));
        let mut unmeasured = Vec::new();
        for trial in queue {
            let test = self.suite.test_of(trial);
            let turn = self.rack.take(test, trial, self.audience)?;
            self.step(trial, &turn, Self::judge)?;
            self.step(trial, &turn, Self::verify)?;
            if trial.board.is_none() && trial.error.is_none() && test.cost.any() {
                unmeasured.push(trial);
            } else {
                self.finish(trial, turn, ended)?;
            }
        }
        Ok(unmeasured)
    }

    fn finish<'t>(&self, trial: &'t mut Trial, turn: Turn, ended: &Ended<'t>) -> Result<()> {
        self.step(trial, &turn, Self::measure)?;
        self.suite.test_of(trial).refuse_guessing(trial);
        self.announce(trial, ended);
        turn.finish();
        Ok(())
    }

    /// Tells the audience once the verdict is final, which for twins is when the last has ended.
    fn announce<'t>(&self, trial: &'t mut Trial, ended: &Ended<'t>) {
        let twins = self.planned.iter().filter(|it| self.suite.are_twins(it, trial)).collect_vec();
        let place = |trial: &Trial| {
            twins.iter().position(|it| it.board == trial.board && self.suite.are_twins(it, trial))
        };
        let mut ended = ended.lock();
        let mut group = ended.extract_if(.., |other| place(other).is_some()).collect_vec();
        group.push(trial);
        if group.len() < twins.len() {
            return ended.extend(group);
        }
        group.sort_by_key(|trial| place(trial));
        twins::judge(&mut group);
        group.iter().for_each(|trial| self.audience.finished(trial, self.planned.len()));
    }

    /// Fails only when interrupted. Any other error belongs to this trial alone, and ends it.
    fn step(&self, trial: &mut Trial, turn: &Turn, step: Step<'a>) -> Result<()> {
        if trial.error.is_none() {
            let (start, test) = (Instant::now(), self.suite.test_of(trial));
            trial.error = attempt(|| step(self, test, &turn.executor, trial)).err();
            trial.time += start.elapsed();
            turn.report(trial);
        }
        self.audience.check_interrupt()
    }

    fn resolved(&self, trial: &Trial) -> &Resolved {
        let resolved = self.resolved[self.suite.place_of(trial)].as_ref();
        resolved.expect("the trials of a test that is not resolved have their error")
    }

    fn plan(&self, test: &Test, trial: &Trial) -> Plan {
        let mut plan = self.resolved(trial).plan.clone();
        let board = test.board_named(trial.place());
        plan.spec.model.load.compute = test.runtime_on(&trial.compute, board);
        plan
    }

    fn judge(&self, test: &Test, executor: &Executor, trial: &mut Trial) -> Result<()> {
        if !test.has_data {
            return Ok(());
        }
        let (mut plan, audience) = (self.plan(test, trial), self.audience);
        let reference = self.reference(trial);
        if let Some(Ok(reference)) = reference {
            plan.earlier.extend(reference.predictions());
        }
        let job = RunJob::resolve(plan, executor, audience)?;
        let is_stored = matches!(self.resolved(trial).reference, Some(Side::Record(_)));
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

    fn reference(&self, trial: &Trial) -> Option<&Result<Record, String>> {
        let Resolved { reference, reference_run, .. } = self.resolved(trial);
        let run = |side: &Side| match side.clone() {
            Side::Record(record) => Ok(*record),
            Side::Model(plan) => {
                RunJob::resolve(*plan, &Executor::Local, self.audience)?.record(self.audience)
            }
        };
        reference.as_ref().map(|side| reference_run.get_or_init(|| attempt(|| run(side))))
    }

    fn verify(&self, test: &Test, executor: &Executor, trial: &mut Trial) -> Result<()> {
        // The engine is the referee, so there is nothing to hold it to.
        let Some(options) = test.verify.clone().filter(|_| !trial.compute.is_engine()) else {
            return Ok(());
        };
        let RunSpec { model, data, .. } = self.plan(test, trial).spec;
        let spec =
            VerifySpec { model, data: test.has_data.then_some(data), options, reproduce: false };
        let found = executor.verify(&spec, self.audience)?;
        trial.checks.push(Check::new("verify", found.passed(), found.summary()));
        trial.verification = Some(found);
        Ok(())
    }

    fn measure(&self, test: &Test, executor: &Executor, trial: &mut Trial) -> Result<()> {
        if !test.cost.any() {
            return Ok(());
        }
        let job = self.plan(test, trial).spec;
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
