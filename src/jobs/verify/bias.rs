//! Finds errors that lean one way, although each is within the bound.
//!
//! A flat region of a picture gives one result many times over, and rounding then moves them all
//! alike. So the errors are first averaged for each channel and expected value, and each such cell
//! counts once.

use std::iter::repeat_n;
use std::ops::Range;

use itertools::{Itertools, izip};

use super::bounds::Bound;
use super::numbers;
use crate::record::verification::Unit;
use crate::tensor::TensorInfo;

/// Rounding gives a bias that is called a fault with a probability below e to minus this: 10^-9.
const MIN_EVIDENCE: f64 = 20.7;
const LEVELS: usize = 256;
/// Channels without weights of their own may all round alike, so a few levels prove nothing.
const MIN_SHARED_LEVELS: usize = 32;
/// A clamp is wrong if every value at it is off in this many channels.
const MIN_CLAMPED_CHANNELS: usize = 8;
/// More channels than this share their cells.
const MAX_CHANNELS: usize = 4096;

pub struct Cells {
    /// The sum and the number of errors, by channel and then by expected value.
    cells: Vec<(i32, u32)>,
    channels: usize,
    /// Neighbouring values of one channel.
    run: usize,
    /// The type's least value.
    least: f64,
    /// The levels where a runtime that truncates changes direction: the real and the stored zero.
    zeros: [usize; 2],
}

#[derive(Clone, Debug, PartialEq)]
pub struct Bias {
    pub steps: f64,
    /// The results that have it, such as "in channel 3".
    pub among: String,
    pub is_fault: bool,
    cells: usize,
}

impl Cells {
    /// `None` unless `output` holds bytes.
    pub fn new(output: &TensorInfo, channel_axis: usize) -> Option<Self> {
        let (least, _) =
            numbers::limits(output.element_type).filter(|_| output.element_type.size() == 1)?;
        let channels =
            output.shape.get(channel_axis).map_or(1, |&size| size.clamp(1, MAX_CHANNELS));
        let run = output.shape.iter().skip(channel_axis + 1).product::<usize>().max(1);
        let zero_point = output.quantization.map_or(0, |quantization| quantization.zero_point);
        let level = |value: i32| ((f64::from(value) - least) as usize).min(LEVELS - 1);
        let zeros = [level(zero_point.min(0)), level(zero_point.max(0))];
        Some(Self { cells: vec![(0, 0); channels * LEVELS], channels, run, least, zeros })
    }

    pub fn add(&mut self, expected: &[f64], actual: &[f64]) {
        let channels = (0..self.channels).cycle().flat_map(|channel| repeat_n(channel, self.run));
        for (expected, actual, channel) in izip!(expected, actual, channels) {
            let (sum, count) =
                &mut self.cells[channel * LEVELS + (expected - self.least) as u8 as usize];
            *sum = sum.saturating_add((actual - expected) as i32);
            *count = count.saturating_add(1);
        }
    }

