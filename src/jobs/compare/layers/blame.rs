//! Traces damage from the layer where it shows to the one that causes it.

use itertools::Itertools;

use super::damage::{Context, level};
use crate::record::comparison::{Damage, DamageCause, LayerPair, RangeFit};

/// Rounding and quantized weights leave a layer more than this of its own.
const SOUND_OWN_DB: f64 = 24.0;
/// Noise that is so much weaker than another does not explain it.
const NEGLIGIBLE_DB: f64 = 12.0;
/// An error that is so much stronger than the range alone would make it lies in the weights.
const BEYOND_RANGE_DB: f64 = 6.0;

/// `shown` is where the figures fall.
pub fn trace_back(pairs: &[LayerPair], contexts: &[Context], shown: Damage) -> Damage {
    if matches!(shown.cause, DamageCause::NotFinite | DamageCause::Input) {
        return shown;
    }
    let mut earlier = vec![shown.pair];
    for index in (0..=shown.pair).rev() {
        if earlier.contains(&index) {
            earlier.extend(&contexts[index].sources);
        }
    }
    let earlier = earlier.into_iter().sorted().dedup().collect_vec();
    let fallen = level(&pairs[shown.pair]);

    // Other weights leave any range, so they are ruled out first.
    let weighted = (0..pairs.len()).filter(|&index| contexts[index].is_weighted).collect_vec();
    let differing =
        weighted.iter().filter(|&&index| has_other_weights(pairs, contexts, index)).collect_vec();
    if differing.len() >= 2 && 2 * differing.len() > weighted.len() && *differing[0] == weighted[0]
    {
        return Damage { pair: weighted[0], cause: DamageCause::TrainedApart };
    }
    let misfit = earlier.iter().find_map(|&pair| {
        let matters = range_level(&pairs[pair]) < fallen + NEGLIGIBLE_DB
            || fit(&pairs[pair]) == RangeFit::TooWide;
        let cause = range_cause(&pairs[pair])
            .filter(|_| matters && !has_other_weights(pairs, contexts, pair))?;
        Some(Damage { pair, cause })
    });
    if let Some(damage) = misfit {
        return damage;
    }
    // A sound layer may magnify what it inherits.
    let only_inherits =
        own_level(&pairs[shown.pair]).is_some_and(|own| own > fallen + NEGLIGIBLE_DB);
    if shown.cause == DamageCause::Parameters && only_inherits {
        let culprit = earlier.iter().find(|&&pair| has_other_weights(pairs, contexts, pair));
        let accumulated = Damage { cause: DamageCause::Accumulation, ..shown };
        return culprit.map_or(accumulated, |&pair| Damage { pair, ..shown });
    }
    shown
}

fn fit(pair: &LayerPair) -> RangeFit {
    pair.calibration.map_or(RangeFit::Fits, |calibration| calibration.fit)
}

fn range_cause(pair: &LayerPair) -> Option<DamageCause> {
    match fit(pair) {
        RangeFit::TooNarrow => Some(DamageCause::Clipping),
        RangeFit::TooWide => Some(DamageCause::CoarseSteps),
        RangeFit::Fits => None,
    }
}

fn range_level(pair: &LayerPair) -> f64 {
    pair.calibration.and_then(|calibration| calibration.sqnr_db).unwrap_or(f64::INFINITY)
}

fn own_level(pair: &LayerPair) -> Option<f64> {
    pair.own.map(|own| own.sqnr_db.unwrap_or(f64::INFINITY))
}

/// Whether the layer has an error of its own that no range explains. A bias is stored in units of
/// its input's scale, so a range that is too wide spoils the next layer too.
fn has_other_weights(pairs: &[LayerPair], contexts: &[Context], index: usize) -> bool {
    let (pair, context) = (&pairs[index], &contexts[index]);
    let limit = SOUND_OWN_DB.min(range_level(pair) - BEYOND_RANGE_DB);
    context.is_weighted
        && own_level(pair).is_some_and(|own| own < limit)
        && context.sources.iter().all(|&source| fit(&pairs[source]) != RangeFit::TooWide)
}
