//! Reads the weights and the scales of an int8 LSTM.

use anyhow::{Result, bail, ensure};
use itertools::Itertools;

use super::super::filter::{Symmetric, dense_shape};
use super::{
    BIASES, CELL_STATE, HIDDEN_STATE, INPUT_WEIGHTS, NORMALIZATIONS, PEEPHOLES, PROJECTION_BIAS,
    PROJECTION_WEIGHTS, RECURRENT_WEIGHTS, Settings,
};
use crate::tflite::context::OpContext;
use boardcheck_kernels::quant::{ByteKind, Multiplier, OutputRange};
use boardcheck_kernels::reference::int16::power_of_two;
use boardcheck_kernels::reference::lstm::Sizes;
use boardcheck_kernels::reference::lstm::integer::{
    CurveTable, Gate, IntegerLstm, Normalization, Projection,
};
use boardcheck_kernels::{self as kernels, SumConv};

/// Scales are combined in f32 here, as in LiteRT.
pub(super) fn layer(op: &mut OpContext, settings: &Settings) -> Result<IntegerLstm> {
    let Sizes { steps, batch, cells, outputs, .. } = settings.sizes;
    // The file gives the scales of the gates' sums, and of their product, in tensors of their own.
    let graph = op.graph;
    let inner = op.node.intermediates.iter().map(|&index| &graph.tensors[index]).collect_vec();
    ensure!(
        inner.len() == 5,
        "only the form with 16-bit gates and five intermediates is supported"
    );
    let (input, hidden) = (op.declared(0)?.per_tensor()?, op.declared(HIDDEN_STATE)?.bytes()?.1);
    let (cell_scale, gated) =
        (op.declared(CELL_STATE)?.per_tensor()?.scale, inner[4].per_tensor()?);
    ensure!(i8::try_from(gated.zero_point).is_ok(), "its last intermediate does not have 8 bits");
    let Some(cell_power @ -15..=-9) = power_of_two(cell_scale) else {
        bail!("the scale of its cell state is no power of two from 2^-15 to 2^-9");
    };
    let scale = |op: &OpContext, input: usize| op.declared(input)?.per_tensor().map(|q| q.scale);
    let factor = |real: f32| Multiplier::new(real.into());

    let mut gates = Vec::new();
    for &gate in settings.gates {
        let (mut bias, mut sum_scale, mut normalization) =
            (op.list(BIASES + gate, cells)?, 1.0 / 4096.0, None);
        if let Some(coefficients) = op.optional_list(NORMALIZATIONS + gate, cells)? {
            let bias = std::mem::replace(&mut bias, vec![0; cells]);
            normalization = Some(Normalization {
                coefficients,
                scale: scale(op, NORMALIZATIONS + gate)?,
                bias,
            });
            sum_scale = inner[gate].per_tensor()?.scale;
        }
        let peephole = PEEPHOLES[gate].filter(|&input| op.has_input(input)).map(|input| {
            let factor = factor(libm::ldexpf(scale(op, input)?, cell_power) / sum_scale);
            op.list(input, cells).map(|weights| (weights, factor))
        });
        gates.push(Gate {
            input_factor: factor(scale(op, INPUT_WEIGHTS + gate)? * input.scale / sum_scale),
            recurrent_factor: factor(
                scale(op, RECURRENT_WEIGHTS + gate)? * hidden.scale / sum_scale,
            ),
            bias,
            peephole: peephole.transpose()?,
            normalization,
        });
    }
    let pack = |op: &mut OpContext, inputs: &[usize], shape: [usize; 2], rows| -> Result<_> {
        let weights = Symmetric::stack(op, inputs, shape)?;
        let shape = dense_shape(rows, shape[1], weights.scales.len())?;
        Ok(SumConv::new(kernels::active(), shape, &weights.values))
    };
    // A clip that is finer than a step, or none, leaves the whole range.
    let clip = |real: f32, scale: f32, max: i32| match (real / scale).min(max as f32) as i32 {
        steps if steps > 0 && real.is_finite() => [-steps, steps],
        _ => [-max - 1, max],
    };
    let mut gated_range = OutputRange::full(ByteKind::Signed, gated.zero_point);
    let mut projection = None;
    if op.has_input(PROJECTION_WEIGHTS) {
        // LiteRT stores the projection's input with the opposite zero point.
        gated_range.zero_point = -gated.zero_point;
        let [min, max] = clip(settings.projection_clip, op.output().per_tensor()?.scale, 127);
        projection = Some(Projection {
            weights: pack(op, &[PROJECTION_WEIGHTS], [outputs, cells], batch)?,
            bias: op.optional_list(PROJECTION_BIAS, outputs)?.unwrap_or_else(|| vec![0; outputs]),
            factor: factor(scale(op, PROJECTION_WEIGHTS)? * gated.scale / hidden.scale),
            range: OutputRange { zero_point: hidden.zero_point, min, max },
        });
    }
    Ok(IntegerLstm {
        sizes: settings.sizes,
        input: pack(op, &settings.inputs(INPUT_WEIGHTS), [cells, settings.depth], steps * batch)?,
        input_zero_point: input.zero_point,
        recurrent: pack(op, &settings.inputs(RECURRENT_WEIGHTS), [cells, outputs], batch)?,
        hidden_zero_point: hidden.zero_point,
        gates,
        cell_integer_bits: 15 + cell_power,
        cell_tanh: op
            .builder
            .hold(CurveTable::BYTES)
            .map(|()| CurveTable::tanh(15 + cell_power))?,
        cell_bounds: clip(settings.cell_clip, cell_scale, 32767).map(|bound| bound as i16),
        gated_factor: factor(libm::ldexpf(gated.scale.recip(), -30)),
        gated_range,
        projection,
    })
}
