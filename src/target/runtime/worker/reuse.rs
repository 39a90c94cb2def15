//! Keeps workers alive from one model to the next, for a job that loads many.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::process::{Launch, Process};

/// The idle workers, and how many callers want them kept.
static KEPT: Mutex<(Vec<Process>, usize)> = Mutex::new((Vec::new(), 0));

fn kept() -> MutexGuard<'static, (Vec<Process>, usize)> {
    KEPT.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Ends the idle workers when it is dropped, so that they let go of their devices.
#[must_use]
pub struct KeptWorkers(());

/// While the result lives, a worker whose model is dropped loads the next one.
pub fn keep_workers() -> KeptWorkers {
    kept().1 += 1;
    KeptWorkers(())
}

impl Drop for KeptWorkers {
    fn drop(&mut self) {
        let mut kept = kept();
        kept.0.clear();
        kept.1 -= 1;
    }
}

pub(super) fn take(launch: &Launch, variables: &[(String, String)]) -> Option<Process> {
    kept().0.extract_if(.., |it| it.launch == *launch && it.variables == variables).next()
}

pub(super) fn release(process: Process) {
    let mut kept = kept();
    if kept.1 > 0 && process.is_idle() {
        process.clear_log();
        kept.0.push(process);
    }
}
