//! Keeps workers busy, by sending each its next batches before it has answered the last.

use std::collections::VecDeque;
use std::panic::resume_unwind;
use std::thread::{self, Scope, ScopedJoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use boardcheck_settings::JOBS;
use itertools::Itertools;

use super::model::{WorkerModel, WorkerSession};
use crate::target::runtime::{Inference, Queue};
use crate::tensor::Tensor;

/// Bounds on the batches that wait for one worker. It always has the next one.
const MAX_WAITING: usize = 32;
const MAX_WAITING_BYTES: usize = 4 << 20;

pub(super) struct WorkerQueue<'scope, 'model> {
    model: &'model WorkerModel,
    scope: &'scope Scope<'scope, 'model>,
    workers: Vec<WorkerSession<'model>>,
    starting: Vec<ScopedJoinHandle<'scope, Result<WorkerSession<'model>>>>,
    unstarted: usize,
    /// The worker of each batch that has no result yet, oldest first.
    waiting: VecDeque<usize>,
    batches_a_worker: usize,
    waited: Duration,
}

impl<'scope, 'model> WorkerQueue<'scope, 'model> {
    pub fn new(
        model: &'model WorkerModel,
        jobs: usize,
        scope: &'scope Scope<'scope, 'model>,
    ) -> Result<Self> {
        let bytes: usize =
            model.interface.info.zeros()?.iter().map(|input| input.bytes().len()).sum();
        Ok(Self {
            model,
            scope,
            workers: vec![model.start_session()?],
            starting: Vec::new(),
            unstarted: jobs.saturating_sub(1),
            waiting: VecDeque::new(),
            batches_a_worker: (MAX_WAITING_BYTES / bytes.max(1)).clamp(2, MAX_WAITING),
            waited: Duration::ZERO,
        })
    }

    /// More workers start only once the first has kept the job waiting for as long as a start
    /// takes, so a short job never pays for them.
    fn add_workers(&mut self) -> Result<()> {
        if self.waited > self.model.load_time {
            for _ in 0..std::mem::take(&mut self.unstarted) {
                let model = self.model;
                let start = thread::Builder::new()
                    .spawn_scoped(self.scope, move || model.start_session())
                    .with_context(|| format!("cannot start a thread: lower {JOBS}"))?;
                self.starting.push(start);
            }
        }
        for started in self.starting.extract_if(.., |start| start.is_finished()) {
            self.workers.push(started.join().unwrap_or_else(|panic| resume_unwind(panic))?);
        }
        Ok(())
    }
}

impl Queue for WorkerQueue<'_, '_> {
    fn is_full(&self) -> bool {
        self.waiting.len() >= self.workers.len() * self.batches_a_worker
    }

    fn send(&mut self, inputs: &[Tensor]) -> Result<()> {
        self.add_workers()?;
        let load = |worker| self.waiting.iter().filter(|&&busy| busy == worker).count();
        let worker = (0..self.workers.len()).map(load).position_min().unwrap_or_default();
        self.workers[worker].send(inputs)?;
        self.waiting.push_back(worker);
        Ok(())
    }

    fn receive(&mut self) -> Result<Inference> {
        let worker = self.waiting.pop_front().context("no batch was sent")?;
        let start = Instant::now();
        let inference = self.workers[worker].receive();
        self.waited += start.elapsed();
        inference
    }
}
