//! The gates that hold latency and memory to a baseline's.

use serde::{Deserialize, Serialize};

use crate::judge::cost::{NO_MEMORY, NO_TIME, memory_differs, slowdown};
use crate::judge::verdicts::{Gates, undecided, unjudged};
use crate::record::Check;
use crate::record::benchmark::{SteadyFigures, SteadyLatency};

const SLOWDOWN: &str = "max-slowdown";
const GROWTH: &str = "max-memory-growth";
const NOISY: &str = "the noise is above the limit";
/// The peak of a whole process moves by this share, with the pages of its libraries that are read.
const PEAK_NOISE: f64 = 0.03;

/// How much more a model may cost than its baseline says.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, clap::Args)]
#[serde(default)]
pub struct FigureGates {
    /// Fail if the median latency is more than this above the baseline's, as 0.1, 10% or 1.1x
    #[arg(long, value_name = "LIMIT", value_parser = slowdown)]
    pub max_slowdown: Option<f64>,
    /// Fail if the peak memory is more than this above the baseline's
    #[arg(long, value_name = "LIMIT", value_parser = slowdown)]
    pub max_memory_growth: Option<f64>,
}

impl Gates for FigureGates {}

impl FigureGates {
    pub fn drop_ungated(&self, figures: &mut SteadyFigures) {
        figures.latency = self.max_slowdown.and(figures.latency);
        figures.peak_memory_kb = self.max_memory_growth.and(figures.peak_memory_kb);
    }

    /// A failure for each gate whose figure could not be measured.
    pub fn unmeasured(&self, now: &SteadyFigures) -> Vec<Check> {
        let time = self.max_slowdown.filter(|_| now.latency.is_none());
        let memory = self.max_memory_growth.filter(|_| now.peak_memory_kb.is_none());
        let time = time.map(|limit| unjudged(SLOWDOWN, limit, NO_TIME));
        time.into_iter().chain(memory.map(|limit| unjudged(GROWTH, limit, NO_MEMORY))).collect()
    }

    /// A verdict for each gate whose figure was measured. `accepted` has the run's figures on each
    /// kind of machine. A verdict without a value found none to hold this one to.
    pub(super) fn judge(&self, now: &SteadyFigures, accepted: &[SteadyFigures]) -> Vec<Check> {
        let own = on_machine_of(now, accepted);
        let lacking = |gate, limit, what: &str, has: fn(&SteadyFigures) -> bool| {
            let elsewhere = accepted.iter().find(|other| has(other)).map(|other| {
                format!(" on {}, and that on {} is not comparable", now.machine(), other.machine())
            });
            let elsewhere = elsewhere.unwrap_or_default();
            let reason = format!(
                "the baseline holds no {what} of this run{elsewhere}: `boardcheck check --accept` \
                 adds it"
            );
            unjudged(gate, limit, &reason)
        };
        let emulated = if now.emulated { "emulated " } else { "" };
        let time = self.max_slowdown.zip(now.latency).map(|(limit, latency)| {
            match own.and_then(|own| own.latency) {
                Some(before) => latency_verdict(before, latency, limit, emulated),
                None => lacking(SLOWDOWN, limit, "latency", |it| it.latency.is_some()),
            }
        });
        let memory = self.max_memory_growth.zip(now.peak_memory_kb).map(|(limit, peak)| match own
            .and_then(|own| own.peak_memory_kb)
        {
            Some(before) => memory_verdict(before, peak, limit, emulated),
            None => lacking(GROWTH, limit, "peak memory", |it| it.peak_memory_kb.is_some()),
        });
        time.into_iter().chain(memory).collect()
    }

    /// Puts `now` into `accepted` where that has no figure, or one that is further away than the
    /// limit. So noise does not rewrite the file, and small steps do not add up unseen.
    pub(super) fn update(&self, accepted: &mut SteadyFigures, now: &SteadyFigures) {
        if let Some((limit, new)) = self.max_slowdown.zip(now.latency) {
            let has_moved =
                |old| is_slower(old, new, new.crowding, limit) || is_slower(new, old, 1.0, limit);
            accepted.latency = accepted.latency.filter(|&old| !has_moved(old)).or(Some(new));
        }
        if let Some((limit, new)) = self.max_memory_growth.zip(now.peak_memory_kb) {
            let stays = |&old: &u64| !has_grown(old, new, limit) && !has_grown(new, old, limit);
            accepted.peak_memory_kb = accepted.peak_memory_kb.filter(stays).or(Some(new));
        }
    }
}

