//! Operators that choose elements by indices, which may depend on the model's input.

use anyhow::{Context, Result, ensure};
use bytemuck::{cast_slice, cast_slice_mut};
use itertools::Itertools;
use tract_onnx::tract_core::internal::{DatumType, Tensor};

use super::super::context::{OpContext, Value, axis};
use super::filter::Symmetric;
use crate::tensor::{aligned, byte_size};

pub fn gather(op: &mut OpContext) -> Result<Value> {
    let (x, indices) = (op.input(0)?, indices(op, 1)?);
    let options = op.options().builtin_options_as_gather_options();
    let (index, batches) = options.map_or((0, 0), |options| (options.axis(), options.batch_dims()));
    let batches =
        if batches < 0 { axis(batches.into(), indices.shape.len())? } else { batches as usize };
    take(op, &x, &indices, axis(index.into(), x.shape.len())?, batches)
}

/// Each row of the indices is a position in the first axes. PyTorch's converter indexes with this.
pub fn gather_nd(op: &mut OpContext) -> Result<Value> {
    let (x, indices) = (op.input(0)?, indices(op, 1)?);
    let (&depth, shape) = indices.shape.split_last().context("its indices have no axis")?;
    ensure!((1..=x.shape.len()).contains(&depth), "its indices do not fit {:?}", x.shape);
    let (indexed, rest) = x.shape.split_at(depth);
    let sides = indexed.to_vec();
    let flat = op.add(|node| {
        node.try_wire(&[indices.outlet], DatumType::I64, shape, move |inputs, output| {
            for (flat, row) in
                cast_slice_mut(output).iter_mut().zip(cast_slice(inputs[0]).chunks(depth))
            {
                *flat = row.iter().zip(&sides).try_fold(0, |flat, (&index, &side)| {
                    place(index, side).map(|place| flat * side as i64 + place as i64)
                })?;
            }
            Ok(())
        })
    })?;
    let rows = op.reshape(&x, &[&[indexed.iter().product()], rest].concat())?;
    take(op, &rows, &flat, 0, 0)
}

/// Rows of a table, which are dequantized if the output is float.
pub fn embedding_lookup(op: &mut OpContext) -> Result<Value> {
    let (indices, mut table) = (indices(op, 0)?, op.input(1)?);
    ensure!(table.shape.len() >= 2, "its table is no matrix");
    if op.declared(1)?.byte_kind().is_some() && op.output().datum_type()? == DatumType::F32 {
        byte_size(&table.shape, size_of::<f32>())?;
        let real = Symmetric::read(op, 1, 0)?.real(table.length() / table.shape[0]);
        table = op.literal(Tensor::from_shape(&table.shape, &real)?)?;
    }
    take(op, &table, &indices, 0, 0)
}

fn indices(op: &mut OpContext, input: usize) -> Result<Value> {
    let indices = op.input(input)?;
    ensure!(
        indices.datum_type.is_signed() && op.declared(input)?.is_plain(),
        "input {input} holds no indices"
    );
    op.cast(&indices, DatumType::I64)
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
    let indices = op.literal(Tensor::from_shape(&[length], &indices)?)?;
    take(op, x, &indices, axis, 0)
}

/// Replaces `axis` with the positions that the int64 `indices` name. The first `batches` axes of
/// both tensors are the same, and each position there has indices of its own.
pub fn take(
    op: &mut OpContext,
    x: &Value,
    indices: &Value,
    axis: usize,
    batches: usize,
) -> Result<Value> {
    ensure!(
        batches <= axis && indices.shape.starts_with(&x.shape[..batches]) && x.length() > 0,
        "indices of shape {:?} do not fit {:?}",
        indices.shape,
        x.shape
    );
    let side = x.shape[axis];
    if let Some(known) = &indices.constant {
        cast_slice(aligned(known.as_bytes()))
            .iter()
            .try_for_each(|&index| place(index, side).map(drop))?;
    }
    let shape = [&x.shape[..axis], &indices.shape[batches..], &x.shape[axis + 1..]].concat();
    let product = |sides: &[usize]| sides.iter().product::<usize>();
    let (count, blocks_in_batch) =
        (product(&indices.shape[batches..]), product(&x.shape[batches..axis]));
    let piece = product(&x.shape[axis + 1..]) * x.datum_type.size_of();
    op.add(|node| {
        node.try_wire(&[x.outlet, indices.outlet], x.datum_type, &shape, move |inputs, output| {
            let blocks = inputs[0].chunks(side * piece).zip(output.chunks_mut(count * piece));
            for (block, (input, output)) in blocks.enumerate() {
                let indices = &cast_slice(inputs[1])[block / blocks_in_batch * count..];
                for (output, &index) in output.chunks_exact_mut(piece).zip(indices) {
                    output.copy_from_slice(&input[place(index, side)? * piece..][..piece]);
                }
            }
            Ok(())
        })
    })
}

fn place(index: i64, side: usize) -> Result<usize> {
    (usize::try_from(index).ok().filter(|&place| place < side))
        .with_context(|| format!("the index {index} lies outside a table of {side} entries"))
}
