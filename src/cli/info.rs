//! The `info` command.

use std::path::PathBuf;

use anyhow::Result;

use super::Verdict;
use super::board::BoardFlags;
use super::console::{self, Console};
use crate::files::{OutputFile, STDOUT};
use crate::jobs::executor::Task;
use crate::jobs::survey::Survey;
use crate::outputs::Reports;
use crate::record::stored::Kind;
use crate::report;
use crate::target::runtime::RuntimeOptions;

const KIND: Kind = Kind { name: "info", version: 1 };

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  boardcheck info --json",
    mut_arg("fp16_turbo_mode", |flag| flag.hide(true)),
    mut_arg("bf16_turbo_mode", |flag| flag.hide(true)),
    mut_arg("compute_options", |flag| flag.hide(true)),
)]
pub struct Args {
    /// Write JSON to FILE. Without FILE, or with -, print it in place of the text
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = STDOUT)]
    json: Option<PathBuf>,
    #[command(flatten)]
    runtime: RuntimeOptions,
    #[command(flatten)]
    board: BoardFlags,
}

pub(super) fn execute(args: Args) -> Result<Verdict> {
    let json = Reports::check(KIND, &args.json, &None)?.files;
    let survey: Survey =
        args.board.executor().perform(Task::Survey(args.runtime), &Console::default())?;
    json.iter().try_for_each(|file| file.write(|out| KIND.write(out, &survey)))?;
    if !json.iter().any(OutputFile::is_stdout) {
        console::print(|out| report::host::write(out, &survey))?;
    }
    Ok(Verdict::Passed)
}
