//! Gives the parts that still hurt 16 bits, or leaves them in float.

use anyhow::Result;
use itertools::Itertools;

use super::search::{Path, Search};
use crate::jobs::experiments::{Part, Probe};
use crate::model::edit::{Network, Width};
use crate::record::recovery::{Allowed, Remedy};

/// What each layer costs beside its share of the arithmetic, for its conversions.
const LAYER_COST: f64 = 0.002;
/// What a share of the weights costs, against the same share of the arithmetic.
const WEIGHT_COST: f64 = 0.25;
/// The model is tried again whenever only this share of the noise should be left.
const STRIDE: f64 = 0.6;
/// With more noise than this left, no try is worth making.
const RUINOUS: f64 = 0.4;
/// The last try makes all the moves.
const MOST_TRIES: usize = 14;
/// 16 bits have room for values that are this much larger than any that was seen.
const HEADROOM: f32 = 2.0;

type Move = (Part, Width);

impl Search<'_> {
    /// Tells whether that reached the limit.
    pub fn widen(&self, path: &mut Path) -> Result<bool> {
        let widths = [(Allowed::SixteenBit, Width::Sixteen), (Allowed::Float, Width::Float)];
        let widths = widths.into_iter().filter(|it| self.allowed.contains(&it.0));
        let widths = widths.map(|it| it.1).collect_vec();
        if widths.is_empty() {
            return Ok(false);
        }
        // The remedies so far have only lessened effects, so the small ones are small still.
        let (network, notable) = (path.network().clone(), path.parts.len().div_ceil(3));
        if path.stops.len() > 1 {
            Probe::new(self.lab, &network)?.measure(&network, &mut path.parts[..notable])?;
        }
        let start = path.stops.len();
        // If 16 bits are not enough, they are not worth having either.
        for first in 0..widths.len() {
            path.stops.truncate(start);
            if self.climb(path, &self.moves(path, &widths[first..]))? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Each part with the first of `widths` that it can take, by the noise that it takes away for
    /// its cost. A layer is paid for once.
    fn moves(&self, path: &Path, widths: &[Width]) -> Vec<Move> {
        let (network, layout) = (path.network(), &self.lab.layout);
        let weights = |layer| {
            let constants =
                network.coded_constants(layer).into_iter().filter_map(|it| network.constant(it));
            constants.map(|constant| constant.length()).sum::<usize>() as f64
        };
        let all_weights = (0..network.layers().len()).map(weights).sum::<f64>().max(1.0);
        let open = path.parts.iter().filter_map(|part| {
            let fits = |width: &&Width| {
                **width == Width::Float
                    || part.layer.is_none() && network.can_take_sixteen_bits(&part.tensors)
            };
            let width = *widths.iter().find(fits)?;
            let cost = |layer: usize| {
                let work = layout.work[layer] as f64 / layout.total_work() as f64 + LAYER_COST;
                let in_float = work + WEIGHT_COST * weights(layer) / all_weights;
                (layer, if width == Width::Float { in_float } else { work / 2.0 })
            };
            let layers = network.around(&tensors(network, part));
            Some((part, width, layers.into_iter().map(cost).collect_vec()))
        });
        let (mut open, mut moves) = (open.collect_vec(), Vec::new());
        let mut paid = vec![Width::AsInFile; network.layers().len()];
        while let Some(best) = open
            .iter()
            .map(|(part, width, costs)| {
                let due = costs.iter().filter(|cost| paid[cost.0] < *width).map(|cost| cost.1);
                part.effect / (due.sum::<f64>() + LAYER_COST)
            })
            .position_min_by(|a, b| b.total_cmp(a))
        {
            let (part, width, costs) = open.remove(best);
            costs.iter().for_each(|cost| paid[cost.0] = paid[cost.0].max(width));
            moves.push((part.clone(), width));
        }
        // Scores that tie show in no logit, so the first try is without their rounding.
        let is_tied =
            |part: &Part| part.is_past_logits(network, layout) && self.has_ties(network, part);
        moves.sort_by_cached_key(|(part, _)| !is_tied(part));
        moves
    }

    /// Whether rounding `part` alone changes a prediction.
    fn has_ties(&self, network: &Network, part: &Part) -> bool {
        let rounded = network.in_float().with_forms_of(network, &part.tensors);
        self.lab.run(&rounded, &[], usize::MAX).is_ok_and(|it| it.harm(&self.exact).flips > 0)
    }

    /// Makes more and more of `moves`.
    fn climb(&self, path: &mut Path, moves: &[Move]) -> Result<bool> {
        let left = |made: usize| moves[made..].iter().map(|it| it.0.effect).sum::<f64>();
        let mut made = 0;
        for tries in 1..=MOST_TRIES {
            let goal = RUINOUS.min(STRIDE * left(made));
            let end = (made + 1..moves.len()).find(|&end| tries < MOST_TRIES && left(end) <= goal);
            let end = end.unwrap_or(moves.len());
            let before = path.stops.len();
            if !self.make(path, &moves[made..end]) {
                break;
            }
            if self.finish(path)? {
                // Half of the last moves may do.
                let (enough, half) = (path.stops.split_off(before), made.midpoint(end));
                if !(self.make(path, &moves[made..half]) && self.finish(path)?) {
                    path.stops.splice(before.., enough);
                }
                return Ok(true);
            }
            made = end;
        }
        Ok(false)
    }

    /// Adds a stop, unless there is no move.
    pub fn make(&self, path: &mut Path, moves: &[Move]) -> bool {
        let mut network = path.network().clone();
        for (part, width) in moves {
            if *width != Width::Sixteen {
                network.lift(&tensors(&network, part));
            } else if let Some(range) = self.range(&network, &part.tensors, &path.spreads, 0.0) {
                network.widen(&part.tensors, range.map(|end| end * HEADROOM));
            }
        }
        network.settle();
        let remedy = match moves.iter().map(|it| it.1).all_equal_value() {
            Ok(Width::Sixteen) => Remedy::SixteenBit,
            Ok(_) => Remedy::Float,
            Err(_) => Remedy::SixteenBitAndFloat,
        };
        path.add(remedy, network, moves.iter().map(|it| &it.0))
    }
}

/// What widening `part` changes. ONNX Runtime would quantize float weights again if they stood
/// between two quantized tensors, so a layer's weights take one of those along.
fn tensors(network: &Network, part: &Part) -> Vec<usize> {
    let Some(layer) = part.layer.map(|layer| &network.layers()[layer]) else {
        return part.tensors.clone();
    };
    let is_coded = |&tensor: &usize| network.coding(tensor).is_some();
    let beside = layer.outputs.iter().copied().chain(layer.read()).filter(is_coded);
    let group =
        beside.map(|tensor| network.tied_to(tensor)).find(|group| !network.is_exchanged(group));
    [part.tensors.clone(), group.unwrap_or_default()].concat()
}
