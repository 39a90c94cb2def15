//! Operators that take a part of a tensor.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::super::context::{OpContext, Value, axis};
use super::gather::select;
use super::layout::join;
use crate::model::tflite::table::CheckedTable;

/// The position of `offset` in STRIDED_SLICE's options, which is newer than the bindings.
const END_IS_OFFSET: usize = 5;

pub fn slice(op: &mut OpContext) -> Result<Value> {
    let mut x = op.input(0)?;
    let (starts, lengths) = (op.sizes(1)?, op.integers(2)?);
    ensure!([starts.len(), lengths.len()] == [x.shape.len(); 2], "it lacks one range per axis");
    for (axis, (start, length)) in starts.into_iter().zip(lengths).enumerate() {
        let length =
            if length == -1 { x.shape[axis].saturating_sub(start) } else { length.try_into()? };
        x = op.slice(x, axis, start, length)?;
    }
    Ok(x)
}

/// Slices as Python does, with masks for `:`, a single index, `...` and `None`.
pub fn strided_slice(op: &mut OpContext) -> Result<Value> {
    let options =
        op.options().builtin_options_as_strided_slice_options().context("it has no options")?;
    let end_is_offset = CheckedTable::from(options._tab).number(END_IS_OFFSET)? != [0];
    let mut x = op.input(0)?;
    let (begins, ends, strides) = (op.integers(1)?, op.integers(2)?, op.integers(3)?);
    let entries = begins.len();
    ensure!(entries < 32 && [ends.len(), strides.len()] == [entries; 2], "its ranges do not match");

    let mut position = 0;
    for entry in 0..entries {
        let has = |mask: i32| mask >> entry & 1 == 1;
        if has(options.ellipsis_mask()) {
            let later =
                (entry + 1..entries).filter(|entry| options.new_axis_mask() >> entry & 1 == 0);
            position = position.max(x.shape.len().saturating_sub(later.count()));
            continue;
        }
        if has(options.new_axis_mask()) {
            x = op.insert_axis(&x, position)?;
            position += 1;
            continue;
        }
        // Entries past the last axis mean nothing.
        let Some(side) = x.shape.get(position).map(|&side| side as i64) else { continue };
        let stride = strides[entry];
        ensure!(stride != 0, "a stride is zero");
        let (first, last) = if stride > 0 { (0, side) } else { (side - 1, -1) };
        let resolve = |index: i64| {
            (if index < 0 { index + side } else { index }).clamp(first.min(last), first.max(last))
        };
        let begin = if has(options.begin_mask()) { first } else { resolve(begins[entry]) };
        if has(options.shrink_axis_mask()) {
            x = remove_axis(op, x, position, begin.try_into()?)?;
            continue;
        }
        let end = ends[entry].saturating_add(if end_is_offset { begin } else { 0 });
        let end = if has(options.end_mask()) { last } else { resolve(end) };
        let span = ((end - begin) * stride.signum()).max(0) as u64;
        let length = span.div_ceil(stride.unsigned_abs()) as usize;
        x = if stride == 1 {
            op.slice(x, position, begin as usize, length)?
        } else {
            select(op, &x, position, length, |step| begin + step * stride)?
        };
        position += 1;
    }
    Ok(x)
}

pub fn split(op: &mut OpContext) -> Result<Value> {
    let x = op.input(1)?;
    let axis = axis(op.integer(0)?, x.shape.len())?;
    let (part, parts) = (op.position, op.node.outputs.len());
    ensure!(
        x.shape[axis] % parts == 0,
        "{} elements do not make {parts} equal parts",
        x.shape[axis]
    );
    let length = x.shape[axis] / parts;
    op.slice(x, axis, part * length, length)
}

pub fn split_v(op: &mut OpContext) -> Result<Value> {
    let x = op.input(0)?;
    let axis = axis(op.integer(2)?, x.shape.len())?;
    let (part, parts) = (op.position, op.node.outputs.len());
    let given =
        op.integers(1)?.into_iter().map(|length| usize::try_from(length).ok()).collect_vec();
    let rest =
        given.iter().flatten().fold(x.shape[axis], |rest, &length| rest.saturating_sub(length));
    let lengths = given.iter().map(|length| length.unwrap_or(rest)).collect_vec();
    let total = lengths.iter().copied().fold(0, usize::saturating_add);
    ensure!(lengths.len() == parts && total == x.shape[axis], "its parts do not add up");
    op.slice(x, axis, lengths[..part].iter().sum(), lengths[part])
}

pub fn unpack(op: &mut OpContext) -> Result<Value> {
    let x = op.input(0)?;
    let options = op.options().builtin_options_as_unpack_options();
    let axis = axis(options.map_or(0, |options| options.axis()).into(), x.shape.len())?;
    remove_axis(op, x, axis, op.position)
}

/// A copy of the first input in which the second replaces a part. The part is moved to fit.
pub fn update(op: &mut OpContext) -> Result<Value> {
    let (whole, part, starts) = (op.input(0)?, op.input(1)?, op.integers(2)?);
    ensure!(
        [part.shape.len(), starts.len()] == [whole.shape.len(); 2]
            && part.shape.iter().zip(&whole.shape).all(|(part, whole)| part <= whole),
        "an update of shape {:?} does not fit {:?}",
        part.shape,
        whole.shape
    );
    replace(op, whole, part, &starts)
}

fn replace(op: &mut OpContext, whole: Value, part: Value, starts: &[i64]) -> Result<Value> {
    let Some(axis) = (0..starts.len()).find(|&axis| part.shape[axis] < whole.shape[axis]) else {
        return Ok(part);
    };
    let (length, side) = (part.shape[axis], whole.shape[axis]);
    let start = starts[axis].clamp(0, (side - length) as i64) as usize;
    let mut pieces = Vec::new();
    for (index, (from, to)) in
        [0, start, start + length, side].into_iter().tuple_windows().enumerate()
    {
        if from < to {
            let piece = op.slice(whole.clone(), axis, from, to - from)?;
            pieces.push(if index == 1 { replace(op, piece, part.clone(), starts)? } else { piece });
        }
    }
    join(op, &pieces, axis as i32)
}

fn remove_axis(op: &mut OpContext, x: Value, axis: usize, index: usize) -> Result<Value> {
    let x = op.slice(x, axis, index, 1)?;
    op.reshape(&x, &[&x.shape[..axis], &x.shape[axis + 1..]].concat())
}
