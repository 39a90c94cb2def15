//! Both passes in terms of 16-byte vectors, for an architecture to fill in.
//!
//! The horizontal pass transposes strips of 16 rows. A vector then holds one column, so that one
//! weight serves all its lanes, whatever the channels and the filter's width.

use super::{Filter, Rows};

const LANES: usize = 16;
pub type Vector = [u8; LANES];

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

#[inline(always)]
pub fn horizontal(lanes: impl Lanes, source: Rows, channels: usize, filter: &Filter) -> Vec<u8> {
    // A strip would be larger than the picture.
    if source.count < LANES {
        return super::horizontal(source, channels, filter);
    }
    let length = filter.taps().len() * channels;
    let mut results = vec![0; source.count * length];
    let mut columns = vec![[[0; LANES]; LANES]; source.length.div_ceil(LANES)];
    let mut filtered = vec![[[0; LANES]; LANES]; length.div_ceil(LANES)];
    for top in (0..source.count).step_by(LANES) {
        // The last strip overlaps the one before it.
        let top = top.min(source.count - LANES);
        for (index, block) in columns.iter_mut().enumerate() {
            let mut rows = [[0; LANES]; LANES];
            for (row, vector) in rows.iter_mut().enumerate() {
                *vector = load(source.bytes, (top + row) * source.stride + index * LANES);
            }
            *block = transpose(lanes, rows);
        }
        match channels {
            1 => filter_columns::<1>(
                lanes,
                columns.as_flattened(),
                filter,
                filtered.as_flattened_mut(),
            ),
            _ => filter_columns::<3>(
                lanes,
                columns.as_flattened(),
                filter,
                filtered.as_flattened_mut(),
            ),
        }
        let strip = &mut results[top * length..][..LANES * length];
        for (index, &block) in filtered.iter().enumerate() {
            for (row, vector) in transpose(lanes, block).into_iter().enumerate() {
                store(vector, &mut strip[row * length + index * LANES..(row + 1) * length]);
            }
        }
    }
    results
}

/// A pixel's channels go together, so that their sums do not wait for each other.
#[inline(always)]
fn filter_columns<const CHANNELS: usize>(
    lanes: impl Lanes,
    columns: &[Vector],
    filter: &Filter,
    results: &mut [Vector],
) {
    let pixels = columns.as_chunks::<CHANNELS>().0;
    for ((first, weights), result) in filter.taps().zip(results.as_chunks_mut::<CHANNELS>().0) {
        let mut sums = [lanes.halves(); CHANNELS];
        for (pixel, &weight) in pixels[first..].iter().zip(weights) {
            for channel in 0..CHANNELS {
                sums[channel] = lanes.add(sums[channel], pixel[channel], weight);
            }
        }
        for channel in 0..CHANNELS {
            result[channel] = lanes.narrow(sums[channel]);
        }
    }
}

/// Each perfect shuffle rotates the bits of a byte's index by one, so four swap row and column.
#[inline(always)]
fn transpose(lanes: impl Lanes, block: [Vector; LANES]) -> [Vector; LANES] {
    shuffle(lanes, shuffle(lanes, shuffle(lanes, shuffle(lanes, block))))
}

#[inline(always)]
fn shuffle(lanes: impl Lanes, block: [Vector; LANES]) -> [Vector; LANES] {
    let mut shuffled = block;
    for row in 0..LANES / 2 {
        [shuffled[2 * row], shuffled[2 * row + 1]] =
            lanes.interleave(block[row], block[row + LANES / 2]);
    }
    shuffled
}

/// The bytes from `offset` on, with zeros past the end. Lanes past a row's end are never stored.
#[inline(always)]
fn load(bytes: &[u8], offset: usize) -> Vector {
    #[cold]
    fn padded(rest: &[u8]) -> Vector {
        std::array::from_fn(|lane| rest.get(lane).copied().unwrap_or(0))
    }
    let rest = &bytes[offset..];
    match rest.first_chunk() {
        Some(vector) => *vector,
        None => padded(rest),
    }
}

/// Stores as many lanes as `target` has room for.
#[inline(always)]
fn store(vector: Vector, target: &mut [u8]) {
    match target.first_chunk_mut() {
        Some(whole) => *whole = vector,
        None => target.copy_from_slice(&vector[..target.len()]),
    }
}
