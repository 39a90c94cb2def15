//! Transposes a matrix in squares whose rows are vectors of the target's baseline.

use bytemuck::cast;

type Row = [u8; 16];

pub fn suit<T>(rows: usize, columns: usize) -> bool {
    matches!(size_of::<T>(), 1 | 4) && rows.min(columns) * size_of::<T>() >= size_of::<Row>()
}

/// The output has `rows` by `columns` elements, `SIDE` of which fill a vector.
pub fn transpose<const SIDE: usize>(
    [rows, columns]: [usize; 2],
    stride: usize,
    input: &[u8],
    output: &mut [u8],
) {
    let size = size_of::<Row>() / SIDE;
    // The last squares overlap those before them.
    let starts =
        |length: usize| (0..length.div_ceil(SIDE)).map(move |at| (at * SIDE).min(length - SIDE));
    for row in starts(rows) {
        for column in starts(columns) {
            let mut square = [[0; 16]; SIDE];
            for (at, line) in square.iter_mut().enumerate() {
                line.copy_from_slice(&input[((column + at) * stride + row) * size..][..16]);
            }
            for _ in 0..SIDE.ilog2() {
                let before = square;
                for at in 0..SIDE / 2 {
                    [square[2 * at], square[2 * at + 1]] =
                        zip::<SIDE>(before[at], before[at + SIDE / 2]);
                }
            }
            for (at, line) in square.iter().enumerate() {
                output[((row + at) * columns + column) * size..][..16].copy_from_slice(line);
            }
        }
    }
}

/// The elements of `a` and `b` in turn.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn zip<const SIDE: usize>(a: Row, b: Row) -> [Row; 2] {
    use std::arch::x86_64::*;
    let (a, b) = (cast(a), cast(b));
    // SAFETY: every x86-64 CPU has SSE2.
    cast(unsafe {
        match SIDE {
            4 => [_mm_unpacklo_epi32(a, b), _mm_unpackhi_epi32(a, b)],
            _ => [_mm_unpacklo_epi8(a, b), _mm_unpackhi_epi8(a, b)],
        }
    })
}

#[cfg(target_arch = "aarch64")]
#[inline(always)]
fn zip<const SIDE: usize>(a: Row, b: Row) -> [Row; 2] {
    use std::arch::aarch64::*;
    use std::mem::transmute;
    // SAFETY: NEON is part of the target's baseline, and any bits are a vector or bytes.
    unsafe {
        match SIDE {
            4 => {
                let (a, b): ([u32; 4], [u32; 4]) = (cast(a), cast(b));
                transmute::<uint32x4x2_t, [Row; 2]>(vzipq_u32(
                    vld1q_u32(a.as_ptr()),
                    vld1q_u32(b.as_ptr()),
                ))
            }
            _ => transmute::<uint8x16x2_t, [Row; 2]>(vzipq_u8(
                vld1q_u8(a.as_ptr()),
                vld1q_u8(b.as_ptr()),
            )),
        }
    }
}
