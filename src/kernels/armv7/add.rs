//! Calls the addition of `add.s`.

use std::mem::offset_of;

use super::range_words;
use crate::kernels::add::{Add, AddRescale};
use crate::kernels::job::LANES;
use crate::kernels::portable;
use crate::quant::Multiplier;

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

/// [`portable::add`].
pub unsafe fn add(add: &Add, a: &[u8], b: &[u8], output: &mut [u8]) {
    let mut constants = Constants {
        addends: add.addends.map(|addend| {
            let sign_bits = i32::from_ne_bytes([addend.kind.sign_bit(); 4]);
            [sign_bits, addend.kind.min() - addend.zero_point]
        }),
        range: range_words(add.range),
        ..Constants::default()
    };
    let add_blocks = match add.rescale {
        AddRescale::FixedPoint { inputs, output, subtract } => {
            constants.a_factor = factor(inputs[0], Add::HEADROOM);
            constants.b_factor = factor(inputs[1], Add::HEADROOM);
            constants.b_sign = if subtract { -1 } else { 1 };
            constants.sum_factor = factor(output, 0);
            add_blocks::<false>
        }
        AddRescale::TiesToEven(factors) => {
            [constants.a_factor[0], constants.b_factor[0]] = bytemuck::cast(factors);
            add_blocks::<true>
        }
    };
    let blocks = a.len().min(b.len()).min(output.len()) / LANES;
    if blocks > 0 {
        add_blocks(&constants, a.as_ptr(), b.as_ptr(), output.as_mut_ptr(), blocks);
    }
    let done = blocks * LANES;
    portable::add(add, &a[done..], &b[done..], &mut output[done..]);
}

/// `multiplier`, for values that are first shifted left by `headroom`.
fn factor(Multiplier { mantissa, shift }: Multiplier, headroom: i32) -> [i32; 3] {
    [mantissa, shift.min(0), shift.max(0) + headroom]
}

#[inline(never)]
unsafe fn add_blocks<const FLOAT: bool>(
    constants: *const Constants,
    a: *const u8,
    b: *const u8,
    output: *mut u8,
    blocks: usize,
) {
    neon!(
        "add.s",
        float = const FLOAT as u8,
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
