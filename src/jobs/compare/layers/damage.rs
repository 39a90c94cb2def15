//! Finds the layer where the damage starts.

use itertools::Itertools;

use crate::record::comparison::{Damage, DamageCause, LayerPair};

/// What an 8-bit tensor usually reaches. A fall from higher up counts from here.
const CLEAN_DB: f64 = 40.0;
/// Below this, the noise is over a tenth of the signal.
const DAMAGED_DB: f64 = 20.0;
/// A fall by this much doubles the noise.
const SUDDEN_DB: f64 = 6.0;
/// A fall by this much is damage at any level, once past the first layer.
const STEEP_DB: f64 = 10.0;
/// A sound softmax may raise the noise of its logits by this much.
const SOFTMAX_DB: f64 = 15.0;
/// The layers after a harmless dip are back within this of the level before it.
const RECOVERED_DB: f64 = 3.0;

/// A first layer that keeps this much is usual for a model that was trained on after quantization.
const USUAL_FIRST_DB: f64 = 12.0;
/// Behind such a layer, a fall by this much is a fault of its own.
const FURTHER_DB: f64 = 8.0;
/// A layer that loses signal and uses less than this of its range has too coarse steps.
const LITTLE_USED: f64 = 0.15;
/// So has one that uses less than this of what the model's median layer uses.
const UNUSUALLY_LITTLE: f64 = 0.25;

/// What is known of a pair beside its stored figures.
#[derive(Default)]
pub struct Context {
    /// The nearest pairs that it is computed from.
    pub sources: Vec<usize>,
    pub is_input: bool,
    pub is_softmax: bool,
    pub is_pooling: bool,
    pub is_weighted: bool,
    /// Whether the two sides hold the same real values, but for rounding and clipping.
    pub differs_by_range_alone: bool,
    /// The share of the noise that clipping to the quantized range explains.
    pub clipped: f64,
}

impl Context {
    fn is_clipped(&self) -> bool {
        self.clipped > 0.5
    }
}

pub fn level(pair: &LayerPair) -> f64 {
    match pair.deviation.sqnr_db {
        _ if pair.deviation.not_finite > 0 => -CLEAN_DB,
        Some(decibels) => decibels.clamp(-CLEAN_DB, CLEAN_DB),
        None => CLEAN_DB,
    }
}

/// See [`LayerPair::fall_db`].
pub fn fall<'a>(pair: &LayerPair, sources: impl Iterator<Item = &'a LayerPair>) -> f64 {
    sources.map(level).fold(CLEAN_DB, f64::min) - level(pair)
}

/// The part of the pair's fall that a sound layer would not show.
fn excess_fall(pair: &LayerPair, context: &Context) -> f64 {
    pair.fall_db - if context.is_softmax { SOFTMAX_DB } else { 0.0 }
}

/// Whether the pair is past the first layer, whose fall from a clean input says little.
fn is_inner(context: &Context, all: &[Context]) -> bool {
    context.sources.iter().any(|&source| !all[source].is_input)
}

/// See [`crate::record::comparison::Layers::weakest`].
pub fn weakest(pairs: &[LayerPair]) -> Option<usize> {
    let levels =
        pairs.iter().enumerate().filter_map(|(index, pair)| Some((index, pair.deviation.sqnr_db?)));
    levels.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(index, _)| index)
}

/// Whether calibration chose the pair's range for its values, so that a misfit is a fault. A softmax
/// has a fixed range, and a range may cut off just what the next ReLU would.
pub fn has_own_range(pairs: &[LayerPair], contexts: &[Context], pair: usize) -> bool {
    let context = &contexts[pair];
    let readers =
        contexts.iter().positions(|later| later.sources.contains(&pair) && !later.is_softmax);
    let next = readers.map(|reader| level(&pairs[reader])).reduce(f64::min);
    let is_cut_anyway = context.is_clipped()
        && next.is_some_and(|next| next >= DAMAGED_DB.max(level(&pairs[pair]) + SUDDEN_DB));
    let is_other_input = context.is_input && !context.differs_by_range_alone;
    !(context.is_softmax || is_cut_anyway || is_other_input)
        && range_owner(pairs, contexts, pair) == pair
}

