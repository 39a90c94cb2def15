//! Gets the right program running on a board.

use anyhow::{Context, Result, bail, ensure};

use super::link::Link;
use super::manifest::hash_file;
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
    let path = program::find(machine, board.binary.as_deref())?;
    let name = path.display();
    let (hash, size) = hash_file(&path).with_context(|| format!("cannot read {name}"))?;
    let is_cached =
        |link: &mut Link| anyhow::Ok(link.ask(&shell::take_program(&hash))? == "cached");

    if is_cached(&mut link)? {
        match start(link, machine, &hash) {
            Ok(link) => return Ok((link, program::triple(machine))),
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
