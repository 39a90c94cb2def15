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
use self::task::{Assignment, Update};
use super::bench::BenchSpec;
use super::verify::VerifySpec;
use crate::host::Occupant;
use crate::record::benchmark::Benchmark;
use crate::record::verification::Verification;
use crate::run::Event;
use crate::target::board::Board;
pub use crate::target::observer::Observer;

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

    /// `T` is the kind of result that `task` has.
    pub fn perform<T: DeserializeOwned + Any>(
        &self,
        task: Task,
        observer: &dyn Observer,
    ) -> Result<T> {
        let Self::Board(board) = self else {
            let mut update = |update| pass_on(update, observer, &mut |_| Ok(()));
            let result: Box<dyn Any> = local::perform(task, observer, &mut update)?;
            return Ok(*result.downcast().expect("the caller names the task's kind of result"));
        };
        board.persist(observer, &|| true, &mut |board| {
            try_on(board, task.clone(), observer, &mut |_| Ok(()))
        })
    }
}

/// Takes a run's events.
type Emit<'a> = &'a mut dyn FnMut(Event) -> Result<()>;

/// One try of [`Executor::perform`] on a board.
fn try_on<T: DeserializeOwned>(
    board: &Board,
    mut task: Task,
    observer: &dyn Observer,
    emit: Emit,
) -> Result<T> {
    let _occupant = Occupant::enter();
    let inputs = task.inputs()?;
    observer.check_inputs(&inputs.files)?;
    let mut steps = Vec::new();
    for (place, runtime) in task.runtimes().into_iter().enumerate() {
        steps.push(runtime.clone());
        runtime.compile.leave_here(place);
    }
    let task = Assignment { task, has_keys: are_worded_as_keys() };
    board.perform(&task, &inputs, &steps, observer, &mut |update| pass_on(update, observer, emit))
}

fn pass_on(update: Update, observer: &dyn Observer, emit: Emit) -> Result<()> {
    match update {
        Update::Event(event) => emit(event)?,
        Update::Progress(done, all) => observer.progress(done, all),
    }
    observer.check_interrupt()
}
