//! The `--board` flags, and the `clear-cache` command.

use anyhow::Result;
use clap::ArgGroup;

use super::Verdict;
use super::console::{self, Console};
use crate::jobs::executor::Executor;
use crate::target::board::{Board, BoardOptions};

/// Where to do the job.
#[derive(Clone, Debug, clap::Args)]
#[command(
    next_help_heading = "Board",
    group(ArgGroup::new("boards").multiple(true)),
    mut_group("BoardOptions", |settings| settings.requires("boards")),
)]
pub struct BoardFlags {
    /// Do the job on another machine, through ssh
    #[arg(long, value_name = "[USER@]HOST", value_parser = Board::new, group = "boards")]
    board: Option<Board>,
    #[command(flatten)]
    settings: BoardOptions,
}

impl BoardFlags {
    pub fn executor(&self) -> Executor {
        self.or_own(None).into()
    }

    /// `own` or else `--board`'s, set up by the other flags.
    pub fn or_own(&self, own: Option<&Board>) -> Option<Board> {
        Some(self.settings.apply(own.or(self.board.as_ref())?.clone()))
    }
}

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  boardcheck clear-cache --board pi@raspberrypi",
    mut_arg("board", |flag| flag.required(true).help("The machine, as ssh names it")),
    mut_arg("board_binary", |flag| flag.hide(true)),
)]
pub struct ClearArgs {
    #[command(flatten)]
    board: Box<BoardFlags>,
}

pub(super) fn clear_cache(args: ClearArgs) -> Result<Verdict> {
    if let Some(board) = args.board.or_own(None) {
        let path = board.clear_cache(&Console::default())?;
        console::print(|out| writeln!(out, "emptied {path} on {}", board.host()))?;
    }
    Ok(Verdict::Passed)
}
