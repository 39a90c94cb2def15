//! Supervises a child process: no wait passes a time limit or an interrupt, and neither the child
//! nor what it starts outlives this program.

mod to_end;
mod watchdog;

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{self, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::setpgid;

pub use self::to_end::{ProgramEnd, run_to_end};
pub use self::watchdog::Watchdog;
use super::shared::Shared;

/// Kills the child and its own group when its input ends.
/// `PR_SET_PDEATHSIG` would fire when the starting thread ends, and would miss grandchildren.
const WATCHDOG: &str = "read -r child; read -r nothing; kill -s KILL $child 0";

/// How often a wait looks for an interrupt and for a child that has died.
const POLL: Duration = Duration::from_millis(50);
/// The time that a child has to clean up and end.
const GRACE: Duration = Duration::from_secs(2);
const MAX_LOG_LINES: usize = 20;
const MAX_LOG_LINE_BYTES: u64 = 1 << 16;
const MAX_LOG_LINE_CHARACTERS: usize = 500;
/// More than are ever asked for at once, so that only a child that babbles has to wait.
const MAX_UNREAD: usize = 128;

/// How to deal with one kind of child, whose standard output holds messages `M`.
pub struct Role<M> {
    /// The next message, or `None` at the end.
    pub read: fn(&mut BufReader<ChildStdout>) -> Option<M>,
    /// Logs a line of standard error if it is news for the user, and not a sign of failure.
    pub pass_on: fn(&str) -> bool,
    /// Only this program's own process group can ask for a password.
    pub needs_terminal: bool,
}

/// What came of a wait. Without a message, the child is gone.
pub enum Heard<M> {
    Message(M),
    TimedOut,
    /// It has no status if it closed its output and went on.
    Ended(Option<ExitStatus>),
}

type Piece = (Vec<u8>, Arc<()>);

pub struct Child<M> {
    process: process::Child,
    watchdog: Watchdog,
    /// To a thread, so that a child that reads nothing cannot block the caller.
    input: Option<Arc<Sender<Piece>>>,
    /// Each piece of input holds a clone until it is written.
    unwritten: Arc<()>,
    messages: Receiver<M>,
    log: Shared<VecDeque<String>>,
    log_reader: JoinHandle<()>,
}

impl<M: Send + 'static> Child<M> {
    pub fn start(command: &mut Command, role: Role<M>) -> io::Result<Self> {
        let watchdog = Watchdog::start(WATCHDOG, &[], "/".as_ref())?;
        if let Some(group) = watchdog.group().filter(|_| !role.needs_terminal) {
            // Under QEMU the watchdog may not have made its group yet. This fails only if it has.
            setpgid(Some(group), Some(group)).ok();
            command.process_group(group.as_raw_pid());
        }
        let mut process =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        watchdog.tell(process.id())?;
        let pipes = process.stdin.take().zip(process.stdout.take()).zip(process.stderr.take());
        let ((mut stdin, stdout), stderr) = pipes.ok_or(ErrorKind::BrokenPipe)?;

        let (input, pieces) = mpsc::channel::<Piece>();
        spawn(move || pieces.iter().try_for_each(|piece| stdin.write_all(&piece.0)))?;
        let (deliver, messages) = mpsc::sync_channel(MAX_UNREAD);
        let mut stdout = BufReader::new(stdout);
        spawn(move || {
            std::iter::from_fn(|| (role.read)(&mut stdout)).try_for_each(|one| deliver.send(one))
        })?;
        let log = Shared::default();
        let lines = log.clone();
        let log_reader = spawn(move || keep_last_lines(stderr, role.pass_on, &lines))?;
        let (input, unwritten) = (Some(Arc::new(input)), Arc::default());
        Ok(Self { process, watchdog, input, unwritten, messages, log, log_reader })
    }
}

impl<M> Child<M> {
    /// Queues input, and tells whether the child still takes any. If not, the next wait says why.
    pub fn send(&self, bytes: Vec<u8>) -> bool {
        self.input.as_ref().is_some_and(|input| input.send((bytes, self.unwritten.clone())).is_ok())
    }

    /// Sends `bytes` after each `pause`, until the input is closed.
    pub fn send_every(&self, pause: Duration, bytes: Vec<u8>) -> io::Result<()> {
        let input = self.input.as_ref().map(Arc::downgrade).unwrap_or_default();
        let send = move || input.upgrade()?.send((bytes.clone(), Arc::default())).ok();
        spawn(move || std::iter::from_fn(send).for_each(|()| thread::sleep(pause))).map(drop)
    }

