//! Does a job on another machine, through the system's OpenSSH client.
//!
//! The board's shell starts a cached copy of this program as an [`Agent`]. The agent gets a task
//! and a manifest of the files that it reads, asks for the contents that its cache lacks, and lays
//! them out under the paths that they have here. Then it streams [`Reply`]s back. What a task is,
//! only the executor knows. Meanwhile the agent may ask for compiled models, which come the same way.

mod agent;
mod compiling;
mod connect;
mod health;
mod lab;
mod link;
mod manifest;
mod options;
mod outage;
mod program;
mod shell;
mod store;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::agent::Agent;
use self::compiling::{Request, Service};
use self::connect::Offer;
pub use self::health::{Health, Incidents};
use self::lab::LabCommand;
pub use self::lab::{Lab, LabOptions, Lease, Reservation};
use self::link::Link;
use self::manifest::Manifest;
pub use self::manifest::{TaskFiles, named_from_the_root};
pub use self::options::BoardOptions;
use super::observer::Observer;
use super::runtime::RuntimeOptions;
pub use super::shared::Shared;

/// The log target of the notes on the files that are sent for a job.
pub const UPLOAD_NOTES: &str = concat!(module_path!(), "::uploads");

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
    /// In Base64, more of the model that the next [`Reply::Compile`] is about.
    Source(String),
    Compile(Request),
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
    /// The programs to choose from. By default one is looked for by the board's architecture.
    binaries: Vec<Offer>,
    /// The folder on the board that holds the cache. By default, the user's `~/.cache`.
    pub cache: Option<String>,
    /// How long either end waits for a sign of life from the other.
    pub timeout: Duration,
    /// How long after its last sign of life it is given up. By default, the time-out.
    pub wait: Option<Duration>,
    /// How often one job may go on after a drop.
    pub retries: u32,
    /// Brings it back when waiting has not.
    pub reset: Option<Box<LabCommand>>,
    /// The other boards of its pool.
    pub spares: Vec<Board>,
    pub health: Shared<Health>,
    pub incidents: Shared<Incidents>,
    /// Keeps the share that it takes over from running beside its own.
    busy: Shared<()>,
}

impl Board {
    /// `host` is a destination as `ssh` takes it.
    pub fn new(host: &str) -> Result<Self> {
        ensure!(
            !host.is_empty() && !host.starts_with('-') && !host.contains(char::is_whitespace),
            "'{host}' is no SSH destination: give HOST, USER@HOST or ssh://USER@HOST:PORT, and \
             put ssh's options in ~/.ssh/config"
        );
        Ok(Self {
            host: host.into(),
            binaries: Vec::new(),
            cache: None,
            timeout: Duration::from_secs(60),
            wait: None,
            retries: 3,
            reset: None,
            spares: Vec::new(),
            health: Shared::default(),
            incidents: Shared::default(),
            busy: Shared::default(),
        })
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    /// Empties the board's cache, and gives its path. Jobs that are running keep their files.
    pub fn clear_cache(&self, observer: &dyn Observer) -> Result<String> {
        Link::open(self, observer)?.ask(&shell::clear(self.cache.as_deref())?)
    }

    /// Has the board do `task`, which reads `inputs` and may ask for the compile steps in `steps`.
    /// It is one try, for [`Self::persist`] to repeat.
    pub fn perform<U: DeserializeOwned, O: DeserializeOwned>(
        &self,
        task: &impl Serialize,
        inputs: &TaskFiles,
        steps: &[RuntimeOptions],
        observer: &dyn Observer,
        update: &mut dyn FnMut(U) -> Result<()>,
    ) -> Result<O> {
        let check = || observer.check_interrupt();
        // The files that the board may ask for: the task's, and later the last product's.
        let (mut manifest, mut sources) = Manifest::of(inputs, &check)?;
        let request = line(&(task, &manifest))?;
        let (mut link, triple) = connect::to_agent(self, observer)?;
        let hashes = manifest.contents.iter().map(|content| content.hash.clone());
        let mut service = Service::new(steps, triple, hashes.zip(sources.clone()).collect());
        let mut is_of_task = true;
        link.send(&request)?;
        loop {
            match link.reply().map_err(|error| service.breakdown.take().unwrap_or(error))? {
                Reply::Wanted(wanted) if !sources.is_empty() => {
                    let files = wanted.iter().map(|&index| {
                        Some((sources.get(index)?.as_path(), manifest.contents.get(index)?.size))
                    });
                    let files: Vec<_> =
                        files.collect::<Option<_>>().with_context(|| link.misunderstood())?;
                    let (size, host, all) =
                        (link.upload(&files, is_of_task)?, &self.host, sources.len());
                    match files.len() {
                        count if !is_of_task => log::debug!("sent {count} compiled files ({size})"),
                        0 => log::info!(
                            target: UPLOAD_NOTES,
                            "sent no files to {host}: its cache has them all"
                        ),
                        count => log::info!(
                            target: UPLOAD_NOTES,
                            "sent {count} of {all} files to {host} ({size})"
                        ),
                    }
                }
                Reply::Source(part) => {
                    service.add_source(&part).with_context(|| link.misunderstood())?
                }
                Reply::Compile(request) => {
                    if let Some((delivery, files)) = service.answer(request, &check)? {
                        link.send(&line(&delivery)?)?;
                        (manifest, sources, is_of_task) = (delivery.manifest, files, false);
                    }
                }
                Reply::Update(news) => update(news)?,
                Reply::Done(result) => return Ok(result),
                _ => {}
            }
        }
    }
}

fn line(message: &impl Serialize) -> Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)
        .context("a path on the command line cannot go to a board: rename it")?;
    line.push(b'\n');
    Ok(line)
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
