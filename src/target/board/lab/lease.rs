//! Releases a board that was acquired, on every way out.

use std::io;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::LabCommand;
use crate::target::child::Watchdog;
use crate::target::observer::Observer;

/// How long `acquire` may go on after Ctrl-C, since only its end tells whether to release.
const GRACE: Duration = Duration::from_secs(5);

/// Runs its arguments, for `$0` seconds at most, if its input ends between the first line and the
/// second.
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
    watchdog: Option<Watchdog>,
}

impl Reservation {
    pub fn acquire(&self, observer: &dyn Observer) -> Result<Lease> {
        observer.check_interrupt()?;
        let watchdog = self.release.as_ref().map(watch).transpose()?;
        let interrupted = OnceLock::new();
        self.acquire.run(&|| match observer.check_interrupt() {
            Err(_) if interrupted.get_or_init(Instant::now).elapsed() < GRACE => Ok(()),
            checked => checked,
        })?;
        let lease = Lease { reservation: self.clone(), watchdog };
        lease.tell_watchdog();
        Ok(lease)
    }
}

fn watch(release: &LabCommand) -> io::Result<Watchdog> {
    let arguments = [&[release.limit.as_secs().to_string()], &release.words[..]].concat();
    Watchdog::start(WATCHDOG, &arguments, &release.folder)
}

impl Lease {
    fn tell_watchdog(&self) {
        self.watchdog.iter().for_each(|watchdog| drop(watchdog.tell("")));
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.reservation.release.as_ref().map(|it| it.run(&|| Ok(()))) {
            log::warn!("{error:#}\nThe board may still be reserved: release it by hand");
        }
        self.tell_watchdog();
    }
}
