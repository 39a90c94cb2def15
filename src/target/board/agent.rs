//! The board's end of the connection.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, Timespec};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::compiling::Requester;
use super::manifest::{Manifest, hash_file, named_from_the_root};
use super::store::Store;
use super::{Reply, shell};
use crate::paths::{PathRole, Paths};
use crate::target::BUILD;
use crate::target::observer::Observer;
use crate::target::runtime::compile;
use crate::target::wire::{HEARTBEAT, Unframed, marked};

/// The agent's exit status when the other machine seems to have gone.
pub(super) const CUT_OFF: i32 = 75;

/// Answers the other machine. When that has gone, the process ends, and those that it started.
#[derive(Clone)]
pub struct Agent {
    pub(super) store: Store,
    job: PathBuf,
    /// The root of the job's files, as JSON spells it.
    root: String,
}

impl Agent {
    /// Takes the cache's folder and the job's own, which the shell has made and will remove.
    pub fn start(cache: &Path, job: &Path) -> Result<Self> {
        let job = job.canonicalize()?;
        let mut store = Store::new(&cache.canonicalize()?, &job);
        store.root =
            tempfile::Builder::new().prefix("root-").rand_bytes(16).tempdir_in(&job)?.keep();
        let root = serde_json::to_string(&store.root)?.trim_matches('"').into();
        let agent = Self { store, job, root };
        let heart = agent.clone();
        thread::spawn(move || {
            while heart.send(&<Reply>::Alive).is_ok() {
                thread::sleep(HEARTBEAT);
            }
        });
        let (hash, _) = hash_file(&agent.job.join(shell::PROGRAM))?;
        agent.send(&Reply::<(), ()>::Ready { build: BUILD.into(), hash })?;
        Ok(agent)
    }

    /// Reads the task and its files, and moves to the folder that its relative paths start from.
    pub fn receive<T: DeserializeOwned + Paths>(&self, timeout: Duration) -> Result<T> {
        let input = Lifeline(timeout.try_into()?);
        let mut input = BufReader::with_capacity(1 << 16, Unframed::new(input));
        let mut request = String::new();
        input.read_line(&mut request)?;
        let (mut task, manifest): (T, Manifest) = serde_json::from_str(&request).context(
            "cannot read the request: a number is too large for this board, or the two programs \
             are not built from the same source",
        )?;

        let store = &self.store;
        self.fetch(store, &manifest, &mut input)?;

        for (path, role) in task.paths() {
            if role == PathRole::Installed {
                *path = std::path::absolute(&path)?;
            } else if path.is_absolute() {
                let mut moved = store.root.clone().into_os_string();
                moved.push(&path);
                *path = moved.into();
            }
        }
        std::env::set_current_dir(store.root.join(&manifest.working_folder))?;
        compile::leave_to(Box::new(Requester::new(self.clone(), manifest, input)));
        Ok(task)
    }

    /// Lays out the files of `manifest`, and asks for those that the cache lacks.
    pub(super) fn fetch(
        &self,
        store: &Store,
        manifest: &Manifest,
        input: &mut impl Read,
    ) -> Result<()> {
        let wanted = store.lay_out(manifest)?;
        self.send(&<Reply>::Wanted(wanted.clone()))?;
        wanted
            .into_iter()
            .try_for_each(|index| store.receive(&manifest.contents[index], &mut *input))
    }

    /// Sends `reply` with every path in it as the other machine knows it.
    ///
    /// The root's name was drawn at random for this job, so no text of the user's can hold it: it
    /// occurs only in paths that were made from it, in whichever field or library's error they end.
    pub fn send(&self, reply: &Reply<impl Serialize, impl Serialize>) -> Result<()> {
        let json = serde_json::to_string(reply)?.replace(&self.root, "");
        let mut output = io::stdout().lock();
        if output.write_all(marked(&json).as_bytes()).and_then(|()| output.flush()).is_err() {
            give_up();
        }
        Ok(())
    }
}

impl Observer for Agent {
    /// The agent ends the process itself when the other machine has gone.
    fn check_interrupt(&self) -> Result<()> {
        Ok(())
    }

    /// Refuses a file of the board's own, to which an absolute path in a labels file may lead.
    fn check_inputs(&self, files: &[PathBuf]) -> Result<()> {
        let own = files.iter().find(|path| path.is_absolute() && !path.starts_with(&self.job));
        own.map_or(Ok(()), |path| Err(named_from_the_root(path)))
    }
}

/// Standard input. It ends the process when it closes, or is silent this long as behind a pulled cable.
struct Lifeline(Timespec);

impl Read for Lifeline {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let input = io::stdin();
        let watched = &mut [PollFd::new(&input, PollFlags::IN)];
        let ready = rustix::io::retry_on_intr(|| rustix::event::poll(watched, Some(&self.0)));
        match ready.ok().filter(|&ready| ready > 0).map(|_| rustix::io::read(&input, buffer)) {
            Some(Ok(length @ 1..)) => Ok(length),
            _ => give_up(),
        }
    }
}

/// Runs no exit handlers, since other threads are still at work.
fn give_up() -> ! {
    signal_hook::low_level::exit(CUT_OFF)
}
