//! The `--board` flags, what shows while a board works, and the `clear-cache` command.

use std::cell::RefCell;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::ArgGroup;
use clap::builder::NonEmptyStringValueParser;
use indicatif::ProgressBar;

use super::{Verdict, console};
use crate::board::{Board, Watch};

/// Where to do the job.
#[derive(Clone, Debug, clap::Args)]
#[command(
    next_help_heading = "Board",
    group(ArgGroup::new("boards").multiple(true)),
    mut_group("BoardSettings", |settings| settings.requires("boards")),
)]
pub struct BoardFlags {
    /// Do the job on another machine, through ssh
    #[arg(long, value_name = "[USER@]HOST", value_parser = Board::new, group = "boards")]
    board: Option<Board>,
    #[command(flatten)]
    settings: BoardSettings,
}

impl BoardFlags {
    pub fn board(&self) -> Option<Board> {
        self.or_own(None)
    }

    /// `own` or else `--board`'s, set up by the other flags.
    pub fn or_own(&self, own: Option<&Board>) -> Option<Board> {
        Some(self.settings.apply(own.or(self.board.as_ref())?.clone()))
    }
}

/// How to use any board.
#[derive(Clone, Debug, clap::Args)]
pub struct BoardSettings {
    /// The boardcheck to send there [default: the static build for the board's architecture]
    #[arg(long, value_name = "FILE")]
    board_binary: Option<PathBuf>,
    /// The folder on the board that holds its cache [default: ~/.cache]
    #[arg(long, value_name = "DIR", value_parser = NonEmptyStringValueParser::new())]
    board_cache: Option<String>,
    /// Give up when the board is silent for this long
    #[arg(
        long,
        value_name = "SECONDS",
        default_value_t = Board::TIMEOUT_SECONDS,
        value_parser = clap::value_parser!(u64).range(2..=86_400),
    )]
    board_timeout: u64,
}

impl BoardSettings {
    pub fn apply(&self, mut board: Board) -> Board {
        board.binary.clone_from(&self.board_binary);
        board.cache.clone_from(&self.board_cache);
        board.timeout = Duration::from_secs(self.board_timeout);
        board
    }
}

/// Does `work` with a bar for its uploads, until Ctrl-C.
pub fn watched<T>(work: impl FnOnce(Watch) -> Result<T>) -> Result<T> {
    let show = RefCell::new(progress("KiB sent"));
    let kibibytes = |bytes: u64| usize::try_from(bytes.div_ceil(1024)).unwrap_or(usize::MAX);
    let sent = |sent, all| show.borrow_mut()(kibibytes(sent), kibibytes(all));
    work(Watch { check_interrupt: &console::check_interrupt, sent: &sent })
}

/// Shows how many of all `things` are done, in a bar that goes when they all are.
pub fn progress(things: &'static str) -> impl FnMut(usize, usize) {
    let mut bar: Option<ProgressBar> = None;
    move |done, all| {
        if done < all {
            let bar = bar.get_or_insert_with(|| console::progress_bar_of(all, things));
            bar.set_position(done as u64);
        } else {
            bar = None;
        }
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
    board: BoardFlags,
}

pub(super) fn clear_cache(args: ClearArgs) -> Result<Verdict> {
    if let Some(board) = args.board.board() {
        let path = watched(|watch| board.clear_cache(watch))?;
        console::print(|out| writeln!(out, "emptied {path} on {}", board.host()))?;
    }
    Ok(Verdict::Passed)
}
