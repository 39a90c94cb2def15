//! Does a task in this process: for this machine's user, or for another machine's.

use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use super::Observer;
use super::task::{Outcome, Task, Update};
use crate::interrupt;
use crate::jobs::bench::{Launcher, Sweep};
use crate::jobs::compare::Plan;
use crate::jobs::inspect::inspect;
use crate::jobs::survey::survey;
use crate::jobs::verify::verify;
use crate::run::Run;
use crate::target::board::{Agent, Reply};

pub fn perform(
    task: Task,
    observer: &dyn Observer,
    update: &mut dyn FnMut(Update) -> Result<()>,
) -> Result<Outcome> {
    let mut done = 0;
    Ok(match task {
        Task::Run(job, resume) => {
            let run = Run::prepare(&job)?;
            observer.check_inputs(&run.input_files())?;
            run.execute(resume.as_deref(), &mut |event| update(Update::Event(event)))?;
            Outcome::Ran
        }
        Task::Compare(job) => {
            let plan = Plan::prepare(*job)?;
            observer.check_inputs(&plan.input_files())?;
            update(Update::Notes(plan.notes()))?;
            let all = plan.planned();
            Outcome::Compared(Box::new(plan.execute(&mut || {
                done += 1;
                update(Update::Progress(done, all))
            })?))
        }
        Task::Verify(job) => {
            observer.check_inputs(&Task::Verify(job.clone()).inputs().unwrap_or_default().files)?;
            let progress = &mut |done, all| update(Update::Progress(done, all));
            Outcome::Verified(Box::new(verify(&job, progress)?))
        }
        Task::Bench(plan) => {
            observer.check_inputs(&plan.input_files()?)?;
            let sweep = Sweep::new(&plan)?;
            update(Update::Progress(0, sweep.rows()))?;
            let mut step = || {
                done += 1;
                update(Update::Progress(done, sweep.rows()))
            };
            let launcher = Launcher::of_this_program()?;
            Outcome::Measured(Box::new(sweep.run(
                &launcher,
                &|| observer.check_interrupt(),
                &mut step,
            )?))
        }
        Task::Inspect(request) => {
            observer.check_inputs(&request.input_files())?;
            Outcome::Inspected(Box::new(inspect(&request)?))
        }
        Task::Survey(options) => Outcome::Surveyed(Box::new(survey(&options)?)),
    })
}

/// Does one task for the machine at the other end of the standard streams.
///
/// `cache` and `job` are the folders that the board's shell has made.
pub fn serve(cache: &Path, job: &Path, timeout: Duration) -> Result<()> {
    let agent = Agent::start(io::stdout(), cache, job)?;
    let input = io::stdin().as_fd().try_clone_to_owned()?;
    let send = |reply: Reply<Update, Outcome>| agent.send(&reply);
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
