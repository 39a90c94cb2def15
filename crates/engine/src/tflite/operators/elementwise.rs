//! Adds functions of two tensors' elements, with broadcasting.

use anyhow::{Result, ensure};
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use tract_onnx::tract_core::broadcast::multi_broadcast;
use tract_onnx::tract_core::internal::Datum;

use super::super::builder::Lookup;
use super::super::context::{OpContext, Value};
use crate::ops;
use boardcheck_kernels::vectorized;

/// The first two inputs, which must be of one type.
pub fn operands(op: &mut OpContext) -> Result<[Value; 2]> {
    let [a, b] = [op.input(0)?, op.input(1)?];
    ensure!(a.datum_type == b.datum_type, "its tensors differ in type");
    Ok([a, b])
}

/// The shape that `values` broadcast to.
pub fn common_shape<const N: usize>(values: &[Value; N]) -> Result<Vec<usize>> {
    Ok(multi_broadcast(&values.each_ref().map(|value| &value.shape))?.to_vec())
}

/// Adds `function`. A result of one byte has the type of the output.
pub fn zip<A: Pod, B: Pod + Datum>(
    op: &mut OpContext,
    operands: [Value; 2],
    function: impl Fn(A, A) -> B + Send + Sync + 'static,
) -> Result<Value> {
    ensure!(
        operands.iter().all(|x| x.datum_type.size_of() == size_of::<A>()),
        "its tensors differ in type"
    );
    let (shape, declared) = (common_shape(&operands)?, op.output().datum_type()?);
    let datum_type =
        if size_of::<B>() == 1 && declared.size_of() == 1 { declared } else { B::datum_type() };
    // An operand that repeats only along the leading axes is read in place.
    let [a, b] = operands.map(|x| {
        let ones = x.shape.iter().take_while(|&&side| side == 1).count();
        if shape.ends_with(&x.shape[ones..]) { Ok(x) } else { op.broadcast(&x, &shape) }
    });
    let (a, b) = (a?, b?);
    let inputs = [a.outlet, b.outlet];
    if a.shape == b.shape {
        return op.add(|node| ops::zip(node, inputs, datum_type, function));
    }
    let compute = move |inputs: &[&[u8]], output: &mut [u8]| {
        let (a, b, output): (&[A], &[A], &mut [B]) =
            (cast_slice(inputs[0]), cast_slice(inputs[1]), cast_slice_mut(output));
        vectorized(
            #[inline(always)]
            || match (a, b) {
                (_, &[b]) => {
                    output.iter_mut().zip(a).for_each(|(output, &a)| *output = function(a, b))
                }
                (&[a], _) => {
                    output.iter_mut().zip(b).for_each(|(output, &b)| *output = function(a, b))
                }
                _ => {
                    let run = a.len().min(b.len());
                    let runs = a.chunks(run).cycle().zip(b.chunks(run).cycle());
                    for (output, (a, b)) in output.chunks_mut(run).zip(runs) {
                        for (output, (&a, &b)) in output.iter_mut().zip(a.iter().zip(b)) {
                            *output = function(a, b);
                        }
                    }
                }
            },
        );
    };
    op.add(|node| node.wire(&inputs, datum_type, &shape, compute))
}

/// The first two inputs, each repeated to the shape of the result.
pub fn broadcast_operands(op: &mut OpContext) -> Result<[Value; 2]> {
    let operands = operands(op)?;
    let shape = common_shape(&operands)?;
    Ok([op.broadcast(&operands[0], &shape)?, op.broadcast(&operands[1], &shape)?])
}

/// Adds `function` of the two 8-bit inputs, as a table where that is possible.
pub fn bytes(
    op: &mut OpContext,
    function: impl Fn(u8, u8) -> u8 + Send + Sync + 'static,
) -> Result<Value> {
    let operands = operands(op)?;
    match as_lookup(op, &function)? {
        Some(lookup) => op.look_up(lookup),
        None => zip(op, operands, function),
    }
}

/// An 8-bit operator as a table, if both inputs are functions of one tensor, as in
/// `x * logistic(x)`, or if one is a single constant.
pub fn as_lookup(op: &mut OpContext, function: impl Fn(u8, u8) -> u8) -> Result<Option<Lookup>> {
    let operands = operands(op)?;
    let (shape, [a, b]) = (common_shape(&operands)?, operands);
    ensure!(a.datum_type == op.output().datum_type()?, "its tensors differ in type");
    let whole = if a.constant.is_none() { &a } else { &b };
    let source = op.builder.lookup(whole).source;
    let column = |x: &Value| match &x.constant {
        Some(constant) if constant.len() == 1 => Some([constant.as_bytes()[0]; 256]),
        _ => Some(op.builder.lookup(x))
            .filter(|lookup| lookup.source == source)
            .map(|lookup| lookup.bytes),
    };
    let columns = column(&a).zip(column(&b)).filter(|_| whole.shape == shape);
    Ok(columns.map(|(a, b)| Lookup {
        source,
        bytes: std::array::from_fn(|byte| function(a[byte], b[byte])),
    }))
}
