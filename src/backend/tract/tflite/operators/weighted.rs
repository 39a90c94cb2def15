//! Convolutions, fully connected layers and matrix products.

use anyhow::{Context, Result, ensure};
use bytemuck::cast_slice;
use itertools::{Itertools, iproduct};
use tract_onnx::tract_core::broadcast::multi_broadcast;
use tract_onnx::tract_core::internal::{DatumType, Tensor};
use tract_onnx::tract_core::ops::einsum::EinSum;

use super::super::site::{Site, Value, sides};
use super::activation::Bounds;
use super::window::Geometry;
use crate::backend::tract::ops;
use crate::kernels::reference::steps;
use crate::kernels::{ConvShape, FloatFilter, IntegerFilter, Rescale};
use crate::quant::Multiplier;
use crate::tensor::byte_size;

/// A convolution or a fully connected layer, apart from its tensors.
struct Layer {
    shape: ConvShape,
    output_shape: Vec<usize>,
    bounds: Bounds,
    /// The weights' axis of output channels: the first or the last.
    channel_axis: usize,
    rounding: fn(Vec<f64>) -> Rescale,
}

/// The two kinds of convolution have options of different types, with the same fields.
macro_rules! convolve {
    ($site:expr, $options:ident, $depthwise:expr) => {{
        let options = $site.options().$options().context("it has no options")?;
        let [_, height, width, _] = sides(&$site.input(1)?.shape)?;
        let geometry = Geometry {
            padding: options.padding(),
            kernel: [height as i32, width as i32],
            stride: [options.stride_h(), options.stride_w()],
            dilation: [options.dilation_h_factor(), options.dilation_w_factor()],
        };
        convolve($site, &geometry, Bounds::fused(options.fused_activation_function())?, $depthwise)
    }};
}

pub fn convolution(site: &mut Site) -> Result<Value> {
    convolve!(site, builtin_options_as_conv_2_doptions, false)
}

pub fn depthwise_convolution(site: &mut Site) -> Result<Value> {
    convolve!(site, builtin_options_as_depthwise_conv_2_doptions, true)
}

