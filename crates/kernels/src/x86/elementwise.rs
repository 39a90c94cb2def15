//! Fixed-point addition and multiplication of bytes.

use bytemuck::{cast, cast_ref};

use super::lanes::{GROUP, Integers};
use crate::add::{Add, AddRescale, Addend, Estimate, Multiply};
use crate::job::LANES;
use crate::portable;
use crate::requantize::Channels;

type Group = [[u8; LANES]; GROUP];

/// Computes `output` from `a` and `b`, a group at a time. A short last one is filled up with zeros.
#[inline(always)]
fn for_each_group(
    a: &[u8],
    b: &[u8],
    output: &mut [u8],
    compute: impl Fn(&Group, &Group) -> Group,
) {
    const BYTES: usize = size_of::<Group>();
    let (a, b, output) = (a.as_chunks::<BYTES>(), b.as_chunks(), output.as_chunks_mut::<BYTES>());
    let mut last = [[0; BYTES]; 3];
    let [last_a, last_b, last_output] = &mut last;
    last_a[..a.1.len()].copy_from_slice(a.1);
    last_b[..b.1.len()].copy_from_slice(b.1);
    let count = usize::from(!output.1.is_empty());
    let rest = (&[*last_a][..count], &[*last_b][..], std::slice::from_mut(last_output));
    for (a, b, output) in [(a.0, b.0, output.0), rest] {
        for ((output, a), b) in output.iter_mut().zip(a).zip(b) {
            *output = cast(compute(cast_ref(a), cast_ref(b)));
        }
    }
    output.1.copy_from_slice(&last_output[..output.1.len()]);
}

/// Tells the compiler that its caller is a rare path.
#[cold]
fn rarely() {}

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
    for_each_group(
        a,
        b,
        output,
        #[inline(always)]
        |a, b| {
            if let Some(estimate) = estimate
                && let Some(sums) = estimated::<V>(estimate, addends, a, b)
            {
                return V::to_bytes(sums, range);
            }
            rarely();
            let mut sums = [sign; GROUP];
            for index in 0..GROUP {
                let a = steps::<V>(&a[index], addends[0]).mul(headroom).round_twice(&for_a);
                let b = steps::<V>(&b[index], addends[1]).mul(headroom).round_twice(&for_b);
                sums[index] = a.add(b.mul(sign)).round_twice(&for_sum);
            }
            V::to_bytes(sums, range)
        },
    );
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
    for_each_group(
        a,
        b,
        output,
        #[inline(always)]
        |a, b| {
            let mut products = [V::splat(0); GROUP];
            for index in 0..GROUP {
                let product = steps::<V>(&a[index], factors[0]).mul(steps(&b[index], factors[1]));
                products[index] = if multiplier.shift < 0 {
                    product.round_below_half::<false>(&channels)
                } else {
                    product.round_twice(&channels)
                };
            }
            V::to_bytes(products, range)
        },
    );
}

/// Each byte's distance from the zero point.
#[inline(always)]
unsafe fn steps<V: Integers>(bytes: &[u8; LANES], Addend { kind, zero_point }: Addend) -> V {
    V::from_bytes(bytes, kind.sign_bit()).add(V::splat(kind.min() - zero_point))
}
