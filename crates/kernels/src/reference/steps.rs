//! LiteRT's arithmetic for single quantized values. Each function takes scales and returns a map from
//! the input's steps above its zero point to the output's. Whether scales are combined in f32
//! or f64 follows LiteRT, because it decides ties.

use super::fixed_point;
use crate::quant::{ByteKind, Multiplier, rounding_shift_right};

/// ln 2 as a sum. The first part has so few bits that its multiples are exact.
pub const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];

/// A real function, computed in f32.
pub fn curve(input: f32, output: f32, function: impl Fn(f32) -> f32) -> impl Fn(i32) -> i32 {
    move |steps| (function(input * steps as f32) * output.recip()).round() as i32
}

/// The factor from steps of `left * right` to steps of `output`.
pub fn factor(left: f32, right: f32, output: f32) -> f64 {
    f64::from(left) * f64::from(right) / f64::from(output)
}

/// A change of scale.
pub fn rescale(input: f32, output: f32) -> impl Fn(i32) -> i32 + Copy {
    product(input, 1.0, output)
}

/// Rescales a product of steps. `right` may be negative.
pub fn product(left: f32, right: f32, output: f32) -> impl Fn(i32) -> i32 + Copy {
    let mut multiplier = Multiplier::new(factor(left, right.abs(), output));
    multiplier.mantissa *= right.signum() as i32;
    move |steps| multiplier.round_twice(steps)
}

/// `a / b`, as a product with the reciprocal. It is `None` where `b` is zero.
pub fn quotient(left: f32, right: f32, output: f32) -> impl Fn(i32, i32) -> Option<i32> {
    let Multiplier { mantissa, shift } =
        Multiplier::new(f64::from(left) / (f64::from(right) * f64::from(output)));
    move |a, b| {
        let (a, b) = (a * b.signum(), b.abs());
        let power = b.checked_ilog2()? as i32;
        let inverse = fixed_point::reciprocal((b << (31 - power)) & i32::MAX);
        let headroom = if a < 0 { a.leading_ones() } else { a.leading_zeros() } as i32 - 1;
        let unscaled = Multiplier { mantissa: inverse, shift: headroom }.round_twice(a);
        Some(match shift - power - headroom {
            ..-31 => 0,
            shift @ ..=0 => Multiplier { mantissa, shift }.round_twice(unscaled),
            // The result is far outside any quantized range.
            _ => unscaled,
        })
    }
}

/// `sum / count`, ties away from zero, in a form that vectorizes. No values have the average 0.
#[inline(always)]
pub fn average(sum: i32, count: i32) -> i32 {
    const SHIFTER: f64 = 1.5 * (1_u64 << 52) as f64;
    // Whatever is no tie lies at least half a step of the sum from one, so a quarter decides only ties.
    let nudged = f64::from(sum) + 0.25_f64.copysign(sum.into());
    (nudged * f64::from(count.max(1)).recip() + SHIFTER).to_bits() as i32
}

/// Turns the sum of `count` values into their mean.
pub fn mean(input: f32, output: f32, count: usize) -> impl Fn(i32) -> i32 {
    let Multiplier { mantissa, shift } = Multiplier::new(f64::from(input) / f64::from(output));
    let count = count.max(1) as i64;
    let extra = (count.ilog2() as i32).min(31 + shift);
    let mantissa = ((i64::from(mantissa) << extra) / count) as i32;
    move |sum| Multiplier { mantissa, shift: shift - extra }.round_twice(sum)
}

/// `x * clamp(x + 3, 0, 6) / 6` in 16-bit fixed point. It is `None` for an output so much finer
/// than the input that LiteRT refuses it.
pub fn hard_swish(input: f32, output: f32) -> Option<impl Fn(i32) -> i32> {
    let fine = input / 128.0;
    let to_output = Multiplier::new((fine / output).into());
    // This one maps -3..3 to the whole 16-bit range.
    let to_gate = Multiplier::new((fine / (3.0 / 32768.0)).into());
    let saturate = |value: i64| value.clamp(i16::MIN.into(), i16::MAX.into()) as i32;
    let multiply = |value: i32, by: Multiplier| {
        let mantissa = by.mantissa.saturating_add(1 << 15) >> 16;
        (value * mantissa + (1 << 14)) >> 15
    };
    (to_output.shift <= 0).then_some(move |steps: i32| {
        let x = steps << 7;
        let gate = if to_gate.shift > 0 {
            let half = multiply(saturate(i64::from(x) << (to_gate.shift - 1)), to_gate);
            saturate(i64::from(half) * 2)
        } else {
            rounding_shift_right(multiply(x, to_gate), -to_gate.shift)
        };
        let gated = ((gate + (1 << 15)) >> 1) * multiply(x, to_output) / (1 << 15);
        rounding_shift_right(gated, -to_output.shift)
    })
}

/// `1 / sqrt(x)`, which is the largest output where `x` is not positive.
pub fn inverse_root(input: f32, output: f32) -> impl Fn(i32) -> i32 {
    const FRACTION_BITS: i32 = 20;
    let factor = 1.0 / f64::from(input.sqrt() * output);
    let multiplier = Multiplier::new(factor / f64::from(1 << FRACTION_BITS));
    move |steps| match steps {
        ..=0 => i32::MAX,
        _ => {
            let Multiplier { mantissa, shift } = fixed_point::inverse_root(steps);
            multiplier
                .round_twice(Multiplier { mantissa, shift: shift + FRACTION_BITS }.round_twice(1))
        }
    }
}

/// Divides by the length of `row`, into steps of 1/128.
pub fn unit_length(kind: ByteKind, row: impl Iterator<Item = i32>) -> impl Fn(i32) -> i32 {
    let inverse = fixed_point::inverse_root(row.map(|x| x * x).fold(0, i32::saturating_add));
    move |steps| match kind {
        ByteKind::Signed => Multiplier { shift: inverse.shift + 7, ..inverse }.round_twice(steps),
        ByteKind::Unsigned => inverse.round_twice(steps << 7),
    }
}

/// `(a - b)^2`.
pub fn squared_difference(scales: [f32; 2], output: f32) -> impl Fn(i32, i32) -> i32 {
    let (common, [left, right]) = to_common_scale(scales);
    let output = Multiplier::new(common * common / f64::from(output * (1 << 14) as f32));
    move |a, b| output.round_twice((left.round_twice(a << 7) - right.round_twice(b << 7)).pow(2))
}

/// The scale that two inputs are added in, and each one's factor to it.
pub fn to_common_scale(scales: [f32; 2]) -> (f64, [Multiplier; 2]) {
    let common = 2.0 * f64::from(scales[0].max(scales[1]));
    (common, scales.map(|scale| Multiplier::new(f64::from(scale) / common)))
}

/// The nearest integer, ties away from zero. Unlike `f32::round`, it needs no library call.
#[inline]
pub fn round_ties_away(value: f32) -> i32 {
    // A full half would carry the number just below one half up to one.
    (value + 0.5_f32.next_down().copysign(value)) as i32
}
