//! LSTM, GRU and RNN. Each inference starts from the node's initial state.

use anyhow::{Context, Result, bail, ensure};
use bytemuck::{cast_slice, cast_slice_mut};
use itertools::{Itertools, izip};
use tract_onnx::pb::NodeProto;
use tract_onnx::prelude::{DatumType, Tensor, tensor0};

use super::functions::named_function;
use crate::model::onnx::graph::optional_input;
use crate::onnx::importer::{Folded, Importer};
use crate::onnx::layout::transposed;
use crate::onnx::lookahead::UNBOUNDED;
use crate::onnx::support::known_name;
use crate::onnx::value::{Value, Wire, elements};
use boardcheck_kernels::quant::bounded;
use boardcheck_kernels::{self as kernels, ConvShape, Curve, FloatConv, FloatFilter, KernelSet};

type VectorFunction = Box<dyn Fn(&[f32], &mut [f32]) + Send + Sync>;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Simple,
    Gru { resets_last: bool },
    Lstm { couples_gates: bool },
}

/// One direction of a layer. Gates are in ONNX's order.
struct Cell {
    kind: Kind,
    /// What the state adds to each gate.
    layers: Vec<VectorFunction>,
    /// The input's.
    biases: Vec<f32>,
    peepholes: Vec<f32>,
    activations: Vec<VectorFunction>,
    clip: f32,
    is_reversed: bool,
}

