//! Single instructions that stay in the order in which they are written.
//!
//! The compiler allocates their registers but moves no `asm!` past another, so plain Rust can spell
//! out a schedule for an in-order core. An `index` counts bytes.

use std::arch::aarch64::int32x4_t;
use std::arch::asm;

/// A vector register, whatever its lanes hold.
pub type Vector = int32x4_t;

/// Reads registers, or arrays of numbers, as others of the same size.
#[inline(always)]
pub unsafe fn cast<A: Copy, B: Copy>(value: A) -> B {
    const { assert!(size_of::<A>() == size_of::<B>()) };
    std::mem::transmute_copy(&value)
}

macro_rules! load {
    ($class:ident, $template:literal, $($operands:tt)+) => {{
        let loaded;
        asm!($template, lateout($class) loaded, $($operands)+,
            options(readonly, nostack, preserves_flags));
        loaded
    }};
}

macro_rules! update {
    ($target:expr, $template:literal, $($operands:tt)+) => {
        asm!($template, inout(vreg) *$target, $($operands)+,
            options(nomem, nostack, preserves_flags))
    };
}

/// The `N`th 64 bits from `base`.
#[inline(always)]
pub unsafe fn load_64<const N: usize>(base: *const u8) -> Vector {
    load!(vreg, "ldr {:d}, [{}, #{}]", in(reg) base, const 8 * N)
}

#[inline(always)]
pub unsafe fn load_64_at(base: *const u8, index: usize) -> Vector {
    load!(vreg, "ldr {:d}, [{}, {}]", in(reg) base, in(reg) index)
}

#[inline(always)]
pub unsafe fn load_128_at(base: *const u8, index: usize) -> Vector {
    load!(vreg, "ldr {:q}, [{}, {}]", in(reg) base, in(reg) index)
}

#[inline(always)]
pub unsafe fn load_32_at(base: *const u8, index: usize) -> Vector {
    load!(vreg, "ldr {:s}, [{}, {}]", in(reg) base, in(reg) index)
}

/// The low half of the `N`th vector from `base`.
#[inline(always)]
pub unsafe fn load_low<const N: usize>(base: *const u8) -> Vector {
    load!(vreg, "ldr {:d}, [{}, #{}]", in(reg) base, const 16 * N)
}

/// The high half of the `N`th vector from `base`, in a general register.
#[inline(always)]
pub unsafe fn load_high<const N: usize>(base: *const u8) -> u64 {
    load!(reg, "ldr {}, [{}, #{}]", in(reg) base, const 16 * N + 8)
}

/// The `N`th vector from `base`, and the next.
#[inline(always)]
pub unsafe fn load_pair<const N: usize>(base: *const u8) -> (Vector, Vector) {
    let (first, second);
    asm!("ldp {:q}, {:q}, [{}, #{}]", lateout(vreg) first, lateout(vreg) second, in(reg) base,
        const 16 * N, options(readonly, nostack, preserves_flags));
    (first, second)
}

/// Takes four bytes, and fills a vector with copies of each pair of them.
#[inline(always)]
pub unsafe fn load_repeated_pairs(place: &mut *const u8) -> (Vector, Vector) {
    let (first, second);
    // The instruction needs neighbouring registers.
    asm!("ld2r {{v30.8h, v31.8h}}, [{}], #4", inout(reg) *place, out("v30") first, out("v31") second,
        options(readonly, nostack, preserves_flags));
    (first, second)
}

#[inline(always)]
pub unsafe fn insert_high(vector: &mut Vector, high: u64) {
    update!(vector, "ins {:v}.d[1], {}", in(reg) high);
}

/// Asks for the cache line some way past the `N`th vector from `base`. Any address will do.
#[inline(always)]
pub unsafe fn prefetch<const N: usize>(base: *const u8) {
    asm!("prfm pldl1keep, [{}, #{}]", in(reg) base, const 16 * N + 448,
        options(readonly, nostack, preserves_flags));
}

