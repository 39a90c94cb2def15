//! The horizontal pass on transposed strips of 16 rows.
//!
//! A vector then holds one column, so that one weight serves all its lanes, whatever the channels
//! and the filter's width.

use super::{Filter, Rows};

pub const LANES: usize = 16;
pub type Vector = [u8; LANES];
pub type Block = [Vector; LANES];

/// What an architecture provides.
pub trait Strips: Copy {
    fn transpose(self, block: Block) -> Block;
    /// Writes the `CHANNELS` columns of each of the filter's results.
    fn filter_columns<const CHANNELS: usize>(
        self,
        columns: &[Vector],
        filter: &Filter,
        results: &mut [Vector],
    );
}

#[inline(always)]
pub fn horizontal(cpu: impl Strips, source: Rows, channels: usize, filter: &Filter) -> Vec<u8> {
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
            *block = cpu.transpose(rows);
        }
        let (inputs, outputs) = (columns.as_flattened(), filtered.as_flattened_mut());
        match channels {
            1 => cpu.filter_columns::<1>(inputs, filter, outputs),
            _ => cpu.filter_columns::<3>(inputs, filter, outputs),
        }
        let strip = &mut results[top * length..][..LANES * length];
        for (index, &block) in filtered.iter().enumerate() {
            for (row, vector) in cpu.transpose(block).into_iter().enumerate() {
                store(vector, &mut strip[row * length + index * LANES..(row + 1) * length]);
            }
        }
    }
    results
}

/// The bytes from `offset` on, with zeros past the end. Lanes past a row's end are never stored.
#[inline(always)]
pub fn load(bytes: &[u8], offset: usize) -> Vector {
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
pub fn store(vector: Vector, target: &mut [u8]) {
    match target.first_chunk_mut() {
        Some(whole) => *whole = vector,
        None => target.copy_from_slice(&vector[..target.len()]),
    }
}
