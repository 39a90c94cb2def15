//! Runs inferences on a device, starts over when it is reset, and says how it failed.

use std::io;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Error, Result, anyhow};
use boardcheck_settings::{COMPUTE_OPTION, COMPUTE_TIMEOUT};

use super::identity::Identity;
use super::link::{Link, Trouble};
use super::port::PortSettings;
use super::requests::Ran;
use crate::interrupt::{self, Interrupted, WorkerFault};

/// For one input. What happens as often in a row is no accident.
const TRIES: usize = 3;
const REOPEN_PAUSE: Duration = Duration::from_millis(50);
/// Even a clock that only a scheduler's tick moves has moved after this.
const CLOCK_PAUSE: Duration = Duration::from_millis(100);

/// The longest waits.
pub struct TimeLimits {
    pub start: Duration,
    pub answer: Duration,
}

/// What a model with state has seen in one session.
#[derive(Default)]
pub struct FedInputs {
    inputs: Vec<Vec<u8>>,
    /// The device still has the state if it has had no job since this one.
    job: Option<u32>,
}

pub struct Device {
    link: Link,
    pub identity: Identity,
    limits: TimeLimits,
    /// What the clock showed at the greeting, until it is seen to move.
    first_clock: Option<u32>,
    has_warned_of_clock: bool,
    restarts: usize,
}

impl Device {
    /// `is_due` if the port may be yet to appear, as after flashing.
    pub fn connect(line: PortSettings, limits: TimeLimits, is_due: bool) -> Result<Self> {
        let port = (!is_due).then(|| line.open()).transpose()?;
        let mut device = Self {
            link: Link::new(line),
            identity: Identity::default(),
            limits,
            first_clock: None,
            has_warned_of_clock: false,
            restarts: 0,
        };
        device.link.port = port;
        let (identity, clock) = device.wait_for_start()?;
        (device.identity, device.first_clock) = (identity, Some(clock));
        Ok(device)
    }

    pub fn name(&self) -> String {
        format!("the device on {}", self.link.line.path.display())
    }

    /// A sentence on what the device `did`, with its log.
    pub fn report(&mut self, did: &str) -> String {
        self.link.with_log(format!("{} {did}", self.name()))
    }

    /// The bytes of all outputs, and the time by the device's clock. A model with a `history`
    /// starts from the state that this leaves.
    pub fn infer(
        &mut self,
        inputs: Vec<u8>,
        history: Option<&mut FedInputs>,
    ) -> Result<(Vec<u8>, Duration)> {
        let mut why = "";
        for _ in 0..TRIES {
            why = match self.try_once(&inputs, history.as_deref()) {
                Ok(answer) => {
                    if let Some(history) = history {
                        history.inputs.push(inputs);
                        history.job = Some(self.link.job);
                    }
                    return Ok(answer);
                }
                Err(Trouble::Spoilt(why)) => why,
                Err(Trouble::Restarted) => self.recover("restarted").map(|()| "it restarted")?,
                Err(Trouble::Gone(_)) => {
                    self.recover("was disconnected").map(|()| "it was disconnected")?
                }
                Err(trouble) => return Err(self.failure(trouble)),
            };
        }
        Err(WorkerFault(self.report(&format!("failed {TRIES} times on this input: {why}"))).into())
    }

    fn try_once(
        &mut self,
        inputs: &[u8],
        history: Option<&FedInputs>,
    ) -> Result<(Vec<u8>, Duration), Trouble> {
        let (output_bytes, limit) = (self.identity.outputs.iter().sum(), self.limits.answer);
        if let Some(history) = history.filter(|history| history.job != Some(self.link.job)) {
            self.link.reset_state(limit)?;
            for earlier in &history.inputs {
                self.link.run(earlier, output_bytes, limit)?;
            }
        }
        let ran = self.link.run(inputs, output_bytes, limit)?;
        let time = self.time_of(&ran)?;
        Ok((ran.outputs, time))
    }

