//! Compares two models' intermediate tensors.

mod blame;
mod damage;
mod graph;
mod isolation;
mod pairing;
mod sums;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use itertools::{Itertools, izip};

use self::graph::{Graph, Node};
use self::isolation::Measured;
use self::sums::PairSums;
use crate::model::ModelFile;
use crate::preprocess::{self, Normalize};
use crate::record::Hash;
use crate::record::comparison::{LayerPair, LayerSide, Layers, PairedBy, RangeFit, StepError};
use crate::resolve::SIDES;
use crate::resolve::Setup;
use crate::spec::ModelSpec;
use crate::target::runtime::{self, Model, Session};
use crate::tensor::Tensor;

/// The cases on which layers are run alone: as many as fit into so many input bytes, within bounds.
const ISOLATED_BYTES: usize = 1 << 20;
const MIN_ISOLATED_CASES: usize = 8;
const MAX_ISOLATED_CASES: usize = 64;

/// Two models loaded for tracing, and their tensors paired.
///
/// These are loads of their own, so that tracing cannot change the scores that are compared.
pub struct Tracer {
    files: [ModelFile; 2],
    models: [Box<dyn Model>; 2],
    graphs: [Graph; 2],
    pairs: Vec<Pair>,
    scaled_by_calibration: bool,
}

struct Pair {
    nodes: [usize; 2],
    paired_by: PairedBy,
    orders: Vec<usize>,
}

/// All tensors of one inference.
struct Trace {
    inputs: Vec<Tensor>,
    layers: Vec<Tensor>,
}

impl Trace {
    fn of(&self, node: &Node) -> &Tensor {
        node.layer.map_or(&self.inputs[0], |layer| &self.layers[layer])
    }
}

/// The sums for every pair, over any number of cases.
#[derive(Debug, Default)]
pub struct LayerSums {
    pairs: Vec<PairSums>,
    /// The inputs with the lowest hashes, which are a sample that does not follow the data's order.
    sample: BTreeMap<u64, [Vec<u8>; 2]>,
}

impl LayerSums {
    pub fn add(&mut self, other: Self) {
        if self.pairs.is_empty() {
            self.pairs = other.pairs;
        } else {
            izip!(&mut self.pairs, &other.pairs).for_each(|(total, part)| total.add(part));
        }
        self.sample.extend(other.sample);
        let size = self.sample.values().next().map_or(1, |[a, b]| a.len().max(b.len()).max(1));
        while self.sample.len()
            > (ISOLATED_BYTES / size).clamp(MIN_ISOLATED_CASES, MAX_ISOLATED_CASES)
        {
            self.sample.pop_last();
        }
    }
}

impl Tracer {
    pub fn of(setups: [&Setup; 2]) -> Result<Self> {
        let scaled_by_calibration =
            setups.iter().map(|setup| &setup.feed.preprocessor).all(|side| {
                let is_unit =
                    side.real_values().is_some_and(|real| real.name == Some(Normalize::Unit));
                side.normalization().is_some_and(|chosen| chosen.range.is_some()) && !is_unit
            });
        let [a, b] = setups.map(|setup| &setup.plan.spec.model);
        Ok(Self { scaled_by_calibration, ..Self::load(a, b)? })
    }

    fn load(a: &ModelSpec, b: &ModelSpec) -> Result<Self> {
        let (a, b) = (load(a).context(SIDES[0])?, load(b).context(SIDES[1])?);
        let (files, models) = ([a.0, b.0], [a.1, b.1]);
        let graphs = models.each_ref().map(|model| {
            let info = model.info();
            Graph::new(info.input(), &info.layers, info.batch)
        });
        let [a, b] = &graphs;
        let pairs = pairing::pair(a, b).into_iter().map(|(one, other, paired_by)| Pair {
            nodes: [one, other],
            paired_by,
            orders: pairing::orders(&a.nodes[one], &b.nodes[other]),
        });
        let pairs = pairs.collect_vec();
        Ok(Self { files, models, graphs, pairs, scaled_by_calibration: false })
    }

    pub fn sessions(&self) -> Result<[Box<dyn Session + '_>; 2]> {
        Ok([self.models[0].session()?, self.models[1].session()?])
    }

    fn nodes(&self, pair: &Pair) -> [&Node; 2] {
        [0, 1].map(|side| &self.graphs[side].nodes[pair.nodes[side]])
    }

    /// The side whose values are right: A, unless only A is quantized.
    fn reference(&self) -> usize {
        usize::from(self.graphs[0].is_quantized() && !self.graphs[1].is_quantized())
    }

