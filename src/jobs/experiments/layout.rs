//! What all forms of one model share: its shapes, its arithmetic, and the places to cut it.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result};

use super::Spreads;
use crate::engine::Engine;
use crate::model::edit::{Kind, Layer, Network, Piece, Port, Spread};
use crate::model::{ModelInfo, TensorOptions};
use crate::tensor::Tensor;

/// With more stages, an experiment repeats less of the model, but copies more between them.
const STAGES: usize = 16;

pub struct Layout {
    pub inputs: Vec<usize>,
    /// The scores.
    pub output: usize,
    /// The scores before a last softmax or sigmoid, which would hide most errors.
    pub logits: usize,
    /// Tensors through which all values pass, in running order. The last is the logits.
    pub cuts: Vec<usize>,
    /// Each layer's multiply-accumulates.
    pub work: Vec<u64>,
    shapes: BTreeMap<usize, Vec<usize>>,
    batch: usize,
}

impl Layout {
    /// `info` is that of the model's file. Also gives that of the model in float.
    pub fn of(network: &Network, info: &ModelInfo) -> Result<(Self, ModelInfo)> {
        let find = |ports: &[Port], name: &str| {
            let port = ports.iter().find(|port| port.name == name);
            port.map(|port| port.tensor).with_context(|| format!("it has no port named '{name}'"))
        };
        let inputs =
            info.inputs.iter().map(|it| Ok((find(network.inputs(), &it.name)?, it.shape.clone())));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let output = find(network.outputs(), &info.output.name)?;
        let file = network.in_float().write_piece(&Piece { inputs: &inputs, output })?;
        let options = TensorOptions { trace: true, ..Default::default() };
        let float = Engine::load(&file, &options)?.info().clone();
        let computed = network.tensors().iter().enumerate().filter(|(_, it)| it.producer.is_some());
        let by_name: HashMap<_, _> = computed.map(|(tensor, it)| (&*it.name, tensor)).collect();
        let traced =
            float.layers.iter().filter_map(|it| Some((*by_name.get(&*it.name)?, it.shape.clone())));
        let mut layout = Self {
            inputs: inputs.iter().map(|input| input.0).collect(),
            output,
            logits: logits(network, output),
            cuts: Vec::new(),
            work: Vec::new(),
            shapes: traced.chain(inputs).collect(),
            batch: info.batch,
        };
        layout.logits = Some(layout.seen_as(network, layout.logits))
            .filter(|seen| layout.logits != output && layout.shapes.contains_key(seen))
            .unwrap_or(output);
        layout.cuts = layout.find_cuts(network);
        layout.work =
            network.layers().iter().map(|it| layout.work_of(network, it).unwrap_or(0)).collect();
        Ok((layout, float))
    }

    /// The tensors that the float model shows.
    pub fn computed(&self) -> impl Iterator<Item = usize> {
        self.shapes.keys().copied()
    }

    pub fn shape(&self, tensor: usize) -> &[usize] {
        self.shapes.get(&tensor).map_or(&[], Vec::as_slice)
    }

    /// One that has seen no values of `tensor` yet.
    pub fn empty_spread(&self, network: &Network, tensor: usize) -> Spread {
        Spread::new(self.shape(tensor), network.tensors()[tensor].channels_first)
    }

    pub fn total_work(&self) -> u64 {
        self.work.iter().sum::<u64>().max(1)
    }

    /// The share of the multiply-accumulates in the layers that count.
    pub fn share(&self, counts: impl Fn(usize) -> bool) -> f64 {
        let counted =
            self.work.iter().enumerate().filter(|&(layer, &work)| work > 0 && counts(layer));
        counted.map(|(_, work)| work).sum::<u64>() as f64 / self.total_work() as f64
    }

