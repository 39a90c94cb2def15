//! LiteRT's fixed-point softmax of 8-bit values, and its logarithm.

use std::cell::RefCell;

use super::fixed_point::{exponential, logarithm, reciprocal};
use crate::quant::{ByteKind, Multiplier, rounding_shift_right};
use crate::vectorized;

thread_local! {
    /// The terms of one row.
    static TERMS: RefCell<Vec<u32>> = const { RefCell::new(Vec::new()) };
}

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
        self.shares(input, 8, output, move |steps| steps as u8 ^ sign_bit);
    }

    /// Computes one row, in steps of 1/65536 above the minimum.
    pub fn fine_probabilities(&self, input: &[u8], output: &mut [i16]) {
        self.shares(input, 16, output, |steps| (steps as i32 - 32768) as i16);
    }

    /// Writes `store` of each probability with `bits` fractional bits, below one.
    fn shares<T>(&self, input: &[u8], bits: u32, output: &mut [T], store: impl Fn(u32) -> T) {
        #[inline(always)]
        fn each<T>(terms: &[u32], bits: u32, output: &mut [T], store: impl Fn(u32) -> T) {
            let sum: u64 = terms.iter().map(|term| u64::from((term + (1 << 11)) >> 12)).sum();
            let sum = sum.min(i32::MAX as u64) as i32;
            let headroom = sum.leading_zeros();
            let shift = 43 - bits - headroom;
            // Past a shift of 31, no probability reaches half a step.
            let inverse =
                if shift > 31 { 0 } else { reciprocal((sum << headroom) & i32::MAX) as u32 };
            // Nothing is negative, so both roundings add a half.
            let (half, shift) = ((1 << 30) + (1 << (30 + shift.min(31))), 31 + shift.min(31));
            for (output, &term) in output.iter_mut().zip(terms) {
                let steps = ((u64::from(inverse) * u64::from(term) + half) >> shift) as u32;
                *output = store(steps.min((1 << bits) - 1));
            }
        }
        TERMS.with_borrow_mut(|terms| {
            terms.clear();
            terms.extend(self.distances(input).map(|distance| self.terms[distance] as u32));
            vectorized(
                #[inline(always)]
                || each(terms, bits, output, store),
            );
        });
    }

    /// Computes one row, in steps of 1/16 below the type's maximum.
    pub fn logarithms(&self, input: &[u8], output: &mut [u8]) {
        let distances = self.distances(input);
        // In Q12.19.
        let terms =
            distances.clone().map(|distance| rounding_shift_right(self.terms[distance], 12));
        let divisor = logarithm(terms.fold(0, i32::saturating_add));
        for (byte, distance) in output.iter_mut().zip(distances) {
            let steps = rounding_shift_right(self.exponents[distance].saturating_sub(divisor), 22);
            *byte = (steps + 255).clamp(0, 255) as u8 ^ self.kind.sign_bit();
        }
    }

    fn distances<'a>(&self, input: &'a [u8]) -> impl Iterator<Item = usize> + Clone + 'a {
        let sign = self.kind.sign_bit();
        let largest = input.iter().fold(0, |largest, byte| largest.max(byte ^ sign));
        input.iter().map(move |byte| usize::from(largest - (byte ^ sign)))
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
