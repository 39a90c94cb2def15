//! The vectors of `crate::floats`. A minimum or maximum gives its second operand if either is NaN.

use std::arch::x86_64::*;

use crate::floats::{Floats, vector};

vector!(__m256, f32: _mm256_set1_ps, add _mm256_add_ps, sub _mm256_sub_ps, mul _mm256_mul_ps, div _mm256_div_ps);
vector!(__m256d, f64: _mm256_set1_pd, add _mm256_add_pd, sub _mm256_sub_pd, mul _mm256_mul_pd, div _mm256_div_pd);
vector!(__m512, f32: _mm512_set1_ps, add _mm512_add_ps, sub _mm512_sub_ps, mul _mm512_mul_ps, div _mm512_div_ps);
vector!(__m512d, f64: _mm512_set1_pd, add _mm512_add_pd, sub _mm512_sub_pd, mul _mm512_mul_pd, div _mm512_div_pd);

impl Floats for __m256 {
    type Doubles = __m256d;

    #[inline(always)]
    unsafe fn widen(values: *const f32) -> __m256d {
        _mm256_cvtps_pd(_mm_loadu_ps(values))
    }

    #[inline(always)]
    unsafe fn narrow(doubles: __m256d, values: *mut f32) {
        _mm_storeu_ps(values, _mm256_cvtpd_ps(doubles));
    }

    #[inline(always)]
    unsafe fn mul_add(self, factor: Self, term: Self) -> Self {
        _mm256_fmadd_ps(self, factor, term)
    }

    #[inline(always)]
    unsafe fn at_least(self, bound: Self) -> Self {
        _mm256_max_ps(bound, self)
    }

    #[inline(always)]
    unsafe fn at_most(self, bound: Self) -> Self {
        _mm256_min_ps(bound, self)
    }

    #[inline(always)]
    unsafe fn abs(self) -> Self {
        _mm256_andnot_ps(_mm256_set1_ps(-0.0), self)
    }

    #[inline(always)]
    unsafe fn low_bits_as_exponent(self) -> Self {
        _mm256_castsi256_ps(_mm256_slli_epi32::<23>(_mm256_castps_si256(self)))
    }

    #[inline(always)]
    unsafe fn choose(self, negative: Self, other: Self) -> Self {
        _mm256_blendv_ps(other, negative, _mm256_cmp_ps::<_CMP_LT_OQ>(self, _mm256_setzero_ps()))
    }
}

impl Floats for __m512 {
    type Doubles = __m512d;

    #[inline(always)]
    unsafe fn widen(values: *const f32) -> __m512d {
        _mm512_cvtps_pd(_mm256_loadu_ps(values))
    }

    #[inline(always)]
    unsafe fn narrow(doubles: __m512d, values: *mut f32) {
        _mm256_storeu_ps(values, _mm512_cvtpd_ps(doubles));
    }

    #[inline(always)]
    unsafe fn mul_add(self, factor: Self, term: Self) -> Self {
        _mm512_fmadd_ps(self, factor, term)
    }

    #[inline(always)]
    unsafe fn at_least(self, bound: Self) -> Self {
        _mm512_max_ps(bound, self)
    }

    #[inline(always)]
    unsafe fn at_most(self, bound: Self) -> Self {
        _mm512_min_ps(bound, self)
    }

    #[inline(always)]
    unsafe fn abs(self) -> Self {
        _mm512_abs_ps(self)
    }

    #[inline(always)]
    unsafe fn low_bits_as_exponent(self) -> Self {
        _mm512_castsi512_ps(_mm512_slli_epi32::<23>(_mm512_castps_si512(self)))
    }

    #[inline(always)]
    unsafe fn choose(self, negative: Self, other: Self) -> Self {
        _mm512_mask_blend_ps(_mm512_cmplt_ps_mask(self, _mm512_setzero_ps()), other, negative)
    }
}
