//! The float exponential, by the method of glibc's `expf`, which LiteRT's reference kernels call.
//! It gives the same bits on every system, and loops over it vectorize.

use std::f64::consts::{LOG2_E, SQRT_2};

/// The factors of r, r^2 and r^3 in 2^r, for r within 1/64 of zero.
const SERIES: [f64; 3] =
    [0.693_147_180_691_620_3, 0.240_228_452_244_572_2, 0.055_503_615_593_415_35];

/// 2 to the power of 1/32, 1/16 and so on.
const ROOTS: [f64; 5] = [
    1.021_897_148_654_116_6,
    1.044_273_782_427_413_8,
    1.090_507_732_665_257_7,
    1.189_207_115_002_721,
    SQRT_2,
];

#[inline(always)]
pub fn exponential(x: f32) -> f32 {
    // Adding 1.5 * 2^47 rounds to a multiple of 1/32, and leaves its count in the low bits.
    const SHIFTER: f64 = (3_u64 << 46) as f64;
    let octaves = f64::from(x.clamp(-105.0, 89.0)) * LOG2_E;
    let shifted = octaves + SHIFTER;
    let (count, rest) = (shifted.to_bits(), octaves - (shifted - SHIFTER));
    // A table of the 32 fractions would keep the compiler from vectorizing.
    let root = |bit: usize| if count >> bit & 1 == 1 { ROOTS[bit] } else { 1.0 };
    let fraction = (root(0) * root(1)) * (root(2) * root(3)) * root(4);
    let power = f64::from_bits(fraction.to_bits().wrapping_add(count >> 5 << 52));
    let series = (SERIES[2] * rest + SERIES[1]) * (rest * rest) + (SERIES[0] * rest + 1.0);
    (series * power) as f32
}

/// The terms of a softmax.
#[inline(always)]
pub fn of_distances(input: &[f32], largest: f32, factor: f32, output: &mut [f32]) {
    for (term, x) in output.iter_mut().zip(input) {
        *term = exponential((x - largest) * factor);
    }
}

/// The logistic function, with the reference kernel's short cuts.
#[inline(always)]
#[allow(clippy::manual_range_contains, reason = "`contains` branches")]
pub fn logistic(x: f32) -> f32 {
    // It is e^x below -9, and 1 above 16.62. Branches would keep the compiler from vectorizing.
    let flip = u32::from(x >= -9.0) << 31;
    let term = exponential(f32::from_bits(x.to_bits() ^ flip));
    let divisor = 1.0 + if (x >= -9.0) & (x <= 16.619_047) { term } else { 0.0 };
    (if x >= -9.0 { 1.0 } else { term }) / divisor
}

#[cfg(test)]
mod tests {
    use super::*;

    #[cfg(target_env = "gnu")]
    #[test]
    fn gives_the_bits_of_glibc() {
        let mut rng = fastrand::Rng::with_seed(1);
        let random = (0..50_000).map(|_| (rng.f32() - 0.5) * 2_f32.powi(rng.i32(-4..9)));
        for x in random.chain([0.0, f32::INFINITY, f32::NEG_INFINITY]) {
            assert_eq!(exponential(x), x.exp(), "{x}");
        }
        assert!(exponential(f32::NAN).is_nan());
    }
}
