//! Has a process of its own measure a configuration, and tells how that process ended.

use std::ffi::OsString;
use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::measure::{Task, measure};
use crate::record::benchmark::{Measurement, Status};
use crate::target::wire::{marked, unmarked};

/// Seldom enough to leave the cores to the measurement.
const POLL: Duration = Duration::from_millis(20);

/// A program under an emulator cannot start itself again without naming the emulator.
const EMULATOR_VARIABLE: &str = "BOARDCHECK_EMULATOR";

/// A command that does [`work`] on its standard streams.
pub struct Launcher {
    program: OsString,
    arguments: Vec<OsString>,
}

/// Does the task on `input`, and gives the text to answer with.
pub fn work(input: impl Read) -> Result<String> {
    let result = measure(&serde_json::from_str(&std::io::read_to_string(input)?)?)
        .map_err(|error| format!("{error:#}"));
    Ok(marked(&serde_json::to_string(&result)?))
}

pub type Outcome = Result<Measurement, (Status, String)>;

/// Kills its process on every way out.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

impl Launcher {
    /// Starts this program's `bench-worker`.
    pub fn of_this_program() -> Result<Self> {
        let emulator = shlex::split(&std::env::var(EMULATOR_VARIABLE).unwrap_or_default())
            .with_context(|| format!("{EMULATOR_VARIABLE} has an unclosed quote"))?;
        let mut arguments: Vec<OsString> = emulator.into_iter().map(Into::into).collect();
        arguments.extend([std::env::current_exe()?.into(), "bench-worker".into()]);
        Ok(Self { program: arguments.remove(0), arguments })
    }

    /// Runs `task`. An error from `check_interrupt` ends it, and is passed on.
    pub(super) fn run(
        &self,
        task: &Task,
        check_interrupt: &dyn Fn() -> Result<()>,
    ) -> Result<Outcome> {
        // Unlike pipes, files never make the worker wait for us.
        let scratch = || tempfile::tempfile().context("cannot make a temporary file: check TMPDIR");
        let (mut input, output, log) = (scratch()?, scratch()?, scratch()?);
        serde_json::to_writer(&input, task)?;
        input.rewind()?;
        let child = Command::new(&self.program)
            .args(&self.arguments)
            .stdin(input)
            .stdout(output.try_clone()?)
            .stderr(log.try_clone()?)
            .spawn();
        let mut child =
            Running(child.with_context(|| format!("cannot start {}", self.program.display()))?);

        let start = Instant::now();
        let status = loop {
            let status = child.0.try_wait()?;
            check_interrupt()?;
            if let Some(status) = status {
                break status;
            }
            if start.elapsed().as_secs_f64() > task.protocol.timeout {
                let reason =
                    format!("still running after {} s: raise --timeout", task.protocol.timeout);
                return Ok(Err((Status::TimedOut, reason)));
            }
            std::thread::sleep(POLL);
        };
        let (output, log) = (text_of(output)?, text_of(log)?);
        let answer = output.lines().find_map(unmarked).unwrap_or_default();
        let last_words = log.trim_end().lines().last().unwrap_or_default();
        Ok(match serde_json::from_str::<Result<Measurement, String>>(answer) {
            Ok(result) => result.map_err(|message| (Status::Failed, message)),
            Err(_) => Err((Status::Crashed, crash(status, last_words))),
        })
    }
}

fn text_of(mut file: File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes))?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

fn crash(status: ExitStatus, last_words: &str) -> String {
    let ended = format!("the process ended with {status}");
    match last_words {
        "" if status.signal() == Some(signal_hook::consts::SIGKILL) => {
            ended + ", as when memory runs out"
        }
        "" => ended,
        _ => format!("{ended}: {last_words}"),
    }
}
