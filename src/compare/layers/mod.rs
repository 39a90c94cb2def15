//! Compares two models' intermediate tensors.

mod damage;
mod graph;
mod pairing;
mod sums;
#[cfg(test)]
mod tests;

use anyhow::{Context, Result, ensure};
use itertools::{Itertools, izip};

use self::graph::{Graph, Node};
use self::sums::PairSums;
use super::SIDES;
use crate::backend::{self, Model, Session};
use crate::model::ModelFile;
use crate::options::ModelOptions;
use crate::record::comparison::{LayerPair, LayerSide, Layers, PairedBy, StepError};
use crate::tensor::Tensor;

/// Two models loaded for tracing, and their tensors paired.
///
/// These are loads of their own, so that tracing cannot change the scores that are compared.
pub struct Tracer {
    models: [Box<dyn Model>; 2],
    graphs: [Graph; 2],
    pairs: Vec<Pair>,
}

struct Pair {
    nodes: [usize; 2],
    paired_by: PairedBy,
    orders: Vec<usize>,
}

/// The sums for every pair, over any number of cases.
#[derive(Debug, Default)]
pub struct LayerSums(Vec<PairSums>);

impl LayerSums {
    pub fn add(&mut self, other: Self) {
        if self.0.is_empty() {
            *self = other;
        } else {
            izip!(&mut self.0, &other.0).for_each(|(total, part)| total.add(part));
        }
    }
}

impl Tracer {
    pub fn load(a: &ModelOptions, b: &ModelOptions) -> Result<Self> {
        let models = [load(a).context(SIDES[0])?, load(b).context(SIDES[1])?];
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
        Ok(Self { models, graphs, pairs })
    }

    pub fn sessions(&self) -> Result<[Box<dyn Session + '_>; 2]> {
        Ok([self.models[0].session()?, self.models[1].session()?])
    }

    fn nodes(&self, pair: &Pair) -> [&Node; 2] {
        [0, 1].map(|side| &self.graphs[side].nodes[pair.nodes[side]])
    }

    /// Traces one case, given as its share of each side's input tensor.
    pub fn measure(
        &self,
        sessions: &mut [Box<dyn Session + '_>; 2],
        inputs: &[Vec<u8>; 2],
    ) -> Result<LayerSums> {
        let mut trace = |side: usize| -> Result<(Tensor, Vec<Tensor>)> {
            let info = self.models[side].info();
            let bytes = inputs[side].repeat(info.batch);
            let input = Tensor::from_bytes(info.input().element_type, &info.input().shape, &bytes)?;
            let layers = sessions[side].trace(std::slice::from_ref(&input)).context(SIDES[side])?;
            Ok((input, layers))
        };
        let traces = [trace(0)?, trace(1)?];
        let sums = self.pairs.iter().map(|pair| {
            let nodes = self.nodes(pair);
            let tensors = [0, 1].map(|side| {
                let (input, layers) = &traces[side];
                nodes[side].layer.map_or(input, |layer| &layers[layer])
            });
            PairSums::of(nodes, tensors, &pair.orders)
        });
        Ok(LayerSums(sums.collect()))
    }

    /// The figures for sums over at least one case.
    pub fn finish(&self, sums: &LayerSums) -> Result<Layers> {
        let (mut pairs, mut contexts) = (Vec::new(), Vec::new());
        for (pair, sums, sources) in izip!(&self.pairs, &sums.0, self.sources()) {
            let (mut figures, clipped) =
                self.figures(pair, sums).context("a traced layer is empty")?;
            figures.fall_db = damage::fall(&figures, sources.iter().map(|&source| &pairs[source]));
            let nodes = self.nodes(pair);
            let is_input = nodes.iter().all(|node| node.block == 0);
            let (is_softmax, is_pooling) = (nodes[0].is_softmax(), nodes[0].is_pooling());
            pairs.push(figures);
            contexts.push(damage::Context { sources, is_input, is_softmax, is_pooling, clipped });
        }
        let [only_a, only_b] = [0, 1].map(|side| {
            let nodes = self.graphs[side].nodes.iter().enumerate();
            nodes
                .filter(|(index, _)| self.pairs.iter().all(|pair| pair.nodes[side] != *index))
                .map(|(_, node)| node.shown.clone())
                .collect()
        });
        let (damage, weakest) =
            (damage::locate(&pairs, &contexts), damage::weakest(&pairs, &contexts));
        Ok(Layers { damage, weakest, pairs, only_a, only_b })
    }

    /// The pair's figures, and the share of its noise that clipping explains.
    fn figures(&self, pair: &Pair, sums: &PairSums) -> Option<(LayerPair, f64)> {
        // Where the shapes leave the layout open, as with [8, 8, 8], the values settle it.
        let (&rows, errors) = izip!(&pair.orders, &sums.errors)
            .min_by(|one, other| one.1.noise_power().total_cmp(&other.1.noise_power()))?;
        let deviation = errors.deviation()?;
        let [a, b] = [0, 1].map(|side| LayerSide {
            range: sums.ranges[side].map(|range| range.range_use()),
            ..self.nodes(pair)[side].shown.clone()
        });
        let step = b.range.or(a.range).map(|range| f64::from(range.quantization.scale));
        let steps = step.filter(|&step| step > 0.0).map(|step| StepError {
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

fn load(options: &ModelOptions) -> Result<Box<dyn Model>> {
    let mut traced = options.load.clone();
    traced.tensors.trace = true;
    let model = backend::load(&ModelFile::read(&options.path)?, &traced)?;
    ensure!(
        !model.info().layers.is_empty(),
        "--layers needs intermediate tensors, which {} does not show: use --compute {}",
        model.runtime().name,
        backend::Compute::default()
    );
    Ok(model)
}
