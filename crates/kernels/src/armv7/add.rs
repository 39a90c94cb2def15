//! Calls the addition and multiplication of `add.s`.

use std::mem::offset_of;

use super::range_words;
use crate::add::{Add, AddRescale, Addend, Multiply};
use crate::job::LANES;
use crate::portable;
use crate::quant::{Multiplier, OutputRange};

/// What the assembly reads, in this order. A factor is a float's bits, or what `round_twice` takes.
#[derive(Default)]
#[repr(C)]
struct Constants {
    /// For each input its sign bit in every byte, and what to add to a byte with that bit flipped.
    addends: [[i32; 2]; 2],
    a_factor: [i32; 3],
    b_factor: [i32; 3],
    b_sign: i32,
    sum_factor: [i32; 3],
    range: [i32; 3],
}

impl Constants {
    fn new(inputs: [Addend; 2], range: OutputRange) -> Self {
        let addends = inputs.map(|input| {
            let sign_bits = i32::from_ne_bytes([input.kind.sign_bit(); 4]);
            [sign_bits, input.kind.min() - input.zero_point]
        });
        Self { addends, range: range_words(range), ..Self::default() }
    }
}

/// What the assembly does.
const FIXED_POINT_SUM: u8 = 0;
const FLOAT_SUM: u8 = 1;
const PRODUCT: u8 = 2;

/// [`portable::multiply`].
pub unsafe fn multiply(multiply: &Multiply, a: &[u8], b: &[u8], output: &mut [u8]) {
    let sum_factor = factor(multiply.multiplier, 0);
    let constants = Constants { sum_factor, ..Constants::new(multiply.factors, multiply.range) };
    let done = whole_blocks::<PRODUCT>(&constants, a, b, output);
    portable::multiply(multiply, &a[done..], &b[done..], &mut output[done..]);
}

/// [`portable::add`].
pub unsafe fn add(add: &Add, a: &[u8], b: &[u8], output: &mut [u8]) {
    let mut constants = Constants::new(add.addends, add.range);
    let done = match add.rescale {
        AddRescale::FixedPoint { inputs, output: multiplier, subtract } => {
            constants.a_factor = factor(inputs[0], Add::HEADROOM);
            constants.b_factor = factor(inputs[1], Add::HEADROOM);
            constants.b_sign = if subtract { -1 } else { 1 };
            constants.sum_factor = factor(multiplier, 0);
            whole_blocks::<FIXED_POINT_SUM>(&constants, a, b, output)
        }
        AddRescale::TiesToEven(factors) => {
            [constants.a_factor[0], constants.b_factor[0]] = bytemuck::cast(factors);
            whole_blocks::<FLOAT_SUM>(&constants, a, b, output)
        }
    };
    portable::add(add, &a[done..], &b[done..], &mut output[done..]);
}

/// Gives the count of bytes done.
unsafe fn whole_blocks<const OPERATION: u8>(
    constants: &Constants,
    a: &[u8],
    b: &[u8],
    output: &mut [u8],
) -> usize {
    let blocks = a.len().min(b.len()).min(output.len()) / LANES;
    if blocks > 0 {
        combine_blocks::<OPERATION>(constants, a.as_ptr(), b.as_ptr(), output.as_mut_ptr(), blocks);
    }
    blocks * LANES
}

/// `multiplier`, for values that are first shifted left by `headroom`.
fn factor(Multiplier { mantissa, shift }: Multiplier, headroom: i32) -> [i32; 3] {
    [mantissa, shift.min(0), shift.max(0) + headroom]
}

#[inline(never)]
unsafe fn combine_blocks<const OPERATION: u8>(
    constants: *const Constants,
    a: *const u8,
    b: *const u8,
    output: *mut u8,
    blocks: usize,
) {
    neon!(
        "add.s",
        float = const (OPERATION == FLOAT_SUM) as u8,
        product = const (OPERATION == PRODUCT) as u8,
        sum_factor = const offset_of!(Constants, sum_factor),
        a_factor = const offset_of!(Constants, a_factor),
        b_factor = const offset_of!(Constants, b_factor),
        range = const offset_of!(Constants, range),
        in("r0") constants,
        inout("r4") a => _,
        inout("r5") b => _,
        inout("r8") blocks => _,
        inout("r10") output => _,
    );
}
