//! Fixed-point addition.

use std::arch::aarch64::*;

use super::instructions::cast;
use super::sums::{Factor, Sums, to_bytes};
use crate::kernels::add::{Add, AddRescale, Addend};
use crate::kernels::job::LANES;
use crate::kernels::portable;

/// [`portable::add`], whose float form the compiler vectorizes well on its own.
pub unsafe fn add(add: &Add, a: &[u8], b: &[u8], output: &mut [u8]) {
    let Add { addends, rescale, range } = *add;
    let AddRescale::FixedPoint { inputs, output: multiplier, subtract } = rescale else {
        return portable::add(add, a, b, output);
    };
    let for_a = Factor::new(inputs[0], Add::HEADROOM);
    let for_b = Factor::new(inputs[1], Add::HEADROOM);
    let for_sum = Factor::new(multiplier, 0);
    let sign = vdupq_n_s32(if subtract { -1 } else { 1 });
    let (a, b, output) = (a.as_chunks(), b.as_chunks(), output.as_chunks_mut::<LANES>());
    for ((output, a), b) in output.0.iter_mut().zip(a.0).zip(b.0) {
        let (mut sums, b) = (steps(a, addends[0]), steps(b, addends[1]));
        for (a, b) in sums.iter_mut().zip(b) {
            *a = for_sum.round_twice(vmlaq_s32(for_a.round_twice(*a), for_b.round_twice(b), sign));
        }
        *output = cast(to_bytes(sums, range));
    }
    portable::add(add, a.1, b.1, output.1);
}

/// Each byte's distance from the zero point.
#[inline(always)]
unsafe fn steps(bytes: &[u8; LANES], Addend { kind, zero_point }: Addend) -> Sums {
    let bytes = veorq_u8(cast(*bytes), vdupq_n_u8(kind.sign_bit()));
    let zero = vdupq_n_s16((zero_point - kind.min()) as i16);
    let (low, high): (int16x8_t, int16x8_t) =
        (cast(vmovl_u8(vget_low_u8(bytes))), cast(vmovl_high_u8(bytes)));
    [
        vsubl_s16(vget_low_s16(low), vget_low_s16(zero)),
        vsubl_high_s16(low, zero),
        vsubl_s16(vget_low_s16(high), vget_low_s16(zero)),
        vsubl_high_s16(high, zero),
    ]
}