impl Importer<'_> {
    pub fn recurrence(&mut self, node: &NodeProto, x: &Wire) -> Folded {
        ensure!(
            x.is_float32() && x.shape.len() == 3,
            "its input is no float32 tensor of three axes"
        );
        let is_batch_first = node.get_attr_opt("layout")?.unwrap_or(false);
        let swapped = |x: &Wire| if is_batch_first { transposed(x, &[1, 0, 2]) } else { x.clone() };
        let x = swapped(x);
        let (cells, units) = self.cells(node)?;
        let (steps, batch, directions, gates) =
            (x.shape[0], x.shape[1], cells.len(), cells[0].biases.len());

        // What the inputs add to the gates does not depend on the state, so it is one product.
        let weights = self.constant_input(node, 1)?;
        ensure!(
            weights.shape() == [directions, gates, x.shape[2]],
            "its weights do not fit its input"
        );
        let weights = Tensor::clone(&weights)
            .into_shape(&[directions * gates, x.shape[2]])?
            .permute_axes(&[1, 0])?;
        let products = self.apply(
            "MatMul",
            &[Value::Computed(x), Value::Constant(weights.into())],
            Vec::new(),
        )?;
        let mut inputs = vec![self.plain(&products)?.outlet];
        let lengths = (4, tensor0(steps as i32), vec![batch]);
        let [hidden, memory] =
            [5, 6].map(|position| (position, tensor0(0.0_f32), vec![directions, batch, units]));
        for (position, usual, shape) in [lengths, hidden, memory] {
            let given = match self.optional(node, position)? {
                Some(given) if given.shape().len() == 3 => {
                    Value::Computed(swapped(&self.computed(&given)?))
                }
                Some(given) => given,
                None => Value::Constant(usual.broadcast_scalar_to_shape(&shape)?.into()),
            };
            let fits = given.shape() == shape && given.datum_type() == usual.datum_type();
            ensure!(fits, "its lengths or its initial state do not fit its input");
            inputs.push(self.materialized(&given)?.outlet);
        }

        // The state after each step, then the last state, then the last memory.
        let shape = [steps + 2, directions, batch, units];
        let products = steps as u64 * (directions * batch) as u64 * (gates * units) as u64;
        let layer = self.node(known_name(&node.op_type)).multiply_accumulates(products);
        let outlet = layer.wire(&inputs, DatumType::F32, &shape, move |inputs, output| {
            let output: &mut [f32] = cast_slice_mut(output);
            output.fill(0.0);
            let mut scratch = [(); 4].map(|()| vec![0.0; units]);
            let (products, lengths): (&[f32], &[i32]) =
                (cast_slice(inputs[0]), cast_slice(inputs[1]));
            for ((direction, cell), case) in cells.iter().enumerate().cartesian_product(0..batch) {
                let place = |step: usize| ((step * directions + direction) * batch + case) * units;
                let [mut hidden, mut memory] = [2, 3]
                    .map(|at| cast_slice::<u8, f32>(inputs[at])[place(0)..][..units].to_vec());
                let length = usize::try_from(lengths[case]).unwrap_or(0).min(steps);
                for count in 0..length {
                    let step = if cell.is_reversed { length - 1 - count } else { count };
                    let start = ((step * batch + case) * directions + direction) * gates;
                    cell.advance(
                        &products[start..][..gates],
                        &mut hidden,
                        &mut memory,
                        &mut scratch,
                    );
                    for (step, state) in [(step, &hidden), (steps, &hidden), (steps + 1, &memory)] {
                        output[place(step)..][..units].copy_from_slice(state);
                    }
                }
            }
        })?;
        let all = Wire::plain(outlet, DatumType::F32, &shape);
        let mut results = Vec::new();
        for (position, _) in
            node.output.iter().take(3).enumerate().filter(|(_, name)| !name.is_empty())
        {
            results.push(Value::Computed(if position == 0 {
                let states = self.sliced(&all, 0, 0..steps)?;
                if is_batch_first { transposed(&states, &[2, 0, 1, 3]) } else { states }
            } else {
                let last = self.sliced(&all, 0, steps + position - 1..steps + position)?;
                swapped(&self.reshaped(&last, &shape[1..])?)
            }));
        }
        Ok(Some(results))
    }

    /// A cell for each direction, and the number of its units.
    fn cells(&self, node: &NodeProto) -> Result<(Vec<Cell>, usize)> {
        let is_set = |name| node.get_attr_opt(name).map(|flag| flag == Some(true));
        let (kind, gates, usual): (_, usize, &[&str]) = match node.op_type.as_str() {
            "LSTM" => (
                Kind::Lstm { couples_gates: is_set("input_forget")? },
                4,
                &["Sigmoid", "Tanh", "Tanh"],
            ),
            "GRU" => {
                (Kind::Gru { resets_last: is_set("linear_before_reset")? }, 3, &["Sigmoid", "Tanh"])
            }
            _ => (Kind::Simple, 1, &["Tanh"]),
        };
        let reversals: &[bool] = match node.get_attr_opt("direction")?.unwrap_or("forward") {
            "forward" => &[false],
            "reverse" => &[true],
            "bidirectional" => &[false, true],
            other => bail!("the direction {other} is not supported"),
        };
        let units =
            *self.input(node, 2)?.shape().get(2).context("its weights have no three axes")?;
        ensure!(units > 0, "it has no units");
        let rows = |position, length: usize| {
            let Some(name) = optional_input(node, position) else {
                return Ok(vec![0.0; reversals.len() * length]);
            };
            let values = elements::<f32>(&*self.constant_input(node, position)?)?;
            ensure!(
                values.len() == reversals.len().saturating_mul(length),
                "'{name}' does not fit {units} units"
            );
            Ok(values)
        };
        let weights = rows(2, (gates * units).saturating_mul(units))?;
        let (biases, peepholes) = (rows(3, 2 * gates * units)?, rows(7, 3 * units)?);
        // Where floats are rounded to integers later, their last bits must be alike on every CPU.
        let set = (!self.rounds_floats).then(kernels::active);
        let mut activations = activations(set, node, usual, reversals.len())?.into_iter();
        let clip = node.get_attr_opt("clip")?.unwrap_or(f32::INFINITY);
        ensure!(clip > 0.0, "its clip is not positive");
        let cells = reversals.iter().enumerate().map(|(at, &is_reversed)| {
            let own = |all: &[f32]| {
                all[at * all.len() / reversals.len()..][..all.len() / reversals.len()].to_vec()
            };
            let (weights, mut biases, peepholes) = (own(&weights), own(&biases), own(&peepholes));
            let of_state = biases.split_off(gates * units);
            let layers = izip!(weights.chunks(units * units), of_state.chunks(units));
            let layers = layers.map(|(weights, bias)| layer(set, weights.into(), bias.into()));
            let activations = activations.by_ref().take(usual.len()).collect();
            Cell {
                kind,
                layers: layers.collect(),
                biases,
                peepholes,
                activations,
                clip,
                is_reversed,
            }
        });
        Ok((cells.collect(), units))
    }
}

/// A fully connected layer with as many outputs as inputs.
fn layer(set: Option<&'static KernelSet>, weights: Vec<f32>, bias: Vec<f32>) -> VectorFunction {
    let units = bias.len();
    let Some(set) = set else {
        return Box::new(move |state, sums| {
            izip!(sums, weights.chunks(units), &bias)
                .for_each(|(sum, row, bias)| *sum = dot(row, state) + bias);
        });
    };
    let filter = FloatFilter { weights, bias, bounds: UNBOUNDED };
    let layer = FloatConv::new(set, ConvShape::fully_connected(1, units, units), &filter);
    Box::new(move |state, sums| layer.run_then(state, sums, None))
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    // Separate lanes let the compiler use vectors.
    let mut lanes = [0.0_f32; 16];
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<16>(), b.as_chunks::<16>());
    for (a, b) in izip!(a, b) {
        izip!(&mut lanes, a, b).for_each(|(sum, a, b)| *sum += a * b);
    }
    lanes.iter().sum::<f32>() + izip!(a_rest, b_rest).map(|(a, b)| a * b).sum::<f32>()
}

