//! Conv, Gemm and MatMul: in integers where all around them is quantized, and else in floats.

use anyhow::{Result, ensure};
use bytemuck::Pod;
use itertools::{Itertools, izip};
use tract_onnx::pb::NodeProto;
use tract_onnx::prelude::DatumType;

use super::window::Geometry;
use crate::convert::byte_kind;
use crate::model::onnx::graph;
use crate::onnx::importer::{Folded, Importer, one};
use crate::onnx::layout::transposed;
use crate::onnx::lookahead::UNBOUNDED;
use crate::onnx::support::known_name;
use crate::onnx::value::{Coding, Value, Weights, Wire, elements};
use crate::ops::{self, LastBits};
use boardcheck_kernels::quant::Quantization;
use boardcheck_kernels::{self as kernels, ConvShape, FloatFilter, IntegerFilter, Rescale};

/// A layer's operands. Its weights are `[outputs, inputs, taps]` or, if `outputs_axis` is 1,
/// `[inputs, outputs]`.
struct LinearOperands {
    shape: ConvShape,
    weights: Value,
    outputs_axis: usize,
    bias: Option<Value>,
    /// The factors of the product and of the bias.
    gains: [f32; 2],
}

impl<'a> Importer<'a> {
    pub fn convolution(&mut self, node: &'a NodeProto, x: &Wire) -> Folded {
        let weights = self.input(node, 1)?;
        let bias = self.optional(node, 2)?;
        let varies = |value: &Value| value.wire().is_some();
        if !x.is_float32() || varies(&weights) || bias.as_ref().is_some_and(varies) {
            return Ok(None);
        }
        let Some((shape, result)) = convolution_shape(node, x, weights.shape())? else {
            return Ok(None);
        };
        ensure!(
            bias.as_ref().is_none_or(|bias| bias.shape() == [shape.output_channels]),
            "its bias does not fit its {} channels",
            shape.output_channels
        );
        let layer = LinearOperands { shape, weights, outputs_axis: 0, bias, gains: [1.0; 2] };
        if let Some(result) = self.integer_layer(node, x, &layer, &result)? {
            return one(result);
        }

        self.float_layer(node, x, &layer, &result)
    }

    /// The layer in floats, with the shape and layout of `result`. Its operands are constants.
    fn float_layer(
        &mut self,
        node: &'a NodeProto,
        x: &Wire,
        layer: &LinearOperands,
        result: &Wire,
    ) -> Folded {
        let (shape, [gain, bias_gain]) = (layer.shape, layer.gains);
        let floats =
            |value: &Value| value.constant()?.map_or(Ok(Vec::new()), |tensor| elements(&tensor));
        let mut weights: Vec<f32> =
            in_kernel_order(&shape, layer.outputs_axis, &floats(&layer.weights)?);
        weights.iter_mut().for_each(|weight| *weight *= gain);
        let bias = layer.bias.as_ref().map_or(Ok(vec![0.0]), floats)?;
        ensure!(
            [1, shape.output_channels].contains(&bias.len()),
            "its bias does not fit its channels"
        );
        let bias =
            bias.iter().cycle().take(shape.output_channels).map(|bias| bias * bias_gain).collect();
        let mut filter = FloatFilter { weights, bias, bounds: UNBOUNDED };
        if node.op_type == "Conv" {
            self.absorb_followers(graph::result(node), &result.shape, &mut filter)?;
        }
        let x = self.real(x)?;
        let input = self.arranged(&x, &result.layout)?.outlet;
        let last_bits = match (self.is_portable, self.rounds_floats) {
            (true, _) => LastBits::Portable,
            (_, true) => LastBits::InOrder,
            _ => LastBits::Free,
        };
        let outlet = ops::float_convolution(
            self.node(known_name(&node.op_type)),
            input,
            shape,
            &filter,
            last_bits,
            &result.stored_shape(),
        )?;
        one(result.holding(outlet, DatumType::F32))
    }

