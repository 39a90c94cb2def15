//! Both passes in terms of single vector operations, for an architecture that has intrinsics.

use super::strips::{Block, LANES, Strips, Vector, load, store};
use super::{Filter, Rows};

/// What an architecture provides.
pub trait Lanes: Copy {
    /// 16 fixed-point sums.
    type Sums: Copy;

    /// Sums that start at a half, so that `narrow` rounds.
    fn halves(self) -> Self::Sums;
    /// Adds each byte times `weight` to its sum.
    fn add(self, sums: Self::Sums, bytes: Vector, weight: i32) -> Self::Sums;
    /// The sums' whole parts, clamped to bytes.
    fn narrow(self, sums: Self::Sums) -> Vector;
    /// The bytes of `a` and `b` in turn.
    fn interleave(self, a: Vector, b: Vector) -> [Vector; 2];
}

#[inline(always)]
pub fn vertical(lanes: impl Lanes, source: Rows, filter: &Filter) -> Vec<u8> {
    let mut results = vec![0; filter.taps().len() * source.length];
    for ((first, weights), row) in filter.taps().zip(results.chunks_exact_mut(source.length)) {
        for (index, target) in row.chunks_mut(LANES).enumerate() {
            let mut offset = first * source.stride + index * LANES;
            let mut sums = lanes.halves();
            for &weight in weights {
                sums = lanes.add(sums, load(source.bytes, offset), weight);
                offset += source.stride;
            }
            store(lanes.narrow(sums), target);
        }
    }
    results
}

impl<L: Lanes> Strips for L {
    /// A pixel's channels go together, so that their sums do not wait for each other.
    #[inline(always)]
    fn filter_columns<const CHANNELS: usize>(
        self,
        columns: &[Vector],
        filter: &Filter,
        results: &mut [Vector],
    ) {
        let pixels = columns.as_chunks::<CHANNELS>().0;
        for ((first, weights), result) in filter.taps().zip(results.as_chunks_mut::<CHANNELS>().0) {
            let mut sums = [self.halves(); CHANNELS];
            for (pixel, &weight) in pixels[first..].iter().zip(weights) {
                for channel in 0..CHANNELS {
                    sums[channel] = self.add(sums[channel], pixel[channel], weight);
                }
            }
            for channel in 0..CHANNELS {
                result[channel] = self.narrow(sums[channel]);
            }
        }
    }

    /// Each perfect shuffle rotates the bits of a byte's index by one, so four swap row and column.
    #[inline(always)]
    fn transpose(self, block: Block) -> Block {
        shuffle(self, shuffle(self, shuffle(self, shuffle(self, block))))
    }
}

#[inline(always)]
fn shuffle(lanes: impl Lanes, block: Block) -> Block {
    let mut shuffled = block;
    for row in 0..LANES / 2 {
        [shuffled[2 * row], shuffled[2 * row + 1]] =
            lanes.interleave(block[row], block[row + LANES / 2]);
    }
    shuffled
}
