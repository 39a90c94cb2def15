//! Does a job on another machine, through the system's OpenSSH client.
//!
//! The board's shell starts a cached copy of this program as an [`Agent`]. The agent gets a task
//! and a manifest of the files that it reads, asks for the contents that its cache lacks, and lays
//! them out under the paths that they have here. Then it streams [`Reply`]s back. What a task is,
//! only the executor knows.

mod agent;
mod connect;
mod inputs;
mod link;
mod manifest;
mod options;
mod program;
mod shell;
mod store;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Error, Result, bail, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::agent::Agent;
pub use self::inputs::{Inputs, named_from_the_root};
use self::link::Link;
use self::manifest::Manifest;
pub use self::options::BoardOptions;
use crate::interrupt::Interrupted;

/// One line from the agent, about a task that sends updates `U` and ends with an outcome `O`.
#[derive(Debug, Serialize, Deserialize)]
pub enum Reply<U = (), O = ()> {
    /// The first, with the program's build, and the hash that its file has on the board.
    Ready {
        build: String,
        hash: String,
    },
    Alive,
    /// The places in the manifest of the contents that must be sent.
    Wanted(Vec<usize>),
    Update(U),
    Done(O),
    Failed(String),
    /// A failure after which the finished cases are worth keeping.
    Stopped(String),
}

/// A machine, and how to use it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Board {
    host: String,
    /// The program to send. By default it is looked for by the board's architecture.
    pub binary: Option<PathBuf>,
    /// The folder on the board that holds the cache. By default, the user's `~/.cache`.
    pub cache: Option<String>,
    /// How long either end waits for a sign of life from the other.
    pub timeout: Duration,
}

/// How a caller follows and stops the work.
#[derive(Clone, Copy)]
pub struct Watch<'a> {
    /// Called several times a second. An error ends the job, and is passed on.
    pub check_interrupt: &'a dyn Fn() -> Result<()>,
    /// Called with the bytes sent so far and the bytes in all, for each upload.
    pub sent: &'a dyn Fn(u64, u64),
}

impl Board {
    const TIMEOUT_SECONDS: u64 = 60;

    /// `host` is a destination as `ssh` takes it.
    pub fn new(host: &str) -> Result<Self> {
        ensure!(
            !host.is_empty() && !host.starts_with('-') && !host.contains(char::is_whitespace),
            "'{host}' is no SSH destination: give HOST, USER@HOST or ssh://USER@HOST:PORT, and \
             put ssh's options in ~/.ssh/config"
        );
        let timeout = Duration::from_secs(Self::TIMEOUT_SECONDS);
        Ok(Self { host: host.into(), binary: None, cache: None, timeout })
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    /// Gets the program onto the board, and sees that it starts.
    pub fn reach(&self, watch: Watch) -> Result<()> {
        connect::to_agent(self, watch).map(drop)
    }

    /// Empties the board's cache, and gives its path. Jobs that are running keep their files.
    pub fn clear_cache(&self, watch: Watch) -> Result<String> {
        Link::open(self, watch)?.ask(&shell::clear(self.cache.as_deref())?)
    }

    /// Has the board do `task`, which reads `inputs`.
    pub fn perform<U: DeserializeOwned, O: DeserializeOwned>(
        &self,
        task: &impl Serialize,
        inputs: &Inputs,
        watch: Watch,
        update: &mut dyn FnMut(U) -> Result<()>,
    ) -> Result<O> {
        let (manifest, sources) = Manifest::of(inputs, watch.check_interrupt)?;
        let mut request = serde_json::to_vec(&(task, &manifest))
            .context("a path on the command line cannot go to a board: rename it")?;
        request.push(b'\n');
        let mut link = connect::to_agent(self, watch)?;
        link.send(&request)?;
        loop {
            match link.reply()? {
                Reply::Alive | Reply::Ready { .. } => {}
                Reply::Wanted(wanted) => {
                    let files = wanted.iter().map(|&index| {
                        Some((sources.get(index)?.as_path(), manifest.contents.get(index)?.size))
                    });
                    let files: Vec<_> =
                        files.collect::<Option<_>>().ok_or_else(|| self.misunderstood())?;
                    if !files.is_empty() {
                        link.upload(&files)?;
                    }
                    if !sources.is_empty() {
                        self.note_upload(&files, sources.len());
                    }
                }
                Reply::Update(news) => update(news)?,
                Reply::Done(outcome) => return Ok(outcome),
                Reply::Failed(message) => bail!("on {}: {message}", self.host),
                Reply::Stopped(message) => {
                    bail!(Interrupted(format!("on {}: {message}", self.host)))
                }
            }
        }
    }

    fn note_upload(&self, sent: &[(&std::path::Path, u64)], all: usize) {
        let host = &self.host;
        match sent.len() {
            0 => log::info!("sent no files to {host}: its cache has them all"),
            count => {
                let size = store::size_in_words(sent.iter().map(|(_, size)| size).sum());
                log::info!("sent {count} of {all} files to {host} ({size})");
            }
        }
    }

    fn misunderstood(&self) -> Error {
        anyhow::anyhow!(
            "the program on {} gave an answer that this one does not understand: build both from \
             the same source",
            self.host
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_never_an_option() {
        for host in ["", "-V", "-p 22 pi", "pi -p 22"] {
            assert!(Board::new(host).is_err(), "{host}");
        }
        for host in ["pi", "me@pi-4.local", "ssh://me@[::1]:2222"] {
            assert_eq!(Board::new(host).unwrap().host(), host);
        }
    }
}
