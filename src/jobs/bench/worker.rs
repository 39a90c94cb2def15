//! Has a process of its own measure a configuration, and tells how that process ended.

use std::io::Read;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Result};
use boardcheck_settings::{are_worded_as_keys, word_as_keys};

use super::BenchSpec;
use super::measure::{Unmeasured, measure};
use crate::interrupt::Interrupted;
use crate::record::benchmark::{Configuration, Measurement, Status};
use crate::target::child::{Child, Heard, Role, words_in};
use crate::target::runtime::{self, compile};
use crate::target::wire::{marked, next_marked};

/// A program under an emulator cannot start itself again without naming the emulator.
const EMULATOR_VARIABLE: &str = "BOARDCHECK_EMULATOR";

/// Measures the configuration on `input`, and gives the text to answer with.
pub fn work(input: impl Read) -> Result<String> {
    let (has_keys, spec, configuration) = serde_json::from_str(&std::io::read_to_string(input)?)?;
    word_as_keys(has_keys);
    Ok(marked(&serde_json::to_string(&measure(&spec, &configuration))?))
}

/// Has a copy of this program do [`work`]. An error from `check_interrupt` ends it, and is passed on.
pub(super) fn measure_apart(
    mut spec: BenchSpec,
    configuration: &Configuration,
    check_interrupt: &dyn Fn() -> Result<()>,
) -> Result<Result<Measurement, Unmeasured>> {
    // Once it is sent, the configuration holds only the stand-in for a command's secrets.
    spec.load.compute = configuration.compute.clone().into();
    spec.load.threads = Some(configuration.threads);
    let file = runtime::read_model(&configuration.path, &spec.compute)?;
    let _product = match compile::prepare(&file, &mut spec.load) {
        Ok(product) => product,
        Err(error) if error.is::<Interrupted>() => {
            return check_interrupt().map(|()| Err(error.into()));
        }
        Err(error) => return Ok(Err(Unmeasured::Refused(format!("{error:#}")))),
    };
    drop(file);

    let mut words = words_in(EMULATOR_VARIABLE)?;
    words.extend([std::env::current_exe()?.into(), "bench-worker".into()]);
    let role = Role { read: next_marked, pass_on: |_| false, needs_terminal: false };
    let mut child = Child::start(Command::new(&words[0]).args(&words[1..]), role)
        .with_context(|| format!("cannot start {}", words[0].display()))?;
    child.send(serde_json::to_vec(&(are_worded_as_keys(), &spec, configuration))?);
    child.close_input();

    let seconds = spec.protocol.timeout;
    let limit = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
    let (status, reason) =
        match child.receive(limit, check_interrupt).inspect_err(|_| child.kill())? {
            Heard::Message(answer) => match serde_json::from_str(&answer) {
                Ok(result) => return Ok(result),
                Err(error) => (Status::Failed, format!("the measurement cannot be read: {error}")),
            },
            Heard::TimedOut => (
                Status::TimedOut,
                format!("still running after {seconds} s: raise `bench --timeout`"),
            ),
            Heard::Ended(status) => (Status::Crashed, crash(status, child.last_lines().pop())),
        };
    Ok(Err(Unmeasured::Other(status, reason)))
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
