//! A worker's process: starts it, talks to it within a time limit, and says how it failed.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result};
use itertools::Itertools;
use rustix::process::{Pid, Signal, getpgid, kill_process_group};

use super::protocol::Reply;
use crate::host;
use crate::interrupt::{self, WorkerFault};

/// Moves the protocol to descriptors 3 and 4, out of the way of whatever a runtime prints or reads.
const WITH_OWN_DESCRIPTORS: &str = r#"exec "$@" 3<&0 4>&1 </dev/null >&2"#;
/// Kills its process group when its input ends, which it does however this program ends.
const WATCHDOG: &str = "read -r nothing; kill -s KILL 0";

/// How often a wait looks for Ctrl-C and for a process that has died.
const POLL: Duration = Duration::from_millis(50);
/// The time that a worker has to let go of its device and end.
const GRACE: Duration = Duration::from_secs(2);
const MAX_LOG_LINES: usize = 10;
const MAX_LOG_LINE_BYTES: u64 = 500;
/// More than are ever asked for at once, so that only a worker that babbles has to wait.
const MAX_UNREAD_REPLIES: usize = 64;

/// How to start a worker.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launch {
    /// What messages call it.
    pub name: String,
    pub command: Vec<OsString>,
    pub environment: Vec<(&'static str, &'static str)>,
    /// What to do if the command cannot be started.
    pub remedy: &'static str,
}

/// A running worker, with all the processes that it starts.
pub struct Process {
    pub launch: Launch,
    child: Child,
    watchdog: Child,
    /// To a thread, so that a worker that reads nothing cannot block the caller.
    requests: Option<Sender<Vec<u8>>>,
    replies: Receiver<Result<Reply>>,
    log: Arc<Mutex<VecDeque<String>>>,
    log_reader: JoinHandle<()>,
    /// The requests that have no reply yet. The greeting counts as one.
    unanswered: usize,
    /// The runtime's name and version, once the worker has given them.
    greeting: Option<(String, String)>,
    /// Its peak memory at that time.
    pub idle_memory_kb: Option<u64>,
}

impl Process {
    pub fn start(launch: &Launch) -> Result<Self> {
        let cannot_start = || format!("cannot start the {} worker", launch.name);
        let shell = |script: &str| {
            let mut command = Command::new("/bin/sh");
            command.args(["-c", script, "sh"]).stdin(Stdio::piped());
            command
        };
        let watchdog =
            shell(WATCHDOG).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn();
        let watchdog = watchdog.with_context(cannot_start)?;
        let mut child = shell(WITH_OWN_DESCRIPTORS)
            .args(&launch.command)
            .envs(launch.environment.iter().copied())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(watchdog.id() as i32)
            .spawn()
            .with_context(cannot_start)?;
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((mut input, output), printed) = pipes.with_context(cannot_start)?;

        let (requests, unsent) = mpsc::channel::<Vec<u8>>();
        spawn(move || drop(unsent.iter().try_for_each(|request| input.write_all(&request))))?;
        let (deliver, replies) = mpsc::sync_channel(MAX_UNREAD_REPLIES);
        spawn(move || {
            let mut output = BufReader::new(output);
            while let Some(reply) = Reply::read(&mut output).transpose() {
                if deliver.send(reply).is_err() {
                    break;
                }
            }
        })?;
        let log = Arc::<Mutex<_>>::default();
        let last_lines = Arc::clone(&log);
        let log_reader = spawn(move || keep_last_lines(printed, &last_lines))?;
        let (launch, requests) = (launch.clone(), Some(requests));
        Ok(Self {
            launch,
            child,
            watchdog,
            requests,
            replies,
            log,
            log_reader,
            unanswered: 1,
            greeting: None,
            idle_memory_kb: None,
        })
    }

    /// Queues a request. A worker that has gone shows when its reply is due.
    pub fn send(&mut self, request: Vec<u8>) {
        self.unanswered += 1;
        self.requests.iter().zip([request]).for_each(|(queue, request)| drop(queue.send(request)));
    }

    /// Whether it has answered everything, and can be asked more.
    pub fn is_idle(&self) -> bool {
        self.unanswered == 0 && self.requests.is_some()
    }

    /// Waits for the greeting, unless it has come already.
    pub fn greet(&mut self, limit: Duration) -> Result<(String, String)> {
        if let Some(greeting) = &self.greeting {
            return Ok(greeting.clone());
        }
        match self.receive(limit)? {
            Reply::Hello { name, version } => {
                self.idle_memory_kb = self.peak_memory_kb();
                Ok(self.greeting.insert((name, version)).clone())
            }
            Reply::Error(reason) => Err(Error::msg(reason)),
            other => Err(self.unexpected(&other, "hello")),
        }
    }

