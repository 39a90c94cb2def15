//! Convolutions in tiles: a few pixels of one or two blocks, whose sums stay in registers.

use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
use std::mem::MaybeUninit;
use std::ops::Range;

use super::lanes::{Dense, Depthwise, Sums};
use crate::job::{ConvJob, Element, LANES};
use crate::set::Destination;

/// Pixels whose sums wait in the nearest cache to be stored together.
const STRETCH: usize = 24;
/// The last stretch takes a short remainder with it.
const MAX_STRETCH: usize = 36;
/// Pixels in a tile at most. Each needs a general register.
const MAX_PIXELS: usize = 8;
/// Blocks in the tile of a job with one pixel. Fewer would wait for their own sums.
const BLOCKS_FOR_ONE: usize = 4;

type Stretch<V> = [MaybeUninit<V>; MAX_STRETCH];

#[inline(always)]
fn stretch_from(start: usize, pixels: usize) -> Range<usize> {
    start..if pixels - start <= MAX_STRETCH { pixels } else { start + STRETCH }
}

/// Runs `$tile` for tiles that cover `$pixels`, each with its first pixel and its constant size. The
/// last two share what is left, since a small tile waits for its own sums.
macro_rules! for_each_tile {
    ($pixels:expr, $most:expr, |$first:ident, $size:ident| $tile:expr) => {
        let mut $first = $pixels.start;
        while $first < $pixels.end {
            let left = $pixels.end - $first;
            let size = if left <= $most { left } else if left < $most + $most / 2 { left.div_ceil(2) } else { $most };
            for_each_tile!(@sizes size, $most, $size, $tile, 8 7 6 5 4 3 2 1);
            $first += size;
        }
    };
    (@sizes $value:ident, $most:expr, $size:ident, $tile:expr, $($each:literal)+) => {
        $(if const { $each <= $most } && $value == $each {
            const $size: usize = $each;
            $tile;
        } else)+ {
            unreachable!();
        }
    };
}

/// Where a job's sums go: to the output at once, or through a stretch.
struct Sink<'a, E: Element, V> {
    job: &'a ConvJob<'a, E>,
    output: *mut E::Stored,
    first_block: usize,
    pixels: Range<usize>,
    stretches: &'a mut [Stretch<V>],
}

/// Fetches the next blocks' weights while the tiles of these pass. Float weights fill no cache near
/// the core, and the first tile to need them would wait for memory.
#[derive(Clone, Copy)]
struct Prefetch {
    next: *const i8,
    /// Bytes for each step of a tile.
    stride: usize,
}

impl<E: Element, V: Sums<E>> Sink<'_, E, V> {
    /// Takes a tile's sums for one of the blocks from `first_block` on.
    #[inline(always)]
    unsafe fn put<const PIXELS: usize>(&mut self, block: usize, pixel: usize, sums: [V; PIXELS]) {
        if V::STORES_LATE {
            let stretch = self.stretches.get_unchecked_mut(block).as_mut_ptr();
            stretch.add(pixel - self.pixels.start).cast::<[V; PIXELS]>().write(sums);
        } else if self.job.block_channels(self.first_block + block) == LANES {
            self.store(block, pixel, &sums, LANES);
        } else {
            self.store(block, pixel, &sums, self.job.block_channels(self.first_block + block));
        }
    }

    /// Ends a stretch, for all of whose pixels `put` has had the sums of `blocks` blocks.
    #[inline(always)]
    unsafe fn flush(&mut self, blocks: usize) {
        if V::STORES_LATE {
            for block in 0..blocks {
                let sums = self.stretches.get_unchecked(block).as_ptr().cast();
                let sums = std::slice::from_raw_parts(sums, self.pixels.len());
                let count = self.job.block_channels(self.first_block + block);
                self.store(block, self.pixels.start, sums, count);
            }
        }
    }

    #[inline(always)]
    unsafe fn store(&self, block: usize, pixel: usize, sums: &[V], count: usize) {
        let (job, block) = (self.job, self.first_block + block);
        let start = self.output.add(pixel * job.output_stride + block * LANES);
        let place = Destination { start, stride: job.output_stride, count };
        V::store(sums, job.finish, job.blocks.get_unchecked(block), place);
    }
}

