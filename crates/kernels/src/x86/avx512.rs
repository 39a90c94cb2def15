//! AVX-512 with VNNI: a block is one register.

use std::arch::x86_64::*;

use super::convolution::{dense, depthwise};
use super::lanes::{Dense, Depthwise, GROUP, Integers, Sums};
use super::{bytes, dense_by, depthwise_by};
use crate::floats::float_loops;
use crate::job::{ConvJob, Element, LANES, Unscaled, Wide};
use crate::packing::{Packing, STACK};
use crate::quant::{ByteKind, OutputRange};
use crate::requantize::Channels;
use crate::set::{Destination, DotKernels, Kernel, KernelSet};

kernels! {
    "avx512f,avx512bw,avx512vl,avx512vnni",
    WIDE, wide: i16 = dense_by(2), dense::<_, Ints, 8, 2>;
    DEPTHWISE, wide_depthwise: i16 = depthwise_by(2), depthwise::<_, Ints, 8>;
    DOT, dot: u8 = dense_by(4), dense::<_, Ints, 8, 2>;
    STACKED, stacked: u8 = Packing::Stacked, depthwise::<_, Ints, 8>;
    UNSCALED, unscaled: Unscaled = dense_by(2), dense::<_, Ints, 8, 2>;
    UNSCALED_DEPTHWISE, unscaled_depthwise: Unscaled = depthwise_by(2), depthwise::<_, Ints, 8>;
    FLOAT, float_dense: f32 = dense_by(1), dense::<_, Floats, 8, 2>;
    FLOAT_DEPTHWISE, float_depthwise: f32 = depthwise_by(1), depthwise::<_, Floats, 8>;
}

pub static SET: KernelSet = KernelSet {
    name: "avx512-vnni",
    wide: WIDE,
    depthwise: DEPTHWISE,
    dot: Some(DotKernels {
        input_kind: ByteKind::Unsigned,
        dense: DOT,
        depthwise: Some(STACKED),
        is_pairwise: false,
    }),
    unscaled_dense: UNSCALED,
    unscaled_depthwise: UNSCALED_DEPTHWISE,
    float_dense: FLOAT,
    float_depthwise: FLOAT_DEPTHWISE,
    floats: float_loops!(
        #[target_feature(enable = "avx512f,avx512vl")]
        __m512,
        1
    ),
    loops: loops!(
        "avx512f,avx512bw,avx512vl,avx512vnni",
        Ints,
        bytes::stack_512,
        bytes::look_up_512
    ),
};

#[derive(Clone, Copy)]
#[repr(C)]
struct Ints(__m512i);

const ODD_LANES: __mmask16 = 0b1010_1010_1010_1010;

#[inline(always)]
unsafe fn load<T>(values: *const T) -> __m512i {
    _mm512_loadu_si512(values.cast())
}

impl Integers for Ints {
    #[inline(always)]
    unsafe fn splat(value: i32) -> Self {
        Self(_mm512_set1_epi32(value))
    }

    #[inline(always)]
    unsafe fn load(values: &[i32; LANES]) -> Self {
        Self(load(values))
    }

    #[inline(always)]
    unsafe fn from_bytes(bytes: &[u8; LANES], sign_bit: u8) -> Self {
        Self(_mm512_cvtepu8_epi32(_mm_xor_si128(
            bytemuck::cast(*bytes),
            _mm_set1_epi8(sign_bit as i8),
        )))
    }

    #[inline(always)]
    unsafe fn to_array(self) -> [i32; LANES] {
        std::mem::transmute(self.0)
    }

    #[inline(always)]
    unsafe fn add(self, other: Self) -> Self {
        Self(_mm512_add_epi32(self.0, other.0))
    }

    #[inline(always)]
    unsafe fn mul(self, other: Self) -> Self {
        Self(_mm512_mullo_epi32(self.0, other.0))
    }

    #[inline(always)]
    unsafe fn and(self, other: Self) -> Self {
        Self(_mm512_and_si512(self.0, other.0))
    }

    #[inline(always)]
    unsafe fn min(self, other: Self) -> Self {
        Self(_mm512_min_epi32(self.0, other.0))
    }

    #[inline(always)]
    unsafe fn shift_right(self, other: Self) -> Self {
        Self(_mm512_srav_epi32(self.0, other.0))
    }

    #[inline(always)]
    unsafe fn any_less(self, other: Self) -> bool {
        _mm512_cmplt_epi32_mask(self.0, other.0) != 0
    }

    #[inline(always)]
    unsafe fn round_twice(self, channels: &Channels) -> Self {
        Self(round_twice(self.0, channels))
    }

