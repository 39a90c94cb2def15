//! SVDF: filters over the input's features, whose recent results are then filtered over time.

use anyhow::{Context, Result, ensure};
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use tract_onnx::tract_core::internal::{Datum, DatumType};

use super::super::context::{OpContext, Value, sides};
use super::bounds::recurrent_activation;
use super::filter::{DenseLayer, Symmetric, dense_shape};
use crate::ops;
use boardcheck_kernels::quant::Multiplier;
use boardcheck_kernels::reference::lstm::integer::widen;
use boardcheck_kernels::reference::steps;
use boardcheck_kernels::{self as kernels, SumConv};

// Positions among the operator's inputs.
const FEATURE_WEIGHTS: usize = 1;
const TIME_WEIGHTS: usize = 2;
const BIAS: usize = 3;
const STATE: usize = 4;

#[derive(Clone, Copy)]
struct Sizes {
    batch: usize,
    depth: usize,
    filters: usize,
    /// Results that each filter remembers.
    memory: usize,
    units: usize,
}

pub fn svdf(op: &mut OpContext) -> Result<Value> {
    let options = op.options().builtin_options_as_svdfoptions().context("it has no options")?;
    let x = op.input(0)?;
    let ([batch, depth], [filters, memory]) =
        (sides(&x.shape)?, sides(&op.input(TIME_WEIGHTS)?.shape)?);
    let rank = options.rank() as usize;
    ensure!(
        filters > 0 && filters.is_multiple_of(rank),
        "its rank does not divide its {filters} filters"
    );
    let sizes = Sizes { batch, depth, filters, memory, units: filters / rank };
    if x.datum_type != DatumType::F32 {
        return integer(op, &x, sizes);
    }
    let (bounds, asymmetric) =
        ([f32::NEG_INFINITY, f32::INFINITY], options.asymmetric_quantize_inputs());
    let matrices = &[FEATURE_WEIGHTS];
    let layer = DenseLayer {
        matrices,
        shape: [filters, depth],
        rows: batch,
        bias: None,
        bounds,
        asymmetric,
    }
    .pack(op)?;
    let history = remember(op, &x, sizes, move |x, features| layer.run(x, features))?;
    let weights = match op.declared(TIME_WEIGHTS)?.byte_kind() {
        Some(_) => Symmetric::stack(op, &[TIME_WEIGHTS], [filters, memory])?.real(memory),
        None => op.list(TIME_WEIGHTS, filters * memory)?,
    };
    let bias = op.optional_list(BIAS, sizes.units)?.unwrap_or_else(|| vec![0.0; sizes.units]);
    let activation = recurrent_activation(options.fused_activation_function())?;
    over_time(op, &history, sizes, weights, move |unit, history: &[f32], weights| {
        let dot = |(a, b): (&[f32], &[f32])| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
        let mut sum =
            [history.chunks(memory).zip(weights.chunks(memory)).map(dot).sum::<f32>() + bias[unit]];
        activation.apply(&mut sum);
        sum[0]
    })
}

/// LiteRT applies no activation here but the output's range.
fn integer(op: &mut OpContext, x: &Value, sizes: Sizes) -> Result<Value> {
    let Sizes { batch, depth, filters, memory, units } = sizes;
    let (input, state_scale) =
        (op.declared(0)?.per_tensor()?, op.declared(STATE)?.symmetric_scale()?);
    let weights = Symmetric::stack(op, &[FEATURE_WEIGHTS], [filters, depth])?;
    let factor = Multiplier::new(steps::factor(input.scale, weights.scales[0], state_scale));
    let layer =
        SumConv::new(kernels::active(), dense_shape(batch, depth, filters)?, &weights.values);
    let history = remember(op, x, sizes, move |x, features: &mut [i16]| {
        let mut sums = vec![0; features.len()];
        layer.run(widen(x, input.zero_point, &mut Vec::new()), &mut sums);
        for (feature, sum) in features.iter_mut().zip(sums) {
            *feature = factor.round_twice(sum).clamp(-32768, 32767) as i16;
        }
    })?;
    let (scale, range) = op.output().range()?;
    let factor = Multiplier::new(steps::factor(
        state_scale,
        op.declared(TIME_WEIGHTS)?.per_tensor()?.scale,
        scale,
    ));
    let weights = op.list(TIME_WEIGHTS, filters * memory)?;
    let bias = op.optional_list(BIAS, units)?.unwrap_or_else(|| vec![0; units]);
    over_time(op, &history, sizes, weights, move |unit, history: &[i16], weights| {
        let products = history.iter().zip(weights).map(|(&a, &b)| i32::from(a) * i32::from(b));
        range.value(factor.round_twice(products.fold(bias[unit], i32::wrapping_add))) as i8
    })
}

/// Appends each filter's result to its history, which loses its oldest entry.
fn remember<T: Pod, S: Pod + Datum>(
    op: &mut OpContext,
    x: &Value,
    Sizes { batch, depth, filters, memory, .. }: Sizes,
    features: impl Fn(&[T], &mut [S]) + Send + Sync + 'static,
) -> Result<Value> {
    let history = op.state(STATE, S::datum_type(), &[batch, filters, memory])?;
    let newest = op.add(|node| {
        let node = node.multiply_accumulates((batch * filters) as u64 * (depth + memory) as u64);
        node.wire(&[x.outlet], S::datum_type(), &[batch, filters, 1], move |inputs, output| {
            features(cast_slice(inputs[0]), cast_slice_mut(output))
        })
    })?;
    let history = if memory == 1 {
        newest
    } else {
        let kept = op.slice(history, 2, 1, memory - 1)?;
        op.add(|node| ops::concatenate(node, &[kept.outlet, newest.outlet], 2))?
    };
    op.set_state(STATE, history.clone())?;
    Ok(history)
}

/// Adds `unit(number, history, weights)`, which gets the parts that belong to one output.
fn over_time<S: Pod + Datum, T: Pod + Datum>(
    op: &mut OpContext,
    history: &Value,
    Sizes { batch, units, .. }: Sizes,
    weights: Vec<S>,
    unit: impl Fn(usize, &[S], &[S]) -> T + Send + Sync + 'static,
) -> Result<Value> {
    let length = weights.len() / units;
    op.add(|node| {
        node.wire(&[history.outlet], T::datum_type(), &[batch, units], move |inputs, output| {
            let parts = cast_slice(inputs[0])
                .chunks(length)
                .zip(weights.chunks(length).enumerate().cycle());
            for (output, (history, (number, weights))) in
                cast_slice_mut(output).iter_mut().zip(parts)
            {
                *output = unit(number, history, weights);
            }
        })
    })
}
