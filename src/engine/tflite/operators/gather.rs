//! Operators that choose or repeat elements by positions that are known at load.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use tract_onnx::tract_core::internal::Tensor;
use tract_onnx::tract_core::ops::array::Gather;
use tract_tflite::tflite::MirrorPadMode;

use super::super::context::{OpContext, Value, axis, sides};
use crate::engine::ops;
use crate::tensor::byte_size;

pub fn gather(op: &mut OpContext) -> Result<Value> {
    let x = op.input(0)?;
    let options = op.options().builtin_options_as_gather_options();
    let (index, batches) = options.map_or((0, 0), |options| (options.axis(), options.batch_dims()));
    ensure!(batches == 0, "batch_dims is not supported");
    let (shape, indices) = (op.input(1)?.shape, op.integers(1)?);
    pick(op, &x, axis(index.into(), x.shape.len())?, &shape, &indices)
}

/// Each row of the indices is a position in the first axes. PyTorch's converter indexes with this.
pub fn gather_nd(op: &mut OpContext) -> Result<Value> {
    let (x, given, indices) = (op.input(0)?, op.input(1)?.shape, op.integers(1)?);
    let (&depth, shape) = given.split_last().context("its indices have no axis")?;
    ensure!((1..=x.shape.len()).contains(&depth), "its indices do not fit {:?}", x.shape);
    let (indexed, rest) = x.shape.split_at(depth);
    let flatten = |row: &[i64]| {
        row.iter().zip(indexed).try_fold(0, |flat, (&index, &side)| {
            ensure!((0..side as i64).contains(&index), "an index lies outside {:?}", x.shape);
            Ok(flat * side as i64 + index)
        })
    };
    let flat: Vec<_> = indices.chunks(depth).map(flatten).try_collect()?;
    let rows = op.reshape(&x, &[&[indexed.iter().product()], rest].concat())?;
    pick(op, &rows, 0, shape, &flat)
}

pub fn mirror_pad(op: &mut OpContext) -> Result<Value> {
    let options = op.options().builtin_options_as_mirror_pad_options();
    let repeats_edge = options.is_some_and(|options| options.mode() == MirrorPadMode::SYMMETRIC);
    let (mut x, amounts) = (op.input(0)?, op.sizes(1)?);
    ensure!(amounts.len() == 2 * x.shape.len(), "the padding does not have two amounts per axis");
    for (axis, (before, after)) in amounts.into_iter().tuples().enumerate() {
        let (last, edge) = (x.shape[axis] as i64 - 1, i64::from(repeats_edge));
        let source = |place: i64| match place - before as i64 {
            inside if inside < 0 => -inside - edge,
            inside if inside > last => 2 * last - inside + edge,
            inside => inside,
        };
        x = select(op, &x, axis, before + x.shape[axis] + after, source)?;
    }
    Ok(x)
}

pub fn resize_nearest(op: &mut OpContext) -> Result<Value> {
    let options = op.options().builtin_options_as_resize_nearest_neighbor_options();
    let corners = options.is_some_and(|options| options.align_corners());
    let half = if options.is_some_and(|options| options.half_pixel_centers()) { 0.5 } else { 0.0 };
    let mut x = op.input(0)?;
    let ([_, height, width, _], [rows, columns]) = (sides(&x.shape)?, sides(&op.sizes(1)?)?);
    for (axis, input, output) in [(1, height, rows), (2, width, columns)] {
        let less = usize::from(corners && output > 1);
        let step = (input - less) as f32 / (output - less) as f32;
        let source = |place: i64| {
            let real = (place as f32 + half) * step;
            (if corners { real.round() } else { real } as i64).min(input as i64 - 1)
        };
        x = select(op, &x, axis, output, source)?;
    }
    Ok(x)
}

pub fn tile(op: &mut OpContext) -> Result<Value> {
    let (mut x, repeats) = (op.input(0)?, op.sizes(1)?);
    ensure!(repeats.len() == x.shape.len(), "it lacks one count per axis");
    for (axis, times) in repeats.into_iter().enumerate().filter(|&(_, times)| times != 1) {
        let mut shape = x.shape.clone();
        let [outer, inner] = [&shape[..axis], &shape[axis..]].map(|part| part.iter().product());
        shape[axis] = shape[axis].saturating_mul(times);
        x = op.reshape(&x, &[outer, 1, inner])?;
        x = op.add(|node| ops::broadcast(node, x.outlet, &[outer, times, inner]))?;
        x = op.reshape(&x, &shape)?;
    }
    Ok(x)
}

/// BROADCAST_TO, or FILL, which has the same inputs in the other order.
pub fn broadcast(op: &mut OpContext, values: usize, shape: usize) -> Result<Value> {
    let (x, shape) = (op.input(values)?, op.sizes(shape)?);
    op.add(|node| ops::broadcast(node, x.outlet, &shape))
}

/// Gives an axis `length` places, each a copy of the one that `source` names.
pub fn select(
    op: &mut OpContext,
    x: &Value,
    axis: usize,
    length: usize,
    source: impl Fn(i64) -> i64,
) -> Result<Value> {
    byte_size(&[length], size_of::<i64>())?;
    let indices = (0..length as i64).map(source).collect_vec();
    if indices.iter().copied().eq(0..x.shape[axis] as i64) {
        return Ok(x.clone());
    }
    pick(op, x, axis, &[length], &indices)
}

fn pick(
    op: &mut OpContext,
    x: &Value,
    axis: usize,
    shape: &[usize],
    indices: &[i64],
) -> Result<Value> {
    let valid = 0..x.shape[axis] as i64;
    ensure!(
        indices.iter().all(|index| valid.contains(index)),
        "an index lies outside {:?}",
        x.shape
    );
    byte_size(&[&x.shape[..axis], shape, &x.shape[axis + 1..]].concat(), x.datum_type.size_of())?;
    let indices = op.literal(Tensor::from_shape(shape, indices)?)?;
    op.wire(Gather::new(axis), &[x, &indices])
}
