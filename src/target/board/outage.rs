//! Waits for a board that has dropped, and remembers one that stays away.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Error, Result};

use super::link::Link;
use super::{Board, shell};
use crate::interrupt::Interrupted;
use crate::target::observer::Observer;

/// Between two logins at a board that is away.
const PAUSE: Duration = Duration::from_millis(500);
/// The time that a login gets, however little is left of the wait.
const LOGIN: Duration = Duration::from_secs(10);

/// The board or the way to it has failed, and not the job.
#[derive(Debug)]
pub(super) struct Lost {
    pub how: Loss,
    /// The board's last sign of life, or the start of a login that got none.
    pub since: Instant,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Loss {
    /// A working connection has ended.
    Dropped,
    /// A working connection has gone silent.
    Frozen,
    Unreachable,
    /// A key or a setting is wrong, which no wait would mend.
    Refused,
}

impl fmt::Display for Lost {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Lost {}

/// What the clones of a board have in common. It is no part of how the board is used.
#[derive(Debug, Default)]
pub struct Shared<T>(Arc<Mutex<T>>);

impl<T> Shared<T> {
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> PartialEq for Shared<T> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<T> Eq for Shared<T> {}

/// What is known of one board.
#[derive(Debug, Default)]
pub struct Health {
    /// It has answered, or a suite names it. A mistyped name on a command line is not waited for.
    pub is_known: bool,
    /// Why it has been given up.
    pub down: Option<String>,
    has_frozen: bool,
}

impl Health {
    pub fn known() -> Shared<Self> {
        let health = Shared::<Self>::default();
        health.lock().is_known = true;
        health
    }
}

/// What has happened to some jobs through no fault of theirs.
#[derive(Debug, Default)]
pub struct Incidents {
    /// Each drop, and what was done about it.
    pub retries: Vec<String>,
    /// Why a job was left without a board.
    pub down: Option<String>,
}

impl Board {
    /// Does `job` here, again after each drop, and then on each spare in turn. A job that fails by
    /// itself is never done again, nor is one that is no longer `repeatable`.
    pub fn persist<T>(
        &self,
        observer: &dyn Observer,
        repeatable: &dyn Fn() -> bool,
        job: &mut dyn FnMut(&Self) -> Result<T>,
    ) -> Result<T> {
        let mut causes: Vec<String> = Vec::new();
        for board in self.members() {
            let _alone = board.busy.lock();
            if let Some(cause) = causes.last().filter(|_| !board.is_down()) {
                self.note(format!("{cause}. {} takes over", board.host));
            }
            match board.retry(observer, repeatable, job)? {
                Ok(result) => return Ok(result),
                Err(cause) => causes.push(cause),
            }
            if !repeatable() {
                break;
            }
        }
        let cause = causes.join(". Also: ");
        self.incidents.lock().down = Some(cause.clone());
        Err(Interrupted(cause).into())
    }

    /// The boards of the pool that may still work, each with the others as its spares.
    pub fn living(&self) -> Vec<Self> {
        let (dead, living): (Vec<_>, Vec<_>) = self.members().partition(|board| board.is_down());
        for board in dead.iter().filter(|_| !living.is_empty()) {
            let cause = board.health.lock().down.clone().unwrap_or_default();
            self.note(format!("{cause}. The rest of the pool takes over"));
        }
        let lead = |at: usize| {
            let spares = living[at + 1..].iter().chain(&living[..at]);
            Self { spares: spares.map(|&spare| spare.clone()).collect(), ..living[at].clone() }
        };
        (0..living.len()).map(lead).collect()
    }

    fn members(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(&self.spares)
    }

    fn is_down(&self) -> bool {
        self.health.lock().down.is_some()
    }

    fn note(&self, retry: String) {
        let retry = retry.replace("\n  ", "; ");
        if !self.incidents.lock().retries.contains(&retry) {
            log::warn!("{retry}");
            self.incidents.lock().retries.push(retry);
        }
    }

