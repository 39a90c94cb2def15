//! Operators that find the places of the largest or smallest values. Among equals, the first wins.

use anyhow::{Context, Result, ensure};
use bytemuck::{cast_slice, cast_slice_mut};
use itertools::Itertools;
use tract_onnx::tract_core::internal::DatumType;
use tract_onnx::tract_core::ops::nn::{Reduce, Reducer};

use super::super::context::{OpContext, Value, axis};
use super::gather::take;

/// ARG_MAX or ARG_MIN.
pub fn extreme(op: &mut OpContext, reducer: Reducer) -> Result<Value> {
    let x = op.input(0)?;
    let axis = axis(op.integer(1)?, x.shape.len())?;
    ensure!(x.length() > 0, "its input is empty");
    let index = op.wire(Reduce::new([axis][..].into(), reducer), &[&x])?;
    let index = op.reshape(&index, &[&x.shape[..axis], &x.shape[axis + 1..]].concat())?;
    op.cast(&index, op.output().datum_type()?)
}

/// The largest values of each row, or as the second output their places.
pub fn top(op: &mut OpContext) -> Result<Value> {
    let (x, count) = (op.input(0)?, op.size(1)?);
    let (&length, leading) = x.shape.split_last().context("its input has no axis")?;
    ensure!((1..=length).contains(&count), "it takes {count} of {length} values");
    let values = op.cast(&x, DatumType::F64)?;
    let places = op.add(|node| {
        node.wire(
            &[values.outlet],
            DatumType::I64,
            &[leading, &[count]].concat(),
            move |inputs, output| {
                let rows = cast_slice::<u8, f64>(inputs[0]).chunks(length);
                for (row, output) in rows.zip(cast_slice_mut::<u8, i64>(output).chunks_mut(count)) {
                    // Adding zero makes both zeros equal.
                    let order =
                        (0..length).sorted_by(|&a, &b| (row[b] + 0.0).total_cmp(&(row[a] + 0.0)));
                    output.iter_mut().zip(order).for_each(|(output, place)| *output = place as i64);
                }
            },
        )
    })?;
    match op.position {
        0 => take(op, &x, &places, leading.len(), leading.len()),
        _ => op.cast(&places, op.output().datum_type()?),
    }
}
