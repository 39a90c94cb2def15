//! An experiment that tells a busy machine from a slow runtime.

use std::time::{Duration, Instant};

use crate::metrics::Latency;

/// Two readings of the clock are further apart only if the thread lost its core between them.
const PAUSE: Duration = Duration::from_micros(100);
/// Longer work than this is interrupted as much.
const LONGEST_MS: f64 = 25.0;
/// The experiment ends after this time, or after so many calls.
const ENOUGH: (Duration, usize) = (Duration::from_millis(150), 200);
/// A clock that is coarser than [`PAUSE`] shows no work at all.
const GIVE_UP: Duration = Duration::from_secs(2);

/// How many times its own length the median call of `call_ms` takes now, for the other work on the
/// machine. It is 1 where the calls have a core to themselves, or are too short to be interrupted.
pub fn measure(call_ms: f64) -> Option<f64> {
    let start = Instant::now();
    of_clock(call_ms, || start.elapsed())
}

fn of_clock(call_ms: f64, mut clock: impl FnMut() -> Duration) -> Option<f64> {
    let length = Duration::try_from_secs_f64(call_ms.clamp(0.01, LONGEST_MS) / 1e3).ok()?;
    let (mut last, mut stretches) = (clock(), Vec::new());
    while last < ENOUGH.0 && stretches.len() < ENOUGH.1 {
        let (begun, mut worked) = (last, Duration::ZERO);
        while worked < length {
            let now = Some(clock()).filter(|&now| now < GIVE_UP)?;
            worked += Some(now - last).filter(|&step| step < PAUSE).unwrap_or_default();
            last = now;
        }
        stretches.push((last - begun).div_duration_f64(worked));
    }
    Some(Latency::of(stretches)?.median)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A thread that runs for 3 ms at a time, and then waits for `others` to do so.
    fn shared_with(others: u64, call_ms: f64) -> Option<f64> {
        let mut own = 0;
        of_clock(call_ms, || {
            own += 5;
            Duration::from_micros(own + own / 3000 * 3000 * others)
        })
    }

    #[test]
    fn only_calls_that_are_interrupted_are_stretched() {
        assert_eq!(shared_with(0, 20.0), Some(1.0));
        assert_eq!(shared_with(3, 0.2), Some(1.0));
        for call_ms in [6.0, 21.0, 900.0] {
            assert!((shared_with(3, call_ms).unwrap() - 4.0).abs() < 0.2, "{call_ms}");
        }
    }

    #[test]
    fn a_coarse_clock_tells_nothing() {
        let mut readings = 0;
        let ticks = || {
            readings += 1;
            Duration::from_millis(readings / 100 * 10)
        };
        assert_eq!(of_clock(5.0, ticks), None);
    }
}
