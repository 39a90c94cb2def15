//! The errors after which finished work is worth keeping.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use anyhow::{Error, Result};

/// Set once Ctrl-C or SIGTERM has come, if the program has taken those signals over.
pub static REQUESTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// A job was cut short from outside: by a signal or a lost connection.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Interrupted(pub String);

/// A runtime in a child process crashed, hung, sent nonsense or failed in an inference.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct WorkerFault(pub String);

/// The cause of a [`WorkerFault`] in which the runtime itself said that it cannot run the inference.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Declined(pub String);

/// The context of a [`WorkerFault`] that came before any model, and so is no fault of an operator.
#[derive(Debug, thiserror::Error)]
#[error("the runtime does not start")]
pub struct NotStarted;

/// A worker failed for a reason that says nothing about the model: an error in its own code, a wrong
/// option, or a device that does not start. It is the context of an [`std::io::Error`], since it
/// ends a job as a full disk does.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct WorkerUnusable(pub String);

/// The context of a [`WorkerFault`] after which earlier results may belong to other cases.
#[derive(Debug, thiserror::Error)]
#[error("results cannot be matched to their cases")]
pub struct OutOfStep;

pub fn check_requested() -> Result<()> {
    match REQUESTED.load(Ordering::Relaxed) {
        true => Err(Interrupted("interrupted".into()).into()),
        false => Ok(()),
    }
}

/// Whether the same job may well get further the next time.
pub fn can_resume_after(error: &Error) -> bool {
    (error.is::<Interrupted>() || error.is::<WorkerFault>() || error.is::<WorkerUnusable>())
        && !error.is::<OutOfStep>()
}
