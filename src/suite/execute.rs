//! Runs a suite's trials: one after another on each machine, and all machines at the same time.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::Instant;

use anyhow::{Result, anyhow};
use itertools::Itertools;

use super::file::Suite;
use super::rack::{Rack, Turn};
use super::resolve::Resolved;
use super::steps::Steps;
use super::{Audience, twins};
use crate::record::suite::Trial;
use crate::target::board::{BoardOptions, Shared};

/// The work on one suite.
struct Work<'a> {
    suite: &'a Suite,
    /// For each of the suite's tests.
    resolved: &'a [Option<Resolved>],
    rack: Rack,
    audience: &'a dyn Audience,
    /// All trials, as they were before they ran.
    planned: Vec<Trial>,
}

/// The trials that have ended, and wait for their twins.
type Ended<'t> = Shared<Vec<&'t mut Trial>>;

/// What went wrong, in words. A dependency that panics on one model must not end the other tests.
pub(super) fn attempt<T>(step: impl FnOnce() -> Result<T>) -> Result<T, String> {
    let outcome = catch_unwind(AssertUnwindSafe(step)).unwrap_or_else(|panic| {
        let cause = panic.downcast_ref().map(String::as_str).or(panic.downcast_ref().copied());
        Err(anyhow!("internal error: {}", cause.unwrap_or("no message")))
    });
    outcome.map_err(|error| format!("{error:#}"))
}

/// Does the `trials` that have no error yet. Fails only when interrupted, and that is then the error
/// of each trial that has not ended.
pub fn execute(
    suite: &Suite,
    resolved: &[Option<Resolved>],
    trials: &mut [Trial],
    boards: &BoardOptions,
    audience: &dyn Audience,
) -> Result<()> {
    let rack = Rack::new(trials.iter().filter(|trial| trial.error.is_none()), boards);
    let work = Work { suite, resolved, rack, audience, planned: trials.to_vec() };
    work.do_all(trials).inspect_err(|error| {
        for trial in trials.iter_mut().filter(|trial| !trial.has_ended) {
            trial.error.get_or_insert_with(|| format!("{error:#}"));
            if trial.record.is_some() {
                audience.finished(trial, work.planned.len());
            }
        }
    })
}

/// Each of these fails only when interrupted.
impl Work<'_> {
    fn do_all(&self, trials: &mut [Trial]) -> Result<()> {
        self.audience.check_interrupt()?;
        let ended = &Ended::default();
        let (doomed, open): (Vec<_>, Vec<_>) = trials.iter_mut().partition(|it| it.error.is_some());
        doomed.into_iter().for_each(|trial| self.announce(trial, ended));
        let queues = open.into_iter().into_group_map_by(|trial| trial.machines());
        let unmeasured: Vec<_> = std::thread::scope(|scope| {
            let start = |queue| scope.spawn(move || self.take_in_turn(queue, ended));
            let threads = queues.into_values().map(start).collect_vec().into_iter();
            let joined = threads.map(|thread| thread.join().unwrap_or_else(|it| resume_unwind(it)));
            joined.flatten_ok().try_collect()
        })?;
        unmeasured.into_iter().try_for_each(|trial: &mut Trial| {
            let turn = self.rack.take(self.suite.test_of(trial), trial, self.audience)?;
            self.finish(trial, turn, ended)
        })
    }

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
        let order = queue.iter().map(|trial| reservation(trial)).dedup().collect_vec();
        queue.sort_by_cached_key(|trial| order.iter().position(|it| *it == reservation(trial)));
        let mut unmeasured = Vec::new();
        for trial in queue {
            let test = self.suite.test_of(trial);
            let turn = self.rack.take(test, trial, self.audience)?;
            self.step(trial, &turn, Steps::judge)?;
            self.step(trial, &turn, Steps::verify)?;
            if trial.board.is_none() && trial.error.is_none() && test.is_measured() {
                unmeasured.push(trial);
            } else {
                self.finish(trial, turn, ended)?;
            }
        }
        Ok(unmeasured)
    }

    fn finish<'t>(&self, trial: &'t mut Trial, turn: Turn, ended: &Ended<'t>) -> Result<()> {
        self.step(trial, &turn, Steps::measure)?;
        self.suite.test_of(trial).refuse_guessing(trial);
        self.announce(trial, ended);
        turn.finish();
        Ok(())
    }

    /// Tells the audience once the verdict is final, which for twins is when the last has ended.
    fn announce<'t>(&self, trial: &'t mut Trial, ended: &Ended<'t>) {
        let expected = self.planned.iter().filter(|other| trial.must_agree_with(other)).count();
        let mut ended = ended.lock();
        let mut group = ended.extract_if(.., |other| trial.is_twin_of(other)).collect_vec();
        group.push(trial);
        if group.len() < expected {
            return ended.extend(group);
        }
        group.sort_by_key(|trial| trial.twins.iter().position(|board| board == trial.place()));
        twins::judge(&mut group);
        for trial in group {
            trial.has_ended = true;
            self.audience.finished(trial, self.planned.len());
        }
    }

    /// An error of the step belongs to this trial alone, and ends it.
    fn step<'s>(
        &'s self,
        trial: &mut Trial,
        turn: &'s Turn,
        step: fn(&Steps<'s>, &mut Trial) -> Result<()>,
    ) -> Result<()> {
        let (start, place) = (Instant::now(), self.suite.place_of(trial));
        if let (None, Some(resolved)) = (&trial.error, &self.resolved[place]) {
            let (test, executor) = (&self.suite.tests[place], &turn.executor);
            let steps = Steps { test, resolved, executor, audience: self.audience };
            trial.error = attempt(|| step(&steps, trial)).err();
            trial.time += start.elapsed();
            turn.report(trial);
        }
        self.audience.check_interrupt()
    }
}
