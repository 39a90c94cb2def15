//! Operators that repeat or reorder elements by positions that are known at load.

use anyhow::{Result, ensure};
use itertools::Itertools;
use tract_onnx::tract_core::internal::Tensor;
use tract_tflite::tflite::MirrorPadMode;

use super::super::context::{OpContext, Value, sides};
use super::gather::select;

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
        x = op.broadcast(&x, &[outer, times, inner])?;
        x = op.reshape(&x, &shape)?;
    }
    Ok(x)
}

/// BROADCAST_TO, or FILL, which has the same inputs in the other order.
pub fn broadcast(op: &mut OpContext, values: usize, shape: usize) -> Result<Value> {
    let (x, shape) = (op.input(values)?, op.sizes(shape)?);
    op.broadcast(&x, &shape)
}

pub fn zeros_like(op: &mut OpContext) -> Result<Value> {
    let x = op.input(0)?;
    op.literal(Tensor::zero_dt(x.datum_type, &x.shape)?)
}

pub fn reverse(op: &mut OpContext) -> Result<Value> {
    let mut x = op.input(0)?;
    for axis in op.axes(1, x.shape.len())?.into_iter().unique() {
        let length = x.shape[axis];
        x = select(op, &x, axis, length, |place| length as i64 - 1 - place)?;
    }
    Ok(x)
}
