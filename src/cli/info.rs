//! The `info` command.

use std::path::PathBuf;

use anyhow::Result;

use super::Verdict;
use super::board::BoardFlags;
use super::console::{self, Console};
use crate::backend::RuntimeOptions;
use crate::record::stored::Kind;
use crate::report;

const KIND: Kind = Kind { name: "info", version: 1 };

#[derive(clap::Args)]
#[command(after_help = "Example:\n  boardcheck info --json")]
pub struct Args {
    /// Print JSON in place of text
    #[arg(long)]
    json: bool,

    /// Look for Arm NN's backend plug-ins in this folder
    #[arg(long, value_name = "DIR")]
    dynamic_backends_path: Option<PathBuf>,

    #[command(flatten)]
    board: BoardFlags,
}

pub(super) fn execute(args: Args) -> Result<Verdict> {
    let options = RuntimeOptions {
        dynamic_backends_path: args.dynamic_backends_path,
        ..RuntimeOptions::default()
    };
    let survey = args.board.executor().survey(&options, &Console::default())?;
    let mut text = Vec::new();
    if args.json {
        KIND.write(&mut text, &survey)?;
    } else {
        report::host::write(&mut text, &survey)?;
    }
    console::print(|out| out.write_all(&text))?;
    Ok(Verdict::Passed)
}
