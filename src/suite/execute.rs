//! Runs a suite's trials: one after another in each place, and all places at the same time.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::time::Instant;

use anyhow::{Context, Result, anyhow};
use itertools::Itertools;

use super::file::Suite;
use super::test::Test;
use super::{advice, measure};
use crate::jobs::bench;
use crate::jobs::compare;
use crate::jobs::compare::SideInput;
use crate::jobs::verify;
use crate::judge::baseline::Baseline;
use crate::judge::{ComparisonGates, Gates};
use crate::record::benchmark::Benchmark;
use crate::record::comparison::Comparison;
use crate::record::suite::{Sizes, Trial};
use crate::record::verification::Verification;
use crate::record::{Check, Record};
use crate::spec::{CaseOptions, ModelSpec, OutputOptions, RunSpec};
use crate::target::board::Board;

/// Does a suite's work on this machine, or on the `board` given.
pub trait Place: Sync {
    /// Fails unless the board answers, and can run this program.
    fn reach(&self, board: &Board) -> Result<()>;

    fn run(&self, board: Option<&Board>, job: &RunSpec, outputs: &OutputOptions) -> Result<Record>;

    fn bench(&self, board: Option<&Board>, plan: &bench::BenchSpec) -> Result<Benchmark>;

    fn verify(&self, board: Option<&Board>, job: &verify::VerifySpec) -> Result<Verification>;

    /// Fails once the work should stop.
    fn check_interrupt(&self) -> Result<()>;

    fn finished(&self, trial: &Trial);
}

/// Does the `trials` that have no error yet. Fails only when interrupted.
pub fn execute(suite: &Suite, trials: &mut [Trial], place: &impl Place) -> Result<()> {
    let references = suite.tests.iter().map(|test| (&*test.name, OnceLock::new())).collect();
    let work = &Work { suite, place, references };
    let (doomed, open): (Vec<_>, Vec<_>) =
        trials.iter_mut().partition(|trial| trial.error.is_some());
    doomed.into_iter().for_each(|trial| work.announce(trial));

    let queues = open.into_iter().into_group_map_by(|trial| trial.board.clone());
    let unmeasured: Vec<_> = std::thread::scope(|scope| {
        let start = |queue| scope.spawn(move || work.take_in_turn(queue));
        let threads = queues.into_values().map(start).collect_vec().into_iter();
        threads
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .flatten_ok()
            .try_collect()
    })?;
    unmeasured.into_iter().try_for_each(|trial| work.finish(trial))
}

/// What went wrong, in words. A dependency that panics on one model must not end the other tests.
pub(super) fn attempt<T>(step: impl FnOnce() -> Result<T>) -> Result<T, String> {
    let outcome = catch_unwind(AssertUnwindSafe(step)).unwrap_or_else(|panic| {
        let cause = panic.downcast_ref().map(String::as_str).or(panic.downcast_ref().copied());
        Err(anyhow!("internal error: {}", cause.unwrap_or("no message")))
    });
    outcome.map_err(|error| format!("{error:#}"))
}

struct Work<'a, P> {
    suite: &'a Suite,
    place: &'a P,
    /// By test name. A reference runs once, however many backends and boards are held to it.
    references: HashMap<&'a str, OnceLock<Result<Record, String>>>,
}

impl<P: Place> Work<'_, P> {
    /// Gives back the trials that are still to be measured on this machine. They wait until all
    /// boards are done, since serving those takes this machine's cores.
    fn take_in_turn<'t>(&self, queue: Vec<&'t mut Trial>) -> Result<Vec<&'t mut Trial>> {
        let board = queue.first().and_then(|trial| self.suite.test_of(trial).board_of(trial));
        // A board that is down costs one time-out, and not one for each test.
        let fault = board.and_then(|board| attempt(|| self.place.reach(board)).err());
        let mut unmeasured = Vec::new();
        for trial in queue {
            trial.error.clone_from(&fault);
            self.step(trial, Self::judge)?;
            self.step(trial, Self::verify)?;
            if board.is_none() && self.suite.test_of(trial).cost.any() {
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
        self.announce(trial);
        Ok(())
    }

    fn announce(&self, trial: &mut Trial) {
        advice::reword(trial);
        self.place.finished(trial);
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
        self.place.check_interrupt()
    }

    fn judge(&self, test: &Test, trial: &mut Trial) -> Result<()> {
        if !test.has_data {
            return Ok(());
        }
        let board = test.board_of(trial);
        let job = test.job_on(&trial.compute, board);
        let record = trial.record.insert(self.place.run(board, &job, &test.outputs)?);
        trial.checks.clone_from(&record.checks);
        if let Some(path) = &job.gates.baseline {
            trial.sizes_before =
                Baseline::read(path)?.sizes(&record.header, board.map(Board::host));
        }
        if let Some((reference, gates)) = &test.reference {
            let reference = self.references[&*test.name]
                .get_or_init(|| attempt(|| self.reference(reference)))
                .as_ref()
                .map_err(|error| anyhow!("cannot run the reference: {error}"))?;
            trial.sizes_before = Sizes::of(&reference.header);
            let comparison = compare([reference, record], &job.cases, gates)
                .context("cannot compare with the reference")?;
            trial.checks.extend(trial.comparison.insert(comparison).checks.clone());
        }
        Ok(())
    }

    fn reference(&self, job: &RunSpec) -> Result<Record> {
        match SideInput::open(job.model.clone())? {
            SideInput::Record(record) => Ok(*record),
            SideInput::Model(_) => self.place.run(None, job, &OutputOptions::default()),
        }
    }

    fn verify(&self, test: &Test, trial: &mut Trial) -> Result<()> {
        // The engine is the referee, so there is nothing to hold it to.
        let Some(options) = test.verify.clone().filter(|_| !trial.compute.is_engine()) else {
            return Ok(());
        };
        let board = test.board_of(trial);
        let RunSpec { model, data, .. } = test.job_on(&trial.compute, board);
        let job = verify::VerifySpec {
            model,
            data: test.has_data.then_some(data),
            options,
            reproduce: false,
        };
        let found = trial.verification.insert(self.place.verify(board, &job)?);
        trial.checks.push(Check::new("verify", found.passed(), found.summary()));
        Ok(())
    }

    fn measure(&self, test: &Test, trial: &mut Trial) -> Result<()> {
        if !test.cost.any() {
            return Ok(());
        }
        let board = test.board_of(trial);
        let job = test.job_on(&trial.compute, board);
        let plan = |job: RunSpec| match &trial.record {
            Some(record) => measure::plan(job, record),
            None => measure::plan_without_data(job.model),
        };
        let benchmark = trial.benchmark.insert(self.place.bench(board, &plan(job.clone()))?);
        benchmark.tag.clone_from(&job.release.tag);
        trial.checks.extend(test.cost.judge(benchmark)?);
        if let Some((reference, _)) = &test.reference
            && let SideInput::Model(model) = SideInput::open(reference.model.clone())?
        {
            let load = crate::spec::LoadSpec {
                tensors: model.load.tensors.clone(),
                ..job.model.load.clone()
            };
            let before = plan(RunSpec { model: ModelSpec { load, ..*model }, ..job });
            // It is only for the reader, and this backend may not take the reference at all.
            trial.reference_benchmark = self.place.bench(board, &before).ok();
        }
        Ok(())
    }
}

