//! Kernel sets for AArch64. See `tiles` for the safety contract.
//!
//! NEON is part of the target's baseline, so the compiler vectorizes the other element-wise loops.

#![allow(unsafe_op_in_unsafe_fn, reason = "the contract in `tiles` covers every operation")]
#![allow(clippy::needless_range_loop, reason = "fixed-size index loops unroll into registers")]

mod dense;
mod depthwise;
mod elementwise;
mod instructions;
mod matrix;
mod pairwise;
mod pipeline;
mod sums;
mod vectors;

use std::arch::is_aarch64_feature_detected;

use self::dense::{InOrder, OutOfOrder};
use self::depthwise::{Depthwise, Stacked};
use self::matrix::Matrix;
use self::pairwise::Pairwise;
use self::pipeline::{A53, A55};
use super::floats::float_loops;
use super::job::{ConvJob, Element, Unscaled};
use super::portable;
use super::set::{DotKernels, Kernel, KernelSet, Loops};
use super::tiles::{self, Tile};
use crate::quant::ByteKind;

/// Pixels in a tile. Their sums take half of the registers.
const TILE_PIXELS: usize = 4;

tiles::kernels! {
    TILE_PIXELS;
    WIDE_A53, wide_a53: i16 = InOrder<A53>;
    WIDE_A55, wide_a55: i16 = InOrder<A55>;
    WIDE, wide: i16 = OutOfOrder;
    DOT_A55, dot_a55: u8 = InOrder<A55>;
    DOT, dot: u8 = OutOfOrder;
    MATRIX, matrix: u8 = Matrix;
    UNSCALED_A53, unscaled_a53: Unscaled = InOrder<A53>;
    UNSCALED_A55, unscaled_a55: Unscaled = InOrder<A55>;
    UNSCALED, unscaled: Unscaled = OutOfOrder;
    PAIRWISE, pairwise: u8 = Pairwise;
    FLOAT_DENSE_A53, float_dense_a53: f32 = InOrder<A53>;
    FLOAT_DENSE_A55, float_dense_a55: f32 = InOrder<A55>;
    FLOAT_DENSE, float_dense: f32 = OutOfOrder;
    DEPTHWISE, depthwise: i16 = Depthwise;
    STACKED_A55, stacked_a55: u8 = Stacked<false>;
    STACKED, stacked: u8 = Stacked<true>;
    UNSCALED_DEPTHWISE, unscaled_depthwise: Unscaled = Depthwise;
    FLOAT_DEPTHWISE, float_depthwise: f32 = Depthwise;
}

const PLAIN: KernelSet = KernelSet {
    name: "neon",
    wide: WIDE,
    depthwise: DEPTHWISE,
    dot: None,
    unscaled_dense: UNSCALED,
    unscaled_depthwise: UNSCALED_DEPTHWISE,
    float_dense: FLOAT_DENSE,
    float_depthwise: FLOAT_DEPTHWISE,
    floats: float_loops!(
        #[inline(never)]
        std::arch::aarch64::float32x4_t,
        2
    ),
    loops: Loops {
        stack: elementwise::stack,
        add: elementwise::add,
        multiply: elementwise::multiply,
        look_up: elementwise::look_up,
        requantize: Some(sums::requantize),
        ..portable::LOOPS
    },
};

const fn bytes(dense: Kernel<u8>, depthwise: Kernel<u8>) -> Option<DotKernels> {
    let input_kind = ByteKind::Signed;
    Some(DotKernels { input_kind, dense, depthwise: Some(depthwise), is_pairwise: false })
}

const PAIRS: Option<DotKernels> = Some(DotKernels {
    input_kind: ByteKind::Signed,
    dense: PAIRWISE,
    depthwise: None,
    is_pairwise: true,
});

static NEON: KernelSet = PLAIN;
static NEON_A53: KernelSet = KernelSet {
    name: "neon-a53",
    wide: WIDE_A53,
    dot: PAIRS,
    unscaled_dense: UNSCALED_A53,
    float_dense: FLOAT_DENSE_A53,
    ..PLAIN
};
static NEON_A72: KernelSet = KernelSet { name: "neon-a72", dot: PAIRS, ..PLAIN };
static DOTPROD: KernelSet = KernelSet { name: "neon-dotprod", dot: bytes(DOT, STACKED), ..PLAIN };
static DOTPROD_A55: KernelSet = KernelSet {
    name: "neon-dotprod-a55",
    wide: WIDE_A55,
    dot: bytes(DOT_A55, STACKED_A55),
    unscaled_dense: UNSCALED_A55,
    float_dense: FLOAT_DENSE_A55,
    ..PLAIN
};
static I8MM: KernelSet = KernelSet { name: "neon-i8mm", dot: bytes(MATRIX, STACKED), ..PLAIN };

/// The sets that this CPU can run, those with the newest instructions first.
pub fn available() -> Vec<&'static KernelSet> {
    let dot_product = is_aarch64_feature_detected!("dotprod");
    let matrix = dot_product && is_aarch64_feature_detected!("i8mm");
    [(matrix, &I8MM), (dot_product, &DOTPROD), (dot_product, &DOTPROD_A55)]
        .into_iter()
        .filter_map(|(present, set)| present.then_some(set))
        .chain([&NEON, &NEON_A53, &NEON_A72])
        .collect()
}