    /// A time that is too short would pass a gate, so the device's clock is held to ours.
    fn time_of(&mut self, ran: &Ran) -> Result<Duration, Trouble> {
        let ([before, after], clock_hz) = (ran.clock, self.identity.clock_hz);
        let of_ticks = |ticks: u32| Duration::from_secs(ticks.into()) / clock_hz;
        if self.first_clock.take() == Some(after) {
            sleep(CLOCK_PAUSE + of_ticks(1));
            let (identity, later) = self.link.greet(self.limits.start)?;
            if identity != self.identity {
                return Err(Trouble::Restarted);
            } else if later == after {
                return Err(anyhow!("its clock stands still: start the timer that it reads").into());
            }
        }
        if ran.waited >= of_ticks(u32::MAX) {
            return Err(Trouble::Spoilt("its clock may have gone round, so give it a slower one"));
        }
        let time = of_ticks(after.wrapping_sub(before).max(1));
        if time > ran.waited.mul_f64(1.1) + of_ticks(1) + Duration::from_millis(1)
            && !std::mem::replace(&mut self.has_warned_of_clock, true)
        {
            let (name, waited) = (self.name(), ran.waited);
            log::warn!(
                "{name} timed an inference at {time:.1?}, and had answered after {waited:.1?}: \
                 unless it is simulated, check its clock_hz and that its clock counts up"
            );
        }
        Ok(time)
    }

    /// A USB device's port goes away while it starts.
    fn wait_for_start(&mut self) -> Result<(Identity, u32)> {
        let start = Instant::now();
        loop {
            let error = match self.link.port.take().map_or_else(|| self.link.line.open(), Ok) {
                Err(error) => error,
                Ok(port) => {
                    self.link.port = Some(port);
                    match self.link.greet(self.limits.start) {
                        Ok(greeted) => return Ok(greeted),
                        Err(Trouble::Silent) => return Err(self.no_greeting()),
                        Err(again @ (Trouble::Restarted | Trouble::Gone(_))) => self.failure(again),
                        Err(trouble) => return Err(self.failure(trouble)),
                    }
                }
            };
            if start.elapsed() > self.limits.start {
                return Err(error);
            }
            interrupt::check_requested()?;
            sleep(REOPEN_PAUSE);
        }
    }

    /// Greets the device again after what it `did`.
    fn recover(&mut self, did: &str) -> Result<()> {
        let why = match self.wait_for_start() {
            Ok((identity, _)) if identity == self.identity => {
                self.restarts += 1;
                // A device that keeps failing keeps its log for the error.
                if self.restarts == 1 {
                    log::warn!("{}", self.report(&format!("{did}, so the input is sent again")));
                }
                return Ok(());
            }
            Ok((other, _)) => format!("its firmware or model has changed: {}", other.model()),
            Err(error) if error.is::<Interrupted>() => return Err(error),
            Err(error) => format!("it did not come back: {error:#}"),
        };
        // No later inference may reach it without this check.
        self.link.port = None;
        Err(self.not_the_models_fault(did, why))
    }

    fn no_greeting(&mut self) -> Error {
        let (seconds, baud) = (self.limits.start.as_secs_f64(), self.link.line.baud);
        let did = format!(
            "gave no answer within {seconds} s: check that its firmware calls boardcheck_poll, and \
             that it uses {COMPUTE_OPTION} baud={baud}. If it is only slow to start, raise \
             {COMPUTE_TIMEOUT}{}",
            self.rivals()
        );
        WorkerFault(self.report(&did)).into()
    }

    fn rivals(&self) -> String {
        let holders = self.link.line.other_holders();
        holders.map(|holders| format!(". The port is also open in {holders}")).unwrap_or_default()
    }

    fn failure(&mut self, trouble: Trouble) -> Error {
        let did = match trouble {
            Trouble::Other(error) if error.is::<Interrupted>() => return error,
            Trouble::Other(error) => {
                return self.not_the_models_fault("cannot be used", format!("{error:#}"));
            }
            Trouble::Gone(error) => return self.not_the_models_fault("is gone", error.to_string()),
            Trouble::Lossy(losses) => {
                let why = format!(
                    "{losses} requests in a row were damaged, or their replies. Check that its \
                     receive_buffer is not too large and that its write changes no byte, or lower \
                     the baud rate{}",
                    self.rivals()
                );
                return self.not_the_models_fault("has a bad line", why);
            }
            Trouble::Silent => format!(
                "gave no answer within the time limit of {} s. If it is only slow, raise \
                 {COMPUTE_TIMEOUT}",
                self.limits.answer.as_secs_f64()
            ),
            Trouble::Restarted => "keeps restarting".into(),
            Trouble::Spoilt(why) => format!("failed: {why}"),
            Trouble::Failed(function, status) => {
                format!("failed: its {function} returned {status}")
            }
        };
        WorkerFault(self.report(&did)).into()
    }

    /// `verify` blames no operator for an I/O error.
    fn not_the_models_fault(&mut self, did: &str, why: String) -> Error {
        let cause = io::Error::other(self.link.with_log(why));
        Error::new(cause).context(WorkerFault(format!("{} {did}", self.name())))
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        if self.restarts > 1 {
            log::warn!("{} restarted {} times in all", self.name(), self.restarts);
        }
    }
}
