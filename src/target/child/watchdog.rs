//! A shell that outlives this program, to clean up after it.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{self, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};

/// Its input ends however this program does, and its own group keeps it from the signals that end
/// this program. Without a shell it does nothing, so that a bare container can still run a job.
pub struct Watchdog(Option<process::Child>);

impl Watchdog {
    /// The script's `arguments` start at `$0`.
    pub fn start(script: &str, arguments: &[String], folder: &Path) -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", script]).args(arguments).current_dir(folder).process_group(0);
        match shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self(None)),
            started => Ok(Self(Some(started?))),
        }
    }

    pub fn tell(&self, line: impl Display) -> io::Result<()> {
        let input = self.0.as_ref().and_then(|shell| shell.stdin.as_ref());
        input.map_or(Ok(()), |mut input| writeln!(input, "{line}"))
    }

    pub(super) fn group(&self) -> Option<Pid> {
        self.0.as_ref().map(Pid::from_child)
    }

    /// Only once, since the group's number is free for others when the shell has been waited for.
    pub(super) fn kill_group(&mut self) {
        if let Some(mut shell) = self.0.take() {
            kill_process_group(Pid::from_child(&shell), Signal::KILL).ok();
            shell.wait().ok();
        }
    }
}

/// Ends its input, and waits for what it then does.
impl Drop for Watchdog {
    fn drop(&mut self) {
        self.0.iter_mut().for_each(|shell| drop(shell.wait()));
    }
}
