//! Fixed-point addition and multiplication of bytes.

use super::lanes::{GROUP, Integers};
use crate::kernels::add::{Add, AddRescale, Addend, Estimate, Multiply};
use crate::kernels::job::LANES;
use crate::kernels::portable;
use crate::kernels::requantize::Channels;

type Group = [[u8; LANES]; GROUP];

/// The whole groups of `bytes`, and the rest.
#[inline(always)]
fn groups(bytes: &[u8]) -> (&[Group], &[u8]) {
    let groups: &[Group] = bytes.as_chunks().0.as_chunks().0;
    (groups, &bytes[size_of_val(groups)..])
}

#[inline(always)]
fn groups_mut(bytes: &mut [u8]) -> (&mut [Group], &mut [u8]) {
    let (groups, rest) = bytes.split_at_mut(size_of_val(groups(bytes).0));
    (groups.as_chunks_mut().0.as_chunks_mut().0, rest)
}

/// [`portable::add`], whose float form the compiler vectorizes well on its own.
#[inline(always)]
pub unsafe fn add<V: Integers>(add: &Add, a: &[u8], b: &[u8], output: &mut [u8]) {
    let Add { addends, rescale, range } = *add;
    let AddRescale::FixedPoint { inputs, output: multiplier, subtract } = rescale else {
        return portable::add(add, a, b, output);
    };
    let [for_a, for_b, for_sum] = [inputs[0], inputs[1], multiplier].map(Channels::uniform);
    let (headroom, sign) = (V::splat(1 << Add::HEADROOM), V::splat(if subtract { -1 } else { 1 }));
    let estimate = Estimate::new(add);
    let (a, b, output) = (groups(a), groups(b), groups_mut(output));
    for ((output, a), b) in output.0.iter_mut().zip(a.0).zip(b.0) {
        if let Some(estimate) = estimate
            && let Some(sums) = estimated::<V>(estimate, addends, a, b)
        {
            *output = V::to_bytes(sums, range);
            continue;
        }
        for ((output, a), b) in output.iter_mut().zip(a).zip(b) {
            let a = steps::<V>(a, addends[0]).mul(headroom).round_twice(&for_a);
            let b = steps::<V>(b, addends[1]).mul(headroom).round_twice(&for_b);
            *output = V::to_bytes([a.add(b.mul(sign)).round_twice(&for_sum); GROUP], range)[0];
        }
    }
    portable::add(add, a.1, b.1, output.1);
}

/// The output's steps, unless one of them is in doubt.
#[inline(always)]
unsafe fn estimated<V: Integers>(
    Estimate { factors, offset, shift, doubt }: Estimate,
    addends: [Addend; 2],
    a: &Group,
    b: &Group,
) -> Option<[V; GROUP]> {
    let mask = V::splat((1 << shift) - 1);
    let (mut sums, mut least_fraction) = ([mask; GROUP], mask);
    for index in 0..GROUP {
        let a = V::from_bytes(&a[index], addends[0].kind.sign_bit()).mul(V::splat(factors[0]));
        let b = V::from_bytes(&b[index], addends[1].kind.sign_bit()).mul(V::splat(factors[1]));
        let sum = a.add(b).add(V::splat(offset));
        least_fraction = least_fraction.min(sum.and(mask));
        sums[index] = sum.shift_right(V::splat(shift));
    }
    if least_fraction.any_less(V::splat(doubt)) { None } else { Some(sums) }
}

/// [`portable::multiply`].
#[inline(always)]
pub unsafe fn multiply<V: Integers>(multiply: &Multiply, a: &[u8], b: &[u8], output: &mut [u8]) {
    let Multiply { factors, multiplier, range } = *multiply;
    let channels = Channels::uniform(multiplier);
    let (a, b, output) = (groups(a), groups(b), groups_mut(output));
    for ((output, a), b) in output.0.iter_mut().zip(a.0).zip(b.0) {
        let mut products = [V::splat(0); GROUP];
        for index in 0..GROUP {
            let product = steps::<V>(&a[index], factors[0]).mul(steps(&b[index], factors[1]));
            products[index] = if multiplier.shift < 0 {
                product.round_below_half::<false>(&channels)
            } else {
                product.round_twice(&channels)
            };
        }
        *output = V::to_bytes(products, range);
    }
    portable::multiply(multiply, a.1, b.1, output.1);
}

/// Each byte's distance from the zero point.
#[inline(always)]
unsafe fn steps<V: Integers>(bytes: &[u8; LANES], Addend { kind, zero_point }: Addend) -> V {
    V::from_bytes(bytes, kind.sign_bit()).add(V::splat(kind.min() - zero_point))
}
