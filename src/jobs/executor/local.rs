//! Does a task in this process: for this machine's user, or for another machine's.

use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};

use super::Observer;
use super::task::{Task, TaskResult, Update};
use crate::interrupt;
use crate::jobs::bench::{Launcher, Sweep};
use crate::jobs::compare::in_step;
use crate::jobs::inspect::inspect;
use crate::jobs::survey::survey;
use crate::jobs::verify::verify;
use crate::resolve::{SIDES, Setup};
use crate::run::Run;
use crate::target::board::{Agent, Reply};

pub fn perform(
    task: Task,
    observer: &dyn Observer,
    update: &mut dyn FnMut(Update) -> Result<()>,
) -> Result<TaskResult> {
    let mut progress = |done, all| update(Update::Progress(done, all));
    Ok(match task {
        Task::Run(plan, resume) => {
            let run = Run::new(Setup::open(*plan, None)?)?;
            observer.check_inputs(&run.setup.input_files())?;
            run.execute(resume.as_deref(), &mut |event| update(Update::Event(event)))?.into()
        }
        Task::Compare { plans: [a, b], layers, gates } => {
            let a = Setup::open(*a, None).and_then(Run::new).context(SIDES[0])?;
            let b = Setup::open(*b, Some(Arc::clone(&a.setup.feed.dataset)))
                .and_then(Run::new)
                .context(SIDES[1])?;
            observer.check_inputs(&[a.setup.input_files(), b.setup.input_files()].concat())?;
            in_step([&a, &b], layers, &gates, &mut progress)?.into()
        }
        Task::Verify(ref spec) => {
            observer.check_inputs(&task.inputs().unwrap_or_default().files)?;
            verify(spec, &mut progress)?.into()
        }
        Task::Bench(spec) => {
            observer.check_inputs(&spec.input_files()?)?;
            let (sweep, mut done) = (Sweep::new(&spec)?, 0);
            progress(0, sweep.rows())?;
            let mut step = || {
                done += 1;
                progress(done, sweep.rows())
            };
            sweep
                .run(&Launcher::of_this_program()?, &|| observer.check_interrupt(), &mut step)?
                .into()
        }
        Task::Inspect(spec) => {
            observer.check_inputs(&spec.input_files())?;
            inspect(&spec)?.into()
        }
        Task::Survey(options) => survey(&options)?.into(),
    })
}

/// Does one task for the machine at the other end of the standard streams.
///
/// `cache` and `job` are the folders that the board's shell has made.
pub fn serve(cache: &Path, job: &Path, timeout: Duration) -> Result<()> {
    let agent = Agent::start(io::stdout(), cache, job)?;
    let input = io::stdin().as_fd().try_clone_to_owned()?;
    let send = |reply: Reply<Update, TaskResult>| agent.send(&reply);
    let outcome = (agent.receive(input, timeout))
        .and_then(|task| perform(task, &agent, &mut |update| send(Reply::Update(update))));
    send(match outcome {
        Ok(outcome) => Reply::Done(outcome),
        Err(error) if interrupt::can_resume_after(&error) => Reply::Stopped(format!("{error:#}")),
        Err(error) => Reply::Failed(format!("{error:#}")),
    })
}

impl Observer for Agent {
    /// The agent ends the process itself when the other machine has gone.
    fn check_interrupt(&self) -> Result<()> {
        Ok(())
    }

    fn check_inputs(&self, files: &[PathBuf]) -> Result<()> {
        self.refuse_own_files(files)
    }
}
