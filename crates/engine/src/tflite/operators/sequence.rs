//! Operators that give shapes, counts and running sums.

use anyhow::{Context, Result, ensure};
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use itertools::Itertools;
use tract_onnx::tract_core::broadcast::multi_broadcast;
use tract_onnx::tract_core::internal::{DatumType, Tensor};

use super::super::context::{OpContext, Value, axis};
use crate::tensor::byte_size;

pub fn shape(op: &mut OpContext) -> Result<Value> {
    let sides = op.input(0)?.shape;
    numbers(op, &[sides.len()], sides.iter().map(|&side| side as i64))
}

pub fn rank(op: &mut OpContext) -> Result<Value> {
    let rank = op.input(0)?.shape.len();
    numbers(op, &[], [rank as i64].into_iter())
}

pub fn broadcast_shape(op: &mut OpContext) -> Result<Value> {
    let sides = multi_broadcast(&[op.sizes(0)?, op.sizes(1)?])?;
    numbers(op, &[sides.len()], sides.iter().map(|&side| side as i64))
}

pub fn range(op: &mut OpContext) -> Result<Value> {
    let length = |span: f64| {
        ensure!(span >= 0.0, "its step leads away from its end");
        byte_size(&[span.ceil() as usize], size_of::<i64>()).map(|bytes| bytes / size_of::<i64>())
    };
    if op.float_input()?.is_none() {
        let [start, end, step] = [op.integer(0)?, op.integer(1)?, op.integer(2)?];
        let length = length((end as f64 - start as f64) / step as f64)?;
        let values = (0..length as i64).map(|index| start.wrapping_add(index.wrapping_mul(step)));
        return numbers(op, &[length], values);
    }
    let [start, end, step] = [0, 1, 2].map(|input| op.list::<f32>(input, 1).map(|list| list[0]));
    let (start, step) = (start?, step?);
    let values = itertools::iterate(start, |value| value + step)
        .take(length(((end? - start) / step).into())?);
    let values = values.collect_vec();
    op.literal(Tensor::from_shape(&[values.len()], &values)?)
}

/// A constant of the output's type.
fn numbers(
    op: &mut OpContext,
    shape: &[usize],
    values: impl Iterator<Item = i64>,
) -> Result<Value> {
    let tensor = Tensor::from_shape(shape, &values.collect_vec())?;
    op.literal(tensor.cast_to_dt(op.output().datum_type()?)?.into_owned())
}

pub fn cumulative_sum(op: &mut OpContext) -> Result<Value> {
    match op.input(0)?.datum_type {
        DatumType::F32 => accumulate::<f32>(op, |a, b| a + b),
        DatumType::I32 => accumulate(op, i32::wrapping_add),
        _ => accumulate(op, i64::wrapping_add),
    }
}

fn accumulate<T: Pod>(op: &mut OpContext, add: fn(T, T) -> T) -> Result<Value> {
    let options = op.options().builtin_options_as_cumsum_options().context("it has no options")?;
    let (exclusive, reverse) = (options.exclusive(), options.reverse());
    let x = op.input(0)?;
    let axis = axis(op.integer(1)?, x.shape.len())?;
    let (length, inner) = (x.shape[axis], x.shape[axis + 1..].iter().product::<usize>());
    op.compute(&x, &x.shape, move |input, output| {
        let (input, output): (&[T], &mut [T]) = (cast_slice(input), cast_slice_mut(output));
        for line in 0..input.len() / length {
            let (start, mut sum) = (line / inner * length * inner + line % inner, T::zeroed());
            for step in 0..length {
                let at = start + inner * if reverse { length - 1 - step } else { step };
                let before = sum;
                sum = add(sum, input[at]);
                output[at] = if exclusive { before } else { sum };
            }
        }
    })
}
