//! AVX2 and FMA: a block is two 256-bit registers.

use std::arch::x86_64::*;
use std::marker::PhantomData;

use super::convolution::{dense, depthwise};
use super::lanes::{Dense, Depthwise, GROUP, Integers, Sums};
use super::{bytes, dense_by, depthwise_by};
use crate::floats::float_loops;
use crate::job::{ConvJob, Element, LANES, Unscaled, Wide};
use crate::quant::OutputRange;
use crate::requantize::Channels;
use crate::set::{Destination, Kernel, KernelSet};

kernels! {
    "avx2,fma",
    WIDE, wide: i16 = dense_by(2), dense::<_, Ints<Madd>, 6, 1>;
    DEPTHWISE, wide_depthwise: i16 = depthwise_by(2), depthwise::<_, Ints<Madd>, 4>;
    UNSCALED, unscaled: Unscaled = dense_by(2), dense::<_, Ints<Madd>, 6, 1>;
    UNSCALED_DEPTHWISE, unscaled_depthwise: Unscaled = depthwise_by(2), depthwise::<_, Ints<Madd>, 4>;
    FLOAT, float_dense: f32 = dense_by(1), dense::<_, Floats, 6, 1>;
    FLOAT_DEPTHWISE, float_depthwise: f32 = depthwise_by(1), depthwise::<_, Floats, 6>;
}

pub static SET: KernelSet = KERNELS;

pub const KERNELS: KernelSet = KernelSet {
    name: "avx2",
    wide: WIDE,
    depthwise: DEPTHWISE,
    dot: None,
    unscaled_dense: UNSCALED,
    unscaled_depthwise: UNSCALED_DEPTHWISE,
    float_dense: FLOAT,
    float_depthwise: FLOAT_DEPTHWISE,
    floats: float_loops!(
        #[target_feature(enable = "avx2,fma")]
        __m256,
        1
    ),
    loops: loops!("avx2,fma", Ints<Madd>, bytes::stack, bytes::look_up),
};

/// The instructions that multiply.
pub trait Products: Copy {
    /// Adds two products of 16-bit values to each lane.
    unsafe fn add_pairs(sums: __m256i, inputs: __m256i, weights: __m256i) -> __m256i;
}

#[derive(Clone, Copy)]
pub struct Madd;

