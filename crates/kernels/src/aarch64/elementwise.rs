//! Fixed-point addition and multiplication, and loops that move bytes.

use std::arch::aarch64::*;

use super::instructions::cast;
use super::sums::{Factor, Sums, to_bytes};
use crate::add::{Add, AddRescale, Addend, Estimate, Multiply};
use crate::job::LANES;
use crate::packing::STACK;
use crate::portable;
use crate::set::Stack;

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
    let estimate = Estimate::new(add);
    let (a, b, output) = (a.as_chunks(), b.as_chunks(), output.as_chunks_mut::<LANES>());
    for ((output, a), b) in output.0.iter_mut().zip(a.0).zip(b.0) {
        if let Some(sums) = estimate.and_then(|estimate| estimated(estimate, addends, a, b)) {
            *output = cast(to_bytes(sums, range));
            continue;
        }
        let (mut sums, b) = (steps(a, addends[0]), steps(b, addends[1]));
        for (a, b) in sums.iter_mut().zip(b) {
            *a = for_sum.round_twice(vmlaq_s32(for_a.round_twice(*a), for_b.round_twice(b), sign));
        }
        *output = cast(to_bytes(sums, range));
    }
    portable::add(add, a.1, b.1, output.1);
}

/// The output's steps, unless one of them is in doubt.
#[inline(always)]
unsafe fn estimated(
    Estimate { factors, offset, shift, doubt }: Estimate,
    addends: [Addend; 2],
    a: &[u8; LANES],
    b: &[u8; LANES],
) -> Option<Sums> {
    let [a, b] = [(a, addends[0].kind), (b, addends[1].kind)]
        .map(|(bytes, kind)| steps(bytes, Addend { kind, zero_point: kind.min() }));
    let sums: Sums = std::array::from_fn(|column| {
        vmlaq_n_s32(vmlaq_n_s32(vdupq_n_s32(offset), a[column], factors[0]), b[column], factors[1])
    });
    let [a, b, c, d] = sums.map(|sum| vandq_s32(sum, vdupq_n_s32((1 << shift) - 1)));
    (vminvq_s32(vminq_s32(vminq_s32(a, b), vminq_s32(c, d))) >= doubt)
        .then(|| sums.map(|sum| vshlq_s32(sum, vdupq_n_s32(-shift))))
}

/// [`portable::multiply`].
pub unsafe fn multiply(multiply: &Multiply, a: &[u8], b: &[u8], output: &mut [u8]) {
    let Multiply { factors, multiplier, range } = *multiply;
    let factor = Factor::new(multiplier, 0);
    let (a, b, output) = (a.as_chunks(), b.as_chunks(), output.as_chunks_mut::<LANES>());
    for ((output, a), b) in output.0.iter_mut().zip(a.0).zip(b.0) {
        let ([a, c], [b, d]) = (narrow_steps(a, factors[0]), narrow_steps(b, factors[1]));
        let products = [
            factor.round_twice(vmull_s16(vget_low_s16(a), vget_low_s16(b))),
            factor.round_twice(vmull_high_s16(a, b)),
            factor.round_twice(vmull_s16(vget_low_s16(c), vget_low_s16(d))),
            factor.round_twice(vmull_high_s16(c, d)),
        ];
        *output = cast(to_bytes(products, range));
    }
    portable::multiply(multiply, a.1, b.1, output.1);
}

/// [`portable::look_up`]. An instruction looks up a quarter of the table, and skips other indices.
pub unsafe fn look_up(table: &[u8; 256], input: &[u8], output: &mut [u8]) {
    let quarters: [uint8x16x4_t; 4] = cast(*table);
    let (input, output) = (input.as_chunks::<LANES>(), output.as_chunks_mut::<LANES>());
    for (output, input) in output.0.iter_mut().zip(input.0) {
        let index = |quarter: u8| veorq_u8(cast(*input), vdupq_n_u8(quarter << 6));
        let mut entries = vqtbl4q_u8(quarters[0], index(0));
        for quarter in 1..4 {
            entries = vqtbx4q_u8(entries, quarters[usize::from(quarter)], index(quarter));
        }
        *output = cast(entries);
    }
    portable::look_up(table, input.1, output.1);
}

/// [`portable::stack`].
pub unsafe fn stack(stack: &Stack, output: &mut [[u8; STACK]]) {
    let Some(last) = output.len().checked_sub(LANES) else { return portable::stack(stack, output) };
    let Stack { rows, keep, flip } = *stack;
    let (length, output) = (output.len(), output.as_mut_ptr());
    let load = |start: usize| rows.map(|row| vld1q_u8(row.as_ptr().add(start)));
    let store =
        |start: usize, rows: [uint8x16_t; STACK]| vst4q_u8(output.add(start).cast(), cast(rows));
    let mut done = 0;
    if keep == [u8::MAX; STACK] && flip == [0; STACK] {
        while done <= last {
            store(done, load(done));
            done += LANES;
        }
    }
    while done < length {
        let start = done.min(last);
        let mut rows = load(start);
        for level in 0..STACK {
            let kept = vandq_u8(rows[level], vdupq_n_u8(keep[level]));
            rows[level] = veorq_u8(kept, vdupq_n_u8(flip[level]));
        }
        store(start, rows);
        done += LANES;
    }
}

/// Each byte's distance from the zero point.
#[inline(always)]
unsafe fn narrow_steps(bytes: &[u8; LANES], Addend { kind, zero_point }: Addend) -> [int16x8_t; 2] {
    let bytes = veorq_u8(cast(*bytes), vdupq_n_u8(kind.sign_bit()));
    let origin = vdupq_n_u16((kind.min() - zero_point) as u16);
    cast([vaddw_u8(origin, vget_low_u8(bytes)), vaddw_high_u8(origin, bytes)])
}

#[inline(always)]
unsafe fn steps(bytes: &[u8; LANES], addend: Addend) -> Sums {
    let [low, high] = narrow_steps(bytes, addend);
    [
        vmovl_s16(vget_low_s16(low)),
        vmovl_high_s16(low),
        vmovl_s16(vget_low_s16(high)),
        vmovl_high_s16(high),
    ]
}
