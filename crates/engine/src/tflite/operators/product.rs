//! Matrix products in which both sides may depend on the model's input.

use anyhow::{Result, ensure};
use bytemuck::{cast_slice, cast_slice_mut};
use itertools::{Itertools, iproduct};
use tract_onnx::tract_core::broadcast::multi_broadcast;
use tract_onnx::tract_core::internal::DatumType;

use super::super::context::{OpContext, Value, sides};
use super::bounds::Bounds;
use super::filter::{Symmetric, dense_shape};
use crate::ops::{self, LastBits};
use crate::tensor::byte_size;
use boardcheck_kernels as kernels;
use boardcheck_kernels::quant::Multiplier;
use boardcheck_kernels::reference::hybrid::{HybridConv, HybridFilter};
use boardcheck_kernels::reference::{ordered, steps};
use boardcheck_kernels::{ConvShape, FloatFilter, IntegerConv, IntegerFilter, Rescale, vectorized};

pub fn batch_matmul(op: &mut OpContext) -> Result<Value> {
    let options = op.options().builtin_options_as_batch_mat_mul_options();
    let (flip_left, flip_right) =
        options.map_or((false, false), |options| (options.adj_x(), options.adj_y()));
    let (left, right) = (op.input(0)?, op.input(1)?);
    ensure!(left.shape.len().min(right.shape.len()) >= 2, "an input is no matrix");
    let outer = multi_broadcast(&[&left, &right].map(|x| &x.shape[..x.shape.len() - 2]))?;
    let operands = [stack(op, &left, &outer, flip_left)?, stack(op, &right, &outer, !flip_right)?];
    let shape = [&outer[..], &[operands[0].shape[1], operands[1].shape[1]]].concat();
    if left.datum_type == DatumType::F32 && op.declared(1)?.byte_kind().is_some() {
        let channel_axis = right.shape.len() - 1 - usize::from(flip_right);
        let scales = Symmetric::read(op, 1, channel_axis)?.scales;
        let asymmetric = options.is_some_and(|options| options.asymmetric_quantize_inputs());
        return hybrid(op, operands, &shape, scales, asymmetric);
    }
    let rounding = |factor| Rescale::RoundTwice(vec![Multiplier::new(factor)]);
    multiply(op, operands, &shape, Bounds::NONE, rounding)
}

/// The number of matrices, the rows and the columns of each product, and the terms in each sum.
fn sizes([left, right]: &[Value; 2], shape: &[usize]) -> Result<[usize; 4]> {
    let ([count, rows, depth], [_, columns, other]) = (sides(&left.shape)?, sides(&right.shape)?);
    ensure!(depth == other, "it multiplies rows of {depth} by columns of {other}");
    ensure!(
        byte_size(shape, 1)? == byte_size(&[count, rows, columns], 1)?,
        "its product does not have the shape {shape:?}"
    );
    byte_size(shape, left.datum_type.size_of())?;
    Ok([count, rows, columns, depth])
}

/// Adds `compute(inputs, output)`, and counts its work.
fn wire(
    op: &mut OpContext,
    operands: &[&Value],
    shape: &[usize],
    depth: usize,
    compute: impl Fn(&[&[u8]], &mut [u8]) + Send + Sync + 'static,
) -> Result<Value> {
    let (work, inputs) =
        (byte_size(shape, 1)? as u64 * depth as u64, operands.iter().map(|x| x.outlet));
    op.add(|node| {
        node.multiply_accumulates(work).wire(
            &inputs.collect_vec(),
            operands[0].datum_type,
            shape,
            compute,
        )
    })
}

/// Floats by constant 8-bit matrices, with `scales` for their rows.
fn hybrid(
    op: &mut OpContext,
    operands: [Value; 2],
    shape: &[usize],
    scales: Vec<f32>,
    asymmetric: bool,
) -> Result<Value> {
    let ([_, rows, columns, depth], [left, right]) = (sizes(&operands, shape)?, operands);
    let stored =
        right.constant.as_deref().map_or(&[][..], |stored| cast_slice::<u8, i8>(stored.as_bytes()));
    op.builder.hold(stored.len() as u64)?;
    let layer_shape = dense_shape(rows, depth, columns)?;
    let layer = |matrix: &[i8]| {
        let filter = HybridFilter {
            weights: matrix.iter().map(|&weight| weight.into()).collect(),
            scales: scales.clone(),
            bias: vec![0.0; columns],
            bounds: [f32::NEG_INFINITY, f32::INFINITY],
            parts: rows,
            asymmetric,
            scales_in_turn: false,
        };
        HybridConv::new(kernels::active(), layer_shape, filter)
    };
    let layers = stored.chunks(columns * depth).map(layer).collect_vec();
    wire(op, &[&left], shape, depth, move |inputs, output| {
        let matrices = cast_slice(inputs[0])
            .chunks(rows * depth)
            .zip(cast_slice_mut(output).chunks_mut(rows * columns));
        matrices.zip(&layers).for_each(|((input, output), layer)| layer.run(input, output));
    })
}

