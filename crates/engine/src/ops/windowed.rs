//! Convolutions and pooling. Each checks its parameters, so that a damaged model is an error.
//!
//! An input may have any shape with the right number of elements.

use anyhow::{Result, ensure};
use bytemuck::{cast_slice, cast_slice_mut};
use tract_onnx::tract_core::prelude::{DatumType, OutletId};

use super::Node;
use super::convolution::{Convolution, Packed};
use super::operator::Work;
use crate::convert::{byte_kind, byte_type};
use crate::tensor::byte_size;
use boardcheck_kernels::quant::{ByteKind, bounded};
use boardcheck_kernels::{
    self as kernels, ConvShape, FloatConv, FloatFilter, IntegerConv, IntegerFilter, Window, pool,
};

/// An 8-bit convolution or fully connected layer, whose output has `output_shape`.
pub fn integer_convolution(
    node: Node,
    input: OutletId,
    shape: ConvShape,
    filter: &IntegerFilter,
    output_kind: ByteKind,
    output_shape: &[usize],
) -> Result<OutletId> {
    ensure!(
        byte_kind(node.fact(input)?.0)? == filter.input_kind,
        "the input has another type than declared"
    );
    check_convolution(
        &node,
        input,
        &shape,
        [filter.weights.len(), filter.bias.len()],
        output_shape,
    )?;
    let factors = filter.rescale.factors();
    ensure!(
        factors == 1 || factors == shape.output_channels,
        "there are {factors} scales for {} output channels",
        shape.output_channels
    );
    let within = |kind: ByteKind, value: i32| (kind.min()..=kind.max()).contains(&value);
    let range = filter.range;
    ensure!(
        within(filter.input_kind, filter.input_zero_point)
            && [range.zero_point, range.min, range.max]
                .iter()
                .all(|&value| within(output_kind, value))
            && range.min <= range.max
            && filter.weights.iter().fold(0, |most, weight| weight.unsigned_abs().max(most)) <= 255,
        "a zero point or an activation's range lies outside its 8-bit type"
    );
    let layer = IntegerConv::new(kernels::active(), shape, filter);
    let packed = Packed::Integer(layer, filter.input_zero_point as u8);
    node.multiply_accumulates(shape.multiply_accumulates()).wire_work(
        &[input],
        byte_type(output_kind),
        output_shape,
        Work::Convolve(Convolution::new(packed)),
    )
}

/// How much the last bits of a float layer matter.
#[derive(Clone, Copy)]
pub enum LastBits {
    /// Nothing rounds them to integers, so the fastest method will do.
    Free,
    /// The terms are added in the order of the weights.
    InOrder,
    /// As that, but slower, and the same on every CPU.
    Portable,
}

/// A float convolution or fully connected layer, whose output has `output_shape`.
pub fn float_convolution(
    node: Node,
    input: OutletId,
    shape: ConvShape,
    filter: &FloatFilter,
    last_bits: LastBits,
    output_shape: &[usize],
) -> Result<OutletId> {
    check_floats(&node, input, filter.bounds)?;
    check_convolution(
        &node,
        input,
        &shape,
        [filter.weights.len(), filter.bias.len()],
        output_shape,
    )?;
    let packed = Packed::Float(match last_bits {
        LastBits::Free => FloatConv::regrouped(kernels::active(), shape, filter),
        LastBits::InOrder => FloatConv::new(kernels::active(), shape, filter),
        LastBits::Portable => FloatConv::rounding_products(kernels::active(), shape, filter),
    });
    node.multiply_accumulates(shape.multiply_accumulates()).wire_work(
        &[input],
        DatumType::F32,
        output_shape,
        Work::Convolve(Convolution::new(packed)),
    )
}

/// The greatest 8-bit value in each window, clamped to `bounds`.
pub fn max_pool(node: Node, input: OutletId, window: Window, bounds: [i32; 2]) -> Result<OutletId> {
    let (datum_type, shape) = pooled_fact(&node, input, &window)?;
    let kind = byte_kind(datum_type)?;
    node.terms(window.taps()).wire(&[input], datum_type, &shape, move |inputs, output| {
        pool::max_bytes(kernels::active(), &window, kind, bounds, inputs[0], output);
    })
}

/// `finish(sum, count)` of the 8-bit values in each window. The count leaves out the padding, so it can be 0.
pub fn sum_pool(
    node: Node,
    input: OutletId,
    window: Window,
    output_kind: ByteKind,
    finish: impl Fn(i32, i32) -> u8 + Send + Sync + 'static,
) -> Result<OutletId> {
    let (datum_type, shape) = pooled_fact(&node, input, &window)?;
    let kind = byte_kind(datum_type)?;
    node.terms(window.taps()).wire(
        &[input],
        byte_type(output_kind),
        &shape,
        move |inputs, output| {
            pool::sum_bytes(kernels::active(), &window, kind, &finish, inputs[0], output);
        },
    )
}

/// The greatest float in each window, clamped to `bounds`. NaN passes through.
pub fn float_max_pool(
    node: Node,
    input: OutletId,
    window: Window,
    bounds: [f32; 2],
) -> Result<OutletId> {
    let max = |a: f32, b: f32| if b > a || b.is_nan() { b } else { a };
    float_pool(node, input, window, bounds, (f32::NEG_INFINITY, max), |max, _| max)
}

