//! Does a job on another machine, through the system's OpenSSH client.
//!
//! The board's shell starts a cached copy of this program as a [`Worker`]. The worker gets a
//! [`Task`] and a manifest of the files that it reads, asks for the contents that its cache lacks,
//! and lays them out under the paths that they have here. Then it streams [`Reply`]s back.

mod connect;
mod inputs;
mod link;
mod manifest;
mod program;
mod shell;
mod store;
mod task;
mod wire;
mod worker;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Error, Result, bail, ensure};

pub use self::inputs::Inputs;
use self::link::Link;
use self::manifest::Manifest;
pub use self::task::{Outcome, Reply, Task};
pub use self::worker::Worker;
use crate::record::Record;
use crate::record::benchmark::Benchmark;
use crate::record::comparison::Comparison;
use crate::run::{self, Event, Recorder, Resume};
use crate::{bench, compare};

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

/// Takes the number of steps that are done, and the number in all.
pub type Progress<'a> = &'a mut dyn FnMut(usize, usize);

impl Board {
    pub const TIMEOUT_SECONDS: u64 = 60;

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
        connect::to_worker(self, watch).map(drop)
    }

    /// As [`run::Run::execute`]. A lost connection is a [`run::Interrupted`].
    pub fn run(
        &self,
        job: &run::Job,
        resume: Option<&Resume>,
        watch: Watch,
        emit: &mut dyn FnMut(Event) -> Result<()>,
    ) -> Result<()> {
        let task = Task::Run(Box::new(job.clone()), resume.cloned().map(Box::new));
        self.perform(&task, watch, emit, &mut |_, _| ()).map(drop)
    }

    /// Runs all cases.
    pub fn record(&self, job: &run::Job, watch: Watch, progress: Progress) -> Result<Record> {
        let (mut recorder, mut planned) = (Recorder::default(), 0);
        self.run(job, None, watch, &mut |event| {
            if let Event::Started(header) = &event {
                planned = header.planned;
            }
            recorder.add(event);
            progress(recorder.finished(), planned);
            Ok(())
        })?;
        recorder.finish()
    }

    /// Makes the whole comparison on the board.
    pub fn compare(
        &self,
        job: &compare::Job,
        watch: Watch,
        progress: Progress,
    ) -> Result<Comparison> {
        let task = Task::Compare(Box::new(job.clone()));
        match self.perform(&task, watch, &mut |_| Ok(()), progress)? {
            Outcome::Compared(comparison) => comparison.verify().map(|()| *comparison),
            _ => Err(self.misunderstood()),
        }
    }

    pub fn bench(&self, plan: &bench::Plan, watch: Watch, progress: Progress) -> Result<Benchmark> {
        let task = Task::Bench(Box::new(plan.clone()));
        match self.perform(&task, watch, &mut |_| Ok(()), progress)? {
            Outcome::Measured(benchmark) => Ok(*benchmark),
            _ => Err(self.misunderstood()),
        }
    }

    /// What `info` prints on the board.
    pub fn info(&self, json: bool, plug_ins: Option<PathBuf>, watch: Watch) -> Result<String> {
        match self.perform(
            &Task::Info { json, plug_ins },
            watch,
            &mut |_| Ok(()),
            &mut |_, _| (),
        )? {
            Outcome::Described(text) => Ok(text),
            _ => Err(self.misunderstood()),
        }
    }

    /// Empties the board's cache, and gives its path. Jobs that are running keep their files.
    pub fn clear_cache(&self, watch: Watch) -> Result<String> {
        Link::open(self, watch)?.ask(&shell::clear(self.cache.as_deref())?)
    }

    fn perform(
        &self,
        task: &Task,
        watch: Watch,
        emit: &mut dyn FnMut(Event) -> Result<()>,
        progress: Progress,
    ) -> Result<Outcome> {
        let (manifest, sources) = Manifest::of(&Inputs::of(task)?, watch.check_interrupt)?;
        let mut request = serde_json::to_vec(&(task, &manifest))
            .context("a path on the command line cannot go to a board: rename it")?;
        request.push(b'\n');
        let mut link = connect::to_worker(self, watch)?;
        link.send(&request)?;
        loop {
            match link.reply()? {
                Reply::Alive | Reply::Ready(_) => {}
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
                Reply::Event(event) => emit(event)?,
                Reply::Notes(notes) => {
                    notes
                        .iter()
                        .for_each(|note| log::info!("{}", note.replace(char::is_control, " ")));
                }
                Reply::Progress(done, all) => progress(done, all),
                Reply::Done(outcome) => return Ok(outcome),
                Reply::Failed(message) => bail!("on {}: {message}", self.host),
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