/// Multiplies each row with each row, in two stacks of matrices. `rounding` makes the map from
/// the sums of 8-bit values to the output's steps, given the factor between them.
pub fn multiply(
    op: &mut OpContext,
    operands: [Value; 2],
    shape: &[usize],
    bounds: Bounds,
    rounding: fn(f64) -> Rescale,
) -> Result<Value> {
    let ([count, rows, columns, depth], [left, right]) = (sizes(&operands, shape)?, operands);
    if left.datum_type == DatumType::I16 {
        return int16(op, [left, right], shape, bounds);
    }
    ensure!(left.datum_type == right.datum_type, "its inputs differ in type");
    if left.datum_type == DatumType::F32 && op.builder.exact_floats {
        let right = op.transpose(&right, &[0, 2, 1])?;
        let product = wire(op, &[&left, &right], shape, depth, move |inputs, output| {
            let matrices = cast_slice(inputs[0])
                .chunks(rows * depth)
                .zip(cast_slice(inputs[1]).chunks(depth * columns));
            for ((left, right), output) in
                matrices.zip(cast_slice_mut(output).chunks_mut(rows * columns))
            {
                ordered::multiply(left, right, columns, output);
            }
        })?;
        return bounds.apply(op, product);
    }
    let layer = ConvShape::fully_connected(rows, depth, columns);
    // A single constant matrix is packed once, as the weights of a layer.
    let weights = right.constant.clone().filter(|_| count == 1);
    op.builder.hold(weights.as_ref().map_or(0, |_| right.size()))?;
    if left.datum_type == DatumType::F32 {
        if let Some(weights) = weights {
            let weights = cast_slice(weights.as_bytes()).to_vec();
            let filter =
                FloatFilter { weights, bias: vec![0.0; columns], bounds: [bounds.0, bounds.1] };
            return op.add(|node| {
                ops::float_convolution(node, left.outlet, layer, &filter, LastBits::Free, shape)
            });
        }
        let inputs = [left.outlet, op.transpose(&right, &[0, 2, 1])?.outlet];
        let product = op
            .add(|node| ops::matrix_products(node, inputs, [count, rows, depth, columns], shape))?;
        return bounds.apply(op, product);
    }

    let [(kind, a), (_, b)] = [op.declared(0)?.bytes()?, op.declared(1)?.bytes()?];
    let (scale, range) = bounds.narrow(op)?;
    let rescale = rounding(steps::factor(a.scale, b.scale, scale));
    let filter = move |matrix: &[u8]| IntegerFilter {
        input_kind: kind,
        input_zero_point: a.zero_point,
        weights: matrix.iter().map(|&byte| (kind.value(byte) - b.zero_point) as i16).collect(),
        bias: vec![0; columns],
        rescale: rescale.clone(),
        range,
    };
    if let Some(weights) = weights {
        let filter = filter(weights.as_bytes());
        return op
            .add(|node| ops::integer_convolution(node, left.outlet, layer, &filter, kind, shape));
    }
    // Kernels fill the columns up to whole blocks.
    byte_size(&[depth], 64)?;
    let compute = move |inputs: &[&[u8]], output: &mut [u8]| {
        let pairs = inputs[0].chunks(rows * depth).zip(inputs[1].chunks(columns * depth));
        for ((left, right), output) in pairs.zip(output.chunks_mut(rows * columns)) {
            IntegerConv::new(kernels::active(), layer, &filter(right)).run(left, output);
        }
    };
    wire(op, &[&left, &right], shape, depth, compute)
}

/// int16 by int16 or int8, with 64-bit sums.
fn int16(
    op: &mut OpContext,
    [left, right]: [Value; 2],
    shape: &[usize],
    bounds: Bounds,
) -> Result<Value> {
    let (a, b, (scale, range)) =
        (op.declared(0)?.symmetric_scale()?, op.declared(1)?.per_tensor()?, bounds.narrow(op)?);
    ensure!(b.zero_point == 0, "its second input has a zero point");
    let multiplier = Multiplier::new(steps::factor(a, b.scale, scale));
    let (right, sizes) =
        (op.cast(&right, DatumType::I16)?, [left.shape[1], right.shape[1], left.shape[2]]);
    wire(op, &[&left, &right], shape, sizes[2], move |inputs, output| {
        each_pair(
            [inputs[0], inputs[1]].map(cast_slice),
            sizes,
            cast_slice_mut(output),
            #[inline(always)]
            |row, column| {
                let products =
                    row.iter().zip(column).map(|(&a, &b)| i64::from(i32::from(a) * i32::from(b)));
                range.value(multiplier.round_once(products.sum())) as i16
            },
        );
    })
}

/// Writes `dot` of each row with each row of the same matrix.
fn each_pair<T>(
    [left, right]: [&[i16]; 2],
    [rows, columns, depth]: [usize; 3],
    output: &mut [T],
    dot: impl Fn(&[i16], &[i16]) -> T,
) {
    let matrices = left.chunks(rows * depth).zip(right.chunks(columns * depth));
    let pairs =
        matrices.flat_map(|(left, right)| iproduct!(left.chunks(depth), right.chunks(depth)));
    vectorized(
        #[inline(always)]
        || {
            for (output, (row, column)) in output.iter_mut().zip(pairs) {
                *output = dot(row, column);
            }
        },
    );
}

/// One matrix for each position of `outer`, along a single axis.
fn stack(op: &mut OpContext, x: &Value, outer: &[usize], flip: bool) -> Result<Value> {
    let matrix = &x.shape[x.shape.len() - 2..];
    let x = op.broadcast(x, &[outer, matrix].concat())?;
    let x = op.reshape(&x, &[&[outer.iter().product()], matrix].concat())?;
    op.transpose(&x, if flip { &[0, 2, 1] } else { &[0, 1, 2] })
}
