//! AVX-512 with VNNI: a block is one register. See `lanes` for the safety contract.

use std::arch::x86_64::*;

use crate::kernels::add::Add;
use crate::kernels::job::{Element, Job, LANES};
use crate::kernels::lanes::{self, Dense, Depthwise, Integers, Sums};
use crate::kernels::packing::Packing;
use crate::kernels::portable;
use crate::kernels::requantize::{Channels, Rounding};
use crate::kernels::set::{Kernel, KernelSet, Loops};
use crate::quant::{ByteKind, OutputRange};

pub static SET: KernelSet = KernelSet {
    name: "avx512-vnni",
    wide: Kernel { packing: Packing::Dense { interleave: 2, step: 2 }, entry: wide },
    dot: Some((
        ByteKind::Unsigned,
        Kernel { packing: Packing::Dense { interleave: 4, step: 4 }, entry: dot },
    )),
    depthwise: Kernel { packing: Packing::Depthwise { interleave: 2 }, entry: depthwise },
    float_dense: Kernel { packing: Packing::Dense { interleave: 1, step: 1 }, entry: float_dense },
    float_depthwise: Kernel {
        packing: Packing::Depthwise { interleave: 1 },
        entry: float_depthwise,
    },
    loops: LOOPS,
};

entry_points! {
    "avx512f,avx512bw,avx512vl,avx512vnni", Ints,
    wide: i16 = lanes::dense::<_, Ints, 8, 2>;
    dot: u8 = lanes::dense::<_, Ints, 8, 2>;
    depthwise: i16 = lanes::depthwise::<_, Ints, 4>;
    float_dense: f32 = lanes::dense::<_, Floats, 8, 2>;
    float_depthwise: f32 = lanes::depthwise::<_, Floats, 4>;
}

#[derive(Clone, Copy)]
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
    unsafe fn add(self, other: Self) -> Self {
        Self(_mm512_add_epi32(self.0, other.0))
    }

    #[inline(always)]
    unsafe fn sub(self, other: Self) -> Self {
        Self(_mm512_sub_epi32(self.0, other.0))
    }

    #[inline(always)]
    unsafe fn with_headroom(self) -> Self {
        Self(_mm512_slli_epi32::<{ Add::HEADROOM as u32 }>(self.0))
    }

    #[inline(always)]
    unsafe fn rescale(self, rounding: Rounding, channels: &Channels) -> Self {
        Self(match rounding {
            Rounding::TiesAway => load(&lanes::round_ties_away(
                std::mem::transmute::<__m512i, [i32; LANES]>(self.0),
                channels,
            )),
            Rounding::TwiceUpward => round_upward(self.0, channels),
            Rounding::Twice => round_twice(self.0, channels),
            Rounding::TiesToEven => round_even(self.0, channels),
        })
    }

    #[inline(always)]
    unsafe fn to_bytes(self, range: OutputRange) -> [u8; LANES] {
        let steps = _mm512_max_epi32(self.0, _mm512_set1_epi32(range.min - range.zero_point));
        let steps = _mm512_min_epi32(steps, _mm512_set1_epi32(range.max - range.zero_point));
        bytemuck::cast(_mm_add_epi8(
            _mm512_cvtepi32_epi8(steps),
            _mm_set1_epi8(range.zero_point as i8),
        ))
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
unsafe fn round_upward(sums: __m512i, channels: &Channels) -> __m512i {
    let (even, odd) = products(sums, channels);
    let even = _mm512_add_epi64(even, load(&channels.nudge[0]));
    let odd = _mm512_add_epi64(odd, load(&channels.nudge[1]));
    let high_halves = _mm512_mask_blend_epi32(ODD_LANES, _mm512_srli_epi64::<32>(even), odd);
    let shift = _mm512_sub_epi32(load(&channels.right_shift), _mm512_set1_epi32(1));
    _mm512_srav_epi32(high_halves, shift)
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

impl Dense<i16> for Ints {
    const DEPTH: usize = 2;

    #[inline(always)]
    unsafe fn weights(weights: *const i16) -> Self {
        Self(load(weights))
    }

    #[inline(always)]
    unsafe fn accumulate(self, inputs: *const i16, weights: Self) -> Self {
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

impl Depthwise<i16> for Ints {
    const TAPS: usize = 2;

    #[inline(always)]
    unsafe fn accumulate_taps(
        self,
        window: *const i16,
        taps: *const usize,
        weights: *const i16,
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

#[derive(Clone, Copy)]
struct Floats(__m512);

impl Sums<f32> for Floats {
    #[inline(always)]
    unsafe fn start(_: &Job<f32>, bias: &[f32; LANES], _: usize) -> Self {
        Self(_mm512_loadu_ps(bias.as_ptr()))
    }

    #[inline(always)]
    unsafe fn store(self, bounds: [f32; 2], _: &[f32; LANES], output: *mut f32, count: usize) {
        // These return their second operand if it is NaN.
        let raised = _mm512_max_ps(_mm512_set1_ps(bounds[0]), self.0);
        let clamped = _mm512_min_ps(_mm512_set1_ps(bounds[1]), raised);
        _mm512_mask_storeu_ps(output, ((1_u32 << count) - 1) as __mmask16, clamped);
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