/// The first of the steep falls into damage or, without any, the first damaged layer.
pub fn locate(pairs: &[LayerPair], contexts: &[Context]) -> Option<Damage> {
    let own_fall = |index: usize| excess_fall(&pairs[index], &contexts[index]);
    let is_damaged = |&index: &usize| {
        let (pair, context) = (&pairs[index], &contexts[index]);
        let is_low = level(pair) < DAMAGED_DB && (!context.is_softmax || own_fall(index) > 0.0);
        let is_steep = is_inner(context, contexts) && own_fall(index) >= STEEP_DB;
        // A model may scale its own input, and a range may cut off just what the next ReLU would.
        let recovered =
            match context.is_input && !context.differs_by_range_alone || context.is_clipped() {
                true => level(pair) + SUDDEN_DB,
                false => level(pair) + pair.fall_db - RECOVERED_DB,
            };
        // A softmax hides the errors in all but the highest logits.
        let next =
            contexts.iter().positions(|later| later.sources.contains(&index) && !later.is_softmax);
        let next = next.map(|later| level(&pairs[later])).reduce(f64::min);
        (is_low || is_steep) && next.is_none_or(|next| next < recovered.max(DAMAGED_DB))
    };
    let damaged = (0..pairs.len()).filter(is_damaged).collect_vec();
    // Once a signal is lost, its level swings widely, so the steepest fall need not be the start.
    let steepest = damaged.iter().map(|&index| own_fall(index).min(CLEAN_DB)).fold(0.0, f64::max);
    let sudden = damaged.iter().find(|&&index| own_fall(index) >= SUDDEN_DB.max(steepest / 2.0));
    let &first = sudden.or(damaged.first())?;
    let is_usual = !contexts[first].is_input
        && !is_inner(&contexts[first], contexts)
        && level(&pairs[first]) >= USUAL_FIRST_DB;
    let is_further = |&&index: &&usize| index > first && own_fall(index) >= FURTHER_DB;
    let pair = *damaged.iter().find(is_further).filter(|_| is_usual).unwrap_or(&first);

    let cause = if pairs[pair].deviation.not_finite > 0 {
        DamageCause::NotFinite
    } else if contexts[pair].is_input && !contexts[pair].differs_by_range_alone {
        DamageCause::Input
    } else if contexts[pair].is_clipped() {
        DamageCause::Clipping
    } else if contexts[pair].is_input {
        DamageCause::CoarseSteps
    } else if sudden.is_none() {
        DamageCause::Accumulation
    } else if pairs[pair].steps.is_some_and(|steps| steps.max < 1.5) {
        DamageCause::CoarseSteps
    } else if let Some(source) = spoiled_source(pairs, contexts, pair) {
        return Some(source);
    } else {
        DamageCause::Parameters
    };
    Some(Damage { pair, cause })
}

/// A wrong output scale also puts the next layer's bias out of scale, so the fall shows there.
fn spoiled_source(pairs: &[LayerPair], contexts: &[Context], fallen: usize) -> Option<Damage> {
    let used = pairs.iter().filter_map(|pair| Some(pair.range()?.used));
    let used = used.sorted_by(f64::total_cmp).collect_vec();
    let usual = *used.get(used.len() / 2)?;
    let sources = contexts[fallen].sources.iter().map(|&pair| range_owner(pairs, contexts, pair));
    sources.filter(|&pair| !contexts[pair].is_input).find_map(|pair| {
        let (range, fall) = (pairs[pair].range()?, pairs[pair].fall_db);
        if contexts[pair].is_clipped() && fall >= SUDDEN_DB {
            Some(Damage { pair, cause: DamageCause::Clipping })
        } else {
            let is_coarse = range.used < LITTLE_USED && fall > RECOVERED_DB
                || range.used < UNUSUALLY_LITTLE * usual;
            is_coarse.then_some(Damage { pair, cause: DamageCause::CoarseSteps })
        }
    })
}

/// The pair that `pair`'s range was chosen for: a pooling layer often keeps that of its input.
fn range_owner(pairs: &[LayerPair], contexts: &[Context], pair: usize) -> usize {
    let quantization = |index: usize| pairs[index].range().map(|range| range.quantization);
    match contexts[pair].sources[..] {
        [source] if contexts[pair].is_pooling && quantization(source) == quantization(pair) => {
            range_owner(pairs, contexts, source)
        }
        _ => pair,
    }
}
