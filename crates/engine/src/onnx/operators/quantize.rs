//! QuantizeLinear and DequantizeLinear.
//!
//! With one scale and 8 bits, they only change how the importer reads a tensor. All other forms
//! are computed where they stand, and the operators between them work on floats.

use anyhow::{Result, bail, ensure};
use bytemuck::{cast_slice, cast_slice_mut};
use itertools::izip;
use tract_onnx::pb::NodeProto;
use tract_onnx::prelude::DatumType;

use crate::convert::byte_kind;
use crate::model::onnx::graph;
use crate::onnx::importer::{Folded, Importer, one};
use crate::onnx::value::{Value, Weights, Wire};
use boardcheck_kernels::quant::Quantization;

/// The scale and the zero point of each element of a tensor in the file's layout.
struct Scales {
    each: Vec<Quantization>,
    axis: usize,
    /// The size of that axis, and the number of elements from one position on it to the next.
    length: usize,
    stride: usize,
    /// How many positions share a scale, or 0 if the scales vary along that axis alone.
    block: usize,
}

impl Scales {
    fn of(&self, element: usize) -> Quantization {
        if let [only] = self.each[..] {
            return only;
        }
        let (row, inner) = (element / self.stride, element % self.stride);
        let (outer, position) = (row / self.length, row % self.length);
        match position.checked_div(self.block) {
            None => self.each[position],
            Some(block) => {
                self.each[(outer * self.length.div_ceil(self.block) + block) * self.stride + inner]
            }
        }
    }
}

impl Importer<'_> {
    pub fn quantize(&mut self, node: &NodeProto, x: &Wire) -> Folded {
        let stored = self.quantized_type(node)?;
        let (low, high) = match stored {
            DatumType::U8 => (0, 255),
            DatumType::I8 => (-128, 127),
            DatumType::U16 => (0, 65535),
            DatumType::I16 => (-32768, 32767),
            _ => bail!("it quantizes to {stored:?}, and only 8 and 16 bits are supported"),
        };
        if stored.size_of() == 1
            && let Some(coding) = self.coding_of(node)?
        {
            return one(Wire { dequantized: false, ..self.encoded(x, coding)? });
        }
        let scales = self.scales(node, stored, &x.shape)?;
        let quantization = (scales.each.len() == 1).then(|| scales.each[0]);
        let x = if quantization.is_some() { x.clone() } else { self.plain(x)? };
        let x = self.cast(&x, DatumType::F32)?;
        let shape = x.stored_shape();
        let outlet = self.node("Quantize").wire(
            &[x.outlet],
            DatumType::I32,
            &shape,
            move |inputs, output| {
                for (at, integer, real) in
                    izip!(0.., cast_slice_mut::<u8, i32>(output), cast_slice::<u8, f32>(inputs[0]))
                {
                    let Quantization { scale, zero_point } = scales.of(at);
                    let steps = (real / scale).round_ties_even() as i32;
                    *integer = steps.saturating_add(zero_point).clamp(low, high);
                }
            },
        )?;
        one(Wire { quantization, ..self.cast(&x.holding(outlet, DatumType::I32), stored)? })
    }

    /// Keeps the integers of a constant at hand, unless its scales come in blocks.
    pub fn dequantize_weights(&mut self, node: &NodeProto) -> Folded {
        let Value::Constant(integers) = self.input(node, 0)? else { return Ok(None) };
        let Scales { each, axis, block, .. } =
            self.scales(node, integers.datum_type(), integers.shape())?;
        let weights = Value::Weights(Weights { integers, quantization: each, axis });
        Ok((block == 0).then(|| vec![weights]))
    }

    pub fn dequantize(&mut self, node: &NodeProto, x: &Wire) -> Folded {
        ensure!(!x.dequantized && x.datum_type.is_integer(), "its input holds no integers");
        let scales = self.scales(node, x.datum_type, &x.shape)?;
        let mut x = x.clone();
        if let [quantization] = scales.each[..] {
            self.readings.entry(x.outlet).or_insert(quantization);
            if byte_kind(x.datum_type).is_ok() {
                return one(Wire { quantization: Some(quantization), dequantized: true, ..x });
            }
        } else {
            x = self.plain(&x)?;
        }
        let x = self.cast(&x, DatumType::I32)?;
        let shape = x.stored_shape();
        let outlet = self.node("Dequantize").wire(
            &[x.outlet],
            DatumType::F32,
            &shape,
            move |inputs, output| {
                for (at, real, integer) in
                    izip!(0.., cast_slice_mut::<u8, f32>(output), cast_slice::<u8, i32>(inputs[0]))
                {
                    let Quantization { scale, zero_point } = scales.of(at);
                    *real = integer.wrapping_sub(zero_point) as f32 * scale;
                }
            },
        )?;
        one(x.holding(outlet, DatumType::F32))
    }

    fn scales(&self, node: &NodeProto, stored: DatumType, shape: &[usize]) -> Result<Scales> {
        let each = self.parameters(node, stored)?;
        if each.len() == 1 {
            return Ok(Scales { each, axis: 0, length: 1, stride: 1, block: 0 });
        }
        let axis = graph::axis(node.get_attr_opt("axis")?.unwrap_or(1), shape.len())?;
        let block: usize = node.get_attr_opt("block_size")?.unwrap_or(0);
        let (length, stride) = (shape[axis], shape[axis + 1..].iter().product());
        let needed = match block {
            0 => length,
            _ => shape[..axis].iter().product::<usize>() * length.div_ceil(block) * stride,
        };
        ensure!(
            each.len() == needed,
            "it has {} scales, and the shape {shape:?} takes {needed}",
            each.len()
        );
        Ok(Scales { each, axis, length, stride, block })
    }
}
