//! Reorders a tensor's axes.

use bytemuck::Pod;

use super::set::vectorized;

/// Writes `input`, of `shape`, to `output` so that output axis `n` is input axis `axes[n]`.
pub fn transpose<T: Pod>(shape: &[usize], axes: &[usize], input: &[T], output: &mut [T]) {
    // Sizes and input strides in output order, with neighbours that move together joined.
    let mut walk: Vec<(usize, usize)> = Vec::with_capacity(axes.len());
    for &axis in axes.iter().filter(|&&axis| shape[axis] != 1) {
        let (size, stride) = (shape[axis], shape[axis + 1..].iter().product());
        match walk.last_mut() {
            Some(outer) if outer.1 == size * stride => *outer = (outer.0 * size, stride),
            _ => walk.push((size, stride)),
        }
    }
    if !output.is_empty() {
        gather(&walk, input, output);
    }
}

fn gather<T: Pod>(walk: &[(usize, usize)], input: &[T], output: &mut [T]) {
    match *walk {
        [] | [(_, 1)] => output.copy_from_slice(&input[..output.len()]),
        // Interleaving a few planes is how images and channel shuffles get here.
        [(_, 1), (2, stride)] => interleave::<T, 2>(stride, input, output),
        [(_, 1), (3, stride)] => interleave::<T, 3>(stride, input, output),
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        [(rows, 1), (columns, stride)] if squares::suit::<T>(rows, columns) => {
            let (input, output) = (bytemuck::cast_slice(input), bytemuck::cast_slice_mut(output));
            match size_of::<T>() {
                1 => squares::transpose::<16>([rows, columns], stride, input, output),
                _ => squares::transpose::<4>([rows, columns], stride, input, output),
            }
        }
        [(_, stride)] => {
            output.iter_mut().enumerate().for_each(|(index, value)| *value = input[index * stride]);
        }
        [(size, stride), ref inner @ ..] => {
            for (index, output) in output.chunks_exact_mut(output.len() / size).enumerate() {
                gather(inner, &input[index * stride..], output);
            }
        }
    }
}

fn interleave<T: Pod, const PLANES: usize>(stride: usize, input: &[T], output: &mut [T]) {
    // As parameters, the slices are known to lie apart, which lets the loop vectorize.
    #[inline(always)]
    fn each<T: Pod, const PLANES: usize>(
        first: &[T],
        second: &[T],
        last: &[T],
        pixels: &mut [[T; PLANES]],
    ) {
        for (((pixel, &first), &second), &last) in
            pixels.iter_mut().zip(first).zip(second).zip(last)
        {
            (pixel[0], pixel[1], pixel[PLANES - 1]) = (first, second, last);
        }
    }
    let (second, last) = (&input[stride..], &input[(PLANES - 1) * stride..]);
    vectorized(
        #[inline(always)]
        || each(input, second, last, output.as_chunks_mut::<PLANES>().0),
    );
}

/// Transposes a matrix in squares whose rows are vectors of the target's baseline.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod squares {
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
        let starts = |length: usize| {
            (0..length.div_ceil(SIDE)).map(move |at| (at * SIDE).min(length - SIDE))
        };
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
}