    #[inline(always)]
    unsafe fn round_below_half<const UPWARD: bool>(self, channels: &Channels) -> Self {
        let (even, odd) = products(self.0, channels);
        let even = nudged::<UPWARD>(even, load(&channels.nudge[0]));
        let odd = nudged::<UPWARD>(odd, load(&channels.nudge[1]));
        let high_halves = _mm512_mask_shuffle_epi32::<0b11_11_01_01>(odd, !ODD_LANES, even);
        let shift = _mm512_sub_epi32(load(&channels.right_shift), _mm512_set1_epi32(1));
        Self(_mm512_srav_epi32(high_halves, shift))
    }

    #[inline(always)]
    unsafe fn round_ties_even(self, channels: &Channels) -> Self {
        Self(round_even(self.0, channels))
    }

    #[inline(always)]
    unsafe fn round_ties_away(self, channels: &Channels) -> Self {
        let low = round_away(_mm512_castsi512_si256(self.0), &channels.factor[..8]);
        let high = round_away(_mm512_extracti64x4_epi64::<1>(self.0), &channels.factor[8..]);
        Self(_mm512_inserti64x4::<1>(_mm512_castsi256_si512(low), high))
    }

    #[inline(always)]
    unsafe fn to_bytes([a, b, c, d]: [Self; GROUP], range: OutputRange) -> [[u8; LANES]; GROUP] {
        // Counted from the least output, so that the unsigned pack applies that bound.
        let zero = _mm512_set1_epi16((range.zero_point - range.min) as i16);
        let low = _mm512_adds_epi16(_mm512_packs_epi32(a.0, b.0), zero);
        let high = _mm512_adds_epi16(_mm512_packs_epi32(c.0, d.0), zero);
        let order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
        let bytes = _mm512_permutexvar_epi32(order, _mm512_packus_epi16(low, high));
        let bytes = _mm512_min_epu8(bytes, _mm512_set1_epi8((range.max - range.min) as i8));
        std::mem::transmute(_mm512_add_epi8(bytes, _mm512_set1_epi8(range.min as i8)))
    }
}

/// The 64-bit products of the even and of the odd lanes with their mantissas.
#[inline(always)]
unsafe fn products(sums: __m512i, channels: &Channels) -> (__m512i, __m512i) {
    let mantissa = load(&channels.mantissa);
    let odd = _mm512_mul_epi32(_mm512_srli_epi64::<32>(sums), _mm512_srli_epi64::<32>(mantissa));
    (_mm512_mul_epi32(sums, mantissa), odd)
}

#[inline(always)]
unsafe fn nudged<const UPWARD: bool>(products: __m512i, mut nudge: __m512i) -> __m512i {
    if !UPWARD {
        let negative = _mm512_cmplt_epi64_mask(products, _mm512_setzero_si512());
        nudge = _mm512_mask_sub_epi64(nudge, negative, nudge, _mm512_set1_epi64(1 << 31));
    }
    _mm512_add_epi64(products, nudge)
}

#[inline(always)]
unsafe fn round_twice(sums: __m512i, channels: &Channels) -> __m512i {
    let (even, odd) = products(_mm512_sllv_epi32(sums, load(&channels.left_shift)), channels);
    let half = _mm512_set1_epi64(1 << 30);
    let even = _mm512_srli_epi64::<31>(_mm512_add_epi64(even, half));
    let odd = _mm512_slli_epi64::<1>(_mm512_add_epi64(odd, half));
    let product = _mm512_mask_blend_epi32(ODD_LANES, even, odd);
    // Ties go away from zero when the magnitude rounds upward. Unsigned, it cannot overflow.
    let shift = load(&channels.right_shift);
    let half = _mm512_srli_epi32::<1>(_mm512_sllv_epi32(_mm512_set1_epi32(1), shift));
    let magnitude = _mm512_srlv_epi32(_mm512_add_epi32(_mm512_abs_epi32(product), half), shift);
    let zero = _mm512_setzero_si512();
    _mm512_mask_sub_epi32(magnitude, _mm512_cmplt_epi32_mask(product, zero), zero, magnitude)
}

#[inline(always)]
unsafe fn round_even(sums: __m512i, channels: &Channels) -> __m512i {
    let steps = _mm512_mul_ps(_mm512_cvtepi32_ps(sums), _mm512_loadu_ps(channels.scale.as_ptr()));
    // The conversion turns any overflow into the least integer, which is wrong only upward.
    _mm512_cvtps_epi32(_mm512_min_ps(_mm512_set1_ps(65_536.0), steps))
}

