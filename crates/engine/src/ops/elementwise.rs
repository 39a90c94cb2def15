//! Operators that work element by element. Two inputs are broadcast to one shape.

use std::sync::Arc;

use anyhow::{Result, ensure};
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use tract_onnx::tract_core::prelude::{DatumType, OutletId};

use super::Node;
use super::operator::Compute;
use crate::convert::{byte_kind, byte_type};
use boardcheck_kernels::quant::{ByteKind, OutputRange, Quantization, round_ties_even};
use boardcheck_kernels::{self as kernels, Add, Addend, Multiply, vectorized};

/// The sum of two 8-bit tensors.
pub fn add(node: Node, inputs: [OutletId; 2], add: Add, output_kind: ByteKind) -> Result<OutletId> {
    check_kinds(&node, inputs, add.addends)?;
    node.wire_elementwise(&inputs, byte_type(output_kind), move |inputs, output| {
        kernels::active().add(&add, inputs[0], inputs[1], output);
    })
}

/// The product of two 8-bit tensors.
pub fn multiply(
    node: Node,
    inputs: [OutletId; 2],
    multiply: Multiply,
    output_kind: ByteKind,
) -> Result<OutletId> {
    check_kinds(&node, inputs, multiply.factors)?;
    node.wire_elementwise(&inputs, byte_type(output_kind), move |inputs, output| {
        kernels::active().multiply(&multiply, inputs[0], inputs[1], output);
    })
}

fn check_kinds(node: &Node, inputs: [OutletId; 2], declared: [Addend; 2]) -> Result<()> {
    for (input, declared) in inputs.into_iter().zip(declared) {
        let kind = byte_kind(node.fact(input)?.0)?;
        ensure!(kind == declared.kind, "an input has another type than declared");
    }
    Ok(())
}

/// Any function of one 8-bit tensor. `function` maps each stored integer to an output byte, at load.
pub fn table(
    node: Node,
    input: OutletId,
    output_kind: ByteKind,
    function: impl Fn(i32) -> u8,
) -> Result<OutletId> {
    let kind = byte_kind(node.fact(input)?.0)?;
    let table: [u8; 256] = std::array::from_fn(|byte| function(kind.value(byte as u8)));
    node.wire_chain(&[input], byte_type(output_kind), looking_up(table))
}

/// Any function of two 8-bit tensors. `function` maps each pair of bytes to an output byte, at load.
pub fn pair_table(
    node: Node,
    inputs: [OutletId; 2],
    output_kind: ByteKind,
    function: impl Fn(u8, u8) -> u8,
) -> Result<OutletId> {
    // The second is often broadcast, and then one row serves for long.
    let row = |b| std::array::from_fn(|a| function(a as u8, b));
    let rows: Vec<[u8; 256]> = (0..=u8::MAX).map(row).collect();
    zip(node, inputs, byte_type(output_kind), move |a: u8, b: u8| {
        rows[usize::from(b)][usize::from(a)]
    })
}

pub(super) fn looking_up(table: [u8; 256]) -> Compute {
    // Most tables only move between uint8 and int8, and an addition is faster than a look-up.
    let offset = table[0];
    if (0..=u8::MAX).zip(table).all(|(byte, entry)| entry == byte.wrapping_add(offset)) {
        return mapping(move |byte: u8| byte.wrapping_add(offset));
    }
    Arc::new(move |inputs, output| kernels::active().look_up(&table, inputs[0], output))
}

/// A function of each element, which the compiler vectorizes if it can.
pub fn map<A: Pod, B: Pod>(
    node: Node,
    input: OutletId,
    output_type: DatumType,
    function: impl Fn(A) -> B + Send + Sync + 'static,
) -> Result<OutletId> {
    check_sizes::<A, B>(&node, &[input], output_type)?;
    node.wire_chain(&[input], output_type, mapping(function))
}

fn mapping<A: Pod, B: Pod>(function: impl Fn(A) -> B + Send + Sync + 'static) -> Compute {
    #[inline(always)]
    fn each<A: Pod, B>(function: &impl Fn(A) -> B, input: &[A], output: &mut [B]) {
        output.iter_mut().zip(input).for_each(|(output, &x)| *output = function(x));
    }
    Arc::new(move |inputs, output| {
        vectorized(
            #[inline(always)]
            || each(&function, cast_slice(inputs[0]), cast_slice_mut(output)),
        );
    })
}

/// As [`map`], for a function of two elements.
pub fn zip<A: Pod, B: Pod>(
    node: Node,
    inputs: [OutletId; 2],
    output_type: DatumType,
    function: impl Fn(A, A) -> B + Send + Sync + 'static,
) -> Result<OutletId> {
    #[inline(always)]
    fn each<A: Pod, B>(function: &impl Fn(A, A) -> B, a: &[A], b: &[A], output: &mut [B]) {
        for ((output, &a), &b) in output.iter_mut().zip(a).zip(b) {
            *output = function(a, b);
        }
    }
    check_sizes::<A, B>(&node, &inputs, output_type)?;
    node.wire_elementwise(&inputs, output_type, move |inputs, output| {
        vectorized(
            #[inline(always)]
            || {
                each(
                    &function,
                    cast_slice(inputs[0]),
                    cast_slice(inputs[1]),
                    cast_slice_mut(output),
                )
            },
        );
    })
}

fn check_sizes<A, B>(node: &Node, inputs: &[OutletId], output_type: DatumType) -> Result<()> {
    ensure!(output_type.size_of() == size_of::<B>(), "its output cannot be {output_type:?}");
    for &input in inputs {
        let (datum_type, _) = node.fact(input)?;
        ensure!(datum_type.size_of() == size_of::<A>(), "its input cannot be {datum_type:?}");
    }
    Ok(())
}

/// Floats to 8 bits as ONNX defines it: a division, rounded with ties to even.
pub fn quantize(node: Node, input: OutletId, kind: ByteKind, to: Quantization) -> Result<OutletId> {
    let (datum_type, _) = node.fact(input)?;
    ensure!(datum_type == DatumType::F32, "expected a float32 input, found {datum_type:?}");
    let range = OutputRange::full(kind, to.zero_point);
    node.wire_elementwise(&[input], byte_type(kind), move |inputs, output| {
        kernels::active().quantize(cast_slice(inputs[0]), to.scale, range, output);
    })
}

/// Floats to 8 bits as TFLite does it: a division, rounded with ties away from zero. NaN becomes zero.
pub fn quantize_ties_away(
    node: Node,
    input: OutletId,
    kind: ByteKind,
    scale: f32,
    range: OutputRange,
) -> Result<OutletId> {
    // A cast would say this more briefly, but x86 has no vector form of one that saturates.
    map(node, input, byte_type(kind), move |real: f32| {
        let steps = real / scale;
        let size = if steps.is_nan() { 0.0 } else { steps.abs() };
        let even = round_ties_even(size);
        let away = even + i32::from(size - even as f32 == 0.5);
        range.byte(if steps < 0.0 { -away } else { away })
    })
}

/// 8 bits to floats.
pub fn dequantize(node: Node, input: OutletId, from: Quantization) -> Result<OutletId> {
    let kind = byte_kind(node.fact(input)?.0)?;
    map(node, input, DatumType::F32, move |byte| {
        (kind.value(byte) - from.zero_point) as f32 * from.scale
    })
}
