//! The kernel set for ARMv7 with NEON. See `tiles` for the safety contract.
//!
//! The target's baseline has no NEON and Rust's intrinsics for it are unstable, so each kernel is one
//! block of assembly. NEON takes denormal floats as zero, which changes no integer result.

#![allow(unsafe_op_in_unsafe_fn, reason = "the contract in `tiles` covers every operation")]

/// Assembles a file of this folder with the macros of `rounding.s`. It may change every vector
/// register and those that a call may change.
///
/// The compiler cannot tell how long assembler macros get, and so where its own constants are in
/// reach. The function around this must therefore hold nothing else, and never be inlined.
macro_rules! neon {
    ($file:literal, $($operands:tt)+) => {
        std::arch::asm!(
            ".fpu neon",
            include_str!("rounding.s"),
            include_str!($file),
            ".purgem round_twice\n.purgem round_even\n.purgem load_range\n.purgem to_bytes",
            $($operands)+
            out("d8") _, out("d9") _, out("d10") _, out("d11") _,
            out("d12") _, out("d13") _, out("d14") _, out("d15") _,
            clobber_abi("C"),
            options(nostack),
        )
    };
}

mod add;
mod loops;
mod tile;

use self::tile::{Dense, Depthwise, TILE_PIXELS};
use super::job::{ConvJob, Element, Unscaled};
use super::portable;
use super::set::{Kernel, KernelSet, Loops};
use super::tiles::{self, Tile};
use crate::quant::OutputRange;

tiles::kernels! {
    TILE_PIXELS;
    WIDE, wide: i16 = Dense;
    DEPTHWISE, depthwise: i16 = Depthwise;
    UNSCALED_DENSE, unscaled_dense: Unscaled = Dense;
    UNSCALED_DEPTHWISE, unscaled_depthwise: Unscaled = Depthwise;
    FLOAT_DENSE, float_dense: f32 = Dense;
    FLOAT_DEPTHWISE, float_depthwise: f32 = Depthwise;
}

static NEON: KernelSet = KernelSet {
    name: "neon",
    wide: WIDE,
    depthwise: DEPTHWISE,
    dot: None,
    unscaled_dense: UNSCALED_DENSE,
    unscaled_depthwise: UNSCALED_DEPTHWISE,
    float_dense: FLOAT_DENSE,
    float_depthwise: FLOAT_DEPTHWISE,
    floats: crate::floats::PORTABLE,
    loops: Loops {
        widen: loops::widen,
        add: add::add,
        multiply: add::multiply,
        max_into: loops::max_into,
        sum_into: loops::sum_into,
        // NEON cannot divide, and looks up only 32 bytes at a time, so the rest stay scalar.
        ..portable::LOOPS
    },
};

/// The sets that this CPU can run.
pub fn available() -> Option<&'static KernelSet> {
    const HWCAP_NEON: libc::c_ulong = 1 << 12;
    // SAFETY: `getauxval` takes any key, and only reads what the kernel gave the process.
    let capabilities = unsafe { libc::getauxval(libc::AT_HWCAP) };
    (capabilities & HWCAP_NEON != 0).then_some(&NEON)
}

/// What `load_range` reads. Outputs are counted from the least, so that narrowing to unsigned bytes
/// applies that bound.
fn range_words(range: OutputRange) -> [i32; 3] {
    [range.zero_point - range.min, range.max - range.min, range.min]
}
