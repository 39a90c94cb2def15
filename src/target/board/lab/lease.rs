//! Releases a board that was acquired, on every way out.

use std::io::{ErrorKind, Write};
use std::os::unix::process::CommandExt;
use std::process::{self, Command, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::LabCommand;
use crate::target::observer::Observer;

/// How long `acquire` may go on after Ctrl-C, since only its end tells whether to release.
const GRACE: Duration = Duration::from_secs(5);

/// Runs its arguments, for `$0` seconds at most, if its input ends between the first line and the
/// second. The input ends however this program does.
const WATCHDOG: &str = r#"read -r acquired || exit; read -r released && exit
    "$@" & job=$!; { sleep "$0"; kill -s KILL 0; } & wait $job; kill -s KILL 0"#;

/// How to get a board, and how to give it back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reservation {
    pub(super) acquire: LabCommand,
    pub(super) release: Option<LabCommand>,
}

/// A board that was acquired. It is released when this is dropped, or when the program dies.
pub struct Lease {
    pub reservation: Reservation,
    watchdog: Option<process::Child>,
}

impl Reservation {
    pub fn acquire(&self, observer: &dyn Observer) -> Result<Lease> {
        observer.check_interrupt()?;
        let mut watchdog = self.release.as_ref().map(watch).transpose()?.flatten();
        let interrupted = OnceLock::new();
        let acquired = self.acquire.run(&|| match observer.check_interrupt() {
            Err(_) if interrupted.get_or_init(Instant::now).elapsed() < GRACE => Ok(()),
            checked => checked,
        });
        if let Err(error) = acquired {
            watchdog.iter_mut().for_each(|watchdog| drop(watchdog.wait()));
            return Err(error);
        }
        let lease = Lease { reservation: self.clone(), watchdog };
        lease.tell_watchdog();
        Ok(lease)
    }
}

/// Its own group keeps it from the signals that end this program.
fn watch(release: &LabCommand) -> Result<Option<process::Child>> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", WATCHDOG, &release.limit.as_secs().to_string()]).args(&release.words);
    shell.current_dir(&release.folder).process_group(0);
    match shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn() {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        started => Ok(Some(started?)),
    }
}

impl Lease {
    fn tell_watchdog(&self) {
        if let Some(mut pipe) = self.watchdog.as_ref().and_then(|watchdog| watchdog.stdin.as_ref())
        {
            writeln!(pipe).ok();
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.reservation.release.as_ref().map(|it| it.run(&|| Ok(()))) {
            log::warn!("{error:#}\nThe board may still be reserved: release it by hand");
        }
        self.tell_watchdog();
        self.watchdog.iter_mut().for_each(|watchdog| drop(watchdog.wait()));
    }
}