    /// Gemm and MatMul. tract runs their rare forms, and floats that are rounded to 8 bits later.
    pub fn matrix_product(&mut self, node: &'a NodeProto, x: &Wire) -> Folded {
        let weights = self.input(node, 1)?;
        if !x.dequantized && x.datum_type.is_integer() {
            // tract lacks most integer types here. Float64 holds whole numbers of up to 53 bits.
            ensure!(node.op_type == "MatMul", "integers are not supported");
            let weights = self.computed(&weights)?;
            let operands = [self.cast(x, DatumType::F64)?, self.cast(&weights, DatumType::F64)?];
            let product = self.apply("MatMul", &operands.map(Value::Computed), Vec::new())?;
            return one(self.cast(&product, x.datum_type)?);
        }
        if node.op_type == "MatMul" && (weights.wire().is_some() || weights.shape().len() > 2) {
            return self.float_products(x, &weights);
        }
        let flag = |name| node.get_attr_opt(name).map(|given| given.unwrap_or(false));
        let (&[rows, columns], Some((&features, cases)), false) =
            (weights.shape(), x.shape.split_last(), flag("transA")?)
        else {
            return Ok(None);
        };
        let (outputs_axis, inputs, outputs) =
            if flag("transB")? { (0, columns, rows) } else { (1, rows, columns) };
        ensure!(
            inputs == features,
            "its weights take {inputs} features, and its input has {features}"
        );
        let bias = self.optional(node, 2)?;
        let is_row = |bias: &Value| bias.shape().iter().rev().skip(1).all(|&size| size == 1);
        if outputs == 0 || !bias.as_ref().is_none_or(is_row) {
            return Ok(None);
        }
        let gain = |name| node.get_attr_opt(name).map(|given| given.unwrap_or(1.0));
        let shape = ConvShape::fully_connected(cases.iter().product(), inputs, outputs);
        let layer = LinearOperands {
            shape,
            weights,
            outputs_axis,
            bias,
            gains: [gain("alpha")?, gain("beta")?],
        };
        let result = Wire::plain(x.outlet, x.datum_type, &[cases, &[outputs]].concat());
        let is_constant =
            layer.bias.iter().chain([&layer.weights]).all(|each| each.wire().is_none());
        match self.integer_layer(node, x, &layer, &result)? {
            None if (self.is_portable || !self.rounds_floats) && is_constant && x.is_float32() => {
                self.float_layer(node, x, &layer, &result)
            }
            result => result.map_or(Ok(None), one),
        }
    }

    /// ONNX Runtime's MatMul that transposes its operands and scales its result.
    pub fn fused_product(&mut self, node: &NodeProto, x: &Wire) -> Folded {
        let operand = |wire: &Wire, flag| -> Result<Value> {
            let mut order = (0..wire.shape.len()).collect_vec();
            if let ([.., rows, columns], Some(true)) = (&mut order[..], node.get_attr_opt(flag)?) {
                std::mem::swap(rows, columns);
            }
            Ok(Value::Computed(transposed(wire, &order)))
        };
        let operands = [operand(x, "transA")?, operand(&self.wire_input(node, 1)?, "transB")?];
        let product = self.apply("MatMul", &operands, Vec::new())?;
        let gain = f64::from(node.get_attr_opt("alpha")?.unwrap_or(1.0_f32));
        one(self.map_reals(&product, "Mul", product.datum_type, move |value| value * gain)?)
    }

    /// The layer in integers, with the shape and layout of `result`, if it is quantized throughout.
    fn integer_layer(
        &mut self,
        node: &'a NodeProto,
        x: &Wire,
        layer: &LinearOperands,
        result: &Wire,
    ) -> Result<Option<Wire>> {
        let (Some(from), Some(to)) = (x.coding(), self.destination(node)) else { return Ok(None) };
        let Some(mut filter) = layer.integer_filter(from, to)? else { return Ok(None) };
        filter.range = to.range(self.absorb_clamp(graph::result(node))?);
        let input = self.arranged(x, &result.layout)?.outlet;
        let operator = if node.op_type == "Conv" { "IntegerConv" } else { "IntegerMatMul" };
        let shape = result.stored_shape();
        let outlet = ops::integer_convolution(
            self.node(operator),
            input,
            layer.shape,
            &filter,
            to.kind,
            &shape,
        )?;
        Ok(Some(result.coded(outlet, to)))
    }
}

/// The sizes of a convolution with weights of this shape, and its result's shape and layout.
pub fn convolution_shape(
    node: &NodeProto,
    x: &Wire,
    weights: &[usize],
) -> Result<Option<(ConvShape, Wire)>> {
    let groups: usize = node.get_attr_opt("group")?.unwrap_or(1);
    ensure!(
        weights.len() == x.shape.len()
            && weights.len() > 2
            && !weights.contains(&0)
            && weights[1].checked_mul(groups) == Some(x.shape[1]),
        "its weights of shape {weights:?} do not fit its input of shape {:?}",
        x.shape
    );
    Ok(Geometry::of(node, &x.shape, &weights[2..])?.map(|geometry| {
        let (input_channels, output_channels) = (x.shape[1], weights[0]);
        let shape = ConvShape { window: geometry.window, input_channels, output_channels, groups };
        (shape, geometry.result(x, output_channels))
    }))
}

/// Reorders a layer's weights as the kernels take them. See [`LinearOperands`] for `outputs_axis`.
pub fn in_kernel_order<T: Pod>(shape: &ConvShape, outputs_axis: usize, weights: &[T]) -> Vec<T> {
    let ConvShape { window, input_channels, output_channels, groups } = *shape;
    let shape = match outputs_axis {
        0 => [output_channels, input_channels / groups, window.taps()],
        _ => [1, input_channels, output_channels],
    };
    let mut ordered = weights.to_vec();
    kernels::transpose(&shape, &[0, 2, 1], weights, &mut ordered);
    ordered
}

