//! Does a task here or on a board.

mod inputs;
mod local;
mod task;

use std::path::PathBuf;

use anyhow::{Context, Result};

pub use self::local::serve;
pub use self::task::Task;
use self::task::{TaskResult, Update};
use super::bench::BenchSpec;
use super::survey::Survey;
use super::verify::VerifySpec;
use crate::record::benchmark::Benchmark;
use crate::record::verification::Verification;
use crate::run::Event;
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

    fn progress(&self, _done: usize, _all: usize) {}

    /// The bytes sent to a board so far, and the bytes in all.
    fn uploaded(&self, _sent: u64, _all: u64) {}
}

/// Only heeds Ctrl-C, if the program has taken that over.
pub struct Unobserved;

impl Observer for Unobserved {
    fn check_interrupt(&self) -> Result<()> {
        crate::interrupt::check_requested()
    }
}

impl From<Option<Board>> for Executor {
    fn from(board: Option<Board>) -> Self {
        board.map_or(Self::Local, Self::Board)
    }
}

impl Executor {
    pub fn board(&self) -> Option<&Board> {
        match self {
            Self::Local => None,
            Self::Board(board) => Some(board),
        }
    }

    /// Sees that jobs can start.
    pub fn reach(&self, observer: &dyn Observer) -> Result<()> {
        match self {
            Self::Local => Ok(()),
            Self::Board(board) => watching(observer, |watch| board.reach(watch)),
        }
    }

    pub fn verify(&self, spec: &VerifySpec, observer: &dyn Observer) -> Result<Verification> {
        // A board need not hear of a job that names no runtime.
        spec.compute()?;
        self.perform(Task::Verify(Box::new(spec.clone())), observer)
    }

    pub fn bench(&self, spec: &BenchSpec, observer: &dyn Observer) -> Result<Benchmark> {
        self.perform(Task::Bench(Box::new(spec.clone())), observer)
    }

    pub fn survey(&self, options: &RuntimeOptions, observer: &dyn Observer) -> Result<Survey> {
        self.perform(Task::Survey(options.clone()), observer)
    }

    /// `T` is the kind of result that `task` has.
    pub fn perform<T>(&self, task: Task, observer: &dyn Observer) -> Result<T>
    where
        TaskResult: Into<Option<T>>,
    {
        self.perform_emitting(task, observer, &mut |_| Ok(()))
    }

    /// As [`Self::perform`], and gives `emit` a run's events.
    pub(super) fn perform_emitting<T>(
        &self,
        task: Task,
        observer: &dyn Observer,
        emit: &mut dyn FnMut(Event) -> Result<()>,
    ) -> Result<T>
    where
        TaskResult: Into<Option<T>>,
    {
        let mut update = |update| {
            match update {
                Update::Event(event) => emit(event)?,
                Update::Progress(done, all) => observer.progress(done, all),
            }
            observer.check_interrupt()
        };
        let result = match self {
            Self::Local => local::perform(task, observer, &mut update)?,
            Self::Board(board) => {
                let inputs = task.inputs()?;
                observer.check_inputs(&inputs.files)?;
                watching(observer, |watch| board.perform(&task, &inputs, watch, &mut update))?
            }
        };
        result.into().context("the board answered another job than it was given")
    }
}

/// Does `work` on a board under the eyes of `observer`.
pub fn watching<T>(observer: &dyn Observer, work: impl FnOnce(Watch) -> Result<T>) -> Result<T> {
    work(Watch {
        check_interrupt: &|| observer.check_interrupt(),
        sent: &|sent, all| observer.uploaded(sent, all),
    })
}
