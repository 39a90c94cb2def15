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
use boardcheck_settings::COMPUTE;
use itertools::{Itertools, izip};

use self::damage::Layer;
use self::graph::{Graph, Node};
use self::pairing::Pair;
use self::sums::PairSums;
use crate::model::ModelFile;
use crate::preprocess::{self, Normalize};
use crate::record::Hash;
use crate::record::comparison::{LayerPair, LayerSide, Layers, RangeFit, StepError};
use crate::resolve::{SIDES, Setup};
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

/// All tensors of one inference.
struct Trace {
    inputs: Vec<Tensor>,
    layers: Vec<Tensor>,
}

impl Trace {
    fn of(&self, node: &Node) -> &Tensor {
        node.layer.map_or(&self.inputs[0], |layer| &self.layers[layer])
    }

    /// The real values of the first case in `node`.
    fn values(&self, node: &Node) -> Vec<f32> {
        let mut values = self.of(node).dequantized(node.quantization);
        values.truncate(node.size());
        values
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
        let most = (ISOLATED_BYTES / size).clamp(MIN_ISOLATED_CASES, MAX_ISOLATED_CASES);
        while self.sample.len() > most {
            self.sample.pop_last();
        }
    }
}

impl Tracer {
    pub fn of(setups: [&Setup; 2]) -> Result<Self> {
        let scaled_by_calibration = setups.iter().all(|setup| {
            let side = &setup.feed.preprocessor;
            let is_unit = side.real_values().is_some_and(|real| real.name == Some(Normalize::Unit));
            side.normalization().is_some_and(|chosen| chosen.range.is_some()) && !is_unit
        });
        let [a, b] = setups.map(|setup| &setup.plan.spec.model);
        let (a, b) = (load(a).context(SIDES[0])?, load(b).context(SIDES[1])?);
        let (files, models) = ([a.0, b.0], [a.1, b.1]);
        let infos = models.each_ref().map(|model| model.info());
        let graphs = infos.map(|info| Graph::new(info.input(), &info.layers, info.batch));
        let pairs = pairing::pair(&graphs[0], &graphs[1]);
        Ok(Self { files, models, graphs, pairs, scaled_by_calibration })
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
        let sums =
            self.pairs.iter().map(|pair| PairSums::of(self.nodes(pair), &traces, &pair.orders));
        let sample = [(Hash::of(&inputs[self.reference()]).0, inputs.clone())].into();
        Ok(LayerSums { pairs: sums.collect(), sample })
    }

    /// The figures for sums over at least one case.
    pub fn finish(&self, sums: &LayerSums) -> Result<Layers> {
        let mut layers = Vec::new();
        for (pair, sums, sources) in izip!(&self.pairs, &sums.pairs, self.sources()) {
            let mut layer = self.layer(pair, sums, sources).context("a traced layer is empty")?;
            layer.pair.fall_db = layer.fall(&layers);
            layers.push(layer);
        }
        for index in 0..layers.len() {
            let is_chosen = damage::has_own_range(&layers, index);
            if let Some(calibration) =
                layers[index].pair.calibration.as_mut().filter(|_| !is_chosen)
            {
                calibration.fit = RangeFit::Fits;
            }
        }
        isolation::measure(self, sums, &mut layers)?;
        let [only_a, only_b] = [0, 1].map(|side| {
            let nodes = self.graphs[side].nodes.iter().enumerate();
            nodes
                .filter(|(index, _)| self.pairs.iter().all(|pair| pair.nodes[side] != *index))
                .map(|(_, node)| node.shown.clone())
                .collect()
        });
        let levels = layers.iter().enumerate();
        let levels =
            levels.filter_map(|(index, layer)| Some((index, layer.pair.deviation.sqnr_db?)));
        Ok(Layers {
            damage: damage::locate(&layers).map(|shown| blame::trace_back(&layers, shown)),
            weakest: levels.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(index, _)| index),
            pairs: layers.into_iter().map(|layer| layer.pair).collect(),
            only_a,
            only_b,
            scaled_by_calibration: self.scaled_by_calibration,
            input_range_is_open: false,
        })
    }

    fn layer(&self, pair: &Pair, sums: &PairSums, sources: Vec<usize>) -> Option<Layer> {
        let (nodes, order) = (self.nodes(pair), sums.best_order());
        let deviation = order.errors.deviation()?;
        let [a, b] = [0, 1].map(|side| LayerSide {
            range: sums.ranges[side].map(|range| range.range_use()),
            ..nodes[side].shown.clone()
        });
        let step = b.range.or(a.range).map(|range| f64::from(range.quantization.scale));
        let steps = step.map(|step| StepError {
            mean: deviation.mean_error / step,
            max: deviation.max_error / step,
        });
        let calibration = sums.ranges[1 - self.reference()].and_then(|range| range.calibration());
        let (paired_by, transposed) = (pair.paired_by, order.rows > 1);
        let is_input = nodes.iter().all(|node| node.block == 0);
        Some(Layer {
            pair: LayerPair {
                a,
                b,
                paired_by,
                transposed,
                deviation,
                steps,
                calibration,
                ..LayerPair::default()
            },
            sources,
            is_input,
            is_other_input: is_input && !sums.differs_by_range_alone(),
            is_softmax: nodes[0].is_softmax(),
            is_pooling: nodes[0].is_one_of("maxpool mean"),
            is_weighted: self.graphs[0].blocks[nodes[0].block].kind == "weighted",
            is_clipped: sums.is_clipped(),
        })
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
        "--layers needs intermediate tensors, which {} does not show: use {COMPUTE} {}",
        model.runtime().name,
        runtime::RuntimeName::default()
    );
    Ok((file, model))
}