fn compare(
    records: [&Record; 2],
    cases: &CaseOptions,
    gates: &ComparisonGates,
) -> Result<Comparison> {
    // A saved record may hold more cases than the test chose.
    let [a, b] = records.map(|record| &record.header.selection);
    let job = compare::CompareSpec {
        sides: records.map(|record| SideInput::Record(Box::new(record.clone()))),
        data: None,
        cases: if a == b { CaseOptions::default() } else { cases.clone() },
        layers: false,
        gates: gates.clone(),
    };
    compare::Plan::prepare(job)?.execute(&mut || Ok(()))
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::sync::Mutex;

    use anyhow::{bail, ensure};

    use super::*;
    use crate::run::Run;
    use crate::suite::keys::SuiteText;

    /// Runs everything here, and lists what it was asked.
    #[derive(Default)]
    struct Farm(Mutex<Vec<String>>);

    impl Place for Farm {
        fn reach(&self, board: &Board) -> Result<()> {
            let board = board.host();
            self.0.lock().unwrap().push(format!("reach {board}"));
            ensure!(board != "down", "no route");
            Ok(())
        }

        fn run(&self, board: Option<&Board>, job: &RunSpec, _: &OutputOptions) -> Result<Record> {
            let model = job.model.path.file_name().unwrap().display();
            self.0
                .lock()
                .unwrap()
                .push(format!("{model} on {}", board.map_or("local", Board::host)));
            assert!(job.cases.jobs.is_none(), "a strange model");
            Run::prepare(job)?.record()
        }

        fn bench(&self, board: Option<&Board>, _: &bench::BenchSpec) -> Result<Benchmark> {
            self.0.lock().unwrap().push(format!("bench on {}", board.map_or("local", Board::host)));
            bail!("no clock")
        }

        fn verify(&self, _: Option<&Board>, _: &verify::VerifySpec) -> Result<Verification> {
            bail!("no runtime")
        }

        fn check_interrupt(&self) -> Result<()> {
            Ok(())
        }

        fn finished(&self, _: &Trial) {}
    }

    #[test]
    fn faults_stay_with_their_trials_and_nothing_is_done_twice() {
        let text = "[defaults]\nmodel = 'digits-int8.tflite'\ndata = 'digits'\niterations = 2\n\
            boards = ['local', 'pi', 'down']\n\
            [[test]]\nreference = 'digits-float.tflite'\nexact = true\nmax-latency-ms = 1\n\
            [[test]]\nname = 'panics'\njobs = 1\n\
            [[test]]\nname = 'passes'\n";
        let path = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/testdata/suite.toml"));
        let (suite, farm) =
            (Suite::parse(SuiteText { path, text }, false).unwrap(), Farm::default());
        let mut trials = crate::suite::prepare(&suite, &farm).unwrap().0;
        execute(&suite, &mut trials, &farm).unwrap();

        let errors = trials.iter().map(|trial| trial.error.as_deref().unwrap_or("")).collect_vec();
        let expected = ["no clock", "internal error: a strange model", ""];
        assert_eq!(errors, expected.map(|error| [error, error, "no route"]).concat());
        assert!(trials[..2].iter().all(|trial| trial.checks.iter().any(|check| !check.passed)));
        let calls = farm.0.into_inner().unwrap();
        let count = |word| calls.iter().filter(|call| call.contains(word)).count();
        assert_eq!([count("down"), count("float")], [1, 1]);
        assert_eq!(calls.last().unwrap(), "bench on local");
    }
}
