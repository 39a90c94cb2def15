//! The steps that the vector kernels of every architecture take without vector instructions.

#![allow(unsafe_op_in_unsafe_fn, reason = "the function's contract covers every operation")]

use super::job::LANES;
use super::requantize::Channels;

/// [`Channels::round_ties_away`] of each lane, kept out of the hot paths that share its caller.
#[cold]
#[inline(never)]
pub fn round_ties_away(sums: [i32; LANES], channels: &Channels) -> [i32; LANES] {
    std::array::from_fn(|lane| channels.round_ties_away(lane, sums[lane]))
}

/// Writes the first `count` values, without the library call that would spill every register.
///
/// # Safety
///
/// `output` has room for `count` values, which is at most [`LANES`].
#[inline(always)]
pub unsafe fn store_first<T: Copy>(values: [T; LANES], output: *mut T, count: usize) {
    if count == LANES {
        return output.cast::<[T; LANES]>().write_unaligned(values);
    }
    let mut done = 0;
    for piece in [8, 4, 2, 1] {
        if count & piece != 0 {
            output.add(done).copy_from_nonoverlapping(values.as_ptr().add(done), piece);
            done += piece;
        }
    }
}
