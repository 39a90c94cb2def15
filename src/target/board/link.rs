//! One `ssh` process. No call waits longer than the time-out, or past an interrupt.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, bail, ensure};
use boardcheck_settings::Setting;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::agent::CUT_OFF;
use super::health::{Loss, Lost};
use super::store::size_in_words;
use super::{Board, Reply};
use crate::interrupt::Interrupted;
use crate::target::child::{Child, Heard, Role, words_in};
use crate::target::observer::Observer;
use crate::target::wire::{HEARTBEAT, frame, next_marked};

/// Replaces the word `ssh`, as `GIT_SSH_COMMAND` does for Git.
const SSH_VARIABLE: &str = "BOARDCHECK_SSH";
/// The status by which `ssh` tells its own failures from the remote command's.
const SSH_FAILED: i32 = 255;
/// A shell's statuses for a job that got SIGHUP or SIGTERM, as all do when a board shuts down.
const SHUT_DOWN: [i32; 2] = [129, 143];
/// OpenSSH has one status for all its failures. Only these words tell those that will not pass.
const REFUSALS: [&str; 6] = [
    "Permission denied (",
    "Too many authentication failures",
    "Host key verification failed",
    "Unable to negotiate",
    "Bad configuration option",
    "Can't open user config file",
];
const CHUNK: u64 = 1 << 16;

/// A connection to a board's shell, and later to the agent that the shell starts.
pub struct Link<'a> {
    pub board: &'a Board,
    observer: &'a dyn Observer,
    ssh: Child<String>,
    is_framed: bool,
    has_answered: bool,
    opened: Instant,
    /// Before the first answer, the user may be typing a password.
    may_ask: bool,
}

impl<'a> Link<'a> {
    pub fn open(board: &'a Board, observer: &'a dyn Observer) -> Result<Self> {
        observer.check_interrupt()?;
        let words = words_in(SSH_VARIABLE)?;
        let program = words.first().cloned().unwrap_or("ssh".into());
        let connect_timeout = format!("ConnectTimeout={}", board.timeout.as_secs());
        let mut ssh = Command::new(&program);
        ssh.args(words.iter().skip(1));
        ssh.args(["-T", "-o", "RemoteCommand=none", "-o", &connect_timeout]);
        ssh.args(["--", board.host(), "sh"]);
        let ssh = Child::start(&mut ssh, Role { read: next_marked, pass_on, needs_terminal: true })
            .with_context(|| {
                format!("cannot start {}: a board needs OpenSSH's client", program.display())
            })?;
        let (opened, may_ask) = (Instant::now(), File::open("/dev/tty").is_ok());
        Ok(Self { board, observer, ssh, is_framed: false, has_answered: false, opened, may_ask })
    }

    /// Holds even the first answer to the time-out.
    pub fn unattended(mut self) -> Self {
        self.may_ask = false;
        self
    }

    /// From now on the agent reads the input, and must hear that this end is alive.
    pub fn start_framing(&mut self) -> Result<()> {
        self.is_framed = true;
        Ok(self.ssh.send_every(HEARTBEAT, frame(&[]))?)
    }

    pub fn close_input(&mut self) {
        self.ssh.close_input();
    }

    /// Sends commands to the shell, and gives its answer.
    pub fn ask(&mut self, commands: &str) -> Result<String> {
        self.send(commands.as_bytes())?;
        self.line()
    }

    /// If the other end has gone, the bytes are dropped, and the next read tells why.
    pub fn send(&mut self, bytes: &[u8]) -> Result<()> {
        for chunk in bytes.chunks(CHUNK as usize) {
            if !self.ssh.await_room(self.board.timeout, &|| self.observer.check_interrupt())? {
                return Err(self.silence());
            }
            if !self.ssh.send(if self.is_framed { frame(chunk) } else { chunk.to_vec() }) {
                self.close_input();
            }
        }
        Ok(())
    }

