//! The sum or difference of two 8-bit tensors of one shape.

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
        let a = self.addends[0].kind.value(a) - self.addends[0].zero_point;
        let b = self.addends[1].kind.value(b) - self.addends[1].zero_point;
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
