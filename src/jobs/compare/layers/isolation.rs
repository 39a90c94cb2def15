//! Separates each layer's own error from what it inherits, by running pieces of the reference.
//!
//! The reference's layer gets the other model's inputs to that layer, so what still differs is the
//! layer's own error. Added to the reference's tensor and run to the end, it shows what it costs.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use itertools::{Itertools, izip};

use super::damage::Layer;
use super::graph::Graph;
use super::sums::transposed;
use super::{LayerSums, Trace, Tracer};
use crate::jobs::verify::{leading_to, on_engine};
use crate::metrics::ErrorSums;
use crate::model::cut::{Cutter, Known};
use crate::model::{ModelInfo, Quantizer};
use crate::record::comparison::Isolated;
use crate::target::runtime::Model;
use crate::tensor::{ElementType, Tensor, TensorInfo, Values};

/// The layers whose own error is followed to the output: those with the most.
const MAX_FOLLOWED: usize = 10;

struct Isolation<'a> {
    tracer: &'a Tracer,
    sums: &'a LayerSums,
    /// The side that pieces are cut from. The fields below are all of that side.
    side: usize,
    info: &'a ModelInfo,
    graph: &'a Graph,
    cutter: Cutter<'a>,
    known: Known,
    /// Of its tensors, by name.
    nodes: HashMap<&'a str, usize>,
    /// Of its pairs.
    paired: Vec<usize>,
}

/// Fills in each layer's own error and its cost, as far as the layer can be run on its own.
pub fn measure(tracer: &Tracer, sums: &LayerSums, layers: &mut [Layer]) -> Result<()> {
    let (side, mut sessions) = (tracer.reference(), tracer.sessions()?);
    let (info, graph) = (tracer.models[side].info(), &tracer.graphs[side]);
    let (Some(first), Ok(cutter), false) =
        (sums.sample.values().next(), Cutter::new(&tracer.files[side]), info.is_stateful)
    else {
        return Ok(());
    };
    let known = known(info, &tracer.trace(&mut sessions, first)?[side]);
    let (nodes, paired) =
        (graph.names().collect(), tracer.pairs.iter().map(|pair| pair.nodes[side]).collect());
    let isolation = Isolation { tracer, sums, side, info, graph, cutter, known, nodes, paired };
    let paired = &isolation.paired;
    let pieces = paired.iter().map(|&node| {
        let piece = isolation.cut(node, |other| paired.contains(&other));
        piece.inspect_err(|error| log::debug!("node {node} is not run alone: {error:#}")).ok()
    });
    let pieces = pieces.collect_vec();

    let mut own = vec![ErrorSums::default(); pieces.len()];
    for case in sums.sample.values() {
        let traces = tracer.trace(&mut sessions, case)?;
        for (pair, sum) in own.iter_mut().enumerate() {
            let spoiled = isolation.with_own_error(pair, pieces[pair].as_deref(), &traces);
            sum.add(&isolation.errors(paired[pair], spoiled, &traces));
        }
    }
    izip!(&mut *layers, &own).for_each(|(layer, sum)| layer.pair.own = Isolated::of(sum));

    // A softmax hides the errors in all but the highest logits.
    let last = paired.iter().rposition(|&node| !graph.nodes[node].is_softmax());
    // In a quantized reference, nothing could stay in float.
    let Some(last) = last.filter(|_| !graph.is_quantized()) else { return Ok(()) };
    let noisy = (0..=last).filter_map(|pair| Some((pair, layers[pair].pair.own?.sqnr_db?)));
    for (pair, _) in noisy.sorted_by(|a, b| a.1.total_cmp(&b.1)).take(MAX_FOLLOWED) {
        let (start, end) = (paired[pair], paired[last]);
        let after = graph.descendants(start);
        if pair == last {
            layers[pair].pair.at_output = layers[pair].pair.own;
        } else if after.contains(&end)
            && let Ok(tail) = isolation.cut(end, |other| !after.contains(&other))
        {
            let mut sum = ErrorSums::default();
            for case in sums.sample.values() {
                let traces = tracer.trace(&mut sessions, case)?;
                let spoiled = isolation.with_own_error(pair, pieces[pair].as_deref(), &traces);
                let result = spoiled.and_then(|spoiled| {
                    isolation
                        .run(&*tail, end, &traces, |node| (node == start).then(|| spoiled.clone()))
                });
                sum.add(&isolation.errors(end, result, &traces));
            }
            layers[pair].pair.at_output = Isolated::of(&sum);
        }
    }
    Ok(())
}

/// The tensors of a model, whose types only a `trace` shows.
fn known(info: &ModelInfo, trace: &Trace) -> Known {
    let layers = izip!(&info.layers, &trace.layers).map(|(layer, tensor)| TensorInfo {
        name: layer.name.clone(),
        element_type: tensor.element_type(),
        shape: layer.shape.clone(),
        quantization: layer.quantization,
    });
    info.inputs.iter().cloned().chain(layers).map(|info| (info.name.clone(), info)).collect()
}

