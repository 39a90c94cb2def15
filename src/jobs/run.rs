//! One model on one data set: resolve, run, judge. Every command that scores a model comes here.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use super::assumption::{self, Question};
use super::executor::{Executor, Observer, Task, run_on};
use crate::dataset::Dataset;
use crate::interrupt::Interrupted;
use crate::judge::Judge;
use crate::record::soak::Ending;
use crate::record::{Record, Tested};
use crate::resolve::{Plan, Setup};
use crate::run::{Event, Recorder, Resume, Run};
use crate::target::board::Board;

/// A run that has passed every check that can be made before it starts.
pub struct RunJob {
    pub site: Site,
    pub judge: Judge,
}

/// A board resolves the plan itself, since the runtime may be that board's alone.
pub enum Site {
    Here(Box<Run>),
    Board(Board, Box<Plan>),
}

impl RunJob {
    pub fn resolve(plan: Plan, executor: &Executor, observer: &dyn Observer) -> Result<Self> {
        Self::open(plan, executor, None)?.tested(observer)
    }

    /// For a `setup` that the caller has opened in a way of its own.
    pub fn of(setup: Setup, observer: &dyn Observer) -> Result<Self> {
        let judge = Judge::open(&setup.plan.spec.gates, None)?;
        Self { site: Site::Here(Box::new(Run::new(setup)?)), judge }.tested(observer)
    }

    /// Leaves the assumptions untested. Takes the data set if it is open already.
    pub(super) fn open(
        mut plan: Plan,
        executor: &Executor,
        dataset: Option<Arc<Dataset>>,
    ) -> Result<Self> {
        let judge = Judge::open(&plan.spec.gates, executor.board().map(Board::host))?;
        plan.earlier.extend(judge.baseline.iter().flat_map(|baseline| baseline.predictions()));
        plan.holds_placement = judge.baseline.as_ref().is_some_and(|it| it.holds_placement());
        let site = match executor {
            Executor::Local => Site::Here(Box::new(Run::new(Setup::open(plan, dataset)?)?)),
            Executor::Board(board) => Site::Board(board.clone(), Box::new(plan)),
        };
        Ok(Self { site, judge })
    }

    fn tested(mut self, observer: &dyn Observer) -> Result<Self> {
        let gates = self.plan().spec.gates.shared.clone();
        assumption::test(&mut [Some(&mut self)], Question::Run(&gates), observer)?;
        Ok(self)
    }

    pub fn plan(&self) -> &Plan {
        match &self.site {
            Site::Here(run) => &run.setup.plan,
            Site::Board(_, plan) => plan,
        }
    }

    pub fn here(&self) -> Option<&Run> {
        match &self.site {
            Site::Here(run) => Some(run),
            Site::Board(..) => None,
        }
    }

    pub(super) fn set_tested(&mut self, tested: Tested) {
        match &mut self.site {
            Site::Here(run) => run.set_tested(tested),
            Site::Board(_, plan) => plan.tested = Some(tested),
        }
    }

    /// Every file that the run reads.
    pub fn input_files(&self) -> Result<Vec<PathBuf>> {
        match &self.site {
            Site::Here(run) => Ok(run.setup.input_files()),
            Site::Board(_, plan) => Ok(Task::Run(plan.clone(), None).inputs()?.files),
        }
    }

    /// As [`Run::execute`]. A lost connection is an [`Interrupted`].
    ///
    /// Once a soak has begun, an interruption is its ending and no error: what it has found must
    /// not be lost, and it cannot go on in another process.
    pub fn execute(
        &self,
        resume: Option<&Resume>,
        observer: &dyn Observer,
        emit: &mut dyn FnMut(Event) -> Result<()>,
    ) -> Result<()> {
        let mut latest = None;
        let mut pass_on = |event: Event| {
            if let Event::Soak(soak) = &event {
                latest = Some(soak.clone());
            }
            emit(event)
        };
        let executed = match &self.site {
            Site::Here(run) => {
                observer.check_inputs(&run.setup.input_files())?;
                run.execute(resume, &mut |event| {
                    pass_on(event).and_then(|()| observer.check_interrupt())
                })
            }
            Site::Board(board, plan) => run_on(board, plan, resume, observer, &mut pass_on),
        };
        match (executed, latest) {
            (Err(error), Some(mut soak)) if error.is::<Interrupted>() => {
                soak.ending.get_or_insert(match observer.check_interrupt() {
                    Ok(()) => Ending::Lost(format!("{error:#}")),
                    Err(_) => Ending::Interrupted,
                });
                emit(Event::Soak(soak))
            }
            (executed, _) => executed,
        }
    }

    /// Runs all cases, and judges them.
    pub fn record(&self, observer: &dyn Observer) -> Result<Record> {
        let mut recorder = Recorder::default();
        self.execute(None, observer, &mut |event| {
            recorder.add(event);
            observer.progress(recorder.finished(), recorder.planned());
            Ok(())
        })?;
        Ok(self.judge.judge(recorder.finish()?))
    }
}