    /// The inner error says why this board has not finished the job.
    fn retry<T>(
        &self,
        observer: &dyn Observer,
        repeatable: &dyn Fn() -> bool,
        job: &mut dyn FnMut(&Self) -> Result<T>,
    ) -> Result<Result<T, String>> {
        let mut drops = 0;
        loop {
            if let Some(cause) = self.health.lock().down.clone() {
                return Ok(Err(cause));
            }
            let lost = match job(self) {
                Ok(result) => return Ok(Ok(result)),
                Err(error) => error.downcast::<Lost>()?,
            };
            drops += 1;
            // Even if this job is over, the next should find a board that works or is given up.
            let remedy = match self.recover(&lost, observer)? {
                Ok(remedy) => remedy,
                Err(cause) => {
                    let may_be_there = lost.how == Loss::Dropped && self.retries == 0;
                    self.health.lock().down = Some(cause.clone()).filter(|_| !may_be_there);
                    return Ok(Err(cause));
                }
            };
            if !repeatable() {
                return Ok(Err(format!("{lost}. It {remedy}, but a soak cannot go on")));
            } else if drops > self.retries {
                return Ok(Err(format!("{lost}. That makes {drops} drops in one job")));
            }
            self.note(format!("{lost}. It {remedy}: retry {drops} of {}", self.retries));
        }
    }

    /// Tells how the board came back, or why it is given up.
    fn recover(&self, lost: &Lost, observer: &dyn Observer) -> Result<Result<String, String>> {
        let mut health = self.health.lock();
        if lost.how == Loss::Refused || self.retries == 0 || !health.is_known {
            return Ok(Err(lost.to_string()));
        } else if lost.how == Loss::Frozen && std::mem::replace(&mut health.has_frozen, true) {
            return Ok(Err(format!("{lost}. It has frozen before")));
        }
        drop(health);
        let away = || lost.since.elapsed().as_secs_f64().ceil();
        let mut last =
            match self.await_return(lost.since, lost.how != Loss::Unreachable, observer)? {
                Ok(()) => return Ok(Ok(format!("was back after {} s", away()))),
                Err(last) => last,
            };
        let mut ending = "";
        if let Some(reset) = self.reset.as_ref().filter(|_| last.is_none()) {
            log::warn!("resetting {}", self.host);
            if let Err(error) = reset.run(&|| observer.check_interrupt()) {
                observer.check_interrupt()?;
                return Ok(Err(format!("{lost}. Then {error:#}")));
            }
            match self.await_return(Instant::now(), true, observer)? {
                Ok(()) => return Ok(Ok(format!("was reset, and was back after {} s", away()))),
                Err(refusal) => (last, ending) = (refusal, ", even with a reset"),
            }
        }
        Ok(Err(match last {
            Some(refusal) => format!("{lost}. Then: {refusal}"),
            None => format!("{lost}. It was not back after {} s{ending}", away()),
        }))
    }

    /// Logs in until the wait that began at `since` is over, and once at least if `is_due`. An
    /// inner error holds the board's refusal, if that is what ended the wait.
    fn await_return(
        &self,
        since: Instant,
        mut is_due: bool,
        observer: &dyn Observer,
    ) -> Result<Result<(), Option<Lost>>> {
        let left = || self.wait.unwrap_or(self.timeout).saturating_sub(since.elapsed());
        if !left().is_zero() {
            log::info!("waiting up to {:.0} s for {}", left().as_secs_f64(), self.host);
        }
        while std::mem::take(&mut is_due) || !left().is_zero() {
            std::thread::sleep(PAUSE);
            let board = Self { timeout: left().max(LOGIN).min(self.timeout), ..self.clone() };
            let answer = Link::open(&board, observer).and_then(|link| {
                // Nobody is there to type a password.
                link.unattended().ask(&shell::greet())
            });
            match answer.map_err(Error::downcast::<Lost>) {
                Ok(_) => return Ok(Ok(())),
                Err(Ok(lost)) if lost.how == Loss::Refused => return Ok(Err(Some(lost))),
                // A board that is starting may end a login in any way.
                Err(_) => observer.check_interrupt()?,
            }
        }
        Ok(Err(None))
    }
}
