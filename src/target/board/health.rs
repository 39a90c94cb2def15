//! How a board fails, and what its jobs remember of that.

use std::time::Instant;

use crate::target::shared::Shared;

/// The board or the way to it has failed, and not the job.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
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