impl LinearOperands {
    fn integer_filter(&self, from: Coding, to: Coding) -> Result<Option<IntegerFilter>> {
        let Value::Weights(weights) = &self.weights else { return Ok(None) };
        let (Ok(kind), Some(channels)) =
            (byte_kind(weights.integers.datum_type()), weights.along(self.outputs_axis))
        else {
            return Ok(None);
        };
        // The real number that one step of each channel's sum stands for.
        let steps =
            channels.iter().map(|channel| from.quantization.scale * channel.scale).collect_vec();
        let Some(bias) = self.integer_bias(&steps)? else { return Ok(None) };
        let bytes = in_kernel_order(&self.shape, self.outputs_axis, weights.integers.as_bytes());
        let mut weights = Vec::with_capacity(bytes.len());
        for (filter, channel) in izip!(bytes.chunks_exact(self.shape.filter_length()), &channels) {
            weights
                .extend(filter.iter().map(|&byte| (kind.value(byte) - channel.zero_point) as i16));
        }
        let factors = steps.iter().map(|step| self.gains[0] * step / to.quantization.scale);
        let filters = weights.chunks_exact(self.shape.filter_length());
        let fitted = izip!(bias, filters, factors.clone())
            .map(|(bias, filter, factor)| with_room_for_sums(bias, filter, factor));
        let Some(bias) = fitted.collect() else { return Ok(None) };
        Ok(Some(IntegerFilter {
            input_kind: from.kind,
            input_zero_point: from.quantization.zero_point,
            weights,
            bias,
            rescale: Rescale::TiesToEven(factors.collect()),
            range: to.range(UNBOUNDED),
        }))
    }

    /// The bias in steps of the sums, if it is a constant that fits 32 bits.
    fn integer_bias(&self, steps: &[f32]) -> Result<Option<Vec<i32>>> {
        let reals = match &self.bias {
            None => vec![0.0],
            Some(Value::Computed(_) | Value::Sequence(_)) => return Ok(None),
            Some(Value::Constant(floats)) => elements::<f64>(floats)?,
            // In float64 the usual bias, whose scale is the step itself, comes out unchanged.
            Some(Value::Weights(bias @ Weights { integers, .. })) => {
                let real = |(q, each): (f64, Quantization)| {
                    (q - f64::from(each.zero_point)) * f64::from(each.scale)
                };
                elements(integers)?.into_iter().zip(bias.of_each_element()).map(real).collect()
            }
        };
        ensure!(
            [1, steps.len()].contains(&reals.len()),
            "its bias does not fit its {} channels",
            steps.len()
        );
        let gain = f64::from(self.gains[1]) / f64::from(self.gains[0]);
        let biases = izip!(reals.iter().cycle(), steps).map(|(&real, &step)| {
            let bias =
                if real == 0.0 { 0.0 } else { (real * gain / f64::from(step)).round_ties_even() };
            (f64::from(i32::MIN)..=f64::from(i32::MAX)).contains(&bias).then_some(bias as i32)
        });
        Ok(biases.collect())
    }
}

/// A quantizer gives a channel with tiny weights a bias near the end of 32 bits, where a sum would
/// overflow. This moves it inward, unless that would show in results that are `factor` times the sum.
fn with_room_for_sums(bias: i32, filter: &[i16], factor: f32) -> Option<i32> {
    const UNSEEN_STEPS: f64 = 1.0 / 16.0;
    const SATURATED_STEPS: f64 = 256.0;
    let largest_sum = 255.0 * filter.iter().map(|&weight| f64::from(weight).abs()).sum::<f64>();
    let (size, factor) = (f64::from(bias).abs(), f64::from(factor).abs());
    let fitted = size.min((f64::from(i32::MAX) - largest_sum).max(0.0));
    let is_unseen = (size - fitted) * factor <= UNSEEN_STEPS
        || (fitted - largest_sum) * factor > SATURATED_STEPS;
    is_unseen.then_some(bias.signum() * fitted as i32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bias_leaves_room_for_every_sum_or_the_layer_is_not_integer() {
        let (filter, largest_sum) = ([100, -100], 255 * 200);
        assert_eq!(with_room_for_sums(-12_345, &filter, 0.01), Some(-12_345));
        assert_eq!(with_room_for_sums(i32::MIN, &filter, 1e-8), Some(largest_sum - i32::MAX));
        assert_eq!(with_room_for_sums(i32::MAX, &filter, 0.01), Some(i32::MAX - largest_sum));
        assert_eq!(with_room_for_sums(i32::MAX, &[127; 4608], 1e-7), None);
    }
}