/// A full half would carry the number just below one half up to one. An overflow is as above.
#[inline(always)]
unsafe fn round_away(sums: __m256i, factors: &[f64]) -> __m256i {
    let real = _mm512_mul_pd(_mm512_cvtepi32_pd(sums), _mm512_loadu_pd(factors.as_ptr()));
    let sign = _mm512_and_si512(_mm512_castpd_si512(real), _mm512_set1_epi64(i64::MIN));
    let half = _mm512_or_si512(sign, _mm512_castpd_si512(_mm512_set1_pd(0.5_f64.next_down())));
    let nudged = _mm512_add_pd(real, _mm512_castsi512_pd(half));
    _mm512_cvttpd_epi32(_mm512_min_pd(nudged, _mm512_set1_pd(65_536.0)))
}

impl<E: Wide> Dense<E> for Ints
where
    Self: Sums<E>,
{
    const DEPTH: usize = 2;

    #[inline(always)]
    unsafe fn weights(weights: *const E) -> Self {
        Self(load(weights))
    }

    #[inline(always)]
    unsafe fn accumulate(self, inputs: *const E, weights: Self) -> Self {
        let pair = _mm512_set1_epi32(inputs.cast::<i32>().read_unaligned());
        Self(_mm512_dpwssd_epi32(self.0, pair, weights.0))
    }
}

impl Dense<u8> for Ints {
    const DEPTH: usize = 4;

    #[inline(always)]
    unsafe fn weights(weights: *const u8) -> Self {
        Self(load(weights))
    }

    #[inline(always)]
    unsafe fn accumulate(self, inputs: *const u8, weights: Self) -> Self {
        let quad = _mm512_set1_epi32(inputs.cast::<i32>().read_unaligned());
        Self(_mm512_dpbusd_epi32(self.0, quad, weights.0))
    }
}

impl<E: Wide> Depthwise<E> for Ints
where
    Self: Sums<E>,
{
    const TAPS: usize = 2;

    #[inline(always)]
    unsafe fn accumulate_taps(
        self,
        window: *const E,
        taps: *const usize,
        weights: *const E,
    ) -> Self {
        const INTERLEAVE: [i16; 2 * LANES] = [
            0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23, 8, 24, 9, 25, 10, 26, 11, 27,
            12, 28, 13, 29, 14, 30, 15, 31,
        ];
        let first = _mm512_castsi256_si512(_mm256_loadu_si256(window.add(*taps).cast()));
        let both =
            _mm512_inserti64x4::<1>(first, _mm256_loadu_si256(window.add(*taps.add(1)).cast()));
        let pairs = _mm512_permutexvar_epi16(load(&INTERLEAVE), both);
        Self(_mm512_dpwssd_epi32(self.0, pairs, load(weights)))
    }
}

impl Depthwise<u8> for Ints {
    const TAPS: usize = 1;
    const HEIGHT: usize = STACK;

    #[inline(always)]
    unsafe fn accumulate_taps(
        self,
        window: *const u8,
        tap: *const usize,
        weights: *const u8,
    ) -> Self {
        Self(_mm512_dpbusd_epi32(self.0, load(window.add(*tap)), load(weights)))
    }
}

#[derive(Clone, Copy)]
struct Floats(__m512);

impl Sums<f32> for Floats {
    #[inline(always)]
    unsafe fn bias(bias: &[f32; LANES]) -> Self {
        Self(_mm512_loadu_ps(bias.as_ptr()))
    }

    #[inline(always)]
    unsafe fn store(sums: &[Self], bounds: [f32; 2], _: &[f32; LANES], place: Destination<f32>) {
        let real_lanes = ((1_u32 << place.count) - 1) as __mmask16;
        for pixel in 0..sums.len() {
            // These return their second operand if it is NaN.
            let raised = _mm512_max_ps(_mm512_set1_ps(bounds[0]), sums[pixel].0);
            let clamped = _mm512_min_ps(_mm512_set1_ps(bounds[1]), raised);
            _mm512_mask_storeu_ps(place.start.add(pixel * place.stride), real_lanes, clamped);
        }
    }
}

impl Dense<f32> for Floats {
    const DEPTH: usize = 1;

    #[inline(always)]
    unsafe fn weights(weights: *const f32) -> Self {
        Self(_mm512_loadu_ps(weights))
    }

    #[inline(always)]
    unsafe fn accumulate(self, input: *const f32, weights: Self) -> Self {
        Self(_mm512_fmadd_ps(_mm512_set1_ps(*input), weights.0, self.0))
    }
}

impl Depthwise<f32> for Floats {
    const TAPS: usize = 1;

    #[inline(always)]
    unsafe fn accumulate_taps(
        self,
        window: *const f32,
        tap: *const usize,
        weights: *const f32,
    ) -> Self {
        Self(_mm512_fmadd_ps(_mm512_loadu_ps(window.add(*tap)), _mm512_loadu_ps(weights), self.0))
    }
}
