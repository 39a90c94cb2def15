//! The float GELU. LiteRT computes it with the rational approximations of the Eigen library, so the
//! same coefficients and the same order of steps give its last bits. Loops over these vectorize.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LOG2_E};

use super::steps::LN_2;
use crate::quant::round_ties_even;

/// The square root of 2 / pi.
pub const TANH_FACTOR: f32 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
pub const CUBIC_TERM: f32 = 0.044715;

#[inline(always)]
pub fn exact(x: f32) -> f32 {
    0.5 * x * erfc(x * -FRAC_1_SQRT_2)
}

#[inline(always)]
pub fn approximate(x: f32) -> f32 {
    0.5 * x * (1.0 + tanh(TANH_FACTOR * (x + CUBIC_TERM * (x * x * x))))
}

/// The coefficients start with that of the highest power.
#[inline(always)]
fn polynomial<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    coefficients[1..].iter().fold(coefficients[0], |sum, coefficient| sum * x + coefficient)
}

#[inline(always)]
fn tanh(x: f32) -> f32 {
    let x = x.clamp(-7.907_389_6, 7.907_389_6);
    let square = x * x;
    let above = polynomial(square, [1.394_553_6e-8, 2.102_733_6e-5, 3.520_756_7e-3, 0.134_021_61]);
    let below =
        polynomial(square, [8.015_777e-7, 3.326_951_4e-4, 2.597_254_5e-2, 0.467_354_83, 1.0]);
    (square * x * above + x) / below
}

#[inline(always)]
fn erfc(x: f32) -> f32 {
    #[allow(clippy::approx_constant, reason = "the fit is one bit away from 2 / sqrt(pi)")]
    const NEAR: [f32; 6] =
        [5.618_023e-4, -4.913_816_7e-3, 2.670_751_5e-2, -0.112_800_11, 0.376_122_95, -1.128_379_1];
    const FAR_ABOVE: [f32; 4] = [0.102_081_165, 0.429_206_67, 0.323_790_8, 5.397_197_6e-2];
    const FAR_BELOW: [f32; 5] = [1.725_167_8e-2, 0.391_371_64, 1.0, 0.621_732_4, 9.566_286e-2];
    let x = x.clamp(-11.0, 11.0);
    let square = x * x;
    // The exponential would magnify what the square lost in rounding.
    let lost = (f64::from(x) * f64::from(x) - f64::from(square)) as f32;
    let (bell, inverse) = (exponential(-square), square.recip());
    let ratio = polynomial(inverse, FAR_ABOVE) / (x * polynomial(inverse, FAR_BELOW));
    let far = (bell - bell * lost) * ratio + if x < 0.0 { 2.0 } else { 0.0 };
    if square > 1.0 { far } else { x * polynomial(square, NEAR) + 1.0 }
}

/// For `x` from -121 to 0.
#[inline(always)]
fn exponential(x: f32) -> f32 {
    let octaves = x * LOG2_E + 0.5;
    let power = round_ties_even(octaves);
    let power = power - i32::from(power as f32 > octaves);
    let rest = x - power as f32 * LN_2[0] - power as f32 * LN_2[1];
    let square = rest * rest;
    let even = polynomial(square, [1.374_496_4e-3, 4.166_965_2e-2, 0.499_999_88]);
    let odd = polynomial(square, [8.368_945e-3, 0.166_665_18]);
    // The power may lie below the range of one float.
    let two_to = |power: i32| f32::from_bits(((power + 127) as u32) << 23);
    (square * (rest * odd + even) + (rest + 1.0))
        * two_to(power >> 1)
        * two_to(power - (power >> 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_forms_follow_their_definitions() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let x = (rng.f32() - 0.5) * 2_f32.powi(rng.i32(-10..12));
            let real = f64::from(x);
            let inner = f64::from(TANH_FACTOR) * (real + 0.044715 * real.powi(3));
            for (ours, gate) in
                [(exact(x), libm::erfc(-real / 2_f64.sqrt())), (approximate(x), 1.0 + inner.tanh())]
            {
                assert!((f64::from(ours) / real - gate / 2.0).abs() < 5e-7, "{x} became {ours}");
            }
        }
        assert!(exact(f32::NAN).is_nan() && approximate(f32::NAN).is_nan());
    }
}
