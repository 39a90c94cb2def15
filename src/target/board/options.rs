//! How to use any board.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;

use super::Board;
use crate::paths::{PathRole, Paths};

/// How to use any board.
#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
pub struct BoardOptions {
    /// The boardcheck to send there [default: the static build for the board's architecture]
    #[arg(long, value_name = "FILE")]
    board_binary: Option<PathBuf>,
    /// The folder on the board that holds its cache [default: ~/.cache]
    #[arg(long, value_name = "DIR", value_parser = NonEmptyStringValueParser::new())]
    board_cache: Option<String>,
    /// Give up when the board is silent for this long [default: 60]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(2..=86_400))]
    board_timeout: Option<u64>,
}

impl BoardOptions {
    /// `board`, with each option that is given.
    pub fn apply(&self, mut board: Board) -> Board {
        board.binary = self.board_binary.clone().or(board.binary);
        board.cache = self.board_cache.clone().or(board.cache);
        board.timeout = self.board_timeout.map_or(board.timeout, Duration::from_secs);
        board
    }
}

impl Paths for BoardOptions {
    fn paths(&mut self) -> Vec<(&mut PathBuf, PathRole)> {
        PathRole::Input.of(&mut self.board_binary)
    }
}
