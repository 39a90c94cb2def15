//! Does a task in this process: for this machine's user, or for another machine's.

use std::any::Any;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use boardcheck_settings::word_as_keys;
use serde::Serialize;

use super::Observer;
use super::task::{Assignment, Task, Update};
use crate::interrupt;
use crate::jobs::bench::sweep;
use crate::jobs::compare::in_step;
use crate::jobs::inspect::inspect;
use crate::jobs::qualify::qualify;
use crate::jobs::survey::survey;
use crate::jobs::verify::verify;
use crate::resolve::{SIDES, Setup};
use crate::run::Run;
use crate::target::board::{Agent, Reply};

/// The result of any kind of [`Task`].
pub trait TaskResult: Any {
    fn send(&self, agent: &Agent) -> Result<()>;
}

impl<T: Serialize + Any> TaskResult for T {
    fn send(&self, agent: &Agent) -> Result<()> {
        agent.send(&Reply::<(), _>::Done(self))
    }
}

pub fn perform(
    task: Task,
    observer: &dyn Observer,
    update: &mut dyn FnMut(Update) -> Result<()>,
) -> Result<Box<dyn TaskResult>> {
    let mut progress = |done, all| update(Update::Progress(done, all));
    Ok(match task {
        Task::Run(plan, resume) => {
            let run = Run::new(Setup::open(*plan, None)?)?;
            observer.check_inputs(&run.setup.input_files())?;
            run.execute(resume.as_deref(), &mut |event| update(Update::Event(event)))?;
            Box::new(())
        }
        Task::Compare { plans: [a, b], layers, gates } => {
            let a = Setup::open(*a, None).and_then(Run::new).context(SIDES[0])?;
            let b = Setup::open(*b, Some(Arc::clone(&a.setup.feed.dataset)))
                .and_then(Run::new)
                .context(SIDES[1])?;
            observer.check_inputs(&[a.setup.input_files(), b.setup.input_files()].concat())?;
            Box::new(in_step([&a, &b], layers, &gates, &mut progress)?)
        }
        Task::Verify(ref spec) => {
            observer.check_inputs(&task.inputs().unwrap_or_default().files)?;
            Box::new(verify(spec, &mut progress)?)
        }
        Task::Qualify(spec) => Box::new(qualify(&spec, &mut progress)?),
        Task::Bench(spec) => {
            observer.check_inputs(&spec.input_files()?)?;
            Box::new(sweep(&spec, &|| observer.check_interrupt(), &mut progress)?)
        }
        Task::Inspect(spec) => {
            observer.check_inputs(&spec.input_files())?;
            Box::new(inspect(&spec)?)
        }
        Task::Survey(options) => Box::new(survey(&options)?),
    })
}

/// Does one task for the machine at the other end of the standard streams.
///
/// `cache` and `job` are the folders that the board's shell has made.
pub fn serve(cache: &Path, job: &Path, timeout: Duration) -> Result<()> {
    let agent = Agent::start(cache, job)?;
    let send = |reply: Reply<Update>| agent.send(&reply);
    let result = (agent.receive(timeout)).and_then(|Assignment { task, has_keys }| {
        word_as_keys(has_keys);
        perform(task, &agent, &mut |update| send(Reply::Update(update)))
    });
    match result {
        Ok(result) => result.send(&agent),
        Err(error) if interrupt::can_resume_after(&error) => {
            send(Reply::Stopped(format!("{error:#}")))
        }
        Err(error) => send(Reply::Failed(format!("{error:#}"))),
    }
}
