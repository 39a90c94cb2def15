//! Adds functions of two tensors' elements, with broadcasting.

use anyhow::{Result, ensure};
use bytemuck::Pod;
use tract_onnx::tract_core::broadcast::multi_broadcast;
use tract_onnx::tract_core::internal::Datum;

use super::super::builder::Lookup;
use super::super::context::{OpContext, Value};
use crate::ops;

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
    let declared = op.output().datum_type()?;
    let datum_type =
        if size_of::<B>() == 1 && declared.size_of() == 1 { declared } else { B::datum_type() };
    op.add(|node| ops::zip(node, operands.map(|x| x.outlet), datum_type, function))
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
