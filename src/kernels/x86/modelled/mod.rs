//! The AVX-512 set on a software model of its instructions, so that machines without them test it.
//! QEMU has no AVX-512.

/// Compiles the entry points for baseline x86-64, in place of the set's own features.
macro_rules! entry_points {
    ($features:literal, $($rest:tt)+) => { entry_points_with!("sse2", $($rest)+); };
}

#[allow(clippy::duplicate_mod, reason = "the same source, on other intrinsics")]
#[path = "../avx512.rs"]
mod avx512;
mod intrinsics;

use crate::kernels::KernelSet;

/// The depthwise kernel still loads its halves with AVX.
pub fn available() -> Option<&'static KernelSet> {
    is_x86_feature_detected!("avx").then_some(&avx512::SET)
}
