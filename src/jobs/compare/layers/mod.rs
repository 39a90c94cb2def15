//! Compares two models' intermediate tensors, and finds by experiment why their results differ.

mod float16;
mod graph;
mod isolation;
mod pairing;
mod proof;
mod rounding;
mod sums;
mod swapping;
#[cfg(test)]
mod tests;
mod tracer;

use anyhow::{Context, Result};
use itertools::{Itertools, izip};

pub use self::float16::overflow;
use self::isolation::Pieces;
use self::sums::PairSums;
pub use self::tracer::Tracer;
use crate::host;
use crate::metrics::Deviation;
use crate::preprocess::Normalize;
use crate::record::comparison::{
    Comparison, Culprit, Damage, DamageCause, LayerPair, LayerPart, LayerSide, Layers, Proof,
    RangeFit, StepError,
};

/// What an 8-bit tensor usually reaches. A fall from higher up counts from here.
const CLEAN_DB: f64 = 40.0;
/// Logits with less than this are worth explaining even if the predictions hold: between two float
/// models, and with a quantized one.
const NOTABLE_DB: [f64; 2] = [60.0, 26.0];
/// So is an agreement below this.
const NOTABLE_AGREEMENT: f64 = 0.9;

/// `overflow` is what [`overflow`] found in B.
pub fn examine(
    mut tracer: Tracer,
    comparison: &Comparison,
    overflow: Option<Proof>,
) -> Result<Layers> {
    let Tracer { setups, check_interrupt, .. } = tracer;
    let sums = tracer.measure()?;
    let mut layers = figures(&tracer, &sums)?;
    let (side, is_quantized) =
        (tracer.reference(), tracer.graphs.iter().any(|it| it.is_quantized()));

    let has_lost = comparison.accuracy.is_some_and(|it| !it.is_noise())
        || comparison.agreement() < NOTABLE_AGREEMENT
        || !comparison.passed() && !comparison.flips.is_empty();
    let of_logits = tracer.logits().and_then(|last| layers.pairs[last].deviation.sqnr_db);
    let mut is_notable =
        has_lost || of_logits.is_some_and(|it| it < NOTABLE_DB[usize::from(is_quantized)]);
    let not_finite = layers.pairs.iter().find(|pair| pair.deviation.not_finite > 0);
    let not_finite = not_finite.filter(|_| has_lost).map(|pair| Culprit {
        part: pair.b.part(),
        cause: DamageCause::NotFinite,
        ..Culprit::default()
    });
    let mut proof = overflow.or(not_finite.map(Proof::of_fact));

    let (sides, explains) = ([setups[side], setups[1 - side]], is_notable && proof.is_none());
    match rounding::examine(sides, explains, &mut layers, check_interrupt) {
        Ok(found) => proof = proof.or(found),
        Err(error) => {
            check_interrupt()?;
            log::debug!("its rounding is not examined: {error:#}");
        }
    }
    host::release_free_pages();
    if let Some(pieces) = Pieces::of(&tracer, side)? {
        let ranked = layers.ranking.iter().filter_map(|it| tracer.pair_of(1 - side, &it.part));
        isolation::measure(&pieces, &ranked.collect_vec(), &mut layers.pairs)?;
        if is_notable && proof.is_none() {
            let has_other_input = sums.first().is_some_and(|input| !input.differs_by_range_alone());
            proof = swapping::explain(&pieces, &layers.pairs, has_other_input, is_quantized)?;
        }
    }
    // Rounding leaves noise in any model, and some of it somewhere the most.
    if !has_lost && is_quantized && proof.as_ref().is_some_and(|it| !it.cause().is_fault()) {
        (proof, is_notable) = (None, false);
    }
    conclude(&tracer, &mut layers, proof, is_notable);
    layers.scaled_by_calibration = setups.iter().all(|setup| {
        let side = &setup.feed.preprocessor;
        let is_unit = side.real_values().is_some_and(|real| real.name == Some(Normalize::Unit));
        side.normalization().is_some_and(|chosen| chosen.range.is_some()) && !is_unit
    });
    Ok(layers)
}

fn conclude(tracer: &Tracer, layers: &mut Layers, proof: Option<Proof>, is_notable: bool) {
    let pair_of =
        |part: &LayerPart| tracer.pair_of(1 - tracer.reference(), part).or(tracer.pair_of(1, part));
    let culprits = || proof.iter().flat_map(|proof| &proof.culprits);
    for culprit in culprits() {
        let calibration =
            pair_of(&culprit.part).and_then(|it| layers.pairs[it].calibration.as_mut());
        match (calibration, culprit.cause) {
            (Some(calibration), DamageCause::Clipping) => calibration.fit = RangeFit::TooNarrow,
            (Some(calibration), DamageCause::CoarseSteps) => calibration.fit = RangeFit::TooWide,
            _ => {}
        }
    }
    let pair = culprits().next().and_then(|first| pair_of(&first.part)).or(layers.weakest);
    let cause = proof.as_ref().map(Proof::cause).or(is_notable.then_some(DamageCause::Unknown));
    let pair = pair.or(layers.pairs.len().checked_sub(1));
    layers.damage = pair.zip(cause).map(|(pair, cause)| Damage { pair, cause });
    layers.proof = proof;
}

/// What the traces alone show.
fn figures(tracer: &Tracer, sums: &[PairSums]) -> Result<Layers> {
    let level = |deviation: Deviation| match deviation.not_finite {
        0 => deviation.sqnr_db.unwrap_or(CLEAN_DB).clamp(-CLEAN_DB, CLEAN_DB),
        _ => -CLEAN_DB,
    };
    let mut pairs: Vec<LayerPair> = Vec::new();
    for (index, sums, sources) in izip!(0.., sums, tracer.sources()) {
        let order = sums.best_order();
        let deviation = order.errors.deviation().context("a traced layer is empty")?;
        let [a, b] = [0, 1].map(|side| LayerSide {
            range: sums.ranges[side].map(|range| range.range_use()),
            ..tracer.node(side, index).shown.clone()
        });
        let step = b.range.or(a.range).map(|range| f64::from(range.quantization.scale));
        let steps = step.map(|step| StepError {
            mean: deviation.mean_error / step,
            max: deviation.max_error / step,
        });
        let before = sources.iter().map(|&source| level(pairs[source].deviation));
        pairs.push(LayerPair {
            a,
            b,
            paired_by: tracer.pairs[index].paired_by,
            transposed: order.rows > 1,
            deviation,
            fall_db: before.fold(CLEAN_DB, f64::min) - level(deviation),
            steps,
            calibration: sums.ranges[1 - tracer.reference()].and_then(|range| range.calibration()),
            ..LayerPair::default()
        });
    }
    let [only_a, only_b] = [0, 1].map(|side| {
        let nodes = tracer.graphs[side].nodes.iter().enumerate();
        let alone =
            nodes.filter(|(index, _)| tracer.pairs.iter().all(|pair| pair.nodes[side] != *index));
        alone.map(|(_, node)| node.shown.clone()).collect()
    });
    let levels =
        pairs.iter().enumerate().filter_map(|(index, it)| Some((index, it.deviation.sqnr_db?)));
    let weakest = levels.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(index, _)| index);
    let cases = Some(tracer.ids.len());
    Ok(Layers { pairs, only_a, only_b, weakest, cases, ..Layers::default() })
}
