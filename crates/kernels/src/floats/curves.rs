//! Activation functions and softmax, within a few units of a float's last place.
//!
//! Infinities and NaN give what the definitions do. The polynomials are minimax fits, and their
//! coefficients start with that of the highest power.

use std::f32::consts::LOG2_E;

use super::{Floats, MAX_WIDTH, covering, sums};
use crate::reference::gelu::{CUBIC_TERM, TANH_FACTOR};
use crate::reference::steps::LN_2;

/// A function of one float.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Curve {
    Exponential,
    Logistic,
    /// `x * logistic(x)`.
    Swish,
    HardSwish,
    Tanh,
    Erf,
    Gelu,
    /// GELU's approximation by tanh.
    TanhGelu,
}

/// Adding this rounds to a whole number, and leaves the exponent field of 2 to that power in the low bits.
const SHIFTER: f32 = 12_582_912.0 + 127.0;

#[inline(always)]
unsafe fn polynomial<V: Floats, const N: usize>(x: V, coefficients: [f32; N]) -> V {
    let mut sum = V::splat(coefficients[0]);
    for index in 1..N {
        sum = sum.mul_add(x, V::splat(coefficients[index]));
    }
    sum
}

/// e to the power of `sign * x`, as a factor near 1 and a count of octaves plus [`SHIFTER`].
#[inline(always)]
unsafe fn split_power<V: Floats>(x: V, sign: f32) -> (V, V) {
    let shifted = x.mul_add(V::splat(sign * LOG2_E), V::splat(SHIFTER));
    let octaves = shifted.sub(V::splat(SHIFTER));
    let rest = octaves.mul_add(V::splat(-sign * LN_2[0]), x);
    let rest = octaves.mul_add(V::splat(-sign * LN_2[1]), rest);
    let series = [
        sign * 8.290_294e-3,
        4.189_812e-2,
        sign * 0.166_676_37,
        0.499_991_48,
        sign * 0.999_999_7,
        1.0,
    ];
    (polynomial(rest, series), shifted)
}

#[inline(always)]
unsafe fn exponential<V: Floats>(x: V) -> V {
    let (factor, shifted) = split_power(x.within([-105.0, 89.0]), 1.0);
    // The octaves may lie outside the range of one float.
    let half = shifted.sub(V::splat(SHIFTER)).mul_add(V::splat(0.5), V::splat(SHIFTER));
    let rest = shifted.sub(half).add(V::splat(SHIFTER));
    factor.mul(half.low_bits_as_exponent()).mul(rest.low_bits_as_exponent())
}

/// `1 + e^-x`. The lower bound has 128 octaves, which make an infinity.
#[inline(always)]
unsafe fn inverse_logistic<V: Floats>(x: V) -> V {
    let (factor, shifted) = split_power(x.within([-88.8, 80.0]), -1.0);
    factor.mul_add(shifted.low_bits_as_exponent(), V::splat(1.0))
}

#[inline(always)]
unsafe fn tanh<V: Floats>(x: V) -> V {
    let x = x.within([-9.0, 9.0]);
    let square = x.mul(x);
    let above =
        polynomial(square, [1.394_553_6e-8, 2.102_733_6e-5, 3.520_756_7e-3, 0.134_021_61, 1.0]);
    let below =
        polynomial(square, [8.015_777e-7, 3.326_951_4e-4, 2.597_254_5e-2, 0.467_354_83, 1.0]);
    x.mul(above).div(below).within([-1.0, 1.0])
}

#[inline(always)]
unsafe fn erf<V: Floats>(x: V) -> V {
    #[allow(clippy::approx_constant, reason = "the fit is one bit away from 2 / sqrt(pi)")]
    const ABOVE: [f32; 6] =
        [1.986_686_1e-6, 2.845_659_3e-4, 3.883_537_1e-3, 5.310_232_2e-2, 0.193_550_14, 1.128_379_1];
    const BELOW: [f32; 6] =
        [3.741_918e-5, 1.185_610_1e-3, 1.520_764e-2, 0.115_352_01, 0.504_861_9, 1.0];
    // There the fit has just passed 1.
    let x = x.within([-4.2, 4.2]);
    let square = x.mul(x);
    x.mul(polynomial(square, ABOVE)).div(polynomial(square, BELOW)).within([-1.0, 1.0])
}

/// The normal distribution's tail is computed from its logarithm, so it does not cancel against 1.
#[inline(always)]
unsafe fn gelu<V: Floats>(x: V) -> V {
    const OCTAVES: [f32; 7] = [
        1.775_521_6e-5,
        -6.477_579_6e-4,
        7.724_044e-3,
        -5.292_673_8e-2,
        -0.459_082_72,
        -1.151_116_8,
        -1.0,
    ];
    #[allow(clippy::approx_constant, reason = "the fit is a few bits away from ln 2")]
    const POWER: [f32; 6] =
        [1.326_474_2e-3, 9.671_518e-3, 5.550_733_6e-2, 0.240_222_42, 0.693_147, 1.0];
    // The bound has -127 octaves, which make a zero.
    let octaves = polynomial(x.abs().at_most(V::splat(12.29)), OCTAVES);
    let shifted = octaves.add(V::splat(SHIFTER));
    let rest = octaves.sub(shifted.sub(V::splat(SHIFTER)));
    let tail = polynomial(rest, POWER).mul(shifted.low_bits_as_exponent());
    x.mul(x.choose(tail, V::splat(1.0).sub(tail)))
}

