//! Matrix products in which both sides may depend on the model's input.

use anyhow::{Result, ensure};
use itertools::{Itertools, iproduct};
use tract_onnx::tract_core::broadcast::multi_broadcast;
use tract_onnx::tract_core::internal::DatumType;
use tract_onnx::tract_core::ops::einsum::EinSum;

use super::super::context::{OpContext, Value, sides};
use super::activation::Bounds;
use crate::engine::ops;
use crate::kernels::reference::steps;
use crate::quant::Multiplier;
use crate::tensor::byte_size;

pub fn batch_matmul(op: &mut OpContext) -> Result<Value> {
    let options = op.options().builtin_options_as_batch_mat_mul_options();
    let (flip_left, flip_right) =
        options.map_or((false, false), |options| (options.adj_x(), options.adj_y()));
    let (left, mut right) = (op.input(0)?, op.input(1)?);
    if left.datum_type == DatumType::F32 && right.datum_type != DatumType::F32 {
        let weights = op.widened_weights()?;
        right = op.literal(weights)?;
    }
    ensure!(left.shape.len().min(right.shape.len()) >= 2, "an input is no matrix");
    let outer = multi_broadcast(&[&left, &right].map(|x| &x.shape[..x.shape.len() - 2]))?;
    let operands = [stack(op, &left, &outer, flip_left)?, stack(op, &right, &outer, !flip_right)?];
    let shape = [&outer[..], &[operands[0].shape[1], operands[1].shape[1]]].concat();
    multiply(op, operands, &shape, Bounds::NONE, |factor| {
        let multiplier = Multiplier::new(factor);
        move |sum| multiplier.round_twice(sum)
    })
}

/// Multiplies each row with each row, in two stacks of matrices. `rounding` makes the map from
/// integer sums to the output's steps, given the factor between them.
pub fn multiply<F: Fn(i32) -> i32 + Send + Sync + 'static>(
    op: &mut OpContext,
    [left, right]: [Value; 2],
    shape: &[usize],
    bounds: Bounds,
    rounding: impl FnOnce(f64) -> F,
) -> Result<Value> {
    ensure!(left.datum_type == right.datum_type, "its inputs differ in type");
    let ([count, rows, depth], [_, columns, other]) = (sides(&left.shape)?, sides(&right.shape)?);
    ensure!(depth == other, "it multiplies rows of {depth} by columns of {other}");
    ensure!(
        byte_size(shape, 1)? == byte_size(&[count, rows, columns], 1)?,
        "its product does not have the shape {shape:?}"
    );
    byte_size(shape, left.datum_type.size_of())?;
    if left.datum_type == DatumType::F32 {
        let product =
            op.wire(EinSum::new("bmk,bnk->bmn".parse()?, DatumType::F32), &[&left, &right])?;
        let product = op.reshape(&product, shape)?;
        return bounds.apply(op, product);
    }

    let [(kind, a), (_, b)] = [op.declared(0)?.bytes()?, op.declared(1)?.bytes()?];
    let (scale, range) = bounds.narrow(op)?;
    let rescale = rounding(steps::factor(a.scale, b.scale, scale));
    let compute = move |inputs: &[&[u8]], output: &mut [u8]| {
        let [left, right] = [(inputs[0], a), (inputs[1], b)].map(|(bytes, quantization)| {
            bytes
                .iter()
                .map(|&byte| (kind.value(byte) - quantization.zero_point) as i16)
                .collect_vec()
        });
        let matrices = left.chunks(rows * depth).zip(right.chunks(columns * depth));
        let pairs =
            matrices.flat_map(|(left, right)| iproduct!(left.chunks(depth), right.chunks(depth)));
        for (output, (row, column)) in output.iter_mut().zip(pairs) {
            let products = row.iter().zip(column).map(|(&a, &b)| i32::from(a) * i32::from(b));
            *output = range.byte(rescale(products.fold(0, i32::wrapping_add)));
        }
    };
    let work = (count * rows * columns) as u64 * depth as u64;
    op.add(|node| {
        node.multiply_accumulates(work).wire(
            &[left.outlet, right.outlet],
            left.datum_type,
            shape,
            compute,
        )
    })
}

/// One matrix for each position of `outer`, along a single axis.
fn stack(op: &mut OpContext, x: &Value, outer: &[usize], flip: bool) -> Result<Value> {
    let matrix = &x.shape[x.shape.len() - 2..];
    let x = op.add(|node| ops::broadcast(node, x.outlet, &[outer, matrix].concat()))?;
    let x = op.reshape(&x, &[&[outer.iter().product()], matrix].concat())?;
    op.transpose(&x, if flip { &[0, 2, 1] } else { &[0, 1, 2] })
}