    /// Sends just so many bytes of each file, one after the other. Gives their sum in words.
    pub fn upload(&mut self, files: &[(&Path, u64)], shows_progress: bool) -> Result<String> {
        let (mut sent, all) = (0, files.iter().map(|(_, size)| size).sum());
        for &(path, size) in files {
            let cannot_read = || format!("cannot read {}", path.display());
            let mut file = File::open(path).with_context(cannot_read)?.take(size);
            while file.limit() > 0 {
                let mut chunk = Vec::with_capacity(CHUNK as usize);
                (&mut file).take(CHUNK).read_to_end(&mut chunk).with_context(cannot_read)?;
                ensure!(!chunk.is_empty(), "{} shrank while it was sent", path.display());
                self.send(&chunk)?;
                // The board has stopped reading, and its last reply or its end says why.
                while !self.ssh.takes_input() {
                    self.reply::<IgnoredAny, IgnoredAny>()?;
                }
                sent += chunk.len() as u64;
                if shows_progress {
                    self.observer.uploaded(sent, all);
                }
            }
        }
        Ok(size_in_words(all))
    }

    /// The agent's next reply. One that tells of a failure is an error.
    pub fn reply<U: DeserializeOwned, O: DeserializeOwned>(&mut self) -> Result<Reply<U, O>> {
        let host = self.board.host();
        match serde_json::from_str(&self.line()?).with_context(|| self.misunderstood())? {
            Reply::Failed(cause) => bail!("on {host}: {cause}"),
            Reply::Stopped(cause) => bail!(Interrupted(format!("on {host}: {cause}"))),
            reply => Ok(reply),
        }
    }

    pub fn misunderstood(&self) -> String {
        format!(
            "the program on {} gave an answer that this one does not understand: build both from \
             the same source",
            self.board.host()
        )
    }

    pub fn line(&mut self) -> Result<String> {
        self.observer.check_interrupt()?;
        let is_asking = self.may_ask && !self.has_answered;
        let limit = if is_asking { Duration::MAX } else { self.board.timeout };
        match self.ssh.receive(limit, &|| self.observer.check_interrupt())? {
            Heard::Message(line) => {
                if !std::mem::replace(&mut self.has_answered, true) {
                    self.board.health.lock().is_known = true;
                }
                Ok(line)
            }
            Heard::TimedOut => Err(self.silence()),
            Heard::Ended(status) => Err(self.end(status)),
        }
    }

    fn silence(&self) -> Error {
        let (host, timeout) = (self.board.host(), self.board.timeout);
        let how = if self.has_answered { Loss::Frozen } else { Loss::Unreachable };
        let since = Instant::now().checked_sub(timeout).unwrap_or(self.opened);
        let setting = Setting::named("board_timeout");
        let message = format!("{host} has not answered for {} s ({setting})", timeout.as_secs());
        Lost { how, since, message }.into()
    }

    /// It is [`Lost`] unless the job itself has ended.
    fn end(&mut self, status: Option<ExitStatus>) -> Error {
        let (host, said) = (self.board.host(), self.ssh.last_lines());
        let is_refused = said.iter().any(|line| REFUSALS.iter().any(|it| line.contains(it)));
        let (how, what) = match status.and_then(|status| status.code()) {
            None | Some(SSH_FAILED | CUT_OFF) if self.has_answered => {
                (Some(Loss::Dropped), format!("the connection to {host} was lost"))
            }
            None | Some(SSH_FAILED) => {
                let how = if is_refused { Loss::Refused } else { Loss::Unreachable };
                (Some(how), format!("cannot connect to {host}"))
            }
            Some(code) if SHUT_DOWN.contains(&code) => {
                (Some(Loss::Dropped), format!("the job on {host} was ended, as by a shutdown"))
            }
            Some(137) => (None, format!("the job on {host} was killed, as when memory runs out")),
            Some(code) => (None, format!("the job on {host} ended early with status {code}")),
        };
        // What ssh says is short, and goes into the one line of a retry.
        let message =
            match said.join(if how.is_some() { "; " } else { "\n  " }).trim_end_matches('.') {
                "" => what,
                said => format!("{what}: {said}"),
            };
        let since = if self.has_answered { Instant::now() } else { self.opened };
        match how {
            Some(how) => Lost { how, since, message }.into(),
            None => Interrupted(message).into(),
        }
    }
}

/// Passes the agent's log on.
fn pass_on(line: &str) -> bool {
    match line.split_once(": ") {
        Some(("warning", text)) => log::warn!("{text}"),
        Some(("note", text)) => log::info!("{text}"),
        _ => return false,
    }
    true
}
