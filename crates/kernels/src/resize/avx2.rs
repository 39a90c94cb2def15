//! The resize passes with AVX2.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::blocks::{self, Lanes};
use super::strips::{self, Vector};
use super::{Filter, HALF, Passes, Rows, WEIGHT_BITS};

pub fn passes() -> Option<Passes> {
    is_x86_feature_detected!("avx2").then_some(Passes {
        // SAFETY: this is handed out only when the CPU has AVX2.
        horizontal: |source, channels, filter| unsafe { horizontal(source, channels, filter) },
        // SAFETY: this is handed out only when the CPU has AVX2.
        vertical: |source, filter| unsafe { vertical(source, filter) },
    })
}

#[target_feature(enable = "avx2")]
fn horizontal(source: Rows, channels: usize, filter: &Filter) -> Vec<u8> {
    strips::horizontal(Avx2, source, channels, filter)
}

#[target_feature(enable = "avx2")]
fn vertical(source: Rows, filter: &Filter) -> Vec<u8> {
    blocks::vertical(Avx2, source, filter)
}

/// Made only when the CPU has AVX2.
#[derive(Clone, Copy)]
struct Avx2;

impl Lanes for Avx2 {
    type Sums = [__m256i; 2];

    #[inline(always)]
    fn halves(self) -> Self::Sums {
        cast([HALF; 16])
    }

    #[inline(always)]
    fn add(self, [low, high]: Self::Sums, bytes: Vector, weight: i32) -> Self::Sums {
        let bytes: __m128i = cast(bytes);
        // SAFETY: `self` shows that the CPU has AVX2.
        unsafe {
            let weight = _mm256_set1_epi32(weight);
            let first = _mm256_cvtepu8_epi32(bytes);
            let second = _mm256_cvtepu8_epi32(_mm_unpackhi_epi64(bytes, bytes));
            [
                _mm256_add_epi32(low, _mm256_mullo_epi32(first, weight)),
                _mm256_add_epi32(high, _mm256_mullo_epi32(second, weight)),
            ]
        }
    }

    #[inline(always)]
    fn narrow(self, [low, high]: Self::Sums) -> Vector {
        // SAFETY: `self` shows that the CPU has AVX2.
        unsafe {
            let low = _mm256_srai_epi32::<WEIGHT_BITS>(low);
            let high = _mm256_srai_epi32::<WEIGHT_BITS>(high);
            // Packing works within each half of a register, so the quarters need reordering.
            let words = _mm256_permute4x64_epi64::<0b11_01_10_00>(_mm256_packs_epi32(low, high));
            cast(_mm_packus_epi16(
                _mm256_castsi256_si128(words),
                _mm256_extracti128_si256::<1>(words),
            ))
        }
    }

    #[inline(always)]
    fn interleave(self, a: Vector, b: Vector) -> [Vector; 2] {
        let (a, b) = (cast(a), cast(b));
        // SAFETY: every x86-64 CPU has SSE2.
        cast(unsafe { [_mm_unpacklo_epi8(a, b), _mm_unpackhi_epi8(a, b)] })
    }
}
