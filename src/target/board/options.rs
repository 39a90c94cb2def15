//! How to use any board.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;

use super::Board;
use crate::paths::{PathRole, Paths};

/// How to use any board.
#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
pub struct BoardOptions {
    /// The boardcheck to send there. Repeat it for several architectures [default: the static
    /// build for the board's architecture]
    #[arg(long, value_name = "FILE")]
    board_binary: Vec<PathBuf>,
    /// The folder on the board that holds its cache [default: ~/.cache]
    #[arg(long, value_name = "DIR", value_parser = NonEmptyStringValueParser::new())]
    board_cache: Option<String>,
    /// Take the board to have dropped when it is silent for this long [default: 60]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(2..=86_400))]
    board_timeout: Option<u64>,
    /// Give up a board that has dropped this long after its last sign of life [default:
    /// --board-timeout]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(..=86_400))]
    board_wait: Option<u64>,
    /// How often one job may go on after a drop. With 0, no board is waited for [default: 3]
    #[arg(long, value_name = "N")]
    board_retries: Option<u32>,
}

impl BoardOptions {
    /// `board`, with each option that is given.
    pub fn apply(&self, mut board: Board) -> Board {
        board.binaries.splice(..0, self.board_binary.clone());
        board.cache = self.board_cache.clone().or(board.cache);
        board.timeout = self.board_timeout.map_or(board.timeout, Duration::from_secs);
        board.wait = self.board_wait.map(Duration::from_secs).or(board.wait);
        board.retries = self.board_retries.unwrap_or(board.retries);
        board
    }
}

impl Paths for BoardOptions {
    fn paths(&mut self) -> Vec<(&mut PathBuf, PathRole)> {
        PathRole::Input.of(&mut self.board_binary)
    }
}
