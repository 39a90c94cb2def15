//! The sum, difference or product of two 8-bit tensors of one shape.

use crate::quant::{ByteKind, Multiplier, OutputRange, round_ties_even};

/// An 8-bit addition.
#[derive(Clone, Copy, Debug)]
pub struct Add {
    pub addends: [Addend; 2],
    pub rescale: AddRescale,
    pub range: OutputRange,
}

/// How one input's bytes are read.
#[derive(Clone, Copy, Debug)]
pub struct Addend {
    pub kind: ByteKind,
    pub zero_point: i32,
}

impl Addend {
    /// The byte's distance from the zero point.
    #[inline(always)]
    fn steps(self, byte: u8) -> i32 {
        self.kind.value(byte) - self.zero_point
    }
}

/// How the inputs reach the output's scale.
#[derive(Clone, Copy, Debug)]
pub enum AddRescale {
    /// TFLite: each input is shifted left by [`Add::HEADROOM`] and multiplied, the second is negated
    /// if `subtract`, and the sum is multiplied by `output`. All three multiplications round twice.
    FixedPoint { inputs: [Multiplier; 2], output: Multiplier, subtract: bool },
    /// ONNX: each input times its `f32` factor, and the sum rounded with ties to even.
    TiesToEven([f32; 2]),
}

impl Add {
    /// Bits of fraction that a fixed-point addition carries.
    pub const HEADROOM: i32 = 20;

    /// The output byte for two input bytes.
    #[inline(always)]
    pub fn byte(&self, a: u8, b: u8) -> u8 {
        let (a, b) = (self.addends[0].steps(a), self.addends[1].steps(b));
        self.range.byte(match self.rescale {
            AddRescale::FixedPoint { inputs, output, subtract } => {
                let a = inputs[0].round_twice(a << Self::HEADROOM);
                let b = inputs[1].round_twice(b << Self::HEADROOM);
                output.round_twice(if subtract { a.wrapping_sub(b) } else { a.wrapping_add(b) })
            }
            AddRescale::TiesToEven(factors) => {
                round_ties_even(a as f32 * factors[0] + b as f32 * factors[1])
            }
        })
    }
}

/// TFLite's 8-bit multiplication.
#[derive(Clone, Copy, Debug)]
pub struct Multiply {
    pub factors: [Addend; 2],
    /// From the product of the inputs' steps to the output's steps. It rounds twice.
    pub multiplier: Multiplier,
    pub range: OutputRange,
}

impl Multiply {
    /// The output byte for two input bytes.
    #[inline(always)]
    pub fn byte(&self, a: u8, b: u8) -> u8 {
        let product = self.factors[0].steps(a) * self.factors[1].steps(b);
        self.range.byte(self.multiplier.round_twice(product))
    }
}

/// A fixed-point addition without its inner roundings: `(a * factors[0] + b * factors[1] + offset)
/// >> shift`, for bytes whose sign bit is flipped.
///
/// That is the exact result unless the bits that are shifted out are less than `doubt`, which about
/// one pair of bytes in 8,000 is. A kernel computes those the long way.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[derive(Clone, Copy, Debug)]
pub(super) struct Estimate {
    pub factors: [i32; 2],
    pub offset: i32,
    pub shift: i32,
    pub doubt: i32,
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
impl Estimate {
    /// `None` for scales so unusual that an estimate would settle little.
    pub fn new(add: &Add) -> Option<Self> {
        let AddRescale::FixedPoint { inputs, output, subtract } = add.rescale else { return None };
        let real = |multiplier: Multiplier| {
            f64::from(multiplier.mantissa) / (1_u64 << (31 - multiplier.shift)) as f64
        };
        let [a, b] = inputs.map(|input| real(input) * real(output) * f64::from(1 << Add::HEADROOM));
        // Steps go up to 255, and the total must fit 31 bits.
        let shift = 30 - ((255.0 * (a + b)) as u64).saturating_add(2).ilog2() as i32;
        if shift < 16 || output.shift >= 0 || inputs.iter().any(|input| input.shift > 0) {
            return None;
        }
        let one = f64::from(1 << shift);
        let exact = [a * one, if subtract { -b * one } else { b * one }];
        let factors = exact.map(|factor| factor.round() as i32);
        // Each input's rescaling is off by at most one unit of the sum, and so is the first of the
        // output's two roundings. Rounding our factors adds its error once for each step.
        let rounded_off = |side: usize| (exact[side] - f64::from(factors[side])).abs();
        let error = 3.0 * real(output) * one + 255.0 * (rounded_off(0) + rounded_off(1)) + 2.0;
        if error * 256.0 > one {
            return None;
        }
        let zero = |side: usize| add.addends[side].zero_point - add.addends[side].kind.min();
        let offset = (1 << (shift - 1)) + error as i32;
        let offset = offset - factors[0] * zero(0) - factors[1] * zero(1);
        Some(Self { factors, offset, shift, doubt: 2 * error as i32 + 1 })
    }
}