    /// The bias that is beyond `bound`, or else the one that stands out most. No error exceeds
    /// `largest`.
    pub fn bias(&self, bound: &Bound, largest: f64) -> Option<Bias> {
        // Larger errors, which a piece may have, vary more than the test allows for.
        let (allowed, by_channel) =
            (bound.bias.filter(|_| largest <= bound.largest), bound.by_channel);
        let evidence =
            |seen: f64, most: f64| evidence(seen / largest.max(1.0), most / largest.max(1.0));
        let is_used = |&level: &usize| self.means(0..self.channels, &[level]).next().is_some();
        let used = (0..LEVELS).filter(is_used).collect_vec();
        // The lowest and the highest results are mostly clamped and not rounded, so they go apart.
        let (ends, inner) =
            ([*used.first()?, *used.last()?], used.get(1..used.len() - 1).unwrap_or_default());
        let measure = |among: String, channels: Range<usize>, levels: &[usize]| {
            let tests = self.channels / channels.len();
            let (sum, cells) = self
                .means(channels, levels)
                .fold((0.0, 0), |(sum, cells), mean| (sum + mean, cells + 1));
            let steps = sum / cells.max(1) as f64;
            let needed = MIN_EVIDENCE + (tests as f64).ln();
            let is_fault =
                allowed.is_some_and(|most| cells as f64 * evidence(steps.abs(), most) > needed);
            Bias { steps, among, is_fault, cells }
        };
        let [lower, upper] = self.zeros;
        let stored = |level: usize| level as f64 + self.least;
        let ranges = [
            (String::new(), 0..LEVELS),
            (format!(" in results below {}", stored(lower)), 0..lower),
            (format!(" in results from {} to {}", stored(lower), stored(upper)), lower + 1..upper),
            (format!(" in results above {}", stored(upper)), upper + 1..LEVELS),
        ];
        let mut candidates = Vec::new();
        for (among, range) in ranges {
            let levels = inner.iter().copied().filter(|level| range.contains(level)).collect_vec();
            let bias = measure(among, 0..self.channels, &levels);
            let is_fault = bias.is_fault && (by_channel || levels.len() >= MIN_SHARED_LEVELS);
            candidates.push(Bias { is_fault, ..bias });
        }
        let is_clamp = |level: &usize| by_channel || [0, lower, upper, LEVELS - 1].contains(level);
        let clamps =
            ends.into_iter().filter(|level| bound.has_clamps && is_clamp(level)).map(|level| {
                let among = format!(" where the result is {}", stored(level));
                let bias = measure(among, 0..self.channels, &[level]);
                let is_always_off = bias.steps.abs() >= 1.0 && bias.cells >= MIN_CLAMPED_CHANNELS;
                Bias { is_fault: bias.is_fault || (is_always_off && allowed.is_some()), ..bias }
            });
        let channels = (0..self.channels).filter(|_| by_channel);
        let channels = channels
            .map(|channel| measure(format!(" in channel {channel}"), channel..channel + 1, inner));
        let channels = channels.filter(|bias| bias.is_fault).collect_vec();
        candidates.extend(clamps.filter(|bias| bias.is_fault));
        let [in_layer, in_channel] = bound.small_bias;
        candidates.iter_mut().for_each(|bias| bias.is_fault &= bias.steps.abs() >= in_layer);
        // Offsets all through a layer are its bias too, even if their signs cancel out.
        let mean_size =
            channels.iter().map(|bias| bias.steps.abs()).sum::<f64>() / self.channels as f64;
        let counts = |bias: &Bias| mean_size >= in_layer || bias.steps.abs() >= in_channel;
        candidates.extend(channels.into_iter().filter(counts));
        let weight = |bias: &Bias| (bias.is_fault, bias.cells as f64 * bias.steps * bias.steps);
        let stronger = |best, next| if weight(&next) > weight(&best) { next } else { best };
        candidates.into_iter().reduce(stronger)
    }

    /// The mean error of each of these cells that has values.
    fn means(&self, channels: Range<usize>, levels: &[usize]) -> impl Iterator<Item = f64> {
        let cells = channels
            .cartesian_product(levels)
            .map(|(channel, level)| self.cells[channel * LEVELS + level]);
        cells.filter(|cell| cell.1 > 0).map(|(sum, count)| f64::from(sum) / f64::from(count))
    }
}

/// The offset and the gain of each inference, for results with too many levels for cells.
#[derive(Default)]
pub struct Leanings {
    offsets: Vec<f64>,
    gains: Vec<f64>,
}

impl Leanings {
    /// Only a float has a gain, since an integer's zero is elsewhere.
    pub fn add(&mut self, expected: &[f64], actual: &[f64], scale: f64, unit: Unit) {
        let finite = || expected.iter().zip(actual).filter(|(a, b)| a.is_finite() && b.is_finite());
        let sum = |term: fn(f64, f64) -> f64| finite().map(|(a, b)| term(*a, b - a)).sum::<f64>();
        let squares = sum(|value, _| value * value);
        self.offsets.push(sum(|_, error| error) / scale / expected.len().max(1) as f64);
        if unit == Unit::Relative && squares > 0.0 {
            // As the error that it makes in the largest value.
            let gain = sum(|value, error| value * error) / squares;
            self.gains.push(gain * numbers::magnitude(expected) / scale);
        }
    }

    /// The larger of the two that half of the inferences reach. A flat input rounds all one way.
    pub fn steady(self) -> f64 {
        let median = |mut all: Vec<f64>| {
            all.sort_by(f64::total_cmp);
            all.get(all.len() / 2).copied().unwrap_or(0.0)
        };
        let (offset, gain) = (median(self.offsets), median(self.gains));
        if gain.abs() > offset.abs() { gain } else { offset }
    }
}

