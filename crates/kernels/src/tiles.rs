//! Cuts a job into tiles: a few pixels of one block, whose sums stay in registers from the bias to
//! the output. The ARM kernels work so because an in-order core cannot hide a trip through memory.
//!
//! # Safety
//!
//! Every function here, and in the modules that implement [`Tile`], needs the CPU features of its
//! kernel set. A [`ConvJob`] has passed `Kernel::run` with the packing that the tile names, and the
//! functions stay within what that asserts.

#![allow(unsafe_op_in_unsafe_fn, reason = "the module's contract covers every operation")]

use super::job::{ConvJob, Element, LANES};
use super::packing::Packing;
#[cfg(target_arch = "arm")]
use super::requantize::Channels;

/// Pixels of a depthwise layer that go through all blocks while their input is in the cache.
const DEPTHWISE_STRETCH: usize = 24;

/// A way to compute a tile.
pub trait Tile<E: Element> {
    const PACKING: Packing;

    /// Computes the pixels from `first_pixel` on. `output` is the place of the first one's block,
    /// and `weights` are the block's.
    unsafe fn compute<const PIXELS: usize>(
        job: &ConvJob<E>,
        block: usize,
        weights: *const E,
        first_pixel: usize,
        output: *mut E::Stored,
    );
}

/// Defines a constant for each kernel, with an entry point that profilers can name.
macro_rules! kernels {
    ($pixels:expr; $($constant:ident, $entry:ident: $element:ty = $tile:ty;)+) => {$(
        #[inline(never)]
        unsafe fn $entry(job: &ConvJob<$element>, output: &mut [<$element as Element>::Stored]) {
            tiles::cover::<$element, $tile, { $pixels }>(job, output);
        }

        const $constant: Kernel<$element> =
            Kernel { packing: <$tile as Tile<$element>>::PACKING, entry: $entry };
    )+};
}
pub(super) use kernels;

/// Computes a whole job in tiles of `PIXELS` pixels, or of one.
#[inline(always)]
pub unsafe fn cover<E: Element, T: Tile<E>, const PIXELS: usize>(
    job: &ConvJob<E>,
    output: &mut [E::Stored],
) {
    // No store can change a copy, so its fields need not be read again for each tile.
    let job = &ConvJob { ..*job };
    let stretch = match T::PACKING {
        Packing::Dense { .. } => job.pixels.len(),
        Packing::Depthwise { .. } | Packing::Stacked => DEPTHWISE_STRETCH,
    };
    let (output, block_weights) = (output.as_mut_ptr(), job.block_weights());
    for start in (0..job.pixels.len()).step_by(stretch) {
        let end = job.pixels.len().min(start + stretch);
        for block in 0..job.blocks.len() {
            let weights = job.weights.as_ptr().add(block * block_weights);
            let place = |pixel: usize| output.add(pixel * job.output_stride + block * LANES);
            let mut pixel = start;
            // Computing some pixels twice is quicker than computing two or more singly.
            while end >= PIXELS && pixel + 1 < end {
                let first = pixel.min(end - PIXELS);
                T::compute::<PIXELS>(job, block, weights, first, place(first));
                pixel += PIXELS;
            }
            for pixel in pixel..end {
                T::compute::<1>(job, block, weights, pixel, place(pixel));
            }
        }
    }
}

/// Where the windows of the pixels from `first` on start.
#[inline(always)]
pub unsafe fn windows<E: Element, const PIXELS: usize>(
    job: &ConvJob<E>,
    first: usize,
) -> [*const E; PIXELS] {
    std::array::from_fn(|pixel| job.staged.as_ptr().add(*job.pixels.get_unchecked(first + pixel)))
}

/// [`Channels::round_ties_away`] of each lane, kept out of the hot paths that share its caller.
#[cfg(target_arch = "arm")]
#[cold]
#[inline(never)]
pub fn round_ties_away(sums: [i32; LANES], channels: &Channels) -> [i32; LANES] {
    std::array::from_fn(|lane| channels.round_ties_away(lane, sums[lane]))
}
