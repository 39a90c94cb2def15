//! Separates each layer's own error from what it inherits, by running pieces of the reference.
//!
//! The reference's layer gets the other model's inputs to that layer, so what still differs is the
//! layer's own error. Added to the reference's tensor and run to the end, it shows what it costs.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, ensure};
use itertools::{Itertools, izip};

use super::sums::{transposed, values_of};
use super::{Trace, Tracer};
use crate::metrics::ErrorSums;
use crate::model::cut::{Cutter, Known};
use crate::model::{Quantizer, TensorOptions};
use crate::record::comparison::Isolated;
use crate::target::runtime::{self, LoadOptions, Model};
use crate::tensor::{ElementType, Tensor, TensorInfo, Values};

/// The layers whose own error is followed to the output: those with the most.
const MAX_FOLLOWED: usize = 10;

/// What was measured of one pair, if anything.
#[derive(Clone, Copy, Default)]
pub struct Measured {
    pub own: Option<Isolated>,
    pub at_output: Option<Isolated>,
}

/// A part of the reference, loaded as a model.
type Piece = Box<dyn Model>;

struct Isolation<'a> {
    tracer: &'a Tracer,
    /// The side that pieces are cut from.
    side: usize,
    /// For each pair, the rows by which B lines up with A.
    orders: &'a [usize],
    cutter: Cutter<'a>,
    known: Known,
    /// Of the reference's tensors, by name.
    nodes: HashMap<&'a str, usize>,
    /// Of the reference's nodes.
    pairs: HashMap<usize, usize>,
}

/// Measures each pair on `cases`, as far as its layers can be run on their own.
pub fn measure(
    tracer: &Tracer,
    orders: &[usize],
    cases: &[&[Vec<u8>; 2]],
) -> Result<Vec<Measured>> {
    let mut measured = vec![Measured::default(); tracer.pairs.len()];
    let side = tracer.reference();
    let mut sessions = tracer.sessions()?;
    let is_stateful = tracer.models[side].info().is_stateful;
    let (Some(first), Ok(cutter), false) =
        (cases.first(), Cutter::new(&tracer.files[side]), is_stateful)
    else {
        return Ok(measured);
    };
    let isolation =
        Isolation::new(tracer, orders, cutter, &tracer.trace(&mut sessions, first)?[side]);
    let pieces = (0..measured.len()).map(|pair| {
        let node = isolation.node(pair);
        let piece = isolation.cut(node, |other| isolation.pairs.contains_key(&other));
        piece.inspect_err(|error| log::debug!("layer {pair} is not run alone: {error:#}")).ok()
    });
    let pieces = pieces.collect_vec();

    let mut sums = vec![ErrorSums::default(); pieces.len()];
    for case in cases {
        let traces = tracer.trace(&mut sessions, case)?;
        for (pair, sum) in sums.iter_mut().enumerate() {
            if let Ok([exact, spoiled]) = isolation.with_own_error(pair, &pieces[pair], &traces) {
                sum.add(&ErrorSums::of(izip!(exact, spoiled)));
            }
        }
    }
    izip!(&mut measured, &sums).for_each(|(one, sum)| one.own = Isolated::of(sum));

    let graph = &tracer.graphs[side];
    // Nothing could stay in float.
    if graph.is_quantized() {
        return Ok(measured);
    }
    // A softmax hides the errors in all but the highest logits.
    let Some(last) =
        (0..pieces.len()).rfind(|&pair| !graph.nodes[isolation.node(pair)].is_softmax())
    else {
        return Ok(measured);
    };
    let noisy = (0..=last).filter_map(|pair| Some((pair, measured[pair].own?.sqnr_db?)));
    let followed = noisy.sorted_by(|a, b| a.1.total_cmp(&b.1)).take(MAX_FOLLOWED).collect_vec();
    for (pair, _) in followed {
        let (start, end) = (isolation.node(pair), isolation.node(last));
        let after = graph.descendants(start);
        if pair == last {
            measured[pair].at_output = measured[pair].own;
        } else if after.contains(&end)
            && let Ok(tail) = isolation.cut(end, |other| !after.contains(&other))
        {
            let mut sum = ErrorSums::default();
            for case in cases {
                let traces = tracer.trace(&mut sessions, case)?;
                let result = isolation.with_own_error(pair, &pieces[pair], &traces).and_then(
                    |[_, spoiled]| {
                        isolation.run(&tail, end, &traces[side], |node| {
                            (node == start).then(|| spoiled.clone())
                        })
                    },
                );
                let exact = values_of(&graph.nodes[end], traces[side].of(&graph.nodes[end]));
                sum.add(&ErrorSums::of(izip!(exact, result.unwrap_or_default())));
            }
            measured[pair].at_output = Isolated::of(&sum);
        }
    }
    Ok(measured)
}

impl<'a> Isolation<'a> {
    fn new(tracer: &'a Tracer, orders: &'a [usize], cutter: Cutter<'a>, trace: &Trace) -> Self {
        let side = tracer.reference();
        let info = tracer.models[side].info();
        let layers = izip!(&info.layers, &trace.layers).map(|(layer, tensor)| TensorInfo {
            name: layer.name.clone(),
            element_type: tensor.element_type(),
            shape: layer.shape.clone(),
            quantization: layer.quantization,
        });
        let known = info
            .inputs
            .iter()
            .cloned()
            .chain(layers)
            .map(|info| (info.name.clone(), info))
            .collect();
        let nodes = tracer.graphs[side].nodes.iter().enumerate();
        let nodes = nodes
            .flat_map(|(index, node)| node.copies.iter().map(move |name| (&**name, index)))
            .collect();
        let pairs = tracer
            .pairs
            .iter()
            .enumerate()
            .map(|(index, pair)| (pair.nodes[side], index))
            .collect();
        Self { tracer, side, orders, cutter, known, nodes, pairs }
    }

