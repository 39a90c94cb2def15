//! The layers of dynamic-range models, which LiteRT calls hybrid: each inference rounds the float
//! input to 8 bits, multiplies it by 8-bit weights, and scales the sums back to floats.

use bytemuck::cast_slice_mut;

use super::steps::round_ties_away;
use crate::quant::{bounded, round_ties_even};
use crate::{ConvShape, KernelSet, SumConv, vectorized};

/// Values that LiteRT's vector loop rounds at a time.
const VECTOR: usize = 8;

/// The parameters of a hybrid convolution or fully connected layer.
pub struct HybridFilter {
    pub weights: Vec<i16>,
    /// One per output channel, as is the bias.
    pub scales: Vec<f32>,
    pub bias: Vec<f32>,
    pub bounds: [f32; 2],
    /// Into how many parts the input falls, each with a scale of its own: images, or rows.
    pub parts: usize,
    /// Whether the input also gets a zero point.
    pub asymmetric: bool,
    /// Whether a sum is multiplied by the two scales in turn, and not by their product.
    pub scales_in_turn: bool,
}

/// A hybrid layer with its weights packed.
pub struct HybridConv {
    sums: SumConv,
    filter: HybridFilter,
}

impl HybridConv {
    pub fn new(set: &'static KernelSet, shape: ConvShape, filter: HybridFilter) -> Self {
        let sums = SumConv::new(set, shape, &filter.weights);
        Self { sums, filter: HybridFilter { weights: Vec::new(), ..filter } }
    }

    pub fn run(&self, input: &[f32], output: &mut [f32]) {
        let parts = self.filter.parts;
        let mut steps = vec![0; input.len()];
        let length = input.len() / parts;
        let mut input_scales = vec![0.0; parts];
        for ((input, steps), scale) in
            input.chunks(length).zip(steps.chunks_mut(length)).zip(&mut input_scales)
        {
            vectorized(
                #[inline(always)]
                || *scale = quantize(input, self.filter.asymmetric, steps),
            );
        }

        let sums: &mut [i32] = cast_slice_mut(output);
        self.sums.run(&steps, sums);
        let length = sums.len() / parts;
        for (sums, input_scale) in sums.chunks_mut(length).zip(input_scales) {
            vectorized(
                #[inline(always)]
                || match self.filter.scales_in_turn {
                    true => self.finish(sums, move |sum, scale| sum * scale * input_scale),
                    false => self.finish(sums, move |sum, scale| sum * (scale * input_scale)),
                },
            );
        }
    }

    /// Puts the bits of each output in the place of its sum.
    #[inline(always)]
    fn finish(&self, sums: &mut [i32], real: impl Fn(f32, f32) -> f32) {
        let HybridFilter { ref scales, ref bias, bounds, .. } = self.filter;
        for pixel in sums.chunks_exact_mut(scales.len()) {
            for ((word, &scale), bias) in pixel.iter_mut().zip(scales).zip(bias) {
                *word = bounded(real(*word as f32, scale) + bias, bounds).to_bits() as i32;
            }
        }
    }
}

/// Writes each value's steps from the zero point, and gives their scale.
#[inline(always)]
fn quantize(values: &[f32], asymmetric: bool, steps: &mut [i16]) -> f32 {
    let (least, greatest) = range(values);
    if least == greatest {
        return 1.0;
    }
    let (scale, inverse, min, max) = if asymmetric {
        let scale = f64::from(greatest - least) / 255.0;
        let (below, above) = (f64::from(-least) / scale, f64::from(greatest) / scale);
        let zero = if 128.0 + below < 127.0 + above { below - 128.0 } else { 127.0 - above };
        let zero = zero.clamp(-128.0, 127.0).round() as i32;
        (scale as f32, (scale as f32).recip(), -128 - zero, 127 - zero)
    } else {
        let reach = greatest.max(-least);
        (reach / 127.0, 127.0 / reach, -127, 127)
    };
    // LiteRT's vector loop adds a half, which also carries the float just below 0.5 up to 1.
    let (whole, rest) = steps.split_at_mut(values.len() / VECTOR * VECTOR);
    for (step, value) in whole.iter_mut().zip(values) {
        let real = value * inverse;
        // A cast would drop the fraction too, but x86 has no vector form of one that saturates.
        let size = real.abs() + 0.5;
        let nearest = round_ties_even(size);
        let size = nearest - i32::from(nearest as f32 > size);
        *step = if real < 0.0 { (-size).max(min) } else { size.min(max) } as i16;
    }
    for (step, value) in rest.iter_mut().zip(&values[whole.len()..]) {
        *step = round_ties_away(value * inverse).clamp(min, max) as i16;
    }
    scale
}

/// The least and the greatest among the values and zero.
#[inline(always)]
fn range(values: &[f32]) -> (f32, f32) {
    let lower = |a: f32, b: f32| if a < b { a } else { b };
    let higher = |a: f32, b: f32| if a > b { a } else { b };
    let (mut least, mut greatest) = ([0.0; 16], [0.0; 16]);
    let (vectors, rest) = values.as_chunks::<16>();
    for vector in vectors {
        for lane in 0..16 {
            least[lane] = lower(least[lane], vector[lane]);
            greatest[lane] = higher(greatest[lane], vector[lane]);
        }
    }
    let fold = |lanes: [f32; 16], pick: fn(f32, f32) -> f32| {
        lanes.iter().chain(rest).copied().fold(0.0, pick)
    };
    (fold(least, lower), fold(greatest, higher))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_fit_eight_bits_and_stay_within_a_step_of_their_values() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let (size, shift) = (2_f32.powi(rng.i32(-30..30)), rng.f32() * 2.0 - 0.5);
            let values: Vec<f32> =
                (0..rng.usize(1..70)).map(|_| (rng.f32() - shift) * size).collect();
            let mut steps = vec![0; values.len()];
            let scale = quantize(&values, rng.bool(), &mut steps);
            assert!(steps.iter().max().unwrap() - steps.iter().min().unwrap() <= 255);
            for (&step, value) in steps.iter().zip(values) {
                assert!((f32::from(step) - value / scale).abs() < 0.501, "{value} became {step}");
            }
        }
    }
}
