//! Finds the layer where the damage starts.

use itertools::Itertools;

use crate::record::comparison::{Damage, DamageCause, LayerPair};

/// Below this, the noise is over a tenth of the signal.
const DAMAGED_DB: f64 = 20.0;
/// What an 8-bit tensor reaches at best. A fall from higher up counts from here.
const CLEAN_DB: f64 = 40.0;
/// A fall by this much doubles the noise.
const SUDDEN_DB: f64 = 6.0;
/// The layers after a harmless dip are back within this of the level before it, or at `SOUND_DB`.
const RECOVERED_DB: f64 = 3.0;
const SOUND_DB: f64 = 25.0;

/// What is known of a pair beside its stored figures.
pub struct Context {
    /// The nearest pairs that it is computed from.
    pub sources: Vec<usize>,
    pub is_input: bool,
    /// The share of the noise that clipping to the quantized range explains.
    pub clipped: f64,
}

/// The first of the steep falls into damage or, without any, the first damaged layer.
pub fn locate(pairs: &[LayerPair], contexts: &[Context]) -> Option<Damage> {
    let level = |pair: usize| match pairs[pair].deviation {
        deviation if deviation.not_finite > 0 => f64::NEG_INFINITY,
        deviation => deviation.sqnr_db.map_or(CLEAN_DB, |decibels| decibels.min(CLEAN_DB)),
    };
    let before =
        |pair: usize| contexts[pair].sources.iter().map(|&one| level(one)).fold(CLEAN_DB, f64::min);
    // A range may cut off just what the next ReLU would, and a model may scale its own input.
    let lasts = |pair: usize| {
        let recovered = (before(pair) - RECOVERED_DB).clamp(DAMAGED_DB, SOUND_DB);
        let next = contexts.iter().positions(|context| context.sources.contains(&pair));
        next.map(level).reduce(f64::min).is_none_or(|lowest| lowest < recovered)
    };
    let damaged = (0..pairs.len()).filter(|&pair| level(pair) < DAMAGED_DB && lasts(pair));
    let falls = damaged.map(|pair| (pair, before(pair) - level(pair))).collect_vec();
    // Once a signal is lost, its level swings widely, so the steepest fall need not be the start.
    let steepest = falls.iter().map(|&(_, fall)| fall.min(CLEAN_DB)).fold(0.0, f64::max);
    let sudden = falls.iter().find(|&&(_, fall)| fall >= SUDDEN_DB.max(steepest / 2.0));
    let &(pair, _) = sudden.or(falls.first())?;

    let cause = if pairs[pair].deviation.not_finite > 0 {
        DamageCause::NotFinite
    } else if contexts[pair].is_input {
        DamageCause::Input
    } else if contexts[pair].clipped > 0.5 {
        DamageCause::Clipping
    } else if sudden.is_none() {
        DamageCause::Accumulation
    } else if pairs[pair].steps.is_some_and(|steps| steps.max < 1.5) {
        DamageCause::CoarseSteps
    } else {
        DamageCause::Parameters
    };
    Some(Damage { pair, cause })
}
