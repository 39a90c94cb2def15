//! AVX-VNNI: the `avx2` set, with instructions that multiply and add in one step.

use std::arch::x86_64::*;

use super::avx2::{self, Ints, Products, load};
use super::convolution::{dense, depthwise};
use super::lanes::{Dense, Depthwise};
use super::{dense_by, depthwise_by};
use crate::job::{ConvJob, Element, LANES, Unscaled};
use crate::packing::{Packing, STACK};
use crate::quant::ByteKind;
use crate::set::{DotKernels, Kernel, KernelSet};

/// Instructions for products of bytes too.
pub trait ByteProducts: Products {
    /// Adds four products of unsigned inputs and signed weights to each lane.
    unsafe fn add_quads(sums: __m256i, inputs: __m256i, weights: __m256i) -> __m256i;
}

macro_rules! set {
    ($name:literal, $features:literal, $products:ty) => {
        kernels! {
            $features,
            WIDE, wide: i16 = dense_by(2), dense::<_, Ints<$products>, 6, 1>;
            DEPTHWISE, wide_depthwise: i16 = depthwise_by(2), depthwise::<_, Ints<$products>, 4>;
            DOT, dot: u8 = dense_by(4), dense::<_, Ints<$products>, 6, 1>;
            STACKED, stacked: u8 = Packing::Stacked, depthwise::<_, Ints<$products>, 6>;
            UNSCALED, unscaled: Unscaled = dense_by(2), dense::<_, Ints<$products>, 6, 1>;
        }

        pub static SET: KernelSet = KernelSet {
            name: $name,
            wide: WIDE,
            depthwise: DEPTHWISE,
            dot: Some(DotKernels {
                input_kind: ByteKind::Unsigned,
                dense: DOT,
                depthwise: Some(STACKED),
                is_pairwise: false,
            }),
            unscaled_dense: UNSCALED,
            ..avx2::KERNELS
        };
    };
}

set!("avx-vnni", "avx2,fma,avxvnni", Vnni);

#[derive(Clone, Copy)]
struct Vnni;

impl Products for Vnni {
    #[inline(always)]
    unsafe fn add_pairs(sums: __m256i, inputs: __m256i, weights: __m256i) -> __m256i {
        _mm256_dpwssd_avx_epi32(sums, inputs, weights)
    }
}

impl ByteProducts for Vnni {
    #[inline(always)]
    unsafe fn add_quads(sums: __m256i, inputs: __m256i, weights: __m256i) -> __m256i {
        _mm256_dpbusd_avx_epi32(sums, inputs, weights)
    }
}

impl<P: ByteProducts> Ints<P> {
    #[inline(always)]
    unsafe fn plus_quads(self, inputs: Self, weights: Self) -> Self {
        Self::new(
            P::add_quads(self.0, inputs.0, weights.0),
            P::add_quads(self.1, inputs.1, weights.1),
        )
    }
}

impl<P: ByteProducts> Dense<u8> for Ints<P> {
    const DEPTH: usize = 4;
    const HAS_HALVES: bool = true;

    #[inline(always)]
    unsafe fn weights(weights: *const u8) -> Self {
        Self::new(load(weights), load(weights.add(2 * LANES)))
    }

    #[inline(always)]
    unsafe fn accumulate(self, inputs: *const u8, weights: Self) -> Self {
        let quad = _mm256_set1_epi32(inputs.cast::<i32>().read_unaligned());
        self.plus_quads(Self::new(quad, quad), weights)
    }

    #[inline(always)]
    unsafe fn with_high_half(self, other: Self) -> Self {
        Self::new(self.0, other.1)
    }
}

impl<P: ByteProducts> Depthwise<u8> for Ints<P> {
    const TAPS: usize = 1;
    const HEIGHT: usize = STACK;

    #[inline(always)]
    unsafe fn accumulate_taps(
        self,
        window: *const u8,
        tap: *const usize,
        weights: *const u8,
    ) -> Self {
        self.plus_quads(Self::weights(window.add(*tap)), Self::weights(weights))
    }
}

/// No emulator that the tests use has AVX-VNNI. This is the same set with its two instructions spelled
/// out in AVX2, which holds all the rest of it to the definitions.
#[cfg(test)]
pub mod spelled_out {
    use super::*;

    set!("avx-vnni, spelled out", "avx2,fma", avx2::Madd);

    impl ByteProducts for avx2::Madd {
        #[inline(always)]
        unsafe fn add_quads(sums: __m256i, inputs: __m256i, weights: __m256i) -> __m256i {
            let even_inputs = _mm256_and_si256(inputs, _mm256_set1_epi16(0xff));
            let even_weights = _mm256_srai_epi16::<8>(_mm256_slli_epi16::<8>(weights));
            let sums = Self::add_pairs(sums, even_inputs, even_weights);
            Self::add_pairs(sums, _mm256_srli_epi16::<8>(inputs), _mm256_srai_epi16::<8>(weights))
        }
    }
}