    /// The next reply. After an error the process is gone.
    pub fn receive(&mut self, limit: Duration) -> Result<Reply> {
        let start = Instant::now();
        loop {
            // A process that it started may hold the pipe open after its own death.
            let had_ended = start.elapsed() >= POLL && self.child.try_wait()?.is_some();
            match self.replies.recv_timeout(POLL) {
                Ok(Ok(reply)) => {
                    self.unanswered = self.unanswered.saturating_sub(1);
                    return Ok(reply);
                }
                Ok(Err(cause)) => return Err(self.nonsense(&format!("{cause:#}"))),
                Err(RecvTimeoutError::Timeout) if !had_ended => interrupt::check_requested()?,
                Err(_) => return Err(self.death()),
            }
            if start.elapsed() >= limit {
                return Err(self.fault(&format!(
                    "gave no answer within the time limit of {} s. If it is only slow, raise --compute-timeout",
                    limit.as_secs_f64()
                )));
            }
        }
    }

    pub fn unexpected(&mut self, reply: &Reply, expected: &str) -> Error {
        self.nonsense(&format!("`{}` where `{expected}` was due", reply.word()))
    }

    pub fn nonsense(&mut self, what: &str) -> Error {
        self.fault(&format!("broke the protocol (see docs/worker-protocol.md): {what}"))
    }

    fn death(&mut self) -> Error {
        wait_until(GRACE, || !matches!(self.child.try_wait(), Ok(None)));
        match self.child.try_wait() {
            // The shell's statuses for a program that is missing or cannot be executed.
            Ok(Some(status))
                if self.greeting.is_none() && matches!(status.code(), Some(126 | 127)) =>
            {
                let Launch { command, remedy, .. } = self.launch.clone();
                self.stop();
                Error::msg(
                    self.with_log(format!("cannot start {}: {remedy}", command[0].display())),
                )
            }
            Ok(Some(status)) if status.code().is_none() => {
                self.fault(&format!("crashed with {status}"))
            }
            Ok(Some(status)) => self.fault(&format!("ended early with {status}")),
            _ => self.fault("closed its descriptor 4, on which it must answer"),
        }
    }

    /// Ends the process, which `did` something wrong.
    pub fn fault(&mut self, did: &str) -> Error {
        self.stop();
        WorkerFault(self.with_log(format!("the {} worker {did}", self.launch.name))).into()
    }

    /// `message`, and after it the lines that the worker printed last.
    pub fn with_log(&self, message: String) -> String {
        let limit = if self.requests.is_none() { GRACE } else { Duration::from_millis(5) };
        wait_until(limit, || self.log_reader.is_finished());
        let lines = std::mem::take(&mut *self.log.lock().unwrap_or_else(PoisonError::into_inner));
        match lines.is_empty() {
            true => message,
            false => format!("{message}\nIts last output:\n  {}", lines.iter().join("\n  ")),
        }
    }

    /// Forgets what was printed about an earlier model.
    pub fn clear_log(&self) {
        self.log.lock().unwrap_or_else(PoisonError::into_inner).clear();
    }

    /// The largest peak among its processes, since a script may stand before the real worker.
    pub fn peak_memory_kb(&self) -> Option<u64> {
        let group = Pid::from_child(&self.watchdog);
        let names = fs::read_dir("/proc").ok()?.flatten().map(|entry| entry.file_name());
        let ids = names.filter_map(|name| Pid::from_raw(name.to_str()?.parse().ok()?));
        let own = ids.filter(|&id| id != group && getpgid(Some(id)) == Ok(group));
        own.filter_map(|id| host::peak_memory_kb_of(id.as_raw_nonzero())).max()
    }

    fn stop(&mut self) {
        if self.requests.take().is_some() {
            self.kill();
        }
    }

    /// Call it once: the group's number is free for others when the watchdog has been waited for.
    fn kill(&mut self) {
        kill_process_group(Pid::from_child(&self.watchdog), Signal::KILL).ok();
        self.child.kill().ok();
        self.watchdog.wait().ok();
        // A process that is stuck in a driver cannot die, and must not hold us up.
        wait_until(GRACE, || !matches!(self.child.try_wait(), Ok(None)));
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let grace = if self.is_idle() { GRACE } else { Duration::ZERO };
        if self.requests.take().is_some() {
            wait_until(grace, || !matches!(self.child.try_wait(), Ok(None)));
            self.kill();
        }
    }
}

fn spawn(work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    thread::Builder::new().stack_size(256 << 10).spawn(work).context("cannot start a thread")
}

fn wait_until(limit: Duration, mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() && start.elapsed() < limit {
        thread::sleep(Duration::from_millis(1));
    }
}

fn keep_last_lines(printed: impl Read, lines: &Mutex<VecDeque<String>>) {
    let (mut printed, mut line) = (BufReader::new(printed), Vec::new());
    while let Ok(1..) = printed.by_ref().take(MAX_LOG_LINE_BYTES).read_until(b'\n', &mut line) {
        let text = String::from_utf8_lossy(&line).trim_end().to_owned();
        line.clear();
        log::debug!("worker: {text}");
        let mut lines = lines.lock().unwrap_or_else(PoisonError::into_inner);
        lines.extend([text].into_iter().filter(|text| !text.is_empty()));
        if lines.len() > MAX_LOG_LINES {
            lines.pop_front();
        }
    }
}
