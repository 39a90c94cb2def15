//! Kernel sets for x86-64.
//!
//! None uses `vpmaddubsw`, whose 16-bit sums saturate.

#![allow(unsafe_op_in_unsafe_fn, reason = "the contract in `lanes` covers every operation")]

/// Defines a set's entry points, compiled with its CPU features, and its [`super::set::Loops`].
macro_rules! entry_points {
    ($features:literal, $integers:ty, $($name:ident: $element:ty = $kernel:expr;)+) => {
        $(
            #[target_feature(enable = $features)]
            unsafe fn $name(job: &Job<$element>, output: &mut [<$element as Element>::Stored]) {
                $kernel(job, output);
            }
        )+

        const LOOPS: Loops = {
            #[target_feature(enable = $features)]
            fn widen(input: &[u8], kind: ByteKind, zero_point: i32, output: &mut [i16]) {
                portable::widen(input, kind, zero_point, output);
            }

            #[target_feature(enable = $features)]
            unsafe fn add(add: &Add, a: &[u8], b: &[u8], output: &mut [u8]) {
                lanes::add::<$integers>(add, a, b, output);
            }

            #[target_feature(enable = $features)]
            fn max_into(maxima: &mut [u8], input: &[u8], sign_bit: u8) {
                portable::max_into(maxima, input, sign_bit);
            }

            #[target_feature(enable = $features)]
            fn sum_into(sums: &mut [i32], input: &[u8], kind: ByteKind) {
                portable::sum_into(sums, input, kind);
            }

            #[target_feature(enable = $features)]
            fn quantize(input: &[f32], scale: f32, range: OutputRange, output: &mut [u8]) {
                portable::quantize(input, scale, range, output);
            }

            Loops { widen, add, max_into, sum_into, quantize }
        };
    };
}

mod avx2;
mod avx512;

use super::set::KernelSet;

/// The sets that this CPU can run, the fastest first.
pub fn available() -> Vec<&'static KernelSet> {
    let avx2 = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
    let avx512 = avx2
        && is_x86_feature_detected!("avx512f")
        && is_x86_feature_detected!("avx512bw")
        && is_x86_feature_detected!("avx512vl")
        && is_x86_feature_detected!("avx512vnni");
    [(avx512, &avx512::SET), (avx2, &avx2::SET)]
        .into_iter()
        .filter_map(|(present, set)| present.then_some(set))
        .collect()
}