impl Isolation<'_> {
    /// The operators that compute `node` from the nearest nodes that are `given`, as a model.
    fn cut(&self, node: usize, given: impl Fn(usize) -> bool) -> Result<Box<dyn Model>> {
        let layer = self.graph.nodes[node].layer.filter(|_| node > 0).context("it is the input")?;
        let operators = self.cutter.operators.iter().enumerate();
        let outputs =
            operators.flat_map(|(place, one)| one.outputs.iter().map(move |name| (place, &**name)));
        let (end, output) =
            (outputs.clone().find(|&(_, name)| name == self.info.layers[layer].name))
                .or_else(|| outputs.clone().find(|(_, name)| self.nodes.get(name) == Some(&node)))
                .context("no operator ends in it")?;
        let is_given =
            |name: &str| self.nodes.get(name).is_some_and(|&other| other != node && given(other));
        let piece = leading_to(&self.cutter, end, 0..end, is_given);
        on_engine(&self.cutter.cut(&piece, &self.known)?, output)
    }

    /// The values of `node`, from inputs that are the reference's own unless they are `replaced`.
    fn run(
        &self,
        piece: &dyn Model,
        node: usize,
        traces: &[Trace; 2],
        replaced: impl Fn(usize) -> Option<Vec<f32>>,
    ) -> Result<Vec<f32>> {
        let (info, trace) = (piece.info(), &traces[self.side]);
        let input = |input: &TensorInfo| {
            if let Some(values) = self.nodes.get(&*input.name).copied().and_then(&replaced) {
                return encoded(&values, input, &self.known[&input.name]);
            }
            let inputs = self.info.inputs.iter().map(|one| &one.name).zip(&trace.inputs);
            let layers = self.info.layers.iter().map(|one| &one.name).zip(&trace.layers);
            let traced = inputs.chain(layers).find(|(name, _)| **name == input.name);
            let (_, tensor) = traced.context("an input is not traced")?;
            Tensor::from_bytes(input.element_type, &input.shape, tensor.bytes())
        };
        let inputs: Vec<_> = info.inputs.iter().map(input).try_collect()?;
        let output = piece.session()?.infer(&inputs)?.outputs.output;
        let size = self.graph.nodes[node].size();
        let quantization = self.known.get(&info.output.name).unwrap_or(&info.output).quantization;
        let mut values =
            output.dequantized(quantization.filter(|_| output.element_type().size() <= 2));
        ensure!(values.len() >= size, "the piece gives too few values");
        values.truncate(size);
        Ok(values)
    }

    /// The other model's values of `pair`, in the reference's layout.
    fn of_other(&self, pair: usize, traces: &[Trace; 2]) -> Vec<f32> {
        let (other, rows) = (1 - self.side, self.sums.pairs[pair].best_order().rows);
        let values = traces[other].values(self.tracer.nodes(&self.tracer.pairs[pair])[other]);
        transposed(&values, if other == 1 { rows } else { values.len() / rows })
    }

    /// The reference's values of `pair`, with the other model's own error there.
    fn with_own_error(
        &self,
        pair: usize,
        piece: Option<&dyn Model>,
        traces: &[Trace; 2],
    ) -> Result<Vec<f32>> {
        let (node, actual) = (self.paired[pair], self.of_other(pair, traces));
        if node == 0 {
            return Ok(actual);
        }
        let replaced =
            |node| Some(self.of_other(self.paired.iter().position(|&one| one == node)?, traces));
        let inherited = self.run(piece.context("it has no piece")?, node, traces, replaced)?;
        let values = izip!(traces[self.side].values(&self.graph.nodes[node]), actual, inherited);
        Ok(values.map(|(exact, actual, inherited)| exact + (actual - inherited)).collect())
    }

    /// Of `values` against the reference's in `node`. A piece that did not run adds nothing.
    fn errors(&self, node: usize, values: Result<Vec<f32>>, traces: &[Trace; 2]) -> ErrorSums {
        let exact = traces[self.side].values(&self.graph.nodes[node]);
        ErrorSums::of(izip!(exact, values.unwrap_or_default()))
    }
}

/// One case's real `values` as `input`, which the whole model `declared`, for each case of its batch.
fn encoded(values: &[f32], input: &TensorInfo, declared: &TensorInfo) -> Result<Tensor> {
    let all = values.iter().copied().cycle().take(input.shape.iter().product());
    if input.element_type == ElementType::Float32 {
        return Ok(Tensor { shape: input.shape.clone(), values: Values::Float32(all.collect()) });
    }
    let quantizer = Quantizer::of(declared).context("an input holds no real values")?;
    Tensor::from_bytes(input.element_type, &input.shape, &quantizer.encode(all))
}
