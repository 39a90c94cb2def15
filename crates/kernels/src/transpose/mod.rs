//! Reorders a tensor's axes.

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod squares;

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
