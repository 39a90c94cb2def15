//! Two models loaded for tracing, and their tensors paired.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use boardcheck_settings::COMPUTE;
use itertools::{Itertools, izip};

use super::graph::{Graph, Node};
use super::pairing::{self, Pair};
use super::sums::{PairSums, transposed};
use crate::jobs::experiments::readable_cases;
use crate::model::cut::{Cutter, Known};
use crate::model::edit::{source_name, without_memory_plan};
use crate::model::{ModelFile, ModelInfo};
use crate::record::comparison::LayerPart;
use crate::resolve::{SIDES, Setup};
use crate::spec::ModelSpec;
use crate::target::runtime::{self, Model, Session};
use crate::tensor::{Tensor, TensorInfo};

/// The cases that are traced: as many as have so many values in all their tensors, or these few.
const TRACED_VALUES: usize = 150_000_000;
const LEAST_TRACED_CASES: usize = 6;

/// These are loads of their own, so that tracing cannot change the scores that are compared.
pub struct Tracer<'a> {
    pub setups: [&'a Setup; 2],
    pub files: [ModelFile; 2],
    pub models: [Model; 2],
    pub graphs: [Graph; 2],
    pub pairs: Vec<Pair>,
    /// For each pair, the order that its two sides are found to have. See [`pairing::orders`].
    rows: Vec<usize>,
    /// The cases that are traced, in an order that does not follow the data's.
    pub ids: Vec<usize>,
    pub check_interrupt: &'a dyn Fn() -> Result<()>,
}

/// All tensors of one inference.
pub struct Trace {
    pub inputs: Vec<Tensor>,
    pub layers: Vec<Tensor>,
}

impl Trace {
    /// Of a sequence of frames, the last one's tensors count.
    pub fn take(setup: &Setup, session: &mut dyn Session, id: usize) -> Result<Self> {
        if setup.classifier().info().is_stateful {
            session.reset()?;
        }
        let mut frames = setup.read(id)?.frames;
        let inputs = frames.pop().context("the case is empty")?;
        frames.iter().try_for_each(|frame| session.trace(frame).map(drop))?;
        Ok(Self { layers: session.trace(&inputs)?, inputs })
    }

    pub fn of(&self, node: &Node) -> &Tensor {
        node.layer.map_or_else(|| &self.inputs[0], |layer| &self.layers[layer])
    }

    pub fn named(&self, info: &ModelInfo, name: &str) -> Result<&Tensor> {
        let inputs = info.inputs.iter().map(|one| &one.name).zip(&self.inputs);
        let layers = info.layers.iter().map(|one| &one.name).zip(&self.layers);
        let found = inputs.chain(layers.clone()).find(|it| it.0 == name);
        let found = found.or_else(|| layers.clone().find(|it| it.0 == source_name(name)));
        Ok(found.context("an input is not traced")?.1)
    }

    /// The real values of the first case in `node`.
    pub fn values(&self, node: &Node) -> Vec<f32> {
        let mut values = self.of(node).dequantized(node.quantization);
        values.truncate(node.size());
        values
    }

    /// The tensors of a model, whose types only a trace shows.
    pub fn known(&self, info: &ModelInfo) -> Known {
        let layers = izip!(&info.layers, &self.layers).map(|(layer, tensor)| TensorInfo {
            name: layer.name.clone(),
            element_type: tensor.element_type(),
            shape: layer.shape.clone(),
            quantization: layer.quantization,
        });
        info.inputs.iter().cloned().chain(layers).map(|info| (info.name.clone(), info)).collect()
    }
}

/// Those of the cases that can be read and whose tensors have no more than so many `values`.
pub fn sample(setup: &Setup, info: &ModelInfo, values: usize) -> Vec<usize> {
    let each: usize = info.layers.iter().map(|layer| layer.shape.iter().product::<usize>()).sum();

    let count = (values / each.max(1)).max(LEAST_TRACED_CASES);
    readable_cases(setup).take(count).collect()
}