/// Chernoff's bound: if each of n cells is moved with probability `allowed`, a share of `seen` or
/// more is moved with a probability below e to minus n times this.
fn evidence(seen: f64, allowed: f64) -> f64 {
    let seen = seen.min(1.0 - f64::EPSILON);
    if seen <= allowed {
        return 0.0;
    }
    seen * (seen / allowed).ln() + (1.0 - seen) * ((1.0 - seen) / (1.0 - allowed)).ln()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::jobs::verify::bounds::fixtures::{bound_of, int8};

    const CHANNELS: usize = 8;

    /// The fault in a runtime that turns real results into integers with `runtime`.
    fn fault(real: impl Fn(f64) -> f64, runtime: impl Fn(f64, usize) -> f64) -> Option<Bias> {
        beyond(bound_of("Conv", 0.1, Some(0.075)), real, runtime)
    }

    fn beyond(
        bound: Bound,
        real: impl Fn(f64) -> f64,
        runtime: impl Fn(f64, usize) -> f64,
    ) -> Option<Bias> {
        let mut random = fastrand::Rng::with_seed(1);
        let reals: Vec<_> =
            (0..1000 * CHANNELS).map(|_| real(random.f64() * 240.0 - 120.0)).collect();
        let expected: Vec<_> = reals.iter().map(|real| real.round()).collect();
        let channels = (0..CHANNELS).cycle();
        let actual = izip!(reals, channels).map(|(real, at)| runtime(real, at)).collect_vec();
        let mut cells = Cells::new(&int8(&[1000, CHANNELS], 1.0), 1).unwrap();
        cells.add(&expected, &actual);
        let errors = izip!(expected, actual).map(|(expected, actual)| (actual - expected).abs());
        cells.bias(&bound, errors.fold(0.0, f64::max)).filter(|bias| bias.is_fault)
    }

    #[test]
    fn truncation_is_a_fault_although_its_errors_cancel_out() {
        let bias = fault(|real| real, |real, _| real.trunc()).unwrap();
        assert!((bias.steps.abs() - 0.5).abs() < 0.05, "{bias:?}");
    }

    #[test]
    fn an_offset_in_one_channel_is_named() {
        let shifted = |real: f64, channel| (real + if channel == 5 { 0.4 } else { 0.0 }).round();
        assert_eq!(fault(|real| real, shifted).unwrap().among, " in channel 5");
    }

    #[test]
    fn a_clamp_that_is_one_step_off_is_a_fault() {
        let bias = fault(|real| real.max(0.0), |real, _| real.round().max(1.0)).unwrap();
        assert_eq!((bias.steps, &*bias.among), (1.0, " where the result is 0"));
    }

    #[test]
    fn low_precision_excuses_a_small_offset_of_one_channel_and_no_other_bias() {
        let widened = bound_of("Conv", 0.1, Some(0.075)).widened(None);
        let noisy = |real: f64| real + 1.2 * (real * 1e4).sin();
        let shifted = |by: f64| {
            move |real, channel| (noisy(real) + if channel == 5 { by } else { 0.0 }).round()
        };
        assert_eq!(beyond(widened, |real| real, shifted(0.25)), None);
        assert!(beyond(widened, |real| real, shifted(2.3)).is_some());
        assert!(beyond(widened, |real| real, |real, _| noisy(real).floor()).is_some());
        let both_ways =
            |real: f64, channel| (real + if channel % 2 == 0 { 0.7 } else { -0.7 }).round();
        assert!(beyond(widened, |real| real, both_ways).is_some());
    }

    #[test]
    fn only_what_most_inferences_share_is_steady() {
        let steady = |offsets: [f64; 3]| {
            let mut all = Leanings::default();
            for by in offsets {
                all.add(&[100.0, 900.0], &[100.0 + by, 900.0 + by], 1.0, Unit::Steps);
            }
            all.steady()
        };
        assert_eq!((steady([-128.0, -120.0, 0.0]), steady([-900.0, 0.0, 3.0])), (-120.0, 0.0));
    }

    #[test]
    fn rounding_twice_is_no_fault() {
        assert_eq!(fault(|real| real, |real, _| ((real * 16.0).round() / 16.0).round()), None);
    }

    #[test]
    fn one_tie_that_repeats_is_no_fault() {
        let mostly_flat = |real: f64| if real.abs() < 110.0 { 2.5 } else { real };
        assert_eq!(fault(mostly_flat, |real, _| real.round_ties_even()), None);
    }
}
