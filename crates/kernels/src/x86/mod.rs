//! Kernel sets for x86-64.
//!
//! None uses `vpmaddubsw`, whose 16-bit sums saturate.
//!
//! # Safety
//!
//! Every function in this folder needs the CPU features of its set, and most are inlined into an
//! entry point that enables them. A pointer must be valid for the elements that the function's comment
//! names. The kernels take a `ConvJob` that `Kernel::run` has checked, and stay within what it asserts.

#![allow(unsafe_op_in_unsafe_fn, reason = "the module's contract covers every operation")]
#![allow(clippy::needless_range_loop, reason = "fixed-size index loops unroll into registers")]

/// Defines a constant for each kernel, whose entry point is compiled with the CPU features.
macro_rules! kernels {
    ($features:literal, $($name:ident, $entry:ident: $element:ty = $packing:expr, $kernel:expr;)+) => {$(
        #[target_feature(enable = $features)]
        unsafe fn $entry(job: &ConvJob<$element>, output: &mut [<$element as Element>::Stored]) {
            $kernel(job, output);
        }

        const $name: Kernel<$element> = Kernel { packing: $packing, entry: $entry };
    )+};
}

/// A set's [`super::set::Loops`], compiled with its CPU features.
macro_rules! loops {
    ($features:literal, $integers:ty, $stack:path, $look_up:path) => {{
        use crate::add::{Add, Multiply};
        use crate::portable;
        use crate::quant::{ByteKind, OutputRange};
        use crate::requantize::Requantizer;
        use crate::x86::{elementwise, lanes};

        #[target_feature(enable = $features)]
        fn widen(input: &[u8], kind: ByteKind, zero_point: i32, output: &mut [i16]) {
            portable::widen(input, kind, zero_point, output);
        }

        #[target_feature(enable = $features)]
        unsafe fn add(add: &Add, a: &[u8], b: &[u8], output: &mut [u8]) {
            elementwise::add::<$integers>(add, a, b, output);
        }

        #[target_feature(enable = $features)]
        unsafe fn multiply(multiply: &Multiply, a: &[u8], b: &[u8], output: &mut [u8]) {
            elementwise::multiply::<$integers>(multiply, a, b, output);
        }

        #[target_feature(enable = $features)]
        unsafe fn requantize(
            sums: &[[i32; LANES]],
            finish: Requantizer,
            channels: &Channels,
            place: Destination<u8>,
        ) {
            let (before, sums, _) = sums.align_to::<$integers>();
            assert!(before.is_empty());
            lanes::requantize(sums, finish, channels, place);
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

        let (stack, look_up) = ($stack, $look_up);
        crate::set::Loops {
            widen,
            stack,
            add,
            multiply,
            look_up,
            requantize: Some(requantize),
            max_into,
            sum_into,
            quantize,
        }
    }};
}

mod avx2;
mod avx512;
mod avx_vnni;
mod bytes;
mod convolution;
mod elementwise;
mod lanes;
mod vectors;

use super::packing::Packing;
use super::set::KernelSet;

/// Weights for an instruction that takes `depth` inputs for each lane.
const fn dense_by(depth: usize) -> Packing {
    Packing::Dense { interleave: depth, step: depth }
}

const fn depthwise_by(taps: usize) -> Packing {
    Packing::Depthwise { interleave: taps }
}

/// The sets that this CPU can run, the likely fastest first.
pub fn available() -> Vec<&'static KernelSet> {
    let avx2 = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
    let avx_vnni = avx2 && is_x86_feature_detected!("avxvnni");
    let avx512 = avx2
        && is_x86_feature_detected!("avx512f")
        && is_x86_feature_detected!("avx512bw")
        && is_x86_feature_detected!("avx512vl")
        && is_x86_feature_detected!("avx512vnni");
    [(avx512, &avx512::SET), (avx_vnni, &avx_vnni::SET), (avx2, &avx2::SET)]
        .into_iter()
        .filter_map(|(present, set)| present.then_some(set))
        .collect()
}

/// Sets that exist only to be tested, if this CPU can run them.
#[cfg(test)]
pub fn stand_ins() -> Option<&'static KernelSet> {
    (!available().is_empty()).then_some(&avx_vnni::spelled_out::SET)
}
