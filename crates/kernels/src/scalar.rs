//! Stores that the vector kernels of every architecture share.

#![allow(unsafe_op_in_unsafe_fn, reason = "the function's contract covers every operation")]

use super::job::LANES;
use super::set::Destination;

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

impl<T: Copy> Destination<T> {
    /// Writes one pixel's real channels.
    ///
    /// # Safety
    ///
    /// The place has room for that pixel.
    #[cfg(not(target_arch = "arm"))]
    #[inline(always)]
    pub unsafe fn write(self, pixel: usize, values: [T; LANES]) {
        store_first(values, self.start.add(pixel * self.stride), self.count);
    }
}
