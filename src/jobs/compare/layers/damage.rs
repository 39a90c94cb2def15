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

/// A pair's stored figures, and what else is known of it.
#[derive(Default)]
pub struct Layer {
    pub pair: LayerPair,
    /// The nearest layers that it is computed from.
    pub sources: Vec<usize>,
    pub is_input: bool,
    /// An input whose two sides differ by more than rounding and clipping.
    pub is_other_input: bool,
    pub is_softmax: bool,
    pub is_pooling: bool,
    /// Whether it is, or follows from, a convolution or a matrix product.
    pub is_weighted: bool,
    /// Whether clipping to the quantized range explains most of the noise.
    pub is_clipped: bool,
}

impl Layer {
    pub fn level(&self) -> f64 {
        match self.pair.deviation.not_finite {
            0 => self.pair.deviation.sqnr_db.unwrap_or(CLEAN_DB).clamp(-CLEAN_DB, CLEAN_DB),
            _ => -CLEAN_DB,
        }
    }

    /// See [`LayerPair::fall_db`].
    pub fn fall(&self, all: &[Self]) -> f64 {
        self.sources.iter().map(|&source| all[source].level()).fold(CLEAN_DB, f64::min)
            - self.level()
    }

    /// The part of its fall that a sound layer would not show.
    fn excess_fall(&self) -> f64 {
        self.pair.fall_db - if self.is_softmax { SOFTMAX_DB } else { 0.0 }
    }

    /// Whether it is past the first layer, whose fall from a clean input says little.
    fn is_inner(&self, all: &[Self]) -> bool {
        self.sources.iter().any(|&source| !all[source].is_input)
    }
}

/// The lowest level of the layers that read `index`. A softmax hides the errors in all but the
/// highest logits, and so does not count.
fn next_level(layers: &[Layer], index: usize) -> Option<f64> {
    let readers = layers.iter().filter(|later| later.sources.contains(&index) && !later.is_softmax);
    readers.map(Layer::level).reduce(f64::min)
}

/// Whether calibration chose the layer's range for its values, so that a misfit is a fault. A softmax
/// has a fixed range, and a range may cut off just what the next ReLU would.
pub fn has_own_range(layers: &[Layer], index: usize) -> bool {
    let layer = &layers[index];
    let recovered = DAMAGED_DB.max(layer.level() + SUDDEN_DB);
    let is_cut_anyway =
        layer.is_clipped && next_level(layers, index).is_some_and(|next| next >= recovered);
    !(layer.is_softmax || is_cut_anyway || layer.is_other_input)
        && range_owner(layers, index) == index
}

fn is_damaged(layers: &[Layer], index: usize) -> bool {
    let layer = &layers[index];
    let is_low = layer.level() < DAMAGED_DB && (!layer.is_softmax || layer.excess_fall() > 0.0);
    let is_steep = layer.is_inner(layers) && layer.excess_fall() >= STEEP_DB;
    // A model may scale its own input, and a range may cut off just what the next ReLU would.
    let recovered = match layer.is_other_input || layer.is_clipped {
        true => layer.level() + SUDDEN_DB,
        false => layer.level() + layer.pair.fall_db - RECOVERED_DB,
    };
    (is_low || is_steep)
        && next_level(layers, index).is_none_or(|next| next < recovered.max(DAMAGED_DB))
}

/// The first of the steep falls into damage or, without any, the first damaged layer.
pub fn locate(layers: &[Layer]) -> Option<Damage> {
    let own_fall = |index: usize| layers[index].excess_fall();
    let damaged = (0..layers.len()).filter(|&index| is_damaged(layers, index)).collect_vec();
    // Once a signal is lost, its level swings widely, so the steepest fall need not be the start.
    let steepest = damaged.iter().map(|&index| own_fall(index).min(CLEAN_DB)).fold(0.0, f64::max);
    let sudden = damaged.iter().find(|&&index| own_fall(index) >= SUDDEN_DB.max(steepest / 2.0));
    let &first = sudden.or(damaged.first())?;
    let start = &layers[first];
    let is_usual = !start.is_input && !start.is_inner(layers) && start.level() >= USUAL_FIRST_DB;
    let is_further = |&&index: &&usize| index > first && own_fall(index) >= FURTHER_DB;
    let pair = *damaged.iter().find(is_further).filter(|_| is_usual).unwrap_or(&first);

    let layer = &layers[pair];
    let cause = match layer {
        _ if layer.pair.deviation.not_finite > 0 => DamageCause::NotFinite,
        Layer { is_other_input: true, .. } => DamageCause::Input,
        Layer { is_clipped: true, .. } => DamageCause::Clipping,
        Layer { is_input: true, .. } => DamageCause::CoarseSteps,
        _ if sudden.is_none() => DamageCause::Accumulation,
        _ if layer.pair.steps.is_some_and(|steps| steps.max < 1.5) => DamageCause::CoarseSteps,
        _ => {
            let own = Damage { pair, cause: DamageCause::Parameters };
            return spoiled_source(layers, layer).or(Some(own));
        }
    };
    Some(Damage { pair, cause })
}

/// A wrong output scale also puts the next layer's bias out of scale, so the fall shows there.
fn spoiled_source(layers: &[Layer], fallen: &Layer) -> Option<Damage> {
    let used = layers.iter().filter_map(|layer| Some(layer.pair.range()?.used));
    let used = used.sorted_by(f64::total_cmp).collect_vec();
    let usual = *used.get(used.len() / 2)?;
    let sources = fallen.sources.iter().map(|&source| range_owner(layers, source));
    sources.filter(|&pair| !layers[pair].is_input).find_map(|pair| {
        let (used, fall) = (layers[pair].pair.range()?.used, layers[pair].pair.fall_db);
        if layers[pair].is_clipped && fall >= SUDDEN_DB {
            return Some(Damage { pair, cause: DamageCause::Clipping });
        }
        let is_coarse =
            used < LITTLE_USED && fall > RECOVERED_DB || used < UNUSUALLY_LITTLE * usual;
        is_coarse.then_some(Damage { pair, cause: DamageCause::CoarseSteps })
    })
}

/// The layer that the range of `index` was chosen for: pooling often keeps that of its input.
fn range_owner(layers: &[Layer], index: usize) -> usize {
    let quantization = |index: usize| layers[index].pair.range().map(|range| range.quantization);
    match layers[index].sources[..] {
        [source] if layers[index].is_pooling && quantization(source) == quantization(index) => {
            range_owner(layers, source)
        }
        _ => index,
    }
}
