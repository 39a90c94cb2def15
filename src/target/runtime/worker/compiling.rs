//! Tells a worker that compiles from one that hangs: a compiler keeps a CPU busy.

use std::cell::Cell;
use std::time::{Duration, Instant};
use std::{fmt, fs, thread};

/// A compilation may take so many times the time limit.
const FACTOR: u32 = 10;
/// For how long the worker is watched each time that the limit has passed.
const SAMPLE: Duration = Duration::from_secs(1);
/// Of a hundred in a second. A driver's idle threads take fewer.
const BUSY_TICKS: u64 = 3;

#[derive(Debug)]
pub struct Stalled;

impl fmt::Display for Stalled {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("the worker does nothing")
    }
}

impl std::error::Error for Stalled {}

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

    pub fn check(&self) -> Result<(), Stalled> {
        let is_due = |_: &u32| self.last_sample.get().elapsed() >= self.limit;
        let Some(process) = self.process.filter(is_due) else { return Ok(()) };
        let before = group_ticks(process);
        thread::sleep(SAMPLE);
        self.last_sample.set(Instant::now());
        match before.zip(group_ticks(process)) {
            Some((before, after)) if after.abs_diff(before) < BUSY_TICKS => Err(Stalled),
            _ => Ok(()),
        }
    }
}

/// The CPU time of `process` and of those that it has started, which share its group.
fn group_ticks(process: u32) -> Option<u64> {
    let group_and_ticks = |process: u32| {
        let status = fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
        let fields = Vec::from_iter(status.rsplit_once(") ")?.1.split(' '));
        let ticks = fields.get(11..15)?.iter().filter_map(|ticks| ticks.parse::<u64>().ok());
        Some((fields[2].to_owned(), ticks.sum::<u64>()))
    };
    let (own, _) = group_and_ticks(process)?;
    let all = fs::read_dir("/proc").ok()?.flatten();
    let all = all.filter_map(|entry| group_and_ticks(entry.file_name().to_str()?.parse().ok()?));
    Some(all.filter(|(group, _)| *group == own).map(|(_, ticks)| ticks).sum())
}
