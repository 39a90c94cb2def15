//! LSTM, which takes one step, and UNIDIRECTIONAL_SEQUENCE_LSTM, which takes a sequence.

use anyhow::{Context, Result, bail, ensure};
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use itertools::Itertools;
use tract_onnx::tract_core::internal::{Datum, DatumType};
use tract_tflite::tflite::{
    ActivationFunctionType as Fused, BuiltinOperator as Code, LSTMKernelType,
};

use super::super::context::{OpContext, Value, sides};
use super::activation::recurrent_activation;
use super::filter::{DenseLayer, Symmetric, dense_shape};
use crate::kernels::reference::int16::power_of_two;
use crate::kernels::reference::lstm::Sizes;
use crate::kernels::reference::lstm::float::{self, FloatLstm};
use crate::kernels::reference::lstm::integer::{
    self, IntegerLstm, Normalization, Projection, Table,
};
use crate::kernels::{self, SumConv};
use crate::quant::{ByteKind, Multiplier, OutputRange};
use crate::tensor::byte_size;

// Positions among the operator's inputs. The first four each start a list for the input, forget,
// cell and output gates.
const INPUT_WEIGHTS: usize = 1;
const RECURRENT_WEIGHTS: usize = 5;
const BIASES: usize = 12;
const NORMALIZATIONS: usize = 20;
const PEEPHOLES: [Option<usize>; 4] = [Some(9), Some(10), None, Some(11)];
const PROJECTION_WEIGHTS: usize = 16;
const PROJECTION_BIAS: usize = 17;
const HIDDEN_STATE: usize = 18;
const CELL_STATE: usize = 19;

struct Settings {
    activation: Fused,
    /// Infinite where the file gives none.
    cell_clip: f32,
    projection_clip: f32,
    asymmetric: bool,
    sizes: Sizes,
    depth: usize,
    /// The file's number for each gate, in the kernels' order.
    gates: &'static [usize],
}

impl Settings {
    fn read(op: &mut OpContext, shape: &[usize]) -> Result<Self> {
        macro_rules! shared {
            ($options:expr) => {{
                let clips = [$options.cell_clip(), $options.proj_clip()];
                ($options.fused_activation_function(), clips, $options.asymmetric_quantize_inputs())
            }};
        }
        let ((activation, clips, asymmetric), time_major, [first, second, depth]) =
            if op.node.code == Code::LSTM {
                let options =
                    op.options().builtin_options_as_lstmoptions().context("it has no options")?;
                ensure!(
                    options.kernel_type() == LSTMKernelType::FULL,
                    "the BASIC kernel is not supported"
                );
                (shared!(options), true, sides(&[&[1], shape].concat())?)
            } else {
                let options = op.options().builtin_options_as_unidirectional_sequence_lstmoptions();
                let options = options.context("it has no options")?;
                ensure!(
                    !options.diagonal_recurrent_tensors(),
                    "diagonal_recurrent_tensors is not supported"
                );
                (shared!(options), options.time_major(), sides(shape)?)
            };
        let (steps, batch) = if time_major { (first, second) } else { (second, first) };
        let [cells, outputs] = sides(&op.input(RECURRENT_WEIGHTS + 3)?.shape)?;
        ensure!(cells == outputs || op.has_input(PROJECTION_WEIGHTS), "it lacks its projection");
        let [cell_clip, projection_clip] =
            clips.map(|clip| if clip > 0.0 { clip } else { f32::INFINITY });
        let sizes = Sizes { steps, batch, cells, outputs, time_major };
        let gates = if op.has_input(INPUT_WEIGHTS) { &[1, 2, 3, 0][..] } else { &[1, 2, 3] };
        Ok(Self { activation, cell_clip, projection_clip, asymmetric, sizes, depth, gates })
    }

    /// Each gate's input from the list that starts at `first`.
    fn inputs(&self, first: usize) -> Vec<usize> {
        self.gates.iter().map(|gate| first + gate).collect()
    }
}

pub fn lstm(op: &mut OpContext) -> Result<Value> {
    let x = op.input(0)?;
    let settings = Settings::read(op, &x.shape)?;
    if x.datum_type == DatumType::F32 {
        let layer = float_layer(op, &settings)?;
        return wire(op, &x, &settings, move |x, hidden, cell, output| {
            layer.run(x, hidden, cell, output)
        });
    }
    let layer = integer_layer(op, &settings)?;
    wire(op, &x, &settings, move |x, hidden, cell, output| layer.run(x, hidden, cell, output))
}

