//! The vectors of `crate::floats`.

use std::arch::aarch64::*;

use crate::floats::{Floats, vector};

vector!(float32x4_t, f32: vdupq_n_f32, add vaddq_f32, sub vsubq_f32, mul vmulq_f32, div vdivq_f32);
vector!(float64x2_t, f64: vdupq_n_f64, add vaddq_f64, sub vsubq_f64, mul vmulq_f64, div vdivq_f64);

impl Floats for float32x4_t {
    type Doubles = float64x2_t;

    #[inline(always)]
    unsafe fn widen(values: *const f32) -> float64x2_t {
        vcvt_f64_f32(vld1_f32(values))
    }

    #[inline(always)]
    unsafe fn narrow(doubles: float64x2_t, values: *mut f32) {
        vst1_f32(values, vcvt_f32_f64(doubles));
    }

    #[inline(always)]
    unsafe fn mul_add(self, factor: Self, term: Self) -> Self {
        vfmaq_f32(term, self, factor)
    }

    #[inline(always)]
    unsafe fn at_least(self, bound: Self) -> Self {
        vmaxq_f32(self, bound)
    }

    #[inline(always)]
    unsafe fn at_most(self, bound: Self) -> Self {
        vminq_f32(self, bound)
    }

    #[inline(always)]
    unsafe fn abs(self) -> Self {
        vabsq_f32(self)
    }

    #[inline(always)]
    unsafe fn low_bits_as_exponent(self) -> Self {
        vreinterpretq_f32_u32(vshlq_n_u32::<23>(vreinterpretq_u32_f32(self)))
    }

    #[inline(always)]
    unsafe fn choose(self, negative: Self, other: Self) -> Self {
        vbslq_f32(vcltzq_f32(self), negative, other)
    }
}
