//! Operators that work along whole axes: reductions, softmax and normalization.

use anyhow::{Context, Result, ensure};
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use itertools::Itertools;
use tract_onnx::tract_core::internal::DatumType;
use tract_onnx::tract_core::ops::nn::{Reduce, Reducer};
use tract_tflite::tflite::{ActivationFunctionType as Fused, TensorType};

use super::super::context::{OpContext, Value};
use super::window::pool_in_order;
use crate::ops;
use boardcheck_kernels::reference::softmax::Softmax;
use boardcheck_kernels::reference::{exponential, int16, steps};
use boardcheck_kernels::{Axis, Window, moments, vectorized};

pub fn mean(op: &mut OpContext) -> Result<Value> {
    let (x, window, shape) = as_pooling(op)?;
    let mean = match op.float_input()? {
        Some(_) => float_total(op, &x, window, window.taps())?,
        None => total(op, &x, window, window.taps())?,
    };
    op.reshape(&mean, &shape)
}

pub fn sum(op: &mut OpContext) -> Result<Value> {
    let is_float = op.float_input()?.is_some();
    if !op.output().is_quantized_type() && !is_float {
        return plain(op, Reducer::Sum);
    }
    let (x, window, shape) = as_pooling(op)?;
    let sum = match is_float {
        true => float_total(op, &x, window, 1)?,
        false => total(op, &x, window, 1)?,
    };
    op.reshape(&sum, &shape)
}

/// The sum of the floats in each window, divided by `divisor`.
fn float_total(op: &mut OpContext, x: &Value, window: Window, divisor: usize) -> Result<Value> {
    if op.builder.exact_floats {
        let finish = move |sum: f32, _| sum / divisor as f32;
        return pool_in_order(op, x, window, (0.0, |sum: f32, x: f32| sum + x), finish);
    }
    let channels = x.shape.last().copied().unwrap_or(1);
    let (table, shape) = ([window.taps(), channels], [window.batch, channels]);
    op.add(|node| ops::column_sums(node, x.outlet, table, divisor, &shape))
}

/// How to add up a row of floats: as LiteRT does where its last bits count, and else without drift.
fn row_sum(op: &OpContext) -> fn(&[f32]) -> f32 {
    if op.builder.exact_floats { |row| row.iter().sum() } else { |row| moments::sum(row) as f32 }
}

/// The sum of the quantized values in each window, divided by `divisor`.
fn total(op: &mut OpContext, x: &Value, window: Window, divisor: usize) -> Result<Value> {
    let (input, (scale, range)) = (op.declared(0)?.per_tensor()?, op.output().range()?);
    ensure!(op.output().datum_type()? == x.datum_type, "its tensors differ in type");
    let rescale = steps::mean(input.scale, scale, divisor);
    let finish = move |sum: i32, count: i32| {
        range.value(rescale(sum.wrapping_sub(count.wrapping_mul(input.zero_point))))
    };
    let Some(kind) = op.output().byte_kind() else {
        let add = |sum: i32, x: i16| sum.wrapping_add(x.into());
        return pool_in_order(op, x, window, (0, add), move |sum, count| {
            finish(sum, count as i32) as i16
        });
    };
    op.add(|node| {
        ops::sum_pool(node, x.outlet, window, kind, move |sum, count| finish(sum, count) as u8)
    })
}

/// A reduction as a pooling over rows: the tensor to pool, the window, and the result's shape.
fn as_pooling(op: &mut OpContext) -> Result<(Value, Window, Vec<usize>)> {
    let (x, mut axes, shape) = reduction(op)?;
    // Floats are summed well along rows too, so an axis of size 1 must not draw the others forward.
    if x.datum_type == DatumType::F32 && !op.builder.exact_floats {
        axes.retain(|&axis| x.shape[axis] != 1);
    }
    // The reduced axes gather at the place of the first, which mostly moves nothing.
    let first = axes.first().copied().unwrap_or(0);
    let later = (first..x.shape.len()).filter(|axis| !axes.contains(axis)).collect_vec();
    let size = |axes: &[usize]| axes.iter().map(|&axis| x.shape[axis]).product();
    let (batch, count, channels) = (x.shape[..first].iter().product(), size(&axes), size(&later));
    let mut moved = op.transpose(&x, &(0..first).chain(axes).chain(later).collect_vec())?;
    if moved.shape.last() != Some(&channels) {
        moved = op.reshape(&moved, &[batch, count, channels])?;
    }
    let rows = Axis { output: 1, kernel: count, ..Axis::pointwise(count) };
    Ok((moved, Window { batch, rows, columns: Axis::pointwise(1) }, shape))
}

/// The input, its reduced axes in order, and the result's shape.
fn reduction(op: &mut OpContext) -> Result<(Value, Vec<usize>, Vec<usize>)> {
    let x = op.input(0)?;
    let axes = op.axes(1, x.shape.len())?.into_iter().sorted().dedup().collect_vec();
    let keep = op
        .options()
        .builtin_options_as_reducer_options()
        .is_some_and(|options| options.keep_dims());
    let side = |axis| if axes.contains(&axis) { keep.then_some(1) } else { Some(x.shape[axis]) };
    let shape = (0..x.shape.len()).filter_map(side).collect();
    Ok((x, axes, shape))
}

/// A reduction of the stored numbers by tract.
pub fn plain(op: &mut OpContext, reducer: Reducer) -> Result<Value> {
    let (x, axes, shape) = reduction(op)?;
    if axes.is_empty() {
        return Ok(x);
    }
    let reduced = op.wire(Reduce::new(axes.into(), reducer), &[&x])?;
    op.reshape(&reduced, &shape)
}

