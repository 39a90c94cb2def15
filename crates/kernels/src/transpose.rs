//! Reorders a tensor's axes.

use super::set::vectorized;

/// Writes `input`, of `shape`, to `output` so that output axis `n` is input axis `axes[n]`.
pub fn transpose<T: Copy>(shape: &[usize], axes: &[usize], input: &[T], output: &mut [T]) {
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

fn gather<T: Copy>(walk: &[(usize, usize)], input: &[T], output: &mut [T]) {
    match *walk {
        [] | [(_, 1)] => output.copy_from_slice(&input[..output.len()]),
        // Interleaving a few planes is how images and channel shuffles get here.
        [(_, 1), (2, stride)] => interleave::<T, 2>(stride, input, output),
        [(_, 1), (3, stride)] => interleave::<T, 3>(stride, input, output),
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

fn interleave<T: Copy, const PLANES: usize>(stride: usize, input: &[T], output: &mut [T]) {
    let (pixels, _) = output.as_chunks_mut::<PLANES>();
    let planes: [&[T]; PLANES] =
        std::array::from_fn(|plane| &input[plane * stride..][..pixels.len()]);
    vectorized(
        #[inline(always)]
        || {
            for (index, pixel) in pixels.iter_mut().enumerate() {
                *pixel = planes.map(|plane| plane[index]);
            }
        },
    );
}
