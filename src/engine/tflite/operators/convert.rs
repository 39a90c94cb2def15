//! Operators that change the elements' type.

use anyhow::Result;
use bytemuck::cast_slice;
use tract_onnx::tract_core::internal::DatumType;
use tract_onnx::tract_core::ops::cast;

use super::super::context::{OpContext, Value};
use super::activation::{Bounds, tabulate};
use crate::engine::ops;
use crate::kernels::reference::steps;

pub fn quantize(op: &mut OpContext) -> Result<Value> {
    let Some(x) = op.float_input()? else {
        return tabulate(op, Bounds::NONE, |input, output| Ok(steps::rescale(input, output)));
    };
    let ((scale, range), datum_type) = (op.output().range()?, op.output().datum_type()?);
    op.add(|node| {
        node.wire(&[x.outlet], datum_type, &x.shape, move |inputs, output| {
            for (byte, real) in output.iter_mut().zip(cast_slice::<u8, f32>(inputs[0])) {
                *byte = range.byte(steps::round_ties_away(real / scale));
            }
        })
    })
}

pub fn dequantize(op: &mut OpContext) -> Result<Value> {
    let (x, declared) = (op.input(0)?, op.declared(0)?);
    match &x.constant {
        Some(stored) => op.literal(declared.widen(stored)?),
        None if x.datum_type == DatumType::F16 => cast(op),
        None => op.add(|node| ops::dequantize(node, x.outlet, declared.bytes()?.1)),
    }
}

/// Converts the stored numbers, and ignores their quantization.
pub fn cast(op: &mut OpContext) -> Result<Value> {
    let (x, datum_type) = (op.input(0)?, op.output().datum_type()?);
    op.wire(cast::cast(datum_type), &[&x])
}