/// Where the windows of `PIXELS` pixels from `first` on start, counted from `origin`.
#[inline(always)]
unsafe fn windows<E: Element, const PIXELS: usize>(
    job: &ConvJob<E>,
    origin: *const E,
    first: usize,
) -> [*const E; PIXELS] {
    let mut windows = [origin; PIXELS];
    for pixel in 0..PIXELS {
        windows[pixel] = origin.add(*job.pixels.get_unchecked(first + pixel));
    }
    windows
}

/// A dense convolution in tiles of up to `PIXELS` pixels and `BLOCKS` blocks. The blocks' weights
/// stay in the cache while all pixels pass.
#[inline(always)]
pub unsafe fn dense<E: Element, V: Dense<E>, const PIXELS: usize, const BLOCKS: usize>(
    job: &ConvJob<E>,
    output: &mut [E::Stored],
) {
    // No store can change a copy, so its fields need not be read again for each tile.
    let job = &ConvJob { ..*job };
    let stretches = &mut [[MaybeUninit::<V>::uninit(); MAX_STRETCH]; BLOCKS_FOR_ONE];
    let sink =
        &mut Sink { job, output: output.as_mut_ptr(), first_block: 0, pixels: 0..0, stretches };
    const LINE: usize = size_of::<[f32; LANES]>();
    let stride = (BLOCKS * LINE).div_ceil(job.pixels.len().div_ceil(PIXELS)).min(LINE);
    while sink.first_block < job.blocks.len() {
        let left = job.blocks.len() - sink.first_block;
        let is_for_one = job.pixels.len() == 1 && left >= BLOCKS_FOR_ONE;
        let blocks = if is_for_one {
            BLOCKS_FOR_ONE
        } else if left >= BLOCKS {
            BLOCKS
        } else {
            1
        };
        let end = (sink.first_block + blocks) * job.runs.len() * job.run_length * LANES;
        let stride = if left > blocks { stride } else { 0 };
        let ahead = &mut Prefetch { next: job.weights.as_ptr().add(end).cast(), stride };
        sink.pixels = 0..0;
        while sink.pixels.end < job.pixels.len() {
            sink.pixels = stretch_from(sink.pixels.end, job.pixels.len());
            if is_for_one {
                dense_tile::<E, V, 1, BLOCKS_FOR_ONE, false>(sink, ahead, 0);
            } else if const { V::HAS_HALVES } && job.block_channels(sink.first_block) <= LANES / 2 {
                for_each_tile!(sink.pixels, MAX_PIXELS, |first, N| dense_tile::<E, V, N, 1, true>(
                    sink, ahead, first
                ));
            } else if const { BLOCKS > 1 } && blocks == BLOCKS {
                for_each_tile!(
                    sink.pixels,
                    PIXELS,
                    |first, N| dense_tile::<E, V, N, BLOCKS, false>(sink, ahead, first)
                );
            } else {
                for_each_tile!(sink.pixels, PIXELS, |first, N| dense_tile::<E, V, N, 1, false>(
                    sink, ahead, first
                ));
            }
            sink.flush(blocks);
        }
        sink.first_block += blocks;
    }
}

