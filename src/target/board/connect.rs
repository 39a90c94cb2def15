//! Gets the right program running on a board.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::link::Link;
use super::manifest::hash_file;
use super::outage::Lost;
use super::program::{self, VERSION};
use super::{Board, Reply, shell, store};
use crate::target::BUILD;
use crate::target::observer::Observer;

/// A link to an agent that waits for its task, and the board's target triple. With the program
/// cached, that takes one login.
pub fn to_agent<'a>(board: &'a Board, observer: &'a dyn Observer) -> Result<(Link<'a>, String)> {
    let host = board.host();
    let log_in = || -> Result<_> {
        let mut link = Link::open(board, observer)?;
        let answer = link.ask(&shell::probe(board.cache.as_deref())?)?;
        Ok((link, answer))
    };
    let (mut link, answer) = log_in()?;
    let (machine, free) = shell::read_probe(&answer);
    let path = choose(machine, &board.binaries)?;
    let name = path.display();
    let (hash, size) = hash_file(&path).with_context(|| format!("cannot read {name}"))?;
    let is_cached =
        |link: &mut Link| anyhow::Ok(link.ask(&shell::take_program(&hash))? == "cached");

    if is_cached(&mut link)? {
        match start(link, machine, &hash) {
            Ok(link) => return Ok((link, program::triple(machine))),
            Err(error) if error.is::<Lost>() => return Err(error),
            Err(error) => log::debug!("the cached program may be damaged: {error:#}"),
        }
        link = log_in()?.0;
    }
    store::ensure_room(size, free.unwrap_or(size)).with_context(|| format!("on {host}"))?;
    // This uses up the link, since not every BusyBox can read less than all of its input.
    link.ask(&shell::store_program(&hash, size, board.timeout))?;
    let size = link.upload(&[(&path, size)], true)?;
    link.close_input();
    link.line()?;
    drop(link);
    log::info!("sent {name} to {host} ({size})");

    let (mut link, _) = log_in()?;
    ensure!(is_cached(&mut link)?, "the cache on {host} was cleared meanwhile: try again");
    let link =
        start(link, machine, &hash).with_context(|| format!("cannot use {name} on {host}"))?;
    Ok((link, program::triple(machine)))
}

/// One of the `given` programs that suits the board. If all are for other architectures, it gets
/// the one that it would get without them.
fn choose(machine: &str, given: &[PathBuf]) -> Result<PathBuf> {
    let elf_class = |path: &PathBuf| {
        let mut head = [0; 5];
        File::open(path).and_then(|mut file| file.read_exact(&mut head)).ok()?;
        head.starts_with(b"\x7fELF").then_some(head[4])
    };
    let mut refusal = None;
    // The 64-bit ones first, since a 64-bit board may run both kinds.
    for path in given.iter().sorted_by_key(|path| elf_class(path) == Some(1)) {
        match program::find(machine, Some(path)) {
            Err(error) if elf_class(path).is_some() => refusal = refusal.or(Some(error)),
            found => return found,
        }
    }
    program::find(machine, None).map_err(|error| refusal.unwrap_or(error))
}

/// Starts the program in the job's folder, which must be of this build and have the `expected` hash.
fn start<'a>(mut link: Link<'a>, machine: &str, expected: &str) -> Result<Link<'a>> {
    let is_other = |found: &str| {
        let remedy = program::how_to_build(machine);
        format!("it is '{found}', and this is boardcheck {VERSION}, build {BUILD}. {remedy}")
    };
    let version = link.ask(&shell::start_worker(link.board.timeout))?;
    ensure!(version == format!("boardcheck {VERSION}"), is_other(&version));
    loop {
        match link.reply::<(), ()>()? {
            Reply::Ready { build, .. } if build != BUILD => {
                bail!(is_other(&format!("{version}, build {build}")))
            }
            Reply::Ready { hash, .. } if hash == expected => {
                return link.start_framing().map(|()| link);
            }
            Reply::Alive => {}
            _ => bail!("its copy there is damaged"),
        }
    }
}