    fn node(&self, pair: usize) -> usize {
        self.tracer.pairs[pair].nodes[self.side]
    }

    /// The operators that compute `node` from the nearest nodes that are `given`.
    fn cut(&self, node: usize, given: impl Fn(usize) -> bool) -> Result<Piece> {
        let operators = &self.cutter.operators;
        let outputs = || operators.iter().flat_map(|operator| &operator.outputs);
        let layer = self.tracer.graphs[self.side].nodes[node]
            .layer
            .filter(|_| node > 0)
            .context("it is the input")?;
        let measured = &self.tracer.models[self.side].info().layers[layer].name;
        let output = (outputs().find(|name| *name == measured))
            .or_else(|| outputs().find(|name| self.nodes.get(name.as_str()) == Some(&node)))
            .context("no operator ends in it")?;
        let is_given = |name: &&String| {
            self.nodes.get(name.as_str()).is_some_and(|&other| other != node && given(other))
        };
        let mut needed = HashSet::from([output]);
        let mut places = Vec::new();
        for (place, operator) in operators.iter().enumerate().rev() {
            if operator.outputs.iter().any(|name| needed.contains(name)) {
                needed.extend(operator.inputs.iter().filter(|name| !is_given(name)));
                places.push(place);
            }
        }
        places.reverse();
        let tensors =
            TensorOptions { output_name: Some(output.clone()), ..TensorOptions::default() };
        let file = self.cutter.cut(&places, &self.known)?;
        runtime::load(&file, &LoadOptions { tensors, ..LoadOptions::default() })
    }

    /// The values of `node`, from inputs that are the reference's own unless they are `replaced`.
    fn run(
        &self,
        piece: &Piece,
        node: usize,
        trace: &Trace,
        replaced: impl Fn(usize) -> Option<Vec<f32>>,
    ) -> Result<Vec<f32>> {
        let (whole, info) = (self.tracer.models[self.side].info(), piece.info());
        let input = |input: &TensorInfo| match self
            .nodes
            .get(&*input.name)
            .and_then(|&node| replaced(node))
        {
            Some(values) => encoded(&values, input, &self.known[&input.name]),
            None => {
                let layers = izip!(&whole.layers, &trace.layers)
                    .map(|(layer, tensor)| (&layer.name, tensor));
                let mut all =
                    whole.inputs.iter().map(|input| &input.name).zip(&trace.inputs).chain(layers);
                let (_, tensor) =
                    all.find(|(name, _)| **name == input.name).context("an input is not traced")?;
                Tensor::from_bytes(input.element_type, &input.shape, tensor.bytes())
            }
        };
        let inputs: Vec<_> = info.inputs.iter().map(input).try_collect()?;
        let output = piece.session()?.infer(&inputs)?.outputs.output;
        let size = self.tracer.graphs[self.side].nodes[node].size();
        let quantization = self.known.get(&info.output.name).unwrap_or(&info.output).quantization;
        let mut values =
            output.dequantized(quantization.filter(|_| output.element_type().size() <= 2));
        ensure!(values.len() >= size, "the piece gives too few values");
        values.truncate(size);
        Ok(values)
    }

    /// The other model's values of `pair`, in the reference's layout.
    fn of_other(&self, pair: usize, traces: &[Trace; 2]) -> Vec<f32> {
        let other = 1 - self.side;
        let node = self.tracer.nodes(&self.tracer.pairs[pair])[other];
        let values = values_of(node, traces[other].of(node));
        let rows = if other == 1 { self.orders[pair] } else { values.len() / self.orders[pair] };
        transposed(&values, rows)
    }

    /// The reference's values of `pair`, without and with the other model's own error there.
    fn with_own_error(
        &self,
        pair: usize,
        piece: &Option<Piece>,
        traces: &[Trace; 2],
    ) -> Result<[Vec<f32>; 2]> {
        let (index, trace) = (self.node(pair), &traces[self.side]);
        let node = &self.tracer.graphs[self.side].nodes[index];
        let (exact, actual) = (values_of(node, trace.of(node)), self.of_other(pair, traces));
        if index == 0 {
            return Ok([exact, actual]);
        }
        let replaced = |node| Some(self.of_other(*self.pairs.get(&node)?, traces));
        let inherited =
            self.run(piece.as_ref().context("it has no piece")?, index, trace, replaced)?;
        let spoiled = izip!(&exact, actual, inherited)
            .map(|(exact, actual, inherited)| exact + (actual - inherited));
        let spoiled = spoiled.collect();
        Ok([exact, spoiled])
    }
}

/// One case's real `values` as `input`, which the whole model `declared`, for each case of its batch.
fn encoded(values: &[f32], input: &TensorInfo, declared: &TensorInfo) -> Result<Tensor> {
    let all = values.iter().copied().cycle().take(input.shape.iter().product());
    match (Quantizer::of(declared), input.element_type) {
        (_, ElementType::Float32) => {
            Ok(Tensor { shape: input.shape.clone(), values: Values::Float32(all.collect()) })
        }
        (quantizer, element_type) => {
            let bytes = quantizer.context("an input holds no real values")?.encode(all);
            Tensor::from_bytes(element_type, &input.shape, &bytes)
        }
    }
}
