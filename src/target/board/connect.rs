//! Gets the right program running on a board.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use super::health::Lost;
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

/// A program that the user has named.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Offer {
    pub path: PathBuf,
    /// It was named for boards of any kind.
    pub is_general: bool,
}

/// The first offer for the board's own architecture, or else the program that it would get without
/// any. A 64-bit board also runs a 32-bit program, which it gets if that was meant for it, or if
/// there is no other.
fn choose(machine: &str, offers: &[Offer]) -> Result<PathBuf> {
    let is_32_bit = |path: &PathBuf| {
        let mut head = [0; 5];
        File::open(path).and_then(|mut file| file.read_exact(&mut head)).ok()?;
        head.starts_with(b"\x7fELF").then_some(head[4] == 1)
    };
    let is_64_bit_board = program::triple(machine).contains("64-");
    let (mut makeshifts, mut refusal) = (Vec::new(), None);
    for offer in offers {
        match (program::find(machine, Some(&offer.path)), is_32_bit(&offer.path)) {
            (Ok(_), Some(true)) if is_64_bit_board => makeshifts.push(offer),
            (Err(error), Some(_)) => refusal = refusal.or(Some(error)),
            (found, _) => return found,
        }
    }
    match makeshifts.iter().find(|offer| !offer.is_general) {
        Some(meant) => Ok(meant.path.clone()),
        None => program::find(machine, None).or_else(|error| {
            makeshifts.first().map(|offer| offer.path.clone()).ok_or(refusal.unwrap_or(error))
        }),
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_32_bit_program_goes_to_a_64_bit_board_only_if_it_is_meant_for_it() {
        let folder = tempfile::tempdir().unwrap();
        let offer = |class: u8, machine: u8, is_general| {
            let path = folder.path().join(machine.to_string());
            let header = [&b"\x7fELF"[..], &[class], &[0; 13], &[machine, 0]].concat();
            std::fs::write(&path, header).unwrap();
            Offer { path, is_general }
        };
        let both = [offer(1, 40, false), offer(2, 183, false)];
        assert_eq!(choose("aarch64", &both).unwrap(), both[1].path);
        assert_eq!(choose("armv7l", &[both[1].clone(), both[0].clone()]).unwrap(), both[0].path);
        assert_eq!(choose("aarch64", &both[..1]).unwrap(), both[0].path);

        // This program is there for a board of its own kind.
        let own = std::env::consts::ARCH;
        let general = [offer(1, if own == "x86_64" { 3 } else { 40 }, true)];
        assert_eq!(choose(own, &general).unwrap() == general[0].path, own == "arm");
    }
}
