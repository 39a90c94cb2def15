//! The `run` command.

use anyhow::Result;

use super::Verdict;

#[derive(clap::Args)]
pub struct Args {}

pub(super) fn execute(_args: Args) -> Result<Verdict> {
    todo!()
}
