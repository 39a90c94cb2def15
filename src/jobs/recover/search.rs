//! Tries the remedies, the cheapest first, until the model is within its limit.

use anyhow::Result;
use itertools::Itertools;

use super::estimate::NetLoss;
use crate::jobs::experiments::{Lab, Part, Responses, Spreads};
use crate::metrics::top_classes;
use crate::model::edit::{Network, Width};
use crate::record::comparison::LayerPart;
use crate::record::recovery::{Allowed, Remedy};

/// A model whose sample shows a drop this far past the limit is not tried on more cases.
const HOPELESS: f64 = 0.05;
/// Nor would corrected biases save one that is this far past it.
const BEYOND_CORRECTION: f64 = 0.2;

/// Corrected biases must leave at most this share of the noise.
const WORTHWHILE: f64 = 0.95;
/// With few cases, the search stays this share of the limit short of it, as long as that is free.
const RESERVE: f64 = 0.5;
/// It keeps no reserve at the price of widening this share of the arithmetic.
const TOO_DEAR: f64 = 0.25;

/// Each stop of the report takes a run of the held-out cases.
const MOST_STOPS: usize = 7;

/// A model on the way. Each has the changes of those before it.
#[derive(Clone)]
pub struct Stop {
    pub remedy: Remedy,
    pub changed: Vec<LayerPart>,
    pub network: Network,
}

/// A way from the quantized model to one that is within the limit.
#[derive(Clone)]
pub struct Path {
    /// The first is the model as it is.
    pub stops: Vec<Stop>,
    /// With their effects in the last stop.
    pub parts: Vec<Part>,
    pub spreads: Spreads,
    pub may_correct_biases: bool,
}

impl Path {
    pub fn network(&self) -> &Network {
        &self.stops[self.stops.len() - 1].network
    }

    /// Joins early stops that have one remedy, while there are too many.
    fn shorten(&mut self) {
        while self.stops.len() > MOST_STOPS
            && let Some(first) =
                self.stops.windows(2).position(|two| two[0].remedy == two[1].remedy)
        {
            let earlier = self.stops.remove(first).changed;
            self.stops[first].changed.splice(..0, earlier);
        }
    }

    /// Tells whether anything changed.
    pub fn add<'p>(
        &mut self,
        remedy: Remedy,
        network: Network,
        parts: impl IntoIterator<Item = &'p Part>,
    ) -> bool {
        let changed = parts.into_iter().map(|part| part.named(&network)).collect_vec();
        let has_changed = !changed.is_empty();
        self.stops.extend(has_changed.then_some(Stop { remedy, changed, network }));
        has_changed
    }
}

pub struct Search<'a> {
    pub lab: &'a Lab<'a>,
    pub allowed: &'a [Allowed],
    limit: f64,
    /// What the model gives with nothing rounded.
    pub exact: Responses,
    /// Each case's right answer.
    classes: Vec<usize>,
    /// Whether a model passes the gate on the search's cases, which thresholds and ties decide too.
    passes: &'a dyn Fn(&Network) -> Result<bool>,
}

