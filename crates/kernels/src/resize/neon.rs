//! The resize passes with AArch64's NEON.

use std::arch::aarch64::*;
use std::mem::transmute;

use super::blocks::{Lanes, vertical};
use super::strips::{Vector, horizontal};
use super::{HALF, Passes, WEIGHT_BITS};

pub fn passes() -> Option<Passes> {
    std::arch::is_aarch64_feature_detected!("neon").then_some(Passes {
        horizontal: |source, channels, filter| horizontal(Neon, source, channels, filter),
        vertical: |source, filter| vertical(Neon, source, filter),
    })
}

/// Made only when the CPU has NEON.
#[derive(Clone, Copy)]
struct Neon;

#[inline(always)]
fn register(bytes: Vector) -> uint8x16_t {
    // SAFETY: both types are 16 bytes, of which every pattern is valid.
    unsafe { transmute(bytes) }
}

#[inline(always)]
fn vector(register: uint8x16_t) -> Vector {
    // SAFETY: both types are 16 bytes, of which every pattern is valid.
    unsafe { transmute(register) }
}

impl Lanes for Neon {
    type Sums = [int32x4_t; 4];

    #[inline(always)]
    fn halves(self) -> Self::Sums {
        // SAFETY: `self` shows that the CPU has NEON.
        [unsafe { vdupq_n_s32(HALF) }; 4]
    }

    #[inline(always)]
    fn add(self, [a, b, c, d]: Self::Sums, bytes: Vector, weight: i32) -> Self::Sums {
        // SAFETY: `self` shows that the CPU has NEON.
        unsafe {
            let low = vreinterpretq_s16_u16(vmovl_u8(vget_low_u8(register(bytes))));
            let high = vreinterpretq_s16_u16(vmovl_high_u8(register(bytes)));
            [
                vmlaq_n_s32(a, vmovl_s16(vget_low_s16(low)), weight),
                vmlaq_n_s32(b, vmovl_high_s16(low), weight),
                vmlaq_n_s32(c, vmovl_s16(vget_low_s16(high)), weight),
                vmlaq_n_s32(d, vmovl_high_s16(high), weight),
            ]
        }
    }

    #[inline(always)]
    fn narrow(self, [a, b, c, d]: Self::Sums) -> Vector {
        const REST: i32 = WEIGHT_BITS - 16;
        // SAFETY: `self` shows that the CPU has NEON.
        unsafe {
            let low = vshrn_high_n_s32::<16>(vshrn_n_s32::<16>(a), b);
            let high = vshrn_high_n_s32::<16>(vshrn_n_s32::<16>(c), d);
            vector(vqshrun_high_n_s16::<REST>(vqshrun_n_s16::<REST>(low), high))
        }
    }

    #[inline(always)]
    fn interleave(self, a: Vector, b: Vector) -> [Vector; 2] {
        let (a, b) = (register(a), register(b));
        // SAFETY: `self` shows that the CPU has NEON.
        unsafe { [vector(vzip1q_u8(a, b)), vector(vzip2q_u8(a, b))] }
    }
}
