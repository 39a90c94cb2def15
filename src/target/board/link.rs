//! One `ssh` process. No call waits longer than the time-out, or past an interrupt.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender, TrySendError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, ensure};
use itertools::Itertools;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::{Board, Reply, Watch};
use crate::interrupt::Interrupted;
use crate::target::wire::{HEARTBEAT, frame, unmarked};

/// Replaces the word `ssh`, as `GIT_SSH_COMMAND` does for Git.
const SSH_VARIABLE: &str = "BOARDCHECK_SSH";
/// The status by which `ssh` tells its own failures from the remote command's.
const SSH_FAILED: i32 = 255;
const POLL: Duration = Duration::from_millis(50);
/// How long the board gets to clean up before `ssh` is killed.
const FAREWELL: Duration = Duration::from_secs(3);
const CHUNK: u64 = 1 << 16;
const COMPLAINT_LINES: usize = 20;

/// A connection to a board's shell, and later to the agent that the shell starts.
pub struct Link<'a> {
    board: &'a Board,
    watch: Watch<'a>,
    ssh: Child,
    input: Option<SyncSender<Vec<u8>>>,
    is_framed: Arc<AtomicBool>,
    lines: Receiver<String>,
    complaints: Receiver<String>,
    has_answered: bool,
}

impl<'a> Link<'a> {
    pub fn open(board: &'a Board, watch: Watch<'a>) -> Result<Self> {
        (watch.check_interrupt)()?;
        let words = shlex::split(&std::env::var(SSH_VARIABLE).unwrap_or_default())
            .with_context(|| format!("{SSH_VARIABLE} has an unclosed quote"))?;
        let program = words.first().map_or("ssh", String::as_str);
        let connect_timeout = format!("ConnectTimeout={}", board.timeout.as_secs());
        let mut ssh = Command::new(program)
            .args(words.iter().skip(1))
            .args(["-T", "-o", "RemoteCommand=none", "-o", &connect_timeout])
            .args(["--", board.host(), "sh"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot start {program}: --board needs OpenSSH's client"))?;
        let is_framed = Arc::new(AtomicBool::new(false));
        let input = write_behind(ssh.stdin.take().context("ssh has no input")?, &is_framed);
        let lines = read_ahead(ssh.stdout.take().context("ssh has no output")?, answer);
        let complaints = read_ahead(ssh.stderr.take().context("ssh has no log")?, complaint);
        let input = Some(input);
        Ok(Self { board, watch, ssh, input, is_framed, lines, complaints, has_answered: false })
    }

    /// From now on the agent reads the input, and must hear that this end is alive.
    pub fn start_framing(&mut self) {
        self.is_framed.store(true, Ordering::Relaxed);
    }

    pub fn close_input(&mut self) {
        self.input = None;
    }

    /// Sends commands to the shell, and gives its answer.
    pub fn ask(&mut self, commands: &str) -> Result<String> {
        self.send(commands.as_bytes())?;
        self.line()
    }

    /// If the other end has gone, the bytes are dropped, and the next read tells why.
    pub fn send(&mut self, bytes: &[u8]) -> Result<()> {
        let is_framed = self.is_framed.load(Ordering::Relaxed);
        for chunk in bytes.chunks(CHUNK as usize) {
            let mut waiting = if is_framed { frame(chunk) } else { chunk.to_vec() };
            let start = Instant::now();
            while let Some(input) = &self.input {
                match input.try_send(waiting) {
                    Ok(()) => break,
                    Err(TrySendError::Full(refused)) => waiting = refused,
                    Err(TrySendError::Disconnected(_)) => {
                        self.close_input();
                        break;
                    }
                }
                self.check_patience(start)?;
                thread::sleep(Duration::from_millis(2));
            }
        }
        Ok(())
    }

    /// Sends just so many bytes of each file, one after the other.
    pub fn upload(&mut self, files: &[(&Path, u64)]) -> Result<()> {
        let (mut sent, all) = (0, files.iter().map(|(_, size)| size).sum());
        for &(path, size) in files {
            let cannot_read = || format!("cannot read {}", path.display());
            let mut file = File::open(path).with_context(cannot_read)?.take(size);
            while file.limit() > 0 {
                (self.watch.check_interrupt)()?;
                let mut chunk = Vec::with_capacity(CHUNK as usize);
                (&mut file).take(CHUNK).read_to_end(&mut chunk).with_context(cannot_read)?;
                ensure!(!chunk.is_empty(), "{} shrank while it was sent", path.display());
                self.send(&chunk)?;
                if self.input.is_none() {
                    return Err(self.refusal());
                }
                sent += chunk.len() as u64;
                (self.watch.sent)(sent, all);
            }
        }
        Ok(())
    }

    /// Why the board stopped reading.
    fn refusal(&mut self) -> Error {
        loop {
            match self.reply::<IgnoredAny, IgnoredAny>() {
                Ok(Reply::Failed(cause)) => {
                    return Error::msg(format!("on {}: {cause}", self.board.host()));
                }
                Ok(_) => {}
                Err(error) => return error,
            }
        }
    }

    pub fn reply<U: DeserializeOwned, O: DeserializeOwned>(&mut self) -> Result<Reply<U, O>> {
        serde_json::from_str(&self.line()?).with_context(|| self.board.misunderstood())
    }

    pub fn line(&mut self) -> Result<String> {
        let start = Instant::now();
        loop {
            self.check_patience(start)?;
            match self.lines.recv_timeout(POLL) {
                Ok(line) => {
                    self.has_answered = true;
                    return Ok(line);
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    let cause = self.cause_of_end();
                    // Ctrl-C reaches `ssh` too.
                    (self.watch.check_interrupt)()?;
                    return Err(Interrupted(cause).into());
                }
            }
        }
    }

    fn check_patience(&mut self, start: Instant) -> Result<()> {
        (self.watch.check_interrupt)()?;
        // Before the first answer, the user may be typing a password.
        let may_be_asking = !self.has_answered && File::open("/dev/tty").is_ok();
        if may_be_asking || start.elapsed() < self.board.timeout {
            return Ok(());
        }
        self.ssh.kill().ok();
        let (host, seconds) = (self.board.host(), self.board.timeout.as_secs());
        let message = format!("{host} has not answered for {seconds} s (--board-timeout)");
        Err(Interrupted(message).into())
    }

    fn cause_of_end(&mut self) -> String {
        let host = self.board.host();
        let what = match self.end().and_then(|status| status.code()) {
            None | Some(SSH_FAILED) if self.has_answered => {
                format!("the connection to {host} was lost")
            }
            None | Some(SSH_FAILED) => format!("cannot connect to {host}"),
            Some(137) => format!("the job on {host} was killed, as when memory runs out"),
            Some(code) => format!("the job on {host} ended early with status {code}"),
        };
        let mut last = VecDeque::new();
        while let Ok(line) = self.complaints.recv_timeout(4 * POLL) {
            last.push_back(line);
            last.drain(..last.len().saturating_sub(COMPLAINT_LINES));
        }
        match last.iter().join("\n  ").trim_end_matches('.') {
            "" => what,
            said => format!("{what}: {said}"),
        }
    }

    /// Closes the input, which ends all on the board, and waits a little for that.
    fn end(&mut self) -> Option<ExitStatus> {
        self.close_input();
        let start = Instant::now();
        while start.elapsed() < FAREWELL && matches!(self.ssh.try_wait(), Ok(None)) {
            thread::sleep(POLL / 10);
        }
        self.ssh.kill().ok();
        self.ssh.wait().ok()
    }
}

impl Drop for Link<'_> {
    fn drop(&mut self) {
        self.end();
    }
}

/// Writes on a thread of its own, which fills the pauses with empty frames once `is_framed`.
fn write_behind(
    mut pipe: impl Write + Send + 'static,
    is_framed: &Arc<AtomicBool>,
) -> SyncSender<Vec<u8>> {
    let (sender, chunks) = mpsc::sync_channel(16);
    let is_framed = Arc::clone(is_framed);
    thread::spawn(move || {
        loop {
            let bytes = match chunks.recv_timeout(HEARTBEAT) {
                Ok(bytes) => bytes,
                Err(RecvTimeoutError::Timeout) if is_framed.load(Ordering::Relaxed) => frame(&[]),
                Err(RecvTimeoutError::Timeout) => continue,
                Err(RecvTimeoutError::Disconnected) => break,
            };
            if pipe.write_all(&bytes).is_err() {
                break;
            }
        }
    });
    sender
}

/// Gives what `keep` makes of each line. A last line that was cut short is dropped.
fn read_ahead(
    pipe: impl Read + Send + 'static,
    keep: fn(&str) -> Option<&str>,
) -> Receiver<String> {
    let (sender, lines) = mpsc::channel();
    thread::spawn(move || {
        let (mut pipe, mut line) = (BufReader::new(pipe), Vec::new());
        while pipe.read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n") {
            if let Some(kept) = keep(String::from_utf8_lossy(&line).trim_end_matches(['\r', '\n']))
            {
                sender.send(kept.to_owned()).ok();
            }
            line.clear();
        }
    });
    lines
}

fn answer(line: &str) -> Option<&str> {
    let answer = unmarked(line);
    if answer.is_none() && !line.is_empty() {
        log::debug!("{line}");
    }
    answer
}

/// Passes the agent's log on, and keeps other lines for the case that the connection ends.
fn complaint(line: &str) -> Option<&str> {
    match line.split_once(": ") {
        Some(("warning", text)) => log::warn!("{text}"),
        Some(("note", text)) => log::info!("{text}"),
        _ => {
            log::debug!("{line}");
            return Some(line).filter(|line| !line.is_empty());
        }
    }
    None
}
