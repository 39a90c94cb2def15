//! Convolutions and fully connected layers of 16x8 models: int16 values, 8-bit weights, 64-bit sums.

use crate::quant::{Multiplier, OutputRange};
use crate::vectorized;
use crate::{ConvShape, KernelSet, SumConv};

/// How a sum becomes steps of the output. Each list has an entry per output channel.
pub enum Int16Rescale {
    /// Convolutions with a 64-bit bias: [`Multiplier::round_once`].
    RoundOnce(Vec<Multiplier>),
    /// Convolutions with a 32-bit bias, whose sums wrap: [`Multiplier::round_twice`].
    RoundTwice(Vec<Multiplier>),
    /// Fully connected layers: an `f64` product, with ties away from zero.
    TiesAway(Vec<f64>),
}

/// A layer with its weights packed.
pub struct Int16Conv {
    sums: SumConv,
    /// The largest input whose sums are sure to fit 32 bits.
    safe_input: u64,
    bias: Vec<i64>,
    rescale: Int16Rescale,
    range: OutputRange,
}

impl Int16Conv {
    /// `None` if a filter is so long that even sums of bytes could leave 32 bits.
    pub fn new(
        set: &'static KernelSet,
        shape: ConvShape,
        weights: &[i16],
        bias: Vec<i64>,
        rescale: Int16Rescale,
        range: OutputRange,
    ) -> Option<Self> {
        let gain = |filter: &[i16]| filter.iter().map(|w| u64::from(w.unsigned_abs())).sum::<u64>();
        let largest_gain = weights.chunks(shape.filter_length()).map(gain).fold(1, u64::max);
        let safe_input = i32::MAX as u64 / largest_gain;
        (safe_input >= 255).then(|| Self {
            sums: SumConv::new(set, shape, weights),
            safe_input,
            bias,
            rescale,
            range,
        })
    }

    pub fn run(&self, input: &[i16], output: &mut [i16]) {
        let length = output.len();
        let sums = |input: &[i16]| {
            let mut sums = vec![0; length];
            self.sums.run(input, &mut sums);
            sums
        };
        let largest = || input.iter().fold(0, |largest, x| x.unsigned_abs().max(largest));
        if self.safe_input > 1 << 15 || self.safe_input >= largest().into() {
            let sums = sums(input);
            return self.finish(&sums, &sums, 0, output);
        }
        let low: Vec<i16> = input.iter().map(|x| x & 0xFF).collect();
        let high: Vec<i16> = input.iter().map(|x| x >> 8).collect();
        self.finish(&sums(&low), &sums(&high), 256, output);
    }

    /// Rescales the sums `low + high * weight`.
    fn finish(&self, low: &[i32], high: &[i32], weight: i32, output: &mut [i16]) {
        let sums = Sums { low, high, weight };
        match &self.rescale {
            Int16Rescale::RoundOnce(list) => self.each(sums, list, Multiplier::round_once, output),
            Int16Rescale::RoundTwice(list) => {
                self.each(sums, list, |multiplier, sum| multiplier.round_twice(sum as i32), output)
            }
            Int16Rescale::TiesAway(list) => {
                self.each(sums, list, |factor, sum| (sum as f64 * factor).round() as i32, output)
            }
        }
    }

    fn each<F: Copy>(
        &self,
        sums: Sums,
        factors: &[F],
        rescale: impl Fn(F, i64) -> i32,
        output: &mut [i16],
    ) {
        let (channels, range) = (self.bias.len(), self.range);
        let (bias, factors) = (&self.bias[..channels], &factors[..channels]);
        let pixels = sums.low.chunks_exact(channels).zip(sums.high.chunks_exact(channels));
        vectorized(
            #[inline(always)]
            || {
                for (output, (low, high)) in output.chunks_exact_mut(channels).zip(pixels) {
                    for at in 0..channels {
                        let sum = i64::from(low[at]) + i64::from(high[at]) * i64::from(sums.weight);
                        output[at] =
                            range.value(rescale(factors[at], sum.wrapping_add(bias[at]))) as i16;
                    }
                }
            },
        );
    }
}

#[derive(Clone, Copy)]
struct Sums<'a> {
    low: &'a [i32],
    high: &'a [i32],
    weight: i32,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sums_past_32_bits_are_exact() {
        let mut rng = fastrand::Rng::with_seed(1);
        let range = OutputRange { zero_point: 0, min: -32768, max: 32767 };
        for depth in [1, 500, 520, 3000] {
            let input: Vec<i16> = (0..depth).map(|_| rng.i16(..-30000)).collect();
            let weights: Vec<i16> = (0..depth).map(|_| rng.i16(120..128)).collect();
            let sum: i64 =
                input.iter().zip(&weights).map(|(&x, &w)| i64::from(x) * i64::from(w)).sum();
            for set in crate::available() {
                let (shape, rescale) =
                    (ConvShape::fully_connected(1, depth, 1), Int16Rescale::TiesAway(vec![1.0]));
                let mut output = [0];
                Int16Conv::new(set, shape, &weights, vec![7 - sum], rescale, range)
                    .unwrap()
                    .run(&input, &mut output);
                assert_eq!(output, [7], "{depth} on {}", set.name);
            }
        }
    }
}
