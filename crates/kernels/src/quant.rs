//! Quantization parameters and the fixed-point arithmetic that defines exact integer results.

use serde::{Deserialize, Serialize};

/// Maps a stored integer `q` to the real number `scale * (q - zero_point)`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quantization {
    pub scale: f32,
    pub zero_point: i32,
}

impl Quantization {
    /// Integers that stand for themselves.
    pub const IDENTITY: Self = Self { scale: 1.0, zero_point: 0 };
}

/// How the bytes of an 8-bit tensor are read. Kernels take both kinds as `u8`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ByteKind {
    Unsigned,
    Signed,
}

impl ByteKind {
    #[inline]
    pub fn min(self) -> i32 {
        -i32::from(self.sign_bit())
    }

    #[inline]
    pub fn max(self) -> i32 {
        self.min() + 255
    }

    /// The mask whose exclusive or turns a byte into its distance from [`Self::min`].
    #[inline]
    pub fn sign_bit(self) -> u8 {
        match self {
            Self::Unsigned => 0,
            Self::Signed => 0x80,
        }
    }

    /// The integer that `byte` holds.
    #[inline]
    pub fn value(self, byte: u8) -> i32 {
        i32::from(byte ^ self.sign_bit()) + self.min()
    }
}

/// A positive real factor as `mantissa * 2^(shift - 31)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Multiplier {
    /// Zero, or from 2^30 to 2^31 - 1.
    pub mantissa: i32,
    /// From -31 to 30.
    pub shift: i32,
}

impl Multiplier {
    /// Splits `real` as LiteRT does. A factor too small to matter, or not a number, becomes zero.
    pub fn new(real: f64) -> Self {
        const ZERO: Multiplier = Multiplier { mantissa: 0, shift: 0 };
        if !real.is_normal() || real < 0.0 {
            return ZERO;
        }
        let mut shift = (real.to_bits() >> 52) as i32 - 1022;
        let fraction = (real.to_bits() & ((1 << 52) - 1)) | (1 << 52);
        let mut mantissa = (fraction + (1 << 21)) >> 22;
        if mantissa == 1 << 31 {
            mantissa /= 2;
            shift += 1;
        }
        match shift {
            ..-31 => ZERO,
            31.. => Self { mantissa: i32::MAX, shift: 30 },
            _ => Self { mantissa: mantissa as i32, shift },
        }
    }

    /// Multiplies as the reference convolution does: a rounded product, then a rounded shift.
    #[inline]
    pub fn round_twice(self, value: i32) -> i32 {
        let product = doubling_high_multiply(value << self.shift.max(0), self.mantissa);
        rounding_shift_right(product, (-self.shift).max(0))
    }

    /// Multiplies a 64-bit sum as 16x8 models do: by the mantissa's upper half, with ties upward.
    #[inline]
    pub fn round_once(self, value: i64) -> i32 {
        let (mantissa, shift) =
            (self.mantissa.saturating_add(1 << 15) >> 16, (15 - self.shift).max(1));
        (value.wrapping_mul(mantissa.into()).wrapping_add(1 << (shift - 1)) >> shift) as i32
    }
}

/// `a * b / 2^31`, ties upward, saturating: ARM's `SQRDMULH`.
#[inline]
pub fn doubling_high_multiply(a: i32, b: i32) -> i32 {
    ((i64::from(a) * i64::from(b) + (1 << 30)) >> 31).min(i32::MAX.into()) as i32
}

/// `value / 2^shift`, ties away from zero, for a shift from 0 to 31.
#[inline]
pub fn rounding_shift_right(value: i32, shift: i32) -> i32 {
    let mask = ((1_u32 << shift) - 1) as i32;
    let threshold = (mask >> 1) + i32::from(value < 0);
    (value >> shift) + i32::from(value & mask > threshold)
}

/// The nearest integer, ties to even. It stops at 2^22, far outside any 8-bit range.
#[inline]
pub fn round_ties_even(value: f32) -> i32 {
    // Adding 1.5 * 2^23 leaves no bits for a fraction. Unlike `f32::round_ties_even`, this needs
    // no library call on baseline x86-64 and ARMv7, so loops over it vectorize.
    const SHIFTER: f32 = 12_582_912.0;
    const BOUND: f32 = 4_194_304.0;
    let bounded = if value > -BOUND { value } else { -BOUND };
    let bounded = if bounded < BOUND { bounded } else { BOUND };
    (bounded + SHIFTER).to_bits() as i32 - SHIFTER.to_bits() as i32
}

/// As `f32::clamp`, whose check of the bounds keeps a loop from vectorizing. NaN passes through.
#[inline(always)]
pub fn bounded(value: f32, [least, greatest]: [f32; 2]) -> f32 {
    let raised = if value < least { least } else { value };
    if raised > greatest { greatest } else { raised }
}

/// The last step of an integer operator: add the zero point, then clamp.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutputRange {
    pub zero_point: i32,
    /// The bounds lie within the output's type, and narrow it for a fused activation.
    pub min: i32,
    pub max: i32,
}

impl OutputRange {
    /// The whole range of `kind`.
    #[inline]
    pub fn full(kind: ByteKind, zero_point: i32) -> Self {
        Self { zero_point, min: kind.min(), max: kind.max() }
    }

    /// The stored integer for a result that is `steps` away from zero.
    #[inline]
    pub fn value(self, steps: i32) -> i32 {
        steps.max(self.min - self.zero_point).min(self.max - self.zero_point) + self.zero_point
    }

    /// As [`Self::value`], for an 8-bit output.
    #[inline]
    pub fn byte(self, steps: i32) -> u8 {
        self.value(steps) as u8
    }
}