    /// The tensor that shows the values of `tensor`. In float, a conversion computes nothing, and
    /// a layer is one with the ReLU behind it.
    pub fn seen_as(&self, network: &Network, tensor: usize) -> usize {
        let own = &network.tensors()[tensor];
        let layer = |layer: usize| &network.layers()[layer];
        let other = match (own.producer.map(layer), &own.readers[..]) {
            _ if self.shapes.contains_key(&tensor) => None,
            (Some(producer), _) if producer.kind == Kind::Converts => {
                producer.input(0).map(|input| self.seen_as(network, input))
            }
            (_, &[reader]) if layer(reader).kind == Kind::Clamps => {
                layer(reader).outputs.first().copied()
            }
            _ => None,
        };
        other.unwrap_or(tensor)
    }

    /// The tensors at which values enter `group`, with their spreads.
    pub fn entries<'a>(
        &self,
        network: &Network,
        group: &[usize],
        spreads: &'a Spreads,
    ) -> Vec<(usize, &'a Spread)> {
        let is_entry = |&&tensor: &&usize| {
            let producer = network.tensors()[tensor].producer.map(|layer| &network.layers()[layer]);
            producer
                .is_none_or(|it| !it.kind.keeps_values() || it.read().all(|x| !group.contains(&x)))
        };
        let seen = group.iter().filter(is_entry).map(|&tensor| self.seen_as(network, tensor));
        seen.filter_map(|tensor| Some((tensor, spreads.get(&tensor)?))).collect()
    }

    /// The first case's scores.
    pub fn row(&self, tensor: &Tensor) -> Vec<f32> {
        let mut values = tensor.dequantized(None);
        values.truncate(values.len().div_ceil(self.batch));
        for_each_class(values)
    }

    fn size(&self, tensor: usize) -> usize {
        self.shape(tensor).iter().product()
    }

    fn work_of(&self, network: &Network, layer: &Layer) -> Option<u64> {
        let results = self.size(self.seen_as(network, *layer.outputs.first()?));
        let terms = match layer.weights {
            Some(weights) => {
                let filter = network.constant(weights.filter)?;
                filter.length() / filter.shape[weights.output_axis]
            }
            None => *self.shape(self.seen_as(network, layer.input(0)?)).last()?,
        };
        (layer.kind == Kind::Product).then_some(results as u64 * terms as u64)
    }

    fn find_cuts(&self, network: &Network) -> Vec<usize> {
        let (order, tensors) = (network.leading_to(&[self.logits], |_| false), network.tensors());
        let readers = |tensor: usize| tensors[tensor].readers.iter().copied();
        let last_reader =
            |tensor| readers(tensor).filter(|it| order.binary_search(it).is_ok()).max();
        let (mut alive, mut found) = (self.inputs.clone(), Vec::new());
        for (position, &place) in order.iter().enumerate() {
            let layer = &network.layers()[place];
            alive.extend(layer.outputs.iter().filter(|&&output| tensors[output].varies));
            alive.retain(|&tensor| last_reader(tensor) > Some(place));
            // Only these are known to hold real numbers.
            if let [only] = alive[..]
                && layer.outputs == [only]
                && (network.coding(only).is_some() || layer.kind == Kind::Product)
                && self.shapes.contains_key(&only)
                && readers(only).all(|it| network.layers()[it].kind != Kind::Converts)
            {
                found.push((position * STAGES / order.len(), only));
            }
        }
        let smallest = found.chunk_by(|a, b| a.0 == b.0).filter_map(|near| {
            near.iter().map(|cut| cut.1).min_by_key(|&tensor| self.size(tensor))
        });
        smallest.chain([self.logits]).collect()
    }
}

/// A single score is that of the second of two classes.
pub fn for_each_class(scores: Vec<f32>) -> Vec<f32> {
    if scores.len() == 1 { vec![0.0, scores[0]] } else { scores }
}

fn logits(network: &Network, output: usize) -> usize {
    let producer = |tensor: usize| Some(&network.layers()[network.tensors()[tensor].producer?]);
    let mut layers = std::iter::successors(producer(output), |layer| producer(layer.input(0)?));
    let last = layers.find(|layer| !matches!(layer.kind, Kind::Converts | Kind::Reshapes));
    let last = last.filter(|layer| matches!(layer.kind, Kind::Softmax | Kind::Sigmoid));
    last.and_then(|layer| layer.input(0)).filter(|&it| producer(it).is_some()).unwrap_or(output)
}