/// The functions of all directions. Each takes the next alpha and beta, if it has any.
fn activations(
    set: Option<&'static KernelSet>,
    node: &NodeProto,
    usual: &[&str],
    directions: usize,
) -> Result<Vec<VectorFunction>> {
    #[rustfmt::skip]
    const PARAMETERS: [(&str, usize); 11] = [
        ("Relu", 0), ("Tanh", 0), ("Sigmoid", 0), ("Softsign", 0), ("Softplus", 0), ("LeakyRelu", 1),
        ("ThresholdedRelu", 1), ("Elu", 1), ("Affine", 2), ("ScaledTanh", 2), ("HardSigmoid", 2),
    ];
    let names =
        node.get_attr_opt_vec::<&str>("activations")?.unwrap_or_else(|| usual.repeat(directions));
    ensure!(names.len() >= usual.len() * directions, "it lacks an activation");
    let list = |name| {
        node.get_attr_opt_slice::<f32>(name).map(|list| list.unwrap_or_default().iter().copied())
    };
    let (mut alphas, mut betas) = (list("activation_alpha")?, list("activation_beta")?);
    let function = |given: &str| -> Option<VectorFunction> {
        let &(name, count) =
            PARAMETERS.iter().find(|(name, _)| name.eq_ignore_ascii_case(given))?;
        let alpha = if count > 0 { alphas.next() } else { None };
        let real = named_function(name, alpha, if count > 1 { betas.next() } else { None })?;
        Some(match (name, set) {
            ("Sigmoid", Some(set)) => {
                Box::new(|input, output| set.curve(Curve::Logistic, input, output))
            }
            ("Tanh", Some(set)) => Box::new(|input, output| set.curve(Curve::Tanh, input, output)),
            _ => Box::new(move |input, output| {
                izip!(output, input).for_each(|(result, &x)| *result = real(x.into()) as f32);
            }),
        })
    };
    let functions = izip!(names.iter().copied().map(function), &names);
    functions
        .map(|(function, name)| {
            function.with_context(|| format!("the activation {name} is not supported"))
        })
        .collect()
}

impl Cell {
    /// Takes one step, for an input that adds `products` to the gates.
    fn advance(
        &self,
        products: &[f32],
        hidden: &mut [f32],
        memory: &mut [f32],
        [sums, first, second, new]: &mut [Vec<f32>; 4],
    ) {
        let units = hidden.len();
        let add_input = |gate: usize, sums: &mut [f32]| {
            izip!(sums, &products[gate * units..], &self.biases[gate * units..])
                .for_each(|(sum, product, bias)| *sum += product + bias);
        };
        let sum = |gate: usize, state: &[f32], sums: &mut [f32]| {
            self.layers[gate](state, sums);
            add_input(gate, sums);
        };
        let activate = |function: usize, sums: &mut [f32], result: &mut [f32]| {
            sums.iter_mut().for_each(|sum| *sum = bounded(*sum, [-self.clip, self.clip]));
            self.activations[function](sums, result);
        };
        let multiply = |values: &mut [f32], factors: &[f32]| {
            izip!(values, factors).for_each(|(value, factor)| *value *= factor);
        };
        match self.kind {
            Kind::Simple => {
                sum(0, hidden, sums);
                activate(0, sums, hidden);
            }
            Kind::Gru { resets_last } => {
                let (update, reset) = (first, second);
                for (gate, result) in [&mut *update, &mut *reset].into_iter().enumerate() {
                    sum(gate, hidden, sums);
                    activate(0, sums, result);
                }
                if resets_last {
                    self.layers[2](hidden, sums);
                    multiply(sums, reset);
                } else {
                    multiply(reset, hidden);
                    self.layers[2](reset, sums);
                }
                add_input(2, sums);
                activate(1, sums, new);
                for (state, update, new) in izip!(hidden, &*update, &*new) {
                    *state = (1.0 - update) * new + update * *state;
                }
            }
            Kind::Lstm { couples_gates } => {
                sum(3, hidden, sums);
                activate(1, sums, new);
                let mut open = |gate: usize, memory: &[f32], result: &mut [f32]| {
                    sum(gate, hidden, sums);
                    izip!(&mut *sums, &self.peepholes[gate * units..], memory)
                        .for_each(|(sum, peephole, memory)| *sum += peephole * memory);
                    activate(0, sums, result);
                };
                let (input, forget) = (first, second);
                open(0, memory, input);
                if couples_gates {
                    izip!(&mut *forget, &*input).for_each(|(forget, input)| *forget = 1.0 - input);
                } else {
                    open(2, memory, forget);
                }
                for (memory, forget, input, new) in izip!(&mut *memory, &*forget, &*input, &*new) {
                    *memory = forget * *memory + input * new;
                }
                let output = new;
                open(1, memory, output);
                self.activations[2](memory, hidden);
                multiply(hidden, output);
            }
        }
    }
}
