//! Does a job here or on a board. No other part of the program knows the difference.

mod inputs;
mod local;
mod sides;
mod task;

use std::path::PathBuf;

use anyhow::{Error, Result, anyhow};

pub use self::local::serve;
pub use self::sides::compare_sides;
use self::task::{Outcome, Task, Update};
use crate::jobs::bench;
use crate::jobs::compare;
use crate::jobs::inspect::{self, Inspection};
use crate::jobs::survey::Survey;
use crate::jobs::verify;
use crate::record::Record;
use crate::record::benchmark::Benchmark;
use crate::record::comparison::Comparison;
use crate::record::verification::Verification;
use crate::run::{Event, Recorder, Resume, Run};
use crate::spec::RunSpec;
use crate::target::board::{Board, Watch};
use crate::target::runtime::RuntimeOptions;

/// Where a job is done.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Executor {
    Local,
    Board(Board),
}

/// How a caller follows and stops a job.
pub trait Observer {
    /// Called often. An error ends the job, and is passed on.
    fn check_interrupt(&self) -> Result<()>;

    /// Hears of every file that the job reads, before any work. An error refuses the job.
    fn check_inputs(&self, _files: &[PathBuf]) -> Result<()> {
        Ok(())
    }

    /// What the user should hear.
    fn notes(&self, _notes: &[String]) {}

    fn progress(&self, _done: usize, _all: usize) {}

    /// The bytes sent to a board so far, and the bytes in all.
    fn uploaded(&self, _sent: u64, _all: u64) {}
}

impl From<Option<Board>> for Executor {
    fn from(board: Option<Board>) -> Self {
        board.map_or(Self::Local, Self::Board)
    }
}

impl Executor {
    /// Sees that jobs can start.
    pub fn reach(&self, observer: &dyn Observer) -> Result<()> {
        match self {
            Self::Local => Ok(()),
            Self::Board(board) => watching(observer, |watch| board.reach(watch)),
        }
    }

    /// Makes the checks on `job` that need no inference and no board, and gives the files that it reads.
    pub fn check(&self, job: &RunSpec) -> Result<Vec<PathBuf>> {
        match self {
            Self::Local => Ok(Run::prepare(job)?.input_files()),
            Self::Board(_) => Ok(Task::run(job).inputs()?.files),
        }
    }

    /// As [`Run::execute`]. A lost connection is an [`crate::interrupt::Interrupted`].
    pub fn run(
        &self,
        job: &RunSpec,
        resume: Option<&Resume>,
        observer: &dyn Observer,
        emit: &mut dyn FnMut(Event) -> Result<()>,
    ) -> Result<()> {
        let task = Task::Run(Box::new(job.clone()), resume.cloned().map(Box::new));
        self.perform(task, observer, emit).map(drop)
    }

    /// Runs all cases.
    pub fn record(&self, job: &RunSpec, observer: &dyn Observer) -> Result<Record> {
        let (mut recorder, mut planned) = (Recorder::default(), 0);
        self.run(job, None, observer, &mut |event| {
            if let Event::Started(header) = &event {
                planned = header.planned;
            }
            recorder.add(event);
            observer.progress(recorder.finished(), planned);
            Ok(())
        })?;
        recorder.finish()
    }

    pub fn compare(
        &self,
        job: compare::CompareSpec,
        observer: &dyn Observer,
    ) -> Result<Comparison> {
        match self.perform(Task::Compare(Box::new(job)), observer, &mut |_| Ok(()))? {
            Outcome::Compared(comparison) => comparison.verify().map(|()| *comparison),
            _ => Err(wrong_outcome()),
        }
    }

    pub fn verify(
        &self,
        job: &verify::VerifySpec,
        observer: &dyn Observer,
    ) -> Result<Verification> {
        // A board need not hear of a job that names no runtime.
        job.compute()?;
        match self.perform(Task::Verify(Box::new(job.clone())), observer, &mut |_| Ok(()))? {
            Outcome::Verified(verification) => Ok(*verification),
            _ => Err(wrong_outcome()),
        }
    }

    pub fn bench(&self, plan: &bench::BenchSpec, observer: &dyn Observer) -> Result<Benchmark> {
        match self.perform(Task::Bench(Box::new(plan.clone())), observer, &mut |_| Ok(()))? {
            Outcome::Measured(benchmark) => Ok(*benchmark),
            _ => Err(wrong_outcome()),
        }
    }

    pub fn inspect(
        &self,
        request: &inspect::InspectSpec,
        observer: &dyn Observer,
    ) -> Result<Inspection> {
        match self.perform(Task::Inspect(Box::new(request.clone())), observer, &mut |_| Ok(()))? {
            Outcome::Inspected(inspection) => Ok(*inspection),
            _ => Err(wrong_outcome()),
        }
    }

    pub fn survey(&self, options: &RuntimeOptions, observer: &dyn Observer) -> Result<Survey> {
        match self.perform(Task::Survey(options.clone()), observer, &mut |_| Ok(()))? {
            Outcome::Surveyed(survey) => Ok(*survey),
            _ => Err(wrong_outcome()),
        }
    }

    fn perform(
        &self,
        task: Task,
        observer: &dyn Observer,
        emit: &mut dyn FnMut(Event) -> Result<()>,
    ) -> Result<Outcome> {
        let mut update = |update| {
            match update {
                Update::Event(event) => emit(event)?,
                Update::Notes(notes) => observer.notes(&notes),
                Update::Progress(done, all) => observer.progress(done, all),
            }
            observer.check_interrupt()
        };
        match self {
            Self::Local => local::perform(task, observer, &mut update),
            Self::Board(board) => {
                let inputs = task.inputs()?;
                observer.check_inputs(&inputs.files)?;
                watching(observer, |watch| board.perform(&task, &inputs, watch, &mut update))
            }
        }
    }
}

/// Does `work` on a board under the eyes of `observer`.
pub fn watching<T>(observer: &dyn Observer, work: impl FnOnce(Watch) -> Result<T>) -> Result<T> {
    work(Watch {
        check_interrupt: &|| observer.check_interrupt(),
        sent: &|sent, all| observer.uploaded(sent, all),
    })
}

fn wrong_outcome() -> Error {
    anyhow!(
        "the board answered another job than it was given: build both programs from the same source"
    )
}