    /// Of a sequence of frames, the last one's tensors count.
    fn trace(
        &self,
        sessions: &mut [Box<dyn Session + '_>; 2],
        inputs: &[Vec<u8>; 2],
    ) -> Result<[Trace; 2]> {
        let mut trace = |side: usize| -> Result<Trace> {
            let (info, session) = (self.models[side].info(), &mut sessions[side]);
            if info.is_stateful {
                session.reset()?;
            }
            let mut frames =
                preprocess::frames(&info.inputs, info.batch, std::slice::from_ref(&inputs[side]))?;
            let inputs = frames.pop().context("the case is empty")?;
            frames.iter().try_for_each(|frame| session.trace(frame).map(drop))?;
            Ok(Trace { layers: session.trace(&inputs)?, inputs })
        };
        Ok([trace(0).context(SIDES[0])?, trace(1).context(SIDES[1])?])
    }

    /// Traces one case, given as its share of each side's input tensors.
    pub fn measure(
        &self,
        sessions: &mut [Box<dyn Session + '_>; 2],
        inputs: &[Vec<u8>; 2],
    ) -> Result<LayerSums> {
        let traces = self.trace(sessions, inputs)?;
        let sums = self.pairs.iter().map(|pair| {
            let nodes = self.nodes(pair);
            PairSums::of(nodes, [0, 1].map(|side| traces[side].of(nodes[side])), &pair.orders)
        });
        let sample = [(Hash::of(&inputs[self.reference()]).0, inputs.clone())].into();
        Ok(LayerSums { pairs: sums.collect(), sample })
    }

    /// The figures for sums over at least one case.
    pub fn finish(&self, sums: &LayerSums) -> Result<Layers> {
        let orders =
            izip!(&self.pairs, &sums.pairs).map(|(pair, sums)| pair.orders[sums.best_order()]);
        let measured =
            isolation::measure(self, &orders.collect_vec(), &sums.sample.values().collect_vec())?;
        let (mut pairs, mut contexts) = (Vec::new(), Vec::new());
        for (pair, sums, sources, measured) in
            izip!(&self.pairs, &sums.pairs, self.sources(), measured)
        {
            let (mut figures, clipped) =
                self.figures(pair, sums, measured).context("a traced layer is empty")?;
            figures.fall_db = damage::fall(&figures, sources.iter().map(|&source| &pairs[source]));
            let nodes = self.nodes(pair);
            pairs.push(figures);
            contexts.push(damage::Context {
                sources,
                is_input: nodes.iter().all(|node| node.block == 0),
                is_softmax: nodes[0].is_softmax(),
                is_pooling: nodes[0].is_pooling(),
                is_weighted: self.graphs[0].is_weighted(nodes[0]),
                clipped,
                differs_by_range_alone: sums.differs_by_range_alone(),
            });
        }
        for index in 0..pairs.len() {
            let is_chosen = damage::has_own_range(&pairs, &contexts, index);
            if let Some(calibration) = pairs[index].calibration.as_mut().filter(|_| !is_chosen) {
                calibration.fit = RangeFit::Fits;
            }
        }
        let [only_a, only_b] = [0, 1].map(|side| {
            let nodes = self.graphs[side].nodes.iter().enumerate();
            nodes
                .filter(|(index, _)| self.pairs.iter().all(|pair| pair.nodes[side] != *index))
                .map(|(_, node)| node.shown.clone())
                .collect()
        });
        let damage = damage::locate(&pairs, &contexts)
            .map(|shown| blame::trace_back(&pairs, &contexts, shown));
        Ok(Layers {
            damage,
            weakest: damage::weakest(&pairs),
            pairs,
            only_a,
            only_b,
            scaled_by_calibration: self.scaled_by_calibration,
            input_range_is_open: false,
        })
    }

    /// The pair's figures, and the share of its noise that clipping explains.
    fn figures(
        &self,
        pair: &Pair,
        sums: &PairSums,
        measured: Measured,
    ) -> Option<(LayerPair, f64)> {
        let (rows, errors) = (pair.orders[sums.best_order()], sums.errors[sums.best_order()]);
        let deviation = errors.deviation()?;
        let [a, b] = [0, 1].map(|side| LayerSide {
            range: sums.ranges[side].map(|range| range.range_use()),
            ..self.nodes(pair)[side].shown.clone()
        });
        let step = b.range.or(a.range).map(|range| f64::from(range.quantization.scale));
        let steps = step.map(|step| StepError {
            mean: deviation.mean_error / step,
            max: deviation.max_error / step,
        });
        let clipped = sums.ranges.iter().flatten().map(|range| range.clipped_power).sum::<f64>();
        let figures = LayerPair {
            a,
            b,
            paired_by: pair.paired_by,
            transposed: rows > 1,
            deviation,
            fall_db: 0.0,
            steps,
            calibration: sums.ranges[1 - self.reference()].and_then(|range| range.calibration()),
            own: measured.own,
            at_output: measured.at_output,
        };
        Some((figures, clipped / errors.noise_power().max(f64::MIN_POSITIVE)))
    }

    /// For each pair, the nearest pairs before it in A's graph.
    fn sources(&self) -> Vec<Vec<usize>> {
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

fn load(options: &ModelSpec) -> Result<(ModelFile, Box<dyn Model>)> {
    let mut traced = options.load.options();
    traced.tensors.trace = true;
    let file = runtime::read_model(&options.path, &traced.compute)?;
    let model = runtime::load(&file, &traced)?;
    ensure!(
        !model.info().layers.is_empty(),
        "--layers needs intermediate tensors, which {} does not show: use --compute {}",
        model.runtime().name,
        runtime::RuntimeName::default()
    );
    Ok((file, model))
}