pub(super) fn on_machine_of<'a>(
    now: &SteadyFigures,
    accepted: &'a [SteadyFigures],
) -> Option<&'a SteadyFigures> {
    accepted.iter().find(|other| other.machine() == now.machine())
}

fn is_slower(before: SteadyLatency, now: SteadyLatency, stretch: f64, limit: f64) -> bool {
    let change = now.since(&before, stretch);
    change.beyond_noise && change.ratio > 1.0 + limit
}

fn has_grown(before: u64, now: u64, limit: f64) -> bool {
    let (before, now) = (before as f64, now as f64);
    now > before * (1.0 + limit) && memory_differs(before, now, PEAK_NOISE)
}

fn latency_verdict(before: SteadyLatency, now: SteadyLatency, limit: f64, emulated: &str) -> Check {
    let (change, passed) = (now.since(&before, 1.0), !is_slower(before, now, now.crowding, limit));
    let message = format!(
        "the {emulated}median latency goes from {} to {} ms: {}; the limit is {:.1}% slower",
        before.median_ms,
        now.median_ms,
        change.describe(),
        limit * 100.0
    );
    let check = Check::new(SLOWDOWN, passed, message).with_numbers(change.ratio - 1.0, limit);
    let doubt = match (change.ratio > 1.0 + limit, change.beyond_noise) {
        _ if !passed || change.ratio * before.crowding <= 1.0 + limit => return check,
        (true, false) => NOISY.into(),
        (true, true) => {
            format!("other work on the machine stretches such a call {} times", now.crowding)
        }
        (false, _) => format!(
            "other work stretched such a call {} times when it was accepted",
            before.crowding
        ),
    };
    undecided(check, false, &doubt)
}

fn memory_verdict(before: u64, now: u64, limit: f64, emulated: &str) -> Check {
    let (share, passed) = (now as f64 / before as f64 - 1.0, !has_grown(before, now, limit));
    let message = format!(
        "the {emulated}peak memory goes from {:.1} to {:.1} MB: {:+.1}%; the limit is {:.1}% more",
        before as f64 / 1024.0,
        now as f64 / 1024.0,
        share * 100.0,
        limit * 100.0
    );
    let check = Check::new(GROWTH, passed, message).with_numbers(share, limit);
    if passed && share > limit { undecided(check, false, NOISY) } else { check }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GATES: FigureGates = FigureGates { max_slowdown: Some(0.2), max_memory_growth: None };

    fn timed((median_ms, spread, crowding): (f64, f64, f64)) -> SteadyFigures {
        let latency = Some(SteadyLatency { median_ms, spread, crowding });
        SteadyFigures { cpu: "Cortex-A53".into(), latency, ..SteadyFigures::default() }
    }

    #[test]
    fn a_slowdown_fails_unless_noise_or_other_work_explains_it() {
        let quiet = (10.0, 0.01, 1.0);
        for (before, now, passes, undecided, is_replaced) in [
            (quiet, (11.5, 0.01, 1.0), true, false, false),
            (quiet, (12.5, 0.01, 1.0), false, false, true),
            (quiet, (14.0, 0.3, 1.0), true, true, false),
            (quiet, (30.0, 0.01, 3.0), true, true, false),
            (quiet, (85.0, 0.3, 3.0), false, false, true),
            (quiet, (5.0, 0.01, 1.0), true, false, true),
            ((30.0, 0.01, 3.0), (29.0, 0.01, 1.0), true, true, false),
            ((30.0, 0.01, 3.0), quiet, true, false, true),
        ] {
            let (mut accepted, now) = (timed(before), timed(now));
            let check = GATES.judge(&now, std::slice::from_ref(&accepted)).remove(0);
            assert_eq!((check.passed, check.undecided), (passes, undecided), "{check:?}");
            GATES.update(&mut accepted, &now);
            assert_eq!(accepted == now, is_replaced, "{check:?}");
        }
    }

    #[test]
    fn an_emulated_figure_is_not_held_to_a_real_one() {
        let real = timed((10.0, 0.0, 1.0));
        let check =
            GATES.judge(&SteadyFigures { emulated: true, ..real.clone() }, &[real]).remove(0);
        assert!(!check.passed && check.value.is_none());
        assert!(check.message.contains("on emulated Cortex-A53, and that on Cortex-A53 is not"));
    }

    #[test]
    fn a_few_pages_are_no_growth() {
        let passes = |before, now| memory_verdict(before, now, 0.0, "").passed;
        assert!(passes(1000, 1200) && passes(100_000, 102_000) && passes(100_000, 50_000));
        assert!(!passes(1000, 1300) && !passes(100_000, 104_000));
    }
}
