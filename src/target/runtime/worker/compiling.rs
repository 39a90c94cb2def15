//! Tells a worker that compiles from one that hangs: a compiler keeps a CPU busy.

use std::cell::Cell;
use std::time::{Duration, Instant};
use std::{io, thread};

use crate::host::Family;

/// A compilation may take so many times the time limit.
const FACTOR: u32 = 10;
/// For how long the worker is watched each time that the limit has passed.
const SAMPLE: Duration = Duration::from_secs(1);
/// Of a hundred in a second. A driver's idle threads take fewer.
const BUSY_TICKS: u64 = 3;

/// The wait for a worker that has said that it compiles.
pub struct Watch {
    /// Absent if the compiler runs out of sight.
    process: Option<u32>,
    limit: Duration,
    start: Instant,
    last_sample: Cell<Instant>,
}

impl Watch {
    pub fn new(process: Option<u32>, limit: Duration) -> Self {
        Self { process, limit, start: Instant::now(), last_sample: Cell::new(Instant::now()) }
    }

    /// The time that is left even for a busy worker.
    pub fn limit(&self) -> Duration {
        self.limit.saturating_mul(FACTOR).saturating_sub(self.start.elapsed())
    }

    /// Fails if the worker does nothing.
    pub fn check(&self) -> io::Result<()> {
        let is_due = |_: &u32| self.last_sample.get().elapsed() >= self.limit;
        let Some(process) = self.process.filter(is_due) else { return Ok(()) };
        let before = Family::of(process).cpu_ticks();
        thread::sleep(SAMPLE);
        self.last_sample.set(Instant::now());
        let ticks = before.zip(Family::of(process).cpu_ticks());
        let is_idle = ticks.is_some_and(|(before, after)| after.abs_diff(before) < BUSY_TICKS);
        if is_idle { Err(io::ErrorKind::TimedOut.into()) } else { Ok(()) }
    }
}
