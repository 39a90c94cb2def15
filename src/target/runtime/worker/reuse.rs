//! Keeps workers alive from one model to the next, for a job that loads many.

use std::sync::Mutex;

use super::process::{Launch, Process};
use crate::target::shared::lock;

struct Kept {
    idle: Vec<Process>,
    /// How many callers want them kept.
    keepers: usize,
}

static KEPT: Mutex<Kept> = Mutex::new(Kept { idle: Vec::new(), keepers: 0 });

/// Ends the idle workers when it is dropped, so that they let go of their devices.
#[must_use]
pub struct KeptWorkers(());

/// While the result lives, a worker whose model is dropped loads the next one.
pub fn keep_workers() -> KeptWorkers {
    lock(&KEPT).keepers += 1;
    KeptWorkers(())
}

impl Drop for KeptWorkers {
    fn drop(&mut self) {
        let mut kept = lock(&KEPT);
        kept.idle.clear();
        kept.keepers -= 1;
    }
}

pub(super) fn take(launch: &Launch) -> Option<Process> {
    lock(&KEPT).idle.extract_if(.., |it| it.launch == *launch).next()
}

pub(super) fn release(process: Process) {
    let mut kept = lock(&KEPT);
    if kept.keepers > 0 && process.is_idle() {
        process.clear_log();
        kept.idle.push(process);
    }
}