fn float_layer(op: &mut OpContext, settings: &Settings) -> Result<FloatLstm> {
    let Settings { sizes, depth, asymmetric, cell_clip, projection_clip, .. } = *settings;
    let Sizes { steps, batch, cells, outputs, .. } = sizes;
    let (mut gates, mut biases) = (Vec::new(), Vec::new());
    for &gate in settings.gates {
        let mut bias = op.list(BIASES + gate, cells)?;
        let coefficients = op.optional_list(NORMALIZATIONS + gate, cells)?;
        let normalization =
            coefficients.map(|list| [list, std::mem::replace(&mut bias, vec![0.0; cells])]);
        let peephole = match PEEPHOLES[gate].filter(|&input| op.has_input(input)) {
            Some(input) if op.declared(input)?.byte_kind().is_some() => {
                op.expect_shape(input, &[cells])?;
                Some(Symmetric::read(op, input, 0)?.real(1))
            }
            input => input.map(|input| op.list(input, cells)).transpose()?,
        };
        biases.extend(bias);
        gates.push(float::Gate { peephole, normalization });
    }
    let dense = |op: &mut OpContext, matrices: &[usize], shape, rows, bias, clip: f32| {
        DenseLayer { matrices, shape, rows, bias, bounds: [-clip, clip], asymmetric }.pack(op)
    };
    let projection = op.has_input(PROJECTION_WEIGHTS).then(|| {
        let bias = op.optional_list(PROJECTION_BIAS, outputs)?;
        dense(op, &[PROJECTION_WEIGHTS], [outputs, cells], batch, bias, projection_clip)
    });
    let (input, recurrent) = (settings.inputs(INPUT_WEIGHTS), settings.inputs(RECURRENT_WEIGHTS));
    Ok(FloatLstm {
        sizes,
        input: dense(op, &input, [cells, depth], steps * batch, Some(biases), f32::INFINITY)?,
        recurrent: dense(op, &recurrent, [cells, outputs], batch, None, f32::INFINITY)?,
        gates,
        activation: recurrent_activation(settings.activation)?,
        cell_clip,
        projection: projection.transpose()?,
    })
}

/// Scales are combined in f32 here, as in LiteRT.
fn integer_layer(op: &mut OpContext, settings: &Settings) -> Result<IntegerLstm> {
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
        gates.push(integer::Gate {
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
        cell_tanh: op.builder.hold(Table::BYTES).map(|()| Table::tanh(15 + cell_power))?,
        cell_bounds: clip(settings.cell_clip, cell_scale, 32767).map(|bound| bound as i16),
        gated_factor: factor(libm::ldexpf(gated.scale.recip(), -30)),
        gated_range,
        projection,
    })
}

/// Adds `run(input, hidden state, cell state, output)`. A node has one output, so the three results
/// leave it in one block, from which three more nodes copy them.
fn wire<T: Pod + Datum, C: Pod + Datum>(
    op: &mut OpContext,
    x: &Value,
    settings: &Settings,
    run: impl Fn(&[T], &mut [T], &mut [C], &mut [T]) + Send + Sync + 'static,
) -> Result<Value> {
    let Sizes { steps, batch, cells, outputs, .. } = settings.sizes;
    let cell = op.state(CELL_STATE, C::datum_type(), &[batch, cells])?;
    let hidden = op.state(HIDDEN_STATE, T::datum_type(), &[batch, outputs])?;
    let shape = [&x.shape[..x.shape.len() - 1], &[outputs]].concat();
    let hidden_start = cell.length() * size_of::<C>();
    let output_start = hidden_start + hidden.length() * size_of::<T>();
    let end = output_start + byte_size(&shape, size_of::<T>())?;
    let projected = if op.has_input(PROJECTION_WEIGHTS) { outputs } else { 0 };
    let per_cell = settings.gates.len() * (settings.depth + outputs) + projected;
    let block = op.add(|node| {
        let node =
            node.multiply_accumulates((steps * batch) as u64 * cells as u64 * per_cell as u64);
        node.wire(
            &[x.outlet, hidden.outlet, cell.outlet],
            DatumType::I32,
            &[end.div_ceil(4)],
            move |inputs, block| {
                let (state, output) = block[..end].split_at_mut(output_start);
                let (cell, hidden) = state.split_at_mut(hidden_start);
                hidden.copy_from_slice(inputs[1]);
                cell.copy_from_slice(inputs[2]);
                run(
                    cast_slice(inputs[0]),
                    cast_slice_mut(hidden),
                    cast_slice_mut(cell),
                    cast_slice_mut(output),
                );
            },
        )
    })?;
    let part = |op: &mut OpContext, start: usize, datum_type, shape: &[usize]| {
        op.add(|node| {
            node.wire(&[block.outlet], datum_type, shape, move |inputs, output| {
                output.copy_from_slice(&inputs[0][start..][..output.len()])
            })
        })
    };
    for (input, start, state) in [(CELL_STATE, 0, cell), (HIDDEN_STATE, hidden_start, hidden)] {
        let next = part(op, start, state.datum_type, &state.shape)?;
        op.set_state(input, next)?;
    }
    part(op, output_start, T::datum_type(), &shape)
}
