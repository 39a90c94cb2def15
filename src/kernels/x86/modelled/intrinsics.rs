//! The AVX-512 intrinsics in use, lane by lane in plain Rust. They shadow the real ones.

pub use std::arch::x86_64::*;
use std::array::from_fn;
use std::mem::transmute_copy;

/// The same bits as another type of the same size, all of whose bit patterns are valid.
unsafe fn cast<A, B>(value: A) -> B {
    assert_eq!(size_of::<A>(), size_of::<B>());
    transmute_copy(&value)
}

/// `name(arguments as arrays) -> register = the value of lane i`.
macro_rules! model {
    ($($name:ident $(<$constant:ident: $kind:ty>)? ($($argument:ident: $register:ty as $lanes:ty),*)
        -> $result:ty as $output:ty = |$i:pat_param| $lane:expr;)+) => {
        $(pub unsafe fn $name $(<const $constant: $kind>)? ($($argument: $register),*) -> $result {
            $(let $argument: $lanes = cast($argument);)*
            cast::<$output, $result>(from_fn(|$i| $lane))
        })+
    };
}

type I = __m512i;
type F = __m512;
type Ints = [i32; 16];
type Unsigned = [u32; 16];
type Longs = [i64; 8];
type Words = [i16; 32];
type Floats = [f32; 16];

model! {
    _mm512_setzero_si512() -> I as Ints = |_| 0;
    _mm512_set1_epi32(a: i32 as i32) -> I as Ints = |_| a;
    _mm512_set1_epi64(a: i64 as i64) -> I as Longs = |_| a;
    _mm512_set1_ps(a: f32 as f32) -> F as Floats = |_| a;
    _mm512_loadu_si512(a: *const I as *const i32) -> I as Ints = |i| a.add(i).read_unaligned();
    _mm512_loadu_ps(a: *const f32 as *const f32) -> F as Floats = |i| a.add(i).read_unaligned();

    _mm512_add_epi32(a: I as Ints, b: I as Ints) -> I as Ints = |i| a[i].wrapping_add(b[i]);
    _mm512_sub_epi32(a: I as Ints, b: I as Ints) -> I as Ints = |i| a[i].wrapping_sub(b[i]);
    _mm512_add_epi64(a: I as Longs, b: I as Longs) -> I as Longs = |i| a[i].wrapping_add(b[i]);
    _mm512_abs_epi32(a: I as Ints) -> I as Ints = |i| a[i].wrapping_abs();
    _mm512_min_epi32(a: I as Ints, b: I as Ints) -> I as Ints = |i| a[i].min(b[i]);
    _mm512_max_epi32(a: I as Ints, b: I as Ints) -> I as Ints = |i| a[i].max(b[i]);
    _mm512_mul_epi32(a: I as Ints, b: I as Ints) -> I as Longs =
        |i| i64::from(a[2 * i]) * i64::from(b[2 * i]);
    _mm512_dpwssd_epi32(sum: I as Ints, a: I as Words, b: I as Words) -> I as Ints =
        |i| (2 * i..2 * i + 2).map(|j| i32::from(a[j]) * i32::from(b[j])).fold(sum[i], i32::wrapping_add);
    _mm512_dpbusd_epi32(sum: I as Ints, a: I as [u8; 64], b: I as [i8; 64]) -> I as Ints =
        |i| (4 * i..4 * i + 4).map(|j| i32::from(a[j]) * i32::from(b[j])).fold(sum[i], i32::wrapping_add);

    _mm512_slli_epi32<N: u32>(a: I as Ints) -> I as Ints = |i| a[i] << N;
    _mm512_srli_epi32<N: u32>(a: I as Unsigned) -> I as Unsigned = |i| a[i] >> N;
    _mm512_slli_epi64<N: u32>(a: I as Longs) -> I as Longs = |i| a[i] << N;
    _mm512_srli_epi64<N: u32>(a: I as [u64; 8]) -> I as [u64; 8] = |i| a[i] >> N;
    _mm512_sllv_epi32(a: I as Ints, n: I as Unsigned) -> I as Ints = |i| a[i].unbounded_shl(n[i]);
    _mm512_srav_epi32(a: I as Ints, n: I as Unsigned) -> I as Ints = |i| a[i].unbounded_shr(n[i]);
    _mm512_srlv_epi32(a: I as Unsigned, n: I as Unsigned) -> I as Unsigned = |i| a[i].unbounded_shr(n[i]);

    _mm512_mask_blend_epi32(k: u16 as u16, a: I as Ints, b: I as Ints) -> I as Ints =
        |i| if k >> i & 1 == 1 { b[i] } else { a[i] };
    _mm512_mask_sub_epi32(kept: I as Ints, k: u16 as u16, a: I as Ints, b: I as Ints) -> I as Ints =
        |i| if k >> i & 1 == 1 { a[i].wrapping_sub(b[i]) } else { kept[i] };
    _mm512_castsi256_si512(a: __m256i as [i32; 8]) -> I as Ints = |i| a[i % 8];
    _mm512_inserti64x4<N: usize>(a: I as Longs, b: __m256i as [i64; 4]) -> I as Longs =
        |i| if i / 4 == N { b[i % 4] } else { a[i] };
    _mm512_permutexvar_epi16(index: I as Words, a: I as Words) -> I as Words = |i| a[index[i] as usize % 32];

    _mm512_cvtepu8_epi32(a: __m128i as [u8; 16]) -> I as Ints = |i| a[i].into();
    _mm512_cvtepi32_epi8(a: I as Ints) -> __m128i as [u8; 16] = |i| a[i] as u8;
    _mm512_cvtepi32_ps(a: I as Ints) -> F as Floats = |i| a[i] as f32;
    _mm512_cvtps_epi32(a: F as Floats) -> I as Ints = |i| _mm_cvtss_si32(_mm_set_ss(a[i]));
    _mm512_mul_ps(a: F as Floats, b: F as Floats) -> F as Floats = |i| a[i] * b[i];
    _mm512_fmadd_ps(a: F as Floats, b: F as Floats, c: F as Floats) -> F as Floats = |i| a[i].mul_add(b[i], c[i]);
    _mm512_min_ps(a: F as Floats, b: F as Floats) -> F as Floats = |i| if a[i] < b[i] { a[i] } else { b[i] };
    _mm512_max_ps(a: F as Floats, b: F as Floats) -> F as Floats = |i| if a[i] > b[i] { a[i] } else { b[i] };
}

pub unsafe fn _mm512_cmplt_epi32_mask(a: I, b: I) -> u16 {
    let (a, b): (Ints, Ints) = (cast(a), cast(b));
    (0..16).map(|i| u16::from(a[i] < b[i]) << i).sum()
}

pub unsafe fn _mm512_mask_storeu_ps(output: *mut f32, k: u16, a: F) {
    let a: Floats = cast(a);
    (0..16).filter(|i| k >> i & 1 == 1).for_each(|i| output.add(i).write_unaligned(a[i]));
}