    /// Waits until few pieces of input are queued. `false` if the child was killed after `limit`.
    pub fn await_room(&mut self, limit: Duration, check: &dyn Fn() -> Result<()>) -> Result<bool> {
        let has_room =
            wait_until(limit, || Arc::strong_count(&self.unwritten) < 16 || check().is_err());
        if !has_room {
            self.kill();
        }
        check().map(|()| has_room)
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    pub fn close_input(&mut self) {
        self.input = None;
    }

    pub fn takes_input(&self) -> bool {
        self.input.is_some()
    }

    pub fn try_receive(&self) -> Option<M> {
        self.messages.try_recv().ok()
    }

    /// The next message. An error from `check` ends the wait, and is passed on.
    pub fn receive(&mut self, limit: Duration, check: &dyn Fn() -> Result<()>) -> Result<Heard<M>> {
        let start = Instant::now();
        loop {
            match self.messages.recv_timeout(POLL) {
                Ok(message) => return Ok(Heard::Message(message)),
                Err(RecvTimeoutError::Timeout) if self.status().is_none() => check()?,
                // A process that it started may hold the pipe open after its own death.
                Err(_) => break,
            }
            if start.elapsed() >= limit {
                self.kill();
                return Ok(Heard::TimedOut);
            }
        }
        let status = self.await_end();
        self.kill();
        // Ctrl-C reaches a child on the terminal too.
        check()?;
        Ok(self.messages.recv_timeout(GRACE).map_or(Heard::Ended(status), Heard::Message))
    }

    /// Takes the lines that the child printed last.
    pub fn last_lines(&mut self) -> Vec<String> {
        self.last_lines_through(|line| line)
    }

    /// `conceal` sees each whole line.
    pub fn last_lines_through(&mut self, conceal: impl Fn(String) -> String) -> Vec<String> {
        let limit = if self.status().is_some() { GRACE } else { Duration::from_millis(5) };
        wait_until(limit, || self.log_reader.is_finished());
        shortened(self.take_lines(), conceal)
    }

    /// The whole lines, without a wait for those that are on their way.
    pub fn take_lines(&self) -> Vec<String> {
        self.log.lock().drain(..).collect()
    }

    pub fn kill(&mut self) {
        self.close_input();
        self.watchdog.kill_group();
        self.process.kill().ok();
        // A process that is stuck in the kernel cannot die, and must not hold us up.
        self.await_end();
    }

    fn status(&mut self) -> Option<ExitStatus> {
        self.process.try_wait().ok()?
    }

    fn await_end(&mut self) -> Option<ExitStatus> {
        wait_until(GRACE, || self.status().is_some());
        self.status()
    }
}

/// The end of its input asks the child to end.
impl<M> Drop for Child<M> {
    fn drop(&mut self) {
        self.close_input();
        self.await_end();
        self.kill();
    }
}

/// `message`, and after it the last `lines` of the program or device that it is about.
pub fn with_log(message: String, lines: &[String]) -> String {
    match lines {
        [] => message,
        _ => format!("{message}\nIts last output:\n  {}", lines.join("\n  ")),
    }
}

/// `conceal` goes first, since half a secret cannot be found.
fn shortened(lines: Vec<String>, conceal: impl Fn(String) -> String) -> Vec<String> {
    let shorten = |line: String| line.chars().take(MAX_LOG_LINE_CHARACTERS).collect();
    lines.into_iter().map(conceal).map(shorten).collect()
}

/// The words of the command in an environment variable, if it is set.
pub fn words_in(variable: &str) -> Result<Vec<OsString>> {
    let words = shlex::split(&std::env::var(variable).unwrap_or_default())
        .with_context(|| format!("{variable} has an unclosed quote"))?;
    Ok(words.into_iter().map(Into::into).collect())
}

fn spawn<T>(work: impl FnOnce() -> T + Send + 'static) -> io::Result<JoinHandle<()>> {
    thread::Builder::new().stack_size(256 << 10).spawn(|| drop(work()))
}

fn wait_until(limit: Duration, mut is_done: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !is_done() {
        if start.elapsed() >= limit {
            return false;
        }
        thread::sleep(Duration::from_millis(1));
    }
    true
}

fn keep_last_lines(pipe: impl Read, pass_on: fn(&str) -> bool, lines: &Shared<VecDeque<String>>) {
    let (mut pipe, mut line) = (BufReader::new(pipe), Vec::new());
    while let Ok(1..) = pipe.by_ref().take(MAX_LOG_LINE_BYTES).read_until(b'\n', &mut line) {
        if line.len() as u64 == MAX_LOG_LINE_BYTES && !line.ends_with(b"\n") {
            // The word at the cut may be the start of a secret.
            line.truncate(line.iter().rposition(u8::is_ascii_whitespace).unwrap_or(0));
            line.extend(b"...");
            pipe.skip_until(b'\n').ok();
        }
        let text = String::from_utf8_lossy(line.trim_ascii_end());
        if !text.is_empty() && !pass_on(&text) {
            log::debug!("{text}");
            let mut lines = lines.lock();
            lines.push_back(text.into());
            if lines.len() > MAX_LOG_LINES {
                lines.pop_front();
            }
        }
        line.clear();
    }
}