/// With `HALF`, only the lower half of the block is real.
#[inline(always)]
unsafe fn dense_tile<E, V, const PIXELS: usize, const BLOCKS: usize, const HALF: bool>(
    sink: &mut Sink<E, V>,
    ahead: &mut Prefetch,
    first_pixel: usize,
) where
    E: Element,
    V: Dense<E>,
{
    let job = sink.job;
    let blocks = job.blocks.get_unchecked(sink.first_block..sink.first_block + BLOCKS);
    let windows = windows::<E, PIXELS>(job, job.staged.as_ptr(), first_pixel);
    let mut sums = [[V::bias(&blocks[0]); PIXELS]; BLOCKS];
    for block in 1..BLOCKS {
        sums[block] = [V::bias(&blocks[block]); PIXELS];
    }
    if size_of::<E>() == 1 && !job.pixel_terms.is_empty() {
        for block in 0..BLOCKS {
            for pixel in 0..PIXELS {
                let term = *job.pixel_terms.get_unchecked(first_pixel + pixel);
                sums[block][pixel] = sums[block][pixel].plus_term(term);
            }
        }
    }

    let block_weights = job.runs.len() * job.run_length * LANES;
    let mut weights = job.weights.as_ptr().add(sink.first_block * block_weights);
    // A window has runs and no run is empty. Saying so keeps the sums in their registers.
    std::hint::assert_unchecked(!job.runs.is_empty());
    for &run in job.runs {
        let mut index = run;
        loop {
            // A tile of one register for each pixel has no load to spare.
            if const { size_of::<E>() == 4 && PIXELS > 1 && !HALF && (BLOCKS > 1 || V::HAS_HALVES) }
            {
                _mm_prefetch::<_MM_HINT_T1>(ahead.next);
                ahead.next = ahead.next.wrapping_add(ahead.stride);
            }
            for block in 0..BLOCKS {
                let loaded = V::weights(weights.add(block * block_weights));
                for pixel in 0..PIXELS {
                    sums[block][pixel] =
                        sums[block][pixel].accumulate(windows[pixel].add(index), loaded);
                }
            }
            weights = weights.add(V::DEPTH * LANES);
            index += V::DEPTH;
            if index == run + job.run_length {
                break;
            }
        }
    }

    for block in 0..BLOCKS {
        for pixel in 0..if HALF { PIXELS } else { 0 } {
            sums[block][pixel] = sums[block][pixel].with_high_half(V::bias(&blocks[0]));
        }
        sink.put(block, first_pixel, sums[block]);
    }
}

/// A depthwise convolution, up to `PIXELS` pixels at a time. A stretch of pixels goes through all
/// blocks while its input is in the cache.
#[inline(always)]
pub unsafe fn depthwise<E: Element, V: Depthwise<E>, const PIXELS: usize>(
    job: &ConvJob<E>,
    output: &mut [E::Stored],
) {
    let job = &ConvJob { ..*job };
    let stretches = &mut [[MaybeUninit::<V>::uninit(); MAX_STRETCH]];
    let sink =
        &mut Sink { job, output: output.as_mut_ptr(), first_block: 0, pixels: 0..0, stretches };
    while sink.pixels.end < job.pixels.len() {
        sink.pixels = stretch_from(sink.pixels.end, job.pixels.len());
        for block in 0..job.blocks.len() {
            sink.first_block = block;
            for_each_tile!(sink.pixels, PIXELS, |first, N| depthwise_tile::<E, V, N>(sink, first));
            sink.flush(1);
        }
    }
}

#[inline(always)]
unsafe fn depthwise_tile<E: Element, V: Depthwise<E>, const PIXELS: usize>(
    sink: &mut Sink<E, V>,
    first_pixel: usize,
) {
    let (job, block, tap_length) = (sink.job, sink.first_block, LANES * V::HEIGHT);
    let windows =
        windows::<E, PIXELS>(job, job.staged.as_ptr().add(block * tap_length), first_pixel);
    let mut sums = [V::bias(job.blocks.get_unchecked(block)).reordered(); PIXELS];
    let mut weights = job.weights.as_ptr().add(block * job.runs.len() * tap_length);
    let Range { start: mut taps, end } = job.runs.as_ptr_range();
    loop {
        for pixel in 0..PIXELS {
            sums[pixel] = sums[pixel].accumulate_taps(windows[pixel], taps, weights);
        }
        (taps, weights) = (taps.add(V::TAPS), weights.add(V::TAPS * tap_length));
        if taps == end {
            break;
        }
    }
    for pixel in 0..PIXELS {
        sums[pixel] = sums[pixel].reordered();
    }
    sink.put(0, first_pixel, sums);
}
