//! Traces damage from the layer where it shows to the one that causes it.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::damage::Layer;
use crate::record::comparison::{Damage, DamageCause, RangeFit};

/// Rounding and quantized weights leave a layer more than this of its own.
const SOUND_OWN_DB: f64 = 24.0;
/// Noise that is so much weaker than another does not explain it.
const NEGLIGIBLE_DB: f64 = 12.0;
/// An error that is so much stronger than the range alone would make it lies in the weights.
const BEYOND_RANGE_DB: f64 = 6.0;

/// `shown` is where the figures fall.
pub fn trace_back(layers: &[Layer], shown: Damage) -> Damage {
    if matches!(shown.cause, DamageCause::NotFinite | DamageCause::Input) {
        return shown;
    }
    let mut earlier = BTreeSet::from([shown.pair]);
    for index in (0..=shown.pair).rev() {
        if earlier.contains(&index) {
            earlier.extend(&layers[index].sources);
        }
    }
    let negligible = layers[shown.pair].level() + NEGLIGIBLE_DB;

    // Other weights leave any range, so they are ruled out first.
    let differs = |&index: &usize| layers[index].has_other_weights(layers);
    let weighted = layers.iter().positions(|layer| layer.is_weighted).collect_vec();
    let differing = weighted.iter().copied().filter(differs).count();
    if differing >= 2 && 2 * differing > weighted.len() && differs(&weighted[0]) {
        return Damage { pair: weighted[0], cause: DamageCause::TrainedApart };
    }
    for &pair in earlier.iter().filter(|pair| !differs(pair)) {
        match layers[pair].fit() {
            RangeFit::TooNarrow if layers[pair].range_level() < negligible => {
                return Damage { pair, cause: DamageCause::Clipping };
            }
            RangeFit::TooWide => return Damage { pair, cause: DamageCause::CoarseSteps },
            _ => {}
        }
    }
    // A sound layer may magnify what it inherits.
    let only_inherits = layers[shown.pair].own_level().is_some_and(|own| own > negligible);
    if shown.cause == DamageCause::Parameters && only_inherits {
        let accumulated = Damage { cause: DamageCause::Accumulation, ..shown };
        return earlier
            .into_iter()
            .find(differs)
            .map_or(accumulated, |pair| Damage { pair, ..shown });
    }
    shown
}

impl Layer {
    fn fit(&self) -> RangeFit {
        self.pair.calibration.map_or(RangeFit::Fits, |calibration| calibration.fit)
    }

    fn range_level(&self) -> f64 {
        self.pair.calibration.and_then(|calibration| calibration.sqnr_db).unwrap_or(f64::INFINITY)
    }

    fn own_level(&self) -> Option<f64> {
        self.pair.own.map(|own| own.sqnr_db.unwrap_or(f64::INFINITY))
    }

    /// Whether it has an error of its own that no range explains. A bias is stored in units of its
    /// input's scale, so a range that is too wide spoils the next layer too.
    fn has_other_weights(&self, all: &[Self]) -> bool {
        let limit = SOUND_OWN_DB.min(self.range_level() - BEYOND_RANGE_DB);
        self.is_weighted
            && self.own_level().is_some_and(|own| own < limit)
            && self.sources.iter().all(|&source| all[source].fit() != RangeFit::TooWide)
    }
}
