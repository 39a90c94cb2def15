//! The hidden command that does a job on the board, for `--board` on another machine.

use std::io;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use super::{Verdict, bench, info};
use crate::bench::Sweep;
use crate::board::{Outcome, Reply, Task, Worker};
use crate::compare::Plan;
use crate::run::Run;

#[derive(clap::Args)]
pub struct Args {
    cache: PathBuf,
    job: PathBuf,
    timeout: u64,
}

pub(super) fn execute(args: Args) -> Result<Verdict> {
    let worker = Worker::start(io::stdout(), &args.cache, &args.job)?;
    let input = io::stdin().as_fd().try_clone_to_owned()?;
    let task = worker.receive(input, Duration::from_secs(args.timeout));
    let outcome = task.and_then(|task| perform(task, &worker));
    worker.send(&outcome.map_or_else(|error| Reply::Failed(format!("{error:#}")), Reply::Done))?;
    Ok(Verdict::Passed)
}

fn perform(task: Task, worker: &Worker) -> Result<Outcome> {
    let steps = |all: usize| {
        let mut done = 0;
        worker.send(&Reply::Progress(done, all)).map(|()| {
            move || {
                done += 1;
                worker.send(&Reply::Progress(done, all))
            }
        })
    };
    Ok(match task {
        Task::Run(job, resume) => {
            let run = Run::prepare(&job)?;
            worker.check_inputs(&run.input_files())?;
            run.execute(resume.as_deref(), &mut |event| worker.send(&Reply::Event(event)))?;
            Outcome::Ran
        }
        Task::Compare(job) => {
            let plan = Plan::prepare(*job)?;
            worker.check_inputs(&plan.input_files())?;
            worker.send(&Reply::Notes(plan.notes()))?;
            let mut step = steps(plan.planned())?;
            Outcome::Compared(Box::new(plan.execute(&mut step)?))
        }
        Task::Bench(plan) => {
            worker.check_inputs(&plan.input_files()?)?;
            let sweep = Sweep::new(&plan)?;
            let mut step = steps(sweep.rows())?;
            let benchmark = sweep.run(&bench::launcher()?, &|| Ok(()), &mut || drop(step()))?;
            Outcome::Measured(Box::new(benchmark))
        }
        Task::Info { json, plug_ins } => {
            Outcome::Described(info::describe(json, plug_ins.as_deref())?)
        }
    })
}
