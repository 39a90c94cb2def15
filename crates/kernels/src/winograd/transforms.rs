//! The additions before and after the multiplications.

#![allow(clippy::needless_range_loop, reason = "fixed-size index loops unroll into registers")]

use std::num::Wrapping;
use std::ops::{Add, Sub};

use bytemuck::Pod;

use super::{POSITIONS, SIDE, STEP};
use crate::job::{LANES, Unscaled};

/// One position of each filter's transform, as the weights of a pointwise layer. They stay within ±2,295.
pub fn transformed_weights(weights: &[i16], depth: usize, position: usize) -> Vec<i16> {
    const DOUBLED: [[i16; 3]; SIDE] = [[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]];
    let mut transformed = vec![0; weights.len() / 9];
    for (sums, filter) in transformed.chunks_exact_mut(depth).zip(weights.chunks_exact(9 * depth)) {
        for (tap, weights) in filter.chunks_exact(depth).enumerate() {
            let factor = DOUBLED[position / SIDE][tap / 3] * DOUBLED[position % SIDE][tap % 3];
            if factor != 0 {
                sums.iter_mut().zip(weights).for_each(|(sum, weight)| *sum += factor * weight);
            }
        }
    }
    transformed
}

pub type Block<T> = [Wrapping<T>; LANES];

#[inline(always)]
fn plus<T: Pod + Add<Output = T>>(mut a: [T; LANES], b: [T; LANES]) -> [T; LANES] {
    (0..LANES).for_each(|lane| a[lane] = a[lane] + b[lane]);
    a
}

#[inline(always)]
fn minus<T: Pod + Sub<Output = T>>(mut a: [T; LANES], b: [T; LANES]) -> [T; LANES] {
    (0..LANES).for_each(|lane| a[lane] = a[lane] - b[lane]);
    a
}

/// Fills `transformed`, as `[position][tile][block of channels]`. The values stay within ±1,020. A last
/// block takes in some of the next pixel, which meets no weights.
#[inline(always)]
pub fn transform_inputs(
    staged: &[Unscaled],
    channels: usize,
    [down, across]: [usize; 2],
    transformed: &mut [Block<i16>],
) {
    #[inline(always)]
    fn along([a, b, c, d]: [Block<i16>; SIDE]) -> [Block<i16>; SIDE] {
        [minus(a, c), plus(b, c), minus(c, b), minus(b, d)]
    }
    let (row_length, blocks) = ((across * STEP + STEP) * channels, channels.div_ceil(LANES));
    let stride = transformed.len() / POSITIONS;
    for tile_row in 0..down {
        for block in 0..blocks {
            let corner = tile_row * STEP * row_length + block * LANES;
            let mut columns = [[[Wrapping(0); LANES]; SIDE]; SIDE];
            // Neighbouring tiles share two columns.
            for pair in 0..across + 1 {
                (columns[0], columns[1]) = (columns[2], columns[3]);
                for column in 0..STEP {
                    let start = corner + (pair * STEP + column) * channels;
                    for row in 0..SIDE {
                        columns[STEP + column][row]
                            .copy_from_slice(&staged[start + row * row_length..][..LANES]);
                    }
                    columns[STEP + column] = along(columns[STEP + column]);
                }
                let Some(tile) = pair.checked_sub(1) else { continue };
                let place = (tile_row * across + tile) * blocks + block;
                for row in 0..SIDE {
                    let values =
                        along([columns[0][row], columns[1][row], columns[2][row], columns[3][row]]);
                    for column in 0..SIDE {
                        transformed[place + (row * SIDE + column) * stride] = values[column];
                    }
                }
            }
        }
    }
}

/// Writes one block's true sums for two output rows. `sums` has strides for positions and for tiles.
#[inline(always)]
pub fn transform_sums(
    sums: &[Block<i32>],
    [positions, tiles]: [usize; 2],
    bias: &[i32; LANES],
    rows: &mut [Block<i32>],
) {
    #[inline(always)]
    fn along([a, b, c, d]: [Block<i32>; SIDE]) -> [Block<i32>; STEP] {
        [plus(plus(a, b), c), minus(minus(b, c), d)]
    }
    let (upper, lower) = rows.split_at_mut(rows.len() / STEP);
    let pairs = upper.as_chunks_mut::<STEP>().0.iter_mut().zip(lower.as_chunks_mut::<STEP>().0);
    for (tile, (upper, lower)) in pairs.enumerate() {
        let mut narrowed = [[[Wrapping(0); LANES]; SIDE]; STEP];
        for row in 0..SIDE {
            let at = |column| sums[tile * tiles + (row * SIDE + column) * positions];
            [narrowed[0][row], narrowed[1][row]] = along([at(0), at(1), at(2), at(3)]);
        }
        for column in 0..STEP {
            let mut outputs = along(narrowed[column]);
            for output in &mut outputs {
                (0..LANES)
                    .for_each(|lane| output[lane] = (output[lane] >> 2) + Wrapping(bias[lane]));
            }
            [upper[column], lower[column]] = outputs;
        }
    }
}
