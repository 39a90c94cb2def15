//! Operators that work element by element.

use anyhow::{Result, ensure};
use bytemuck::{cast_slice, cast_slice_mut};
use tract_onnx::tract_core::prelude::{DatumType, OutletId};

use super::Node;
use crate::engine::convert::{byte_kind, byte_type};
use crate::kernels::{self, Add};
use crate::quant::{ByteKind, OutputRange, Quantization};

/// The sum of two 8-bit tensors of one shape. See [`super::broadcast`] for others.
pub fn add(node: Node, inputs: [OutletId; 2], add: Add, output_kind: ByteKind) -> Result<OutletId> {
    let [(_, shape), (_, other)] = [node.fact(inputs[0])?, node.fact(inputs[1])?];
    ensure!(shape == other, "cannot add tensors of shapes {shape:?} and {other:?}");
    for (input, addend) in inputs.into_iter().zip(add.addends) {
        ensure!(
            byte_kind(node.fact(input)?.0)? == addend.kind,
            "an input has another type than declared"
        );
    }
    node.wire(&inputs, byte_type(output_kind), &shape, move |inputs, output| {
        kernels::active().add(&add, inputs[0], inputs[1], output);
    })
}

/// Any function of one 8-bit tensor. `function` maps each stored integer to an output byte, at load.
pub fn table(
    node: Node,
    input: OutletId,
    output_kind: ByteKind,
    function: impl Fn(i32) -> u8,
) -> Result<OutletId> {
    let (datum_type, shape) = node.fact(input)?;
    let kind = byte_kind(datum_type)?;
    let table: [u8; 256] = std::array::from_fn(|byte| function(kind.value(byte as u8)));
    // Most tables only move between uint8 and int8, and an addition is much faster than a look-up.
    let offset = table[0];
    let is_offset =
        (0..=u8::MAX).zip(table).all(|(byte, entry)| entry == byte.wrapping_add(offset));
    node.wire(&[input], byte_type(output_kind), &shape, move |inputs, output| {
        let pairs = output.iter_mut().zip(inputs[0]);
        if is_offset {
            pairs.for_each(|(output, byte)| *output = byte.wrapping_add(offset));
        } else {
            pairs.for_each(|(output, &byte)| *output = table[usize::from(byte)]);
        }
    })
}

/// Floats to 8 bits as ONNX defines it: a division, rounded with ties to even.
pub fn quantize(node: Node, input: OutletId, kind: ByteKind, to: Quantization) -> Result<OutletId> {
    let (datum_type, shape) = node.fact(input)?;
    ensure!(datum_type == DatumType::F32, "expected a float32 input, found {datum_type:?}");
    let range = OutputRange::full(kind, to.zero_point);
    node.wire(&[input], byte_type(kind), &shape, move |inputs, output| {
        kernels::active().quantize(cast_slice(inputs[0]), to.scale, range, output);
    })
}

/// 8 bits to floats.
pub fn dequantize(node: Node, input: OutletId, from: Quantization) -> Result<OutletId> {
    let (datum_type, shape) = node.fact(input)?;
    let kind = byte_kind(datum_type)?;
    node.wire(&[input], DatumType::F32, &shape, move |inputs, output| {
        for (output, &byte) in cast_slice_mut::<u8, f32>(output).iter_mut().zip(inputs[0]) {
            *output = (kind.value(byte) - from.zero_point) as f32 * from.scale;
        }
    })
}