impl<'a> Search<'a> {
    pub fn new(
        lab: &'a Lab<'a>,
        network: &Network,
        labels: Option<&[usize]>,
        (limit, allowed): (f64, &'a [Allowed]),
        passes: &'a dyn Fn(&Network) -> Result<bool>,
    ) -> Result<Self> {
        let exact = lab.run(&network.in_float(), &[], usize::MAX)?;
        let classes = match labels {
            Some(labels) => lab.ids.iter().map(|&id| labels[id]).collect(),
            None => exact.logits.iter().map(|row| top_classes(row, 1).pop().unwrap_or(0)).collect(),
        };
        Ok(Self { lab, allowed, limit, exact, classes, passes })
    }

    /// Goes on from the model as it is. Also gives the path as far as a quantizer could follow it.
    pub fn run(&self, mut path: Path) -> Result<(Path, Path)> {
        type Attempt<'a> = fn(&Search<'a>, &mut Path) -> Result<bool>;
        let attempts: [Attempt; 6] = [
            Self::rescale_biases,
            Self::refit_weights,
            Self::fit_leading_ranges,
            Self::fit_notable_ranges,
            Self::fit_other_ranges,
            Self::balance,
        ];
        let mut drop = self.sampled_drop(path.network())?;
        let mut is_done = self.is_enough(path.network(), drop)?;
        let has_ranges = self.allowed.contains(&Allowed::Ranges);
        let mut plain = None;
        for (place, attempt) in attempts.into_iter().enumerate().filter(|_| has_ranges) {
            // No quantizer can be told to balance.
            if place + 1 == attempts.len() {
                plain = Some(path.clone());
            }
            if !is_done && attempt(self, &mut path)? {
                drop = self.sampled_drop(path.network())?;
                is_done = self.is_enough(path.network(), drop)?;
            }
        }
        let plain = Path { may_correct_biases: false, ..plain.unwrap_or_else(|| path.clone()) };
        if !is_done && !self.finish_with_biases(&mut path, drop)? && !self.widen(&mut path)? {
            // Nothing was enough, and a later stop may be the worse one.
            let drops = path.stops.iter().map(|stop| self.sampled_drop(&stop.network));
            let drops: Vec<NetLoss> = drops.try_collect()?;
            let best =
                drops.iter().position_min_by(|a, b| a.expected.total_cmp(&b.expected)).unwrap_or(0);
            path.stops.truncate(best + 1);
            path.may_correct_biases = has_ranges;
            self.correct_biases(&mut path, drops[best])?;
        }
        path.shorten();
        Ok((path, plain))
    }

    /// The noise in the logits, on a sample of the cases.
    pub fn noise(&self, network: &Network) -> Result<f64> {
        Ok(self.lab.run(network, &[], self.lab.sample_size())?.harm(&self.exact).noise)
    }

    fn drop(&self, network: &Network, cases: usize) -> Result<NetLoss> {
        let responses = self.lab.run(network, &[], cases)?;
        let drop = NetLoss::of(&self.exact.logits, &responses.logits, &self.classes);
        log::debug!("on {} cases: {:.4}, {:.4?}", responses.logits.len(), drop.expected, drop.harm);
        Ok(drop)
    }

    fn sampled_drop(&self, network: &Network) -> Result<NetLoss> {
        self.drop(network, self.lab.sample_size())
    }

    fn is_enough(&self, network: &Network, sampled: NetLoss) -> Result<bool> {
        if sampled.expected > self.limit + HOPELESS {
            return Ok(false);
        }
        let is_whole = self.lab.sample_size() == self.lab.ids.len();
        let drop = if is_whole { sampled } else { self.drop(network, usize::MAX)? };
        let widened = self.lab.layout.share(|layer| network.width(layer) != Width::AsInFile);
        let reserve = RESERVE * self.limit * (1.0 - widened / TOO_DEAR).max(0.0);
        Ok(drop.is_within(self.limit, reserve) && (self.passes)(network)?)
    }

    /// Tells whether the path is at its end, if need be with a last stop that corrects the biases.
    pub fn finish(&self, path: &mut Path) -> Result<bool> {
        let sampled = self.sampled_drop(path.network())?;
        Ok(self.is_enough(path.network(), sampled)? || self.finish_with_biases(path, sampled)?)
    }

    /// They are kept only at the end, since any other change would outdate them.
    fn finish_with_biases(&self, path: &mut Path, sampled: NetLoss) -> Result<bool> {
        let before = path.stops.len();
        let is_near = sampled.expected <= self.limit + BEYOND_CORRECTION;
        let corrected = if is_near { self.correct_biases(path, sampled)? } else { None };
        let is_done = corrected.map_or(Ok(false), |it| self.is_enough(path.network(), it))?;
        path.stops.truncate(before + usize::from(is_done));
        Ok(is_done)
    }

    /// Adds a stop and gives its drop, if that helps. If not, it is not tried again.
    fn correct_biases(&self, path: &mut Path, before: NetLoss) -> Result<Option<NetLoss>> {
        if !path.may_correct_biases {
            return Ok(None);
        }
        let (network, layers) = self.lab.correct_biases(path.network(), &path.spreads)?;
        let parts = layers.into_iter().map(|layer| Part::weights(&network, layer)).collect_vec();
        let after = self.sampled_drop(&network)?;
        path.may_correct_biases = after.harm.noise < WORTHWHILE * before.harm.noise
            && path.add(Remedy::CorrectedBiases, network, &parts);
        Ok(path.may_correct_biases.then_some(after))
    }
}
