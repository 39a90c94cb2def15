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

use self::dense::Dense;
use self::depthwise::Depthwise;
use self::matrix::Matrix;
use self::pairwise::Pairwise;
use self::pipeline::{A53, A55, OUT_OF_ORDER};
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
    WIDE_A53, wide_a53: i16 = Dense<A53>;
    WIDE_A55, wide_a55: i16 = Dense<A55>;
    WIDE, wide: i16 = Dense<OUT_OF_ORDER>;
    DOT_A55, dot_a55: u8 = Dense<A55>;
    DOT, dot: u8 = Dense<OUT_OF_ORDER>;
    MATRIX, matrix: u8 = Matrix;
    UNSCALED_A53, unscaled_a53: Unscaled = Dense<A53>;
    UNSCALED_A55, unscaled_a55: Unscaled = Dense<A55>;
    UNSCALED, unscaled: Unscaled = Dense<OUT_OF_ORDER>;
    PAIRWISE, pairwise: u8 = Pairwise;
    FLOAT_DENSE_A53, float_dense_a53: f32 = Dense<A53>;
    FLOAT_DENSE_A55, float_dense_a55: f32 = Dense<A55>;
    FLOAT_DENSE, float_dense: f32 = Dense<OUT_OF_ORDER>;
    DEPTHWISE, depthwise: i16 = Depthwise;
    STACKED, stacked: u8 = Depthwise;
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

const fn bytes(dense: Kernel<u8>, depthwise: Option<Kernel<u8>>) -> Option<DotKernels> {
    Some(DotKernels { input_kind: ByteKind::Signed, dense, depthwise })
}

static NEON: KernelSet = PLAIN;
static NEON_A53: KernelSet = KernelSet {
    name: "neon-a53",
    wide: WIDE_A53,
    unscaled_dense: UNSCALED_A53,
    float_dense: FLOAT_DENSE_A53,
    ..PLAIN
};
static NEON_A72: KernelSet = KernelSet { name: "neon-a72", dot: bytes(PAIRWISE, None), ..PLAIN };
static DOTPROD: KernelSet =
    KernelSet { name: "neon-dotprod", dot: bytes(DOT, Some(STACKED)), ..PLAIN };
static DOTPROD_A55: KernelSet = KernelSet {
    name: "neon-dotprod-a55",
    wide: WIDE_A55,
    dot: bytes(DOT_A55, Some(STACKED)),
    unscaled_dense: UNSCALED_A55,
    float_dense: FLOAT_DENSE_A55,
    ..PLAIN
};
static I8MM: KernelSet =
    KernelSet { name: "neon-i8mm", dot: bytes(MATRIX, Some(STACKED)), ..PLAIN };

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
