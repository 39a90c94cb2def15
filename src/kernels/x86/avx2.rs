//! AVX2 and FMA: a block is two 256-bit registers. See `lanes` for the safety contract.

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
    name: "avx2",
    wide: Kernel { packing: Packing::Dense { interleave: 2, step: 2 }, entry: wide },
    dot: None,
    depthwise: Kernel { packing: Packing::Depthwise { interleave: 2 }, entry: depthwise },
    float_dense: Kernel { packing: Packing::Dense { interleave: 1, step: 1 }, entry: float_dense },
    float_depthwise: Kernel {
        packing: Packing::Depthwise { interleave: 1 },
        entry: float_depthwise,
    },
    loops: LOOPS,
};

entry_points! {
    "avx2,fma", Ints,
    wide: i16 = lanes::dense::<_, Ints, 6, 1>;
    depthwise: i16 = lanes::depthwise::<_, Ints, 4>;
    float_dense: f32 = lanes::dense::<_, Floats, 6, 1>;
    float_depthwise: f32 = lanes::depthwise::<_, Floats, 4>;
}

#[derive(Clone, Copy)]
struct Ints(__m256i, __m256i);

#[inline(always)]
unsafe fn load<T>(values: *const T) -> __m256i {
    _mm256_loadu_si256(values.cast())
}

impl Integers for Ints {
    #[inline(always)]
    unsafe fn splat(value: i32) -> Self {
        Self(_mm256_set1_epi32(value), _mm256_set1_epi32(value))
    }

    #[inline(always)]
    unsafe fn load(values: &[i32; LANES]) -> Self {
        Self(load(values.as_ptr()), load(values.as_ptr().add(8)))
    }

    #[inline(always)]
    unsafe fn from_bytes(bytes: &[u8; LANES], sign_bit: u8) -> Self {
        let bytes = _mm_xor_si128(bytemuck::cast(*bytes), _mm_set1_epi8(sign_bit as i8));
        Self(_mm256_cvtepu8_epi32(bytes), _mm256_cvtepu8_epi32(_mm_srli_si128::<8>(bytes)))
    }

    #[inline(always)]
    unsafe fn add(self, other: Self) -> Self {
        Self(_mm256_add_epi32(self.0, other.0), _mm256_add_epi32(self.1, other.1))
    }

    #[inline(always)]
    unsafe fn sub(self, other: Self) -> Self {
        Self(_mm256_sub_epi32(self.0, other.0), _mm256_sub_epi32(self.1, other.1))
    }

    #[inline(always)]
    unsafe fn with_headroom(self) -> Self {
        const BITS: i32 = Add::HEADROOM;
        Self(_mm256_slli_epi32::<BITS>(self.0), _mm256_slli_epi32::<BITS>(self.1))
    }

    #[inline(always)]
    unsafe fn rescale(self, rounding: Rounding, channels: &Channels) -> Self {
        match rounding {
            Rounding::TiesAway => {
                Self::load(&lanes::round_ties_away(bytemuck::cast([self.0, self.1]), channels))
            }
            Rounding::TwiceUpward => {
                Self(round_upward(self.0, channels, 0), round_upward(self.1, channels, 8))
            }
            Rounding::Twice => {
                Self(round_twice(self.0, channels, 0), round_twice(self.1, channels, 8))
            }
            Rounding::TiesToEven => {
                Self(round_even(self.0, channels, 0), round_even(self.1, channels, 8))
            }
        }
    }

    #[inline(always)]
    unsafe fn to_bytes(self, range: OutputRange) -> [u8; LANES] {
        // Counted from the least output, so that the unsigned pack applies that bound.
        let zero = _mm256_set1_epi16((range.zero_point - range.min) as i16);
        let words = _mm256_adds_epi16(_mm256_packs_epi32(self.0, self.1), zero);
        let bytes =
            _mm_packus_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256::<1>(words));
        let bytes = _mm_shuffle_epi32::<0b11_01_10_00>(bytes);
        let bytes = _mm_min_epu8(bytes, _mm_set1_epi8((range.max - range.min) as i8));
        bytemuck::cast(_mm_add_epi8(bytes, _mm_set1_epi8(range.min as i8)))
    }
}

/// Copies the odd lanes over the even ones.
#[inline(always)]
unsafe fn odd_lanes(values: __m256i) -> __m256i {
    _mm256_shuffle_epi32::<0b11_11_01_01>(values)
}

/// The 64-bit products of the even and of the odd lanes with the mantissas from `first` on.
#[inline(always)]
unsafe fn products(sums: __m256i, channels: &Channels, first: usize) -> (__m256i, __m256i) {
    let mantissa = load(channels.mantissa.as_ptr().add(first));
    (_mm256_mul_epi32(sums, mantissa), _mm256_mul_epi32(odd_lanes(sums), odd_lanes(mantissa)))
}

