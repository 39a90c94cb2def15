//! The resize passes with ARMv7's NEON, in assembly, since its intrinsics are unstable.

use std::arch::asm;

use super::strips::{Block, LANES, Strips, Vector, horizontal};
use super::{Filter, HALF, Passes, Rows, WEIGHT_BITS};

pub fn passes() -> Option<Passes> {
    crate::armv7::available().map(|_| Passes {
        horizontal: |source, channels, filter| horizontal(Neon, source, channels, filter),
        vertical: |source, filter| Neon.vertical(source, filter),
    })
}

/// Made only when the CPU has NEON.
#[derive(Clone, Copy)]
struct Neon;

impl Neon {
    fn vertical(self, source: Rows, filter: &Filter) -> Vec<u8> {
        let Some(last) = source.length.checked_sub(LANES) else {
            return super::vertical(source, filter);
        };
        let mut results = vec![0; filter.taps().len() * source.length];
        for ((first, weights), row) in filter.taps().zip(results.chunks_exact_mut(source.length)) {
            let bytes = &source.bytes[first * source.stride..];
            // The last vector overlaps the one before it.
            for start in (0..source.length).step_by(LANES).map(|start| start.min(last)) {
                self.weigh(&bytes[start..], source.stride, weights, &mut row[start..]);
            }
        }
        results
    }

    /// Writes the weighted sum of vectors that start `stride` bytes apart to the start of `result`.
    #[inline]
    fn weigh(self, bytes: &[u8], stride: usize, weights: &[i32], result: &mut [u8]) {
        let last = weights.len().checked_sub(1).and_then(|steps| steps.checked_mul(stride));
        assert!(last.is_some_and(|last| bytes[last..].len() >= LANES) && result.len() >= LANES);
        // SAFETY: `self` shows that the CPU has NEON. There is a weight, and the last vector read
        // and the one written were found in bounds above.
        unsafe {
            asm!(
                ".fpu neon",
                "vmov.i32 q8, #{half}",
                "vmov.i32 q9, #{half}",
                "vmov.i32 q10, #{half}",
                "vmov.i32 q11, #{half}",
                "2:",
                "vld1.8 {{q0}}, [r0], r1",
                "vld1.32 {{d2[0]}}, [r2]!",
                "subs r3, r3, #1",
                "vmovl.u8 q2, d0",
                "vmovl.u8 q3, d1",
                "vmovl.u16 q12, d4",
                "vmovl.u16 q13, d5",
                "vmovl.u16 q14, d6",
                "vmovl.u16 q15, d7",
                "vmla.i32 q8, q12, d2[0]",
                "vmla.i32 q9, q13, d2[0]",
                "vmla.i32 q10, q14, d2[0]",
                "vmla.i32 q11, q15, d2[0]",
                "bne 2b",
                "vshrn.i32 d4, q8, #16",
                "vshrn.i32 d5, q9, #16",
                "vshrn.i32 d6, q10, #16",
                "vshrn.i32 d7, q11, #16",
                "vqshrun.s16 d0, q2, #{rest}",
                "vqshrun.s16 d1, q3, #{rest}",
                "vst1.8 {{q0}}, [r12]",
                half = const HALF,
                rest = const WEIGHT_BITS - 16,
                in("r0") bytes.as_ptr(),
                in("r1") stride,
                in("r2") weights.as_ptr(),
                in("r3") weights.len(),
                in("r12") result.as_mut_ptr(),
                clobber_abi("C"),
                options(nostack),
            );
        }
    }
}

/// Interleaves the bytes of each pair of vector registers.
macro_rules! zip {
    ($($a:literal $b:literal),+) => { concat!($("vzip.8 q", $a, ", q", $b, "\n"),+) };
}

/// Loads or stores all vector registers. Unlike `vldm`, this needs no alignment.
macro_rules! each_pair {
    ($instruction:literal, $address:literal) => {
        each_pair!($instruction, $address, 0 1, 2 3, 4 5, 6 7, 8 9, 10 11, 12 13, 14 15)
    };
    ($instruction:literal, $address:literal, $($a:literal $b:literal),+) => {
        concat!($($instruction, " {{q", $a, ", q", $b, "}}, [", $address, "]!\n"),+)
    };
}

impl Strips for Neon {
    /// Each round trades one bit of a byte's row for one of its column.
    #[inline]
    fn transpose(self, mut block: Block) -> Block {
        // SAFETY: `self` shows that the CPU has NEON, and the 256 bytes in use are the block's.
        unsafe {
            asm!(
                ".fpu neon",
                each_pair!("vld1.8", "r0"),
                zip!(0 8, 1 9, 2 10, 3 11, 4 12, 5 13, 6 14, 7 15),
                zip!(0 4, 1 5, 2 6, 3 7, 8 12, 9 13, 10 14, 11 15),
                zip!(0 2, 1 3, 4 6, 5 7, 8 10, 9 11, 12 14, 13 15),
                zip!(0 1, 2 3, 4 5, 6 7, 8 9, 10 11, 12 13, 14 15),
                each_pair!("vst1.8", "r1"),
                in("r0") &raw mut block,
                in("r1") &raw mut block,
                out("d8") _, out("d9") _, out("d10") _, out("d11") _,
                out("d12") _, out("d13") _, out("d14") _, out("d15") _,
                clobber_abi("C"),
                options(nostack),
            );
        }
        block
    }

    #[inline]
    fn filter_columns<const CHANNELS: usize>(
        self,
        columns: &[Vector],
        filter: &Filter,
        results: &mut [Vector],
    ) {
        for ((first, weights), pixel) in filter.taps().zip(results.as_chunks_mut::<CHANNELS>().0) {
            for (channel, result) in pixel.iter_mut().enumerate() {
                let bytes = columns[first * CHANNELS + channel..].as_flattened();
                self.weigh(bytes, CHANNELS * LANES, weights, result);
            }
        }
    }
}