pub fn softmax(op: &mut OpContext) -> Result<Value> {
    let beta =
        op.options().builtin_options_as_softmax_options().context("it has no options")?.beta();
    ensure!(beta >= 0.0, "its beta is {beta}");
    if op.declared(0)?.kind == TensorType::INT16 {
        let softmax =
            int16::Softmax::new(f64::from(op.declared(0)?.symmetric_scale()?) * f64::from(beta));
        return rows(op, move |input, output| softmax.probabilities(input, output));
    }
    if op.float_input()?.is_none() {
        let softmax = fixed_point_softmax(op, beta)?;
        if op.output().kind == TensorType::INT16 {
            return rows(op, move |input, output| softmax.fine_probabilities(input, output));
        }
        return rows(op, move |input, output| softmax.probabilities(input, output));
    }
    if !op.builder.exact_floats {
        let x = op.input(0)?;
        return op
            .add(|node| ops::softmax(node, x.outlet, x.shape.last().copied().unwrap_or(1), beta));
    }
    rows(op, move |input: &[f32], output: &mut [f32]| {
        vectorized(
            #[inline(always)]
            || exponential::of_distances(input, largest(input), beta, output),
        );
        let sum: f32 = output.iter().sum();
        output.iter_mut().for_each(|term| *term /= sum);
    })
}

pub fn log_softmax(op: &mut OpContext) -> Result<Value> {
    if op.float_input()?.is_none() {
        let softmax = fixed_point_softmax(op, 1.0)?;
        return rows(op, move |input, output| softmax.logarithms(input, output));
    }
    let sum = row_sum(op);
    rows(op, move |input: &[f32], output: &mut [f32]| {
        let largest = largest(input);
        output.iter_mut().zip(input).for_each(|(power, x)| *power = (x - largest).exp());
        let divisor = sum(output).ln();
        output.iter_mut().zip(input).for_each(|(output, x)| *output = x - largest - divisor);
    })
}

pub fn local_response_normalization(op: &mut OpContext) -> Result<Value> {
    let options = op.options().builtin_options_as_local_response_normalization_options();
    let options = options.context("it has no options")?;
    let radius = usize::try_from(options.radius()).context("its radius is negative")?;
    let (bias, alpha, beta) = (options.bias(), options.alpha(), options.beta());
    let channels = op.input(0)?.shape.last().copied().unwrap_or(1);
    windowed_rows(op, channels.min(2 * radius + 1), move |input: &[f32], output: &mut [f32]| {
        for (channel, output) in output.iter_mut().enumerate() {
            let near = input.iter().take(channel + radius + 1).skip(channel.saturating_sub(radius));
            *output =
                input[channel] * (bias + alpha * near.map(|x| x * x).sum::<f32>()).powf(-beta);
        }
    })
}

pub fn l2_normalization(op: &mut OpContext) -> Result<Value> {
    let options = op.options().builtin_options_as_l2_norm_options();
    ensure!(
        options.is_none_or(|options| options.fused_activation_function() == Fused::NONE),
        "LiteRT has no fused activation here"
    );
    if op.float_input()?.is_none() {
        let ((kind, from), (_, range)) = (op.declared(0)?.bytes()?, op.output().range()?);
        return rows(op, move |input: &[u8], output: &mut [u8]| {
            let row = input.iter().map(|&byte| kind.value(byte) - from.zero_point);
            let normalize = steps::unit_length(kind, row.clone());
            output.iter_mut().zip(row).for_each(|(byte, x)| *byte = range.byte(normalize(x)));
        });
    }
    let sum = row_sum(op);
    rows(op, move |input: &[f32], output: &mut [f32]| {
        output.iter_mut().zip(input).for_each(|(square, x)| *square = x * x);
        let length = sum(output).sqrt().max(1e-6);
        output.iter_mut().zip(input).for_each(|(output, x)| *output = x / length);
    })
}

fn fixed_point_softmax(op: &OpContext, beta: f32) -> Result<Softmax> {
    let (kind, input) = op.declared(0)?.bytes()?;
    Ok(Softmax::new(kind, f64::from(beta) * f64::from(input.scale)))
}

fn largest(row: &[f32]) -> f32 {
    row.iter().copied().fold(f32::MIN, f32::max)
}

/// Adds a function of each row along the last axis.
fn rows<A: Pod, B: Pod>(
    op: &mut OpContext,
    function: impl Fn(&[A], &mut [B]) + Send + Sync + 'static,
) -> Result<Value> {
    windowed_rows(op, 0, function)
}

/// As [`rows`], for a function that makes each result from `terms` values.
fn windowed_rows<A: Pod, B: Pod>(
    op: &mut OpContext,
    terms: usize,
    function: impl Fn(&[A], &mut [B]) + Send + Sync + 'static,
) -> Result<Value> {
    let (x, declared) = (op.input(0)?, op.output().datum_type()?);
    let datum_type = if size_of::<A>() == size_of::<B>() { x.datum_type } else { declared };
    let length = x.shape.last().copied().unwrap_or(1);
    op.add(|node| {
        node.terms(terms).wire(&[x.outlet], datum_type, &x.shape, move |inputs, output| {
            let pairs =
                cast_slice(inputs[0]).chunks(length).zip(cast_slice_mut(output).chunks_mut(length));
            pairs.for_each(|(input, output)| function(input, output));
        })
    })
}