#[inline(always)]
unsafe fn round_upward(sums: __m256i, channels: &Channels, first: usize) -> __m256i {
    let (even, odd) = products(sums, channels, first);
    let even = _mm256_add_epi64(even, load(channels.nudge[0].as_ptr().add(first / 2)));
    let odd = _mm256_add_epi64(odd, load(channels.nudge[1].as_ptr().add(first / 2)));
    let high_halves = _mm256_blend_epi32::<0b1010_1010>(odd_lanes(even), odd);
    let shift = load(channels.right_shift.as_ptr().add(first));
    _mm256_srav_epi32(high_halves, _mm256_sub_epi32(shift, _mm256_set1_epi32(1)))
}

#[inline(always)]
unsafe fn round_twice(sums: __m256i, channels: &Channels, first: usize) -> __m256i {
    let sums = _mm256_sllv_epi32(sums, load(channels.left_shift.as_ptr().add(first)));
    let (even, odd) = products(sums, channels, first);
    let half = _mm256_set1_epi64x(1 << 30);
    let even = _mm256_srli_epi64::<31>(_mm256_add_epi64(even, half));
    let odd = _mm256_slli_epi64::<1>(_mm256_add_epi64(odd, half));
    let product = _mm256_blend_epi32::<0b1010_1010>(even, odd);
    // Ties go away from zero when the magnitude rounds upward. Unsigned, it cannot overflow.
    let shift = load(channels.right_shift.as_ptr().add(first));
    let half = _mm256_srli_epi32::<1>(_mm256_sllv_epi32(_mm256_set1_epi32(1), shift));
    let magnitude = _mm256_srlv_epi32(_mm256_add_epi32(_mm256_abs_epi32(product), half), shift);
    _mm256_sign_epi32(magnitude, product)
}

#[inline(always)]
unsafe fn round_even(sums: __m256i, channels: &Channels, first: usize) -> __m256i {
    let scale = _mm256_loadu_ps(channels.scale.as_ptr().add(first));
    let steps = _mm256_mul_ps(_mm256_cvtepi32_ps(sums), scale);
    // The conversion turns any overflow into the least integer, which is wrong only upward.
    _mm256_cvtps_epi32(_mm256_min_ps(_mm256_set1_ps(65_536.0), steps))
}

impl Dense<i16> for Ints {
    const DEPTH: usize = 2;

    #[inline(always)]
    unsafe fn weights(weights: *const i16) -> Self {
        Self(load(weights), load(weights.add(LANES)))
    }

    #[inline(always)]
    unsafe fn accumulate(self, inputs: *const i16, weights: Self) -> Self {
        let pair = _mm256_set1_epi32(inputs.cast::<i32>().read_unaligned());
        self.add(Self(_mm256_madd_epi16(pair, weights.0), _mm256_madd_epi16(pair, weights.1)))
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
        let (first, second) = (load(window.add(*taps)), load(window.add(*taps.add(1))));
        let weights = Self::weights(weights).reordered();
        self.add(Self(
            _mm256_madd_epi16(_mm256_unpacklo_epi16(first, second), weights.0),
            _mm256_madd_epi16(_mm256_unpackhi_epi16(first, second), weights.1),
        ))
    }

    /// Unpacking works within 128-bit halves, which swaps channels 4 to 7 with 8 to 11.
    #[inline(always)]
    unsafe fn reordered(self) -> Self {
        Self(
            _mm256_permute2x128_si256::<0x20>(self.0, self.1),
            _mm256_permute2x128_si256::<0x31>(self.0, self.1),
        )
    }
}

#[derive(Clone, Copy)]
struct Floats(__m256, __m256);

impl Floats {
    #[inline(always)]
    unsafe fn plus_product(self, a: Self, b: Self) -> Self {
        Self(_mm256_fmadd_ps(a.0, b.0, self.0), _mm256_fmadd_ps(a.1, b.1, self.1))
    }
}

impl Sums<f32> for Floats {
    #[inline(always)]
    unsafe fn start(_: &Job<f32>, bias: &[f32; LANES], _: usize) -> Self {
        Self::weights(bias.as_ptr())
    }

    #[inline(always)]
    unsafe fn store(self, bounds: [f32; 2], _: &[f32; LANES], output: *mut f32, count: usize) {
        // These return their second operand if it is NaN.
        let (least, greatest) = (_mm256_set1_ps(bounds[0]), _mm256_set1_ps(bounds[1]));
        let low = _mm256_min_ps(greatest, _mm256_max_ps(least, self.0));
        let high = _mm256_min_ps(greatest, _mm256_max_ps(least, self.1));
        lanes::store_first(bytemuck::cast([low, high]), output, count);
    }
}

impl Dense<f32> for Floats {
    const DEPTH: usize = 1;

    #[inline(always)]
    unsafe fn weights(weights: *const f32) -> Self {
        Self(_mm256_loadu_ps(weights), _mm256_loadu_ps(weights.add(8)))
    }

    #[inline(always)]
    unsafe fn accumulate(self, input: *const f32, weights: Self) -> Self {
        self.plus_product(Self(_mm256_set1_ps(*input), _mm256_set1_ps(*input)), weights)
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
        self.plus_product(Self::weights(window.add(*tap)), Self::weights(weights))
    }
}
