//! Convolutions and fully connected layers.

use anyhow::{Context, Result, ensure};
use bytemuck::cast_slice;
use itertools::iproduct;
use tract_onnx::tract_core::internal::{DatumType, Tensor};

use super::super::context::{OpContext, Value, sides};
use super::activation::Bounds;
use super::product;
use super::window::Geometry;
use crate::engine::ops;
use crate::kernels::reference::steps;
use crate::kernels::{ConvShape, FloatFilter, IntegerFilter, Rescale};
use crate::quant::Multiplier;

/// A convolution or a fully connected layer, apart from its tensors.
struct Convolution {
    shape: ConvShape,
    output_shape: Vec<usize>,
    bounds: Bounds,
    /// The weights' axis of output channels: the first or the last.
    channel_axis: usize,
    rounding: fn(Vec<f64>) -> Rescale,
}

/// The two kinds of convolution have options of different types, with the same fields.
macro_rules! convolve {
    ($op:expr, $options:ident, $depthwise:expr) => {{
        let options = $op.options().$options().context("it has no options")?;
        let [_, height, width, _] = sides(&$op.input(1)?.shape)?;
        let geometry = Geometry {
            padding: options.padding(),
            kernel: [height as i32, width as i32],
            stride: [options.stride_h(), options.stride_w()],
            dilation: [options.dilation_h_factor(), options.dilation_w_factor()],
        };
        convolve($op, &geometry, Bounds::fused(options.fused_activation_function())?, $depthwise)
    }};
}

pub fn convolution(op: &mut OpContext) -> Result<Value> {
    convolve!(op, builtin_options_as_conv_2_doptions, false)
}

pub fn depthwise_convolution(op: &mut OpContext) -> Result<Value> {
    convolve!(op, builtin_options_as_depthwise_conv_2_doptions, true)
}

fn convolve(
    op: &mut OpContext,
    geometry: &Geometry,
    bounds: Bounds,
    depthwise: bool,
) -> Result<Value> {
    let (x, [first, _, _, last]) = (op.input(0)?, sides(&op.input(1)?.shape)?);
    let (window, input_channels) = (geometry.over(&x.shape)?, x.shape[3]);
    let (output_channels, depth) = if depthwise { (last, 1) } else { (first, last) };
    ensure!(
        depth > 0 && input_channels % depth == 0,
        "filters of depth {depth} do not fit {input_channels} channels"
    );
    let layer = Convolution {
        shape: ConvShape {
            window,
            input_channels,
            output_channels,
            groups: input_channels / depth,
        },
        output_shape: window.output_shape(output_channels).to_vec(),
        bounds,
        channel_axis: if depthwise { 3 } else { 0 },
        rounding: |factors| Rescale::RoundTwice(factors.into_iter().map(Multiplier::new).collect()),
    };
    layer.wire(op, &x)
}

pub fn fully_connected(op: &mut OpContext) -> Result<Value> {
    let options = op.options().builtin_options_as_fully_connected_options();
    ensure!(
        options.is_none_or(|options| options.weights_format().0 == 0),
        "shuffled weights are not supported"
    );
    let (x, [units, depth]) = (op.input(0)?, sides(&op.input(1)?.shape)?);
    let rows = x.length() / depth.max(1);
    let leading = match x.shape.split_last() {
        Some((_, leading)) if options.is_some_and(|options| options.keep_num_dims()) => leading,
        _ => &[rows],
    };
    let output_shape = [leading, &[units]].concat();
    let bounds = options
        .map_or(Ok(Bounds::NONE), |options| Bounds::fused(options.fused_activation_function()))?;
    let weights = op.input(1)?;
    // Converters can unfold the matrix products of attention into layers like this.
    if weights.constant.is_none() && !op.has_input(2) {
        let operands = [op.reshape(&x, &[1, rows, depth])?, op.insert_axis(&weights, 0)?];
        return product::multiply(op, operands, &output_shape, bounds, |factor| {
            move |sum| (f64::from(sum) * factor).round() as i32
        });
    }
    let layer = Convolution {
        shape: ConvShape::fully_connected(rows, depth, units),
        output_shape,
        bounds,
        channel_axis: 0,
        rounding: Rescale::TiesAway,
    };
    layer.wire(op, &x)
}

impl Convolution {
    fn wire(&self, op: &mut OpContext, x: &Value) -> Result<Value> {
        let weights = op.constant(1)?;
        ensure!(weights.len() > 0, "it has no weights");
        // Each use of shared weights packs a copy of its own.
        op.builder.hold(weights.as_bytes().len() as u64)?;
        if x.datum_type == DatumType::F32 {
            self.float(op, x)
        } else {
            self.integer(op, x, &weights)
        }
    }

    fn float(&self, op: &mut OpContext, x: &Value) -> Result<Value> {
        let filter = FloatFilter {
            weights: self.by_channel(cast_slice(op.widened_weights()?.as_bytes())),
            bias: self.bias(op, DatumType::F32)?,
            bounds: [self.bounds.0, self.bounds.1],
        };
        op.add(|node| {
            ops::float_convolution(node, x.outlet, self.shape, &filter, &self.output_shape)
        })
    }

    fn integer(&self, op: &mut OpContext, x: &Value, weights: &Tensor) -> Result<Value> {
        let (input_kind, input) = op.declared(0)?.bytes()?;
        let (output_kind, _) = op.output().bytes()?;
        let (scale, range) = self.bounds.narrow(op)?;
        let declared = op.declared(1)?;
        let (kind, channels) = declared.quantizations()?;
        ensure!(
            channels.len() == 1 || declared.channel_axis() == self.channel_axis,
            "the scales of '{}' do not run along the output channels",
            declared.name
        );
        let bytes = self.by_channel(weights.as_bytes());
        let filters =
            bytes.chunks(bytes.len() / self.shape.output_channels).zip(channels.iter().cycle());
        let weights = filters.flat_map(|(filter, channel)| {
            filter.iter().map(|&byte| (kind.value(byte) - channel.zero_point) as i16)
        });
        let factor = |weight: f32| steps::factor(input.scale, weight, scale);
        let filter = IntegerFilter {
            input_kind,
            input_zero_point: input.zero_point,
            weights: weights.collect(),
            bias: self.bias(op, DatumType::I32)?,
            rescale: (self.rounding)(
                channels.iter().map(|channel| factor(channel.scale)).collect(),
            ),
            range,
        };
        op.add(|node| {
            ops::integer_convolution(
                node,
                x.outlet,
                self.shape,
                &filter,
                output_kind,
                &self.output_shape,
            )
        })
    }

    /// The weights with the output channel as their first axis.
    fn by_channel<T: Copy>(&self, weights: &[T]) -> Vec<T> {
        let channels = self.shape.output_channels;
        if self.channel_axis == 0 {
            return weights.to_vec();
        }
        iproduct!(0..channels, weights.chunks_exact(channels))
            .map(|(channel, tap)| tap[channel])
            .collect()
    }

    fn bias<T: bytemuck::Pod>(&self, op: &mut OpContext, datum_type: DatumType) -> Result<Vec<T>> {
        if !op.has_input(2) {
            return Ok(vec![T::zeroed(); self.shape.output_channels]);
        }
        let bias = op.constant(2)?;
        ensure!(
            bias.datum_type().is_float() == datum_type.is_float(),
            "the bias has the wrong type"
        );
        Ok(bytemuck::pod_collect_to_vec(bias.cast_to_dt(datum_type)?.as_bytes()))
    }
}
