//! Float operators whose meaning fusion can use, and softmax.

use std::sync::Arc;

use anyhow::{Result, ensure};
use bytemuck::{cast_slice, cast_slice_mut};
use tract_onnx::tract_core::prelude::{DatumType, OutletId};
use tract_onnx::tract_core::tract_linalg::routines::Func;

use super::chain::Formula;
use super::operator::Compute;
use super::{Node, map, zip};
use boardcheck_kernels::{self as kernels, Curve};

#[derive(Clone, Copy)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
}

/// One rounded operation on two float tensors, which are broadcast.
pub fn arithmetic(node: Node, [a, b]: [OutletId; 2], operation: Arithmetic) -> Result<OutletId> {
    use Arithmetic::*;
    const F32: DatumType = DatumType::F32;
    let scalar = |constant, x| -> Result<_> {
        let fits = node.fact(constant)?.1.len() <= node.fact(x)?.1.len();
        Ok(node.single_float(constant).filter(|_| fits).map(|value| (x, value)))
    };
    let on_the_left = scalar(a, b)?.filter(|_| matches!(operation, Add | Multiply));
    match (operation, scalar(b, a)?.or(on_the_left)) {
        (Add | Subtract, Some((x, value))) => {
            let term = if matches!(operation, Add) { value } else { -value };
            map(node.formula(Formula::Shift(term)), x, F32, move |x: f32| x + term)
        }
        (Multiply, Some((x, factor))) => {
            map(node.formula(Formula::Scale(factor)), x, F32, move |x: f32| x * factor)
        }
        (Divide, Some((x, divisor))) => {
            map(node.formula(Formula::Scale(divisor.recip())), x, F32, move |x: f32| x / divisor)
        }
        (Add, None) => zip(node, [a, b], F32, |a: f32, b| a + b),
        (Subtract, None) => zip(node, [a, b], F32, |a: f32, b| a - b),
        (Multiply, None) => zip(node.formula(Formula::Product), [a, b], F32, |a: f32, b| a * b),
        (Divide, None) => zip(node, [a, b], F32, |a: f32, b| a / b),
    }
}

/// Only for results that nothing rounds to integers, since their last bits differ between CPUs.
pub fn curve(node: Node, input: OutletId, curve: Curve) -> Result<OutletId> {
    check_floats(&node, input)?;
    node.formula(Formula::Curve(curve)).wire_chain(&[input], DatumType::F32, computing(curve))
}

pub(super) fn computing(curve: Curve) -> Compute {
    // Our curves are scalar on ARMv7, where tract has these in assembly.
    let tracts = match curve {
        _ if cfg!(not(target_arch = "arm")) => None,
        Curve::Logistic => Func::Sigmoid.ew_f32().ok(),
        Curve::Swish => Func::Silu.ew_f32().ok(),
        Curve::Tanh => Func::Tanh.ew_f32().ok(),
        _ => None,
    };
    Arc::new(move |inputs, output| {
        let (input, output) = (cast_slice(inputs[0]), cast_slice_mut(output));
        let is_done = tracts.as_ref().is_some_and(|kernel| {
            output.copy_from_slice(input);
            kernel.run(output).is_ok()
        });
        if !is_done {
            kernels::active().curve(curve, input, output);
        }
    })
}

/// The softmax of `beta` times each row of `length` floats. See [`curve`] for its last bits.
pub fn softmax(node: Node, input: OutletId, length: usize, beta: f32) -> Result<OutletId> {
    let shape = check_floats(&node, input)?;
    node.wire(&[input], DatumType::F32, &shape, move |inputs, output| {
        kernels::active().softmax(length, beta, cast_slice(inputs[0]), cast_slice_mut(output));
    })
}

/// The products of `count` matrices of `rows` by `depth` floats with as many of `depth` by `columns`.
pub fn matrix_products(
    node: Node,
    inputs: [OutletId; 2],
    [count, rows, depth, columns]: [usize; 4],
    shape: &[usize],
) -> Result<OutletId> {
    let length = |input| check_floats(&node, input).map(|shape| shape.iter().product::<usize>());
    ensure!(
        [length(inputs[0])?, length(inputs[1])?] == [count * rows * depth, count * depth * columns]
            && depth > 0,
        "its matrices do not fit each other"
    );
    // Kernels fill the columns up to whole blocks.
    crate::tensor::byte_size(&[depth], 64)?;
    let work = super::folding::product(&[count, rows, depth, columns]);
    node.multiply_accumulates(work).wire(&inputs, DatumType::F32, shape, move |inputs, output| {
        let pairs = cast_slice(inputs[0])
            .chunks(rows * depth)
            .zip(cast_slice(inputs[1]).chunks(depth * columns));
        for ((left, right), output) in pairs.zip(cast_slice_mut(output).chunks_mut(rows * columns))
        {
            kernels::FloatConv::of_matrix(kernels::active(), rows, right, columns)
                .run_then(left, output, None);
        }
    })
}

/// Gives the input's shape.
fn check_floats(node: &Node, input: OutletId) -> Result<Vec<usize>> {
    let (datum_type, shape) = node.fact(input)?;
    ensure!(datum_type == DatumType::F32, "expected a float32 input, found {datum_type:?}");
    Ok(shape)
}
