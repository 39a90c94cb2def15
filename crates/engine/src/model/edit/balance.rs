//! Evens out channels: one layer divides each by a factor, and the next layers multiply it back.

use std::sync::Arc;

use itertools::{Itertools, izip};

use super::coding::{run_length, spans};
use super::layer::UNBOUNDED;
use super::{Constant, Kind, Network, Spread};

/// A channel that seems smaller than this share of the largest may only have been quiet so far.
const LEAST_SHARE: f32 = 1.0 / 32.0;

/// Tensors through which a factor for each channel passes unchanged.
pub struct Region {
    pub source: usize,
    pub tensors: Vec<usize>,
    pub sinks: Vec<usize>,
}

impl Network {
    /// The region behind the weighted layer `source`, if it ends in weighted layers alone.
    pub fn region(&self, source: usize) -> Option<Region> {
        let own = &self.layers()[source];
        let (weights, mut sinks) = (own.weights?, Vec::new());
        // An addend of another shape than the channels' could not be divided.
        (own.input(2) == weights.bias).then_some(())?;
        let channels = self.constant(weights.filter)?.shape[weights.output_axis];
        let (mut tensors, mut next) = (vec![*own.outputs.first()?], 0);
        while let Some(&tensor) = tensors.get(next) {
            next += 1;
            let producer = &self.layers()[self.tensors()[tensor].producer?];
            let bounds = self.clamps.get(&tensor).unwrap_or(&producer.bounds);
            let is_port = self.outputs().iter().any(|port| port.tensor == tensor);
            (!is_port && [UNBOUNDED, [0.0, f32::INFINITY]].contains(bounds)).then_some(())?;
            for &place in &self.tensors()[tensor].readers {
                let reader = &self.layers()[place];
                match (reader.kind, reader.weights) {
                    (_, Some(weights)) if reader.input(0) == Some(tensor) => {
                        let shape = &self.constant(weights.filter)?.shape;
                        (shape[weights.input_axis?] == channels).then_some(())?;
                        sinks.push(place);
                    }
                    (Kind::Pools | Kind::Mean, _) if reader.inputs.len() <= 2 => {
                        tensors.extend(&reader.outputs);
                    }
                    (Kind::Clamps | Kind::Converts | Kind::Reshapes | Kind::Multiplies, _) => {
                        tensors.extend(&reader.outputs);
                    }
                    _ => return None,
                }
            }
        }
        // A product of two of them would take the factor twice.
        let producers = tensors.iter().filter_map(|&tensor| self.tensors()[tensor].producer);
        let is_linear = producers
            .map(|layer| &self.layers()[layer])
            .all(|layer| layer.read().filter(|input| tensors.contains(input)).count() <= 1);
        (is_linear && !sinks.is_empty()).then_some(Region { source, tensors, sinks })
    }

    /// `spreads` are those of the region's tensors, which need new ranges afterwards.
    pub fn balance(&mut self, region: &Region, spreads: &[&Spread]) -> Option<()> {
        let source = self.layers()[region.source].weights?;
        let sinks = region.sinks.iter().map(|&sink| {
            let weights = self.layers()[sink].weights?;
            Some((weights.filter, weights.input_axis?, weights.output_axis))
        });
        let sinks: Vec<_> = sinks.collect::<Option<_>>()?;
        let rows = self.sizes(source.filter, source.output_axis)?;
        spreads.iter().all(|spread| spread.channels.len() == rows.len()).then_some(())?;
        let is_per_channel = |tensor| self.constant(tensor).is_some_and(|it| it.is_per_channel());
        let columns = largest(sinks.iter().filter_map(|sink| self.sizes(sink.0, sink.1)));
        let values = largest(spreads.iter().map(|spread| {
            shares(spread.channels.iter().map(|channel| [channel.low, channel.high]))
        }));
        // What the values gain, weights with one scale for several channels lose: each takes half.
        let is_free = sinks.iter().all(|sink| sink.1 == sink.2 && is_per_channel(sink.0));
        let factors = izip!(values, rows, columns).map(|(value, row, column)| {
            match (is_per_channel(source.filter), is_free) {
                (true, true) => value,
                (true, false) => value.sqrt(),
                (false, _) => (row / column).sqrt(),
            }
        });
        let factors = factors.collect_vec();
        let inverse = factors.iter().map(|factor| factor.recip()).collect_vec();
        self.multiply(source.filter, source.output_axis, &inverse);
        source.bias.into_iter().for_each(|bias| self.multiply(bias, usize::MAX - 1, &inverse));
        sinks.iter().for_each(|sink| self.multiply(sink.0, sink.1, &factors));
        for &layer in region.sinks.iter().chain([&region.source]) {
            let per_channel = self.constant(self.layers()[layer].weights?.filter)?.is_per_channel();
            self.fit_weights(layer, per_channel);
        }
        Some(())
    }

    /// For each position along `axis` of a constant, its largest value as a share of all.
    fn sizes(&self, tensor: usize, axis: usize) -> Option<Vec<f32>> {
        let exact = self.unrounded(tensor)?;
        let spans = spans(&exact.values(), run_length(&exact.shape, axis), exact.shape[axis]);
        Some(shares(spans.into_iter()))
    }

    /// An `axis` past the last one stands for the last.
    fn multiply(&mut self, tensor: usize, axis: usize, factors: &[f32]) {
        let Some(exact) = self.unrounded(tensor) else { return };
        let mut values = exact.values();
        let runs = values.chunks_mut(run_length(&exact.shape, axis));
        for (run, factor) in runs.zip(factors.iter().cycle()) {
            run.iter_mut().for_each(|value| *value *= factor);
        }
        self.exact[tensor] = Some(Arc::new(Constant::of_floats(&exact.shape, &values)));
        if self.constant(tensor).is_some_and(|now| now.scales.is_none()) {
            self.lift(&[tensor]);
        }
    }
}

fn shares(spans: impl Iterator<Item = [f32; 2]>) -> Vec<f32> {
    let sizes = spans.map(|[low, high]| high.max(-low)).collect_vec();
    let most = sizes.iter().copied().fold(f32::MIN_POSITIVE, f32::max);
    sizes.into_iter().map(|size| (size / most).max(LEAST_SHARE)).collect()
}

fn largest(lists: impl Iterator<Item = Vec<f32>>) -> Vec<f32> {
    let larger = |one, other| izip!(one, other).map(|(a, b)| f32::max(a, b)).collect_vec();
    lists.reduce(larger).unwrap_or_default()
}
