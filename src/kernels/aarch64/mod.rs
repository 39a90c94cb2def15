//! Kernel sets for AArch64. See `tiles` for the safety contract.
//!
//! NEON is part of the target's baseline, so the compiler vectorizes the portable element-wise loops.

#![allow(unsafe_op_in_unsafe_fn, reason = "the contract in `tiles` covers every operation")]
#![allow(clippy::needless_range_loop, reason = "fixed-size index loops unroll into registers")]

mod add;
mod dense;
mod depthwise;
mod instructions;
mod pairwise;
mod pipeline;
mod sums;

use std::arch::is_aarch64_feature_detected;

use self::dense::Dense;
use self::depthwise::Depthwise;
use self::pairwise::Pairwise;
use self::pipeline::{A53, A55, OUT_OF_ORDER};
use super::job::{Element, Job};
use super::portable;
use super::set::{Kernel, KernelSet, Loops};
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
    PAIRWISE, pairwise: u8 = Pairwise;
    FLOAT_DENSE_A53, float_dense_a53: f32 = Dense<A53>;
    FLOAT_DENSE_A55, float_dense_a55: f32 = Dense<A55>;
    FLOAT_DENSE, float_dense: f32 = Dense<OUT_OF_ORDER>;
    DEPTHWISE, depthwise: i16 = Depthwise;
    FLOAT_DEPTHWISE, float_depthwise: f32 = Depthwise;
}

/// A set around its dense kernels.
const fn set(
    name: &'static str,
    wide: Kernel<i16>,
    dot: Option<(ByteKind, Kernel<u8>)>,
    float_dense: Kernel<f32>,
) -> KernelSet {
    let loops = Loops { add: add::add, ..portable::LOOPS };
    KernelSet {
        name,
        wide,
        dot,
        depthwise: DEPTHWISE,
        float_dense,
        float_depthwise: FLOAT_DEPTHWISE,
        loops,
    }
}

static NEON: KernelSet = set("neon", WIDE, None, FLOAT_DENSE);
static NEON_A53: KernelSet = set("neon-a53", WIDE_A53, None, FLOAT_DENSE_A53);
static NEON_A72: KernelSet = set("neon-a72", WIDE, Some((ByteKind::Signed, PAIRWISE)), FLOAT_DENSE);
static DOTPROD: KernelSet = set("neon-dotprod", WIDE, Some((ByteKind::Signed, DOT)), FLOAT_DENSE);
static DOTPROD_A55: KernelSet =
    set("neon-dotprod-a55", WIDE_A55, Some((ByteKind::Signed, DOT_A55)), FLOAT_DENSE_A55);

/// The part numbers of the Cortex-A53 and A55.
const IN_ORDER_PARTS: [&str; 2] = ["0xd03", "0xd05"];
/// Those of the Cortex-A57 and A72.
const PAIRWISE_PARTS: [&str; 2] = ["0xd07", "0xd08"];

/// The sets that this CPU can run, the fastest first.
pub fn available() -> Vec<&'static KernelSet> {
    let cpuinfo = std::fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    ranked(is_aarch64_feature_detected!("dotprod"), &cpuinfo)
}

fn ranked(has_dot_product: bool, cpuinfo: &str) -> Vec<&'static KernelSet> {
    let cores: Vec<_> = cpuinfo.lines().filter(|line| line.starts_with("CPU part")).collect();
    let count = |parts: [&str; 2]| {
        cores.iter().filter(|core| parts.iter().any(|part| core.ends_with(part))).count()
    };
    // Where there are big cores too, they do most of the work.
    let (with_dot_product, without) = if count(PAIRWISE_PARTS) > 0 {
        ([&DOTPROD, &DOTPROD_A55], [&NEON_A72, &NEON, &NEON_A53])
    } else if !cores.is_empty() && count(IN_ORDER_PARTS) == cores.len() {
        ([&DOTPROD_A55, &DOTPROD], [&NEON_A53, &NEON, &NEON_A72])
    } else {
        ([&DOTPROD, &DOTPROD_A55], [&NEON, &NEON_A53, &NEON_A72])
    };
    with_dot_product.into_iter().filter(|_| has_dot_product).chain(without).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_cores_decide_which_set_comes_first() {
        let names = |has_dot_product, parts: &[&str]| {
            let core = |part| format!("processor\t: 0\nCPU part\t: {part}\nCPU revision\t: 4\n");
            let cpuinfo: Vec<_> = parts.iter().map(core).collect();
            let sets = super::ranked(has_dot_product, &cpuinfo.join("\n"));
            sets.iter().map(|set| set.name).collect::<Vec<_>>()
        };
        assert_eq!(names(false, &["0xd03", "0xd03"]), ["neon-a53", "neon", "neon-a72"]);
        assert_eq!(names(false, &["0xd03", "0xd08"]), ["neon-a72", "neon", "neon-a53"]);
        assert_eq!(names(false, &["0xd03", "0xd09"]), ["neon", "neon-a53", "neon-a72"]);
        assert_eq!(names(true, &["0xd05", "0xd05"])[0], "neon-dotprod-a55");
        assert_eq!(names(true, &["0xd05", "0xd0b"])[0], "neon-dotprod");
        assert_eq!(names(true, &[])[0], "neon-dotprod");
    }
}