/// Adds the products of the four low 16-bit lanes.
#[inline(always)]
pub unsafe fn smlal(sums: &mut Vector, a: Vector, b: Vector) {
    update!(sums, "smlal {:v}.4s, {:v}.4h, {:v}.4h", in(vreg) a, in(vreg) b);
}

/// The 16-bit products of the low and of the high signed bytes.
#[inline(always)]
pub unsafe fn smull_bytes(a: Vector, b: Vector) -> [Vector; 2] {
    let (low, high);
    asm!("smull {0:v}.8h, {2:v}.8b, {3:v}.8b", "smull2 {1:v}.8h, {2:v}.16b, {3:v}.16b",
        out(vreg) low, lateout(vreg) high, in(vreg) a, in(vreg) b,
        options(nomem, nostack, preserves_flags));
    [low, high]
}

/// Adds what [`smull_bytes`] gives.
#[inline(always)]
pub unsafe fn smlal_bytes(sums: &mut [Vector; 2], a: Vector, b: Vector) {
    update!(&mut sums[0], "smlal {:v}.8h, {:v}.8b, {:v}.8b", in(vreg) a, in(vreg) b);
    update!(&mut sums[1], "smlal2 {:v}.8h, {:v}.16b, {:v}.16b", in(vreg) a, in(vreg) b);
}

/// Adds two neighbouring 16-bit values to each lane.
#[inline(always)]
pub unsafe fn add_pairs(sums: &mut Vector, values: Vector) {
    update!(sums, "sadalp {:v}.4s, {:v}.8h", in(vreg) values);
}

/// Adds eight 16-bit weights times the input in lane `N / 2`.
#[inline(always)]
pub unsafe fn smlal_lane<const N: usize>(sums: &mut [Vector], weights: Vector, inputs: Vector) {
    update!(&mut sums[0], "smlal {:v}.4s, {:v}.4h, {:v}.h[{}]",
        in(vreg) weights, in(vreg_low16) inputs, const N / 2);
    update!(&mut sums[1], "smlal2 {:v}.4s, {:v}.8h, {:v}.h[{}]",
        in(vreg) weights, in(vreg_low16) inputs, const N / 2);
}

/// Adds each four weights times the four inputs in lane `N / 4`. Needs the dot-product extension.
#[inline(always)]
pub unsafe fn sdot_lane<const N: usize>(sums: &mut Vector, weights: Vector, inputs: Vector) {
    update!(sums, ".arch_extension dotprod\nsdot {:v}.4s, {:v}.16b, {:v}.4b[{}]",
        in(vreg) weights, in(vreg) inputs, const N / 4);
}

/// Adds four float weights times the input in lane `N / 4`.
#[inline(always)]
pub unsafe fn fmla_lane<const N: usize>(sums: &mut Vector, weights: Vector, inputs: Vector) {
    // Unlike the others, it sets flags: those of the floating-point status.
    asm!("fmla {:v}.4s, {:v}.4s, {:v}.s[{}]", inout(vreg) *sums,
        in(vreg) weights, in(vreg) inputs, const N / 4, options(nomem, nostack));
}

/// Adds four products of signed bytes to each lane. Needs the dot-product extension.
#[inline(always)]
pub unsafe fn sdot(sums: &mut Vector, a: Vector, b: Vector) {
    asm!(".arch_extension dotprod\nsdot {:v}.4s, {:v}.16b, {:v}.16b", inout(vreg) *sums,
        in(vreg) a, in(vreg) b, options(pure, nomem, nostack, preserves_flags));
}

/// Adds the products of each row of `a` with each row of `b`, for two rows of eight signed bytes. Needs
/// the 8-bit matrix extension.
#[inline(always)]
pub unsafe fn smmla(sums: &mut Vector, a: Vector, b: Vector) {
    asm!(".arch_extension i8mm\nsmmla {:v}.4s, {:v}.16b, {:v}.16b", inout(vreg) *sums,
        in(vreg) a, in(vreg) b, options(pure, nomem, nostack, preserves_flags));
}
