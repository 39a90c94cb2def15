//! The hidden command that does a job on the board, for `--board` on another machine.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use super::Verdict;
use crate::jobs::executor;

#[derive(clap::Args)]
pub struct Args {
    cache: PathBuf,
    job: PathBuf,
    timeout: u64,
}

pub(super) fn execute(args: Args) -> Result<Verdict> {
    executor::serve(&args.cache, &args.job, Duration::from_secs(args.timeout))?;
    Ok(Verdict::Passed)
}
