//! Dynamic quantization, where each inference works out its own scales and zero points.

use anyhow::ensure;
use bytemuck::{cast_slice, cast_slice_mut};
use itertools::izip;
use tract_onnx::pb::NodeProto;
use tract_onnx::prelude::DatumType;

use super::linear::{convolution_shape, in_kernel_order};
use crate::convert::byte_kind;
use crate::model::onnx::graph::{self, optional_input};
use crate::onnx::importer::{Folded, Importer, one};
use crate::onnx::lookahead::UNBOUNDED;
use crate::onnx::value::{Value, Wire, elements};
use crate::ops;
use boardcheck_kernels::quant::{ByteKind, OutputRange, round_ties_even};
use boardcheck_kernels::{self as kernels, ConvShape, FloatFilter};

impl<'a> Importer<'a> {
    /// DynamicQuantizeLinear, in any layout.
    pub fn quantize_dynamically(&mut self, node: &NodeProto, x: &Wire) -> Folded {
        if !x.is_float32() || node.output.iter().filter(|name| !name.is_empty()).count() != 3 {
            return Ok(None);
        }
        let x = self.real(x)?;
        let range =
            self.node("Range").wire(&[x.outlet], DatumType::F32, &[2], |inputs, output| {
                cast_slice_mut(output).copy_from_slice(&range_with_zero(cast_slice(inputs[0])));
            })?;
        let scale = self.node("Scale").wire(&[range], DatumType::F32, &[], |inputs, output| {
            cast_slice_mut(output)[0] = scale_and_zero_point(inputs[0]).0;
        })?;
        let zero_point =
            self.node("ZeroPoint").wire(&[range], DatumType::U8, &[], |inputs, output| {
                output[0] = scale_and_zero_point(inputs[0]).1;
            })?;
        let (inputs, shape) = ([x.outlet, range], x.stored_shape());
        let bytes =
            self.node("Quantize").wire(&inputs, DatumType::U8, &shape, |inputs, output| {
                let (scale, zero_point) = scale_and_zero_point(inputs[1]);
                let range = OutputRange::full(ByteKind::Unsigned, zero_point.into());
                kernels::active().quantize(cast_slice(inputs[0]), scale, range, output);
            })?;
        let results = [
            x.holding(bytes, DatumType::U8),
            Wire::plain(scale, DatumType::F32, &[]),
            Wire::plain(zero_point, DatumType::U8, &[]),
        ];
        Ok(Some(results.map(Value::Computed).into()))
    }

