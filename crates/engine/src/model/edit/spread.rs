//! How the values of a tensor are spread, over any number of cases.

use itertools::izip;

use super::{Coding, Integers};

/// A value's bin is its sign, its exponent and the first three bits of its fraction.
const BIN_SHIFT: u32 = 20;
const NEGATIVE_BINS: usize = 1 << (31 - BIN_SHIFT);
/// Of a tensor with more values, the bins count only some.
const FULLY_COUNTED: usize = 1 << 15;
/// No usual number of channels is a multiple of it.
const COUNTING_STRIDE: usize = 13;
const LANES: usize = 16;

#[derive(Clone, Debug)]
pub struct Spread {
    bins: Vec<u32>,
    pub channels: Vec<Channel>,
    /// How many values in a row are of one channel.
    run: usize,
    /// The values that each channel has had.
    count: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Channel {
    pub low: f32,
    pub high: f32,
    sum: f64,
}

/// The lowest value, the highest and the sum at each position of rows of `width`.
fn columns(values: &[f32], width: usize) -> [Vec<f32>; 3] {
    let [mut lows, mut highs, mut sums] = [f32::MAX, f32::MIN, 0.0].map(|start| vec![start; width]);
    for row in values.chunks(width) {
        for (low, high, sum, &value) in izip!(&mut lows, &mut highs, &mut sums, row) {
            *low = if value < *low { value } else { *low };
            *high = if value > *high { value } else { *high };
            *sum += value;
        }
    }
    [lows, highs, sums]
}

impl Spread {
    /// For a tensor of `shape`, with no values yet.
    pub fn new(shape: &[usize], channels_first: bool) -> Self {
        let axis = if channels_first && shape.len() > 1 { 1 } else { shape.len().max(1) - 1 };
        let channel = Channel { low: f32::MAX, high: f32::MIN, sum: 0.0 };
        let channels = vec![channel; shape.get(axis).map_or(1, |&count| count.max(1))];
        let run = super::coding::run_length(shape, axis);
        Self { bins: vec![0; 2 * NEGATIVE_BINS], channels, run, count: 0 }
    }

    pub fn add(&mut self, values: &[f32]) {
        let stride = if values.len() > FULLY_COUNTED { COUNTING_STRIDE } else { 1 };
        for value in values.iter().step_by(stride) {
            self.bins[(value.to_bits() >> BIN_SHIFT) as usize] += 1;
        }
        let count = self.channels.len();
        self.count += values.len() / count;
        let mut note = |channel: usize, (low, high, sum): (f32, f32, f32)| {
            let own = &mut self.channels[channel];
            (own.low, own.high) = (own.low.min(low), own.high.max(high));
            own.sum += f64::from(sum);
        };
        if self.run == 1 {
            let [lows, highs, sums] = columns(values, count);
            return izip!(lows, highs, sums).enumerate().for_each(|(at, all)| note(at, all));
        }
        for (run, channel) in values.chunks(self.run).zip((0..count).cycle()) {
            let [lows, highs, sums] = columns(run, LANES);
            let (low, high) = (
                lows.into_iter().fold(f32::MAX, f32::min),
                highs.into_iter().fold(f32::MIN, f32::max),
            );
            note(channel, (low, high, sums.iter().sum()));
        }
    }

    pub fn span(&self) -> [f32; 2] {
        let widen = |[low, high]: [f32; 2], one: &Channel| [low.min(one.low), high.max(one.high)];
        self.channels.iter().fold([0.0; 2], widen)
    }

    pub fn means(&self) -> Vec<f32> {
        self.channels
            .iter()
            .map(|channel| (channel.sum / self.count.max(1) as f64) as f32)
            .collect()
    }

    /// The span without that `share` of the values at each end, unless too few were seen to tell.
    pub fn trimmed(&self, share: f64) -> Option<[f32; 2]> {
        let spared = (self.bins.iter().map(|&count| f64::from(count)).sum::<f64>() * share) as u64;
        let reach = |bins: &[u32]| {
            let mut beyond = 0;
            let bin = bins.iter().rposition(|&count| {
                beyond += u64::from(count);
                beyond > spared
            });
            bin.map_or(0.0, |bin| f32::from_bits((bin as u32 + 1) << BIN_SHIFT))
        };
        let ((positive, negative), [low, high]) = (self.bins.split_at(NEGATIVE_BINS), self.span());
        (spared > 0).then(|| [low.max(-reach(negative)), high.min(reach(positive))])
    }

    /// Rounds `values` as if each channel had a range of its own.
    pub fn round_by_channel(&self, integers: Integers, values: &mut [f32]) {
        for (run, channel) in values.chunks_mut(self.run).zip(self.channels.iter().cycle()) {
            Coding::holding([channel.low, channel.high], integers, false).round(run);
        }
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn the_figures_are_those_of_the_sorted_values_in_either_layout() {
        let mut random = fastrand::Rng::with_seed(3);
        for channels_first in [false, true] {
            let values = (0..5 * 37 * 5).map(|_| (random.f32() * 5.0 - 2.0).powi(5)).collect_vec();
            let mut spread = Spread::new(&[1, 5, 37, 5], channels_first);
            spread.add(&values);
            let of_third = |at: &usize| if channels_first { at / 185 == 2 } else { at % 5 == 2 };
            let third = (0..values.len()).filter(of_third).map(|at| values[at]).collect_vec();
            assert!((spread.means()[2] - third.iter().sum::<f32>() / 185.0).abs() < 1e-3);
            assert_eq!(spread.channels[2].high, third.into_iter().fold(0.0, f32::max));
            let sorted = values.into_iter().sorted_by(f32::total_cmp).collect_vec();
            let ends = spread.trimmed(0.1).unwrap();
            for (end, exact) in ends.into_iter().zip([sorted[92], sorted[924 - 92]]) {
                assert!((1.0..=1.125).contains(&(end / exact)), "{end} {exact}");
            }
            assert_eq!(spread.trimmed(1e-4), None);
        }
    }
}
