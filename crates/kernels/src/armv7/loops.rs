//! The element-wise loops of `portable` that staging and pooling use.

use crate::job::LANES;
use crate::portable;
use crate::quant::ByteKind;

/// Runs the instructions on each whole block of `$input`, and gives the count of bytes done.
///
/// They find the block in q0 with `$sign_bit` flipped, and `$constant` in the 16-bit lanes of q2. They
/// move r1 through `$output`, and may change q1 and q8 to q11.
macro_rules! for_each_block {
    ($input:ident, $output:ident, $sign_bit:expr, $constant:expr, $($instruction:literal),+) => {{
        let blocks = $input.len().min($output.len()) / LANES;
        if blocks > 0 {
            std::arch::asm!(
                ".fpu neon",
                "vdup.8 q3, r3",
                "vdup.16 q2, r12",
                "2:",
                "vld1.8 {{q0}}, [r0]!",
                "subs r2, r2, #1",
                "veor q0, q0, q3",
                $($instruction,)+
                "bne 2b",
                in("r0") $input.as_ptr(),
                in("r1") $output.as_mut_ptr(),
                in("r2") blocks,
                in("r3") u32::from($sign_bit),
                in("r12") $constant,
                clobber_abi("C"),
                options(nostack),
            );
        }
        blocks * LANES
    }};
}

pub unsafe fn widen(input: &[u8], kind: ByteKind, zero_point: i32, output: &mut [i16]) {
    let done = for_each_block!(
        input,
        output,
        kind.sign_bit(),
        kind.min() - zero_point,
        "vaddw.u8 q8, q2, d0",
        "vaddw.u8 q9, q2, d1",
        "vst1.16 {{q8, q9}}, [r1]!"
    );
    portable::widen(&input[done..], kind, zero_point, &mut output[done..]);
}

pub unsafe fn max_into(maxima: &mut [u8], input: &[u8], sign_bit: u8) {
    let done = for_each_block!(
        input,
        maxima,
        sign_bit,
        0,
        "vld1.8 {{q1}}, [r1]",
        "vmax.u8 q0, q0, q1",
        "vst1.8 {{q0}}, [r1]!"
    );
    portable::max_into(&mut maxima[done..], &input[done..], sign_bit);
}

pub unsafe fn sum_into(sums: &mut [i32], input: &[u8], kind: ByteKind) {
    let done = for_each_block!(
        input,
        sums,
        kind.sign_bit(),
        kind.min(),
        "vldm r1, {{q8-q11}}",
        "vaddw.u8 q1, q2, d1",
        "vaddw.u8 q0, q2, d0",
        "vaddw.s16 q10, q10, d2",
        "vaddw.s16 q11, q11, d3",
        "vaddw.s16 q8, q8, d0",
        "vaddw.s16 q9, q9, d1",
        "vstm r1!, {{q8-q11}}"
    );
    portable::sum_into(&mut sums[done..], &input[done..], kind);
}
