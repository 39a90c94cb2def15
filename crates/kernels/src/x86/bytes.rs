//! Loops that only move bytes.

use std::arch::x86_64::*;

use crate::packing::STACK;
use crate::portable;
use crate::set::Stack;

/// [`portable::stack`].
#[target_feature(enable = "avx2")]
pub unsafe fn stack(stack: &Stack, output: &mut [[u8; STACK]]) {
    const STEP: usize = size_of::<__m256i>();
    let Some(last) = output.len().checked_sub(STEP) else { return portable::stack(stack, output) };
    let Stack { rows, keep, flip } = *stack;
    let keep = _mm256_set1_epi32(i32::from_ne_bytes(keep));
    let flip = _mm256_set1_epi32(i32::from_ne_bytes(flip));
    // Unpacking works within 128-bit halves, so each half first takes every other four bytes.
    let order = _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7);
    for step in 0..output.len().div_ceil(STEP) {
        let start = last.min(step * STEP);
        let load = |level: usize| {
            let bytes = _mm256_loadu_si256(rows[level].as_ptr().add(start).cast());
            _mm256_permutevar8x32_epi32(bytes, order)
        };
        let (a, b, c, d) = (load(0), load(1), load(2), load(3));
        let (ab, cd) = (_mm256_unpacklo_epi8(a, b), _mm256_unpacklo_epi8(c, d));
        let (first, second) = (_mm256_unpacklo_epi16(ab, cd), _mm256_unpackhi_epi16(ab, cd));
        let (ab, cd) = (_mm256_unpackhi_epi8(a, b), _mm256_unpackhi_epi8(c, d));
        let (third, fourth) = (_mm256_unpacklo_epi16(ab, cd), _mm256_unpackhi_epi16(ab, cd));
        let output = output.as_mut_ptr().add(start).cast::<__m256i>();
        for (index, stacks) in [first, second, third, fourth].into_iter().enumerate() {
            let stacks = _mm256_xor_si256(_mm256_and_si256(stacks, keep), flip);
            output.add(index).write_unaligned(stacks);
        }
    }
}

/// [`stack`] at twice the width.
#[target_feature(enable = "avx512f,avx512bw")]
pub unsafe fn stack_512(stack: &Stack, output: &mut [[u8; STACK]]) {
    const STEP: usize = size_of::<__m512i>();
    let Some(last) = output.len().checked_sub(STEP) else { return self::stack(stack, output) };
    let Stack { rows, keep, flip } = *stack;
    let keep = _mm512_set1_epi32(i32::from_ne_bytes(keep));
    let flip = _mm512_set1_epi32(i32::from_ne_bytes(flip));
    let order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    let stacks = |[a, b, c, d]: [__m512i; STACK]| {
        let (a, b) = (_mm512_permutexvar_epi32(order, a), _mm512_permutexvar_epi32(order, b));
        let (c, d) = (_mm512_permutexvar_epi32(order, c), _mm512_permutexvar_epi32(order, d));
        let low = (_mm512_unpacklo_epi8(a, b), _mm512_unpacklo_epi8(c, d));
        let high = (_mm512_unpackhi_epi8(a, b), _mm512_unpackhi_epi8(c, d));
        let masked = |stacks| _mm512_xor_si512(_mm512_and_si512(stacks, keep), flip);
        [
            masked(_mm512_unpacklo_epi16(low.0, low.1)),
            masked(_mm512_unpackhi_epi16(low.0, low.1)),
            masked(_mm512_unpacklo_epi16(high.0, high.1)),
            masked(_mm512_unpackhi_epi16(high.0, high.1)),
        ]
    };
    for step in 0..output.len().div_ceil(STEP) {
        let start = last.min(step * STEP);
        let load = |level: usize| _mm512_loadu_si512(rows[level].as_ptr().add(start).cast());
        let output = output.as_mut_ptr().add(start).cast::<[__m512i; STACK]>();
        output.write_unaligned(stacks([load(0), load(1), load(2), load(3)]));
    }
}

/// [`portable::look_up`].
///
/// A shuffle looks up 16 entries, and gives zero for a negative index. The index drops by 16 from one
/// row of the table to the next, so a byte meets each row of its half up to its own. The rows hold
/// differences, which add up to that row's entry.
#[target_feature(enable = "avx2")]
pub unsafe fn look_up(table: &[u8; 256], input: &[u8], output: &mut [u8]) {
    let mut rows: [__m128i; 16] = bytemuck::cast(*table);
    for row in (0..16).rev().filter(|row| row % 8 != 0) {
        rows[row] = _mm_xor_si128(rows[row], rows[row - 1]);
    }
    let (input, output) = (input.as_chunks::<32>(), output.as_chunks_mut::<32>());
    for (output, input) in output.0.iter_mut().zip(input.0) {
        let bytes: __m256i = bytemuck::cast(*input);
        let mut index = _mm256_and_si256(bytes, _mm256_set1_epi8(0x7f));
        let mut halves = [_mm256_setzero_si256(); 2];
        for row in 0..8 {
            for half in 0..2 {
                let entries = _mm256_broadcastsi128_si256(rows[half * 8 + row]);
                halves[half] = _mm256_xor_si256(halves[half], _mm256_shuffle_epi8(entries, index));
            }
            index = _mm256_sub_epi8(index, _mm256_set1_epi8(16));
        }
        *output = bytemuck::cast(_mm256_blendv_epi8(halves[0], halves[1], bytes));
    }
    portable::look_up(table, input.1, output.1);
}

/// [`look_up`], with the permutation of 128 bytes that all but the first CPUs with VNNI have.
#[target_feature(enable = "avx512f,avx512bw")]
pub unsafe fn look_up_512(table: &[u8; 256], input: &[u8], output: &mut [u8]) {
    #[target_feature(enable = "avx512f,avx512bw,avx512vbmi")]
    unsafe fn permute(table: &[u8; 256], input: &[u8], output: &mut [u8]) {
        let [a, b, c, d] = table.as_ptr().cast::<[__m512i; 4]>().read_unaligned();
        let (input, output) = (input.as_chunks::<64>(), output.as_chunks_mut::<64>());
        for (output, input) in output.0.iter_mut().zip(input.0) {
            let bytes = _mm512_loadu_si512(input.as_ptr().cast());
            let low = _mm512_permutex2var_epi8(a, bytes, b);
            let high = _mm512_permutex2var_epi8(c, bytes, d);
            let entries = _mm512_mask_blend_epi8(_mm512_movepi8_mask(bytes), low, high);
            _mm512_storeu_si512(output.as_mut_ptr().cast(), entries);
        }
        portable::look_up(table, input.1, output.1);
    }
    if is_x86_feature_detected!("avx512vbmi") {
        permute(table, input, output);
    } else {
        look_up(table, input, output);
    }
}
