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

/// The most by which other work on the machine can have stretched the median of the `calls`, had
/// they needed `up_to_ms` at most. It is 1 where such calls are seldom interrupted.
pub fn measure(calls: &Latency, up_to_ms: f64) -> Option<f64> {
    let start = Instant::now();
    Some(bounded(calls, &stretches(calls.median.min(up_to_ms), || start.elapsed())?))
}

fn bounded(calls: &Latency, stretches: &Latency) -> f64 {
    // The fastest call lost no more than the fastest loop, so it tells what a call needs.
    stretches.median.min(calls.median / calls.min * stretches.min)
}

/// Of loops that work for `call_ms`: how many times that each one took.
fn stretches(call_ms: f64, mut clock: impl FnMut() -> Duration) -> Option<Latency> {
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
    Latency::of(stretches)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A thread that runs for 3 ms at a time, and then waits for `others` to do so.
    fn shared_with(others: u64, call_ms: f64) -> Option<f64> {
        let mut own = 0;
        let clock = || {
            own += 5;
            Duration::from_micros(own + own / 3000 * 3000 * others)
        };
        Some(stretches(call_ms, clock)?.median)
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
    fn calls_that_are_all_slow_have_no_excuse_while_some_loops_get_through() {
        let of = |calls: [f64; 3], loops: [f64; 3]| {
            bounded(&Latency::of(calls).unwrap(), &Latency::of(loops).unwrap())
        };
        assert_eq!(of([17.0, 17.0, 17.0], [1.0, 6.0, 6.0]), 1.0);
        assert_eq!(of([2.0, 12.0, 12.0], [1.0, 6.0, 6.0]), 6.0);
        assert_eq!(of([120.0, 120.0, 120.0], [6.0, 6.0, 6.0]), 6.0);
        assert_eq!(of([2.0, 12.0, 12.0], [1.0, 1.0, 1.0]), 1.0);
    }

    #[test]
    fn a_coarse_clock_tells_nothing() {
        let mut readings = 0;
        let ticks = || {
            readings += 1;
            Duration::from_millis(readings / 100 * 10)
        };
        assert!(stretches(5.0, ticks).is_none());
    }
}
