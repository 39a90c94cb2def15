//! How a board fails, and what its jobs remember of that.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, TryLockError};
use std::time::Instant;

/// The board or the way to it has failed, and not the job.
#[derive(Debug)]
pub(super) struct Lost {
    pub how: Loss,
    /// The board's last sign of life, or the start of a login that got none.
    pub since: Instant,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Loss {
    /// A working connection has ended.
    Dropped,
    /// A working connection has gone silent.
    Frozen,
    Unreachable,
    /// A key or a setting is wrong, which no wait would mend.
    Refused,
}

impl fmt::Display for Lost {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Lost {}

/// What the clones of a board have in common. It is no part of how the board is used.
#[derive(Debug, Default)]
pub struct Shared<T>(Arc<Mutex<T>>);

impl<T> Shared<T> {
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `None` while another thread holds it.
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        match self.0.try_lock() {
            Err(TryLockError::WouldBlock) => None,
            Err(TryLockError::Poisoned(guard)) => Some(guard.into_inner()),
            Ok(guard) => Some(guard),
        }
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> PartialEq for Shared<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<T> Eq for Shared<T> {}

/// What is known of one board.
#[derive(Debug, Default)]
pub struct Health {
    /// It has answered, or a suite names it. A mistyped name on a command line is not waited for.
    pub is_known: bool,
    /// Why it has been given up.
    pub down: Option<String>,
    pub(super) has_frozen: bool,
}

impl Health {
    pub fn known() -> Shared<Self> {
        let health = Shared::<Self>::default();
        health.lock().is_known = true;
        health
    }
}

/// What has happened to some jobs through no fault of theirs.
#[derive(Debug, Default)]
pub struct Incidents {
    /// Each drop, and what was done about it.
    pub retries: Vec<String>,
    /// Why a job was left without a board.
    pub down: Option<String>,
}