impl Products for Madd {
    #[inline(always)]
    unsafe fn add_pairs(sums: __m256i, inputs: __m256i, weights: __m256i) -> __m256i {
        _mm256_add_epi32(sums, _mm256_madd_epi16(weights, inputs))
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Ints<P>(pub __m256i, pub __m256i, PhantomData<P>);

impl<P> Ints<P> {
    #[inline(always)]
    pub fn new(low: __m256i, high: __m256i) -> Self {
        Self(low, high, PhantomData)
    }
}

#[inline(always)]
pub unsafe fn load<T>(values: *const T) -> __m256i {
    _mm256_loadu_si256(values.cast())
}

impl<P: Products> Integers for Ints<P> {
    #[inline(always)]
    unsafe fn splat(value: i32) -> Self {
        Self::new(_mm256_set1_epi32(value), _mm256_set1_epi32(value))
    }

    #[inline(always)]
    unsafe fn load(values: &[i32; LANES]) -> Self {
        Self::new(load(values.as_ptr()), load(values.as_ptr().add(8)))
    }

    #[inline(always)]
    unsafe fn from_bytes(bytes: &[u8; LANES], sign_bit: u8) -> Self {
        let bytes = _mm_xor_si128(bytemuck::cast(*bytes), _mm_set1_epi8(sign_bit as i8));
        Self::new(_mm256_cvtepu8_epi32(bytes), _mm256_cvtepu8_epi32(_mm_srli_si128::<8>(bytes)))
    }

    #[inline(always)]
    unsafe fn to_array(self) -> [i32; LANES] {
        bytemuck::cast([self.0, self.1])
    }

    #[inline(always)]
    unsafe fn add(self, other: Self) -> Self {
        Self::new(_mm256_add_epi32(self.0, other.0), _mm256_add_epi32(self.1, other.1))
    }

    #[inline(always)]
    unsafe fn mul(self, other: Self) -> Self {
        Self::new(_mm256_mullo_epi32(self.0, other.0), _mm256_mullo_epi32(self.1, other.1))
    }

    #[inline(always)]
    unsafe fn and(self, other: Self) -> Self {
        Self::new(_mm256_and_si256(self.0, other.0), _mm256_and_si256(self.1, other.1))
    }

    #[inline(always)]
    unsafe fn min(self, other: Self) -> Self {
        Self::new(_mm256_min_epi32(self.0, other.0), _mm256_min_epi32(self.1, other.1))
    }

    #[inline(always)]
    unsafe fn shift_right(self, other: Self) -> Self {
        Self::new(_mm256_srav_epi32(self.0, other.0), _mm256_srav_epi32(self.1, other.1))
    }

    #[inline(always)]
    unsafe fn any_less(self, other: Self) -> bool {
        let less = [_mm256_cmpgt_epi32(other.0, self.0), _mm256_cmpgt_epi32(other.1, self.1)];
        _mm256_movemask_epi8(_mm256_or_si256(less[0], less[1])) != 0
    }

    #[inline(always)]
    unsafe fn round_twice(self, channels: &Channels) -> Self {
        Self::new(round_twice(self.0, channels, 0), round_twice(self.1, channels, 8))
    }

    #[inline(always)]
    unsafe fn round_below_half<const UPWARD: bool>(self, channels: &Channels) -> Self {
        Self::new(
            round_below_half::<UPWARD>(self.0, channels, 0),
            round_below_half::<UPWARD>(self.1, channels, 8),
        )
    }

    #[inline(always)]
    unsafe fn round_ties_even(self, channels: &Channels) -> Self {
        Self::new(round_even(self.0, channels, 0), round_even(self.1, channels, 8))
    }

    #[inline(always)]
    unsafe fn round_ties_away(self, channels: &Channels) -> Self {
        let (sums, factors): ([__m128i; 4], [__m256d; 4]) =
            (bytemuck::cast([self.0, self.1]), bytemuck::cast(channels.factor));
        Self::new(
            _mm256_setr_m128i(round_away(sums[0], factors[0]), round_away(sums[1], factors[1])),
            _mm256_setr_m128i(round_away(sums[2], factors[2]), round_away(sums[3], factors[3])),
        )
    }

    #[inline(always)]
    unsafe fn to_bytes([a, b, c, d]: [Self; GROUP], range: OutputRange) -> [[u8; LANES]; GROUP] {
        bytemuck::cast([to_bytes(a, b, range), to_bytes(c, d, range)])
    }
}

#[inline(always)]
unsafe fn to_bytes<P>(a: Ints<P>, b: Ints<P>, range: OutputRange) -> __m256i {
    // Counted from the least output, so that the unsigned pack applies that bound.
    let zero = _mm256_set1_epi16((range.zero_point - range.min) as i16);
    let a = _mm256_adds_epi16(_mm256_packs_epi32(a.0, a.1), zero);
    let b = _mm256_adds_epi16(_mm256_packs_epi32(b.0, b.1), zero);
    let order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    let bytes = _mm256_permutevar8x32_epi32(_mm256_packus_epi16(a, b), order);
    let bytes = _mm256_min_epu8(bytes, _mm256_set1_epi8((range.max - range.min) as i8));
    _mm256_add_epi8(bytes, _mm256_set1_epi8(range.min as i8))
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
unsafe fn nudged<const UPWARD: bool>(products: __m256i, mut nudge: __m256i) -> __m256i {
    if !UPWARD {
        let [upward, downward, signs]: [__m256d; 3] =
            bytemuck::cast([nudge, _mm256_sub_epi64(nudge, _mm256_set1_epi64x(1 << 31)), products]);
        nudge = _mm256_castpd_si256(_mm256_blendv_pd(upward, downward, signs));
    }
    _mm256_add_epi64(products, nudge)
}

#[inline(always)]
unsafe fn round_below_half<const UPWARD: bool>(
    sums: __m256i,
    channels: &Channels,
    first: usize,
) -> __m256i {
    let (even, odd) = products(sums, channels, first);
    let even = nudged::<UPWARD>(even, load(channels.nudge[0].as_ptr().add(first / 2)));
    let odd = nudged::<UPWARD>(odd, load(channels.nudge[1].as_ptr().add(first / 2)));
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

/// A full half would carry the number just below one half up to one. An overflow is as above.
#[inline(always)]
unsafe fn round_away(sums: __m128i, factors: __m256d) -> __m128i {
    let real = _mm256_mul_pd(_mm256_cvtepi32_pd(sums), factors);
    let sign = _mm256_and_pd(real, _mm256_set1_pd(-0.0));
    let nudged = _mm256_add_pd(real, _mm256_or_pd(sign, _mm256_set1_pd(0.5_f64.next_down())));
    _mm256_cvttpd_epi32(_mm256_min_pd(nudged, _mm256_set1_pd(65_536.0)))
}

impl<E: Wide, P: Products> Dense<E> for Ints<P>
where
    Self: Sums<E>,
{
    const DEPTH: usize = 2;
    const HAS_HALVES: bool = true;

    #[inline(always)]
    unsafe fn weights(weights: *const E) -> Self {
        Self::new(load(weights), load(weights.add(LANES)))
    }

    #[inline(always)]
    unsafe fn accumulate(self, inputs: *const E, weights: Self) -> Self {
        let pair = _mm256_set1_epi32(inputs.cast::<i32>().read_unaligned());
        Self::new(P::add_pairs(self.0, pair, weights.0), P::add_pairs(self.1, pair, weights.1))
    }

    #[inline(always)]
    unsafe fn with_high_half(self, other: Self) -> Self {
        Self::new(self.0, other.1)
    }
}

impl<E: Wide, P: Products> Depthwise<E> for Ints<P>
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
        let (first, second) = (load(window.add(*taps)), load(window.add(*taps.add(1))));
        let weights = Self::weights(weights).reordered();
        Self::new(
            P::add_pairs(self.0, _mm256_unpacklo_epi16(first, second), weights.0),
            P::add_pairs(self.1, _mm256_unpackhi_epi16(first, second), weights.1),
        )
    }

    /// Unpacking works within 128-bit halves, which swaps channels 4 to 7 with 8 to 11.
    #[inline(always)]
    unsafe fn reordered(self) -> Self {
        Self::new(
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
    unsafe fn bias(bias: &[f32; LANES]) -> Self {
        Self::weights(bias.as_ptr())
    }

    #[inline(always)]
    unsafe fn store(sums: &[Self], bounds: [f32; 2], _: &[f32; LANES], place: Destination<f32>) {
        let (least, greatest) = (_mm256_set1_ps(bounds[0]), _mm256_set1_ps(bounds[1]));
        for pixel in 0..sums.len() {
            // These return their second operand if it is NaN.
            let low = _mm256_min_ps(greatest, _mm256_max_ps(least, sums[pixel].0));
            let high = _mm256_min_ps(greatest, _mm256_max_ps(least, sums[pixel].1));
            place.write(pixel, bytemuck::cast([low, high]));
        }
    }
}

impl Dense<f32> for Floats {
    const DEPTH: usize = 1;
    const HAS_HALVES: bool = true;

    #[inline(always)]
    unsafe fn weights(weights: *const f32) -> Self {
        Self(_mm256_loadu_ps(weights), _mm256_loadu_ps(weights.add(8)))
    }

    #[inline(always)]
    unsafe fn accumulate(self, input: *const f32, weights: Self) -> Self {
        self.plus_product(Self(_mm256_set1_ps(*input), _mm256_set1_ps(*input)), weights)
    }

    #[inline(always)]
    unsafe fn with_high_half(self, other: Self) -> Self {
        Self(self.0, other.1)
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
