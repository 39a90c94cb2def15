//! Reads numbers from a custom operator's options, which are a FlexBuffers map.

use anyhow::{Context, Result};
use tract_tflite::tflite::Operator;

// FlexBuffers' numbers for types.
const INTEGER: u8 = 1;
const UNSIGNED: u8 = 2;
const FLOAT: u8 = 3;
const MAP: u8 = 9;
const BOOL: u8 = 26;

pub fn number(operator: Operator, name: &str) -> Result<f64> {
    let bytes = operator.custom_options().map_or(&[][..], |options| options.bytes());
    find(bytes, name).with_context(|| format!("its options lack the number '{name}'"))
}

/// The root is at the end, and offsets point backwards. Before a map's values lie the offset of
/// its keys, their width and its length, and behind them a type for each.
fn find(bytes: &[u8], name: &str) -> Option<f64> {
    let read = |at: usize, width: usize| {
        let mut word = [0; 8];
        word.get_mut(..width)?.copy_from_slice(bytes.get(at..)?.get(..width)?);
        Some(u64::from_le_bytes(word))
    };
    let size = |at: usize, width: usize| {
        usize::try_from(read(at, width)?).ok().filter(|&size| size <= bytes.len())
    };
    let follow = |at: usize, width: usize| at.checked_sub(size(at, width)?);

    let (rest, &[root_type, root_width]) = bytes.split_last_chunk()?;
    let values = follow(rest.len().checked_sub(root_width.into())?, root_width.into())?;
    let width = 1 << (root_type & 3);
    let header = values.checked_sub(3 * width).filter(|_| root_type >> 2 == MAP)?;
    let (keys, key_width) =
        (follow(header, width)?, size(header + width, width).filter(|&width| width <= 8)?);
    let length = size(header + 2 * width, width)?;
    let key = |index: usize| {
        bytes[follow(keys + index * key_width, key_width)?..].strip_prefix(name.as_bytes())?.first()
    };
    let index = (0..length).find(|&index| key(index) == Some(&0))?;

    let (word, unused_bits) = (read(values + index * width, width)?, 64 - 8 * width);
    match (bytes.get(values + length * width + index)? >> 2, width) {
        (INTEGER, _) => Some(((word as i64) << unused_bits >> unused_bits) as f64),
        (UNSIGNED | BOOL, _) => Some(word as f64),
        (FLOAT, 4) => Some(f32::from_bits(word as u32).into()),
        (FLOAT, 8) => Some(f64::from_bits(word)),
        _ => None,
    }
}
