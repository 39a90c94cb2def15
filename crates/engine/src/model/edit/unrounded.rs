//! Takes from the float model what quantizing has lost: exact constants, and folded activations.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::{Itertools, izip};

use super::coding::run_length;
use super::layer::UNBOUNDED;
use super::{Constant, Kind, Layer, Network};

/// What quantizers add to a tensor's name.
const NAME_ENDINGS: [&str; 6] = [
    "_quantized",
    "_int8",
    "_QuantizeLinear_Input",
    "_QuantizeLinear_Output",
    "_DequantizeLinear_Output",
    "_QuantizeLinear",
];
/// So many of a constant's values tell it from any other.
const COMPARED_VALUES: usize = 997;

/// The name that a quantized model's tensor has in the float model.
pub fn source_name(name: &str) -> &str {
    NAME_ENDINGS.iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(name)
}

impl Constant {
    /// Each value with its step, sorted by its position along `axis` and then by size.
    fn by_channel(&self, axis: usize) -> Vec<(f32, f32)> {
        let run = run_length(&self.shape, axis);
        let values =
            (0..self.length()).map(|place| (place / run % self.shape[axis], self.at(place)));
        let sorted = values.sorted_unstable_by(|a, b| a.0.cmp(&b.0).then(a.1.0.total_cmp(&b.1.0)));
        sorted.map(|(_, value)| value).collect()
    }

    /// Whether these are the values of `exact`, but for rounding and for biases that did not fit.
    fn is_rounded_from(&self, exact: &Self) -> bool {
        let clipped = self.clipped().collect_vec();
        let mut places = (0..self.length()).step_by((self.length() / COMPARED_VALUES) | 1);
        places.all(|place| {
            let ((own, step), (other, _)) = (self.at(place), exact.at(place));
            (own - other).abs() <= 0.51 * step + 1e-6 * other.abs()
                || clipped.get(place) == Some(&true)
        })
    }
}

impl Network {
    /// Finds the unrounded values of each quantized constant in `float`, by the values themselves.
    /// With `adopts`, a constant that is not found takes those of its name or its place.
    /// Gives the number of constants that are not found.
    pub fn borrow_from(&mut self, float: &Self, adopts: bool) -> usize {
        self.clamps = Arc::new(self.lost_clamps(float));
        let all = (0..float.forms.len()).filter(|&tensor| float.constant(tensor).is_some());
        let by_length =
            all.into_group_map_by(|&tensor| float.constant(tensor).map(|it| it.length()));
        let weighted = |network: &Self| {
            network.layers().iter().positions(|layer| layer.weights.is_some()).collect_vec()
        };
        let (own_places, places) = (weighted(self), weighted(float));
        let mut missing = 0;
        for layer in 0..self.layers().len() {
            let is_aligned = own_places.len() == places.len() && self.format() == float.format();
            let place = own_places.iter().position(|&own| own == layer).filter(|_| is_aligned);
            let mut counterpart = place.map(|place| places[place]);
            for tensor in self.coded_constants(layer) {
                let Some(own) = self.constant(tensor).cloned() else { continue };
                let name = source_name(&self.tensors()[tensor].name);
                let is_likely = |&other: &usize| {
                    let other = &float.tensors()[other];
                    other.name == name
                        || counterpart
                            .is_some_and(|counterpart| other.readers.contains(&counterpart))
                };
                let candidates = by_length.get(&Some(own.length())).into_iter().flatten().copied();
                let (likely, others): (Vec<_>, Vec<_>) = candidates.partition(is_likely);
                let agrees = |&&other: &&usize| {
                    float.constant(other).is_some_and(|other| own.is_rounded_from(other))
                };
                let found = likely.iter().chain(&others).find(agrees).copied();
                missing += usize::from(found.is_none());
                let is_alike = |&&other: &&usize| {
                    adopts && float.constant(other).is_some_and(|other| other.shape == own.shape)
                };
                let found = found.or(likely.iter().find(is_alike).copied());
                counterpart = found
                    .and_then(|it| float.tensors()[it].readers.first().copied())
                    .or(counterpart);
                let exact = found.and_then(|other| float.constant(other)).unwrap_or(&own);
                self.exact[tensor] =
                    Some(match exact.scales.is_none() && exact.shape == own.shape {
                        true => Arc::clone(exact),
                        false => Arc::new(Constant::of_floats(&own.shape, &exact.values())),
                    });
            }
        }
        missing
    }

    /// For two pieces of one weighted layer each: whether they have the same weights and biases, in
    /// any order within a channel. `None` if other constants may make up for a difference.
    pub fn has_weights_of(&self, other: &Self) -> Option<bool> {
        let [one, other] = [self, other].map(|network| {
            let scales =
                |it: &&Layer| it.kind == Kind::Multiplies || it.operator == "BatchNormalization";
            network.layers().iter().find(scales).is_none().then_some(())?;
            let weights =
                network.layers().iter().filter_map(|layer| layer.weights).exactly_one().ok()?;
            let filter = network.constant(weights.filter)?.by_channel(weights.output_axis);
            let bias = weights.bias.and_then(|bias| network.constant(bias));
            Some((
                filter,
                bias.map(|bias| (0..bias.length()).map(|place| bias.at(place)).collect_vec()),
            ))
        });
        let ((one, own_bias), (other, other_bias)) = (one?, other?);
        let agree = |one: &[(f32, f32)], other: &[(f32, f32)]| {
            // Weights may have been stored as float16.
            let is_near = |(a, b): (&(f32, f32), &(f32, f32))| {
                (a.0 - b.0).abs() <= 0.51 * (a.1 + b.1) + 1e-3 * a.0.abs() + 1e-7
            };
            one.len() == other.len() && izip!(one, other).all(is_near)
        };
        Some(agree(&one, &other) && own_bias.zip(other_bias).is_none_or(|(a, b)| agree(&a, &b)))
    }

    /// A quantizer drops a ReLU whose work the range of its result does anyway.
    fn lost_clamps(&self, float: &Self) -> HashMap<usize, [f32; 2]> {
        let named = float.tensors().iter().filter_map(|it| Some((&*it.name, it.producer?)));
        let producers: HashMap<_, _> = named.collect();
        let unbounded = self.layers().iter().filter(|layer| layer.bounds == UNBOUNDED);
        let lost = unbounded.filter_map(|layer| {
            let tensor = *layer.outputs.first()?;
            let coding = self.coding(tensor)?;
            let ([low, high], step) = (coding.range(), coding.quantization.scale);
            let bounds = match producers.get(source_name(&self.tensors()[tensor].name)) {
                Some(&counterpart) => float.layers()[counterpart].bounds,
                // A sum that calibration never saw below zero had a ReLU, or does not feel one.
                None if low == 0.0 && matches!(layer.kind, Kind::Product | Kind::Adds) => {
                    [0.0, if (high - 6.0).abs() < step / 2.0 { 6.0 } else { f32::INFINITY }]
                }
                None => UNBOUNDED,
            };
            let is_implied = low >= bounds[0] - step / 2.0 && high <= bounds[1] + step / 2.0;
            (bounds != UNBOUNDED && is_implied).then_some((tensor, bounds))
        });
        lost.collect()
    }
}
