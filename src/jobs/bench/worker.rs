//! Has a process of its own measure a configuration, and tells how that process ended.

use std::ffi::OsString;
use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Result};

use super::measure::{Task, measure};
use crate::record::benchmark::{Measurement, Status};
use crate::target::child::{Child, Heard, Role};
use crate::target::wire::{marked, next_marked};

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
    ) -> Result<Result<Measurement, (Status, String)>> {
        let role = Role { read: next_marked, pass_on: |_| false, needs_terminal: false };
        let mut child = Child::start(Command::new(&self.program).args(&self.arguments), role)
            .with_context(|| format!("cannot start {}", self.program.display()))?;
        child.send(serde_json::to_vec(task)?);
        child.close_input();

        let seconds = task.protocol.timeout;
        let limit = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
        Ok(match child.receive(limit, check_interrupt).inspect_err(|_| child.kill())? {
            Heard::Message(answer) => serde_json::from_str::<Result<Measurement, String>>(&answer)
                .unwrap_or_else(|error| Err(format!("the measurement cannot be read: {error}")))
                .map_err(|message| (Status::Failed, message)),
            Heard::TimedOut => {
                Err((Status::TimedOut, format!("still running after {seconds} s: raise --timeout")))
            }
            Heard::Ended(status) => Err((Status::Crashed, crash(status, child.last_lines().pop()))),
        })
    }
}

fn crash(status: Option<ExitStatus>, last_words: Option<String>) -> String {
    let Some(status) = status else { return "the process closed its output".into() };
    let ended = format!("the process ended with {status}");
    match last_words {
        Some(words) => format!("{ended}: {words}"),
        None if status.signal() == Some(libc::SIGKILL) => ended + ", as when memory runs out",
        None => ended,
    }
}
