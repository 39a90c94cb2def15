//! Gets the right program running on a board.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use super::link::Link;
use super::manifest::hash_file;
use super::program::{self, VERSION};
use super::{Board, Reply, Watch, shell, store};
use crate::target::BUILD;

/// The program for one board.
struct Program {
    path: PathBuf,
    hash: String,
    size: u64,
    machine: String,
}

/// A link to an agent that waits for its task. With the program cached, that takes one login.
pub fn to_agent<'a>(board: &'a Board, watch: Watch<'a>) -> Result<Link<'a>> {
    let host = board.host();
    let log_in = || -> Result<_> {
        let mut link = Link::open(board, watch)?;
        let answer = link.ask(&shell::probe(board.cache.as_deref())?)?;
        Ok((link, answer))
    };
    let (mut link, answer) = log_in()?;
    let (machine, free) = shell::read_probe(&answer);
    let path = program::find(machine, board.binary.as_deref())?;
    let (hash, size) =
        hash_file(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let program = Program { path, hash, size, machine: machine.into() };

    if program.is_cached(&mut link)? {
        match program.start(&mut link, board) {
            Ok(()) => return Ok(link),
            Err(error) => log::debug!("the cached program may be damaged: {error:#}"),
        }
        drop(link);
        link = log_in()?.0;
    }
    store::ensure_room(size, free.unwrap_or(size)).with_context(|| format!("on {host}"))?;
    program.send(link, board)?;
    log::info!("sent {} to {host} ({})", program.path.display(), store::size_in_words(size));

    let (mut link, _) = log_in()?;
    ensure!(program.is_cached(&mut link)?, "the cache on {host} was cleared meanwhile: try again");
    program
        .start(&mut link, board)
        .with_context(|| format!("cannot use {} on {host}", program.path.display()))?;
    Ok(link)
}

impl Program {
    fn is_cached(&self, link: &mut Link) -> Result<bool> {
        Ok(link.ask(&shell::take_program(&self.hash))? == "cached")
    }

    /// Uses up the link, since not every BusyBox can read less than all of its input.
    fn send(&self, mut link: Link, board: &Board) -> Result<()> {
        link.ask(&shell::store_program(&self.hash, self.size, board.timeout))?;
        link.upload(&[(&self.path, self.size)])?;
        link.close_input();
        link.line().map(drop)
    }

    fn start(&self, link: &mut Link, board: &Board) -> Result<()> {
        let is_other = |found: &str| {
            let remedy = program::how_to_build(&self.machine);
            format!("it is '{found}', and this is boardcheck {VERSION}, build {BUILD}. {remedy}")
        };
        let version = link.ask(&shell::start_worker(board.timeout))?;
        ensure!(version == format!("boardcheck {VERSION}"), is_other(&version));
        loop {
            match link.reply::<(), ()>()? {
                Reply::Ready { build, .. } if build != BUILD => {
                    bail!(is_other(&format!("{version}, build {build}")))
                }
                Reply::Ready { hash, .. } if hash == self.hash => return link.start_framing(),
                Reply::Alive => {}
                _ => bail!("its copy there is damaged"),
            }
        }
    }
}
