//! Does a task here or on a board.

mod inputs;
mod local;
mod pool;
mod resuming;
mod task;

use std::any::Any;

use anyhow::Result;
use boardcheck_settings::are_worded_as_keys;
use serde::de::DeserializeOwned;

pub use self::local::serve;
pub use self::pool::run_on;
pub use self::task::Task;
use self::task::Update;
use super::bench::BenchSpec;
use super::survey::Survey;
use super::verify::VerifySpec;
use crate::host::Occupant;
use crate::record::benchmark::Benchmark;
use crate::record::verification::Verification;
use crate::run::Event;
use crate::target::board::Board;
pub use crate::target::observer::Observer;
use crate::target::runtime::RuntimeOptions;

/// Where a job is done.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Executor {
    Local,
    Board(Board),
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
    pub fn perform<T: DeserializeOwned + Any>(
        &self,
        task: Task,
        observer: &dyn Observer,
    ) -> Result<T> {
        let Self::Board(board) = self else {
            return self.perform_emitting(task, observer, &mut |_| Ok(()));
        };
        board.persist(observer, &|| true, &mut |board| {
            Self::Board(board.clone()).perform_emitting(task.clone(), observer, &mut |_| Ok(()))
        })
    }

    /// One try of [`Self::perform`], which gives `emit` a run's events.
    fn perform_emitting<T: DeserializeOwned + Any>(
        &self,
        mut task: Task,
        observer: &dyn Observer,
        emit: &mut dyn FnMut(Event) -> Result<()>,
    ) -> Result<T> {
        let mut update = |update| {
            match update {
                Update::Event(event) => emit(event)?,
                Update::Progress(done, all) => observer.progress(done, all),
            }
            observer.check_interrupt()
        };
        match self {
            Self::Local => {
                let result: Box<dyn Any> = local::perform(task, observer, &mut update)?;
                Ok(*result.downcast().expect("the caller names the task's kind of result"))
            }
            Self::Board(board) => {
                let _occupant = Occupant::enter();
                let inputs = task.inputs()?;
                observer.check_inputs(&inputs.files)?;
                let mut steps = Vec::new();
                for (place, runtime) in task.runtimes().into_iter().enumerate() {
                    steps.push(runtime.clone());
                    runtime.compile.leave_here(place);
                }
                board.perform(
                    &task::Order { task, has_keys: are_worded_as_keys() },
                    &inputs,
                    &steps,
                    observer,
                    &mut update,
                )
            }
        }
    }
}
