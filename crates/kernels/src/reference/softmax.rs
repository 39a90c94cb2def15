//! LiteRT's fixed-point softmax of 8-bit values, and its logarithm.

use super::fixed_point::{exponential, logarithm, reciprocal};
use crate::quant::{ByteKind, Multiplier, doubling_high_multiply, rounding_shift_right};

/// Its tables go by an input's distance below the largest of its row.
#[derive(Clone, Debug)]
pub struct Softmax {
    kind: ByteKind,
    /// In Q5.26. Those that would overflow are the minimum.
    exponents: [i32; 256],
    /// In Q0.31.
    terms: [i32; 256],
}

impl Softmax {
    /// `step` is the exponent that one step of the input stands for.
    pub fn new(kind: ByteKind, step: f64) -> Self {
        let to_fixed = Multiplier::new(step * f64::from(1 << 26));
        let radius = (31 << 26) >> to_fixed.shift.max(0);
        let exponents = std::array::from_fn(|distance| match distance as i32 {
            distance if distance > radius => i32::MIN,
            distance => to_fixed.round_twice(-distance),
        });
        Self { kind, exponents, terms: exponents.map(exponential) }
    }

    /// Computes one row, in steps of 1/256 above the type's minimum.
    pub fn probabilities(&self, input: &[u8], output: &mut [u8]) {
        let sign_bit = self.kind.sign_bit();
        output
            .iter_mut()
            .zip(self.shares(input, 8))
            .for_each(|(byte, steps)| *byte = steps as u8 ^ sign_bit);
    }

    /// Computes one row, in steps of 1/65536 above the minimum.
    pub fn fine_probabilities(&self, input: &[u8], output: &mut [i16]) {
        output
            .iter_mut()
            .zip(self.shares(input, 16))
            .for_each(|(word, steps)| *word = (steps - 32768) as i16);
    }

    /// Each probability with `bits` fractional bits, below one.
    fn shares(&self, input: &[u8], bits: i32) -> impl Iterator<Item = i32> {
        let (distances, sum) = self.sum(input);
        let headroom = sum.leading_zeros() as i32;
        let (inverse, shift) = (reciprocal((sum << headroom) & i32::MAX), 43 - bits - headroom);
        distances.map(move |distance| {
            let share = doubling_high_multiply(inverse, self.terms[distance]);
            // Past a shift of 31, no probability reaches half a step.
            if shift > 31 {
                0
            } else {
                rounding_shift_right(share, shift).clamp(0, (1 << bits) - 1)
            }
        })
    }

    /// Computes one row, in steps of 1/16 below the type's maximum.
    pub fn logarithms(&self, input: &[u8], output: &mut [u8]) {
        let (distances, sum) = self.sum(input);
        let divisor = logarithm(sum);
        for (byte, distance) in output.iter_mut().zip(distances) {
            let steps = rounding_shift_right(self.exponents[distance].saturating_sub(divisor), 22);
            *byte = (steps + 255).clamp(0, 255) as u8 ^ self.kind.sign_bit();
        }
    }

    /// The distances of a row that is not empty, and the sum of their terms in Q12.19.
    fn sum<'a>(&self, input: &'a [u8]) -> (impl Iterator<Item = usize> + 'a, i32) {
        let sign = self.kind.sign_bit();
        let largest = input.iter().map(|byte| byte ^ sign).max().unwrap_or(0);
        let distances = input.iter().map(move |byte| usize::from(largest - (byte ^ sign)));
        let terms =
            distances.clone().map(|distance| rounding_shift_right(self.terms[distance], 12));
        (distances, terms.fold(0, i32::saturating_add))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stays_within_a_step_of_the_real_softmax() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let step = 2_f64.powi(rng.i32(-40..10)) * (1.0 + rng.f64());
            let length = [1, 2, 10, 1001, 10_000][rng.usize(..5)];
            let input: Vec<u8> = (0..length).map(|_| rng.u8(..)).collect();
            let mut output = vec![0; length];
            Softmax::new(ByteKind::Unsigned, step).probabilities(&input, &mut output);

            let largest = f64::from(*input.iter().max().unwrap());
            let terms = input.iter().map(|&byte| ((f64::from(byte) - largest) * step).exp());
            let sum: f64 = terms.clone().sum();
            for (term, byte) in terms.zip(output) {
                let real = (256.0 * term / sum).min(255.0);
                assert!((real - f64::from(byte)).abs() < 0.6, "{real} became {byte} at {step}");
            }
        }
    }
}
