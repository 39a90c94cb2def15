//! Elementary functions in LiteRT's 32-bit fixed point. `Qm.n` has m integer and n fractional bits.

use crate::quant::{Multiplier, doubling_high_multiply as multiply, rounding_shift_right};

/// In Q0.31.
const ROOT_OF_HALF: i32 = 1_518_500_250;
pub const THIRD: i32 = 715_827_883;
pub const EXP_MINUS_EIGHTH: i32 = 1_895_147_668;
/// e^-1/4, e^-1/2, e^-1 and so on.
pub const POWERS: [i32; 7] =
    [1_672_461_947, 1_302_514_674, 790_015_084, 290_630_308, 39_332_535, 720_401, 242];
/// The best linear start for 1 / d is 48/17 - 32/17 d. In Q2.29.
pub const NEWTON_START: [i32; 2] = [1_515_870_810, -1_010_580_540];

/// e^x in Q0.31, for a Q5.26 `x` that is not positive.
pub fn exponential(x: i32) -> i32 {
    const QUARTER: i32 = 1 << 24;
    if x == 0 {
        return i32::MAX;
    }
    // A Taylor series around -1/8 covers the last quarter, and the powers cover the others.
    let rest = (x & (QUARTER - 1)) - QUARTER;
    let quarters = !x >> 24;
    let y = (rest << 5) + (1 << 28);
    let square = multiply(y, y);
    let higher = rounding_shift_right(multiply(square, square), 2) + multiply(square, y);
    let series = y + rounding_shift_right(multiply(higher, THIRD) + square, 1);
    let near = EXP_MINUS_EIGHTH.saturating_add(multiply(EXP_MINUS_EIGHTH, series));
    let factors = POWERS.iter().enumerate().filter(|(bit, _)| quarters >> bit & 1 == 1);
    factors.fold(near, |product, (_, &power)| multiply(product, power))
}

/// 1 / (1 + x) for `x` from 0 to 1, both in Q0.31: three steps of Newton's method in Q2.29.
#[inline]
pub fn reciprocal(x: i32) -> i32 {
    let half_divisor = (x >> 1) + (1 << 30);
    let mut estimate = NEWTON_START[0] + multiply(half_divisor, NEWTON_START[1]);
    for _ in 0..3 {
        let error = (1 << 29) - multiply(half_divisor, estimate);
        estimate += multiply(estimate, error).saturating_mul(4);
    }
    estimate.saturating_mul(2)
}

/// The natural logarithm in Q5.26, of a Q12.19 `x` of at least 1.
pub fn logarithm(x: i32) -> i32 {
    const LN_2: i32 = 1_488_522_236;
    const FOURTH_ROOT_OF_HALF: i32 = 1_805_811_301;
    // Split x into 2^power * r with r near the fourth root of a half. Of the two ways, which are
    // half an octave apart, one saturates. The power is in Q6.25.
    let headroom = |value: i32| value.leading_zeros() as i32 - 1;
    let (first, second) = (headroom(x), headroom(multiply(x, ROOT_OF_HALF)));
    let r = multiply(x << first, ROOT_OF_HALF).saturating_mul(2).min(x.saturating_mul(1 << second));
    let power = (((11 - first) << 25) + (1 << 23)).max(((12 - second) << 25) - (1 << 23));

    // A rational function gives the logarithm's distance from its value at that root.
    let middle = ((i64::from(r) + i64::from(FOURTH_ROOT_OF_HALF) + 1) / 2) as i32;
    let q = 2 * (r - FOURTH_ROOT_OF_HALF);
    let square = multiply(q, q);
    let numerator = multiply(q, r) + multiply(multiply(q, square), 117_049_297);
    let divisor = multiply(middle, 1_057_819_769 + q + multiply(127_690_142, square))
        + multiply(638_450_708, q);
    let rest = multiply(rounding_shift_right(numerator, 6), reciprocal(divisor));
    2 * (multiply(power, LN_2) + rest)
}

/// The factor 1 / sqrt(x): five steps of Newton's method in Q3.28.
#[inline]
pub fn inverse_root(x: i32) -> Multiplier {
    if x <= 1 {
        return Multiplier { mantissa: i32::MAX, shift: 0 };
    }
    let pairs = (x.leading_zeros() as i32 - 1) / 2 - 1;
    let half = rounding_shift_right((i64::from(x) << (2 * pairs + 2) >> 3) as i32, 1);
    let mut estimate = 1 << 28;
    for _ in 0..5 {
        let cube = multiply(multiply(estimate, estimate), estimate).saturating_mul(64);
        estimate = (multiply(3 << 27, estimate) - multiply(half, cube)).saturating_mul(8);
    }
    let (mantissa, shift) = (multiply(estimate, ROOT_OF_HALF), pairs - 11);
    Multiplier { mantissa: mantissa << shift.max(0), shift: shift.min(0) }
}
