//! What a job tells its caller, on this machine or on a board.

use std::path::PathBuf;

use anyhow::Result;

/// How a caller follows and stops a job.
pub trait Observer {
    /// Called often. An error ends the job, and is passed on.
    fn check_interrupt(&self) -> Result<()>;

    /// Hears of every file that the job reads, before any work. An error refuses the job.
    fn check_inputs(&self, _files: &[PathBuf]) -> Result<()> {
        Ok(())
    }

    fn progress(&self, _done: usize, _all: usize) {}

    /// The bytes sent to a board so far, and the bytes in all.
    fn uploaded(&self, _sent: u64, _all: u64) {}
}