impl<'a> Tracer<'a> {
    pub fn of(setups: [&'a Setup; 2], check_interrupt: &'a dyn Fn() -> Result<()>) -> Result<Self> {
        let [a, b] = setups.map(|setup| &setup.plan.spec.model);
        let (a, b) = (load(a).context(SIDES[0])?, load(b).context(SIDES[1])?);
        let (files, models) = ([a.0, b.0], [a.1, b.1]);
        let graphs = [0, 1].map(|side| {
            let info = models[side].info();
            let mut graph = Graph::new(info.input(), &info.layers, info.batch);
            number_operators(&mut graph, &files[side]);
            graph
        });
        let pairs = pairing::pair(&graphs[0], &graphs[1]);
        let ids = sample(setups[0], models[0].info(), TRACED_VALUES);
        Ok(Self { setups, files, models, graphs, pairs, rows: Vec::new(), ids, check_interrupt })
    }

    /// Both sides' traces of each case in turn.
    pub fn traces(&self) -> Result<impl Iterator<Item = Result<[Trace; 2]>>> {
        let mut sessions = [self.models[0].session()?, self.models[1].session()?];
        Ok(self.ids.iter().map(move |&id| {
            (self.check_interrupt)()?;
            let [a, b] = [0, 1].map(|side| {
                Trace::take(self.setups[side], &mut *sessions[side], id).context(SIDES[side])
            });
            Ok([a?, b?])
        }))
    }

    pub fn first_traces(&self) -> Result<[Trace; 2]> {
        self.traces()?.next().context("no case can be read")?
    }

    /// The sums for every pair.
    pub fn measure(&mut self) -> Result<Vec<PairSums>> {
        let mut all: Vec<PairSums> = Vec::new();
        for traces in self.traces()? {
            let traces = traces?;
            for (index, pair) in self.pairs.iter().enumerate() {
                let sums =
                    PairSums::of([0, 1].map(|side| self.node(side, index)), &traces, &pair.orders);
                match all.get_mut(index) {
                    Some(total) => total.add(&sums),
                    None => all.push(sums),
                }
            }
        }
        self.rows = all.iter().map(|sums| sums.best_order().rows).collect();
        Ok(all)
    }

    pub fn node(&self, side: usize, pair: usize) -> &Node {
        &self.graphs[side].nodes[self.pairs[pair].nodes[side]]
    }

    /// The pair of which one `side` has a tensor of this `name`.
    pub fn pair_named(&self, side: usize, name: &str) -> Option<usize> {
        let nodes = || (0..self.pairs.len()).map(|pair| self.node(side, pair));
        let has = |node: &Node, name: &str| node.names.iter().any(|own| own == name);
        // In QDQ form, a quantized layer has the name of the tensor before its quantizer.
        let is_stored = |node: &Node| node.quantization.is_some() && has(node, source_name(name));
        nodes().position(|node| has(node, name)).or_else(|| nodes().position(is_stored))
    }

    pub fn pair_of(&self, side: usize, part: &LayerPart) -> Option<usize> {
        (0..self.pairs.len()).find(|&pair| {
            let Node { names, shown, .. } = self.node(side, pair);
            names.iter().any(|name| source_name(name) == source_name(&part.name))
                || part.index.is_some() && shown.index == part.index
        })
    }

    /// The side whose values are right: A, unless only A is quantized.
    pub fn reference(&self) -> usize {
        usize::from(self.graphs[0].is_quantized() && !self.graphs[1].is_quantized())
    }

    /// The last pair but for a softmax, which hides the errors in all but the highest logits.
    pub fn logits(&self) -> Option<usize> {
        (0..self.pairs.len()).rposition(|pair| !self.node(0, pair).is_softmax())
    }

    /// One `side`'s `values` of `pair` in A's layout.
    pub fn in_common(&self, side: usize, pair: usize, values: Vec<f32>) -> Vec<f32> {
        transposed(values, if side == 1 { self.rows[pair] } else { 1 })
    }

    pub fn in_own(&self, side: usize, pair: usize, values: Vec<f32>) -> Vec<f32> {
        let rows = if side == 1 { values.len() / self.rows[pair] } else { 1 };
        transposed(values, rows)
    }

    /// What one `side` has in `pair`, in A's layout.
    pub fn values(&self, side: usize, pair: usize, traces: &[Trace; 2]) -> Vec<f32> {
        self.in_common(side, pair, traces[side].values(self.node(side, pair)))
    }

    /// For each pair, the nearest pairs before it in A's graph.
    pub fn sources(&self) -> Vec<Vec<usize>> {
        let mut sources = Vec::with_capacity(self.pairs.len());
        let mut nearest: Vec<Vec<usize>> = Vec::new();
        for (index, node) in self.graphs[0].nodes.iter().enumerate() {
            let inherited = node.inputs.iter().flat_map(|&input| nearest[input].clone());
            let inherited = inherited.unique().collect_vec();
            if self.pairs.get(sources.len()).is_some_and(|pair| pair.nodes[0] == index) {
                nearest.push(vec![sources.len()]);
                sources.push(inherited);
            } else {
                nearest.push(inherited);
            }
        }
        sources
    }
}

/// Names are often too long or too alike to tell layers apart.
fn number_operators(graph: &mut Graph, file: &ModelFile) {
    let operators = Cutter::new(file).map(|cutter| cutter.operators).unwrap_or_default();
    let results = operators
        .iter()
        .flat_map(|one| one.outputs.iter().map(|name| (source_name(name), one.index)));
    let indices: HashMap<_, _> = results.rev().collect();
    for node in graph.nodes.iter_mut().skip(1) {
        node.shown.index = indices.get(source_name(&node.shown.name)).copied();
    }
}

fn load(options: &ModelSpec) -> Result<(ModelFile, Model)> {
    let mut traced = options.load.options();
    traced.tensors.trace = true;
    let file = without_memory_plan(runtime::read_model(&options.path, &traced.compute)?);
    let model = runtime::load(&file, &traced)?;
    ensure!(
        !model.info().layers.is_empty(),
        "--layers needs intermediate tensors, which {} does not show: use {COMPUTE} {}",
        model.runtime().name,
        runtime::RuntimeName::default()
    );
    Ok((file, model))
}
