//! The activations of integer LSTM layers, in 16-bit fixed point. `Qm.n` has m integer and n
//! fractional bits.

use crate::quant::rounding_shift_right;
use crate::reference::fixed_point::{EXP_MINUS_EIGHTH, NEWTON_START, POWERS, THIRD};

/// The largest Q0.15 number stands for one.
pub const ONE: i32 = i16::MAX as i32;

/// A function from int16 to Q0.15, given for every input.
pub struct CurveTable(Box<[i16]>);

impl CurveTable {
    pub const BYTES: u64 = 2 << 16;

    /// The logistic function of Q3.12 numbers.
    pub fn logistic() -> Self {
        let above = |size: i32| saturate(2 * reciprocal(exponential(-size, 3))).into();
        Self::symmetric(1 << 14, above, |value| ONE - value)
    }

    /// The hyperbolic tangent of numbers with up to six integer bits.
    pub fn tanh(integer_bits: i32) -> Self {
        // tanh(x) is 2 / (1 + e^-2x) - 1, and one more integer bit doubles x.
        let above = |size: i32| {
            saturate(4 * (reciprocal(exponential(-size, integer_bits + 1)) - (1 << 13))).into()
        };
        Self::symmetric(0, above, |value| -value)
    }

    fn symmetric(at_zero: i16, above: impl Fn(i32) -> i32, mirror: fn(i32) -> i32) -> Self {
        let mut table = vec![at_zero; 1 << 16];
        for size in 1..=1 << 15 {
            let value = above(size);
            table[size as usize] = value as i16;
            table[(1 << 16) - size as usize] = mirror(value) as i16;
        }
        Self(table.into())
    }

    #[inline]
    pub fn at(&self, x: i16) -> i16 {
        self.0[usize::from(x as u16)]
    }
}

#[inline]
pub fn saturate(value: i32) -> i16 {
    value.clamp(i16::MIN.into(), i16::MAX.into()) as i16
}

fn multiply(a: i32, b: i32) -> i32 {
    (a * b + (1 << 14)) >> 15
}

/// One of the 32-bit constants in 16 bits.
fn narrow(constant: i32) -> i32 {
    rounding_shift_right(constant, 16)
}

/// e^x in Q0.15 for a negative `x`, by the method of the 32-bit version.
fn exponential(x: i32, integer_bits: i32) -> i32 {
    let quarter_bit = 13 - integer_bits;
    if integer_bits > 5 && x < -128 << quarter_bit {
        return 0;
    }
    let y = (((x & ((1 << quarter_bit) - 1)) - (1 << quarter_bit)) << integer_bits) + (1 << 12);
    let square = multiply(y, y);
    let higher = rounding_shift_right(multiply(square, square), 2) + multiply(square, y);
    let series = y + rounding_shift_right(multiply(higher, narrow(THIRD)) + square, 1);
    let centre = narrow(EXP_MINUS_EIGHTH);
    let near = (centre + multiply(centre, series)).min(ONE);
    let factors = (0..).zip(POWERS).filter(|(bit, _)| !x >> (quarter_bit + bit) & 1 == 1);
    factors.fold(near, |product, (_, power)| multiply(product, narrow(power)))
}

/// 2 / (1 + x) in Q2.13, for a Q0.15 `x` that is not negative.
fn reciprocal(x: i32) -> i32 {
    let half_divisor = (x + ONE + 1) / 2;
    let start = narrow(NEWTON_START[0]) + multiply(half_divisor, narrow(NEWTON_START[1]));
    (0..3).fold(start, |estimate, _| {
        estimate + 4 * multiply(estimate, (1 << 13) - multiply(half_divisor, estimate))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_follow_the_real_functions() {
        let check = |table: CurveTable, bits: i32, function: fn(f64) -> f64| {
            for x in (i16::MIN..=i16::MAX).step_by(7) {
                let real = 32768.0 * function(f64::from(x) / f64::from(1 << (15 - bits)));
                assert!((f64::from(table.at(x)) - real).abs() < 16.0, "{x} with {bits} bits");
            }
        };
        check(CurveTable::logistic(), 3, |x| 1.0 / (1.0 + (-x).exp()));
        [0, 3, 6].into_iter().for_each(|bits| check(CurveTable::tanh(bits), bits, f64::tanh));
    }
}
