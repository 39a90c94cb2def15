//! LSTM, which takes one step, and UNIDIRECTIONAL_SEQUENCE_LSTM, which takes a sequence.

mod integer;

use anyhow::{Context, Result, ensure};
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use tract_onnx::tract_core::internal::{Datum, DatumType};
use tract_tflite::tflite::{
    ActivationFunctionType as Fused, BuiltinOperator as Code, LSTMKernelType,
};

use super::super::context::{OpContext, Value, sides};
use super::bounds::recurrent_activation;
use super::filter::{DenseLayer, Symmetric};
use crate::tensor::byte_size;
use boardcheck_kernels::reference::lstm::Sizes;
use boardcheck_kernels::reference::lstm::float::{self, FloatLstm};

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
    let layer = integer::layer(op, &settings)?;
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
