//! Waits for a board that has dropped, and remembers one that stays away.

use std::time::{Duration, Instant};

use anyhow::{Error, Result};

use super::health::{Loss, Lost};
use super::link::Link;
use super::{Board, shell};
use crate::interrupt::Interrupted;
use crate::target::observer::Observer;

/// Between two logins at a board that is away.
const PAUSE: Duration = Duration::from_millis(500);
/// The time that a login gets, however little is left of the wait.
const LOGIN: Duration = Duration::from_secs(10);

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
            if !board.is_down() {
                causes.iter().for_each(|cause| self.note_takeover(cause));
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
            self.note_takeover(&cause);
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

    fn note(&self, retry: &str) {
        log::warn!("{retry}");
        self.incidents.lock().retries.push(retry.into());
    }

    /// Each job of a test meets the dead board anew.
    fn note_takeover(&self, cause: &str) {
        let takeover = format!("{cause}. The rest of its pool takes over");
        if !self.incidents.lock().retries.contains(&takeover) {
            self.note(&takeover);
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
            self.note(&format!("{lost}. It {remedy}: retry {drops} of {}", self.retries));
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

#[cfg(test)]
mod tests {
    use super::super::Health;
    use super::*;
    use crate::jobs::executor::Unobserved;

    #[test]
    fn a_second_freeze_gives_a_board_up_for_all_its_jobs() {
        let board = Board { health: Health::known(), ..Board::new("pi").unwrap() };
        board.health.lock().has_frozen = true;
        let mut tries = 0;
        for _ in 0..3 {
            let outcome = board.clone().persist(&Unobserved, &|| true, &mut |_| -> Result<()> {
                tries += 1;
                Err(Lost { how: Loss::Frozen, since: Instant::now(), message: "cold".into() }
                    .into())
            });
            assert_eq!(outcome.unwrap_err().to_string(), "cold. It has frozen before");
        }
        assert!(tries == 1 && board.incidents.lock().down.is_some());
    }
}