/// The mean float in each window, clamped to `bounds`. The padding does not count.
pub fn float_average_pool(
    node: Node,
    input: OutletId,
    window: Window,
    bounds: [f32; 2],
) -> Result<OutletId> {
    float_pool(node, input, window, bounds, (0.0, |a, b| a + b), |sum, count| sum / count as f32)
}

/// The sum of each column over `divisor`, for float tables of `rows` by `columns` that follow each other.
pub fn column_sums(
    node: Node,
    input: OutletId,
    [rows, columns]: [usize; 2],
    divisor: usize,
    shape: &[usize],
) -> Result<OutletId> {
    ensure!(rows > 0 && columns > 0, "its input is empty");
    node.wire(&[input], DatumType::F32, shape, move |inputs, output| {
        let (input, output) = (cast_slice(inputs[0]), cast_slice_mut(output));
        boardcheck_kernels::moments::column_sums([rows, columns], divisor as f64, input, output);
    })
}

fn float_pool(
    node: Node,
    input: OutletId,
    window: Window,
    bounds: [f32; 2],
    (start, merge): (f32, impl Fn(f32, f32) -> f32 + Copy + Send + Sync + 'static),
    finish: impl Fn(f32, usize) -> f32 + Send + Sync + 'static,
) -> Result<OutletId> {
    check_floats(&node, input, bounds)?;
    let (datum_type, shape) = pooled_fact(&node, input, &window)?;
    node.terms(window.taps()).wire(&[input], datum_type, &shape, move |inputs, output| {
        let finish = |value, count| bounded(finish(value, count), bounds);
        pool::fold_floats(
            &window,
            start,
            merge,
            finish,
            cast_slice(inputs[0]),
            cast_slice_mut(output),
        );
    })
}

fn check_floats(node: &Node, input: OutletId, bounds: [f32; 2]) -> Result<()> {
    let (datum_type, _) = node.fact(input)?;
    ensure!(datum_type == DatumType::F32, "expected a float32 input, found {datum_type:?}");
    ensure!(bounds[0] <= bounds[1], "the activation's range {bounds:?} is empty");
    Ok(())
}

/// A pooling's type and NHWC output shape. The input's last axis holds the channels.
pub fn pooled_fact(
    node: &Node,
    input: OutletId,
    window: &Window,
) -> Result<(DatumType, [usize; 4])> {
    let (datum_type, shape) = node.fact(input)?;
    let channels = shape.last().copied().unwrap_or(1);
    check_window(window, &shape, channels)?;
    Ok((datum_type, window.output_shape(channels)))
}

fn check_window(window: &Window, input_shape: &[usize], channels: usize) -> Result<()> {
    for axis in [window.rows, window.columns] {
        let sizes = [
            axis.input,
            axis.output,
            axis.kernel,
            axis.stride,
            axis.dilation,
            window.batch,
            channels,
        ];
        ensure!(!sizes.contains(&0), "a size, stride or dilation is zero");
        byte_size(
            &[axis.span(axis.output).max(axis.padding).max(axis.stride).max(axis.dilation)],
            1,
        )?;
    }
    let expected = window.input_shape(channels);
    ensure!(
        byte_size(&expected, 1)? == input_shape.iter().product::<usize>(),
        "the input has shape {input_shape:?}, but the operator needs {expected:?}"
    );
    Ok(())
}

/// Whether the sizes fit each other and the limits.
pub fn check_convolution(
    node: &Node,
    input: OutletId,
    shape: &ConvShape,
    [weights, biases]: [usize; 2],
    output_shape: &[usize],
) -> Result<()> {
    let ConvShape { window, input_channels, output_channels, groups } = *shape;
    let (datum_type, input_shape) = node.fact(input)?;
    check_window(&window, &input_shape, input_channels)?;
    ensure!(
        output_channels > 0
            && input_channels.is_multiple_of(groups)
            && output_channels.is_multiple_of(groups),
        "{groups} groups do not fit {input_channels} input and {output_channels} output channels"
    );
    let filters =
        [output_channels, window.rows.kernel, window.columns.kernel, input_channels / groups];
    ensure!(
        byte_size(&filters, 1)? == weights,
        "{weights} weights do not fit filters of shape {filters:?}"
    );
    ensure!(
        biases == output_channels,
        "there are {biases} biases for {output_channels} output channels"
    );
    let expected = window.output_shape(output_channels);
    ensure!(
        byte_size(&expected, 1)? == byte_size(output_shape, 1)?,
        "the output has shape {output_shape:?}, but the operator gives {expected:?}"
    );
    // Kernels work on a padded copy of the input, and on weights filled up to whole blocks.
    let [rows, columns] = [window.rows, window.columns].map(|axis| axis.span(axis.output));
    byte_size(
        &[rows, columns.max(window.columns.stride), shape.staged_channels()],
        datum_type.size_of(),
    )?;
    byte_size(&[groups, window.taps(), input_channels / groups], 64)?;
    Ok(())
}