/// Writes `$result` of each vector `$x` of `$input` to `$output`, which is as long.
macro_rules! map {
    ($input:expr, $output:expr, |$x:ident| $result:expr) => {{
        let (input, output): (&[f32], &mut [f32]) = ($input, $output);
        let mut short = [[0.0; MAX_WIDTH]; 2];
        let (from, to, length) = if input.len() < V::WIDTH {
            short[0][..input.len()].copy_from_slice(input);
            (short[0].as_ptr(), short[1].as_mut_ptr(), V::WIDTH)
        } else {
            (input.as_ptr(), output.as_mut_ptr(), input.len())
        };
        // Several vectors at once hide each other's latency.
        let whole = length - length % (4 * V::WIDTH);
        for start in (0..whole).step_by(4 * V::WIDTH) {
            let mut vectors = from.add(start).cast::<[V; 4]>().read_unaligned();
            for index in 0..4 {
                let $x = vectors[index];
                vectors[index] = $result;
            }
            to.add(start).cast::<[V; 4]>().write_unaligned(vectors);
        }
        for start in (whole..length).step_by(V::WIDTH) {
            let start = start.min(length - V::WIDTH);
            let $x = V::load(from.add(start));
            $result.store(to.add(start));
        }
        if input.len() < V::WIDTH {
            output.copy_from_slice(&short[1][..input.len()]);
        }
    }};
}

/// The slices are equally long.
#[inline(always)]
pub unsafe fn apply<V: Floats>(curve: Curve, input: &[f32], output: &mut [f32]) {
    match curve {
        Curve::Exponential => map!(input, output, |x| exponential(x)),
        Curve::Logistic => map!(input, output, |x| V::splat(1.0).div(inverse_logistic(x))),
        Curve::Swish => map!(input, output, |x| x.div(inverse_logistic(x))),
        Curve::HardSwish => map!(input, output, |x| {
            x.mul(x.add(V::splat(3.0)).mul(V::splat(1.0 / 6.0)).within([0.0, 1.0]))
        }),
        Curve::Tanh => map!(input, output, |x| tanh(x)),
        Curve::Erf => map!(input, output, |x| erf(x)),
        Curve::Gelu => map!(input, output, |x| gelu(x)),
        Curve::TanhGelu => map!(input, output, |x| {
            let factor = polynomial(x.mul(x), [2.0 * TANH_FACTOR * CUBIC_TERM, 2.0 * TANH_FACTOR]);
            x.div(inverse_logistic(x.mul(factor)))
        }),
    }
}

/// The greatest number in `row`, and at least the least finite one.
#[inline(always)]
unsafe fn largest<V: Floats>(row: &[f32]) -> f32 {
    let mut lanes = [f32::MIN; MAX_WIDTH];
    if row.len() < V::WIDTH {
        lanes[..row.len()].copy_from_slice(row);
    } else {
        let mut most = V::splat(f32::MIN);
        for start in covering(row.len(), V::WIDTH) {
            most = most.at_least(V::load(row.as_ptr().add(start)));
        }
        most.store(lanes.as_mut_ptr());
    }
    let mut count = V::WIDTH;
    while count > 1 {
        count /= 2;
        for lane in 0..count {
            lanes[lane] = lanes[lane].at_least(lanes[lane + count]);
        }
    }
    lanes[0]
}

/// The softmax of `beta` times each row of `length` values. The slices are equally long.
#[inline(always)]
pub unsafe fn softmax<V: Floats>(length: usize, beta: f32, input: &[f32], output: &mut [f32]) {
    // Each pass takes several rows, so that none waits for the end of the pass before it.
    const ROWS: usize = 8;
    let group = length.saturating_mul(ROWS);
    for (input, output) in input.chunks(group).zip(output.chunks_mut(group)) {
        let mut each = [0.0; ROWS];
        for (most, row) in each.iter_mut().zip(input.chunks_exact(length)) {
            *most = largest::<V>(row);
        }
        let rows = input.chunks_exact(length).zip(output.chunks_exact_mut(length));
        for ((row, terms), most) in rows.zip(each) {
            map!(row, terms, |x| exponential(x.sub(V::splat(most)).mul(V::splat(beta))));
        }
        for (factor, terms) in each.iter_mut().zip(output.chunks_exact(length)) {
            *factor = sums::sum::<V>(terms).recip() as f32;
        }
        for (terms, factor) in output.chunks_exact_mut(length).zip(each) {
            let (whole, rest) = terms.split_at_mut(length - length % V::WIDTH);
            for vector in whole.chunks_exact_mut(V::WIDTH) {
                V::load(vector.as_ptr()).mul(V::splat(factor)).store(vector.as_mut_ptr());
            }
            rest.iter_mut().for_each(|term| *term *= factor);
        }
    }
}