    /// ConvInteger and MatMulInteger. The integer kernels need the input's zero point at load, and
    /// tract's are slow, so this uses the float kernels wherever their sums are certain to be exact.
    pub fn multiply_integers(&mut self, node: &'a NodeProto, x: &Wire) -> Folded {
        let (Ok(kind), false, Value::Constant(weights)) =
            (byte_kind(x.datum_type), x.dequantized, self.input(node, 1)?)
        else {
            return Ok(None);
        };
        let (operator, outputs_axis, sizes) = match node.op_type.as_str() {
            "ConvInteger" => ("ConvInteger", 0, convolution_shape(node, x, weights.shape())?),
            _ => ("MatMulInteger", 1, product_shape(x, weights.shape())),
        };
        let zero_point = self.optional(node, 2)?;
        let is_single = zero_point.iter().flat_map(Value::shape).all(|&size| size == 1);
        let Some((shape, result)) = sizes.filter(|_| is_single) else { return Ok(None) };
        let weight_zeros = match optional_input(node, 3) {
            Some(_) => elements::<f32>(&*self.constant_input(node, 3)?)?,
            None => vec![0.0],
        };
        ensure!(
            [1, shape.output_channels].contains(&weight_zeros.len()),
            "its zero points do not fit its {} channels",
            shape.output_channels
        );
        let mut weights = in_kernel_order(&shape, outputs_axis, &elements::<f32>(&weights)?);
        for (filter, zero) in
            izip!(weights.chunks_mut(shape.filter_length()), weight_zeros.iter().cycle())
        {
            filter.iter_mut().for_each(|weight| *weight -= zero);
        }
        if !weights.chunks(shape.filter_length()).all(sums_are_exact) {
            return Ok(None);
        }

        let mut inputs = vec![self.arranged(x, &result.layout)?.outlet];
        if let Some(zero_point) = zero_point {
            let zero_point = self.computed(&zero_point)?;
            ensure!(zero_point.datum_type == x.datum_type, "its zero point has the wrong type");
            inputs.push(zero_point.outlet);
        }
        let input_shape = shape.window.input_shape(shape.input_channels);
        let centred = self.node("Centre").wire(
            &inputs,
            DatumType::F32,
            &input_shape,
            move |inputs, output| {
                let zero_point = inputs.get(1).map_or(0, |zero_point| kind.value(zero_point[0]));
                for (output, &byte) in izip!(cast_slice_mut::<u8, f32>(output), inputs[0]) {
                    *output = (kind.value(byte) - zero_point) as f32;
                }
            },
        )?;
        let filter =
            FloatFilter { weights, bias: vec![0.0; shape.output_channels], bounds: UNBOUNDED };
        let sums = ops::float_convolution(
            self.node(operator),
            centred,
            shape,
            &filter,
            ops::LastBits::InOrder,
            &result.stored_shape(),
        )?;
        let sums = result.holding(sums, DatumType::F32);
        match self.only_reader(graph::result(node)) {
            Some((index, cast))
                if cast.op_type == "Cast" && cast.get_attr("to").ok() == Some(DatumType::F32) =>
            {
                self.absorbed.insert(index, graph::result(node));
                one(sums)
            }
            _ => one(self.cast(&sums, DatumType::I32)?),
        }
    }
}

/// The sizes of a product with a matrix of this shape, and its result's shape and layout.
fn product_shape(x: &Wire, weights: &[usize]) -> Option<(ConvShape, Wire)> {
    let (&features, cases) = x.shape.split_last()?;
    let &[inputs, outputs] = weights else { return None };
    let shape = ConvShape::fully_connected(cases.iter().product(), inputs, outputs);
    let result = Wire::plain(x.outlet, x.datum_type, &[cases, &[outputs]].concat());
    (features == inputs && !weights.contains(&0)).then_some((shape, result))
}

/// Whether no input can lead a partial sum of this filter past the whole numbers that float32 holds.
fn sums_are_exact(filter: &[f32]) -> bool {
    let total =
        |sign: f32| filter.iter().map(|weight| f64::from((sign * weight).max(0.0))).sum::<f64>();
    255.0 * total(1.0).max(total(-1.0)) <= f64::from(1 << f32::MANTISSA_DIGITS)
}

/// The least and the greatest of the values and zero.
fn range_with_zero(values: &[f32]) -> [f32; 2] {
    // Separate lanes let the compiler use vectors.
    let (mut least, mut greatest) = ([0.0_f32; 16], [0.0_f32; 16]);
    let mut widen = |values: &[f32]| {
        for (least, greatest, &value) in izip!(&mut least, &mut greatest, values) {
            *least = if value < *least { value } else { *least };
            *greatest = if value > *greatest { value } else { *greatest };
        }
    };
    let (chunks, rest) = values.as_chunks::<16>();
    chunks.iter().for_each(|chunk| widen(chunk));
    widen(rest);
    [least.into_iter().fold(0.0, f32::min), greatest.into_iter().fold(0.0, f32::max)]
}

fn scale_and_zero_point(range: &[u8]) -> (f32, u8) {
    let range: &[f32] = cast_slice(range);
    let scale = if range[0] == range[1] { 1.0 } else { (range[1] - range[0]) / 255.0 };
    (scale, round_ties_even(-range[0] / scale).clamp(0, 255) as u8)
}