fn convolve(
    site: &mut Site,
    geometry: &Geometry,
    bounds: Bounds,
    depthwise: bool,
) -> Result<Value> {
    let (x, [first, _, _, last]) = (site.input(0)?, sides(&site.input(1)?.shape)?);
    let (window, input_channels) = (geometry.over(&x.shape)?, x.shape[3]);
    let (output_channels, depth) = if depthwise { (last, 1) } else { (first, last) };
    ensure!(
        depth > 0 && input_channels % depth == 0,
        "filters of depth {depth} do not fit {input_channels} channels"
    );
    let layer = Layer {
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
    layer.wire(site, &x)
}

pub fn fully_connected(site: &mut Site) -> Result<Value> {
    let options = site.options().builtin_options_as_fully_connected_options();
    ensure!(
        options.is_none_or(|options| options.weights_format().0 == 0),
        "shuffled weights are not supported"
    );
    let (x, [units, depth]) = (site.input(0)?, sides(&site.input(1)?.shape)?);
    let rows = x.length() / depth.max(1);
    let leading = match x.shape.split_last() {
        Some((_, leading)) if options.is_some_and(|options| options.keep_num_dims()) => leading,
        _ => &[rows],
    };
    let layer = Layer {
        shape: ConvShape::fully_connected(rows, depth, units),
        output_shape: [leading, &[units]].concat(),
        bounds: options.map_or(Ok(Bounds::NONE), |options| {
            Bounds::fused(options.fused_activation_function())
        })?,
        channel_axis: 0,
        rounding: Rescale::TiesAway,
    };
    layer.wire(site, &x)
}

impl Layer {
    fn wire(&self, site: &mut Site, x: &Value) -> Result<Value> {
        let weights = site.constant(1)?;
        ensure!(weights.len() > 0, "it has no weights");
        // Each use of shared weights packs a copy of its own.
        site.builder.hold(weights.as_bytes().len() as u64)?;
        if x.datum_type == DatumType::F32 {
            self.float(site, x, &weights)
        } else {
            self.integer(site, x, &weights)
        }
    }

    fn float(&self, site: &mut Site, x: &Value, weights: &Tensor) -> Result<Value> {
        let filter = FloatFilter {
            weights: self.by_channel(cast_slice(widened(site, 1, weights)?.as_bytes())),
            bias: self.bias(site, DatumType::F32)?,
            bounds: [self.bounds.0, self.bounds.1],
        };
        site.add(|node| {
            ops::float_convolution(node, x.outlet, self.shape, &filter, &self.output_shape)
        })
    }

    fn integer(&self, site: &mut Site, x: &Value, weights: &Tensor) -> Result<Value> {
        let (input_kind, input) = site.declared(0)?.bytes()?;
        let (output_kind, _) = site.output().bytes()?;
        let (scale, range) = self.bounds.narrow(site)?;
        let declared = site.declared(1)?;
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
            bias: self.bias(site, DatumType::I32)?,
            rescale: (self.rounding)(
                channels.iter().map(|channel| factor(channel.scale)).collect(),
            ),
            range,
        };
        site.add(|node| {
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

    fn bias<T: bytemuck::Pod>(&self, site: &mut Site, datum_type: DatumType) -> Result<Vec<T>> {
        if !site.has_input(2) {
            return Ok(vec![T::zeroed(); self.shape.output_channels]);
        }
        let bias = site.constant(2)?;
        ensure!(
            bias.datum_type().is_float() == datum_type.is_float(),
            "the bias has the wrong type"
        );
        Ok(bytemuck::pod_collect_to_vec(bias.cast_to_dt(datum_type)?.as_bytes()))
    }
}

/// The weights of a float operator as float32, however they are stored.
fn widened(site: &mut Site, input: usize, weights: &Tensor) -> Result<Tensor> {
    site.builder.widened_weights |= !weights.datum_type().is_float();
    site.declared(input)?.widen(weights)
}

pub fn batch_matmul(site: &mut Site) -> Result<Value> {
    let options = site.options().builtin_options_as_batch_mat_mul_options();
    let (flip_left, flip_right) =
        options.map_or((false, false), |options| (options.adj_x(), options.adj_y()));
    let (left, mut right) = (site.input(0)?, site.input(1)?);
    if left.datum_type == DatumType::F32 && right.datum_type != DatumType::F32 {
        let weights = site.constant(1)?;
        let weights = widened(site, 1, &weights)?;
        right = site.literal(weights)?;
    }
    ensure!(left.datum_type == right.datum_type, "its inputs differ in type");
    ensure!(left.shape.len().min(right.shape.len()) >= 2, "an input is no matrix");
    let outer = multi_broadcast(&[&left, &right].map(|x| &x.shape[..x.shape.len() - 2]))?;
    let (left, right) =
        (stack(site, &left, &outer, flip_left)?, stack(site, &right, &outer, !flip_right)?);
    let ([count, rows, depth], [_, columns, other]) = (sides(&left.shape)?, sides(&right.shape)?);
    ensure!(depth == other, "it multiplies rows of {depth} by columns of {other}");
    let shape = [&outer[..], &[rows, columns]].concat();
    byte_size(&shape, left.datum_type.size_of())?;
    if left.datum_type == DatumType::F32 {
        let product =
            site.wire(EinSum::new("bmk,bnk->bmn".parse()?, DatumType::F32), &[&left, &right])?;
        return site.reshape(&product, &shape);
    }

    let [(kind, a), (_, b)] = [site.declared(0)?.bytes()?, site.declared(1)?.bytes()?];
    let (scale, range) = site.output().range()?;
    let rescale = steps::product(a.scale, b.scale, scale);
    let compute = move |inputs: &[&[u8]], output: &mut [u8]| {
        let [left, right] = [(inputs[0], a), (inputs[1], b)].map(|(bytes, quantization)| {
            bytes
                .iter()
                .map(|&byte| (kind.value(byte) - quantization.zero_point) as i16)
                .collect_vec()
        });
        let matrices = left.chunks(rows * depth).zip(right.chunks(columns * depth));
        let pairs =
            matrices.flat_map(|(left, right)| iproduct!(left.chunks(depth), right.chunks(depth)));
        for (output, (row, column)) in output.iter_mut().zip(pairs) {
            let products = row.iter().zip(column).map(|(&a, &b)| i32::from(a) * i32::from(b));
            *output = range.byte(rescale(products.fold(0, i32::wrapping_add)));
        }
    };
    let work = (count * rows * columns) as u64 * depth as u64;
    site.add(|node| {
        node.multiply_accumulates(work).wire(
            &[left.outlet, right.outlet],
            left.datum_type,
            &shape,
            compute,
        )
    })
}

/// One matrix for each position of `outer`, along a single axis.
fn stack(site: &mut Site, x: &Value, outer: &[usize], flip: bool) -> Result<Value> {
    let matrix = &x.shape[x.shape.len() - 2..];
    let x = site.add(|node| ops::broadcast(node, x.outlet, &[outer, matrix].concat()))?;
    let x = site.reshape(&x, &[&[outer.iter().product()], matrix].concat())?;
    site.transpose(&x, if flip { &[0, 2, 1] } else { &[0, 1, 2] })
}
