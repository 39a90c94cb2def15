//! Whether two measurements of latency differ by more than their noise.

use serde::{Deserialize, Serialize};

use super::Measurement;
use crate::metrics::{Latency, Z_95};

/// Two processes differ by about this even on a quiet machine, as their memory falls differently
/// into the caches. No round within one process shows that.
const MIN_NOISE: f64 = 0.03;
/// Fewer values say nothing about their spread.
const MIN_VALUES: usize = 3;
/// Among fewer, an outlier cannot be told from the spread.
const MIN_VALUES_WITH_OUTLIERS: usize = 7;
/// A normal distribution's standard deviation, in median absolute deviations.
const DEVIATIONS_PER_MAD: f64 = 1.4826;

/// How a median latency changed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LatencyChange {
    /// The later median over the earlier one.
    pub ratio: f64,
    /// As a fraction: noise explains a ratio of up to 1 plus this. `None` with too few calls.
    pub noise: Option<f64>,
    pub beyond_noise: bool,
}

impl LatencyChange {
    /// `None` if a median is zero, as from a clock that is too coarse.
    pub fn between(before: &Measurement, after: &Measurement) -> Option<Self> {
        Self::of_samples(
            [before, after].map(|measured| (&measured.samples_ms[..], measured.number)),
        )
    }

    /// Takes the earlier and the later times, each with the number of them in a round.
    pub fn of_samples(sides: [(&[f64], usize); 2]) -> Option<Self> {
        let [before, after] = sides.map(|(samples, _)| median(samples).filter(|&time| time > 0.0));
        let [one, other] = sides.map(|(samples, calls_per_round)| spread(samples, calls_per_round));
        Some(Self::new(after? / before?, one, other))
    }

    pub(super) fn new(ratio: f64, before: Option<f64>, after: Option<f64>) -> Self {
        let noise = before.zip(after).map(|(one, other)| (Z_95 * one.hypot(other)).exp_m1());
        let noise = noise.map(|noise| noise.max(MIN_NOISE));
        let beyond_noise = noise.is_some_and(|noise| ratio.max(ratio.recip()) > 1.0 + noise);
        Self { ratio, noise, beyond_noise }
    }

    /// Such as `8.41x slower`, or `2.5% faster, within the noise of 4.0%`.
    pub fn describe(&self) -> String {
        let (factor, way) = match self.ratio >= 1.0 {
            true => (self.ratio, "slower"),
            false => (self.ratio.recip(), "faster"),
        };
        let size = match factor < 1.5 {
            true => format!("{:.1}% {way}", (factor - 1.0) * 100.0),
            false => format!("{factor:.2}x {way}"),
        };
        let relation = if self.beyond_noise { "beyond" } else { "within" };
        match self.noise {
            Some(noise) => format!("{size}, {relation} the noise of {:.1}%", noise * 100.0),
            None => format!("{size}, from too few calls to tell the noise"),
        }
    }
}

/// The standard deviation of the logarithm of a round's median, estimated so that one disturbed
/// round does not count.
///
/// It is not divided by the root of the number of rounds: what slows a round, such as heat or another
/// process, can as well last for a whole benchmark.
pub(super) fn spread(samples: &[f64], calls_per_round: usize) -> Option<f64> {
    let logarithms: Vec<f64> =
        samples.iter().filter(|&&time| time > 0.0).map(|time| time.ln()).collect();
    let rounds = round_medians(&logarithms, calls_per_round);
    let values = [rounds, logarithms].into_iter().find(|values| values.len() >= MIN_VALUES)?;
    if values.len() < MIN_VALUES_WITH_OUTLIERS {
        return Some(Latency::of(values)?.deviation);
    }
    let centre = median(&values)?;
    let deviations: Vec<f64> = values.iter().map(|value| (value - centre).abs()).collect();
    Some(DEVIATIONS_PER_MAD * median(&deviations)?)
}

pub fn round_medians(samples: &[f64], calls_per_round: usize) -> Vec<f64> {
    samples.chunks(calls_per_round.max(1)).filter_map(median).collect()
}

pub(super) fn median(values: &[f64]) -> Option<f64> {
    Some(Latency::of(values.iter().copied())?.median)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A benchmark whose rounds, and the calls in each, are off by up to 10%.
    fn simulate(random: &mut fastrand::Rng, time: f64) -> (f64, Option<f64>) {
        let mut off = || 0.9 + 0.2 * random.f64();
        let mut samples = Vec::new();
        for _ in 0..10 {
            let round = time * off();
            samples.extend((0..20).map(|_| round * off()));
        }
        (median(&samples).unwrap(), spread(&samples, 20))
    }

    #[test]
    fn noise_alone_is_seldom_a_change_and_a_doubling_always_is() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut changes = |slowdown| {
            let is_change = |_: &usize| {
                let (before, after) = (simulate(&mut random, 3.0), simulate(&mut random, slowdown));
                LatencyChange::new(after.0 / before.0, before.1, after.1).beyond_noise
            };
            (0..200).filter(is_change).count()
        };
        assert!(changes(3.0) <= 10);
        assert_eq!((changes(6.0), changes(1.5)), (200, 200));
    }

    #[test]
    fn one_disturbed_round_is_no_noise_and_two_calls_tell_none() {
        assert_eq!(spread(&[2.0, 2.0, 50.0, 2.0, 2.0, 2.0, 2.0], 1), Some(0.0));
        assert!(spread(&[42.6, 46.3, 46.3], 1).unwrap() > 0.04, "two of three may agree by chance");
        assert_eq!(spread(&[1.0, 2.0], 1), None);
        let unknown = LatencyChange::new(2.0, None, Some(0.0));
        assert_eq!(unknown.describe(), "2.00x slower, from too few calls to tell the noise");
        let small = LatencyChange::new(1.0 / 1.02, Some(0.0), Some(0.0));
        assert_eq!(small.describe(), "2.0% faster, within the noise of 3.0%");
    }
}
